//! Transfers between two directories.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use agentflow_crds::SyncMode::{self, Full, Repo};

use super::*;

struct Pair(tempfile::TempDir);

impl Pair {
    fn new(script: &str) -> Self {
        let pair = Self(tempfile::tempdir().unwrap());
        pair.sh(&format!("mkdir here there outside; {script}"));
        pair
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut sh = std::process::Command::new("sh");
        let git = "git() { command git -c user.name=n -c user.email=n@example.com -c protocol.file.allow=always \"$@\"; }";
        sh.args(["-ec", &format!("{git}; {script}")]).current_dir(self.0.path());
        sh.env_clear().env("HOME", self.0.path()).envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
        let output = sh.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    async fn sync_to(&self, dir: &str, mode: SyncMode) -> Result<Tally, String> {
        let ((near, far), ledgers) = (tokio::io::duplex(CHUNK_BYTES), self.at("ledgers"));
        let mut source = Source::new(self.at("here"), Choice::Workdir(mode));
        source.private_dir = Some(self.at("here/store"));
        let dir = self.at(dir).to_str().unwrap().into();
        tokio::task::spawn_blocking(move || receive(far, &ledgers));
        let sent =
            tokio::task::spawn_blocking(move || offer(&mut Peer::new(near), &source, dir)).await.unwrap();
        sent.map_err(|error| if let Error::Files(why) = error { why } else { panic!("the wire broke") })
    }

    async fn sync(&self, mode: SyncMode) -> (usize, usize, usize) {
        let tally = self.sync_to("there", mode).await.unwrap();
        (tally.written, tally.removed, tally.set_aside.map_or(0, |it| it.0))
    }
}

#[tokio::test]
async fn full_copies_odd_names_links_and_modes_once_and_leaves_out_the_rest() {
    let pair = Pair::new(
        "cd here; mkdir -p empty a/node_modules .venv .agentflow store; mkfifo pipe; seq 100000 >a/long; : >none
         touch a/node_modules/x .venv/x .agentflow/x store/key ../outside/secret; ln -s ../outside out",
    );
    let names: [&[u8]; 5] = [b"-rf", b"a b\nc", b"$(touch x)'\"\\", b"\xff\xfe", b"*"];
    for name in names.map(OsStr::from_bytes) {
        fs::write(pair.at("here").join(name), name.as_bytes()).unwrap();
    }
    symlink(OsStr::from_bytes(b"/no\xff"), pair.at("here/dangling")).unwrap();
    assert_eq!(pair.sync(Full).await, (9, 0, 0));
    assert_eq!(pair.sync(Full).await, (0, 0, 0));
    pair.sh("chmod 750 here/none");
    assert_eq!(pair.sync(Full).await, (1, 0, 0));
    assert_eq!(pair.at("there/none").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    pair.sh("cd here; rm -r pipe a/node_modules .venv .agentflow store; diff -r --no-dereference . ../there");
}

#[tokio::test]
async fn only_what_was_sent_and_not_changed_since_is_overwritten_or_removed() {
    let pair =
        Pair::new("cd here; mkdir d e; for f in kept edited dropped both d/f e/f; do echo 1 >$f; done");
    pair.sh("echo own >there/own; echo own >there/new");
    pair.sync(Full).await;
    pair.sh("cd there; echo theirs | tee edited both d/made");
    pair.sh("cd here; rm -r dropped both d e; echo 2 | tee kept edited new");
    assert_eq!(pair.sync(Full).await, (3, 3, 2));
    let expected = "./.agentflow-replaced/.gitignore:*\n./.agentflow-replaced/1/edited:theirs\n\
                    ./.agentflow-replaced/1/new:own\n./both:theirs\n./d/made:theirs\n./edited:2\n./kept:2\n./new:2\n./own:own";
    assert_eq!(pair.sh("cd there; grep -r . . | sort"), expected);
    assert!(!pair.at("there/e").exists());
}

#[tokio::test]
async fn nothing_is_written_or_removed_through_a_symlink() {
    let pair = Pair::new(
        "mkdir here/d here/old; echo 1 | tee here/d/f here/old/f here/g outside/f; ln -s ../outside here/l",
    );
    pair.sync(Full).await;
    pair.sh("cd there; rm -r d old g; ln -s ../outside d; ln -s ../outside old; ln -s ../outside/f g");
    pair.sh("cd here; rm -r old l; mkdir l; echo 2 | tee d/f g l/f");
    assert_eq!(pair.sync(Full).await, (3, 0, 2));
    assert_eq!(pair.sh("cat outside/* there/d/f there/g there/l/f"), "1\n2\n2\n2");
}

#[tokio::test]
async fn a_directory_is_left_alone_when_it_is_its_own_target() {
    let pair = Pair::new("cd here; git init -q; echo 1 | tee a b");
    assert_eq!(pair.sync_to("here", Full).await, Ok(Tally::default()));
    pair.sh("echo b >here/.gitignore");
    assert_eq!(pair.sync_to("here", Repo).await, Ok(Tally::default()));
}

#[tokio::test]
async fn repo_gives_the_same_history_and_changes_and_keeps_what_was_committed_there() {
    let pair = Pair::new(
        "cd outside; git init -q; echo 1 >inner; git add .; git commit -qm inner
         cd ../here; git init -qb main; echo '*.log' >.gitignore; echo 1 | tee edited gone staged forced.log
         git add -f .; git submodule -q add ../outside sub; git commit -qm first; git pack-refs --all
         rm gone; echo 2 | tee edited staged new secret.log sub/inner; git add staged; touch .git/gc.lock",
    );
    let state = |dir| {
        pair.sh(&format!("cd {dir}; git log --format=%H; git status --short; git diff --submodule=diff"))
    };
    pair.sync(Repo).await;
    assert_eq!(state("there"), state("here"));
    assert_eq!(pair.sh("cd there; ls . .git/*.lock 2>&- || :"), ".:\nedited\nforced.log\nnew\nstaged\nsub");

    let commit = pair.sh("cd there; git commit -qm theirs; git rev-parse HEAD");
    pair.sync(Repo).await;
    assert_eq!(state("there"), state("here"));
    assert_eq!(
        pair.sh("cd there; git rev-parse $(cat .agentflow-replaced/1/.git/refs/heads/main)^0"),
        commit
    );
}

#[tokio::test]
async fn another_repository_is_refused_before_anything_is_written() {
    let pair = Pair::new("echo 1 >here/a");
    assert!(pair.sync_to("there", Repo).await.unwrap_err().contains("use `full`"));
    pair.sh("git init -qb ours here; git init -qb theirs there");
    for mode in [Repo, Full] {
        assert!(pair.sync_to("there", mode).await.unwrap_err().contains("no `sync` node has made"));
    }
    assert_eq!(pair.sh("ls -A there; cat there/.git/HEAD"), ".git\nref: refs/heads/theirs");
}
