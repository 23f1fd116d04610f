//! The two forms of a finding.

use std::collections::BTreeSet;

use agentflow_crds::flow::{FindingsProfile, Mission, Tool};
use agentflow_link::fleet::ToolSpec;
use serde_json::json;

use super::shape::Shape::{Choice, Lines, List, Loose, Object, Open, Several, Text};
use super::shape::{self, Field, Shape};

const CLASSIFICATIONS: Shape = List(&Object(&[("system", Text), ("id", Text), ("vector?", Text)]));
const ARTIFACTS: Shape = List(&Object(&[("path", Text)]));
const RATING: Shape = Choice(&["Low", "Medium", "High", "Critical"]);

pub(super) const BLOCK_KINDS: [&str; 11] = [
    "text",
    "code_slice",
    "diff",
    "table",
    "image",
    "hexdump",
    "disasm",
    "decompile",
    "http_exchange",
    "scan_output",
    "pcap_ref",
];

const COMMON: &[Field] = &[
    ("scope?", Choice(&["line", "file", "repo", "host", "endpoint", "resource"])),
    ("file_path?", Text),
    ("line_range?", Lines),
    ("target_ref?", Text),
    ("asset?", Object(&[("kind", Text), ("coordinates?", Open), ("label?", Text)])),
    ("concern_id?", Text),
    ("tags?", List(&Text)),
    ("cwe?", List(&Loose)),
    ("classifications?", CLASSIFICATIONS),
    ("artifacts?", ARTIFACTS),
    ("proof?", Text),
];

const SUMMARY: &[Field] = &[
    ("summary", Text),
    ("severity", Choice(&["info", "low", "medium", "high", "critical"])),
    ("evidence", Object(&[("rationale", Text), ("code_excerpt?", Text), ("references?", List(&Text))])),
];

const OWNERSHIP: &[Field] =
    &[("owner", Text), ("product", Text), ("affected_component", Text), ("source_repository", Text)];

const RATINGS: &[Field] = &[
    ("impact", RATING),
    ("likelihood", Choice(&["Low", "Medium", "High"])),
    ("risk_rating", RATING),
    ("risk_factor", RATING),
    ("cvss_v3", Loose),
];

const REPORT: &[Field] = &[
    ("title", Text),
    ("category", Text),
    ("attack_vector", Text),
    ("ownership", Object(OWNERSHIP)),
    ("tickets", Loose),
    ("rating", Object(RATINGS)),
    ("description", Text),
    ("impact", Text),
    ("location", Object(&[("input", Text), ("output", Text)])),
    ("root_cause", Text),
    ("call_chain", Loose),
    (
        "evidence",
        Several(&Object(&[("claim", Text), ("file?", Text), ("lines?", Lines), ("excerpt?", Text)])),
    ),
    ("replication_steps", Several(&Text)),
    ("remediation", Text),
    ("recommended_patch", Loose),
    ("ci_cd_detection", Loose),
    ("regression_test", Loose),
    ("cross_references", Loose),
    ("references", Loose),
    ("cwe?", List(&Loose)),
    ("classifications?", CLASSIFICATIONS),
    ("artifacts?", ARTIFACTS),
    ("blocks?", List(&Open)),
];

pub(super) fn fields(form: FindingsProfile) -> Vec<Field> {
    match form {
        FindingsProfile::Summary => [COMMON, SUMMARY].concat(),
        FindingsProfile::Full => [COMMON, &[("report", Object(REPORT))]].concat(),
    }
}

pub(super) fn spec(mission: &Mission, profile: Option<FindingsProfile>) -> ToolSpec {
    let mut parameters = shape::schema(&fields(profile.unwrap_or(FindingsProfile::Summary)));
    let mut description = "Files one flaw. Give file_path and line_range [first, last], or a scope and its \
        target_ref. Artifacts are files that prove it. A proof is a bash script that exits 0 only while the flaw is there."
        .to_owned();
    let systems = mission.profiles.iter().flat_map(|profile| profile.classification_systems.iter().flatten());
    let systems = Vec::from_iter(systems.map(String::as_str).collect::<BTreeSet<_>>());
    if !systems.is_empty() {
        description = format!("{description} Classify it in: {}.", systems.join(", "));
    }
    match profile {
        Some(FindingsProfile::Summary) => {}
        Some(FindingsProfile::Full) => description += " Write Unknown for what you cannot know.",
        // A full report's schema would be paid for in every call, and a refusal names its fields.
        None => {
            description += " Give summary, severity and evidence, or only if asked a full report instead.";
            parameters["properties"]["report"] = json!({"type": "object"});
            parameters["required"] = json!([]);
        }
    }
    ToolSpec { name: Tool::FindingsReport.wire_name(), description, parameters }
}
