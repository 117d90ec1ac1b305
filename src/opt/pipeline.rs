use super::{Report, Settings};
use crate::base::Result;
use crate::ir::Module;

pub fn optimize(_module: &mut Module, _settings: &Settings) -> Result<Report> {
    Ok(Report::default())
}
