//! `--confine`: makes a static program install a seccomp filter of what it can reach.
//!
//! The program is linked with `rtl/common/confine.ssa`, which nothing calls. `reach` reads the finished bytes, so its
//! answer has all that the linker added, and not the installer's own calls. Then the filter is written into the room
//! that was left for it, and the installer becomes the entry point.

use std::mem::offset_of;

use object::elf::FileHeader64;
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection};

use super::{Input, Product};
use crate::base::{Contents, Diagnostic, ErrorKind, Result};
use crate::link::Output;
#[cfg(feature = "audit")]
use crate::reach::{
    Node,
    linked::{self, Binary},
    seccomp::{self, Profile},
};

/// The installer is alone in the first. The second holds the distance from itself to the program's own entry point, the
/// number of the filter's instructions, and then those.
const SECTIONS: [&str; 2] = [".confine", ".confine.filter"];

pub const INSTALLER: &[u8] = b"__rtl_confine";

/// What to add to the program's inputs.
pub fn installer(product: &Product) -> Result<Input> {
    if !matches!(product, Product::Linked(options) if !matches!(options.output, Output::SharedLibrary { .. })) {
        return Err(refusal("only an executable can install a filter").help("give `--confine` when you link one"));
    }
    Ok(Input::Bytes {
        name: "rtl/common/confine.ssa".into(),
        bytes: include_bytes!("../../rtl/common/confine.ssa").into(),
    })
}

#[cfg(not(feature = "audit"))]
pub fn install(_: &mut [u8]) -> Result<()> {
    Err(refusal("elfsmith was built without its Cargo feature `audit`"))
}

#[cfg(feature = "audit")]
pub fn install(executable: &mut [u8]) -> Result<()> {
    let fault = || Diagnostic::new(ErrorKind::Internal, "the seccomp filter has no place in the output");
    let file = ElfFile64::<LE>::parse(&*executable).map_err(|_| fault())?;
    if linked::interpreter(executable).is_some() {
        return Err(refusal("it is dynamic, and its loader and libraries may be other ones when it runs")
            .help("link it with `-static`, or make a profile with `elfsmith reach --seccomp`"));
    }
    let filter = profile(executable)?.bpf()?;

    let [Some(installer), Some(room)] = SECTIONS.map(|name| file.section_by_name(name)) else { return Err(fault()) };
    let (installer, (offset, size)) = (installer.address(), room.file_range().ok_or_else(fault)?);
    let distance = i32::try_from(file.entry().wrapping_sub(room.address()) as i64).map_err(|_| fault())?;
    let record = [&distance.to_le_bytes()[..], &(filter.len() as u32 / 8).to_le_bytes(), &filter].concat();
    if record.len() as u64 > size {
        return Err(refusal("it makes too many different syscalls for a filter"));
    }
    executable[offset as usize..][..record.len()].copy_from_slice(&record);
    executable[offset_of!(FileHeader64<LE>, e_entry)..][..8].copy_from_slice(&installer.to_le_bytes());
    Ok(())
}

#[cfg(feature = "audit")]
fn profile(executable: &[u8]) -> Result<Profile> {
    let binary = Binary { name: "the program".into(), path: "".into(), contents: Contents::Read(executable.into()) };
    let (graph, _) = linked::explore(vec![binary], &[], &[], &[])?;
    if let Some(cause) = seccomp::unbounded(&graph) {
        let error = cause.notes.iter().fold(refusal(&cause.message.replacen("the program", "it", 1)), Diagnostic::note);
        return Err(error.help("give each syscall a constant number, directly or through a parameter"));
    }
    if let Some(path) = graph.explain(&graph.find(Node::is_exec)) {
        return Err(refusal("it can start another program, which would inherit a filter that was not made for it")
            .note(path.trim_end()));
    }
    // Any static glibc can also load a converter of character sets, which only computes.
    let loaders = ["dlopen", "dlmopen", "libnss_*.so", "libidn2.so.0"];
    if let Some(path) = graph.explain(&graph.find(|node| loaders.iter().any(|name| node.is_named(name.as_bytes())))) {
        return Err(refusal("it can load code whose syscalls are not known")
            .note(path.trim_end())
            .help("make a profile with `elfsmith reach --seccomp`, and give it those libraries too"));
    }
    Ok(Profile::new(graph.numbers))
}

fn refusal(reason: &str) -> Diagnostic {
    Diagnostic::new(ErrorKind::Unsupported, format!("cannot confine this program: {reason}"))
}
