//! Reads the top-level entities: first what each declares, and later, in any order, what each defines.

use super::attributes::{Linkage, Prefix};
use super::constant::{symbol_name, unescape};
use super::token::{Kind, Tokens, line_end};
use super::{NamedType, Outline, Parser, Workspace};
use crate::base::{Result, SourceFile};
use crate::ir::{Binding, Section, Symbol, SymbolId, Visibility, returns_twice};
use crate::read::llvm::errors::{LINK_AN_OBJECT, invalid, shown, unsupported};
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::{Global, Globals, Interface, Operand, Passing, Span, Traits};
use crate::read::llvm::types::Ty;

/// A definition. What it refers to is in the workspace's body.
pub enum Entity {
    Function { interface: Interface, location: Option<NodeId>, section: Option<Section> },
    Variable(Variable),
    Alias(Operand),
}

pub struct Variable {
    pub initializer: Operand,
    pub is_constant: bool,
    pub is_common: bool,
    pub align: Option<u32>,
    pub section: Option<Section>,
}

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
    globals.by_name.reserve(outline.globals.len());
    globals.list.as_vec_mut().reserve_exact(outline.globals.len());
    for &entity in &outline.globals {
        let (name, global) = Parser::new(file, entity, &globals, work).declaration()?;
        if let Some(earlier) = globals.by_name.insert(symbol_name(name), globals.list.next_index()) {
            let error = invalid(format!("`@{}` is defined or declared twice", shown(name))).at(global.symbol.position);
            return Err(error.label(globals.list[earlier].symbol.position, "the first is here"));
        }
        globals.list.push(global);
    }
    number_addressed_labels(file, &mut globals, work);
    Ok(globals)
}

/// Any definition can take a label's address, so they are all found first. A match in a string does no harm.
fn number_addressed_labels<'a>(file: &'a SourceFile, globals: &mut Globals<'a>, work: &mut Workspace<'a>) {
    const KEYWORD: &[u8] = b"blockaddress";
    let mut end = 0;
    for offset in memchr::memmem::find_iter(file.text(), KEYWORD) {
        if end <= offset {
            end = line_end(file.text(), offset);
        }
        let mut parser = Parser::new(file, Span::new(offset + KEYWORD.len()..end), globals, work);
        if let Ok((function, label)) = parser.addressed_label() {
            globals.addressed_labels.entry(function).or_default().insert(label);
        }
    }
}

impl<'a> Parser<'a, '_> {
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
        let has = |wanted: &[u8]| text.split(|&byte| byte == b'-').any(|field| field.starts_with(wanted));
        if is_layout {
            self.work.types.has_old_layout = !has(b"i128:128");
        }
        let is_foreign = match is_layout {
            true => has(b"E") || has(b"p:32") || has(b"p:16"),
            false => !has(b"x86_64") || !(has(b"linux") || has(b"none") || has(b"elf")) || text.ends_with(b"x32"),
        };
        if is_foreign && !text.is_empty() {
            let help = "compile for `x86_64-unknown-linux-gnu`";
            return Err(unsupported(format_args!("the target `{}`", shown(text)), help).at(position));
        }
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

    /// Gives the name as it is written, and what the entity says of it before any body or initializer.
    fn declaration(&mut self) -> Result<(&'a [u8], Global<'a>)> {
        let (mut traits, mut passings) = (Traits::default(), Vec::new());
        let (name, position, prefix) = if self.tokens.next.kind == Kind::Global {
            let (position, name) = (self.tokens.position(), self.tokens.take().text);
            self.tokens.expect(b'=')?;
            (name, position, self.variable_prefix()?)
        } else {
            let header = self.header()?;
            traits = header.interface.traits;
            // Under `-fno-builtin`, clang does not mark `setjmp`.
            traits.returns_twice |= returns_twice(header.name);
            if self.work.body.passings.iter().any(|&passing| passing != Passing::Direct) {
                passings = self.work.body.passings.clone();
            }
            (header.name, header.position, header.prefix)
        };
        let (binding, is_defined) = match prefix.linkage {
            Linkage::Own(binding) => (binding, true),
            Linkage::Common => (Binding::Global, true),
            Linkage::Declared(binding) => (binding, false),
            Linkage::Copy => (Binding::Global, false),
        };
        let symbol = Symbol {
            binding,
            visibility: if binding == Binding::Local { Visibility::Default } else { prefix.visibility },
            is_thread_local: prefix.is_thread_local,
            ..Symbol::undefined(symbol_name(name).into_owned().into(), position)
        };
        if symbol.name.is_empty() || symbol.name.contains(&0) {
            return Err(invalid("a name cannot be empty or hold a zero byte").at(position));
        }
        let intrinsic = name.strip_prefix(b"llvm.").map(without_types);
        Ok((name, Global { symbol, is_defined, intrinsic, traits, passings }))
    }

    fn variable_prefix(&mut self) -> Result<Prefix> {
        let mut prefix = self.prefix()?;
        match (self.tokens.word(), prefix.linkage) {
            (b"ifunc", _) => return Err(unsupported("an `ifunc`", LINK_AN_OBJECT).at(self.tokens.position())),
            (b"alias", Linkage::Declared(binding)) => prefix.linkage = Linkage::Own(binding),
            (b"global" | b"constant" | b"alias", _) => {}
            _ => return Err(self.tokens.expected("`global`, `constant` or `alias`")),
        }
        Ok(prefix)
    }

    /// Reads the whole of an entity whose global is defined.
    pub fn definition(mut self, symbol: SymbolId) -> Result<Entity> {
        if self.tokens.next.kind != Kind::Global {
            self.work.function = Some(symbol);
            return self.function();
        }
        self.tokens.advance();
        self.tokens.expect(b'=')?;
        let is_common = self.variable_prefix()?.linkage == Linkage::Common;
        let keyword = self.tokens.take().text;
        let ty = self.ty()?;
        let initializer = if keyword == b"alias" { self.aliasee()? } else { self.constant_operand(ty)? };
        let mut variable =
            Variable { initializer, is_constant: keyword == b"constant", is_common, align: None, section: None };
        let mut traits = Traits::default();
        while self.tokens.eat(b',') {
            if self.tokens.eat_word("align") {
                variable.align = Some(self.alignment()?);
            } else if self.tokens.eat_word("section") {
                variable.section = self.section()?;
            } else if self.tokens.next.kind == Kind::Word {
                self.skip_attribute()?;
            } else {
                self.attachment()?;
            }
            while matches!(self.tokens.next.kind, Kind::Text | Kind::Group) {
                self.add_trait(&mut traits)?;
            }
        }
        self.tokens.expect_end()?;
        if traits.chooses_section && variable.section.is_none() {
            return Err(unsupported("a variable under `#pragma clang section`", "give it the attribute `section`"));
        }
        Ok(if keyword == b"alias" { Entity::Alias(initializer) } else { Entity::Variable(variable) })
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

    /// Reads what follows `section`.
    pub(super) fn section(&mut self) -> Result<Option<Section>> {
        let position = self.tokens.position();
        let name = unescape(self.tokens.expect_kind(Kind::Text, "a name in quotes")?.text);
        if name.contains(&0) {
            return Err(invalid("a section's name cannot hold a zero byte").at(position));
        }
        Ok((!name.is_empty()).then(|| Section { name: name.into_owned().into(), flags: None }))
    }
}

/// Takes the suffixes that name types, such as `.i32`, `.p0` and `.v4f32`, off an intrinsic's name.
fn without_types(mut name: &[u8]) -> &[u8] {
    while let Some(dot) = memchr::memrchr(b'.', name)
        && matches!(name[dot + 1..], [b'i' | b'f' | b'p' | b'v', b'0'..=b'9', ..])
    {
        name = &name[..dot];
    }
    name
}
