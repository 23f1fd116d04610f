//! The verbs, written once for both modes.

mod apply;
mod approve;
mod attach;
pub(crate) mod budget;
mod console;
mod describe;
mod desk;
mod findings;
mod get;
mod messages;
mod names;
mod one_run;
mod posting;
mod read;
mod runs;
mod spend;
mod steer;
mod wait;

use agentflow_console::{Backend, Seen, Selector};
use agentflow_crds::{Control, Key, Rerun, Resource};
use anyhow::Result;
use futures::TryStreamExt;

pub(crate) use self::apply::Delete;
pub(crate) use self::approve::Approving;
pub(crate) use self::budget::Caps;
pub(crate) use self::console::Console;
pub(crate) use self::findings::Findings;
pub(crate) use self::get::Get;
pub(crate) use self::messages::{Messages, Sending};
pub(crate) use self::read::Product;
pub(crate) use self::runs::{Listing, WhichRun};
pub(crate) use self::spend::Spending;
pub(crate) use self::wait::Goal;
use crate::args::Verb;
use crate::exit::{Ended, refuse};
use crate::manifests::Manifest;

/// Readies a manifest for one mode.
type Prepare = fn(&mut Manifest) -> Result<()>;

pub(crate) struct Verbs<B> {
    backend: B,
    /// The word after `agentflow`, and the options that choose a cluster, for hints.
    mode: &'static str,
    options: String,
    asked_namespace: Option<String>,
    default_namespace: String,
    prepare: Prepare,
}

impl<B: Backend> Verbs<B> {
    pub(crate) fn new(
        backend: B,
        mode: &'static str,
        asked_namespace: Option<String>,
        default_namespace: String,
        prepare: Prepare,
    ) -> Result<Self> {
        if let Some(name) = &asked_namespace {
            agentflow_crds::check_namespace(name).map_err(|why| refuse(format!("--namespace: {why}")))?;
        }
        Ok(Self { backend, mode, options: String::new(), asked_namespace, default_namespace, prepare })
    }

    pub(crate) fn reached_with(self, options: String) -> Self {
        Self { options, ..self }
    }

    pub(crate) async fn execute(&self, verb: Verb) -> Result<Ended> {
        match verb {
            Verb::Apply { files, inputs, wait } => return self.apply(&files, &inputs, wait).await,
            Verb::Wait { names, goal, timeout } => {
                return self.wait(&self.runnable(&names.words).await?, goal, timeout).await;
            }
            Verb::Retry { names, run: Some(run), wait } => {
                return self.retry_run(&names.words, &run, wait).await;
            }
            Verb::Retry { names, run: None, wait } => {
                return self.again(&names.words, Control::Retry, Rerun::default(), wait).await;
            }
            Verb::Rerun { names, inputs, no_cache, wait } => {
                let asked = Rerun { inputs: inputs.values(), no_cache, ..Rerun::default() };
                return self.again(&names.words, Control::Rerun, asked, wait).await;
            }
            Verb::Budget { names, caps, wait } => return self.budget(&names.words, caps, wait).await,
            Verb::Console(asked) => self.console(asked).await?,
            Verb::Mcp => agentflow_console::api::serve_stdio(self).await?,
            Verb::Runs(asked) => self.runs(asked).await?,
            Verb::Attach { flow, no_follow } => return self.attach(&flow, !no_follow).await,
            Verb::Approve(asked) => self.approve(asked).await?,
            Verb::Spend(asked) => self.spend(asked).await?,
            Verb::Send(sending) => self.send(sending).await?,
            Verb::Messages(messages) => self.messages(messages).await?,
            Verb::Participants { flow, output } => self.participants(&flow, output.detail).await?,
            Verb::Findings(asked) => return self.findings(asked).await,
            Verb::Get(get) => self.get(get).await?,
            Verb::Describe(names) => self.describe(&names.words).await?,
            Verb::Delete(delete) => self.delete(delete).await?,
            Verb::Logs { part, follow } => self.logs(part, follow).await?,
            Verb::Output { part, output } => self.output(part, output).await?,
            Verb::Stop { names, now, run } => {
                let control = if now { Control::StopNow } else { Control::Stop };
                match run {
                    Some(run) => self.stop_run(&names.words, &run, control).await?,
                    None => self.stop(&names.words, control).await?,
                }
            }
        }
        Ok(Ended::Well)
    }

    fn namespace(&self) -> &str {
        self.asked_namespace.as_deref().unwrap_or(&self.default_namespace)
    }

    async fn find_all(&self, selector: &Selector) -> Result<Vec<Resource>> {
        let objects = self.backend.list(selector).await?.try_filter_map(async |seen| match seen {
            Seen::Object(object) => Ok(Some(object)),
            Seen::Deleted(_) | Seen::Listed => Ok(None),
        });
        Ok(objects.try_collect().await?)
    }

    async fn find(&self, key: &Key) -> Result<Option<Resource>> {
        Ok(self.find_all(&Selector::one(key)).await?.pop())
    }

    async fn require(&self, key: &Key) -> Result<Resource> {
        self.find(key).await?.ok_or_else(|| not_found(key))
    }

    /// A command line that the user can copy.
    fn hint(&self, verb: &str, key: &Key) -> String {
        let namespace = if key.namespace == self.default_namespace {
            String::new()
        } else {
            format!(" -n {}", key.namespace)
        };
        format!("agentflow {}{}{namespace} {verb} {key}", self.mode, self.options)
    }
}

fn not_found(key: &Key) -> anyhow::Error {
    refuse(format!("{key} not found"))
}

/// Twelve characters that no earlier call gave.
pub(crate) fn fresh_token() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
