//! One model call: bound it, reserve that, send it, and settle on what the reply says.

use std::sync::Arc;

use agentflow_crds::{Allowance, Dialect, Spend};
use agentflow_gateway::{
    Caps, Receipt, Rejection, Request, Tariff, Terms, output_limit, price_under, unpriced,
};
use agentflow_plan::{Bound, cost};
use bytes::Bytes;
use http::{Method, StatusCode};

use super::Caller;
use super::reply::{Refusal, Replier, Whole};
use crate::ledger::{Hold, LastCall};
use crate::machine;
use crate::observer::CallWatch;

/// A call and what is known of its cost.
pub(super) struct Quote {
    pub(super) request: Request,
    /// Absent when the table's prices are not all that the call may cost.
    tariff: Option<Tariff>,
    /// The namespace's budget that the price was looked up under.
    allowance: Option<Arc<Allowance>>,
    input: Option<u64>,
    model_output: Option<u32>,
    default_output: u32,
}

impl Quote {
    /// Refuses what could pass a cap unseen.
    fn check(&self, caps: &Caps) -> Result<(), Refusal> {
        let Request { model, server_work, other_prices, .. } = &self.request;
        let message = match (server_work, other_prices) {
            _ if !caps.on_spend() => return Ok(()),
            (Some(what), _) => {
                format!("{what} has the provider do work that no request bounds, so a cap rules it out")
            }
            _ if self.input.is_none() => format!(
                "the call refers to files or stored context, so only the window of `{model}` bounds it; \
                 give that as `contextWindow` in `pricing`"
            ),
            _ if !caps.on_dollars() || self.tariff.is_some() => return Ok(()),
            (_, Some(field)) => format!("`{field}` changes the prices, so a dollar cap rules it out"),
            _ => unpriced(model),
        };
        // Some programs try a 400 again and again.
        Err(Refusal::Final(StatusCode::PAYMENT_REQUIRED, message))
    }

    /// Without a cap the call goes as it is, and only the model limits an output that it does not.
    fn bound(&self, is_capped: bool) -> Bound<'_> {
        let unstated = self.model_output.filter(|_| !is_capped).unwrap_or(self.default_output);
        Bound {
            price: self.tariff.as_ref().map(|tariff| &tariff.dearest),
            input: self.input.unwrap_or_default(),
            caches_long: self.request.caches_long,
            output: self.request.output.unwrap_or(unstated.into()),
            least_output: self.request.least_output,
            answers: self.request.answers,
        }
    }

    pub(super) fn charge(&self, receipt: &Receipt) -> Spend {
        self.tariff.as_ref().map_or_else(|| cost(None, &receipt.usage), |tariff| tariff.charge(receipt))
    }

    fn is_bounded(&self, is_capped: bool) -> bool {
        let has_limit = is_capped || self.request.output.is_some() || self.model_output.is_some();
        has_limit && self.input.is_some() && self.request.server_work.is_none()
    }
}

impl Caller<'_> {
    pub(super) async fn meter(
        &self,
        (dialect, body): (Dialect, Bytes),
        replier: &mut Replier,
        watch: &mut CallWatch<'_>,
    ) -> Result<(), Refusal> {
        let mut quote = self.quote(dialect, body.clone(), watch)?;
        let mut drops_stale_thinking = false;
        loop {
            let (hold, limit) = self.reserve(&quote).await?;
            if hold.caps.namespace != quote.allowance {
                quote = self.quote(dialect, body.clone(), watch)?;
                continue;
            }
            let slot = self.throttle.enter(self.upstream.max_calls).await;
            if self.caps() != hold.caps || self.run.ledger.exhaustion().is_some() {
                // The budget has changed while it waited in line.
                continue;
            }
            let terms = Terms { limit, drops_stale_thinking, ..self.terms(&quote, &hold.caps) };
            let (headers, body) = (terms.headers(&self.call.headers), quote.request.body(terms));
            let body = body.map_err(|error| Refusal::Final(StatusCode::BAD_REQUEST, error.to_string()))?;
            let recorded = hold.record(&quote.request.model).await;
            recorded.map_err(|error| Refusal::Passing(format!("cannot write the ledger: {error}")))?;
            watch.sends();
            let route = (Method::POST, &*self.call.path);
            let sent = if let Some(machine) = machine::simulated() {
                machine.call(self.upstream, body).await
            } else {
                self.network.send(self.upstream, route, &headers, (body, quote.request.streams)).await
            };
            let response = match sent {
                Ok(response) => response,
                Err(failure) => {
                    if !failure.was_sent {
                        hold.waive();
                    }
                    self.note(LastCall::Trouble(failure.message.clone()));
                    return Err(Refusal::Passing(failure.message));
                }
            };
            if response.status().is_success() {
                slot.served();
                self.relay(response, (&quote, hold), replier, watch).await;
                return Ok(());
            }
            (watch.outcome, watch.status) = ("provider_error", Some(response.status()));
            let error = Whole::read(response, self.upstream).await;
            self.note(error.as_last_call());
            if error.rejection.is_free() {
                hold.waive();
            } else {
                drop(hold);
            }
            if error.rejection == Rejection::StaleThinking
                && dialect == Dialect::Messages
                && !drops_stale_thinking
            {
                // A fleet's directives follow one call alone, which changes what the thinking came after.
                drops_stale_thinking = true;
            } else if !(error.is_busy() && slot.refused(error.retry_after())) {
                replier.whole(&error);
                return Ok(());
            }
        }
    }

    fn terms(&self, quote: &Quote, caps: &Caps) -> Terms {
        let needs_usual_tier = quote.tariff.as_ref().is_some_and(Tariff::needs_usual_tier);
        Terms {
            is_openai: self.upstream.is_openai(&quote.request.model),
            pins_tier: caps.on_dollars() && needs_usual_tier && self.upstream.is_at_openai(),
            ..Terms::default()
        }
    }

    fn quote(&self, dialect: Dialect, body: Bytes, watch: &mut CallWatch<'_>) -> Result<Quote, Refusal> {
        let mut request =
            Request::read(dialect, body).map_err(|why| Refusal::Final(StatusCode::BAD_REQUEST, why))?;
        watch.asks_for(&request.model);
        let allowance = self.run.ledger.allowance();
        let price = price_under(allowance.as_deref(), self.run.graph.spec(), &request.model)
            .map_err(|why| Refusal::Final(StatusCode::PAYMENT_REQUIRED, why))?;
        // Only Anthropic's rate for a long-lived cache follows from its input rate.
        if request.caches_long
            && dialect != Dialect::Messages
            && price.as_ref().is_some_and(|it| it.rates.cache_write_1h_per_mtok.is_none())
        {
            request.other_prices = Some("ttl");
        }
        let extends_window = self
            .call
            .headers
            .iter()
            .any(|(name, value)| name == "anthropic-beta" && value.contains("context-1m"));
        Ok(Quote {
            allowance,
            input: request.input(price.as_ref(), extends_window),
            model_output: price.as_ref().and_then(|price| price.max_output_tokens),
            default_output: output_limit(price.as_ref()),
            tariff: price
                .filter(|_| request.server_work.is_none() && request.other_prices.is_none())
                .map(|price| Tariff::new(price, self.upstream)),
            request,
        })
    }

    /// Returns the output limit to send too, unless nothing is capped.
    async fn reserve(&self, quote: &Quote) -> Result<(Hold, Option<u64>), Refusal> {
        let kind = |caps: &Caps| (caps.on_spend(), caps.on_dollars());
        loop {
            let caps = self.caps();
            quote.check(&caps)?;
            let is_capped = caps.on_spend();
            let worst =
                |bound: Bound<'_>| if quote.is_bounded(is_capped) { bound.worst() } else { Spend::UNKNOWN };
            // Another kind of cap means checking the call again.
            let current = || Some(self.caps()).filter(|now| kind(now) == kind(&caps));
            if let Some(held) =
                self.run.ledger.hold(self.payer, (quote.bound(is_capped), worst), current).await
            {
                let hold = held.map_err(Refusal::Budget)?;
                let limit = is_capped.then_some(hold.output);
                return Ok((hold, limit));
            }
        }
    }
}
