//! What a call costs where it goes. An account's own settings can raise a list price, whatever a request says.

use agentflow_crds::{Price, Rates, Spend, Usd};
use agentflow_plan::cost;

use crate::prices::is_listed;
use crate::{Receipt, Upstream};

/// What OpenAI and Anthropic charge for keeping a call within a region.
const REGIONAL_PERCENT: u128 = 110;

/// A model's price at one provider.
#[derive(Debug)]
pub struct Tariff {
    /// The most that its tokens are expected to cost.
    pub dearest: Price,
    usual: Price,
    /// A price of the user's own is taken as it is.
    is_listed: bool,
}

impl Tariff {
    /// Of a model with this `price`.
    pub fn new(price: Price, upstream: &Upstream) -> Self {
        let is_listed = is_listed(&price);
        let usual = if is_listed && upstream.is_regional() { regional(&price) } else { price };
        let dearest =
            if is_listed && upstream.may_choose_region() { regional(&usual) } else { usual.clone() };
        Self { dearest, usual, is_listed }
    }

    /// Whether it holds only in the provider's usual tier of service.
    pub fn needs_usual_tier(&self) -> bool {
        self.is_listed
    }

    /// What a call has cost.
    pub fn charge(&self, receipt: &Receipt) -> Spend {
        let spend = match receipt {
            Receipt { is_premium: true, billed: None, .. } if self.is_listed => cost(None, &receipt.usage),
            Receipt { is_regional: true, .. } if self.is_listed => {
                cost(Some(&regional(&self.usual)), &receipt.usage)
            }
            _ => cost(Some(&self.usual), &receipt.usage),
        };
        Spend { usd: spend.usd.max(receipt.billed), ..spend }
    }
}

fn regional(price: &Price) -> Price {
    let mut price = price.clone();
    let tiers = price.long_context.iter_mut().flatten().map(|tier| &mut tier.rates);
    for rates in tiers.chain([&mut price.rates]) {
        let Rates {
            input_per_mtok: input,
            output_per_mtok: output,
            cache_read_per_mtok: read,
            cache_write_per_mtok: write,
            cache_write_1h_per_mtok: write_1h,
            reasoning_per_mtok: reasoning,
        } = rates;
        for rate in [read, write, write_1h, reasoning].into_iter().flatten().chain([input, output]) {
            *rate = Usd::from_nanos((rate.nanos() * REGIONAL_PERCENT).div_ceil(100));
        }
    }
    price
}
