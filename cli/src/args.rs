//! The command line. Its help is also the manual's reference, `docs/reference/commands.md`.
#![expect(clippy::doc_markdown, reason = "comments here are help text")]

mod verbs;

use std::path::PathBuf;

use agentflow_hub::WorkerId;
use clap::{Args, Parser, Subcommand, ValueEnum};

pub(crate) use self::verbs::{Flow, MayWait, Part, Verb};
use crate::cluster;
use crate::inputs::Given;
use crate::verbs::Product;

const START: &str = "\
To begin:
  agentflow init                  # writes starters into this directory
  agentflow run rehearsal.yaml    # runs one that needs no key";

const EXIT_AND_ENVIRONMENT: &str = "\
Exit status:
  0    It is done. A run that was waited for has completed
  1    The run failed, was cancelled or stopped short of its goals, or the command itself failed
  2    The input was refused, and nothing was started
  141  Whoever read stdout has closed it

Environment:
  AGENTFLOW_HOME              The local store [default: agentflow in $XDG_STATE_HOME or ~/.local/state]
  AGENTFLOW_CONSOLE_TOKEN     The console's token [default: a new one at each start]
  AGENTFLOW_LOG_FORMAT        `text` or `json`, for the log of the local host or the operator
  AGENTFLOW_GUEST_CPUS        What all containers and VMs get together [default: 4 for each core]
  AGENTFLOW_GUEST_MEMORY_MIB  The same for memory [default: 7/8 of the machine's]
  ANTHROPIC_API_KEY           With OPENAI_API_KEY and KIMI_API_KEY, the providers' keys in local mode
  KUBECONFIG                  The kubeconfig of `cluster`
  NO_COLOR                    Turns colours off";

/// Fleets of coding agents, run as declarative resources
#[derive(Parser)]
#[command(name = "agentflow", version, after_help = format!("{START}\n\n{EXIT_AND_ENVIRONMENT}"))]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a file on this machine, in the foreground, and print its result
    ///
    /// Each time, the file is applied to the local store under a new name, which the verbs of `local` then take.
    /// Its Secrets and ConfigMaps are its own: they hide stored ones of the same name, and are deleted with it.
    ///
    /// Ctrl-C cancels the run, and a second Ctrl-C kills its programs at once.
    Run(Run),
    /// Check manifests, and list every problem. Nothing is started
    Validate {
        /// Manifests, directories of them, Python files, or - for stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        inputs: Given,
    },
    /// Show what a file would run, with fan-outs expanded and defaults filled in
    ///
    /// Variables are shown by name only. In a diagram, a group is one box with its size, and a restart is a dashed edge.
    Inspect {
        /// A manifest, a directory of them, a Python file, or - for stdin
        file: PathBuf,
        #[command(flatten)]
        inputs: Given,
        /// What to print
        #[arg(short, long, value_enum, value_name = "FORM", default_value_t)]
        output: crate::inspect::Form,
    },
    /// Print a plain file or a Python file as a resource that kubectl takes
    Convert {
        /// A manifest, a directory of them, a Python file, or - for stdin
        file: PathBuf,
        /// What to print
        #[arg(short, long, value_enum, value_name = "FORM", default_value_t)]
        output: crate::convert::Form,
    },
    /// Write starters that use the agent programs and keys of this machine
    ///
    /// If one of the files exists, nothing is written.
    Init {
        /// Where to write them [default: the current directory]
        dir: Option<PathBuf>,
    },
    /// Show what this machine has and lacks, and how to get it
    ///
    /// It names the keys that are set, never their values. It calls no model provider, so it cannot tell whether a key
    /// or a login is valid. It exits 1 if the store cannot be used.
    Doctor {
        /// Check only what this file needs, and exit 1 if any of that is missing
        file: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Work with the objects and runs on this machine
    ///
    /// They are files in the store, $AGENTFLOW_HOME. A background process, the host, runs them. Commands start it when
    /// it is needed.
    Local {
        /// The namespace [default: default]
        #[arg(short, long, global = true, help_heading = "Where")]
        namespace: Option<String>,
        #[command(subcommand)]
        command: Local,
    },
    /// Work with the objects and runs of a Kubernetes cluster that has the operator
    Cluster {
        #[command(flatten)]
        connection: cluster::Connection,
        #[command(subcommand)]
        verb: Verb,
    },
    /// Turn a container image into a VM's root file system and initramfs
    #[cfg(target_os = "linux")]
    Rootfs(crate::vm::Rootfs),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print a JSON Schema of manifests and plain files, for editors
    Schema,
    /// Print the custom resource definitions, for kubectl
    Crds,
    /// Be a cluster's operator. The Helm chart runs this, and makes its options from the chart's values
    Operator(cluster::Operator),
    #[command(subcommand, hide = true)]
    Pod(cluster::PodRole),
    #[cfg(target_os = "linux")]
    #[command(subcommand, hide = true)]
    Vm(crate::vm::Role),
    #[command(subcommand, hide = true)]
    Container(crate::container::Role),
    #[command(subcommand, hide = true)]
    Remote(crate::remote::Role),
}

#[derive(Args)]
pub(crate) struct Run {
    /// One Pipeline, Agentiflow or Unit, with what it refers to: a manifest, a directory, a Python file, or - for stdin
    pub(crate) file: PathBuf,
    #[command(flatten)]
    pub(crate) inputs: Given,
    /// What to print when it has ended
    #[arg(short, long, value_enum, value_name = "FORM", default_value_t)]
    pub(crate) output: Product,
    /// Run cached nodes too, and replace their results
    #[arg(long)]
    pub(crate) no_cache: bool,
    #[command(flatten)]
    pub(crate) subject: crate::subject::Subject,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Output {
    /// What to print
    #[arg(short = 'o', long = "output", value_enum, value_name = "FORM", default_value_t)]
    pub(crate) detail: Detail,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Detail {
    #[default]
    #[value(alias = "text")]
    Summary,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Local {
    #[command(flatten)]
    Verb(Verb),
    /// Show the host process, if there is one
    Status(Output),
    /// Show or set the budgets of namespaces, and the limits on concurrent runs
    Limits {
        /// Replace them with those of this file, or - for stdin
        #[arg(short = 'f', long = "filename")]
        file: Option<PathBuf>,
    },
    /// Print the host's Prometheus metrics
    Metrics {
        /// Serve them at this address instead, such as 127.0.0.1:9464
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<std::net::SocketAddr>,
    },
    /// Cancel every run, and stop the host
    Down,
    #[command(hide = true)]
    Host { home: PathBuf },
    #[command(hide = true)]
    Keeper { home: PathBuf, worker: WorkerId },
    #[command(hide = true)]
    Worker { home: PathBuf, worker: WorkerId },
}
