//! Reads the files, on many threads, as far as symbol resolution needs.

use indexmap::IndexSet;
use object::elf;
use rustc_hash::FxBuildHasher;

use super::input::{Files, Form, Opened};
use super::{Threads, spare, unreadable};
use crate::base::{Contents, Diagnostic, Result, SourceFile, parallel};
use crate::ir::{Binding, Definition, Module, Stub, Visibility};
use crate::obj::{Interface, Mention, MentionKind, Object, Strength};
use crate::opt::Level;
use crate::read;
use crate::symbols::{Candidate, FileKind};

/// What the driver keeps of a file. The symbol table has its names.
pub enum Unit<'a> {
    Module(Module),
    Object(Object<'a>),
    /// Most members of an archive are never needed.
    UnreadObject(&'a [u8]),
    /// A member that is an error only if it is needed.
    Unreadable(Diagnostic),
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub threads: Threads,
    /// Keep scopes, variables and types.
    pub debug_info: bool,
    pub level: Option<Level>,
}

impl Reading {
    fn settings(self, threads: usize) -> read::Settings {
        let is_from = |level| self.level >= Some(level);
        read::Settings {
            threads,
            debug_info: self.debug_info,
            builds_ssa: is_from(Level::O1),
            inlines: is_from(Level::O2),
        }
    }
}

pub fn read_all<'a>(
    opened: Vec<Opened<'a>>,
    reading: Reading,
    files: &'a Files,
) -> Result<Vec<(Unit<'a>, Candidate<'a>)>> {
    // A file that is a large part of the work is split among the threads. The others each go to one.
    let total: usize = opened.iter().map(size).sum();
    let threads = reading.threads.for_text(total);
    let (large, small): (Vec<_>, Vec<_>) =
        opened.into_iter().enumerate().partition(|(_, it)| size(it) > total / threads);
    let mut results = parallel::each(threads, small, |(index, it)| (index, read(it, reading.settings(1))));
    results.extend(large.into_iter().map(|(index, it)| (index, read(it, reading.settings(threads)))));
    results.sort_by_key(|&(index, _)| index);

    let finish = |(unit, mut candidate, guessed): Read<'a>| {
        match &unit {
            Unit::Module(module) => candidate.interface = interface_of(module, files),
            Unit::Unreadable(_) => {
                for name in guessed {
                    let (_, mention) =
                        candidate.interface.mention(files.keep(Contents::Read(name)), 0, Strength::Strong);
                    mention.kind = MentionKind::Variable;
                }
            }
            Unit::Object(_) | Unit::UnreadObject(_) => {}
        }
        (unit, candidate)
    };
    Diagnostic::gather(results.into_iter().map(|(_, result)| result.map(finish)))
}

/// The work of reading it, in bytes of text.
fn size(opened: &Opened) -> usize {
    match &opened.form {
        Form::Text(file) => file.text().len(),
        Form::Object(bytes) => bytes.len() / 16,
        Form::Module(_) => 0,
    }
}

/// With the names that an unreadable member may define.
type Read<'a> = (Unit<'a>, Candidate<'a>, Vec<Vec<u8>>);

fn read(
    Opened { name, form, is_member, is_required, is_unexported }: Opened,
    settings: read::Settings,
) -> Result<Read> {
    let (mut interface, mut guessed) = (Interface::default(), Vec::new());
    let kind = if matches!(form, Form::Object(_)) { FileKind::Object } else { FileKind::Module };
    let (body, bytes) = match form {
        Form::Module(module) => {
            return Ok((Unit::Module(module), Candidate { name, kind, interface, is_unexported }, guessed));
        }
        Form::Text(ref file) => (read_text(file, settings).map(Unit::Module), file.text()),
        Form::Object(bytes) => (read_object(&name, bytes, is_required, &mut interface), bytes),
    };
    let possible_names = || match &form {
        Form::Text(file) if file.is_bitcode() => unreadable::in_bitcode(file),
        _ => Some(unreadable::possible_names(bytes)),
    };
    let body = match body {
        Err(error) if is_member => match possible_names() {
            Some(names) => {
                (interface, guessed) = (Interface { is_guess: true, ..Interface::default() }, names);
                Unit::Unreadable(error)
            }
            None => return Err(error),
        },
        body => body?,
    };
    Ok((body, Candidate { name, kind, interface, is_unexported }, guessed))
}

fn read_object<'a>(name: &str, bytes: &'a [u8], is_required: bool, interface: &mut Interface<'a>) -> Result<Unit<'a>> {
    *interface = crate::elf::read_interface(name, bytes)?;
    let has_spares = interface.mentions.iter().any(spare::is_spare);
    if !is_required && !has_spares {
        return Ok(Unit::UnreadObject(bytes));
    }
    let object = crate::elf::read_object(name, bytes)?;
    if has_spares {
        spare::demote(&object, interface);
    }
    Ok(Unit::Object(object))
}

/// The names are copied, since the module's own will be moved and changed.
pub fn interface_of<'a>(module: &Module, files: &'a Files) -> Interface<'a> {
    let globals = || module.symbols.entries().filter(|(_, symbol)| symbol.binding != Binding::Local);
    let groups: IndexSet<&[u8], FxBuildHasher> =
        module.symbols.iter().filter_map(|it| Some(it.group.as_ref()?.as_slice())).collect();
    let mut all = Vec::new();
    globals().map(|(_, symbol)| symbol.name.as_slice()).chain(groups.iter().copied()).for_each(|name| all.extend(name));
    let mut rest = files.keep(Contents::Read(all));
    let mut copy_of = |name: &[u8]| rest.split_off(..name.len()).expect("each name was copied");

    let mut interface =
        Interface { positions: module.symbols.iter().map(|it| it.position).collect(), ..Interface::default() };
    for (id, symbol) in globals() {
        let strength = match (&symbol.definition, symbol.binding) {
            (Definition::Undefined, Binding::Weak) => Strength::WeakUse,
            (Definition::Undefined, _) => Strength::Use,
            (_, Binding::Weak) => Strength::Weak,
            (Definition::Data(data), _) if data.is_common => {
                interface.commons.push((data.size(), data.align.into()));
                Strength::Common
            }
            _ => Strength::Strong,
        };
        let place =
            if let Definition::Alias { target, .. } = symbol.definition { &module.symbols[target] } else { symbol };
        let (_, mention) = interface.mention(copy_of(&symbol.name), id.index(), strength);
        mention.group = place
            .group
            .as_ref()
            .and_then(|it| groups.get_index_of(it.as_slice()))
            .map_or(Mention::NO_GROUP, |it| it as u32);
        mention.kind = match place.definition {
            Definition::Data(_) => MentionKind::Variable,
            Definition::Stub(Stub::Indirect { .. }) => MentionKind::IndirectFunction,
            _ => MentionKind::Function,
        };
        mention.is_thread_local = symbol.is_thread_local;
        mention.visibility = match symbol.visibility {
            Visibility::Default | Visibility::Interposable => elf::STV_DEFAULT,
            Visibility::Protected => elf::STV_PROTECTED,
            Visibility::Hidden => elf::STV_HIDDEN,
        };
    }
    groups.iter().for_each(|signature| interface.add_group(copy_of(signature)));
    interface
}

/// Reads IL or LLVM IR.
pub fn read_text(file: &SourceFile, settings: read::Settings) -> Result<Module> {
    if is_llvm(file) { read::llvm::read(file, settings) } else { read::qbe::read(file, settings) }
}

/// A pipe has no extension, so the start of the text counts too. No IL starts in any of these ways.
fn is_llvm(file: &SourceFile) -> bool {
    const STARTS: [&[u8]; 4] = [b"; ModuleID", b"source_filename", b"target ", b"BC\xc0\xde"];
    let text = file.text().strip_prefix("\u{feff}".as_bytes()).unwrap_or(file.text());
    file.name.trim_end_matches(')').ends_with(".ll") || STARTS.iter().any(|start| text.starts_with(start))
}
