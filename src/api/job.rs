//! What `compile`, `run` and `reach` share: modules and options become the driver's inputs, and its positions become
//! places again.

use super::error::{Error, Location, describe, plain};
use super::module::{Module, Origin};
use super::options::{Input, Options, Product};
use crate::asm;
use crate::base::{Diagnostic, Position, Severity, Sources};
use crate::driver::{self, Inputs};
use crate::link::SearchPaths;

#[derive(Default)]
pub(super) struct Job {
    pub sources: Sources,
    /// Where each built module's positions start, and what they stand for.
    built: Vec<(Position, Vec<Location>)>,
    /// Those of building.
    warnings: Vec<String>,
}

impl Job {
    pub fn new(modules: impl IntoIterator<Item = Module>, options: &Options) -> Result<(Self, Inputs), Error> {
        let (mut job, mut list, mut mistakes) = (Self::default(), Vec::new(), Vec::new());
        for Module { mut ir, origin } in modules {
            match origin {
                Origin::Parsed { name, text } => {
                    ir.shift_positions(job.sources.add(name, text).map_err(plain)?.position(0).0 - 1);
                }
                Origin::Built { locations, stray_uses } => {
                    // A text that is never shown keeps other inputs from having the same positions.
                    let start = job.sources.add(String::new(), vec![0; locations.len()]).map_err(plain)?.position(0);
                    job.built.push((start, locations));
                    ir.shift_positions(start.0 - 1);
                    // Only the whole module shows what the names in its templates mean.
                    asm::bind(&mut ir).map_err(|error| job.error(&error))?;
                    if options.verify {
                        let shifted = |error: Diagnostic| error.map_positions(|position| position.shifted(start.0 - 1));
                        mistakes.extend(stray_uses.into_iter().map(shifted));
                    }
                }
            }
            list.push(driver::Input::Module(ir));
        }
        job.warnings = job.warnings(&mistakes);
        let (files, libraries) = (options.files.iter().cloned(), options.libraries.iter().cloned());
        let is_linked = matches!(options.product, Product::Executable | Product::SharedLibrary);
        let others = files.map(Input::File).chain(options.inputs.iter().cloned()).chain(libraries.map(Input::Library));
        list.extend(others.filter(|input| is_linked || !matches!(input, Input::Library(_))).map(Input::lower));
        let paths = SearchPaths { folders: options.library_folders.clone(), ..SearchPaths::default() };
        let mut inputs = Inputs { list, paths };
        if options.link_statically {
            inputs.make_static();
        }
        Ok((job, inputs))
    }

    pub fn error(&self, diagnostic: &Diagnostic) -> Error {
        self.describe(diagnostic, Severity::Error)
    }

    /// The earlier ones, and then `later`.
    pub fn warnings(&self, later: &[Diagnostic]) -> Vec<String> {
        let later = later.iter().map(|warning| self.describe(warning, Severity::Warning).to_string());
        self.warnings.iter().cloned().chain(later).collect()
    }

    fn describe(&self, diagnostic: &Diagnostic, severity: Severity) -> Error {
        describe(diagnostic, severity, &self.sources, |position| {
            let (start, locations) = self.built.iter().rfind(|(start, _)| *start <= position)?;
            locations.get((position.0 - start.0) as usize).cloned()
        })
    }
}
