//! Checks pieces of LLVM IR against tables of operands and expected results, all of them integers.

use std::fmt::Write;

use num_bigint::BigInt;

use crate::support::{Finished, LEVELS, Sandbox};

/// The names of a case's operands.
const NAMES: [&str; 3] = ["%a", "%b", "%c"];
/// How many rows of each case also run with their operands written as constants.
const FOLDED_ROWS: usize = 2;

pub struct Case {
    /// Computes `%r` from `%a`, `%b` and `%c`. No other name starts with those letters.
    pub code: String,
    pub operand_bits: u32,
    pub result_bits: u32,
    pub rows: Vec<(Vec<BigInt>, BigInt)>,
}

pub fn power(bits: u32) -> BigInt {
    BigInt::from(1) << bits
}

pub fn unsigned(number: &BigInt, bits: u32) -> BigInt {
    number & (power(bits) - 1)
}

pub fn signed(number: &BigInt, bits: u32) -> BigInt {
    unsigned(&(number + power(bits - 1)), bits) - power(bits - 1)
}

impl Case {
    /// A function that checks the rows from `first` on. From operand `folded` on, those of that row are constants.
    fn write_check(&self, text: &mut String, index: usize, first: usize, folded: usize) {
        let (bits, operands) = (self.operand_bits, &self.rows[first].0);
        let (room, columns) = (self.room(), operands.len() + 1);
        let end = if folded < operands.len() { first + 1 } else { self.rows.len() };
        let mut code = self.code.clone();
        let cell = |column| format!("getelementptr [{columns} x i{room}], ptr @rows{index}, i64 %row, i64 {column}");
        writeln!(text, "define void @check{index}.{first}.{folded}() {{\nstart:\n br label %next\nnext:").unwrap();
        writeln!(text, " %row = phi i64 [{first}, %start], [%later, %next]").unwrap();
        for (column, (name, operand)) in NAMES.iter().zip(operands).enumerate() {
            if column >= folded {
                code = code.replace(name, &signed(operand, bits).to_string());
            }
            writeln!(text, " %p{column} = {}\n %w{column} = load volatile i{room}, ptr %p{column}", cell(column))
                .unwrap();
            writeln!(text, " {name} = trunc i{room} %w{column} to i{bits}").unwrap();
        }
        writeln!(text, "{code}\n %wide = zext i{} %r to i{room}\n store i{room} %wide, ptr @got", self.result_bits)
            .unwrap();
        writeln!(
            text,
            " %want = {}\n call void @judge(i32 {index}, i64 %row, ptr %want, i64 {})",
            cell(columns - 1),
            room / 8
        )
        .unwrap();
        writeln!(text, " %later = add i64 %row, 1\n %more = icmp ult i64 %later, {end}").unwrap();
        writeln!(text, " br i1 %more, label %next, label %done\ndone:\n ret void\n}}").unwrap();
    }

    /// The width of a table's cell. It leaves bits above each operand, which are set to be ignored.
    fn room(&self) -> u32 {
        (self.operand_bits.max(self.result_bits) + 1).next_power_of_two().max(64)
    }

    fn write_rows(&self, text: &mut String, index: usize) {
        let (room, mut cells) = (self.room(), Vec::new());
        for (row, (operands, result)) in self.rows.iter().enumerate() {
            let litter = BigInt::from(-1 - (row as i64 % 3) * 0x5a5a_5a5b) << self.operand_bits;
            let operands = operands.iter().map(|operand| unsigned(operand, self.operand_bits) + &litter);
            let row = operands.chain([unsigned(result, self.result_bits)]);
            cells.extend(row.map(|cell| format!("i{room} {}", signed(&cell, room))));
        }
        writeln!(text, "@rows{index} = constant [{} x i{room}] [{}]", cells.len(), cells.join(", ")).unwrap();
    }
}

const JUDGE: &str = r#"
@got = global [1024 x i8] zeroinitializer, align 16
@format = constant [8 x i8] c"%d %ld\0A\00"
declare i32 @memcmp(ptr, ptr, i64)
declare i32 @printf(ptr, ...)
define void @judge(i32 %case, i64 %row, ptr %want, i64 %size) {
  %order = call i32 @memcmp(ptr @got, ptr %want, i64 %size)
  %same = icmp eq i32 %order, 0
  br i1 %same, label %right, label %wrong
wrong:
  call i32 (ptr, ...) @printf(ptr @format, i32 %case, i64 %row)
  br label %right
right:
  ret void
}
"#;

fn module(cases: &[Case]) -> String {
    let (mut text, mut calls) = (String::from(JUDGE), String::new());
    let mut intrinsics = std::collections::BTreeSet::new();
    for (index, case) in cases.iter().enumerate() {
        case.write_rows(&mut text, index);
        let (rows, operands) = (case.rows.len(), case.rows[0].0.len());
        // The last operand alone is constant, and then all are.
        let folds = (0..FOLDED_ROWS).map(|turn| ((index * 7 + turn * 11) % rows, (operands - 1) * (1 - turn % 2)));
        for (first, folded) in std::collections::BTreeSet::from_iter(folds.chain([(0, operands)])) {
            case.write_check(&mut text, index, first, folded);
            writeln!(calls, " call void @check{index}.{first}.{folded}()").unwrap();
        }
        intrinsics.extend(case.code.split("@llvm.").skip(1).map(|rest| rest.split('(').next().unwrap()));
    }
    // A call spells the types out, so a declaration need not.
    intrinsics.iter().for_each(|name| writeln!(text, "declare void @llvm.{name}(...)").unwrap());
    text + &format!("define i32 @main() {{\n{calls} ret i32 0\n}}\n")
}

fn run(cases: &[Case], level: &str) -> Finished {
    Sandbox::new().write("table.ll", module(cases)).build_and_run(&["table.ll", "-lm", "--verify", level]).succeeds()
}

pub fn check(cases: &[Case]) {
    for level in LEVELS {
        let describe = |line: &str| {
            let [case, row] = [0, 1].map(|field| line.split(' ').nth(field).unwrap().parse::<usize>().unwrap());
            format!("{}\nshould map {:x?}\n", cases[case].code, cases[case].rows[row])
        };
        let failures: String = run(cases, level).stdout.lines().take(10).map(describe).collect();
        assert!(failures.is_empty(), "at {level}:\n{failures}");
    }
}

#[test]
fn a_wrong_row_is_reported() {
    let rows = [(1, 2), (2, 3), (3, 5)].map(|(a, result)| (vec![a.into()], result.into())).into();
    let case = Case { code: "%r = add i70 %a, 1".into(), operand_bits: 70, result_bits: 70, rows };
    run(&[case], "-O1").mentions("0 2\n");
}
