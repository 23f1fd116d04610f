//! Files as editors save them.

use std::borrow::Cow;

use super::MAX_BYTES;
use super::tree::Unreadable;

/// Line breaks to YAML 1.1 alone.
pub(super) const OLD_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

/// `text` without a byte order mark, and with `\n` at the end of each line. That of the last may be missing.
pub fn as_typed(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if !text.contains('\r') {
        return text.into();
    }
    // The first is left by a second conversion for Windows.
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").into()
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes[..offset].split(|&byte| byte == b'\n').count()
}

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    if bytes.len() > MAX_BYTES {
        let message = format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20);
        return Err(Unreadable::new(1, message));
    }
    let at = |offset, cause| Unreadable::new(line_at(bytes, offset), format!("{cause}; save it as UTF-8"));
    let text =
        str::from_utf8(bytes).map_err(|error| at(error.valid_up_to(), "the file is not UTF-8 text"))?;
    match text.find('\0') {
        Some(offset) => Err(at(offset, "the file holds a NUL character, so it is not UTF-8 text")),
        None => Ok(as_typed(text)),
    }
}

/// Text that is copied from a web page looks right, and the parser stumbles only on the line after.
pub(super) fn with_hint(mut fault: Unreadable, text: &str) -> Unreadable {
    let mut near = (1..=fault.line).zip(text.lines()).skip((fault.line as usize).saturating_sub(2));
    if let Some((number, _)) = near.find(|(_, line)| line.contains('\u{a0}')) {
        fault.message = format!("{}; line {number} has a no-break space", fault.message);
    }
    fault
}

/// Where kubectl would make something else of good YAML, without a word. `text` is what `bytes` decode to.
pub(super) fn misread_by_kubectl(bytes: &[u8], text: &str) -> Option<Unreadable> {
    if let Some(offset) = bytes.windows(4).position(|it| it == b"\r---") {
        let message = "kubectl drops a document that follows a line with only a carriage return at its end";
        return Some(Unreadable::new(line_at(bytes, offset), message));
    }
    let mut has_ended = false;
    (1_usize..).zip(text.lines()).find_map(|(number, line)| {
        if let Some(sign) = line.chars().find(|sign| OLD_BREAKS.contains(sign)) {
            let code = u32::from(sign);
            let advice = format!("remove it, or write `\\u{code:04X}` in double quotes");
            return Some(Unreadable::new(
                number,
                format!("kubectl takes U+{code:04X} for a line break; {advice}"),
            ));
        }
        let first = line.split_whitespace().next().filter(|word| !word.starts_with('#'))?;
        let is_dropped = has_ended && !["---", "..."].contains(&first);
        has_ended = first == "..." && line.starts_with(first);
        is_dropped
            .then(|| Unreadable::new(number, "kubectl drops a document after `...`; put `---` before it"))
    })
}
