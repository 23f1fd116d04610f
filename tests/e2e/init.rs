//! `agentflow init`.

use std::fs;

use serde_json::json;

use crate::agents::offline::offline;
use crate::doctor::{bare, install};
use crate::model_server::ModelServer;
use crate::support::{Done, Lab, assert_has};

#[test]
fn the_rehearsal_runs_with_nothing_installed_and_nothing_is_overwritten() {
    let lab = Lab::new();
    bare(&lab, "init new", &[])
        .expect(0)
        .says(&["Set ANTHROPIC_API_KEY", "agentflow run new/rehearsal.yaml"]);
    bare(&lab, "validate new", &[]).expect(0);
    bare(&lab, "doctor new/rehearsal.yaml", &[]).expect(0);
    assert_has(&bare(&lab, "run new/rehearsal.yaml", &[]).expect(0).stdout, &["This was a rehearsal."]);
    assert_has(&lab.ok("run new/rehearsal.py"), &["This was a rehearsal."]);
    assert_has(
        &bare(&lab, "doctor new/review.yaml", &[]).expect(1).stdout,
        &["ANTHROPIC_API_KEY is not set"],
    );

    fs::remove_file(lab.work().join("new/review.yaml")).unwrap();
    lab.write("new/rehearsal.yaml", "mine");
    bare(&lab, "init new", &[]).expect(2).says(&["new/rehearsal.yaml exists"]);
    assert_eq!([lab.read("new/rehearsal.yaml"), lab.read("new/review.yaml")], ["mine", ""]);
}

#[test]
fn the_review_uses_what_is_at_hand() {
    for (programs, key, expected) in [
        (&[][..], "ANTHROPIC_API_KEY", ["agent: builtin", "model: claude-", "usd: 5"]),
        (&[], "MOONSHOT_API_KEY", ["agent: builtin", "model: kimi-", "usd: 5"]),
        (&["claude"], "OPENAI_API_KEY", ["agent: builtin", "model: gpt-", "usd: 5"]),
        (&["claude", "codex"], "OPENAI_API_KEY", ["agent: codex", "model: gpt-", "usd: 5"]),
        (&["kimi"], "KIMI_API_KEY", ["agent: kimi", "model: kimi-", "usd: 5"]),
        (&["claude"], "OTHER", ["agent: claude", "auth: subscription", "{wallClock"]),
        (&["pi"], "OTHER", ["agent: pi", "auth: subscription", "{wallClock"]),
    ] {
        let (lab, env) = (Lab::new(), [(key, "dummy-key")]);
        for program in programs {
            install(&lab, program, "echo 1.0.0");
        }
        bare(&lab, "init", &env).expect(0);
        assert_has(&lab.read("review.yaml"), &expected);
        bare(&lab, "doctor review.yaml", &env).expect(0);
        assert_has(
            &bare(&lab, "doctor audit.yaml", &env).expect(0).stdout,
            &["lead billing", "verifier billing"],
        );
    }
}

#[test]
fn the_review_runs_under_its_cap() {
    offline(|| {
        let (lab, server) = (Lab::new(), ModelServer::answering("All is well."));
        let on_key = |args| {
            let mut command = lab.command(args);
            command.env("ANTHROPIC_API_KEY", "dummy-key").env("ANTHROPIC_BASE_URL", &server.origin);
            Done::from(command.env("CLAUDE_CODE_TMPDIR", lab.user_home()).output().unwrap()).expect(0)
        };
        on_key(&["init"]);
        let result = on_key(&["run", "review.yaml", "--output", "json"]).json();
        assert_eq!(result["nodes"]["summary"]["output"], json!("All is well."));
        assert!(result["spend"]["usd"].as_f64() > Some(0.0), "{result:#}");
        assert!(server.take_requests().last().unwrap().mentions("## security\nAll is well."));
    });
}
