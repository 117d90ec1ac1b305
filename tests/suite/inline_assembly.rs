//! Templates of assembly, from each frontend and to each product. `src/asm/tests.rs` holds the assembler to GNU as.

use elfsmith::{Assembly, FunctionBuilder, Linkage, ModuleBuilder, Options, Signature, Type, Value, compile};

use crate::support::{LEVELS, Sandbox, project_path};

/// An IL `main` with these lines, which leave its result in `%r`.
fn main_with(lines: &str) -> String {
    format!("export function w $main() {{\n@start\n{lines}\nret %r\n}}\n")
}

/// Runs what the inputs become as a program, as an object, as assembly and as IL.
fn each_product(sandbox: &Sandbox, inputs: &[&str], check: impl Fn(crate::support::Finished)) {
    for level in LEVELS {
        check(sandbox.build_and_run(&[inputs, &["--verify", "-g", level]].concat()));
    }
    for (flag, output) in [("-c", "all.o"), ("-S", "all.s")] {
        sandbox.elfsmith(&[&["build", flag, "-o", output], inputs].concat()).succeeds();
        sandbox.run("cc", &[output]).succeeds();
        check(sandbox.run("./a.out", &[]));
    }
    sandbox.elfsmith(&[&["link", "-o", "all.ssa"], inputs].concat()).succeeds();
    check(sandbox.build_and_run(&["all.ssa"]));
}

#[test]
#[ignore = "needs clang-19"]
fn c_agrees_with_the_system_compiler() {
    let (sandbox, source) = (Sandbox::new(), project_path("tests/llvm/frontends/assembly.c"));
    sandbox.run("cc", &["-O1", &source, "-o", "expected"]).succeeds();
    let expected = sandbox.run("./expected", &[]).succeeds().stdout;
    for (level, form, file) in [("-O0", "-S", "a.ll"), ("-O2", "-S", "a.ll"), ("-O2", "-c", "a.bc")] {
        sandbox.run("clang-19", &[level, form, "-emit-llvm", &source, "-o", file]).succeeds();
        each_product(&sandbox, &[file], |run| _ = run.succeeds().prints(&expected));
    }
}

#[test]
#[ignore = "needs a rustc that writes the IR of LLVM 22, as 1.95 does"]
fn rust_has_intel_syntax_labels_and_naked_functions() {
    let (sandbox, source) = (Sandbox::new(), project_path("tests/llvm/frontends/assembly.rs"));
    let flags = ["--edition=2024", "-O", "-Cpanic=abort", "--crate-type=lib", "--emit=llvm-bc", &source];
    sandbox.run("rustc", &flags).succeeds();
    each_product(&sandbox, &["assembly.bc"], |run| _ = run.succeeds());
}

#[test]
fn a_name_means_the_symbol_of_its_own_file() {
    let file = |name: &str, value: u8| {
        format!(
            "data $own = {{ w {value} }}\nasm \"helper: mov own(%rip), %eax; ret\" \".weak either; either: jmp helper\"\n\
             export function w ${name}() {{\n@start\n%r =w asm alignstack \"again: call helper\", \"={{ax}}\"\nret %r\n}}\n"
        )
    };
    let main = "%a =w call $first()\n%b =w call $second()\n%c =w call $either()\n%ab =w add %a, %b\n%r =w add %ab, %c";
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", file("first", 1)).write("b.ssa", file("second", 10)).write("main.ssa", main_with(main));
    each_product(&sandbox, &["a.ssa", "b.ssa", "main.ssa"], |run| _ = run.exits(12));
}

#[test]
fn a_label_that_others_name_is_not_copied() {
    let marked =
        "function l $marked() {\n@start\n%at =l asm \".globl mark; mark: lea mark(%rip), $0\", \"=r\"\nret %at\n}\n";
    let main = main_with("%a =l call $marked()\n%b =l call $marked()\n%both =l and %a, %b\n%r =w cnel %both, $mark");
    let sandbox = Sandbox::new();
    each_product(sandbox.write("a.ssa", format!("{marked}{main}")), &["a.ssa"], |run| _ = run.succeeds());
}

#[test]
fn templates_share_a_comdat_group_and_a_weak_label() {
    let probe = r#"asm "1: nop; .pushsection .note.probes, \"?\", @note; .balign 4; .quad 1b, base; .popsection"
        ".ifndef base; .pushsection .base, \"aG\", @progbits, .base, comdat; .weak base; .hidden base""#
        .replace('\n', "")
        + r#" "base: .space 1; .popsection; .endif""#;
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", main_with(&format!("{probe}\n{probe}\n%r =w copy 0")));
    each_product(&sandbox, &["a.ssa"], |run| _ = run.succeeds());
}

#[test]
fn a_mistake_points_into_its_template() {
    let sandbox = Sandbox::new();
    for (line, complaints) in [
        (
            r#"%r =w asm "nop\n  nop; movl $1, $0", "=r,r" (l 1)"#,
            &[
                "no form of `movl`",
                "a.ssa:3",
                "in line 2 of the template",
                "nop; movl $1, $0\n",
                " ^^^^^^^^^^^\n",
                "that is `movl %r",
            ][..],
        ),
        (r#"%r =w asm "inc $7", "=r""#, &["no operand 7", "^^\n"]),
        (r#"%r =w asm "inc ${0:t}", "=r""#, &["modifier `t`"]),
        (r#"%r =w asm "", "=y""#, &["constraint `=y`"]),
        (r#"%r =w asm "", "=x""#, &["does not suit"]),
        (r#"%r =w asm "", "=r,r""#, &["an argument for each input"]),
        (r#"%r =w asm "", "=r,~{rex}""#, &["names no register"]),
        (r#"%r =w asm "", "=r,I" (w 32)"#, &["operand 1", "constant"]),
        (r#"%r =w asm "", "=r,a,a" (w 1, w 2)"#, &["a register that another one has"]),
        (r#"%r =w asm "", "=Q,~{ax},~{bx},~{cx},~{dx}""#, &["no register is left"]),
        (r#"%r =w asm "", "=r,u" (d d_1)"#, &["x87's stack"]),
        (r#"%r =w asm ".data", "=r""#, &["must end in the section"]),
        (r#"%r =w asm ".globl main; main:", "=r""#, &["`main` is defined twice"]),
    ] {
        for product in ["-c", "-S"] {
            let refused = sandbox.write("a.ssa", main_with(line)).elfsmith(&["build", product, "a.ssa"]).exits(1);
            complaints.iter().fold(refused, |refused, complaint| refused.complains(complaint));
        }
    }
}

#[test]
fn only_a_lone_syscall_follows_the_mode_and_reach_sees_all() {
    let lone = r#"%r =w asm "syscall # getpid", "={ax},0,~{cx},~{r11}" (l 39)"#;
    let sandbox = Sandbox::new();
    sandbox.write("lone.ssa", main_with(lone)).elfsmith(&["build", "--rtl-libc", "lone.ssa"]).succeeds();
    sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).succeeds();

    let outside = "asm \"leave_now: mov $231, %eax; syscall\"\n";
    let inside = r#"%r =w asm "mov $$110, %eax; .byte 0x0f, 0x05; xor %edi, %edi; call leave_now", "={ax}""#;
    sandbox
        .write("a.ssa", format!("{outside}{}", main_with(inside)))
        .build_and_run(&["--rtl-libc", "a.ssa"])
        .succeeds();
    sandbox.elfsmith(&["scan", "a.out", "--expect", "2"]).succeeds();
    sandbox.elfsmith(&["reach", "a.ssa"]).succeeds().mentions("getppid").mentions("exit_group");
}

#[test]
fn the_interpreter_names_an_instruction_when_it_reaches_one() {
    let sandbox = Sandbox::new();
    let lines = "%r =w asm \"\", \"=r,0\" (w 7)\n%state =l xgetbv 0\n%leaves =w cpuida 0, 0\n%sum =w add %state, %leaves\njnz %sum, @done, @never\n@never\nasm \"hlt\"\n@done";
    sandbox.write("a.ssa", main_with(lines)).elfsmith(&["run", "a.ssa"]).exits(7);
    sandbox.write("a.ssa", main_with("%r =w asm \"nop; rdtsc\", \"={ax},~{dx}\""));
    sandbox.elfsmith(&["run", "a.ssa"]).complains("the machine instruction `rdtsc`").complains("a.ssa:3");
}

#[test]
fn the_builder_has_templates() {
    let mut main = FunctionBuilder::new(&Signature::new(&[], Some(Type::I32)));
    let add = Assembly::new("add $0, dword ptr [rip + forty]", "=r,0").results(&[Type::I32]).intel();
    let sum = main.assembly(&add, &[Value::i32(2)]);
    main.ret(Some(sum[0]));
    let mut module = ModuleBuilder::new();
    module.define_function("main", Linkage::Export, main).unwrap();
    module.assembly(".data; forty: .long 40");
    let (sandbox, module) = (Sandbox::new(), module.finish());
    sandbox.write("a.ssa", module.to_il()).build_and_run(&["a.ssa"]).exits(42);
    let mut options = Options::default();
    options.product = elfsmith::Product::Object;
    sandbox.write("a.o", compile([module], &options).unwrap().bytes).build_and_run(&["a.o"]).exits(42);
}
