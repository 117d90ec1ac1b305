//! What the compiler knows of Linux's syscalls on x86-64: which return in a way that no function does, which libc must
//! be told of, and [which are one of libc's functions](WRAPPERS).

mod wrappers;

pub use syscalls::x86_64::Sysno;
pub use wrappers::{Guard, Outcome, WRAPPERS, Wrapper};

/// How a syscall returns, if that is not once and to the frame that made it. None of these can go through libc.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Return {
    /// Also in a child, which may have a stack of its own.
    InChild,
    /// First in a child that borrows the stack.
    InChildFirst,
    /// To the code that a signal interrupted, as the frame at the stack pointer says.
    FromHandler,
}

/// The kernel reads only the low half of a number.
pub fn syscall(number: u64) -> Option<Sysno> {
    Sysno::new(number as u32 as usize)
}

pub fn unusual_return(call: Sysno) -> Option<Return> {
    match call {
        Sysno::clone | Sysno::clone3 => Some(Return::InChild),
        Sysno::vfork => Some(Return::InChildFirst),
        Sysno::rt_sigreturn => Some(Return::FromHandler),
        _ => None,
    }
}

/// What goes wrong when a loaded libc does not know of a call, and what to do instead.
pub fn hazard(call: Sysno) -> Option<(&'static str, &'static str)> {
    Some(match call {
        Sysno::brk => ("malloc will hand out the same memory", "use `rtl_alloc` or mmap"),
        Sysno::fork => ("the child may deadlock in malloc, and has a stale thread id", "call `rtl_fork`"),
        Sysno::clone | Sysno::clone3 => {
            ("a thread made this way shares its parent's errno and malloc state", "call `rtl_spawn` or `rtl_fork`")
        }
        Sysno::exit | Sysno::exit_group => {
            ("buffered output is lost and exit handlers do not run", "call `rtl_exit`, or return")
        }
        Sysno::arch_prctl => ("libc keeps its own state at the thread pointer", "use `thread` data"),
        Sysno::set_tid_address => ("libc will not see the thread end", "call `rtl_spawn` and `rtl_join`"),
        _ => return None,
    })
}

pub fn wrapper(call: Sysno) -> Option<&'static Wrapper> {
    WRAPPERS.iter().find(|wrapper| wrapper.call == call)
}
