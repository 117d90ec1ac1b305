//! Writes the IL that makes one of libc's functions behave as its syscall: it gives the result or `-errno`, leaves
//! `errno` alone, and is no place for a thread to be cancelled.

use std::fmt::Write;

use crate::kernel::{Guard, Outcome, Wrapper};

/// Takes a number and six arguments, and picks the adapter for the number.
pub const DISPATCHER: &str = "__rtl_syscall_by_number";
/// Only glibc has it.
pub const GLIBC_MARK: &str = "gnu_get_libc_version";
const CANCELLATION: &str = "pthread_setcancelstate";

/// From the second page to the end of the lower half of 48 bits.
const PROGRAM_ADDRESSES: std::ops::Range<u64> = 4096..(1 << 47) - 4096;

pub fn name(wrapper: &Wrapper) -> String {
    format!("__rtl_syscall_{}", wrapper.call.name())
}

/// The names that must be libc's for an adapter to work.
pub fn imports(wrapper: &Wrapper) -> impl Iterator<Item = &'static str> {
    [wrapper.function].into_iter().chain(wrapper.is_cancellation_point.then_some(CANCELLATION))
}

/// An adapter for each of `wrappers`, and a dispatcher among those that are `dispatched`, if there are any.
pub fn text(wrappers: &[&Wrapper], dispatched: &[&Wrapper]) -> String {
    let mut text = String::new();
    if wrappers.iter().any(|wrapper| wrapper.needs_glibc) {
        _ = writeln!(text, "weak declare ${GLIBC_MARK}");
    }
    wrappers.iter().for_each(|wrapper| text += &adapter(wrapper));
    if !dispatched.is_empty() {
        _ = writeln!(text, "\nfunction l ${DISPATCHER}(l %number, {}) {{\n@start", arguments(6, "l ").join(", "));
        for wrapper in dispatched {
            let (call, number, passed) =
                (wrapper.call, wrapper.call.id(), arguments(wrapper.arguments, "l ").join(", "));
            _ = writeln!(text, "\t%matches =w ceqw %number, {number}\n\tjnz %matches, @{call}, @not_{call}\n@{call}");
            _ = writeln!(text, "\t%result =l call ${}({passed})\n\tret %result\n@not_{call}", name(wrapper));
        }
        _ = writeln!(text, "\t%result =l syscall %number, {}\n\tret %result\n}}", arguments(6, "").join(", "));
    }
    text
}

fn arguments(count: usize, ty: &str) -> Vec<String> {
    (0..count).map(|index| format!("{ty}%a{index}")).collect()
}

fn adapter(wrapper: &Wrapper) -> String {
    let Wrapper { function, outcome, .. } = *wrapper;
    let mut lines = Vec::new();
    let mut tests: Vec<_> = wrapper.guards.iter().map(test).collect();
    // An object does not know its libc, so the program looks as it runs.
    if wrapper.needs_glibc {
        lines.push(format!("weak declare ${function}"));
        tests.extend([GLIBC_MARK, function].map(|name| format!("%holds =w cnel ${name}, 0")));
    }
    lines.push(format!("function l ${}({}) {{\n@start", name(wrapper), arguments(wrapper.arguments, "l ").join(", ")));
    lines.extend(
        tests.iter().zip(1..).map(|(test, next)| format!("\t{test}\n\tjnz %holds, @held{next}, @thunk\n@held{next}")),
    );

    let mut passed = arguments(wrapper.arguments, "l ");
    passed.extend(wrapper.takes_flags.then(|| "w 0".into()));
    wrapper.variadic_after.inspect(|&count| passed.insert(count, "...".into()));
    let ty = if outcome == Outcome::Long { 'l' } else { 'w' };
    let mut call = format!("\t%given ={ty} call ${function}({})", passed.join(", "));
    if wrapper.is_cancellation_point {
        let disable = format!("\t%state =l alloc4 4\n\tcall ${CANCELLATION}(w 1, l %state)");
        call = format!("{disable}\n{call}\n\t%was =w loadw %state\n\tcall ${CANCELLATION}(w %was, l %state)");
    }
    lines.push("\t%errno =l call $__errno_location()\n\t%saved =w loadw %errno".into());
    lines.extend((outcome == Outcome::Niceness).then(|| "\tstorew 0, %errno".into()));
    lines.push(call);
    lines.push("\t%code =w loadw %errno\n\tstorew %saved, %errno".into());
    lines.push(format!("\t{}", match outcome {
        Outcome::Int => "%result =l extsw %given\n\t%failed =w ceqw %given, -1",
        Outcome::Long => "%result =l copy %given\n\t%failed =w ceql %given, -1",
        Outcome::Unsigned => "%result =l extuw %given\n\t%failed =w copy 0",
        Outcome::ErrorNumber => "%result =l copy 0\n\t%code =w copy %given\n\t%failed =w copy %given",
        Outcome::Niceness => {
            "%priority =w sub 20, %given\n\t%result =l extsw %priority\n\t%failed =w ceqw %given, -1\n\t%failed =w mul %failed, %code"
        }
    }));
    lines.push("\tjnz %failed, @failed, @done\n@failed\n\t%result =l extsw %code\n\t%result =l neg %result\n@done\n\tret %result".into());
    if !tests.is_empty() {
        let operands = [vec![wrapper.call.id().to_string()], arguments(wrapper.arguments, "")].concat();
        lines.push(format!("@thunk\n\t%result =l syscall {}\n\tret %result", operands.join(", ")));
    }
    format!("\n{}\n}}\n", lines.join("\n"))
}

/// Sets `%holds`.
fn test(guard: &Guard) -> String {
    let std::ops::Range { start, end } = PROGRAM_ADDRESSES;
    let is_mapped =
        |index| format!("%distance =l sub %a{index}, {start}\n\t%holds =w cultl %distance, {}", end - start);
    match *guard {
        Guard::Clear(index, bits) => format!("%bits =l and %a{index}, {}\n\t%holds =w ceql %bits, 0", bits as i64),
        Guard::Not(index, value) => format!("%holds =w cnew %a{index}, {value}"),
        Guard::Mapped(index) => is_mapped(index),
        Guard::MappedOrNull(index) => {
            format!("{}\n\t%is_null =w ceql %a{index}, 0\n\t%holds =w or %holds, %is_null", is_mapped(index))
        }
    }
}
