//! Checks the documents of the files that a command is given.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentflow_controllers::graph_of;
use agentflow_crds::flow::Catalog;
use agentflow_crds::manifest::{self, Document};
use agentflow_crds::{Key, Kind, Problem, Resource};
use agentflow_plan::Graph;
use anyhow::Result;

use crate::exit::refuse;
use crate::inputs::Given;
use crate::project::Project;
use crate::python;
use crate::sources::{files, origin, read};
use crate::terminal::note;

const SENT: &str = "definition";

/// One good document.
pub(crate) struct Manifest {
    pub(crate) object: Resource,
    /// For an object that runs.
    pub(crate) graph: Option<Arc<Graph>>,
    /// Its file and line.
    pub(crate) place: String,
    /// What its `workingDir` is relative to.
    pub(crate) dir: PathBuf,
    /// The workflows that it names and that are not at hand.
    pub(crate) missing: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Manifest {
    /// The Secrets and ConfigMaps that its run reads, with whether each is optional and the field that names it.
    pub(crate) fn references(&self) -> Vec<(Key, bool, String)> {
        let (Some(graph), own) = (&self.graph, self.object.key()) else { return Vec::new() };
        let of_nodes =
            graph.references(&own.namespace).map(|(key, optional)| (key, optional, "envFrom".into()));
        let of_posts = graph.spec().recipients().map(|it| {
            let key = Key { kind: Kind::Secret, name: it.secret().into(), ..own.clone() };
            (key, false, it.secret_path().to_string())
        });
        of_nodes.chain(of_posts).collect()
    }

    pub(crate) fn warn(&self) {
        self.missing
            .iter()
            .chain(&self.warnings)
            .for_each(|warning| note(format_args!("warning: {warning}")));
    }
}

/// Documents that are read but not yet checked, and why a file could not be read.
pub(crate) struct Drafts(Vec<Result<Draft, String>>);

struct Draft {
    document: Document,
    place: String,
    dir: PathBuf,
    /// What is wrong with the values of its inputs.
    unbound: Vec<Problem>,
    /// Whether it came through the API, so that nothing of this machine is read or run for it.
    is_sent: bool,
}

/// Every document of `paths`, or an error that lists every problem of them all.
pub(crate) fn load(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    Drafts::read(paths).check(&[], "default")
}

/// The same for documents that are to run as they are, with the `given` inputs.
pub(crate) fn load_with(paths: &[PathBuf], given: &Given) -> Result<Vec<Manifest>> {
    Drafts::read(paths).with_inputs(given)?.check(&[], "default")
}

impl Drafts {
    /// Gives each object the values that it declares. One that runs when it is applied must then lack none.
    pub(crate) fn with_inputs(mut self, given: &Given) -> Result<Self> {
        // A document that cannot be read may be the one that declares it.
        if self.objects().count() == self.0.len() {
            given.require_declared(self.objects())?;
        }
        for draft in self.0.iter_mut().flatten() {
            let Some(object) = &mut draft.document.resource else { continue };
            draft.unbound = match object.set_inputs(&given.values_for(object)) {
                Ok(()) if object.starts_run() && object.trigger().is_none() => object.unset_inputs(),
                set => set.err().unwrap_or_default(),
            };
        }
        Ok(self)
    }

    pub(crate) fn read(paths: &[PathBuf]) -> Self {
        let mut drafts = Vec::new();
        for path in paths {
            let before = drafts.len();
            match files(path) {
                Ok(files) => drafts.extend(files.iter().flat_map(|file| read_file(file))),
                Err(error) => drafts.push(Err(format!("{}: {error}", path.display()))),
            }
            if before == drafts.len() {
                drafts.push(Err(format!("{}: there is no manifest in it", origin(path))));
            }
        }
        Self(drafts)
    }

    /// Reads what came through the API. A relative `workingDir` starts at the current directory.
    pub(crate) fn sent(text: &str) -> Self {
        let drafts = drafts(SENT, text.as_bytes(), Path::new("."));
        let mut drafts: Vec<_> = drafts.map(|draft| Ok(Draft { is_sent: true, ..draft })).collect();
        drafts.extend(drafts.is_empty().then(|| Err(format!("{SENT}: there is no manifest in it"))));
        Self(drafts)
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Resource> {
        self.0.iter().flatten().filter_map(|draft| draft.document.resource.as_ref())
    }

    /// Pools take their agents and workflows from these files, and else from `stored`.
    /// An object without a namespace counts as one of `namespace`.
    pub(crate) fn check(self, stored: &[Resource], namespace: &str) -> Result<Vec<Manifest>> {
        let given: Vec<_> = self.objects().filter(|it| Catalog::takes(it)).cloned().collect();
        self.finish(|draft| {
            let Some(object) = draft.document.resource.as_ref() else { return draft.unplanned() };
            let home = object.meta().namespace.as_deref().unwrap_or(namespace).to_owned();
            let is_near = |it: &&Resource| it.meta().namespace.as_deref().unwrap_or(namespace) == home;
            match object.kind() {
                Kind::Agentiflow => {
                    let own = Catalog::of(given.iter().filter(is_near));
                    draft.flow(&own, &Catalog::of(stored.iter().chain(&given).filter(is_near)))
                }
                Kind::Pipeline if Catalog::serves(object) => {
                    draft.calling(&Catalog::of(stored.iter().chain(&given).filter(is_near)))
                }
                Kind::Pipeline | Kind::Unit => draft.planned(),
                Kind::Secret | Kind::ConfigMap => draft.data(),
            }
        })
    }

    /// Checks only how they are written, which is enough to name their objects.
    pub(crate) fn named(self) -> Result<Vec<Manifest>> {
        self.finish(Draft::unplanned)
    }

    fn finish(self, check: impl Fn(Draft) -> Checked) -> Result<Vec<Manifest>> {
        let (mut manifests, mut problems) = (Vec::new(), Vec::new());
        for draft in self.0 {
            match draft.map_err(|problem| vec![problem]).and_then(&check) {
                Ok(manifest) => manifests.push(manifest),
                Err(found) => problems.extend(found),
            }
        }
        refuse_any(&problems).map(|()| manifests)
    }
}

type Checked = Result<Manifest, Vec<String>>;

fn lines(findings: &[manifest::Finding]) -> Vec<String> {
    findings.iter().map(ToString::to_string).collect()
}

impl Draft {
    fn unless(self, problems: Vec<String>, graph: Option<Arc<Graph>>) -> Checked {
        let Self { document, place, dir, .. } = self;
        let object = document.resource.filter(|_| problems.is_empty()).ok_or(problems)?;
        Ok(Manifest { object, graph, place, dir, missing: Vec::new(), warnings: Vec::new() })
    }

    fn unplanned(self) -> Checked {
        let problems = lines(&self.document.findings(Vec::new()));
        self.unless(problems, None)
    }

    fn plan(&self, catalog: &Catalog) -> (Option<Arc<Graph>>, Vec<Problem>) {
        let planned = self.document.resource.as_ref().map(|object| graph_of(object, catalog)).transpose();
        let (graph, faults) = planned.map_or_else(|faults| (None, faults), |graph| (graph, Vec::new()));
        (graph, [self.unbound.clone(), faults].concat())
    }

    fn planned(self) -> Checked {
        self.calling(&Catalog::default())
    }

    fn calling(self, catalog: &Catalog) -> Checked {
        let (graph, faults) = self.plan(catalog);
        let problems = lines(&self.document.findings(faults));
        let served = self.document.resource.iter().filter(|object| Catalog::serves(object));
        let missing = lines(&self.document.warnings(served.flat_map(|it| catalog.missing_for(it)).collect()));
        let early = graph.as_deref().map(agentflow_plan::early_reads).unwrap_or_default();
        let warnings = lines(&self.document.warnings(early));
        Ok(Manifest { missing, warnings, ..self.unless(problems, graph)? })
    }

    fn data(self) -> Checked {
        let manifest = self.unplanned()?;
        let name = manifest.object.meta().labels.as_ref().and_then(|all| all.get(Catalog::AGENT_LABEL));
        match name.and_then(|name| Catalog::of([&manifest.object]).agent(name)?.clone().err()) {
            Some(why) => Err(vec![format!("{}: data: {why}", manifest.place)]),
            None => Ok(manifest),
        }
    }

    /// `own` holds what the same files define, which comes before the project's files.
    fn flow(mut self, own: &Catalog, catalog: &Catalog) -> Checked {
        let Some(Resource::Agentiflow(flow)) = &mut self.document.resource else { return self.planned() };
        let mut project = if self.is_sent { Project::default() } else { Project::around(&self.dir) };
        project.inline(&mut flow.spec, own);
        let unknown = project.unless_broken(&flow.spec, catalog.missing_agents(&flow.spec));
        let missing = catalog.missing_workflows(&flow.spec);
        let (graph, faults) = self.plan(catalog);
        let (faults, in_files) = project.sort_out([faults, unknown].concat());
        let problems = [lines(&self.document.findings(faults)), in_files, project.faults().to_vec()].concat();
        let warnings = graph.as_ref().and_then(|graph| graph.mission()).map(|mission| mission.warnings());
        let (warnings, in_files) = project.sort_out(warnings.unwrap_or_default());
        let warnings = [lines(&self.document.warnings(warnings)), in_files].concat();
        let missing = lines(&self.document.warnings(missing));
        // An Agentiflow works where the command is run.
        Ok(Manifest { dir: ".".into(), missing, warnings, ..self.unless(problems, graph)? })
    }
}

pub(crate) fn refuse_any(problems: &[String]) -> Result<()> {
    match problems {
        [] => Ok(()),
        [only] => Err(refuse(only)),
        all => Err(refuse(format!("{} problems\n{}", all.len(), all.join("\n")))),
    }
}

/// Gives each object its namespace, and refuses two of one name.
pub(crate) fn place_in(manifests: &mut [Manifest], asked: Option<&str>, default: &str) -> Result<()> {
    let (mut seen, mut problems) = (HashMap::<Key, &str>::new(), Vec::new());
    for Manifest { object, place, .. } in manifests {
        let namespace = object.meta_mut().namespace.get_or_insert_with(|| asked.unwrap_or(default).into());
        if let Some(asked) = asked.filter(|asked| asked != namespace) {
            problems.push(format!(
                "{place}: metadata.namespace: `{namespace}` is not the `{asked}` of --namespace"
            ));
        }
        if let Some(earlier) = seen.insert(object.key(), place) {
            problems.push(format!("{place}: metadata.name: {} is also defined at {earlier}", object.key()));
        }
    }
    refuse_any(&problems)
}

fn read_file(path: &Path) -> Vec<Result<Draft, String>> {
    let origin = origin(path);
    let (bytes, dir) = match read(path) {
        Ok(read) => read,
        Err(error) => return vec![Err(format!("{origin}: {error}"))],
    };
    let origin = if python::is_script(path) { format!("{origin} (output)") } else { origin };
    let drafts: Vec<_> = drafts(&origin, &bytes, &dir).collect();
    let is_rubbish = python::is_script(path) && drafts.iter().any(|it| it.document.resource.is_none());
    let hint = is_rubbish.then(|| Err(format!("{}: {}", path.display(), python::hint(&bytes))));
    drafts.into_iter().map(Ok).chain(hint).collect()
}

fn drafts(origin: &str, bytes: &[u8], dir: &Path) -> impl Iterator<Item = Draft> {
    manifest::read(origin, bytes).into_iter().map(move |document| Draft {
        place: format!("{origin}:{}", document.line()),
        dir: dir.into(),
        document,
        unbound: Vec::new(),
        is_sent: false,
    })
}
