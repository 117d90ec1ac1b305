//! A template that is only `syscall` becomes the IR's own, so that it obeys the syscall mode.

use super::statement::statements;
use crate::ir::assembly::{Assembly, Role};
use crate::ir::{Function, Inst, Route, Type, UnaryOp, Value, Values};

/// rax, rdi, rsi, rdx, r10, r8 and r9: the number and the arguments.
const REGISTERS: [u8; 7] = [0, 7, 6, 2, 10, 8, 9];
/// rt_sigreturn, clone, vfork and clone3 cannot be made from inside a function of libc.
const RAW_SYSCALLS: [u32; 4] = [15, 56, 58, 435];

pub fn convert_lone_syscalls(function: &mut Function) {
    let mut outputs = rustc_hash::FxHashMap::<Value, Values>::default();
    for block in function.blocks.indices() {
        for value in std::mem::take(&mut function[block].insts) {
            function[block].insts.push(value);
            let Inst::Assembly { assembly, args, .. } = function[value] else { continue };
            let (assembly, args) = (function[assembly].clone(), Values::from_slice(&function[args]));
            let Some(given) = arguments(&assembly, &args) else { continue };
            function[block].insts.pop();
            let position = function.position_of(value);
            let convert = |function: &mut Function, arg: Value, ty: Type| match (
                function.type_of(arg),
                function.as_constant(arg),
            ) {
                (from, _) if from == ty => arg,
                (_, Some(bits)) => function.constant(ty, bits),
                _ => {
                    let op = if ty == Type::I64 { UnaryOp::ZeroExtend32 } else { UnaryOp::Truncate };
                    function.append(block, Inst::Unary { op, ty, arg }, position)
                }
            };
            let zero = function.constant(Type::I64, 0);
            let count = 1 + given.iter().rposition(Option::is_some).unwrap_or(0);
            let values: Values =
                given[..count].iter().map(|arg| convert(function, arg.unwrap_or(zero), Type::I64)).collect();
            let is_raw = function.as_constant(values[0]).is_some_and(|number| RAW_SYSCALLS.contains(&(number as u32)));
            let call = Inst::Syscall {
                route: if is_raw { Route::Raw } else { Route::ByMode },
                args: function.add_list(&values),
            };
            let result = function.append(block, call, position);

            // The kernel keeps every other register but rcx and r11, which hold nothing of use.
            let mut results = Values::new();
            for (index, operand) in assembly.operands.iter().enumerate().filter(|(_, it)| it.role.is_output()) {
                let kept = assembly.with_arguments(&args).find_map(|(input, arg)| {
                    arg.filter(|_| {
                        input.role == Role::Tied(index)
                            || input.registers.only().is_some() && input.registers == operand.registers
                    })
                });
                results.push(match (operand.registers.only(), kept) {
                    (Some(0), _) => convert(function, result, operand.ty),
                    (_, Some(arg)) => convert(function, arg, operand.ty),
                    _ => function.constant(operand.ty, 0),
                });
            }
            if let Some(&arg) = results.first() {
                function[value] = Inst::Unary { op: UnaryOp::Copy, ty: function.type_of(arg), arg };
                function[block].insts.push(value);
                outputs.insert(value, results);
            }
        }
    }
    for value in (0..function.value_count()).map(Value::new).filter(|_| !outputs.is_empty()) {
        if let Inst::Result { ty, of, index } = function[value]
            && let Some(results) = outputs.get(&of)
        {
            function[value] = Inst::Unary { op: UnaryOp::Copy, ty, arg: results[usize::from(index)] };
        }
    }
}

/// What each of [`REGISTERS`] is given, if the template is a lone `syscall` that is given its number.
fn arguments(assembly: &Assembly, args: &[Value]) -> Option<[Option<Value>; 7]> {
    let all = statements(&assembly.template);
    let is_lone = matches!(&all[..], [only] if only.text.eq_ignore_ascii_case(b"syscall"));
    let is_plain = |role| !matches!(role, Role::Flag(_) | Role::Label);
    let is_integer = |ty| matches!(ty, Type::I32 | Type::I64);
    let given = REGISTERS.map(|register| {
        assembly
            .with_arguments(args)
            .find_map(|(operand, arg)| arg.filter(|_| operand.registers.only() == Some(register)))
    });
    let suits = assembly.operands.iter().all(|operand| is_plain(operand.role) && is_integer(operand.ty));
    (is_lone && suits && given[0].is_some()).then_some(given)
}
