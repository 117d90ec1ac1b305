//! The options, inputs from memory, `verify`, and the interpreter.

use std::collections::BTreeSet;

use elfsmith::Type::{F64, I32, I64};
use elfsmith::{
    Binary, Ending, FunctionBuilder, Input, Linkage, Module, ModuleBuilder, Options, Process, Product, Signature,
    Value, compile,
};

use super::{call, options, run, with_main};
use crate::support::Sandbox;

/// It has something for each flag to change.
const PROGRAM: &str = "export thread data $own = { w 3 }\nexport function w $main(w %n, l %p) {\n@start\n\
    %i =l extuw %n\n%j =l add %i, 1\ncheck %i, 1, 9\ncheck %j, 1, 9\nsyscall 39\ncall $getpid()\n\
    %r =w loadw thread $own\nret %r\n}\n";

#[test]
fn the_options_say_all_that_the_flags_of_build_do() {
    let cases: &[&[&str]] = &[
        &["-O0", "-g", "-j1", "--verify", "--time"],
        &["-O2", "--rtl-libc", "-s", "--checks=schedule", "--march", "x86-64-v2"],
        &["-c", "--pic", "-lm", "--frame-pointers"],
        &["-S", "--dump-after=read,generate", "--dump-function=main", "--dump-dot"],
        &["--shared", "--soname=liba.so.1", "--rpath=/a", "--rpath=/b"],
        &["--no-pie", "--export-dynamic", "--dynamic-linker=/lib/other.so"],
        &["--pie", "-L/", "--no-as-needed", "-lm", "--as-needed", "-ldl"],
        &["-c", "--static", "--static-pie", "--version-script=/dev/null"],
        &["--rtl-libc=named"],
        &["--confine"],
    ];
    let sandbox = Sandbox::new();
    for flags in cases {
        let text = if flags.contains(&"--confine") { PROGRAM.replace("call $getpid()", "") } else { PROGRAM.into() };
        let input = sandbox.write("a.ssa", text).path("a.ssa").to_str().unwrap().to_owned();
        let flags = [&[input.as_str()], *flags].concat();
        let shown = sandbox.elfsmith(&[&["build", "-o", "built"], &flags[..]].concat()).succeeds().stderr;
        let options = Options::from_flags(&flags).unwrap();
        let output = compile([], &options).unwrap();
        assert!(output.bytes == sandbox.read("built"), "{flags:?}");
        let dumps = output.dumps.iter().map(|(pass, text)| format!("# after {pass}\n{text}"));
        assert!(options.time || dumps.collect::<String>() == shown, "{flags:?}");
        assert_eq!(output.times.is_empty(), !options.time);
    }

    let help = sandbox.elfsmith(&["build", "-h"]).stdout;
    let listed = help.lines().filter_map(|line| line.split([' ', ',', '[']).find(|word| !word.is_empty()));
    let mut untried: BTreeSet<_> = listed.filter(|word| word.starts_with('-')).collect();
    untried.retain(|flag| !cases.concat().iter().any(|tried| tried.starts_with(flag)));
    assert_eq!(Vec::from_iter(untried), ["-V", "-h", "-o"]);
}

#[test]
fn an_object_in_memory_is_an_input() {
    let answer = Module::parse("answer.ssa", "export data $answer = { w 42 }").unwrap();
    let bytes = compile([answer], &options(|it| it.product = Product::Object)).unwrap().bytes;
    let main = Module::parse("a.ssa", "export function w $main() {\n@start\n%r =w loadw $answer\nret %r\n}").unwrap();
    let with =
        |bytes: &[u8]| options(|it| it.inputs.push(Input::Bytes { name: "answer.o".into(), bytes: bytes.into() }));
    run(&Sandbox::new(), std::slice::from_ref(&main), &with(&bytes)).exits(42);
    assert!(compile([main], &with(&bytes[..100])).unwrap_err().message().contains("answer.o"));
}

#[test]
fn verifying_reports_a_wrong_call_and_a_value_that_may_be_missing() {
    let mut module = ModuleBuilder::new();
    let mut callee = FunctionBuilder::new(&Signature::new(&[I64], None));
    callee.ret(None);
    module.define_function("callee", Linkage::Local, callee).unwrap();
    let mut made_at = 0;
    let module = with_main(module, |code| {
        let (then, join) = (code.block(), code.block());
        code.branch(Value::i32(1), then, join);
        code.start(then);
        let sum;
        (sum, made_at) = (code.binary(Binary::Add, Value::f64(1.0), Value::f64(2.0)), line!());
        code.start(join);
        code.set_location("a.toy", 7, 3);
        call(code, "callee", &Signature::new(&[F64], None), &[sum]);
    });
    assert_eq!(compile([module.clone()], &Options::default()).unwrap().warnings, [""; 0]);
    let [missing, wrong] = &compile([module], &options(|_| {})).unwrap().warnings[..] else { panic!() };
    assert!(missing.contains(&format!("tools.rs:{made_at}:")) && missing.contains("a.toy:7:3"), "{missing}");
    assert!(wrong.contains("is an F64, not an I64") && wrong.contains("a.toy:7:3"), "{wrong}");
}

#[test]
fn the_interpreter_has_its_own_streams_and_gives_the_frontends_line() {
    let module = with_main(ModuleBuilder::new(), |code| {
        let buffer = code.slot(8, 8);
        let count = code.syscall(Value::i64(0), &[Value::i64(0), buffer, Value::i64(8)]);
        for stream in [1, 2] {
            code.syscall(Value::i64(1), &[Value::i64(stream), buffer, count]);
        }
        code.set_location("a.toy", 5, 1);
        let end = code.binary(Binary::Add, buffer, count);
        code.store(I32, end, Value::i32(0));
    });
    let outcome = |input: &str| {
        let mut process = Process::default();
        process.input = input.into();
        elfsmith::run([module.clone()], &Options::default(), &process).unwrap()
    };
    let (fits, overruns) = (outcome("abcd"), outcome("abcde"));
    assert!(matches!(fits.ending, Ending::Exit(0)) && fits.stdout == b"abcd" && fits.stderr == b"abcd", "{fits:?}");
    let Ending::Fault(fault) = overruns.ending else { panic!("{overruns:?}") };
    assert!(fault.message().contains("out of bounds") && fault.location().unwrap().line == 5, "{fault}");
}
