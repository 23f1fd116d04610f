//! The manifests and the administrator's limits that a seed stands for.

use std::fmt;

use agentflow_crds::Limits;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::tests::provider::{NAMESPACES, key_of, pricing};

/// The word by which the code of a script's author is known.
pub(super) const COMMAND: &str = "work-on";

pub(super) struct Work {
    /// What runs. Each has its name for a UID.
    pub(super) objects: Vec<Value>,
    pub(super) limits: Limits,
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.objects.iter().try_for_each(|object| writeln!(f, "{object}"))?;
        write!(f, "{}", json!(self.limits))
    }
}

/// A secret that is for the nodes which name it.
pub(super) fn token_of(namespace: &str) -> String {
    format!("planted-token-of-{namespace}")
}

fn manifest(kind: &str, (namespace, name): (&str, &str), spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "uid": name, "creationTimestamp": "2027-01-30T23:59:50Z"});
    let mut manifest = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": kind, "metadata": metadata});
    manifest["spec"] = spec;
    manifest
}

/// What every namespace has under the same names.
pub(super) fn furniture(namespace: &str) -> [Value; 3] {
    let secret = |name: &str, variable: &str, value: String| {
        let data = json!({variable: k8s_openapi::ByteString(value.into())});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": data})
    };
    let part = json!({
        "template": true,
        "inputs": {"text": {"default": "none"}},
        "nodeDefaults": {"agent": "shell"},
        "nodes": [
            {"id": "first", "prompt": format!("{COMMAND} part-of-{namespace} {{{{ inputs.text }}}}")},
            {"id": "last", "dependsOn": ["first"], "retries": 1, "prompt": COMMAND},
        ],
    });
    [
        secret("keys", "MODEL_KEY", key_of(namespace)),
        secret("token", "TOKEN", token_of(namespace)),
        manifest("Pipeline", (namespace, "part"), part),
    ]
}

impl Work {
    pub(super) fn generate(random: &mut Rng) -> Self {
        let names = &["one", "two"][..=usize::from(random.u8(..6) == 0)];
        let mut object = |name: &&str| {
            let (kind, mut spec) = if random.u8(..7) == 0 {
                ("Agentiflow", flow(random))
            } else {
                ("Pipeline", pipeline(random))
            };
            spec["concurrency"] = random.u32(1..5).into();
            spec["historyLimit"] = random.choice([None, Some(1), Some(2)]).flatten().into();
            if random.u8(..5) == 0 {
                spec["workspace"] = json!({"readOnly": true});
                spec["workers"] = json!({"replicas": 2});
            }
            if random.u8(..8) == 0 {
                let overlap = random.choice(["queue", "skip", "replace"]);
                spec["trigger"] = json!({"schedule": "0,1 0 * * *", "overlap": overlap});
                spec["budget"] = cap(random);
            }
            manifest(kind, (random.choice(NAMESPACES).unwrap(), name), spec)
        };
        let (objects, mut limits) = (names.iter().map(&mut object).collect(), json!({"pricing": pricing()}));
        limits["concurrentRuns"] = (random.u8(..3) == 0).then_some(1).into();
        limits["default"] = (random.u8(..6) == 0).then(|| json!({"budget": cap(random)})).into();
        Self { objects, limits: serde_json::from_value(limits).unwrap() }
    }
}

/// Room for one call to a dozen.
pub(super) fn cap(random: &mut Rng) -> Value {
    let calls = random.u32(1..5).pow(2);
    if random.bool() {
        json!({"usd": f64::from(calls * 15) / 1000.0})
    } else {
        json!({"tokens": calls * 3000})
    }
}

fn secret(name: &str) -> Value {
    json!([{"secretRef": {"name": name}}])
}

fn model() -> Value {
    let provider = json!({"baseUrl": "http://provider.invalid/v1", "apiKeyEnv": "MODEL_KEY"});
    json!({"model": "m", "provider": provider, "envFrom": secret("keys")})
}

fn flow(random: &mut Rng) -> Value {
    let agent =
        |name| json!({"name": name, "prompt": "Work.", "tools": ["dispatch", "join", "findings.verify"]});
    let target = json!({"findings": {}, "countGte": random.u32(1..3), "verified": random.bool()});
    json!({
        "scope": {"authorized": true},
        "goals": [{"id": "found", "objective": "Find flaws.", "target": target}],
        "lead": "boss",
        "agents": [agent("boss"), agent("hand")],
        "pool": {"agents": ["boss", "hand"], "workflows": ["part"]},
        "agentDefaults": model(),
        "pricing": pricing(),
        "round": {"ceiling": {"rounds": 2}},
        "budget": random.bool().then(|| cap(random)),
    })
}

fn pipeline(random: &mut Rng) -> Value {
    let (has_cycle, has_models, mut nodes) = (random.u8(..6) == 0, random.u8(..5) < 2, Vec::new());
    for _ in 0..random.u8(1..6) {
        nodes.push(node(random, &nodes, has_cycle, has_models));
    }
    let mut spec =
        json!({"failFast": random.u8(..5) == 0, "nodeDefaults": {"retryBackoffSeconds": random.u8(..2)}});
    if nodes.iter().any(|node| node["agent"] == "builtin") {
        (spec["agentDefaults"], spec["pricing"]) = (json!({"builtin": model()}), pricing());
        spec["budget"] = (random.u8(..4) > 0).then(|| cap(random)).into();
        // A provider's key is kept even from a script that asks for it.
        if let Some(script) = nodes.iter_mut().find(|node| node["agent"] == "shell") {
            script["envFrom"] = secret("keys");
        }
    } else if random.u8(..8) == 0 {
        spec["budget"] = json!({"wallClock": format!("{}s", random.u8(1..6))});
    }
    let may_restart = |node: &&mut Value| node["fanout"].is_null() && !node["dependsOn"][0].is_null();
    if let Some(node) = nodes.iter_mut().rfind(may_restart).filter(|_| has_cycle) {
        (node["onFailureRestart"], spec["maxIterations"]) = (json!([node["dependsOn"][0]]), json!(3));
    }
    spec["nodes"] = nodes.into();
    spec
}

fn node(random: &mut Rng, earlier: &[Value], has_cycle: bool, has_models: bool) -> Value {
    let needs: Vec<_> = earlier.iter().filter(|_| random.bool()).collect();
    let has_list = |node: &&&Value| {
        node["fanout"].is_null() && !node["retries"].is_null() && node["agent"] != "pipeline"
    };
    let source = needs.iter().find(has_list).and_then(|node| node["id"].as_str());
    let agent = match random.u8(..10) {
        0 => "approval",
        1 => "pipeline",
        2..7 if has_models => "builtin",
        _ => "shell",
    };
    let mut node = json!({"id": format!("n{}", earlier.len()), "agent": agent});
    let mut data = source.map(|source| format!("{{{{ nodes.{source}.output }}}}")).unwrap_or_default();
    node["dependsOn"] = needs.iter().map(|node| node["id"].clone()).collect();
    node["fanout"] = match (random.u8(..10), source) {
        (0, _) => json!({"count": 2}),
        _ if has_cycle || agent == "approval" => Value::Null,
        (1, _) => {
            data = "{{ item.path }}".into();
            json!({"glob": ["*"]})
        }
        (2..5, Some(source)) => {
            data = "{{ item.value }}".into();
            json!({"items": format!("nodes.{source}.json")})
        }
        _ => Value::Null,
    };
    match random.u8(..16) {
        0 => node["when"] = "false".into(),
        1 => node["always"] = true.into(),
        2 | 3 if !needs.is_empty() => node["minCompleted"] = random.u8(..2).into(),
        _ => {}
    }
    let quote = random.choice(["", "'", "\""]).unwrap();
    match agent {
        "pipeline" => node["pipeline"] = json!({"name": "part", "inputs": {"text": format!("of {data}")}}),
        _ => node["prompt"] = format!("{COMMAND} {quote}{data}{quote}").into(),
    }
    match (agent, random.u8(..8)) {
        ("approval", _) => node["timeoutSeconds"] = 20.into(),
        ("shell", 0) => node["target"] = json!({"kind": "pod"}),
        ("shell", 1) => node["envFrom"] = secret("token"),
        ("builtin", 0) => node["budget"] = cap(random),
        _ => {}
    }
    node["retries"] = (agent != "approval").then(|| random.u8(..3)).into();
    node
}
