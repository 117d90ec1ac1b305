//! The runtime, `rtl/`: which of its files defines a name, and the stubs that IL cannot express.
//!
//! A file is read only when a program reaches a name that it exports.

use bstr::ByteSlice;

use crate::base::{Position, Result, SourceFile, Sources};
use crate::ir::{Binding, DataItem, Definition, Module, Section, Stub, Symbol, Visibility};
use crate::read;

pub const ENTRY: &[u8] = b"_start";
pub const THUNK: &[u8] = b"__rtl_syscall";
/// Start-up calls this if the program has thread-locals.
pub const START_THREAD_LOCALS: &[u8] = b"__rtl_start_thread_locals";
pub const SET_ARGUMENTS: &[u8] = b"__rtl_set_arguments";
pub const HEAP: &[u8] = b"__rtl_heap";
/// Its file has a constructor, which the heap needs once libc is loaded.
pub const REGISTER_HEAP: &[u8] = b"__rtl_register_heap";
/// Its file has a destructor, which runs the exit handlers that a shared library has registered under it.
pub const LIBRARY_HANDLE: &[u8] = b"__dso_handle";
/// A static glibc calls this. The definition in its archive is right only for a PIE.
pub const RELOCATE_STATIC_PIE: &[u8] = b"_dl_relocate_static_pie";
/// Its file has a constructor, for a static program that relocates itself.
pub const PROTECT_RELRO: &[u8] = b"__rtl_protect_relro";
/// Ends the names of the sections that hold a relocatable object's copy of the runtime.
pub const SECTION_SUFFIX: &str = ".elfsmith_rtl";

/// How `syscall` reaches the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SyscallMode {
    #[default]
    Raw,
    /// `--rtl-libc`.
    Libc,
    /// `--rtl-libc=named`.
    Named,
}

/// What the runtime runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// The kernel alone.
    Raw,
    /// libc, which the runtime starts.
    Libc,
    /// libc, in a program that something else starts.
    Guest,
    /// As `Guest`, in an object for any linker. That linker will find what libc itself keeps in an archive.
    Relocatable,
}

struct Part {
    name: &'static str,
    text: &'static str,
    variants: &'static [Variant],
}

macro_rules! parts {
    ($($variants:expr => [$($file:literal),* $(,)?],)*) => {
        &[$($(Part {
            name: concat!("rtl/", $file, ".ssa"),
            text: include_str!(concat!("../../rtl/", $file, ".ssa")),
            variants: &$variants,
        },)*)*]
    };
}

/// The first part that exports a name supplies it.
static PARTS: &[Part] = {
    use Variant::*;
    parts! {
        [Raw] => [
            "raw/thread_locals", "raw/start", "raw/exit", "raw/environment", "raw/fork", "raw/signal", "raw/thread",
            "raw/memory", "raw/string", "raw/frame_index", "raw/stack_protector",
        ],
        [Libc] => ["libc/start", "libc/fixed_address"],
        [Libc, Guest] => ["libc/nonshared"],
        [Guest] => ["guest/finalize"],
        [Guest, Relocatable] => ["guest/arguments"],
        [Libc, Guest, Relocatable] => [
            "libc/exit", "libc/environment", "libc/errno", "libc/fork", "libc/heap_fork", "libc/signal", "libc/thread",
            "libc/frame_index",
        ],
        [Raw, Libc] => ["common/arguments", "common/relro"],
        [Raw, Libc, Guest, Relocatable] => [
            "common/print", "common/files", "common/lock", "common/heap", "common/getenv", "common/process",
            "common/random", "common/time", "common/control", "common/context", "common/unwind", "common/frame_index",
        ],
    }
};

impl Part {
    /// Each definition that starts a line with `export`.
    fn exports(&self) -> impl Iterator<Item = &'static [u8]> {
        let text = self.text.as_bytes();
        text.find_iter("\nexport ").filter_map(|start| {
            let (_, rest) = text[start..].split_once_str("$")?;
            Some(&rest[..rest.find_byteset("( ")?])
        })
    }
}

/// Whether the text is the runtime's own. A user's file may have the same name.
pub fn is_part(file: &SourceFile) -> bool {
    file.name.starts_with("rtl/") && PARTS.iter().any(|part| std::ptr::eq(part.text.as_bytes(), file.text()))
}

/// Whether a name is of the kind that the runtime keeps for itself.
pub fn is_reserved(name: &[u8]) -> bool {
    name.starts_with(b"rtl_") || name.starts_with(b"__rtl_")
}

pub fn is_export(symbol: &Symbol) -> bool {
    symbol.is_defined() && symbol.binding != Binding::Local
}

pub struct Runtime {
    variant: Variant,
    /// The exports of the variant's parts, in their order.
    exports: Vec<(&'static [u8], &'static Part)>,
}

impl Runtime {
    pub fn new(variant: Variant) -> Self {
        let parts = PARTS.iter().filter(|part| part.variants.contains(&variant));
        Self { variant, exports: parts.flat_map(|part| part.exports().map(move |name| (name, part))).collect() }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static [u8]> {
        self.exports.iter().map(|&(name, _)| name)
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.part(name).is_some() || self.stub(name).is_some()
    }

    /// The module that defines `name`.
    pub fn supply(&self, name: &[u8], sources: &mut Sources) -> Result<Option<Module>> {
        let Some(part) = self.part(name) else {
            return Ok(self.stub(name));
        };
        let mut module = read::qbe::read(&*sources.add(part.name.into(), part.text)?, Default::default())?;
        for symbol in module.symbols.iter_mut().filter(|symbol| symbol.is_defined()) {
            if is_export(symbol) {
                symbol.visibility = Visibility::Hidden;
            }
            if self.variant == Variant::Relocatable {
                make_replaceable(symbol);
            }
        }
        Ok(Some(module))
    }

    fn part(&self, name: &[u8]) -> Option<&'static Part> {
        self.exports.iter().find(|(export, _)| *export == name).map(|&(_, part)| part)
    }

    fn stub(&self, name: &[u8]) -> Option<Module> {
        let mut module = Module::default();
        let mut import = |name: &str| module.symbols.push(Symbol::undefined(name.into(), Position::NONE));
        let stub = match (name, self.variant) {
            (ENTRY, Variant::Raw | Variant::Libc) => Stub::Entry { start: import("__rtl_start") },
            (b"__rtl_clone", Variant::Raw) => Stub::Clone,
            (b"__rtl_capture", _) => Stub::Capture,
            (b"__rtl_land", _) => Stub::Land,
            (b"__rtl_switch", _) => Stub::Switch,
            // gdb knows a signal's frame by this name.
            (b"__restore_rt", Variant::Raw) => Stub::SignalReturn,
            (THUNK, Variant::Libc | Variant::Guest | Variant::Relocatable) => {
                Stub::SyscallThunk { syscall: import("syscall"), errno_location: import("__errno_location") }
            }
            _ => return None,
        };
        let id = module.symbols.push(Symbol {
            // Objects that each have the thunk share one.
            binding: if name == THUNK { Binding::Weak } else { Binding::Global },
            visibility: if name == ENTRY { Visibility::Default } else { Visibility::Hidden },
            group: (name == THUNK).then(|| THUNK.into()),
            definition: Definition::Stub(stub),
            ..Symbol::undefined(name.into(), Position::NONE)
        });
        if self.variant == Variant::Relocatable && name != THUNK {
            make_replaceable(&mut module.symbols[id]);
        }
        Some(module)
    }
}

/// Lets objects that each carry a definition share one, and lets a later link put another variant in its place.
fn make_replaceable(symbol: &mut Symbol) {
    if symbol.binding == Binding::Global {
        symbol.binding = Binding::Weak;
    }
    let family = match &symbol.definition {
        Definition::Data(data) if data.items.iter().all(|item| matches!(item, DataItem::Zeros(_))) => ".bss",
        Definition::Data(_) => ".data",
        _ => ".text",
    };
    symbol.section.get_or_insert_with(|| Section { name: [family, SECTION_SUFFIX].concat().into(), flags: None });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::verify;

    #[test]
    fn every_part_is_valid_and_lists_its_exports() {
        for part in PARTS {
            let module =
                read::qbe::read(&Sources::default().add(part.name.into(), part.text).unwrap(), Default::default())
                    .unwrap();
            verify::module(&module).unwrap();
            let exported = module.symbols.iter().filter(|it| it.is_defined() && it.binding != Binding::Local);
            let mut exported: Vec<_> = exported.map(|symbol| symbol.name.as_slice()).collect();
            let mut listed: Vec<_> = part.exports().collect();
            exported.sort();
            listed.sort();
            assert_eq!(exported, listed, "{}", part.name);
        }
    }

    #[test]
    fn every_variant_has_the_functions_that_the_manual_lists() {
        let manual = include_str!("../../docs/runtime.md");
        let rows = manual.lines().filter_map(|line| line.strip_prefix("| `rtl_")?.split_once('('));
        let mut documented: Vec<_> = rows.map(|(name, _)| format!("rtl_{name}").into_bytes()).collect();
        documented.sort();
        for variant in [Variant::Raw, Variant::Libc, Variant::Guest, Variant::Relocatable] {
            let exports = Runtime::new(variant).exports.into_iter().map(|(name, _)| name);
            let mut public: Vec<_> = exports.filter(|name| name.starts_with(b"rtl_")).collect();
            public.sort();
            assert_eq!(public, documented, "{variant:?}");
        }
    }
}
