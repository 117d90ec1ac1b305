//! Reads the top-level entities: first what each declares, and later, in any order, what each defines.

use std::borrow::Cow;

use bstr::BString;
use rustc_hash::FxHashMap;

use super::constant::{symbol_name, unescape};
use super::token::{Kind, Tokens, line_end};
use super::{NamedType, Outline, Parser, Workspace};
use crate::base::{Result, SourceFile};
use crate::ir::{Section, SymbolId};
use crate::read::llvm::attributes::Traits;
use crate::read::llvm::declare::{self, Declaration, Linkage, Storage};
use crate::read::llvm::errors::{invalid, shown};
use crate::read::llvm::syntax::{Entity, Globals, Labels, Operand, Span, Variable};
use crate::read::llvm::types::Ty;

/// Reads the target and the types into `work`, and gives a global for each of the outline's.
pub fn declare<'a>(file: &'a SourceFile, outline: &'a Outline, work: &mut Workspace<'a>) -> Result<Globals<'a>> {
    work.nodes = &outline.nodes;
    let mut globals = Globals::default();
    for &entity in &outline.targets {
        Parser::new(file, entity, &globals, work).target()?;
    }
    for &entity in &outline.types {
        let name = Tokens::new(file, entity).next.text;
        if work.named_types.insert(name, NamedType::Unread(entity)).is_some() {
            let error = invalid(format!("the type `%{}` is defined twice", shown(name)));
            return Err(error.at(file.position(entity.range().start)));
        }
    }
    for &entity in &outline.types {
        Parser::new(file, entity, &globals, work).ty()?;
    }
    for &entity in &outline.groups {
        let (number, traits) = Parser::new(file, entity, &globals, work).group()?;
        globals.groups.insert(number, traits);
    }
    for &entity in &outline.assembly {
        let mut parser = Parser::new(file, entity, &globals, work);
        let position = parser.tokens.position();
        let line = parser.module_assembly()?;
        globals.assembly.get_or_insert((Vec::new(), position)).0.extend(line);
    }
    for &entity in &outline.comdats {
        let repeatable = Parser::new(file, entity, &globals, work).comdat_kind()?;
        globals.repeatable_comdats.extend(repeatable);
    }
    globals.by_name.reserve(outline.globals.len());
    globals.list.as_vec_mut().reserve_exact(outline.globals.len());
    for &entity in &outline.globals {
        let declaration = Parser::new(file, entity, &globals, work).declaration()?;
        globals.declare(declaration)?;
    }
    let is_declared = |name: &[u8]| globals.by_name.get(name).is_some_and(|&it| globals.list[it].intrinsic.is_some());
    work.declares_lifetimes = is_declared(b"llvm.lifetime.start.p0") && is_declared(b"llvm.lifetime.end.p0");
    Ok(globals)
}

impl<'a, 'w> Parser<'a, 'w> {
    /// Any definition can take a label's address, so the first to ask finds them all. A match in a string does no harm.
    pub(super) fn addressed_labels(&self, function: SymbolId) -> Option<&'w Labels> {
        const KEYWORD: &[u8] = b"blockaddress";
        let (file, globals) = (self.tokens.file, self.globals);
        let find_all = || {
            let (mut all, mut work, mut end) = (FxHashMap::<_, Labels>::default(), Workspace::default(), 0);
            for offset in memchr::memmem::find_iter(file.text(), KEYWORD) {
                if end <= offset {
                    end = line_end(file.text(), offset);
                }
                let mut parser = Parser::new(file, Span::new(offset + KEYWORD.len()..end), globals, &mut work);
                if let Ok((function, label)) = parser.addressed_label() {
                    all.entry(function).or_default().insert(label.into());
                }
            }
            all
        };
        globals.addressed_labels.get_or_init(find_all).get(&function)
    }

    /// Reads what follows `blockaddress`.
    pub(super) fn addressed_label(&mut self) -> Result<(SymbolId, &'a [u8])> {
        self.tokens.expect(b'(')?;
        let function = self.global()?;
        self.tokens.expect(b',')?;
        let label = self.tokens.expect_kind(Kind::Local, "a label")?.text;
        self.tokens.expect(b')')?;
        Ok((function, label))
    }

    fn target(&mut self) -> Result<()> {
        self.tokens.advance();
        let is_layout = self.tokens.eat_word("datalayout");
        if !is_layout {
            self.tokens.expect_word("triple")?;
        }
        self.tokens.expect(b'=')?;
        let position = self.tokens.position();
        let text = self.tokens.expect_kind(Kind::Text, "text in quotes")?.text;
        let outcome = if is_layout { declare::data_layout(text, &mut self.work.types) } else { declare::triple(text) };
        outcome.map_err(|error| error.at(position))?;
        self.tokens.expect_end()
    }

    fn group(&mut self) -> Result<(&'a [u8], Traits)> {
        self.tokens.advance();
        let number = self.tokens.expect_kind(Kind::Group, "`#` and a number")?.text;
        self.tokens.expect(b'=')?;
        self.tokens.expect(b'{')?;
        let mut traits = Traits::default();
        while self.add_trait(&mut traits)? {}
        self.tokens.expect(b'}')?;
        self.tokens.expect_end()?;
        Ok((number, traits))
    }

    /// Gives what the entity says before any body or initializer.
    fn declaration(&mut self) -> Result<Declaration<'a>> {
        let (name, position, storage, traits) = if self.tokens.next.kind == Kind::Global {
            let (position, name) = (self.tokens.position(), self.tokens.take().text);
            self.tokens.expect(b'=')?;
            (name, position, self.variable_storage()?, Traits::default())
        } else {
            let header = self.header()?;
            (header.name, header.position, header.storage, header.interface.traits)
        };
        Ok(Declaration {
            name: symbol_name(name),
            position,
            storage,
            traits,
            passings: self.work.body.passings.clone(),
        })
    }

    fn variable_storage(&mut self) -> Result<Storage> {
        let storage = self.prefix()?.storage;
        match self.tokens.word() {
            b"ifunc" => Ok(Storage { is_thread_local: false, ..storage }.defined_if(true)),
            b"alias" => Ok(storage.defined_if(true)),
            b"global" | b"constant" => Ok(storage),
            _ => Err(self.tokens.expected("`global`, `constant`, `alias` or `ifunc`")),
        }
    }

    /// Reads the whole of an entity whose global is defined.
    pub fn definition(mut self, symbol: SymbolId) -> Result<Entity> {
        if self.tokens.next.kind != Kind::Global {
            self.work.function = Some(symbol);
            return self.function();
        }
        let name = self.tokens.take().text;
        self.tokens.expect(b'=')?;
        let storage = self.variable_storage()?;
        let keyword = self.tokens.take().text;
        let ty = self.ty()?;
        let initializer = if let b"alias" | b"ifunc" = keyword { self.aliasee()? } else { self.constant_operand(ty)? };
        let (is_constant, traits) = (keyword == b"constant" && !storage.is_patched, Traits::default());
        let mut variable = Variable {
            initializer,
            is_constant,
            is_common: storage.linkage == Linkage::Common,
            align: None,
            section: None,
            group: None,
            is_large: false,
            debug_nodes: Vec::new(),
            traits,
        };
        while self.tokens.eat(b',') {
            if self.tokens.eat_word("align") {
                variable.align = Some(self.alignment()?);
            } else if self.tokens.eat_word("section") {
                variable.section = self.section()?;
            } else if self.tokens.eat_word("comdat") {
                variable.group = self.comdat(name)?;
            } else if self.tokens.eat_word("code_model") {
                variable.is_large = self.tokens.expect_kind(Kind::Text, "a code model in quotes")?.text == b"large";
            } else if self.tokens.next.kind == Kind::Word {
                self.skip_attribute()?;
            } else {
                variable.debug_nodes.extend(self.attachment()?);
            }
            while matches!(self.tokens.next.kind, Kind::Text | Kind::Group) {
                self.add_trait(&mut variable.traits)?;
            }
        }
        self.tokens.expect_end()?;
        Ok(match keyword {
            b"alias" => Entity::Alias(initializer),
            b"ifunc" => Entity::Indirect(initializer),
            _ => Entity::Variable(variable),
        })
    }

    fn aliasee(&mut self) -> Result<Operand> {
        if self.tokens.is_at(b'(') {
            self.tokens.skip_balanced()?;
        }
        self.tokens.expect(b',')?;
        // An expression is written without its type.
        self.tokens.eat_word("ptr");
        self.constant_operand(Ty::POINTER)
    }

    /// Reads `$name = comdat KIND`, and gives the name if a link keeps every copy.
    fn comdat_kind(&mut self) -> Result<Option<Cow<'a, [u8]>>> {
        let name = self.comdat_name()?;
        self.tokens.expect(b'=')?;
        self.tokens.expect_word("comdat")?;
        let is_repeatable = self.tokens.eat_word("nodeduplicate") || self.tokens.eat_word("noduplicates");
        if !is_repeatable && !self.tokens.eat_word("any") {
            return Err(self.tokens.expected("`any` or `nodeduplicate`, the kinds of comdat that ELF has"));
        }
        self.tokens.expect_end()?;
        Ok(is_repeatable.then_some(name))
    }

    fn comdat_name(&mut self) -> Result<Cow<'a, [u8]>> {
        let position = self.tokens.position();
        let name = match self.tokens.word() {
            [b'$'] => {
                self.tokens.advance();
                symbol_name(self.tokens.expect_kind(Kind::Text, "a name in quotes")?.text)
            }
            [b'$', ..] => Cow::Borrowed(&self.tokens.take().text[1..]),
            _ => return Err(self.tokens.expected("`$` and a comdat's name")),
        };
        if name.is_empty() || name.contains(&0) {
            return Err(invalid("a name cannot be empty or hold a zero byte").at(position));
        }
        Ok(name)
    }

    /// Reads what follows `comdat` in the definition of `own`, and gives its group's signature.
    pub(super) fn comdat(&mut self, own: &'a [u8]) -> Result<Option<BString>> {
        let mut name = symbol_name(own);
        if self.tokens.eat(b'(') {
            name = self.comdat_name()?;
            self.tokens.expect(b')')?;
        }
        Ok((!self.globals.repeatable_comdats.contains(&name)).then(|| name.into_owned().into()))
    }

    /// Reads what follows `section`.
    pub(super) fn section(&mut self) -> Result<Option<Section>> {
        let position = self.tokens.position();
        let name = unescape(self.tokens.expect_kind(Kind::Text, "a name in quotes")?.text);
        declare::section(&name).map_err(|error| error.at(position))
    }
}
