//! One model call, made again for as long as that may help.

use std::time::Duration;

use agentflow_crds::Dialect;
use agentflow_crds::flow::{Fallback, Tuning};
use futures::StreamExt;
use http::header::CONTENT_TYPE;

use crate::conversation::Message;
use crate::dialect::{self, Completion, Query};
use crate::fault::{Fault, Remedy};
use crate::journal::Event;
use crate::tools::Spec;
use crate::{Body, Host, Settings};

pub(crate) const TRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// With less room than this, a reply is of little use.
const LEAST_OUTPUT: u32 = 512;
const ERROR_BYTES: usize = 64 << 10;

/// What the model is asked.
pub(crate) struct Question<'a> {
    pub system: &'a str,
    pub messages: &'a [Message<'a>],
    pub tools: &'a [&'a Spec],
    /// Names the conversation, if its start will be sent again.
    pub cache_key: Option<&'a str>,
    /// Follows the messages in this call alone.
    pub standing: Option<&'a str>,
}

pub(crate) struct Client<'a, H> {
    host: &'a H,
    dialect: Dialect,
    model: &'a str,
    tuning: &'a Tuning,
    /// Those that have not had their turn.
    fallbacks: &'a [Fallback],
    /// The most that the model has not refused to be asked for.
    output_limit: u32,
    asks_for_reasoning: bool,
}

impl<'a, H: Host> Client<'a, H> {
    pub(crate) fn new(host: &'a H, settings: &'a Settings) -> Self {
        let Settings { dialect, model, tuning, .. } = settings;
        let output_limit = tuning.max_tokens.unwrap_or(settings.output_limit);
        let fallbacks = tuning.fallbacks.as_deref().unwrap_or_default();
        Self { host, dialect: *dialect, model, tuning, fallbacks, output_limit, asks_for_reasoning: true }
    }

    /// A fault's remedy is [`Remedy::Compact`] or [`Remedy::None`]: the others have been tried.
    pub(crate) async fn ask(&mut self, question: &Question<'_>) -> Result<Completion, Fault> {
        let (mut tries, mut output_limit) = (1, self.output_limit);
        loop {
            let fault = match self.call(question, output_limit).await {
                Ok(done) if done.stop == dialect::Stop::CutOff && output_limit < self.output_limit => {
                    let message = "the model's context has no room for its reply".into();
                    return Err(Fault { remedy: Remedy::Compact, message });
                }
                Ok(done) => return Ok(done),
                Err(fault) => fault,
            };
            match fault.remedy {
                Remedy::Retry(asked) if tries < TRIES => {
                    let pause = pause(tries, asked);
                    let message = format!("{}; trying again in {:.1}s", fault.message, pause.as_secs_f32());
                    Event::Warning { message: message.into() }.record(self.host)?;
                    tokio::time::sleep(pause).await;
                    tries += 1;
                }
                Remedy::Retry(_) | Remedy::OtherModel if let [next, later @ ..] = self.fallbacks => {
                    let message = format!("{}; going on with `{}`", fault.message, next.model);
                    Event::Warning { message: message.into() }.record(self.host)?;
                    (self.model, self.fallbacks, tries) = (&next.model, later, 1);
                }
                Remedy::Retry(_) => return Err(Fault::fatal(format!("{} ({TRIES} tries)", fault.message))),
                Remedy::LessOutput { context_is_full } if output_limit > LEAST_OUTPUT => {
                    output_limit = LEAST_OUTPUT.max(output_limit / 2);
                    if !context_is_full {
                        self.output_limit = output_limit;
                    }
                }
                Remedy::NoReasoning if self.asks_for_reasoning => self.asks_for_reasoning = false,
                Remedy::Compact | Remedy::LessOutput { context_is_full: true } => {
                    return Err(Fault { remedy: Remedy::Compact, ..fault });
                }
                _ => return Err(Fault::fatal(fault.message)),
            }
        }
    }

    async fn call(&self, question: &Question<'_>, output_limit: u32) -> Result<Completion, Fault> {
        let Self { model, tuning, asks_for_reasoning, .. } = *self;
        let query = Query { question, model, tuning, output_limit, asks_for_reasoning };
        let response = self.host.call(dialect::request(self.dialect, &query)).await;
        let (head, body) =
            response.map_err(|error| Fault::passing(format!("cannot call the model: {error}")))?.into_parts();
        let kind = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let is_document = ["application/json", "text/html"].iter().any(|it| kind.starts_with(it));
        if head.status.is_success() && !is_document {
            return dialect::read(self.dialect, body).await;
        }
        let mut fault = Fault::of_response(head.status, &head.headers, &start_of(body).await);
        if head.status.is_success() {
            fault.message += " (this is no event stream; check the provider's `baseUrl` and `wireApi`)";
        }
        Err(fault)
    }
}

/// Never less than the server `asked` for. The random part keeps many agents from coming back together.
fn pause(tries: u32, asked: Duration) -> Duration {
    let backoff = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (tries - 1)));
    asked.max(backoff / 2).saturating_add((backoff / 2).mul_f64(fastrand::f64()))
}

async fn start_of(mut body: Body) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < ERROR_BYTES
        && let Some(Ok(chunk)) = body.next().await
    {
        bytes.extend_from_slice(&chunk);
    }
    bytes
}
