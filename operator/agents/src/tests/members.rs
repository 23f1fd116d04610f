//! Launches of a fleet's members.

use std::path::Path;

use serde_json::{Value, json};

use super::launch_node;
use crate::{Error, Launch};

fn launch(mut fields: Value, core_tools: &[&str], instructions: &str) -> Result<Launch, Error> {
    fields["member"] = json!({
        "instructions": instructions, "core_tools": core_tools, "tools": [], "roots": [],
        "has_mail": true, "is_lead": false,
    });
    launch_node(&fields, Path::new("/nowhere/prompt"))
}

#[test]
fn a_program_has_no_more_than_its_grant_and_its_tools_allow() {
    for (agent, tools, granted, expected) in [
        ("claude", "read_only", &["grep", "bash"][..], "--tools Grep --allowedTools Grep,mcp__agentflow "),
        ("pi", "read_write", &["glob", "bash"], "--tools find,ls,bash,mcp__agentflow__* "),
        ("codex", "read_write", &["read_file"], "--sandbox=read-only"),
        ("codex", "read_write", &[], "agents.enabled=false"),
        ("codex", "read_write", &[], "features.shell_tool=false"),
    ] {
        let command =
            launch(json!({"agent": agent, "tools": tools}), granted, "x").unwrap().command.join(" ");
        assert!(command.contains(expected), "{command}");
    }
}

#[test]
fn instructions_stay_text_and_they_and_the_token_are_in_no_argument() {
    for agent in ["codex", "claude", "pi", "kimi"] {
        let launch = launch(json!({"agent": agent}), &[], "ORDERS ${cwd}").unwrap();
        let command = launch.command.join(" ");
        assert!(!command.contains("ORDERS") && !command.contains("secret-token"), "{command}");
        let is_in_file = launch.files.iter().any(|(_, text)| text == "ORDERS ${cwd}");
        assert_eq!(launch.preamble.as_deref(), (!is_in_file).then_some("ORDERS ${cwd}"), "{agent}");
    }
}

#[test]
fn no_server_can_take_the_name_of_the_fleets() {
    let fields = json!({"agent": "claude", "mcps": [{"name": "agentflow", "command": "true"}]});
    assert!(matches!(launch(fields, &[], ""), Err(Error::SameServers(..))));
}
