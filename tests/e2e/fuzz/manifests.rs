//! Resources, plain files and agent files, with the schedules, durations, patterns and templates in them.

use agentflow_controllers::graph_of;
use agentflow_crds::flow::Catalog;
use agentflow_crds::manifest::{self, Document};
use agentflow_crds::{Request, Resource};
use jiff::Timestamp;
use serde::Deserialize;

use super::{Verdict, fuzz, same, seeds};
use crate::fixtures::{Fixture, contents};
use crate::support::repo_root;

fn good(document: &Document) -> Result<Resource, String> {
    let finding = document.findings(Vec::new()).into_iter().next();
    finding.map_or_else(|| Ok(document.resource.clone().unwrap()), |it| Err(it.message))
}

fn read(text: impl AsRef<[u8]>) -> Result<Vec<Resource>, String> {
    manifest::read("f", text.as_ref()).iter().map(good).collect()
}

fn as_windows_saves(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

/// As JSON, after libyaml, from which the parser of kubectl is ported.
fn through_libyaml(text: &str) -> Option<String> {
    // kubectl ends the last line.
    let text = format!("{}\n", text.strip_suffix('\n').unwrap_or(text)).replace("\r\n", "\n");
    let documents = serde_yaml::Deserializer::from_str(&text).map(|document| {
        let mut value = serde_yaml::Value::deserialize(document).ok()?;
        value.apply_merge().ok()?;
        serde_json::to_string(&value).ok()
    });
    documents.collect()
}

fn plan(object: &Resource) -> Result<(), String> {
    let _digest = Request::of(object);
    let graph = graph_of(object, &Catalog::default()).map_err(|problems| problems[0].message.clone())?;
    graph.nodes().take(3).for_each(|node| _ = agentflow_plan::preview(&graph, node));
    let ticks = object.trigger().and_then(agentflow_crds::Trigger::ticks);
    let now: Timestamp = "2026-03-29T00:59:59Z".parse().unwrap();
    assert!(ticks.and_then(|it| it.after(now)).is_none_or(|next| next > now), "a tick is in the past");
    Ok(())
}

fn manifest(input: &[u8]) -> Verdict {
    let objects = read(input);
    if let Some(text) = str::from_utf8(input).ok().filter(|it| !it.contains(['\r', '\u{feff}'])) {
        same(
            "a BOM and CRLF change it",
            &objects.as_ref().ok(),
            &read(as_windows_saves(text)).as_ref().ok(),
        )?;
    }
    if let (Ok(objects), Ok(text)) = (&objects, str::from_utf8(input))
        && let Some(json) = text.starts_with("apiVersion").then(|| through_libyaml(text)).flatten()
    {
        same("libyaml reads it differently", &Ok(objects), &read(json).as_ref())?;
    }
    let object = match objects.map(|mut all| all.pop()) {
        Ok(Some(object)) => object,
        other => return Ok(other.err().unwrap_or_default()),
    };
    if let Some(Err(problem)) = object.kind().runs().then(|| plan(&object)) {
        return Ok(problem);
    }
    let (yaml, json) = (manifest::to_yaml(&object).unwrap(), serde_json::to_string(&object).unwrap());
    same("its conversion reads differently", &Ok(vec![object.clone()]), &read(yaml))?;
    same("the store reads it differently", &Some(object), &serde_json::from_str(&json).ok())?;
    Ok("valid".into())
}

#[test]
fn a_manifest_means_the_same_when_converted_saved_anew_or_read_by_libyaml() {
    let recipe = ["kinds.yaml", "local.yaml"].map(|name| Fixture::new("recipe").read(name)).join("---\n");
    let documents = recipe.split("---\n").filter_map(|it| Some(it[it.find("apiVersion")?..].into()));
    let plain =
        contents(&repo_root().join("tests/cases")).into_iter().filter(|it| !it.0.contains("expected"));
    let own = std::iter::repeat_n(seeds(include_str!("seeds/manifests.txt")), 6).flatten();
    fuzz(own.chain(documents).chain(plain.map(|it| it.1)).collect(), 500, manifest);
}

#[test]
fn an_agent_file_or_a_profile_means_the_same_when_saved_anew() {
    let read = |text: &str| {
        let first = |findings: Vec<manifest::Finding>| findings[0].message.clone();
        let agent = manifest::read_agent("a.md", text.as_bytes(), None).map_err(first);
        (agent, manifest::read_profile("p.toml", text.as_bytes(), "docs").map_err(first))
    };
    fuzz(seeds(include_str!("seeds/pool.txt")), 100, |input| {
        let text = String::from_utf8_lossy(input).replace(['\r', '\u{feff}'], "");
        let (clean, saved) = (read(&text), read(&as_windows_saves(&text)));
        same("a BOM and CRLF change an agent", &clean.0.as_ref().ok(), &saved.0.as_ref().ok())?;
        same("a BOM and CRLF change a profile", &clean.1.as_ref().ok(), &saved.1.as_ref().ok())?;
        Ok(if text.starts_with("---") { clean.0.err() } else { clean.1.err() }.unwrap_or_default())
    });
}
