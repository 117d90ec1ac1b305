//! `scan` and `reach`.

use std::fmt;

use bstr::{BString, ByteSlice};

use super::error::{Error, plain};
use super::job::Job;
use super::{Module, Options};
use crate::base::contain_any_panic;
use crate::driver::audit::{self, Question};
use crate::reach::{self, Graph, Node, NodeKind, seccomp};
use crate::scan::{Site, sites};

/// A place where the bytes of an instruction that enters the kernel lie.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelEntry {
    /// In an object, an offset into the section.
    pub address: u64,
    /// The member, in an archive.
    pub member: Option<String>,
    /// The section, in an object.
    pub section: Option<String>,
    /// The symbol around the address.
    pub symbol: Option<String>,
    /// Such as `syscall` or `svc`.
    pub instruction: &'static str,
    /// The syscall's name, if its number is one constant.
    pub syscall: Option<String>,
    /// False if the bytes lie inside another instruction or in data, so that only `--strict` counts them.
    pub is_decoded: bool,
}

/// Finds each kernel entry of an ELF file or an archive, as `elfsmith scan --strict` does. `name` is for errors.
///
/// ```
/// use elfsmith::{Module, Options, compile, scan};
///
/// let module = Module::parse("a.ssa", "export function w $main() {\n@start\n\tsyscall 39\n\tret 0\n}")?;
/// let entries = scan("a.out", &compile([module], &Options::default())?.bytes)?;
/// assert!(entries.iter().any(|entry| entry.syscall.as_deref() == Some("getpid")));
/// # Ok::<(), elfsmith::Error>(())
/// ```
pub fn scan(name: &str, file: &[u8]) -> Result<Vec<KernelEntry>, Error> {
    let entry = |site: Site<'_>| KernelEntry {
        address: site.address,
        member: site.member.map(text),
        section: site.section.map(text),
        symbol: site.symbol.map(|(name, _)| text(name)),
        instruction: site.entry.spelling(),
        syscall: site.syscall,
        is_decoded: site.is_decoded,
    };
    Ok(contain_any_panic(|| sites(name, file)).map_err(plain)?.into_iter().map(entry).collect())
}

/// What a program can reach. It would rather list too much than too little.
#[non_exhaustive]
pub struct Reach {
    /// By name, sorted.
    pub syscalls: Vec<String>,
    /// Whether some syscall's number is unknown, so that the list is not all.
    pub any_syscall: bool,
    /// By name, sorted.
    pub imports: Vec<String>,
    /// Each way in which a finished program can run code that is in none of its files, such as `dlopen`.
    pub open: Vec<String>,
    /// What the user should be shown.
    pub warnings: Vec<String>,
    graph: Graph,
    is_whole: bool,
}

/// Follows a program to its syscalls and imports, as `elfsmith reach` does.
///
/// With no symbols to start `from`, the answer is for all of the file that [`compile`](super::compile) would make, with
/// its start-up and libraries. With some, modules and objects are followed from those as far as their imports. The
/// inputs may also be only executables and shared libraries.
///
/// ```
/// use elfsmith::{Module, Options, reach};
///
/// let module = Module::parse("a.ssa", "export function w $main() {\n@start\n\tsyscall 39\n\tret 0\n}")?;
/// assert_eq!(reach([module.clone()], &Options::default(), &["main"])?.syscalls, ["getpid"]);
///
/// let whole = reach([module], &Options::default(), &[])?;
/// assert_eq!(whole.syscalls, ["exit_group", "getpid"]);
/// assert!(whole.why("getpid").is_some() && whole.why("execve").is_none());
/// # Ok::<(), elfsmith::Error>(())
/// ```
pub fn reach(modules: impl IntoIterator<Item = Module>, options: &Options, from: &[&str]) -> Result<Reach, Error> {
    let ((mut job, inputs), mut warnings) = (Job::new(modules, options)?, Vec::new());
    let options = options.lower()?;
    let from: Vec<BString> = from.iter().map(|&name| name.into()).collect();
    let question = Question { from: &from, asked: &[], needs_build: from.is_empty(), output: "a.out".as_ref() };
    let answers = contain_any_panic(|| audit::answer(inputs, &options, question, &mut job.sources, &mut warnings));
    let graph = answers.map_err(|error| job.error(&error))?.swap_remove(0).graph;
    let names = |kind| graph.sorted(kind).into_iter().map(|node| text(&node.name)).collect::<Vec<_>>();
    Ok(Reach {
        syscalls: names(NodeKind::Syscall),
        any_syscall: !names(NodeKind::AnySyscall).is_empty(),
        imports: names(NodeKind::Import),
        open: graph.gaps(),
        warnings: job.warnings(&warnings),
        is_whole: from.is_empty(),
        graph,
    })
}

impl Reach {
    /// A shortest path to a syscall, an import or a function, one step a line, if it is reached.
    pub fn why(&self, name: &str) -> Option<String> {
        self.graph.explain(&self.graph.goals(&name.into()))
    }

    /// A Graphviz graph of what leads to the syscalls and imports.
    pub fn dot(&self) -> String {
        reach::dot(&self.graph, &self.graph.find(Node::is_boundary))
    }

    /// A seccomp filter, as bubblewrap's `--seccomp` takes it, that kills the program on any other syscall. It does not
    /// cover what [`open`](Self::open) lists. Only a finished program whose numbers are all known has one.
    pub fn seccomp_filter(&self) -> Result<Vec<u8>, Error> {
        if !self.graph.is_linked {
            return Err(Error::of_misuse("only the answer for a finished program makes a filter"));
        }
        let profile = seccomp::Profile::new(self.graph.numbers.iter().copied());
        let filter = || if self.is_whole { profile.launched() } else { profile }.bpf();
        seccomp::unbounded(&self.graph).map_or_else(filter, Err).map_err(plain)
    }
}

impl fmt::Debug for Reach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Reach");
        fields.field("syscalls", &self.syscalls).field("any_syscall", &self.any_syscall);
        fields.field("imports", &self.imports).field("open", &self.open).finish_non_exhaustive()
    }
}

fn text(name: &[u8]) -> String {
    name.to_str_lossy().into_owned()
}
