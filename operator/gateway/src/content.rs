//! Bounds the input tokens of a request by what it holds. No token stands for less than a byte.

use serde_json::{Map, Value};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

/// The most that any model is known to count for one image, rounded up.
const IMAGE_TOKENS: u64 = 50_000;
const IMAGES: [&str; 4] = ["image", "image_url", "input_image", "computer_screenshot"];
/// Keys of a part whose content is elsewhere, or is no text.
const POINTERS: [&str; 12] = [
    "audio",
    "audio_url",
    "file",
    "file_data",
    "file_id",
    "file_url",
    "frames",
    "input_audio",
    "source",
    "url",
    "video",
    "video_url",
];

/// Keys of a request, or of one of its parts, that say how long it is cached.
const CACHE_MARKS: [&str; 3] = ["cache_control", "prompt_cache_breakpoint", "prompt_cache_options"];
/// Keys of a request, and of its parts, that hold parts.
const CONVERSATION: [&str; 4] = ["messages", "input", "system", "instructions"];
const INNER_PARTS: [&str; 3] = ["content", "output", "tool_changes"];

/// What the parts of a conversation add to, or take from, its size in bytes.
#[derive(Default)]
pub(crate) struct Content<'a> {
    pub(crate) added: u64,
    pub(crate) removed: u64,
    /// Whether it refers to something that the provider holds or fetches, or holds a file.
    pub(crate) is_open_ended: bool,
    pub(crate) caches_long: bool,
    /// Whether it asks the provider for a summary.
    pub(crate) compacts: bool,
    /// Every tool that it defines, at its top or within the conversation.
    pub(crate) tools: Vec<&'a Value>,
    /// The parts that the provider replaces with a tool's definition.
    references: u64,
}

impl<'a> Content<'a> {
    pub(crate) fn of(request: &'a Map<String, Value>) -> Self {
        let mut content = Self::default();
        content.add_tools(request);
        content.add_fields(request, &CONVERSATION);
        if content.references > 0 {
            let largest = content.tools.iter().map(|tool| tool.to_string().len()).max();
            content.added += content.references * largest.unwrap_or(0) as u64;
        }
        content
    }

    fn add_fields(&mut self, fields: &'a Map<String, Value>, with_parts: &[&str]) {
        self.caches_long |= caches_long(fields);
        fields.iter().for_each(|(key, value)| self.add(value, with_parts.contains(&key.as_str())));
    }

    fn add(&mut self, value: &'a Value, is_part: bool) {
        match value {
            Value::String(text) => self.added += expansion(text),
            Value::Array(items) => items.iter().for_each(|item| self.add(item, is_part)),
            Value::Object(fields) if !is_part => self.add_fields(fields, &[]),
            Value::Object(part) if is_image(part) => {
                (self.added, self.removed) = (self.added + IMAGE_TOKENS, self.removed + text_bytes(value));
                self.caches_long |= caches_long(part);
            }
            Value::Object(part) => {
                self.is_open_ended |= points_elsewhere(part);
                self.compacts |= kind(part) == "compaction_trigger";
                self.references += u64::from(kind(part) == "tool_reference");
                self.add_tools(part);
                self.add_fields(part, &INNER_PARTS);
            }
            _ => {}
        }
    }

    /// Besides a list, Responses takes changes to it, and Messages one more tool.
    fn add_tools(&mut self, holder: &'a Map<String, Value>) {
        let list = |value: &'a Value| value.as_array().into_iter().flatten();
        let tools = holder.get("tools").unwrap_or(&Value::Null);
        let changes = list(&tools["add"]).chain(list(&tools["replace"])).chain(holder.get("tool"));
        self.tools.extend(list(tools).chain(changes.filter_map(|change| change.get("definition"))));
    }
}

fn caches_long(fields: &Map<String, Value>) -> bool {
    let mut lifetimes = CACHE_MARKS.into_iter().filter_map(|key| fields.get(key)?["ttl"].as_str());
    lifetimes.any(|ttl| ttl != "5m" && ttl != "30m")
}

fn kind(part: &Map<String, Value>) -> &str {
    part.get("type").and_then(Value::as_str).unwrap_or_default()
}

fn is_image(part: &Map<String, Value>) -> bool {
    IMAGES.contains(&kind(part))
}

fn points_elsewhere(part: &Map<String, Value>) -> bool {
    let has = |key: &str| part.get(key).is_some_and(|value| !value.is_null());
    match kind(part) {
        "item_reference" | "image_generation_call" => true,
        // The source of a search result only names it, and that of a text is the text.
        "search_result" => false,
        "document" if part.get("source").is_some_and(|source| source["type"] == "text") => false,
        "reasoning" => has("id") && !has("encrypted_content") && !has("content"),
        "" if has("id") && !has("role") => true,
        _ => POINTERS.into_iter().any(has),
    }
}

fn text_bytes(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Object(fields) => fields.values().map(text_bytes).sum(),
        _ => 0,
    }
}

/// Some tokenizers first spell ligatures out, which makes one character up to eleven times as long.
fn expansion(text: &str) -> u64 {
    if text.is_ascii() || is_nfkc_quick(text.chars().filter(|c| !c.is_ascii())) == IsNormalized::Yes {
        return 0;
    }
    let growth =
        |c: char| [c].into_iter().nfkc().map(char::len_utf8).sum::<usize>().saturating_sub(c.len_utf8());
    text.chars().filter(|c| !c.is_ascii()).map(growth).sum::<usize>() as u64
}
