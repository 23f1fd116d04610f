//! What a Markdown file holds that can be checked.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::repo_root;

#[derive(Default)]
pub(super) struct Page {
    /// From the repository's root.
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) links: Vec<String>,
    pub(super) anchors: Vec<String>,
    /// Each with its language.
    pub(super) blocks: Vec<(String, String)>,
    spans: Vec<String>,
}

impl Page {
    pub(super) fn all() -> Vec<Self> {
        let files_of = |dir: &'static str| {
            let entries = fs::read_dir(repo_root().join(dir)).unwrap();
            entries.map(move |entry| Path::new(dir).join(entry.unwrap().file_name()))
        };
        let files = ["", "docs", "docs/reference", "examples/gitops"].into_iter().flat_map(files_of);
        let pages = files.filter(|file| file.extension().is_some_and(|it| it == "md"));
        pages.map(|file| Self::read(file.to_str().unwrap())).collect()
    }

    pub(super) fn read(name: &str) -> Self {
        let path = repo_root().join(name).canonicalize().unwrap();
        let source = fs::read_to_string(&path).unwrap();
        let mut page = Self { name: name.into(), path, ..Self::default() };
        let (mut text, mut language) = (String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(named))) => {
                    (text, language) = (String::new(), named.into_string());
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), text.clone())),
                Event::Text(more) => text.push_str(&more),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(code.into_string());
                }
                _ => {}
            }
        }
        page
    }

    /// The words of each call of `agentflow`, and whether it stands in a block. One in a sentence may lack arguments.
    pub(super) fn command_lines(&self) -> Vec<(Vec<String>, bool)> {
        let mut lines: Vec<_> = self.spans.iter().map(|span| (span.clone(), false)).collect();
        for (language, text) in &self.blocks {
            let text = text.replace("\\\n", " ");
            let is_script = matches!(language.as_str(), "sh" | "bash");
            let typed = text.lines().filter_map(|line| line.strip_prefix("$ ").or(is_script.then_some(line)));
            lines.extend(typed.map(|line| (line.to_owned(), true)));
        }
        let mut calls = Vec::new();
        for (line, is_whole) in lines {
            let words = shlex::split(&line).unwrap_or_default();
            for command in words.split(|word| matches!(word.as_str(), "|" | "&&" | "||" | "&" | ">")) {
                calls.extend(
                    command.first().is_some_and(|it| it == "agentflow").then(|| (command.to_vec(), is_whole)),
                );
            }
        }
        calls
    }

    /// The blocks that are a whole resource, plain file or Python pipeline, each with its file's extension.
    pub(super) fn manifests(&self) -> impl Iterator<Item = (&str, &str)> {
        self.blocks.iter().filter_map(|(language, text)| {
            let has = |start: &str| text.lines().any(|line| line.starts_with(start));
            let is_plain = has("name:") && (has("nodes:") || has("scope:"));
            match language.as_str() {
                "yaml" if has("apiVersion: agentflow.dev") || is_plain => Some(("yaml", text.as_str())),
                "python" if has("from agentflow") => Some(("py", text.as_str())),
                _ => None,
            }
        })
    }
}

/// As GitHub makes it from a heading.
pub(super) fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(' ', "-")
        .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
}
