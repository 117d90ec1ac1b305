//! LLVM's vector instructions on many types, and each x86 intrinsic, held to what `llc` makes of the same module.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;

use super::{ROUNDS, SET, difference, operands, output, random, shuffle};
use crate::support::{ELFSMITH, Sandbox, project_path};

/// Instructions that make `%r` from `%a`, `%b` and `%c`, the mask `%m`, and the address `%p`.
struct Case {
    lane: char,
    ty: String,
    result: String,
    text: String,
    floats: Option<usize>,
}

const LANES: [(char, &str, usize); 6] =
    [('b', "i8", 1), ('h', "i16", 2), ('w', "i32", 4), ('l', "i64", 8), ('s', "float", 4), ('d', "double", 8)];

fn float_size(ty: &str) -> Option<usize> {
    [("float", 4), ("double", 8)].into_iter().find(|float| ty.contains(float.0)).map(|float| float.1)
}

/// In a text, `T` is the vector, `E` its lane, `I` the integers of its shape, `M` its mask and `R` the result. `@NAME` gets
/// the suffix of an intrinsic for the vector.
fn general_cases(random: &mut Rng) -> Vec<Case> {
    let mut cases = Vec::new();
    for (lane, name, size) in LANES {
        let odd = [2, 3, 5, 6, 7][random.usize(..5)];
        for count in BTreeSet::from([odd, (8 / size).max(2), 16 / size, 32 / size, 64 / size]) {
            let vector = |lane: &str| format!("<{count} x {lane}>");
            let (ty, integers, bits) = (vector(name), vector(&format!("i{}", 8 * size)), 8 * size);
            let suffix = format!("v{count}{}{bits}", if "sd".contains(lane) { 'f' } else { 'i' });
            let mut add = |lanes: &str, result: &str, ops: &str, text: &str| {
                for op in ops.split(' ').filter(|_| lanes.contains(lane)) {
                    let mut text =
                        text.replace("OP", op).replace("@SUFFIX", &suffix).replace("BITS", &bits.to_string());
                    let mut result = result.to_string();
                    text = text.replace('R', &result);
                    for (letter, meant) in [('T', &ty), ('E', &name.into()), ('I', &integers), ('M', &vector("i1"))] {
                        (text, result) = (text.replace(letter, meant), result.replace(letter, meant));
                    }
                    cases.push(Case { lane, ty: ty.clone(), floats: float_size(&result), result, text });
                }
            };
            let (all, ints, floats) = ("bhwlsd", "bhwl", "sd");
            let call = |arguments: &str| format!("%r = call R @llvm.OP.@SUFFIX({arguments})");
            let splat = |number: usize| format!("splat (E {number})");
            add(ints, "T", "add sub mul and or xor", "%r = OP T %a, %b");
            add(ints, "T", "shl lshr ashr", &format!("%n = and T %b, {}\n%r = OP T %a, %n", splat(bits - 1)));
            add(ints, "T", "shl lshr ashr udiv", &format!("%r = OP T %a, {}", splat(random.usize(1..bits))));
            let spread = format!(
                "%v = insertelement T poison, E %k, i32 0\n%n = shufflevector T %v, T poison, {} zeroinitializer",
                vector("i32")
            );
            add(
                ints,
                "T",
                "shl ashr",
                &format!("%e = extractelement T %b, i32 1\n%k = and E %e, 7\n{spread}\n%r = OP T %a, %n"),
            );
            add(ints, "T", "smin smax umin umax sadd.sat ssub.sat uadd.sat usub.sat", &call("T %a, T %b"));
            add(ints, "T", "abs", &call("T %a, i1 false"));
            add(ints, "T", "ctpop", &call("T %a"));
            add("hwl", "T", "bswap", &call("T %a"));
            add(ints, "T", "fshl fshr", &call("T %a, T %b, T %c"));
            add(
                ints,
                "T",
                "fshl fshr",
                &call(&format!("T %a, T %a, T {}", splat(8 * random.usize(..=size) + random.usize(..2)))),
            );
            add(ints, "E", "add mul and or xor smin smax umin umax", &call("T %a").replace("OP", "vector.reduce.OP"));
            add(
                ints,
                "T",
                "eq ne slt sle sgt sge ult ule ugt uge",
                "%k = icmp OP T %a, %b\n%r = select M %k, T %a, T %c",
            );
            add(floats, "T", "fadd fsub fmul fdiv", "%r = OP T %a, %b");
            add(floats, "T", "fneg freeze", "%r = OP T %a");
            add(floats, "T", "fabs sqrt", &call("T %a"));
            add(floats, "T", "copysign", &call("T %a, T %b"));
            add(
                floats,
                "T",
                "minnum maxnum",
                "%z = call T @llvm.OP.@SUFFIX(T %a, T %b)\n%r = fadd T %z, zeroinitializer",
            );
            let outcomes = "false oeq one olt ole ogt oge ord uno ueq une ult ule ugt uge true";
            add(floats, "I", outcomes, "%k = fcmp OP T %a, %b\n%r = sext M %k to I");
            add(floats, "T", "olt ogt", "%k = fcmp OP T %a, %b\n%r = select M %k, T %a, T %b");

            for (_, other, other_size) in LANES.into_iter().filter(|other| count * other.2 <= 64) {
                let (to, is_float) = (vector(other), float_size(other).is_some());
                let ops = match (is_float, other_size.cmp(&size)) {
                    (true, _) => "sitofp uitofp",
                    (_, std::cmp::Ordering::Less) => "trunc",
                    (_, std::cmp::Ordering::Greater) => "sext zext",
                    _ => "bitcast",
                };
                add(ints, &to, ops, "%r = OP T %a to R");
                add(all, &to, if is_float { "sitofp uitofp" } else { "sext zext" }, "%r = OP M %m to R");
                if is_float && other != name {
                    add(floats, &to, if other_size > size { "fpext" } else { "fptrunc" }, "%r = OP T %a to R");
                } else if !is_float {
                    let tame = "%v = call T @llvm.fabs.@SUFFIX(T %a)\n%k = fcmp olt T %v, splat (E 100.0)\n%n = select M %k, T %v, T zeroinitializer";
                    add(floats, &to, "fptosi fptoui", &format!("{tame}\n%r = OP T %n to R"));
                }
            }
            let (whole, each) = (format!("i{}", count * bits), format!("i{count}"));
            add(all, &whole, "bitcast", "%r = OP T %a to R");
            add(all, "T", "bitcast", &format!("%v = load {whole}, ptr %p, align 1\n%r = OP {whole} %v to T"));
            add(all, "i128", "bitcast", &format!("%v = OP M %m to {each}\n%r = zext {each} %v to R"));
            add(
                all,
                "T",
                "bitcast",
                &format!(
                    "%v = load i128, ptr %p, align 1\n%n = trunc i128 %v to {each}\n%k = OP {each} %n to M\n%r = select M %k, T %a, T %b"
                ),
            );
            add(ints, "T", "and or xor", "%k = trunc T %a to M\n%n = OP M %k, %m\n%r = select M %n, T %b, T %c");
            add(
                all,
                "i8",
                "and or xor",
                &format!("%k = call i1 @llvm.vector.reduce.OP.v{count}i1(M %m)\n%r = zext i1 %k to i8"),
            );
            let choice = "%k = extractelement M %m, i32 1\n%n = insertelement M %m, i1 %k, i32 0";
            add(all, "T", "select", &format!("{choice}\n%v = OP i1 %k, T %a, T %b\n%r = OP M %n, T %v, T %c"));
            let join = "br i1 %k, label %yes, label %end\nyes:\nbr label %end\nend:";
            add(
                all,
                "T",
                "phi",
                &format!(
                    "{choice}\n{join}\n%v = OP T [%a, %start], [%b, %yes]\n%w = OP M [%m, %start], [%n, %yes]\n%r = select M %w, T %v, T %c"
                ),
            );
            let index = format!("%w = load i32, ptr %p, align 1\n%n = urem i32 %w, {count}");
            add(
                all,
                "T",
                "extractelement",
                &format!(
                    "{index}\n%e = OP T %a, i32 %n\n%v = insertelement T %b, E %e, i32 1\n%r = insertelement T %v, E %e, i32 %n"
                ),
            );
            add(all, "T", "insertvalue", "%v = OP {i32, T} poison, T %a, 1\n%r = extractvalue {i32, T} %v, 1");
            add(all, "T", "masked.load", "%r = call T @llvm.OP.@SUFFIX.p0(ptr %p, i32 1, M %m, T %b)");
            add(all, "T", "masked.expandload", &call("ptr %p, M %m, T %b"));
            let room = |write: &str| format!("store T %b, ptr @room\n{write}\n%r = load T, ptr @room");
            add(all, "T", "masked.store", &room("call void @llvm.OP.@SUFFIX.p0(T %a, ptr @room, i32 1, M %m)"));
            add(all, "T", "masked.compressstore", &room("call void @llvm.OP.@SUFFIX(T %a, ptr @room, M %m)"));
            let (offsets, pointers) = (vector("i8"), vector("ptr"));
            let places = |base: &str| {
                format!(
                    "%v = load {offsets}, ptr %p, align 1\n%n = and {offsets} %v, splat (i8 7)\n%w = getelementptr E, ptr {base}, {offsets} %n"
                )
            };
            add(
                all,
                "T",
                "masked.gather",
                &format!("{}\n%r = call T @llvm.OP.@SUFFIX.v{count}p0({pointers} %w, i32 1, M %m, T %b)", places("%p")),
            );
            add(
                all,
                "T",
                "masked.scatter",
                &room(&format!(
                    "{}\ncall void @llvm.OP.@SUFFIX.v{count}p0(T %a, {pointers} %w, i32 1, M %m)",
                    places("@room")
                )),
            );
            if count.is_power_of_two() || count.next_power_of_two() * size == 16 {
                let many = "T %a, T %b, T %a, T %b, T %a, T %b, T %a, T %b, T %a, T %c".replace('T', &ty);
                add(
                    if count * size <= 32 { all } else { "" },
                    "T",
                    "last",
                    &format!("%r = call T @OP.@SUFFIX({many})"),
                );
            }
            for _ in 0..8 {
                let mut indices = match count.is_power_of_two() && random.bool() {
                    true => shuffle(random, count, count.min(16 / size)),
                    false => (0..random.usize(2..=64 / size)).map(|_| random.usize(..2 * count)).collect(),
                };
                indices.truncate(if random.u8(..4) == 0 { (indices.len() / 2).max(2) } else { 64 });
                let (listed, length) =
                    (indices.iter().map(|index| format!("i32 {index}")).collect::<Vec<_>>().join(", "), indices.len());
                let text = match random.u8(..5) {
                    0 => format!(
                        "%k = OP M %m, M zeroinitializer, <{length} x i32> <{listed}>\n%r = select <{length} x i1> %k, R zeroinitializer, R undef"
                    ),
                    1 => {
                        let (open, first) =
                            (", i32 poison".repeat(length), (0..length).map(|index| format!("i32 {index}")));
                        let (long, first) = (format!("<{} x", 2 * length), first.collect::<Vec<_>>().join(", "));
                        format!(
                            "%v = OP T %a, T %b, {long} i32> <{listed}{open}>\n%r = OP {long} E> %v, {long} E> poison, <{length} x i32> <{first}>"
                        )
                    }
                    _ => format!("%r = OP T %a, T %b, <{length} x i32> <{listed}>"),
                };
                add(
                    all,
                    &format!("<{length} x E>"),
                    "shufflevector",
                    &text.replace("undef", if "sd".contains(lane) { "splat (E 1.0)" } else { "splat (E 1)" }),
                );
            }
        }
    }
    cases
}

/// The result's type, a colon, the arguments' types, and the intrinsics that have those. A lane's letter is a vector of 128
/// bits, and its capital one of 256. `1`, `2`, `4` and `8` are integers, `p` is an address, and `i` and `j` are immediates of 8 and 32 bits.
const INTRINSICS: &str = include_str!("intrinsics.txt");

fn type_of(letter: char) -> String {
    match LANES.iter().find(|lane| lane.0 == letter.to_ascii_lowercase()) {
        Some((_, name, size)) => format!("<{} x {name}>", if letter.is_uppercase() { 32 } else { 16 } / size),
        None if letter == 'p' => "ptr".into(),
        None if letter == '-' => "void".into(),
        None if letter == 'j' => "i32".into(),
        None => format!("i{}", 8 * letter.to_digit(10).unwrap_or(1)),
    }
}

fn intrinsic_rows() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    INTRINSICS.lines().filter(|line| !line.starts_with('#')).flat_map(|line| {
        let (signature, names) = line.split_once(' ').unwrap();
        let (results, params) = signature.split_once(':').unwrap();
        names.split(' ').map(move |name| (results, params, name))
    })
}

fn intrinsic_cases(random: &mut Rng, has_avx: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for (results, params, name) in intrinsic_rows() {
        if !has_avx && (["avx", "fma", "vcvt"].iter().any(|start| name.starts_with(start)) || name.ends_with("256")) {
            continue;
        }
        for round in 0..if params.contains(['i', 'j']) { 6 } else { 2 } {
            let (mut text, mut arguments) = (String::new(), Vec::new());
            for (index, letter) in params.chars().enumerate() {
                let ty = type_of(letter);
                let value = match letter {
                    'p' => "@room".into(),
                    'i' if name.contains("gather") => (1 << random.u8(..3)).to_string(),
                    'i' | 'j' if name.contains(".cmp.") => random.u8(..if has_avx { 32 } else { 8 }).to_string(),
                    'i' => random.i8(..).to_string(),
                    'j' => random.u8(..if name.contains("sha1") { 4 } else { 8 }).to_string(),
                    _ => format!("%x{index}"),
                };
                if value.starts_with('%') {
                    writeln!(
                        text,
                        "%p{index} = getelementptr i8, ptr %p, i32 {}\n%v{index} = load {ty}, ptr %p{index}, align 1",
                        32 * index % SET
                    )
                    .unwrap();
                    // Indices must be small, and so must counts and lengths to be of interest.
                    let is_small = name.contains("gather") && index == 2
                        || round % 2 == 0
                            && index > 0
                            && (letter == '4' || name.contains(".ps") && !"sdSD".contains(letter));
                    let mask = match LANES.iter().find(|lane| lane.0 == letter.to_ascii_lowercase()) {
                        Some((_, lane, _)) if name.contains("gather") || name.ends_with(['q']) => {
                            format!("splat ({lane} 15)")
                        }
                        Some(_) => format!(
                            "bitcast (<{} x i64> splat (i64 15) to {ty})",
                            if letter.is_uppercase() { 4 } else { 2 }
                        ),
                        None => "15".into(),
                    };
                    writeln!(
                        text,
                        "%x{index} = {}",
                        if is_small { format!("and {ty} %v{index}, {mask}") } else { format!("freeze {ty} %v{index}") }
                    )
                    .unwrap();
                }
                arguments.push(format!("{ty} {value}"));
            }
            let types: Vec<_> = results.chars().map(type_of).collect();
            let mut result = if let [only] = &types[..] { only.clone() } else { format!("{{{}}}", types.join(", ")) };
            let call = format!("call {result} @llvm.x86.{name}({})", arguments.join(", "));
            text += "%w = load <128 x i8>, ptr %p, align 1\nstore <128 x i8> %w, ptr @room\n";
            if results == "-" {
                result = "<32 x i8>".into();
                write!(text, "{call}\n%r = load {result}, ptr @room").unwrap();
            } else {
                write!(text, "%r = {call}").unwrap();
            }
            let lane = params.to_lowercase().chars().find(|letter| "bhwlsd".contains(*letter)).unwrap_or('l');
            cases.push(Case { lane, ty: "<2 x i8>".into(), floats: float_size(&result), result, text });
        }
    }
    cases
}

/// The module under test, and one that only `llc` compiles.
fn modules(random: &mut Rng, features: &str, cases: &[Case]) -> [String; 2] {
    let attributes = format!("attributes #0 = {{ \"target-features\"=\"{features}\" }}\n");
    let size = 32 * ROUNDS * cases.len();
    let mut text = format!(
        "{attributes}@room = internal global [128 x i8] zeroinitializer, align 64\n@results = internal global [{size} x i8] zeroinitializer\n"
    );
    for (lane, ..) in LANES {
        let bytes: String =
            operands(random, lane).iter().chain(&[0; 128]).map(|byte| format!("\\{byte:02x}")).collect();
        writeln!(text, "@{lane} = internal constant [{} x i8] c\"{bytes}\"", bytes.len() / 3).unwrap();
    }
    let (mut calls, mut declarations, mut other) = (String::new(), BTreeSet::new(), BTreeSet::new());
    for (index, Case { lane, ty, result, text: body, .. }) in cases.iter().enumerate() {
        let is_large = body.contains("shufflevector") || result.starts_with("<") && !result.starts_with("<2 ");
        let (compare, half) = (
            if float_size(ty).is_some() { "fcmp ogt" } else { "icmp sgt" },
            if is_large && bytes_of(result) > 32 && random.bool() { 32 } else { 0 },
        );
        writeln!(
            text,
            "define internal void @f{index}(ptr %p, ptr %out) #0 {{\nstart:\n%spare = alloca [128 x i8], align 64\n\
             store <16 x i64> zeroinitializer, ptr %spare\n%q = getelementptr i8, ptr %p, i32 32\n%o = getelementptr i8, ptr %p, i32 64\n\
             %a = load {ty}, ptr %p, align 1\n%b = load {ty}, ptr %q, align 1\n%c = load {ty}, ptr %o, align 1\n%m = {compare} {ty} %b, %c\n\
             {body}\nstore {result} %r, ptr %spare\n%from = getelementptr i8, ptr %spare, i32 {half}\n\
             %seen = load i256, ptr %from\nstore i256 %seen, ptr %out, align 1\nret void\n}}"
        )
        .unwrap();
        writeln!(calls, "call void @rounds(ptr @f{index}, ptr @{lane}, i64 {})", 32 * ROUNDS * index).unwrap();
        for (head, arguments) in body.lines().filter_map(|line| line.split_once("call ")?.1.split_once('(')) {
            let types = without_values(arguments);
            if head.contains("@last") {
                other.insert(format!("define {head}({types} %last) #0 {{\nret {ty} %last\n}}\n"));
            }
            declarations.insert(format!("declare {head}({types})\n"));
        }
    }
    text.extend(declarations);
    write!(
        text,
        "declare i64 @write(i32, ptr, i64)\ndefine internal void @rounds(ptr %f, ptr %data, i64 %offset) noinline {{\nstart:\nbr label %next\nnext:\n\
         %i = phi i64 [0, %start], [%j, %next]\n%p = getelementptr [{SET} x i8], ptr %data, i64 %i\n\
         %first = getelementptr i8, ptr @results, i64 %offset\n%out = getelementptr [32 x i8], ptr %first, i64 %i\n\
         call void %f(ptr %p, ptr %out)\n%j = add i64 %i, 1\n%more = icmp ult i64 %j, {ROUNDS}\nbr i1 %more, label %next, label %done\n\
         done:\nret void\n}}\ndefine i32 @main() {{\n{calls}call i64 @write(i32 1, ptr @results, i64 {size})\nret i32 0\n}}\n"
    )
    .unwrap();
    [text, attributes + &other.into_iter().collect::<String>()]
}

fn bytes_of(vector: &str) -> usize {
    let (count, lane) = vector.trim_matches(['<', '>']).split_once(" x ").unwrap();
    count.parse::<usize>().unwrap() * LANES.iter().find(|known| known.1 == lane).unwrap().2
}

/// The types of a list of arguments.
fn without_values(arguments: &str) -> String {
    let types = arguments.split(", ").map(|it| it.find("> ").map_or(it.split(' ').next().unwrap(), |end| &it[..=end]));
    types.collect::<Vec<_>>().join(", ")
}

fn agrees_with_llc(features: &str, cases: impl Fn(&mut Rng) -> Vec<Case>, levels: &[&str]) {
    let (mut random, sandbox) = (random(), Sandbox::new());
    let cases = cases(&mut random);
    let [subject, other] = modules(&mut random, features, &cases);
    sandbox.write("all.ll", subject).write("other.ll", other);
    for (name, level) in [("all", "-O0"), ("other", "-O1")] {
        let flags = [level, "-mtriple=x86_64-linux-gnu", "-fast-isel=false", "-relocation-model=pic", "-filetype=obj"];
        sandbox.run("llc-19", &[&flags[..], &[&format!("{name}.ll")]].concat()).succeeds();
    }
    sandbox.run("cc", &["all.o", "other.o", "-lm", "-o", "judge"]).succeeds();
    let wanted = output(&sandbox, "./judge", &[]);
    assert_eq!(wanted.len(), 32 * ROUNDS * cases.len());
    for &level in levels {
        let found = if level == "run" {
            output(&sandbox, ELFSMITH, &["run", "all.ll", "other.ll"])
        } else {
            sandbox.elfsmith(&["build", "--verify", level, "all.ll", "other.o", "-lm"]).succeeds();
            output(&sandbox, "./a.out", &[])
        };
        if let Some((case, how)) = difference(&wanted, &found, |case| cases[case].floats) {
            panic!("{features}, {level}: @f{case} on {}\n{}\n{how}", cases[case].ty, cases[case].text);
        }
    }
}

#[test]
#[ignore = "needs llvm-19"]
fn instructions_on_the_baseline() {
    agrees_with_llc("+sse2", general_cases, &["-O0", "-O2"]);
}

#[test]
#[ignore = "needs llvm-19, and a processor of x86-64-v3"]
fn instructions_with_avx2() {
    agrees_with_llc("+avx2,+fma", general_cases, &["-O2"]);
}

#[test]
#[ignore = "needs llvm-19, and a processor of x86-64-v3 with SHA, VAES and VPCLMULQDQ"]
fn intrinsics() {
    let scalar = "+aes,+pclmul,+sha,+bmi,+bmi2,+adx,+crc32";
    agrees_with_llc(&format!("+sse4.2,{scalar}"), |random| intrinsic_cases(random, false), &["-O0", "-O2"]);
    agrees_with_llc(
        &format!("+avx2,+fma,+f16c,+vaes,+vpclmulqdq,{scalar}"),
        |random| intrinsic_cases(random, true),
        &["-O2"],
    );
}

/// Those whose results differ from run to run, or that have none, are in `processor_state.ll`.
#[test]
fn every_intrinsic_has_a_case() {
    let table = std::fs::read_to_string(project_path("src/read/llvm/legalize/packed/x86/table.rs")).unwrap();
    let rest = std::fs::read_to_string(project_path("tests/suite/vectors/processor_state.ll")).unwrap();
    let rows = table.lines().filter(|line| line.starts_with("    pure(\"") || line.starts_with("    acts(\""));
    let names: Vec<_> = rows.flat_map(|row| row.split('"').nth(1).unwrap().split(' ')).collect();
    assert!(names.len() > 300);
    for name in names {
        assert!(intrinsic_rows().any(|row| row.2 == name) || rest.contains(&format!("@llvm.x86.{name}(")), "{name}");
    }
}

#[test]
#[ignore = "needs a processor of x86-64-v3 with RDSEED, VAES and VPCLMULQDQ"]
fn the_processors_state() {
    for level in ["-O0", "-O2"] {
        Sandbox::new()
            .build_and_run(&["--verify", level, &project_path("tests/suite/vectors/processor_state.ll")])
            .succeeds();
    }
}
