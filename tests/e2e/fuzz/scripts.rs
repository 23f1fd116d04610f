//! Values in scripts, judged by the real bash and Python. In a script, `§` is the place of a value.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use agentflow_script::{Language, Piece, assemble, check};
use serde_json::json;

use super::{Verdict, fuzz, same, seeds};

/// Means nothing to bash in any place, so pasting it in gives what the script should do.
const HARMLESS: &str = "é";
/// Each prints `RAN` if it is evaluated.
const HOSTILE: [&str; 2] = ["a[$(echo R'A'N >&2)]", "\nE\n'\"\"';echo R'A'N >&2;`echo R'A'N >&2`\n"];

/// A program, and the values in it.
type Filled<'a> = (Vec<u8>, Vec<&'a str>);

/// The script with `value` in each place, or 7 where that takes only an integer. `None` if a place is refused.
fn filled<'a>(language: Language, script: &str, value: &'a str) -> Result<Option<Filled<'a>>, String> {
    let mut values = vec![value; script.matches('§').count()];
    loop {
        let given = values.iter().map(|it| Piece::Value(it.as_bytes()));
        let pieces = script.split('§').zip(given.map(Some).chain([None]));
        let pieces: Vec<_> =
            pieces.flat_map(|(code, value)| [Some(Piece::Code(code)), value]).flatten().collect();
        match (assemble(language, &pieces), check(language, &pieces).first()) {
            (Ok(program), None) => return Ok(Some((program, values))),
            (Err(error), None) => match error.piece.map(|piece| &mut values[piece / 2]) {
                Some(value) if *value != "7" => *value = "7",
                _ => return Ok(None),
            },
            (made, refusal) => {
                return same("`validate` and a run disagree", &made.err().as_ref(), &refusal).map(|()| None);
            }
        }
    }
}

/// Stdout and stderr. A restricted shell without programs writes no file, and the limits end any loop.
fn bash(program: &[u8]) -> Option<(String, String)> {
    let setup = r#"ulimit -t 1 -v 500000; FUNCNEST=3; PATH=/dev/null; enable -n kill suspend ulimit enable
        cat() { local line; while IFS= read -r line; do printf '%s\n' "$line"; done; printf %s "$line"; }
        set -fr; eval "set --; $1""#;
    let mut bash = Command::new("timeout");
    bash.env_clear().env("PATH", std::env::var_os("PATH")?).stdin(Stdio::null());
    bash.args(["-sKILL", "20", "bash", "-c", setup, "bash"]).arg(String::from_utf8_lossy(program).as_ref());
    let done = bash.output().ok().filter(|done| done.status.code().is_some_and(|code| code < 128))?;
    Some((String::from_utf8_lossy(&done.stdout).into(), String::from_utf8_lossy(&done.stderr).into()))
}

/// Whether its output may differ from one shell to the next, or shows its own text or variables.
fn is_self_aware(script: &str) -> bool {
    let lists = |command: &str| {
        let mut words = command.split_whitespace().filter(|word| !word.starts_with(['-', '+']));
        words.next_back().is_some_and(|last| ["declare", "export", "local", "set", "time"].contains(&last))
    };
    let races = script.replace("&&", "").replace(">&", "").replace(";&", "").contains('&');
    races
        || ["$$", "${$", "$!", "${!}", "$_", "${_", "-p", "-f", "coproc", "<("]
            .iter()
            .any(|it| script.contains(it))
        || script.split([';', '\n', '|', '&', '(', ')', '`', '<', '#']).any(lists)
}

/// Whether it may get at a value through a variable or an output. What it evaluates then is its own business.
fn carries_a_value(script: &str) -> bool {
    script.split([' ', ';', '\n']).any(|word| word.split_once('=').is_some_and(|it| it.1.contains('§')))
        || ["=(", "read", "for", "$1", "-v z", "`", "$(e", "$(c", "$(p"].iter().any(|it| script.contains(it))
}

fn shell(input: &[u8]) -> Verdict {
    let Ok(script) = str::from_utf8(input) else { return Ok("no text".into()) };
    let Some((program, values)) = filled(Language::Shell, script, HARMLESS)?.filter(|it| !it.1.is_empty())
    else {
        return Ok("refused".into());
    };
    let pasted: String =
        script.split('§').zip(values.into_iter().chain([""])).flat_map(<[_; 2]>::from).collect();
    let wanted = bash(pasted.as_bytes()).filter(|(_, errors)| errors.is_empty());
    // The harmless value is an error wherever bash evaluates it.
    for value in HOSTILE.into_iter().filter(|_| wanted.is_some() || !carries_a_value(script)) {
        let errors = filled(Language::Shell, script, value)?.and_then(|(program, _)| bash(&program));
        same("a value has run", &errors.is_some_and(|it| it.1.contains("RAN")), &false)?;
    }
    let Some(wanted) = wanted else { return Ok("fails by itself".into()) };
    if let Some(got) = bash(&program).filter(|_| !is_self_aware(script)) {
        same("the script does something else", &got, &wanted)?;
    }
    Ok(script
        .split(char::is_alphanumeric)
        .flat_map(str::bytes)
        .map(|it| char::from(b'a' + it % 26))
        .collect())
}

#[test]
fn a_value_changes_no_shell_script_and_never_runs() {
    fuzz(seeds(include_str!("seeds/shell.txt")), 300, shell);
}

#[test]
fn a_value_is_a_constant_in_the_python_that_was_written() {
    let mut python = Command::new("python3");
    python
        .args(["-Wignore", "-c", include_str!("same_tree.py")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    let mut answers = BufReader::new(python.stdout.take().unwrap()).lines();
    fuzz(seeds(include_str!("seeds/python.txt")), 2000, |input| {
        let Ok(script) = str::from_utf8(input) else { return Ok("no text".into()) };
        let value = "'\"\"\"\\\n#{0}%s é";
        let Some((program, values)) = filled(Language::Python, script, value)?.filter(|it| !it.1.is_empty())
        else {
            return Ok("refused".into());
        };
        let question = json!([script, values, String::from_utf8_lossy(&program)]);
        writeln!(python.stdin.as_ref().unwrap(), "{question}").unwrap();
        serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap()
    });
    python.wait().unwrap();
}
