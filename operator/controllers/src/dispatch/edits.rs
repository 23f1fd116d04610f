//! Sending the edits that a node starts from, and the scratchboard.

use agentflow_link::{AttemptId, Frame, ToWorker};
use agentflow_plan::NodeIx;

use super::Dispatcher;
use super::workers::Outgoing;

impl Dispatcher {
    /// The error is for people.
    pub(super) fn send_starting_patch(
        &mut self,
        worker: u32,
        node: NodeIx,
        id: &AttemptId,
    ) -> Result<(), String> {
        if self.run().graph.declared(node).settings.start_from.is_some() {
            let patch = self.run().starting_patch(node).map_err(|why| format!("startFrom: {why}"))?;
            // A damaged log fails this node, not the link.
            patch.reader().map_err(|error| error.to_string())?;
            self.outbox.push((worker, Outgoing::File(id.starting_patch(), patch)));
        }
        Ok(())
    }

    /// Gives each worker what it lacks of the scratchboard.
    pub(super) fn deliver_notes(&mut self) {
        let state = self.writer.run().state();
        let board = state.scratchboard.text().as_bytes();
        for link in self.links.values_mut().filter(|link| link.noted < board.len()) {
            let body = board[link.noted..].to_vec().into();
            link.downlink.send(Frame { message: ToWorker::Notes(link.noted as u64), body });
            link.noted = board.len();
        }
    }
}
