//! The builder can say all that the IL can.

use elfsmith::Type::{F64, I32, I64, U8, U16};
use elfsmith::{
    Attribute, Binary, Call, Clause, Comparison, Conversion, Data, FunctionBuilder, Linkage, Module, ModuleBuilder,
    Signature, Type, Value,
};

use super::{always_prints, call, show, with_main};

fn define(module: &mut ModuleBuilder, name: &str, signature: &Signature, body: impl FnOnce(&mut FunctionBuilder)) {
    let mut function = FunctionBuilder::new(signature);
    body(&mut function);
    module.define_function(name, Linkage::Local, function).unwrap();
}

fn atomics() -> Module {
    with_main(ModuleBuilder::new(), |code| {
        let cell = code.slot(8, 8);
        for ty in [U8, U16, I32, I64] {
            let number = |number| if ty == I64 { Value::i64(number) } else { Value::i32(number as i32) };
            code.volatile_store(ty, cell, number(1));
            let mut seen = vec![code.exchange(ty, cell, number(2)), code.fetch_add(ty, cell, number(3))];
            seen.extend([4, 5].map(|expected| code.compare_exchange(ty, cell, number(expected), number(6))));
            seen.push(code.atomic_load(ty, cell));
            code.atomic_store(ty, cell, number(7));
            seen.push(code.volatile_load(ty, cell));
            seen.into_iter().for_each(|value| show(code, value));
        }
        code.fence();
        code.barrier();
        code.pause();
    })
}

#[test]
fn atomic_operations_give_what_was_there() {
    always_prints(atomics(), &"1 2 5 5 6 7 ".repeat(4));
}

fn calls() -> Module {
    let mut module = ModuleBuilder::new();
    let (variadic, closure) = (Signature::variadic(&[], Some(F64)), Signature::new(&[I64], None));
    let closure = closure.with_environment().with_results(&[I64, F64]);
    define(&mut module, "second", &variadic, |code| {
        let list = code.slot(24, 8);
        code.va_start(list);
        let second = [code.va_arg(F64, list), code.va_arg(F64, list)][1];
        code.ret(Some(second));
    });
    define(&mut module, "closure", &closure, |code| {
        let (environment, argument) = (code.param(0), code.param(1));
        let difference = code.binary(Binary::Sub, environment, argument);
        code.ret_all(&[difference, Value::f64(8.0)]);
    });
    let opaque = module.opaque(8, 8).unwrap();
    let aligned = module.aligned(opaque, 32).unwrap();
    assert_eq!((aligned.size(), aligned.align()), (32, 32));
    let by_value = Signature::new(&[Type::Aggregate(opaque)], Some(I64));
    define(&mut module, "first_word", &by_value, |code| {
        let address = code.param(0);
        let word = code.load(I64, address);
        code.ret(Some(word));
    });
    define(&mut module, "never", &Signature::new(&[], None), FunctionBuilder::unreachable);
    with_main(module, |code| {
        let second = call(code, "second", &variadic, &[Value::f64(1.0), Value::i32(9), Value::f64(2.0)]).unwrap();
        let callee = code.address("closure");
        let mut seen = [vec![second], code.call_all(callee, &closure, &[Value::i64(10), Value::i64(3)])].concat();
        let room = [(); 2].map(|()| {
            let (mark, size) = (code.stack_save(), code.raw_syscall(Value::i64(24), &[]));
            let size = code.binary(Binary::Add, size, Value::i64(8));
            let room = code.allocate(size, 16);
            code.store(I64, room, Value::i64(5));
            seen.extend(call(code, "first_word", &by_value, &[room]));
            code.stack_restore(mark);
            room
        });
        seen.push(code.compare(Comparison::Equal, room[0], room[1]));
        seen.extend(
            [Comparison::Ordered, Comparison::Unordered].map(|it| code.compare(it, second, Value::f64(f64::NAN))),
        );
        seen.into_iter().for_each(|value| show(code, value));
    })
}

#[test]
fn calls_take_every_shape() {
    always_prints(calls(), "2 7 8 5 5 1 0 1 ");
}

fn control() -> Module {
    let mut module = ModuleBuilder::new();
    let tail = |count| Signature::new(&vec![I64; count], Some(I64)).with(Attribute::TailConvention);
    let (one, nine, throw) = (tail(1), tail(9).with(Attribute::NoInline), Signature::new(&[I64], None));
    define(&mut module, "one", &one, |code| {
        let (count, callee, [more, done]) = (code.param(0), code.address("nine"), [code.block(), code.block()]);
        code.weighted_branch(count, (more, 100), (done, 1));
        code.start(more);
        code.tail_call(Call::new(callee, &nine, &[count; 9]));
        code.start(done);
        // Doubles the first root, and throws.
        let walk = code.slot(128, 8);
        call(code, "rtl_roots_start", &Signature::new(&[I64, I64], None), &[walk, Value::i64(0)]);
        let root = call(code, "rtl_roots_next", &Signature::new(&[I64], Some(I64)), &[walk]).unwrap();
        let held = code.load(I64, root);
        let doubled = code.binary(Binary::Add, held, held);
        code.store(I64, root, doubled);
        call(code, "rtl_throw", &throw, &[Value::i64(5)]);
        code.unreachable();
    });
    define(&mut module, "nine", &nine, |code| {
        let (count, callee) = (code.param(8), code.address("one"));
        let less = code.binary_without_wrap(Binary::Sub, &[Conversion::Unsigned], count, Value::i64(1));
        code.tail_call(Call::new(callee, &one, &[less]));
    });
    let guarded = Signature::new(&[I64], None).with(Attribute::StackProtector).with(Attribute::FramePointer);
    define(&mut module, "middle", &guarded.with_no_alias(0), |code| {
        code.set_alignment(64);
        let (callee, pad, [frame, back]) =
            (code.address("one"), code.block(), [code.frame_address(), code.return_address()]);
        let above = code.binary(Binary::Add, frame, Value::i64(8));
        let saved = code.load(I64, above);
        let is_same = code.compare(Comparison::Equal, saved, back);
        show(code, is_same);
        code.invoke(Call::new(callee, &one, &[Value::i64(3_000_000)]), pad);
        code.trap();
        code.start(pad);
        let (exception, selector) = code.landing_pad(&[]);
        code.resume(exception, selector);
    });
    with_main(module, |code| {
        let (callee, held, [pad, end]) =
            (code.address("middle"), code.variable(Value::i64(21)), [code.block(), code.block()]);
        code.invoke(Call::new(callee, &throw, &[Value::i64(0)]).roots([held]), pad);
        code.trap();
        code.start(pad);
        let (thrown, moved) = (code.landing_pad(&[]).0, code.get(held));
        code.weighted_switch(thrown, &[(5, end, 9)], (end, 1));
        code.start(end);
        code.load_fence();
        code.store_fence();
        let pointer = code.thread_pointer();
        let first_word = code.load(I64, pointer);
        let is_same = code.compare(Comparison::Equal, pointer, first_word);
        [thrown, moved, is_same].into_iter().for_each(|value| show(code, value));
    })
}

#[test]
fn calls_throw_take_their_callers_place_and_have_roots() {
    always_prints(control(), "1 5 42 1 ");
}

/// It is only for printing: `tests/suite/llvm` runs the same IR with real personality routines.
fn personality() -> Module {
    let mut module = ModuleBuilder::new();
    let signature = Signature::new(&[], Some(I32));
    define(&mut module, "catcher", &signature, |code| {
        code.set_personality("routine");
        let (callee, pad) = (code.address("thrower"), code.block());
        let results = code.invoke(Call::new(callee, &signature, &[]), pad);
        code.ret_all(&results);
        code.start(pad);
        code.landing_pad(&[Clause::Cleanup, Clause::Catch(Some("a")), Clause::Filter(&["b"]), Clause::Catch(None)]);
        code.debug_trap();
        let id = code.type_id(Some("a"));
        code.ret(Some(id));
    });
    module.define_data("own", Linkage::Export, Data::new(8).zeros(8).thread_local()).unwrap();
    module.make_initial_exec("own").unwrap();
    module.finish()
}

#[test]
fn a_landing_pad_keeps_its_clauses() {
    let text = personality().to_il();
    for phrase in ["personality $routine", "landingpad cleanup, catch $a, filter($b), catch 0", "initialexec thread"] {
        assert!(text.contains(phrase), "{text}");
    }
    assert_eq!(Module::parse("printed.ssa", &text).unwrap().to_il().matches("typeid $a").count(), 1);
}

fn symbols() -> Module {
    let mut module = ModuleBuilder::new();
    module.define_data("pair", Linkage::WeakHidden, Data::new(4).bytes([1, 0, 0, 0, 2, 0, 0, 0])).unwrap();
    module.set_section("pair", "numbers", Some("a")).unwrap();
    module.define_alias("half", Linkage::WeakProtected, "pair", 2).unwrap();
    module.define_alias("second", Linkage::Export, "half", 2).unwrap();
    module.make_interposable("second").unwrap();
    module.define_data("zero", Linkage::Export, Data::new(4).zeros(4).common()).unwrap();
    module.comdat("pair", &["pair"]).unwrap();
    module.declare("absent", Linkage::Weak).unwrap();
    let table = Data::new(8).relative("second", 0).relative32("pair", 0).address32("pair", 4);
    module.define_data("table", Linkage::Local, table).unwrap();
    for refused in [
        module.define_alias("early", Linkage::Local, "later", 0),
        module.declare("pair", Linkage::Weak),
        module.set_section("pair", ".tdata", None),
        module.comdat("group", &["zero"]),
        module.define_data("one", Linkage::Export, Data::new(1).bytes([1]).common()),
    ] {
        assert_eq!(refused.unwrap_err().kind(), elfsmith::ErrorKind::Invalid);
    }
    with_main(module, |code| {
        let [second, zero, absent, table] = ["second", "zero", "absent", "table"].map(|name| code.address(name));
        let mut places = vec![second, zero];
        for (ty, offset, is_relative) in [(I64, 0, true), (I32, 8, true), (I32, 12, false)] {
            let field = code.binary(Binary::Add, table, Value::i64(offset));
            let stored = code.load(ty, field);
            let stored = code.convert(Conversion::Signed, stored, I64);
            places.push(code.binary(Binary::Add, stored, if is_relative { field } else { Value::i64(0) }));
        }
        for place in places {
            let word = code.load(I32, place);
            show(code, word);
        }
        show(code, absent);
    })
}

#[test]
fn names_have_aliases_sections_and_linkage() {
    always_prints(symbols(), "2 0 2 1 2 0 ");
}
