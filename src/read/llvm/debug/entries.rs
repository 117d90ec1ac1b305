//! Makes entries of the nodes for units, namespaces, functions and variables, and of all that they refer to.

use gimli::{DwAt, DwTag};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::node::{Item, Key, Kind, Node, flag};
use crate::ir::debug::{Attribute, Entries, Entry, EntryId, MOST_DEPTH, vocabulary};
use crate::ir::{DebugFile, Definition, Symbol};
use crate::read::llvm::metadata::{Metadata, NodeId};

/// Siblings come by rank: parameters by their numbers, then `...`, and then whatever has no place in a list.
pub(super) const UNLISTED: u32 = u32::MAX;

pub struct Translator<'a> {
    pub(super) metadata: &'a mut dyn Metadata,
    /// The nodes of the module's files.
    files: &'a mut IndexSet<DebugFile, FxBuildHasher>,
    pub(super) entries: Entries,
    /// A namespace has an entry in each unit that uses it. Anything else is in the first.
    known: FxHashMap<(NodeId, Option<EntryId>), Option<EntryId>>,
    /// Entries that are still empty, with their units. Types refer to each other too deeply for recursion.
    pending: Vec<(EntryId, Node, Option<EntryId>)>,
    unit: Option<EntryId>,
}

/// Functions come first, since they name their units.
pub fn translate(
    symbols: &mut [Symbol],
    metadata: &mut dyn Metadata,
    files: &mut IndexSet<DebugFile, FxBuildHasher>,
) -> Entries {
    let (entries, known, pending) = Default::default();
    let mut translator = Translator { metadata, files, entries, known, pending, unit: None };
    let (functions, rest): (Vec<_>, Vec<_>) = symbols.iter_mut().partition(|symbol| symbol.function().is_some());
    functions.into_iter().chain(rest).for_each(|symbol| translator.translate(&mut symbol.definition));
    translator.finish()
}

impl Translator<'_> {
    /// Gives a definition's debug information the numbers of the entries and files that its nodes become.
    fn translate(&mut self, definition: &mut Definition) {
        let node = |id: EntryId| NodeId(id.index() as u32);
        match definition {
            Definition::Function(function) => {
                let Some(debug) = &mut function.debug else { return };
                debug.renumber(|id| self.entry(node(id)).expect("the node was read before"), |file| file);
                debug.renumber(|id| id, |file| DebugFile::new(self.files.insert_full(file).0));
            }
            Definition::Data(data) => {
                data.debug_variables.retain_mut(|id| self.global(node(*id), true).map(|entry| *id = entry).is_some())
            }
            _ => {}
        }
        while let Some((id, node, unit)) = self.pending.pop() {
            self.unit = unit.or(self.unit);
            self.fill(id, &node);
        }
    }

    /// What would nest too deeply, or inside itself, moves to a unit.
    fn finish(mut self) -> Entries {
        for id in self.entries.indices() {
            if self.entries.ancestors(id).nth(MOST_DEPTH as usize).is_some() {
                self.entries[id].parent = Some(self.unit());
            }
        }
        self.entries
    }

    pub(super) fn entry(&mut self, id: NodeId) -> Option<EntryId> {
        if let Some(&entry) = self.known.get(&(id, None)).or_else(|| self.known.get(&(id, self.unit))) {
            return entry;
        }
        let node = Node::read(self.metadata, id);
        let key = (id, node.as_ref().filter(|node| node.kind == Kind::Namespace).map(|_| self.unit()));
        let entry = node.and_then(|node| self.add(node));
        *self.known.entry(key).or_insert(entry)
    }

    /// A new entry, which is filled later.
    pub(super) fn add(&mut self, node: Node) -> Option<EntryId> {
        let own = DwTag(node.number(Key::Tag) as u16);
        let tag = match node.kind {
            Kind::CompileUnit => gimli::DW_TAG_compile_unit,
            Kind::Namespace => gimli::DW_TAG_namespace,
            Kind::Subprogram => gimli::DW_TAG_subprogram,
            Kind::LexicalBlock => gimli::DW_TAG_lexical_block,
            Kind::LocalVariable if node.number(Key::Arg) > 0 => gimli::DW_TAG_formal_parameter,
            Kind::LocalVariable | Kind::GlobalVariable => gimli::DW_TAG_variable,
            Kind::SubroutineType => gimli::DW_TAG_subroutine_type,
            Kind::Subrange => gimli::DW_TAG_subrange_type,
            Kind::Enumerator => gimli::DW_TAG_enumerator,
            Kind::TemplateType => gimli::DW_TAG_template_type_parameter,
            Kind::BasicType if own == gimli::DW_TAG_null => gimli::DW_TAG_base_type,
            Kind::TemplateValue if own == gimli::DW_TAG_null => gimli::DW_TAG_template_value_parameter,
            // This version of DWARF has a static member as a member.
            Kind::DerivedType if own == gimli::DW_TAG_variable => gimli::DW_TAG_member,
            Kind::BasicType | Kind::DerivedType | Kind::CompositeType | Kind::TemplateValue | Kind::ImportedEntity
                if vocabulary::is_allowed(own)
                    && !Entry::new(own, None).is_scope()
                    && own != gimli::DW_TAG_compile_unit =>
            {
                own
            }
            _ => return None,
        };
        let id = self.entries.push(Entry { rank: UNLISTED, ..Entry::new(tag, None) });
        if node.kind == Kind::CompileUnit {
            self.unit = Some(id);
        } else if let Some(unit) = node.node(Key::Unit).filter(|&unit| self.kind(unit) == Some(Kind::CompileUnit)) {
            self.unit = self.entry(unit);
        }
        self.pending.push((id, node, self.unit));
        Some(id)
    }

    fn kind(&mut self, id: NodeId) -> Option<Kind> {
        match self.known.get(&(id, None)) {
            Some(&Some(entry)) if self.entries[entry].tag == gimli::DW_TAG_compile_unit => Some(Kind::CompileUnit),
            _ => Node::read(self.metadata, id).map(|node| node.kind),
        }
    }

    fn unit(&mut self) -> EntryId {
        *self.unit.get_or_insert_with(|| self.entries.push(Entry::new(gimli::DW_TAG_compile_unit, None)))
    }

    /// The variable of a `DIGlobalVariableExpression`. Data is only that variable if it is all of it, as it is.
    fn global(&mut self, id: NodeId, is_data: bool) -> Option<EntryId> {
        let node = Node::read(self.metadata, id)?;
        let expression = node.node(Key::Expr).and_then(|id| Node::read(self.metadata, id));
        let variable = node.node(Key::Var).filter(|&id| self.kind(id) == Some(Kind::GlobalVariable))?;
        let variable = self.entry(variable)?;
        let [constant, value] = [gimli::DW_OP_constu, gimli::DW_OP_stack_value].map(|op| u64::from(op.0));
        match expression.map(|it| it.operations()).unwrap_or_default()[..] {
            [] => return Some(variable),
            [first, number, last] if [first, last] == [constant, value] && !is_data => {
                self.set(variable, gimli::DW_AT_const_value, Attribute::Unsigned(number));
            }
            _ => {}
        }
        None
    }

    fn fill(&mut self, id: EntryId, node: &Node) {
        let specification = node.node(Key::Declaration).and_then(|declaration| self.entry(declaration));
        if node.kind != Kind::CompileUnit && self.entries[id].parent.is_none() {
            let parent = node.node(Key::Scope).filter(|_| specification.is_none()).and_then(|it| self.scope(it));
            self.entries[id].parent = Some(parent.unwrap_or_else(|| self.unit()));
        }
        self.set_text(id, gimli::DW_AT_linkage_name, node.text(Key::LinkageName));
        if let Some(declaration) = specification {
            self.set(id, gimli::DW_AT_specification, Attribute::Entry(declaration));
        } else {
            self.set_text(id, gimli::DW_AT_name, node.text(Key::Name));
            self.set_access(id, node);
        }
        if let Some(file) =
            node.node(Key::File).filter(|_| node.number(Key::Line) > 0 && node.kind != Kind::LexicalBlock)
        {
            let file = DebugFile::new(self.files.insert_full(DebugFile::new(file.0 as usize)).0);
            self.set(id, gimli::DW_AT_decl_file, Attribute::File(file));
            self.set_number(id, gimli::DW_AT_decl_line, node.number(Key::Line));
        }
        self.set_flag(id, gimli::DW_AT_artificial, node.has(flag::ARTIFICIAL));
        match node.kind {
            Kind::CompileUnit => self.fill_unit(id, node),
            Kind::Namespace => self.set_flag(id, gimli::DW_AT_export_symbols, node.number(Key::ExportSymbols) != 0),
            Kind::Subprogram => self.fill_subprogram(id, node),
            Kind::ImportedEntity => self.refer(id, gimli::DW_AT_import, node.node(Key::Entity)),
            Kind::LocalVariable => {
                self.entries[id].rank = Some(node.number(Key::Arg) as u32).filter(|&arg| arg > 0).unwrap_or(UNLISTED);
                self.refer(id, gimli::DW_AT_type, node.node(Key::Type));
            }
            Kind::GlobalVariable => {
                self.refer(id, gimli::DW_AT_type, node.node(Key::Type));
                self.set_flag(id, gimli::DW_AT_external, node.number(Key::IsLocal) == 0);
                self.set_flag(id, gimli::DW_AT_declaration, node.number(Key::IsDefinition) == 0);
            }
            _ => self.fill_type(id, node),
        }
    }

    /// `None` for a file.
    fn scope(&mut self, mut id: NodeId) -> Option<EntryId> {
        for _ in 0..MOST_DEPTH {
            if let Some(entry) = self.entry(id) {
                return Some(entry);
            }
            id = Node::read(self.metadata, id)?.node(Key::Scope)?;
        }
        None
    }

    fn fill_unit(&mut self, id: EntryId, node: &Node) {
        self.set_text(id, gimli::DW_AT_producer, node.text(Key::Producer));
        self.set_number(id, gimli::DW_AT_language, node.number(Key::Language));
        if let Some(file) = node.node(Key::File).and_then(|file| Node::read(self.metadata, file)) {
            self.set_text(id, gimli::DW_AT_name, file.text(Key::Filename));
            self.set_text(id, gimli::DW_AT_comp_dir, file.text(Key::Directory));
        }
        for global in self.list(node, Key::Globals).into_iter().flatten() {
            self.global(global, false);
        }
        for key in [Key::Enums, Key::RetainedTypes, Key::Imports] {
            self.list(node, key).into_iter().flatten().for_each(|listed| _ = self.entry(listed));
        }
    }

    fn fill_subprogram(&mut self, id: EntryId, node: &Node) {
        let flags = node.number(Key::SpFlags);
        let is_definition = flags & flag::DEFINITION != 0 || node.number(Key::IsDefinition) != 0;
        if let Some(ty) = node.node(Key::Type).and_then(|ty| Node::read(self.metadata, ty)) {
            self.add_signature(id, &ty, !is_definition);
        }
        self.set_flag(id, gimli::DW_AT_declaration, !is_definition);
        self.set_flag(id, gimli::DW_AT_external, flags & flag::LOCAL_TO_UNIT == 0 && node.number(Key::IsLocal) == 0);
        self.set_flag(id, gimli::DW_AT_prototyped, node.has(flag::PROTOTYPED));
        self.set_flag(id, gimli::DW_AT_noreturn, node.has(flag::NO_RETURN));
        self.set_flag(id, gimli::DW_AT_main_subprogram, flags & flag::MAIN != 0);
        if flags & flag::VIRTUALITY != 0 {
            self.set_number(id, gimli::DW_AT_virtuality, flags & flag::VIRTUALITY);
            let index = super::types::constant(node.number(Key::VirtualIndex));
            self.set(id, gimli::DW_AT_vtable_elem_location, Attribute::Expression(index));
            self.refer(id, gimli::DW_AT_containing_type, node.node(Key::ContainingType));
        }
        self.add_children(id, node, Key::TemplateParams);
        self.list(node, Key::RetainedNodes).into_iter().flatten().for_each(|retained| _ = self.entry(retained));
    }

    fn set_access(&mut self, id: EntryId, node: &Node) {
        // LLVM counts from private, and DWARF from public.
        let access = node.number(Key::Flags) & flag::ACCESS;
        self.set_number(id, gimli::DW_AT_accessibility, if access == 0 { 0 } else { 4 - access });
    }

    /// The operands of the tuple in a field.
    pub(super) fn list(&mut self, node: &Node, key: Key) -> Vec<Option<NodeId>> {
        let tuple = node.node(key).and_then(|tuple| Node::read(self.metadata, tuple));
        tuple.map(|tuple| tuple.operands().map(Item::node).collect()).unwrap_or_default()
    }

    pub(super) fn set(&mut self, id: EntryId, name: DwAt, attribute: Attribute) {
        if self.entries[id].get(name).is_none() {
            self.entries[id].attributes.push((name, attribute));
        }
    }

    pub(super) fn set_flag(&mut self, id: EntryId, name: DwAt, is_set: bool) {
        is_set.then(|| self.set(id, name, Attribute::Flag));
    }

    /// Zero says nothing.
    pub(super) fn set_number(&mut self, id: EntryId, name: DwAt, number: u64) {
        (number != 0).then(|| self.set(id, name, Attribute::Unsigned(number)));
    }

    fn set_text(&mut self, id: EntryId, name: DwAt, text: &[u8]) {
        (!text.is_empty()).then(|| self.set(id, name, Attribute::Text(text.into())));
    }

    pub(super) fn refer(&mut self, id: EntryId, name: DwAt, node: Option<NodeId>) {
        if let Some(target) = node.and_then(|node| self.entry(node)) {
            self.set(id, name, Attribute::Entry(target));
        }
    }
}
