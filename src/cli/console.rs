//! Standard output and standard error. Nothing here panics when one of them is closed or full.

use std::env;
use std::io::{self, IsTerminal, Write};

use anyhow::Context;

use crate::base::{Diagnostic, ErrorKind, Severity, Sources, Style};

pub fn print(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes.as_ref()).and_then(|()| output.flush()).context("cannot write to standard output")
}

/// Writes to standard error. A failure there has nowhere to be reported.
pub fn remark(bytes: impl AsRef<[u8]>) {
    _ = io::stderr().write_all(bytes.as_ref());
}

pub fn error(error: &anyhow::Error, sources: &Sources) {
    match error.downcast_ref() {
        Some(diagnostic) => show(diagnostic, sources, Severity::Error),
        None => show(&Diagnostic::new(ErrorKind::Io, format!("{error:#}")), sources, Severity::Error),
    }
}

pub fn warnings(warnings: &[Diagnostic], sources: &Sources) {
    warnings.iter().for_each(|warning| show(warning, sources, Severity::Warning));
}

fn show(diagnostic: &Diagnostic, sources: &Sources, severity: Severity) {
    let declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    let style = if io::stderr().is_terminal() && !declined { Style::Colored } else { Style::Plain };
    remark(diagnostic.render(sources, severity, style) + "\n");
}
