//! A run's coverage, one folder at a time.

use std::collections::BTreeMap;
use std::io;

use agentflow_crds::flow::Severity;
use agentflow_evidence::{Mapped, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::findings::no_findings;
use super::{Limit, Page, Question, Study};

/// Shows how deep a run has reviewed its files and other assets, one folder at a time.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Assets {
    /// A folder's `path`, instead of the top. Assets that are no files lie in a folder named after their kind.
    under: String,
    /// Whether to give every asset below it, and no folders.
    flat: bool,
    /// How many to skip.
    offset: usize,
    limit: Limit<500, 5000>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct AssetMap {
    /// How many of the run's assets are reviewed.
    covered: u32,
    /// How many of them count.
    total: u32,
    /// The depths of each kind of asset, from the shallowest.
    ladders: BTreeMap<String, Vec<String>>,
    /// How many entries the folder has.
    count: usize,
    /// Folders first.
    items: Vec<AssetEntry>,
}

#[skip_serializing_none]
#[derive(Default, Serialize, JsonSchema)]
struct AssetEntry {
    name: String,
    path: String,
    folder: bool,
    /// How many assets in it count for coverage.
    total: u32,
    covered: u32,
    findings: usize,
    /// That of its worst finding.
    severity: Option<Severity>,
    kind: Option<String>,
    depth: Option<String>,
    verdict: Option<Verdict>,
    /// Who marked it.
    by: Option<Vec<String>>,
}

impl AssetEntry {
    fn add(&mut self, it: &Mapped<'_>) {
        self.total += u32::from(it.is_covered.is_some());
        self.covered += u32::from(it.is_covered == Some(true));
        self.findings += it.findings.len();
        self.severity = self.severity.max(it.findings.iter().max().copied());
        if !self.folder {
            (self.kind, self.verdict) = (Some(it.asset.kind.clone()), it.verdict);
            (self.depth, self.by) = (it.depth.map(String::from), Some(it.by.iter().cloned().collect()));
        }
    }
}

impl Question for Assets {
    type Answer = AssetMap;

    fn answer(self, study: &Study) -> io::Result<AssetMap> {
        let evidence = study.run.evidence().ok_or_else(no_findings)?;
        let prefix = if self.under.is_empty() { String::new() } else { format!("{}/", self.under) };
        let mut entries = BTreeMap::new();
        for it in evidence.map() {
            let path = it.file.clone().unwrap_or_else(|| format!("{}/{}", it.asset.kind, it.asset));
            let Some(rest) = path.strip_prefix(&prefix) else { continue };
            // A slash in a URL makes no folder.
            let has_folders = !self.flat && (it.file.is_some() || prefix.is_empty());
            let folder = rest.split_once('/').map(|(folder, _)| folder).filter(|_| has_folders);
            let (name, folder) = (folder.unwrap_or(rest), folder.is_some());
            let new = || AssetEntry {
                name: name.into(),
                path: format!("{prefix}{name}"),
                folder,
                ..AssetEntry::default()
            };
            let kind = (!folder).then(|| it.asset.kind.clone());
            entries.entry((!folder, name.to_owned(), kind)).or_insert_with(new).add(&it);
        }
        let (coverage, page) =
            (evidence.coverage(), Page::of(entries.into_values(), self.offset, self.limit.0));
        let (covered, total) = (coverage.covered, coverage.total);
        Ok(AssetMap { covered, total, ladders: evidence.ladders(), count: page.total, items: page.items })
    }
}
