//! How problems are listed.

use super::{assert_findings, findings, pipeline, plain_file};
use crate::manifest::read;
use crate::{FieldPath, Problem};

const MANY_FAULTS: &str = "\
name: p
concurency: 2
node_defaults:
  id: x
  env: {A=B: x}
nodes:
  - id: a
    agent: shel
    promt: p
    dependsOn: [b]
    timeout: 3
  - 5
  - id: a
    agent: shell
    prompt: p
    tools: read-write
    extra_args: [1, \"\\0\"]
    retry_backoff_strategy: liner
    fanout:
      matrix:
        os: [x]
        index: [1]
";

#[test]
fn lists_every_problem_once_and_in_order() {
    let expected = [
        "f:2: concurency: unknown key; did you mean `concurrency`?",
        "f:4: node_defaults.id: belongs to a node; defaults cannot set it",
        "f:5: node_defaults.env.A=B: a variable's name must not",
        "f:8: nodes[0].agent: `shel` is not a built-in agent, and tuned agents are not supported; did you mean `shell`?",
        "f:9: nodes[0].promt: unknown key; did you mean `prompt`?",
        "f:10: nodes[0].dependsOn: unknown key; did you mean `depends_on`?",
        "f:11: nodes[0].timeout: unknown key; did you mean `timeout_seconds`?",
        "f:12: nodes[1]: must be a map, not a number",
        "f:13: nodes[2].id: `a` is used more than once",
        "f:16: nodes[2].tools: must be `read_only` or `read_write`, not `read-write`; did you mean `read_write`?",
        "f:17: nodes[2].extra_args[0]: must be text, not a number; put it in quotes",
        "f:17: nodes[2].extra_args[1]: must not hold a NUL",
        "f:18: nodes[2].retry_backoff_strategy: must be `exponential` or `linear`, not `liner`; did you mean `linear`?",
        "f:22: nodes[2].fanout.matrix.index: `index` is reserved",
    ];
    assert_findings(&findings(MANY_FAULTS), &expected);
}

#[test]
fn leaves_out_what_only_follows_from_another_fault() {
    let cases = [
        ("", "agent: shell, fanout: {count: 0}", "fanout.count: must be at least 1"),
        ("", "agent: shell, fanout: {cuont: 2}", "did you mean `count`?"),
        (
            "",
            "agent: shell, fanout: {matrix: {a: []}, exclude: [{a: 1}]}",
            "fanout.matrix.a: must not be empty",
        ),
        ("", "agent: shell, target: {kind: dokcer, image: i}", "did you mean `docker`?"),
        ("", "agent: shell, target: {shell: 5, shell_init: x}", "target.shell: must be text"),
        ("", "agent: shell, mcps: [{name: m, transport: http, url: u}]", "transport: must be `stdio` or"),
        ("", "agent: shell, success_criteria: [{path: p}]", "success_criteria[0].kind: is required"),
        ("", "agent: shell, env_from: [{secret_ref: s}]", "secret_ref: must be a map, not text"),
        ("", "agent: [shell]", "agent: must be text, not a list"),
        ("node_defaults: {agent: 5}", "", "node_defaults.agent: must be text"),
        ("node_defaults: shell", "", "node_defaults: must be a map"),
        ("nodeDefaults: {agent: shell}", "", "did you mean `node_defaults`?"),
        ("agent_defaults: {cluade: {}}", "agent: shell", "did you mean `claude`?"),
    ];
    for (top, fields, expected) in cases {
        assert_findings(&findings(plain_file(top, fields)), &[expected]);
    }
    assert_findings(&findings("name: p\nnodes: []"), &["f:2: nodes: must not be empty"]);
    assert_findings(&findings("description: d"), &["f:1: nodes: is required", "f:1: name: is required"]);
}

#[test]
fn spells_fields_as_the_file_does() {
    let socket = "agent: shell, target: {kind: docker, docker_daemon_socket: /s}";
    let expected = ["target.docker_daemon_socket: needs `mount_docker_daemon: true`"];
    assert_findings(&findings(plain_file("", socket)), &expected);
    let shorthand = plain_file("", "agent: codex, provider: myProvider");
    assert_findings(
        &findings(shorthand),
        &["nodes[0].provider: codex knows no provider `myprovider`: give its `base_url`"],
    );
    let snake = pipeline("fail_fast: true, nodes: [{id: a, prompt: p, agent: codex, provider: openai}]");
    let expected = ["spec.fail_fast: unknown key; did you mean `failFast`?", "is written as `{name: ...}`"];
    assert_findings(&findings(snake), &expected);
}

fn planned(text: &str, key: &str, text_line: Option<usize>) -> String {
    let problem = Problem { text_line, ..FieldPath::node(0).key(key).problem("no `baseUrl`") };
    read("f", text.as_bytes())[0].findings(vec![problem]).iter().map(ToString::to_string).collect()
}

#[test]
fn places_the_planners_problems() {
    let block = "name: p\nnodes:\n- id: a\n  prompt: |\n    one\n    two\n";
    assert_eq!(planned(block, "prompt", Some(2)), "f:6: nodes[0].prompt: no `baseUrl`");
    assert_eq!(planned(block, "dependsOn", None), "f:3: nodes[0].depends_on: no `base_url`");
    let quoted = "name: p\nnodes:\n- id: a\n  prompt: \"one\\ntwo\"";
    assert_eq!(planned(quoted, "prompt", Some(2)), "f:4: nodes[0].prompt: no `baseUrl` (line 2 of the text)");
    let unit = "apiVersion: agentflow.dev/v1alpha1\nkind: Unit\nmetadata: {name: u}\nspec:\n  prompt: p";
    assert_eq!(planned(unit, "prompt", Some(1)), "f:5: spec.prompt: no `baseUrl`");
}

#[test]
fn escapes_control_characters() {
    let found = findings(plain_file("\"\\e[2J\\n\": 1", "agent: shell"));
    assert_eq!(found, [r"f:2: \u{1b}[2J\n: unknown key"]);
}

#[test]
fn refuses_keys_that_are_not_supported() {
    let asked = ["inference: {gpu: g}", "fanouts: {g: [a]}"];
    for line in asked {
        let key = line.split(':').next().unwrap();
        assert_findings(&findings(plain_file(line, "agent: shell")), &[&format!("f:2: {key}: is not ")]);
    }
    assert_findings(&findings(plain_file("n_run: 0", "agent: shell")), &["n_run: must be at least 1"]);
    let idle = "scratchboard: false\nuse_worktree: no\noptimizer: null\nn_run: 1\ninference:\nfanouts: {}";
    assert_findings(&findings(plain_file(idle, "agent: shell, output_key: null")), &[]);
}
