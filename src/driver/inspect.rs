//! What a build shows and checks of the program on request, around the optimizer's own dumps.

use super::{Options, READ_PHASE};
use crate::base::{Diagnostic, ErrorKind, Result, contain_panic};
use crate::ir::{self, Module};
use crate::{opt, x64};

/// The backend's steps that can be dumped: machine operations with their registers, and assembly.
const BACKEND_STEPS: [&str; 2] = ["allocate", "generate"];

type Dumps = Vec<(&'static str, Vec<u8>)>;

/// The points after which there is IL to show.
pub fn il_points() -> Vec<&'static str> {
    [vec![READ_PHASE], opt::pass_names()].concat()
}

pub fn dump_points() -> Vec<&'static str> {
    [il_points(), BACKEND_STEPS.into()].concat()
}

pub fn after_reading(
    module: &Module,
    options: &Options,
    dumps: &mut Dumps,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    let names = || module.functions().map(|(id, _)| &module.symbols[id].name);
    if let Some(name) = options.dump_view.function.as_ref().filter(|&name| !names().any(|known| known == name)) {
        let error = Diagnostic::new(ErrorKind::Invalid, format!("there is no function `{name}` to dump"));
        return Err(error.note("a function that the program does not reach is dropped").suggest("", name, names()));
    }
    if options.dump_after.iter().any(|name| name == READ_PHASE) {
        dumps.push((READ_PHASE, options.dump_view.print(module)));
    }
    if options.verify {
        ir::verify::module(module)?;
        warnings.extend(ir::verify::disagreements(module).into_iter().take(20));
    }
    Ok(())
}

pub fn machine_code(module: &Module, options: &Options, settings: &x64::Settings, dumps: &mut Dumps) -> Result<()> {
    let is_wanted = |step: &str| options.dump_after.iter().any(|name| name == step);
    if !BACKEND_STEPS.into_iter().any(is_wanted) {
        return Ok(());
    }
    let (mut backend, mut texts) = (x64::Backend::default(), [Vec::new(), Vec::new()]);
    for (id, _) in module.functions().filter(|&(id, _)| options.dump_view.shows(&module.symbols[id])) {
        let (symbol, describe) = (&module.symbols[id], || backend.describe(module, id, settings));
        let more = contain_panic(&symbol.name, symbol.position, "code generation", describe)?;
        texts.iter_mut().zip(more).for_each(|(text, more)| text.extend(more));
    }
    dumps.extend(BACKEND_STEPS.into_iter().zip(texts).filter(|(step, _)| is_wanted(step)));
    Ok(())
}
