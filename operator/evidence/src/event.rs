//! What the journal keeps of evidence. This is a stored format.

use std::collections::BTreeMap;

use agentflow_crds::flow::Severity;
use agentflow_link::fleet::{Anchor, Caller, Survey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use strum::Display;

/// One addition to the evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields' names say what they are")]
pub enum Event {
    /// The files that the scope holds.
    Surveyed(Survey),
    /// A finding. With the id of an earlier one, it is a duplicate of that.
    Filed(Box<Finding>),
    /// A verdict on a finding.
    Judged { finding: String, judgement: Judgement },
    /// Findings' tags change.
    Tagged { findings: Vec<String>, add: Vec<String>, remove: Vec<String>, by: Caller },
    /// A unit has taken assets to a depth.
    Marked { assets: Vec<Asset>, depth: String, by: Caller },
    /// A verdict on the depth that an asset has reached.
    AssetJudged { asset: Asset, judgement: Judgement },
    /// A node has succeeded: as a script it has been through `reviewed`, and it saw that `missing` do not exist.
    Checked { reviewed: Vec<String>, missing: Vec<String>, by: Caller },
    /// A round ended with no unit at work.
    ReviewEnded,
}

impl Event {
    /// Whose tool call it came from.
    pub fn author(&self) -> Option<&Caller> {
        match self {
            Self::Surveyed(_) | Self::ReviewEnded => None,
            Self::Filed(finding) => Some(&finding.declared_by),
            Self::Judged { judgement, .. } | Self::AssetJudged { judgement, .. } => Some(&judgement.by),
            Self::Checked { reviewed, by, .. } => Some(by).filter(|_| !reviewed.is_empty()),
            Self::Tagged { by, .. } | Self::Marked { by, .. } => Some(by),
        }
    }

    /// The digests of the artifacts that must be in the store before it is recorded.
    pub fn artifacts(&self) -> impl Iterator<Item = &str> {
        let all = if let Self::Filed(finding) = self { finding.artifacts.as_slice() } else { &[] };
        all.iter().filter(|artifact| artifact.stored).map(|artifact| artifact.sha256.as_str())
    }
}

/// A flaw, as one unit filed it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// `fnd_1`, `fnd_2` and so on.
    pub id: String,
    /// What sort of place it is in.
    pub scope: Extent,
    /// Relative to the working directory.
    pub file_path: Option<String>,
    /// Its first and last line.
    pub line_range: Option<[u64; 2]>,
    /// What those lines held. A [`Dossier`](crate::Dossier) leaves it out.
    pub anchor: Option<Anchor>,
    /// The host, endpoint or resource.
    pub target_ref: Option<String>,
    /// One sentence, or a full report's title.
    pub summary: String,
    /// How bad it is.
    pub severity: Severity,
    /// Why it is a flaw.
    pub evidence: Grounds,
    /// What sort of flaw it is.
    #[serde(default)]
    pub classifications: Vec<Classification>,
    /// The filer's name for what it was looking for.
    pub concern_id: Option<String>,
    /// Labels to query by.
    #[serde(default)]
    pub tags: Vec<String>,
    /// What it is about.
    pub asset: Option<Asset>,
    /// Proofs of concept and the like.
    #[serde(default)]
    pub artifacts: Vec<Artifact>,
    /// A bash script that succeeds in the working directory for as long as the flaw is there. Filing runs nothing.
    pub proof: Option<String>,
    /// The full report, as it was given.
    pub report: Option<Value>,
    /// Who filed it.
    pub declared_by: Caller,
}

impl Finding {
    /// Its file, its target or its asset. A finding about the whole repository has none.
    pub fn place(&self) -> Option<String> {
        let asset = || self.asset.as_ref().map(ToString::to_string);
        self.file_path.clone().or_else(|| self.target_ref.clone()).or_else(asset)
    }

    /// Its place and lines, for people.
    pub fn location(&self) -> String {
        let lines = self.line_range.map_or(String::new(), |[first, last]| {
            if first == last { format!(":{first}") } else { format!(":{first}-{last}") }
        });
        self.place().unwrap_or_else(|| "the repository".into()) + &lines
    }
}

/// What sort of place a finding is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "they are as findings.report names them")]
pub enum Extent {
    Line,
    File,
    Repo,
    Host,
    Endpoint,
    Resource,
}

/// Why a finding is a flaw.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grounds {
    /// The reasoning, or a full report's root cause.
    pub rationale: String,
    /// The code at fault.
    pub code_excerpt: Option<String>,
    /// Where to read more.
    pub references: Option<Vec<String>>,
}

/// An id in a system such as CWE.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Classification {
    /// In capitals.
    pub system: String,
    /// Such as `CWE-89`.
    pub id: String,
    /// Its scoring vector.
    pub vector: Option<String>,
}

/// A file that was attached to a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    /// Where it was in the working directory.
    pub path: String,
    /// Of its content.
    pub sha256: String,
    /// Its size.
    pub bytes: u64,
    /// False if it was too large to keep.
    pub stored: bool,
}

/// Something that can be reviewed.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asset {
    /// Such as `code:file`.
    pub kind: String,
    /// Each in its one canonical spelling.
    pub coordinates: BTreeMap<String, String>,
    /// For people.
    pub label: Option<String>,
}

/// One unit's verdict.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judgement {
    /// What it holds.
    pub status: Verdict,
    /// Why.
    pub notes: Option<String>,
    /// Who holds it.
    pub by: Caller,
}

/// What a verifier holds. Of several, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "a description would be sent with every model call")]
pub enum Verdict {
    Inconclusive,
    Confirmed,
    Disputed,
}
