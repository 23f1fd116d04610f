//! A history, sorted by object, run and attempt. A `usize` beside a fact is its place in the history.

use agentflow_crds::Status;
use agentflow_link::Launch;
use serde_json::Value;

use crate::tests::history::{Bill, Deed, Seen, Wish};

pub(super) struct Object<'a> {
    pub(super) uid: &'a str,
    pub(super) namespace: &'a str,
    /// As it was first applied.
    pub(super) spec: &'a Value,
    pub(super) wishes: Vec<(usize, &'a Wish)>,
    pub(super) statuses: Vec<(usize, &'a Status)>,
    /// Once it is gone, whether that was with leftovers.
    pub(super) released: Option<bool>,
    pub(super) runs: Vec<Run<'a>>,
}

#[derive(Default)]
pub(super) struct Run<'a> {
    pub(super) id: &'a str,
    pub(super) journal: Vec<(usize, &'a Value)>,
    pub(super) ledger: Vec<(usize, &'a Value)>,
    pub(super) bills: Vec<(usize, &'a Bill)>,
    /// With the worker's number.
    pub(super) deeds: Vec<(usize, u32, &'a Deed)>,
    pub(super) attempts: Vec<Attempt<'a>>,
}

/// As its worker knows it.
pub(super) struct Attempt<'a> {
    pub(super) node: &'a str,
    pub(super) number: u32,
    pub(super) worker: u32,
    pub(super) launch: &'a Launch,
    pub(super) prompt: &'a str,
    pub(super) started: usize,
    /// When it ended, or its worker did.
    pub(super) over: Option<usize>,
    /// Present if it has succeeded.
    pub(super) output: Option<&'a str>,
    pub(super) acknowledged: Option<usize>,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Why the attempt of a `finished` line has failed, or nothing.
pub(super) fn failure(line: &Value) -> &str {
    text(&line["outcome"]["failure"]["reason"])
}

impl<'a> Object<'a> {
    pub(super) fn of(manifest: &'a Value, history: &[&'a Seen]) -> Self {
        let (uid, namespace) = (text(&manifest["metadata"]["uid"]), text(&manifest["metadata"]["namespace"]));
        let (wishes, statuses, runs) = Default::default();
        let mut object =
            Self { uid, namespace, spec: &manifest["spec"], wishes, statuses, released: None, runs };
        for (at, seen) in history.iter().enumerate() {
            match seen {
                Seen::Wished(of, wish) if of == uid => object.wishes.push((at, wish)),
                Seen::Status(of, status) if of == uid => object.statuses.push((at, status)),
                Seen::Released(of, leftovers) if of == uid => object.released = Some(leftovers.is_some()),
                Seen::Journal(run, _)
                | Seen::Ledger(run, _)
                | Seen::Billed(run, _)
                | Seen::Worker(run, ..)
                    if run.starts_with(uid) =>
                {
                    object.run(run).take(at, seen);
                }
                _ => {}
            }
        }
        object
    }

    fn run(&mut self, id: &'a str) -> &mut Run<'a> {
        let known = self.runs.iter().position(|run| run.id == id).unwrap_or(self.runs.len());
        self.runs.extend((known == self.runs.len()).then(|| Run { id, ..Run::default() }));
        &mut self.runs[known]
    }

    /// How often the user had wished something of a kind by then.
    pub(super) fn wished(&self, by: usize, kind: impl Fn(&Wish) -> bool) -> usize {
        self.wishes.iter().filter(|(at, wish)| *at < by && kind(wish)).count()
    }

    pub(super) fn nodes(&self) -> &'a [Value] {
        items(&self.spec["nodes"])
    }

    /// The entry of `nodes` that a node or a member comes from. A called node has none.
    pub(super) fn declaration(&self, node: &str) -> Option<&'a Value> {
        let id = node.split('_').next().filter(|_| !node.contains('#'))?;
        self.nodes().iter().find(|it| it["id"] == id)
    }

    pub(super) fn has_cycle(&self) -> bool {
        !self.spec["maxIterations"].is_null()
    }

    pub(super) fn has_trigger(&self) -> bool {
        !self.spec["trigger"].is_null()
    }

    pub(super) fn is_flow(&self) -> bool {
        self.nodes().is_empty()
    }

    /// The statuses that are about `run`.
    pub(super) fn statuses_of(&self, run: &Run<'_>) -> impl Iterator<Item = (usize, &'a Status)> {
        self.statuses
            .iter()
            .copied()
            .filter(|(_, it)| it.run.as_deref() == Some(run.id) && it.started_at.is_some())
    }
}

impl<'a> Run<'a> {
    fn take(&mut self, at: usize, seen: &'a Seen) {
        match seen {
            Seen::Journal(_, line) => self.journal.push((at, line)),
            Seen::Ledger(_, line) => self.ledger.push((at, line)),
            Seen::Billed(_, bill) => self.bills.push((at, bill)),
            Seen::Worker(_, worker, deed) => self.take_deed(at, *worker, deed),
            _ => {}
        }
    }

    fn take_deed(&mut self, at: usize, worker: u32, deed: &'a Deed) {
        self.deeds.push((at, worker, deed));
        for attempt in self.attempts.iter_mut().filter(|it| it.worker == worker) {
            match deed {
                Deed::Ended(id, output) if *id == attempt.launch.id => {
                    (attempt.over, attempt.output) = (Some(at), output.as_deref());
                }
                Deed::Acknowledged(id) if *id == attempt.launch.id => {
                    (attempt.over, attempt.acknowledged) = (attempt.over.or(Some(at)), Some(at));
                }
                Deed::Died => attempt.over = attempt.over.or(Some(at)),
                _ => {}
            }
        }
        if let Deed::Started(launch, prompt) = deed {
            let (node, number, (over, output, acknowledged)) =
                (&*launch.id.node, launch.id.attempt, Default::default());
            self.attempts.push(Attempt {
                node,
                number,
                worker,
                launch,
                prompt,
                started: at,
                over,
                output,
                acknowledged,
            });
        }
    }

    /// The journal's lines of one kind.
    pub(super) fn lines(&self, event: &str) -> impl DoubleEndedIterator<Item = (usize, &'a Value)> {
        self.journal.iter().copied().filter(move |(_, line)| line["event"] == event)
    }

    pub(super) fn line_of(&self, event: &str, attempt: &Attempt<'_>) -> Option<(usize, &'a Value)> {
        self.lines(event).find(|(_, line)| line["node"] == attempt.node && line["attempt"] == attempt.number)
    }

    pub(super) fn attempt_of(&self, line: &Value) -> Option<&Attempt<'a>> {
        self.attempts.iter().find(|it| line["node"] == it.node && line["attempt"] == it.number)
    }

    /// A node's latest attempt by then, if it had succeeded.
    pub(super) fn success(&self, node: &str, by: usize) -> Option<&Attempt<'a>> {
        let latest = self.attempts.iter().rfind(|it| it.node == node && it.started < by);
        latest.filter(|it| it.output.is_some() && it.over < Some(by))
    }

    /// The tool calls that were made by then: who made each, its arguments, and its answer if it has succeeded.
    pub(super) fn tool_calls(&self, tool: &str, by: usize) -> Vec<ToolCall<'a>> {
        let deeds = || self.deeds.iter().filter(|(at, ..)| *at < by);
        let calls = deeds().filter_map(|(at, worker, deed)| {
            let Deed::Asked(node, number, name, arguments) = deed else { return None };
            let answer =
                deeds().filter(|it| it.0 > *at && it.1 == *worker).find_map(|(.., deed)| match deed {
                    Deed::Answered(answered, answer) if answered == number => Some(answer),
                    _ => None,
                });
            (*name == tool).then_some(ToolCall { at: *at, node, arguments, answer })
        });
        calls.collect()
    }
}

pub(super) struct ToolCall<'a> {
    pub(super) at: usize,
    pub(super) node: &'a str,
    pub(super) arguments: &'a Value,
    pub(super) answer: Option<&'a Value>,
}
