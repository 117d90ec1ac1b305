//! The spellings of cc, which has long flags with one dash and no bundles of short ones.

use std::ffi::OsString;

use clap::Parser;
use clap::error::{ContextKind, ContextValue};

/// Parses a command line that may use them. An error quotes flags as they were typed.
pub fn parse<P: Parser>(typed: &[OsString]) -> Result<P, clap::Error> {
    let flags = typed.iter().take_while(|argument| *argument != "--").count();
    let respelled: Vec<_> = typed[..flags].iter().map(respell).chain(typed[flags..].iter().cloned()).collect();
    P::try_parse_from(&respelled).map_err(|mut error| {
        let name = |flag: &str| flag.split(['=', ' ']).next().map(String::from);
        for kind in [ContextKind::InvalidArg, ContextKind::PriorArg] {
            let Some(ContextValue::String(quoted)) = error.get(kind) else { continue };
            let mut changed = typed.iter().zip(&respelled).filter(|(typed, respelled)| typed != respelled);
            if let Some((typed, _)) = changed.find(|(_, it)| name(&it.to_string_lossy()) == name(quoted)) {
                error.insert(kind, ContextValue::String(typed.to_string_lossy().into()));
                // That tip repeats the flag in clap's spelling.
                error.remove(ContextKind::Suggested);
            }
        }
        error
    })
}

/// Left alone, `-soname` would be read as `-s -o name`.
fn respell(argument: &OsString) -> OsString {
    match argument.as_encoded_bytes() {
        b"-O" => "-O1".into(),
        b"-rdynamic" => "--export-dynamic".into(),
        [b'-', letter, _, ..] if !b"-lLoOj".contains(letter) => OsString::from_iter(["-".as_ref(), &**argument]),
        _ => argument.clone(),
    }
}
