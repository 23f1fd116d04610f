use agentflow_crds::{PipelineSpec, Task};
use serde_json::{Value, json};

use crate::{Origins, Route, route};

fn task(settings: Value) -> Task {
    Task::resolve(&PipelineSpec::default(), 0, &serde_json::from_value(settings).unwrap()).unwrap()
}

/// Where a call goes and with which key, as the provider sees it. Each variable in `set` holds its own name.
fn outcome(settings: Value, set: &str) -> String {
    let lookup = |name: &str| {
        let value = if name.ends_with("_URL") { "http://moved".into() } else { format!(" {name}\n") };
        set.split(' ').any(|set| set == name).then_some(value)
    };
    match route(&task(settings), &lookup) {
        Ok(Route::Gateway(upstream)) => {
            let path = upstream.dialect.path();
            let headers = upstream.headers(path, &[]);
            let key = ["x-api-key", "authorization"].into_iter().find_map(|name| headers.get(name));
            format!("{} {}", upstream.url(path), key.map_or("-", |key| key.to_str().unwrap()))
        }
        Ok(other) => format!("{other:?}"),
        Err(error) => error.to_string(),
    }
}

#[test]
#[expect(clippy::too_many_lines, reason = "a table")]
fn each_node_has_one_route_and_a_key_goes_only_where_it_belongs() {
    let (anthropic, all) = ("ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY OPENAI_API_KEY KIMI_API_KEY OWN");
    let node = |agent: &str, more: Value| {
        let mut settings = json!({"agent": agent, "model": "m"});
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        settings
    };
    let with = |agent, provider: Value| node(agent, json!({"provider": provider}));
    let cases = [
        (node("claude", json!({})), "OPENAI_API_KEY ANTHROPIC_BASE_URL", "Login"),
        (node("claude", json!({})), all, "https://api.anthropic.com/v1/messages ANTHROPIC_API_KEY"),
        (
            node("claude", json!({})),
            "ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL",
            "http://moved/v1/messages Bearer ANTHROPIC_AUTH_TOKEN",
        ),
        (node("claude", json!({"auth": "subscription"})), all, "Login"),
        (
            node("claude", json!({"auth": "api_key"})),
            "",
            "the provider's key is missing: set ANTHROPIC_API_KEY",
        ),
        (with("claude", json!({"name": "anthropic"})), "", "the provider's key is missing"),
        (
            with("claude", json!({"name": "anthropic"})),
            "ANTHROPIC_API_KEY ANTHROPIC_BASE_URL",
            "https://api.anthropic.com/v1/messages ANTHROPIC_API_KEY",
        ),
        (
            with("claude", json!({"name": "kimi"})),
            all,
            "https://api.kimi.com/coding/v1/messages KIMI_API_KEY",
        ),
        (
            with("claude", json!({"name": "anthropic", "baseUrl": "http://own/v1/"})),
            all,
            "http://own/v1/messages -",
        ),
        (
            with("claude", json!({"apiKeyEnv": "OPENAI_API_KEY"})),
            all,
            "OPENAI_API_KEY is another provider's key",
        ),
        (with("claude", json!({"wireApi": "chat"})), all, "claude cannot use this `provider.wireApi`"),
        (
            with("claude", json!({"env": {"ANTHROPIC_BASE_URL": "https://api.kimi.com/coding/"}})),
            all,
            "https://api.kimi.com/coding/v1/messages KIMI_API_KEY",
        ),
        (
            with("claude", json!({"baseUrl": "http://a", "env": {"ANTHROPIC_BASE_URL": "http://b"}})),
            all,
            "`env` sets ANTHROPIC_BASE_URL",
        ),
        (
            node("claude", json!({"auth": "subscription", "provider": {"baseUrl": "http://a"}})),
            all,
            "`subscription` uses",
        ),
        (node("codex", json!({})), all, "https://api.openai.com/v1/responses Bearer OPENAI_API_KEY"),
        (
            with("codex", json!({"baseUrl": "http://own/x?v=1", "apiKeyEnv": "OWN"})),
            all,
            "http://own/x/responses?v=1 Bearer OWN",
        ),
        (with("codex", json!({"baseUrl": "http://user:word@own"})), all, "the provider's address must be"),
        (with("codex", json!({"baseUrl": "file:///etc"})), all, "the provider's address must be"),
        (with("codex", json!({"apiKeyEnv": "sk-a-key"})), all, "`provider.apiKeyEnv` must be the name"),
        (
            with("kimi", json!({"name": "moonshot"})),
            all,
            "https://api.moonshot.ai/v1/chat/completions Bearer KIMI_API_KEY",
        ),
        (node("pi", json!({})), all, "Login"),
        (with("pi", json!({"name": "lmstudio"})), all, "Login"),
        (
            node("pi", json!({"model": "anthropic/x"})),
            anthropic,
            "https://api.anthropic.com/v1/messages ANTHROPIC_API_KEY",
        ),
        (
            node("builtin", json!({"model": "gpt-5"})),
            all,
            "https://api.openai.com/v1/responses Bearer OPENAI_API_KEY",
        ),
        (
            node("builtin", json!({"model": "gpt-5"})),
            anthropic,
            "the provider's key is missing: set OPENAI_API_KEY",
        ),
        (node("builtin", json!({})), all, "needs a `baseUrl`"),
        (node("builtin", json!({"model": "", "provider": {"name": "openai"}})), all, "is required"),
        (node("builtin", json!({"auth": "subscription"})), all, "the built-in agent has no login"),
        (
            with("builtin", json!({"name": "openai-compatible", "baseUrl": "http://own/v1"})),
            all,
            "http://own/v1/chat/completions -",
        ),
        (
            with("builtin", json!({"name": "anthropic", "wireApi": "chat"})),
            all,
            "the provider `anthropic` does not speak `chat`",
        ),
        (with("claude", json!({"name": "script", "file": "f"})), all, "Script(Messages)"),
        (node("shell", json!({"model": "gpt-5"})), all, "None"),
        (with("shell", json!({"name": "openai"})), anthropic, "None"),
        (
            with("python", json!({"name": "openai"})),
            all,
            "https://api.openai.com/v1/responses Bearer OPENAI_API_KEY",
        ),
    ];
    for (settings, set, expected) in cases {
        let found = outcome(settings.clone(), set);
        assert!(found.starts_with(expected), "{settings} with {set:?} gives {found}");
    }
}

#[test]
fn an_agent_of_no_maker_takes_a_key_to_the_address_beside_it() {
    let (key, moved) = ("ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY ANTHROPIC_BASE_URL");
    let address = json!({"ANTHROPIC_BASE_URL": "http://own"});
    let both = json!({"ANTHROPIC_BASE_URL": "http://own", "ANTHROPIC_API_KEY": "own"});
    let cases = [
        (json!({}), moved, "http://moved/v1/messages ANTHROPIC_API_KEY"),
        (
            json!({}),
            "ANTHROPIC_API_KEY OPENAI_BASE_URL",
            "https://api.anthropic.com/v1/messages ANTHROPIC_API_KEY",
        ),
        (both, moved, "http://own/v1/messages own"),
        (address.clone(), moved, "http://moved/v1/messages ANTHROPIC_API_KEY"),
        (address, key, "https://api.anthropic.com/v1/messages ANTHROPIC_API_KEY"),
    ];
    for agent in ["builtin", "pi"] {
        for (env, set, expected) in &cases {
            let settings = json!({"agent": agent, "model": "claude-x", "env": env});
            assert_eq!(outcome(settings, set), *expected, "{agent} with {env} and {set}");
        }
    }
}

#[test]
fn a_caller_chooses_no_account_and_no_query_and_never_sees_the_key() {
    let provider = json!({"baseUrl": "http://own", "apiKeyEnv": "OWN", "headers": {"User-Agent": "team"}});
    let task = task(json!({"agent": "claude", "provider": provider}));
    let Ok(Route::Gateway(upstream)) = route(&task, &|_| Some("real-secret-key".into())) else { panic!() };
    let given = ["anthropic-beta", "openai-organization", "user-agent", "content-encoding", "x-api-key"];
    let headers = upstream.headers("/v1/messages", &given.map(|name| (name.into(), "given".into())));
    let from_caller: Vec<_> = headers.iter().filter(|(_, value)| *value == "given").map(|it| it.0).collect();
    assert_eq!((from_caller.len(), from_caller[0].as_str()), (1, "anthropic-beta"));
    assert_eq!(upstream.url("/v1/messages?beta=true").as_str(), "http://own/v1/messages?beta=true");
    assert_eq!(upstream.url("/v1/messages?max_tokens=9").as_str(), "http://own/v1/messages");
    assert_eq!(upstream.redact(b"wrong key real-secret-key"), "wrong key [key]");
    assert!(!format!("{upstream:?}").contains("real-secret-key"));
}

#[test]
fn only_listed_origins_are_allowed() {
    let origins = Origins::only(&["https://API.example.com:443/".into()]).unwrap();
    let allows = |address: &str| {
        let task = task(json!({"agent": "codex", "provider": {"baseUrl": address}}));
        origins.allow(&task, route(&task, &|_| None).unwrap()).is_ok()
    };
    assert!(allows("https://api.example.com/v1"));
    for other in
        ["http://api.example.com", "https://api.example.com:444", "https://api.example.com.other.test"]
    {
        assert!(!allows(other), "{other}");
    }
    assert!(Origins::only(&["https://api.example.com/v1".into()]).is_err());
}
