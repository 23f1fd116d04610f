//! The `Store` on files: one for each applied object. A Pipeline's Units are read from its journal instead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fs, io};

use agentflow_console::streaming::bad_input;
use agentflow_console::{Applied, Standing};
use agentflow_controllers::{Change, Store, Units, blocking};
use agentflow_crds::flow::Catalog;
use agentflow_crds::{Control, Key, Request, Resource, Status, Time};
use agentflow_hub::durable::{self, At};
use agentflow_plan::NodeIx;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};

use crate::Home;
use crate::caller::Caller;
use crate::entry::Entry;
use crate::merge::merge;

#[derive(Clone)]
pub(crate) struct FileStore(Arc<Inner>);

struct Inner {
    home: Home,
    entries: Mutex<BTreeMap<Key, Arc<Entry>>>,
    /// Held across each change, so that files change in the same order as entries, and readers never wait for the disk.
    disk: Mutex<()>,
    changes: mpsc::UnboundedSender<Change>,
    unclaimed_changes: Mutex<Option<mpsc::UnboundedReceiver<Change>>>,
    touches: broadcast::Sender<Touch>,
}

/// What a watcher should look at again.
#[derive(Clone)]
pub(crate) enum Touch {
    Changed(Key),
    Removed(Arc<Resource>),
    Units(Units, Arc<[NodeIx]>),
}

/// The methods that change something block.
impl FileStore {
    pub(crate) fn open(home: Home) -> io::Result<Self> {
        let (changes, receiver) = mpsc::unbounded_channel();
        let mut entries = BTreeMap::new();
        if !home.callers().exists() {
            [home.resources(), home.callers(), home.path().into()]
                .iter()
                .try_for_each(|dir| durable::create_dir(dir).and_then(|()| durable::sync(dir)))?;
        }
        for file in fs::read_dir(home.resources()).at(&home.resources())? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                let object: Resource = durable::read_json(&path)?;
                if object.kind().runs() {
                    _ = changes.send(Change::Object(Arc::new(object.clone())));
                }
                entries.insert(object.key(), Arc::new(Entry::new(object, path)));
            }
        }
        let busy: Vec<_> =
            entries.values().filter(|entry| entry.is_busy()).map(|entry| entry.object()).collect();
        Caller::remove(&home, |uid| !busy.iter().any(|object| object.uid() == uid))?;
        Caller::remove_standing(&home, |uid| !entries.values().any(|entry| entry.object().uid() == uid));
        Ok(Self(Arc::new(Inner {
            home,
            entries: Mutex::new(entries),
            disk: Mutex::new(()),
            changes,
            unclaimed_changes: Mutex::new(Some(receiver)),
            touches: broadcast::Sender::new(256),
        })))
    }

    pub(crate) fn entry(&self, key: &Key) -> Option<Arc<Entry>> {
        self.0.entries.lock().get(key).cloned()
    }

    /// The Secret or ConfigMap that `owner` means by `key`: its own, or else the namespace's.
    pub(crate) fn referenced(&self, owner: &Key, key: &Key) -> Option<Arc<Resource>> {
        self.entry(&key.private_to(owner)).or_else(|| self.entry(key)).map(|entry| entry.object())
    }

    pub(crate) fn existing(&self, key: &Key) -> io::Result<Arc<Entry>> {
        self.entry(key).ok_or_else(|| bad_input(format!("{key} not found")))
    }

    pub(crate) fn entries(&self) -> Vec<Arc<Entry>> {
        self.0.entries.lock().values().cloned().collect()
    }

    pub(crate) fn touches(&self) -> broadcast::Receiver<Touch> {
        self.0.touches.subscribe()
    }

    pub(crate) fn tell(&self, change: Change) {
        _ = self.0.changes.send(change);
    }

    /// Waits for the change in hand, and allows no other.
    pub(crate) fn close(&self) {
        std::mem::forget(self.0.disk.lock());
    }

    /// Changes nothing when one of the objects is refused.
    pub(crate) fn apply(&self, objects: Vec<Resource>, caller: &Caller) -> io::Result<Vec<Applied>> {
        let _disk = self.0.disk.lock();
        let merged = objects.into_iter().map(|object| match self.entry(&object.key()) {
            Some(entry) => merge(&entry.object(), object).map(|merged| (Some(entry), merged)),
            None => Ok((None, object)),
        });
        let apply = |(entry, object): (Option<Arc<Entry>>, Resource)| match entry {
            Some(entry) if *entry.object() == object => Ok(Applied::Unchanged),
            Some(entry) => self.update(&entry, object, Some(caller)).map(|()| Applied::Configured),
            None => self.create(object, caller).map(|()| Applied::Created),
        };
        merged.collect::<io::Result<Vec<_>>>()?.into_iter().map(apply).collect()
    }

    /// `caller` becomes the environment of the run that this asks for, if it asks for one.
    pub(crate) fn steer(
        &self,
        key: &Key,
        control: Control,
        value: &str,
        caller: Option<&Caller>,
    ) -> io::Result<()> {
        self.annotate(key, control.annotation(), Some(value), caller)
    }

    /// Sets or removes one annotation.
    pub(crate) fn annotate(
        &self,
        key: &Key,
        name: &str,
        value: Option<&str>,
        caller: Option<&Caller>,
    ) -> io::Result<()> {
        let _disk = self.0.disk.lock();
        let entry = self.existing(key)?;
        let mut object = Resource::clone(&entry.object());
        let annotations = &mut object.meta_mut().annotations;
        match value {
            Some(value) => annotations.get_or_insert_default().insert(name.into(), value.into()),
            None => annotations.as_mut().and_then(|all| all.remove(name)),
        };
        // So that applying the same file again changes nothing.
        annotations.take_if(|all| all.is_empty());
        self.update(&entry, object, caller)
    }

    /// An object that runs stays until its controller lets it go.
    pub(crate) fn delete(&self, key: &Key) -> io::Result<()> {
        let _disk = self.0.disk.lock();
        let Some(entry) = self.entry(key) else { return Ok(()) };
        if !key.kind.runs() {
            return self.remove(&entry);
        }
        let mut object = Resource::clone(&entry.object());
        object.meta_mut().deletion_timestamp.get_or_insert_with(now);
        // Deleting is how a full disk is freed, so it goes ahead even if the mark cannot be saved.
        entry.save(&object).or_else(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Ok(()),
            _ => Err(error),
        })?;
        entry.replace(object);
        self.announce(entry.object());
        Ok(())
    }

    fn create(&self, mut object: Resource, caller: &Caller) -> io::Result<()> {
        let (key, uid) = (object.key(), uuid::Uuid::new_v4().to_string());
        let readable: String = key.to_string().replace('/', ".").chars().take(100).collect();
        let path = self.0.home.resources().join(format!("{readable}.{uid}.json"));
        let meta = object.meta_mut();
        (meta.uid, meta.creation_timestamp, meta.generation) =
            (Some(uid.clone()), Some(now()), key.kind.runs().then_some(1));
        let entry = Arc::new(Entry::new(object, path));
        if entry.object().trigger().is_some() {
            caller.save_standing(&self.0.home, &uid)?;
        } else if key.kind.runs() {
            caller.save(&self.0.home, &uid, &Request::from_token(&entry.standing.borrow().wanted))?;
        }
        entry.save(&entry.object())?;
        self.0.entries.lock().insert(key, entry.clone());
        self.announce(entry.object());
        Ok(())
    }

    fn update(&self, entry: &Entry, object: Resource, caller: Option<&Caller>) -> io::Result<()> {
        let request = Request::of(&object);
        let wanted = request.token();
        let may_run = wanted != entry.standing.borrow().wanted || entry.object().trigger().is_some();
        match caller {
            Some(caller) if object.trigger().is_some() => caller.save_standing(&self.0.home, object.uid())?,
            Some(caller) if may_run => caller.save(&self.0.home, object.uid(), &request)?,
            _ => {}
        }
        entry.save(&object)?;
        entry.replace(object);
        entry.standing.send_modify(|standing| standing.wanted = wanted);
        self.announce(entry.object());
        Ok(())
    }

    fn announce(&self, object: Arc<Resource>) {
        _ = self.0.touches.send(Touch::Changed(object.key()));
        if object.kind().runs() {
            self.tell(Change::Object(object));
        }
    }

    fn remove(&self, entry: &Entry) -> io::Result<()> {
        let object = entry.object();
        Caller::remove(&self.0.home, |uid| uid == object.uid())?;
        for path in [&self.0.home.standing_caller(object.uid()), &entry.path] {
            durable::allow_missing(fs::remove_file(path)).at(path)?;
        }
        durable::sync(&self.0.home.resources())?;
        self.0.entries.lock().remove(&object.key());
        _ = self.0.touches.send(Touch::Removed(Arc::new(entry.with_status())));
        Ok(())
    }

    fn set_status(&self, key: &Key, uid: &str, status: Status) -> io::Result<()> {
        let _disk = self.0.disk.lock();
        let Some(entry) = self.entry(key).filter(|entry| entry.object().uid() == uid) else { return Ok(()) };
        let worth_saving = entry.is_worth_saving(&status);
        let standing = Standing { status, ..entry.standing.borrow().clone() };
        // A status from before a trigger was taken away does not answer the run that this asks for.
        if standing.is_settled() && standing.status.trigger.is_some() == entry.object().trigger().is_some() {
            Caller::remove(&self.0.home, |owner| owner == uid)?;
        }
        entry.standing.send_replace(standing);
        _ = self.0.touches.send(Touch::Changed(key.clone()));
        if worth_saving { entry.save(&entry.object()) } else { Ok(()) }
    }
}

fn now() -> Time {
    let now = jiff::Timestamp::now();
    Time(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now))
}

impl Store for FileStore {
    fn changes(&self) -> BoxStream<'static, Change> {
        let mut changes = self.0.unclaimed_changes.lock().take();
        stream::poll_fn(move |context| changes.as_mut().map_or(None.into(), |it| it.poll_recv(context)))
            .boxed()
    }

    async fn get(&self, owner: &Key, key: &Key) -> anyhow::Result<Option<Resource>> {
        if key.kind.runs() {
            return Ok(self.entry(key).map(|entry| entry.with_status()));
        }
        Ok(self.referenced(owner, key).map(Arc::unwrap_or_clone))
    }

    async fn catalog(&self, owner: &Key) -> anyhow::Result<Catalog> {
        let objects = self.entries().into_iter().map(|entry| entry.object());
        let mut objects: Vec<_> =
            objects.filter(|it| Catalog::takes(it) && it.key().namespace == owner.namespace).collect();
        let private = objects.iter().filter_map(|object| {
            let name = object.key().public_name(owner)?;
            let mut own = Resource::clone(object);
            (own.meta_mut().name, own.meta_mut().annotations) = (Some(name), None);
            Some(Arc::new(own))
        });
        objects.extend(private.collect::<Vec<_>>());
        Ok(Catalog::of(objects.iter().map(AsRef::as_ref)))
    }

    async fn write_status(&self, key: &Key, uid: &str, status: &Status) -> anyhow::Result<()> {
        let (this, key, uid, status) = (self.clone(), key.clone(), uid.to_owned(), status.clone());
        Ok(agentflow_controllers::briefly(move || this.set_status(&key, &uid, status)).await?)
    }

    fn show_units(&self, units: &Units, changed: Vec<NodeIx>) {
        if !changed.is_empty() && self.0.touches.receiver_count() > 0 {
            _ = self.0.touches.send(Touch::Units(units.clone(), changed.into()));
        }
    }

    /// They are views of its journal, and go with that.
    fn drop_units(&self, _: &Resource, _: &agentflow_hub::RunId) {}

    async fn release(&self, object: &Resource, leftovers: Option<&str>) -> anyhow::Result<()> {
        if let Some(leftovers) = leftovers {
            tracing::warn!(object = %object.key(), "{leftovers}");
        }
        let (this, key, uid) = (self.clone(), object.key(), object.uid().to_owned());
        let release = move || {
            // A repeated deletion may come after a new object has taken the name.
            let Some(entry) = this.entry(&key).filter(|entry| entry.object().uid() == uid) else {
                return Ok(());
            };
            let private = this.entries().into_iter().map(|entry| entry.object());
            for object in private.filter(|it| !it.starts_run() && it.key().public_name(&key).is_some()) {
                this.delete(&object.key())?;
            }
            let _disk = this.0.disk.lock();
            this.remove(&entry)
        };
        Ok(blocking(release).await?)
    }
}
