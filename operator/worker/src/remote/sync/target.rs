//! The far side of a transfer. It writes through no symlink, and destroys nothing but what it wrote itself.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tokio::io::DuplexStream;

use super::ledger::Ledger;
use super::{
    Content, Entry, Error, Order, Peer, REPLACED_DIR, Reply, Tally, at, is_git_lock, is_in_git, out_of_turn,
};
use crate::local::expand_home;
use crate::remote::digest;

/// Serves one transfer, and blocks. `ledgers` is a private directory that outlasts the worker.
pub(crate) fn receive(channel: DuplexStream, ledgers: &Path) {
    let mut peer = Peer::new(channel);
    let reply = match take(&mut peer, ledgers) {
        Ok(tally) => Reply::Done(tally),
        Err(Error::Files(why)) => Reply::Failed(why),
        Err(Error::Wire(_)) => return,
    };
    _ = peer.say(reply, Bytes::new());
    // The near side reads only once it has sent all.
    while peer.hear().is_ok() {}
}

fn take(peer: &mut Peer<Order, Reply>, ledgers: &Path) -> Result<Tally, Error> {
    let Order::Begin { dir, is_workdir } = peer.hear()?.message else { return Err(out_of_turn()) };
    let mut entries = Vec::new();
    while let Order::Entry(entry) = peer.hear()?.message {
        entries.push(entry);
    }
    let dir = expand_home(&dir);
    let root = fs::create_dir_all(&dir).and_then(|()| dir.canonicalize()).map_err(at(&dir))?;
    let ledger = is_workdir.then(|| Ledger::open(ledgers, &root)).transpose().map_err(at(ledgers))?;
    let mut target = Target { root, ledger, aside: None, tally: Tally::default() };
    let applied = target.apply(peer, &entries);
    applied.and(target.save()).map(|()| target.tally)
}

struct Target {
    root: PathBuf,
    /// Absent where all is the worker's own, and transfers only add.
    ledger: Option<Ledger>,
    /// Where this transfer sets things aside.
    aside: Option<PathBuf>,
    tally: Tally,
}

impl Target {
    fn apply(&mut self, peer: &mut Peer<Order, Reply>, entries: &[Entry]) -> Result<(), Error> {
        let mut changed = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            let path = Path::new(&entry.path);
            let found = self.look(path).map_err(at(path))?;
            let is_same = |(content, mode): (Content, u32)| {
                content == entry.content && (mode == entry.mode || !matches!(content, Content::File(_)))
            };
            changed.extend((!found.is_some_and(is_same)).then_some((position, path, entry)));
        }
        let listed: HashSet<_> = entries.iter().map(|entry| Path::new(&entry.path)).collect();
        let strays = self.strays(&listed)?;
        self.spare_other_repositories(
            changed.iter().map(|it| it.1).chain(strays.iter().map(PathBuf::as_path)),
        )?;
        self.remove_unlisted(&listed)?;
        strays.iter().try_for_each(|path| self.make_room(path, None).map_err(at(path)))?;

        let (files, others): (Vec<_>, _) =
            changed.into_iter().partition(|it| matches!(it.2.content, Content::File(_)));
        others.iter().try_for_each(|(_, path, entry)| self.make(path, entry).map_err(at(path)))?;
        // Even after a crash, a repository that was begun here is known as ours.
        self.save()?;
        peer.say(Reply::Wanted(files.iter().map(|it| it.0).collect()), Bytes::new())?;
        files.into_iter().try_for_each(|(_, path, entry)| self.write(peer, path, entry.mode))
    }

    /// What is at `path`, and its mode. Nothing is, if the way there leads through a symlink.
    fn look(&self, path: &Path) -> io::Result<Option<(Content, u32)>> {
        let real = self.root.join(path);
        if !real.parent().is_some_and(|dir| dir.is_dir() && dir.canonicalize().is_ok_and(|it| it == dir)) {
            return Ok(None);
        }
        match real.symlink_metadata() {
            Ok(it) => Ok(Some((Content::of(&real, &it, |path| File::open(path))?, it.mode() & 0o777))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn wrote(&self, path: &Path, content: &Content) -> bool {
        self.ledger.as_ref().is_none_or(|ledger| ledger.written.get(path) == Some(content))
    }

    /// The files of each listed `.git` that are not listed. One such ref would hide ours, but objects do no harm.
    fn strays(&self, listed: &HashSet<&Path>) -> Result<Vec<PathBuf>, Error> {
        let is_objects =
            |dir: &Path| dir.ends_with("objects") && listed.contains(&*dir.with_file_name("HEAD"));
        let mut strays = Vec::new();
        for dir in listed.iter().filter(|dir| is_in_git(dir) && !dir.ancestors().any(is_objects)) {
            let real = self.root.join(dir);
            if real.is_dir() && real.canonicalize().is_ok_and(|it| it == real) {
                let paths =
                    fs::read_dir(&real).map_err(at(dir))?.flatten().map(|it| dir.join(it.file_name()));
                strays.extend(paths.filter(|path| !listed.contains(&**path) && !is_git_lock(path)));
            }
        }
        Ok(strays)
    }

    /// Mixing two repositories would ruin one, even with each file kept.
    fn spare_other_repositories<'a>(&self, touched: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
        let repositories: HashSet<_> =
            touched.flat_map(Path::ancestors).filter(|it| it.ends_with(".git")).collect();
        for path in repositories {
            if self.look(path).map_err(at(path))?.is_some_and(|(content, _)| !self.wrote(path, &content)) {
                return Err(Error::Files(format!(
                    "{} is a repository that no `sync` node has made; choose another `remoteWorkdir`, or remove it",
                    self.root.join(path).display()
                )));
            }
        }
        Ok(())
    }

    /// Removes what was written earlier and is no longer sent, unless it has been changed or filled since.
    fn remove_unlisted(&mut self, listed: &HashSet<&Path>) -> Result<(), Error> {
        let Some(ledger) = &mut self.ledger else { return Ok(()) };
        let gone: Vec<_> = ledger.written.extract_if(.., |path, _| !listed.contains(&**path)).collect();
        for (path, content) in gone.into_iter().rev() {
            match self.look(&path).map_err(at(&path))? {
                Some((Content::Dir, _)) if content == Content::Dir => {
                    _ = fs::remove_dir(self.root.join(&path));
                }
                Some((found, _)) if found == content => {
                    fs::remove_file(self.root.join(&path)).map_err(at(&path))?;
                    self.tally.removed += 1;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Clears `path`, but for a file that `coming` can simply be renamed over.
    fn make_room(&mut self, path: &Path, coming: Option<&Content>) -> io::Result<()> {
        let Some((found, _)) = self.look(path)? else { return Ok(()) };
        let real = self.root.join(path);
        // Git rewrites its index when it only reads.
        let is_spare = self.wrote(path, &found) || coming == Some(&found) || path.ends_with(".git/index");
        match found {
            Content::Dir if fs::remove_dir(&real).is_ok() => Ok(()),
            Content::File(_) | Content::Link(_) if is_spare && coming.is_some() => Ok(()),
            Content::File(_) | Content::Link(_) if is_spare => fs::remove_file(real),
            _ => self.set_aside(path),
        }
    }

    fn set_aside(&mut self, path: &Path) -> io::Result<()> {
        let dir = if let Some(dir) = &self.aside { dir.clone() } else { self.new_aside()? };
        let kept = dir.join(path);
        fs::create_dir_all(kept.parent().unwrap_or(&dir))?;
        fs::rename(self.root.join(path), kept)?;
        self.tally.set_aside.get_or_insert((0, dir.to_string_lossy().into())).0 += 1;
        self.aside = Some(dir);
        Ok(())
    }

    fn new_aside(&self) -> io::Result<PathBuf> {
        let all = self.root.join(REPLACED_DIR);
        DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
        _ = File::create_new(all.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n"));
        let mut unused =
            (1..=u32::MAX).map(|it| all.join(it.to_string())).filter(|it| it.symlink_metadata().is_err());
        unused.next().ok_or(ErrorKind::StorageFull.into())
    }

    /// A directory or a symlink.
    fn make(&mut self, path: &Path, entry: &Entry) -> io::Result<()> {
        self.make_room(path, None)?;
        match &entry.content {
            Content::Link(target) => symlink(target, self.root.join(path))?,
            _ => DirBuilder::new().mode(entry.mode | 0o700).create(self.root.join(path))?,
        }
        self.note(path, entry.content.clone());
        Ok(())
    }

    /// The file takes its name once it is whole.
    fn write(&mut self, peer: &mut Peer<Order, Reply>, path: &Path, mode: u32) -> Result<(), Error> {
        let real = self.root.join(path);
        let mut file =
            tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&self.root)).map_err(at(path))?;
        while let part = peer.hear()?.body
            && !part.is_empty()
        {
            file.as_file().write_all(&part).map_err(at(path))?;
        }
        let settle = || {
            let content = Content::File(file.rewind().and_then(|()| digest(file.as_file()))?);
            file.as_file().set_permissions(Permissions::from_mode(mode))?;
            self.make_room(path, Some(&content))?;
            file.persist(real)?;
            self.note(path, content);
            Ok(())
        };
        settle().map_err(at(path))
    }

    fn note(&mut self, path: &Path, content: Content) {
        self.tally.written += usize::from(content != Content::Dir);
        if let Some(ledger) = &mut self.ledger {
            ledger.written.insert(path.into(), content);
        }
    }

    fn save(&self) -> Result<(), Error> {
        let unsaved = |error| Error::Files(format!("cannot record what was written: {error}"));
        self.ledger.as_ref().map_or(Ok(()), Ledger::save).map_err(unsaved)
    }
}
