//! What the model gateway knows of providers, their prices and their dialects. The hub keeps its ledger.

mod content;
mod enforce;
mod error;
mod keys;
mod meter;
mod prices;
mod receipt;
mod rejection;
mod request;
mod route;
mod tariff;
#[cfg(test)]
mod tests;
mod throttle;
mod upstream;
mod work;

pub use enforce::{Caps, enforceable, unpriced};
pub use error::Error;
pub use keys::Keys;
pub use meter::Meter;
pub use prices::{access, output_limit, price_of, price_under};
pub use receipt::Receipt;
pub use rejection::Rejection;
pub use request::{Request, Terms};
pub use route::{Route, model_called, model_of, route, sample_route};
pub use tariff::Tariff;
pub use throttle::{Slot, Throttle, Throttles};
pub use upstream::{Failure, Network, Origins, Upstream};
