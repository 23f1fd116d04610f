//! What follows `local` or `cluster`. Arguments that only one verb has are beside that verb.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::Output;
use crate::inputs::Given;
use crate::verbs::{
    Approving, Caps, Console, Delete, Findings, Get, Goal, Listing, Messages, Product, Sending, Spending,
    WhichRun,
};

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Create or update objects. New or edited work gets a run, in the background
    ///
    /// Applying the same file again starts nothing, and neither does applying an object with a trigger.
    Apply {
        /// A manifest, a directory of them, a Python file, or - for stdin
        #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        inputs: Given,
        #[command(flatten)]
        wait: MayWait,
    },
    /// List objects
    Get(Get),
    /// Show objects in detail, with their nodes and failures
    Describe(Names),
    /// Delete objects, cancelling and removing their runs
    Delete(Delete),
    /// Follow runs to their end, also through a restart of the host or the operator
    Wait {
        #[command(flatten)]
        names: Names,
        /// What counts as success
        #[arg(long = "for", value_enum, value_name = "CONDITION", ignore_case = true, default_value_t)]
        goal: Goal,
        /// Give up after this long, such as 30s or 5m. The run goes on
        #[arg(long, value_name = "TIME", value_parser = duration)]
        timeout: Option<Duration>,
    },
    /// List the runs that an object keeps
    Runs(Listing),
    /// Print what each attempt of a script wrote, or what an agent said and did
    Logs {
        #[command(flatten)]
        part: Part,
        /// Go on until the nodes have ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Print the output of a node, a group or a run
    ///
    /// A Pipeline's output is that of the nodes on which no other depends. An Agentiflow's is its lead's last answer.
    Output {
        #[command(flatten)]
        part: Part,
        /// What to print
        #[arg(short, long, value_enum, value_name = "FORM", default_value_t)]
        output: Product,
    },
    /// Cancel a run, and return when it has ended
    ///
    /// An Agentiflow finishes its round first. Naming the Unit of a node cancels only that node.
    Stop {
        #[command(flatten)]
        names: Names,
        /// Kill at once, without a second for programs to exit or the rest of an Agentiflow's round
        #[arg(long)]
        now: bool,
        /// Only this run: its number or id, or a repository or pull request (acme/ledger#12) for its newest
        /// [default: all that are at work, and what a trigger has queued]
        #[arg(long)]
        run: Option<String>,
    },
    /// Continue a run that did not complete, keeping the nodes that did
    Retry {
        #[command(flatten)]
        names: Names,
        /// Only this run: its number or id, or a repository or pull request (acme/ledger#12) for its newest
        /// [default: the newest, or with a trigger that of each branch and pull request]
        #[arg(long)]
        run: Option<String>,
        #[command(flatten)]
        wait: MayWait,
    },
    /// Start a new run, once the current one has ended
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
    /// Answer an approval gate. Its node can be left out if no other waits
    Approve(Approving),
    /// Change an object's caps. Raising one continues the run that it stopped
    Budget {
        #[command(flatten)]
        names: Names,
        #[command(flatten)]
        caps: Caps,
        #[command(flatten)]
        wait: MayWait,
    },
    /// Show what the namespace has spent by resource, repository and model, and its budget
    Spend(Spending),
    /// Print a review's report: whether it is complete, what is new, open and gone, and what was left out
    Findings(Findings),
    /// Print what happens in an Agentiflow, from its start to its end. Ctrl-C leaves it running
    ///
    /// It shows rounds, dispatches, findings, verdicts and messages, and goals, coverage and spend as they change.
    /// Times are in UTC. It exits as `wait` does.
    Attach {
        #[command(flatten)]
        flow: Flow,
        /// Print what has happened so far, and exit 0
        #[arg(long, alias = "once")]
        no_follow: bool,
    },
    /// Send a message to the lead or the units of a running Agentiflow
    Send(Sending),
    /// Print what was said in an Agentiflow, and who saw it
    Messages(Messages),
    /// List the agents that have joined an Agentiflow, with their unseen messages and their claims
    Participants {
        #[command(flatten)]
        flow: Flow,
        #[command(flatten)]
        output: Output,
    },
    /// Serve the web console and its API, and print the address
    ///
    /// Each start makes a new token, unless AGENTFLOW_CONSOLE_TOKEN has one.
    Console(Console),
    /// Offer the console's operations as MCP tools, on stdin and stdout
    Mcp,
}

#[derive(Args)]
pub(crate) struct Flow {
    /// An Agentiflow's name or run id, or a prefix or suffix that fits no other
    pub(crate) name: String,
    #[command(flatten)]
    pub(crate) which: WhichRun,
}

#[derive(Args)]
pub(crate) struct Names {
    /// Such as pipeline/review, or a kind and then names. One Pipeline or Agentiflow needs no kind
    #[arg(required = true, value_name = "KIND/NAME")]
    pub(crate) words: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Part {
    /// Such as pipeline/review. A Pipeline or an Agentiflow needs no kind
    #[arg(value_name = "KIND/NAME")]
    pub(crate) object: String,
    /// A node, a group, or an Agentiflow's child such as reviewer#2 [default: the whole run]
    pub(crate) node: Option<String>,
    #[command(flatten)]
    pub(crate) which: WhichRun,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct MayWait {
    /// Follow the run to its end, and exit 1 unless it completes
    #[arg(long)]
    pub(crate) wait: bool,
    /// Stop following after this long, such as 30s or 5m. The run goes on
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "wait")]
    pub(crate) timeout: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration, String> {
    let spelt = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(spelt)
        .ok_or_else(|| "write it as 90s, 5m or 1h30m".into())
}
