//! Takes in a template of assembly, which is assembled even for a listing, so that both have the same errors.

use super::Assembler;
use crate::asm::Instance;
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::obj::Assembled;

/// The most that a template may ask its code to be aligned to.
pub const MOST_ALIGN: u64 = 4096;

impl Assembler<'_> {
    /// The first error is kept for the end.
    pub fn template(&mut self, instance: &Instance, position: Position) {
        if let Err(error) = self.try_template(instance) {
            self.fault.get_or_insert((error, position));
        }
    }

    fn try_template(&mut self, instance: &Instance) -> Result<()> {
        let assembled = instance.assemble()?;
        let (object, code) = (&assembled.object, &assembled.object.sections[Assembled::CODE]);
        if code.align > MOST_ALIGN {
            let message = format!("within a function, alignment is limited to {MOST_ALIGN} bytes");
            return Err(Diagnostic::new(ErrorKind::Limit, message));
        } else if let Some(listing) = &mut self.listing {
            return listing.template(instance, &assembled);
        }
        // The template was laid out as if it began its section, so it starts as aligned as any part of it.
        if code.align > 1 {
            self.buffers.layout.align(self.buffers.bytes.len(), code.align as u16, u16::MAX);
        }
        let start = self.buffers.bytes.len();
        let steps =
            assembled.unwind.iter().map(|&(offset, step)| (self.buffers.layout.mark(start + offset as usize), step));
        self.buffers.unwind.extend(steps);
        let mark = self.mark();
        self.buffers.bytes.extend_from_slice(&code.data);
        if object.sections.len() > 1 || !code.relocations.is_empty() || assembled.symbols.iter().any(Option::is_some) {
            self.buffers.templates.push((mark, assembled));
        }
        Ok(())
    }
}
