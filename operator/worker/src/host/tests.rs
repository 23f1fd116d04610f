//! What guests leave behind is planted by hand here. tests/e2e/docker/boundaries.rs has real ones plant it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentflow_crds::flow::Root;
use agentflow_crds::{Agent, Reason, RepoInstructions};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::checkout::Git;
use crate::session::Worker;

/// A workspace, with a directory beside it that nothing may touch.
struct Site {
    root: TempDir,
    worker: Worker,
    cancel: watch::Sender<Option<Urgency>>,
}

impl Site {
    fn new() -> Self {
        Self::with(|_| None)
    }

    fn with(pod: impl FnOnce(&Path) -> Option<Pod>) -> Self {
        let root = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        for dir in ["work/data/deep", "outside", "scratch"] {
            fs::create_dir_all(root.path().join(dir)).unwrap();
        }
        fs::write(root.path().join("outside/secret"), "secret").unwrap();
        let config =
            Config { scratch: root.path().join("scratch"), pod: pod(root.path()), ..Config::default() };
        Self { worker: Worker::new(config, PathBuf::new()), root, cancel: watch::Sender::new(None) }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn attempt(&self, target: &Value) -> Attempt {
        let mut launch = crate::guest::tests::launch(target);
        (launch.working_dir, launch.has_guests) = (self.at("work").to_str().unwrap().into(), true);
        self.worker.attempt(launch, &self.cancel)
    }

    async fn enter(&self, mounts: &[&str]) -> Result<shares::Stay, String> {
        let mounts: Vec<_> = mounts.iter().map(|it| json!({"source": it, "target": "/m"})).collect();
        let attempt = self.attempt(&json!({"kind": "docker", "mounts": mounts}));
        attempt.host.guests.enter(&attempt).await
    }

    /// Each cover in the workspace, with `!` if it is read-only.
    fn covers(&self, stay: &shares::Stay) -> Vec<String> {
        let (attempt, work) = (self.attempt(&json!({})).within(&stay.shares), self.at("work"));
        let name = |it: Cover| {
            format!(
                "{}{}",
                it.path.strip_prefix(&work).unwrap().display(),
                if it.read_only { "!" } else { "" }
            )
        };
        attempt.covers_in(&work).into_iter().map(name).collect()
    }

    fn git(&self, dir: &str, line: &str) {
        let path = std::env::vars_os().filter(|(name, _)| name == "PATH");
        Git::new(path).run(&self.at(dir), &line.split(' ').collect::<Vec<_>>()).unwrap();
    }
}

#[tokio::test]
async fn a_local_node_follows_no_guests_link_out_of_the_workspace() {
    let site = Site::new();
    symlink("../outside", site.at("work/out")).unwrap();
    symlink("data", site.at("work/in")).unwrap();
    let run = async |edit: &dyn Fn(&mut agentflow_crds::Task)| {
        let mut attempt = site.attempt(&json!({}));
        let task = Arc::make_mut(&mut attempt.launch.task);
        task.success_criteria.clear();
        edit(task);
        if task.provider.is_some() {
            return attempt.model().err().unwrap();
        }
        attempt
            .run("true".into(), site.cancel.subscribe())
            .await
            .failure
            .map(|it| it.message)
            .unwrap_or_default()
    };
    let criterion = |kind| vec![serde_json::from_value(json!({"kind": kind, "path": "out/secret"})).unwrap()];
    let replies = serde_json::from_value(json!({"name": "script", "file": "out/secret"})).unwrap();
    for message in [
        run(&|task| task.target.cwd = Some("out/made".into())).await,
        run(&|task| task.success_criteria = criterion("file_exists")).await,
        run(&|task| task.success_criteria = criterion("file_nonempty")).await,
        run(&|task| (task.agent, task.skills) = (Agent::Builtin, vec!["out/secret".into()])).await,
        run(&|task| task.provider.clone_from(&replies)).await,
    ] {
        assert!(message.contains("work/out leads out of a directory that guests can write"), "{message}");
    }
    assert_eq!(run(&|task| task.target.cwd = Some("in/made".into())).await, "");
    assert!(site.at("work/data/made").exists() && !site.at("outside/made").exists());
}

#[tokio::test]
async fn neither_a_survey_nor_the_look_for_edits_leaves_the_workspace() {
    let site = Site::new();
    symlink(site.at("outside"), site.at("work/out")).unwrap();
    symlink(site.at("outside/secret"), site.at("work/file")).unwrap();
    let edits = crate::edits::Edits::from_now(site.at("work"));
    fs::write(site.at("outside/new"), "").unwrap();
    assert!(!edits.any());
    let survey = |path: &str| {
        let roots = vec![Root { path: Some(path.into()), ..Root::default() }];
        crate::fleet::survey(site.at("work").to_str().unwrap().into(), roots, None)
    };
    assert!(survey(".").await.unwrap().files.is_empty());
    assert!(survey("out").await.unwrap_err().contains("outside the workspace"));
}

#[tokio::test]
async fn a_local_program_takes_no_settings_from_a_workspace_that_guests_can_write() {
    let site = Site::new();
    for has_guests in [false, true] {
        let mut attempt = site.attempt(&json!({}));
        attempt.launch.has_guests = has_guests;
        let task = Arc::make_mut(&mut attempt.launch.task);
        (task.agent, task.executable) = (Agent::Claude, Some("echo".into()));
        task.repo_instructions_mode = RepoInstructions::Inherit;
        attempt.run("p".into(), site.cancel.subscribe()).await;
        let arguments =
            String::from_utf8(attempt.transcript.stream(Stream::Stdout).chunk(0).unwrap()).unwrap();
        assert_eq!(arguments.contains("--setting-sources=user"), has_guests, "{arguments}");
    }
}

#[test]
fn the_pinned_commit_is_not_read_through_a_link() {
    let site = Site::new();
    fs::create_dir(site.at("work/.git")).unwrap();
    symlink(site.at("outside/secret"), site.at("work/.git/agentflow-commit")).unwrap();
    assert!(crate::checkout(site.at("none").to_str().unwrap(), None, None, &site.at("work")).is_err());
}

#[tokio::test]
async fn no_mount_or_program_is_chosen_by_a_guest() {
    let site = Site::new();
    symlink(site.at("outside"), site.at("work/out")).unwrap();
    assert!(site.enter(&["out"]).await.err().unwrap().contains("leads out"));

    // The same holds in a directory that an earlier guest had as a writable mount.
    site.enter(&["../outside"]).await.unwrap();
    symlink(site.at("scratch"), site.at("outside/next")).unwrap();
    assert!(site.enter(&["../outside/next"]).await.err().unwrap().contains("leads out"));

    for (field, path, cause) in
        [("rootfs", "work/out", "leads out"), ("binary", "work/data", "guests can write")]
    {
        let vm = site.attempt(&json!({"kind": "cloud_hypervisor", field: site.at(path)}));
        assert!(vm.host.guests.enter(&vm).await.err().unwrap().contains(cause), "{field}");
    }
}

#[tokio::test]
async fn a_mount_waits_only_for_guests_that_could_swap_it() {
    let site = Site::new();
    let first = site.enter(&["data/deep"]).await.unwrap();
    let (alike, plain) = (site.enter(&["data/deep"]).await.unwrap(), site.enter(&[]).await.unwrap());
    assert_eq!([site.covers(&first), site.covers(&plain)], [["data", "data/deep"]; 2]);
    drop((first, alike, plain));

    let unaware = site.enter(&[]).await.unwrap();
    let attempt = site.attempt(&json!({"kind": "docker", "mounts": [{"source": "data", "target": "/m"}]}));
    let own = attempt.clone();
    let waiting = tokio::spawn(async move { own.host.guests.enter(&own).await.map(drop) });
    while attempt.transcript.stream(Stream::Stderr).shape().len == 0 {
        assert!(!waiting.is_finished() || attempt.transcript.stream(Stream::Stderr).shape().len > 0);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    fs::rename(site.at("work/data"), site.at("work/old")).unwrap();
    symlink(site.at("outside"), site.at("work/data")).unwrap();
    drop(unaware);
    assert!(waiting.await.unwrap().unwrap_err().contains("leads out"));
}

#[tokio::test]
async fn all_that_git_would_run_is_read_only() {
    let site = Site::new();
    for dir in ["work", "work/data/deep"] {
        site.git(dir, "init --quiet --template=");
    }
    site.git("work", &format!("update-index --add --cacheinfo 160000,{},data/deep", "1".repeat(40)));
    site.git("work", "config core.hooksPath hooks");
    site.git("work", "config include.path ../included.ini");
    for dir in ["work/hooks", "work/.git/hooks"] {
        fs::create_dir(site.at(dir)).unwrap();
    }
    fs::write(site.at("work/check.sh"), "").unwrap();
    symlink("../../check.sh", site.at("work/.git/hooks/pre-commit")).unwrap();
    let stay = site.enter(&[]).await.unwrap();
    assert_eq!(site.covers(&stay), [".git!", "check.sh!", "data", "data/deep", "data/deep/.git!", "hooks!"]);

    fs::write(site.at("work/included.ini"), "").unwrap();
    assert_eq!(stay.leave().await.unwrap().len(), 1);
    assert!(!site.at("work/included.ini").exists());
}

#[tokio::test]
async fn a_repository_that_a_guest_makes_is_moved_aside_even_if_its_worker_dies() {
    let site = Site::new();
    let stay = site.enter(&[]).await.unwrap();
    site.git("work", "init --quiet");
    // A second guest does not take it for the user's.
    let second = site.enter(&[]).await.unwrap();
    assert!(site.covers(&second).is_empty());
    let moved = [stay.leave().await.unwrap(), second.leave().await.unwrap()].concat();
    assert!(moved[0].join("config").exists() && !site.at("work/.git").exists());

    let stay = site.enter(&[]).await.unwrap();
    site.git("work", "init --quiet --bare");
    disarm_repositories(&site.at("scratch"));
    assert!(site.at("work/HEAD").exists());
    drop(stay);
    // A process that another test is starting may hold the note's lock for a moment.
    while site.at("work/HEAD").exists() {
        disarm_repositories(&site.at("scratch"));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn two_guests_in_turn_make_no_repository_either() {
    let site = Site::new();
    // Git looks past a `.git` that is empty.
    fs::create_dir(site.at("work/.git")).unwrap();
    let first = site.enter(&[]).await.unwrap();
    fs::write(site.at("work/HEAD"), "ref: refs/heads/main\n").unwrap();
    assert!(first.leave().await.unwrap().is_empty());
    let second = site.enter(&[]).await.unwrap();
    fs::create_dir(site.at("work/objects")).unwrap();
    assert_eq!(second.leave().await.unwrap().len(), 1);
    assert!(!site.at("work/HEAD").exists());
}

#[tokio::test]
async fn a_planted_repository_does_not_hide_the_hooks_of_the_one_around_it() {
    let site = Site::new();
    site.git("", "init --quiet --template=");
    site.git("", "config core.hooksPath work/data");
    let _first = site.enter(&[]).await.unwrap();
    site.git("work", "init --quiet");
    assert_eq!(site.covers(&site.enter(&[]).await.unwrap()), ["data!"]);
}

#[tokio::test]
async fn a_repository_that_an_earlier_guest_left_runs_nothing_and_names_nothing_outside() {
    let site = Site::new();
    site.git("work/data", "init --quiet --template=");
    site.git("work/data", &format!("update-index --add --cacheinfo 160000,{},aa/bb/outside", "1".repeat(40)));
    site.git("work/data", &format!("config core.fsmonitor >{}", site.at("ran").display()));
    let mut index = fs::read(site.at("work/data/.git/index")).unwrap();
    let at = index.windows(5).position(|it| it == b"aa/bb").unwrap();
    index[at..at + 5].copy_from_slice(b"../..");
    fs::write(site.at("work/data/.git/index"), index).unwrap();
    let stay = site.enter(&["data"]).await.unwrap();
    site.git("outside", "init --quiet");
    assert!(stay.leave().await.unwrap().is_empty());
    assert!(site.at("outside/.git").exists() && !site.at("ran").exists());
}

#[tokio::test]
async fn a_file_server_cannot_change_what_is_covered() {
    let site = Site::new();
    let covers = [("work/data", false), ("work/data/deep", true)];
    let covers = covers.map(|(path, read_only)| Cover { path: site.at(path), read_only });
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", "touch data/deep/x; mv data moved; touch data/free"]).current_dir(site.at("work"));
    lay_covers(&mut command, &covers, false).unwrap();
    assert!(command.output().await.unwrap().status.success());
    assert!(site.at("work/data/free").exists() && !site.at("work/data/deep/x").exists());
}

#[tokio::test(start_paused = true)]
async fn waiting_for_room_has_no_timeout_and_can_be_stopped() {
    let site = Site::new();
    let attempt = site.attempt(&json!({"kind": "docker", "extraArgs": ["--memory=8m"]}));
    let all = Need::of(&attempt.launch.task.target).unwrap().unwrap().all;
    let _full = attempt.host.room.take(Need { own: all, all }, || {}).await.unwrap();
    let mut hosted =
        Box::pin(attempt.hosted(site.cancel.subscribe(), |_, _| async { Ok(Outcome::default()) }));
    let timeout = Duration::from_secs(attempt.launch.task.timeout_seconds.into());
    assert!(tokio::time::timeout(timeout + Duration::from_mins(1), &mut hosted).await.is_err());
    site.cancel.send_replace(Some(Urgency::Graceful));
    assert_eq!(hosted.await.unwrap().failure.unwrap().reason, Reason::Stopped);
}

#[tokio::test]
async fn a_pod_refuses_what_only_shows_at_launch() {
    let site = Site::with(|root| {
        let (workspace, granted) = (root.join("work"), [Permission::Docker].into());
        Some(Pod {
            volumes: vec![(workspace.clone(), "/machine".into())],
            workspace,
            granted,
            ..Pod::default()
        })
    });
    symlink(site.at("outside"), site.at("work/out")).unwrap();
    let mount = |source| json!({"kind": "docker", "mounts": [{"source": source, "target": "/m"}]});
    for (target, cause) in [
        (mount(site.at("outside").to_str().unwrap()), "executors.allow.hostMounts"),
        (mount("../outside"), "must not have"),
        (mount("out"), "leads out"),
        (json!({"kind": "local"}), "executors.allow.daemonSocket"),
    ] {
        let outcome = site.attempt(&target).run("true".into(), site.cancel.subscribe()).await;
        assert!(outcome.failure.as_ref().unwrap().message.contains(cause), "{outcome:?}");
    }
    let mut attempt = site.attempt(&json!({"kind": "docker"}));
    attempt.launch.working_dir = site.at("scratch").to_str().unwrap().into();
    assert!(attempt.host.guests.enter(&attempt).await.err().unwrap().contains("outside the workspace"));
}
