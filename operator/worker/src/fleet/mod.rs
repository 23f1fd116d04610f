//! What an attempt can do as a member of a fleet.

mod asks;
mod guest;
pub(crate) mod mcp;
mod reply;
mod request;
mod rounds;
mod sarif;
mod script;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentflow_builtin::tools::{Outcome, Reads, Scope, Workspace};
use agentflow_crds::flow::Root;
use agentflow_link::fleet::{
    Answer, Facts, FileFact, MAX_STORED_BYTES, Mail, Member, Question, Request, Survey,
};
use agentflow_link::{AttemptId, CHUNK_BYTES};
use bytes::Bytes;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::sync::Semaphore;

pub(crate) use self::asks::Asks;
pub(crate) use self::guest::Guest;
pub(crate) use self::rounds::{Carried, Visit};
use crate::attempt::Attempt;
use crate::local;

/// A hub that restarts may have lost the first parts of an upload.
const UPLOAD_TRIES: u32 = 3;

/// Hundreds of agents share these, so that they do not cost a thread each.
static THREADS: Semaphore = Semaphore::const_new(8);

/// One attempt's place in its fleet.
pub(crate) struct Seat {
    attempt: AttemptId,
    asks: Arc<Asks>,
    has_mail: bool,
    /// The working directory, which the scope and the paths of evidence are relative to.
    site: Arc<Workspace>,
    /// Where its tools run, which differs with a target's `cwd`.
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) reads: Arc<Reads>,
}

/// The files that `roots` hold in `dir`. The error is for people.
pub(crate) async fn survey(
    dir: String,
    roots: Vec<Root>,
    store: Option<Arc<Path>>,
) -> Result<Survey, String> {
    let survey = move || site(&local::expand_home(&dir), &roots, store.as_deref())?.survey();
    tokio::task::spawn_blocking(survey).await.map_err(|error| error.to_string())?
}

/// The files that match. It blocks, and the error is for people.
pub(crate) fn glob(
    asked: agentflow_link::changes::Glob,
    store: Option<&Path>,
) -> Result<Vec<String>, String> {
    let root = Root { path: Some(".".into()), include: Some(asked.patterns), ..Root::default() };
    let dir = local::expand_home(&asked.dir);
    // No node may have run in it yet.
    if !dir.exists() {
        return Ok(Vec::new());
    }
    site(&dir, &[root], store)?.files(asked.limit as usize + 1)
}

pub(crate) fn site(dir: &Path, roots: &[Root], store: Option<&Path>) -> Result<Workspace, String> {
    let workspace = open(&Path::new(".").join(dir), Path::new(""), store)?;
    let scope = Scope::of(&workspace, roots)?;
    Ok(workspace.within(scope))
}

fn open(dir: &Path, artifacts: &Path, store: Option<&Path>) -> Result<Workspace, String> {
    let hidden: Vec<PathBuf> = store.into_iter().map(Into::into).collect();
    std::path::absolute(dir)
        .and_then(|dir| Workspace::open(&dir, artifacts, &hidden))
        .map_err(|error| format!("cannot use {}: {error}", dir.display()))
}

impl Attempt {
    /// The node's directory, as the file tools reach it.
    pub(crate) fn files(&self) -> Result<Workspace, String> {
        let files = open(&local::working_dir(self)?, &self.files_dir, self.private_dir.as_deref())?;
        Ok(files.beside(self.guest_mounts().into_iter().chain(self.guest_home())))
    }

    /// The working directory, with the scope of the attempt's fleet.
    pub(crate) fn site(&self, member: &Member) -> Result<Workspace, String> {
        site(&self.site_dir(), &member.roots, self.private_dir.as_deref())
    }

    pub(crate) fn seat(&self) -> Result<Option<Seat>, String> {
        let Some(member) = &self.launch.member else { return Ok(None) };
        let (files, site) = (self.files()?, self.site(member)?);
        let workspace = Arc::new(files.within(site.scope().clone()));
        Ok(Some(Seat {
            attempt: self.launch.id.clone(),
            asks: self.asks.clone(),
            has_mail: member.has_mail,
            site: site.into(),
            reads: Reads::new(workspace.clone()).into(),
            workspace,
        }))
    }
}

impl Seat {
    /// Has the hub run a tool, and tells it what it needs to know of the workspace.
    pub(crate) async fn call(&self, name: &str, arguments: Value) -> Outcome {
        let (mut facts, mut answered) = (Facts::new(), Vec::new());
        loop {
            let request =
                Request::Tool { name: name.into(), arguments: arguments.clone(), facts: facts.clone() };
            let mut questions = match self.ask(request).await {
                Answer::Result { text, failed } => return if failed { Err(text) } else { Ok(text) },
                Answer::Look(questions) => questions,
                Answer::Mail(_) | Answer::Done => Vec::new(),
            };
            questions.retain(|question| !answered.contains(question));
            if questions.is_empty() {
                return Err("the call got no result".into());
            }
            // A file that is asked about twice keeps the fact that has its digest.
            questions.sort_by_key(|question| question.store);
            for question in questions {
                let fact = self.look(question.clone()).await.map_err(|error| error.to_string());
                facts.insert(question.path.clone(), fact);
                answered.push(question);
            }
        }
    }

    pub(crate) async fn mail(&self, since: u64) -> Mail {
        if self.has_mail
            && let Answer::Mail(mail) = self.ask(Request::Mail(since)).await
        {
            return mail;
        }
        Mail::default()
    }

    pub(crate) async fn seen(&self, through: u64) {
        self.ask(Request::Seen(through)).await;
    }

    async fn ask(&self, request: Request) -> Answer {
        self.asks.ask(&self.attempt, request, Bytes::new()).await
    }

    async fn look(&self, question: Question) -> io::Result<FileFact> {
        let (site, reads, thread) = (self.site.clone(), self.reads.clone(), THREADS.acquire().await);
        let (fact, file) = tokio::task::spawn_blocking(move || site.fact(&question, &reads)).await??;
        drop(thread);
        if let Some(sha256) = fact.sha256.as_ref().filter(|_| fact.bytes <= MAX_STORED_BYTES) {
            self.upload(file, fact.bytes, sha256).await?;
        }
        Ok(fact)
    }

    async fn upload(&self, file: File, bytes: u64, sha256: &str) -> io::Result<()> {
        let (mut file, mut offset, mut tries) = (tokio::fs::File::from_std(file), 0, 1);
        loop {
            let mut part =
                vec![0; usize::try_from(bytes - offset).unwrap_or(usize::MAX).min(4 * CHUNK_BYTES)];
            let end = offset + file.read_exact(&mut part).await? as u64;
            let request = Request::Upload { sha256: sha256.into(), offset, last: end == bytes };
            offset = match self.asks.ask(&self.attempt, request, part.into()).await {
                Answer::Result { text, failed: true } if tries == UPLOAD_TRIES => {
                    return Err(io::Error::other(text));
                }
                Answer::Result { failed: true, .. } => {
                    tries += 1;
                    file.rewind().await?
                }
                _ if end == bytes => return Ok(()),
                _ => end,
            };
        }
    }
}
