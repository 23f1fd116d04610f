//! Mutates seeds word by word, and shrinks what fails.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::fixtures::contents;

/// What became of an input, in a few words, or else the promise that it broke. A first line tells faults apart.
pub(super) type Verdict = Result<String, String>;

const EXTREMES: &str = "0 1 2 -1 255 1e3 1e308 0.5 2147483648 4294967295 4294967296 9223372036854775807 \
    18446744073709551615 18446744073709551616 null true [] {} \"\" é 😀 \u{feff} \u{85} \u{2028} \r \t \\";
const LONGEST: usize = 32 << 10;

/// Runs of letters, of digits or of blanks, and single signs.
fn words(text: &[u8]) -> Vec<&[u8]> {
    text.chunk_by(|a, b| class(*a).is_some() && class(*a) == class(*b)).collect()
}

fn class(byte: u8) -> Option<u8> {
    match byte {
        b'0'..=b'9' => Some(b'0'),
        b'a'..=b'z' | b'A'..=b'Z' | b'_' => Some(b'a'),
        b' ' => Some(b' '),
        0x80.. => Some(0x80),
        _ => None,
    }
}

fn stretch<T>(random: &mut Rng, all: &[T]) -> std::ops::Range<usize> {
    let (start, most) = (random.usize(..=all.len()), 1 << random.usize(..5));
    start..all.len().min(start + random.usize(..=most))
}

fn mutate(random: &mut Rng, input: &[u8], corpus: &[Vec<u8>]) -> Vec<u8> {
    let other = &corpus[random.usize(..corpus.len())];
    let by_line = random.usize(..4) == 0;
    let [mut parts, spare] = [input, other]
        .map(|text| if by_line { text.split_inclusive(|it| *it == b'\n').collect() } else { words(text) });
    let extremes: Vec<_> = EXTREMES.split(' ').map(str::as_bytes).collect();
    let (place, byte) = (stretch(random, &parts), [random.u8(..)]);
    let one = place.start..parts.len().min(place.start + 1);
    let is_like = |it: &&[u8]| parts.get(one.start).is_some_and(|own| class(own[0]) == class(it[0]));
    let (place, new) = match random.usize(..16) {
        0..2 => (place, Vec::new()),
        2..4 => (place.start..place.start, parts[stretch(random, &parts)].to_vec()),
        4..7 => (place.start..place.start, spare[stretch(random, &spare)].to_vec()),
        7..9 => (place, spare[stretch(random, &spare)].to_vec()),
        9..13 => {
            let alike: Vec<_> = spare.iter().copied().filter(is_like).collect();
            (one, random.choice(alike).into_iter().collect())
        }
        13..15 => {
            let number = (one.start..parts.len()).find(|at| parts[*at][0].is_ascii_digit() && random.bool());
            (number.map_or(one, |at| at..at + 1), random.choice(extremes).into_iter().collect())
        }
        _ => (one, vec![&byte[..]]),
    };
    parts.splice(place, new);
    parts.concat()
}

fn judge(target: &mut impl FnMut(&[u8]) -> Verdict, input: &[u8]) -> Verdict {
    catch_unwind(AssertUnwindSafe(|| target(input))).unwrap_or_else(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("panic: {}", said.unwrap_or_default()))
    })
}

/// Without what it quotes or counts.
fn gist(text: &str) -> String {
    let plain = text.lines().next().unwrap_or_default().split(['`', '"']).step_by(2);
    plain.flat_map(str::chars).filter(char::is_ascii_alphabetic).take(80).collect()
}

fn shrink(target: &mut impl FnMut(&[u8]) -> Verdict, mut input: Vec<u8>, fault: &str) -> Vec<u8> {
    for size in [256, 64, 16, 8, 4, 3, 2, 1, 1] {
        for start in (0..words(&input).len()).step_by(size.max(4) / 4).rev() {
            let mut parts = words(&input);
            parts.drain(start.min(parts.len())..parts.len().min(start + size));
            let smaller = parts.concat();
            if judge(target, &smaller).is_err_and(|it| gist(&it) == fault) {
                input = smaller;
            }
        }
    }
    input
}

/// Tries the seeds, and then always the same `cases` mutations of them.
///
/// With `FUZZ_SECONDS` it tries new ones for that long instead, and builds on each that has a new outcome.
/// `FUZZ_CORPUS` names a directory of more seeds, such as a coverage-guided fuzzer has kept.
pub(super) fn fuzz(mut corpus: Vec<Vec<u8>>, cases: usize, mut target: impl FnMut(&[u8]) -> Verdict) {
    let patience = std::env::var("FUZZ_SECONDS").ok().map(|it| Duration::from_secs(it.parse().unwrap()));
    corpus.extend(
        std::env::var_os("FUZZ_CORPUS").into_iter().flat_map(|dir| contents(dir.as_ref()).into_values()),
    );
    let (mut random, seeds) = (patience.map_or(Rng::with_seed(1), |_| Rng::new()), corpus.len());
    let (mut outcomes, mut faults, began) = (HashSet::new(), BTreeMap::new(), Instant::now());
    let (mut count, mut slowest) = (0, (Duration::ZERO, Vec::new()));
    while patience.map_or(count < seeds + cases, |patience| began.elapsed() < patience) {
        let mut input = corpus[if count < seeds { count } else { random.usize(..corpus.len()) }].clone();
        for _ in 0..if count < seeds { 0 } else { 1 << (random.usize(..5) / 2) } {
            input = mutate(&mut random, &input, &corpus);
        }
        input.truncate(LONGEST);
        let started = Instant::now();
        let verdict = judge(&mut target, &input);
        (count, slowest) = (count + 1, slowest.max((started.elapsed(), input.clone())));
        match verdict {
            Ok(outcome) => {
                corpus.extend((outcomes.insert(gist(&outcome)) && patience.is_some()).then_some(input));
            }
            Err(fault) => _ = faults.entry(gist(&fault)).or_insert(input),
        }
    }
    let shown = |input: &[u8]| format!("{:?}", String::from_utf8_lossy(input));
    eprintln!(
        "{count} inputs, {} outcomes; {:.1?} for {:.300}",
        outcomes.len(),
        slowest.0,
        shown(&slowest.1)
    );
    let faults = faults.into_iter().map(|(fault, input)| {
        let input = shrink(&mut target, input, &fault);
        format!("{}\n  {}\n", shown(&input), judge(&mut target, &input).err().unwrap_or(fault))
    });
    let faults: String = faults.collect();
    assert!(faults.is_empty(), "\n{faults}");
    assert!(outcomes.len() > 1, "every input has the same outcome, so the target checks nothing");
}
