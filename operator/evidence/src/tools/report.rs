//! `findings.report`

use std::collections::BTreeSet;

use agentflow_crds::flow::{FindingsProfile, Severity};
use agentflow_link::fleet::{Caller, Effect, Facts, FileFact, MAX_STORED_BYTES, Question};
use serde_json::{Map, Value, json};

use super::{Outcome, completeness, form, refuse, shape};
use crate::locator::{self, line_range};
use crate::{Artifact, Asset, Classification, Event, Evidence, Extent, Finding, Grounds, findings, scope};

const MAX_BYTES: usize = 256 << 10;
const MAX_CLASSES: usize = 32;
const MAX_ARTIFACTS: usize = 500;
const MAX_ARTIFACT_BYTES: u64 = 2 << 30;

/// A call that may be wrong in any way. Each part is read as far as it can be, so that all faults are found.
struct Draft<'a> {
    evidence: &'a Evidence,
    given: &'a Value,
    facts: &'a Facts,
    faults: Vec<String>,
}

impl Evidence {
    pub(super) fn report(&self, caller: &Caller, given: &Value, facts: &Facts) -> Outcome {
        let mut draft = Draft { evidence: self, given, facts, faults: Vec::new() };
        let attached: Vec<_> = draft.both("artifacts").filter_map(|it| text(&it["path"])).collect();
        if given.to_string().len() > MAX_BYTES {
            return Err(format!("a finding can have at most {} KiB", MAX_BYTES >> 10).into());
        }
        if attached.len() > MAX_ARTIFACTS {
            return Err(format!("a finding can have at most {MAX_ARTIFACTS} artifacts").into());
        }
        let cited: Vec<_> = draft.citations().collect();
        // A scanner hides the secrets in what it quotes.
        let quotes: Vec<_> = draft.quotations().filter(|_| !caller.agent.starts_with(Self::SCRIPT)).collect();
        let about = |path: &str| Question {
            lines: cited.iter().filter(|it| it.1 == path).find_map(|it| it.2),
            quoted: quotes.iter().filter(|it| it.0 == path).map(|it| it.1).collect::<Vec<_>>().join("\n"),
            ..Question::default()
        };
        let paths = cited.iter().map(|it| it.1).chain(attached.iter().copied());
        scope::ask(paths.filter(|path| !facts.contains_key(*path)), about)?;

        draft.check_form(self.mission.agents.get(&caller.agent).and_then(|it| it.settings.findings_profile));
        let mut finding = draft.finding(caller);
        draft.check_quotations();
        let files = draft.attachments(&attached);
        let (needed, wished): (Vec<_>, Vec<_>) = completeness::unmet(&self.mission, &finding)
            .into_iter()
            .partition(|it| it.required != Some(false));
        draft
            .faults
            .extend(needed.iter().map(|it| format!("the report is incomplete: {} ({})", it.label, it.id)));
        refuse(&draft.faults)?;

        // Only a finding that is in order has anything stored.
        let unstored = files.iter().filter(|(_, file)| file.sha256.is_none());
        scope::ask(unstored.map(|(path, _)| *path), |path| Question { store: true, ..about(path) })?;
        finding.artifacts = files.into_iter().filter_map(|(_, file)| artifact(file)).collect();
        let original = self.findings.original(&finding);
        finding.id = findings::id(original.unwrap_or(self.findings.records.len()));
        let mut reply = json!({"id": finding.id});
        if let Some(index) = original {
            reply["duplicate"] = true.into();
            reply["verdict"] = json!(self.findings.records[index].verdict());
        }
        if !wished.is_empty() {
            reply["could_have"] = wished.iter().map(|it| it.label.as_str()).collect();
        }
        Ok(Effect::new([Event::Filed(Box::new(finding))], reply))
    }
}

impl<'a> Draft<'a> {
    fn check_form(&mut self, profile: Option<FindingsProfile>) {
        let has_report = self.given["report"]
            .as_object()
            .map_or(!self.given["report"].is_null(), |it| !it.is_empty() || self.given["summary"].is_null());
        let form =
            profile.unwrap_or(if has_report { FindingsProfile::Full } else { FindingsProfile::Summary });
        let mut given = self.given.as_object().cloned().unwrap_or_default();
        if !has_report {
            given.remove("report");
        }
        shape::check(&form::fields(form), &given, "", &mut self.faults);
        for (index, block) in items(&self.given["report"]["blocks"]).enumerate() {
            if !form::BLOCK_KINDS.iter().any(|kind| block["kind"] == *kind) {
                let kinds = form::BLOCK_KINDS.join(", ");
                self.faults.push(format!("report.blocks[{index}].kind must be one of {kinds}"));
            }
        }
    }

    fn finding(&mut self, caller: &Caller) -> Finding {
        let (given, report) = (self.given, &self.given["report"]);
        let either = |short: &'a Value, full: &'a Value| text(short).or(text(full)).unwrap_or_default();
        let (asset, grounds) = (self.asset(), &given["evidence"]);
        let (file, line_range) = self.lines().unzip();
        let (file_path, line_range) = (file.map(|it| it.path.clone()), line_range.flatten());
        let scope = self.extent(file_path.is_some(), line_range.is_some(), asset.as_ref());
        let tags: Vec<_> = items(&given["tags"]).filter_map(text).map(String::from).collect();
        self.note("tags", super::findings::check_tags(tags.iter()));
        Finding {
            id: String::new(),
            scope,
            file_path,
            line_range,
            anchor: file.and_then(|it| it.anchor.clone()),
            target_ref: self.target(scope, asset.is_some()),
            summary: either(&given["summary"], &report["title"]).into(),
            severity: either(&given["severity"], &report["rating"]["risk_rating"])
                .parse()
                .unwrap_or(Severity::Info),
            evidence: Grounds {
                rationale: either(&grounds["rationale"], &report["root_cause"]).into(),
                code_excerpt: text(&grounds["code_excerpt"]).map(String::from),
                references: serde_json::from_value(grounds["references"].clone()).ok(),
            },
            classifications: self.classifications(),
            concern_id: text(&given["concern_id"]).map(String::from),
            tags,
            asset,
            artifacts: Vec::new(),
            proof: text(&given["proof"]).map(String::from),
            report: report.get("title").map(|_| report.clone()),
            declared_by: caller.clone(),
        }
    }

    /// Every file that it cites, with the field and the lines. The first is where the flaw is.
    fn citations(&self) -> impl Iterator<Item = (&'static str, &'a str, Option<[u64; 2]>)> + use<'a> {
        let given = self.given;
        let own = text(&given["file_path"]).map(|path| ("file_path", path, line_range(&given["line_range"])));
        let claims = ["evidence", "blocks"].into_iter().flat_map(move |key| items(&given["report"][key]));
        let claims = claims.filter_map(|it| Some(("report", text(&it["file"])?, line_range(&it["lines"]))));
        let asset = self
            .asset_file()
            .map(|path| ("asset", path, line_range(&given["asset"]["coordinates"]["line_range"])));
        own.into_iter().chain(asset).chain(claims)
    }

    /// The code that it quotes, after the file that is said to have it.
    fn quotations(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let own = text(&self.given["file_path"]).zip(text(&self.given["evidence"]["code_excerpt"]));
        let claims = items(&self.given["report"]["evidence"]);
        own.into_iter().chain(claims.filter_map(|it| text(&it["file"]).zip(text(&it["excerpt"]))))
    }

    fn check_quotations(&mut self) {
        for (path, file) in self.facts {
            if let Ok(FileFact { misquoted: Some(code), .. }) = file {
                let code = crate::brief(code);
                self.faults
                    .push(format!("{path:?} does not have {code:?}; quote exactly, with ... for a gap"));
            }
        }
    }

    fn asset_file(&self) -> Option<&'a str> {
        let asset = &self.given["asset"];
        locator::file_of(
            self.evidence.mission.kind(text(&asset["kind"])?)?,
            asset["coordinates"].as_object()?,
        )
    }

    /// The file and the lines of the flaw. Without lines of its own, it has the first that are cited in that file.
    fn lines(&mut self) -> Option<(&'a FileFact, Option<[u64; 2]>)> {
        let mut cited = Vec::new();
        for (field, path, lines) in self.citations() {
            match self.evidence.scope.file(path, lines, self.facts) {
                Ok(file) => cited.push((file, lines)),
                Err(fault) if field != "asset" => self.faults.push(format!("{field}: {fault}")),
                Err(_) => {}
            }
        }
        if !self.given["line_range"].is_null() && text(&self.given["file_path"]).is_none() {
            self.faults.push("line_range needs file_path".into());
        }
        let first = *cited.first()?;
        Some(cited.into_iter().find(|it| it.0.path == first.0.path && it.1.is_some()).unwrap_or(first))
    }

    fn extent(&mut self, has_file: bool, has_lines: bool, asset: Option<&Asset>) -> Extent {
        let stated =
            text(&self.given["scope"]).and_then(|it| serde_json::from_value(it.to_lowercase().into()).ok());
        let has = |key| asset.is_some_and(|asset| asset.coordinates.contains_key(key));
        let cites_file = self.citations().next().is_some();
        let fault = match stated {
            Some(Extent::Line | Extent::File) if !cites_file => "file_path is missing",
            Some(Extent::Line) if has_file && !has_lines && self.given["line_range"].is_null() => {
                "line_range is missing"
            }
            Some(Extent::Repo) if !self.evidence.scope.roots().any(|root| root.path.is_some()) => {
                "scope: no repository is inside the scope"
            }
            Some(extent) => return extent,
            None if has_lines => return Extent::Line,
            None if cites_file => return Extent::File,
            None if has("url") => return Extent::Endpoint,
            None if has("host") => return Extent::Host,
            None if has("path") => return Extent::Repo,
            None if asset.is_some() => return Extent::Resource,
            None => "say where it is, with file_path or with scope",
        };
        self.faults.push(fault.into());
        Extent::Repo
    }

    fn target(&mut self, extent: Extent, has_asset: bool) -> Option<String> {
        let scope = &self.evidence.scope;
        let target = match (extent, text(&self.given["target_ref"])) {
            (Extent::Line | Extent::File | Extent::Repo, None) => return None,
            (Extent::Line | Extent::File | Extent::Repo, _) => {
                Err("needs the scope host, endpoint or resource".into())
            }
            (_, None) if has_asset => return None,
            (_, None) => Err(format!("the scope {extent} needs it")),
            (Extent::Host, Some(host)) => {
                match host.rsplit_once(':').filter(|it| it.1.parse::<u16>().is_ok()) {
                    Some((name, port)) if scope::host(host).is_none() => {
                        scope.host(name).map(|it| format!("{it}:{port}"))
                    }
                    _ => scope.host(host),
                }
            }
            (Extent::Endpoint, Some(endpoint)) => match endpoint.split_once(' ') {
                Some((verb, url)) if verb.chars().all(char::is_alphabetic) => {
                    scope.url(url).map(|url| format!("{} {url}", verb.to_uppercase()))
                }
                _ => scope.url(endpoint),
            },
            (Extent::Resource, Some(id)) => {
                let could_hold =
                    scope.roots().any(|it| it.path.is_none() && it.host.is_none() && it.url.is_none());
                if could_hold || has_asset {
                    Ok(id.into())
                } else {
                    Err(format!("{id:?} is outside the scope"))
                }
            }
        };
        self.note("target_ref", target)
    }

    fn asset(&mut self) -> Option<Asset> {
        let (given, none) = (&self.given["asset"], Map::new());
        let class = self.note("asset", self.evidence.class(text(&given["kind"])?))?;
        let coordinates = given["coordinates"].as_object().unwrap_or(&none);
        self.note("asset", self.evidence.locate(class, coordinates, text(&given["label"]), self.facts))
    }

    fn classifications(&mut self) -> Vec<Classification> {
        let cwe = self.both("cwe").map(|id| classification("CWE", id, None));
        let others = (self.both("classifications"))
            .filter_map(|it| Some(classification(text(&it["system"])?, it.get("id")?, text(&it["vector"]))));
        let all = cwe.chain(others).filter_map(|class| self.note("cwe", class));
        let all: BTreeSet<_> = all.collect();
        if all.len() > MAX_CLASSES {
            self.faults.push(format!("a finding can have at most {MAX_CLASSES} classifications"));
        }
        all.into_iter().collect()
    }

    fn attachments(&mut self, paths: &[&'a str]) -> Vec<(&'a str, &'a FileFact)> {
        let mut files = indexmap::IndexMap::new();
        for path in paths {
            let inside = |file: &'a FileFact| {
                if file.is_under_root { Ok(file) } else { Err(format!("{path:?} is outside the scope")) }
            };
            // Without a root of files, the working directory is only where proofs are made.
            let has_roots = self.evidence.scope.roots().any(|root| root.path.is_some());
            let file = scope::fact(path, self.facts)
                .and_then(|file| if has_roots { inside(file) } else { Ok(file) });
            files.extend(self.note("artifacts", file).map(|file| (&file.path, (*path, file))));
        }
        let stored = files.values().map(|(_, file)| file.bytes).filter(|bytes| *bytes <= MAX_STORED_BYTES);
        if stored.sum::<u64>() > MAX_ARTIFACT_BYTES {
            self.faults.push(format!("artifacts can have at most {} GiB in all", MAX_ARTIFACT_BYTES >> 30));
        }
        files.into_values().collect()
    }

    /// The items of a list that may stand beside the report or in it.
    fn both(&self, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        items(&self.given[key]).chain(items(&self.given["report"][key]))
    }

    fn note<T>(&mut self, field: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|fault| self.faults.push(format!("{field}: {fault}"))).ok()
    }
}

fn classification(system: &str, id: &Value, vector: Option<&str>) -> Result<Classification, String> {
    let (system, id) =
        (system.trim().to_uppercase(), id.as_str().map_or_else(|| id.to_string(), String::from));
    let mut id = crate::brief(id.trim());
    if system == "CWE" {
        let number = id.to_uppercase().trim_start_matches("CWE-").parse::<u32>();
        id = format!("CWE-{}", number.map_err(|_| format!("{id:?} is not an id such as CWE-89"))?);
    }
    Ok(Classification { system: crate::brief(&system), id, vector: vector.map(crate::brief) })
}

fn artifact(file: &FileFact) -> Option<Artifact> {
    let (path, bytes) = (file.path.clone(), file.bytes);
    Some(Artifact { path, sha256: file.sha256.clone()?, bytes, stored: bytes <= MAX_STORED_BYTES })
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

pub(super) fn items(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}
