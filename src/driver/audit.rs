//! Gives `reach` the program that a question is about: the files as they are, or what a build makes of them.

use std::path::{Path, PathBuf};

use bstr::BString;

use super::{Files, Goal, Input, Inputs, Options, Product, Program, Request, Teardown};
use crate::base::{Contents, Diagnostic, ErrorKind, Result, Sources};
use crate::link::{self, LibrarySearch};
use crate::reach::linked::{self, Binary};
use crate::reach::unlinked::{self, Subject};
use crate::reach::{Graph, is_syscall};

#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// Without any, `main` in IL and objects, and otherwise the entry point.
    pub from: &'a [BString],
    /// The names that will be looked for in the answer.
    pub asked: &'a [BString],
    /// It is about the file that a build would write, and not about the inputs as they are written.
    pub needs_build: bool,
    /// Where that file would be.
    pub output: &'a Path,
}

pub struct Answer {
    pub graph: Graph,
    /// Those of the names asked about that mean something in the program.
    pub known: Vec<BString>,
}

impl From<(Graph, Vec<BString>)> for Answer {
    fn from((graph, known): (Graph, Vec<BString>)) -> Self {
        Self { graph, known }
    }
}

/// The answer, and then perhaps a second that still has the functions which the optimizer inlined.
pub fn answer(
    inputs: Inputs,
    options: &Options,
    question: Question<'_>,
    sources: &mut Sources,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Answer>> {
    if let Some(binaries) = finished(&inputs)? {
        return Ok(vec![linked::explore(binaries, &inputs.paths.folders, question.from, question.asked)?.into()]);
    }
    let mut answers = Vec::new();
    if question.needs_build {
        answers.push(built(inputs.clone(), options.clone(), question, sources, warnings)?);
    }
    if !question.needs_build || !question.asked.iter().all(is_syscall) && !is_shared(options) {
        answers.push(unbuilt(inputs, options, question, sources, warnings)?);
    }
    Ok(answers)
}

pub fn is_shared(options: &Options) -> bool {
    matches!(&options.product, Product::Linked(it) if matches!(it.output, link::Output::SharedLibrary { .. }))
}

/// The inputs, if they are executables and shared libraries and nothing else.
fn finished(inputs: &Inputs) -> Result<Option<Vec<Binary>>> {
    let mut binaries = Vec::new();
    for input in &inputs.list {
        let (path, contents) = match input {
            Input::Path(path) if path.is_file() => (path.clone(), Contents::of(path).ok()),
            Input::Bytes { name, bytes } if linked::is_linked(bytes) => {
                (name.into(), Some(Contents::Read(bytes.clone())))
            }
            Input::Mode(_) => continue,
            Input::Library(name) if !binaries.is_empty() => {
                let files = LibrarySearch::new(&inputs.paths).library(name, false)?.into_iter();
                let shared = files.filter(|file| linked::is_linked(file.contents.as_ref()));
                binaries.extend(shared.map(|file| Binary {
                    path: Path::new(&file.name).into(),
                    name: file.name,
                    contents: file.contents,
                }));
                continue;
            }
            _ => return Ok(None),
        };
        let Some(contents) = contents.filter(|contents| linked::is_linked(contents.as_ref())) else { return Ok(None) };
        binaries.push(Binary { name: path.display().to_string(), path, contents });
    }
    Ok(Some(binaries))
}

/// Answers for the file that `build` would write.
fn built(
    inputs: Inputs,
    mut options: Options,
    Question { from, asked, output: path, .. }: Question<'_>,
    sources: &mut Sources,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Answer> {
    let Product::Linked(settings) = &mut options.product else {
        let error = Diagnostic::new(ErrorKind::Invalid, "only a linked program has a start-up and a seccomp profile");
        return Err(error.help("leave out `-c` and `-S`"));
    };
    (settings.strip, options.teardown) = (link::Strip::Nothing, Teardown::Free);
    // The loader would have to be told where these are.
    let mut folders = inputs.paths.folders.clone();
    let paths = inputs.list.iter().filter_map(|input| if let Input::Path(path) = input { path.parent() } else { None });
    folders.extend(paths.map(PathBuf::from));

    let mut report = super::Report::default();
    let bytes = super::build(inputs, &options, sources, &mut report);
    warnings.append(&mut report.warnings);
    let binary = Binary {
        name: path.display().to_string(),
        path: std::path::absolute(path).unwrap_or(path.into()),
        contents: Contents::Read(bytes?),
    };
    linked::explore(vec![binary], &folders, from, asked).map(Answer::from)
}

/// Answers for the inputs as they are written.
fn unbuilt(
    inputs: Inputs,
    options: &Options,
    Question { from, asked, .. }: Question<'_>,
    sources: &mut Sources,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Answer> {
    let main = ["main".into()];
    let from = if from.is_empty() { &main } else { from };
    let files = Files::default();
    let request = Request {
        inputs,
        goal: Goal::Inspect { from },
        syscall_mode: options.syscall_mode,
        default_libraries: options.default_libraries,
        ..Request::default()
    };
    let program = super::load(request, &files, sources, warnings);
    let Program { module, objects, object_files, symbols, input_names, .. } = &program?;
    let libraries = symbols.all_libraries();
    let graph = unlinked::explore(
        Subject { module, objects, object_files, symbols, sources, syscall_thunk: super::THUNK },
        from,
    )?;
    let is_named =
        |name: &&BString| input_names.contains(name) || libraries.iter().any(|library| library.defines(name));
    Ok(Answer { graph, known: asked.iter().filter(is_named).cloned().collect() })
}
