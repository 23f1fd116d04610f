//! Who is let in, and what never leaves.

use serde_json::json;

use super::Console;
use crate::conformance::pipeline;
use crate::support::{Done, Lab, assert_has};

const TOKEN: &str = "a-token-of-the-users-own";
const TEST: &str = "pipelines/default/test";

#[test]
fn a_request_needs_the_token_and_no_other_site_gets_in() {
    let lab = Lab::new();
    let console = lab.console(" --allow-host console.example");
    let (own, token) =
        (format!("host: {}", console.address), format!("authorization: Bearer {}", console.token));
    let (origin, cookie) =
        (format!("origin: http://{}", console.address), format!("cookie: token={}", console.token));
    let cases: [(&[&str], u16); 10] = [
        (&[&own, &token], 200),
        (&[&own, &token, &origin], 200),
        (&["host: console.example", &token, "origin: https://console.example"], 200),
        (&[&own], 401),
        (&[&own, &cookie], 401),
        (&[&own, "authorization: Bearer 0123456789abcdef0123456789abcdef"], 401),
        (&[&token], 403),
        (&["host: localhost.example", &token], 403),
        (&[&own, &token, "origin: http://127.0.0.1:1"], 403),
        (&[&own, &token, "origin: null"], 403),
    ];
    for (headers, status) in cases {
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
        let posted =
            console.raw("POST /mcp", &[headers, &["content-type: application/json"]].concat(), &ping);
        assert_eq!(
            [console.raw("GET /api/v1/info", headers, "").status, posted.status],
            [status; 2],
            "{headers:?}"
        );
    }
    assert_eq!(console.raw(&format!("GET /api/v1/info?token={}", console.token), &[&own], "").status, 401);
    assert_eq!(
        console.raw("POST /api/v1/validate", &[&own, &token, "content-type: text/plain"], "{}").status,
        415
    );
    assert_eq!(console.raw("GET /", &["host: rebound.example"], "").status, 403);

    let page = console.raw("GET /pipelines/default/a.js", &[&own], "");
    assert_has(
        &page.head,
        &["200 ok", "text/html", "default-src 'none'", "frame-ancestors 'none'", "nosniff"],
    );
    assert!(!page.head.contains("cookie") && !page.head.contains("access-control"), "{}", page.head);
    let tag = page.head.lines().find_map(|line| line.strip_prefix("etag: w/")).unwrap();
    assert_eq!(console.raw("GET /", &[&own, &format!("if-none-match: W/{tag}")], "").status, 304);
    assert_eq!(console.raw("GET /absent.js", &[&own], "").status, 404);

    let weak = lab.verb_command("console").env("AGENTFLOW_CONSOLE_TOKEN", "short").output().unwrap();
    Done::from(weak).expect(2).says(&["16 or more"]);
    lab.try_verb(&format!("console --listen {}", console.address)).expect(1).says(&["cannot listen"]);
}

#[test]
fn a_definition_shows_no_secret_and_reads_no_file() {
    let lab = Lab::new();
    let mut command = lab.verb_command("console --listen 127.0.0.1:0");
    command.env("AGENTFLOW_CONSOLE_TOKEN", TOKEN);
    let console = Console::of(command, Some(TOKEN));
    let node = json!({"id": "a", "env": {"KEY": "sesame"}, "prompt": "echo first $(printf $KEY | wc -c) ${AGENTFLOW_CONSOLE_TOKEN:-none}"});
    console.apply(&pipeline("test", json!({"nodes": [node]})));
    console.ended(TEST);
    assert_eq!(console.get(&format!("{TEST}/text?node=a"))["text"], "first 6 none");
    for view in ["", "/definition", "/run", "/node?node=a", "/events", "/text?node=a&stream=prompt"] {
        let answer = console.get(&format!("{TEST}{view}")).to_string();
        assert!(!answer.contains("sesame"), "{answer}");
    }
    console.try_get("secrets/default/test").refuses(404, "is not pipelines");

    let text = console.get(&format!("{TEST}/definition"))["text"].as_str().unwrap().to_owned();
    let applied =
        |text: &str| console.post("definitions", &json!({"text": text}))["objects"][0]["applied"].take();
    assert_eq!([applied(&text), applied(&text.replace("first", "second"))], ["unchanged", "configured"]);
    console.ended(TEST);
    assert_eq!(console.get(&format!("{TEST}/text?node=a"))["text"], "second 6 none");
    let renamed = json!({"text": text.replace("name: test", "name: other")});
    console.try_post("definitions", &renamed).refuses(400, "no stored value");

    lab.write(".agentflow/agents/private.md", "---\nname: private\n---\nOf this machine.\n");
    let spec = json!({"lead": "private", "scope": {"authorized": true}, "budget": {"rounds": 1}});
    let flow = json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Agentiflow", "metadata": {"name": "f"}, "spec": spec});
    lab.write("flow.json", flow.to_string());
    lab.ok("validate flow.json");
    lab.write("p.py", "open('ran', 'w').write('x')");
    for (text, cause) in
        [(flow.to_string(), "private"), ("p.py".into(), "definition:1"), (lab.read("p.py"), "definition:1")]
    {
        let checked = console.post("validate", &json!({"text": text}));
        assert_eq!(checked["valid"], false);
        assert_has(&checked["problems"].to_string(), &[cause]);
    }
    assert_eq!((lab.read("ran"), &console.get("objects")["total"]), (String::new(), &json!(1)));
}
