//! What only local mode has: `run`, the host, and paths on this machine.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agentflow_crds::flow::Catalog;
use agentflow_crds::{Control, Key, Rerun, Resource};
use agentflow_local::{Client, Home};
use anyhow::Result;
use futures::future::select_all;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{Detail, Local, Run};
use crate::exit::{Ended, refuse};
use crate::manifests::{self, Manifest};
use crate::terminal::{note, stdout};
use crate::verbs::{Verbs, fresh_token};
use crate::{block_on, operations, start_logging};

/// Leaves room for the suffix of a foreground run within a name's 63 characters.
const RUN_NAME_BYTES: usize = 56;
/// The annotation with the name that an object had before `run` renamed it.
const RUN_OF: &str = "agentflow.dev/run-of";

/// The name that an object has in its file.
pub(crate) fn written_name(object: &Resource) -> &str {
    object.meta().annotations.as_ref().and_then(|all| all.get(RUN_OF)).map_or(object.name(), String::as_str)
}

pub(crate) fn execute(command: Local, namespace: Option<String>) -> Result<Ended> {
    match command {
        Local::Verb(verb) => return block_on(async { verbs(namespace)?.execute(verb).await }),
        Local::Status(output) => block_on(status(output.detail))?,
        Local::Limits { file } => block_on(operations::limits(file.as_deref()))?,
        Local::Metrics { listen } => block_on(operations::metrics(listen))?,
        Local::Down => {
            let found = block_on(async { Ok(Client::new(Home::from_env()?).down().await?) })?;
            note(if found { "The host has stopped." } else { "No host is running." });
        }
        Local::Host { home } => {
            start_logging();
            // Whoever started the host reads its stdout, until the host listens.
            block_on(agentflow_local::run_host(home.into()))
                .inspect_err(|error| _ = write!(io::stdout(), "{error:#}"))?;
        }
        Local::Keeper { home, worker } => agentflow_local::run_keeper(&home.into(), &worker)?,
        Local::Worker { home, worker } => {
            start_logging();
            block_on(async { Ok(agentflow_local::run_worker(home.into(), &worker).await?) })?;
        }
    }
    Ok(Ended::Well)
}

fn verbs(namespace: Option<String>) -> Result<Verbs<Client>> {
    Verbs::new(Client::new(Home::from_env()?), "local", namespace, "default".into(), anchor)
}

/// Refuses what needs a cluster, and makes `workingDir` absolute, since the host does not know where the file was.
fn anchor(manifest: &mut Manifest) -> Result<()> {
    static WARNED: std::sync::Once = std::sync::Once::new();
    let Some(graph) = &manifest.graph else { return Ok(()) };
    WARNED.call_once(operations::warn_of_variables);
    let refusals = agentflow_local::refusals(graph);
    manifests::refuse_any(
        &refusals
            .iter()
            .map(|it| format!("{}: {}", manifest.place, manifest.object.locate(it)))
            .collect::<Vec<_>>(),
    )?;
    if graph.spec().workers.is_some() {
        note(format_args!(
            "{}: spec.workers describes Pods; in local mode the worker is a process on this machine",
            manifest.place
        ));
    }
    let has_own_dir = graph.spec().workspace.is_none() && manifest.object.starts_run();
    if let Some(dir) = manifest.object.working_dir_mut().filter(|_| has_own_dir) {
        *dir = Some(working_dir(&manifest.dir, dir.as_deref())?);
    }
    Ok(())
}

pub(crate) fn working_dir(manifest_dir: &Path, written: Option<&str>) -> Result<String> {
    let written = Path::new(written.unwrap_or("."));
    let from_home =
        written.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    let dir = std::path::absolute(from_home.unwrap_or_else(|| manifest_dir.join(written)))?;
    // The same before and after a run has created the directory, or applying again would be an edit.
    let existing =
        dir.ancestors().find_map(|base| Some(base.canonicalize().ok()?.join(dir.strip_prefix(base).ok()?)));
    let dir: PathBuf = existing.as_ref().unwrap_or(&dir).components().collect();
    dir.to_str()
        .map(String::from)
        .ok_or_else(|| refuse(format!("the directory {} is not UTF-8 text", dir.display())))
}

async fn status(detail: Detail) -> Result<()> {
    let home = Home::from_env()?;
    let host = Client::new(home.clone()).host().await?;
    let mut out = stdout();
    match (detail, host) {
        (Detail::Json, host) => {
            let mut shown =
                host.as_ref().map_or(Ok(json!({"pid": null, "url": null})), serde_json::to_value)?;
            shown["running"] = host.is_some().into();
            shown["home"] = home.path().to_string_lossy().into();
            writeln!(out, "{shown:#}")?;
        }
        (Detail::Summary, Some(host)) => {
            writeln!(
                out,
                "pid:          {}\nurl:          {}\nversion:      {}",
                host.pid, host.url, host.version
            )?;
            writeln!(out, "active runs:  {}\nstore:        {}", host.active_runs, home.path().display())?;
        }
        (Detail::Summary, None) => writeln!(out, "No host is running for {}.", home.path().display())?,
    }
    Ok(out.flush()?)
}

/// Applies the file under a new name, and follows its run.
pub(crate) async fn run(run: Run) -> Result<Ended> {
    let verbs = verbs(None)?;
    let mut manifests = verbs.load(std::slice::from_ref(&run.file), &run.inputs).await?;
    let key = rename(&mut manifests, &run.file)?;
    let mut graphs = manifests.iter().filter(|it| it.object.starts_run()).filter_map(|it| it.graph.as_ref());
    graphs.try_for_each(|graph| run.output.check(graph))?;
    manifests
        .iter_mut()
        .filter(|it| it.object.starts_run())
        .try_for_each(|it| run.subject.annotate(&mut it.object))?;
    if run.no_cache {
        let asked = serde_json::to_string(&Rerun { no_cache: true, ..Rerun::default() })?;
        for object in manifests.iter_mut().map(|it| &mut it.object).filter(|it| it.starts_run()) {
            let annotations = object.meta_mut().annotations.get_or_insert_default();
            annotations.insert(Control::Rerun.annotation().into(), asked.clone());
        }
    }
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    verbs.submit(manifests, true).await?;

    let cancel = async {
        for control in [Control::cancelling(key.kind)].into_iter().chain(std::iter::repeat(Control::StopNow))
        {
            select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
            verbs.ask_to_stop(&key, control).await?;
        }
        Ok::<_, anyhow::Error>(())
    };
    let (ended, status) = tokio::select! {
        concluded = verbs.conclude(&key, run.output) => concluded?,
        Err(error) = cancel => return Err(error),
    };
    tokio::select! {
        posted = verbs.await_posts(&key, &status) => posted?,
        _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => note("The host goes on posting."),
    }
    Ok(ended)
}

fn rename(manifests: &mut [Manifest], file: &Path) -> Result<Key> {
    let mut runnable: Vec<_> =
        manifests.iter_mut().map(|it| &mut it.object).filter(|it| it.starts_run()).collect();
    let [object] = &mut runnable[..] else {
        let message = format!(
            "`run` takes one Pipeline, Unit or Agentiflow, and {} has {}",
            file.display(),
            runnable.len()
        );
        return Err(refuse(message + "; `local apply --wait` takes any number"));
    };
    if object.trigger().is_some_and(|trigger| trigger.repositories.is_some()) {
        return Err(refuse(
            "`run` makes one run, and the trigger lists repositories; use `local apply`, then `local rerun`",
        ));
    } else if object.trigger().is_some() {
        **object = object.clone().untriggered();
        manifests::refuse_any(&object.unset_inputs().iter().map(|it| object.locate(it)).collect::<Vec<_>>())?;
    }
    let name = object.name().to_owned();
    let stem = name[..name.len().min(RUN_NAME_BYTES)].trim_end_matches(['-', '.']);
    object.meta_mut().name = Some(format!("{stem}-{}", &fresh_token()[..6]));
    let report = match object {
        Resource::Pipeline(pipeline) => pipeline.spec.report.as_mut(),
        Resource::Agentiflow(flow) => flow.spec.report.as_mut(),
        _ => None,
    };
    if let Some(report) = report {
        report.github.context = Some(report.github.context_of(&name));
    }
    object.meta_mut().annotations.get_or_insert_default().insert(RUN_OF.into(), name.clone());
    if let Resource::Pipeline(pipeline) = object {
        pipeline.spec.title.get_or_insert(name);
    }
    let owner = object.key();
    // Two runs of different files may each bring a Secret of the same name.
    for object in manifests.iter_mut().map(|it| &mut it.object).filter(|it| !it.starts_run()) {
        if Catalog::takes(object) {
            object
                .meta_mut()
                .annotations
                .get_or_insert_default()
                .insert(Catalog::PRIVATE_TO.into(), owner.name.clone());
        }
        object.meta_mut().name = Some(object.key().private_to(&owner).name);
    }
    Ok(owner)
}
