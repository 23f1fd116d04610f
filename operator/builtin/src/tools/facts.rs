//! What the hub is told of a workspace that it cannot see. All of it blocks.

use std::collections::BTreeSet;
use std::io::{self, Seek};
use std::path::Path;

use agentflow_link::digest;
use agentflow_link::fleet::{Anchor, FileFact, Question, Survey, misquoted};

use super::read::Lines;
use super::walk::Walk;
use super::workspace::Place;
use super::{Reads, Workspace};

const ANCHORED_BYTES: usize = 64 << 10;
const QUOTED_BYTES: usize = 4 << 20;

impl Workspace {
    /// The files that its scope holds. The error is for people.
    pub fn survey(&self) -> Result<Survey, String> {
        let (mut files, mut survey) = (BTreeSet::new(), Survey::default());
        let mut empty = BTreeSet::new();
        for root in self.scope().paths() {
            let start =
                self.locate(root).map_err(|error| format!("cannot read {}: {error}", root.display()))?;
            for found in Walk::new(&start) {
                let (place, checked) = match found {
                    Ok(place) if !self.scope().counts(&place.real_path()) => continue,
                    Ok(place) => (place.clone(), check_text(&place)),
                    Err((dir, error)) => (dir, Err(error)),
                };
                let name = place.path.to_string_lossy().into_owned();
                match checked {
                    Ok(()) => {
                        empty.extend(is_empty(&place).then(|| name.clone()));
                        files.insert(name);
                    }
                    Err(error) => _ = survey.unreadable.insert(name, error.to_string()),
                }
            }
        }
        Ok(Survey { files: files.into_iter().collect(), empty: Some(empty), ..survey })
    }

    /// Up to `most` regular files of its scope, be they text or not. The error is for people.
    pub fn files(&self, most: usize) -> Result<Vec<String>, String> {
        let trouble = |place: &Path, error| format!("cannot list `{}`: {error}", place.display());
        let start = self.locate(".").map_err(|error| trouble(Path::new("."), error))?;
        let file = |found: Result<Place<'_>, (Place<'_>, io::Error)>| match found {
            Ok(place) if !self.scope().counts(&place.real_path()) => None,
            Ok(place) => match name(&place) {
                Ok(name) => check_file(&place).is_ok().then(|| Ok(name.into())),
                Err(error) => Some(Err(trouble(&place.path, error))),
            },
            Err((dir, error)) => Some(Err(trouble(&dir.path, error))),
        };
        Walk::new(&start).filter_map(file).take(most).collect()
    }

    /// Whether it is certain that nothing is at `path`.
    pub fn lacks(&self, path: &str) -> bool {
        self.locate(path).is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        })
    }

    /// Whether the file at a relative `path` is among those to review, be it there or not.
    pub fn counts(&self, path: &Path) -> bool {
        self.unresolved(path).is_ok() && self.scope().counts(&self.real_path().join(path))
    }

    /// Why the file at a relative `path` cannot be handed to anyone.
    pub fn vet(&self, path: &Path, wants_text: bool) -> io::Result<()> {
        let place = self.unresolved(path)?;
        if wants_text { check_text(&place) } else { check_file(&place) }
    }

    /// The answer to `question` for the agent that has had these `reads`, and the file, open at its start.
    pub fn fact(&self, question: &Question, reads: &Reads) -> io::Result<(FileFact, std::fs::File)> {
        let place = self.locate(&question.path)?;
        let (path, mut file) = (place.real_path(), place.open()?);
        let (lines, first_unread) = reads.first_unread(&path, Lines::new(place.open()?))?;
        let fact = FileFact {
            path: name(&place)?.into(),
            is_under_root: self.scope().is_under_root(&path),
            lines,
            first_unread,
            bytes: file.metadata()?.len(),
            sha256: question.store.then(|| digest(&mut file)).transpose()?,
            anchor: question
                .lines
                .map(|lines| Anchor::of(text(&place, ANCHORED_BYTES)?, lines))
                .transpose()?,
            misquoted: misquoted(text(&place, QUOTED_BYTES)?, &question.quoted)?,
        };
        file.rewind()?;
        Ok((fact, file.into_std()))
    }
}

fn name<'a>(place: &'a Place<'_>) -> io::Result<&'a str> {
    place.path.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8"))
}

fn check_file(place: &Place<'_>) -> io::Result<()> {
    name(place)?;
    match place.root().symlink_metadata(&place.path)? {
        it if it.is_symlink() => Err(io::Error::other("it is a symlink")),
        it if it.is_dir() => Err(io::Error::other("it is a repository of its own")),
        _ => Ok(()),
    }
}

/// Up to `max_bytes` of each line.
fn text(place: &Place<'_>, max_bytes: usize) -> io::Result<impl Iterator<Item = io::Result<String>> + use<>> {
    let mut file = Lines::new(place.open()?);
    let text = |(line, _): (&[u8], bool)| String::from_utf8_lossy(line).into_owned();
    Ok(std::iter::from_fn(move || file.next(max_bytes).map(|it| it.map(text)).transpose()))
}

fn is_empty(place: &Place<'_>) -> bool {
    place.root().metadata(&place.path).is_ok_and(|it| it.len() == 0)
}

fn check_text(place: &Place<'_>) -> io::Result<()> {
    check_file(place)?;
    Lines::of(place)?.map(drop).ok_or_else(|| io::Error::other("it is a binary file"))
}
