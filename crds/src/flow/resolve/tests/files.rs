use serde_json::json;

use crate::flow::{Mission, Predicate, Profile, shipped};
use crate::manifest::tests::assert_findings;
use crate::manifest::{Finding, read_agent, read_profile};

fn lines<T>(read: Result<T, Vec<Finding>>) -> Vec<String> {
    read.err().unwrap_or_default().iter().map(ToString::to_string).collect()
}

#[test]
fn all_that_is_shipped_can_be_read() {
    for (name, text) in shipped::AGENTS.into_iter().chain([("writer", Mission::WORKFLOW_WRITER)]) {
        assert_findings(&lines(read_agent(name, text.as_bytes(), None)), &[]);
    }
    for (id, text) in shipped::PROFILES {
        assert_findings(&lines(read_profile("p.toml", text.as_bytes(), id)), &[]);
    }
    let checks = Profile::shipped("web").unwrap().completeness.unwrap();
    let either = ["http_route", "url"].map(|name| Predicate::LocatorHasCoordinate(name.into()));
    assert_eq!(checks[0].predicate(), Ok(Predicate::Any(either.into())));
}

#[test]
fn an_agent_file_is_front_matter_and_a_prompt_that_stays_text() {
    let text = "\u{feff}---\r\nname: a\r\nprovider: openai\r\nauth: api-key\r\nmaxTurns: 3\r\n--- \r\n\r\n{{ x }}\n---\nb: c\n";
    let expected = json!({
        "name": "a", "prompt": "{{ x }}\n---\nb: c", "provider": {"name": "openai"}, "auth": "api_key", "maxTurns": 3,
    });
    assert_eq!(json!(read_agent("f", text.as_bytes(), Some("a")).unwrap()), expected);
}

#[test]
fn a_broken_agent_file_has_each_fault_named() {
    for (text, expected) in [
        ("You review.", &["f:1: an agent file must start with `---`"][..]),
        ("---\nname: a\n", &["f:1: the front matter has no closing"]),
        ("---\n---\nText", &["f:1: the file is empty"]),
        ("---\nmodel: m\n---\n", &["f:2: name: is required"]),
        (
            "---\nname: b\ntools: [web_fetch]\nconcerns: [x]\nanthropicBeta: x\nprompt: p\n---\n",
            &[
                "f:2: name: must be `a`",
                "f:3: tools[0]: there is no tool `web_fetch`",
                "f:4: concerns: is not supported",
                "f:5: anthropicBeta: unknown key",
                "f:6: prompt: is the text below",
            ],
        ),
    ] {
        assert_findings(&lines(read_agent("f", text.as_bytes(), Some("a"))), expected);
    }
}

#[test]
fn a_profile_is_the_same_in_toml_and_yaml_and_its_faults_have_lines() {
    let toml = "id = 'p'\nevidence_blocks = ['text']\n[[asset_kinds]]\nid = 'a'\n[coverage]\nenumerates = ['a']\n\
                depth_ladder = ['seen']\n[bundle]\nagents = ['x']\n";
    let yaml = "id: p\nasset_kinds: [{id: a}]\ncoverage: {enumerates: [a], depth_ladder: [seen]}";
    let read = |name, text: &str| read_profile(name, text.as_bytes(), "p");
    assert_eq!(read("p.toml", toml).unwrap(), read("p.yaml", yaml).unwrap());
    let broken = toml.replace("['a']", "['b']").replace("agents", "agent");
    let expected =
        ["p.toml:6: coverage.enumerates[0]: `b` is not a kind", "p.toml:9: bundle.agent: unknown key"];
    assert_findings(&lines(read("p.toml", &broken)), &expected);
    assert_findings(&lines(read("p.toml", "id = 'p'\nid = ")), &["p.toml:2: "]);
    assert_eq!(lines(read("p.toml", &format!("a = {}", "[".repeat(100_000)))).len(), 1);
}
