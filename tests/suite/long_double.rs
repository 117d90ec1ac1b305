//! 80-bit floats. Random programs hold the processor and the interpreter's soft floats to one another, bit for bit and
//! in every rounding mode.

use std::fmt::Write as _;

use elfsmith::{Binary, Conversion, FunctionBuilder, Linkage, ModuleBuilder, Signature, Type, Value};
use fastrand::Rng;

use crate::support::{LEVELS, Sandbox, project_path};

const PRELUDE: &str = r#"
data $format = { b "%x %lx\n", b 0 }
function $show(t %x) {
@start
	%cell =l alloc16 16
	storet %x, %cell
	%significand =l loadl %cell
	%top =l add %cell, 8
	%exponent =w loaduh %top
	call $printf(l $format, ..., w %exponent, l %significand)
	ret
}
function (t, t) $swap(w %padding, t %a, d %between, t %b) {
@start
	ret %b, %a
}
function t $third(l %first, ...) {
@start
	%list =l alloc8 24
	vastart %list
	%a =t vaarg %list
	%b =d vaarg %list
	%c =t vaarg %list
	ret %c
}
function t $passed_on(t %x) {
@start
	%y =t call $third(l 0, ..., t t_1, d d_2, t %x)
	ret %y
}
"#;

/// Zeros, subnormals, infinities, NaNs, encodings that are refused, and the edges of integers and narrower floats.
fn constant(random: &mut Rng) -> String {
    let exponents = [
        0, 1, 0x7fff, 0x7ffe, 0x3fff, 0x3ffe, 0x401d, 0x401e, 0x401f, 0x403d, 0x403e, 0x403f, 0x407e, 0x3f81, 0x3c00,
        0x43fe,
    ];
    let exponent = if random.bool() { random.choice(exponents).unwrap() } else { random.u16(0x3fc0..0x4048) };
    let fraction = [0, 0, 1, u64::MAX, 1 << 62, 1 << 10, 1 << 39, random.u64(..), random.u64(..), random.u64(..) << 40];
    let has_integer_bit = (exponent != 0) != (random.u8(..20) == 0);
    let significand = random.choice(fraction).unwrap() & u64::MAX >> 1 | u64::from(has_integer_bit) << 63;
    format!("t({:#x}, {significand:#x})", exponent | u16::from(random.bool()) << 15)
}

struct Generator {
    random: Rng,
    text: String,
    count: usize,
    /// The values that later expressions may use again.
    kept: Vec<String>,
}

impl Generator {
    fn assign(&mut self, ty: &str, operation: String) -> String {
        self.count += 1;
        writeln!(self.text, "\t%v{} ={ty} {operation}", self.count).unwrap();
        format!("%v{}", self.count)
    }

    fn pick(&mut self, words: &'static str) -> &'static str {
        self.random.choice(Vec::from_iter(words.split(' '))).unwrap()
    }

    fn expression(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match self.random.u8(..4) {
                0 if !self.kept.is_empty() => self.random.choice(&self.kept).unwrap().clone(),
                1 => self.assign("t", "loadt $cell".into()),
                2 => self.pick("0 t_1 t_-2.5 t_0.1 t_1e4000 t_0x1.8p-16400").into(),
                _ => constant(&mut self.random),
            };
        }
        let shallower = self.random.u32(..depth);
        let (a, b) = (self.expression(shallower), self.expression(depth - 1));
        let operation = match self.random.u8(..12) {
            0..5 => format!("{} {a}, {b}", self.pick("add sub mul div")),
            5 => format!("{} {b}", self.pick("neg abs sqrt copy")),
            6 => {
                let narrow = self.pick("s d");
                format!("ext{narrow} {}", self.assign(narrow, format!("trunct {b}")))
            }
            7 => {
                let (size, to, from) = (self.pick("w l"), self.pick("s u"), self.pick("s u"));
                format!("{from}{size}tof {}", self.assign(size, format!("tto{to}i {b}")))
            }
            8 | 9 => {
                let condition = self.pick("eq ne lt le gt ge o uo");
                let holds = self.assign("w", format!("c{condition}t {a}, {b}"));
                if self.random.bool() { format!("swtof {holds}") } else { format!("select {holds}, {a}, {b}") }
            }
            10 => format!("call $passed_on(t {b})"),
            _ => {
                let id = self.assign("w", "copy 0".into());
                writeln!(self.text, "\t{id}.a, {id}.b =(t, t) call $swap(w 0, t {a}, d d_1, t {b})").unwrap();
                format!("copy {id}.{}", self.pick("a b"))
            }
        };
        self.assign("t", operation)
    }

    /// A loop of two trips, which carries one value in a temporary and one in a slot.
    fn function(&mut self, index: usize) {
        writeln!(self.text, "function $f{index}(t %carried) {{\n@start\n\t%slot =l alloc16 16\n\t%trips =w copy 2")
            .unwrap();
        self.text += "\tstoret t_3, %slot\n@again\n\t%stored =t loadt %slot\n";
        self.kept = vec!["%carried".into(), "%stored".into()];
        for _ in 0..20 {
            let depth = self.random.choice([1, 1, 1, 1, 2, 2, 3, 7]).unwrap();
            let value = self.expression(depth);
            let line = match self.random.u8(..8) {
                0 => format!("storet {value}, $cell"),
                1 => format!("storet {value}, %slot"),
                2 => format!("%carried =t copy {value}"),
                _ => format!("call $show(t {value})"),
            };
            writeln!(self.text, "\t{line}").unwrap();
            self.kept.extend(self.random.bool().then_some(value));
        }
        self.text += "\t%trips =w sub %trips, 1\n\t%is_less =w cltt %carried, %stored\n\tjnz %is_less, @less, @next\n";
        self.text += "@less\n\tcall $show(t %stored)\n@next\n\tjnz %trips, @again, @done\n@done\n\tret\n}\n";
    }
}

#[test]
fn the_processor_does_as_the_interpreter_does() {
    const FUNCTIONS: usize = 50;
    let text = format!("{PRELUDE}data $cell = align 16 {{ t t_0.3 }}\n");
    let mut generator = Generator { random: Rng::with_seed(80), text, count: 0, kept: Vec::new() };
    (0..FUNCTIONS).for_each(|index| generator.function(index));
    let calls: String = (0..FUNCTIONS)
        .map(|index| {
            format!(
                "\tcall $fesetround(w {})\n\tcall $f{index}(t {})\n",
                index % 4 * 0x400,
                constant(&mut generator.random)
            )
        })
        .collect();
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", format!("{}export function w $main() {{\n@start\n{calls}\tret 0\n}}\n", generator.text));
    let expected = sandbox.elfsmith(&["run", "a.ssa"]).succeeds().stdout;
    assert!(expected.lines().count() > 20 * FUNCTIONS);
    let agrees = |run: crate::support::Finished| {
        let difference =
            run.stdout.lines().zip(expected.lines()).enumerate().find(|(_, (ours, wanted))| ours != wanted);
        assert_eq!((difference, run.stdout.len()), (None, expected.len()), "{}", run.command);
    };
    for level in LEVELS {
        agrees(sandbox.build_and_run(&["a.ssa", "--verify", "-lm", level]));
    }
    sandbox.elfsmith(&["link", "a.ssa", "-o", "printed.ssa"]).succeeds();
    sandbox.elfsmith(&["build", "-S", "printed.ssa", "-o", "a.s"]).succeeds();
    sandbox.run("cc", &["a.s", "-lm"]).succeeds();
    agrees(sandbox.run("./a.out", &[]));
}

#[test]
fn the_builder_keeps_what_a_double_would_lose() {
    let mut main = FunctionBuilder::new(&Signature::new(&[], Some(Type::I64)));
    let [large, small] = [1 << 62, 7].map(|number| main.convert(Conversion::Signed, Value::i64(number), Type::F80));
    let sum = main.binary(Binary::Add, large, small);
    let difference = main.binary(Binary::Sub, sum, large);
    let status = main.convert(Conversion::Signed, difference, Type::I64);
    main.ret(Some(status));
    let mut module = ModuleBuilder::new();
    module.define_function("main", Linkage::Export, main).unwrap();
    Sandbox::new().write("a.ssa", module.finish().to_il()).build_and_run(&["a.ssa"]).exits(7);
}

#[test]
#[ignore = "needs clang-19"]
fn c_agrees_with_the_system_compiler() {
    let (sandbox, source) = (Sandbox::new(), project_path("tests/llvm/frontends/long_double.c"));
    sandbox.run("cc", &["-frounding-math", &source, "-lm", "-o", "expected"]).succeeds();
    let expected = sandbox.run("./expected", &[]).succeeds().stdout;
    for (level, form, file) in [("-O0", "-S", "a.ll"), ("-O2", "-S", "a.ll"), ("-O2", "-c", "a.bc")] {
        for model in ["-frounding-math", "-fno-math-errno"] {
            sandbox.run("clang-19", &[level, model, form, "-emit-llvm", &source, "-o", file]).succeeds();
            for level in LEVELS {
                sandbox.build_and_run(&[file, "-lm", "--verify", "-g", level]).succeeds().prints(&expected);
            }
        }
    }
}
