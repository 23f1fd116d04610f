//! The controller with real workers, in a world whose every delay and outage a test decides.

mod crashes;
mod fuse;
mod pods;
mod rounds;
mod silence;
mod world;
