//! What a mnemonic may mean: AT&T's suffixes and names, the synonyms of conditions, and operands that go unwritten.

use std::sync::LazyLock;

use iced_x86::{Code, Mnemonic, Register};
use rustc_hash::FxHashMap;

use super::Syntax;
use super::expression::Expression;
use super::operand::Operand;
use crate::ir::assembly::CONDITIONS;

/// One way to read a mnemonic and its operands.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub codes: &'static [Code],
    pub operands: Vec<Operand>,
    /// In bytes, from a suffix.
    pub operand_size: Option<usize>,
    /// Of the memory operand, or of the source of an extension.
    pub source_size: Option<usize>,
    pub is_far: bool,
    /// `movabs`
    pub is_absolute: bool,
}

/// The forms of an instruction. iced-x86 builds its tables at the first call.
fn forms(name: &str) -> Option<&'static [Code]> {
    static FORMS: LazyLock<FxHashMap<String, Vec<Code>>> = LazyLock::new(|| {
        let mut forms = FxHashMap::<Mnemonic, Vec<Code>>::default();
        for info in Code::values().map(Code::op_code) {
            if info.is_instruction() && info.mode64() && info.intel_decoder64() && info.decoder_option() == 0 {
                forms.entry(info.mnemonic()).or_default().push(info.code());
            }
        }
        forms.into_iter().map(|(mnemonic, codes)| (format!("{mnemonic:?}").to_ascii_lowercase(), codes)).collect()
    });
    let name = SYNONYMS.iter().find(|(synonym, _)| *synonym == name).map_or(name, |(_, name)| name);
    let conditional = || {
        let stem = ["j", "set", "cmov"].into_iter().find(|stem| name.starts_with(stem))?;
        let spellings = CONDITIONS.iter().find(|spellings| spellings.contains(&&name[stem.len()..]))?;
        FORMS.get(&format!("{stem}{}", spellings[0]))
    };
    FORMS.get(name).or_else(conditional).map(Vec::as_slice)
}

#[rustfmt::skip]
const SYNONYMS: &[(&str, &str)] = &[
    ("cbtw", "cbw"), ("cwtl", "cwde"), ("cltq", "cdqe"), ("cwtd", "cwd"), ("cltd", "cdq"), ("cqto", "cqo"),
    ("sal", "shl"), ("loopz", "loope"), ("loopnz", "loopne"), ("xlat", "xlatb"), ("ud2a", "ud2"), ("icebp", "int1"),
    ("pushf", "pushfq"), ("popf", "popfq"), ("iret", "iretd"), ("iretl", "iretd"), ("sysretl", "sysret"),
    ("lret", "retf"), ("movabs", "mov"), ("ljmp", "jmp"), ("lcall", "call"), ("fxsaveq", "fxsave64"),
    ("fxrstorq", "fxrstor64"), ("xsaveq", "xsave64"), ("xrstorq", "xrstor64"), ("fwait", "wait"),
    ("fcompi", "fcomip"), ("fucompi", "fucomip"), ("fcmovnae", "fcmovb"), ("fcmovna", "fcmovbe"),
    ("fcmovae", "fcmovnb"), ("fcmova", "fcmovnbe"), ("pushfw", "pushf"), ("popfw", "popf"), ("iretw", "iret"),
    ("sysexitl", "sysexit"), ("sysexitd", "sysexit"), ("sysretd", "sysret"),
];

/// The immediates of `cmpps` and its kin, in order.
#[rustfmt::skip]
const FLOAT_PREDICATES: [&str; 32] = [
    "eq", "lt", "le", "unord", "neq", "nlt", "nle", "ord", "eq_uq", "nge", "ngt", "false", "neq_oq", "ge", "gt", "true",
    "eq_os", "lt_oq", "le_oq", "unord_s", "neq_us", "nlt_uq", "nle_uq", "ord_s", "eq_us", "nge_uq", "ngt_uq",
    "false_os", "neq_os", "ge_oq", "gt_oq", "true_us",
];
const INTEGER_PREDICATES: [&str; 7] = ["eq", "lt", "le", "false", "neq", "nlt", "nle"];

fn suffix_size(suffix: &str) -> Option<usize> {
    ["b", "w", "l", "q"].iter().position(|known| *known == suffix).map(|power| 1 << power)
}

/// `operands` are as they were written. There is no reading if the mnemonic is unknown.
pub fn readings(name: &str, mut operands: Vec<Operand>, syntax: Syntax) -> Vec<Reading> {
    if syntax == Syntax::Att && !name.starts_with("enter") {
        operands.reverse();
    }
    let (is_far, is_absolute) = (name.starts_with("ljmp") || name.starts_with("lcall"), name.starts_with("movabs"));
    let mut all = Vec::new();
    let mut add = |name: &str, operand_size, source_size, immediate: Option<usize>| {
        let mut operands = operands.clone();
        operands.extend(immediate.map(|value| Operand::Immediate(Expression::number(value as i64))));
        let name = complete(name, &mut operands, syntax);
        let Some(codes) = forms(&name) else { return false };
        if matches!(&*name, "test" | "xchg") {
            let operands = operands.iter().rev().cloned().collect();
            all.push(Reading { codes, operands, operand_size, ..Reading::default() });
        }
        all.insert(0, Reading { codes, operands, operand_size, source_size, is_far, is_absolute });
        true
    };

    let is_exact = add(name, None, None, None);
    let (stem, suffix) = name.split_at(name.floor_char_boundary(name.len().saturating_sub(1)));
    if let Some(sizes) = name.strip_prefix("movs").or(name.strip_prefix("movz")).filter(|it| it.is_ascii()) {
        let sizes = sizes.strip_prefix('x').unwrap_or(sizes);
        let (from, to) = sizes.split_at(sizes.len().min(1));
        if suffix_size(from).is_some() && (to.is_empty() || suffix_size(to).is_some()) {
            add(&format!("{}x", &name[..4]), suffix_size(to), suffix_size(from), None);
        }
        if name.starts_with("movs") && matches!((from, to), ("l", "q" | "") | ("", "")) {
            add("movsxd", Some(8), None, None);
        }
    }
    for string in ["movs", "cmps", "lods", "stos", "scas", "ins", "outs"] {
        match name.strip_prefix(string) {
            Some("") => {
                ["b", "w", "d", "q"].iter().for_each(|size| _ = add(&format!("{string}{size}"), None, None, None))
            }
            Some("l") => _ = add(&format!("{string}d"), None, None, None),
            _ => {}
        }
    }
    let has_long_register = operands.iter().any(|operand| operand.register().is_some_and(Register::is_gpr64));
    match name {
        "movq" => _ = add("mov", Some(8), None, None),
        "movd" | "vmovd" if has_long_register => _ = add(&format!("{stem}q"), None, None, None),
        _ if let Some((name, immediate)) = with_immediate(name) => _ = add(&name, None, None, Some(immediate)),
        _ if is_exact => {}
        _ if stem.contains("pcmpestr") && suffix == "q" => _ = add(&format!("{stem}64"), None, None, None),
        _ if stem.contains("pcmpestr") && suffix == "l" => _ = add(stem, None, None, None),
        _ if let Some(stem) = name.strip_suffix("ll").filter(|stem| matches!(*stem, "fild" | "fistp" | "fisttp")) => {
            add(stem, None, Some(8), None);
        }
        _ if name.starts_with('f') => {
            let sizes =
                if name.starts_with("fi") { [("s", 2), ("l", 4), ("q", 8)] } else { [("s", 4), ("l", 8), ("t", 10)] };
            sizes
                .iter()
                .filter(|(letter, _)| *letter == suffix)
                .for_each(|&(_, size)| _ = add(stem, None, Some(size), None));
        }
        _ if let Some(power) =
            ["x", "y", "z"].iter().position(|it| *it == suffix).filter(|_| name.starts_with('v')) =>
        {
            add(stem, None, Some(16 << power), None);
        }
        _ if let Some(size) = suffix_size(suffix) => _ = add(stem, Some(size), None, None),
        _ => {}
    }
    all
}

/// `cmpltps` is `cmpps` with an immediate of 1.
fn with_immediate(name: &str) -> Option<(String, usize)> {
    let spelled = |stem: &str, predicates: &[&str], types: &[&str]| {
        let rest = name.strip_prefix(stem)?;
        types.iter().find_map(|ty| {
            let predicate = rest.strip_suffix(ty)?;
            Some((format!("{stem}{ty}"), predicates.iter().position(|known| *known == predicate)?))
        })
    };
    let halves = |stem: &str| {
        let (_, index) = spelled(stem, &["lqlq", "hqlq", "lqhq", "hqhq"], &["dq"])?;
        Some((format!("{stem}qdq"), [0x00, 0x01, 0x10, 0x11][index]))
    };
    spelled("cmp", &FLOAT_PREDICATES[..8], &["ps", "pd", "ss", "sd"])
        .or_else(|| spelled("vcmp", &FLOAT_PREDICATES, &["ps", "pd", "ph", "ss", "sd", "sh"]))
        .or_else(|| spelled("vpcmp", &INTEGER_PREDICATES, &["ub", "uw", "ud", "uq", "b", "w", "d", "q"]))
        .or_else(|| halves("pclmul").or_else(|| halves("vpclmul")))
}

/// Makes the operands those of iced-x86's tables, and gives the name to look up.
fn complete(name: &str, operands: &mut Vec<Operand>, syntax: Syntax) -> String {
    let registers: Vec<_> = operands.iter().map(Operand::register).collect();
    match (name, &registers[..]) {
        ("rol" | "ror" | "rcl" | "rcr" | "shl" | "sal" | "shr" | "sar", [_]) => {
            operands.push(Operand::Immediate(Expression::number(1)));
        }
        ("shld" | "shrd", [_, _]) => operands.push(Operand::Register(Register::CL)),
        ("imul", [Some(_), None]) if matches!(operands[1], Operand::Immediate(_)) => {
            operands.insert(0, operands[0].clone())
        }
        ("blendvps" | "blendvpd" | "pblendvb" | "sha256rnds2", [_, _, Some(Register::XMM0)]) => operands.truncate(2),
        ("monitor" | "mwait" | "monitorx" | "mwaitx", _) if registers.iter().all(Option::is_some) => operands.clear(),
        // The register's size changes nothing here, so it needs no prefix.
        ("lmsw" | "lldt" | "ltr" | "verr" | "verw", &[Some(register)]) if register.is_gpr16() => {
            operands[0] = Operand::Register(register.full_register32());
        }
        (
            "str" | "sldt" | "movmskps" | "movmskpd" | "pmovmskb" | "vmovmskps" | "vmovmskpd" | "vpmovmskb",
            &[Some(to), ..],
        ) if to.is_gpr64() => {
            operands[0] = Operand::Register(to.full_register32());
        }
        ("fnstsw" | "fstsw", []) => operands.push(Operand::Register(Register::AX)),
        _ if name.starts_with('f') && registers.iter().all(|it| it.is_some_and(Register::is_st)) => {
            return complete_x87(name, operands, syntax);
        }
        _ => {}
    }
    name.into()
}

fn complete_x87(name: &str, operands: &mut Vec<Operand>, syntax: Syntax) -> String {
    let [top, second] = [Register::ST0, Register::ST1].map(Operand::Register);
    let stem = name.strip_suffix('p').unwrap_or(name);
    if matches!(stem, "fxch" | "fcom" | "fucom" | "fcomi" | "fucomi" | "fcompi" | "fucompi")
        || name.starts_with("fcmov")
    {
        match operands.len() {
            0 if name != "fcompp" && name != "fucompp" => operands.extend([top, second]),
            1 => operands.insert(0, top),
            _ => {}
        }
    }
    if !matches!(stem, "fadd" | "fmul" | "fsub" | "fsubr" | "fdiv" | "fdivr") {
        return name.into();
    }
    let pops = stem != name || operands.is_empty();
    let [top, second] = [Register::ST0, Register::ST1].map(Operand::Register);
    match operands.len() {
        0 => operands.extend([second, top]),
        1 => operands.insert(usize::from(pops), top),
        _ => {}
    }
    // AT&T's syntax swaps each of these with its reverse whenever the result goes below the top.
    let is_swapped = syntax == Syntax::Att && (pops || operands[0].register() != Some(Register::ST0));
    let stem = match stem {
        "fsub" if is_swapped => "fsubr",
        "fdiv" if is_swapped => "fdivr",
        "fsubr" | "fdivr" if is_swapped => &stem[..4],
        _ => stem,
    };
    format!("{stem}{}", if pops { "p" } else { "" })
}
