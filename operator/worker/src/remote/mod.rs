//! Targets on other machines. One wire leads to this program there, and each attempt is a guest on a channel of it.

mod channels;
mod inside;
mod install;
mod machine;
pub(crate) mod ssh;
mod sync;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Agent, Reason, SyncMode};
use agentflow_link::{FILES_DIR, Failure, Outcome, Urgency, digest};
use bytes::Bytes;
use tokio::sync::watch;

use self::inside::Service;
pub use self::inside::{run_remote_keeper, run_remote_worker};
pub(crate) use self::machine::{Machine, Machines};
pub use self::ssh::probe_ssh;
use self::sync::{Choice, Source};
use crate::attempt::{Attempt, Exit};
use crate::copies::Site;
use crate::guest::{Inside, relay_to};
use crate::local::expand_home;
use crate::skills;

/// What a remote worker says first, before its scratch directory. The number rises when the channels change.
const GREETING: &str = "ready 1 ";

/// Runs an attempt on `machine`. Reaching that and sending files have a timeout of their own.
pub(crate) async fn run(
    attempt: &Attempt,
    prompt: Bytes,
    mut cancelled: watch::Receiver<Option<Urgency>>,
    machine: impl Future<Output = Result<Machine, Failure>>,
) -> Outcome {
    let limit = Duration::from_secs(attempt.launch.task.timeout_seconds.into());
    let prepare = async {
        let (model, inside) = (attempt.model().map_err(refused)?, inside(attempt)?);
        let prompt = skills::before(prompt, attempt).await.map_err(refused)?;
        let machine = machine.await?;
        let (theirs, prompt) = equip(attempt, &machine, &inside, prompt).await?;
        Ok((model, inside, machine, theirs, prompt))
    };
    let (model, inside, machine, theirs, prompt) = tokio::select! {
        biased;
        Ok(_) = cancelled.wait_for(Option::is_some) => return attempt.ended_from_outside(Exit::Cancelled),
        prepared = prepare => match prepared {
            Ok(prepared) => prepared,
            Err(failure) => return Outcome { failure: Some(failure), ..Outcome::default() },
        },
        () = tokio::time::sleep(limit) => {
            let mut outcome = attempt.ended_from_outside(Exit::TimedOut);
            outcome.failure.iter_mut().for_each(|it| it.message += ", while reaching its machine or sending files");
            return outcome;
        }
    };
    let relayed = async {
        relay_to(model, &theirs, machine.open(Service::Attempt).await?, &inside, prompt, cancelled).await
    };
    let mut outcome = match relayed.await {
        Ok(outcome) => outcome,
        Err(error) => Outcome { failure: Some(machine.loss(error).await), ..Outcome::default() },
    };
    if let Some(failure) = outcome.failure.as_mut().filter(|it| it.reason == Reason::LaunchFailed) {
        failure.message = format!("on {}: {}", machine.name(), failure.message);
    }
    outcome
}

fn inside(attempt: &Attempt) -> Result<Inside, Failure> {
    let dir = attempt
        .launch
        .task
        .target
        .remote_workdir()
        .map_or_else(|| std::path::absolute(attempt.pipeline_dir()), Ok);
    let dir = dir.map_err(|error| refused(format!("cannot tell the working directory: {error}")))?;
    Ok(Inside { workspace: dir.to_string_lossy().into(), is_connected: true })
}

/// Sends the files that the attempt needs, and returns it and its prompt as they are to be there.
async fn equip(
    attempt: &Attempt,
    machine: &Machine,
    inside: &Inside,
    prompt: Bytes,
) -> Result<(Attempt, Bytes), Failure> {
    let mut theirs = attempt.clone();
    // What a guest has written here may have been sent there.
    theirs.launch.trusted &= !attempt.launch.has_guests;
    Arc::make_mut(&mut theirs.launch.task).skills.clear();
    if attempt.launch.task.agent == Agent::Sync {
        let mode: SyncMode = String::from_utf8_lossy(&prompt).parse().map_err(refused)?;
        let tally = sync::send(machine, Source::workdir(attempt, mode), inside.workspace.clone()).await?;
        attempt.say(&format!("{} on {}: {tally}", inside.workspace, machine.name()));
        // Its output is no list of findings, whatever the defaults say.
        theirs.launch.member = None;
        return Ok((theirs, format!("SYNC_OK mode={mode}\n").into()));
    }
    if let Some(remote) = theirs.launch.remote.as_mut().filter(|_| attempt.launch.task.use_worktree) {
        let site =
            Site::of(attempt).map_err(|error| refused(format!("cannot make a private copy: {error}")))?;
        remote.prefix = site.prefix().to_string_lossy().into();
    }
    lend_login(&mut theirs, machine).await?;
    let remote = attempt.launch.remote.clone().unwrap_or_default();
    let named: Vec<_> = remote.files.iter().chain(&attempt.launch.resume).map(PathBuf::from).collect();
    if named.is_empty() {
        return Ok((theirs, prompt));
    }
    let (_alone, files_dir) = (machine.lent().lock().await, format!("{}/{FILES_DIR}", machine.scratch()));
    sync::send(
        machine,
        Source::new(attempt.files_dir.to_path_buf(), Choice::Named(named)),
        files_dir.clone(),
    )
    .await?;
    Ok((theirs, replaced(&prompt, &remote.files_dir, &files_dir)))
}

/// Does what `forwardCredentials` asks, for a program that runs on a login. One that is metered needs none.
async fn lend_login(theirs: &mut Attempt, machine: &Machine) -> Result<(), Failure> {
    let (agent, target) = (theirs.launch.task.agent, theirs.launch.task.target.non_local.as_deref());
    let is_wanted =
        theirs.launch.access.is_none() && target.is_some_and(|it| it.forward_credentials == Some(true));
    let Some(login) = agentflow_agents::login(agent).filter(|_| is_wanted) else { return Ok(()) };
    let dir = std::env::var_os(login.variable)
        .map_or_else(|| expand_home("~").join(login.usual_dir), PathBuf::from);
    let files: Vec<_> =
        login.files.iter().map(PathBuf::from).filter(|name| dir.join(name).exists()).collect();
    let token = login.token_variable.and_then(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    if files.is_empty() && token.is_none() {
        return Err(refused(format!("`forwardCredentials` finds no login of {agent} in {}", dir.display())));
    }
    let (mut lent, there) = (machine.lent().lock().await, format!("{}/login.{agent}", machine.scratch()));
    // Only once, since the program may renew it there.
    if !lent.contains(&agent) {
        sync::send(machine, Source::new(dir, Choice::Named(files)), there.clone()).await?;
        lent.insert(agent);
    }
    let env = &mut Arc::make_mut(&mut theirs.launch.task).env;
    for (name, value) in token.into_iter().chain([(login.variable.into(), there)]) {
        env.entry(name).or_insert(value);
    }
    Ok(())
}

fn replaced(text: &[u8], old: &str, new: &str) -> Bytes {
    let (mut result, mut copied) = (Vec::with_capacity(text.len()), 0);
    for found in memchr::memmem::find_iter(text, old).filter(|_| !old.is_empty()) {
        result.extend([&text[copied..found], new.as_bytes()].concat());
        copied = found + old.len();
    }
    result.extend(&text[copied..]);
    result.into()
}

/// Whether a path means itself in any quotes of any language.
fn is_plain(path: &str) -> bool {
    path.starts_with('/') && path.bytes().all(|it| it.is_ascii_alphanumeric() || b"/._-".contains(&it))
}

/// Another try may well succeed.
pub(crate) fn lost(message: impl Into<String>) -> Failure {
    Failure { reason: Reason::Lost, message: message.into() }
}

pub(crate) fn refused(message: impl Into<String>) -> Failure {
    Failure { reason: Reason::LaunchFailed, message: message.into() }
}
