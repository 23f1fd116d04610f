//! `describe`.

use std::io::Write;

use agentflow_console::streaming::json_lines;
use agentflow_console::{Backend, Reading, Summary, Update, View};
use agentflow_crds::flow::{FlowStatus, GoalStatus};
use agentflow_crds::{Kind, Resource, Status, Time};
use anyhow::Result;
use futures::TryStreamExt;

use super::Verbs;
use crate::terminal::{printable, stdout};
use crate::view::{self, plural};

const ROWS: usize = 100;

impl<B: Backend> Verbs<B> {
    pub(super) async fn describe(&self, words: &[String]) -> Result<()> {
        let mut out = stdout();
        for (position, object) in
            self.find_selected(&self.loose_selectors(words).await?).await?.iter().enumerate()
        {
            let mut lines: Vec<_> = (position > 0).then(String::new).into_iter().collect();
            let fields = identity(object).into_iter().chain(object.status().into_iter().flat_map(|it| {
                [standing(it), vec![("Rounds", view::rounds(it))], trigger(it), review(&it.flow)].concat()
            }));
            for (name, value) in fields.filter_map(|(name, value)| Some((name, value?))) {
                lines.push(format!("{:13}{}", format!("{name}:"), value.replace('\n', "\n             ")));
            }
            if let Some(run) = object
                .status()
                .and_then(Status::readable_run)
                .filter(|_| object.kind() != Kind::Unit && object.owner().is_none())
            {
                lines.extend(
                    self.nodes(object, run)
                        .await
                        .unwrap_or_else(|error| vec![format!("Nodes:       {error:#}")]),
                );
            }
            writeln!(out, "{}", printable(&lines.join("\n")))?;
        }
        Ok(out.flush()?)
    }

    async fn nodes(&self, object: &Resource, run: &str) -> Result<Vec<String>> {
        let reading = Reading { view: View::Progress, rows: ROWS, ..Reading::default() };
        let update: Option<Update> =
            json_lines(self.backend.read(&object.key(), run, &reading).await?).try_next().await?;
        let rows = update.map(|update| update.rows).unwrap_or_default();
        let width = rows.iter().map(|row| row.id.chars().count()).max().unwrap_or(0);
        let Summary { inputs, failures, .. } = self.summary(&object.key(), run).await?;
        let [ran, stored] = [inputs.as_ref(), object.inputs()].map(|it| it.map(crate::inputs::summary));
        let mut lines = Vec::from_iter(
            ran.filter(|it| Some(it) != stored.as_ref()).map(|it| format!("Run inputs:  {it}")),
        );
        lines.push("Nodes:".into());
        lines.extend(rows.iter().map(|row| format!("  {:width$}  {}", row.id, view::row_state(row))));
        lines.extend((!failures.is_empty()).then(|| "Failures:".to_owned()));
        lines.extend(
            failures.iter().map(|failure| format!("  {}", view::failure(failure).replace('\n', "\n  "))),
        );
        Ok(lines)
    }
}

type Fields = Vec<(&'static str, Option<String>)>;

fn time(time: Option<&Time>) -> Option<String> {
    time.map(|time| time.0.to_string())
}

fn trigger(status: &Status) -> Fields {
    let Some(trigger) = &status.trigger else { return Fields::new() };
    vec![
        ("Runs", Some(format!("{} at work, {} queued", trigger.active, trigger.queued))),
        ("Last tick", time(trigger.last_tick.as_ref())),
        ("Next tick", time(trigger.next_tick.as_ref())),
        ("Webhook", trigger.webhook.clone()),
        ("Last skip", trigger.last_skip.clone()),
        ("Fault", trigger.fault.clone()),
    ]
}

fn identity(object: &Resource) -> Fields {
    let (key, meta) = (object.key(), object.meta());
    let list = |lines: Vec<String>| Some(lines.join("\n")).filter(|text| !text.is_empty());
    let sizes = |sizes: Vec<(&String, usize)>| {
        list(sizes.iter().map(|(name, len)| format!("{name}: {}", plural(*len, "byte"))).collect())
    };
    let mut fields = vec![
        ("Name", Some(key.name)),
        ("Namespace", Some(key.namespace)),
        ("Kind", Some(key.kind.to_string())),
        (
            "Labels",
            list(meta.labels.iter().flatten().map(|(name, value)| format!("{name}={value}")).collect()),
        ),
        ("Created", time(meta.creation_timestamp.as_ref())),
        ("Budget", super::budget::caps_of(object)),
        ("Inputs", object.inputs().map(crate::inputs::summary)),
        ("Owner", object.owner().map(|owner| owner.to_string())),
    ];
    fields.extend(match object {
        Resource::Pipeline(pipeline) => vec![
            ("Description", pipeline.spec.description.clone()),
            ("Directory", pipeline.spec.working_dir.clone()),
            ("Concurrency", Some(pipeline.spec.slots().to_string())),
        ],
        Resource::Unit(unit) => vec![
            ("Node", unit.spec.id.clone()),
            ("Agent", view::agent(unit)),
            ("Model", unit.spec.settings.model.clone()),
        ],
        Resource::Agentiflow(flow) => vec![
            ("Description", flow.spec.description.clone()),
            ("Directory", flow.spec.working_dir.clone()),
            ("Profiles", Some(flow.spec.profile_ids().join(", "))),
            ("Lead", Some(flow.spec.lead_name().into())),
            ("Agents", Some(flow.spec.agent_names().join(", "))),
            ("Workflows", flow.spec.workflow_names().first().map(|_| flow.spec.workflow_names().join(", "))),
            ("Concurrency", Some(flow.spec.frame().slots().to_string())),
        ],
        Resource::Secret(secret) => {
            vec![("Data", sizes(secret.data.iter().flatten().map(|(name, it)| (name, it.0.len())).collect()))]
        }
        Resource::ConfigMap(map) => {
            vec![("Data", sizes(map.data.iter().flatten().map(|(name, it)| (name, it.len())).collect()))]
        }
    });
    fields
}

fn standing(status: &Status) -> Fields {
    let conditions: Vec<_> =
        status.conditions.iter().map(|it| format!("{}={}", it.type_, it.status)).collect();
    let deliveries: Vec<_> =
        status.deliveries.iter().map(|it| format!("{} {}", it.run, view::delivery(it))).collect();
    vec![
        ("Phase", Some(status.phase.to_string())),
        ("Reason", status.reason.map(|reason| reason.to_string())),
        ("Message", status.message.clone()),
        ("Conditions", Some(conditions.join(", "))),
        ("Run", status.run.clone()),
        ("Commit", status.commit.clone()),
        ("Started", time(status.started_at.as_ref())),
        ("Finished", time(status.finished_at.as_ref())),
        ("Units", status.units.as_ref().map(view::counts)),
        ("Spend", status.spend.as_ref().map(|spend| view::spend(spend, &status.auth))),
        (
            "Assumed",
            status
                .assumed_spend
                .map(|part| format!("{} of that, for calls without usage", view::spend(&part, &[]))),
        ),
        ("Posts", Some(deliveries.join("\n")).filter(|text| !text.is_empty())),
        ("Warning", status.budget_warning.clone()),
        ("Attempts", status.attempts.map(|attempts| attempts.to_string())),
        ("Exit code", status.exit_code.map(|code| code.to_string())),
        ("Output", status.output.clone()),
    ]
}

fn review(flow: &FlowStatus) -> Fields {
    let lines = |lines: Vec<String>| (!lines.is_empty()).then(|| lines.join("\n"));
    let goal = |GoalStatus { id, met, current, target, detail }: &GoalStatus| {
        let line = format!("{id}: {}, {current} of {target}", if *met { "met" } else { "not met" });
        if detail.is_empty() { line } else { format!("{line} ({detail})") }
    };
    vec![
        ("Stop reason", flow.stop_reason.map(|reason| reason.to_string())),
        ("Round", flow.round.map(|round| round.to_string())),
        ("Goals", lines(flow.goals.iter().flatten().map(goal).collect())),
        ("Coverage", flow.coverage_summary.clone()),
        ("Findings", flow.findings.map(|count| count.to_string())),
        ("Complete", flow.complete.map(|is_complete| if is_complete { "yes" } else { "no" }.into())),
        ("Unreviewed", flow.unreviewed.clone().and_then(lines)),
    ]
}
