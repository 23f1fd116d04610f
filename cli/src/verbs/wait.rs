//! Follows a run to its end, through restarts of its controller.

use std::io::{self, Write};
use std::time::Duration;

use agentflow_console::streaming::json_lines;
pub(super) use agentflow_console::streaming::persist;
use agentflow_console::{Backend, Reading, Seen, Selector, Standing, Summary, Update, View};
use agentflow_crds::{Key, Phase, Reason, Status};
use agentflow_hub::Ending;
use anyhow::{Result, anyhow, bail};
use futures::TryStreamExt;

use super::{Product, Verbs};
use crate::exit::Ended;
use crate::terminal::{note, printable, stdout};
use crate::view::{self, Progress};

const ONE_LOOK: Duration = Duration::from_secs(1);
/// Enough for a new operator to take the lease over.
const CONTROLLER_PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Goal {
    /// The run completes
    #[default]
    #[value(name = "condition=Ready")]
    Ready,
    /// The run ends in any way
    #[value(name = "condition=Finished")]
    Finished,
}

pub(super) async fn within<T>(limit: Option<Duration>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(limit) = limit else { return work.await };
    let late = |_| anyhow!("gave up waiting after {}; the run goes on", view::seconds(limit.as_secs_f64()));
    // As with kubectl, zero means one look.
    tokio::time::timeout(if limit.is_zero() { ONE_LOOK } else { limit }, work).await.map_err(late)?
}

/// Waits for something that a controller does at once.
pub(super) async fn answered<T>(key: &Key, answer: impl Future<Output = Result<T>>) -> Result<T> {
    let ignored = |_| anyhow!("no controller has taken {key} up; does an operator watch its namespace?");
    tokio::time::timeout(CONTROLLER_PATIENCE, answer).await.map_err(ignored)?
}

/// Whether an ended run did all that it was asked.
pub(super) fn went_well(status: &Status) -> bool {
    status.phase == Phase::Completed && status.reason != Some(Reason::Incomplete)
}

/// `status` with the ending that the run's journal has.
pub(super) fn as_ended(status: Status, summary: &Summary) -> Status {
    let status = Status { optimization: summary.optimization.clone().map(Box::new), ..status };
    match summary.ending.clone() {
        Some(Ending { phase, reason, message }) => Status { phase, reason, message, ..status },
        None => status,
    }
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn wait(&self, keys: &[Key], goal: Goal, limit: Option<Duration>) -> Result<Ended> {
        let all = async {
            let mut ended = Ended::Well;
            for key in keys {
                if self.is_triggered(key).await? {
                    let followed = self.follow_trigger(key, self.first_unended(key).await?).await?;
                    ended = if goal == Goal::Ready { ended.max(followed) } else { ended };
                    continue;
                }
                let status = match self.owned_unit(key).await? {
                    Some(_) => self.follow_unit(key).await?,
                    None => self.follow(key).await?.0,
                };
                if !went_well(&status) && goal == Goal::Ready {
                    ended = Ended::Badly;
                }
            }
            Ok(ended)
        };
        within(limit, all).await
    }

    /// Follows a run, and prints its result.
    pub(crate) async fn conclude(&self, key: &Key, product: Product) -> Result<(Ended, Status)> {
        let (status, summary) = self.follow(key).await?;
        match (product, summary, &status.run) {
            (Product::Summary, Some(summary), _) => {
                let mut out = stdout();
                out.write_all(view::outputs(&summary, &self.hint("output", key)).as_bytes())?;
                out.flush()?;
            }
            (_, Some(_), Some(run)) => self.produce(key, run, None, product).await?,
            _ => {}
        }
        let ended = match status.reason {
            _ if went_well(&status) => Ended::Well,
            Some(Reason::BudgetUnenforceable) => Ended::Refused,
            _ => Ended::Badly,
        };
        Ok((ended, status))
    }

    /// The first standing that passes `test`.
    pub(super) async fn until(&self, key: &Key, mut test: impl FnMut(&Standing) -> bool) -> Result<Standing> {
        let found = persist(async || {
            let mut standings = self.backend.standings(key).await?;
            while let Some(standing) = standings.try_next().await? {
                if test(&standing) {
                    return Ok(Some(standing));
                }
            }
            Ok(None)
        });
        found.await?.ok_or_else(|| anyhow!("{key} was deleted"))
    }

    /// Where an object stands once its status is about its newest request, or about a run that comes first.
    pub(super) async fn taken_up(&self, key: &Key) -> Result<Standing> {
        let is_busy = |it: &Status| it.run.is_some() || it.reason == Some(Reason::MissingReference);
        let comes_first = |it: &Status| !it.phase.is_terminal() && it.trigger.is_none() && is_busy(it);
        let taken = self.until(key, |it| it.is_current() || comes_first(&it.status));
        answered(key, taken).await
    }

    /// Follows the run of the request that is newest now, whatever is asked for later.
    async fn follow(&self, key: &Key) -> Result<(Status, Option<Summary>)> {
        let (progress, mut asked) = (Progress::new(key), None);
        let begun = self.until(key, |standing| {
            let asked = asked.get_or_insert_with(|| standing.wanted.clone());
            progress.standing(standing, asked);
            standing.is_current()
                || standing.status.request.as_ref() == Some(asked) && !standing.status.phase.is_terminal()
        });
        let begun = begun.await?.status;
        let request = begun.request.clone().unwrap_or_default();
        if asked.is_some_and(|asked| asked != request) {
            progress.say(&format!("{key} was asked for more meanwhile, so this follows the later request"));
        }
        let is_other = |status: &Status| (&status.run, &status.request) != (&begun.run, &begun.request);
        let over = self.until(key, |standing| {
            progress.standing(standing, &request);
            standing.status.phase.is_terminal() || is_other(&standing.status)
        });
        let updates = async {
            let Some(run) = begun.readable_run() else { return Ok(None) };
            self.show_updates(key, run, &progress).await
        };
        let (over, summary) = tokio::join!(over, updates);
        let mut status = over?.status;
        let summary = if status.readable_run().is_some() || is_other(&status) { summary? } else { None };
        if let Some(summary) = summary.as_ref().filter(|summary| summary.ending.is_some()) {
            // What has become of its machines is known only after the summary was made.
            let later =
                status.message.clone().filter(|it| it.starts_with(Ending::UNENDED) && !is_other(&status));
            status = as_ended(Status { deliveries: status.deliveries, ..begun }, summary);
            status.message = later.or(status.message);
        }
        drop(progress);
        note(view::ending(key, &status, summary.as_ref(), |verb| self.hint(verb, key)));
        Ok((status, summary))
    }

    pub(super) async fn show_updates(
        &self,
        key: &Key,
        run: &str,
        progress: &Progress,
    ) -> io::Result<Option<Summary>> {
        let mut reading = Reading { view: View::Progress, rows: progress.rows(), ..Reading::default() };
        let mut summary = None;
        persist(async || {
            let mut updates = json_lines::<Update>(self.backend.read(key, run, &reading).await?);
            while let Some(update) = updates.try_next().await? {
                progress.update(&update);
                (reading.after, summary) = (Some(update.cursor), update.summary);
            }
            Ok(())
        })
        .await?;
        Ok(summary)
    }

    async fn follow_unit(&self, key: &Key) -> Result<Status> {
        let selector = Selector { watch: true, ..Selector::one(key) };
        let ended = persist(async || {
            let mut feed = self.backend.list(&selector).await?;
            while let Some(seen @ (Seen::Object(_) | Seen::Listed)) = feed.try_next().await? {
                let Seen::Object(unit) = seen else { continue };
                if let Some(status) = unit.status().filter(|status| status.phase.is_terminal()) {
                    return Ok(Some(status.clone()));
                }
            }
            Ok(None)
        });
        let Some(status) = ended.await? else { bail!("{key} was deleted") };
        let why =
            status.message.as_ref().map(|message| format!(": {}", printable(message))).unwrap_or_default();
        note(format_args!("{key} {}{why}", status.phase.to_string().to_lowercase()));
        Ok(status)
    }
}
