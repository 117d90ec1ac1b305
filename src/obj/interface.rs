//! All that symbol resolution needs to know of a file, whatever its format: the global names that it defines and uses.

use object::elf::{self, SymbolType, SymbolVisibility};

use crate::base::{Position, hash_string};

#[derive(Default)]
pub struct Interface<'a> {
    pub mentions: Vec<Mention<'a>>,
    /// For each comdat group, the mention that names it. One without a name neither yields nor makes others yield.
    pub groups: Vec<Option<u32>>,
    /// The size and alignment of each common symbol, in the order of their mentions.
    pub commons: Vec<(u64, u64)>,
    /// The default version that a mention defines, by the mention's index and in that order.
    pub versions: Vec<(u32, &'a [u8])>,
    /// By symbol, for messages. An ELF object has none.
    pub positions: Vec<Position>,
    /// The file cannot be read, and these are the names that it may define. If it joins, that is the error.
    pub is_guess: bool,
}

#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub name: &'a [u8],
    pub hash: u32,
    /// Its index among the file's symbols.
    pub symbol: u32,
    /// The comdat group that holds the definition, or [`Mention::NO_GROUP`].
    pub group: u32,
    pub strength: Strength,
    pub visibility: SymbolVisibility,
    pub kind: MentionKind,
    pub is_thread_local: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MentionKind {
    /// Or a symbol without a type.
    Function,
    /// An IFUNC.
    IndirectFunction,
    Variable,
}

/// Of two definitions of a name the stronger prevails, or else the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// The name only signs a group.
    #[default]
    Signature,
    WeakUse,
    Use,
    /// A definition that serves only if no other can be found: the copy of the runtime in an object.
    Spare,
    Weak,
    Common,
    Strong,
}

impl MentionKind {
    #[inline]
    pub fn of(kind: SymbolType) -> Self {
        match kind {
            elf::STT_OBJECT | elf::STT_TLS => Self::Variable,
            elf::STT_GNU_IFUNC => Self::IndirectFunction,
            _ => Self::Function,
        }
    }
}

impl<'a> Mention<'a> {
    pub const NO_GROUP: u32 = u32::MAX;

    pub fn new(name: &'a [u8], symbol: usize, strength: Strength) -> Self {
        Self {
            name,
            hash: hash_string(name),
            symbol: symbol as u32,
            group: Self::NO_GROUP,
            strength,
            visibility: elf::STV_DEFAULT,
            kind: MentionKind::Function,
            is_thread_local: false,
        }
    }
}

impl<'a> Interface<'a> {
    /// Adds the mention of a symbol, and gives its index. A definition of `NAME@@VERSION` is one of `NAME`.
    #[inline]
    pub fn mention(&mut self, mut name: &'a [u8], symbol: usize, strength: Strength) -> (u32, &mut Mention<'a>) {
        let index = self.mentions.len() as u32;
        if strength >= Strength::Spare
            && let Some(at) = memchr::memchr(b'@', name).filter(|&at| at > 0)
            && let Some(version @ [_, ..]) = name[at..].strip_prefix(b"@@")
        {
            self.versions.push((index, version));
            name = &name[..at];
        }
        self.mentions.push(Mention::new(name, symbol, strength));
        (index, &mut self.mentions[index as usize])
    }

    /// Adds a group whose signature is not one of the file's global names.
    pub fn add_group(&mut self, signature: &'a [u8]) {
        self.groups.push(Some(self.mentions.len() as u32));
        self.mentions.push(Mention::new(signature, 0, Strength::Signature));
    }

    pub fn default_version(&self, mention: u32) -> Option<&'a [u8]> {
        self.versions.binary_search_by_key(&mention, |it| it.0).ok().map(|found| self.versions[found].1)
    }
}
