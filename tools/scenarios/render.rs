//! One unit as assembly, as IL and as LLVM IR, with the same meaning in each.

use std::fmt::Write;

use super::scenario::{Access, Binding, Definition, Format, Kind, Unit, Use};

macro_rules! line {
    ($text:expr, $($format:tt)*) => {
        writeln!($text, $($format)*).expect("a string takes any amount")
    };
}

/// What a unit prints for a weak name that is null.
const ABSENT: i32 = -1;

pub fn render(unit: &Unit, format: Format) -> String {
    match format {
        Format::Assembly => assembly(unit),
        Format::Il => il(unit),
        Format::Llvm => llvm(unit),
    }
}

fn constructor_section(unit: &Unit) -> String {
    unit.priority.map_or(".init_array".into(), |priority| format!(".init_array.{priority:05}"))
}

/// The uses of names that the unit does not define.
fn imports(unit: &Unit) -> impl Iterator<Item = &Use> {
    unit.uses.iter().filter(|used| unit.definitions.iter().all(|definition| definition.name != used.name))
}

fn assembly(unit: &Unit) -> String {
    let (mut text, number) = (String::new(), unit.number);
    // as takes a name with a version only through `.symver`.
    let label = |name: &str| name.replace('@', "_");
    for Definition { name, kind, binding, visibility, value, is_ifunc, is_grouped } in &unit.definitions {
        let own = label(name);
        let (flag, group) = if *is_grouped { ("G", format!(",{name},comdat")) } else { Default::default() };
        if !visibility.is_empty() {
            line!(text, ".{visibility} {own}");
        }
        if *binding == Binding::Common {
            line!(text, ".comm {own}, 4, 4");
            continue;
        }
        line!(text, "{} {own}", if *binding == Binding::Weak { ".weak" } else { ".globl" });
        let (section, flags, ty, body) = match kind {
            Kind::Function if *is_ifunc => {
                (".text", "ax", "gnu_indirect_function", format!("lea 1f(%rip), %rax; ret; 1: mov ${value}, %eax; ret"))
            }
            Kind::Function => (".text", "ax", "function", format!("mov ${value}, %eax; ret")),
            Kind::Variable => (".data", "aw", "object", format!(".long {value}")),
            Kind::ThreadLocal => (".tdata", "awT", "tls_object", format!(".long {value}")),
        };
        line!(text, ".section {section}.{own},\"{flags}{flag}\",@progbits{group}\n.balign 4");
        line!(text, ".type {own}, @{ty}\n{own}: {body}\n.size {own}, . - {own}");
        if own != *name {
            line!(text, ".symver {own}, {name}, remove");
        }
        if *is_grouped {
            line!(text, ".section .text.start,\"axG\",@progbits{group}\nstart_{own}: mov ${value}, %edi; jmp note");
            line!(text, ".section .init_array,\"awG\",@init_array{group}\n.balign 8\n.quad start_{own}");
            line!(text, ".section table,\"awG\",@progbits{group}\n.balign 4\n.long {value}");
        }
    }
    for Use { name, is_weak, is_hidden, .. } in imports(unit) {
        let own = label(name);
        let directives = [
            (*is_weak, format!(".weak {own}")),
            (*is_hidden, format!(".hidden {own}")),
            (own != *name, format!(".symver {own}, {name}")),
        ];
        directives.iter().filter(|it| it.0).for_each(|it| line!(text, "{}", it.1));
    }
    line!(text, ".hidden note\n.text\nstart: push %rax; mov ${number}, %edi; call note");
    for Use { name, kind, access, .. } in &unit.uses {
        let name = label(name);
        let find = match (kind, access) {
            (Kind::ThreadLocal, Access::Usual | Access::Near) => {
                format!("mov %fs:0, %rax; add {name}@gottpoff(%rip), %rax")
            }
            (Kind::ThreadLocal, _) => {
                format!(".byte 0x66; lea {name}@tlsgd(%rip), %rdi; .word 0x6666; rex64 call __tls_get_addr@PLT")
            }
            (Kind::Function, Access::Usual) => "lea 3f(%rip), %rax".into(),
            (_, Access::Got | Access::Usual) => format!("mov {name}@GOTPCREL(%rip), %rax"),
            (_, Access::Pointer) => {
                format!(".pushsection .data.rel.ro,\"aw\"; .balign 8; 2: .quad {name}; .popsection; mov 2b(%rip), %rax")
            }
            (_, Access::Near) => format!("lea {name}(%rip), %rax"),
        };
        let observe = if *kind == Kind::Function {
            "call *%rax; mov %eax, %edi".into()
        } else {
            format!("mov (%rax), %edi; movl ${number}, (%rax)")
        };
        line!(text, "{find}\nmov ${ABSENT}, %edi; test %rax, %rax; jz 1f; {observe}; jmp 1f");
        if (*kind, *access) == (Kind::Function, Access::Usual) {
            line!(text, "3: jmp {name}@PLT");
        }
        line!(text, "1: call note");
    }
    line!(text, "pop %rax; ret\n.section {},\"aw\",@init_array\n.balign 8\n.quad start", constructor_section(unit));
    if unit.has_destructor {
        line!(text, ".section .fini_array,\"aw\",@fini_array\n.balign 8\n.quad start");
    }
    if unit.has_table_entry {
        line!(text, ".section table,\"aw\",@progbits\n.balign 4\n.long {number}");
    }
    text + ".section .note.GNU-stack,\"\",@progbits\n"
}

fn il(unit: &Unit) -> String {
    let (mut text, number) = (String::new(), unit.number);
    for Definition { name, kind, binding, visibility, value, is_grouped, .. } in &unit.definitions {
        let group = if *is_grouped { format!("comdat \"{name}\"") } else { String::new() };
        let linkage = format!("{} {visibility} {group}", if *binding == Binding::Weak { "weak" } else { "export" });
        match kind {
            _ if *binding == Binding::Common => line!(text, "common {linkage} data ${name} = align 4 {{ z 4 }}"),
            Kind::Function => line!(text, "{linkage} function w $\"{name}\"() {{\n@start\nret {value}\n}}"),
            Kind::Variable => line!(text, "{linkage} data ${name} = align 4 {{ w {value} }}"),
            Kind::ThreadLocal => line!(text, "{linkage} thread data ${name} = align 4 {{ w {value} }}"),
        }
        if *is_grouped {
            line!(text, "{group} function $start_{name}() {{\n@start\ncall $note(w {value})\nret\n}}");
            line!(text, "{group} section \".init_array\" data $run_{name} = {{ l $start_{name} }}");
            line!(text, "{group} section \"table\" data $entry_{name} = align 4 {{ w {value} }}");
        }
    }
    for Use { name, kind, is_weak, is_hidden, .. } in imports(unit) {
        let words = [(*is_weak, "weak "), (*is_hidden, "hidden "), (*kind == Kind::ThreadLocal, "thread ")];
        line!(text, "{}declare $\"{name}\"", words.iter().filter(|it| it.0).map(|it| it.1).collect::<String>());
    }
    line!(text, "hidden declare $note\nfunction $start() {{\n@start\ncall $note(w {number})");
    for (index, Use { name, kind, .. }) in unit.uses.iter().enumerate() {
        let model = if *kind == Kind::ThreadLocal { "thread " } else { "" };
        let observe = if *kind == Kind::Function {
            "%seen =w call %place()".into()
        } else {
            format!("%seen =w loadw %place\nstorew {number}, %place")
        };
        line!(
            text,
            "%place =l copy {model}$\"{name}\"\n%seen =w copy {ABSENT}\n%is =w cnel %place, 0\njnz %is, @look{index}, @say{index}"
        );
        line!(text, "@look{index}\n{observe}\n@say{index}\ncall $note(w %seen)");
    }
    line!(text, "ret\n}}\nsection \"{}\" data $run = {{ l $start }}", constructor_section(unit));
    if unit.has_destructor {
        line!(text, "section \".fini_array\" data $end = {{ l $start }}");
    }
    if unit.has_table_entry {
        line!(text, "section \"table\" data $entry = align 4 {{ w {number} }}");
    }
    text
}

fn llvm(unit: &Unit) -> String {
    let (mut text, number, mut constructors) = (String::new(), unit.number, Vec::new());
    let entry = |priority, function: &str, key: &str| {
        format!("{{ i32, ptr, ptr }} {{ i32 {priority}, ptr @{function}, ptr {key} }}")
    };
    for Definition { name, kind, binding, visibility, value, is_grouped, .. } in &unit.definitions {
        let (linkage, value) = match binding {
            Binding::Strong => ("", *value),
            Binding::Weak => ("weak", *value),
            Binding::Common => ("common", 0),
        };
        let (group, comma) = if *is_grouped { ("comdat", ",") } else { Default::default() };
        match kind {
            Kind::Function => {
                line!(text, "define {linkage} {visibility} i32 @\"{name}\"() {group} {{\n  ret i32 {value}\n}}")
            }
            Kind::Variable => line!(text, "@{name} = {linkage} {visibility} global i32 {value}{comma} {group}"),
            Kind::ThreadLocal => {
                line!(text, "@{name} = {linkage} {visibility} thread_local global i32 {value}{comma} {group}")
            }
        }
        if *is_grouped {
            line!(
                text,
                "${name} = comdat any\n@entry_{name} = internal global i32 {value}, section \"table\", comdat(${name})"
            );
            line!(
                text,
                "define internal void @start_{name}() comdat(${name}) {{\n  call void @note(i32 {value})\n  ret void\n}}"
            );
            constructors.push(entry(65535, &format!("start_{name}"), &format!("@{name}")));
        }
    }
    for Use { name, kind, is_weak, is_hidden, .. } in imports(unit) {
        let linkage =
            format!("{} {}", if *is_weak { "extern_weak" } else { "external" }, if *is_hidden { "hidden" } else { "" });
        match kind {
            Kind::Function => line!(text, "declare {linkage} i32 @\"{name}\"()"),
            Kind::Variable => line!(text, "@{name} = {linkage} global i32"),
            Kind::ThreadLocal => line!(text, "@{name} = {linkage} thread_local global i32"),
        }
    }
    line!(
        text,
        "declare hidden void @note(i32)\ndefine internal void @start() {{\n  call void @note(i32 {number})\n  br label %test0"
    );
    for (index, Use { name, kind, .. }) in unit.uses.iter().enumerate() {
        let observe = match kind {
            Kind::Function => format!("call i32 @\"{name}\"()"),
            _ => format!("load i32, ptr @{name}\n  store i32 {number}, ptr @{name}"),
        };
        line!(
            text,
            "test{index}:\n  %is{index} = icmp ne ptr @\"{name}\", null\n  br i1 %is{index}, label %look{index}, label %say{index}"
        );
        line!(text, "look{index}:\n  %found{index} = {observe}\n  br label %say{index}");
        line!(
            text,
            "say{index}:\n  %seen{index} = phi i32 [ {ABSENT}, %test{index} ], [ %found{index}, %look{index} ]"
        );
        line!(text, "  call void @note(i32 %seen{index})\n  br label %test{}", index + 1);
    }
    line!(text, "test{}:\n  ret void\n}}", unit.uses.len());
    constructors.push(entry(unit.priority.unwrap_or(65535), "start", "null"));
    let destructors = Vec::from_iter(unit.has_destructor.then(|| entry(65535, "start", "null")));
    for (array, entries) in [("ctors", constructors), ("dtors", destructors)].into_iter().filter(|it| !it.1.is_empty())
    {
        line!(
            text,
            "@llvm.global_{array} = appending global [{} x {{ i32, ptr, ptr }}] [{}]",
            entries.len(),
            entries.join(", ")
        );
    }
    if unit.has_table_entry {
        line!(text, "@entry = internal global i32 {number}, section \"table\"");
    }
    text
}
