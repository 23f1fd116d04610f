//! Merged patches, judged by git.

use std::fs;
use std::process::Command;

use super::merge::{Lineage, merged};
use crate::Excerpt;

/// A repository, and nodes that have each run a script in it.
struct Bench {
    dir: tempfile::TempDir,
    nodes: Vec<(Vec<usize>, Vec<u8>)>,
}

impl Lineage for Bench {
    type Node = usize;

    fn parents(&self, node: usize) -> Vec<usize> {
        self.nodes[node].0.clone()
    }

    fn edits(&self, node: usize) -> Result<Excerpt, String> {
        Ok(self.nodes[node].1.clone().into())
    }

    fn name(&self, node: usize) -> String {
        format!("n{node}")
    }
}

impl Bench {
    fn new(setup: &str) -> Self {
        let bench = Self { dir: tempfile::tempdir().unwrap(), nodes: Vec::new() };
        bench.sh(&format!(
            "git init -q; {setup}; git add -A; git -c user.name=a -c user.email=a@b commit -qma"
        ));
        bench
    }

    fn sh(&self, script: &str) -> Vec<u8> {
        let mut bash = Command::new("bash");
        bash.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.dir);
        let output = bash.args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// The diff that `script` leaves after the merged edits of `parents`.
    fn diff(&self, parents: &[usize], script: &str) -> Vec<u8> {
        fs::write(self.dir.path().join(".git/start"), merged(self, parents).unwrap().read().unwrap())
            .unwrap();
        self.sh(&format!(
            "git reset -q --hard; [ ! -s .git/start ] || git apply --whitespace=nowarn .git/start; {script}
             git add -A; git diff --cached --binary --full-index -M"
        ))
    }

    fn node(&mut self, parents: &[usize], script: &str) -> usize {
        self.nodes.push((parents.into(), self.diff(parents, script)));
        self.nodes.len() - 1
    }

    #[track_caller]
    fn assert_merge(&self, nodes: &[usize], same_as: &str) {
        let [merged, direct] = [self.diff(nodes, ":"), self.diff(&[], same_as)];
        assert_eq!(merged.escape_ascii().to_string(), direct.escape_ascii().to_string());
    }
}

const FILES: &str =
    r#"seq 40 >a; seq 50 90 >'b "é'; printf '1\r\n2\r\n3\r\n4\r\n5' >'c d'; printf '\0x' >bin"#;

#[test]
fn changes_of_every_kind_merge() {
    let mut bench = Bench::new(FILES);
    let scripts = [
        r"sed -i s/^5$/five/ a; sed -i s/^60$/sixty/ b?[!n]*; sed -i s/1/one/ 'c d'; : >empty; printf '\0y' >bin",
        "sed -i '8d;30a more' a; chmod +x b?[!n]* bin; echo >>'c d'; ln -s a link; : >empty",
        "mkdir dir; mv a dir/a; mv b?[!n]* 'dir/b\tb'; printf '\\0' >new",
    ];
    let nodes = scripts.map(|script| bench.node(&[], script));
    bench.assert_merge(&nodes, &scripts.join("\n"));
}

#[test]
fn what_two_nodes_started_from_counts_once_and_either_may_change_it() {
    let mut bench = Bench::new(FILES);
    let scripts = [
        "seq 20 >new; echo x >gone; sed -i s/^5$/five/ a; rm bin; ln -s a bin",
        "sed -i s/^2$/two/ new; rm gone; sed -i s/five/FIVE/ a",
        "sed -i s/^19$/x/ new; sed -i s/^7$/seven/ a",
    ];
    let root = bench.node(&[], scripts[0]);
    let (left, right) = (bench.node(&[root], scripts[1]), bench.node(&[root], scripts[2]));
    bench.assert_merge(&[root, left, right], &scripts.join("\n"));

    let last = ["sed -i s/FIVE/5/ a", "sed -i s/seven/VII/ a"];
    let joins = last.map(|script| bench.node(&[left, right], script));
    bench.assert_merge(&joins, &[&scripts[..], &last].concat().join("\n"));
}

#[test]
fn a_conflict_names_the_files_and_their_nodes() {
    let mut bench = Bench::new(FILES);
    let nodes = [
        "sed -i s/^5$/x/ a; rm 'c d'; printf '\\0y' >bin; echo 1 >new; echo >place; mv b?[!n]* taken",
        "echo >apart",
        "sed -i s/^5$/y/ a; echo >>'c d'; printf '\\0z' >bin; echo 2 >new; mkdir place; echo >place/f; echo >taken",
    ];
    let nodes = nodes.map(|script| bench.node(&[], script));
    let files = ["a", "bin", "c d", "new", "place", "taken"].map(|file| format!("{file} (`n0`, `n2`)"));
    assert_eq!(merged(&bench, &nodes).unwrap_err(), format!("edits conflict in {}", files.join(", ")));
}

#[test]
fn edits_of_lines_that_do_not_touch_all_arrive() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut bench = Bench::new("for f in $(seq 30); do seq 31 >$f; done");
    let mut scripts = [String::new(), String::new(), String::new()];
    for (file, line) in (1..=30).flat_map(|file| (1..=31).step_by(3).map(move |line| (file, line))) {
        let edit = ["d", "a after", "i before", "c other"][random.usize(..4)];
        if let Some(script) = scripts.get_mut(random.usize(..9)) {
            script.extend([format!("sed -i '/^{line}$/{edit}' {file}\n")]);
        }
    }
    let nodes = [0, 1, 2].map(|at| bench.node(&[], &format!("{}:", scripts[at])));
    bench.assert_merge(&nodes, &format!("{}:", scripts.concat()));
}

#[test]
fn a_damaged_diff_is_an_error_or_a_patch_and_never_a_panic() {
    let mut bench = Bench::new(FILES);
    let nodes = ["sed -i s/^5$/x/ a; mv bin new", "sed -i s/^8$/y/ a"].map(|it| bench.node(&[], it));
    let (whole, mut random, mut refused) = (bench.nodes[0].1.clone(), fastrand::Rng::with_seed(8), 0);
    for at in 0..whole.len() {
        let byte = *random.choice(b"09 \n\"-+@\xff").unwrap();
        for damaged in [whole[..at].to_vec(), [&whole[..at], &[byte], &whole[at + 1..]].concat()] {
            bench.nodes[0].1 = damaged;
            refused += usize::from(merged(&bench, &nodes).is_err());
        }
    }
    assert!(refused > 100);
}
