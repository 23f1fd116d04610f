//! Places a node's skills before its prompt.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agentflow_crds::manifest::as_typed;
use bytes::Bytes;

use crate::attempt::Attempt;
use crate::host::Suspect;
use crate::local::expand_home;

const MAX_SKILL_BYTES: u64 = 1 << 20;

/// The prompt that the agent is given. The error is a message for people.
pub(crate) async fn before(prompt: Bytes, attempt: &Attempt) -> Result<Bytes, String> {
    let task = attempt.launch.task.clone();
    if task.skills.is_empty() || !task.agent.calls_model() {
        return Ok(prompt);
    }
    let shelf = Shelf {
        dir: attempt.pipeline_dir(),
        untrusted: (!attempt.launch.trusted).then(|| attempt.workspace()),
        suspect: attempt.suspect(),
        has_program: task.agent != agentflow_crds::Agent::Builtin,
    };
    let text = tokio::task::spawn_blocking(move || shelf.text(&task.skills)).await;
    Ok([text.map_err(|error| error.to_string())??.as_bytes(), &prompt].concat().into())
}

/// Where skills are looked for.
struct Shelf {
    dir: PathBuf,
    /// The workspace, if nothing may be loaded from it.
    untrusted: Option<PathBuf>,
    suspect: Suspect,
    /// Whether the agent may have skills of its own.
    has_program: bool,
}

impl Shelf {
    fn text(&self, names: &[String]) -> Result<String, String> {
        let sections: Result<String, _> = names.iter().map(|name| self.section(name)).collect();
        Ok(sections? + "# Task\n\n")
    }

    fn section(&self, name: &str) -> Result<String, String> {
        let candidates = candidates(&self.dir, name);
        let Some(path) = candidates.iter().find(|path| path.is_file()) else {
            if self.has_program && !name.contains(['/', '.', '~']) {
                return Ok(format!("# Skill {name}\n\nUse your own skill of this name.\n\n"));
            }
            let tried: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
            return Err(format!("the skill `{name}` was not found; tried {}", tried.join(", ")));
        };
        if self.untrusted.as_ref().is_some_and(|workspace| passes_through(path, workspace)) {
            return Err(format!(
                "the skill `{name}` is in the workspace, which is untrusted; \
                 keep it elsewhere, or set `workspace.trust: trusted`"
            ));
        }
        let unreadable = |error| format!("cannot read the skill {}: {error}", path.display());
        let (text, path) = (
            self.suspect.open(path).and_then(read).map_err(unreadable)?,
            std::path::absolute(path).map_err(unreadable)?,
        );
        Ok(format!("# Skill {name} ({})\n\n{}\n\n", path.display(), as_typed(&text).trim()))
    }
}

/// The file of the skill `name`, for a pipeline in `dir`.
pub(crate) fn find(dir: &Path, name: &str) -> Option<PathBuf> {
    candidates(dir, name).into_iter().find(|path| path.is_file())
}

fn candidates(dir: &Path, name: &str) -> Vec<PathBuf> {
    let given = expand_home(name);
    let nested = given.is_relative().then(|| dir.join("skills").join(&given));
    let forms = |path: PathBuf| [path.clone(), path.with_added_extension("md"), path.join("SKILL.md")];
    [dir.join(&given)].into_iter().chain(nested).flat_map(forms).collect()
}

/// Whether `workspace` holds the file, or a link on the way to it, with which it could choose any file.
fn passes_through(path: &Path, workspace: &Path) -> bool {
    let Ok(workspace) = fs::canonicalize(workspace) else { return true };
    let is_inside = |path: &Path| fs::canonicalize(path).is_ok_and(|real| real.starts_with(&workspace));
    let is_own_link = |step: &Path| {
        let is_link = step.is_symlink();
        let (holder, target) = (step.parent().unwrap_or(step), fs::read_link(step).unwrap_or_default());
        is_link && (is_inside(&holder.join(".")) || passes_through(&holder.join(target), &workspace))
    };
    is_inside(path) || path.ancestors().any(is_own_link)
}

fn read(file: File) -> io::Result<String> {
    if file.metadata()?.len() > MAX_SKILL_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_SKILL_BYTES >> 20)));
    }
    io::read_to_string(file.take(MAX_SKILL_BYTES))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn planted() -> (tempfile::TempDir, Shelf) {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        for file in ["work/a.b.md", "work/skills/a.b", "work/skills/c/SKILL.md", "own/d.md"] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), format!("\u{feff}{{{{ text }}}} of {file}\r\n")).unwrap();
        }
        for (link, target) in [("work/out", "own"), ("own/in.md", "work/a.b.md"), ("own/round", "work/out")] {
            symlink(at(target), at(link)).unwrap();
        }
        let shelf =
            Shelf { dir: at("work"), untrusted: None, suspect: Suspect::default(), has_program: true };
        (root, shelf)
    }

    #[test]
    fn the_first_form_that_exists_is_taken_as_it_is() {
        let (_root, shelf) = planted();
        let text = shelf.text(&["a.b", "c", "../own/d", "known"].map(Into::into)).unwrap();
        let bodies: Vec<_> = text.lines().filter(|line| !line.is_empty()).skip(1).step_by(2).collect();
        let files =
            ["work/a.b.md", "work/skills/c/SKILL.md", "own/d.md"].map(|it| format!("{{{{ text }}}} of {it}"));
        assert_eq!(bodies, [&files[0], &files[1], &files[2], "Use your own skill of this name."]);
    }

    #[test]
    fn a_missing_skill_is_an_error_unless_a_program_may_know_its_name() {
        let (_root, shelf) = planted();
        assert!(shelf.section("e.md").unwrap_err().contains("work/skills/e.md/SKILL.md"));
        assert!(Shelf { has_program: false, ..shelf }.section("known").unwrap_err().contains("not found"));
    }

    #[test]
    fn an_untrusted_workspace_neither_holds_nor_chooses_a_skill() {
        let (_root, shelf) = planted();
        let shelf = Shelf { untrusted: Some(shelf.dir.clone()), ..shelf };
        for name in ["c", "out/d", "../own/in", "../own/round/d"] {
            assert!(shelf.section(name).unwrap_err().contains("`workspace.trust"), "{name}");
        }
        assert!(shelf.section("../own/d").is_ok());
    }
}
