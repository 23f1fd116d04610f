//! Whether a file has the code that a finding quotes from it.

use std::io;

/// A longer quotation is believed from here on.
const MOST_PIECES: usize = 200;

/// The first piece of `quoted` that no line of a file has. White space, line numbers and `...` do not count.
pub fn misquoted(file: impl Iterator<Item = io::Result<String>>, quoted: &str) -> io::Result<Option<String>> {
    let pieces =
        quoted.lines().map(without_number).flat_map(|line| line.split("...")).flat_map(|it| it.split('…'));
    let pieces = pieces.filter(|piece| piece.contains(char::is_alphanumeric) && !piece.starts_with("```"));
    let mut unseen: Vec<_> = pieces.take(MOST_PIECES).map(|piece| (piece.trim(), squeezed(piece))).collect();
    // A quotation may join lines that the file has apart.
    let (longest, mut recent) = (unseen.iter().map(|it| it.1.len()).max().unwrap_or(0), String::new());
    for line in file {
        recent.drain(..recent.floor_char_boundary(recent.len().saturating_sub(longest)));
        recent += &squeezed(&line?);
        unseen.retain(|(_, piece)| !recent.contains(piece));
        if unseen.is_empty() {
            break;
        }
    }
    Ok(unseen.first().map(|(piece, _)| (*piece).into()))
}

/// Tools show lines as `12\ttext` or `12:text`, and models write `12 | text`.
fn without_number(line: &str) -> &str {
    let rest = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start_matches(' ');
    rest.strip_prefix(['\t', ':', '|']).unwrap_or(line)
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_code_that_is_not_there_is_a_misquotation() {
        let file = "def find(name):\n    run(\n        'é' + name)\n    return 1\n";
        let check = |quoted| super::misquoted(file.lines().map(|it| Ok(it.into())), quoted).unwrap();
        for quoted in
            ["run('é'+name)", "1\tdef find(...):\n  ...\n4 | return 1", "```python\nreturn 1\n```", ""]
        {
            assert_eq!(check(quoted), None, "{quoted}");
        }
        assert_eq!(check("return 1\n  eval(name)").as_deref(), Some("eval(name)"));
    }
}
