//! The files of agents and of engagement profiles.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::other::{only_document, read_tree};
use super::text::decode;
use super::tree::{Data, Entry, Item, Unreadable};
use super::{Dialect, Finding, toml};
use crate::check::Report;
use crate::flow::{AgentDefinition, Profile};

const FENCE: &str = "---";

/// Reads Markdown with YAML front matter as an agent, which must be called `name` if that is given.
pub fn read_agent(origin: &str, bytes: &[u8], name: Option<&str>) -> Result<AgentDefinition, Vec<Finding>> {
    let mut prompt = String::new();
    let root = decode(bytes).and_then(|text| {
        let (head, body) = front_matter(&text)?;
        prompt = body.trim().into();
        only_document("front matter", head.as_bytes()).map(without_shorthands)
    });
    let agent: AgentDefinition = read_tree(origin, root, Dialect::Resource, |agent: &AgentDefinition| {
        let mut problems = Vec::new();
        let report = &mut Report::new(&mut problems);
        report.key("prompt").require(agent.prompt.is_none(), "is the text below the front matter");
        same_name(&agent.name, name, &mut report.key("name"));
        agent.check(report);
        problems
    })?;
    Ok(AgentDefinition { prompt: (!prompt.is_empty()).then_some(prompt), ..agent })
}

/// The front matter with its opening line, so that line numbers stay true, and the text below it.
fn front_matter(text: &str) -> Result<(&str, &str), Unreadable> {
    let mut lines = text.split_inclusive('\n');
    let Some(mut end) = lines.next().filter(|line| line.trim_end() == FENCE).map(str::len) else {
        return Err(Unreadable::new(1, "an agent file must start with `---` and its front matter"));
    };
    for line in lines {
        if line.trim_end() == FENCE {
            return Ok((&text[..end], &text[end + line.len()..]));
        }
        end += line.len();
    }
    Err(Unreadable::new(1, "the front matter has no closing `---`"))
}

fn without_shorthands(mut root: Item) -> Item {
    if let Data::Map(entries) = &mut root.data {
        for Entry { key, value, .. } in entries {
            value.data = match (&**key, value.text()) {
                ("provider", Some(_)) => Data::Map([Entry::new("name", value.clone())].into()),
                ("auth", Some("api-key")) => Data::Text("api_key".into()),
                ("auth", Some("sso")) => Data::Text("subscription".into()),
                _ => continue,
            };
        }
    }
    root
}

fn same_name(given: &str, wanted: Option<&str>, report: &mut Report) {
    if let Some(wanted) = wanted.filter(|wanted| *wanted != given) {
        report.add(format!("must be `{wanted}`, the name that it is looked up by"));
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "these describe a profile to its readers, like comments")]
struct ProfileFile {
    #[serde(flatten)]
    profile: Profile,
    evidence_blocks: Option<Vec<String>>,
    bundle: Option<Bundle>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "these describe a profile to its readers, like comments")]
struct Bundle {
    agents: Option<Vec<String>>,
    workflows: Option<Vec<String>>,
    tools: Option<Vec<String>>,
}

/// Reads the profile `id` from TOML, if `origin` ends so, or else from YAML. Keys are in snake case.
pub fn read_profile(origin: &str, bytes: &[u8], id: &str) -> Result<Profile, Vec<Finding>> {
    let is_toml = Path::new(origin).extension().is_some_and(|extension| extension == "toml");
    let root = if is_toml {
        decode(bytes).and_then(|text| toml::parse(&text))
    } else {
        only_document(origin, bytes)
    };
    let file = read_tree(origin, root, Dialect::Plain, |ProfileFile { profile, .. }| {
        let mut problems = Vec::new();
        let report = &mut Report::new(&mut problems);
        same_name(&profile.id, Some(id), &mut report.key("id"));
        profile.check(report);
        problems
    });
    file.map(|file| file.profile)
}
