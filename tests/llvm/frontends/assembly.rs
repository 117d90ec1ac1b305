//! Rust's `asm!`, `global_asm!` and naked functions. It exits with 0 if all is well.
#![no_std]
#![no_main]

use core::arch::{asm, global_asm, naked_asm};

static BIAS: u64 = 100;

global_asm!(".globl biased", "biased:", "mov rax, [rip + {bias}]", "lea rax, [rax + {scale} * rdi]", "ret", bias = sym BIAS, scale = const 4);

unsafe extern "C" {
    safe fn biased(x: u64) -> u64;
}

#[unsafe(naked)]
extern "C" fn second(_: u64, _: u64) -> u64 {
    naked_asm!(".cfi_startproc", "mov rax, rsi", "ret", ".cfi_endproc")
}

extern "C" fn thrice(x: u64) -> u64 {
    3 * x
}

#[inline(never)]
fn is_odd(x: u64) -> bool {
    // SAFETY: it only tests a register.
    unsafe { asm!("test {x:l}, 1", "jnz {odd}", x = in(reg) x, odd = label { return true }) };
    false
}

#[unsafe(no_mangle)]
extern "C" fn main(count: i32) -> i32 {
    let (one, mut byte, mut float) = (count as u64, 0x12_u8, 1.5_f64);
    let (called, leaves, mut total): (u64, u32, u64);
    // SAFETY: each template names all that it changes.
    unsafe {
        asm!("call {}", sym thrice, in("rdi") one + 4, lateout("rax") called, clobber_abi("C"));
        asm!("mov {0:r}, rbx", "cpuid", "xchg {0:r}, rbx", out(reg) _, inout("eax") 0 => leaves, out("ecx") _, out("edx") _);
        asm!("rol {}, {}", inout(reg_byte) byte, const 4, options(pure, nomem, nostack));
        asm!("addsd {0}, {0}", inout(xmm_reg) float, options(pure, nomem));
        asm!("xor {0:e}, {0:e}", "2:", "push {1}", "add {0}, [rsp]", "pop {1}", "dec {1}", "jnz 2b", out(reg) total, inout(reg) one + 3 => _);
        asm!("addq ${}, {}", const 5, inout(reg) total, options(att_syntax));
    }
    let found = [called, byte.into(), float as u64, total, biased(one), second(1, 2), is_odd(one).into(), is_odd(2 * one).into()];
    i32::from(leaves == 0 || found.iter().zip([15, 0x21, 3, 15, 104, 2, 1, 0]).any(|(&found, wanted)| found != wanted))
}
