//! The interpreter.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::FromRawFd;
use std::path::PathBuf;

use super::error::{Error, plain};
use super::job::Job;
use super::{Module, Options};
use crate::base::{Diagnostic, ErrorKind, contain_any_panic};
use crate::driver::{self, Files, Goal, Request};
use crate::interp::{self, Invocation};
use crate::opt::schedule_checks::Schedule;

/// What [`run`] starts a program with.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Process {
    /// `argv`, whose first is the program's name.
    pub arguments: Vec<Vec<u8>>,
    /// Each is `NAME=value`.
    pub environment: Vec<Vec<u8>>,
    /// All of standard input.
    pub input: Vec<u8>,
    /// `--preload`: files and archives that are searched for what the program leaves undefined.
    pub preload: Vec<PathBuf>,
}

/// What a program did under [`run`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// What it wrote to standard output until then.
    pub stdout: Vec<u8>,
    /// What it wrote to standard error until then.
    pub stderr: Vec<u8>,
    /// What the user should be shown.
    pub warnings: Vec<String>,
}

/// How an interpreted program ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Ending {
    /// With this status.
    Exit(u8),
    /// Compiled, it would die of the signal with this number. The error says where and why.
    Signal(i32, Error),
    /// It did something invalid, or something that the interpreter does not model. The error has the call stack.
    Fault(Error),
}

/// Interprets a program, and stops it at its first invalid use of memory, as `elfsmith run` does.
///
/// Of the options, only the inputs, `schedule_checks` and `verify` count. The program's standard streams are in memory,
/// but its files are the real ones: this is not a sandbox. An `Err` means that it could not be started.
///
/// ```
/// use elfsmith::{Ending, Module, Options, Process, run};
///
/// let text = "export function w $main() {\n@start\n\tcall $rtl_print_int(l 42)\n\t%r =w loadw 0\n\tret %r\n}";
/// let outcome = run([Module::parse("null.ssa", text)?], &Options::default(), &Process::default())?;
/// assert_eq!(outcome.stdout, b"42");
/// let Ending::Fault(fault) = outcome.ending else { panic!("it reads through a null pointer") };
/// assert_eq!(fault.location().unwrap().line, 4);
/// # Ok::<(), elfsmith::Error>(())
/// ```
pub fn run(modules: impl IntoIterator<Item = Module>, options: &Options, process: &Process) -> Result<Outcome, Error> {
    let (mut job, mut inputs) = Job::new(modules, options)?;
    // The interpreter has no machine code, and its own C library.
    inputs.list.retain(|input| !matches!(input, driver::Input::Library(_)));
    inputs.list.extend(process.preload.iter().cloned().map(driver::Input::Preload));
    let (files, mut warnings) = (Files::default(), Vec::new());
    let request = Request { inputs, goal: Goal::Interpret { supplies: interp::supplies }, ..Request::default() };
    let program = contain_any_panic(|| driver::load(request, &files, &mut job.sources, &mut warnings));
    let module = program.map_err(|error| job.error(&error))?.module;

    let failed = |error| plain(Diagnostic::new(ErrorKind::Io, format!("cannot keep the program's streams: {error}")));
    let [input, stdout, stderr] = [&process.input[..], &[], &[]].map(|bytes| stream(bytes).map_err(failed));
    let invocation = Invocation {
        arguments: process.arguments.clone(),
        environment: process.environment.clone(),
        streams: Some([input?, stdout?, stderr?]),
        scheduler: if options.schedule_checks { Schedule::new } else { |_| Ok(Schedule::default()) },
    };
    let ending = match contain_any_panic(|| interp::run(&module, &job.sources, &invocation)) {
        Ok(interp::Ending::Exit(status)) => Ending::Exit(status),
        Ok(interp::Ending::Signal(signal, cause)) => Ending::Signal(signal as i32, job.error(&cause)),
        Err(fault) => Ending::Fault(job.error(&fault)),
    };
    let [_, stdout, stderr] = invocation.streams.expect("they were given").map(|file| contents(file).map_err(failed));
    Ok(Outcome { ending, stdout: stdout?, stderr: stderr?, warnings: job.warnings(&warnings) })
}

/// A file in memory, which the modelled syscalls can treat as any other.
fn stream(bytes: &[u8]) -> io::Result<File> {
    // SAFETY: the name ends in a zero, and a descriptor that the call gives belongs to no one else.
    let mut file = match unsafe { libc::memfd_create(c"stream".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file)
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
}
