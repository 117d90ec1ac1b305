//! Opens inputs, tells their formats apart, and reads them in parallel.
//!
//! Archives and linker scripts are flattened, so what comes out is a list of modules, objects and shared libraries in
//! the order that they were named.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use typed_arena::Arena;

use super::Threads;
use crate::base::{Contents, Diagnostic, ErrorKind, Result, SourceFile, Sources, parallel};
use crate::elf::{self, Defined, Format, SharedLibrary};
use crate::ir::{Binding, Definition, Module, Symbol, Visibility};
use crate::link::{self, LibraryFile, LibrarySearch};
use crate::obj::Object;
use crate::read;

const FOREIGN_EXTENSIONS: [&str; 5] = ["c", "cc", "cpp", "s", "S"];

#[derive(Clone)]
pub enum Input {
    /// A file in any format.
    Path(PathBuf),
    /// A file that joins the program only if it defines something that is needed, as an archive's member does.
    Preload(PathBuf),
    /// `-lNAME`.
    Library(String),
    /// What a file of this name would hold.
    Bytes { name: String, bytes: Vec<u8> },
    /// It is valid, and its positions are in the sources that it is loaded with.
    Module(Module),
}

#[derive(Clone, Default)]
pub struct Inputs {
    pub list: Vec<Input>,
    /// `-L`.
    pub library_folders: Vec<PathBuf>,
}

/// Owns the binary files that a program borrows from.
#[derive(Default)]
pub struct Files(Arena<Contents>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Required,
    /// Joins the program only to define a name.
    Preload,
    /// As `Preload`. An archive may also hold what is no code at all.
    Member,
}

pub struct Unit<'a> {
    pub name: String,
    pub role: Role,
    pub body: Body<'a>,
    /// The names that it defines for others, unless it is required or a shared library.
    pub offers: Vec<Defined<'a>>,
}

pub enum Body<'a> {
    Module(Module),
    Object(Object<'a>),
    /// Most members of an archive are never needed.
    UnreadObject(&'a [u8]),
    Library(Box<SharedLibrary<'a>>),
}

struct Opened<'a> {
    name: String,
    role: Role,
    form: Form<'a>,
}

enum Form<'a> {
    Text(Arc<SourceFile>),
    Module(Module),
    Object(&'a [u8]),
    Library(&'a [u8]),
}

struct Opener<'a, 'b> {
    search: &'b LibrarySearch,
    files: &'a Files,
    sources: &'b mut Sources,
    opened: Vec<Opened<'a>>,
}

pub fn read_all<'a>(
    inputs: Vec<Input>,
    search: &LibrarySearch,
    threads: Threads,
    debug_info: bool,
    files: &'a Files,
    sources: &mut Sources,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Unit<'a>>> {
    let mut opener = Opener { search, files, sources, opened: Vec::new() };
    inputs.into_iter().try_for_each(|input| opener.open(input))?;

    // A file that is a large part of the work is split among the threads. The others each go to one.
    let total: usize = opener.opened.iter().map(Opened::size).sum();
    let threads = threads.for_text(total);
    let (large, small): (Vec<_>, Vec<_>) =
        opener.opened.into_iter().enumerate().partition(|(_, opened)| opened.size() > total / threads);
    let read = |(index, opened): (usize, Opened<'a>), threads| (index, opened.role, opened.read(threads, debug_info));
    let mut results = parallel::map(threads, small, || (), |(), item| read(item, 1));
    results.extend(large.into_iter().map(|item| read(item, threads)));
    results.sort_by_key(|&(index, ..)| index);

    let mut units = Vec::with_capacity(results.len());
    for (_, role, result) in results {
        match result {
            Ok(unit) => units.push(unit),
            Err(error) if role == Role::Member => warnings.push(error.note("this member of the archive is left out")),
            Err(error) => return Err(error),
        }
    }
    Ok(units)
}

impl<'a> Opener<'a, '_> {
    fn open(&mut self, input: Input) -> Result<()> {
        match input {
            Input::Path(path) => self.open_path(&path, Role::Required),
            Input::Preload(path) => self.open_path(&path, Role::Preload),
            Input::Library(name) => self.add_found(self.search.library(&name)?),
            Input::Bytes { name, bytes } => self.add(name, Contents::Read(bytes), Role::Required),
            Input::Module(module) => {
                self.opened.push(Opened { name: String::new(), role: Role::Required, form: Form::Module(module) });
                Ok(())
            }
        }
    }

    fn open_path(&mut self, path: &Path, role: Role) -> Result<()> {
        let name = path.to_string_lossy().into_owned();
        let contents = Contents::of(path)
            .map_err(|error| Diagnostic::new(ErrorKind::Io, format!("cannot read {name}: {error}")))?;
        let is_foreign = path.extension().is_some_and(|extension| FOREIGN_EXTENSIONS.iter().any(|it| extension == *it));
        if is_foreign {
            let message = format!("{name} is named as C, C++ or assembly, which elfsmith does not read");
            return Err(Diagnostic::new(ErrorKind::Unsupported, message).help("make an object of it with `cc -c`"));
        }
        if link::is_script(contents.as_ref()) {
            return self.add_found(self.search.script(path, contents.as_ref())?);
        }
        self.add(name, contents, role)
    }

    fn add_found(&mut self, found: Vec<LibraryFile>) -> Result<()> {
        found.into_iter().try_for_each(|file| self.add(file.name, file.contents, Role::Required))
    }

    fn add(&mut self, name: String, contents: Contents, role: Role) -> Result<()> {
        let Some(format) = elf::identify(contents.as_ref()) else {
            return self.add_text(name, contents, role);
        };
        let bytes = Contents::as_ref(self.files.0.alloc(contents));
        if format != Format::Archive {
            self.add_elf(name, format, bytes, role);
            return Ok(());
        }
        for member in elf::read_archive(&name, bytes)? {
            match elf::identify(member.bytes) {
                Some(format) => self.add_elf(member.name, format, member.bytes, Role::Member),
                None => self.add_text(member.name, Contents::Read(member.bytes.to_vec()), Role::Member)?,
            }
        }
        Ok(())
    }

    fn add_text(&mut self, name: String, text: Contents, role: Role) -> Result<()> {
        let form = Form::Text(self.sources.add(name.clone(), text)?);
        self.opened.push(Opened { name, role, form });
        Ok(())
    }

    fn add_elf(&mut self, name: String, format: Format, bytes: &'a [u8], role: Role) {
        let form = if format == Format::SharedLibrary { Form::Library(bytes) } else { Form::Object(bytes) };
        self.opened.push(Opened { name, role, form });
    }
}

impl<'a> Opened<'a> {
    /// The work of reading it, in bytes of text.
    fn size(&self) -> usize {
        match &self.form {
            Form::Text(file) => file.text().len(),
            Form::Object(bytes) => bytes.len() / 16,
            Form::Module(_) | Form::Library(_) => 0,
        }
    }

    fn read(self, threads: usize, debug_info: bool) -> Result<Unit<'a>> {
        let Opened { name, role, form } = self;
        let body = match form {
            Form::Text(file) => Body::Module(read_text(&file, threads, debug_info)?),
            Form::Module(module) => Body::Module(module),
            Form::Object(bytes) if role == Role::Required => Body::Object(elf::read_object(&name, bytes)?),
            Form::Object(bytes) => Body::UnreadObject(bytes),
            Form::Library(bytes) => Body::Library(Box::new(SharedLibrary::read(&name, bytes)?)),
        };
        let offers = match &body {
            Body::UnreadObject(bytes) => elf::defined_symbols(&name, bytes)?,
            Body::Module(module) if role != Role::Required => {
                let exports = module.symbols.iter().filter(|it| it.is_defined() && it.binding != Binding::Local);
                exports.map(offer).collect()
            }
            _ => Vec::new(),
        };
        Ok(Unit { name, role, body, offers })
    }
}

fn offer<'a>(symbol: &Symbol) -> Defined<'a> {
    let is_weak = symbol.binding == Binding::Weak;
    Defined {
        name: Cow::Owned(symbol.name.to_vec()),
        is_variable: matches!(&symbol.definition, Definition::Data(data) if !data.is_common && !is_weak),
        is_weak_and_hidden: is_weak && symbol.visibility == Visibility::Hidden,
    }
}

/// Reads IL or LLVM IR.
pub fn read_text(file: &SourceFile, threads: usize, debug_info: bool) -> Result<Module> {
    if is_llvm(file) { read::llvm::read(file, threads, debug_info) } else { read::qbe::read(file, threads) }
}

/// A pipe has no extension, so the start of the text counts too. No IL starts in any of these ways.
fn is_llvm(file: &SourceFile) -> bool {
    const STARTS: [&[u8]; 4] = [b"; ModuleID", b"source_filename", b"target ", b"BC\xc0\xde"];
    let text = file.text().strip_prefix("\u{feff}".as_bytes()).unwrap_or(file.text());
    file.name.trim_end_matches(')').ends_with(".ll") || STARTS.iter().any(|start| text.starts_with(start))
}
