//! YAML text to trees, with aliases and merge keys worked out.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};

use super::tree::{Data, Entry, Item, Unreadable, line_number, too_deep};
use super::{MAX_ALIASED_BYTES, MAX_ALIASED_VALUES, MAX_DEPTH};

/// Adds each of the documents in `text` to `roots`.
pub(super) fn parse(text: &str, roots: &mut Vec<Item>) -> Result<(), Unreadable> {
    let mut builder =
        Builder { events: Parser::new_from_str(text), anchors: HashMap::new(), copied: Copied::default() };
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(()),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => builder.anchors.clear(),
            (event, span) => roots.push(builder.item(event, span, 0)?),
        }
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Item>,
    copied: Copied,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Unreadable> {
        self.events.next_event().unwrap_or(Ok((Event::StreamEnd, Span::default()))).map_err(|error| {
            let (at, cause) = (error.marker(), error.info());
            // The parser has a depth limit of its own, which it can reach while it looks ahead.
            if cause.contains("recursion limit") {
                return Unreadable::new(at.line(), too_deep());
            }
            Unreadable::new(at.line(), format!("not valid YAML: {cause} (column {})", at.col() + 1))
        })
    }

    fn item(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Item, Unreadable> {
        let line = line_number(span.start.line());
        let fail = |message: String| Unreadable::new(line, message);
        let (data, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (scalar(&text, style, tag.as_deref(), span), anchor, tag)
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                return Err(fail(too_deep()));
            }
            Event::SequenceStart(anchor, tag) => (self.list(depth + 1)?, anchor, tag),
            Event::MappingStart(anchor, tag) => (self.map(depth + 1)?, anchor, tag),
            Event::Alias(anchor) => {
                let named = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| fail("an alias lies within its anchor".into()))?;
                self.copied.charge(named, depth).map_err(fail)?;
                return Ok(Item { line, data: named.data.clone() });
            }
            _ => return Err(fail("not valid YAML: a value is missing".into())),
        };
        if tag.is_some_and(|tag| !is_supported(&tag)) {
            return Err(fail("YAML tags are not supported; put text that starts with `!` in quotes".into()));
        }
        let item = Item { line, data };
        if anchor != 0 {
            self.copied.charge(&item, depth).map_err(fail)?;
            self.anchors.insert(anchor, item.clone());
        }
        Ok(item)
    }

    fn list(&mut self, depth: usize) -> Result<Data, Unreadable> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Data::List(items.into())),
                (event, span) => items.push(self.item(event, span, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Data, Unreadable> {
        let (mut entries, mut merges) = (Vec::new(), Vec::new());
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => return Ok(Data::Map(merged(entries, merges)?.into())),
                (event, span) => self.item(event, span, depth)?,
            };
            let (event, span) = self.next()?;
            let value = Item { line: key.line, data: self.item(event, span, depth)?.data };
            let (key, is_bare) = match key.data {
                Data::Bare(key) if &*key == "<<" => {
                    merges.push((entries.len(), value));
                    continue;
                }
                Data::Bare(key) => (key, true),
                Data::Text(key) | Data::Block { text: key, .. } => (key, false),
                _ => {
                    let message = "a key must be text; put a value that starts with `{{` in quotes";
                    return Err(Unreadable::new(key.line, message));
                }
            };
            entries.push(Entry { key, is_bare, is_contested: false, value });
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Data {
    match (style, tag) {
        (ScalarStyle::Literal, _) => {
            Data::Block { text: text.into(), first_line: line_number(span.start.line() + 1) }
        }
        (ScalarStyle::Plain, None) => Data::Bare(text.into()),
        (_, Some(tag)) if tag.is_yaml_core_schema() && tag.suffix != "str" => Data::Bare(text.into()),
        _ => Data::Text(text.into()),
    }
}

fn is_supported(tag: &Tag) -> bool {
    tag.is_yaml_core_schema() && ["str", "int", "float", "bool", "null", "seq", "map"].contains(&&*tag.suffix)
}

/// Lays a map's own entries over those that its `<<` keys bring in. Each merge comes with the number of
/// own entries before it.
fn merged(own: Vec<Entry>, merges: Vec<(usize, Item)>) -> Result<Vec<Entry>, Unreadable> {
    let Some(&(own_before_merge, _)) = merges.last() else { return Ok(own) };
    let mut entries: Vec<Entry> = Vec::new();
    let mut places = HashMap::new();
    for (_, Item { line, data }) in merges {
        let sources = match data {
            Data::List(sources) => sources.into_vec(),
            data => vec![Item { line, data }],
        };
        for source in sources.into_iter().rev() {
            let Data::Map(brought) = source.data else {
                return Err(Unreadable::new(line, "`<<` takes a map or a list of maps"));
            };
            for entry in brought {
                match *places.entry(entry.key.clone()).or_insert(entries.len()) {
                    place if place < entries.len() => entries[place] = entry,
                    _ => entries.push(entry),
                }
            }
        }
    }
    for (position, entry) in own.into_iter().enumerate() {
        match places.remove(&entry.key) {
            Some(place) => entries[place] = Entry { is_contested: position < own_before_merge, ..entry },
            None => entries.push(entry),
        }
    }
    Ok(entries)
}

/// What anchors and aliases have copied so far.
#[derive(Default)]
struct Copied {
    values: usize,
    bytes: usize,
}

impl Copied {
    /// Counts a copy of `item` at `depth`, before it is made.
    fn charge(&mut self, item: &Item, depth: usize) -> Result<(), String> {
        self.values += 1;
        self.bytes += item.text().map_or(0, str::len);
        if self.values > MAX_ALIASED_VALUES {
            return Err(format!("aliases expand past the limit of {MAX_ALIASED_VALUES} values"));
        }
        if self.bytes > MAX_ALIASED_BYTES {
            return Err(format!("aliases expand past the limit of {} MiB of text", MAX_ALIASED_BYTES >> 20));
        }
        match &item.data {
            Data::List(_) | Data::Map(_) if depth == MAX_DEPTH => Err(too_deep()),
            Data::List(items) => items.iter().try_for_each(|item| self.charge(item, depth + 1)),
            _ => item.entries().iter().try_for_each(|entry| {
                self.bytes += entry.key.len();
                self.charge(&entry.value, depth + 1)
            }),
        }
    }
}
