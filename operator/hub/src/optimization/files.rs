//! `optimization/round-NNN/` of a run directory. It is derived from the journal and never read back.

use std::io::{self, Read};
use std::path::Path;

use agentflow_crds::PipelineSpec;
use agentflow_optimizer::{Edit, Try};
use agentflow_plan::Artifact;
use serde_json::json;

use super::inner_id;
use crate::Run;
use crate::durable::{self, At};

impl Run {
    /// Writes the files of the rounds from the one at `first` on, as far as they have come.
    pub fn write_rounds(&self, first: usize, files_dir: &str) -> io::Result<()> {
        let state = self.state();
        let rounds = state.rounds.as_deref().map_or(&[][..], |rounds| &rounds.all);
        for (index, round) in rounds.iter().enumerate().skip(first) {
            let dir = self.dir.join(format!("optimization/round-{:03}", index + 1));
            write(&dir.join("pipeline.original.py"), self.script(&round.draft.spec)?.as_bytes())?;
            if round.score.is_some() {
                self.write_report(&dir, index)?;
            }
            let next = rounds.get(index + 1);
            if let Some(next) = next {
                write(&dir.join("pipeline.edited.py"), self.script(&next.draft.spec)?.as_bytes())?;
            }
            for (position, attempt) in round.tries.iter().enumerate() {
                let edit = next.and_then(|next| next.edit.as_ref()).filter(|_| attempt.refusal.is_none());
                for (name, text) in self.files_of_try(attempt, edit, files_dir)? {
                    write(&dir.join(format!("attempts/attempt-{:03}/{name}", position + 1)), &text[..])?;
                    write(&dir.join(name), &text[..])?;
                }
            }
        }
        Ok(())
    }

    fn write_report(&self, dir: &Path, index: usize) -> io::Result<()> {
        let round = self.round(index)?;
        let report = self.report(index, |node| {
            let name = format!("traces/{}.jsonl", inner_id(self, round, node));
            write(&dir.join(&name), self.artifact(node, Artifact::TraceJsonl)?.reader()?).map(|()| name)
        })?;
        write(&dir.join("graph_report.json"), format!("{report:#}\n").as_bytes())
    }

    /// None until its answer has been judged.
    fn files_of_try(
        &self,
        attempt: &Try,
        edit: Option<&Edit>,
        files_dir: &str,
    ) -> io::Result<Vec<(&str, Vec<u8>)>> {
        let node = self.graph.graft_at(attempt.graft).and_then(|graft| graft.nodes().next());
        let Some(node) = node.filter(|_| edit.is_some() || attempt.refusal.is_some()) else {
            return Ok(Vec::new());
        };
        let prompt = self.brief(node, files_dir)?.map(|prompt| prompt.bytes.into()).unwrap_or_default();
        let verdict = json!({"valid": edit.is_some(), "error": attempt.refusal, "edit": edit});
        Ok(vec![
            ("optimizer-prompt.txt", prompt),
            ("optimizer-result.json", self.artifact(node, Artifact::ResultJson)?.read()?),
            ("optimizer-validation.json", format!("{verdict:#}\n").into()),
        ])
    }

    /// A Python file that only prints a manifest. Python reads a JSON string as JSON does, so all of it stays text.
    fn script(&self, spec: &PipelineSpec) -> io::Result<String> {
        let lines: Vec<_> = spec
            .manifest(self.graph.object_name())?
            .split_inclusive('\n')
            .map(|line| json!(line).to_string())
            .collect();
        Ok(format!("print(\n    {}\n)\n", lines.join("\n    ")))
    }
}

fn write(path: &Path, mut content: impl Read) -> io::Result<()> {
    path.parent().map_or(Ok(()), durable::create_dir)?;
    durable::create(path).and_then(|mut file| io::copy(&mut content, &mut file)).map(drop).at(path)
}
