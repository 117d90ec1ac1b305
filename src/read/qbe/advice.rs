//! What to do about a syntax error. Only errors come here, so none of it needs to be quick.

use crate::ir::vector::Part;
use bstr::ByteSlice;

use super::debug::Statement;
use super::opcode::{self, CallKind, Jump, Opcode};
use super::word::is_name_byte;

/// Words of other languages, and ours for the same.
const FOREIGN: &[(&str, &[&str])] = &[
    ("mod", &["rem", "urem"]),
    ("srem", &["rem"]),
    ("sdiv", &["div"]),
    ("mov", &["copy"]),
    ("lshr", &["shr"]),
    ("ashr", &["sar"]),
    ("br", &["jmp", "jnz"]),
    ("goto", &["jmp"]),
    ("return", &["ret"]),
    ("switch", &["switchw", "switchl"]),
    ("loadb", &["loadsb", "loadub"]),
    ("loadh", &["loadsh", "loaduh"]),
    ("cltw", &["csltw", "cultw"]),
];

/// For a `word` that is no instruction. `rest` is the text after it.
pub fn unknown_instruction(word: &[u8], rest: &[u8]) -> Option<String> {
    let name = word.as_bstr();
    match rest.trim_ascii_start() {
        [b':', ..] => return Some(format!("write a label as `@{name}`")),
        [b'=', ..] => return Some(format!("write a temporary as `%{name}`")),
        _ if word.starts_with(b"alloc") => {
            return Some("`alloc` ends in an alignment that is a power of two, as in `alloc8 SIZE`".into());
        }
        _ => {}
    }
    let foreign = FOREIGN.iter().find(|(foreign, _)| foreign.as_bytes() == word);
    let candidates = foreign.map_or_else(|| opcode::near(word), |(_, ours)| ours.to_vec());
    Some(match candidates.split_last()? {
        (only, []) => format!("did you mean `{only}`?"),
        (last, others) => format!("did you mean `{}` or `{last}`?", others.join("`, `")),
    })
}

/// For an unexpected token at the start of `rest`, if it looks like a habit from elsewhere.
pub fn unexpected(before: &[u8], rest: &[u8]) -> Option<&'static str> {
    let sigil = before.iter().rfind(|&&byte| !is_name_byte(byte) || byte == b'$');
    let touches_name = before.last().is_some_and(|&byte| is_name_byte(byte));
    Some(match rest {
        [b';', ..] | [b'/', b'/' | b'*', ..] => "a newline ends a statement, and `#` starts a comment",
        [b'\'', ..] => "write a character as a number, or as a string in double quotes",
        [b':', ..] if touches_name && sigil == Some(&b'@') => "a label has no colon",
        [b'-' | 0x80.., ..] if touches_name && sigil == Some(&b'$') => {
            "put such a name in quotes, as in `$\"my-name\"`"
        }
        [b'-' | 0x80.., ..] if touches_name && matches!(sigil, Some(b'%' | b'@' | b':')) => {
            "a name holds only ASCII letters, digits, `_`, `.` and `$`"
        }
        _ => return None,
    })
}

/// For a `word` that stands where a temporary's or a parameter's type belongs.
pub fn not_a_type(word: &[u8]) -> Option<String> {
    match word {
        b"b" | b"h" => Some(format!("a temporary is at least a `w`; a call can pass `s{0}` or `u{0}`", word.as_bstr())),
        b"i32" | b"i64" | b"f32" | b"f64" | b"int" | b"long" | b"ptr" | b"float" | b"double" => {
            Some("`w` and `l` are 32-bit and 64-bit integers, and `s` and `d` are floats of those widths".into())
        }
        b"void" => Some("leave the type out".into()),
        _ if opcode::is_known(word) => {
            Some(format!("the result's type follows the `=`, as in `%x =w {}`", word.as_bstr()))
        }
        _ => None,
    }
}

fn placeholder(part: Part) -> &'static str {
    match part {
        Part::Vector | Part::Short => " VECTOR",
        Part::Scalar => " VALUE",
        Part::Word => " COUNT",
        Part::Address => " ADDRESS",
        Part::Index => " LANE",
        Part::Indices => " LANES",
    }
}

/// How an instruction is written.
pub fn usage(opcode: Opcode, spelling: &[u8]) -> Option<String> {
    let operands = match opcode {
        Opcode::Unary(_) => " VALUE",
        Opcode::Binary(op) if op.is_shift() => " VALUE, COUNT",
        Opcode::Binary(_) | Opcode::Overflow(_) | Opcode::Overflows(..) | Opcode::Compare(..) => " VALUE, VALUE",
        Opcode::Vector(op, _) => &op.operands().iter().map(|&part| placeholder(part)).collect::<Vec<_>>().join(","),
        Opcode::Select => " CONDITION, IF_TRUE, IF_FALSE",
        Opcode::Load | Opcode::LoadInteger(..) | Opcode::StackRestore | Opcode::VaStart | Opcode::VaArg => " ADDRESS",
        Opcode::Store(_) | Opcode::Atomic(..) => " VALUE, ADDRESS",
        Opcode::Blit => " FROM, TO, SIZE",
        Opcode::CompareExchange(_) => " EXPECTED, NEW, ADDRESS",
        Opcode::Alloc(_) => " SIZE",
        Opcode::Call(CallKind::Invoke) => " $function(TYPE VALUE, TYPE VALUE), @returned, @unwound",
        Opcode::Call(_) => " $function(TYPE VALUE, TYPE VALUE)",
        Opcode::LandingPad => " cleanup, catch $type, filter($type, $type)",
        Opcode::TypeId => " $type",
        Opcode::Jump(Jump::Resume) => " EXCEPTION, SELECTOR",
        Opcode::Query(_) | Opcode::Breakpoint => "",
        Opcode::Syscall(_) => " NUMBER, VALUE, VALUE",
        Opcode::Check => " OFFSET, SIZE, LENGTH",
        Opcode::Assembly => r#" "TEMPLATE", "CONSTRAINTS" (TYPE VALUE, ...)"#,
        Opcode::Shorthand(index) => super::assembly::SHORTHANDS[usize::from(index)].operands,
        Opcode::Phi => " @from VALUE, @from VALUE",
        Opcode::Jump(Jump::Always) => " @label",
        Opcode::Jump(Jump::IfNotZero) => " VALUE, @if_not_zero, @if_zero",
        Opcode::Jump(Jump::Switch(_)) => " VALUE, @default, KEY @label, KEY @label",
        Opcode::Jump(Jump::Indirect) => " INDEX, @label, @label",
        Opcode::Debug(Statement::Location) => " LINE, COLUMN",
        Opcode::Debug(Statement::File) => " \"name\"",
        Opcode::Debug(Statement::Scope) => " !scope",
        Opcode::Debug(Statement::Call) => " NUMBER, !scope",
        Opcode::Debug(Statement::Variable | Statement::Value) => " !variable, PLACE",
        Opcode::Fence(_) | Opcode::StackSave | Opcode::Nop | Opcode::Jump(Jump::Halt | Jump::Unreachable) => "",
        Opcode::Jump(Jump::Return) => return Some("`ret` takes one value for each of the function's results".into()),
        Opcode::Ordered(_) | Opcode::NoWrap(_) | Opcode::Attribute(_) => return None,
    };
    Some(format!("write `{}{operands}`", spelling.as_bstr()))
}
