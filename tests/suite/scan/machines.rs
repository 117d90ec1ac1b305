//! Machines other than x86-64. Each list of encodings is checked against an assembler by the last test.

use super::{report, syscalls};
use crate::support::Sandbox;

struct Case {
    triple: &'static str,
    machine: u16,
    /// 1 if the entry point is Thumb.
    mode: u32,
    /// Each instruction with its bytes, in hexadecimal and in the order of the file.
    code: &'static [(&'static str, &'static str)],
    syscalls: &'static [&'static str],
    upper_bound: u64,
}

const CASES: &[Case] = &[
    Case {
        triple: "i386",
        machine: 3,
        mode: 0,
        code: &[
            ("mov $0x80cd, %ecx", "b9cd800000"),
            ("mov $4, %eax", "b804000000"),
            ("call *%gs:0x10", "65ff1510000000"),
            ("call *%gs:0x14", "65ff1514000000"),
            ("sysenter", "0f34"),
            ("mov $1, %eax", "b801000000"),
            ("int $0x80", "cd80"),
        ],
        syscalls: &["write", "?", "exit"],
        upper_bound: 4,
    },
    Case {
        triple: "aarch64",
        machine: 183,
        mode: 0,
        code: &[
            ("mov x8, #64", "080880d2"),
            ("cbz x0, 1f", "400000b4"),
            ("mov x0, #1", "200080d2"),
            ("1: svc #0", "010000d4"),
            ("hvc #0", "020000d4"),
            ("ldp x9, x8, [sp]", "e92340a9"),
            ("svc #0x1234", "814602d4"),
            ("ret", "c0035fd6"),
            (".byte 0, 0, 1, 0, 0, 0xd4, 0, 0", "0000010000d40000"),
        ],
        syscalls: &["write", "?"],
        upper_bound: 2,
    },
    Case {
        triple: "armv7",
        machine: 40,
        mode: 0,
        code: &[
            ("ldr r0, 2f", "10009fe5"),
            ("mov r7, #4", "0470a0e3"),
            ("svcne #0", "0000001f"),
            (".word 0xff000000", "000000ff"),
            ("blx #4", "010000fa"),
            ("bx lr", "1eff2fe1"),
            ("2: .word 0x7fffffff", "ffffff7f"),
            (".thumb; movs r7, #1", "0127"),
            ("svc #0", "00df"),
        ],
        syscalls: &["write", "exit"],
        upper_bound: 3,
    },
    Case {
        triple: "thumbv7",
        machine: 40,
        mode: 1,
        code: &[
            ("movw r7, #384", "40f28017"),
            ("b.w 1f", "00f001b8"),
            (".short 0xf000", "00f0"),
            ("1: svc #0", "00df"),
            ("str.w sp, [r0, #0xf01]", "c0f801df"),
            ("it eq", "08bf"),
            ("moveq r7, #1", "0127"),
            ("svc #7", "07df"),
            ("bx lr", "7047"),
        ],
        syscalls: &["getrandom", "?"],
        upper_bound: 3,
    },
    Case {
        triple: "riscv64",
        machine: 243,
        mode: 0,
        code: &[
            (".option rvc; li a7, 64", "93080004"),
            ("c.j 1f", "11a0"),
            (".short 0x13", "1300"),
            ("1: ecall", "73000000"),
            ("c.li a7, 17", "c548"),
            ("beq a0, a1, 2f", "6303b500"),
            ("c.nop", "0100"),
            ("2: ecall", "73000000"),
            ("lui a0, 0x730", "37057300"),
            (".short 0", "0000"),
        ],
        syscalls: &["write", "getcwd"],
        upper_bound: 3,
    },
];

impl Case {
    fn bytes(&self) -> Vec<u8> {
        let digits: String = self.code.iter().map(|(_, bytes)| *bytes).collect();
        (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
    }

    /// An executable with one segment and nothing else.
    fn executable(&self) -> Vec<u8> {
        const BASE: u32 = 0x10000;
        let is_wide = self.triple.ends_with("64");
        let (width, header_size, segment_size) = if is_wide { (8, 64, 56) } else { (4, 52, 32) };
        let code = self.bytes();
        let start = header_size + segment_size;
        let size = start + code.len() as u32;
        let mut fields = vec![(2, 2), (2, self.machine.into()), (4, 1), (width, BASE + start + self.mode)];
        fields.extend([(width, header_size), (width, 0), (4, 0), (2, header_size), (2, segment_size), (2, 1), (6, 0)]);
        let mut segment =
            vec![(4, 1), (width, 0), (width, BASE), (width, BASE), (width, size), (width, size), (width, 4096)];
        segment.insert(if is_wide { 1 } else { 6 }, (4, 5));
        let mut file = vec![0x7f, b'E', b'L', b'F', 1 + u8::from(is_wide), 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        for (width, value) in fields.into_iter().chain(segment) {
            file.extend(&u64::from(value).to_le_bytes()[..width]);
        }
        [file, code].concat()
    }
}

#[test]
fn counts_and_names_entries() {
    for case in CASES {
        let sandbox = Sandbox::new();
        sandbox.write("a.out", case.executable());
        assert_eq!(syscalls(&sandbox, "a.out"), case.syscalls, "{}", case.triple);
        assert_eq!(report(&sandbox, &["a.out"])["upper_bound"], case.upper_bound, "{}", case.triple);
    }
}

#[test]
#[ignore = "needs llvm-mc-19 and llvm-objcopy-19"]
fn an_assembler_gives_the_same_bytes() {
    for case in CASES {
        let sandbox = Sandbox::new();
        sandbox.write("a.s", case.code.iter().flat_map(|(text, _)| [text, "\n"]).collect::<String>());
        sandbox.run("llvm-mc-19", &["-triple", case.triple, "-filetype=obj", "a.s", "-o", "a.o"]).succeeds();
        sandbox.run("llvm-objcopy-19", &["-O", "binary", "-j", ".text", "a.o", "a.bin"]).succeeds();
        assert_eq!(sandbox.read("a.bin"), case.bytes(), "{}", case.triple);
        assert_eq!(syscalls(&sandbox, "a.o").len(), case.syscalls.len(), "{}", case.triple);
    }
}
