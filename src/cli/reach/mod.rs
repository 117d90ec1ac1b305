//! `elfsmith reach`: reports the syscalls and imports that a program can reach, or writes a seccomp profile of them.

mod report;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use bstr::BString;
use clap::ValueEnum;

use super::{Outcome, Status, build, console};
use crate::base::{Diagnostic, ErrorKind, Result, Sources};
use crate::driver::audit::{self, Answer, Question};
use crate::elf::SharedLibrary;
use crate::link::LibrarySearch;
use crate::reach::seccomp::{self, Profile};
use crate::reach::{self, Graph, Node, is_syscall};
use report::{Report, explanation};

const EXAMPLES: &str = "Examples:
  elfsmith reach /usr/bin/sort --seccomp oci > sort.json
  elfsmith reach server plugin.so --why connect
  elfsmith reach server.ssa --deny execve --deny system
  elfsmith reach libc.a --from puts --why write
  elfsmith reach server.ssa --dot | dot -Tsvg > server.svg";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
pub struct Arguments {
    /// Start from this symbol; may be repeated [default: `main` in IL and objects, and otherwise the entry point]
    #[arg(long, value_name = "SYMBOL")]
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
    /// Print a seccomp profile that allows what is reached, and kills the program on anything else
    #[arg(long, value_name = "FORMAT", conflicts_with_all = ["json", "dot", "why"])]
    seccomp: Option<Format>,
    /// Also allow these syscalls, and take them to be all that an unknown number can be
    #[arg(long, value_name = "SYSCALL", value_delimiter = ',', value_parser = syscall, requires = "seccomp")]
    allow: Vec<u32>,
    #[command(flatten, next_help_heading = "As for `build`")]
    build: build::Arguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// JSON for runc, crun, Docker and Podman
    Oci,
    /// A drop-in file for a service
    Systemd,
    /// The filter itself, as bubblewrap's --seccomp takes it
    Bpf,
}

fn syscall(name: &str) -> std::result::Result<u32, &'static str> {
    seccomp::number(name).ok_or("expected the name or the number of an x86-64 syscall")
}

impl Arguments {
    pub fn run(self, sources: &mut Sources) -> Outcome {
        let name = |name: OsString| BString::from(name.into_vec());
        let mut from: Vec<_> = self.from.into_iter().map(name).collect();
        let (why, deny): (_, Vec<_>) = (self.why.map(name), self.deny.into_iter().map(name).collect());
        let asked: Vec<_> = why.iter().chain(&deny).cloned().collect();
        let (inputs, options, output) = self.build.plan()?;
        let is_whole =
            from == ["_start"] || (from.is_empty() && (self.seccomp.is_some() || audit::is_shared(&options)));
        if is_whole {
            from.clear();
        }

        let (needs_build, mut warnings) = (is_whole || self.seccomp.is_some(), Vec::new());
        let question = Question { from: &from, asked: &asked, needs_build, output: &output };
        let answers = audit::answer(inputs, &options, question, sources, &mut warnings);
        console::warnings(&warnings, sources);
        let answers = answers?;

        if let Some(name) = asked.iter().find(|name| !is_known(name, &answers)) {
            let error = Diagnostic::new(ErrorKind::Invalid, format!("`{name}` is not a syscall or a known symbol"));
            console::error(
                &error.help("check its spelling, and give `-l` for a library other than libc").into(),
                sources,
            );
            return Ok(Status::USAGE);
        }
        let graph = &answers[0].graph;
        let reaching = |name: &BString| {
            let mut graphs = answers.iter().map(|answer| &answer.graph).take(if is_syscall(name) { 1 } else { 2 });
            graphs.find(|graph| !graph.goals(name).is_empty())
        };
        let denied: Vec<_> = deny.iter().filter(|name| reaching(name).is_some()).collect();
        let shown = why.as_ref().and_then(reaching).unwrap_or(graph);
        console::print(match (self.seccomp, &why) {
            (Some(_), _) if !denied.is_empty() => Vec::new(),
            (Some(format), _) => profile(graph, format, &self.allow, from.is_empty(), sources)?,
            _ if self.json => (serde_json::to_string_pretty(&Report::new(graph, why.as_ref(), &denied))? + "\n").into(),
            (_, Some(name)) if self.dot => reach::dot(shown, &shown.goals(name)).into(),
            (_, None) if self.dot => reach::dot(graph, &graph.find(Node::is_boundary)).into(),
            (_, Some(name)) => explanation(shown, name).into(),
            (_, None) => report::summary(graph).into(),
        })?;
        for name in &denied {
            let error = Diagnostic::new(ErrorKind::Invalid, format!("`{name}` is denied, and can be reached"));
            console::error(&error.note(explanation(reaching(name).unwrap_or(graph), name).trim_end()).into(), sources);
        }
        Ok(if denied.is_empty() { Status::SUCCESS } else { Status::FAILURE })
    }
}

/// Whether a name means anything, so that a slip of the hand cannot pass `--deny`.
fn is_known(name: &BString, answers: &[Answer]) -> bool {
    let in_libc = || {
        let files = LibrarySearch::new(&Default::default()).library("c", false).unwrap_or_default();
        files
            .iter()
            .any(|file| SharedLibrary::read(&file.name, file.contents.as_ref()).is_ok_and(|libc| libc.defines(name)))
    };
    let in_answer =
        |Answer { graph, known }: &Answer| known.contains(name) || graph.nodes.iter().any(|node| node.is_named(name));
    is_syscall(name) || answers.iter().any(in_answer) || in_libc()
}

/// A filter for a whole program is installed by whatever starts it. One for a part is the program's own to install.
fn profile(graph: &Graph, format: Format, allowed: &[u32], is_whole: bool, sources: &Sources) -> Result<Vec<u8>> {
    if let Some(error) = seccomp::unbounded(graph).filter(|_| allowed.is_empty()) {
        return Err(error.help("name the syscalls that it makes there with `--allow`"));
    }
    let gaps = graph.gaps();
    if !gaps.is_empty() {
        let warning = Diagnostic::new(ErrorKind::Invalid, "the program can run code that this profile does not cover");
        console::warnings(&[gaps.into_iter().fold(warning, Diagnostic::note).help(report::GIVE_FILES)], sources);
    }
    let profile = Profile::new(graph.numbers.iter().chain(allowed).copied());
    let profile = if is_whole { profile.launched() } else { profile };
    match format {
        Format::Oci => profile.oci().map(Vec::from),
        Format::Systemd => profile.systemd().map(Vec::from),
        Format::Bpf => profile.bpf(),
    }
}
