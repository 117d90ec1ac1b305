//! Vectors. Each operation of the IL is held to the processor: the interpreter and native code must agree on edge and
//! random values, for each kind of lane and each set of extensions that changes the instructions. `VECTOR_SEED` picks
//! other values and shuffles.

mod llvm;

use std::fmt::Write;

use fastrand::Rng;

use crate::support::{ELFSMITH, Sandbox};

/// How many sets of operands each case gets. A set is three vectors of 32 bytes.
const ROUNDS: usize = 24;
const SET: usize = 96;

#[rustfmt::skip]
const FLOATS: [f64; 16] = [
    0.0, -0.0, 1.0, -1.0, 0.5, -1.5, 2.5, 0.1, 2_147_483_647.5, -2_147_483_649.0, 16_777_217.0, 1e-40, f64::MAX,
    f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
];

fn random() -> Rng {
    Rng::with_seed(std::env::var("VECTOR_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

fn size_of_lane(letter: char) -> usize {
    [1, 2, 4, 8, 4, 8]["bhwlsd".find(letter).unwrap()]
}

/// Operands for one kind of lane. Neighbours are often equal, and numbers are often small enough to be counts.
fn operands(random: &mut Rng, letter: char) -> Vec<u8> {
    let (size, mut bytes) = (size_of_lane(letter), Vec::new());
    while bytes.len() < ROUNDS * SET {
        let float = if random.bool() { FLOATS[random.usize(..FLOATS.len())] } else { (random.f64() - 0.5) * 5000.0 };
        let bits = match (letter, random.u8(..8)) {
            (_, 0) if bytes.len() >= 32 => u64::from_le_bytes(bytes[bytes.len() - 32..][..8].try_into().unwrap()),
            ('s', _) => (float as f32).to_bits().into(),
            ('d', _) => float.to_bits(),
            (_, 1 | 2) => random.u64(..=8 * size as u64),
            (_, 3 | 4) => {
                (1u64 << [0, 4 * size - 1, 4 * size, 8 * size - 1][random.usize(..4)]).wrapping_sub(random.u64(..3))
            }
            _ => random.u64(..),
        };
        bytes.extend(&bits.to_le_bytes()[..size]);
    }
    bytes
}

/// Whether this processor has every one of some extensions.
fn is_present(features: &str) -> bool {
    let flags = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    features.split(',').all(|name| flags.split_whitespace().any(|flag| flag == name.replace('.', "_")))
}

/// Where two outputs of 32 bytes a round first differ: the case, the round, and both. Lanes that are NaNs in both agree,
/// where `floats` gives their size.
fn difference(wanted: &[u8], found: &[u8], floats: impl Fn(usize) -> Option<usize>) -> Option<(usize, String)> {
    assert_eq!(wanted.len(), found.len());
    let is_nan = |lane: &[u8]| match lane.try_into() {
        Ok(single) => f32::from_le_bytes(single).is_nan(),
        Err(_) => f64::from_le_bytes(lane.try_into().unwrap()).is_nan(),
    };
    wanted.chunks(32).zip(found.chunks(32)).enumerate().find_map(|(index, (wanted, found))| {
        let agree = |size| wanted.chunks(size).zip(found.chunks(size)).all(|(a, b)| a == b || is_nan(a) && is_nan(b));
        (wanted != found && !floats(index / ROUNDS).is_some_and(agree))
            .then(|| (index / ROUNDS, format!("round {}:\nwanted {wanted:02x?}\n found {found:02x?}", index % ROUNDS)))
    })
}

fn output(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> Vec<u8> {
    let output = sandbox.command(program, arguments).output().unwrap();
    assert!(output.status.success(), "{program}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Instructions that make `%r` from the vectors `%a`, `%b` and `%c`, their low halves `%x` and `%y`, the lane `%s`, the
/// count `%n` and the address `%p`.
struct Case {
    lane: char,
    vector: char,
    result: char,
    text: String,
    /// The size of the floats that it computes.
    floats: Option<usize>,
}

fn scalar(lane: char) -> char {
    if "bh".contains(lane) { 'w' } else { lane }
}

/// Lane numbers with some structure, since random ones would hardly ever be what one instruction does.
fn shuffle(random: &mut Rng, count: usize, in_half: usize) -> Vec<usize> {
    let unit = 1 << random.u32(..count.ilog2());
    let (units, side) = (count / unit, (in_half / unit).max(1));
    let (kind, step, sources) = (random.u8(..9), random.usize(..units), random.usize(1..=2));
    let pattern: Vec<usize> = (0..units).map(|_| random.usize(..sources * units)).collect();
    let from = |place: usize| {
        let (start, within) = (place / side * side, place % side);
        match kind {
            0 => start + step % 2 * side / 2 + within / 2 + place % sources * units,
            1 => start + (within + step) % side + (within + step % side) / side * (sources - 1) * units,
            2 => place + pattern[place] / units * units,
            3 => start + (2 * within + step % 2) % side + 2 * within / side * (sources - 1) * units,
            4 => start + pattern[within] % side + pattern[within] / units * units,
            5 => pattern[0] * (step % 2),
            6 if place != step => place,
            _ => pattern[place],
        }
    };
    (0..count).map(|place| from(place / unit) * unit + place % unit).collect()
}

fn cases(random: &mut Rng, features: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    let vectors = if features.contains("avx") { "xy" } else { "x" };
    for (vector, lane) in vectors.chars().flat_map(|vector| "bhwlsd".chars().map(move |lane| (vector, lane))) {
        let (size, is_float) = (size_of_lane(lane), "sd".contains(lane));
        let count = if vector == 'x' { 16 } else { 32 } / size;
        let mut add = |lanes: &str, result: char, ops: &str, text: &str| {
            for op in ops.split(' ').filter(|_| lanes.contains(lane)) {
                let text = text
                    .replace("OP", op)
                    .replace(".L", &format!(".{count}{lane}"))
                    .replace("=V", &format!("={vector}"));
                let computes = is_float && ["add", "sub", "mul", "div", "fma"].contains(&op);
                cases.push(Case {
                    lane,
                    vector,
                    result,
                    text: text.replace("=R", &format!("={result}")),
                    floats: computes.then_some(size),
                });
            }
        };
        let (all, binary, unary) = ("bhwlsd", "%r =R OP.L %a, %b", "%r =R OP.L %a");
        let constant = |random: &mut Rng| {
            format!(
                "b({})",
                (0..count * size).map(|_| (random.u8(..5) * 60 % 64 * 4).to_string()).collect::<Vec<_>>().join(", ")
            )
        };
        for text in [binary, &format!("%r =R OP.L %a, {}", constant(random))] {
            add(all, vector, "add sub mul and or xor min max ceq cne cgt cge", text);
            add("bhwl", vector, "umin umax cugt cuge shlv shrv sarv", text);
            add("bh", vector, "addsat subsat uaddsat usubsat avg", text);
            add("sd", vector, "div co cuo", text);
            add("h", vector, "pack upack", text);
            add("w", vector, "pack dot", text);
            add("l", vector, "sad", text);
        }
        add(all, vector, "abs", unary);
        add("sd", vector, "sqrt", unary);
        for by in [
            "%n".into(),
            1.to_string(),
            (8 * size - 1).to_string(),
            (8 * size).to_string(),
            random.usize(..8 * size).to_string(),
        ] {
            add("bhwl", vector, "shl shr sar", &format!("%r =R OP.L %a, {by}"));
        }
        add(all, vector, "blend", "%r =R OP.L %a, %b, %c");
        add(all, vector, "cgt cne", "%m =V OP.L %a, %b\n%r =R blend.L %m, %b, %c");
        add(all, vector, "ceq cgt cge", "%m =V OP.L %a, %b\n%k =V xor.L %m, b(-1)\n%r =R and.L %k, %c");
        add("sd", vector, "ceq cne cgt cge co cuo", "%m =V OP.L %a, %b\n%r =R xor.L %m, b(-1)");
        add("l", vector, "mul", "%u =V and.L %a, l(4294967295)\n%v =V shr.L %b, 32\n%r =R OP.L %u, %v");
        add("l", vector, "mul", "%t =V shl.L %a, 32\n%u =V sar.L %t, 32\n%v =V sext.L %y\n%r =R OP.L %u, %v");
        add(all, 'w', "signs", unary);
        add(all, 'w', "signs", "%m =V cgt.L 0, %a\n%r =R OP.L %m");
        add("hwl", vector, "sext zext", "%r =R OP.L %x");
        add("w", vector, "sext zext", "%h =x OP.8h %x\n%r =R OP.L %h");
        add("l", vector, "sext zext", "%h =x OP.8h %x\n%w =x OP.4w %h\n%r =R OP.L %w");
        add("d", vector, "exts swtof", "%r =R OP.L %x");
        add("d", 'x', "truncd dtosi", unary);
        add("s", vector, "swtof stosi", unary);
        add(all, vector, "splat", "%r =R OP.L %s");
        for index in [0, 1, count / 2, count - 1, random.usize(..count)] {
            add(all, scalar(lane), "extract", &format!("%r =R OP.L %a, {index}"));
            add(all, vector, "insert", &format!("%r =R OP.L %b, %s, {index}"));
        }
        add(all, vector, "insert", "%r =R OP.L 0, %s, 0");
        let steps = (0..count).map(|index| {
            format!("%e ={} extract.L %a, {}\n%r =R insert.L %r, %e, {index}\n", scalar(lane), count - 1 - index)
        });
        add(all, vector, "insert", &format!("%r =R copy %b\n{}", steps.collect::<String>()));
        add("bhwl", scalar(lane), "add mul and or xor min max umin umax", "%r =R reduce.OP.L %a");
        add(all, vector, "maskload", "%r =R OP.L %b, %p");
        add(all, vector, "maskstore", &format!("store{vector} %c, $room\nOP.L %a, %b, $room\n%r =R load $room"));
        for round in 0..40 {
            let indices: Vec<_> = shuffle(random, count, 16 / size).iter().map(usize::to_string).collect();
            let (second, letter) =
                (if round % 4 == 0 { "0" } else { "%b" }, ['b', 'h', 'w', 'l'][size.ilog2() as usize]);
            add(all, vector, "shuffle", &format!("%r =R OP.L %a, {second}, {letter}({})", indices.join(", ")));
        }
        if vector == 'y' {
            add(all, 'x', "low high", unary);
            add(all, vector, "join", "%r =R OP.L %x, %y");
        }
        if features.contains("avx") || features.contains("sse4") {
            add("sd", vector, "nearest floor ceil trunc", unary);
            add("sd", lane, "nearest floor ceil trunc", &format!("%r =R OP.1{lane} %s"));
        }
        if features.contains("fma") {
            add("sd", vector, "fma", "%r =R OP.L %a, %b, %c");
            add("sd", lane, "fma", &format!("%t =R extract.L %b, 1\n%r =R OP.1{lane} %s, %t, %s"));
        }
    }
    cases
}

fn program(random: &mut Rng, features: &str, cases: &[Case]) -> String {
    let mut text = format!("data $room = {{ z 32 }}\ndata $results = {{ z {} }}\n", 32 * ROUNDS * cases.len());
    for lane in "bhwlsd".chars() {
        let bytes: Vec<_> = operands(random, lane).iter().map(u8::to_string).collect();
        writeln!(text, "data ${lane} = {{ b {} }}", bytes.join(" ")).unwrap();
    }
    let mut calls = String::new();
    for (index, Case { lane, vector, result, text: body, .. }) in cases.iter().enumerate() {
        writeln!(
            text,
            "function $f{index}(l %p, l %out) target \"{features}\" {{\n@start\n%q =l add %p, 32\n%o =l add %p, 64\n\
             %a ={vector} load %p\n%b ={vector} load %q\n%c ={vector} load %o\n%x =x load %p\n%y =x load %q\n\
             %s ={} load %o\n%n =w loadub %q\n{body}\nstore{result} %r, %out\nret\n}}",
            scalar(*lane)
        )
        .unwrap();
        writeln!(calls, "call $rounds(l $f{index}, l ${lane}, l {})", 32 * ROUNDS * index).unwrap();
    }
    text + &format!(
        "function $rounds(l %f, l %p, l %offset) {{\n@start\n%out =l add $results, %offset\n%end =l add %p, {}\n@next\n\
         call %f(l %p, l %out)\n%p =l add %p, {SET}\n%out =l add %out, 32\n%more =w cultl %p, %end\njnz %more, @next, @done\n\
         @done\nret\n}}\nexport function w $main() {{\n@start\n{calls}syscall 1, 1, $results, {}\nret 0\n}}\n",
        ROUNDS * SET,
        32 * ROUNDS * cases.len()
    )
}

fn agrees_with_the_processor(features: &str) {
    assert!(features == "x86-64" || is_present(features), "this processor lacks {features}");
    let (mut random, sandbox) = (random(), Sandbox::new());
    let cases = cases(&mut random, features);
    sandbox.write("all.ssa", program(&mut random, features, &cases));
    let interpreted = output(&sandbox, ELFSMITH, &["run", "all.ssa"]);
    assert_eq!(interpreted.len(), 32 * ROUNDS * cases.len());
    let check = |way: &str, found: Vec<u8>| {
        if let Some((case, how)) = difference(&interpreted, &found, |case| cases[case].floats) {
            panic!("{features}, {way}: $f{case}\n{}\n{how}", cases[case].text);
        }
    };
    for level in ["-O0", "-O2"] {
        sandbox.elfsmith(&["build", "--verify", level, "all.ssa"]).succeeds();
        check(level, output(&sandbox, "./a.out", &[]));
    }

    // GNU as must make the same bytes of the text, and the printed IL must mean the same.
    let printed =
        sandbox.elfsmith(&["build", "-O0", "all.ssa", "-c", "-o", "ours.o", "--dump-after", "read"]).succeeds().stderr;
    sandbox.elfsmith(&["build", "-O0", "all.ssa", "-S", "-o", "all.s"]).succeeds();
    sandbox.run("as", &["all.s", "-o", "theirs.o"]).succeeds();
    let [ours, theirs] = ["ours.o", "theirs.o"].map(|object| {
        let listing = sandbox.run("objdump", &["-d", "--no-addresses", "--insn-width=16", object]).succeeds().stdout;
        let is_vector = |line: &&str| line.contains("mm") && !line.contains("(%rip)");
        listing.lines().filter(is_vector).map(String::from).collect::<Vec<_>>()
    });
    assert!(ours.len() == theirs.len() && ours.len() > cases.len());
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    sandbox.write("printed.ssa", printed).elfsmith(&["build", "printed.ssa"]).succeeds();
    check("printed", output(&sandbox, "./a.out", &[]));
}

#[test]
fn the_baseline() {
    agrees_with_the_processor("x86-64");
}

#[test]
fn ssse3() {
    agrees_with_the_processor("ssse3");
}

#[test]
#[ignore = "needs a processor of x86-64-v2"]
fn sse4() {
    agrees_with_the_processor("sse4.2");
}

#[test]
#[ignore = "needs a processor with AVX"]
fn avx() {
    agrees_with_the_processor("avx");
}

#[test]
#[ignore = "needs a processor of x86-64-v3"]
fn avx2() {
    agrees_with_the_processor("avx2,fma");
}
