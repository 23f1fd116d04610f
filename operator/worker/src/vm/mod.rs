//! The `cloud_hypervisor` target: a guest in a virtual machine, whose stream is a vsock connection.

#[cfg(false)]
#[path = "boot/main.rs"]
mod boot; // Only for rustfmt: `build.rs` builds it.
mod context;
mod device_plugin;
mod host;
mod image;
mod init;
mod initramfs;
mod layout;
mod machine;
mod memory;
mod modules;
mod plan;
mod program;
mod protocol;
mod set_id;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{NetworkMode, Reason};
use agentflow_link::{Outcome, Stream, Urgency};
use bytes::Bytes;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub use self::device_plugin::offer_kvm;
pub use self::host::has_network_device;
pub use self::image::Conversion;
pub use self::init::{become_vm_user, run_vm_guest, run_vm_init};
use self::machine::Machine;
use self::plan::Plan;
pub(crate) use self::plan::{cpus, memory_mib};
use crate::attempt::{Attempt, Exit};
use crate::guest::{Inside, relay, shared_program};
use crate::local;

type Cancelled = watch::Receiver<Option<Urgency>>;

/// How long after one end of a machine has gone the other is waited for, since it may tell more.
const ECHO: Duration = Duration::from_secs(5);

/// Only the console tells whether the guest's kernel did that, for want of memory.
const KILLED: i32 = 137;

/// How a machine failed, as opposed to the node in it.
struct Breakdown(Reason, String);

/// The error says why the attempt did not start.
pub(crate) async fn run(attempt: &Attempt, prompt: Bytes, cancelled: Cancelled) -> Result<Outcome, String> {
    let whole = &attempt.launch.task.target;
    let deadline = Instant::now() + Duration::from_secs(attempt.launch.task.timeout_seconds.into());
    let target = whole.non_local.as_deref().cloned().unwrap_or_default();
    let attempt = &with_nss_wrapper(attempt, target.custom_nss_wrapper());
    let workspace = attempt.workspace_share(&target)?;
    let inside = Inside {
        workspace: workspace.target.to_string_lossy().into(),
        is_connected: whole.network_mode() != Some(NetworkMode::None),
    };
    let logs =
        attempt.scratch.join(format!("{}.{}.machine", attempt.launch.id.node, attempt.launch.id.attempt));
    let private = local::create_private_dir(&logs).and_then(|()| machine::private_dir(&attempt.scratch));
    let private =
        private.map_err(|error| format!("cannot write in {}: {error}", attempt.scratch.display()))?;
    let (runtime, own) = (private.path().join("runtime"), shared_program(&attempt.scratch).await?);
    let memory = memory::in_huge_pages(memory_mib(&target));
    let plan =
        Plan::new(&target, &host::find(attempt, &target, &workspace, [&runtime, &own], memory.as_ref())?)?;
    let _tap = whole.network_policy().map(host::claim_tap).transpose()?;

    let (mut machine, stop) = (Machine::default(), watch::Sender::new(*cancelled.borrow()));
    let work = async {
        let Some(stream) =
            boot(machine.boot(&plan, memory, attempt, &logs), plan.boot_timeout, stop.subscribe()).await?
        else {
            return Ok((attempt.ended_from_outside(Exit::Cancelled), Duration::ZERO));
        };
        let outcome = follow(&mut machine, relay(attempt, stream, &inside, prompt, stop.subscribe())).await?;
        Ok((outcome, plan.shutdown_timeout))
    };
    let ended = tokio::select! {
        ended = work => ended,
        never = stop_in_time(cancelled.clone(), deadline, &stop) => match never {},
    };
    let is_late = stop.borrow().is_some() && cancelled.borrow().is_none();
    let mut urgency = cancelled.clone();
    let at_once = async move { urgency.wait_for(|it| *it == Some(Urgency::Now)).await.is_ok() };
    machine.stop(ended.as_ref().map_or(Duration::ZERO, |it| it.1), plan.shutdown_timeout, at_once).await;
    _ = tokio::task::spawn_blocking(move || drop(private)).await;
    let (outcome, is_suspect) = match ended {
        Ok((outcome, patience)) if is_late => (timed_out(attempt, outcome), patience.is_zero()),
        Ok((outcome, _)) => (outcome, false),
        Err(Breakdown(reason, why)) => {
            let cause = program::cause(&logs).map(|line| format!(" ({line})")).unwrap_or_default();
            (Outcome::failed(reason, format!("{why}{cause}; its logs are in the node's stderr")), true)
        }
    };
    // The machine's logs go with the worker, and the node's stderr stays with the run.
    if is_suspect || outcome.exit_code == Some(KILLED) {
        _ = attempt.transcript.keep(Stream::Stderr, program::last_words(&logs).as_bytes());
    }
    Ok(outcome)
}

/// Only the node's programs preload it. The guest has a C library of its own, which may not suit it.
fn with_nss_wrapper(attempt: &Attempt, library: Option<&str>) -> Attempt {
    let mut attempt = attempt.clone();
    let Some(library) = library else { return attempt };
    let others = local::node_environment(&attempt).remove("LD_PRELOAD");
    let env = &mut Arc::make_mut(&mut attempt.launch.task).env;
    env.insert(
        "LD_PRELOAD".into(),
        others.map_or(library.into(), |it| format!("{library}:{}", it.display())),
    );
    for (name, table) in [("NSS_WRAPPER_PASSWD", "/etc/passwd"), ("NSS_WRAPPER_GROUP", "/etc/group")] {
        env.entry(name.into()).or_insert_with(|| table.into());
    }
    attempt
}

/// `None` when it was stopped first.
async fn boot(
    booting: impl Future<Output = io::Result<UnixStream>>,
    limit: Duration,
    mut stop: Cancelled,
) -> Result<Option<UnixStream>, Breakdown> {
    let why = tokio::select! {
        biased;
        _ = stop.wait_for(Option::is_some) => return Ok(None),
        booted = booting => match booted {
            Ok(stream) => return Ok(Some(stream)),
            Err(error) => error.to_string(),
        },
        () = sleep(limit) => format!("`bootTimeoutSeconds` ({}) passed", limit.as_secs()),
    };
    Err(Breakdown(Reason::LaunchFailed, format!("the VM did not come up: {why}")))
}

/// A guest can bring its own machine down, so that is a failure like any other of the node's.
async fn follow(
    machine: &mut Machine,
    relay: impl Future<Output = io::Result<Outcome>>,
) -> Result<Outcome, Breakdown> {
    let why = tokio::select! {
        biased;
        outcome = relay => match outcome {
            Ok(outcome) => return Ok(outcome),
            Err(error) => timeout(ECHO * 2, machine.ended()).await.unwrap_or_else(|_| error.to_string()),
        },
        how = machine.ended() => how,
    };
    Err(Breakdown(Reason::ExitCode, format!("the VM was lost: {why}")))
}

/// Passes cancellations on, and adds one at the node's deadline, of which the guest does not know.
async fn stop_in_time(
    mut cancelled: Cancelled,
    deadline: Instant,
    stop: &watch::Sender<Option<Urgency>>,
) -> Infallible {
    loop {
        let urgency = tokio::select! {
            Ok(()) = cancelled.changed() => *cancelled.borrow(),
            () = sleep_until(deadline), if stop.borrow().is_none() => Some(Urgency::Graceful),
            else => return std::future::pending().await,
        };
        stop.send_modify(|asked| *asked = urgency.max(*asked));
    }
}

fn timed_out(attempt: &Attempt, outcome: Outcome) -> Outcome {
    if outcome.failure.as_ref().is_none_or(|it| it.reason != Reason::Stopped) {
        return outcome;
    }
    let Outcome { exit_code, failure, .. } = attempt.ended_from_outside(Exit::TimedOut);
    Outcome { exit_code, failure, ..outcome }
}
