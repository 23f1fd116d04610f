//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use agentflow_crds::Usd;
use agentflow_hub::WorkerId;
use agentflow_space::Kind;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::cluster;
use crate::inputs::Given;
use crate::verbs::Product;

/// Fleets of coding agents, run as declarative resources.
#[derive(Parser)]
#[command(name = "agentflow", version)]
#[command(
    after_help = "Exit status: 0 completed, 1 the run failed, was cancelled or stopped short, 2 the input was refused."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a pipeline afresh, in the foreground. Ctrl-C cancels it
    Run(Run),
    /// Check manifests, and list every problem
    Validate {
        /// Files, directories, or - for stdin
        #[arg(required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        inputs: Given,
    },
    /// Show the expanded graph, and how each node is launched
    Inspect {
        /// A file, a directory, or - for stdin
        file: PathBuf,
        #[command(flatten)]
        inputs: Given,
        #[arg(short, long, value_enum, default_value_t)]
        output: crate::inspect::Form,
    },
    /// Print a plain file as a resource
    Convert {
        /// A file, a directory, or - for stdin
        file: PathBuf,
        #[arg(short, long, value_enum, default_value_t)]
        output: crate::convert::Form,
    },
    /// Write starter pipelines that use what this machine has
    Init {
        /// Where to write them [default: the current directory]
        dir: Option<PathBuf>,
    },
    /// Show what this machine has and lacks, and how to get it
    Doctor {
        /// Check only what this file needs, and exit 1 if any of it is missing
        file: Option<PathBuf>,
        #[arg(short, long, value_enum, default_value_t)]
        output: Detail,
    },
    /// Turn a container image into a VM's root file system and initramfs
    #[cfg(target_os = "linux")]
    Rootfs(crate::vm::Rootfs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Work with the file store on this machine (in $AGENTFLOW_HOME)
    #[expect(clippy::doc_markdown, reason = "it is help text")]
    Local {
        /// The namespace [default: default]
        #[arg(short, long, global = true)]
        namespace: Option<String>,
        #[command(subcommand)]
        command: Local,
    },
    /// Work with the cluster of the current kubeconfig
    Cluster {
        #[command(flatten)]
        connection: cluster::Connection,
        #[command(subcommand)]
        verb: Verb,
    },
    /// Print the custom resource definitions
    Crds,
    /// Print a JSON Schema of manifests and plain files, for editors
    Schema,
    /// Reconcile a cluster. The Helm chart runs this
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
    /// One Pipeline, Unit or plain file, with any Secrets and ConfigMaps; - for stdin
    pub(crate) file: PathBuf,
    #[command(flatten)]
    pub(crate) inputs: Given,
    #[arg(short, long, value_enum, default_value_t)]
    pub(crate) output: Product,
    #[command(flatten)]
    pub(crate) subject: crate::subject::Subject,
    /// Run cached nodes too, and replace their results
    #[arg(long)]
    pub(crate) no_cache: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Detail {
    /// For people
    #[default]
    #[value(alias = "text")]
    Summary,
    /// For programs
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Local {
    #[command(flatten)]
    Verb(Verb),
    /// Show the host process
    Status {
        #[arg(short, long, value_enum, default_value_t)]
        output: Detail,
    },
    /// Show the store's budgets for namespaces and its limits on concurrent runs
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

/// What both modes can do.
#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Create or update objects. A new or edited Pipeline or Unit gets a run
    Apply {
        /// A file, a directory, or - for stdin
        #[arg(short = 'f', long = "filename", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        inputs: Given,
        #[command(flatten)]
        wait: MayWait,
    },
    /// List objects
    Get(Get),
    /// Show objects in detail
    Describe {
        #[command(flatten)]
        names: Names,
    },
    /// Delete objects, cancelling and removing their runs
    Delete(Delete),
    /// Follow runs to their end
    Wait {
        #[command(flatten)]
        names: Names,
        /// What counts as success
        #[arg(long = "for", value_enum, ignore_case = true, default_value_t)]
        goal: Goal,
        /// Give up after this long, such as 30s or 5m
        #[arg(long, value_parser = duration)]
        timeout: Option<Duration>,
    },
    /// Serve the web console and its API, and print the address
    Console(crate::verbs::Console),
    /// Offer the console's operations as MCP tools, on stdin and stdout
    Mcp,
    /// List the runs that an object keeps
    Runs(crate::verbs::runs::Listing),
    /// Print what nodes wrote, or an agent's trace
    Logs {
        #[command(flatten)]
        part: Part,
        /// Go on until the nodes have ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Print the output of a node or group, or else of the final nodes
    Output {
        #[command(flatten)]
        part: Part,
        #[arg(short, long, value_enum, default_value_t)]
        output: Product,
    },
    /// Print an Agentiflow's rounds, units, findings and messages as they happen. Ctrl-C leaves it going
    Attach {
        #[command(flatten)]
        flow: Flow,
        /// Print what has happened so far, and return
        #[arg(long, alias = "once")]
        no_follow: bool,
    },
    /// Send a message to the lead or the units of a running Agentiflow
    Send(Sending),
    /// Print what was said in an Agentiflow, and who saw it
    Messages(Messages),
    /// List who takes part in an Agentiflow's message space
    Participants {
        #[command(flatten)]
        flow: Flow,
        #[arg(short, long, value_enum, default_value_t)]
        output: Detail,
    },
    /// Print a review's report: whether it is complete, what is new, still open and gone, and what was not reviewed
    Findings(crate::verbs::Findings),
    /// Cancel the current run, and return when it has ended
    Stop {
        #[command(flatten)]
        names: Names,
        /// Kill at once, instead of giving programs a second to exit
        #[arg(long)]
        now: bool,
    },
    /// Answer a gate that waits. Its node can be left out if it is the only one
    Approve(crate::verbs::Approving),
    /// Continue an ended run, keeping the nodes that completed
    Retry {
        #[command(flatten)]
        names: Names,
        #[command(flatten)]
        wait: MayWait,
    },
    /// Start a new run
    Rerun {
        #[command(flatten)]
        names: Names,
        #[command(flatten)]
        inputs: Given,
        /// Run cached nodes too, and replace their results
        #[arg(long)]
        no_cache: bool,
        #[command(flatten)]
        wait: MayWait,
    },
    /// Show what the namespace has spent by resource, repository and model, and its budget
    Spend(crate::verbs::Spending),
    /// Change caps; raising one continues the run that it stopped
    Budget {
        #[command(flatten)]
        names: Names,
        #[command(flatten)]
        caps: Caps,
        #[command(flatten)]
        wait: MayWait,
    },
}

#[derive(Args)]
pub(crate) struct Flow {
    /// An Agentiflow's name or run id, or a prefix or suffix that fits no other
    pub(crate) name: String,
    #[command(flatten)]
    pub(crate) which: crate::verbs::runs::WhichRun,
}

#[derive(Args)]
pub(crate) struct Sending {
    #[command(flatten)]
    pub(crate) flow: Flow,
    /// What to say
    pub(crate) text: String,
    /// A participant such as reviewer#1, role:AGENT, or broadcast
    #[arg(long, value_name = "ADDRESS", default_value = "lead")]
    pub(crate) to: String,
    /// Mark it as urgent, which ends the lead's round early
    #[arg(long, alias = "urgent")]
    pub(crate) now: bool,
}

#[derive(Args)]
pub(crate) struct Messages {
    #[command(flatten)]
    pub(crate) flow: Flow,
    /// Go on until the run has ended
    #[arg(short, long)]
    pub(crate) follow: bool,
    /// Only messages of these kinds
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Kind::NAMES).try_map(|it| it.parse::<Kind>()))]
    pub(crate) kind: Vec<Kind>,
    #[arg(short, long, value_enum, default_value_t)]
    pub(crate) output: Detail,
}

#[derive(Debug, Args)]
#[group(required = true)]
pub(crate) struct Caps {
    /// The most dollars for the whole run
    #[arg(long, value_parser = dollars)]
    pub(crate) usd: Option<Usd>,
    /// The most tokens for the whole run
    #[arg(long)]
    pub(crate) tokens: Option<u64>,
    /// The longest time at work, such as 30m
    #[arg(long, value_name = "TIME")]
    pub(crate) wall_clock: Option<String>,
    /// The most rounds of an Agentiflow
    #[arg(long)]
    pub(crate) rounds: Option<u32>,
}

fn dollars(text: &str) -> Result<Usd, String> {
    text.trim_start_matches('$').parse::<f64>().map_err(|error| error.to_string())?.try_into()
}

#[derive(Args)]
pub(crate) struct Names {
    /// KIND/NAME..., or KIND NAME...
    #[arg(required = true, value_name = "KIND/NAME")]
    pub(crate) words: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Part {
    /// A Pipeline or a Unit
    #[arg(value_name = "KIND/NAME")]
    pub(crate) object: String,
    /// A node or a group
    pub(crate) node: Option<String>,
    #[command(flatten)]
    pub(crate) which: crate::verbs::runs::WhichRun,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct MayWait {
    /// Follow the run to its end, and exit 1 unless it completes
    #[arg(long)]
    pub(crate) wait: bool,
    /// Stop following after this long, such as 30s or 5m
    #[arg(long, value_parser = duration, requires = "wait")]
    pub(crate) timeout: Option<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Goal {
    /// The run completes
    #[default]
    #[value(name = "condition=Ready")]
    Ready,
    /// The run ends in any way
    #[value(name = "condition=Finished")]
    Finished,
}

#[derive(Args)]
pub(crate) struct Get {
    /// pipelines, units, secrets or configmaps, then any names; or KIND/NAME...
    #[arg(required = true, value_name = "KIND [NAME]")]
    pub(crate) words: Vec<String>,
    #[arg(short, long, value_enum)]
    pub(crate) output: Option<Format>,
    /// Go on printing changes
    #[arg(short, long)]
    pub(crate) watch: bool,
    /// Only objects with these labels, such as agentflow.dev/pipeline=review
    #[arg(short = 'l', long, value_parser = label, value_delimiter = ',')]
    pub(crate) selector: Vec<(String, String)>,
    /// List every namespace
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

#[derive(Args)]
pub(crate) struct Delete {
    /// KIND/NAME..., or KIND NAME...
    #[arg(required_unless_present = "files", conflicts_with = "files", value_name = "KIND/NAME")]
    pub(crate) words: Vec<String>,
    /// The objects in a file or directory
    #[arg(short = 'f', long = "filename")]
    pub(crate) files: Vec<PathBuf>,
    /// Every applied object of the kind
    #[arg(long, conflicts_with = "files")]
    pub(crate) all: bool,
    /// Succeed when an object does not exist
    #[arg(long)]
    pub(crate) ignore_not_found: bool,
}

fn duration(text: &str) -> Result<Duration, String> {
    let spelt = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(spelt)
        .ok_or_else(|| "write it as 90s, 5m or 1h30m".into())
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.ends_with('!')).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.trim_start_matches('=').into()))
}
