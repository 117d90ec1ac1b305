//! The members of an `ar` archive, in GNU or BSD form.
//!
//! The archive's symbol index is not read: it may be missing or stale, and `ar` leaves members of IL out of it.

use bstr::ByteSlice;
use object::read::archive::ArchiveFile;

use super::{Fault, in_file};
use crate::base::Result;

pub struct Member<'a> {
    /// For messages: `libz.a(crc32.o)`.
    pub name: String,
    /// As the archive has it: `crc32.o`.
    pub file_name: &'a [u8],
    pub bytes: &'a [u8],
}

/// The paths that a thin archive holds in place of its members, or `None` if it is not thin.
pub fn thin_members<'a>(name: &str, bytes: &'a [u8]) -> Result<Option<Vec<&'a [u8]>>> {
    if !bytes.starts_with(&object::archive::THIN_MAGIC) {
        return Ok(None);
    }
    in_file(name, || ArchiveFile::parse(bytes)?.members().map(|member| Ok(member?.name())).collect()).map(Some)
}

pub fn read_archive<'a>(name: &str, bytes: &'a [u8]) -> Result<Vec<Member<'a>>> {
    in_file(name, || {
        let archive = ArchiveFile::parse(bytes)?;
        if archive.is_thin() {
            return Err(Fault::unsupported("a thin archive", "run `ar` without `T`, or give the members themselves"));
        }
        let mut members = Vec::new();
        for member in archive.members() {
            let member = member?;
            let file_name = member.name();
            let name = format!("{name}({})", file_name.as_bstr());
            members.push(Member { name, file_name, bytes: member.data(bytes)? });
        }
        Ok(members)
    })
}
