//! Carries a guest's model calls and fleet requests, as those of its attempt and of no other.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use agentflow_link::fleet::{Answer, Ask};
use agentflow_link::{AttemptId, Call, Frame, Reply, ToWorker};
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{AbortHandle, JoinSet};

use super::relay::Inward;
use crate::attempt::Attempt;
use crate::fleet::Asks;
use crate::model::Model;

/// What one guest may have under way, in MiB. Each request counts as one at least.
pub(super) const ROOM: usize = 128;

type Refusal = (StatusCode, &'static str);
const CUT_OFF: Refusal = (
    StatusCode::FORBIDDEN,
    "the network policy `none` reaches no model and no fleet; `gateway` reaches only those",
);
const CROWDED: Refusal = (StatusCode::TOO_MANY_REQUESTS, "this attempt has too many requests under way");

/// Dropping it hangs up on every call.
pub(super) struct Requests {
    attempt: AttemptId,
    model: Model,
    asks: Arc<Asks>,
    is_connected: bool,
    inward: Inward,
    room: Arc<Semaphore>,
    tasks: JoinSet<()>,
    open_calls: HashMap<u64, AbortHandle>,
}

impl Requests {
    pub(super) fn new(attempt: &Attempt, model: Model, is_connected: bool, inward: Inward) -> Self {
        Self {
            attempt: attempt.launch.id.clone(),
            model,
            asks: attempt.asks.clone(),
            is_connected,
            inward,
            room: Semaphore::new(ROOM).into(),
            tasks: JoinSet::new(),
            open_calls: HashMap::new(),
        }
    }

    pub(super) async fn call(&mut self, call: Call, body: Bytes) {
        let reply = Replier { number: call.number, inward: self.inward.clone() };
        let admitted = self.admit(&call, &body);
        let head = Request::builder().method(&*call.method).uri(call.path);
        let request =
            call.headers.iter().fold(head, |head, (name, value)| head.header(name, value)).body(body);
        match (admitted, request) {
            (Err(refusal), _) => _ = reply.refuse(refusal).await,
            (_, Err(_)) => _ = reply.refuse((StatusCode::BAD_REQUEST, "this is not an HTTP request")).await,
            (Ok(room), Ok(request)) => {
                let model = self.model.clone();
                let task = self.tasks.spawn(async move {
                    if reply.carry(&model, request).await.is_err() {
                        _ = reply.send(Reply::Cut, Bytes::new()).await;
                    }
                    drop(room);
                });
                self.open_calls.insert(call.number, task);
            }
        }
    }

    pub(super) fn hang_up(&mut self, number: u64) {
        if let Some(task) = self.open_calls.remove(&number) {
            task.abort();
        }
    }

    pub(super) async fn ask(&mut self, ask: Ask, body: Bytes) {
        match self.admit(&ask, &body) {
            Err((_, why)) => {
                let answer = Answer::Result { text: why.into(), failed: true };
                _ = self.inward.send(ToWorker::Answer(ask.number, answer).into()).await;
            }
            Ok(room) => {
                let (asks, attempt, inward) = (self.asks.clone(), self.attempt.clone(), self.inward.clone());
                self.tasks.spawn(async move {
                    let answer = asks.ask(&attempt, ask.request, body).await;
                    _ = inward.send(ToWorker::Answer(ask.number, answer).into()).await;
                    drop(room);
                });
            }
        }
    }

    fn admit(
        &mut self,
        message: &impl serde::Serialize,
        body: &[u8],
    ) -> Result<OwnedSemaphorePermit, Refusal> {
        while self.tasks.try_join_next().is_some() {}
        self.open_calls.retain(|_, task| !task.is_finished());
        if !self.is_connected {
            return Err(CUT_OFF);
        }
        // With the attempt's id in it, it must still fit the hub's frames, or the whole worker would be cut off.
        let bytes = serde_json::to_vec(message).map_or(0, |json| json.len()) + body.len();
        if bytes > agentflow_link::MAX_CALL_BYTES + (512 << 10) {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "the request is too large"));
        }
        let share = u32::try_from(1 + (bytes >> 20)).unwrap_or(u32::MAX);
        self.room.clone().try_acquire_many_owned(share).map_err(|_| CROWDED)
    }
}

struct Replier {
    number: u64,
    inward: Inward,
}

impl Replier {
    async fn send(&self, reply: Reply, body: Bytes) -> io::Result<()> {
        let frame = Frame { message: ToWorker::Reply(self.number, reply), body };
        self.inward.send(frame).await.map_err(io::Error::other)
    }

    async fn refuse(&self, (status, why): Refusal) -> io::Result<()> {
        let headers = vec![("content-type".into(), "application/json".into())];
        self.send(Reply::Head(status.as_u16(), headers), Bytes::new()).await?;
        self.send(Reply::Data, agentflow_link::error_body("invalid_request_error", why).into()).await?;
        self.send(Reply::End, Bytes::new()).await
    }

    async fn carry(&self, model: &Model, request: Request<Bytes>) -> io::Result<()> {
        let (head, mut body) = model.call(request).await?.into_parts();
        self.send(Reply::Head(head.status.as_u16(), crate::calls::pairs(&head.headers)), Bytes::new())
            .await?;
        while let Some(part) = body.next().await {
            self.send(Reply::Data, part?).await?;
        }
        self.send(Reply::End, Bytes::new()).await
    }
}
