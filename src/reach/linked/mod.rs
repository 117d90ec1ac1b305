//! A finished program with its loader and libraries, whoever built them and however they were stripped.
//!
//! Code is followed a function at a time, and an entry of the GOT when reached code reads it. A finished file does not
//! say where one variable ends and the next begins, so whatever else its data holds is always reached. A name binds to
//! every definition that the files have, of any version.

mod file;
mod module;
mod search;
mod tables;
mod text;
mod unwind;

use std::ops::Range;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use syscalls::x86_64::Sysno;

use super::explore::{self, Code, How, Site};
use super::graph::{Graph, Node, NodeKind};
use super::kernel_entries::{self, within};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::scan::{Origins, Place, Reference, Symbol, Use};
pub use file::is_linked;
use file::{File, Pointee};
use module::{Module, Outline};
pub use search::Binary;
use search::Loaded;
use text::{is_call, is_indirect_jump};

/// glibc loads these by itself. Code that holds the first string does, and a stripped file has no other sign of it.
const PLUGINS: [(&str, &str); 4] = [
    ("libnss_%s.so", "libnss_*.so"),
    ("gconv_init", "gconv/*.so"),
    ("libgcc_s.so.1", "libgcc_s.so.1"),
    ("libidn2.so.0", "libidn2.so.0"),
];

/// It calls `execve` only when it is run as a command, on a static program.
const GLIBC_LOADER: &[u8] = b"ld-linux-x86-64.so.2";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item<'a> {
    Function {
        module: usize,
        text: usize,
        start: usize,
    },
    Data {
        module: usize,
    },
    /// A name that a given file takes from another, or that no file defines.
    Import(&'a [u8]),
    Plugin(&'static str),
}

type Destination<'a> = explore::Destination<'a, Item<'a>>;
type Links<'a> = explore::Links<'a, Item<'a>>;
/// A symbol, and the index of its module.
type Export<'a> = (usize, &'a Symbol<'a>);

struct Linked<'a> {
    loaded: &'a [Loaded],
    modules: Vec<Module<'a>>,
    exports: FxHashMap<&'a [u8], SmallVec<[Export<'a>; 1]>>,
    /// For each module, whether it looks symbols up as it runs. Any string that it holds may then be a name.
    looks_up_names: Vec<bool>,
}

/// Starts at the symbols named `from`, or else where each executable starts and at all that each library exports.
/// `folders` are searched for libraries first. Of `names`, gives those that some file defines, reached or not.
pub fn explore(
    given: Vec<Binary>,
    folders: &[PathBuf],
    from: &[BString],
    names: &[BString],
) -> Result<(Graph, Vec<BString>)> {
    let loaded = search::load(given, folders)?;
    let outlines = loaded.iter().map(|it| Outline::read(&it.binary.name, it.binary.contents.as_ref()));
    let outlines = outlines.collect::<Result<Vec<_>>>()?;
    let mut program = Linked::new(&loaded, outlines.iter().map(Module::new).collect());
    let is_defined =
        |name: &&BString| outlines.iter().any(|it| it.space.symbols.iter().any(|symbol| symbol.name == **name));
    let defined = names.iter().filter(is_defined).cloned().collect();
    let (roots, unasked) = program.roots(from)?;
    Ok((Graph { is_linked: true, ..explore::explore(program, roots, unasked) }, defined))
}

/// The loader that an executable asks for, if it is dynamic.
pub fn interpreter(executable: &[u8]) -> Option<&[u8]> {
    File::read("", executable).ok()?.interpreter()
}

impl<'a> Linked<'a> {
    fn new(loaded: &'a [Loaded], modules: Vec<Module<'a>>) -> Self {
        let mut exports: FxHashMap<_, SmallVec<_>> = FxHashMap::default();
        for (index, module) in modules.iter().enumerate() {
            module
                .space
                .exports
                .iter()
                .for_each(|symbol| exports.entry(symbol.name).or_default().push((index, symbol)));
        }
        let imports_dlsym = |module: &Module| {
            module.pointers.iter().any(|it| matches!(it.pointee, Pointee::Symbol { name: b"dlsym" | b"dlvsym", .. }))
        };
        let looks_up_names =
            loaded.iter().zip(&modules).map(|(it, module)| it.is_loader || imports_dlsym(module)).collect();
        Self { loaded, modules, exports, looks_up_names }
    }

    /// What was asked for, and what runs unasked.
    fn roots(&mut self, from: &'a [BString]) -> Result<(Vec<Destination<'a>>, Vec<Destination<'a>>)> {
        let mut roots = Vec::new();
        for name in from {
            let before = roots.len();
            for module in 0..self.modules.len() {
                for symbol in self.modules[module].space.symbols.iter().filter(|symbol| symbol.name == *name) {
                    roots.extend(self.code_at(module, symbol.address, Some(name)));
                }
            }
            if roots.len() == before {
                let error =
                    Diagnostic::new(ErrorKind::Link, format!("the inputs have no function `{name}` to start from"));
                return Err(error.help(
                    "leave out `--from` to start at the entry point: a stripped file names only what it exports",
                ));
            }
        }
        let mut unasked = Vec::new();
        for (module, loaded) in self.loaded.iter().enumerate() {
            let Module { file, space, .. } = self.modules[module];
            unasked.push(Destination { item: Item::Data { module }, entry: None, name: None });
            if !from.is_empty() {
                continue;
            }
            let entry = self.code_at(module, file.entry(), None).filter(|_| file.entry() != 0);
            if loaded.is_loader {
                unasked.extend(entry);
            } else if loaded.is_given && file.is_library() {
                roots.extend(space.exports.iter().filter_map(|it| self.code_at(module, it.address, Some(it.name))));
                unasked.extend(entry);
            } else if loaded.is_given {
                roots.push(entry.ok_or_else(|| file::damaged(file.name, "its entry point is not code"))?);
            }
        }
        Ok((roots, unasked))
    }

    fn code_at(&mut self, module: usize, address: u64, name: Option<&'a [u8]>) -> Option<Destination<'a>> {
        let (text, position) = self.modules[module].instruction_at(address)?;
        let code = &mut self.modules[module].texts[text];
        let start = code.function_at(position).start;
        Some(Destination { item: Item::Function { module, text, start }, entry: Some(position), name })
    }

    /// Adds a use of an address, which may be that of a function, of its entry in the PLT, or of a string.
    fn add_address(&mut self, module: usize, address: u64, how: How, links: &mut Links<'a>) {
        let own = &self.modules[module];
        let stub = own.instruction_at(address).filter(|_| own.names(address..address + 1).next().is_none());
        if let Some(pointee) = stub.and_then(|(text, at)| own.got_entry(own.texts[text].stub_target(at)?)) {
            return self.add_pointee(module, pointee, how, links);
        }
        self.add_code(module, address, None, how, links);
        if let How::Hold(_) = how {
            self.add_string(module, address, links);
        }
    }

    fn add_code(&mut self, module: usize, address: u64, name: Option<&'a [u8]>, how: How, links: &mut Links<'a>) {
        links.extend(self.code_at(module, address, name).map(|destination| (destination, how)));
    }

    fn add_string(&mut self, module: usize, address: u64, links: &mut Links<'a>) {
        let bytes = self.modules[module].file.at(address);
        if let Some(&(_, plugin)) = PLUGINS.iter().find(|(sign, _)| bytes.starts_with(sign.as_bytes()))
            && !self.modules.iter().any(|module| module.file.soname() == Some(plugin.as_bytes()))
        {
            links.push((Destination { item: Item::Plugin(plugin), entry: None, name: None }, How::Hold(None)));
        }
        let head = &bytes[..bytes.len().min(4096)];
        if let Some(end) = self.looks_up_names[module].then(|| head.find_byte(0)).flatten() {
            // The loader has this one for its messages.
            if !self.loaded[module].is_loader || head[..end] != *b"dlopen" {
                self.add_definitions(&head[..end], 0, How::Hold(None), links);
            }
        }
    }

    fn add_pointee(&mut self, module: usize, pointee: Pointee<'a>, how: How, links: &mut Links<'a>) {
        match pointee {
            Pointee::Address(address) => {
                self.add_code(module, address, None, how, links);
                self.add_string(module, address, links);
            }
            Pointee::Resolved(resolver) => self.add_code(module, resolver, None, How::Call(None), links),
            Pointee::Symbol { name, addend, is_optional } => {
                let is_import = self.exports.get(name).map_or(!is_optional, |definitions| {
                    self.loaded[module].is_given && addend == 0 && definitions.iter().all(|&(home, _)| home != module)
                });
                match is_import {
                    true => links.push((Destination { item: Item::Import(name), entry: Some(0), name: None }, how)),
                    false => self.add_definitions(name, addend, how, links),
                }
            }
        }
    }

    fn add_definitions(&mut self, name: &[u8], addend: i64, how: How, links: &mut Links<'a>) {
        for (module, symbol) in self.exports.get(name).cloned().unwrap_or_default() {
            // What a resolver returns is called in its place, and the resolver holds that.
            let how = if symbol.is_resolver { How::Call(None) } else { how };
            self.add_code(module, symbol.address.wrapping_add_signed(addend), Some(symbol.name), how, links);
        }
    }

    fn visit_data(&mut self, module: usize, links: &mut Links<'a>) {
        let held = How::Hold(None);
        for pointer in self.modules[module].pointers.clone() {
            let is_resolver = |name| self.exports.get(name).into_iter().flatten().any(|(_, symbol)| symbol.is_resolver);
            match pointer.pointee {
                Pointee::Address(address) if !pointer.is_got_entry => self.add_address(module, address, held, links),
                // The loader may call a resolver whether or not anything reads its entry.
                Pointee::Symbol { name, .. } if pointer.is_got_entry && !is_resolver(name) => {}
                Pointee::Address(_) => {}
                pointee => self.add_pointee(module, pointee, held, links),
            }
        }
        self.modules[module].hooks.clone().into_iter().for_each(|hook| self.add_address(module, hook, held, links));
        for guess in std::mem::take(&mut self.modules[module].guesses) {
            // So many words look like a pointer out of alignment that one must not make a wrapper's number unknown.
            let entry = |found: Destination| if guess.is_aligned { found.entry } else { Some(usize::MAX) };
            links.extend(
                self.code_at(module, guess.address, None)
                    .map(|found| (Destination { entry: entry(found), ..found }, held)),
            );
        }
    }

    fn visit_function(&mut self, module: usize, text: usize, function: Range<usize>, links: &mut Links<'a>) -> Origins {
        let code = &self.modules[module].texts[text];
        let base = code.address;
        for Reference { target, usage, position } in code.references(&function).collect::<Vec<_>>() {
            let code = &self.modules[module].texts[text];
            let encoding = code.listing.encoding(position);
            let is_direct = matches!(usage, Use::Call | Use::Jump);
            let transfers = is_direct || is_call(encoding) || is_indirect_jump(encoding);
            let site = Some(position);
            match self.modules[module].got_entry(target) {
                _ if usage == Use::Jump && function.contains(&(target.wrapping_sub(base) as usize)) => {}
                Some(pointee) if transfers => self.add_pointee(module, pointee, How::Call(site), links),
                Some(pointee) => self.add_pointee(module, pointee, How::Hold(site), links),
                None => {
                    self.add_address(module, target, if is_direct { How::Call(site) } else { How::Hold(site) }, links)
                }
            }
        }
        for transfer in within(&self.modules[module].transfers[text], &function, |it| it.position).to_vec() {
            if !transfer.is_jump || !function.contains(&transfer.target) {
                let is_plain =
                    transfer.is_jump && !is_call(self.modules[module].texts[text].listing.encoding(transfer.position));
                self.add_code(
                    module,
                    base + transfer.target as u64,
                    None,
                    How::Call(is_plain.then_some(transfer.position)),
                    links,
                );
            }
        }
        if self.modules[module].texts[text].listing.is_fallen_into(function.end) {
            self.add_code(module, base + function.end as u64, None, How::Call(Some(function.end)), links);
        }

        let code = &mut self.modules[module].texts[text];
        let mut numbers = Origins::default();
        let entries = within(&code.entries, &function, |&(position, _)| position).to_vec();
        let mut is_data = false;
        let mut looked_to = function.start;
        for (position, entry) in entries {
            let found = kernel_entries::numbers(&mut code.listing, (position, entry), function.clone());
            // Hand-written code keeps tables among its functions, and some of their bytes spell an entry.
            let may_be_data = !code.is_bounded(position) && !code.listing.is_firm(position);
            if may_be_data && found.constants.is_empty() && found.incoming.is_empty() {
                is_data =
                    is_data || code.listing.looks_like_data(std::mem::replace(&mut looked_to, position)..position);
                if is_data {
                    continue;
                }
            }
            numbers.add(found);
        }
        if self.modules[module].file.soname() == Some(GLIBC_LOADER) {
            numbers.constants.retain(|&number| number != Sysno::execve as u32);
        }
        numbers
    }
}

impl<'a> Code<'a> for Linked<'a> {
    type Item = Item<'a>;

    fn describe(&self, item: Item<'a>, name: Option<&[u8]>) -> Node {
        let file = |module: usize| Some(self.modules[module].file.name.to_owned());
        match item {
            Item::Function { module, text, start } => {
                let code = &self.modules[module].texts[text];
                let Range { start, end } = code.function_at(start);
                let range = code.address + start as u64..code.address + end as u64;
                let aliases: Vec<_> = self.modules[module].names(range.clone()).map(BString::from).collect();
                let address = format!("{:#x}", range.start);
                let name = name.or(aliases.first().map(|alias| alias.as_slice())).unwrap_or(address.as_bytes());
                Node { aliases: aliases.clone(), ..Node::new(name, NodeKind::Function, file(module)) }
            }
            Item::Data { module } => Node::new(b"(data)", NodeKind::Data, file(module)),
            Item::Import(name) => {
                Node::new(name, NodeKind::Import, self.exports.get(name).and_then(|it| file(it[0].0)))
            }
            Item::Plugin(name) => Node::new(name.as_bytes(), NodeKind::Plugin, None),
        }
    }

    fn visit(&mut self, item: Item<'a>) -> (Links<'a>, Origins) {
        let (mut links, mut numbers) = (Vec::new(), Origins::default());
        match item {
            Item::Function { module, text, start } => {
                let function = self.modules[module].texts[text].function_at(start);
                numbers = self.visit_function(module, text, function, &mut links);
            }
            Item::Data { module } => self.visit_data(module, &mut links),
            Item::Import(name) => self.add_definitions(name, 0, How::Call(Some(0)), &mut links),
            Item::Plugin(_) => {}
        }
        for (destination, _) in &links {
            if let Destination {
                item: Item::Function { module, text, .. }, entry: Some(entry @ ..usize::MAX), ..
            } = *destination
            {
                let code = &mut self.modules[module].texts[text];
                code.listing.enter(code.address + entry as u64);
            }
        }
        (links, numbers)
    }

    fn argument(&mut self, item: Item<'a>, site: Site, place: Place) -> Origins {
        match item {
            Item::Function { module, text, start } => {
                let code = &mut self.modules[module].texts[text];
                let function = code.function_at(start);
                kernel_entries::argument(&mut code.listing, site, place, function)
            }
            Item::Import(_) => Origins { incoming: vec![(0, place)], ..Origins::default() },
            Item::Data { .. } | Item::Plugin(_) => Origins::open(),
        }
    }
}
