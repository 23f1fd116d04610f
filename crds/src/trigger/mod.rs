//! What starts runs, when applying does not.

mod schedule;

use std::collections::BTreeMap;

use globset::GlobBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::schedule::Ticks;
pub(crate) use self::schedule::zone;
use crate::jiff::SignedDuration;
use crate::{Cause, FreeForm, GitSource, SecretName, Time};

/// What starts runs. With it, applying the object starts none.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Trigger {
    /// A cron line as a `CronJob` takes it, such as `0 2 * * *`, `@daily` or `@every 6h`.
    #[schemars(length(max = 200))]
    pub schedule: Option<String>,
    /// The schedule's time zone, such as `Europe/Berlin`. Defaults to UTC.
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// What becomes of ticks that passed while agentflow was down or `suspend` was set. Defaults to `run`.
    pub missed: Option<Missed>,
    /// False has a tick run even if the last completed run had the same commit and spec.
    pub skip_unchanged: Option<bool>,
    /// Starts a run when the workspace's ref has moved.
    pub git: Option<GitPoll>,
    /// Starts a run for a push or a pull request that GitHub or GitLab reports.
    pub webhook: Option<Webhook>,
    /// What happens while a run of the same repository is at work. Defaults to `side_by_side` for pull requests, else `queue`.
    pub overlap: Option<Overlap>,
    /// Each takes the place of `workspace.git`, and has runs and a history of its own.
    #[schemars(length(min = 1, max = 1000))]
    pub repositories: Option<Vec<Repository>>,
}

/// What becomes of ticks that could not be acted on in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    /// One run makes up for all of them.
    Run,
    /// They start nothing.
    Skip,
}

/// What a trigger does while a run of the same repository is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    /// The new run waits for it.
    Queue,
    /// There is no new run.
    Skip,
    /// The new run cancels it.
    Replace,
    /// Pull requests and branches run side by side, and each replaces its own earlier run.
    SideBySide,
}

/// Watches a git ref.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitPoll {
    /// How often the ref is looked at. Defaults to `1m`.
    pub interval: Option<String>,
}

/// Takes GitHub's and GitLab's webhooks.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// A Secret whose key `secret` holds the webhook's secret.
    pub secret_ref: SecretName,
    /// Defaults to `pull_request`.
    #[schemars(length(min = 1))]
    pub events: Option<Vec<WebhookEvent>>,
    /// Globs of the branches that are pushed, or that pull requests go into. One that starts with `!` excludes.
    pub branches: Option<Vec<String>>,
    /// Globs of which a changed file must match one. One that starts with `!` excludes.
    pub paths: Option<Vec<String>>,
    /// True also runs pull requests from forks, whose code is a stranger's.
    pub forks: Option<bool>,
    /// True also runs drafts.
    pub drafts: Option<bool>,
}

/// What a webhook reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WebhookEvent {
    /// Commits were pushed to a branch.
    Push,
    /// A pull request or merge request was opened, or has new commits.
    PullRequest,
}

/// One of the repositories that an object serves.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    /// As in `workspace.git`.
    pub url: String,
    /// What webhooks call it. Defaults to the URL's path, such as `acme/ledger`.
    pub name: Option<String>,
    /// Defaults to that of `workspace.git`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// Defaults to that of `workspace.git`.
    pub secret_ref: Option<SecretName>,
    /// Values of `spec.inputs` for this repository's runs.
    pub inputs: Option<BTreeMap<String, FreeForm>>,
}

/// Where a trigger stands.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TriggerStatus {
    /// How many runs are at work.
    pub active: usize,
    /// How many wait for their turn.
    pub queued: usize,
    /// The last tick of the schedule that was dealt with.
    pub last_tick: Option<Time>,
    /// The schedule's next tick.
    pub next_tick: Option<Time>,
    /// Where webhooks go.
    pub webhook: Option<String>,
    /// Why the trigger last fired without starting a run.
    pub last_skip: Option<String>,
    /// What keeps the trigger from working.
    pub fault: Option<String>,
}

/// What a trigger asks of a repository before it starts a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GitQuestion {
    /// The commit that the ref stands for.
    Tip,
    /// `true` if the ref has changed a file that matches `paths` since it left `base`, else `false`.
    Touches {
        /// A branch or a commit. `None` is the default branch.
        base: Option<String>,
        /// As in [`Webhook::paths`].
        paths: Vec<String>,
    },
}

impl Trigger {
    /// How many ended runs of each repository are kept without a `historyLimit`.
    pub const HISTORY: u32 = 10;

    /// `schedule` in `timeZone`, if both are valid.
    pub fn ticks(&self) -> Option<Ticks> {
        Ticks::parse(self.schedule.as_deref()?, zone(self.time_zone.as_deref()).ok()?).ok()
    }

    /// `overlap`, or its default for runs of this cause.
    pub fn overlap_of(&self, cause: Cause) -> Overlap {
        self.overlap.unwrap_or(if cause == Cause::PullRequest { Overlap::SideBySide } else { Overlap::Queue })
    }
}

impl GitPoll {
    /// `interval`, or its default.
    pub fn pause(&self) -> SignedDuration {
        self.interval.as_deref().and_then(crate::budget::parse_time).unwrap_or(SignedDuration::from_mins(1))
    }
}

impl Webhook {
    /// The key of the Secret.
    pub const KEY: &str = "secret";

    /// Whether `events` has this one.
    pub fn takes(&self, event: WebhookEvent) -> bool {
        self.events.as_deref().unwrap_or(&[WebhookEvent::PullRequest]).contains(&event)
    }

    /// Whether `branches` lets this one through.
    pub fn takes_branch(&self, branch: &str) -> bool {
        let fits = |pattern: &str| glob(pattern).is_ok_and(|it| it.compile_matcher().is_match(branch));
        let (excluded, included): (Vec<_>, Vec<_>) =
            self.branches.iter().flatten().partition(|it| it.starts_with('!'));
        (included.is_empty() || included.iter().any(|it| fits(it)))
            && !excluded.iter().any(|it| fits(&it[1..]))
    }
}

pub(crate) fn glob(pattern: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

impl Repository {
    /// Its source, with what it leaves out taken from the workspace's.
    pub fn over(&self, usual: Option<&GitSource>) -> GitSource {
        GitSource {
            url: self.url.clone(),
            reference: self.reference.clone().or_else(|| usual?.reference.clone()),
            secret_ref: self.secret_ref.clone().or_else(|| usual?.secret_ref.clone()),
        }
    }

    /// `name`, or its default.
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.over(None).repository())
    }
}

impl GitSource {
    /// The host, with its port if the URL has one, and the path there. A path on this machine has no host.
    fn parts(&self) -> (Option<&str>, &str) {
        let (authority, path) = match self.url.split_once("://") {
            _ if self.url.starts_with('/') => ("", &*self.url),
            Some(("file", path)) => ("", path),
            Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
            None => self.url.split_once(':').unwrap_or_default(),
        };
        (authority.rsplit('@').next().filter(|host| !host.is_empty()), path)
    }

    /// The host of its URL.
    pub fn host(&self) -> Option<&str> {
        // Git and curl need not agree on where such an authority ends.
        self.parts().0.filter(|_| !self.url.contains(['\\', '#', '?', '%', '[']))?.split(':').next()
    }

    /// What the repository's host calls it, such as `acme/ledger`.
    pub fn repository(&self) -> String {
        let (host, path) = self.parts();
        let path = path.trim_end_matches('/');
        let parts: Vec<_> =
            path.strip_suffix(".git").unwrap_or(path).split('/').filter(|it| !it.is_empty()).collect();
        parts[if host.is_some() { 0 } else { parts.len().saturating_sub(2) }..].join("/")
    }

    /// The ref as a lane names it.
    pub fn branch(&self) -> Option<String> {
        let name = self.reference.as_deref().filter(|name| *name != "HEAD")?;
        Some(name.strip_prefix("refs/heads/").unwrap_or(name).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_has_one_name_whatever_the_form_of_its_url() {
        for (url, host, name) in [
            ("https://github.com/acme/ledger.git", Some("github.com"), "acme/ledger"),
            ("https://me@example.com:8443/a/b/c/", Some("example.com"), "a/b/c"),
            ("git@github.com:acme/ledger.git", Some("github.com"), "acme/ledger"),
            ("ssh://git@github.com/acme/ledger", Some("github.com"), "acme/ledger"),
            ("https://example.com#@github.com/acme/ledger", None, "acme/ledger"),
            ("file:///srv/git/acme/ledger.git", None, "acme/ledger"),
            ("/srv/acme/ledger/.git", None, "acme/ledger"),
        ] {
            let source = GitSource { url: url.into(), ..GitSource::default() };
            assert_eq!((source.host(), &*source.repository()), (host, name), "{url}");
        }
    }

    #[test]
    fn branch_globs_stop_at_slashes_and_exclude_with_a_mark() {
        let takes = |patterns: &[&str], branch| {
            let branches = Some(patterns.iter().map(|it| (*it).to_owned()).collect());
            Webhook { branches, ..Webhook::default() }.takes_branch(branch)
        };
        assert!(takes(&[], "any/thing") && takes(&["release/*"], "release/1") && takes(&["!wip/**"], "main"));
        assert!(!takes(&["release/*"], "release/1/fix") && !takes(&["**", "!wip/**"], "wip/a/b"));
    }
}
