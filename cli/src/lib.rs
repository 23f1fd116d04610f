//! The `agentflow` command: arguments, terminal output and wiring.

mod args;
mod cluster;
mod container;
mod convert;
mod doctor;
mod exit;
mod init;
mod inputs;
mod inspect;
mod local;
mod manifests;
mod operations;
mod project;
mod python;
mod remote;
mod sources;
mod subject;
mod terminal;
mod validate;
mod verbs;
mod view;
#[cfg(target_os = "linux")]
mod vm;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::exit::Ended;
use crate::operations::start_logging;

/// Every command and option, with its help.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Does what the process's arguments say.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    if let Command::Container(role) = command {
        return container::execute(role);
    }
    #[cfg(target_os = "linux")]
    if matches!(command, Command::Vm(_)) {
        return exit::code(execute(command));
    }
    // The operator starts no process, and a Pod has its keeper.
    if std::process::id() == 1 && !matches!(command, Command::Operator(_) | Command::Pod(_)) {
        let ended = block_on(async { Ok(agentflow_local::run_init().await?) });
        return ended.map_or_else(|error| exit::code(Err(error)), ExitCode::from);
    }
    exit::code(execute(command))
}

fn execute(command: Command) -> anyhow::Result<Ended> {
    match command {
        Command::Run(run) => block_on(local::run(run)),
        Command::Validate { files, inputs } => validate::validate(&files, &inputs),
        Command::Inspect { file, inputs, output } => inspect::inspect(&file, &inputs, output),
        Command::Convert { file, output } => convert::convert(&file, output),
        Command::Init { dir } => block_on(init::init(&dir.unwrap_or_default())),
        Command::Doctor { file, output } => block_on(doctor::doctor(file.as_deref(), output.detail)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut self::command(), "agentflow", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(Ended::Well)
        }
        Command::Crds => {
            std::io::stdout().write_all(agentflow_crds::crds_yaml()?.as_bytes())?;
            Ok(Ended::Well)
        }
        Command::Schema => {
            writeln!(std::io::stdout(), "{:#}", agentflow_crds::manifest::schema())?;
            Ok(Ended::Well)
        }
        Command::Cluster { connection, verb } => block_on(cluster::execute(connection, verb)),
        Command::Operator(operator) => cluster::operator(operator),
        Command::Container(_) => unreachable!("it has an exit status of its own"),
        #[cfg(target_os = "linux")]
        Command::Rootfs(rootfs) => vm::rootfs(rootfs),
        #[cfg(target_os = "linux")]
        Command::Vm(role) => block_on(vm::play(role)),
        Command::Remote(role) => remote::play(role),
        Command::Pod(role) => cluster::pod(role),
        Command::Local { namespace, command } => local::execute(command, namespace),
    }
}

/// One thread is enough, because whatever blocks runs on a pool. Work left on that pool is not waited for.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    const BLOCKING_THREADS: usize = 4096;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS)
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
