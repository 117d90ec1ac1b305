//! Parses Toy, and builds each construct as soon as it is read, so there is no syntax tree.
//!
//! ```text
//! record     = "record" name "{" typed,* "}"
//! function   = "fn" name "(" typed,* ")" block
//! typed      = name (":" ("array" | name))?
//! block      = "{" statement* "}"
//! statement  = "let" typed "=" expression ";" | expression ("=" expression)? ";" | "return" expression ";"
//!            | "if" expression block ("else" block)? | "while" expression block | "print" (string | expression),* ";"
//! expression = operand (operator operand)*
//! operand    = "-" operand | (number | name | name "(" expression,* ")" | "(" expression ")") suffix*
//! suffix     = "[" expression "]" | "." name
//! ```
//!
//! A record's name is also a function that makes one, and no two fields have one name. Types are not checked: they only
//! tell a debugger what to show.

use std::collections::HashMap;

use elfsmith::{Data, DebugEntry, DebugId, FunctionBuilder, Linkage, Module, ModuleBuilder, Type, Value, Variable};

use crate::debug::Describer;
use crate::lexer::{self, Token};
use crate::{Result, codegen};

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["==", "!=", "<", "<=", ">", ">="], &["+", "-"], &["*", "/", "%"]];
const MOST_NESTING: usize = 100;

/// What an expression stands for, before it is known whether it is read or assigned.
enum Place {
    Value(Value),
    Variable(Variable),
    Memory(Value),
}

struct Parser<'a> {
    file: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    nesting: usize,
    module: ModuleBuilder,
    text_count: usize,
    param_counts: HashMap<&'a str, usize>,
    /// A function may be defined after its callers, so calls are checked at the end.
    calls: Vec<(Token<'a>, usize)>,
    /// The variables in scope, innermost last.
    variables: Vec<(&'a str, Variable)>,
    debug: Describer<'a>,
    /// Each record's number of fields, and its type.
    records: HashMap<&'a str, (usize, DebugId)>,
    /// Each field's index in its record.
    fields: HashMap<&'a str, usize>,
}

pub fn translate(file: &str, text: &str) -> Result<Module> {
    let mut module = ModuleBuilder::new();
    let mut parser = Parser {
        debug: Describer::new(&mut module, file)?,
        file,
        tokens: lexer::tokens(text),
        next: 0,
        nesting: 0,
        module,
        text_count: 0,
        param_counts: HashMap::new(),
        calls: vec![(Token { text: "main", line: 1, column: 1 }, 0)],
        variables: Vec::new(),
        records: HashMap::new(),
        fields: HashMap::new(),
    };
    while !parser.peek().text.is_empty() {
        if parser.eat("record") { parser.record()? } else { parser.function()? }
    }
    for &(name, count) in &parser.calls {
        if parser.param_counts.get(name.text) != Some(&count) {
            return parser.error(name, format!("there is no function `{}` of {count} parameters", name.text));
        }
    }
    parser.module.define_function("main", Linkage::Export, codegen::entry())?;
    Ok(parser.module.finish())
}

impl<'a> Parser<'a> {
    fn record(&mut self) -> Result<()> {
        let name = self.name()?;
        self.expect("{")?;
        let fields = self.list("}", Self::typed)?;
        let (record, ty) = self.debug.record(&mut self.module, name, fields.len())?;
        if self.records.insert(name.text, (fields.len(), ty)).is_some() {
            return self.error(name, format!("`{}` is defined twice", name.text));
        }
        for (index, (field, ty)) in fields.into_iter().enumerate() {
            if self.fields.insert(field.text, index).is_some() {
                return self.error(field, format!("`{}` is defined twice", field.text));
            }
            let member = DebugEntry::member(field.text, self.type_named(ty)?, 8 * index as u64);
            self.module.describe(member.inside(record))?;
        }
        Ok(())
    }

    /// A name, and that of its type.
    fn typed(&mut self) -> Result<(Token<'a>, Option<Token<'a>>)> {
        Ok((self.name()?, self.eat(":").then(|| self.name()).transpose()?))
    }

    fn type_named(&self, name: Option<Token>) -> Result<DebugId> {
        match name {
            None => Ok(self.debug.number),
            Some(name) if name.text == "array" => Ok(self.debug.array),
            Some(name) if let Some(&(_, ty)) = self.records.get(name.text) => Ok(ty),
            Some(name) => self.error(name, format!("there is no record `{}`", name.text)),
        }
    }

    fn function(&mut self) -> Result<()> {
        self.expect("fn")?;
        let name = self.name()?;
        self.expect("(")?;
        let params = self.list(")", Self::typed)?;
        if self.param_counts.insert(name.text, params.len()).is_some() {
            return self.error(name, format!("`{}` is defined twice", name.text));
        }

        let mut code = FunctionBuilder::new(&codegen::signature(params.len()));
        code.set_location(self.file, name.line, name.column);
        self.variables.clear();
        self.debug.function(&mut self.module, &mut code, name)?;
        for (index, &(param, ty)) in params.iter().enumerate() {
            let value = code.param(index);
            let (variable, ty) = (code.variable(value), self.type_named(ty)?);
            self.debug.parameter(&mut self.module, &mut code, param, ty, variable)?;
            self.variables.push((param.text, variable));
        }
        self.block(&mut code)?;
        code.ret(Some(Value::i64(0)));
        Ok(self.module.define_function(&codegen::symbol(name.text), Linkage::Local, code)?)
    }

    fn block(&mut self, code: &mut FunctionBuilder) -> Result<()> {
        let (outer, outer_scopes) = (self.variables.len(), self.debug.scopes.len());
        self.expect("{")?;
        while !self.eat("}") {
            self.nested(|this| this.statement(code))?;
        }
        self.variables.truncate(outer);
        self.debug.leave(code, outer_scopes);
        Ok(())
    }

    fn statement(&mut self, code: &mut FunctionBuilder) -> Result<()> {
        let first = self.peek();
        code.set_location(self.file, first.line, first.column);
        if self.eat("if") {
            return self.if_statement(code);
        } else if self.eat("while") {
            return self.while_statement(code);
        } else if self.eat("print") {
            self.list(";", |this| this.print_item(code))?;
            return self.print_text(code, "\n");
        } else if self.eat("let") {
            self.let_statement(code)?;
        } else if self.eat("return") {
            let value = self.value(code)?;
            code.ret(Some(value));
        } else {
            let place = self.expression(code, 0)?;
            if self.eat("=") {
                match (place, self.value(code)?) {
                    (Place::Variable(variable), value) => code.set(variable, value),
                    (Place::Memory(address), value) => code.store(Type::I64, address, value),
                    (Place::Value(_), _) => return self.error(first, "this cannot be assigned".into()),
                }
            }
        }
        self.expect(";")
    }

    fn let_statement(&mut self, code: &mut FunctionBuilder) -> Result<()> {
        let (name, ty) = self.typed()?;
        self.expect("=")?;
        // What makes an array or a record also names its type.
        let made = Some(self.peek()).filter(|maker| maker.text == "array" || self.records.contains_key(maker.text));
        let (ty, value) = (self.type_named(ty.or(made))?, self.value(code)?);
        let variable = code.variable(value);
        self.variables.push((name.text, variable));
        self.debug.variable(&mut self.module, code, name, ty, variable)
    }

    fn if_statement(&mut self, code: &mut FunctionBuilder) -> Result<()> {
        let (then, otherwise, done) = (code.block(), code.block(), code.block());
        let condition = self.value(code)?;
        code.branch(condition, then, otherwise);
        code.start(then);
        self.block(code)?;
        code.jump(done);
        code.start(otherwise);
        if self.eat("else") {
            self.block(code)?;
        }
        code.start(done);
        Ok(())
    }

    fn while_statement(&mut self, code: &mut FunctionBuilder) -> Result<()> {
        let (test, body, done) = (code.block(), code.block(), code.block());
        code.start(test);
        let condition = self.value(code)?;
        code.branch(condition, body, done);
        code.start(body);
        self.block(code)?;
        code.jump(test);
        code.start(done);
        Ok(())
    }

    fn print_item(&mut self, code: &mut FunctionBuilder) -> Result<()> {
        if let Some(text) = self.peek().text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            self.next += 1;
            return self.print_text(code, text);
        }
        let number = self.value(code)?;
        codegen::print_number(code, number);
        Ok(())
    }

    fn print_text(&mut self, code: &mut FunctionBuilder, text: &str) -> Result<()> {
        self.text_count += 1;
        let symbol = format!("text.{}", self.text_count);
        self.module.define_data(&symbol, Linkage::Local, Data::new(1).bytes(text).section(".rodata"))?;
        codegen::print_text(code, &symbol, text.len());
        Ok(())
    }

    fn value(&mut self, code: &mut FunctionBuilder) -> Result<Value> {
        Ok(self.expression(code, 0)?.read(code))
    }

    /// An expression whose operators are those of `OPERATORS[level..]`.
    fn expression(&mut self, code: &mut FunctionBuilder, level: usize) -> Result<Place> {
        let Some(operators) = OPERATORS.get(level) else { return self.nested(|this| this.operand(code)) };
        let mut place = self.expression(code, level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            let (lhs, rhs) = (place.read(code), self.expression(code, level + 1)?.read(code));
            place = Place::Value(codegen::operator(code, operator, lhs, rhs));
        }
        Ok(place)
    }

    fn operand(&mut self, code: &mut FunctionBuilder) -> Result<Place> {
        let mut place = if self.eat("-") {
            let value = self.expression(code, OPERATORS.len())?.read(code);
            Place::Value(codegen::operator(code, "-", Value::i64(0), value))
        } else if self.eat("(") {
            let value = self.value(code)?;
            self.expect(")")?;
            Place::Value(value)
        } else if let Ok(number) = self.peek().text.parse() {
            self.next += 1;
            Place::Value(Value::i64(number))
        } else {
            self.variable_or_call(code)?
        };
        loop {
            if self.eat("[") {
                let (array, index) = (place.read(code), self.value(code)?);
                self.expect("]")?;
                place = Place::Memory(codegen::element(code, array, index));
            } else if self.eat(".") {
                let (record, name) = (place.read(code), self.name()?);
                let Some(&index) = self.fields.get(name.text) else {
                    return self.error(name, format!("there is no field `{}`", name.text));
                };
                place = Place::Memory(codegen::field(code, record, index));
            } else {
                return Ok(place);
            }
        }
    }

    fn variable_or_call(&mut self, code: &mut FunctionBuilder) -> Result<Place> {
        let name = self.name()?;
        if !self.eat("(") {
            return match self.variables.iter().rfind(|(known, _)| *known == name.text) {
                Some(&(_, variable)) => Ok(Place::Variable(variable)),
                None => self.error(name, format!("there is no variable `{}`", name.text)),
            };
        }
        let arguments = self.list(")", |this| this.value(code))?;
        Ok(Place::Value(match (name.text, &arguments[..]) {
            ("array", &[length]) => codegen::new_array(code, length),
            ("length", &[array]) => codegen::length(code, array),
            (record, fields) if self.records.get(record).is_some_and(|it| it.0 == fields.len()) => {
                codegen::new_record(code, fields)
            }
            _ => {
                self.calls.push((name, arguments.len()));
                codegen::call(code, &codegen::symbol(name.text), &arguments)
            }
        }))
    }

    /// Items between commas, and then `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(close).map(|()| items);
            }
        }
        Ok(items)
    }

    /// Keeps the recursion from overflowing the stack.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MOST_NESTING {
            return self.error(self.peek(), "this is nested too deeply".into());
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek().text == text;
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.error(self.peek(), format!("expected `{text}`")) }
    }

    fn name(&mut self) -> Result<Token<'a>> {
        let token = self.peek();
        if !token.text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            return self.error(token, "expected a name".into());
        }
        self.next += 1;
        Ok(token)
    }

    fn error<T>(&self, token: Token, message: String) -> Result<T> {
        Err(format!("{}:{}:{}: {message}", self.file, token.line, token.column).into())
    }
}

impl Place {
    fn read(self, code: &mut FunctionBuilder) -> Value {
        match self {
            Place::Value(value) => value,
            Place::Variable(variable) => code.get(variable),
            Place::Memory(address) => code.load(Type::I64, address),
        }
    }
}
