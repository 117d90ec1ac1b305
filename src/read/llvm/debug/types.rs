//! The entries of types, and of their members, ranges, enumerators and parameters.

use super::entries::{Translator, UNLISTED};
use super::node::{Item, Key, Kind, Node, flag};
use crate::ir::debug::{Attribute, Entry, EntryId, MOST_DEPTH};

impl Translator<'_> {
    pub(super) fn fill_type(&mut self, id: EntryId, node: &Node) {
        let (tag, bits) = (self.entries[id].tag, node.number(Key::Size));
        self.refer(id, gimli::DW_AT_type, node.node(Key::BaseType).or(node.node(Key::Type)));
        self.set_number(id, gimli::DW_AT_alignment, node.number(Key::Align) / 8);
        match node.kind {
            Kind::BasicType if tag == gimli::DW_TAG_base_type => {
                self.set_number(id, gimli::DW_AT_encoding, node.number(Key::Encoding));
                self.set(id, gimli::DW_AT_byte_size, Attribute::Unsigned(bits.div_ceil(8)));
            }
            Kind::DerivedType => match tag {
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance => self.fill_member(id, node),
                gimli::DW_TAG_ptr_to_member_type => {
                    self.refer(id, gimli::DW_AT_containing_type, node.node(Key::ExtraData))
                }
                _ => {}
            },
            Kind::CompositeType if tag == gimli::DW_TAG_variant_part => self.add_variants(id, node),
            Kind::CompositeType => self.fill_composite(id, node),
            Kind::SubroutineType => {
                self.set_flag(id, gimli::DW_AT_prototyped, true);
                self.add_signature(id, node, true);
            }
            Kind::Subrange => {
                let bounds = [Key::Count, Key::LowerBound, Key::UpperBound];
                for (key, name) in
                    bounds.into_iter().zip([gimli::DW_AT_count, gimli::DW_AT_lower_bound, gimli::DW_AT_upper_bound])
                {
                    match *node.get(key) {
                        // The count of an array without one.
                        Item::Number(-1) if key == Key::Count => {}
                        Item::Node(variable) => self.refer(id, name, Some(variable)),
                        ref number => self.set_constant(id, name, number),
                    }
                }
            }
            Kind::Enumerator | Kind::TemplateValue => {
                self.set_constant(id, gimli::DW_AT_const_value, node.get(Key::Value))
            }
            _ => {}
        }
    }

    fn fill_composite(&mut self, id: EntryId, node: &Node) {
        let is_declaration = node.has(flag::FORWARD_DECLARATION);
        let is_array = self.entries[id].tag == gimli::DW_TAG_array_type;
        if !(is_array && !node.has(flag::VECTOR)
            || is_declaration && self.entries[id].tag != gimli::DW_TAG_enumeration_type)
        {
            self.set(id, gimli::DW_AT_byte_size, Attribute::Unsigned(node.number(Key::Size) / 8));
        }
        self.set_flag(id, gimli::DW_AT_declaration, is_declaration);
        self.set_flag(id, gimli::DW_AT_GNU_vector, node.has(flag::VECTOR));
        self.set_flag(id, gimli::DW_AT_enum_class, node.has(flag::ENUM_CLASS));
        self.set_flag(id, gimli::DW_AT_export_symbols, node.has(flag::EXPORT_SYMBOLS));
        let conventions = [
            (flag::PASS_BY_VALUE, gimli::DW_CC_pass_by_value),
            (flag::PASS_BY_REFERENCE, gimli::DW_CC_pass_by_reference),
        ];
        if let Some((_, convention)) = conventions.into_iter().find(|&(flag, _)| node.has(flag)) {
            self.set_number(id, gimli::DW_AT_calling_convention, convention.0.into());
        }
        self.refer(id, gimli::DW_AT_containing_type, node.node(Key::VtableHolder));
        self.add_children(id, node, Key::Elements);
        self.add_children(id, node, Key::TemplateParams);
    }

    fn fill_member(&mut self, id: EntryId, node: &Node) {
        let offset = node.number(Key::Offset);
        if node.has(flag::STATIC_MEMBER) {
            self.set_flag(id, gimli::DW_AT_external, true);
            self.set_flag(id, gimli::DW_AT_declaration, true);
            self.set_constant(id, gimli::DW_AT_const_value, node.get(Key::ExtraData));
        } else if node.has(flag::BIT_FIELD) {
            self.set(id, gimli::DW_AT_bit_size, Attribute::Unsigned(node.number(Key::Size)));
            self.set(id, gimli::DW_AT_data_bit_offset, Attribute::Unsigned(offset));
        } else if node.has(flag::VIRTUAL) {
            // The object's table has the distance to a virtual base, `offset` bytes before its start.
            let (before, after) =
                ([gimli::DW_OP_dup, gimli::DW_OP_deref], [gimli::DW_OP_minus, gimli::DW_OP_deref, gimli::DW_OP_plus]);
            let location = [&before.map(|op| op.0)[..], &constant(offset), &after.map(|op| op.0)].concat();
            self.set(id, gimli::DW_AT_data_member_location, Attribute::Expression(location));
            self.set_number(id, gimli::DW_AT_virtuality, gimli::DW_VIRTUALITY_virtual.0.into());
        } else {
            self.set(id, gimli::DW_AT_data_member_location, Attribute::Unsigned(offset / 8));
        }
    }

    /// Nodes without a scope are shared between lists, but an entry has one parent.
    pub(super) fn add_children(&mut self, parent: EntryId, node: &Node, key: Key) {
        for (child, rank) in self.list(node, key).into_iter().flatten().zip(0..) {
            let Some(listed) = Node::read(self.metadata, child) else { continue };
            let entry = match listed.kind {
                Kind::Subrange | Kind::Enumerator | Kind::TemplateType | Kind::TemplateValue => self.add(listed),
                Kind::DerivedType | Kind::CompositeType | Kind::Subprogram => self.entry(child),
                _ => None,
            };
            if let Some(entry) = entry {
                let rank = if key == Key::Elements { rank } else { UNLISTED };
                (self.entries[entry].parent, self.entries[entry].rank) = (Some(parent), rank);
            }
        }
    }

    /// Each member goes into a variant of its own, with the discriminant's value for it.
    fn add_variants(&mut self, id: EntryId, node: &Node) {
        let discriminant =
            node.node(Key::Discriminator).and_then(|it| Some((Node::read(self.metadata, it)?, self.entry(it)?)));
        let mut mask = None;
        if let Some((member, entry)) = discriminant.filter(|(member, _)| member.kind == Kind::DerivedType) {
            (self.entries[entry].parent, self.entries[entry].rank) = (Some(id), 0);
            self.set(id, gimli::DW_AT_discr, Attribute::Entry(entry));
            mask = self.is_unsigned(&member).then(|| u64::MAX >> (64 - member.number(Key::Size).clamp(1, 64)));
        }
        for (child, rank) in self.list(node, Key::Elements).into_iter().flatten().zip(1..) {
            let Some(member) = Node::read(self.metadata, child).filter(|it| it.kind == Kind::DerivedType) else {
                continue;
            };
            let variant = self.entries.push(Entry { rank, ..Entry::new(gimli::DW_TAG_variant, Some(id)) });
            match (member.get(Key::ExtraData), mask) {
                (&Item::Number(value), Some(mask)) => {
                    self.set(variant, gimli::DW_AT_discr_value, Attribute::Unsigned(value as u64 & mask))
                }
                (&Item::Number(value), None) => {
                    self.set(variant, gimli::DW_AT_discr_value, Attribute::Signed(value as i64))
                }
                _ => {}
            }
            self.entry(child).into_iter().for_each(|entry| self.entries[entry].parent = Some(variant));
        }
    }

    fn is_unsigned(&mut self, member: &Node) -> bool {
        let mut base = |node: &Node| Node::read(self.metadata, node.node(Key::BaseType)?);
        let basic = std::iter::successors(base(member), base).take(MOST_DEPTH as usize).last();
        let signed = [gimli::DW_ATE_signed, gimli::DW_ATE_signed_char].map(|encoding| u64::from(encoding.0));
        basic.is_none_or(|basic| !signed.contains(&basic.number(Key::Encoding)))
    }

    /// Adds the result of a subroutine's type. A definition has its variables in place of the parameters.
    pub(super) fn add_signature(&mut self, id: EntryId, ty: &Node, has_parameters: bool) {
        let types = self.list(ty, Key::Types);
        self.refer(id, gimli::DW_AT_type, types.first().copied().flatten());
        for (&ty, rank) in types.iter().skip(1).zip(1..) {
            let Some(ty) = ty else {
                self.entries
                    .push(Entry { rank: UNLISTED - 1, ..Entry::new(gimli::DW_TAG_unspecified_parameters, Some(id)) });
                break;
            };
            if has_parameters {
                let parameter =
                    self.entries.push(Entry { rank, ..Entry::new(gimli::DW_TAG_formal_parameter, Some(id)) });
                self.refer(parameter, gimli::DW_AT_type, Some(ty));
                // Only `this` is, and it comes first.
                let is_artificial =
                    rank == 1 && Node::read(self.metadata, ty).is_some_and(|ty| ty.has(flag::ARTIFICIAL));
                self.set_flag(parameter, gimli::DW_AT_artificial, is_artificial);
            }
        }
    }

    fn set_constant(&mut self, id: EntryId, name: gimli::DwAt, item: &Item) {
        let Item::Number(number) = *item else { return };
        Attribute::number(number).into_iter().for_each(|constant| self.set(id, name, constant));
    }
}

/// The operation that pushes a number.
pub fn constant(number: u64) -> Vec<u8> {
    [&[gimli::DW_OP_constu.0], gimli::leb128::write::Leb128::unsigned(number).bytes()].concat()
}
