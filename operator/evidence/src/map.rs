//! Every asset with its depth and its findings, for a map of the coverage.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use agentflow_crds::flow::Severity;

use crate::{Asset, Evidence, Verdict};

/// One asset of a run.
#[derive(Debug)]
pub struct Mapped<'a> {
    /// What it is.
    pub asset: Asset,
    /// Its path, if it is a file.
    pub file: Option<String>,
    /// The deepest mark that it has.
    pub depth: Option<&'a str>,
    /// What verifiers hold of that.
    pub verdict: Option<Verdict>,
    /// Who marked it.
    pub by: &'a BTreeSet<String>,
    /// Absent when coverage does not count it.
    pub is_covered: Option<bool>,
    /// The severity of each finding in it, disputed ones aside.
    pub findings: Vec<Severity>,
}

impl Evidence {
    /// The depths of each kind of asset, from the shallowest.
    pub fn ladders(&self) -> BTreeMap<String, Vec<String>> {
        self.mission.kinds.iter().map(|kind| (kind.name.clone(), kind.ladder.clone())).collect()
    }

    /// Every asset but for parts of files, which count for nothing.
    pub fn map(&self) -> Vec<Mapped<'_>> {
        let mut findings = HashMap::<&str, Vec<Severity>>::new();
        for record in self.findings.records.iter().filter(|it| it.verdict() != Some(Verdict::Disputed)) {
            findings.entry(&record.flaw.place).or_default().push(record.severity);
        }
        let mut all = Vec::new();
        for (class, kind) in self.mission.kinds.iter().zip(&self.assets.kinds) {
            for index in &kind.all {
                let it = self.assets.standing(*index);
                if class.files.is_some() && it.asset.coordinates.len() > 1 {
                    continue;
                }
                let file = it.asset.coordinates.get("path").filter(|_| class.files.is_some()).cloned();
                let place = file.clone().unwrap_or_else(|| it.asset.to_string());
                all.push(Mapped {
                    findings: findings.remove(&*place).unwrap_or_default(),
                    is_covered: kind.covered_from.map(|_| kind.covered.contains(index)),
                    by: &self.assets.records[*index].markers,
                    asset: it.asset,
                    file,
                    depth: it.depth,
                    verdict: it.verdict,
                });
            }
        }
        all
    }
}
