//! A set of syscalls as a seccomp filter, and as the profiles that container runtimes and systemd make one of.

use std::collections::BTreeSet;
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data};
use serde_json::json;
use syscalls::x86_64::Sysno;

use super::{Graph, NodeKind};
use crate::base::{Diagnostic, ErrorKind, Result};

/// `EM_X86_64`, 64 bits, little-endian. An entry by `int 0x80` has another.
const AUDIT_ARCH_X86_64: u32 = 0xC000_003E;
const X32_BIT: u32 = 1 << 30;

/// When a stopped process goes on, the kernel resumes these by making it call `restart_syscall`.
const RESTARTED: [u32; 5] = [
    Sysno::nanosleep as u32,
    Sysno::clock_nanosleep as u32,
    Sysno::poll as u32,
    Sysno::futex as u32,
    Sysno::futex_wait as u32,
];

/// What runc, and Go's runtime under it, call between installing the filter and `execve`, under `no_new_privs`.
const RUNC_CALLS: [Sysno; 15] = {
    use Sysno::*;
    [
        close,
        close_range,
        epoll_ctl,
        epoll_pwait,
        fcntl,
        fstatfs,
        futex,
        getdents64,
        getpid,
        nanosleep,
        openat,
        openat2,
        rt_sigreturn,
        sched_yield,
        write,
    ]
};

/// The syscalls that a program may make. Any other kills it.
pub struct Profile {
    numbers: BTreeSet<u32>,
    is_launched: bool,
}

/// The number of a syscall that is spelled as reports spell it, or in digits.
pub fn number(name: &str) -> Option<u32> {
    let digits = name.strip_prefix("syscall_").unwrap_or(name).parse().ok();
    name.parse::<Sysno>().map(|call| call as u32).ok().or(digits).filter(|number| number & X32_BIT == 0)
}

/// The error for a graph that has an unknown number, with the path to it.
pub fn unbounded(graph: &Graph) -> Option<Diagnostic> {
    let path = graph.explain(&graph.find(|node| node.kind == NodeKind::AnySyscall))?;
    let message = "the program can make any syscall, because a number is not known to be one of some constants";
    Some(Diagnostic::new(ErrorKind::Unsupported, message).note(path.trim_end()))
}

impl Profile {
    pub fn new(numbers: impl IntoIterator<Item = u32>) -> Self {
        let mut numbers: BTreeSet<_> = numbers.into_iter().collect();
        if RESTARTED.iter().any(|number| numbers.contains(number)) {
            numbers.insert(Sysno::restart_syscall as u32);
        }
        Self { numbers, is_launched: false }
    }

    /// For a filter that is installed by the process that then starts the program.
    pub fn launched(mut self) -> Self {
        self.numbers.insert(Sysno::execve as u32);
        Self { is_launched: true, ..self }
    }

    /// The `linux.seccomp` object of an OCI configuration, which Docker and Podman also take as a file.
    pub fn oci(&self) -> Result<String> {
        let mut rules = vec![json!({ "names": self.names()?, "action": "SCMP_ACT_ALLOW" })];
        let others = RUNC_CALLS.iter().filter(|&&call| self.is_launched && !self.numbers.contains(&(call as u32)));
        let others: Vec<_> = others.map(Sysno::name).collect();
        if !others.is_empty() {
            let comment = "runc makes these before it starts the program, which never does";
            rules.push(json!({ "names": others, "action": "SCMP_ACT_LOG", "comment": comment }));
        }
        let profile = json!({ "defaultAction": "SCMP_ACT_KILL_PROCESS", "architectures": ["SCMP_ARCH_X86_64"], "syscalls": rules });
        Ok(format!("{profile:#}\n"))
    }

    /// A drop-in file for a service. systemd itself also allows a few calls, such as those that tell the time.
    pub fn systemd(&self) -> Result<String> {
        let mut text = String::from("[Service]\nSystemCallArchitectures=native\n");
        // With no names at all, the setting would turn the filter off.
        let names = if self.numbers.is_empty() { vec!["exit"] } else { self.names()? };
        names.chunks(8).for_each(|names| text += &format!("SystemCallFilter={}\n", names.join(" ")));
        Ok(text)
    }

    /// An array of `struct sock_filter`.
    pub fn bpf(&self) -> Result<Vec<u8>> {
        let load = |offset: usize| (BPF_LD | BPF_W | BPF_ABS, 0, 0, offset as u32);
        let test = |relation, skip_if_true, skip_if_false, value| {
            (BPF_JMP | relation | BPF_K, skip_if_true, skip_if_false, value)
        };
        let [allow, kill] =
            [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_KILL_PROCESS].map(|action| (BPF_RET | BPF_K, 0, 0, action));
        let mut program = vec![load(offset_of!(seccomp_data, arch)), test(BPF_JEQ, 1, 0, AUDIT_ARCH_X86_64), kill];
        program.push(load(offset_of!(seccomp_data, nr)));
        // Only the listed numbers pass, and none of them is x32's. The kernel caches the answer for each that does.
        let numbers: Vec<_> = self.numbers.iter().copied().collect();
        for run in numbers.chunk_by(|&one, &next| one + 1 == next) {
            match *run {
                [first, .., last] => program.extend([test(BPF_JGE, 0, 2, first), test(BPF_JGT, 1, 0, last), allow]),
                _ => program.extend([test(BPF_JEQ, 0, 1, run[0]), allow]),
            }
        }
        program.push(kill);
        if program.len() > libc::BPF_MAXINSNS as usize {
            return Err(Diagnostic::new(
                ErrorKind::Limit,
                format!("{} syscalls are too many for a filter", numbers.len()),
            ));
        }
        let encode = |(code, yes, no, value): (u32, u8, u8, u32)| {
            [&(code as u16).to_le_bytes()[..], &[yes, no], &value.to_le_bytes()].concat()
        };
        Ok(program.into_iter().flat_map(encode).collect())
    }

    /// Sorted.
    fn names(&self) -> Result<Vec<&'static str>> {
        let name = |&number: &u32| {
            Sysno::new(number as usize).map(|call| call.name()).ok_or_else(|| {
                let message =
                    format!("the program can make the syscall {number}, which has no name to put in this format");
                Diagnostic::new(ErrorKind::Unsupported, message).help("use `--seccomp bpf`")
            })
        };
        let mut names = self.numbers.iter().map(name).collect::<Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    }
}
