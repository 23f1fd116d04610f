//! Draws a pipeline for Mermaid or Graphviz, with each group as one vertex.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use agentflow_plan::Graph;

/// How many members of a group are looked at for what only some of them have.
const MEMBERS_SAMPLED: usize = 1000;

pub(super) struct Diagram {
    name: String,
    vertices: Vec<Vertex>,
    /// Whether it is a restart, and the places of its ends.
    edges: BTreeSet<(bool, usize, usize)>,
}

struct Vertex {
    id: String,
    lines: Vec<String>,
    is_group: bool,
}

impl Diagram {
    pub(super) fn of(whole: &Graph) -> Self {
        let (graph, nodes) = (whole.sample(), &whole.spec().nodes);
        let places: HashMap<_, _> =
            nodes.iter().enumerate().map(|(place, node)| (&*node.id, place)).collect();
        let place_of = |id: &str| places.get(id).copied().or_else(|| Some(graph.position(graph.find(id)?)));
        let (mut vertices, mut edges) = (Vec::new(), BTreeSet::new());
        for (place, (node, declaration)) in nodes.iter().zip(graph.declarations()).enumerate() {
            for name in node.depends_on.iter().flatten() {
                edges.extend(place_of(name).map(|from| (false, from, place)));
            }
            if node.depends_on.iter().flatten().any(|name| name.contains("{{")) {
                let awaited = declaration.nodes().take(MEMBERS_SAMPLED).flat_map(|it| graph.dependencies(it));
                edges.extend(awaited.map(|from| (false, graph.position(from), place)));
            }
            let mut agents = BTreeSet::new();
            for task in graph.distinct_nodes(place).take(MEMBERS_SAMPLED).map(|it| graph.task(it)) {
                edges.extend(
                    task.on_failure_restart.iter().filter_map(|id| Some((true, place, place_of(id)?))),
                );
                let model = task.model.as_ref().filter(|_| task.agent.calls_model());
                agents.insert(
                    model.map_or_else(|| task.agent.to_string(), |it| format!("{} {it}", task.agent)),
                );
            }
            agents.extend(node.pipeline.iter().map(|call| format!("runs {}", call.name)));
            agents.extend(node.when.iter().map(|condition| format!("when {condition:.60}")));
            let title = match &node.fanout {
                None => node.id.clone(),
                Some(_)
                    if declaration.lister().is_some() || whole.late_groups().any(|late| late == place) =>
                {
                    format!("{} × ?", node.id)
                }
                Some(_) => format!("{} × {}", node.id, declaration.nodes().len()),
            };
            let lines = [title].into_iter().chain(agents.into_iter().take(5)).collect();
            vertices.push(Vertex { id: node.id.clone(), lines, is_group: node.fanout.is_some() });
        }
        Self { name: whole.name().into(), vertices, edges }
    }

    /// Vertices go by number, as an id such as `end` would be a keyword.
    fn flowchart(&self, prefix: &str, out: &mut impl Write) -> io::Result<()> {
        for (place, Vertex { lines, is_group, .. }) in self.vertices.iter().enumerate() {
            let label = lines.iter().map(|line| mermaid_text(line)).collect::<Vec<_>>().join("<br>");
            let (open, close) = if *is_group { ("[[", "]]") } else { ("[", "]") };
            writeln!(out, "    {prefix}{place}{open}\"{label}\"{close}")?;
        }
        self.edges.iter().try_for_each(|(is_restart, from, to)| {
            writeln!(
                out,
                "    {prefix}{from} {} {prefix}{to}",
                if *is_restart { "-. on failure .->" } else { "-->" }
            )
        })
    }

    pub(super) fn dot(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "digraph \"{}\" {{\n    node [shape=box];", dot_text(&self.name))?;
        for Vertex { id, lines, is_group } in &self.vertices {
            let label = lines.iter().map(|line| dot_text(line)).collect::<Vec<_>>().join("\\n");
            let shape = if *is_group { ", shape=box3d" } else { "" };
            writeln!(out, "    \"{}\" [label=\"{label}\"{shape}];", dot_text(id))?;
        }
        for (is_restart, from, to) in &self.edges {
            let [from, to] = [from, to].map(|place| dot_text(&self.vertices[*place].id));
            let style =
                if *is_restart { r#" [label="on failure", style=dashed, constraint=false]"# } else { "" };
            writeln!(out, "    \"{from}\" -> \"{to}\"{style};")?;
        }
        writeln!(out, "}}")
    }
}

/// A file of Mermaid holds one chart, so several pipelines become its subgraphs.
pub(super) fn mermaid(diagrams: &[Diagram], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "flowchart TD")?;
    if let [only] = diagrams {
        return only.flowchart("n", out);
    }
    diagrams.iter().enumerate().try_for_each(|(number, diagram)| {
        writeln!(out, "  subgraph p{number} [\"{}\"]", mermaid_text(&diagram.name))?;
        diagram.flowchart(&format!("p{number}n"), out)?;
        writeln!(out, "  end")
    })
}

/// Mermaid reads HTML and Markdown in a label, so a mark stays as it is only within a word.
fn mermaid_text(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let is_word = |at: usize| chars.get(at).is_some_and(|it| it.is_alphanumeric());
    let spell = |(at, char): (usize, &char)| match char {
        '_' | '-' | '.' | '/' if is_word(at.wrapping_sub(1)) && is_word(at + 1) => char.to_string(),
        _ if char.is_alphanumeric() || matches!(char, ' ' | '×' | '?') => char.to_string(),
        _ if char.is_control() => " ".into(),
        _ => format!("#{};", u32::from(*char)),
    };
    chars.iter().enumerate().map(spell).collect()
}

fn dot_text(text: &str) -> String {
    text.replace(char::is_control, " ").replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
}
