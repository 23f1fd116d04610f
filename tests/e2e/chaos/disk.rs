//! A store whose disk fills up, or turns read-only. It is a small file system that the tests have mounted.

use std::fs::{self, File};
use std::io::{self, Read};

use rustix::fs::statvfs;
use serde_json::json;

use super::leftovers::Inventory;
use super::{OPERATOR_STORE, processes};
use crate::cluster::mending;
use crate::conformance::pipeline;
use crate::support::{Done, Feed, Lab, eventually, gate};

const FULL: &str = "No space left on device";
const READ_ONLY: &str = "Read-only file system";

pub(crate) struct Disk<'a> {
    lab: &'a Lab,
    /// In local mode, the process whose namespace has the mount, and its pid.
    holder: Option<(Feed, String)>,
}

impl<'a> Disk<'a> {
    /// The operator's volume is one already. A local store is reached through the root of a process that has mounted one.
    pub(crate) fn of(lab: &'a Lab) -> Self {
        let holder = lab.tenant.is_none().then(|| {
            let (mut command, dir) = (lab.program("unshare"), lab.user_home().join("disk"));
            let script =
                r#"mkdir "$0" && mount -t tmpfs -o size=64m store "$0" && echo $$ && exec sleep 900"#;
            command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(&dir);
            let mut holder = Feed::of(command);
            let pid = holder.next().unwrap();
            std::os::unix::fs::symlink(format!("/proc/{pid}/root{}", dir.display()), lab.home()).unwrap();
            (holder, pid)
        });
        Self { lab, holder }
    }

    /// Runs a command in the namespace that has the disk. `DIR` stands for the store.
    fn change(&self, line: &str) {
        let (mut command, mut dir) = (self.lab.program("nsenter"), self.lab.store_dir());
        if let Some((_, pid)) = &self.holder {
            command.args(["--target", pid, "--user", "--mount", "--preserve-credentials"]);
            dir = self.lab.user_home().join("disk");
        } else {
            command.arg("--mount=/proc/self/ns/mnt");
        }
        command.args(line.split(' ').map(|word| if word == "DIR" { dir.as_os_str() } else { word.as_ref() }));
        Done::from(command.output().unwrap()).expect(0);
    }

    fn while_full(&self, work: impl FnOnce()) {
        let (ballast, disk) = (self.lab.store_dir().join("ballast"), statvfs(self.lab.store_dir()).unwrap());
        let size = (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (1 << 20);
        self.change(&format!("mount -o remount,size={size} DIR"));
        let full = || {
            let filled = io::copy(&mut io::repeat(0).take(size), &mut File::create(&ballast).unwrap());
            assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
            work();
        };
        mending(full, || {
            self.change(&format!("mount -o remount,size={} DIR", disk.f_blocks * disk.f_frsize));
            fs::remove_file(&ballast).unwrap();
        });
    }

    /// No file system turns read-only on request while a file is open, so a read-only view is laid over it.
    fn while_read_only(&self, work: impl FnOnce()) {
        let place = match self.holder {
            Some(_) => "DIR DIR".into(),
            None => format!("--namespace {} {OPERATOR_STORE} {OPERATOR_STORE}", processes::hub(self.lab).pid),
        };
        let mount = |options| {
            self.change(&format!("mount --no-canonicalize --options-source disable -o {options} {place}"));
        };
        mount("bind,ro");
        mending(work, || mount("remount,bind,rw"));
    }
}

pub(crate) fn a_run_says_what_ails_the_disk_and_goes_on_once_that_is_mended(disk: &Disk<'_>) {
    let (lab, before) = (disk.lab, Inventory::of(disk.lab));
    let step = |id| format!("echo {id} >> ran; {}; seq 5000", gate(id));
    lab.start_here(json!({"nodes": [
        {"id": "a", "prompt": step("a")},
        {"id": "b", "prompt": step("b"), "dependsOn": ["a"]},
        {"id": "c", "prompt": "echo c >> ran", "dependsOn": ["b"]},
    ]}));
    let doomed =
        pipeline("doomed", lab.here(json!({"nodes": [{"id": "a", "prompt": "touch began; sleep 600"}]})));
    let apply = lab.applying("doomed", &[doomed]);
    lab.verb(&apply);
    let stalls_at = |id, cause, ran| {
        lab.write(id, "");
        assert_eq!(lab.status_saying(cause)["reason"], "StorageFailed");
        assert_eq!(lab.read("ran"), ran);
        // A cluster's objects are not on this disk.
        if lab.tenant.is_none() {
            lab.try_verb(&apply).expect(1).says(&[cause]);
        }
    };

    eventually("the nodes to begin", || lab.read("ran") == "a\n" && lab.work().join("began").exists());
    disk.while_full(|| {
        lab.verb("delete pipeline/doomed");
        eventually("the deleted run to go", || {
            processes::all(lab).iter().filter(|it| it.role == processes::Role::Keeper).count() == 1
        });
    });
    disk.while_full(|| {
        processes::kill_hub(lab);
        stalls_at("a", FULL, "a\n");
    });
    eventually("the next node to begin", || lab.read("ran") == "a\nb\n");
    disk.while_read_only(|| {
        stalls_at("b", READ_ONLY, "a\nb\n");
        if lab.tenant.is_none() {
            lab.try_verb("delete pipeline/test").expect(1).says(&[READ_ONLY]);
            processes::kill_hub(lab);
            lab.try_verb("get pipelines").expect(1).says(&[READ_ONLY]);
        }
    });

    let (nodes, counted) =
        (lab.completed_nodes(), (1..=5000).map(|it| it.to_string()).collect::<Vec<_>>().join("\n"));
    assert!(nodes["a"]["output"] == counted && nodes["b"]["output"] == counted, "{nodes}");
    assert_eq!(lab.read("ran"), "a\nb\nc\n");
    lab.verb("delete pipeline/test");
    before.await_nothing_new(lab);
}

#[test]
fn in_local_mode() {
    a_run_says_what_ails_the_disk_and_goes_on_once_that_is_mended(&Disk::of(&Lab::new()));
}
