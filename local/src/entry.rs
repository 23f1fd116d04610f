//! One object of the file store, and its file.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentflow_console::Standing;
use agentflow_crds::{Request, Resource, Status};
use agentflow_hub::durable;
use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) struct Entry {
    /// Without its status, which changes often while a spec can be large.
    object: Mutex<Arc<Resource>>,
    pub(crate) standing: watch::Sender<Standing>,
    saved_status: Mutex<Status>,
    pub(crate) path: PathBuf,
}

impl Entry {
    pub(crate) fn new(mut object: Resource, path: PathBuf) -> Self {
        let status = object.status().cloned().unwrap_or_default();
        object.set_status(None);
        let standing = Standing { wanted: Request::of(&object).token(), status: status.clone() };
        Self {
            object: Mutex::new(Arc::new(object)),
            standing: watch::Sender::new(standing),
            saved_status: Mutex::new(status),
            path,
        }
    }

    pub(crate) fn object(&self) -> Arc<Resource> {
        self.object.lock().clone()
    }

    pub(crate) fn with_status(&self) -> Resource {
        self.show(&self.object())
    }

    fn show(&self, object: &Resource) -> Resource {
        let mut shown = object.clone();
        shown.set_status(Some(self.standing.borrow().status.clone()));
        shown
    }

    /// Whether its controller has work to do.
    pub(crate) fn is_busy(&self) -> bool {
        let object = self.object();
        object.kind().runs()
            && (!self.standing.borrow().is_settled() || object.meta().deletion_timestamp.is_some())
    }

    /// Whether that or anything else would stop without a host.
    pub(crate) fn needs_host(&self) -> bool {
        self.is_busy() || self.standing.borrow().status.is_posting() || self.object().trigger().is_some()
    }

    pub(crate) fn replace(&self, object: Resource) {
        *self.object.lock() = Arc::new(object);
    }

    /// Counts can be had from the journal again, so they alone are not worth a write. Spend must never read low.
    pub(crate) fn is_worth_saving(&self, status: &Status) -> bool {
        let saved = self.saved_status.lock();
        !saved.has_same_state(status) || saved.spend != status.spend
    }

    pub(crate) fn save(&self, object: &Resource) -> io::Result<()> {
        let shown = self.show(object);
        durable::write_json(&self.path, &shown)?;
        *self.saved_status.lock() = shown.status().cloned().unwrap_or_default();
        Ok(())
    }
}
