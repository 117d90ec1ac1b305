//! What the builders refuse is a typed error, and whatever they accept compiles.

use elfsmith::Type::{F32, F64, I8, I32, I64, U8, U16};
use elfsmith::{
    Binary, Comparison, Conversion, Data, Error, ErrorKind, FunctionBuilder, Level, Linkage, ModuleBuilder, Product,
    Signature, Type, Unary, Value, compile,
};

use super::options;

fn misused(mistake: impl FnOnce(&mut FunctionBuilder)) -> Error {
    let mut code = FunctionBuilder::new(&Signature::new(&[I32], None));
    mistake(&mut code);
    code.ret(None);
    ModuleBuilder::new().define_function("f", Linkage::Export, code).unwrap_err()
}

#[test]
fn a_mistake_is_reported_with_both_of_its_places() {
    let line = line!() + 3;
    let error = misused(|code| {
        code.set_location("a.toy", 4, 2);
        code.binary(Binary::Add, Value::i64(1), Value::i32(1));
        code.param(9);
    });
    assert_eq!(error.message(), "type mismatch: the right operand is an I32 where an I64 is needed");
    assert_eq!((error.kind(), error.location().unwrap().line), (ErrorKind::Invalid, 4));
    let shown = error.to_string();
    assert!(shown.contains(&format!("misuse.rs:{line}:")) && shown.contains("function `f`"), "{shown}");
}

#[test]
fn each_misuse_of_a_function_builder_is_an_error() {
    let (one, long, float) = (Value::i32(1), Value::i64(1), Value::f32(1.0));
    let mut other = FunctionBuilder::new(&Signature::new(&[I32], None));
    let (their_value, their_variable, their_block) = (other.param(0), other.variable(one), other.block());
    let aggregate = |count| Type::Aggregate(ModuleBuilder::new().structure(&[(U8, count)]).unwrap());
    let taking = |ty| Signature::new(&[ty], None);
    let switch = |code: &mut FunctionBuilder, value, keys: &[i64]| {
        let block = code.block();
        code.switch(value, &keys.iter().map(|&key| (key, block)).collect::<Vec<_>>(), block);
    };
    type Mistake<'a> = &'a dyn Fn(&mut FunctionBuilder);
    #[rustfmt::skip]
    let cases: &[(&str, Mistake)] = &[
        ("no parameter 1", &|code| _ = code.param(1)),
        ("another function", &|code| _ = code.unary(Unary::Negate, their_value)),
        ("another function", &|code| _ = code.get(their_variable)),
        ("another function", &|code| code.set(their_variable, one)),
        ("another function", &|code| code.jump(their_block)),
        ("another function", &|code| code.start(their_block)),
        ("assigned value is an I64", &|code| { let variable = code.variable(one); code.set(variable, long) }),
        ("`Sqrt` cannot take an I32", &|code| _ = code.unary(Unary::Sqrt, one)),
        ("`Xor` cannot take an F32", &|code| _ = code.binary(Binary::Xor, float, float)),
        ("right operand is an F32", &|code| _ = code.binary(Binary::ShiftLeft, one, float)),
        ("cannot take an F32", &|code| _ = code.compare(Comparison::UnsignedLess, float, float)),
        ("condition is an F32", &|code| _ = code.select(float, one, one)),
        ("second choice", &|code| _ = code.select(one, one, long)),
        ("cannot convert", &|code| _ = code.convert(Conversion::Bits, long, F32)),
        ("cannot convert", &|code| _ = code.convert(Conversion::Bits, one, U8)),
        ("to an aggregate", &|code| _ = code.convert(Conversion::Signed, long, aggregate(1))),
        ("cannot be loaded", &|code| _ = code.load(aggregate(1), long)),
        ("address is an I32", &|code| code.store(I32, one, one)),
        ("stored value", &|code| code.store(U8, long, long)),
        ("power of two", &|code| _ = code.slot(8, 0)),
        ("power of two", &|code| _ = code.allocate(long, 3)),
        ("stack frame", &|code| _ = code.slot(u64::MAX, 8)),
        ("stack frame", &|code| _ = code.allocate(Value::i64(-1), 8)),
        ("blit", &|code| code.copy_memory(long, long, 1 << 32)),
        ("length is an I32", &|code| code.check(long, long, one)),
        ("zero byte", &|code| _ = code.address("a\0")),
        ("thread-local", &|code| _ = (code.address("a"), code.thread_address("a"))),
        ("thread-local", &|code| _ = code.thread_address("f")),
        ("0 arguments", &|code| _ = code.call(long, &Signature::variadic(&[I32], Some(I32)), &[]).unwrap()),
        ("2 arguments", &|code| _ = code.call(long, &taking(I32), &[one, one])),
        ("argument is an I32", &|code| _ = code.call(long, &taking(I64), &[one])),
        ("another module", &|code| _ = code.call(long, &taking(aggregate(1)), &[long])),
        ("stack frame", &|code| _ = code.call(long, &taking(aggregate(1 << 31)), &[long])),
        ("at most 6", &|code| _ = code.syscall(long, &[long; 7])),
        ("never started", &|code| { let block = code.block(); code.jump(block) }),
        ("started twice", &|code| { let block = code.block(); code.start(block); code.start(block) }),
        ("two cases for -1", &|code| switch(code, one, &[-1, 0, 0xffff_ffff])),
        ("does not fit", &|code| switch(code, one, &[1 << 32])),
        ("is an F32", &|code| switch(code, float, &[])),
        ("cannot return a value", &|code| code.ret(Some(one))),
    ];
    for (wanted, mistake) in cases {
        let error = misused(mistake);
        assert!(error.message().contains(wanted) && error.kind() != ErrorKind::Internal, "{wanted}: {error}");
    }
}

#[test]
fn a_refused_definition_leaves_the_module_as_it_was() {
    let mut module = ModuleBuilder::new();
    let foreign = Type::Aggregate(ModuleBuilder::new().structure(&[]).unwrap());
    let mut returns_nothing = FunctionBuilder::new(&Signature::new(&[], Some(I32)));
    returns_nothing.ret(None);
    module.define_data("taken", Linkage::Export, Data::new(1).address("plain", 0)).unwrap();
    let refusals = [
        ("defined twice", module.define_data("taken", Linkage::Local, Data::new(1))),
        ("empty", module.define_data("", Linkage::Local, Data::new(1))),
        ("empty", module.define_data("a", Linkage::Local, Data::new(1).address("new", 0).address("", 0))),
        ("empty", module.define_data("a", Linkage::Local, Data::new(1).section(""))),
        ("power of two", module.define_data("a", Linkage::Local, Data::new(6))),
        ("limited", module.define_data("a", Linkage::Local, Data::new(1).zeros(u64::MAX).zeros(2))),
        ("thread-local", module.define_data("plain", Linkage::Local, Data::new(1).section(".tbss"))),
        ("thread-local", module.define_data("a", Linkage::Local, Data::new(1).address("a", 0).thread_local())),
        ("does not end", module.define_function("a", Linkage::Local, FunctionBuilder::new(&Signature::new(&[], None)))),
        ("must return a value", module.define_function("a", Linkage::Local, returns_nothing)),
        ("another module", module.union(&[(foreign, 1)]).map(drop)),
        ("limited", module.structure(&[(I64, u64::MAX)]).map(drop)),
    ];
    for (wanted, outcome) in refusals {
        assert!(outcome.as_ref().unwrap_err().message().contains(wanted), "{wanted}: {outcome:?}");
    }
    assert_eq!(module.finish().to_il(), "export data $taken = align 1 { l $plain }\n");
}

/// Calls in any order, on whatever handles there are so far. Most of them mind the types.
fn random_function(random: &mut fastrand::Rng, types: &[Type]) -> FunctionBuilder {
    let mut ty = || *random.choice(types).unwrap();
    let signature = Signature::new(&[ty(), ty()], None);
    let mut code = FunctionBuilder::new(&signature);
    let mut values = vec![Value::i32(3), Value::i64(8), Value::f32(1.0), Value::f64(2.0), code.param(0), code.param(1)];
    let mut variables = vec![(code.variable(values[4]), values[4].ty())];
    let blocks = [(); 5].map(|()| code.block());
    let mut unstarted = blocks.iter();
    for _ in 0..40 {
        let (ty, any) = (*random.choice(types).unwrap(), *random.choice(&values).unwrap());
        let (variable, variable_type) = *random.choice(&variables).unwrap();
        let [a, b] = [(); 2].map(|()| *random.choice(&blocks).unwrap());
        let (choice, is_careless) = (random.u8(..17), random.u8(..40) == 0);
        let mut of =
            |ty| *random.choice(values.iter().filter(|it| is_careless || it.ty() == ty).collect::<Vec<_>>()).unwrap();
        let held = |ty| {
            if [I32, I64, F32, F64].contains(&ty) {
                ty
            } else if let Type::Aggregate(_) = ty {
                I64
            } else {
                I32
            }
        };
        let scalar = if let Type::Aggregate(_) = ty { I64 } else { ty };
        let mut made = None;
        match choice {
            0 => made = Some(code.binary(Binary::Div, any, of(any.ty()))),
            1 => made = Some(code.compare(Comparison::Less, any, of(any.ty()))),
            2 => made = Some(code.convert(Conversion::Unsigned, any, scalar)),
            3 => made = Some(code.select(of(I64), any, of(any.ty()))),
            4 => made = Some(code.load(scalar, of(I64))),
            5 => made = code.call(of(I64), &Signature::variadic(&[ty], Some(ty)), &[of(held(ty)), any]),
            6 => made = Some(code.allocate(of(I64), 32)),
            7 => made = Some(if any.ty() == I32 { code.slot(12, 4) } else { code.address("setjmp") }),
            8 => made = Some(code.get(variable)),
            9 => code.set(variable, of(variable_type)),
            10 => variables.push((code.variable(any), any.ty())),
            11 => code.store(scalar, of(I64), of(held(scalar))),
            12 => code.branch(of(I32), a, b),
            13 => code.switch(of(I64), &[(1, a), (2, b)], a),
            14 => code.set_location(["", "a\0b", "a.toy"][values.len() % 3], values.len() as u32 % 4, u32::MAX),
            _ => unstarted.next().into_iter().for_each(|&block| code.start(block)),
        }
        values.extend(made);
    }
    unstarted.for_each(|&block| code.start(block));
    code.ret(None);
    code
}

#[test]
fn random_calls_give_an_error_or_code() {
    let mut accepted = 0;
    for seed in 0..150 {
        let mut module = ModuleBuilder::new();
        let pair = Type::Aggregate(module.structure(&[(F32, 1), (I64, seed % 4)]).unwrap());
        let code = random_function(&mut fastrand::Rng::with_seed(seed), &[I8, U16, I32, I64, F32, F64, pair]);
        let level = [Level::O0, Level::O1, Level::O2][seed as usize % 3];
        let options = options(|it| (it.product, it.level, it.debug_info) = (Product::Object, level, true));
        match module.define_function("f", Linkage::Export, code) {
            Ok(()) => accepted += compile([module.finish()], &options).map(|_| 1).unwrap(),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "{seed}: {error}"),
        }
    }
    assert!((50..140).contains(&accepted), "{accepted}");
}
