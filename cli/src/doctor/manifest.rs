//! What the nodes of one file need of this machine.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use agentflow_console::{Backend, Seen, Selector};
use agentflow_controllers::budgets_within;
use agentflow_crds::{
    Agent, ContainerEngine, Key, NonLocal, Resource, ShellWrapper, TargetKind, Task, Tools,
};
use agentflow_gateway::{Caps, Route, enforceable};
use agentflow_hub::{Environment, Referenced, Surroundings};
use agentflow_local::{Client, Home};
use agentflow_plan::Graph;
use agentflow_rehearsal::Script;
use agentflow_worker::find_program;
use anyhow::Result;
use futures::TryStreamExt;

use super::programs::{self, Program};
use super::{Check, machine};
use crate::local;
use crate::manifests::{self, Manifest};

#[derive(Default)]
struct Needs {
    programs: BTreeSet<Program>,
    landlock: bool,
    codex_sandbox: bool,
    /// Each with the custom networks that it needs.
    engines: BTreeMap<ContainerEngine, BTreeSet<String>>,
    /// Each with its pipeline's directory.
    vms: Vec<(NonLocal, Option<PathBuf>)>,
    hosts: Vec<super::hosts::Host>,
    rentals: Vec<super::aws::Rental>,
    /// Of what only this file needs.
    checks: Vec<Check>,
    made: HashSet<Check>,
}

pub(super) async fn checks(file: &Path, has_store: bool) -> Result<Vec<Check>> {
    let mut manifests = manifests::load(&[file.into()])?;
    manifests::place_in(&mut manifests, None, "default")?;
    let mut needs = Needs::default();
    for manifest in &manifests {
        let Some(graph) = manifest.graph.as_ref().filter(|_| manifest.object.starts_run()) else { continue };
        for problem in agentflow_local::refusals(graph) {
            let fix = "apply it with `agentflow cluster`";
            needs.add(Check::missing("cluster", &manifest.object.locate(&problem), fix));
        }
        for line in &manifest.missing {
            needs.add(Check::ok("workflow", line).warning("apply it first, or add it to the file"));
        }
        let mut referenced = Referenced::new();
        for (key, is_optional, _) in manifest.references() {
            match lookup(&key, &manifests, has_store).await?.and_then(Resource::variables) {
                Some(variables) => _ = referenced.insert((key.kind, key.name), variables),
                None if is_optional => {}
                None => needs.add(Check::missing(
                    key.to_string(),
                    "does not exist",
                    "apply it, or add it to the file",
                )),
            }
        }
        needs.add_work(manifest, graph, referenced)?;
    }
    #[cfg(target_os = "linux")]
    needs.add_guests().await;
    let mut checks = programs::checks(&Vec::from_iter(needs.programs)).await;
    checks.extend(needs.landlock.then(machine::landlock));
    if needs.codex_sandbox {
        checks.extend(machine::codex_sandbox().await);
    }
    checks.extend(super::hosts::checks(&needs.hosts).await);
    checks.extend(super::aws::checks(&needs.rentals).await);
    checks.extend(needs.checks);
    Ok(checks)
}

/// An object of the file, or else of the store.
async fn lookup(key: &Key, manifests: &[Manifest], has_store: bool) -> Result<Option<Resource>> {
    if let Some(own) = manifests.iter().find(|it| it.object.key() == *key) {
        return Ok(Some(own.object.clone()));
    }
    let Some(home) = Home::from_env().ok().filter(|home| has_store && home.path().exists()) else {
        return Ok(None);
    };
    let first = Client::new(home).list(&Selector::one(key)).await?.try_next().await?;
    Ok(if let Some(Seen::Object(object)) = first { Some(object) } else { None })
}

impl Needs {
    fn add(&mut self, check: Check) {
        if self.made.insert(check.clone()) {
            self.checks.push(check);
        }
    }

    #[cfg(target_os = "linux")]
    async fn add_guests(&mut self) {
        for (engine, networks) in std::mem::take(&mut self.engines) {
            super::guests::containers(engine, networks).await.into_iter().for_each(|check| self.add(check));
        }
        for (target, dir) in std::mem::take(&mut self.vms) {
            super::guests::vm(&target, dir.as_deref()).await.into_iter().for_each(|check| self.add(check));
        }
    }

    fn add_work(&mut self, manifest: &Manifest, graph: &Graph, referenced: Referenced) -> Result<()> {
        let spec = graph.spec();
        self.programs.extend(spec.workspace.as_ref().and_then(|it| it.git.as_ref()).map(|_| Program::GIT));
        // A workspace does not exist before its run.
        let dir =
            spec.workspace.is_none().then(|| local::working_dir(&manifest.dir, spec.working_dir.as_deref()));
        let dir = dir.transpose()?.map(PathBuf::from);
        let variables =
            std::env::vars_os().filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
        let surroundings = Surroundings { variables: variables.collect(), ..Surroundings::default() };
        let environment = Environment::new(referenced, surroundings);
        let parts =
            graph.parts().iter().map(|part| &*part.graph).chain(graph.mission().is_none().then_some(graph));
        let nodes = parts.flat_map(|part| {
            let budgets = Rc::new(budgets_within(spec, part));
            (0..part.declarations().len())
                .flat_map(|position| part.distinct_nodes(position))
                .map(move |node| (part, budgets.clone(), node))
        });
        for (part, budgets, node) in nodes {
            let (id, task) = (&part.declared(node).id, part.task(node));
            self.add_target(&task, dir.as_deref());
            let host = super::hosts::Host::of(&task, &environment, dir.as_deref());
            self.hosts.extend(host.filter(|it| !self.hosts.contains(it)));
            let rental = super::aws::Rental::of(&task, &environment, dir.as_deref());
            self.rentals.extend(rental.filter(|it| !self.rentals.contains(it)));
            let caps = Caps::of(&budgets, id, task.agent);
            let route = environment.route(&task);
            let route = route.and_then(|route| enforceable(spec, &task, &route, &caps).map(|()| route));
            if let (Ok(Route::Script(_)), Some(file)) =
                (&route, task.provider.as_ref().and_then(|it| it.file.as_ref()))
            {
                self.add(replies(file, dir.as_deref()));
            }
            if !matches!(route, Ok(Route::None)) {
                self.add(machine::billing(format!("{id} billing"), route));
            }
        }
        Ok(())
    }

    /// A guest's programs are its image's.
    fn add_target(&mut self, task: &Task, dir: Option<&Path>) {
        #[cfg(target_os = "linux")]
        for mount in task.target.mounts() {
            self.add(super::guests::mount(&mount.source, dir));
        }
        match task.target.kind {
            Some(TargetKind::Docker | TargetKind::Container) => {
                let network =
                    task.target.network_policy().and_then(|it| Some(it.name.as_ref()?.trim().to_owned()));
                self.engines.entry(ContainerEngine::of(&task.target)).or_default().extend(network);
            }
            Some(TargetKind::CloudHypervisor) => {
                let vm = (task.target.non_local.as_deref().cloned().unwrap_or_default(), dir.map(Into::into));
                self.vms.extend((!self.vms.contains(&vm)).then_some(vm));
            }
            _ if task.target.is_remote() => {}
            _ => self.add_programs(task, dir),
        }
    }

    fn add_programs(&mut self, task: &Task, dir: Option<&Path>) {
        let runs_commands = task.agent == Agent::Builtin && task.tools == Tools::ReadWrite;
        self.landlock |= runs_commands;
        self.codex_sandbox |= task.agent == Agent::Codex;
        let program = Program::of(if runs_commands { Agent::Shell } else { task.agent });
        let executable = task.executable.as_deref().filter(|_| task.agent.calls_model());
        let has_shell = matches!(ShellWrapper::of(&task.target), Ok(Some(_)));
        let own_path = task.env.get("PATH");
        let is_usual = executable.is_none() && own_path.is_none() && !has_shell;
        self.programs.extend(program.filter(|_| is_usual));

        // Checking a file must not run what it names, so these are only looked for.
        let chosen = executable.or(program.map(|it| it.name)).filter(|_| !is_usual);
        let servers = task.mcps.iter().filter_map(|server| server.command.as_deref());
        let path = own_path.map(OsString::from).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let cwd = dir.and_then(|dir| local::working_dir(dir, task.target.cwd.as_deref()).ok());
        for name in chosen.into_iter().chain(servers) {
            self.add(match find_program(name, &path, cwd.as_deref().unwrap_or("/").as_ref()) {
                Some(found) => Check::ok(name, format!("at {}", found.display())),
                None if has_shell || cwd.is_none() && name.contains('/') && !name.starts_with('/') => {
                    Check::ok(name, "was not found").warning("see that the node's shell or workspace has it")
                }
                None => Check::missing(name, "was not found", "install it, or mend its path in the manifest"),
            });
        }
    }
}

fn replies(file: &str, dir: Option<&Path>) -> Check {
    let Some(dir) = dir.or(file.starts_with('/').then_some(Path::new("/"))) else {
        return Check::ok("replies", format!("{file} was not read")).warning("see that the workspace has it");
    };
    match Script::load(&dir.join(file)) {
        Ok(_) => Check::ok("replies", file),
        Err(faults) => Check::missing("replies", &faults.replace("; ", ", "), "mend or create the file"),
    }
}
