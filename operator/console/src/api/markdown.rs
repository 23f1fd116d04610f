//! Markdown as a tree of a few harmless elements, so that pages never turn an agent's text into HTML.

use std::io;

use pulldown_cmark::{Event, Options, Parser, Tag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::operation::At;
use crate::streaming::bad_input;

const MOST_TEXTS: usize = 200;
/// What is nested deeper loses its markup.
const MOST_DEPTH: usize = 24;
const SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

/// Parses Markdown. HTML in it stays text, and an image becomes a link.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Texts {
    #[schemars(length(max = MOST_TEXTS))]
    texts: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Trees {
    trees: Vec<Vec<Markup>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Markup {
    Text(String),
    Element(Element),
}

#[skip_serializing_none]
#[derive(Default, Serialize, JsonSchema)]
struct Element {
    /// The name of an HTML element.
    tag: &'static str,
    children: Vec<Markup>,
    /// An `http`, `https` or `mailto` address.
    href: Option<String>,
    /// A list's first number.
    start: Option<u64>,
}

pub(super) async fn parse(_: &At<'_>, Texts { texts }: Texts) -> io::Result<Trees> {
    if texts.len() > MOST_TEXTS {
        return Err(bad_input(format!("texts: at most {MOST_TEXTS} at once")));
    }
    Ok(Trees { trees: texts.iter().map(|text| tree(text)).collect() })
}

fn tree(text: &str) -> Vec<Markup> {
    let (mut open, mut current) = (Vec::<Element>::new(), Element::default());
    let leaf = |tag, text: Option<String>| {
        Markup::Element(Element {
            tag,
            children: text.map(Markup::Text).into_iter().collect(),
            ..Element::default()
        })
    };
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(tag) => {
                let inner =
                    if open.len() < MOST_DEPTH { element(&tag, current.tag) } else { Element::default() };
                open.push(std::mem::replace(&mut current, inner));
            }
            Event::End(_) => {
                let inner = std::mem::replace(&mut current, open.pop().unwrap_or_default());
                current.children.extend(closed(inner));
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                current.children.push(Markup::Text(text.into()));
            }
            Event::Code(code) => current.children.push(leaf("code", Some(code.into()))),
            Event::SoftBreak => current.children.push(Markup::Text("\n".into())),
            Event::HardBreak => current.children.push(leaf("br", None)),
            Event::Rule => current.children.push(leaf("hr", None)),
            _ => {}
        }
    }
    current.children
}

/// An element without a tag gives way to its children.
fn closed(element: Element) -> Vec<Markup> {
    match element.tag {
        "" => element.children,
        "thead" => {
            let row = Markup::Element(Element { tag: "tr", ..element });
            vec![Markup::Element(Element { tag: "thead", children: vec![row], ..Element::default() })]
        }
        _ => vec![Markup::Element(element)],
    }
}

fn element(tag: &Tag<'_>, parent: &str) -> Element {
    let name = match tag {
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if SCHEMES.iter().any(|it| dest_url.starts_with(it)) =>
        {
            return Element { tag: "a", href: Some(dest_url.to_string()), ..Element::default() };
        }
        Tag::List(start @ Some(_)) => return Element { tag: "ol", start: *start, ..Element::default() },
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        Tag::Heading { level, .. } => ["h1", "h2", "h3", "h4", "h5", "h6"][*level as usize - 1],
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Table(_) => "table",
        Tag::TableHead => "thead",
        Tag::TableRow => "tr",
        Tag::TableCell if parent == "thead" => "th",
        Tag::TableCell => "td",
        _ => "",
    };
    Element { tag: name, ..Element::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn markup_that_could_act_stays_text() {
        let parsed = json!(tree("<b onclick=x>[a](javascript:x) ![b](https://example.com/b.png)"));
        let link = json!({"tag": "a", "children": ["b"], "href": "https://example.com/b.png"});
        assert_eq!(parsed, json!([{"tag": "p", "children": ["<b onclick=x>", "a", " ", link]}]));
    }

    #[test]
    fn nesting_is_bounded() {
        let parsed = json!(tree(&(">".repeat(20_000) + "deep"))).to_string();
        assert_eq!((parsed.matches("blockquote").count(), parsed.matches("deep").count()), (MOST_DEPTH, 1));
    }
}
