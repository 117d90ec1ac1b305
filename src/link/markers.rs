//! The symbols that the linker defines when no object does. Each marks a place in the image.

use super::made::{DYNAMIC, EH_FRAME_INDEX, FINI_ARRAY, GOT, INIT_ARRAY, PREINIT_ARRAY, STATIC_RELOCATIONS};

/// An executable exports these to a library that has them, as a collector does that scans the program for roots.
pub const SEEN_BY_LIBRARIES: [&[u8]; 7] =
    [b"__data_start", b"data_start", b"_edata", b"edata", b"__bss_start", b"_end", b"end"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker<'a> {
    /// The ELF header, which is the image's first byte.
    Header,
    CodeEnd,
    /// The bounds of the pages that are read-only once they are relocated.
    RelroStart,
    RelroEnd,
    DataStart,
    /// The end of what the file holds, and so the start of the zeros.
    DataEnd,
    End,
    /// What offsets in this module's thread-local block count from.
    ThreadBlock,
    /// The bounds of an output section. Those of a missing section are equal.
    Start(&'a [u8]),
    Stop(&'a [u8]),
}

impl<'a> Marker<'a> {
    pub fn named(name: &'a [u8]) -> Option<Self> {
        Some(match name {
            // `__dso_handle` need only be an address that no other module has.
            b"__ehdr_start" | b"__executable_start" | b"__dso_handle" => Marker::Header,
            b"__etext" | b"_etext" | b"etext" => Marker::CodeEnd,
            b"__relro_start" => Marker::RelroStart,
            b"__relro_end" => Marker::RelroEnd,
            b"__data_start" | b"data_start" => Marker::DataStart,
            b"_edata" | b"edata" | b"__bss_start" => Marker::DataEnd,
            b"_end" | b"end" => Marker::End,
            b"_TLS_MODULE_BASE_" => Marker::ThreadBlock,
            b"_GLOBAL_OFFSET_TABLE_" => Marker::Start(GOT),
            b"_DYNAMIC" => Marker::Start(DYNAMIC),
            b"__GNU_EH_FRAME_HDR" => Marker::Start(EH_FRAME_INDEX),
            b"__preinit_array_start" => Marker::Start(PREINIT_ARRAY),
            b"__preinit_array_end" => Marker::Stop(PREINIT_ARRAY),
            b"__init_array_start" => Marker::Start(INIT_ARRAY),
            b"__init_array_end" => Marker::Stop(INIT_ARRAY),
            b"__fini_array_start" => Marker::Start(FINI_ARRAY),
            b"__fini_array_end" => Marker::Stop(FINI_ARRAY),
            b"__rela_iplt_start" => Marker::Start(STATIC_RELOCATIONS),
            b"__rela_iplt_end" => Marker::Stop(STATIC_RELOCATIONS),
            _ => return None,
        })
    }

    /// `__start_NAME` or `__stop_NAME`, and the section's name. They exist only if the section does.
    pub fn bound(name: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let start = name.strip_prefix(b"__start_").map(|section| (Marker::Start(section), section));
        start.or_else(|| name.strip_prefix(b"__stop_").map(|section| (Marker::Stop(section), section)))
    }
}

/// Whether the linker defines `name` when no object does, so that using it imports nothing.
pub fn provides(name: &[u8]) -> bool {
    Marker::named(name).is_some() || Marker::bound(name).is_some()
}
