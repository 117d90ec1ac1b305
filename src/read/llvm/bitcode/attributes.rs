//! Reads attributes and calling conventions, and hands each on by the name that the text has for it.

use rustc_hash::FxHashMap;

use super::codes::block;
use super::outline::Outline;
use super::stream::Fields;
use super::types::TypeTable;
use super::{damaged, unknown};
use crate::base::Result;
use crate::read::llvm::attributes::{Argument, Parameter, Traits};
use crate::read::llvm::syntax::{Convention, Passing};
use crate::read::llvm::types::Types;

/// In the order of their numbers, from 1.
const NAMES: &str = "align alwaysinline byval inlinehint inreg minsize naked nest noalias nobuiltin nocapture \
    noduplicate noimplicitfloat noinline nonlazybind noredzone noreturn nounwind optsize readnone readonly returned \
    returns_twice signext alignstack ssp sspreq sspstrong sret sanitize_address sanitize_thread sanitize_memory \
    uwtable zeroext builtin cold optnone inalloca nonnull jumptable dereferenceable dereferenceable_or_null convergent \
    safestack argmemonly swiftself swifterror norecurse inaccessiblememonly inaccessiblemem_or_argmemonly allocsize \
    writeonly speculatable strictfp sanitize_hwaddress nocf_check optforfuzzing shadowcallstack \
    speculative_load_hardening immarg willreturn nofree nosync sanitize_memtag preallocated nomerge \
    null_pointer_is_valid noundef byref mustprogress nocallback hot noprofile vscale_range swiftasync \
    nosanitize_coverage elementtype disable_sanitizer_instrumentation nosanitize_bounds allocalign allocptr allockind \
    presplitcoroutine fn_ret_thunk_extern skipprofile memory nofpclass optdebug writable \
    coro_only_destroy_when_complete dead_on_unwind range sanitize_numerical_stability initializes hybrid_patchable \
    sanitize_realtime sanitize_realtime_blocking coro_elide_safe noext nodivergencesource sanitize_type captures \
    dead_on_return sanitize_alloc_token nocreateundeforpoison";

/// What a group's subject is if it is the function. The result is 0, and the parameters follow.
const FUNCTION: u64 = u32::MAX as u64;

/// What a function, a call or a variable says of itself, its result and its parameters.
#[derive(Default)]
pub struct Attributes {
    pub traits: Traits,
    /// Those that are not direct, each with its subject.
    passings: Vec<(usize, Passing)>,
}

impl Attributes {
    /// Adds the result's passing, and then those of `count` parameters.
    #[inline]
    pub fn add_passings(&self, count: usize, list: &mut Vec<Passing>) {
        let start = list.len();
        list.resize(start + 1 + count, Passing::Direct);
        for &(subject, passing) in self.passings.iter().take_while(|&&(subject, _)| subject <= count) {
            list[start + subject] = passing;
        }
    }
}

#[derive(Clone, Copy)]
enum Group {
    Function(Traits),
    Parameter(usize, Passing),
}

/// A list that cannot be obeyed is an error only where something uses it.
pub struct AttributeLists(Vec<Result<Attributes>>);

impl AttributeLists {
    pub fn read(outline: &Outline, table: &TypeTable, types: &Types) -> Result<Self> {
        let (names, mut groups) = (Vec::from_iter(NAMES.split(' ')), FxHashMap::default());
        outline.for_each_in(block::ATTRIBUTE_GROUPS, |record| {
            let mut fields = Fields(&record.fields);
            groups.insert(fields.take()?, group(fields, &names, table, types));
            Ok(())
        })?;
        let list = |numbers: &[u64]| {
            let mut attributes = Attributes::default();
            for number in numbers {
                match groups.get(number).ok_or_else(|| damaged("a group of attributes is missing"))?.clone()? {
                    Group::Function(traits) => attributes.traits |= traits,
                    Group::Parameter(_, Passing::Direct) => {}
                    Group::Parameter(subject, passing) => attributes.passings.push((subject, passing)),
                }
            }
            attributes.passings.sort_by_key(|&(subject, _)| subject);
            attributes.passings.dedup_by_key(|&mut (subject, _)| subject);
            Ok(attributes)
        };
        let mut lists = vec![list(&[])];
        outline.for_each_in(block::ATTRIBUTE_LISTS, |record| {
            lists.push(list(&record.fields));
            Ok(())
        })?;
        Ok(Self(lists))
    }

    #[inline]
    pub fn get(&self, number: u64) -> Result<&Attributes> {
        let list = self.0.get(number as usize).ok_or_else(|| damaged("a list of attributes is missing"))?;
        list.as_ref().map_err(Clone::clone)
    }
}

fn group(mut fields: Fields, names: &[&str], table: &TypeTable, types: &Types) -> Result<Group> {
    let (subject, mut traits, mut parameter) = (fields.take()?, Traits::default(), Parameter::default());
    let mut add = |name: &[u8], argument: Argument| match subject {
        FUNCTION => traits.add(name, argument),
        _ => parameter.add(name, argument, types),
    };
    while !fields.is_empty() {
        let shape = fields.take()?;
        if let 3 | 4 = shape {
            let name = string(&mut fields)?;
            let value = (shape == 4).then(|| string(&mut fields)).transpose()?;
            add(&name, value.as_deref().map_or(Argument::None, Argument::Text))?;
            continue;
        }
        let number = fields.take()?;
        let name = names.get((number as usize).wrapping_sub(1)).ok_or_else(|| unknown("the attribute", number))?;
        let argument = match shape {
            0 | 5 => Argument::None,
            1 => Argument::Number(fields.take()?),
            6 => Argument::Type(table.get(fields.take()?)?),
            7 | 8 => {
                let (count, width) = (if shape == 8 { fields.take()? } else { 1 }, fields.take()?);
                (0..count).try_for_each(|_| fields.skip_range(width)).map(|()| Argument::None)?
            }
            _ => return Err(unknown("the kind of attribute", shape)),
        };
        add(name.as_bytes(), argument)?;
    }
    Ok(if subject == FUNCTION {
        Group::Function(traits)
    } else {
        Group::Parameter(subject as usize, parameter.passing()?)
    })
}

/// Reads characters up to a zero.
fn string(fields: &mut Fields) -> Result<Vec<u8>> {
    let length = fields.0.iter().take_while(|&&field| field != 0).count();
    Ok(fields.take_many(length as u64 + 1)?[..length].iter().map(|&field| field as u8).collect())
}

#[inline]
pub fn convention(number: u64) -> Result<Convention> {
    let name = match number {
        0 => return Ok(Convention::C),
        8 => "fastcc",
        9 => "coldcc",
        10 => "ghccc",
        13 => "anyregcc",
        14 => "preserve_mostcc",
        15 => "preserve_allcc",
        16 => "swiftcc",
        17 => "cxx_fast_tlscc",
        18 => "tailcc",
        20 => "swifttailcc",
        21 => "preserve_nonecc",
        78 => "x86_64_sysvcc",
        79 => "win64cc",
        80 => "x86_vectorcallcc",
        83 => "x86_intrcc",
        92 => "x86_regcallcc",
        _ => &format!("cc{number}"),
    };
    Convention::named(name.as_bytes())
}
