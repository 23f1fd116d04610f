//! Holds the README and the manual to the product, and generates the pages of `docs/reference`.

mod commands;
mod page;
mod schemas;

use std::collections::HashMap;
use std::fmt::Write;
use std::{env, fs};

use agentflow_telemetry::Metrics;
use clap::error::ErrorKind;

use self::page::Page;
use crate::support::{Done, Lab, PROGRAM, repo_root};

const UPDATE: &str = "UPDATE_DOCS=1 cargo test --test e2e -- manual::";

#[test]
fn the_references_are_those_of_the_code() {
    let lab = Lab::new();
    let pages = [
        ("commands", commands::reference()),
        ("fields", schemas::fields()),
        ("status", schemas::status()),
        ("api", schemas::operations(&lab.console("").get("openapi.json"))),
        ("metrics", metrics()),
    ];
    for (name, text) in pages {
        let path = repo_root().join(format!("docs/reference/{name}.md"));
        let current = format!("<!-- Generated from the code by `{UPDATE}`. -->\n\n{text}");
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &current).unwrap();
        }
        let is_current = fs::read_to_string(&path).is_ok_and(|text| text == current);
        assert!(is_current, "docs/reference/{name}.md is out of date; run `{UPDATE}`");
    }
}

fn metrics() -> String {
    let rows = Metrics::LIST.iter().map(|(name, kind, labels, help)| {
        let suffix = if *kind == "Counter" { "_total" } else { "" };
        [format!("`agentflow_{name}{suffix}`"), kind.to_lowercase(), codes(*labels), help.trim().into()]
    });
    let about = "[Operations](../operations.md#metrics) says how to scrape them.";
    format!("# Metrics\n\n{about}\n\n{}", table(["Name", "Type", "Labels", "Meaning"], rows))
}

fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut text = format!("| {} |\n{}|\n", heads.join(" | "), "|---".repeat(N));
    for row in rows {
        writeln!(text, "| {} |", row.map(|cell| cell.replace('\n', " ").replace('|', r"\|")).join(" | "))
            .unwrap();
    }
    text
}

fn codes(words: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_link_leads_somewhere_and_the_readme_has_every_page() {
    let pages: HashMap<_, _> = Page::all().into_iter().map(|page| (page.path.clone(), page)).collect();
    let (mut faults, mut listed) = (Vec::new(), Vec::new());
    for page in pages.values() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchor = |path: &_| {
                anchor.is_empty()
                    || pages.get(path).is_some_and(|it| it.anchors.iter().any(|it| it == anchor))
            };
            match path.canonicalize().ok().filter(has_anchor) {
                Some(path) => listed.extend((page.name == "README.md").then_some(path)),
                None => faults.push(format!("{}: {link} leads nowhere", page.name)),
            }
        }
    }
    let unlisted = pages.values().filter(|it| it.name.starts_with("docs/") && !listed.contains(&it.path));
    faults.extend(unlisted.map(|page| format!("README.md does not list {}", page.name)));
    assert_none(&faults);
}

#[test]
fn every_command_line_parses() {
    let is_placeholder = |word: &String| word.chars().all(|it| it.is_ascii_uppercase());
    let (mut cli, mut faults, mut count) = (agentflow_cli::command(), Vec::new(), 0);
    for page in Page::all() {
        for (words, is_whole) in page.command_lines() {
            count += 1;
            let Err(error) = cli.try_get_matches_from_mut(&words) else { continue };
            match error.kind() {
                ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {}
                ErrorKind::MissingRequiredArgument
                | ErrorKind::MissingSubcommand
                | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
                    if !is_whole => {}
                ErrorKind::InvalidValue | ErrorKind::ValueValidation
                    if !is_whole && words.iter().any(is_placeholder) => {}
                _ => faults.push(format!("{}: {}: {error}", page.name, words.join(" "))),
            }
        }
    }
    assert!(count > 80, "{count}");
    assert_none(&faults);
}

#[test]
fn every_whole_manifest_is_valid() {
    let (lab, mut faults, mut count) = (Lab::new(), Vec::new(), 0);
    for page in Page::all() {
        for (extension, text) in page.manifests() {
            count += 1;
            lab.write(&format!("shown.{extension}"), text);
            // Unlike `validate`, it does not ask for the values of inputs.
            let done = lab.exec(&format!("convert shown.{extension}"));
            faults.extend((done.code != Some(0)).then(|| format!("{}: {}", page.name, done.stderr)));
        }
    }
    assert!(count > 10, "{count}");
    assert_none(&faults);
}

/// A `yaml` block that begins with `# NAME` is saved as that file, and each `$` line of a `console` block is run.
#[test]
fn getting_started_works_as_it_is_written() {
    let lab = Lab::new();
    fs::create_dir(lab.programs()).unwrap();
    std::os::unix::fs::symlink(PROGRAM, lab.programs().join("agentflow")).unwrap();
    let mut script = String::from("set -x\n");
    for (language, text) in Page::read("docs/start-local.md").blocks {
        if let Some(name) =
            text.lines().next().and_then(|it| it.strip_prefix("# ")).filter(|_| language == "yaml")
        {
            writeln!(script, "cat > {name} <<'END'\n{text}END").unwrap();
        }
        let lines = text.lines().filter_map(|line| line.strip_prefix("$ ")).filter(|_| language == "console");
        for line in lines {
            let check = if line.ends_with("# exits 1") { "test $? = 1" } else { "test $? = 0" };
            writeln!(script, "{line}\n{check} || exit 1").unwrap();
        }
    }
    assert!(script.matches("agentflow ").count() > 5, "{script}");
    lab.write("start.sh", script);
    Done::from(lab.bounded("bash", "start.sh").output().unwrap()).expect(0);
}
