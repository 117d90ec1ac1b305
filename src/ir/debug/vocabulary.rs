//! The part of DWARF that a frontend may use, under DWARF's own names less their prefixes.

use std::sync::LazyLock;

use bstr::ByteSlice;
use gimli::{DwAccess, DwAt, DwAte, DwCc, DwLang, DwOp, DwTag, DwVirtuality};
use rustc_hash::FxHashMap;

use crate::base::{Diagnostic, ErrorKind, Result};

/// What an attribute's value may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Flag,
    Number,
    /// A number that may go by its name after this prefix.
    Named(&'static str),
    Text,
    File,
    Entry,
    /// A number, an expression, or the variable that holds it.
    Computed,
}

pub const ATTRIBUTES: &[(DwAt, Class)] = &[
    (gimli::DW_AT_accessibility, Class::Named("DW_ACCESS_")),
    (gimli::DW_AT_alignment, Class::Number),
    (gimli::DW_AT_artificial, Class::Flag),
    (gimli::DW_AT_bit_size, Class::Number),
    (gimli::DW_AT_byte_size, Class::Number),
    (gimli::DW_AT_calling_convention, Class::Named("DW_CC_")),
    (gimli::DW_AT_comp_dir, Class::Text),
    (gimli::DW_AT_const_value, Class::Number),
    (gimli::DW_AT_containing_type, Class::Entry),
    (gimli::DW_AT_count, Class::Computed),
    (gimli::DW_AT_data_bit_offset, Class::Number),
    (gimli::DW_AT_data_location, Class::Computed),
    (gimli::DW_AT_data_member_location, Class::Computed),
    (gimli::DW_AT_decl_file, Class::File),
    (gimli::DW_AT_decl_line, Class::Number),
    (gimli::DW_AT_declaration, Class::Flag),
    (gimli::DW_AT_discr, Class::Entry),
    (gimli::DW_AT_discr_value, Class::Number),
    (gimli::DW_AT_encoding, Class::Named("DW_ATE_")),
    (gimli::DW_AT_enum_class, Class::Flag),
    (gimli::DW_AT_export_symbols, Class::Flag),
    (gimli::DW_AT_external, Class::Flag),
    (gimli::DW_AT_import, Class::Entry),
    (gimli::DW_AT_language, Class::Named("DW_LANG_")),
    (gimli::DW_AT_linkage_name, Class::Text),
    (gimli::DW_AT_lower_bound, Class::Computed),
    (gimli::DW_AT_main_subprogram, Class::Flag),
    (gimli::DW_AT_name, Class::Text),
    (gimli::DW_AT_noreturn, Class::Flag),
    (gimli::DW_AT_producer, Class::Text),
    (gimli::DW_AT_prototyped, Class::Flag),
    (gimli::DW_AT_specification, Class::Entry),
    (gimli::DW_AT_type, Class::Entry),
    (gimli::DW_AT_upper_bound, Class::Computed),
    (gimli::DW_AT_virtuality, Class::Named("DW_VIRTUALITY_")),
    (gimli::DW_AT_vtable_elem_location, Class::Computed),
    (gimli::DW_AT_GNU_vector, Class::Flag),
];

pub fn class(name: DwAt) -> Option<Class> {
    ATTRIBUTES.iter().find(|row| row.0 == name).map(|row| row.1)
}

/// Whether an entry may have this tag. The others describe machine code or other files, which is the backend's affair.
pub fn is_allowed(tag: DwTag) -> bool {
    const RESERVED: [DwTag; 9] = [
        gimli::DW_TAG_null,
        gimli::DW_TAG_call_site,
        gimli::DW_TAG_call_site_parameter,
        gimli::DW_TAG_dwarf_procedure,
        gimli::DW_TAG_imported_unit,
        gimli::DW_TAG_inlined_subroutine,
        gimli::DW_TAG_partial_unit,
        gimli::DW_TAG_skeleton_unit,
        gimli::DW_TAG_type_unit,
    ];
    tag < gimli::DW_TAG_lo_user && tag.static_string().is_some() && !RESERVED.contains(&tag)
}

/// The full name of the constant that has this prefix and number.
pub fn name(prefix: &str, number: u64) -> Option<&'static str> {
    let (byte, half) = (u8::try_from(number).ok(), u16::try_from(number).ok()?);
    match prefix {
        "DW_ACCESS_" => DwAccess(byte?).static_string(),
        "DW_AT_" => DwAt(half).static_string(),
        "DW_ATE_" => DwAte(byte?).static_string(),
        "DW_CC_" => DwCc(byte?).static_string(),
        "DW_LANG_" => DwLang(half).static_string(),
        "DW_OP_" => DwOp(byte?).static_string(),
        "DW_TAG_" => DwTag(half).static_string(),
        "DW_VIRTUALITY_" => DwVirtuality(byte?).static_string(),
        _ => None,
    }
}

/// The number of a constant such as `DW_TAG_member`.
pub fn number(full_name: &[u8]) -> Option<u64> {
    static NUMBERS: LazyLock<FxHashMap<&[u8], u64>> = LazyLock::new(|| {
        let prefixes = ["DW_ACCESS_", "DW_ATE_", "DW_CC_", "DW_LANG_", "DW_OP_", "DW_TAG_", "DW_VIRTUALITY_"];
        let standard = prefixes.into_iter().flat_map(|prefix| (0..256).map(move |number| (prefix, number)));
        let attributes = ATTRIBUTES.iter().map(|row| ("DW_AT_", row.0.0.into()));
        standard.chain(attributes).filter_map(|(prefix, it)| Some((name(prefix, it)?.as_bytes(), it))).collect()
    });
    NUMBERS.get(full_name).copied()
}

/// The number of a constant, from its name without `prefix`.
pub fn constant(prefix: &str, word: &[u8]) -> Result<u64> {
    number(&[prefix.as_bytes(), word].concat()).ok_or_else(|| {
        let message = format!("`{prefix}{}` is not one of DWARF's names that a frontend can use", word.as_bstr());
        Diagnostic::new(ErrorKind::Invalid, message)
    })
}

pub fn tag(word: &[u8]) -> Result<DwTag> {
    let tag = DwTag(constant("DW_TAG_", word)? as u16);
    let reserved = || {
        Diagnostic::new(ErrorKind::Invalid, format!("only the backend makes entries with the tag `{}`", word.as_bstr()))
    };
    is_allowed(tag).then_some(tag).ok_or_else(reserved)
}

pub fn attribute(word: &[u8]) -> Result<(DwAt, Class)> {
    let name = DwAt(constant("DW_AT_", word)? as u16);
    Ok((name, class(name).expect("only these attributes have numbers")))
}
