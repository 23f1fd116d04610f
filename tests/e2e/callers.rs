//! Commands that share a host do not share what is their own.

use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::{Done, Lab, PROGRAM, eventually, gate, plain};

fn start(lab: &Lab, args: &[&str]) -> Child {
    lab.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Done {
    child.wait_with_output().unwrap().into()
}

#[test]
fn foreground_runs_each_get_the_secret_of_their_own_file() {
    let lab = Lab::new();
    let secret = |value: &str| crate::verbs::secret("keys", &json!({"KEY": value}));
    lab.write("stored.json", secret("stored").to_string());
    lab.ok("local apply -f stored.json");
    let pipeline =
        plain(&json!([{"id": "a", "prompt": "echo $KEY", "env_from": [{"secret_ref": {"name": "keys"}}]}]));
    let runs = ["one", "two", "three", "four"].map(|word| {
        lab.write(word, format!("{}\n---\n{pipeline}", secret(word)));
        (word, start(&lab, &["run", word]))
    });
    for (word, run) in runs {
        assert_eq!(finish(run).expect(0).stdout.trim(), word);
    }
    assert_eq!(lab.run(&pipeline)["nodes"]["a"]["output"], "stored");
    lab.ok("local delete pipelines --all");
    assert_eq!(lab.ok("local get secrets -o name"), "secret/keys\n");
}

#[test]
fn a_waiting_apply_reports_its_own_run_and_not_a_later_edits() {
    let lab = Lab::new();
    let prompt = format!("echo $$ > pid; {}; echo first >&2; exit 1", gate("go"));
    lab.write("first.json", plain(&json!([{"id": "a", "prompt": prompt}])).to_string());
    let mut command = lab.command(&["local", "apply", "-f", "first.json", "--wait"]);
    let mut first = command
        .stderr(std::fs::File::create(lab.work().join("said")).unwrap())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it to follow its run", || lab.read("said").contains("a started"));
    lab.apply(&json!([{"id": "a", "prompt": "echo second"}]));
    lab.write("go", "");
    assert_eq!(first.wait().unwrap().code(), Some(1));
    assert!(lab.read("said").contains("| first"), "{}", lab.read("said"));
    lab.ok("local wait pipeline/test");
}

#[test]
fn nodes_have_the_limits_and_signals_of_their_own_caller() {
    let lab = Lab::new();
    let in_shell = |script: &str| {
        Done::from(lab.program("bash").args(["-c", script, PROGRAM]).output().unwrap()).expect(0).stdout
    };
    in_shell("trap '' INT HUP TERM; ulimit -St 500; exec \"$0\" local get pipelines");
    let probe = "ulimit -St; nice; grep SigIgn /proc/self/status";
    lab.write("p.json", plain(&json!([{"id": "a", "prompt": probe}])).to_string());
    let shown = in_shell("ulimit -St 900; exec nice -n 19 \"$0\" run p.json");
    let lines: Vec<_> = shown.lines().collect();
    assert_eq!(lines[..2], ["900", "19"]);
    let ignored = u64::from_str_radix(lines[2].split_whitespace().last().unwrap(), 16).unwrap();
    assert_eq!(ignored & 0x4003, 0, "{shown}");
}
