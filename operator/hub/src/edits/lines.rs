//! Merges hunks without the file that they apply to. Where hunks meet, they hold all of its lines between them.

use std::ops::Range;

use diffy::{DiffOptions, Hunk, Line, Patch};

const CONTEXT_LINES: usize = 3;
/// Comparing takes time that can grow with the square of this.
const MAX_BYTES: usize = 4 << 20;

/// A hunk of one of the three versions.
struct Edit<'a> {
    version: usize,
    /// From 0.
    replaced: Range<usize>,
    hunk: &'a Hunk<'a, [u8]>,
}

/// The hunks that make both `ours` and `theirs`, which have each gone on from `shared`. `None` if they conflict.
pub(super) fn merge(shared: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let bodies = Some([shared, ours, theirs]).filter(|all| all.iter().all(|it| it.len() <= MAX_BYTES))?;
    let patches: Vec<_> = bodies.into_iter().map(|it| Patch::from_bytes(it).ok()).collect::<Option<_>>()?;
    let mut edits = Vec::new();
    for (version, patch) in patches.iter().enumerate() {
        for hunk in patch.hunks() {
            let old = hunk.old_range();
            let start = u32::try_from(old.start()).ok()?.checked_sub((!old.is_empty()).into())? as usize;
            edits.push(Edit { version, replaced: start..start + old.len(), hunk });
        }
    }
    edits.sort_by_key(|edit| edit.replaced.start);

    let (mut body, mut rest, mut growth) = (Vec::new(), &edits[..], 0_isize);
    while let Some(first) = rest.first() {
        let (start, mut original, mut count) = (first.replaced.start, Vec::new(), 0);
        while let Some(edit) = rest.get(count).filter(|it| it.replaced.start <= start + original.len()) {
            let known = start + original.len() - edit.replaced.start;
            original.extend(edit.hunk.lines().iter().filter_map(before).skip(known));
            count += 1;
        }
        let stretch = rest.split_off(..count)?;
        let [shared, ours, theirs] = [0, 1, 2].map(|version| edited(&original, start, stretch, version));
        let merged = diffy::merge_bytes(&shared?, &ours?, &theirs?).ok()?;
        let merged: Vec<_> = merged.split_inclusive(|byte| *byte == b'\n').collect();
        if merged != original {
            write_hunk([(start, &original), (start.checked_add_signed(growth)?, &merged)], &mut body);
            growth += merged.len().cast_signed() - original.len().cast_signed();
        }
    }
    Some(body)
}

fn before<'a>(line: &Line<'a, [u8]>) -> Option<&'a [u8]> {
    if let Line::Context(text) | Line::Delete(text) = line { Some(text) } else { None }
}

/// What one version has made of `original`, which begins at line `start`.
fn edited(original: &[&[u8]], start: usize, edits: &[Edit<'_>], version: usize) -> Option<Vec<u8>> {
    let (mut lines, mut done) = (Vec::new(), 0);
    for Edit { replaced, hunk, .. } in edits.iter().filter(|edit| edit.version == version) {
        lines.extend(original.get(done..replaced.start - start)?);
        lines.extend(hunk.lines().iter().filter_map(|line| before(&line.reverse())));
        done = replaced.end - start;
    }
    lines.extend(original.get(done..)?);
    Some(lines.concat())
}

/// Each side is its first line's place, from 0, and its lines.
fn write_hunk(sides: [(usize, &[&[u8]]); 2], out: &mut Vec<u8>) {
    let [old, new] = sides.map(|(start, it)| format!("{},{}", start + usize::from(!it.is_empty()), it.len()));
    out.extend(format!("@@ -{old} +{new} @@\n").bytes());
    let mut write = |sign: u8, line: &[u8]| {
        let end: &[u8] = if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
        out.extend([&[sign], line, end].concat());
    };
    // Git takes a hunk that ends without context for one at the end of the file.
    let [old, new] = sides.map(|(_, lines)| lines);
    let ends = old.iter().rev().zip(new.iter().rev());
    let trailing = ends.take(CONTEXT_LINES).take_while(|(old, new)| old == new).count();
    let [from, to] = [old, new].map(|lines| lines[..lines.len() - trailing].concat());
    let patch = DiffOptions::new().set_context_len(old.len() + new.len()).create_patch_bytes(&from, &to);
    for line in patch.hunks().iter().flat_map(Hunk::lines) {
        match line {
            Line::Context(text) => write(b' ', text),
            Line::Delete(text) => write(b'-', text),
            Line::Insert(text) => write(b'+', text),
        }
    }
    old[old.len() - trailing..].iter().for_each(|line| write(b' ', line));
}
