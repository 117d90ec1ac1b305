//! Text to IR. Nothing later knows which reader ran.

pub mod draft;
pub mod llvm;
pub mod qbe;
mod scopes;
