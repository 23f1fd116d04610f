//! Checks out a run's repository.

mod changes;
mod credentials;
mod git;
mod questions;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::path::Path;
use std::{env, fs};

use agentflow_crds::GitSource;

pub(crate) use self::changes::compare;
pub use self::credentials::mounted_keys;
pub(crate) use self::credentials::ssh_keys;
pub(crate) use self::git::Git;
pub use self::questions::ask_git;
use crate::host::Suspect;

/// Holds the commit that was checked out, as nodes may move `HEAD` and every other ref.
const PIN: &str = ".git/agentflow-commit";

/// Makes `into` a clone of `url` at `reference`, whole or not at all, and returns the full commit id.
/// A clone from an earlier call is left as it is. `credentials` holds a Secret's keys as files.
/// This blocks. An error is one line, with no secret in it.
pub fn checkout(
    url: &str,
    reference: Option<&str>,
    credentials: Option<&Path>,
    into: &Path,
) -> Result<String, String> {
    let source = GitSource { url: url.into(), reference: reference.map(Into::into), secret_ref: None };
    checkout_with(Git::new(env::vars_os()), &source, credentials, into)
}

fn checkout_with(
    mut git: Git,
    source: &GitSource,
    credentials: Option<&Path>,
    into: &Path,
) -> Result<String, String> {
    // A node may have made it a link to any file.
    let pinned = || {
        Suspect::new([into.to_owned()])
            .open(&into.join(PIN))
            .and_then(|file| io::read_to_string(file.take(64)))
    };
    if let Ok(commit) = pinned() {
        return Ok(commit);
    }
    if let Some(problem) = source.check().first() {
        return Err(format!("workspace.git.{problem}"));
    }
    let failed = |cause| format!("cannot check out {}: {cause}", source.url);
    let unwritable = |error| failed(format!("cannot create {}: {error}", into.display()));
    if let Some(directory) = credentials {
        let keys =
            mounted_keys(directory).map_err(|error| failed(format!("cannot read the Secret: {error}")))?;
        credentials::offer(&mut git, &source.url, &keys).map_err(failed)?;
    }
    let staging = staging_beside(into).map_err(unwritable)?;
    let clone = staging.path().join("clone");
    fs::create_dir(&clone).map_err(unwritable)?;
    let commit = Repository { git, directory: &clone }.fill(source).map_err(failed)?;
    fs::write(clone.join(PIN), &commit).map_err(unwritable)?;
    // After a power cut, a clone that is in place is trusted.
    fs::File::open(&clone).and_then(|clone| Ok(rustix::fs::syncfs(clone)?)).map_err(unwritable)?;
    // Another worker on the same volume may have been quicker.
    fs::rename(&clone, into).map(|()| commit).or_else(|error| pinned().map_err(|_| unwritable(error)))
}

fn staging_beside(into: &Path) -> io::Result<tempfile::TempDir> {
    let into = std::path::absolute(into)?;
    let parent = into.parent().unwrap_or(&into);
    fs::create_dir_all(parent)?;
    tempfile::Builder::new().prefix(".checkout-").tempdir_in(parent)
}

struct Repository<'a> {
    git: Git,
    directory: &'a Path,
}

impl Repository<'_> {
    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        self.git.run(self.directory, arguments)
    }

    fn fill(&self, source: &GitSource) -> Result<String, String> {
        // Without `--no-local`, a repository on this machine would share its files with the nodes.
        let options = ["--progress", "--no-checkout", "--no-local", "--template=", "--origin=origin"];
        self.run(&[&["clone"], &options[..], &["--", &source.url, "."]].concat())?;
        let switch = |to: &[&str]| self.run(&[&["checkout", "--progress", "--force"], to, &["--"]].concat());
        if let Some(name) = source.reference.as_deref().filter(|&name| name != "HEAD") {
            let branch = name.strip_prefix("refs/heads/").unwrap_or(name);
            let upstream = format!("refs/remotes/origin/{branch}");
            match self.commit(&upstream) {
                Some(_) => switch(&["-B", branch, "--track", &upstream])?,
                None => switch(&["--detach", &self.find(name)?])?,
            };
        } else {
            self.commit("HEAD").ok_or("the repository has no commit on its default branch")?;
            switch(&["HEAD"])?;
        }
        self.run(&["rev-parse", "HEAD"])
    }

    /// The commit that `name`, which is not a branch, stands for.
    fn find(&self, name: &str) -> Result<String, String> {
        let fetch =
            |refspec| self.run(&["fetch", "--progress", "--no-recurse-submodules", "origin", refspec]);
        let may_be_id = name.len() >= 4 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let known =
            if may_be_id || name.starts_with("refs/tags/") { name } else { &format!("refs/tags/{name}") };
        if let Some(commit) = self.commit(known) {
            return Ok(commit);
        }
        let found = match fetch(name) {
            Ok(_) => self.commit("FETCH_HEAD"),
            // A server need not give a commit by its id, but a ref that a clone leaves out may lead to it.
            Err(_) if may_be_id => fetch("+refs/*:refs/origin/*").map(|_| self.commit(name))?,
            Err(cause) => return Err(cause),
        };
        found.ok_or_else(|| format!("`{name}` does not name one commit of the repository"))
    }

    fn commit(&self, name: &str) -> Option<String> {
        self.run(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]).ok()
    }
}
