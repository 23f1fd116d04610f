//! Limits which files a process and its descendants can reach, with Landlock, which needs no privilege.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use agentflow_crds::{Agent, Tools};
use tokio::process::Command;

use crate::attempt::Attempt;
use crate::local;

/// Everything can be read and executed but what is `hidden`, and nothing written but what is `writable`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Confinement {
    pub(crate) writable: Vec<PathBuf>,
    /// Exceptions beneath `hidden`.
    pub(crate) readable: Vec<PathBuf>,
    /// The names of the files in these can still be listed.
    pub(crate) hidden: Vec<PathBuf>,
}

impl Attempt {
    /// What the attempt's commands may reach: with `read_write` they can change the workspace, and they
    /// never read the store. Of a fleet's working directory, the built-in agent's reach only the scope's roots.
    pub(crate) fn confinement(&self) -> Result<Confinement, String> {
        let mut hidden = resolved(self.private_dir.as_deref());
        let mut readable = vec![self.files_dir.to_path_buf()];
        readable.extend(self.copy.as_ref().and_then(|copy| copy.history.clone()));
        let mut own = vec![self.own_workspace(), local::working_dir(self)?];
        if let Some(roots) = self.narrow_roots()? {
            hidden.extend(resolved(&own));
            for root in &roots {
                all_but(root, &resolved(self.private_dir.as_deref()), &mut readable)
                    .map_err(|error| format!("cannot read {}: {error}", root.display()))?;
            }
            own = roots;
        }
        let mut writable = vec![self.runtime_dir()];
        writable.extend(self.guest_home());
        if self.launch.task.tools == Tools::ReadWrite {
            let shared = resolved([env::temp_dir().as_path(), "/tmp".as_ref(), "/dev/shm".as_ref()]);
            writable.extend(shared.into_iter().filter(|dir| beneath(dir, &hidden).is_none()));
            writable.extend(own);
            writable.extend(self.guest_mounts());
        }
        Ok(Confinement { writable, readable, hidden })
    }

    /// The roots that the built-in agent is held to, unless one is the whole working directory.
    fn narrow_roots(&self) -> Result<Option<Vec<PathBuf>>, String> {
        let member = self.launch.member.as_ref().filter(|_| self.launch.task.agent == Agent::Builtin);
        let Some(site) = member.map(|member| self.site(member)).transpose()? else { return Ok(None) };
        let roots: Vec<PathBuf> = site.scope().paths().map(Into::into).collect();
        Ok(Some(roots).filter(|roots| !roots.is_empty() && roots.iter().all(|root| root != site.real_path())))
    }

    /// Applies [`Self::confinement`], with a `TMPDIR` that the command can write, as it can `state_dir`.
    pub(crate) fn confine(&self, command: &mut Command, state_dir: Option<&Path>) -> Result<(), String> {
        let temporary = self.runtime_dir().join("tmp");
        local::create_private_dir(&temporary)
            .map_err(|error| format!("cannot create {}: {error}", temporary.display()))?;
        let mut confinement = self.confinement()?;
        if let Some(dir) = resolved(state_dir).pop() {
            if beneath(&dir, &resolved([self.workspace()])).is_some() {
                return Err(format!(
                    "the program must write in {}, which holds the workspace",
                    dir.display()
                ));
            }
            confinement.writable.push(dir);
        }
        confinement.apply(command.env("TMPDIR", temporary))
    }
}

impl Confinement {
    /// The error is a message for people.
    pub(crate) fn apply(&self, command: &mut Command) -> Result<(), String> {
        let (writable, hidden) = (resolved(&self.writable), resolved(&self.hidden));
        if let Some((dir, store)) = writable.iter().find_map(|dir| Some((dir, beneath(dir, &hidden)?))) {
            return Err(format!(
                "commands that may write in {} cannot be kept from the keys in {}; \
                 move AGENTFLOW_HOME out of the workspace",
                dir.display(),
                store.display()
            ));
        }
        let mut readable = self.readable.clone();
        all_but(Path::new("/"), &hidden, &mut readable)
            .and_then(|()| kernel::restrict(command, &readable, &writable))
            .map_err(|error| format!("cannot confine commands: {error}"))
    }
}

/// Those of `paths` that exist, without symbolic links.
fn resolved(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| fs::canonicalize(path).ok()).collect()
}

fn beneath<'a>(dir: &Path, paths: &'a [PathBuf]) -> Option<&'a PathBuf> {
    paths.iter().find(|path| path.starts_with(dir))
}

/// Landlock only grants, so a path is hidden by granting its siblings, and those of its ancestors.
fn all_but(path: &Path, hidden: &[PathBuf], granted: &mut Vec<PathBuf>) -> io::Result<()> {
    if beneath(path, hidden).is_none() {
        granted.push(path.into());
    } else if !hidden.iter().any(|it| it == path) {
        let entries = match fs::read_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(()),
            entries => entries?.flatten(),
        };
        // A rule on a link would be a rule on its target.
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            all_but(&entry.path(), hidden, granted)?;
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::io;
    use std::path::PathBuf;

    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
        RulesetCreatedAttr, RulesetError, path_beneath_rules,
    };
    use tokio::process::Command;

    /// Before this version, any file could still be truncated.
    const OLDEST: ABI = ABI::V3;
    const NEWEST: ABI = ABI::V9;
    const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"];

    #[expect(unsafe_code, reason = "the child must restrict itself between fork and exec")]
    pub(super) fn restrict(
        command: &mut Command,
        readable: &[PathBuf],
        writable: &[PathBuf],
    ) -> io::Result<()> {
        let required = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(OLDEST))
            .map_err(|_| io::Error::other("this needs Linux 6.2 or later, with Landlock enabled"))?;
        let rules = rules(required, readable, writable).map_err(io::Error::other)?;
        let enter =
            move || rules.try_clone()?.restrict_self().map(drop).map_err(|_| io::Error::last_os_error());
        // SAFETY: `enter` makes only system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }

    fn rules(
        required: Ruleset,
        readable: &[PathBuf],
        writable: &[PathBuf],
    ) -> Result<RulesetCreated, RulesetError> {
        let all = AccessFs::from_all(NEWEST);
        let read = AccessFs::from_read(NEWEST) | AccessFs::ResolveUnix | AccessFs::IoctlDev;
        required
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(all)?
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(readable, read))?
            .add_rules(path_beneath_rules(DEVICES, AccessFs::from_file(NEWEST)))?
            .add_rules(path_beneath_rules(writable, all))
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    use std::io;
    use std::path::PathBuf;

    pub(super) fn restrict(_: &mut tokio::process::Command, _: &[PathBuf], _: &[PathBuf]) -> io::Result<()> {
        Err(io::Error::other("this needs Landlock, which only Linux has"))
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    /// A store with a key, an artifact and a workspace in it, a file beside it, and a link to all that.
    fn planted() -> (tempfile::TempDir, Confinement) {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        for dir in ["store/work", "store/artifacts"] {
            fs::create_dir_all(at(dir)).unwrap();
        }
        for file in ["store/key", "store/artifacts/a", "beside"] {
            fs::write(at(file), "text").unwrap();
        }
        std::os::unix::fs::symlink(root.path(), at("link")).unwrap();
        let confinement = Confinement {
            writable: vec![at("store/work")],
            readable: vec![at("store/artifacts")],
            hidden: vec![at("link/store")],
        };
        (root, confinement)
    }

    #[tokio::test]
    async fn a_command_writes_only_where_it_may_and_reads_all_but_the_hidden() {
        let (root, confinement) = planted();
        for (script, allowed) in [
            ("cat beside store/artifacts/a >/dev/null && ls", true),
            ("cd store/work && mkdir d && echo a >f && mv f d && cat d/f", true),
            ("cat store/key", false),
            ("cat link/store/key", false),
            ("ln store/key store/work/key", false),
            ("echo a >new", false),
            ("truncate --size=0 beside", false),
            ("rm store/artifacts/a", false),
        ] {
            let mut command = Command::new("sh");
            confinement.apply(command.args(["-c", script]).current_dir(&root)).unwrap();
            assert_eq!(command.output().await.unwrap().status.success(), allowed, "{script}");
        }
    }

    #[test]
    fn what_is_hidden_cannot_lie_in_what_is_writable() {
        let (root, confinement) = planted();
        let confinement = Confinement { writable: vec![root.path().into()], ..confinement };
        assert!(confinement.apply(&mut Command::new("true")).unwrap_err().contains("AGENTFLOW_HOME"));
    }
}
