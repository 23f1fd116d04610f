//! The model that one attempt talks to: the hub's gateway, or a file of replies.

use std::io;
use std::sync::Arc;

use agentflow_link::AttemptId;
use agentflow_rehearsal::Script;
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};

use crate::attempt::Attempt;
use crate::calls::{Body, Calls};
use crate::turns::{Thinking, Turns};

#[derive(Clone)]
pub(crate) struct Model {
    attempt: AttemptId,
    source: Source,
    turns: Arc<Turns>,
}

#[derive(Clone)]
enum Source {
    Gateway(Arc<Calls>),
    Script(Arc<Script>),
}

impl Model {
    /// The error is a message for people.
    pub(crate) fn of(attempt: &Attempt) -> Result<Self, String> {
        let (launch, dir, gateway) = (&attempt.launch, attempt.pipeline_dir(), Self::gateway(attempt));
        let file = launch.task.provider.as_ref().and_then(|provider| provider.file.as_ref());
        let script = file
            .map(|file| Script::load_with(&dir.join(file), |path| attempt.suspect().open(path)))
            .transpose()?;
        Ok(Self { source: script.map_or(gateway.source, |it| Source::Script(it.into())), ..gateway })
    }

    /// The hub's, whatever the attempt's provider is.
    pub(crate) fn gateway(attempt: &Attempt) -> Self {
        let source = Source::Gateway(attempt.calls.clone());
        Self { attempt: attempt.launch.id.clone(), source, turns: attempt.turns.clone() }
    }

    /// See [`Turns::begin`].
    pub(crate) async fn begin(&self, is_turn: bool) -> Thinking {
        self.turns.begin(is_turn).await
    }

    /// A call that is a turn, unless it fails.
    pub(crate) async fn counted(&self, request: Request<Bytes>) -> io::Result<Response<Body>> {
        let response = self.call(request).await?;
        let mut counted = response.status().is_success().then(|| self.turns.clone());
        if let Some(turns) = &counted {
            turns.take();
        }
        let watch = move |part: &io::Result<Bytes>| {
            if let Some(turns) = counted.take_if(|_| part.is_err()) {
                turns.give_back();
            }
        };
        Ok(response.map(|body| body.inspect(watch).boxed()))
    }

    /// Waits for as long as the hub is away, or holds the call back.
    pub(crate) async fn call(&self, request: Request<Bytes>) -> io::Result<Response<Body>> {
        match &self.source {
            Source::Gateway(calls) => calls.make(&self.attempt, request).await,
            Source::Script(script) => {
                let response = script.answer(&self.attempt.node, &request);
                Ok(response.map(|body| futures::stream::iter([Ok(body)]).boxed()))
            }
        }
    }
}
