//! A fleet's findings, assets, goals and coverage: a pure fold of [`Event`]s, and the tools that add to it.

mod assets;
mod digest;
mod dossier;
mod event;
mod findings;
mod flaws;
mod goals;
mod history;
mod locator;
mod map;
mod pipeline;
mod review;
mod scope;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use agentflow_crds::flow::Mission;
use jiff::Timestamp;

use crate::assets::Assets;
pub use crate::assets::Coverage;
pub use crate::digest::Unreviewed;
pub use crate::dossier::{Dossier, Filing};
pub use crate::event::{
    Artifact, Asset, Classification, Event, Extent, Finding, Grounds, Judgement, Verdict,
};
use crate::findings::Findings;
use crate::history::Rereads;
pub use crate::history::{Circumstances, Comparison, Diff, Known, Register, Standing, Tracked};
pub use crate::map::Mapped;
pub use crate::review::{ReportHead, Review, Setback, markdown_block, markdown_inline};
use crate::scope::Scope;
pub use crate::tools::spec;

/// Gets back the event at a place in the journal.
pub type Read<'a> = &'a dyn Fn(u64) -> io::Result<Event>;

/// All that a run has established.
#[derive(Clone, Debug)]
pub struct Evidence {
    mission: Arc<Mission>,
    scope: Scope,
    /// Shared with copies until it changes, so that a report needs no second one.
    findings: Arc<Findings>,
    assets: Assets,
    rereads: Rereads,
    growth: u64,
    /// The units that have recorded anything.
    authors: HashSet<String>,
    /// Whether a round has ended with no unit at work since the last new finding.
    is_at_rest: bool,
}

impl Evidence {
    /// No evidence yet.
    pub fn new(mission: Arc<Mission>) -> Self {
        Self {
            scope: Scope::new(mission.clone()),
            findings: Findings::new(mission.clone()).into(),
            assets: Assets::new(&mission),
            mission,
            rereads: Rereads::default(),
            growth: 0,
            authors: HashSet::new(),
            is_at_rest: false,
        }
    }

    /// Folds in the event that lies at `place` in the journal.
    pub fn apply(&mut self, event: &Event, at: Timestamp, place: u64) {
        let is_new = match event {
            Event::Surveyed(survey) => {
                self.scope.take(survey);
                self.assets.seed(survey);
                false
            }
            Event::Filed(finding) => {
                let is_new = Arc::make_mut(&mut self.findings).file(finding, at, place);
                self.is_at_rest &= !is_new;
                finding.asset.iter().for_each(|asset| self.assets.discover(asset));
                is_new
            }
            Event::Judged { finding, judgement } => {
                Arc::make_mut(&mut self.findings).judge(finding, judgement, place)
            }
            Event::Tagged { findings, add, remove, .. } => {
                for id in findings {
                    Arc::make_mut(&mut self.findings).tag(id, add, remove);
                }
                false
            }
            Event::Marked { assets, depth, by } => {
                assets.iter().filter(|asset| self.assets.mark(asset, depth, &by.unit)).count() > 0
            }
            Event::AssetJudged { asset, judgement } => self.assets.judge(asset, judgement),
            // A fleet's coverage is about what agents have read.
            Event::Checked { .. } => false,
            Event::ReviewEnded => {
                // A lead that has recorded nothing has not reviewed anything.
                self.is_at_rest = !self.findings.records.is_empty() || self.assets.has_progress;
                false
            }
        };
        self.note_rereads(event);
        self.growth += u64::from(is_new);
        self.authors.extend(event.author().map(|caller| caller.unit.clone()));
    }

    /// Whether this unit has recorded anything.
    pub fn has_heard_from(&self, unit: &str) -> bool {
        self.authors.contains(unit)
    }

    /// Whether the scope's files are known.
    pub fn is_surveyed(&self) -> bool {
        self.scope.is_surveyed()
    }

    /// How much of the scope is reviewed.
    pub fn coverage(&self) -> Coverage {
        self.assets.coverage()
    }

    /// How many distinct findings there are, disputed ones aside.
    pub fn findings(&self) -> u32 {
        self.findings.undisputed()
    }

    /// Rises with each new flaw, each deeper mark and each verdict that changes something.
    pub fn growth(&self) -> u64 {
        self.growth
    }
}

/// Whether a terminal would act on `c`, or reorder what it shows.
pub fn is_steering(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with nothing in it that steers.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => line.push(' '),
            _ if is_steering(c) => line.extend(c.escape_unicode()),
            _ => line.push(c),
        }
    }
    line
}

/// Such as `1 finding` or `2 findings`.
pub fn plural(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The start of `text`, to keep in memory.
fn brief(text: &str) -> String {
    clip(text, 160)
}

/// Up to `chars` characters of `text`, and an ellipsis if it has more.
pub fn clip(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

fn count(length: usize) -> u32 {
    length.try_into().unwrap_or(u32::MAX)
}
