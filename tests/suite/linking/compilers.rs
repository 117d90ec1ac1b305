//! The programs of `tests/linking`, in each kind of code that compilers make and each way of linking its two halves.

use super::{cc_file, readelf};
use crate::support::{Sandbox, project_path};

const C_PROGRAMS: [&str; 3] = ["symbols.c", "thread_locals.c", "start_up.c"];

const POSITION_INDEPENDENT: [&[&str]; 4] = [
    &["-fPIC"],
    &["-fPIC", "-O2", "-g", "-ffunction-sections", "-fdata-sections", "-fno-plt", "-fstack-protector-all"],
    &["-fPIE", "-O2", "-fcommon", "-fcf-protection"],
    &["-fPIC", "-O1", "-mcmodel=medium", "-ftls-model=initial-exec"],
];
const FIXED: [&[&str]; 2] = [&["-fno-pic", "-O2"], &["-fno-pic", "-g", "-mcmodel=large", "-ftls-model=initial-exec"]];

struct Program {
    sandbox: Sandbox,
    compiler: &'static str,
    description: String,
    /// What elfsmith must be told, beside the two halves.
    link_flags: Vec<&'static str>,
}

impl Program {
    /// Makes `main.o` and `library.o`, and `pic.o` of the library for a shared one.
    fn compile(compiler: &'static str, file: &str, flags: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let main = project_path(&format!("tests/linking/{file}"));
        let library = project_path(&format!("tests/linking/{}", file.replace('.', "_library.")));
        let units = [(&main, "main.o", None), (&library, "library.o", None), (&library, "pic.o", Some("-fPIC"))];
        for (source, object, extra) in units {
            sandbox.run(compiler, &[flags, extra.as_slice(), &["-c", source, "-o", object]].concat()).succeeds();
        }
        let mut link_flags = Vec::new();
        link_flags.extend(flags.contains(&"-fno-pic").then_some("--no-pie"));
        link_flags.extend(file.ends_with(".cc").then_some("-lstdc++"));
        Self { sandbox, compiler, description: format!("{compiler} {file} {flags:?}"), link_flags }
    }

    #[track_caller]
    fn link_and_run(&self, inputs: &[&str]) {
        println!("{}", self.description);
        self.sandbox.build_and_run(&[inputs, &self.link_flags].concat()).succeeds().prints("ok\n");
        readelf(&self.sandbox, "-aw", "a.out");
    }

    fn check_every_way(&self) {
        let Self { sandbox, compiler, .. } = self;
        self.link_and_run(&["main.o", "library.o"]);
        sandbox.run("ar", &["rc", "libhalf.a", "library.o"]).succeeds();
        self.link_and_run(&["-L.", "-lhalf", "main.o", "-s", "--rtl-libc"]);

        sandbox.run(compiler, &["-shared", "pic.o", "-o", "theirs.so"]).succeeds();
        self.link_and_run(&["main.o", "./theirs.so"]);
        let libraries = self.link_flags.iter().copied().filter(|flag| flag.starts_with("-l"));
        let arguments: Vec<_> = ["build", "--shared", "pic.o", "-o", "ours.so"].into_iter().chain(libraries).collect();
        sandbox.elfsmith(&arguments).succeeds();
        self.link_and_run(&["main.o", "./ours.so"]);

        sandbox.run(compiler, &["-no-pie", "main.o", "./ours.so", "-pthread"]).succeeds();
        sandbox.run("./a.out", &[]).succeeds().prints("ok\n");
    }
}

fn check_all(compiler: &'static str, files: &[&str], kinds: &[&[&str]]) {
    for file in files {
        kinds.iter().for_each(|flags| Program::compile(compiler, file, flags).check_every_way());
    }
}

#[test]
fn position_independent_c() {
    check_all("cc", &C_PROGRAMS, &POSITION_INDEPENDENT);
}

#[test]
fn c_for_a_fixed_address() {
    check_all("cc", &C_PROGRAMS, &FIXED);
}

#[test]
#[ignore = "needs gcc"]
fn thread_locals_through_descriptors() {
    check_all(
        "gcc",
        &["thread_locals.c"],
        &[&["-fPIC", "-mtls-dialect=gnu2"], &["-fPIC", "-mtls-dialect=gnu2", "-O2"]],
    );
}

#[test]
#[ignore = "needs clang-19"]
fn c_from_clang() {
    check_all("clang-19", &C_PROGRAMS, &[POSITION_INDEPENDENT[1], POSITION_INDEPENDENT[2], FIXED[0]]);
}

#[test]
#[ignore = "needs g++"]
fn cxx_from_gcc() {
    check_all("g++", &["exceptions.cc"], &[POSITION_INDEPENDENT[1], &["-fno-pic"]]);
}

#[test]
#[ignore = "needs clang-19 and g++"]
fn cxx_from_clang() {
    check_all("clang++-19", &["exceptions.cc"], &[&["-fPIE", "-g"]]);
}

#[test]
#[ignore = "needs glibc's static libraries"]
fn with_a_static_glibc() {
    for file in C_PROGRAMS {
        let program = Program::compile("cc", file, &["-fPIC", "-O2"]);
        let archives = ["libc.a", "libgcc.a", "libgcc_eh.a"].map(|name| cc_file(&program.sandbox, name));
        let archives = archives.each_ref().map(String::as_str);
        for placement in ["--no-pie", "--pie"] {
            program.link_and_run(&[&["main.o", "library.o", placement], &archives[..]].concat());
            assert!(!readelf(&program.sandbox, "-l", "a.out").contains("INTERP"));
        }
    }
}

#[test]
#[ignore = "needs musl-tools"]
fn with_musl() {
    let folder = "-L/usr/lib/x86_64-linux-musl";
    let program = Program::compile("musl-gcc", "thread_locals.c", &["-fPIC", "-O2"]);
    for libc in [&["-lc"][..], &["-l:libc.a"], &["-l:libc.a", "--pie"]] {
        program.link_and_run(&[&["main.o", "library.o", folder], libc].concat());
        assert_eq!(readelf(&program.sandbox, "-l", "a.out").contains("ld-musl"), libc == ["-lc"]);
    }
    program.sandbox.elfsmith(&["build", "--shared", "pic.o", folder, "-o", "ours.so"]).succeeds();
    program.link_and_run(&["main.o", "./ours.so", folder]);
}

#[test]
#[ignore = "needs clang-19"]
fn a_call_graph_profile_is_ignored() {
    let sandbox = Sandbox::new();
    sandbox.write("main.s", ".globl main\nmain: jmp five\nfive: mov $5, %eax\nret\n.cg_profile main, five, 9\n");
    sandbox.run("clang-19", &["-c", "main.s"]).succeeds();
    assert!(readelf(&sandbox, "-S", "main.o").contains(" REL "));
    sandbox.build_and_run(&["main.o"]).exits(5);
}
