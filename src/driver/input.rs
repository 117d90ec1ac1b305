//! Opens the inputs, and tells their formats apart.
//!
//! Archives and linker scripts are flattened. What comes out is a list of files, and the steps that say what the symbol
//! table is to do with them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use typed_arena::Arena;

use crate::base::{Contents, Diagnostic, ErrorKind, Result, SourceFile, Sources};
use crate::elf::{self, Format, SharedLibrary};
use crate::ir::Module;
use crate::link::{self, LibraryFile, LibrarySearch, SearchPaths};
use crate::symbols::{Presence, Rules};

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
    Bytes {
        name: String,
        bytes: Vec<u8>,
    },
    /// It is valid, and its positions are in the sources that it is loaded with.
    Module(Module),
    /// Holds for the inputs after it.
    Mode(Mode),
    /// The archives between these are searched until none has more to give.
    StartGroup,
    EndGroup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// A shared library is recorded even if it gives nothing.
    pub keeps_libraries: bool,
    pub takes_whole_archives: bool,
    /// `-l` finds only archives, and a shared library is an error.
    pub is_static: bool,
}

#[derive(Clone, Default)]
pub struct Inputs {
    pub list: Vec<Input>,
    pub paths: SearchPaths,
}

impl Inputs {
    /// Makes all of them as under `-static`.
    pub fn make_static(&mut self) {
        self.list.retain(|input| !matches!(input, Input::Mode(_)));
        self.list.insert(0, Input::Mode(Mode { is_static: true, ..Mode::default() }));
    }
}

/// Owns the binary files that a program borrows from.
#[derive(Default)]
pub struct Files(Arena<Contents>);

impl Files {
    pub fn keep(&self, contents: Contents) -> &[u8] {
        Contents::as_ref(self.0.alloc(contents))
    }
}

pub enum Step<'a> {
    /// The next file joins the program.
    File,
    /// Of so many files, those join that are needed.
    Archive(usize),
    Library {
        library: Box<SharedLibrary<'a>>,
        path: Option<PathBuf>,
        presence: Presence,
    },
    StartGroup,
    EndGroup,
}

pub struct Opened<'a> {
    pub name: String,
    pub form: Form<'a>,
    /// An archive may also hold what is no code at all.
    pub is_member: bool,
    /// It is sure to join the program.
    pub is_required: bool,
    pub is_unexported: bool,
}

pub enum Form<'a> {
    Text(Arc<SourceFile>),
    Module(Module),
    Object(&'a [u8]),
}

pub struct Opener<'a, 'b> {
    pub search: &'b LibrarySearch,
    pub rules: &'b Rules,
    pub files: &'a Files,
    pub sources: &'b mut Sources,
    pub mode: Mode,
    pub steps: Vec<Step<'a>>,
    pub opened: Vec<Opened<'a>>,
}

pub fn read_file(path: &Path) -> Result<Contents> {
    Contents::of(path)
        .map_err(|error| Diagnostic::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display())))
}

impl<'a> Opener<'a, '_> {
    pub fn open(&mut self, input: Input) -> Result<()> {
        match input {
            Input::Path(path) => self.open_path(&path)?,
            Input::Preload(path) => {
                let (first_step, first_file) = (self.steps.len(), self.opened.len());
                self.open_path(&path)?;
                self.opened[first_file..].iter_mut().for_each(|file| file.is_required = false);
                self.steps[first_step..]
                    .iter_mut()
                    .filter(|it| matches!(it, Step::File))
                    .for_each(|it| *it = Step::Archive(1));
            }
            Input::Library(name) => self.add_found(self.search.library(&name, self.mode.is_static)?)?,
            Input::Bytes { name, bytes } => self.add(name, None, Contents::Read(bytes), false)?,
            Input::Module(module) => self.add_file(String::new(), Form::Module(module)),
            Input::Mode(mode) => self.mode = mode,
            Input::StartGroup => self.steps.push(Step::StartGroup),
            Input::EndGroup => self.steps.push(Step::EndGroup),
        }
        Ok(())
    }

    /// Makes every member of every archive join.
    pub fn take_whole_archives(&mut self) {
        self.opened.iter_mut().for_each(|file| file.is_required = true);
        for step in std::mem::take(&mut self.steps) {
            match step {
                Step::Archive(count) => self.steps.extend((0..count).map(|_| Step::File)),
                step => self.steps.push(step),
            }
        }
    }

    fn open_path(&mut self, path: &Path) -> Result<()> {
        let (name, contents) = (path.to_string_lossy().into_owned(), read_file(path)?);
        let is_foreign = path.extension().is_some_and(|extension| FOREIGN_EXTENSIONS.iter().any(|it| extension == *it));
        if is_foreign {
            let message = format!("{name} is named as C, C++ or assembly, which elfsmith does not read");
            return Err(Diagnostic::new(ErrorKind::Unsupported, message).help("make an object of it with `cc -c`"));
        }
        if link::is_script(contents.as_ref()) {
            return self.add_found(self.search.script(path, contents.as_ref(), self.mode.is_static)?);
        }
        self.add(name, Some(path), contents, false)
    }

    /// The files of a script make a group.
    fn add_found(&mut self, found: Vec<LibraryFile>) -> Result<()> {
        self.steps.push(Step::StartGroup);
        found
            .into_iter()
            .try_for_each(|file| self.add(file.name, Some(&file.path), file.contents, file.is_optional))?;
        self.steps.push(Step::EndGroup);
        Ok(())
    }

    fn add(&mut self, name: String, path: Option<&Path>, contents: Contents, is_optional: bool) -> Result<()> {
        match elf::identify(contents.as_ref()) {
            Some(Format::Archive) => self.add_archive(&name, path, self.files.keep(contents))?,
            Some(Format::SharedLibrary) if self.mode.is_static => {
                let message = format!("{name} is a shared library, which a static link cannot use");
                return Err(Diagnostic::new(ErrorKind::Link, message).help("give its archive, or leave out `-static`"));
            }
            Some(Format::SharedLibrary) => {
                let library = Box::new(SharedLibrary::read(&name, self.files.keep(contents))?);
                let presence =
                    if self.mode.keeps_libraries && !is_optional { Presence::Always } else { Presence::IfUsed };
                self.steps.push(Step::Library { library, path: path.map(Path::to_owned), presence });
            }
            Some(Format::Object) => self.add_file(name, Form::Object(self.files.keep(contents))),
            None => {
                let text = self.sources.add(name.clone(), contents)?;
                self.add_file(name, Form::Text(text));
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: String, form: Form<'a>) {
        self.opened.push(Opened { name, form, is_member: false, is_required: true, is_unexported: false });
        self.steps.push(Step::File);
    }

    fn add_archive(&mut self, archive: &str, path: Option<&Path>, bytes: &'a [u8]) -> Result<()> {
        let members: Vec<(String, &[u8])> = match (elf::thin_members(archive, bytes)?, path) {
            (Some(names), Some(path)) => {
                let open = |name: &[u8]| {
                    let name = OsStr::from_bytes(name);
                    let contents = read_file(&path.with_file_name(name))
                        .map_err(|it| it.note(format!("the thin archive {archive} names it")))?;
                    Ok((format!("{archive}({})", name.display()), self.files.keep(contents)))
                };
                names.into_iter().map(open).collect::<Result<_>>()?
            }
            _ => elf::read_archive(archive, bytes)?.into_iter().map(|member| (member.name, member.bytes)).collect(),
        };
        let (is_required, is_unexported) = (self.mode.takes_whole_archives, self.rules.is_unexported(archive));
        if is_required {
            self.steps.extend(members.iter().map(|_| Step::File));
        } else {
            self.steps.push(Step::Archive(members.len()));
        }
        for (name, bytes) in members {
            let form = match elf::identify(bytes) {
                Some(_) => Form::Object(bytes),
                None => Form::Text(self.sources.add(name.clone(), bytes.to_vec())?),
            };
            self.opened.push(Opened { name, form, is_member: true, is_required, is_unexported });
        }
        Ok(())
    }
}
