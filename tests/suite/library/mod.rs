//! The public library: what the builders make runs correctly.

mod debug;
mod misuse;
mod tools;
mod vocabulary;
mod whole_il;

use elfsmith::Type::{F32, F64, I8, I16, I32, I64, U8, U16};
use elfsmith::{
    Binary, Comparison, Conversion, Data, ErrorKind, FunctionBuilder, Level, Linkage, Module, ModuleBuilder, Options,
    Product, Signature, Type, Unary, Value, compile,
};

use crate::support::{Finished, Sandbox};

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    options.verify = true;
    change(&mut options);
    options
}

/// Another process makes the executable, because a file that this one has open while it forks cannot be run.
fn run(sandbox: &Sandbox, modules: &[Module], options: &Options) -> Finished {
    sandbox.write("image", compile(modules.to_vec(), options).unwrap().bytes);
    sandbox.run("install", &["image", "a.out"]).succeeds();
    sandbox.run("./a.out", &[])
}

/// At each level, and once more from its printed IL.
#[track_caller]
fn always_prints(module: Module, text: &str) {
    let (sandbox, printed) = (Sandbox::new(), Module::parse("printed.ssa", module.to_il()).unwrap());
    for (module, level) in [(&module, Level::O0), (&module, Level::O1), (&module, Level::O2), (&printed, Level::O1)] {
        run(&sandbox, std::slice::from_ref(module), &options(|it| it.level = level)).succeeds().prints(text);
    }
}

fn with_main(mut module: ModuleBuilder, body: impl FnOnce(&mut FunctionBuilder)) -> Module {
    let mut main = FunctionBuilder::new(&Signature::new(&[], Some(I32)));
    body(&mut main);
    main.ret(Some(Value::i32(0)));
    module.define_data("space", Linkage::Local, Data::new(1).bytes(" ")).unwrap();
    module.define_function("main", Linkage::Export, main).unwrap();
    module.finish()
}

fn call(code: &mut FunctionBuilder, name: &str, signature: &Signature, arguments: &[Value]) -> Option<Value> {
    let callee = code.address(name);
    code.call(callee, signature, arguments)
}

/// Prints any value as a signed integer, and a space.
fn show(code: &mut FunctionBuilder, value: Value) {
    let (number, space) = (code.convert(Conversion::Signed, value, I64), code.address("space"));
    call(code, "rtl_print_int", &Signature::new(&[I64], None), &[number]);
    code.syscall(Value::i64(1), &[Value::i64(1), space, Value::i64(1)]);
}

fn shows(cases: impl FnOnce(&mut FunctionBuilder) -> Vec<(Value, i64)>) {
    let mut text = String::new();
    let module = with_main(ModuleBuilder::new(), |code| {
        for (value, wanted) in cases(code) {
            show(code, value);
            text += &format!("{wanted} ");
        }
    });
    always_prints(module, &text);
}

#[test]
fn each_operation_computes_what_its_name_says() {
    use {Binary::*, Comparison::*, Unary::*};
    let (a, b) = (-1000i32, 7i32);
    let (x, y) = (a as u32, b as u32);
    #[rustfmt::skip]
    let binary = [
        (Add, a + b), (Sub, a - b), (Mul, a * b), (Div, a / b), (Rem, a % b), (UnsignedDiv, (x / y) as i32),
        (UnsignedRem, (x % y) as i32), (MulHigh, -1), (UnsignedMulHigh, 6), (And, a & b), (Or, a | b), (Xor, a ^ b),
        (ShiftLeft, a << b), (ShiftRight, a >> b), (UnsignedShiftRight, (x >> y) as i32),
        (RotateLeft, a.rotate_left(y)), (RotateRight, a.rotate_right(y)),
    ];
    // Of the pairs (-1, 1), (1, 1) and (the least, 1), as integers, and of the first two as floats.
    #[rustfmt::skip]
    let comparisons = [
        (Equal, [0, 1, 0]), (NotEqual, [1, 0, 1]), (Less, [1, 0, 1]), (LessEqual, [1, 1, 1]), (Greater, [0, 0, 0]),
        (GreaterEqual, [0, 1, 0]), (UnsignedLess, [0, 0, 0]), (UnsignedLessEqual, [0, 1, 0]),
        (UnsignedGreater, [1, 0, 1]), (UnsignedGreaterEqual, [1, 1, 1]), (SubOverflows, [0, 0, 1]),
        (UnsignedAddOverflows, [1, 0, 0]),
    ];
    shows(|code| {
        let mut cases = Vec::new();
        for (operation, wanted) in binary {
            cases.push((code.binary(operation, Value::i32(a), Value::i32(b)), wanted.into()));
        }
        for (index, (comparison, wanted)) in comparisons.into_iter().enumerate() {
            for (lhs, wanted) in [-1, 1, i32::MIN].into_iter().zip(wanted) {
                cases.push((code.compare(comparison, Value::i32(lhs), Value::i32(1)), wanted));
                cases.extend(
                    (index < 6).then(|| (code.compare(comparison, Value::f64(lhs.into()), Value::f64(1.0)), wanted)),
                );
            }
        }
        for (comparison, wanted) in [(AddOverflows, 1), (MulOverflows, 1), (UnsignedMulOverflows, 0)] {
            cases.push((code.compare(comparison, Value::i32(i32::MAX), Value::i32(2)), wanted));
        }
        for (operation, wanted) in
            [(Negate, -96), (LeadingZeros, 25), (TrailingZeros, 5), (CountOnes, 2), (ByteSwap, 96 << 24)]
        {
            cases.push((code.unary(operation, Value::i32(96)), wanted));
        }
        cases.push((code.unary(Abs, Value::f32(-3.0)), 3));
        cases.push((code.unary(Sqrt, Value::f64(49.0)), 7));
        cases.push((code.binary(ShiftLeft, Value::i64(1), Value::i64(64 + 40)), 1 << 40));
        cases.push((code.select(Value::i64(1 << 40), Value::f64(1.0), Value::f64(2.0)), 1));
        cases
    });
}

#[test]
fn conversions_are_those_of_c() {
    use Conversion::{Bits, Signed, Unsigned};
    let cases = [
        (Signed, Value::i32(-1), I64, -1),
        (Unsigned, Value::i32(-1), I64, 0xffff_ffff),
        (Signed, Value::i64(0x1_8000_0000), I32, -0x8000_0000),
        (Unsigned, Value::i64(0x1ff), I8, -1),
        (Signed, Value::i32(-1), U16, 0xffff),
        (Signed, Value::i32(-3), F32, -3),
        (Unsigned, Value::i32(-1), F64, 0xffff_ffff),
        (Signed, Value::f64(-2.9), I16, -2),
        (Unsigned, Value::f32(3e9), I32, 3_000_000_000u32 as i32 as i64),
        (Unsigned, Value::f64(1e19), I64, 10_000_000_000_000_000_000u64 as i64),
        (Signed, Value::f64(16_777_217.0), F32, 16_777_216),
        (Bits, Value::f32(1.0), I32, 0x3f80_0000),
    ];
    shows(|code| cases.map(|(conversion, value, to, wanted)| (code.convert(conversion, value, to), wanted)).to_vec());
}

#[test]
fn memory_has_each_width() {
    shows(|code| {
        let (slot, copy) = (code.slot(8, 64), code.allocate(Value::i64(8), 16));
        code.store(I64, slot, Value::i64(-1));
        code.store(U8, slot, Value::i32(0x180));
        code.copy_memory(copy, slot, 8);
        let mut cases = [(I8, -128), (U8, 128), (I16, -128), (U16, 0xff80), (I64, -128)]
            .map(|(ty, wanted)| (code.load(ty, copy), wanted))
            .to_vec();
        cases.push((code.binary(Binary::And, slot, Value::i64(63)), 0));
        cases
    });
}

#[test]
fn a_value_keeps_what_its_variable_held() {
    let module = with_main(ModuleBuilder::new(), |code| {
        let (a, b) = (code.variable(Value::i64(1)), code.variable(Value::i64(1)));
        let [round, two, other, done] = [(); 4].map(|()| code.block());
        code.start(round);
        let (old_a, old_b) = (code.get(a), code.get(b));
        let sum = code.binary(Binary::Add, old_a, old_b);
        code.set(a, old_b);
        code.set(b, sum);
        code.switch(old_a, &[(13, done), (2, two), (-1, done)], other);
        show(code, Value::i32(-1));
        code.start(two);
        show(code, Value::i32(0));
        code.start(other);
        show(code, old_a);
        code.jump(round);
        code.start(done);
        show(code, sum);
    });
    always_prints(module, "1 1 0 2 3 5 8 34 ");
}

#[test]
fn data_is_found_by_name_in_any_order() {
    let mut module = ModuleBuilder::new();
    module.define_data("a \"pointer\"", Linkage::Hidden, Data::new(8).zeros(8).address("numbers", 4)).unwrap();
    module.define_data("numbers", Linkage::Weak, Data::new(4).bytes([1, 0, 0, 0]).bytes([2, 0, 0, 0])).unwrap();
    module.define_data("own", Linkage::Local, Data::new(4).bytes([3, 0, 0, 0]).thread_local()).unwrap();
    let module = with_main(module, |code| {
        let start = code.address("a \"pointer\"");
        let field = code.binary(Binary::Add, start, Value::i64(8));
        for address in [code.load(I64, field), code.thread_address("own")] {
            let number = code.load(I32, address);
            show(code, number);
        }
    });
    always_prints(module, "2 3 ");
}

#[test]
fn aggregates_variable_arguments_and_setjmp_agree_with_c() {
    let c = "typedef struct { union { float f; char c; } u; double d; } mixed;\nmixed twice(mixed);\n\
        int from_c(void) { mixed m = twice((mixed){ { 1 }, 21 }); return m.d + m.u.f; }";
    let sandbox = Sandbox::new();
    sandbox.write("c.c", c).run("cc", &["-c", "c.c"]).succeeds();

    let mut module = ModuleBuilder::new();
    let inner = Type::Aggregate(module.union(&[(F32, 1), (I8, 1)]).unwrap());
    let mixed = Type::Aggregate(module.structure(&[(inner, 1), (F64, 1)]).unwrap());
    let mut twice = FunctionBuilder::new(&Signature::new(&[mixed], Some(mixed)));
    let record = twice.param(0);
    let field = twice.binary(Binary::Add, record, Value::i64(8));
    let old = twice.load(F64, field);
    let new = twice.binary(Binary::Add, old, old);
    twice.store(F64, field, new);
    twice.ret(Some(record));
    module.define_function("twice", Linkage::Export, twice).unwrap();
    module.define_data("format", Linkage::Local, Data::new(1).bytes("%d %.1f %d\0")).unwrap();
    let module = with_main(module, |code| {
        let (buffer, rounds) = (code.slot(256, 16), code.variable(Value::i32(1)));
        let (first, second) = (code.block(), code.block());
        let is_back = call(code, "_setjmp", &Signature::new(&[I64], Some(I32)), &[buffer]).unwrap();
        code.branch(is_back, second, first);
        code.start(first);
        code.set(rounds, Value::i32(2));
        call(code, "longjmp", &Signature::new(&[I64, I32], None), &[buffer, Value::i32(1)]);
        code.trap();
        code.start(second);
        let sum = call(code, "from_c", &Signature::new(&[], Some(I32)), &[]).unwrap();
        let arguments = [code.address("format"), sum, Value::f64(0.5), is_back];
        call(code, "printf", &Signature::variadic(&[I64], Some(I32)), &arguments);
    });
    for level in [Level::O0, Level::O2] {
        let options = options(|it| (it.level, it.files) = (level, vec![sandbox.path("c.o")]));
        run(&sandbox, std::slice::from_ref(&module), &options).succeeds().prints("43 0.5 1");
    }
}

fn calling(callee: &str) -> Module {
    with_main(ModuleBuilder::new(), |code| {
        code.set_location("main.toy", 1, 1);
        code.set_location("main.toy", 7, 3);
        call(code, callee, &Signature::new(&[], None), &[]);
    })
}

#[test]
fn built_and_parsed_modules_keep_their_own_places() {
    let parsed = Module::parse("f.ssa", "\n\nexport function $f() {\n@start\n\tcall $absent()\n\tret\n}").unwrap();
    for modules in [[calling("f"), parsed.clone()], [parsed.clone(), calling("f")]] {
        let error = compile(modules, &Options::default()).unwrap_err();
        assert_eq!((error.kind(), error.location().unwrap().to_string()), (ErrorKind::Link, "f.ssa:5:7".into()));
        assert!(error.to_string().contains("call $absent()"), "{error}");
    }
    let error = compile([parsed, calling("missing")], &Options::default()).unwrap_err();
    assert_eq!(error.location().unwrap().to_string(), "main.toy:7:3");
    assert!(error.to_string().contains("main.toy:7:3"), "{error}");
}

#[test]
fn locations_become_debug_information() {
    let sandbox = Sandbox::new();
    let parsed = Module::parse("f.ssa", "export function $f() {\n@start\n\tcall $rtl_exit(w 5)\n\tret\n}").unwrap();
    run(&sandbox, &[parsed, calling("f")], &options(|it| (it.debug_info, it.level) = (true, Level::O0))).exits(5);
    let table = sandbox.run("readelf", &["--debug-dump=decodedline", "a.out"]).stdout;
    for row in [["main.toy", "1"], ["main.toy", "7"], ["f.ssa", "3"]] {
        assert!(table.lines().any(|line| line.split_whitespace().take(2).eq(row)), "{row:?}\n{table}");
    }
}

#[test]
fn each_product_is_the_commands() {
    let text = "export function w $main() {\n@start\n\t%r =d call $cos(d d_0)\n\tsyscall 39\n\tret 3\n}\n";
    let (sandbox, module) = (Sandbox::new(), Module::parse("a.ssa", text).unwrap());
    sandbox.write("a.ssa", text);
    type Change = fn(&mut Options);
    let cases: [(&[&str], Change); 6] = [
        (&["-O2", "-s"], |it| (it.level, it.strip) = (Level::O2, true)),
        (&["--no-pie", "--rtl-libc"], |it| (it.pie, it.rtl_libc) = (Some(false), true)),
        (&["--dynamic-linker=/loader"], |it| it.dynamic_linker = Some("/loader".into())),
        (&["--shared", "--soname=a"], |it| (it.product, it.soname) = (Product::SharedLibrary, Some("a".into()))),
        (&["-c", "-g"], |it| (it.product, it.debug_info) = (Product::Object, true)),
        (&["-S", "-O0"], |it| (it.product, it.level) = (Product::Assembly, Level::O0)),
    ];
    for (flags, change) in cases {
        let mut options = options(change);
        options.libraries.push("m".into());
        sandbox.elfsmith(&[&["build", "a.ssa", "-lm", "-o", "out"], flags].concat()).succeeds();
        assert!(compile([module.clone()], &options).unwrap().bytes == sandbox.read("out"), "{flags:?}");
    }
    run(&sandbox, &[module], &options(|it| it.libraries.push("m".into()))).exits(3);
}

#[test]
fn warnings_and_missing_files_are_handed_back() {
    let module = Module::parse("a.ssa", "export function w $main() {\n@start\n\tsyscall 12, 0\n\tret 0\n}").unwrap();
    let output = compile([module.clone()], &options(|it| it.rtl_libc = true)).unwrap();
    assert!(matches!(&output.warnings[..], [only] if only.starts_with("warning") && only.contains("a.ssa:3:2")));
    let missing = compile([module], &options(|it| it.files.push(Sandbox::new().path("absent.o"))));
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn builders_modules_and_errors_can_cross_threads() {
    let built = std::thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let mut code = FunctionBuilder::new(&Signature::new(&[], Some(I32)));
            code.ret(Some(Value::i32(9)));
            (ModuleBuilder::new(), code, Module::parse("a.ssa", "?"))
        });
        worker.join().unwrap()
    });
    let (mut module, code, parsed) = built;
    let error: Box<dyn std::error::Error + Send + Sync> = parsed.unwrap_err().into();
    assert!(error.to_string().contains("a.ssa:1:1"));
    module.define_function("main", Linkage::Export, code).unwrap();
    run(&Sandbox::new(), &[module.finish()], &options(|it| it.debug_info = true)).exits(9);
}
