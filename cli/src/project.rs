//! Agents and profiles that a project or a user keeps as files. They are copied into a spec, so that a run is frozen.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{env, fs};

use agentflow_crds::flow::{AgentiflowSpec, Catalog, Profile};
use agentflow_crds::manifest::{self, Finding};
use agentflow_crds::{FieldPath, Problem};

#[derive(Default)]
pub(crate) struct Project {
    /// The first that has a file wins.
    dirs: Vec<PathBuf>,
    /// The file that each copied entry of the spec came from.
    sources: Vec<(FieldPath, String)>,
    /// The names whose files cannot be used.
    broken: Vec<String>,
    faults: Vec<String>,
}

impl Project {
    pub(crate) fn around(manifest_dir: &Path) -> Self {
        let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let user = config.or_else(|| Some(env::home_dir()?.join(".config"))).map(|dir| dir.join("agentflow"));
        let dirs = [manifest_dir.join(".agentflow"), ".agentflow".into()].into_iter().chain(user).collect();
        Self { dirs, sources: Vec::new(), broken: Vec::new(), faults: Vec::new() }
    }

    /// Adds the files of the agents and profiles that `spec` names, unless it or `given` defines them.
    pub(crate) fn inline(&mut self, spec: &mut AgentiflowSpec, given: &Catalog) {
        for name in spec.agent_names().into_iter().map(String::from).collect::<Vec<_>>() {
            if spec.inline_agent(&name).is_none() && given.agent(&name).is_none() {
                let read = |origin: &str, bytes: &[u8]| manifest::read_agent(origin, bytes, Some(&name));
                self.copy("agents", &name, &["md"], &mut spec.agents, read);
            }
        }
        let mut wanted: Vec<_> = spec.profile_ids().into_iter().map(String::from).collect();
        let mut seen = HashSet::new();
        while let Some(id) = wanted.pop() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let own = |spec: &AgentiflowSpec| spec.profiles.iter().flatten().find(|it| it.id == id).cloned();
            if own(spec).is_none() {
                let read = |origin: &str, bytes: &[u8]| manifest::read_profile(origin, bytes, &id);
                self.copy("profiles", &id, &["toml", "yaml", "yml"], &mut spec.profiles, read);
            }
            wanted.extend(
                own(spec).or_else(|| Profile::shipped(&id)).and_then(|it| it.includes).unwrap_or_default(),
            );
        }
    }

    /// `key` names both the folder and the spec's list.
    fn copy<T>(
        &mut self,
        key: &str,
        name: &str,
        extensions: &[&str],
        list: &mut Option<Vec<T>>,
        read: impl Fn(&str, &[u8]) -> Result<T, Vec<Finding>>,
    ) {
        let Some((origin, bytes)) = self.find(key, name, extensions) else { return };
        let read = bytes.map_err(|error| vec![format!("{origin}: {error}")]).and_then(|bytes| {
            read(&origin, &bytes).map_err(|findings| findings.iter().map(ToString::to_string).collect())
        });
        match read {
            Ok(entry) => {
                let list = list.get_or_insert_default();
                self.sources.push((FieldPath::default().key(key).index(list.len()), origin));
                list.push(entry);
            }
            Err(faults) => {
                self.broken.push(name.into());
                self.faults.extend(faults);
            }
        }
    }

    fn find(&self, folder: &str, name: &str, extensions: &[&str]) -> Option<(String, io::Result<Vec<u8>>)> {
        let files = self.dirs.iter().filter(|_| !name.contains(['/', '\0'])).flat_map(|dir| {
            extensions.iter().map(move |extension| dir.join(folder).join(format!("{name}.{extension}")))
        });
        let is_absent = |error: io::Error| {
            matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
            )
        };
        // A link that leads nowhere is a broken file, not an absent one.
        let path = files.into_iter().find(|path| !path.symlink_metadata().is_err_and(is_absent))?;
        Some((path.display().to_string(), contents(&path)))
    }

    /// What is wrong within the files.
    pub(crate) fn faults(&self) -> &[String] {
        &self.faults
    }

    /// `missing` agents, but for those whose files are there and at fault.
    pub(crate) fn unless_broken(&self, spec: &AgentiflowSpec, mut missing: Vec<Problem>) -> Vec<Problem> {
        missing.retain(|problem| self.broken.iter().all(|name| spec.place_of_agent(name) != problem.path));
        missing
    }

    /// The problems of the manifest itself, and those of the copied files as lines.
    pub(crate) fn sort_out(&self, mut problems: Vec<Problem>) -> (Vec<Problem>, Vec<String>) {
        let mut lines = Vec::new();
        problems.retain(|problem| {
            let found =
                self.sources.iter().find_map(|(entry, file)| Some((file, problem.path.below(entry)?)));
            let line = |(file, field): (&String, FieldPath)| Finding {
                origin: file.clone(),
                line: 1,
                field: field.to_string(),
                message: problem.message.clone(),
            };
            found.map(|found| lines.push(line(found).to_string())).is_none()
        });
        (problems, lines)
    }
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    crate::sources::bounded(fs::File::open(path)?)
}
