//! Real virtual machines, wherever `cloud-hypervisor` is on `PATH`. Booting is slow, so each boot shows much.
//!
//! They boot this machine's kernel, or `AGENTFLOW_TEST_KERNEL` with the modules in `AGENTFLOW_TEST_MODULES`.

mod boundaries;
mod edits;
mod endings;
mod example;
mod host;
mod limits;
mod network;
mod nodes;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Done, Lab, over};

/// An image with no C library at all.
const MAKE_IMAGE: &str = r#"set -e; cd; mkdir -p image/bin image/etc; cp "$(command -v busybox)" image/bin
cp "$(command -v bash-static)" image/bin/bash
echo root:x:0:0::/:/bin/sh > image/etc/passwd; image/bin/busybox --install image/bin
tar -C image -cf image.tar ."#;

struct Rig {
    lab: Lab,
    kernel: String,
}

/// Like [`crate::support::gate`], but an emulated host has no time to ask that often.
fn gate(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 1; done")
}

/// Past the harness, which would hide it.
pub(crate) fn say_skipped(why: &str) {
    let thread = std::thread::current();
    _ = writeln!(std::io::stderr(), "\n*** SKIPPED {}: {why} ***\n", thread.name().unwrap_or_default());
}

impl Rig {
    fn new() -> Option<Self> {
        if !env::split_paths(&env::var_os("PATH")?).any(|dir| dir.join("cloud-hypervisor").exists()) {
            say_skipped("cloud-hypervisor is not on PATH, so no real VM was run");
            return None;
        }
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        let given = |name, usual| env::var(name).unwrap_or_else(|_| format!("{usual}{}", release.trim()));
        let (lab, modules) = (Lab::new(), given("AGENTFLOW_TEST_MODULES", "/lib/modules/"));
        Done::from(lab.program("sh").args(["-c", MAKE_IMAGE]).output().unwrap()).expect(0);
        lab.ok(&format!("rootfs ../home/image.tar ../home/vm --modules {modules}"));
        Some(Self { lab, kernel: given("AGENTFLOW_TEST_KERNEL", "/boot/vmlinuz-") })
    }

    /// `more` is laid over it.
    fn target(&self, more: &Value) -> Value {
        let target = json!({
            "kind": "cloud_hypervisor", "kernel": self.kernel, "initramfs": "../home/vm/initramfs",
            "rootfs": "../home/vm/rootfs", "cpus": 1, "memory_mib": 512, "boot_timeout_seconds": 600,
        });
        over(target, more)
    }

    /// Waits for a node to write a line to a file, for longer than other tests do.
    #[track_caller]
    fn await_line(&self, file: &str) {
        let began = Instant::now();
        while !self.lab.read(file).ends_with('\n') {
            assert!(
                began.elapsed() < Duration::from_mins(15),
                "{:?}",
                self.lab.exec("local logs pipeline/test")
            );
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    /// The hypervisors and file servers of this test, each with its arguments and environment.
    fn programs(&self) -> Vec<(i32, String)> {
        let rootfs = self.lab.user_home().parent().unwrap().display().to_string();
        let describe = |dir: PathBuf| {
            let read = |name| Some(String::from_utf8_lossy(&fs::read(dir.join(name)).ok()?).into_owned());
            let words = read("cmdline")? + &read("environ").unwrap_or_default();
            let is_ours = ["cloud-hypervisor\0", "virtiofsd\0"].iter().any(|it| words.starts_with(it))
                && (words.contains(&rootfs) || fs::read_link(dir.join("cwd")).ok()?.starts_with(&rootfs));
            Some((dir.file_name()?.to_str()?.parse().ok()?, words)).filter(|_| is_ours)
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| describe(entry.path())).collect()
    }

    /// What `find` finds in the store.
    fn found(&self, tests: &str) -> String {
        let mut find = self.lab.program("find");
        Done::from(find.arg(self.lab.home()).args(tests.split(' ')).output().unwrap()).stdout
    }

    #[track_caller]
    fn assert_nothing_left(&self) {
        assert_eq!(self.programs(), []);
        assert_eq!(self.found("-type s -not -path */host/*"), "");
    }
}
