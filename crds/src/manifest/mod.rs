//! Reading manifests and plain files, and writing YAML.
//!
//! A file is parsed into trees that remember their lines. Each is walked against the schema of the resource
//! types, which yields every fault together with a resource that lacks only the values at fault.

mod emit;
mod finding;
mod json;
mod leaf;
mod object;
mod other;
mod plain;
mod pool;
mod scalar;
mod schema;
mod shape;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod toml;
mod tree;
mod walk;
mod yaml;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

pub use emit::to_yaml;
pub use finding::Finding;
pub use other::read_as;
pub use pool::{read_agent, read_profile};
pub use schema::schema;
pub use text::as_typed;

use self::finding::{Faults, Source};
use self::tree::{Data, Item, Unreadable};
use crate::problem::Step;
use crate::{FieldPath, Problem, Resource};

/// The largest manifest, in bytes.
pub const MAX_BYTES: usize = 16 << 20;
/// How deeply lists and maps may nest.
pub const MAX_DEPTH: usize = 64;
/// How many values the anchors and aliases of one file may copy.
const MAX_ALIASED_VALUES: usize = 2_000_000;
/// How much text the anchors and aliases of one file may copy, in bytes.
const MAX_ALIASED_BYTES: usize = 64 << 20;

/// Whose rules a document follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    /// Those of kubectl and an API server: camelCase, one shape to a field.
    Resource,
    /// Those of the Python AgentFlow: `snake_case`, with shorthands.
    Plain,
}

/// One document of a file.
#[derive(Debug)]
pub struct Document {
    /// What could be read. Fields at fault are left out, so that the rest can still be checked.
    pub resource: Option<Resource>,
    origin: Arc<str>,
    source: Source,
    faults: Faults,
    /// A Unit's spec is the one node of its work.
    is_unit: bool,
}

impl Document {
    fn new(origin: &Arc<str>, root: Item) -> Self {
        let has = |key| root.get(key).is_some();
        let is_resource = has("apiVersion") || (has("metadata") && !has("nodes"));
        let source = Source { root, dialect: if is_resource { Dialect::Resource } else { Dialect::Plain } };
        let (resource, faults) = object::read(&source);
        let is_unit = matches!(resource, Some(Resource::Unit(_)));
        Self { resource, origin: origin.clone(), source, faults, is_unit }
    }

    fn unreadable(origin: &Arc<str>, Unreadable { line, message }: Unreadable) -> Self {
        let source = Source { root: Item { line, data: Data::Null }, dialect: Dialect::Plain };
        let mut faults = Faults::default();
        faults.add(line, &FieldPath::default(), message);
        Self { resource: None, origin: origin.clone(), source, faults, is_unit: false }
    }

    /// The line on which the document starts.
    pub fn line(&self) -> usize {
        self.source.root.line as usize
    }

    /// Everything that reading found wrong, and `planned`, which the planner found in
    /// [`Resource::work`], in the file's own spelling and order. Empty means the document is good.
    pub fn findings(&self, planned: Vec<Problem>) -> Vec<Finding> {
        let planned =
            planned.into_iter().map(|problem| Problem { path: self.rooted(problem.path), ..problem });
        let placed = planned.filter_map(|problem| self.faults.place(problem, &self.source));
        self.faults.findings(placed, &self.origin)
    }

    /// `problems` that do not keep the document from being used, placed in the same way.
    pub fn warnings(&self, problems: Vec<Problem>) -> Vec<Finding> {
        let mut placed = Faults::default();
        let rooted = problems.into_iter().map(|it| Problem { path: self.rooted(it.path), ..it });
        placed.adopt(rooted.collect(), &self.source);
        placed.findings(std::iter::empty(), &self.origin)
    }

    /// A path within the document's work, from the top of the document.
    fn rooted(&self, mut path: FieldPath) -> FieldPath {
        if self.is_unit && matches!(&path.0[..], [nodes, Step::Index(_), ..] if nodes.is("nodes")) {
            path.0.drain(..2);
        }
        self.source.spec_path().join(&path)
    }
}

/// Reads every document of a YAML or JSON file. `origin` names the file in findings.
/// Empty documents are skipped. Text that cannot be parsed becomes a last document, without a resource.
pub fn read(origin: &str, bytes: &[u8]) -> Vec<Document> {
    let origin = Arc::from(origin);
    let mut roots = Vec::new();
    let outcome = parse(&origin, bytes, &mut roots);
    let objects = roots.into_iter().flat_map(object::unlisted).filter(|root| !root.is_null());
    let mut documents: Vec<_> = objects.map(|root| Document::new(&origin, root)).collect();
    let fault = match outcome {
        Ok(Some(yaml)) if documents.iter().any(|it| it.source.dialect == Dialect::Resource) => {
            text::misread_by_kubectl(bytes, &yaml)
        }
        outcome => outcome.err(),
    };
    documents.extend(fault.map(|fault| Document::unreadable(&origin, fault)));
    documents
}

/// Returns the text, if it is YAML.
fn parse<'a>(
    origin: &str,
    bytes: &'a [u8],
    roots: &mut Vec<Item>,
) -> Result<Option<Cow<'a, str>>, Unreadable> {
    let mut text = text::decode(bytes)?;
    let is_named_json = Path::new(origin).extension().is_some_and(|extension| extension == "json");
    // JSON is not quite YAML, and YAML's flow style looks like JSON.
    let may_be_json = is_named_json || text.trim_start().starts_with(['{', '[']);
    let json_fault = match may_be_json.then(|| json::parse(&text, roots)) {
        Some(Ok(())) => return Ok(None),
        tried => tried.and_then(Result::err),
    };
    roots.clear();
    // As kubectl does, so that a block at the end of a file has its last line break.
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    let Err(fault) = yaml::parse(&text, roots) else { return Ok(Some(text)) };
    let json_fault = json_fault.filter(|json| is_named_json || json.line > fault.line);
    if json_fault.is_some() {
        // What YAML has made of the text before it would only mislead.
        roots.clear();
    }
    Err(text::with_hint(json_fault.unwrap_or(fault), &text))
}
