//! Gathers definitions into a module. A call that fails changes nothing.

use std::fmt;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::data::{Data, Item};
use super::error::{Error, Location, misuse, plain};
use super::function::{Finished, FunctionBuilder};
use super::module::{Module, Origin};
use super::{Aggregate, Owner, Type};
use crate::base::{self, Position};
use crate::ir::{
    self, Binding, DataItem, DebugFile, Definition, Field, LineMark, Section, Shape, Symbol, SymbolId, limits,
};

/// Who can name a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Linkage {
    /// Only its own module.
    Local,
    /// Everything. `main` needs this.
    Export,
    /// Other modules and objects, but not the users of a shared library.
    Hidden,
    /// Everything, but a shared library's own code always uses this definition, whatever else has its name.
    Protected,
    /// Everything, but it yields to another definition of its name.
    Weak,
    /// Both [`Weak`](Self::Weak) and [`Hidden`](Self::Hidden).
    WeakHidden,
    /// Both [`Weak`](Self::Weak) and [`Protected`](Self::Protected).
    WeakProtected,
}

/// Makes a [`Module`] of functions and data.
///
/// Definitions name each other by strings, in any order and without declarations. A name is any text that is not empty
/// and has no zero byte. One that the module does not define is left for [`compile`](super::compile) to find.
///
/// The [crate's first page](crate) has an example.
#[derive(Default)]
pub struct ModuleBuilder {
    pub(super) owner: Owner,
    pub(super) module: ir::Module,
    pub(super) by_name: FxHashMap<String, SymbolId>,
    /// Position `n` stands for the `n`th.
    locations: Vec<Location>,
    stray_uses: Vec<base::Diagnostic>,
    /// The frontend's, by their numbers.
    pub(super) files: IndexSet<String, FxBuildHasher>,
}

impl ModuleBuilder {
    /// An empty module.
    pub fn new() -> Self {
        Self::default()
    }

    /// A struct with C's layout. Each field is a type, and how many of it there are.
    ///
    /// ```
    /// use elfsmith::{ModuleBuilder, Type};
    ///
    /// let record = ModuleBuilder::new().structure(&[(Type::U8, 3), (Type::F64, 1)])?;
    /// assert_eq!((record.size(), record.align()), (16, 8));
    /// # Ok::<(), elfsmith::Error>(())
    /// ```
    pub fn structure(&mut self, fields: &[(Type, u64)]) -> Result<Aggregate, Error> {
        let fields = self.fields(fields)?;
        self.aggregate("struct", Shape::Variants(vec![fields]), None)
    }

    /// A union with C's layout. Each member is a type, and how many of it there are.
    pub fn union(&mut self, members: &[(Type, u64)]) -> Result<Aggregate, Error> {
        let members = self.fields(members)?;
        self.aggregate("union", Shape::Variants(members.into_iter().map(|member| vec![member]).collect()), None)
    }

    /// An aggregate like another, but aligned to at least `align` bytes, which is a power of two.
    pub fn aligned(&mut self, aggregate: Aggregate, align: u32) -> Result<Aggregate, Error> {
        let fields = self.fields(&[(Type::Aggregate(aggregate), 1)])?;
        self.aggregate("aligned", Shape::Variants(vec![fields]), Some(align))
    }

    /// An aggregate of which only the size and the alignment are known. It always travels in memory.
    pub fn opaque(&mut self, size: u64, align: u32) -> Result<Aggregate, Error> {
        self.aggregate("opaque", Shape::Opaque { size }, Some(align))
    }

    /// Adds a function, or gives the first mistake that was made in building it.
    pub fn define_function(&mut self, name: &str, linkage: Linkage, function: FunctionBuilder) -> Result<(), Error> {
        let Finished { mut function, symbols, locations, stray_uses } =
            function.finish(name, self.owner, &self.module.debug_entries)?;
        let uses = symbols.iter().map(|(name, used)| (name.as_str(), used.is_thread_local));
        self.check_definition(name, false, uses).map_err(plain)?;

        let shift = self.locations.len() as u32;
        function.shift_positions(shift);
        self.locations.extend(locations);
        self.stray_uses.extend(stray_uses.into_iter().map(|error| error.map_positions(|it| it.shifted(shift))));
        let id = self.intern(name, false, Position::NONE);
        let intern = |(name, used): (&String, &Use)| self.intern(name, used.is_thread_local, used.first.shifted(shift));
        let ids: Vec<SymbolId> = symbols.iter().map(intern).collect();
        function.renumber(|symbol| ids[symbol.index()], |aggregate| aggregate);
        self.define(id, linkage, function.position, Definition::Function(function));
        Ok(())
    }

    /// Adds a global variable or constant.
    pub fn define_data(&mut self, name: &str, linkage: Linkage, data: Data) -> Result<(), Error> {
        let section = data.section.as_deref().map(|name| Section { name: name.into(), flags: None });
        let is_thread_local = data.is_thread_local || section.as_ref().is_some_and(Section::is_thread_local);
        let checked = self.check_data(name, linkage, is_thread_local, &data);
        checked.map_err(|error| plain(error.note(format!("in the data `{name}`"))))?;

        let id = self.intern(name, is_thread_local, Position::NONE);
        let items = data.items.into_iter().map(|item| match item {
            Item::Bytes(bytes) => DataItem::Bytes(bytes),
            Item::Zeros(count) => DataItem::Zeros(count),
            Item::Address { symbol, offset, cell, is_relative } => {
                let symbol = self.intern(&symbol, false, Position::NONE);
                if is_relative {
                    DataItem::Relative { cell, symbol, offset }
                } else {
                    DataItem::Address { cell, symbol, offset }
                }
            }
        });
        let data =
            ir::Data { align: data.align, items: items.collect(), is_common: data.is_common, ..ir::Data::default() };
        self.module.symbols[id].section = section;
        self.define(id, linkage, Position::NONE, Definition::Data(data));
        Ok(())
    }

    /// Adds assembly outside any function, in AT&T's syntax. It can name the module's symbols and define more. Its
    /// mistakes are errors of [`compile`](super::compile).
    pub fn assembly(&mut self, text: &str) {
        self.module.symbols.push(Symbol::assembly(text.as_bytes(), Position::NONE));
    }

    /// The module of all that was defined.
    pub fn finish(self) -> Module {
        let Self { mut module, locations, mut files, stray_uses, .. } = self;
        let starts: FxHashSet<Position> = module.functions().map(|(_, function)| function.position).collect();
        for (index, location @ Location { file, line, column }) in locations.iter().enumerate() {
            let position = Position(index as u32 + 1);
            if index == 0 || starts.contains(&position) || *location != locations[index - 1] {
                let file = files.get_index_of(file).unwrap_or_else(|| files.insert_full(file.clone()).0);
                module.line_marks.push(LineMark {
                    position,
                    file: Some(DebugFile::new(file)),
                    line: *line,
                    column: *column,
                });
            }
        }
        if !locations.is_empty() {
            module.line_marks.push(LineMark {
                position: Position(locations.len() as u32 + 1),
                file: None,
                line: 0,
                column: 0,
            });
        }
        module.debug_files = files.into_iter().map(Into::into).collect();
        Module { ir: module, origin: Origin::Built { locations, stray_uses } }
    }

    fn fields(&self, fields: &[(Type, u64)]) -> Result<Vec<Field>, Error> {
        let field = |&(ty, count): &(Type, u64)| match ty {
            Type::Aggregate(inner) if inner.owner != self.owner => Err(plain(foreign_aggregate())),
            Type::V128 | Type::V256 => Err(plain(
                misuse("a field cannot be a vector")
                    .help("pass a struct of one vector as that vector, and describe others by their lanes"),
            )),
            Type::F80 => Err(plain(
                misuse("a field cannot be an `F80`")
                    .help("a struct that holds one is `opaque`, but is returned as an `F80` if it holds no more"),
            )),
            _ => Ok(Field { ty: ty.field(), count }),
        };
        fields.iter().map(field).collect()
    }

    fn aggregate(&mut self, name: &str, shape: Shape, align: Option<u32>) -> Result<Aggregate, Error> {
        let align = align.map(|align| limits::alignment(align.into())).transpose().map_err(plain)?;
        let aggregate = ir::Aggregate::new(name.into(), shape, align, &self.module.aggregates)
            .filter(|aggregate| aggregate.size <= limits::AGGREGATE_SIZE.most)
            .ok_or_else(|| plain(limits::AGGREGATE_SIZE.exceeded()))?;
        let (size, align) = (aggregate.size, aggregate.align);
        Ok(Aggregate { owner: self.owner, id: self.module.aggregates.push(aggregate), size, align })
    }

    fn check_data(&self, name: &str, linkage: Linkage, is_thread_local: bool, data: &Data) -> base::Result<()> {
        let is_plain = linkage.lower().0 == Binding::Global && !is_thread_local && data.section.is_none();
        if data.is_common && !(is_plain && data.items.iter().all(|item| matches!(item, Item::Zeros(_)))) {
            return Err(misuse(
                "common data holds only zeros, and cannot be local, weak or thread-local, or have a section",
            ));
        }
        limits::alignment(data.align.into())?;
        data.section.as_deref().map_or(Ok(()), check_name)?;
        let sizes = data.items.iter().map(|item| match item {
            Item::Bytes(bytes) => bytes.len() as u64,
            Item::Zeros(count) => *count,
            Item::Address { cell, .. } => cell.bytes().into(),
        });
        limits::DATA_SIZE.check(sizes.fold(0, u64::saturating_add))?;
        let uses = data.items.iter().filter_map(|item| match item {
            Item::Address { symbol, .. } => Some((symbol.as_str(), false)),
            _ => None,
        });
        self.check_definition(name, is_thread_local, uses)
    }

    /// `uses` are the names in the definition, each with whether it is used as a thread-local.
    pub(super) fn check_definition<'a>(
        &self,
        name: &'a str,
        is_thread_local: bool,
        uses: impl Iterator<Item = (&'a str, bool)>,
    ) -> base::Result<()> {
        let known = |name: &str| self.by_name.get(name).map(|&id| &self.module.symbols[id]);
        if known(name).is_some_and(Symbol::is_defined) {
            return Err(misuse(format!("`{name}` is defined twice")));
        }
        for (used, as_thread_local) in uses.chain([(name, is_thread_local)]) {
            check_name(used)?;
            let is_other_kind = known(used).is_some_and(|symbol| symbol.is_thread_local != as_thread_local);
            if is_other_kind || used == name && as_thread_local != is_thread_local {
                return Err(partly_thread_local(used));
            }
        }
        Ok(())
    }

    pub(super) fn intern(&mut self, name: &str, is_thread_local: bool, position: Position) -> SymbolId {
        let symbol = || Symbol { is_thread_local, ..Symbol::undefined(name.into(), position) };
        *self.by_name.entry(name.into()).or_insert_with(|| self.module.symbols.push(symbol()))
    }

    pub(super) fn define(&mut self, id: SymbolId, linkage: Linkage, position: Position, definition: Definition) {
        let symbol = &mut self.module.symbols[id];
        (symbol.position, symbol.definition) = (position, definition);
        (symbol.binding, symbol.visibility) = linkage.lower();
    }
}

impl fmt::Debug for ModuleBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ModuleBuilder").finish_non_exhaustive()
    }
}

/// How a function refers to a name.
pub(super) struct Use {
    pub is_thread_local: bool,
    pub first: Position,
}

pub(super) fn check_name(name: &str) -> base::Result<()> {
    if name.is_empty() || name.contains('\0') {
        return Err(misuse(format!("a name cannot be empty or hold a zero byte, as {name:?} does")));
    }
    Ok(())
}

pub(super) fn partly_thread_local(name: &str) -> base::Diagnostic {
    misuse(format!("`{name}` is thread-local in one place but not in another"))
        .help("define it with `Data::thread_local` and find it with `thread_address`, or do neither")
}

pub(super) fn foreign_aggregate() -> base::Diagnostic {
    misuse("an aggregate belongs to another module")
}
