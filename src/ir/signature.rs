//! What crosses a call, and what is said of a call or a function beyond that.

use std::hash::BuildHasher;
use std::ops::{BitAnd, BitOr, BitOrAssign};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::op::spelled;
use super::{AbiType, Type};
use crate::base::{IndexVec, define_index};

define_index!(
    /// One of a function's call signatures.
    SignatureId,
    "signature"
);

/// A function's signature, or a call's view of it. The two need not agree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// For a call, the variable arguments too.
    pub params: SmallVec<[AbiType; 4]>,
    /// One aggregate, or scalars that [`Signature::can_give`].
    pub results: SmallVec<[AbiType; 2]>,
    /// How many of `params` come before the `...`, if there is one.
    pub variadic_after: Option<u32>,
    pub attributes: Attributes,
    /// A bit for each of the first parameters. While the function runs, what is written through such a pointer, or
    /// through another while it is used, is reached only through pointers that are derived from it.
    pub no_alias: u32,
    /// How many operands of a call follow its arguments. Each is the address of a slot that holds a collector's roots.
    pub roots: u32,
}

spelled! {
    /// A demand or a promise that stands on a call, on a function, or on either.
    Attribute {
        /// The callee takes its arguments off the stack, so a tail call may pass more than its caller got.
        TailConvention = "tailcc",
        NoInline = "noinline",
        /// Inlined at every level, wherever that is possible.
        AlwaysInline = "alwaysinline",
        /// Worth inlining at a larger size than usual.
        InlineHint = "inlinehint",
        /// Rarely runs.
        Cold = "cold",
        /// The call keeps its caller's frame. On a function, that holds for all of its ordinary calls.
        NoTail = "notail",
        /// The callee is the C library's function of its name, even where a later link could supply another.
        Builtin = "builtin",
        /// The callee's name means nothing, even if it is `memcpy`.
        NoBuiltin = "nobuiltin",
        /// The call may return again later, as `setjmp` does.
        ReturnsTwice = "returns_twice",
        /// A tail call passes on the variable arguments of its caller.
        Forward = "forward",
        /// `rbp` links the frame to its caller's.
        FramePointer = "frame_pointer",
        /// A canary lies between the frame's memory and the return address.
        StackProtector = "stack_protector",
        NoReturn = "noreturn",
        NoUnwind = "nounwind",
        /// Writes no memory that its caller can see.
        NoWrite = "nowrite",
        /// Reads no memory that its caller can change.
        NoRead = "noread",
        /// Touches only memory that its arguments point into.
        ArgumentMemory = "argmem",
    }
}

impl Attribute {
    pub const fn suits_call(self) -> bool {
        !matches!(self, Self::FramePointer | Self::StackProtector)
    }

    pub const fn suits_function(self) -> bool {
        !matches!(self, Self::Builtin | Self::NoBuiltin | Self::ReturnsTwice | Self::Forward)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(u32);

impl Attributes {
    pub const NONE: Self = Self(0);

    pub const fn of(attribute: Attribute) -> Self {
        Self(1 << attribute as u32)
    }

    #[inline]
    pub const fn has(self, attribute: Attribute) -> bool {
        self.0 & Self::of(attribute).0 != 0
    }

    pub fn set(&mut self, attribute: Attribute, holds: bool) {
        self.0 = self.0 & !Self::of(attribute).0 | u32::from(holds) << attribute as u32;
    }

    pub fn iter(self) -> impl Iterator<Item = Attribute> {
        Attribute::ALL.iter().copied().filter(move |&attribute| self.has(attribute))
    }
}

impl FromIterator<Attribute> for Attributes {
    fn from_iter<I: IntoIterator<Item = Attribute>>(attributes: I) -> Self {
        attributes.into_iter().map(Self::of).fold(Self::NONE, BitOr::bitor)
    }
}

impl BitOr for Attributes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Attributes {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Attributes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Signature {
    #[inline]
    pub fn has(&self, attribute: Attribute) -> bool {
        self.attributes.has(attribute)
    }

    /// Whether there are registers for results of these types: at most three integers and two floats.
    pub fn can_give(types: impl IntoIterator<Item = Type>) -> bool {
        let mut left = [3, 2];
        types.into_iter().for_each(|ty| left[usize::from(!ty.is_integer())] -= 1);
        left.iter().all(|&count| count >= 0)
    }

    /// Whether both ends put every value in the same place.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (&self.params, &self.results, self.variadic_after) == (&other.params, &other.results, other.variadic_after)
            && self.has(Attribute::TailConvention) == other.has(Attribute::TailConvention)
    }

    /// Why a function of this signature cannot make that tail call, on any machine.
    pub fn tail_call_obstacle(&self, call: &Self) -> Option<&'static str> {
        let convention = Attribute::TailConvention;
        Some(match () {
            _ if self.results != call.results => "a tail call must give what its function gives",
            _ if self.has(convention) != call.has(convention) => {
                "a tail call and its function must both be `tailcc`, or neither"
            }
            _ if call.roots > 0 => "a tail call leaves no frame to keep roots in",
            _ if call.has(Attribute::ReturnsTwice) => "a tail call leaves no frame to return to twice",
            _ if call.has(Attribute::NoTail) => "a tail call cannot be `notail`",
            _ if !call.has(Attribute::Forward) => return None,
            _ if self.variadic_after.is_none() => "a function without `...` has nothing to forward",
            _ if self.agrees_with(call) => return None,
            _ => "a tail call that forwards `...` must have the parameters of its function",
        })
    }

    pub fn is_no_alias(&self, param: usize) -> bool {
        self.no_alias.unbounded_shr(param as u32) & 1 != 0
    }

    /// The promise is forgotten for a parameter that has no bit.
    pub fn set_no_alias(&mut self, param: usize) {
        self.no_alias |= 1u32.unbounded_shl(param as u32);
    }

    /// The types of a call's listed operands: its arguments, and then its roots.
    pub fn operand_types(&self) -> impl Iterator<Item = Type> {
        self.params.iter().map(|ty| ty.ty()).chain((0..self.roots).map(|_| Type::I64))
    }
}

/// The distinct signatures of a function's calls.
#[derive(Clone, Debug, Default)]
pub(super) struct Signatures {
    pub all: IndexVec<SignatureId, Signature>,
    /// The first so many of them. Most functions have few enough to search.
    pub hashed: HashTable<SignatureId>,
}

impl Signatures {
    const MOST_SEARCHED: usize = 8;

    #[inline]
    pub fn intern(&mut self, signature: Signature) -> SignatureId {
        let is_same = |&id: &SignatureId| self.all[id] == signature;
        let found = if self.all.len() <= Self::MOST_SEARCHED {
            self.all.indices().find(is_same)
        } else {
            let hash = |&id: &SignatureId| FxBuildHasher.hash_one(&self.all[id]);
            for id in (self.hashed.len()..self.all.len()).map(SignatureId::new) {
                self.hashed.insert_unique(hash(&id), id, hash);
            }
            self.hashed.find(FxBuildHasher.hash_one(&signature), is_same).copied()
        };
        found.unwrap_or_else(|| self.all.push(signature))
    }
}

/// Whether a function of this name is one of those that may return a second time.
pub fn returns_twice(name: &[u8]) -> bool {
    let bare = &name[name.iter().take_while(|&&byte| byte == b'_').count()..];
    name.ends_with(b"setjmp") || matches!(bare, b"vfork" | b"getcontext" | b"savectx" | b"swapcontext")
}
