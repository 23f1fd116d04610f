//! `findings`

use std::io::Write;

use agentflow_console::streaming::json_lines;
use agentflow_console::{Backend, Reading, ReportLine, Selector, View};
use agentflow_crds::flow::{Dismissal, Severity};
use agentflow_crds::{Key, Kind, Resource};
use agentflow_evidence::{Review, Tracked};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueEnum};
use futures::TryStreamExt;
use jiff::Timestamp;

use super::Verbs;
use super::steer::say;
use crate::exit::{Ended, refuse};
use crate::local::written_name;
use crate::terminal::{note, one_line, stdout};

/// All of an object's annotations have 256 KiB.
const REASON_BYTES: usize = 500;
const KINDS: [Kind; 2] = [Kind::Agentiflow, Kind::Pipeline];
const LEVELS: [&str; 5] = ["info", "low", "medium", "high", "critical"];

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Findings {
    #[command(subcommand)]
    ruling: Option<Ruling>,
    /// An Agentiflow or a Pipeline, with or without its kind
    #[arg(required = true)]
    name: Option<String>,
    #[command(flatten)]
    which: super::runs::WhichRun,
    /// What to print
    #[arg(short, long, value_enum, value_name = "FORM", default_value_t)]
    output: Format,
    /// Exit 1 if the review is incomplete, or if a finding of this severity or above is open
    #[arg(long, value_name = "LEVEL", value_parser = PossibleValuesParser::new(LEVELS).try_map(|it| it.parse::<Severity>()))]
    fail_on: Option<Severity>,
    /// Print the artifact with this digest instead
    #[arg(long, value_name = "SHA256", conflicts_with_all = ["output", "fail_on"])]
    artifact: Option<String>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// For a pull request's comment
    Markdown,
    /// For GitHub's code scanning
    Sarif,
}

#[derive(Subcommand)]
enum Ruling {
    /// Set a finding aside, in every run of its object for its repository
    Dismiss {
        #[command(flatten)]
        which: Which,
        /// Why it needs no work
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Undo a dismissal
    Restore(Which),
}

#[derive(Args)]
struct Which {
    /// Its fingerprint, or its id in the latest run
    id: String,
    /// The Agentiflow or Pipeline [default: each of the namespace that has it]
    #[arg(long = "in", value_name = "NAME")]
    name: Option<String>,
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn findings(&self, asked: Findings) -> Result<Ended> {
        match asked.ruling {
            Some(Ruling::Dismiss { which, reason }) => self.dismiss(&which, reason).await?,
            Some(Ruling::Restore(which)) => self.restore(&which).await?,
            None => return self.report(asked).await,
        }
        Ok(Ended::Well)
    }

    async fn report(&self, asked: Findings) -> Result<Ended> {
        let key = self.reviewer(&asked.name.unwrap_or_default()).await?.key();
        let run = self.run_of(&key, &asked.which).await?;
        if asked.artifact.is_some() {
            let reading = Reading { view: View::Artifact, artifact: asked.artifact, ..Reading::default() };
            return self.print(&key, &run, &reading).await.map(|()| Ended::Well);
        }
        let (object, mut review) = (self.require(&key).await?, self.review(&key, &run).await?);
        review.dismiss(object.meta());
        // Code scanning closes an alert only in its own category, so the name must be the same next time.
        let name = written_name(&object);
        let text = match asked.output {
            Format::Text => review.text(name),
            Format::Markdown => review.markdown(name),
            Format::Json => serde_json::to_string_pretty(&review)? + "\n",
            Format::Sarif => format!("{:#}\n", review.sarif(&format!("agentflow/{name}"))),
        };
        let mut out = stdout();
        out.write_all(text.as_bytes()).and_then(|()| out.flush())?;
        let Some(Err(why)) = asked.fail_on.map(|level| review.gate(level)) else { return Ok(Ended::Well) };
        note(format_args!("{key}: {}", one_line(&why)));
        Ok(Ended::Badly)
    }

    async fn review(&self, key: &Key, run: &str) -> Result<Review> {
        let (reading, mut review) =
            (Reading { view: View::Findings, ..Reading::default() }, Review::default());
        let mut lines = json_lines::<ReportLine>(self.backend.read(key, run, &reading).await?);
        while let Some(line) = lines.try_next().await? {
            line.add_to(&mut review);
        }
        Ok(review)
    }

    /// The object that `word` names. Without a kind, whole names go first, and then Agentiflows.
    async fn reviewer(&self, word: &str) -> Result<Resource> {
        let [flow, pipeline] =
            KINDS.map(|kind| Key { kind, namespace: self.namespace().into(), name: word.into() });
        let key = if word.contains('/') {
            self.runnable(&[word.into()]).await?.remove(0)
        } else if self.find(&flow).await?.is_some() {
            flow
        } else if self.find(&pipeline).await?.is_some() {
            pipeline
        } else if let Some(key) = self.one_like(&flow).await? {
            key
        } else {
            let missing = || refuse(format!("{flow} not found, nor {pipeline}"));
            self.one_like(&pipeline).await?.ok_or_else(missing)?
        };
        let object = self.require(&key).await?;
        match object.owner() {
            Some(owner) => Err(refuse(format!("{key} is a part of {owner}, which has its findings"))),
            None => Ok(object),
        }
    }

    async fn reviewers(&self, name: Option<&str>) -> Result<Vec<Resource>> {
        if let Some(name) = name {
            return Ok(vec![self.reviewer(name).await?]);
        }
        let mut all = Vec::new();
        for kind in KINDS {
            let key = Key { kind, namespace: self.namespace().into(), name: String::new() };
            all.extend(self.find_all(&Selector { name: None, ..Selector::one(&key) }).await?);
        }
        all.retain(|it| {
            it.owner().is_none() && !matches!(it, Resource::Pipeline(it) if !it.spec.files_findings())
        });
        Ok(all)
    }

    /// The objects whose runs have had the finding, each with its fingerprint.
    async fn holders(&self, Which { id, name }: &Which) -> Result<Vec<(Resource, String)>> {
        let mut found = Vec::new();
        for object in self.reviewers(name.as_deref()).await? {
            let is_dismissed = Dismissal::all_of(object.meta()).contains_key(id);
            let fingerprint =
                if is_dismissed { Some(id.clone()) } else { self.fingerprint(&object, id).await? };
            found.extend(fingerprint.map(|it| (object, it)));
        }
        match &found[..] {
            [] => Err(refuse(format!(
                "there is no finding `{id}` in {}",
                name.as_deref().unwrap_or("this namespace")
            ))),
            [_, _, ..] if found.iter().any(|(_, fingerprint)| fingerprint != id) => Err(refuse(format!(
                "several reviews have a `{id}`; give its fingerprint, or name one with --in"
            ))),
            _ => Ok(found),
        }
    }

    async fn fingerprint(&self, object: &Resource, id: &str) -> Result<Option<String>> {
        let Some(run) = object.status().and_then(|status| status.readable_run()) else { return Ok(None) };
        if id.starts_with("fnd_") {
            let is_meant = |it: &&Tracked| it.finding().id == id;
            return Ok(self
                .review(&object.key(), run)
                .await?
                .all()
                .find(is_meant)
                .map(|it| it.fingerprint.clone()));
        }
        let reading = Reading { view: View::Fingerprint, fingerprint: Some(id.into()), ..Reading::default() };
        let is_known = json_lines(self.backend.read(&object.key(), run, &reading).await?).try_next().await?;
        Ok((is_known == Some(true)).then(|| id.into()))
    }

    async fn dismiss(&self, which: &Which, reason: String) -> Result<()> {
        if reason.trim().is_empty() || reason.len() > REASON_BYTES {
            return Err(refuse(format!("a reason has some text, of at most {REASON_BYTES} bytes")));
        }
        let value = serde_json::to_string(&Dismissal {
            reason,
            at: Timestamp::now().round(jiff::Unit::Second).ok(),
        })?;
        for (object, fingerprint) in self.holders(which).await? {
            self.backend.annotate(&object.key(), &Dismissal::annotation(&fingerprint), Some(&value)).await?;
            say(&object.key(), &format!("dismissed {fingerprint}"))?;
        }
        Ok(())
    }

    async fn restore(&self, which: &Which) -> Result<()> {
        let mut holders = self.holders(which).await?;
        holders.retain(|(object, fingerprint)| Dismissal::all_of(object.meta()).contains_key(fingerprint));
        if holders.is_empty() {
            return Err(refuse(format!("`{}` is not dismissed", which.id)));
        }
        for (object, fingerprint) in holders {
            self.backend.annotate(&object.key(), &Dismissal::annotation(&fingerprint), None).await?;
            say(&object.key(), &format!("restored {fingerprint}"))?;
        }
        Ok(())
    }
}
