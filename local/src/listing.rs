//! Lists and watches objects, among them the Units and Pipelines that show parts of runs.

use std::io;
use std::sync::Arc;

use agentflow_console::streaming::Sink;
use agentflow_console::{Seen, Selector};
use agentflow_controllers::{Piece, Units};
use agentflow_crds::{Kind, Resource};
use agentflow_hub::Runs;
use tokio::sync::broadcast::error::RecvError;

use crate::store::{FileStore, Touch};

/// Every method blocks.
pub(crate) struct Listing<'a> {
    pub(crate) store: &'a FileStore,
    pub(crate) runs: &'a Arc<Runs>,
    pub(crate) selector: &'a Selector,
}

impl Listing<'_> {
    pub(crate) fn write(&self, sink: &mut Sink) -> io::Result<()> {
        let mut touches = self.store.touches();
        self.write_all(sink)?;
        sink.line(&Seen::Listed)?;
        if !self.selector.watch {
            return Ok(());
        }
        loop {
            match sink.wait(touches.recv())? {
                Ok(Touch::Changed(key)) if key.kind == self.selector.kind => {
                    self.store
                        .entry(&key)
                        .map_or(Ok(()), |entry| self.write_one(entry.with_status(), sink))?;
                }
                Ok(Touch::Removed(object)) if self.selector.matches(&object) => {
                    sink.line(&Seen::Deleted(Arc::unwrap_or_clone(object)))?;
                }
                Ok(Touch::Units(units, changed)) if self.shows_parts_of(units.owner.kind()) => {
                    self.write_pieces(&units, units.pieces(changed.iter().copied()), sink)?;
                }
                Ok(_) => {}
                Err(RecvError::Lagged(_)) => {
                    touches = touches.resubscribe();
                    self.write_all(sink)?;
                }
                Err(RecvError::Closed) => return Ok(()),
            }
        }
    }

    fn write_all(&self, sink: &mut Sink) -> io::Result<()> {
        for entry in self.store.entries().iter().filter(|entry| self.selector.matches(&entry.object())) {
            sink.line(&Seen::Object(entry.with_status()))?;
        }
        for units in self.runs_with_units() {
            match &self.selector.name {
                Some(name) => {
                    self.write_pieces(&units, units.piece(self.selector.kind, name).into_iter(), sink)?;
                }
                None => self.write_pieces(&units, units.pieces(units.run.graph.nodes()), sink)?,
            }
        }
        Ok(())
    }

    /// The runs that may hold selected objects. A run that cannot be read has none; its owner says why.
    pub(crate) fn runs_with_units(&self) -> impl Iterator<Item = Units> {
        let owners = self.store.entries().into_iter().filter_map(|entry| {
            let (owner, selector) = (entry.object(), self.selector);
            let key = owner.key();
            let possible = self.shows_parts_of(key.kind)
                && selector.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
                && selector.name.as_ref().is_none_or(|name| name.starts_with(&Units::name_part(&key.name)))
                && selector
                    .labels
                    .iter()
                    .all(|(label, value)| label != Units::owner_label(key.kind) || *value == key.name);
            let run = entry.standing.borrow().status.run.as_ref().filter(|_| possible)?.parse().ok()?;
            let runs = if owner.trigger().is_some() { self.runs.kept(&run) } else { vec![run] };
            Some(runs.into_iter().map(move |run| (owner.clone(), run)))
        });
        owners.flatten().filter_map(|(owner, run)| Some(Units { owner, run: self.runs.open(&run).ok()? }))
    }

    fn shows_parts_of(&self, owner: Kind) -> bool {
        !self.selector.without_parts
            && matches!(
                (self.selector.kind, owner),
                (Kind::Unit, Kind::Pipeline) | (Kind::Unit | Kind::Pipeline, Kind::Agentiflow)
            )
    }

    fn write_pieces(
        &self,
        units: &Units,
        pieces: impl Iterator<Item = Piece>,
        sink: &mut Sink,
    ) -> io::Result<()> {
        for piece in pieces.filter(|piece| piece.place().0 == self.selector.kind) {
            units.object(piece)?.map_or(Ok(()), |object| self.write_one(object, sink))?;
        }
        Ok(())
    }

    fn write_one(&self, object: Resource, sink: &mut Sink) -> io::Result<()> {
        if self.selector.matches(&object) { sink.line(&Seen::Object(object)) } else { Ok(()) }
    }
}
