//! From modules to the bytes of a file.

use std::time::Duration;

use super::job::Job;
use super::{Error, Module, Options};
use crate::driver::{self, Report};

/// What [`compile`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The whole file. An executable runs once it is written with permission to execute.
    pub bytes: Vec<u8>,
    /// What the user should be shown, those of parsing included.
    pub warnings: Vec<String>,
    /// Each pass that [`Options::dump_after`] names, and the program after it.
    pub dumps: Vec<(&'static str, String)>,
    /// Under [`Options::time`], the time of each phase, and then of each `optimize/PASS` over all threads.
    pub times: Vec<(String, Duration)>,
}

/// Compiles modules into one file.
///
/// Each module keeps its local names, and the others resolve as in a linker. A name that no input defines comes from
/// elfsmith's runtime, or else from the libraries and libc. The same modules and options give the same bytes.
///
/// ```
/// use elfsmith::{ErrorKind, Module, Options, compile};
///
/// let main = Module::parse("main.ssa", "export function w $main() {\n@start\n\t%r =w loadw $answer\n\tret %r\n}")?;
/// let answer = Module::parse("answer.ssa", "export data $answer = { w 42 }")?;
///
/// let output = compile([main, answer.clone()], &Options::default())?;
/// assert!(output.bytes.starts_with(b"\x7fELF"));
///
/// let no_main = compile([answer], &Options::default()).unwrap_err();
/// assert_eq!(no_main.kind(), ErrorKind::Link);
/// # Ok::<(), elfsmith::Error>(())
/// ```
pub fn compile(modules: impl IntoIterator<Item = Module>, options: &Options) -> Result<Output, Error> {
    let ((mut job, inputs), mut report) = (Job::new(modules, options)?, Report::default());
    let bytes = driver::build(inputs, &options.lower()?, &mut job.sources, &mut report);
    Ok(Output {
        bytes: bytes.map_err(|error| job.error(&error))?,
        warnings: job.warnings(&report.warnings),
        dumps: report.dumps.iter().map(|(pass, text)| (*pass, String::from_utf8_lossy(text).into())).collect(),
        times: report.times().filter(|_| options.time).collect(),
    })
}
