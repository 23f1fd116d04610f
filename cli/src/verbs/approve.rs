//! `approve`.

use std::io::Write;

use agentflow_console::Backend;
use agentflow_console::approvals::{decide, waiting};
use agentflow_crds::{Approval, Key};
use anyhow::{Result, bail};
use clap::Args;

use super::Verbs;
use super::steer::say;
use super::wait::{answered, persist};
use crate::args::Part;
use crate::exit::refuse;
use crate::terminal::stdout;

const GATES_NAMED: usize = 10;

#[derive(Args)]
pub(crate) struct Approving {
    #[command(flatten)]
    part: Part,
    /// Fail the gate instead
    #[arg(long)]
    reject: bool,
    /// What later nodes read as the gate's output
    #[arg(short = 'm', long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    comment: String,
    /// Print the questions, and answer nothing
    #[arg(long, conflicts_with_all = ["reject", "comment"])]
    list: bool,
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn approve(&self, Approving { part, reject, comment, list }: Approving) -> Result<()> {
        let (key, run, node) = self.locate(part).await?;
        if list {
            let mut out = stdout();
            for gate in waiting(&self.backend, &key, &run, node).await? {
                writeln!(out, "==> {} (until {:.0}) <==\n{}", gate.node, gate.deadline, gate.question)?;
            }
            return Ok(out.flush()?);
        }
        let answer = Approval { approved: !reject, comment };
        self.answer_gates((&key, &run), node, &answer, |done| say(&key, &done)).await
    }

    /// Answers the gates of `node`, or else the only one, and tells of each.
    pub(super) async fn answer_gates(
        &self,
        (key, run): (&Key, &str),
        node: Option<String>,
        answer: &Approval,
        mut tell: impl FnMut(String) -> Result<()>,
    ) -> Result<()> {
        let gates = waiting(&self.backend, key, run, node.clone()).await?;
        match (&gates[..], node) {
            ([], Some(node)) => bail!("`{node}` of {key} is not waiting for an answer"),
            ([], None) => bail!("{key} has no gate that waits for an answer"),
            ([_, _, ..], None) => {
                let names: Vec<_> = gates.iter().take(GATES_NAMED).map(|gate| &*gate.node).collect();
                let (count, names) = (gates.len(), names.join(", "));
                return Err(refuse(format!(
                    "{count} gates of {key} wait, so name one, or its group: {names}"
                )));
            }
            _ => {}
        }
        for gate in &gates {
            let decided = persist(async || decide(&self.backend, key, run, gate, answer).await);
            answered(key, async { Ok(decided.await?) }).await?;
            tell(format!("{} {}", gate.node, if answer.approved { "approved" } else { "rejected" }))?;
        }
        Ok(())
    }
}
