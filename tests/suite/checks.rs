//! `check`, with and without `--checks=schedule`, on offsets and lengths at both ends of their range.

use std::fmt::Write;

use crate::support::{LEVELS, Sandbox};

const SIGILL: i32 = 4;

#[derive(Clone, Copy)]
enum Step {
    /// A distance from the base, and a size.
    Check(i64, u64),
    Print,
}
use Step::{Check, Print};

const SHAPES: &[&[Step]] = &[
    &[Check(0, 1), Check(1, 1), Check(2, 2)],
    &[Check(4, 4), Check(0, 4)],
    &[Check(0, 1), Check(6, 2)],
    &[Check(5, 1), Check(-2, 1), Check(2, 0)],
    &[Check(0, 2), Print, Check(2, 2), Check(4, 2), Print],
    &[Check(0, 1), Check(6, 1), Print, Check(2, 2)],
    &[Check(0, 4), Check(4, 4), Print, Check(3, 2), Check(-1, 1)],
    &[Check(0, u64::MAX), Check(1, 1)],
    &[Check(0, 0), Check(i64::MIN, 1)],
];
const NUMBERS: [i64; 16] = [0, 1, 2, 3, 4, 6, 7, 8, 9, i64::MAX, -9, -8, -6, -4, -2, -1];

/// Calls each shape with each base and length, and goes on after a trap.
const DRIVER: &str = "
data $buffer = align 16 { z 256 }
function $on_trap(w %signal) {
@start
	call $siglongjmp(l $buffer, w 1)
	hlt
}
function $try(l %shape, l %base, l %length) {
@start
	%trapped =w call $__sigsetjmp(l $buffer, w 1)
	jnz %trapped, @trap, @call
@call
	call %shape(l %base, l %length)
	call $putchar(w 10)
	ret
@trap
	call $putchar(w 33)
	ret
}
function $try_all(l %shape) {
@start
	%case =l copy 0
@next
	%row =l and %case, 240
	%row =l shr %row, 1
	%row =l add $numbers, %row
	%column =l and %case, 15
	%column =l mul %column, 8
	%column =l add $numbers, %column
	%base =l loadl %row
	%length =l loadl %column
	call $try(l %shape, l %base, l %length)
	%case =l add %case, 1
	%more =w cultl %case, 256
	jnz %more, @next, @done
@done
	ret
}
";

fn function(name: &str, shape: &[Step]) -> String {
    let step = |step: &Step| match step {
        Check(distance, size) => format!("%offset =l add %base, {distance}\ncheck %offset, {size}, %length\n"),
        Print => "call $putchar(w 46)\n".into(),
    };
    format!("function {name}(l %base, l %length) {{\n@start\n{}ret\n}}\n", shape.iter().map(step).collect::<String>())
}

fn expected(shape: &[Step], base: i64, length: i64) -> String {
    let mut text = String::new();
    for &step in shape {
        match step {
            Check(distance, size) => {
                if u128::from(base.wrapping_add(distance) as u64) + u128::from(size) > u128::from(length as u64) {
                    return text + "!";
                }
            }
            Print => text.push('.'),
        }
    }
    text + "\n"
}

#[test]
fn scheduling_changes_neither_which_runs_trap_nor_what_they_show() {
    let mut text = format!("{DRIVER}data $numbers = {{ l {} }}\n", NUMBERS.map(|number| number.to_string()).join(" "));
    let (mut calls, mut output) = (String::new(), String::new());
    for (index, shape) in SHAPES.iter().enumerate() {
        text += &function(&format!("$shape{index}"), shape);
        writeln!(calls, "call $try_all(l $shape{index})").unwrap();
        output.extend(NUMBERS.iter().flat_map(|&base| NUMBERS.map(|length| expected(shape, base, length))));
    }
    text += &format!("export function w $main() {{\n@start\ncall $signal(w {SIGILL}, l $on_trap)\n{calls}ret 0\n}}\n");
    let sandbox = Sandbox::new();
    sandbox.write("checks.ssa", text);
    for level in LEVELS {
        sandbox.build_and_run(&["checks.ssa", "--verify", level]).succeeds().prints(&output);
        sandbox.build_and_run(&["checks.ssa", "--verify", level, "--checks=schedule"]).succeeds().prints(&output);
    }
}

#[test]
fn the_interpreter_traps_on_the_same_runs() {
    let sandbox = Sandbox::new();
    for (shape, base, length) in SHAPES.iter().flat_map(|shape| [(shape, 2, 7), (shape, 2, 99), (shape, -4, -1)]) {
        let call = format!("call $shape(l {base}, l {length})\ncall $putchar(w 10)");
        sandbox.write(
            "one.ssa",
            function("$shape", shape) + &format!("export function w $main() {{\n@start\n{call}\nret 0\n}}\n"),
        );
        let (run, output) = (sandbox.elfsmith(&["run", "--checks=schedule", "one.ssa"]), expected(shape, base, length));
        match output.strip_suffix('!') {
            Some(shown) => run.dies_of(SIGILL).prints(shown).complains("check failed"),
            None => run.succeeds().prints(&output),
        };
    }
}

#[test]
fn scheduling_leaves_one_check_of_neighbours_at_every_level() {
    let sandbox = Sandbox::new();
    sandbox.write("one.ssa", format!("export {}", function("$shape", SHAPES[0])));
    for level in LEVELS {
        let dump =
            sandbox.elfsmith(&["build", "-c", level, "--checks=schedule", "--dump-after=schedule-checks", "one.ssa"]);
        assert_eq!(dump.succeeds().stderr.matches("\tcheck ").count(), 1);
    }
}
