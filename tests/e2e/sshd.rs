//! A real sshd, with keys, a user and a home of its own, that sees none of a lab's files.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Done, Lab, eventually, executable, repo_root};

pub(crate) const USER: &str = "guest";

/// Run as root of a user namespace, it prints the pid of a process in an inner one, and holds both until its stdin ends.
const HOLD: &str = "unshare --map-user=1000 --map-group=1000 sh -c 'echo $$; exec cat'; :";
/// Serves one connection. `$0` is the server's directory, `$1` what to hide, `$2` the program, and `$3` that pid.
const SERVE: &str = r#"set -e
mount --bind "$0/passwd" /etc/passwd
mount -t tmpfs hidden "$1"
cd "$0"
. ./prelude
exec nsenter --user --preserve-credentials --target "$3" "$2" -i -f "$0/sshd_config" -E "$0/log"
"#;

pub(crate) struct Sshd {
    pub(crate) address: &'static str,
    pub(crate) port: u16,
    dir: TempDir,
    /// All connections share its user namespaces, or one could not look at the processes of another.
    holder: Child,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Sshd {
    /// The lab's `ssh` then knows it as `build`, and reads no other configuration.
    pub(crate) fn start(lab: &Lab) -> Self {
        let program = repo_root().join("target/tools/ssh/bin/sshd");
        assert!(program.exists(), "sshd is missing; `hack/tools ssh` installs it");
        let listener = TcpListener::bind((lab.address(), 0)).unwrap();
        let (port, dir) = (listener.local_addr().unwrap().port(), tempfile::tempdir().unwrap());
        let mut hold = Command::new("unshare");
        hold.args(["--map-root-user", "sh", "-c", HOLD]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = hold.spawn().unwrap();
        let (outer, inner) =
            (holder.id(), BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap());
        let sshd = Self { address: lab.address(), port, dir, holder, connections: Arc::default() };
        sshd.configure(lab);
        let arguments = [sshd.at(""), lab.work().parent().unwrap().into(), program, inner.into()];
        let connections = sshd.connections.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| serve(it, outer, &arguments, &connections));
        });
        sshd
    }

    fn configure(&self, lab: &Lab) {
        for name in ["host_key", "key"] {
            self.make_key(name);
        }
        let (dir, Self { address, port, .. }) = (self.dir.path().display(), self);
        let server = format!(
            "HostKey {dir}/host_key\nAuthorizedKeysFile {dir}/key.pub\nStrictModes no\nMaxSessions 1\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nKexAlgorithms curve25519-sha256\n"
        );
        let client = format!(
            "Host build\nHostName {address}\nPort {port}\nUser {USER}\nIdentityFile {dir}/key\n\
             Host *\nUserKnownHostsFile {dir}/known_hosts\nGlobalKnownHostsFile /dev/null\nIdentityAgent none\n\
             IdentityFile /dev/null\nCiphers aes128-gcm@openssh.com\n"
        );
        fs::create_dir(self.home()).unwrap();
        for (name, text) in [
            ("passwd", format!("{USER}:x:1000:1000::{dir}/home:/bin/bash\n")),
            ("home/.bashrc", "printf 'Welcome, with no line break'\n".into()),
            ("prelude", String::new()),
            ("sshd_config", server),
            ("ssh_config", client),
            ("known_hosts", self.known_hosts()),
        ] {
            fs::write(self.at(name), text).unwrap();
        }
        // The client finds its configuration through /etc/passwd, whatever HOME is.
        executable(&lab.programs().join("ssh"), &format!("exec /usr/bin/ssh -F {dir}/ssh_config \"$@\""));
    }

    /// Makes or replaces a key pair.
    pub(crate) fn make_key(&self, name: &str) {
        _ = fs::remove_file(self.at(name));
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(self.at(name));
        Done::from(keygen.output().unwrap()).expect(0);
    }

    /// One of its own files, such as the client's `key` and `ssh_config`, or the `prelude` to each connection.
    pub(crate) fn at(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.at("home")
    }

    /// A file in the user's home. It is empty when it does not exist.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home().join(name)).unwrap_or_default()
    }

    /// Waits for a node to write a line of pids to a file in the user's home, and removes that.
    #[track_caller]
    pub(crate) fn pids(&self, name: &str) -> Vec<i32> {
        eventually(name, || self.read(name).ends_with('\n'));
        let pids = self.read(name).split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        fs::remove_file(self.home().join(name)).unwrap();
        pids
    }

    pub(crate) fn known_hosts(&self) -> String {
        format!("[{}]:{} {}", self.address, self.port, fs::read_to_string(self.at("host_key.pub")).unwrap())
    }

    /// `secret/ssh`, with which it can be reached.
    pub(crate) fn secret(&self) -> Value {
        let data = json!({"ssh-privatekey": fs::read_to_string(self.at("key")).unwrap(), "known_hosts": self.known_hosts()});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ssh"}, "stringData": data})
    }

    pub(crate) fn connection_count(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    /// Breaks every connection.
    pub(crate) fn drop_connections(&self) {
        self.connections.lock().unwrap().iter().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.drop_connections();
        _ = self.holder.wait();
    }
}

fn serve(stream: TcpStream, holder: u32, arguments: &[PathBuf], connections: &Mutex<Vec<TcpStream>>) {
    let own = || stream.try_clone().unwrap();
    connections.lock().unwrap().push(own());
    let mut command = Command::new("nsenter");
    command.args(["--user", "--preserve-credentials", "--target", &holder.to_string()]);
    command.args(["unshare", "--mount", "sh", "-c", SERVE]).args(arguments);
    command.env_clear().env("PATH", "/usr/bin:/bin").stdin(OwnedFd::from(own())).stdout(OwnedFd::from(own()));
    std::thread::spawn(move || {
        command.status().unwrap();
        _ = stream.shutdown(Shutdown::Both);
    });
}
