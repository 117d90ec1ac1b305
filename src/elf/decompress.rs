//! Sections with `SHF_COMPRESSED`, as `-gz` writes debug information.

use std::io::Read;

use object::LittleEndian as LE;
use object::elf::{self, CompressionHeader64};

use super::{Fault, Parsed};

const MOST_BYTES: u64 = 1 << 31;

/// The contents, and their alignment.
pub(super) fn decompress(stored: &[u8]) -> Parsed<(Vec<u8>, u64)> {
    let broken = || Fault::damaged("a compressed section cannot be expanded");
    let (header, mut stream) = object::from_bytes::<CompressionHeader64<LE>>(stored).map_err(|()| broken())?;
    let size = header.ch_size.get(LE);
    if size > MOST_BYTES {
        return Err(Fault::unsupported("a compressed section of more than 2 GiB", "compile without `-g`"));
    }
    let mut bytes = Vec::new();
    match header.ch_type.get(LE) {
        #[cfg(feature = "compression")]
        elf::ELFCOMPRESS_ZLIB => {
            let expanded = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stream, size as usize);
            bytes = expanded.map_err(|_| broken())?;
        }
        #[cfg(feature = "compression")]
        elf::ELFCOMPRESS_ZSTD => {
            while (bytes.len() as u64) < size {
                let frame = ruzstd::decoding::StreamingDecoder::new(&mut stream).map_err(|_| broken())?;
                frame.take(size - bytes.len() as u64).read_to_end(&mut bytes).map_err(|_| broken())?;
            }
        }
        _ if cfg!(not(feature = "compression")) => {
            return Err(Fault::unsupported(
                "a compressed section",
                "turn on the Cargo feature `compression` of elfsmith",
            ));
        }
        _ => return Err(Fault::unsupported("this kind of compressed section", "compile with `-gz=zlib`")),
    }
    if bytes.len() as u64 == size { Ok((bytes, header.ch_addralign.get(LE))) } else { Err(broken()) }
}
