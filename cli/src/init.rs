//! Writes starters that run with what this machine has.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use agentflow_crds::{Agent, Maker};
use anyhow::{Context, Result};

use crate::doctor::{is_installed, key_of};
use crate::exit::{Ended, refuse};
use crate::terminal::{note, printable, stdout};

const PIPELINE: &str = include_str!("init/review.yaml");
const FLOW: &str = include_str!("init/agentiflow.yaml");
const REPLIES: &str = include_str!("init/replies.yaml");
const SCRIPT: &str = include_str!("init/rehearsal.py");
const CAPPED: &str = "{usd: 5, wallClock: 20m}";

/// Each maker's program, and a model that the price table has.
const MAKERS: [(&Maker, Agent, &str); 3] = [
    (&Maker::ANTHROPIC, Agent::Claude, "claude-sonnet-5-5"),
    (&Maker::OPENAI, Agent::Codex, "gpt-5.5"),
    (&Maker::KIMI, Agent::Kimi, "kimi-k2.7-code"),
];

/// What tells one starter from another.
struct Starter {
    about: String,
    budget: &'static str,
    /// Lines of `nodeDefaults`.
    model: String,
}

impl Starter {
    fn text(&self, template: &str, name: &str) -> String {
        let text = template.replace("@name@", name).replace("@about@", &self.about);
        text.replace("@budget@", self.budget).replace("@model@", &self.model.replace('\n', "\n    "))
    }

    fn scripted() -> Self {
        Self {
            about: "A file of replies stands in for the model, so it needs no key and spends nothing.".into(),
            budget: CAPPED,
            model: "agent: builtin\nprovider: {name: script, file: replies/rehearsal.yaml}".into(),
        }
    }

    fn capped(agent: Agent, model: &str, key: &str) -> Self {
        Self {
            about: format!("It runs {agent} agents on the key in {key}, and cannot spend more than $5."),
            budget: CAPPED,
            model: format!("agent: {agent}\nmodel: {model}\nauth: api_key"),
        }
    }

    fn on_login(agent: Agent) -> Self {
        Self {
            about: format!(
                "It runs {agent} on its own login. Only time is capped: `usd` and `tokens` need a key."
            ),
            budget: "{wallClock: 20m}",
            model: format!("agent: {agent}\nauth: subscription"),
        }
    }

    /// A key comes before a login, because only a key's spend can be capped.
    async fn at_hand() -> Option<Self> {
        let mut login = None;
        for (maker, program, model) in MAKERS {
            match (key_of(maker), is_installed(program).await) {
                (Some(key), true) => return Some(Self::capped(program, model, key)),
                (Some(key), false) => return Some(Self::capped(Agent::Builtin, model, key)),
                (None, true) => login = login.or(Some(program)),
                (None, false) => {}
            }
        }
        if login.is_none() && is_installed(Agent::Pi).await {
            login = Some(Agent::Pi);
        }
        login.map(Self::on_login)
    }
}

pub(crate) async fn init(dir: &Path) -> Result<Ended> {
    let [(maker, _, model), ..] = MAKERS;
    let review = Starter::at_hand().await.unwrap_or_else(|| {
        let key = maker.key_variables[0];
        note(format_args!("Found no agent program and no key. Set {key} before you run review.yaml."));
        Starter::capped(Agent::Builtin, model, key)
    });
    let rehearsal = Starter::scripted();
    let files = [
        ("review.yaml", review.text(PIPELINE, "review"), review.about.as_str()),
        ("rehearsal.yaml", rehearsal.text(PIPELINE, "rehearsal"), &rehearsal.about),
        ("rehearsal.py", SCRIPT.into(), "The rehearsal, built in Python."),
        ("replies/rehearsal.yaml", REPLIES.into(), "What the model says in the rehearsal."),
        (
            "audit.yaml",
            review.text(FLOW, "audit"),
            "The same agents as a fleet, which a lead steers through every file.",
        ),
    ];
    let mut paths = files.iter().map(|(name, ..)| dir.join(name));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        let taken = taken.display();
        return Err(refuse(format!("{taken} exists, so nothing was written; give `init` another directory")));
    }
    let (mut out, replies) = (stdout(), dir.join("replies"));
    fs::create_dir_all(&replies).with_context(|| format!("cannot create {}", replies.display()))?;
    for (name, text, about) in files {
        let path = dir.join(name);
        let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        writeln!(out, "{}\n  {about}", path.display())?;
    }
    out.flush()?;
    let first = dir.join("rehearsal.yaml");
    note(format_args!("\nTry: agentflow run {}", printable(&shlex::try_quote(&first.to_string_lossy())?)));
    Ok(Ended::Well)
}
