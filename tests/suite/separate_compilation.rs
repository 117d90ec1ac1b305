//! Objects that elfsmith wrote, as inputs of a later link.

use crate::routes::OBJECT_ROUTES;
use crate::support::{LEVELS, Sandbox};

const UNIT: &str = "export function $unit() {\n@start\n\tcall $rtl_print_int(l 4)\n\tret\n}\n";
const MAIN: &str = "export function w $main() {\n@start\n\tcall $unit()\n\tsyscall 39\n\tret 3\n}\n";

#[test]
fn rtl_libc_on_an_object_or_on_the_link_leaves_no_kernel_entry() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", UNIT).write("main.ssa", MAIN);
    for (compile, link) in [(true, true), (true, false), (false, true), (false, false)] {
        let flags = |is_on: bool| if is_on { &["--rtl-libc"][..] } else { &[] };
        sandbox.elfsmith(&[&["build", "-c", "unit.ssa"], flags(compile)].concat()).succeeds();
        sandbox.run("ar", &["rc", "unit.a", "unit.o"]).succeeds();
        for unit in ["unit.o", "unit.a"] {
            sandbox.build_and_run(&[&["main.ssa", unit], flags(link)].concat()).exits(3).prints("4");
            sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).exits((!compile && !link).into());
        }
    }
}

#[test]
fn an_object_without_syscalls_keeps_its_mode() {
    let sandbox = Sandbox::new();
    sandbox.write("main.ssa", "export function w $main() {\n@start\n\tret 3\n}\n");
    for route in OBJECT_ROUTES {
        route.compile(&sandbox, &["main.ssa", "--rtl-libc"]);
        sandbox.build_and_run(&["unit.o"]).exits(3);
        sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).succeeds();
    }
}

#[test]
fn the_thunks_name_is_reserved() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", UNIT.replace("$unit", "$__rtl_syscall"));
    sandbox.write("main.ssa", MAIN.replace("$unit", "$__rtl_syscall"));
    sandbox.elfsmith(&["build", "--rtl-libc", "main.ssa", "unit.ssa"]).exits(1).complains("reserves");
}

#[test]
fn a_definition_that_would_catch_the_runtimes_call_to_libc_is_refused() {
    let sandbox = Sandbox::new();
    let exit = "export function $exit(w %status) {\n@start\n\tcall $rtl_exit(w %status)\n\thlt\n}\n";
    sandbox.write("exit.ssa", exit).write("main.ssa", MAIN.replace("$unit()", "$exit(w 7)"));
    sandbox.build_and_run(&["main.ssa", "exit.ssa"]).exits(7);
    let message = "`$exit` hides libc's definition, which `rtl_exit` needs";
    sandbox.elfsmith(&["build", "--rtl-libc", "main.ssa", "exit.ssa"]).exits(1).complains(message);
    sandbox.elfsmith(&["build", "-c", "exit.ssa"]).succeeds().complains(message);
    sandbox.build_and_run(&["main.ssa", "exit.o"]).exits(7);
}

/// Far more thread-local data than the C library keeps in reserve.
const COUNTER: &str = "
thread data $own = { w 5, z 100000, w 30 }
export thread data $shared = { w 0 }
export data $increment = { w 1 }
export function w $count() {
@start
	%step =w loadw $increment
	%count =w loadw thread $shared
	%count =w add %count, %step
	storew %count, thread $shared
	%far =l add thread $own, 100004
	jnz %count, @sum, @none
@none
@sum
	%near =l phi @start thread $own, @none %far
	%first =w loadw %near
	%last =w loadw %far
	%sum =w add %first, %last
	%sum =w add %sum, %count
	ret %sum
}
";

const LOADER: &str = r#"
    #include <dlfcn.h>
    #include <pthread.h>
    #include <stdio.h>
    static int (*count)(void);
    static void *work(void *none) { printf("%d ", count()); return none; }
    int main(void) {
        pthread_t thread;
        void *library = dlopen("./counter.so", RTLD_NOW);
        if (!library) return puts(dlerror());
        count = dlsym(library, "count");
        work(0);
        pthread_create(&thread, 0, work, 0);
        pthread_join(thread, 0);
        work(0);
    }"#;

#[test]
fn dlopen_loads_a_library_with_large_thread_locals() {
    let sandbox = Sandbox::new();
    sandbox.write("counter.ssa", COUNTER).write("loader.c", LOADER);
    sandbox.run("cc", &["loader.c", "-pthread", "-ldl", "-o", "loader"]).succeeds();
    let load = || sandbox.run("./loader", &[]).succeeds().prints("36 36 37 ");
    for level in LEVELS {
        sandbox.elfsmith(&["build", "--shared", "--verify", level, "counter.ssa", "-o", "counter.so"]).succeeds();
        load();
    }
    for route in OBJECT_ROUTES {
        route.compile(&sandbox, &["-fPIC", "-g", "counter.ssa"]);
        sandbox.elfsmith(&["build", "--shared", "unit.o", "-o", "counter.so"]).succeeds();
        load();
        sandbox.run("cc", &["-shared", "unit.o", "-o", "counter.so"]).succeeds();
        load();
    }
}

#[test]
#[ignore = "needs musl"]
fn musls_dlopen_loads_a_library_with_thread_locals() {
    let sandbox = Sandbox::new();
    sandbox.write("counter.ssa", COUNTER).write("loader.c", LOADER);
    sandbox.run("musl-gcc", &["loader.c", "-o", "loader"]).succeeds();
    let musl = "-L/usr/lib/x86_64-linux-musl";
    sandbox.elfsmith(&["build", "--shared", musl, "counter.ssa", "-o", "counter.so"]).succeeds();
    sandbox.run("./loader", &[]).succeeds().prints("36 36 37 ");
}

#[test]
fn a_pic_object_also_suits_an_executable() {
    let sandbox = Sandbox::new();
    let main = "export function w $main() {\n@start\n\t%count =w call $count()\n\tret %count\n}\n";
    sandbox.write("counter.ssa", COUNTER).write("main.ssa", main);
    for route in OBJECT_ROUTES {
        route.run(&sandbox, &["--pic", "main.ssa", "counter.ssa"]).exits(36);
        sandbox.build_and_run(&["unit.o"]).exits(36);
        sandbox.run("readelf", &["-d", "a.out"]).mentions("no dynamic section");
        sandbox.elfsmith(&["reach", "unit.o"]).succeeds().mentions("imports: none");
    }
}

#[test]
fn an_archive_can_offer_its_own_weak_name_that_starts_like_the_runtimes() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", UNIT.replace("export function $unit", "export weak hidden function $rtl_own"));
    sandbox.write("main.ssa", MAIN.replace("$unit", "$rtl_own")).elfsmith(&["build", "-c", "unit.ssa"]).succeeds();
    sandbox.run("ar", &["rc", "unit.a", "unit.o"]).succeeds();
    sandbox.build_and_run(&["main.ssa", "unit.a"]).exits(3).prints("4");
}

#[test]
fn an_unloaded_library_leaves_no_handler_behind() {
    let start = "export function $count() {\n@start\ncall $rtl_alloc(l 8)\ncall $atexit(l $unit)\nret\n}\n";
    let host = r#"
        #include <dlfcn.h>
        #include <unistd.h>
        int main(void) {
            void *library = dlopen("./unit.so", RTLD_NOW);
            ((void (*)(void))dlsym(library, "count"))();
            dlclose(library);
            write(1, " closed", 7);
            if (!fork()) _exit(0);
        }"#;
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", [UNIT, start].concat()).write("host.c", host);
    sandbox.elfsmith(&["build", "--shared", "unit.ssa", "-o", "unit.so"]).succeeds();
    sandbox.run("cc", &["host.c", "-ldl"]).succeeds();
    sandbox.run("./a.out", &[]).succeeds().prints("4 closed");
}

/// Other code may have unmasked the exception.
#[test]
fn a_guarded_float_operation_stays_behind_its_guard() {
    let host = r#"
        #define _GNU_SOURCE
        #include <fenv.h>
        void fill(float *to, float *from, float x, long count);
        float to[64], from[64];
        int main(void) {
            feenableexcept(FE_DIVBYZERO | FE_INVALID);
            fill(to, from, 0, 64);
            return to[63] == 5 ? 0 : 1;
        }"#;
    let varying = "%from_at =l add %from, %offset\n%x =s loads %from_at";
    let conversion = "%big =s add %x, s_1e30\n%word =w stosi %big\n%y =s cast %word";
    for (source, operation) in [("", "%y =s div s_1, %x"), (varying, "%y =s div s_1, %x"), (varying, conversion)] {
        let unit = format!(
            "export function $fill(l %to, l %from, s %x, l %count) {{
            @start
                %i =l copy 0
            @round
                %offset =l mul %i, 4
                {source}
                %y =s copy s_5
                %is_safe =w cnes %x, s_0
                jnz %is_safe, @guarded, @join
            @guarded
                {operation}
            @join
                %at =l add %to, %offset
                stores %y, %at
                %i =l add %i, 1
                %again =w csltl %i, %count
                jnz %again, @round, @end
            @end
                ret
            }}"
        );
        let sandbox = Sandbox::new();
        sandbox.write("unit.ssa", unit).write("host.c", host);
        sandbox.elfsmith(&["build", "-c", "-O2", "unit.ssa"]).succeeds();
        sandbox.run("cc", &["host.c", "unit.o", "-lm"]).succeeds();
        sandbox.run("./a.out", &[]).succeeds();
    }
}
