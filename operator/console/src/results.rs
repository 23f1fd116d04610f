//! A run's outputs, streamed.

use std::io::{self, Write};

use agentflow_hub::Run;
use agentflow_plan::NodeIx;
use serde_json::json;

use crate::streaming::bad_input;
use crate::summary::last_answer;

/// Writes what `run --output json` prints.
pub(crate) fn write_json(run: &Run, nodes: Option<Vec<NodeIx>>, out: &mut impl Write) -> io::Result<()> {
    let head = run.overview().to_string();
    let nodes = nodes.unwrap_or_else(|| run.graph.result_nodes().collect());
    write!(out, "{}", &head[..head.len() - 1])?;
    crate::keyed::write(run, &nodes, out)?;
    write!(out, r#","nodes":{{"#)?;
    for (position, node) in nodes.into_iter().enumerate() {
        write!(out, "{}\n{}:", if position == 0 { "" } else { "," }, json!(run.graph.result_id(node)))?;
        run.write_node_json(node, u64::MAX, out)?;
    }
    writeln!(out, "\n}}}}")
}

/// Writes the output of `nodes`, or else of the final nodes. Several get a heading each. A flow's is its lead's last answer.
pub(crate) fn write_outputs(run: &Run, nodes: Option<Vec<NodeIx>>, out: &mut impl Write) -> io::Result<()> {
    if nodes.is_none() && run.graph.mission().is_some() {
        let answer = last_answer(run)?.and_then(|round| round.output());
        io::copy(
            &mut answer.ok_or_else(|| io::Error::other("the lead has given no answer"))?.reader()?,
            out,
        )?;
        return writeln!(out);
    }
    let nodes = nodes.unwrap_or_else(|| run.graph.nodes().filter(|node| run.graph.is_final(*node)).collect());
    let mut found = false;
    for &node in &nodes {
        let Some(output) = run.result(node)?.and_then(|attempt| attempt.output()) else { continue };
        if nodes.len() > 1 {
            writeln!(out, "==> {} <==", run.graph.result_id(node))?;
        }
        if io::copy(&mut output.reader()?, out)? > 0 {
            writeln!(out)?;
        }
        found = true;
    }
    match nodes.first().filter(|_| !found) {
        Some(&node) => {
            let status = run.state().progress.status(node).name();
            Err(io::Error::other(format!("`{}` has no output: it is {status}", run.graph.id(node))))
        }
        None => Ok(()),
    }
}

/// Writes the patch of a node or group, or else of the run.
pub(crate) fn write_patch(
    run: &Run,
    of: Option<(&str, Vec<NodeIx>)>,
    out: &mut impl Write,
) -> io::Result<()> {
    let patch = of.map_or_else(|| run.patch(), |(id, nodes)| run.selected_patch(id, nodes));
    io::copy(&mut patch.map_err(io::Error::other)?.reader()?, out).map(drop)
}

pub(crate) fn write_scratchboard(run: &Run, names_node: bool, out: &mut impl Write) -> io::Result<()> {
    let board = run.state().scratchboard.text().to_owned();
    if names_node {
        Err(bad_input("the scratchboard is the whole run's; leave the node's name out"))
    } else if board.is_empty() && !run.graph.spec().scratchboard {
        Err(io::Error::other("the run has no `scratchboard`"))
    } else {
        out.write_all(board.as_bytes())
    }
}
