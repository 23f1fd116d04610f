//! Pipelines that Python files build.

use crate::support::{Done, Lab, assert_has, repo_root};

const GOOD: &str = "from agentflow import Graph, shell
with Graph('good') as dag:
    shell(task_id='a', script='echo é; cat beside')
print(dag.to_json())
";

#[test]
fn the_builder_passes_its_own_tests() {
    let script = repo_root().join("tests/e2e/python/builder.py");
    Lab::new().exec(&format!("validate {}", script.display())).expect(0).says(&["Ran 5 tests"]);
}

#[test]
fn a_script_gets_this_builder_and_its_own_directory_whatever_is_installed() {
    let lab = Lab::new();
    for other in ["installed/agentflow/__init__.py", "sub/agentflow.py"] {
        lab.write(other, "raise SystemExit('another package')");
    }
    lab.write("installed/library.py", "");
    lab.write("sub/beside", "here");
    lab.write("sub/neighbour.py", "open('beside')");
    lab.write("sub/p.py", format!("import library, neighbour\n{GOOD}"));
    let mut run = lab.command(&["run", "sub/p.py"]);
    let done = Done::from(run.env("PYTHONPATH", lab.work().join("installed")).output().unwrap());
    assert_eq!(done.expect(0).stdout, "é\nhere\n");
}

#[test]
fn a_directory_runs_none_of_its_scripts() {
    let lab = Lab::new();
    lab.write("good.py", GOOD);
    lab.write("all/good.yaml", lab.ok("convert good.py"));
    lab.write("all/stray.py", "open('ran', 'w')");
    assert_eq!(lab.ok("validate all").lines().count(), 1);
    assert!(!lab.work().join("all/ran").exists());
}

#[test]
fn a_script_that_gives_no_pipeline_is_named_with_the_cause() {
    let lab = Lab::new();
    let cases = [
        ("\n1 / 0".into(), &["failed (exit status: 1)", "line 2", "ZeroDivisionError"][..]),
        ("def (".into(), &["SyntaxError"]),
        ("input()".into(), &["EOFError"]),
        ("import sys; sys.stdin.read()".into(), &["printed nothing"]),
        ("while True: print('x' * 99999)".into(), &["more than the limit"]),
        ("print('hello')".into(), &["only its pipeline", "\"hello\""]),
        (format!("print('debug: 1')\n{GOOD}"), &["only its pipeline", "\"debug: 1\""]),
        (GOOD.replace("script=", "retires=1, script="), &["(output):", "retires: unknown key"]),
    ];
    for (number, (text, _)) in cases.iter().enumerate() {
        lab.write(&format!("{number}.py"), text);
    }
    for (number, (_, words)) in cases.iter().enumerate() {
        let said = lab.exec(&format!("run {number}.py")).expect(2).stderr;
        assert_has(&said, &[&[&*format!("{number}.py")], *words].concat());
        assert!(!said.contains("run_script"), "{said}");
    }
}
