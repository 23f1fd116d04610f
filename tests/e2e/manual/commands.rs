//! The reference of the command line.

use std::fmt::Write;

use clap::builder::PossibleValue;
use clap::{Arg, Command};

use super::page::anchor;
use super::table;

const ABOUT: &str = "\
# Command line

`--help` says the same. [Working with runs](../commands.md) explains what the commands act on.
Data goes to stdout, and progress and errors to stderr.
";

pub(super) fn reference() -> String {
    let mut root = agentflow_cli::command().disable_help_subcommand(true);
    root.build();
    let [local, cluster] = ["local", "cluster"].map(|mode| root.find_subcommand(mode).unwrap());
    let (verbs, own): (Vec<_>, Vec<_>) =
        shown(local).partition(|it| cluster.find_subcommand(it.get_name()).is_some());
    let groups = [
        ("Commands", "", shown(&root).collect()),
        ("Verbs", "Each follows `agentflow local` or `agentflow cluster`.\n\n", verbs),
        ("Verbs of local mode", "Each follows `agentflow local`.\n\n", own),
    ];
    let mut text = format!("{ABOUT}\n```\n{}\n```\n", root.get_after_help().unwrap());
    for (title, about, commands) in groups {
        let link = |it: &&Command| format!("[`{0}`](#{1})", it.get_name(), anchor(it.get_name()));
        writeln!(
            text,
            "\n## {title}\n\n{about}{}",
            commands.iter().map(link).collect::<Vec<_>>().join(" · ")
        )
        .unwrap();
        for command in commands {
            let is_mode = [local, cluster].iter().any(|it| it.get_name() == command.get_name());
            text += &section(command, command.get_name(), is_mode);
            for inner in shown(command).filter(|_| !is_mode) {
                text += &section(inner, &format!("{} {}", command.get_name(), inner.get_name()), false);
            }
        }
    }
    text
}

fn shown(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|it| !it.is_hide_set())
}

/// The options that all verbs have are shown with their mode.
fn section(command: &Command, name: &str, is_mode: bool) -> String {
    let is_own = |it: &&Arg| !it.is_hide_set() && it.get_id() != "help" && it.is_global_set() == is_mode;
    let mut arguments: Vec<_> = command.get_arguments().filter(is_own).collect();
    arguments.sort_by_key(|it| !it.is_positional());
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let paragraphs: Vec<_> = about.split("\n\n").map(sentence).collect();
    let mut text = format!("\n### `{name}`\n\n{}\n", paragraphs.join("\n\n"));
    if !arguments.is_empty() {
        write!(text, "\n{}", table(["Argument", "Meaning"], arguments.into_iter().map(row))).unwrap();
    }
    text
}

fn row(argument: &Arg) -> [String; 2] {
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let help = argument.get_help().unwrap_or_else(|| panic!("{argument} has no help")).to_string();
    let mut meaning = sentence(&help.replace(" [default: ", ". Default: ").replace(']', ""));
    if argument.get_action().takes_values() {
        let choice = |it: &PossibleValue| match it.get_help() {
            Some(help) => format!("`{}` ({help})", it.get_name()),
            None => format!("`{}`", it.get_name()),
        };
        let choices: Vec<_> = argument.get_possible_values().iter().map(choice).collect();
        meaning.extend((!choices.is_empty()).then(|| format!(" One of {}.", choices.join(", "))));
        let default = argument.get_default_values().first().filter(|it| !it.is_empty());
        meaning.extend(default.map(|it| format!(" Default: `{}`.", it.display())));
    }
    meaning.extend((argument.is_required_set() && !argument.is_positional()).then_some(" Required."));
    [format!("`{short}{argument}`"), meaning]
}

/// Clap drops the last full stop of a short text.
fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}
