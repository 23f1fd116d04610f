//! What attempts wrote: a script's stdout and stderr, or an agent's trace.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use agentflow_hub::{Attempt, Run};
use agentflow_link::Stream;
use agentflow_plan::NodeIx;
use serde::{Deserialize, Serialize};

use crate::streaming::Sink;

const PAUSE: Duration = Duration::from_millis(50);

/// `nodes` is sorted.
pub(crate) fn write(
    run: &Run,
    nodes: Option<&[NodeIx]>,
    follow: bool,
    format: impl Format<Sink>,
    sink: &mut Sink,
) -> io::Result<()> {
    let selected = |node: NodeIx| nodes.is_none_or(|nodes| nodes.binary_search(&node).is_ok());
    let labelled = nodes.map_or(run.graph.nodes().len(), <[_]>::len) > 1;
    let mut printer = Printer { run, labelled, format, offsets: HashMap::new() };
    let (mut follower, mut cursor) = (run.follow(), 0);
    loop {
        let (ended, running, over) = {
            let state = run.state();
            let ended: Vec<_> =
                (cursor..state.history_len()).filter(|at| selected(state.past(*at).0)).collect();
            cursor = state.history_len();
            let running = state.running.iter().filter(|(node, _)| selected(**node));
            let running: Vec<_> = running.map(|(node, running)| run.so_far(*node, running)).collect();
            let settled = |nodes: &[NodeIx]| {
                nodes.iter().all(|node| state.progress.status(*node).phase().is_terminal())
            };
            (ended, running, state.ended.is_some() || nodes.is_some_and(settled))
        };
        for position in ended {
            printer.print(&run.past(position)?, sink)?;
        }
        running.iter().try_for_each(|attempt| printer.print(attempt, sink))?;
        if over || !follow {
            return printer.format.end(sink);
        }
        sink.wait(follower.changed(PAUSE))??;
    }
}

struct Printer<'a, F> {
    run: &'a Run,
    labelled: bool,
    format: F,
    /// How much of each running attempt's stdout and stderr is out.
    offsets: HashMap<NodeIx, [u64; 2]>,
}

impl<F: Format<Sink>> Printer<'_, F> {
    fn print(&mut self, attempt: &Attempt, out: &mut Sink) -> io::Result<()> {
        let (node, agent) = (attempt.node, self.run.graph.task(attempt.node).agent);
        let label = self.labelled.then(|| self.run.graph.id(node).into_owned());
        let mut source = Source { label, attempt: attempt.number, stream: Stream::Answer as usize };
        let known = self.offsets.remove(&node);
        if known.is_none() && attempt.number > 1 {
            self.format.add(&source, format!("--- attempt {} ---\n", attempt.number).as_bytes(), out)?;
        }
        let mut offsets = known.unwrap_or_default();
        for (stream, offset) in [Stream::Stdout, Stream::Stderr].into_iter().zip(&mut offsets) {
            source.stream = stream as usize;
            *offset = if stream == Stream::Stdout && agent.calls_model() {
                attempt.trace(agent, *offset, |event| {
                    let text = format!("{} {}: {}\n", event.kind, event.title, event.content.trim_end());
                    self.format.add(&source, text.as_bytes(), out)
                })?
            } else {
                self.copy(&source, attempt.stream(stream).after(*offset).reader()?, out)?;
                attempt.stream(stream).len()
            };
        }
        self.offsets.extend(attempt.finished_at.is_none().then_some((node, offsets)));
        Ok(())
    }

    fn copy(&mut self, source: &Source, mut text: impl BufRead, out: &mut Sink) -> io::Result<()> {
        while let chunk @ [_, ..] = text.fill_buf()? {
            self.format.add(source, chunk, out)?;
            let len = chunk.len();
            text.consume(len);
        }
        Ok(())
    }
}

/// One stream of one attempt.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Source {
    /// The node's id, unless it is the only node.
    label: Option<String>,
    attempt: u32,
    stream: usize,
}

/// How text from several sources is put on one stream.
pub(crate) trait Format<W> {
    fn add(&mut self, source: &Source, text: &[u8], out: &mut W) -> io::Result<()>;

    fn end(&mut self, out: &mut W) -> io::Result<()>;
}

/// For people: no line has two sources, and each starts with its label.
#[derive(Default)]
pub(crate) struct Lines {
    /// The source whose last line has no newline yet.
    open: Option<Source>,
}

impl<W: Write> Format<W> for Lines {
    fn add(&mut self, source: &Source, text: &[u8], out: &mut W) -> io::Result<()> {
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            if self.open.as_ref() != Some(source) {
                self.end(out)?;
                source.label.iter().try_for_each(|label| write!(out, "[{label}] "))?;
            }
            out.write_all(line)?;
            self.open = (!line.ends_with(b"\n")).then(|| source.clone());
        }
        Ok(())
    }

    fn end(&mut self, out: &mut W) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |_| writeln!(out))
    }
}
