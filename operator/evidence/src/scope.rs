//! What lies inside a scope's roots.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use agentflow_crds::flow::{Mission, Root};
use agentflow_link::fleet::{Denial, Facts, FileFact, Question, Survey};
use ipnet::IpNet;
use url::{Host, Url};

#[derive(Clone, Debug)]
pub(crate) struct Scope {
    mission: Arc<Mission>,
    files: Option<HashSet<String>>,
    empty: Option<BTreeSet<String>>,
    /// Whether it holds whatever the working directory does, as a Pipeline's nodes may fetch or make their files.
    pub(crate) is_open: bool,
    pub(crate) unreadable: BTreeMap<String, String>,
}

impl Scope {
    pub(crate) fn new(mission: Arc<Mission>) -> Self {
        Self { mission, files: None, empty: None, is_open: false, unreadable: BTreeMap::new() }
    }

    pub(crate) fn take(&mut self, survey: &Survey) {
        self.files = Some(survey.files.iter().cloned().collect());
        self.unreadable.clone_from(&survey.unreadable);
        self.empty.clone_from(&survey.empty);
    }

    /// Whether it has lost all its lines since the survey, so that nobody can read them.
    pub(crate) fn is_emptied(&self, file: &FileFact) -> bool {
        file.lines == 0 && self.empty.as_ref().is_some_and(|empty| !empty.contains(&file.path))
    }

    pub(crate) fn is_surveyed(&self) -> bool {
        self.files.is_some()
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = &Root> {
        self.mission.roots.iter()
    }

    /// The file of the scope that an agent calls `path`, if it has these lines.
    pub(crate) fn file<'f>(
        &self,
        path: &str,
        lines: Option<[u64; 2]>,
        facts: &'f Facts,
    ) -> Result<&'f FileFact, String> {
        let file = fact(path, facts)?;
        let is_text = self.is_open || self.files.as_ref().is_some_and(|files| files.contains(&file.path));
        if !is_text && !self.unreadable.contains_key(&file.path) {
            return Err(format!("{path:?} is outside the scope"));
        }
        match lines {
            Some([_, last]) if last > file.lines => {
                Err(format!("{path:?} has {} lines, so it has no line {last}", file.lines))
            }
            _ => Ok(file),
        }
    }

    /// The canonical spelling of a host or a range of addresses that a root holds.
    pub(crate) fn host(&self, text: &str) -> Result<String, String> {
        let host = host(text).ok_or_else(|| format!("{text:?} is not a host's name or address"))?;
        if self.has_host(&host) { Ok(host) } else { Err(format!("the host {text:?} is outside the scope")) }
    }

    /// The canonical spelling of an address below a root's, or on a root's host.
    pub(crate) fn url(&self, text: &str) -> Result<String, String> {
        let url = url(text).ok_or_else(|| format!("{text:?} is not a whole URL"))?;
        let is_below = |root: Url| {
            let rest = url.path().strip_prefix(root.path().trim_end_matches('/'));
            site(&root) == site(&url) && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_inside = self.roots().filter_map(|root| self::url(root.url.as_deref()?)).any(is_below)
            || url.host_str().and_then(host).is_some_and(|host| self.has_host(&host));
        if is_inside { Ok(url.into()) } else { Err(format!("the URL {text:?} is outside the scope")) }
    }

    fn has_host(&self, name: &str) -> bool {
        let mut roots = self.roots().filter_map(|root| host(root.host.as_deref()?));
        roots.any(|root| root == name || range(&root).zip(range(name)).is_some_and(|(a, b)| a.contains(&b)))
    }
}

/// Has the worker look at those of `paths` that it has not yet described.
pub(crate) fn look<'p>(paths: impl IntoIterator<Item = &'p str>, facts: &Facts) -> Result<(), Denial> {
    ask(paths.into_iter().filter(|path| !facts.contains_key(*path)), |_| Question::default())
}

/// `about` says what else to ask of a file.
pub(crate) fn ask<'p>(
    paths: impl Iterator<Item = &'p str>,
    about: impl Fn(&str) -> Question,
) -> Result<(), Denial> {
    let paths: indexmap::IndexSet<_> = paths.collect();
    let question = |path: &str| Question { path: path.into(), ..about(path) };
    let questions: Vec<_> = paths.into_iter().map(question).collect();
    if questions.is_empty() { Ok(()) } else { Err(Denial::Look(questions)) }
}

/// What the worker found at `path`.
pub(crate) fn fact<'f>(path: &str, facts: &'f Facts) -> Result<&'f FileFact, String> {
    let found = facts.get(path).ok_or_else(|| format!("{path:?} was not looked at"))?;
    found.as_ref().map_err(|cause| format!("{path:?}: {cause}"))
}

pub(crate) fn host(text: &str) -> Option<String> {
    Some(match range(text.trim_matches(['[', ']'])) {
        Some(range) if range.prefix_len() == range.max_prefix_len() => range.addr().to_string(),
        Some(range) => range.trunc().to_string(),
        None => Host::parse(text.trim_end_matches('.')).ok()?.to_string(),
    })
}

pub(crate) fn url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(Url::has_host)?;
    url.set_fragment(None);
    url.set_password(None).and_then(|()| url.set_username("")).ok();
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&path);
    Some(url)
}

fn site(url: &Url) -> (&str, Option<&str>, Option<u16>) {
    (url.scheme(), url.host_str(), url.port_or_known_default())
}

fn range(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}
