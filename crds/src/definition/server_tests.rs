//! What a real API server makes of the definitions, beside what `validate` says.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::json;

use super::crds_yaml;
use crate::manifest::tests::cases::cases;
use crate::manifest::tests::{findings, flow, pipeline, resource};
use crate::manifest::{read, to_yaml};
use crate::{Request, Resource};

/// The fields of a Pipeline with one good node, and what the server says. Empty means that it takes them.
#[rustfmt::skip]
const SPECS: &[(&str, &str)] = &[
    ("workspace: {}, workingDir: ..a, workers: {resources: {limits: {cpu: 0.5, memory: 1Gi, a.b/c: 1}}}", ""),
    ("workspace: {git: {url: 'git@[::1]:r', ref: refs/pull/1/head}, readOnly: true}, workers: {replicas: 2}", ""),
    ("workspace: {claimName: c}, workers: {replicas: 64}, title: null", ""),
    ("nodeDefaults: {agent: replaced}, agentDefaults: {codex: {envFrom: [{}]}}", ""),
    ("workspace: {readOnly: false}, workers: {replicas: 2}", "spec.workers.replicas: Invalid value"),
    ("workspace: {claimName: c}, workers: {replicas: 65}", "less than or equal to 64"),
    ("workspace: {claimName: c, git: {url: /r}}", "cannot go with `git`"),
    ("workspace: {configMapRef: {name: c}, claimName: c}", "cannot go with `git` or `claimName`"),
    ("workspace: {}, workingDir: ../a", "stays inside"),
    ("workspace: {git: {url: 'https://a:b@host/r'}}", "`secretRef`"),
    ("workspace: {git: {url: 'ext::true'}}", "helper"),
    ("workspace: {git: {url: host.example/r}}", "must be like"),
    ("workspace: {git: {url: /r, ref: -b}}", "must be a branch"),
    ("inputs: {r: {enum: [/a, /b]}, l: {default: [1]}}, workspace: {git: {url: '{{ inputs.r }}', ref: 'v{{ inputs.r }}'}}", ""),
    ("nodes: [{id: a, agent: shell, prompt: p, fanout: {changed: {limit: 1}}}]", "needs `since` or `ref`"),
    ("workers: {resources: {limits: {memory: 1GB}}}", "should match"),
    ("nodeDefaults: {tools: all}", "`read_only` or `read_write`"),
    ("nodeDefaults: {envFrom: [{}]}", "exactly one of `secretRef`"),
    ("agentDefaults: {cluade: {}}", "each key must be"),
    ("agentDefaults: {shell: {agent: shell}}", "cannot be set here"),
    ("localTargetDefaults: {kind: pod}", "must be `local`"),
    ("concurrency: 0", "greater than or equal to 1"),
    ("maxIterations: 4294967296", "spec.maxIterations"),
    ("budget: {usd: 0.1, tokens: 5000000000, wallClock: 1h30m}, pricing: [{model: m, inputPerMtok: 3, outputPerMtok: 0.075}]", ""),
    ("template: true", ""),
    ("template: true, budget: {usd: 1}", "cannot be set in a workflow"),
    ("nRun: 2, optimizer: builtin", ""),
    ("inference: {gpu: a}", "unknown field \"spec.inference\""),
    ("historyLimit: 1, trigger: {schedule: '*/5 9-17 * * MON-FRI', timeZone: America/New_York}", ""),
    ("trigger: {schedule: \"@every 1h30m\", repositories: [{url: /a/b}]}, workspace: {git: {ref: main}}", ""),
    ("workspace: {git: {ref: main}}", "workspace.git.url"),
    ("nodes: [{id: a, prompt: p, target: {shellLogin: true}}], nodeDefaults: {agent: shell}, localTargetDefaults: {shell: sh}", ""),
    ("nodes: [{id: a, prompt: p}]", "node `a`: `agent` is required"),
    ("nodes: [&a {id: a, agent: shell, prompt: p}, *a]", "an `id` of its own"),
];

/// The same for the settings of a node, and of a Unit.
#[rustfmt::skip]
const SETTINGS: &[(&str, &str)] = &[
    ("capture: ' trace', retries: '2', retryBackoffSeconds: 2.0, target: {shellInit: [], shellLogin: false}", ""),
    ("target: {kind: pod, bootstrap: kimi, shellInit: [a], resources: {requests: {cpu: 1}}}", ""),
    ("mcps: [{name: a, command: c, url: ' '}, {name: b, transport: streamable_http, url: u}]", ""),
    ("successCriteria: [{kind: file_contains, path: p, value: v}, {kind: file_exists, path: p}]", ""),
    ("budget: {usd: -1}", "greater than or equal to 0"),
    ("budget: {wallClock: '30'}", "should match"),
    ("capture: all", "`final` or `trace`"),
    ("timeoutSeconds: 0", "greater than or equal to 1"),
    ("retries: -1", "greater than or equal to 0"),
    ("retries: 4294967296", "less than or equal to"),
    ("envFrom: [{secretRef: {name: a}, configMapRef: {name: a}}]", "exactly one of `secretRef`"),
    ("successCriteria: [{kind: output_regex}]", "`value` goes with"),
    ("successCriteria: [{kind: file_nonempty}]", "`path` goes with"),
    ("mcps: [{name: a, transport: streamable_http, url: u, command: c}]", "`command` is not allowed"),
    ("target: {shellInteractive: true}", "need `shell`"),
    ("target: {kind: docker, dind: true}", "needs `privileged: true`"),
    ("target: {kind: docker, networkPolicy: {hosts: [a.test]}}", "needs `mode: gateway`"),
];

#[rustfmt::skip]
const FANOUTS: &[(&str, &str)] = &[
    ("values: [null, 2.0, 0.1, {a: [null], b: null, c: {$null: true}}, [], 'no']", ""),
    ("matrix: [{name: a, values: [1, null]}], include: [{a: 2}], derive: [{name: d, value: {a: 1}}]", ""),
    ("", "exactly one of `count`"),
    ("count: 1, values: [1]", "exactly one of `count`"),
    ("count: 1, include: [{a: 1}]", "need `matrix`"),
    ("count: 1, exclude: [{a: 1}]", "need `matrix`"),
    ("matrix: [&a {name: a, values: [1]}, *a]", "Duplicate value"),
];

#[rustfmt::skip]
const FLOWS: &[(&str, &str)] = &[
    ("", ""),
    ("coverage: {reach: 1}, budget: {usd: 2, rounds: 0, softAt: 1}, agents: [{name: a, maxTurns: 2, env: {A: b}}]", ""),
    ("lead: verifier, pool: {agents: [verifier]}, coverage: {reach: 0.5}, target: {cwd: a}", ""),
    ("goals: [{id: a, objective: o, verifyWith: verifier, target: {findings: {}, countGte: 1, verifyCheck: with_poc}}]", ""),
    ("profiles: [{id: p, includes: [web], completeness: [{id: c, label: l, satisfiedWhen: {any: [{has_field: a}]}}]}]", ""),
    ("scope: {authorized: false}", "must be true"),
    ("coverage: {reach: 0}", "must be above 0"),
    ("pool: {agents: [verifier]}", "must be in `pool.agents`"),
    ("agents: [{name: a}, {name: a}]", "Duplicate value"),
    ("agentDefaults: {envFrom: [{}]}", "exactly one of `secretRef`"),
    ("goals: [&g {id: a, objective: o, target: {findings: {}, allJudged: true}}, *g]", "Duplicate value"),
    ("goals: [{id: a, objective: o, target: {countGte: 1}}]", "exactly one of `findings`"),
    ("goals: [{id: a, objective: o, target: {findings: {}}}]", "exactly one of `countGte`"),
    ("goals: [{id: a, objective: o, target: {findings: {}, countGte: 0}}]", "greater than or equal to 1"),
    ("goals: [{id: a, objective: o, target: {asset: {kind: file}}}]", "`depthAtLeast` goes with"),
    ("goals: [{id: a, objective: o, target: {findings: {}, countGte: 1, verifyCheck: with_poc}}]", "needs `verified`"),
];

fn examples() -> Vec<(String, &'static str)> {
    let node = |more: &str| format!("nodes: [{{id: a, agent: shell, prompt: p, {more}}}]");
    let unit = |more| pipeline(&format!("agent: shell, prompt: p, {more}")).replace("Pipeline", "Unit");
    let whole = |it: &str| if it.starts_with("nodes") { it.into() } else { format!("{it}, {}", node("")) };
    let named = |length| pipeline(&node("")).replace("name: p", &format!("name: {}", "n".repeat(length)));
    let long = format!("tools: '{:101}'", "read_only");
    let mut all =
        vec![(named(63), ""), (named(64), "at most 63 characters"), (pipeline(&node(&long)), "Too long")];
    all.extend(SPECS.iter().map(|&(fields, said)| (pipeline(&whole(fields)), said)));
    all.extend(
        SETTINGS.iter().flat_map(|&(fields, said)| [(pipeline(&node(fields)), said), (unit(fields), said)]),
    );
    all.extend(FANOUTS.iter().map(|&(it, said)| (pipeline(&node(&format!("fanout: {{{it}}}"))), said)));
    all.extend(FLOWS.iter().map(|&(fields, said)| (flow(fields), said)));
    all
}

#[test]
fn validate_takes_and_refuses_the_same_examples() {
    for (text, said) in examples() {
        assert_eq!(findings(&text).is_empty(), said.is_empty(), "{text}{:?}", findings(&text));
    }
}

fn kubectl(arguments: &str, input: &str) -> Result<String, String> {
    let lab = env::var("LAB_DIR").expect("run this through hack/cluster");
    let mut child = Command::new("kubectl")
        .env("KUBECONFIG", format!("{lab}/kubeconfig"))
        .args(arguments.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() && stderr.is_empty() { Ok(stdout) } else { Err(stderr) }
}

/// Applies `text` for a trial, and checks that the server would store what reading it gives.
fn apply(text: &str) -> Result<(), String> {
    let stored: Resource =
        serde_json::from_str(&kubectl("apply --dry-run=server -o json -f -", text)?).unwrap();
    let read = resource(text);
    assert!(stored.has_spec_of(&read), "{stored:?}");
    assert_eq!(Request::of(&stored), Request::of(&read));
    assert_eq!(json!(stored.status()), json!({"phase": "Pending", "observedGeneration": -1}));
    Ok(())
}

#[test]
#[ignore = "needs hack/cluster"]
fn an_api_server_agrees_with_validate() {
    kubectl("apply -f -", &crds_yaml().unwrap()).unwrap();
    kubectl("wait --for=condition=Established -f -", &crds_yaml().unwrap()).unwrap();
    for (text, said) in examples() {
        match apply(&text) {
            Ok(()) => assert_eq!(said, "", "{text}"),
            Err(error) => assert!(!said.is_empty() && error.contains(said), "{text}{error}"),
        }
    }
    let files = |folder| {
        let paths = fs::read_dir(cases(folder)).unwrap().map(|entry| entry.unwrap().path());
        let is_case = |name: &str| !name.ends_with(".expected.json") && !name.ends_with("fields.json");
        paths
            .filter(move |path| is_case(path.to_str().unwrap()))
            .map(|path| fs::read_to_string(path).unwrap())
    };
    for text in files("run") {
        apply(&to_yaml(&resource(&text)).unwrap()).unwrap();
    }
    // Reading drops a value that is out of range, so those cases are among the examples instead.
    for document in files("refuse").flat_map(|text| read("f", text.as_bytes())) {
        if document.findings(Vec::new()).is_empty() {
            let error = apply(&to_yaml(&document.resource).unwrap()).unwrap_err();
            assert!(error.contains("is invalid"), "{error}");
        }
    }
}
