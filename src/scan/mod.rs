//! Finds the instructions by which an ELF file enters the kernel.
//!
//! There are two answers. The *upper bound* counts the byte patterns of those instructions in everything that the
//! loader would map executable, so no jump can get round it. The *count* keeps those that decoding shows to be
//! instructions. A file that cannot be measured is an error, never a count of zero.

mod dynamic;
mod flow;
mod image;
mod listing;
mod machine;
mod origins;
mod stack;
mod uses;

use std::collections::BTreeMap;

use crate::base::{Diagnostic, ErrorKind, Result};
use crate::elf::{Format, Member, identify, read_archive};
pub use image::{Image, Space, Symbol, read as read_image};
pub use listing::{Listing, Reference, Region, Starts, decode};
pub use machine::{Entry, Machine, Place, Use, x86};
pub use origins::Origins;

/// A place where the bytes of a kernel entry lie.
pub struct Site<'a> {
    /// In an archive.
    pub member: Option<&'a [u8]>,
    /// In a relocatable object, where `address` is an offset into it.
    pub section: Option<&'a [u8]>,
    pub address: u64,
    /// The symbol around the site, and the distance from its start.
    pub symbol: Option<(&'a [u8], u64)>,
    pub entry: Entry,
    /// Known when the number is one constant.
    pub syscall: Option<String>,
    /// Otherwise the numbers that it is seen to have, those that a wrapper's callers pass included.
    pub seen: Vec<String>,
    /// Whether it may have other numbers than these.
    pub is_open: bool,
    /// Whether it is an instruction, and not only a byte pattern.
    pub is_decoded: bool,
}

/// Every site of an ELF file or an archive of them, in the file's order.
pub fn sites<'a>(name: &str, file: &'a [u8]) -> Result<Vec<Site<'a>>> {
    let cannot_measure =
        |name: &str, reason| Diagnostic::new(ErrorKind::Invalid, format!("cannot measure {name}: {reason}"));
    let is_archive = identify(file) == Some(Format::Archive);
    let whole = || vec![Member { name: name.into(), file_name: &[], bytes: file }];
    let mut sites = Vec::new();
    let mut has_code = false;
    for member in if is_archive { read_archive(name, file)? } else { whole() } {
        let Image { machine, spaces } =
            image::read(member.bytes).map_err(|reason| cannot_measure(&member.name, reason))?;
        has_code |= !spaces.is_empty();
        for space in &spaces {
            sites.extend(sites_of(machine, space, is_archive.then_some(member.file_name)));
        }
    }
    if has_code { Ok(sites) } else { Err(cannot_measure(name, "it has no executable segment or section".into())) }
}

fn sites_of<'a>(machine: Machine, space: &Space<'a>, member: Option<&'a [u8]>) -> impl Iterator<Item = Site<'a>> {
    let site = |address, entry| Site {
        member,
        section: space.section,
        address,
        symbol: space.symbol_at(address),
        entry,
        syscall: None,
        seen: Vec::new(),
        is_open: true,
        is_decoded: false,
    };
    // Keyed by their ends, which stay the same whichever prefixes a decoding takes in.
    let mut sites = BTreeMap::new();
    for region in &space.regions {
        for (span, entry) in machine.patterns(&region.bytes) {
            sites.insert(region.address + span.end as u64, site(region.address + span.start as u64, entry));
        }
    }
    let listings = if sites.is_empty() { Vec::new() } else { decode(machine, &space.regions, &space.starts) };
    for mut listing in listings {
        for (position, entry) in listing.entries() {
            let origins = listing.origins(position, Place::Register(machine.number_register()), 0..usize::MAX);
            if origins.constants.is_empty() && !listing.is_surely_code(position) {
                continue;
            }
            let span = listing.span(position);
            let syscall = origins.only_constant().map(|number| machine.syscall_name(entry, number));
            let Origins { constants, is_open, .. } = listing.through_callers(origins, |address| space.exposes(address));
            let seen = constants.into_iter().map(|number| machine.syscall_name(entry, number)).collect();
            if !sites.get(&span.end).is_some_and(|known| known.is_decoded) {
                sites.insert(span.end, Site { syscall, seen, is_open, is_decoded: true, ..site(span.start, entry) });
            }
        }
    }
    sites.into_values()
}
