//! The controller on a host whose every delay and outage a test decides: with real workers, and in a simulation.

mod crashes;
mod disk;
mod history;
mod host;
mod pods;
mod provider;
mod rounds;
mod silence;
mod simulation;
mod store;
mod waits;
mod world;
