//! Descriptions of the frontend's own source, for a debugger.

use super::error::{Error, misuse, plain};
use super::{ModuleBuilder, Owner};
use crate::base::Result;
use crate::ir::debug::vocabulary::{self, Class};
use crate::ir::debug::{Attribute, Entry, EntryId};
use crate::ir::{DebugFile, Definition};

/// Describes a source file, a type, a function, a scope or a variable, as one of DWARF's entries.
///
/// The constructors cover what most languages need. [`new`](Self::new) and the methods for attributes reach the rest,
/// by DWARF's names without their prefixes, as in the IL. Nothing of it changes the output unless
/// [`Options::debug_info`](super::Options::debug_info) is set, except that a described [`Variable`](super::Variable)
/// stays in memory at `O0`.
///
/// ```
/// use elfsmith::{DebugEntry, DebugPlace, FunctionBuilder, Linkage, ModuleBuilder, Signature, Type};
///
/// let mut module = ModuleBuilder::new();
/// let unit = module.describe(DebugEntry::unit("shapes.toy"))?;
/// let int = module.describe(DebugEntry::base_type("int", "signed", 8).inside(unit))?;
/// let point = module.describe(DebugEntry::record("Point", 16).inside(unit))?;
/// module.describe(DebugEntry::member("x", int, 0).inside(point))?;
/// module.describe(DebugEntry::member("y", int, 8).inside(point))?;
/// let get_x = module.describe(DebugEntry::function("get_x").of_type(int).inside(unit))?;
/// let p = module.describe(DebugEntry::parameter("p", point).inside(get_x))?;
///
/// let mut code = FunctionBuilder::new(&Signature::new(&[Type::I64], Some(Type::I64)));
/// code.set_location("shapes.toy", 3, 1);
/// code.set_scope(get_x);
/// let address = code.param(0);
/// code.describe_variable(p, DebugPlace::value(address).load(0));
/// code.set_location("shapes.toy", 4, 5);
/// let x = code.load(Type::I64, address);
/// code.ret(Some(x));
/// module.define_function("shapes.get_x", Linkage::Export, code)?;
/// assert!(module.finish().to_il().contains(r#"structure_type { name "Point", byte_size 16 }"#));
/// # Ok::<(), elfsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DebugEntry {
    tag: String,
    parent: Option<DebugId>,
    attributes: Vec<(String, Given)>,
}

#[derive(Clone, Debug)]
enum Given {
    Flag,
    Number(i128),
    Text(String),
    Entry(DebugId),
    Expression(Vec<u8>),
}

/// An entry that a module has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DebugId {
    pub(super) owner: Owner,
    pub(super) id: EntryId,
}

impl DebugEntry {
    /// An entry with a tag such as `enumeration_type`, and no attributes.
    pub fn new(tag: &str) -> Self {
        Self { tag: tag.into(), parent: None, attributes: Vec::new() }
    }

    /// A source file, which all other entries are inside. `text("language", "C11")` makes a debugger use C's syntax.
    pub fn unit(file: &str) -> Self {
        Self::new("compile_unit").text("name", file)
    }

    /// A number of `size` bytes. The encoding is `signed`, `unsigned`, `float`, `boolean`, `unsigned_char` or `UTF`.
    pub fn base_type(name: &str, encoding: &str, size: u64) -> Self {
        Self::new("base_type").text("name", name).text("encoding", encoding).number("byte_size", size)
    }

    /// A pointer type.
    pub fn pointer(target: DebugId) -> Self {
        Self::new("pointer_type").of_type(target)
    }

    /// A record type of `size` bytes. Its [`member`](Self::member)s go inside it, in order.
    pub fn record(name: &str, size: u64) -> Self {
        Self::new("structure_type").text("name", name).number("byte_size", size)
    }

    /// A record's field, `offset` bytes from its start.
    pub fn member(name: &str, ty: DebugId, offset: u64) -> Self {
        Self::new("member").text("name", name).of_type(ty).number("data_member_location", offset)
    }

    /// An array type. Each [`dimension`](Self::dimension) goes inside it.
    pub fn array(element: DebugId) -> Self {
        Self::new("array_type").of_type(element)
    }

    /// One index of an array.
    pub fn dimension(count: u64) -> Self {
        Self::new("subrange_type").number("count", count)
    }

    /// A function, by its name in the source. Its type is its result's. Parameters, variables and blocks go inside it.
    pub fn function(name: &str) -> Self {
        Self::new("subprogram").text("name", name)
    }

    /// A scope inside a function or another block.
    pub fn block() -> Self {
        Self::new("lexical_block")
    }

    /// A function's parameter.
    pub fn parameter(name: &str, ty: DebugId) -> Self {
        Self::new("formal_parameter").text("name", name).of_type(ty)
    }

    /// A local or global variable.
    pub fn variable(name: &str, ty: DebugId) -> Self {
        Self::new("variable").text("name", name).of_type(ty)
    }

    /// Makes it the next child of `parent`.
    pub fn inside(self, parent: DebugId) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// Gives it a type.
    pub fn of_type(self, ty: DebugId) -> Self {
        self.entry("type", ty)
    }

    /// Says where the source declares it.
    pub fn declared_at(self, file: &str, line: u32) -> Self {
        self.text("decl_file", file).number("decl_line", line)
    }

    /// Adds an attribute that has no value, such as `external`.
    pub fn flag(self, attribute: &str) -> Self {
        self.with(attribute, Given::Flag)
    }

    /// Adds an attribute whose value is a number of up to 64 bits.
    pub fn number(self, attribute: &str, number: impl Into<i128>) -> Self {
        self.with(attribute, Given::Number(number.into()))
    }

    /// Adds an attribute whose value is text, a file's name, or the name of one of DWARF's constants.
    pub fn text(self, attribute: &str, text: &str) -> Self {
        self.with(attribute, Given::Text(text.into()))
    }

    /// Adds an attribute whose value is another entry.
    pub fn entry(self, attribute: &str, entry: DebugId) -> Self {
        self.with(attribute, Given::Entry(entry))
    }

    /// Adds an attribute whose value a debugger computes, from the bytes of a DWARF expression.
    pub fn expression(self, attribute: &str, bytes: &[u8]) -> Self {
        self.with(attribute, Given::Expression(bytes.into()))
    }

    fn with(mut self, attribute: &str, given: Given) -> Self {
        self.attributes.push((attribute.into(), given));
        self
    }
}

impl ModuleBuilder {
    /// Adds an entry to the module's debug information. [`DebugEntry`] has an example.
    pub fn describe(&mut self, entry: DebugEntry) -> std::result::Result<DebugId, Error> {
        let entry = self.checked_entry(entry).map_err(plain)?;
        Ok(DebugId { owner: self.owner, id: self.module.debug_entries.push(entry) })
    }

    /// Gives an entry an attribute that names a later one, as a `variant_part` names its `discr`.
    pub fn describe_reference(
        &mut self,
        from: DebugId,
        attribute: &str,
        to: DebugId,
    ) -> std::result::Result<(), Error> {
        let mut amend = || {
            let (from, (name, attribute)) = (self.own_entry(from)?, self.attribute(attribute, Given::Entry(to))?);
            let amended = self.module.debug_entries[from].clone().with(name, attribute);
            self.module.debug_entries.admit(&amended).map(|()| self.module.debug_entries[from] = amended)
        };
        amend().map_err(plain)
    }

    /// Says that data which the module has defined is a variable of the source.
    pub fn describe_data(&mut self, name: &str, variable: DebugId) -> std::result::Result<(), Error> {
        let variable = self.own_entry(variable).map_err(plain)?;
        let is_variable = self.module.debug_entries[variable].tag == gimli::DW_TAG_variable;
        match self.by_name.get(name).map(|&id| &mut self.module.symbols[id].definition) {
            Some(Definition::Data(data)) if is_variable => {
                data.debug_variables.push(variable);
                Ok(())
            }
            _ => Err(plain(misuse(format!("`{name}` must be data that is defined, and its entry a variable")))),
        }
    }

    fn checked_entry(&mut self, given: DebugEntry) -> Result<Entry> {
        let parent = given.parent.map(|parent| self.own_entry(parent)).transpose()?;
        let mut entry = Entry::new(vocabulary::tag(given.tag.as_bytes())?, parent);
        for (name, given) in given.attributes {
            entry.attributes.push(self.attribute(&name, given)?);
        }
        self.module.debug_entries.admit(&entry).map(|()| entry)
    }

    fn attribute(&mut self, spelling: &str, given: Given) -> Result<(gimli::DwAt, Attribute)> {
        let (name, class) = vocabulary::attribute(spelling.as_bytes())?;
        let attribute = match (class, given) {
            (Class::Flag, Given::Flag) => Some(Attribute::Flag),
            (Class::Text, Given::Text(text)) => Some(Attribute::Text(text.into())),
            (Class::File, Given::Text(text)) => Some(Attribute::File(DebugFile::new(self.files.insert_full(text).0))),
            (Class::Named(prefix), Given::Text(word)) => {
                Some(Attribute::Unsigned(vocabulary::constant(prefix, word.as_bytes())?))
            }
            (Class::Entry | Class::Computed, Given::Entry(entry)) => Some(Attribute::Entry(self.own_entry(entry)?)),
            (Class::Computed, Given::Expression(bytes)) => Some(Attribute::Expression(bytes)),
            (Class::Number | Class::Named(_) | Class::Computed, Given::Number(number)) => Attribute::number(number),
            _ => None,
        };
        Ok((name, attribute.ok_or_else(|| misuse(format!("the attribute `{spelling}` cannot have this value")))?))
    }

    fn own_entry(&self, entry: DebugId) -> Result<EntryId> {
        (entry.owner == self.owner).then_some(entry.id).ok_or_else(foreign_entry)
    }
}

pub(super) fn foreign_entry() -> crate::base::Diagnostic {
    misuse("a debug entry belongs to another module")
}
