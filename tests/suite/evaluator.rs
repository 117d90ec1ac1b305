//! The evaluator against the processor: every operation on every pair of edge values, interpreted and native.
//!
//! Each result is computed twice, from operands in memory and with the last one as a constant.

use std::fmt::Write;

use crate::support::{ELFSMITH, LEVELS, Sandbox};

#[rustfmt::skip]
const INTEGERS: [i64; 24] = [
    0, 1, -1, 2, 3, -7, 31, 32, 63, 64, 127, 128, -129, 255, 0x8000, 0x7fff_ffff, 0x8000_0000, -0x8000_0000, 0xffff_ffff,
    1 << 32, (1 << 53) + 1, 0x4000_0040_0000_0001, i64::MAX, i64::MIN,
];
#[rustfmt::skip]
const FLOATS: [f64; 24] = [
    0.0, -0.0, 1.0, -1.0, 0.1, -0.75, 1.5, 2.5, 3.0, 16_777_217.0, 2_147_483_647.5, 2_147_483_648.0, -2_147_483_649.0,
    4_294_967_296.0, 9.223_372_036_854_776e18, -9.223_372_036_854_776e18, 1.8e19, 1.9e19, 1e-40, 5e-324, f64::MAX,
    f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
];
const COUNT: usize = INTEGERS.len();

struct Operation {
    name: String,
    result: char,
    /// The first operand's type, if there are two, and the last one's.
    operands: (Option<char>, char),
}

fn edges(ty: char) -> [u64; COUNT] {
    match ty {
        's' => FLOATS.map(|value| (value as f32).to_bits().into()),
        'd' => FLOATS.map(f64::to_bits),
        _ => INTEGERS.map(i64::cast_unsigned),
    }
}

fn operations(ty: char) -> Vec<Operation> {
    let mut all = Vec::new();
    let mut add = |names: &str, result, operands| {
        all.extend(names.split(' ').map(|name| Operation {
            name: name.replace('T', &ty.to_string()),
            result,
            operands,
        }));
    };
    let twin = |ty| [('w', 's'), ('s', 'w'), ('l', 'd'), ('d', 'l')].into_iter().find(|pair| pair.0 == ty).unwrap().1;
    add("neg copy", ty, (None, ty));
    add("cast", ty, (None, twin(ty)));
    add("add sub mul div", ty, (Some(ty), ty));
    add("ceqT cneT", 'w', (Some(ty), ty));
    if matches!(ty, 's' | 'd') {
        add("abs sqrt", ty, (None, ty));
        add("swtof uwtof", ty, (None, 'w'));
        add("sltof ultof", ty, (None, 'l'));
        add(if ty == 's' { "truncd" } else { "exts" }, ty, (None, if ty == 's' { 'd' } else { 's' }));
        add("cltT cleT cgtT cgeT coT cuoT", 'w', (Some(ty), ty));
    } else {
        add("clz ctz popcnt bswap", ty, (None, ty));
        add(if ty == 'l' { "extsb extub extsh extuh extsw extuw" } else { "extsb extub extsh extuh" }, ty, (None, 'w'));
        add("stosi stoui", ty, (None, 's'));
        add("dtosi dtoui", ty, (None, 'd'));
        add("rem udiv urem mulh umulh and or xor", ty, (Some(ty), ty));
        add("shl shr sar rotl rotr", ty, (Some(ty), 'w'));
        add("csltT csleT csgtT csgeT cultT culeT cugtT cugeT", 'w', (Some(ty), ty));
        add("csaddoT cuaddoT cssuboT csmuloT cumuloT", 'w', (Some(ty), ty));
    }
    all
}

/// A function that, for each first operand, writes two results for each last one.
fn function(index: usize, Operation { name, result, operands: (first, last) }: &Operation) -> String {
    let mut text = format!("function $f{index}() {{\n@start\n%at =l copy 0\n@next\n");
    if let Some(ty) = first {
        writeln!(text, "%p =l add ${ty}, %at\n%x ={ty} volatile load %p").unwrap();
    }
    for (place, bits) in edges(*last).into_iter().enumerate() {
        let (is_integer_division, mask) = (
            matches!(result, 'w' | 'l') && (name.ends_with("div") || name.ends_with("rem")),
            if *last == 'w' { u32::MAX.into() } else { u64::MAX },
        );
        let mut x = if first.is_some() { "%x, " } else { "" };
        writeln!(text, "%p =l add ${last}, {}\n%y ={last} volatile load %p", 8 * place).unwrap();
        if is_integer_division && bits & mask == mask {
            // The least integer over -1 is a fault.
            writeln!(text, "%odd ={last} or %x, 1").unwrap();
            x = "%odd, ";
        }
        for (half, y) in ["%y".into(), bits.to_string()].into_iter().enumerate() {
            let operation =
                if is_integer_division && bits & mask == 0 { "copy 0".into() } else { format!("{name} {x}{y}") };
            writeln!(text, "%r ={result} {operation}\n%p =l add $row, {}\nstore{result} %r, %p", 16 * place + 8 * half)
                .unwrap();
        }
    }
    let end = if first.is_some() { 8 * COUNT } else { 8 };
    text + &format!(
        "syscall 1, 1, $row, {}\n%at =l add %at, 8\n%more =w cultl %at, {end}\njnz %more, @next, @done\n@done\nret\n}}\n",
        16 * COUNT
    )
}

/// Which NaN an operation gives is not defined.
fn canonical(ty: char, bytes: [u8; 8]) -> Option<u64> {
    let bits = u64::from_le_bytes(bytes) & if matches!(ty, 'w' | 's') { u32::MAX.into() } else { u64::MAX };
    let is_nan = (ty == 's' && f32::from_bits(bits as u32).is_nan()) || (ty == 'd' && f64::from_bits(bits).is_nan());
    (!is_nan).then_some(bits)
}

fn agrees_with_hardware(ty: char) {
    let operations = operations(ty);
    let mut text = format!("data $row = {{ z {} }}\n", 16 * COUNT);
    for ty in "wlsd".chars() {
        writeln!(text, "data ${ty} = {{ l {} }}", edges(ty).map(|bits| bits.to_string()).join(" ")).unwrap();
    }
    text.extend(operations.iter().enumerate().map(|(index, operation)| function(index, operation)));
    let calls: String = (0..operations.len()).map(|index| format!("call $f{index}()\n")).collect();
    let sandbox = Sandbox::new();
    sandbox.write("all.ssa", text + &format!("export function w $main() {{\n@start\n{calls}ret 0\n}}\n"));
    let output = |program, arguments: &[&str]| {
        let output = sandbox.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    let interpreted = output(ELFSMITH, &["run", "all.ssa"]);
    for level in LEVELS {
        sandbox.elfsmith(&["build", "--verify", level, "all.ssa"]).succeeds();
        let native = output("./a.out", &[]);
        let mut results = native.as_chunks().0.iter().zip(interpreted.as_chunks().0);
        for Operation { name, result, operands: (first, last) } in &operations {
            for x in first.map_or(vec![None], |ty| edges(ty).map(Some).into()) {
                for (y, form) in edges(*last).into_iter().flat_map(|y| [(y, "in memory"), (y, "constant")]) {
                    let (&native, &interpreted) = results.next().unwrap();
                    let [native, interpreted] = [native, interpreted].map(|bytes| canonical(*result, bytes));
                    assert_eq!(native, interpreted, "{level}: ={result} {name} {x:x?}, {y:#x} ({form})");
                }
            }
        }
    }
}

#[test]
fn words() {
    agrees_with_hardware('w');
}

#[test]
fn longs() {
    agrees_with_hardware('l');
}

#[test]
fn singles() {
    agrees_with_hardware('s');
}

#[test]
fn doubles() {
    agrees_with_hardware('d');
}
