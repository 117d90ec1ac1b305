//! What identifies the output and its linker: the build id, and a signature in `.comment`.

use object::elf::{self, SectionFlags};
use twox_hash::XxHash64;

use super::made::{Made, Role, Shape};
use super::options::{BuildId, Options};

const SIGNATURE: &str = concat!("Linker: elfsmith ", env!("CARGO_PKG_VERSION"), "\0");

/// The sizes of the owner's name and of the id, the type, and the name.
const HEADER_SIZE: usize = 16;

pub fn pieces<'a>(options: &Options) -> Vec<Made<'a>> {
    let shape = Shape::new(elf::SHT_PROGBITS, SectionFlags::default(), 1, SIGNATURE.len() as u64);
    let mut pieces = vec![Made { bytes: SIGNATURE.as_bytes(), ..Made::joining(Role::Fixed, b".comment", shape) }];
    if options.build_id != BuildId::None {
        let size = note(&options.build_id, &[]).len() as u64;
        pieces.push(Made::table(Role::BuildId, b".note.gnu.build-id", elf::SHT_NOTE, 4, size));
    }
    pieces
}

/// The hash of one part of the output. The parts do not depend on the number of threads.
pub fn hash_part(options: &Options, bytes: &[u8]) -> u64 {
    if let BuildId::Hash(_) = options.build_id { XxHash64::oneshot(0, bytes) } else { 0 }
}

/// The whole note, for an output whose parts have these hashes.
pub fn note(kind: &BuildId, hashes: &[u64]) -> Vec<u8> {
    let hashes: Vec<u8> = hashes.iter().flat_map(|hash| hash.to_le_bytes()).collect();
    let id = match kind {
        BuildId::None => Vec::new(),
        BuildId::Hash(size) => {
            (0..).flat_map(|seed| XxHash64::oneshot(seed, &hashes).to_le_bytes()).take(*size).collect()
        }
        BuildId::Given(id) => id.clone(),
    };
    let mut note = [4, id.len() as u32, elf::NT_GNU_BUILD_ID.0].map(u32::to_le_bytes).concat();
    note.extend(b"GNU\0".iter().chain(&id));
    note.resize((HEADER_SIZE + id.len()).next_multiple_of(4), 0);
    note
}
