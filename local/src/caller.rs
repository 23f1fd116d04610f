//! The environment of the command that asked for a run, which that run's workers carry.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use agentflow_crds::Request;
use agentflow_gateway::Keys;
use agentflow_hub::durable::{self, At};
use agentflow_plan::Graph;
use rustix::fs::Mode;
use rustix::process::{
    Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit, umask,
};
use serde::{Deserialize, Serialize};

use crate::Home;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Caller {
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) limits: Limits,
}

/// What a process passes on to its children, beside its environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    umask: u32,
    niceness: i32,
    /// The soft and the hard limit of each of [`RESOURCES`].
    resources: [(Option<u64>, Option<u64>); RESOURCES.len()],
}

/// The variables that the runs of a triggered object get.
const STANDING: [&str; 29] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "TZ",
    "TMPDIR",
    "AGENTFLOW_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "GIT_CONFIG_GLOBAL",
    "SSH_AUTH_SOCK",
    "AWS_PROFILE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_ENDPOINT_URL",
    "AWS_CA_BUNDLE",
    "AWS_EC2_METADATA_DISABLED",
    "DOCKER_HOST",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "DOCKER_CERT_PATH",
];

const RESOURCES: [Resource; 8] = [
    Resource::Cpu,
    Resource::Fsize,
    Resource::Data,
    Resource::Stack,
    Resource::Core,
    Resource::As,
    Resource::Nproc,
    Resource::Nofile,
];

impl Limits {
    fn of_this_process() -> Self {
        // It can only be read by setting it.
        let mask = umask(Mode::RWXG | Mode::RWXO);
        umask(mask);
        let resources = RESOURCES.map(getrlimit).map(|limit| (limit.current, limit.maximum));
        Self { umask: mask.bits(), niceness: getpriority_process(None).unwrap_or(0), resources }
    }

    /// Takes them on, as far as a process may that has inherited stricter ones from the host.
    pub(crate) fn adopt(&self) {
        umask(Mode::from_bits_truncate(self.umask));
        _ = setpriority_process(None, self.niceness);
        for (resource, (current, maximum)) in RESOURCES.into_iter().zip(self.resources) {
            let ceiling = getrlimit(resource).maximum;
            let within = Rlimit { current: current.into_iter().chain(ceiling).min(), maximum: ceiling };
            _ = setrlimit(resource, Rlimit { current, maximum }).or_else(|_| setrlimit(resource, within));
        }
    }
}

impl Caller {
    pub(crate) fn of_this_process() -> Self {
        // The console's token would let a run steer every other.
        let env = std::env::vars_os().filter(|(name, _)| name != agentflow_console::api::TOKEN_VARIABLE);
        Self { env: env.collect(), limits: Limits::of_this_process() }
    }

    /// Takes out what only the hub may have.
    pub(crate) fn drop_keys(&mut self, graph: &Graph) {
        let value_of = |wanted: &str| {
            self.env.iter().find(|(name, _)| name == wanted).map(|(_, it)| it.as_bytes().to_vec())
        };
        let keys = Keys::new(graph.key_variables(), value_of);
        self.env.retain(|(name, value)| !keys.hides(&name.to_string_lossy(), value.as_bytes()));
    }

    /// Each request has a file of its own, so that a queued run never takes over the current one's.
    fn path(home: &Home, uid: &str, request: &Request) -> PathBuf {
        home.callers().join(format!("{uid}.{}.json", request.pass_token()))
    }

    pub(crate) fn save(&self, home: &Home, uid: &str, request: &Request) -> io::Result<()> {
        durable::write_json(&Self::path(home, uid, request), self)
    }

    pub(crate) fn load(home: &Home, uid: &str, request: &Request) -> io::Result<Self> {
        durable::read_json(&Self::path(home, uid, request))
            .or_else(|error| Self::standing(home, uid).map_err(|_| error))
    }

    /// For a triggered object. The file stays as long as that does, so it holds only what finds programs and servers.
    pub(crate) fn save_standing(&self, home: &Home, uid: &str) -> io::Result<()> {
        let is_kept =
            |name: &str| STANDING.contains(&name) || ["LC_", "XDG_"].iter().any(|it| name.starts_with(it));
        let env = self.env.iter().filter(|(name, _)| is_kept(&name.to_string_lossy().to_uppercase()));
        durable::create_dir(&home.agendas())?;
        durable::write_json(
            &home.standing_caller(uid),
            &Self { env: env.cloned().collect(), limits: self.limits.clone() },
        )
    }

    pub(crate) fn standing(home: &Home, uid: &str) -> io::Result<Self> {
        durable::read_json(&home.standing_caller(uid))
    }

    /// For what was saved just before a crash, for an object that then was not.
    pub(crate) fn remove_standing(home: &Home, test: impl Fn(&str) -> bool) {
        for path in fs::read_dir(home.agendas()).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let uid = path.file_stem().unwrap_or_default().to_string_lossy();
            if path == home.standing_caller(&uid) && test(&uid) {
                _ = fs::remove_file(&path);
            }
        }
    }

    /// Removes the files of each object whose UID passes `test`.
    pub(crate) fn remove(home: &Home, test: impl Fn(&str) -> bool) -> io::Result<()> {
        for entry in fs::read_dir(home.callers()).at(&home.callers())? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().split('.').next().is_some_and(&test) {
                fs::remove_file(entry.path()).at(&entry.path())?;
            }
        }
        Ok(())
    }
}
