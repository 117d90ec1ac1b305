//! `elfsmith reach`: reports the syscalls and imports that a program can reach.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;

use bstr::{BString, ByteSlice};
use serde::Serialize;
use syscalls::x86_64::Sysno;

use super::inputs::InputArguments;
use super::{Outcome, Status, console};
use crate::base::{Diagnostic, ErrorKind, Sources};
use crate::driver::{self, Files, Goal, Program, Request};
use crate::elf::SharedLibrary;
use crate::link::LibrarySearch;
use crate::reach::{self, Edge, EdgeKind, Graph, Node, NodeId, NodeKind, Subject};

const NOTE: &str = "Imported code is not looked into: it can make syscalls that are not listed here.";

const EXAMPLES: &str = "Examples:
  elfsmith reach server.ssa --deny execve --deny system
  elfsmith reach libc.a --from puts --why write
  elfsmith reach server.ssa --dot | dot -Tsvg > server.svg";

/// List the syscalls and imports that a program can reach
///
/// An address that reached code or data holds counts as called, and so do constructors and destructors. Imported code
/// is not looked into.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    inputs: InputArguments,
    /// Start from this symbol; may be repeated
    #[arg(long, value_name = "SYMBOL", default_value = "main")]
    from: Vec<OsString>,
    /// Show a shortest path to a syscall, an import or a function
    #[arg(long, value_name = "NAME")]
    why: Option<OsString>,
    /// Exit with status 1 if this syscall, import or function can be reached; may be repeated
    #[arg(long, value_name = "NAME")]
    deny: Vec<OsString>,
    /// Print JSON, with the whole graph
    #[arg(long, conflicts_with = "dot")]
    json: bool,
    /// Print a Graphviz graph of what leads to syscalls and imports, or to the name that --why gives
    #[arg(long)]
    dot: bool,
}

impl Arguments {
    pub fn run(self, sources: &mut Sources) -> Outcome {
        let name = |name: OsString| BString::from(name.into_vec());
        let from: Vec<_> = self.from.into_iter().map(name).collect();
        let (why, deny): (_, Vec<_>) = (self.why.map(name), self.deny.into_iter().map(name).collect());

        let (files, mut warnings) = (Files::default(), Vec::new());
        let request =
            Request { inputs: self.inputs.open()?, goal: Goal::Inspect { from: &from }, ..Request::default() };
        let program = driver::load(request, &files, sources, &mut warnings);
        console::warnings(&warnings, sources);
        let program = program?;
        let Program { module, objects, libraries, .. } = &program;
        let graph =
            reach::explore(Subject { module, objects, libraries, sources, syscall_thunk: driver::THUNK }, &from)?;

        if let Some(name) = why.iter().chain(&deny).find(|name| !is_known(name, &graph, &program)) {
            let error = Diagnostic::new(ErrorKind::Invalid, format!("`{name}` is not a syscall or a known symbol"));
            console::error(
                &error.help("check its spelling, and give `-l` for a library other than libc").into(),
                sources,
            );
            return Ok(Status::USAGE);
        }
        let denied: Vec<_> = deny.iter().filter(|name| !goals(&graph, name).is_empty()).collect();
        console::print(match &why {
            _ if self.json => serde_json::to_string_pretty(&Report::new(&graph, why.as_ref(), &denied))? + "\n",
            Some(name) if self.dot => reach::dot(&graph, &goals(&graph, name)),
            None if self.dot => reach::dot(&graph, &graph.find(Node::is_boundary)),
            Some(name) => explanation(&graph, name),
            None => summary(&graph),
        })?;
        for name in &denied {
            let error = Diagnostic::new(ErrorKind::Invalid, format!("`{name}` is denied, and can be reached"));
            console::error(&error.note(explanation(&graph, name).trim_end()).into(), sources);
        }
        Ok(if denied.is_empty() { Status::SUCCESS } else { Status::FAILURE })
    }
}

fn is_syscall(name: &BString) -> bool {
    name.to_str().is_ok_and(|name| name.parse::<Sysno>().is_ok())
}

/// Whether a name means anything, so that a slip of the hand cannot pass `--deny`.
fn is_known(name: &BString, graph: &Graph, program: &Program) -> bool {
    let in_libc = || {
        let files = LibrarySearch::new(&[]).library("c").unwrap_or_default();
        files
            .iter()
            .any(|file| SharedLibrary::read(&file.name, file.contents.as_ref()).is_ok_and(|libc| libc.defines(name)))
    };
    is_syscall(name)
        || graph.nodes.iter().any(|node| node.is_named(name))
        || program.libraries.iter().any(|library| library.defines(name))
        || program.input_names.contains(name)
        || in_libc()
}

/// The reached nodes that a name stands for: a syscall before a symbol, and failing both, an unknown number.
fn goals(graph: &Graph, name: &BString) -> Vec<NodeId> {
    let candidates = [
        graph.find(|node| node.kind == NodeKind::Syscall && node.is_named(name)),
        graph.find(|node| node.is_named(name)),
        graph.find(|node| node.kind == NodeKind::AnySyscall && is_syscall(name)),
    ];
    candidates.into_iter().find(|nodes| !nodes.is_empty()).unwrap_or_default()
}

fn text(name: &BString) -> String {
    name.to_str_lossy().into_owned()
}

/// A name that is safe to show on a terminal.
fn shown(node: &Node) -> String {
    text(&node.name).escape_debug().to_string()
}

/// The nodes of one kind, in order of name.
fn sorted(graph: &Graph, kind: NodeKind) -> Vec<&Node> {
    let mut nodes: Vec<_> = graph.nodes.iter().filter(|node| node.kind == kind).collect();
    nodes.sort_by_key(|node| &node.name);
    nodes
}

fn summary(graph: &Graph) -> String {
    let roots: Vec<_> = graph.roots.iter().map(|&root| shown(&graph.nodes[root])).collect();
    let mut report = format!("from {}\n", roots.join(", "));
    let mut list = |title: &str, names: Vec<String>| {
        _ = writeln!(report, "\n{title}:{}", if names.is_empty() { " none" } else { "" });
        names.iter().for_each(|name| _ = writeln!(report, "  {name}"));
    };

    let mut syscalls: Vec<_> = sorted(graph, NodeKind::Syscall).into_iter().map(shown).collect();
    let is_open = |node: &&Node| node.edges.iter().any(|edge| graph.nodes[edge.to].kind == NodeKind::AnySyscall);
    let open: Vec<_> = graph.nodes.iter().filter(is_open).map(shown).collect();
    syscalls.extend((!open.is_empty()).then(|| format!("any syscall: the number is unknown in {}", open.join(", "))));
    list("syscalls", syscalls);

    let mut libraries: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for import in sorted(graph, NodeKind::Import) {
        libraries.entry(import.file.as_deref()).or_default().push(shown(import));
    }
    if libraries.is_empty() {
        list("imports", Vec::new());
    }
    for (library, names) in libraries {
        list(
            &library.map_or("imports that no library given defines".into(), |it| {
                format!("imports from {}", it.escape_debug())
            }),
            names,
        );
    }
    format!("{report}\n{NOTE}\n")
}

/// A shortest path to a name, one step a line.
fn explanation(graph: &Graph, name: &BString) -> String {
    let Some((root, path)) = graph.shortest_path(&goals(graph, name)) else {
        return format!("{} is not reached.\n{NOTE}\n", text(name).escape_debug());
    };
    let place = |id: NodeId| match &graph.nodes[id] {
        node @ Node { file: Some(file), .. } => format!("{}  ({})", shown(node), file.escape_debug()),
        node => shown(node),
    };
    let mut report = place(root) + "\n";
    for Edge { to, kind, through } in path {
        let verb = match kind {
            EdgeKind::Call => "calls",
            EdgeKind::Address => "holds the address of",
            EdgeKind::Syscall if graph.nodes[to].kind == NodeKind::AnySyscall => "can make",
            EdgeKind::Syscall => "makes the syscall",
        };
        let through = through.map(|wrapper| format!(", through {}", place(wrapper))).unwrap_or_default();
        _ = writeln!(report, "  {verb} {}{through}", place(to));
    }
    report
}

#[derive(Serialize)]
struct Report<'a> {
    syscalls: Vec<String>,
    any_syscall: bool,
    imports: Vec<Import<'a>>,
    note: &'static str,
    denied: Vec<String>,
    why: Option<Vec<usize>>,
    roots: Vec<usize>,
    nodes: Vec<ReportNode<'a>>,
    edges: Vec<ReportEdge>,
}

#[derive(Serialize)]
struct Import<'a> {
    name: String,
    library: Option<&'a str>,
}

#[derive(Serialize)]
struct ReportNode<'a> {
    name: String,
    kind: NodeKind,
    file: Option<&'a str>,
}

#[derive(Serialize)]
struct ReportEdge {
    from: usize,
    to: usize,
    kind: EdgeKind,
}

impl<'a> Report<'a> {
    fn new(graph: &'a Graph, why: Option<&BString>, denied: &[&BString]) -> Self {
        let import = |node: &'a Node| Import { name: text(&node.name), library: node.file.as_deref() };
        let node = |node: &'a Node| ReportNode { name: text(&node.name), kind: node.kind, file: node.file.as_deref() };
        let edges = graph.nodes.iter().enumerate().flat_map(|(from, node)| {
            node.edges.iter().map(move |edge| ReportEdge { from, to: edge.to.index(), kind: edge.kind })
        });
        let path = why.and_then(|name| graph.shortest_path(&goals(graph, name)));
        Self {
            syscalls: sorted(graph, NodeKind::Syscall).into_iter().map(|node| text(&node.name)).collect(),
            any_syscall: graph.nodes.iter().any(|node| node.kind == NodeKind::AnySyscall),
            imports: sorted(graph, NodeKind::Import).into_iter().map(import).collect(),
            note: NOTE,
            denied: denied.iter().copied().map(text).collect(),
            why: path.map(|(root, path)| {
                [root].into_iter().chain(path.iter().map(|edge| edge.to)).map(NodeId::index).collect()
            }),
            roots: graph.roots.iter().chain(&graph.implicit_roots).map(|root| root.index()).collect(),
            nodes: graph.nodes.iter().map(node).collect(),
            edges: edges.collect(),
        }
    }
}
