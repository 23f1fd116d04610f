//! Passes a reply on as it comes, and settles its call on what it says.

use agentflow_gateway::{Meter, Rejection};
use http::header::CONTENT_TYPE;
use reqwest::Response;

use super::Caller;
use super::metered::Quote;
use super::reply::Replier;
use crate::ledger::{Hold, LastCall};
use crate::observer::CallWatch;

impl Caller<'_> {
    pub(super) async fn relay(
        &self,
        mut response: Response,
        (quote, hold): (&Quote, Hold),
        replier: &mut Replier,
        watch: &mut CallWatch<'_>,
    ) {
        let is_json = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
        let meter = Meter::of(&quote.request, is_json);
        let mut bill = Bill { caller: self, quote, hold: Some(hold), meter, watch };
        // Sent alone, the head of a whole reply would only wake the caller twice.
        let mut first = if is_json { Some(response.chunk().await) } else { None };
        replier.head(response.status(), response.headers());
        while let Ok(chunk) = if let Some(first) = first.take() { first } else { response.chunk().await } {
            let shown = match &chunk {
                Some(chunk) => bill.meter.feed(chunk),
                None => bill.meter.end(),
            };
            // The books must be right before the caller can act on the reply.
            if bill.meter.has_ended() {
                bill.settle();
            }
            replier.data(if bill.meter.has_failed() { self.upstream.redact(&shown) } else { shown });
            if chunk.is_none() {
                return replier.end();
            }
        }
    }
}

/// Settles a call on what its reply has said by then, however the reply ends.
struct Bill<'a, 'w> {
    caller: &'a Caller<'a>,
    quote: &'a Quote,
    hold: Option<Hold>,
    meter: Meter,
    watch: &'a mut CallWatch<'w>,
}

impl Bill<'_, '_> {
    fn settle(&mut self) {
        let Some(hold) = self.hold.take() else { return };
        // A probe asks for next to nothing, and is no answer.
        let is_cut_short = self.meter.is_cut_short() && hold.output >= self.quote.request.least_output;
        self.caller.note(match self.meter.has_ended() {
            true if is_cut_short => LastCall::CutShort,
            true => LastCall::Fine,
            false => LastCall::Trouble("the reply broke off".into()),
        });
        if self.meter.lone_error().is_some_and(|it| Rejection::of_event(it, self.caller.upstream).is_free()) {
            (self.watch.outcome, self.watch.status) = ("provider_error", None);
            return hold.waive();
        }
        let used = self.meter.receipt().map(|receipt| (receipt.usage, self.quote.charge(&receipt)));
        (self.watch.outcome, self.watch.used) = (if self.meter.has_ended() { "ok" } else { "cut_off" }, used);
        hold.settle(used, self.meter.is_cut_short(), &self.caller.caps());
    }
}

impl Drop for Bill<'_, '_> {
    fn drop(&mut self) {
        self.settle();
    }
}
