//! An attempt's texts and its trace, by ranges of bytes, so that the size of a log does not matter.

use std::io;

use agentflow_evidence::clip;
use agentflow_hub::{Attempt, Excerpt, Run};
use agentflow_link as link;
use agentflow_plan::NodeIx;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::chronicle::Span;
use super::node::find;
use super::{Limit, Question, Study};
use crate::streaming::{bad_input, missing};

const MOST_BYTES: usize = 1 << 20;

const CONTENT_CHARS: usize = 32 << 10;
const CHARACTER_BYTES: usize = 4;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stream {
    /// What a model was asked. A script is shown with labels in place of other nodes' results.
    Prompt,
    /// The node's result.
    #[default]
    Output,
    Stdout,
    Stderr,
    /// What it changed in its worktree.
    Diff,
}

/// One attempt of a node, or the node before its first.
pub(super) struct Source<'a> {
    run: &'a Run,
    node: NodeIx,
    span: Option<Span>,
    pub(super) attempt: Option<Attempt>,
}

impl<'a> Source<'a> {
    pub(super) fn of(run: &'a Run, node: NodeIx, span: Option<Span>) -> io::Result<Self> {
        let attempt = match span {
            Some(Span { end: Some(end), .. }) => Some(run.attempt_at(end.place)?),
            Some(span) => run.current(node)?.filter(|attempt| attempt.number == span.number),
            None => None,
        };
        Ok(Self { run, node, span, attempt })
    }

    fn named(study: &'a Study, id: &str, number: Option<u32>) -> io::Result<Self> {
        let (node, chronicle) = (find(&study.run, id)?, study.chronicle()?);
        let numbered =
            |it| chronicle.attempt(node, it).ok_or_else(|| missing(format!("`{id}` has no attempt {it}")));
        let span = number.map(numbered).transpose()?.or(chronicle.attempts(node).last());
        Self::of(&study.run, node, span.copied())
    }

    pub(super) fn stream(&self, stream: Stream) -> io::Result<Excerpt> {
        let written = |stream| self.attempt.as_ref().map(|attempt| attempt.stream(stream).clone());
        let found = match stream {
            Stream::Prompt => Some(self.prompt()?),
            Stream::Output => self.attempt.as_ref().and_then(Attempt::output),
            Stream::Stdout => written(link::Stream::Stdout),
            Stream::Stderr => written(link::Stream::Stderr),
            Stream::Diff => written(link::Stream::Diff),
        };
        Ok(found.unwrap_or_default())
    }

    fn prompt(&self) -> io::Result<Excerpt> {
        let kept =
            self.span.filter(Span::was_launched).map(|span| self.run.prompt_at(span.place)).transpose()?;
        Ok(kept.filter(|kept| !kept.is_empty()).unwrap_or_else(|| {
            let graph = &self.run.graph;
            let of_fleet = self.run.state().fleet.as_ref().and_then(|fleet| fleet.prompt(graph, self.node));
            let (graph, node) = graph
                .graft_of(self.node)
                .map_or((&**graph, self.node), |it| (&*it.graph, it.inner(self.node)));
            of_fleet.unwrap_or_else(|| agentflow_plan::preview(graph, node)).into_bytes().into()
        }))
    }

    fn has_ended(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.finished_at.is_some())
    }

    fn extent(&self, (from, to): (u64, u64), whole: &Excerpt) -> Extent {
        let attempt = self.span.map_or(0, |span| span.number);
        Extent { from, to, size: whole.len(), attempt, ended: self.has_ended() }
    }
}

/// Which bytes an answer has.
#[derive(Serialize, JsonSchema)]
struct Extent {
    /// Pass it as `before` to read backwards.
    from: u64,
    /// Pass it as `from` to read on.
    to: u64,
    /// How many there are by now.
    size: u64,
    /// 0 before the node's first.
    attempt: u32,
    /// Whether the attempt has ended.
    ended: bool,
}

fn refuse_both(from: Option<u64>, before: Option<u64>) -> io::Result<()> {
    from.and(before).map_or(Ok(()), |_| Err(bad_input("give `from` or `before`, not both")))
}

/// Reads a node's output, prompt, stdout, stderr or diff. Without `from` or `before`, it gives the end.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Text {
    /// The node's id, such as `review_3`, `lead` or `reviewer#2`.
    node: String,
    #[serde(default)]
    stream: Stream,
    /// Its number, instead of the latest.
    attempt: Option<u32>,
    /// The first byte to give.
    from: Option<u64>,
    /// The byte before which to end.
    before: Option<u64>,
    /// In bytes. A whole character is given at least.
    #[serde(default)]
    limit: Limit<{ 64 << 10 }, MOST_BYTES>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TextPart {
    /// With U+FFFD for what is not UTF-8.
    text: String,
    #[serde(flatten)]
    extent: Extent,
}

impl Question for Text {
    type Answer = TextPart;

    fn answer(self, study: &Study) -> io::Result<TextPart> {
        refuse_both(self.from, self.before)?;
        let source = Source::named(study, &self.node, self.attempt)?;
        let whole = source.stream(self.stream)?;
        let visible = whole.head(self.before.unwrap_or(u64::MAX));
        let (text, range) = characters(&visible, self.from, self.limit.0, source.has_ended())?;
        Ok(TextPart { text, extent: source.extent(range, &whole) })
    }
}

/// Up to `limit` bytes from `from`, or else from the end, without splitting a character.
fn characters(
    whole: &Excerpt,
    from: Option<u64>,
    limit: usize,
    is_final: bool,
) -> io::Result<(String, (u64, u64))> {
    let limit = limit.max(CHARACTER_BYTES) as u64;
    let start = from.map_or(whole.len().saturating_sub(limit), |from| from.min(whole.len()));
    let bytes = whole.after(start).head(limit).read()?;
    let is_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
    let leading = bytes.iter().take(CHARACTER_BYTES - 1).take_while(is_continuation).count();
    let skipped = if from.is_none() && start > 0 { leading } else { 0 };
    let (start, bytes) = (start + skipped as u64, &bytes[skipped..]);
    let is_cut = !is_final || start + (bytes.len() as u64) < whole.len();
    let torn = bytes.utf8_chunks().last().map(|chunk| chunk.invalid());
    let torn = torn.filter(|tail| is_cut && str::from_utf8(tail).is_err_and(|it| it.error_len().is_none()));
    let bytes = &bytes[..bytes.len() - torn.map_or(0, <[u8]>::len)];
    Ok((String::from_utf8_lossy(bytes).into(), (start, start + bytes.len() as u64)))
}

/// Reads what an agent said and did, such as the transcript of `lead`. Without `from` or `before`, it gives the end.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trace {
    /// The node's id, such as `review_3`, `lead` or `reviewer#2`.
    node: String,
    /// Its number, instead of the latest.
    attempt: Option<u32>,
    /// The `to` of an earlier answer, or 0.
    from: Option<u64>,
    /// The `from` of an earlier answer.
    before: Option<u64>,
    /// In bytes of the agent's stdout. A whole line is given at least.
    #[serde(default)]
    limit: Limit<{ 256 << 10 }, MOST_BYTES>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TracePart {
    events: Vec<TraceEvent>,
    #[serde(flatten)]
    extent: Extent,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct TraceEvent {
    /// `message`, `reasoning`, `tool_call`, `tool_result`, `warning`, `error` or `stdout`.
    kind: String,
    /// A tool's name, or a short label.
    title: String,
    content: String,
    /// Present when `content` is only the start. The node's stdout has all of it.
    cut: Option<bool>,
}

impl Question for Trace {
    type Answer = TracePart;

    fn answer(self, study: &Study) -> io::Result<TracePart> {
        refuse_both(self.from, self.before)?;
        let source = Source::named(study, &self.node, self.attempt)?;
        let (whole, agent) = (source.stream(Stream::Stdout)?, study.run.graph.task(source.node).agent);
        let (visible, mut events) = (whole.head(self.before.unwrap_or(u64::MAX)), Vec::new());
        let range = lines(&visible, self.from, self.limit.0 as u64, source.has_ended(), |line| {
            events.extend(agentflow_agents::trace(agent, line).into_iter().map(|event| {
                let content = clip(&event.content, CONTENT_CHARS);
                let cut = (content != event.content).then_some(true);
                TraceEvent { kind: event.kind.to_string(), title: event.title, content, cut }
            }));
        })?;
        Ok(TracePart { events, extent: source.extent(range, &whole) })
    }
}

/// Visits the whole lines in about `limit` bytes from `from`, or else at the end, and returns their range.
fn lines(
    whole: &Excerpt,
    from: Option<u64>,
    limit: u64,
    is_final: bool,
    mut visit: impl FnMut(&[u8]),
) -> io::Result<(u64, u64)> {
    let start = from.map_or_else(|| start_of_last(whole, limit), |from| Ok(from.min(whole.len())))?;
    let visit = |line: &[u8]| {
        visit(line);
        Ok(())
    };
    Ok((start, start + whole.after(start).lines(from.map_or(u64::MAX, |_| limit), is_final, visit)?))
}

/// Where the first line begins that lies within the last `span` bytes, or else the last line.
fn start_of_last(whole: &Excerpt, span: u64) -> io::Result<u64> {
    let start = whole.len().saturating_sub(span);
    if start == 0 || span >= Excerpt::LINE_BYTES {
        return Ok(start);
    }
    match whole.after(start - 1).head(span).read()?.iter().position(|byte| *byte == b'\n') {
        Some(offset) => Ok(start + offset as u64),
        None => start_of_last(whole, span * 2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "aé€😀\n😀€é\n\na long line of 😀 that is longer than most limits\nz";

    #[test]
    fn pages_of_any_size_add_up_to_the_text_in_both_directions() {
        let whole = Excerpt::from(TEXT.as_bytes().to_vec());
        for limit in 1..20 {
            let by_lines = |whole: &Excerpt, from| {
                let mut text = Vec::new();
                let range = lines(whole, from, limit as u64, true, |line| text.extend(line)).expect("lines");
                (String::from_utf8(text).expect("text"), range)
            };
            let by_characters = |whole: &Excerpt, from| characters(whole, from, limit, true).expect("text");
            for read in [&by_lines as &dyn Fn(&Excerpt, _) -> _, &by_characters] {
                let (mut forwards, mut backwards, mut from, mut before) =
                    (String::new(), String::new(), 0, whole.len());
                while from < whole.len() {
                    let (text, (_, to)) = read(&whole, Some(from));
                    (forwards, from) = (forwards + &text, to);
                }
                while before > 0 {
                    let (text, (start, _)) = read(&whole.head(before), None);
                    (backwards, before) = (text + &backwards, start);
                }
                assert_eq!([forwards, backwards], [TEXT; 2], "{limit}");
            }
        }
    }

    #[test]
    fn what_is_still_being_written_is_held_back() {
        let whole = Excerpt::from(b"one\ntw\xe2\x82".to_vec());
        assert_eq!(characters(&whole, None, 99, false).expect("text"), ("one\ntw".into(), (0, 6)));
        assert_eq!(characters(&whole, None, 99, true).expect("text"), ("one\ntw\u{fffd}".into(), (0, 8)));
        assert_eq!(lines(&whole, Some(0), 99, false, |_| ()).expect("lines"), (0, 4));
    }
}
