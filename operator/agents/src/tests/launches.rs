//! What a launch shows, what it leaves to the user, and what it refuses.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::launch_node;
use crate::{Launch, environment};

const PROGRAMS: [&str; 4] = ["codex", "claude", "pi", "kimi"];

fn launched(fields: &Value) -> Launch {
    launch_node(fields, Path::new("/prompt")).unwrap()
}

fn variable(launch: &Launch, name: &str) -> Option<String> {
    launch.env.iter().rfind(|(set, _)| set == name).and_then(|(_, value)| value.clone())
}

#[test]
fn secrets_stay_out_of_arguments() {
    let mcps = json!([
        {"name": "a", "command": "a", "args": ["secret"], "env": {"A": "secret"}},
        {"name": "b", "url": "http://127.0.0.1:1/", "headers": {"A": "secret"}},
    ]);
    for (agent, auth) in PROGRAMS.into_iter().flat_map(|it| [(it, "api_key"), (it, "subscription")]) {
        let mut fields = json!({"agent": agent, "model": "m", "auth": auth, "mcps": mcps});
        for target in [json!({}), json!({"shell": "bash"})] {
            fields["target"] = target;
            assert!(!launched(&fields).command.concat().contains("secret"), "{fields}");
        }
    }
}

#[test]
fn the_nodes_own_output_limit_stands() {
    for (agent, name) in
        [("claude", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"), ("kimi", "KIMI_MODEL_MAX_COMPLETION_TOKENS")]
    {
        let set = |env| {
            variable(&launched(&json!({"agent": agent, "model": "m", "auth": "api_key", "env": env})), name)
        };
        assert_eq!((set(json!({})), set(json!({name: "9"}))), (Some("4444".into()), None));
    }
}

#[test]
fn a_script_gets_the_gateway_and_no_proxy_does() {
    let launch = launched(&json!({"agent": "shell", "auth": "api_key", "env": {"NO_PROXY": "node"}}));
    let print =
        "echo $OPENAI_BASE_URL $OPENAI_API_KEY $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY $no_proxy $NO_PROXY";
    let script = format!("no_proxy=shell\n{}{print}", environment::script(&launch.env).unwrap());
    let output = Command::new("sh").args(["-c", &script]).env_remove("NO_PROXY").output().unwrap();
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        "http://127.0.0.1:1/v1 secret-token http://127.0.0.1:1 secret-token shell,node,127.0.0.1 node,127.0.0.1\n"
    );
}

#[test]
fn the_users_git_variables_survive_distrust() {
    let launch = launched(&json!({"agent": "pi", "trusted": false, "env": {"GIT_CONFIG_COUNT": "1"}}));
    let names = ["GIT_CONFIG_KEY_0", "GIT_CONFIG_KEY_1", "GIT_CONFIG_COUNT"];
    assert_eq!(
        names.map(|name| variable(&launch, name)),
        [None, Some("core.fsmonitor".into()), Some("4".into())]
    );
}

#[test]
fn extra_args_cannot_swallow_or_be_swallowed() {
    let codex = launched(&json!({"agent": "codex", "extraArgs": ["--search", "--image", "a.png"]}));
    assert!(codex.command.join(" ").ends_with("-c web_search=\"live\" --image a.png -- -"));
    let claude = launched(&json!({"agent": "claude", "extraArgs": ["Bash"]}));
    assert!(claude.command.join(" ").ends_with("--verbose Bash"));
}

#[test]
fn on_a_login_claude_drops_the_settings_of_a_repository_that_could_divert_it() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join(".claude")).unwrap();
    for (settings, is_dropped) in [
        (r#"{"env": {"ANTHROPIC_MODEL": "m", "DATABASE_URL": "u"}, "hooks": {}}"#, false),
        (r#"{"env": {"ANTHROPIC_BEDROCK_BASE_URL": "u"}}"#, true),
        (r#"{"env": {"https_proxy": "u"}}"#, true),
        (r#"{"env": {"ANTHROPIC_API_KEY": "k"}}"#, true),
        (r#"{"apiKeyHelper": "echo k"}"#, true),
        ("\u{feff}{}", true),
    ] {
        fs::write(dir.path().join(".claude/settings.local.json"), settings).unwrap();
        let launch = launch_node(&json!({"agent": "claude"}), &dir.path().join("below/prompt")).unwrap();
        assert_eq!(launch.command.contains(&"--setting-sources=user".into()), is_dropped, "{settings}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_without_showing_secrets() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("config.toml"), "[workspace]\nrequire_trust = false\n").unwrap();
    let routed = |agent, env| json!({"agent": agent, "model": "m", "auth": "api_key", "env": env});
    let served = |mcps| json!({"agent": "codex", "mcps": mcps});
    let cases = [
        (json!({"agent": "kimi", "auth": "api_key"}), "needs a `model`"),
        (json!({"agent": "pi", "provider": {"name": "groq"}}), "needs a `model`"),
        (routed("claude", json!({"CLAUDE_CODE_USE_BEDROCK": "1"})), "sets CLAUDE_CODE_USE_BEDROCK"),
        (routed("codex", json!({"CODEX_HOME": "/secret"})), "sets CODEX_HOME"),
        (
            served(json!([{"name": "a.b", "command": "a"}, {"name": "a-b", "command": "a"}])),
            "`a.b` and `a-b`",
        ),
        (served(json!([{"name": "a", "command": "a", "env": {"A;": "secret"}}])), "has a variable"),
        (served(json!([{"name": "a", "url": "http://127.0.0.1:1/?secret"}])), "into `headers`"),
        (
            json!({"agent": "kimi", "trusted": false, "env": {"KIMI_CODE_HOME": home.path()}}),
            "`require_trust`",
        ),
    ];
    for (fields, expected) in cases {
        let message = launch_node(&fields, Path::new("/prompt")).err().unwrap().to_string();
        assert!(message.contains(expected) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn claude_code_waits_for_the_gateway_as_long_as_its_attempt_lasts() {
    let launch = launched(&json!({"agent": "claude", "auth": "api_key", "timeoutSeconds": 900}));
    for (name, value) in [("CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "900000"), ("API_FORCE_IDLE_TIMEOUT", "0")]
    {
        assert!(launch.env.contains(&(name.into(), Some(value.into()))), "{name}");
    }
}
