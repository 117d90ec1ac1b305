//! What a module can say of a name besides defining it.

use super::error::{Error, misuse, plain};
use super::module_builder::check_name;
use super::{Linkage, ModuleBuilder};
use crate::base::{self, Position};
use crate::ir::{Binding, Definition, Section, Stub, SymbolId, Visibility};

/// # Names
impl ModuleBuilder {
    /// Gives another name to the place `offset` bytes into a definition that this module already has.
    pub fn define_alias(&mut self, name: &str, linkage: Linkage, target: &str, offset: i64) -> Result<(), Error> {
        let target = self.definition(target, "an alias names it").map_err(plain)?;
        let (target, offset) = match self.module.symbols[target].definition {
            Definition::Alias { target, offset: own } => (target, own.wrapping_add(offset)),
            _ => (target, offset),
        };
        let is_thread_local = self.module.symbols[target].is_thread_local;
        self.check_definition(name, is_thread_local, [].into_iter()).map_err(plain)?;
        let id = self.intern(name, is_thread_local, Position::NONE);
        self.define(id, linkage, Position::NONE, Definition::Alias { target, offset });
        Ok(())
    }

    /// Defines an `ifunc`: a name for the function whose address `resolver` gives when the program is loaded. The module
    /// must already have the resolver.
    pub fn define_ifunc(&mut self, name: &str, linkage: Linkage, resolver: &str) -> Result<(), Error> {
        let resolver = self.definition(resolver, "an `ifunc` names it").map_err(plain)?;
        if self.module.symbols[resolver].function().is_none() {
            return Err(plain(misuse(format!("the resolver of `{name}` must be a function"))));
        }
        self.check_definition(name, false, [].into_iter()).map_err(plain)?;
        let id = self.intern(name, false, Position::NONE);
        self.define(id, linkage, Position::NONE, Definition::Stub(Stub::Indirect { resolver }));
        Ok(())
    }

    /// Says how a name that this module uses, and does not define, is imported. The address of a weak one is 0 if
    /// nothing defines it. A thread-local must have been used before.
    ///
    /// ```
    /// use elfsmith::{Data, Linkage, ModuleBuilder};
    ///
    /// let mut module = ModuleBuilder::new();
    /// module.declare("hook", Linkage::Weak)?;
    /// module.define_data("hooks", Linkage::Export, Data::new(8).address("hook", 0))?;
    /// assert!(module.finish().to_il().contains("weak declare $hook"));
    /// # Ok::<(), elfsmith::Error>(())
    /// ```
    pub fn declare(&mut self, name: &str, linkage: Linkage) -> Result<(), Error> {
        check_name(name).map_err(plain)?;
        if linkage == Linkage::Local || self.definition(name, "").is_ok() {
            return Err(plain(misuse(format!("`{name}` cannot be imported: it is local, or defined in this module"))));
        }
        let id = self.intern(name, false, Position::NONE);
        self.define(id, linkage, Position::NONE, Definition::Undefined);
        Ok(())
    }

    /// Has this module's own code find an exported name through the GOT, as the IL's `extern` does, so that the loader
    /// may bind it to another module's definition.
    pub fn make_interposable(&mut self, name: &str) -> Result<(), Error> {
        let id = self.by_name.get(name).copied().ok_or_else(|| plain(misuse(format!("`{name}` is not used yet"))))?;
        let visibility = &mut self.module.symbols[id].visibility;
        *visibility = Visibility::Interposable.max(*visibility);
        Ok(())
    }

    /// Keeps a thread-local that this module defines or uses at a fixed distance from the thread pointer, even in a
    /// shared library. Using it then calls nothing, but `dlopen` may run out of room for it.
    pub fn make_initial_exec(&mut self, name: &str) -> Result<(), Error> {
        let id = self.by_name.get(name).copied().filter(|&id| self.module.symbols[id].is_thread_local);
        let id = id.ok_or_else(|| plain(misuse(format!("`{name}` is not known as a thread-local yet"))))?;
        self.module.symbols[id].is_initial_exec = true;
        Ok(())
    }

    /// Puts a function or data of this module in an ELF section. `flags` are those of GNU as, such as `"ax"`. Without
    /// them the section's name decides.
    pub fn set_section(&mut self, name: &str, section: &str, flags: Option<&str>) -> Result<(), Error> {
        let id = check_name(section).and_then(|()| self.definition(name, "it gets a section")).map_err(plain)?;
        let (section, symbol) =
            (Section { name: section.into(), flags: flags.map(Into::into) }, &mut self.module.symbols[id]);
        let fault = match &symbol.definition {
            Definition::Alias { .. } => "an alias has its target's section",
            Definition::Data(data) if data.is_common => "common data has no section",
            _ if section.is_thread_local() && !symbol.is_thread_local => "only thread-local data can go there",
            _ => {
                symbol.section = Some(section);
                return Ok(());
            }
        };
        Err(plain(misuse(format!("`{name}` cannot go in `{}`: {fault}", section.name))))
    }

    /// Puts definitions of this module in the comdat group `signature`.
    ///
    /// Of all the groups with one signature, a link keeps the first and drops the others whole. Every module can thus
    /// carry its own copy of a generic function, with the data and the constructor that belong to it.
    ///
    /// ```
    /// use elfsmith::{Data, Linkage, ModuleBuilder};
    ///
    /// let mut module = ModuleBuilder::new();
    /// module.define_data("count", Linkage::Export, Data::new(8).zeros(8))?;
    /// module.comdat("count", &["count"])?;
    /// assert!(module.finish().to_il().starts_with("export comdat \"count\" data $count"));
    /// # Ok::<(), elfsmith::Error>(())
    /// ```
    pub fn comdat(&mut self, signature: &str, members: &[&str]) -> Result<(), Error> {
        check_name(signature).map_err(plain)?;
        let find = |&name: &&str| {
            let id = self.definition(name, "it joins a comdat group")?;
            match &self.module.symbols[id].definition {
                Definition::Data(data) if data.is_common => {
                    Err(misuse(format!("`{name}` is common, so it has no group")))
                }
                _ => Ok(id),
            }
        };
        for id in members.iter().map(find).collect::<base::Result<Vec<_>>>().map_err(plain)? {
            self.module.symbols[id].group = Some(signature.into());
        }
        Ok(())
    }

    fn definition(&self, name: &str, occasion: &str) -> base::Result<SymbolId> {
        let id = self.by_name.get(name).copied().filter(|&id| self.module.symbols[id].is_defined());
        id.ok_or_else(|| misuse(format!("`{name}` must be defined before {occasion}")))
    }
}

impl Linkage {
    pub(super) fn lower(self) -> (Binding, Visibility) {
        match self {
            Linkage::Local => (Binding::Local, Visibility::Default),
            Linkage::Export => (Binding::Global, Visibility::Default),
            Linkage::Hidden => (Binding::Global, Visibility::Hidden),
            Linkage::Protected => (Binding::Global, Visibility::Protected),
            Linkage::Weak => (Binding::Weak, Visibility::Default),
            Linkage::WeakHidden => (Binding::Weak, Visibility::Hidden),
            Linkage::WeakProtected => (Binding::Weak, Visibility::Protected),
        }
    }
}
