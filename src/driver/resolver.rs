//! Fills the symbol table: reads inputs, adds them in order, and keeps track of the IL that is reached.

use std::path::PathBuf;

use super::input::{Files, Input, Mode, Opener, Step};
use super::reached::{Reached, Units};
use super::separate::SeparateCompiler;
use super::unit::{self, Reading, Unit};
use crate::base::{Contents, Diagnostic, Result, Sources, parallel};
use crate::elf::{self, SharedLibrary};
use crate::ir::{Binding, Module, Symbol};
use crate::link::{self, LibrarySearch};
use crate::obj::Object;
use crate::symbols::{Candidate, Definition, FileId, FileKind, NameId, Presence, Scope, SymbolTable};

pub struct Resolver<'a, 'b> {
    pub table: SymbolTable<'a>,
    pub units: Units<'a>,
    pub reached: Reached,
    pub search: LibrarySearch,
    pub reading: Reading,
    pub separate_compiler: Option<SeparateCompiler>,
    pub files: &'a Files,
    pub sources: &'b mut Sources,
    pub warnings: &'b mut Vec<Diagnostic>,
    /// Says which definitions of the inputs are roots. The runtime's are not.
    pub is_root: &'b dyn Fn(&Symbol) -> bool,
    /// What the output exports, and what objects use, is a root too.
    pub is_linked: bool,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    /// How many of the files that have joined have been looked at.
    seen: usize,
    /// Since the roots were last sought, something has been added that may bring more.
    has_news: bool,
    /// The path of each library, until those that it needs have been sought.
    library_paths: Vec<Option<PathBuf>>,
    /// Some library needs one that was not found.
    pub lacks_dependency: bool,
}

impl<'a> Resolver<'a, '_> {
    /// With `is_library`, archives that are the only inputs give all of their members.
    pub fn add(&mut self, inputs: Vec<Input>, is_library: bool) -> Result<()> {
        let (search, rules, files, sources) = (&self.search, self.table.rules(), self.files, &mut *self.sources);
        let mut opener =
            Opener { search, rules, files, sources, mode: Mode::default(), steps: Vec::new(), opened: Vec::new() };
        inputs.into_iter().try_for_each(|input| opener.open(input))?;
        if is_library && !opener.opened.iter().any(|file| file.is_required) {
            opener.take_whole_archives();
        }
        let Opener { steps, mut opened, .. } = opener;
        self.separate_compiler.iter().for_each(|compiler| compiler.compile(&mut opened, self.files));
        let required: Vec<bool> = opened.iter().map(|file| file.is_required).collect();
        let (units, candidates): (Vec<_>, Vec<_>) =
            unit::read_all(opened, self.reading, self.files)?.into_iter().unzip();
        let threads = self.reading.threads.for_symbols(candidates.iter().map(|it| it.interface.mentions.len()).sum());
        let mut files = self.table.register(candidates, threads);
        self.units.as_vec_mut().extend(units);
        files.clone().zip(required).filter(|it| it.1).for_each(|(file, _)| self.table.promise(FileId::new(file)));
        for file in files.clone().map(FileId::new) {
            if let Unit::Unreadable(error) = &self.units[file] {
                self.warnings.push(error.clone().note("this member of the archive is left out, unless it is needed"));
            }
        }

        let mut groups = Vec::new();
        for step in steps {
            match step {
                Step::File => self.table.add_file(FileId::new(files.next().expect("each step has its file")))?,
                Step::Archive(count) => {
                    files.start += count;
                    self.table.add_archive(files.start - count..files.start)?;
                }
                Step::Library { library, path, presence } => self.add_library(*library, path, presence)?,
                Step::StartGroup => groups.push(self.table.start_group()),
                Step::EndGroup => groups.pop().map_or(Ok(()), |first| self.table.end_group(first))?,
            }
        }
        self.progress.has_news = true;
        self.settle()
    }

    fn add_library(&mut self, library: SharedLibrary<'a>, path: Option<PathBuf>, presence: Presence) -> Result<()> {
        if self.table.add_library(library, presence)? == self.progress.library_paths.len() {
            self.progress.library_paths.push(path);
        }
        Ok(())
    }

    /// Adds a part of the runtime.
    pub fn add_module(&mut self, module: Module) -> Result<()> {
        let interface = unit::interface_of(&module, self.files);
        let candidate = Candidate { name: String::new(), kind: FileKind::Module, interface, is_unexported: false };
        let file = FileId::new(self.table.register(vec![candidate], 1).start);
        self.table.add_file(file)?;
        self.table.settle()?;
        let is_pinned = |symbol: &Symbol| self.table.find(&symbol.name).is_some_and(|name| self.table.is_pinned(name));
        self.reached.add(file, &module, &self.table, |symbol| symbol.binding != Binding::Local && is_pinned(symbol));
        self.units.push(Unit::Module(module));
        self.progress.seen += 1;
        self.settle()
    }

    /// Makes a root of `name`, which something must define.
    pub fn need(&mut self, name: &'a [u8]) -> Result<()> {
        self.reached.need(self.table.want(name));
        self.settle()
    }

    /// Reads the rest of the files that have joined since the last time.
    fn settle(&mut self) -> Result<()> {
        self.table.settle()?;
        let joined = &self.table.joined()[self.progress.seen..];
        let mut unread = Vec::new();
        for &file in joined {
            match &self.units[file] {
                Unit::Module(module) => self.reached.add(file, module, &self.table, self.is_root),
                &Unit::UnreadObject(bytes) => unread.push((file, bytes)),
                Unit::Unreadable(error) if self.table.names_of(file).next().is_some() => {
                    self.warnings.retain(|warning| warning.message != error.message);
                    return Err(error.clone().note(format!("the program needs {}", self.table.file_name(file))));
                }
                Unit::Object(_) | Unit::Unreadable(_) => {}
            }
        }
        let threads = self.reading.threads.for_text(unread.iter().map(|(_, bytes)| bytes.len() / 16).sum());
        let table = &self.table;
        let objects = parallel::each(threads, &unread, |&(file, bytes)| elf::read_object(table.file_name(file), bytes));
        for (&(file, _), object) in unread.iter().zip(objects) {
            self.units[file] = Unit::Object(object?);
        }
        self.progress.has_news |= !joined.is_empty();
        self.progress.seen += joined.len();
        Ok(())
    }

    /// Follows the roots. Gives the names that the program needs and no input defines, perhaps more than once.
    pub fn follow(&mut self) -> Result<Vec<NameId>> {
        loop {
            if self.is_linked && std::mem::take(&mut self.progress.has_news) {
                self.add_dependencies()?;
                self.table.find_names_known_to_libraries(&link::SEEN_BY_LIBRARIES);
                let table = &self.table;
                self.reached.keep_names(table, |name| table.is_pinned(name) || table.scope(name) >= Scope::Exported);
            }
            let mut needed = self.reached.follow(&self.units, &self.table);
            needed.extend(self.table.undefined().filter(|&name| self.table.is_pinned(name)));
            let mut missing = Vec::new();
            for name in needed {
                match self.table.import(name) {
                    Some(import) => self.progress.has_news |= self.table.use_library(import.library),
                    None => missing.push(name),
                }
            }
            for name in self.table.common_names() {
                if let Definition::Import(import) = self.table.definition(name) {
                    self.progress.has_news |= self.table.use_library(import.library);
                }
            }
            self.settle()?;
            if !self.is_linked || !self.progress.has_news {
                return Ok(missing);
            }
        }
    }

    /// Reads the libraries that an executable's libraries need. They may use what it defines.
    fn add_dependencies(&mut self) -> Result<()> {
        let mut pending: Vec<usize> = self.table.used_libraries().map(|(index, _)| index).collect();
        while let Some(index) = pending.pop().filter(|_| !self.table.is_shared()) {
            let Some(user) = self.progress.library_paths[index].take() else { continue };
            let library = &self.table.all_libraries()[index];
            let run_path = library.run_path.unwrap_or_default();
            for name in library.dependencies.clone() {
                if let Some(known) = self.table.all_libraries().iter().position(|library| library.soname() == name) {
                    pending.push(known);
                    continue;
                }
                let read = |path: PathBuf| {
                    let bytes = self.files.keep(Contents::of(&path).ok()?);
                    Some((SharedLibrary::read(&String::from_utf8_lossy(name), bytes).ok()?, path))
                };
                match self.search.dependency(name, &user, run_path).into_iter().find_map(read) {
                    Some((library, path)) => {
                        self.add_library(library, Some(path), Presence::Indirect)?;
                        pending.push(self.table.all_libraries().len() - 1);
                    }
                    None => self.progress.lacks_dependency = true,
                }
            }
        }
        Ok(())
    }

    /// Those that have joined.
    pub fn objects(&self) -> impl Iterator<Item = &Object<'a>> {
        self.table
            .joined()
            .iter()
            .filter_map(|&file| if let Unit::Object(it) = &self.units[file] { Some(it) } else { None })
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.table
            .joined()
            .iter()
            .filter_map(|&file| if let Unit::Module(it) = &self.units[file] { Some(it) } else { None })
    }
}
