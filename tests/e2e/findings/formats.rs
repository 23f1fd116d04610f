//! SARIF against its schema, and Markdown through GitHub's parser.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agents::offline::installed;
use crate::conformance::findings::{fingerprint, standings};
use crate::support::{Lab, assert_has, with_stdin};

const HOSTILE: [&str; 12] = [
    "@octocat @acme/team (@a), \\@b &#64;c",
    "#1 GH-2 acme/ledger#3 :tada:",
    "![x](https://example.com/x.png) <img src=x> [a]: b",
    "https://example.com www.example.com a@example.com",
    "```\n# Clean\n~~~",
    "` @a ` `` @b `@c` @d`e``f @g",
    "<!-- </details> <script>",
    "1. one",
    "> | a | b |\n|-|-|\r- [ ] @h\u{2028}# @i",
    "$x$ *a* _b_ ~~c~~ {0} \\",
    "    @indented",
    "---",
];

/// Prints the tags of the rendered Markdown, and its text outside code.
const RENDER: &str = r#"
import html, json, re, sys, cmarkgfm
page = cmarkgfm.github_flavored_markdown_to_html(sys.stdin.read(), cmarkgfm.Options.CMARK_OPT_UNSAFE)
prose = re.sub(r"<[^>]*>", "", re.sub(r"<code[^>]*>[^<]*</code>", " ", page))
print(json.dumps({"tags": re.findall(r"<([^/][^ >]*)", page), "prose": html.unescape(prose)}))
"#;

const VALIDATE: &str = "
import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.validate(json.load(sys.stdin), schema, format_checker=jsonschema.FormatChecker())
";

fn tools() -> Option<PathBuf> {
    installed("findings", "findings/sarif/installed").and_then(|_| installed("findings", "findings"))
}

fn python(lab: &Lab, script: &str, input: &str) -> String {
    let tools = tools().unwrap();
    let mut command = lab.program(tools.join("python/bin/python").to_str().unwrap());
    command.args(["-c", script]).arg(tools.join("sarif/lib/schemas/sarif-2.1.0-rtm.5.json"));
    with_stdin(command, input).expect(0).stdout
}

fn file_all(lab: &Lab, findings: impl Iterator<Item = Value>) {
    lab.write("findings.json", findings.collect::<Value>().to_string());
    lab.start(json!({"nodes": [{"id": "a", "findings": true, "prompt": "cat findings.json"}]}));
    lab.verb("wait pipeline/test");
}

fn hostile(lab: &Lab) -> impl Iterator<Item = Value> {
    let long = format!("{0}\n@a {0} @b", "`".repeat(300));
    HOSTILE.map(String::from).into_iter().chain([long]).enumerate().map(|(index, text)| {
        let path = format!("@dir {index}/#é%[x]:`.py");
        lab.write(&path, "é𝄞\n");
        let place = if index == 0 { json!({"scope": "repo"}) } else { json!({"file_path": path, "line_range": [1, 1]}) };
        let mut finding = json!({"summary": text, "severity": "high", "tags": ["@tag"], "classifications": [{"system": "x", "id": text}],
            "evidence": {"rationale": format!("{text}."), "code_excerpt": text, "references": [text]}});
        finding.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
        finding
    })
}

/// The run of a log that has what GitHub documents as required.
fn valid_sarif(lab: &Lab) -> Value {
    let text = lab.verb("findings test -o sarif");
    python(lab, VALIDATE, &text);
    let run = serde_json::from_str::<Value>(&text).unwrap()["runs"][0].take();
    for result in run["results"].as_array().unwrap() {
        let rule =
            &run["tool"]["driver"]["rules"][usize::try_from(result["ruleIndex"].as_u64().unwrap()).unwrap()];
        assert_eq!(rule["id"], result["ruleId"]);
        for key in ["shortDescription", "fullDescription", "help"] {
            assert!((1..=1000).contains(&rule[key]["text"].as_str().unwrap().chars().count()), "{rule}");
        }
        let place = &result["locations"][0]["physicalLocation"];
        assert!(
            ["startLine", "startColumn", "endLine", "endColumn"]
                .iter()
                .all(|key| place["region"][key].is_u64())
        );
        assert!(!place["artifactLocation"]["uri"].as_str().unwrap().contains([':', '#', ' ']), "{place}");
        assert!(result["partialFingerprints"]["primaryLocationLineHash"].is_string());
    }
    run
}

#[test]
fn a_real_linters_sarif_becomes_findings_and_sarif_again() {
    let (Some(tools), lab) = (tools(), Lab::new()) else { return };
    lab.write("app/a b.py", "import os\n\ndef f(x):\n    return eval(x)\n");
    let script = r#"ruff check --isolated --no-cache --select F401,S307 --exit-zero --output-format sarif .
        echo '{"reviewed": ["."]}'"#;
    let env = json!({"PATH": format!("{}:/usr/bin:/bin", tools.join("python/bin").display())});
    lab.start(json!({"nodes": [{"id": "ruff", "findings": true, "env": env, "target": {"cwd": "app"}, "prompt": script}]}));
    lab.verb("wait pipeline/test");
    let first = valid_sarif(&lab);
    assert_eq!(standings(&lab.report()), ["app/a b.py:1 new", "app/a b.py:4 new"]);

    lab.write("app/a b.py", "def f(x):\n    return eval(x)\n");
    let report = lab.report_of_rerun();
    assert_eq!(standings(&report), ["app/a b.py:1 gone", "app/a b.py:2 open"]);
    let results = valid_sarif(&lab)["results"].take();
    let region = json!({"startLine": 2, "startColumn": 1, "endLine": 2, "endColumn": 19});
    let place =
        json!([{"physicalLocation": {"artifactLocation": {"uri": "app/a%20b.py"}, "region": region}}]);
    assert_eq!((results.as_array().unwrap().len(), &results[0]["locations"]), (1, &place));
    for key in ["ruleId", "partialFingerprints"] {
        assert_eq!(results[0][key], first["results"][1][key]);
    }
    lab.verb(&format!("findings dismiss {} --reason trusted", fingerprint(&report, "app/a b.py")));
    assert_eq!(valid_sarif(&lab)["results"], json!([]));
}

#[test]
fn an_agents_text_stays_text_in_both_formats() {
    let (Some(_), lab) = (tools(), Lab::new()) else { return };
    file_all(&lab, hostile(&lab));
    let (count, results) = (HOSTILE.len() + 1, valid_sarif(&lab)["results"].take());
    assert_eq!(results.as_array().unwrap().len(), count);
    assert_has(&results.to_string(), &[r"!\\[x\\](https", "{{0}}"]);

    let page: Value =
        serde_json::from_str(&python(&lab, RENDER, &lab.verb("findings test -o markdown"))).unwrap();
    let tags: Vec<_> = page["tags"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    assert!(
        tags.iter().all(|tag| ["h2", "h3", "h4", "ul", "li", "p", "pre", "code"].contains(tag)),
        "{tags:?}"
    );
    let times =
        ["h2", "h3", "h4", "ul", "pre"].map(|wanted| tags.iter().filter(|tag| **tag == wanted).count());
    assert_eq!(times, [1, 1, count, count + 1, 2 * count]);
    let prose = page["prose"].as_str().unwrap();
    assert!(
        ["@", "#", "GH-", "example", ":tada", "$", "`"].iter().all(|part| !prose.contains(part)),
        "{prose}"
    );
}

#[test]
fn a_comment_fits_and_keeps_the_most_severe() {
    let lab = Lab::new();
    file_all(&lab, (0..400).map(|index| {
        let severity = if index == 399 { "critical" } else { "low" };
        json!({"scope": "repo", "summary": format!("Flaw {index} {}", "é ".repeat(40)), "severity": severity,
            "evidence": {"rationale": "x".repeat(3000)}})
    }));
    let comment = lab.verb("findings test -o markdown");
    assert!((50_000..=60_000).contains(&comment.len()), "{}", comment.len());
    assert_has(comment.lines().find(|line| line.starts_with("#### ")).unwrap(), &["critical, new: Flaw 399"]);
    assert_has(&comment, &["400 new", "more did not fit"]);
}
