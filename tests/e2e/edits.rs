//! What private copies make of a user's own directory.

use serde_json::{Value, json};

use crate::support::{Done, Lab, assert_has, eventually, kill, plain};

/// A repository in `repo`, with work of the user's in every state.
const REPOSITORY: &str = r"
    git config --global user.name Ada; git config --global user.email ada@example.com
    git init -q library; echo inner >library/inner; git -C library add .; git -C library commit -qm inner
    git init -qb trunk repo; cd repo; git -c protocol.file.allow=always submodule -q add ../library
    mkdir dir; seq 9 | tee edited staged dir/file >kept.log; printf '*.log\n/build\n' >.gitignore
    git add -f .; git commit -qm first
    echo mine | tee -a edited staged untracked ignored.log >/dev/null; git add staged; git update-index --split-index";
const STATE: &str = "cd repo; find . -printf '%p %y %m\n' | sort; find . -type f | sort | xargs cksum";

impl Lab {
    fn write_copying(&self, dir: &str, nodes: &Value) {
        let mut pipeline = plain(nodes);
        (pipeline["use_worktree"], pipeline["working_dir"]) = (true.into(), dir.into());
        self.write("test.json", pipeline.to_string());
    }

    fn run_copying(&self, dir: &str, nodes: &Value) -> Value {
        self.write_copying(dir, nodes);
        self.exec("run test.json --output json").json()["nodes"].take()
    }

    fn has_copies(&self) -> bool {
        self.stored_files().iter().any(|file| file.to_string_lossy().contains("/copy-"))
    }
}

#[test]
fn a_copy_is_the_directory_as_it_stands_and_its_patch_makes_the_same_edits_there() {
    let lab = Lab::new();
    lab.bash(REPOSITORY);
    let (before, status) = (lab.bash(STATE), lab.bash("cd repo; git --no-optional-locks status -sb"));
    let edits = r#"
        echo more | tee -a edited untracked kept.log library/inner >/dev/null; rm staged; ln -s /etc/passwd staged
        rm -r dir; echo file >dir; printf '\0\377' >$'odd "\n\xff'; printf 'a\r\nb ' >'cr lf'; chmod +x edited
        git init -q nested; echo nested >nested/file; mkdir build; echo forced >build/forced"#;
    let hostile = format!(
        "git config core.fsmonitor 'touch {0}'; git config filter.x.clean 'touch {0}'; echo '* filter=x' >.gitattributes
         git -C nested config core.fsmonitor 'touch {0}'",
        lab.work().join("pwned").display()
    );
    let script = format!(
        "set -e; git status -sb; [ ! -e ignored.log ]; {edits}
         git switch -qc mine; git add -f build; git commit -qm mine; touch build/junk junk.log; mkfifo pipe; {hostile}"
    );
    lab.write_copying(
        "repo",
        &json!([{"id": "a", "prompt": script},
        {"id": "b", "depends_on": ["a"], "start_from": ["a"], "prompt": "cat build/*"}]),
    );
    let mut apply = lab.command(&["local", "apply", "-f", "test.json", "--wait"]);
    Done::from(apply.env("GIT_INDEX_FILE", lab.work().join("repo/.git/index")).output().unwrap()).expect(0);
    assert_eq!(
        (lab.ok("local output pipeline/test a"), lab.ok("local output pipeline/test b")),
        (status, "forced\n".into())
    );
    assert_eq!(lab.bash(STATE), before);
    assert!(!lab.work().join("pwned").exists());
    eventually("the copies to go", || !lab.has_copies());

    lab.write(
        "a.patch",
        lab.command(&["local", "output", "pipeline/test", "-o", "patch"]).output().unwrap().stdout,
    );
    lab.bash(&format!(
        "cp -a repo expected; cd expected; {edits}; echo '* filter=x' >.gitattributes
         cd ../repo; git apply ../a.patch; diff -r --no-dereference -x .git . ../expected >&2; [ -x edited ]"
    ));
}

#[test]
fn no_attempt_sees_what_another_has_left_and_each_sees_the_shared_directory_as_it_is() {
    let lab = Lab::new();
    lab.bash(REPOSITORY);
    let look = "find . -path ./.git -prune -o -printf '%p %y %m\n' | sort; cat edited dir/file; git branch";
    let litter = "git branch litter; touch -r edited time; tr 1 2 <edited 1<>edited; touch -r time edited
        mkdir build; touch build/x x.log; chmod 700 dir; rm staged
        (setsid sh -c 'while :; do touch late.log; sleep 0.01; done' &) >/dev/null 2>&1; exit 1";
    let nodes = lab.run_copying("repo", &json!([
        {"id": "a", "prompt": format!("{look}; [ -e {0} ] && exit; touch {0}; {litter}", lab.work().join("tried").display()),
         "retries": 1, "retry_backoff_seconds": 0},
        {"id": "shared", "use_worktree": false, "depends_on": ["a"], "prompt": format!("rm ignored.log library/.git; {look}; echo new >dir/file")},
        {"id": "b", "depends_on": ["shared"], "prompt": "cat file", "target": {"cwd": lab.work().join("repo/dir")}},
        {"id": "outside", "depends_on": ["b"], "prompt": "touch x", "target": {"cwd": ".."}},
    ]));
    assert_eq!((&nodes["a"]["attempts"], &nodes["a"]["diff"]), (&json!(2), &json!("")));
    assert_eq!(nodes["a"]["output"], nodes["shared"]["output"]);
    assert_eq!((&nodes["b"]["output"], &nodes["shared"]["diff"]), (&json!("new"), &Value::Null));
    assert_has(nodes["outside"]["message"].as_str().unwrap(), &["`cwd` (..) is outside the private copy"]);
}

#[test]
fn a_directory_that_no_repository_tracks_is_copied_alone_and_without_the_store() {
    let lab = Lab::new();
    lab.bash(&format!("{REPOSITORY}; mkdir build; echo 1 >build/n; echo 1 >../n"));
    let nodes = json!([{"id": "a", "prompt": "set -e; ls .. | wc -l; git log --format=%s; echo 2 >n; git commit -qam 2"}]);
    let result = lab.run_copying("repo/build", &nodes)["a"].take();
    assert_eq!(result["output"], "1\nStart from the workspace");
    lab.write("a.patch", lab.ok("run test.json --output patch"));
    assert_eq!(lab.bash("cd repo/build; git apply ../../a.patch; cat n"), "2\n");

    let result = lab.run_copying("..", &json!([{"id": "a", "prompt": "ls; rm work/n; exit 3"}]))["a"].take();
    assert_eq!((&result["output"], &result["exit_code"]), (&json!("home\nwork"), &json!(3)), "{result:#}");
    assert_has(result["diff"].as_str().unwrap(), &["diff --git a/work/n b/work/n\ndeleted file"]);
}

#[test]
fn a_new_directory_in_a_repository_ignores_what_git_does_there() {
    let lab = Lab::new();
    lab.bash(
        "git init -q repo; cd repo; mkdir new; touch new/old.log new/old
         printf '%s\\n' '*.log' '!kept.log' '*.{js,css}' /top '/n*/dist/' '**/deep/x' >.gitignore",
    );
    let prompt = "ls; mkdir dist deep; touch a.js a.log kept.log top dist/a deep/x; git add -A";
    let result = lab.run_copying("repo/new", &json!([{"id": "a", "prompt": prompt}]))["a"].take();
    assert_eq!(result["output"], "old", "{result:#}");
    let names = result["diff"].as_str().unwrap().lines().filter_map(|line| Some(line.split_once(" b/")?.1));
    assert_eq!(names.collect::<Vec<_>>(), ["new/a.js", "new/kept.log", "new/top"]);
}

#[test]
fn an_empty_dot_git_is_no_repository_and_names_that_git_refuses_stay_out_of_the_patch() {
    let lab = Lab::new();
    lab.bash("mkdir -p .git dir/.Git; touch dir/.git dir/.Git/old");
    let prompt = r"mkdir .GIT git~1; touch .GIT/x git~1/x '.git. ' 'a\.git' .gitx; ln -s x .GitModules";
    lab.write_copying("dir", &json!([{"id": "a", "prompt": prompt}]));
    lab.ok("local apply -f test.json --wait");
    assert_has(&lab.ok("local logs pipeline/test"), &[".GIT is left out of the patch"]);
    lab.write("a.patch", lab.ok("local output pipeline/test -o patch"));
    assert_eq!(lab.bash("git init -q new; cd new; git apply ../a.patch; ls -A"), ".git\n.gitx\n");
}

#[test]
fn an_empty_group_hands_on_the_edits_that_it_would_have_started_from() {
    let lab = Lab::new();
    let nodes = lab.run_copying("dir", &json!([
        {"id": "a", "prompt": "echo 1 >n"},
        {"id": "none", "depends_on": ["a"], "start_from": ["a"], "fanout": {"items": "[]"}, "prompt": "true"},
        {"id": "each", "depends_on": ["none"], "start_from": ["none"], "prompt": "true",
         "fanout": {"batches": {"from": "none", "size": 1}}},
        {"id": "last", "depends_on": ["each"], "start_from": ["each"], "prompt": "cat n"},
    ]));
    assert_eq!(nodes["last"]["output"], "1", "{nodes:#}");
}

#[test]
fn a_killed_worker_leaves_nothing_behind() {
    let lab = Lab::new();
    lab.bash(REPOSITORY);
    let before = lab.bash(STATE);
    let script = format!("git commit -qam mine; echo $PPID >{}; sleep 600", lab.work().join("pid").display());
    lab.write_copying("repo", &json!([{"id": "a", "prompt": script}]));
    lab.ok("local apply -f test.json");
    let worker = lab.pids("pid")[0];
    assert!(lab.has_copies());
    kill(worker);
    lab.exec("local wait pipeline/test").expect(1);
    lab.exec("local output pipeline/test a -o patch").expect(1).says(&["`a` has no patch: it is failed"]);
    eventually("the copy to go", || !lab.has_copies());
    assert_eq!(lab.bash(STATE), before);
}

#[test]
fn start_from_takes_only_dependencies_that_have_copies() {
    let lab = Lab::new();
    let mut pipeline = plain(&json!([
        {"id": "a", "prompt": "true"},
        {"id": "b", "prompt": "true", "depends_on": ["a"], "start_from": ["a", "c"], "use_worktree": false},
    ]));
    pipeline["node_defaults"]["start_from"] = json!(["a"]);
    lab.write("test.json", pipeline.to_string());
    lab.exec("validate test.json").expect(2).says(&[
        "node_defaults.start_from: cannot be a default",
        "`a` has no private copy",
        "`c` must be in",
        "use_worktree: cannot be false",
    ]);
    lab.write("test.json", plain(&json!([{"id": "a", "prompt": "touch ran"}])).to_string());
    lab.exec("run test.json --output patch").expect(2).says(&["`useWorktree`"]);
    assert!(!lab.work().join("ran").exists());
}
