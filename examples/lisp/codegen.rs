//! S-expressions to calls of the builder. `runtime.ssa` describes the values, and holds the primitives.
//!
//! Every function has the tail convention, and takes its closure before its arguments. Whatever must outlive a call is
//! in a variable, and each call that may collect names those as its roots.

use std::collections::HashMap;

use elfsmith::Type::I64;
use elfsmith::{
    Attribute, Binary, Block, Call, Comparison, Data, FunctionBuilder, Linkage, Module, ModuleBuilder, Signature,
    Value, Variable,
};

use crate::Result;
use crate::reader::{Form, Shape};

const NIL: Value = Value::i64(0);
/// Where a closure's captured values start, in words.
const CAPTURED: usize = 3;

/// Each has its name, its function in the runtime, its number of arguments, and whether it may collect.
const PRIMITIVES: [(&str, &str, usize, bool); 16] = [
    ("+", "add", 2, false),
    ("-", "subtract", 2, false),
    ("*", "multiply", 2, false),
    ("<", "less", 2, false),
    ("=", "equal", 2, false),
    ("cons", "cons", 2, true),
    ("car", "car", 1, false),
    ("cdr", "cdr", 1, false),
    ("vector", "vector", 2, true),
    ("at", "at", 2, false),
    ("print", "print", 1, false),
    ("throw", "throw", 1, false),
    ("generator", "generator", 1, true),
    ("next", "next", 1, true),
    ("yield", "yield", 1, true),
    ("megabytes", "megabytes", 0, false),
];

struct Program<'a> {
    file: &'a str,
    module: ModuleBuilder,
    /// The number of parameters of each function that has a name.
    arities: HashMap<&'a str, usize>,
    lambdas: usize,
}

struct Function<'a, 'p> {
    program: &'p mut Program<'a>,
    code: FunctionBuilder,
    /// The variables in scope, and with empty names the operands that wait for their call.
    live: Vec<(&'a str, Variable)>,
    /// The landing pad of the innermost `try`.
    handler: Option<Block>,
}

/// A program is a list of `(define (NAME PARAMETER...) BODY...)`, of which one is `main`.
pub fn program<'a>(file: &'a str, forms: &[Form<'a>]) -> Result<Module> {
    let mut program = Program { file, module: ModuleBuilder::new(), arities: HashMap::new(), lambdas: 0 };
    let mut definitions = Vec::new();
    for form in forms {
        let [Form { shape: Shape::Name("define"), .. }, head, body @ ..] = form.list()? else {
            return form.fail("expected `define`");
        };
        let [name, params @ ..] = head.list()? else { return head.fail("expected a name") };
        if program.arities.insert(name.name()?, params.len()).is_some() {
            return name.fail("this is defined twice");
        }
        definitions.push((name.name()?, params, body));
    }
    if program.arities.get("main") != Some(&0) {
        return Err("1: there is no `(define (main) ...)`".into());
    }
    for (name, params, body) in definitions {
        program.function(&format!("code.{name}"), params, &[], body)?;
        // A closure that captures nothing can lie outside the heap.
        let [header, arity] = [closure_header(0), tag(params.len() as i64)].map(i64::to_le_bytes);
        let closure = Data::new(8).bytes(header).address(&format!("code.{name}"), 0).bytes(arity);
        program.module.define_data(&format!("closure.{name}"), Linkage::Hidden, closure)?;
    }
    Ok(program.module.finish())
}

fn tag(number: i64) -> i64 {
    number << 1 | 1
}

fn closure_header(captured: usize) -> i64 {
    ((CAPTURED + captured) as i64) << 11 | 5
}

fn signature(arity: usize) -> Signature {
    Signature::new(&vec![I64; 1 + arity], Some(I64)).with(Attribute::TailConvention)
}

impl<'a> Program<'a> {
    fn function(&mut self, name: &str, params: &[Form<'a>], captured: &[&'a str], body: &[Form<'a>]) -> Result<()> {
        let code = FunctionBuilder::new(&signature(params.len()));
        let mut function = Function { program: self, code, live: Vec::new(), handler: None };
        for (index, name) in captured.iter().enumerate() {
            let closure = function.code.param(0);
            let address = function.word(closure, CAPTURED + index);
            let value = function.code.load(I64, address);
            function.bind(name, value);
        }
        for (index, param) in params.iter().enumerate() {
            let value = function.code.param(1 + index);
            function.bind(param.name()?, value);
        }
        let result = function.sequence(body, true)?;
        function.code.ret(Some(result));
        let code = function.code;
        Ok(self.module.define_function(name, Linkage::Local, code)?)
    }
}

impl<'a> Function<'a, '_> {
    fn bind(&mut self, name: &'a str, value: Value) {
        self.live.push((name, self.code.variable(value)));
    }

    fn local(&mut self, name: &str) -> Option<Value> {
        let &(_, variable) = self.live.iter().rfind(|(own, _)| *own == name)?;
        Some(self.code.get(variable))
    }

    fn word(&mut self, object: Value, index: usize) -> Value {
        self.code.binary(Binary::Add, object, Value::i64(8 * index as i64))
    }

    fn sequence(&mut self, forms: &[Form<'a>], is_tail: bool) -> Result<Value> {
        let mut rest = (0..forms.len()).rev();
        forms.iter().try_fold(NIL, |_, form| self.expression(form, is_tail && rest.next() == Some(0)))
    }

    /// A call in tail position never gives its value, and what uses that can never run.
    fn expression(&mut self, form: &Form<'a>, is_tail: bool) -> Result<Value> {
        self.code.set_location(self.program.file, form.line, 0);
        match form.shape {
            Shape::Number(number) if tag(number) >> 1 != number => form.fail("this number does not fit in 63 bits"),
            Shape::Number(number) => Ok(Value::i64(tag(number))),
            Shape::Name(name) => match self.local(name) {
                Some(value) => Ok(value),
                None if self.program.arities.contains_key(name) => Ok(self.code.address(&format!("closure.{name}"))),
                None => form.fail(format_args!("there is no `{name}`")),
            },
            Shape::List(ref forms) => {
                let Some((head, rest)) = forms.split_first() else { return Ok(NIL) };
                let keyword = head.name().ok().filter(|name| self.live.iter().all(|(own, _)| own != name));
                match (keyword.unwrap_or_default(), rest) {
                    ("begin", _) => self.sequence(rest, is_tail),
                    ("if", [test, yes, no]) => self.choice(test, [yes, no], is_tail),
                    ("let", [bindings, body @ ..]) => self.scope(bindings.list()?, body, is_tail),
                    ("lambda", [params, body @ ..]) => self.lambda(params.list()?, body),
                    ("try", [body, name, handler @ ..]) => self.attempt(body, name.name()?, handler, is_tail),
                    (name, _) => self.application(name, forms, is_tail),
                }
            }
        }
    }

    fn choice(&mut self, test: &Form<'a>, arms: [&Form<'a>; 2], is_tail: bool) -> Result<Value> {
        let (test, result) = (self.expression(test, false)?, self.code.variable(NIL));
        let [yes, no, join] = [(); 3].map(|()| self.code.block());
        let holds = self.code.compare(Comparison::NotEqual, test, NIL);
        self.code.branch(holds, yes, no);
        for (block, arm) in [yes, no].into_iter().zip(arms) {
            self.code.start(block);
            let value = self.expression(arm, is_tail)?;
            self.code.set(result, value);
            self.code.jump(join);
        }
        self.code.start(join);
        Ok(self.code.get(result))
    }

    fn scope(&mut self, bindings: &[Form<'a>], body: &[Form<'a>], is_tail: bool) -> Result<Value> {
        let outer = self.live.len();
        for binding in bindings {
            let [name, form] = binding.list()? else { return binding.fail("expected a name and a value") };
            let value = self.expression(form, false)?;
            self.bind(name.name()?, value);
        }
        let value = self.sequence(body, is_tail);
        self.live.truncate(outer);
        value
    }

    fn lambda(&mut self, params: &[Form<'a>], body: &[Form<'a>]) -> Result<Value> {
        let names = self.live.iter().map(|&(name, _)| name);
        let captured: Vec<&str> = names.filter(|name| body.iter().any(|form| form.mentions(name))).collect();
        self.program.lambdas += 1;
        let name = format!("lambda.{}", self.program.lambdas);
        self.program.function(&name, params, &captured, body)?;

        let closure = self.runtime("allocate", &[Value::i64(closure_header(captured.len()))], true);
        let mut words = vec![self.code.address(&name), Value::i64(tag(params.len() as i64))];
        words.extend(captured.iter().filter_map(|name| self.local(name)));
        for (index, value) in words.into_iter().enumerate() {
            let address = self.word(closure, 1 + index);
            self.code.store(I64, address, value);
        }
        Ok(closure)
    }

    /// `(try BODY NAME HANDLER...)`.
    fn attempt(&mut self, body: &Form<'a>, name: &'a str, handler: &[Form<'a>], is_tail: bool) -> Result<Value> {
        let [pad, join] = [(); 2].map(|()| self.code.block());
        let outer = self.handler.replace(pad);
        let value = self.expression(body, false)?;
        let result = self.code.variable(value);
        self.handler = outer;
        self.code.jump(join);

        self.code.start(pad);
        let (thrown, _) = self.code.landing_pad(&[]);
        self.bind(name, thrown);
        let value = self.sequence(handler, is_tail)?;
        self.live.pop();
        self.code.set(result, value);
        self.code.start(join);
        Ok(self.code.get(result))
    }

    /// `name` is the callee's, unless that is a variable or an expression.
    fn application(&mut self, name: &str, forms: &[Form<'a>], is_tail: bool) -> Result<Value> {
        let (given, known) = (forms.len() - 1, self.program.arities.get(name).copied());
        let primitive = PRIMITIVES.into_iter().find(|primitive| primitive.0 == name && known.is_none());
        if let Some(arity) = known.or(primitive.map(|primitive| primitive.2)).filter(|&arity| arity != given) {
            return forms[0].fail(format_args!("`{name}` takes {arity} arguments"));
        }
        if let Some((_, function, _, may_collect)) = primitive {
            let arguments = self.operands(&forms[1..])?;
            return Ok(self.runtime(function, &arguments, may_collect));
        }
        let (arguments, signature) = (self.operands(forms)?, signature(given));
        let callee = match known {
            Some(_) => self.code.address(&format!("code.{name}")),
            None => self.runtime("code_of", &[arguments[0], Value::i64(tag(given as i64))], false),
        };
        let call = Call::new(callee, &signature, &arguments);
        if is_tail {
            self.code.tail_call(call);
            return Ok(NIL);
        }
        Ok(self.call(call, true))
    }

    /// Each is a root while the later ones are computed.
    fn operands(&mut self, forms: &[Form<'a>]) -> Result<Vec<Value>> {
        let outer = self.live.len();
        for form in forms {
            let value = self.expression(form, false)?;
            self.bind("", value);
        }
        Ok(self.live.drain(outer..).map(|(_, variable)| self.code.get(variable)).collect())
    }

    fn runtime(&mut self, name: &str, arguments: &[Value], may_collect: bool) -> Value {
        let callee = self.code.address(&format!("lisp_{name}"));
        self.call(Call::new(callee, &Signature::new(&vec![I64; arguments.len()], Some(I64)), arguments), may_collect)
    }

    fn call(&mut self, call: Call, may_collect: bool) -> Value {
        let call = call.roots(self.live.iter().filter(|_| may_collect).map(|&(_, variable)| variable));
        match self.handler {
            Some(pad) => self.code.invoke(call, pad)[0],
            None => self.code.call_with(call)[0],
        }
    }
}
