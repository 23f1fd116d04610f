//! The forms that input comes in, and what is said about bad input.

use serde_json::json;

use crate::support::{Done, Lab, assert_has, plain, with_stdin};

fn pipeline(name: &str) -> String {
    format!("name: {name}\nnodes:\n  - id: a\n    agent: shell\n    prompt: basename \"$PWD\"\n")
}

#[test]
fn documents_directories_and_stdin_all_apply() {
    let lab = Lab::new();
    lab.write("dir/two.yaml", format!("{}---\n---\n{}", pipeline("one"), pipeline("two")));
    lab.write("dir/three.yml", format!("\u{feff}{}", pipeline("three").replace('\n', "\r\n")));
    lab.write("dir/notes.md", "not a manifest");
    let expected = "pipeline/three created\npipeline/one created\npipeline/two created\ndir\ndir\ndir\n";
    assert_eq!(lab.ok("local apply -f dir --wait"), expected);
    let piped =
        with_stdin(lab.command(&["local", "apply", "-f", "-", "--wait"]), &pipeline("four")).expect(0);
    assert_eq!(piped.stdout, "pipeline/four created\nwork\n");
    lab.exec("run dir/two.yaml").expect(2).says(&["takes one"]);
    lab.exec("local apply -f dir -f dir/three.yml").expect(2).says(&["also defined at dir/three.yml:1"]);
}

#[test]
fn a_working_directory_that_a_run_creates_is_no_edit() {
    let lab = Lab::new();
    lab.write("sub/p.yaml", format!("working_dir: ../new/dir\n{}", pipeline("p")));
    assert_eq!(lab.ok("local apply -f sub/p.yaml --wait"), "pipeline/p created\ndir\n");
    assert_eq!(lab.ok("local apply -f sub/p.yaml"), "pipeline/p unchanged\n");
}

#[test]
fn every_problem_is_listed_by_line_before_anything_runs() {
    let lab = Lab::new();
    lab.write("all/good.yaml", pipeline("good"));
    lab.write(
        "all/bad.yaml",
        "\
name: bad
concurency: 2
node_defaults: {agent: shell}
nodes:
  - id: build
    prompt: touch ran
    depends_on: [test]
  - id: test
    depends_on: [build, lnit]
    prompt: |
      echo fine
      echo {{ nodes.biuld.output }}
  - id: lint
    prompt: echo {{ oops
    retries: many
",
    );
    let done = lab.exec("local apply -f all").expect(2);
    done.says(&[
        "6 problems",
        "all/bad.yaml:2: concurency: ",
        "did you mean `concurrency`?",
        "all/bad.yaml:7: nodes[0].depends_on: dependency loop (cycle): build -> test -> build",
        "all/bad.yaml:9: nodes[1].depends_on[1]: there is no node `lnit`; did you mean `lint`?",
        "all/bad.yaml:12: nodes[1].prompt: there is no node `biuld`; did you mean `build`?",
        "all/bad.yaml:14: nodes[2].prompt: ",
        "all/bad.yaml:15: nodes[2].retries: ",
    ]);
    assert!(done.stdout.is_empty() && !lab.home().exists());
}

#[test]
fn a_schema_that_goes_in_a_circle_is_refused_before_anything_runs() {
    let lab = Lab::new();
    lab.write("p.yaml", "name: p\nnodes:\n- {id: a, agent: shell, prompt: x, output_schema: {$ref: '#'}}");
    lab.exec("run p.yaml")
        .expect(2)
        .says(&["p.yaml:3: nodes[0].output_schema: the `$ref` at `#` leads back"]);
}

#[test]
fn missing_empty_and_endless_files_are_refused() {
    let lab = Lab::new();
    lab.write("empty.yaml", "# nothing\n");
    lab.exec("validate absent.yaml empty.yaml /dev/zero").expect(2).says(&[
        "absent.yaml: No such file",
        "empty.yaml: there is no manifest",
        "16 MiB",
    ]);
}

#[test]
fn a_million_nodes_are_valid_and_far_more_are_not() {
    let lab = Lab::new();
    let write = |fanout| {
        lab.write(
            "p.json",
            plain(&json!([{"id": "a", "prompt": "echo {{ item.index }}", "fanout": fanout}])).to_string(),
        )
    };
    write(json!({"count": 1_000_000}));
    assert_has(&lab.ok("validate p.json"), &["1000000 nodes"]);
    let axis: Vec<_> = (0..1000).collect();
    write(json!({"matrix": {"a": axis, "b": axis, "c": axis, "d": axis}}));
    lab.exec("validate p.json").expect(2).says(&["1000000000000 nodes; the limit is 2000000"]);
}

#[test]
fn inspect_shows_caps_and_a_forgotten_dependency_is_pointed_out() {
    let lab = Lab::new();
    let mut pipeline = plain(&json!([
        {"id": "a", "prompt": "true", "budget": {"wall_clock": "5m"}},
        {"id": "b", "prompt": "true", "depends_on": ["a"]},
        {"id": "waits", "prompt": "echo {{ nodes.a.output }}", "depends_on": ["b"]},
        {"id": "hasty", "prompt": "echo {{ nodes.b.output }}"},
    ]));
    pipeline["budget"] = json!({"usd": 9});
    lab.write("p.json", pipeline.to_string());
    assert_has(&lab.ok("inspect p.json"), &["at a time, within $9", "budget    5m"]);
    let warnings = Done::from(lab.command(&["validate", "p.json"]).output().unwrap()).expect(0).stderr;
    assert_has(&warnings, &["nodes[3].prompt", "reads `b`", "add it to `dependsOn`"]);
    assert!(!warnings.contains("reads `a`"), "{warnings}");
}

#[test]
fn inspect_shows_the_expanded_graph_and_its_launches() {
    let lab = Lab::new();
    lab.write("p.json", plain(&json!([
        {"id": "list", "prompt": "ls {{ item.value }}", "fanout": {"values": ["src", "docs"]}},
        {"id": "ask", "agent": "codex", "model": "m1", "prompt": "Read {{ nodes.list_1.output }}", "depends_on": ["list"]},
        {"id": "kimi", "agent": "claude", "prompt": "Go.", "provider": {"env": {"ANTHROPIC_BASE_URL": "https://api.kimi.com/coding/"}}},
    ])).to_string());
    assert_has(
        &lab.ok("inspect p.json"),
        &[
            "provider  https://api.kimi.com\n",
            "list_1 (shell)",
            "ls docs",
            "list_0, list_1",
            "codex exec",
            "Read <output of list_1>",
        ],
    );
    assert_eq!(lab.json("inspect p.json -o json")["nodes"][2]["depends_on"], json!(["list_0", "list_1"]));
}
