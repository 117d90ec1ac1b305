//! What a seed stands for: a few names, files that define and use them in every way, and the links that join those.

use fastrand::Rng;

const NAMES: usize = 7;
const GROUPS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    Variable,
    ThreadLocal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Strong,
    Weak,
    Common,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Assembly,
    Il,
    Llvm,
}

/// How assembly reaches a name. IL and LLVM IR leave that to the compiler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Got,
    /// A call through the PLT, or the initial-exec model.
    Usual,
    /// Through a pointer in data.
    Pointer,
    /// As if it were in the same file, which takes a copy or a canonical PLT entry if it is not.
    Near,
}

pub struct Definition {
    /// With its version, if it states one.
    pub name: String,
    pub kind: Kind,
    pub binding: Binding,
    /// Empty, `hidden` or `protected`.
    pub visibility: &'static str,
    /// What it returns or holds. No other definition has the same.
    pub value: u32,
    pub is_ifunc: bool,
    /// It is in a comdat group of its own name, with a constructor and an entry of the table.
    pub is_grouped: bool,
}

pub struct Use {
    pub name: String,
    pub kind: Kind,
    pub is_weak: bool,
    pub is_hidden: bool,
    pub access: Access,
}

/// One file. Its constructor prints its number and what it finds behind each use, and leaves its number in each variable.
pub struct Unit {
    pub number: u32,
    pub format: Format,
    pub definitions: Vec<Definition>,
    pub uses: Vec<Use>,
    pub priority: Option<u16>,
    pub has_destructor: bool,
    pub has_table_entry: bool,
}

pub enum Word {
    Flag(String),
    /// By index.
    Unit(usize),
    Archive(Vec<usize>),
}

pub struct Link {
    pub output: String,
    pub words: Vec<Word>,
    pub version_script: Option<String>,
}

pub struct Scenario {
    pub units: Vec<Unit>,
    /// The libraries, and then the program.
    pub links: Vec<Link>,
}

struct Generator {
    random: Rng,
    kinds: Vec<Kind>,
    units: Vec<Unit>,
    /// The names that the current link defines strongly. Two such definitions are mostly avoided.
    taken: Vec<usize>,
    /// The old versions that the libraries have.
    versioned: Vec<(String, Kind)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Program,
    Library { has_versions: bool },
}

fn name(index: usize) -> String {
    format!("n{index}")
}

fn flag(text: impl Into<String>) -> Word {
    Word::Flag(text.into())
}

pub fn generate(seed: u64) -> Scenario {
    let mut random = Rng::with_seed(seed);
    let choices = [Kind::Function, Kind::Function, Kind::Variable, Kind::Variable, Kind::ThreadLocal];
    let kinds = (0..NAMES + GROUPS).map(|_| choices[random.usize(..choices.len())]).collect();
    let mut generator = Generator { random, kinds, units: Vec::new(), taken: Vec::new(), versioned: Vec::new() };
    let is_static = generator.one_in(5);
    let mut links: Vec<_> =
        (0..if is_static { 0 } else { generator.random.usize(..3) }).map(|it| generator.library(it)).collect();
    links.push(generator.program(&links, is_static));
    Scenario { units: generator.units, links }
}

impl Scenario {
    /// Makes the program one that is not position-independent.
    pub fn fix_address(&mut self) {
        self.links.last_mut().expect("a scenario has a program").words.push(flag("-no-pie"));
    }
}

impl Generator {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn some_flags(&mut self, flags: &[&str]) -> Vec<Word> {
        flags.iter().filter(|_| self.one_in(5)).map(|&text| flag(text)).collect()
    }

    fn library(&mut self, index: usize) -> Link {
        self.taken.clear();
        let (output, has_versions) = (format!("lib{index}.so"), self.one_in(3));
        let mut words = vec![flag("-shared"), flag(format!("-soname={output}")), flag("../note.o")];
        words.extend(self.some_flags(&["--gc-sections", "--exclude-libs=ALL", "-znow"]));
        words.extend(self.pick(&[None, None, None, Some("-Bsymbolic"), Some("-Bsymbolic-functions")]).map(flag));
        let home = Home::Library { has_versions };
        words.extend((0..self.random.usize(1..3)).map(|_| Word::Unit(self.unit(home))));
        if self.one_in(3) {
            words.push(self.archive(home));
        }
        // If a name has an old version and none, the order of the hash table decides which the loader takes.
        let last = if self.versioned.is_empty() { self.random.usize(..NAMES) } else { NAMES };
        let version_script = has_versions.then(|| {
            let (first, local) = (self.random.usize(..NAMES), self.random.usize(..NAMES));
            let hidden = if local != first { format!("local: n{local};") } else { String::new() };
            format!("V1 {{ global: n{first}; {hidden} }};\nV2 {{ global: n[0-{last}]; }} V1;\n")
        });
        Link { output, words, version_script }
    }

    fn program(&mut self, libraries: &[Link], is_static: bool) -> Link {
        self.taken.clear();
        let mut inputs: Vec<Vec<Word>> = Vec::new();
        for library in libraries {
            inputs.push(vec![flag(self.pick(&["--as-needed", "--no-as-needed"])), flag(&library.output)]);
        }
        for _ in 0..self.random.usize(1..4) {
            inputs.push(vec![Word::Unit(self.unit(Home::Program))]);
        }
        for _ in 0..self.random.usize(..3) {
            let archive = self.archive(Home::Program);
            inputs.push(match self.random.u32(..8) {
                0 => vec![flag("--whole-archive"), archive, flag("--no-whole-archive")],
                1 | 2 => vec![flag("--start-group"), archive, self.archive(Home::Program), flag("--end-group")],
                _ => vec![archive],
            });
        }
        self.random.shuffle(&mut inputs);

        let kind = if is_static { "-static" } else { self.pick(&["-pie", "-no-pie"]) };
        let mut words =
            vec![flag(kind), flag(if is_static { "../static.o" } else { "../dynamic.o" }), flag("../note.o")];
        words.extend(self.some_flags(&["--gc-sections", "-E", "-znow", "-un0", "-s"]));
        words.extend(inputs.into_iter().flatten());
        // Without an archive that has every name, few programs would link.
        if !self.one_in(20) {
            words.push(Word::Archive((0..self.kinds.len()).map(|index| self.last_resort(index)).collect()));
        }
        if !is_static {
            let loader = "/lib64/ld-linux-x86-64.so.2";
            words.extend(["--no-as-needed", loader, "-dynamic-linker", loader, "-rpath=$ORIGIN"].map(flag));
        }
        Link { output: "program".into(), words, version_script: None }
    }

    fn archive(&mut self, home: Home) -> Word {
        Word::Archive((0..self.random.usize(1..4)).map(|_| self.unit(home)).collect())
    }

    /// A member that defines one name, and does nothing else. It is the same in every scenario.
    fn last_resort(&mut self, index: usize) -> usize {
        let (kind, number) = (self.kinds[index], 900 + 10 * index as u32 + self.kinds[index] as u32);
        let definition = Definition {
            name: name(index),
            kind,
            binding: Binding::Weak,
            visibility: "",
            value: number,
            is_ifunc: false,
            is_grouped: false,
        };
        let (definitions, uses) = (vec![definition], Vec::new());
        let format = Format::Assembly;
        self.units.push(Unit {
            number,
            format,
            definitions,
            uses,
            priority: None,
            has_destructor: false,
            has_table_entry: false,
        });
        self.units.len() - 1
    }

    fn unit(&mut self, home: Home) -> usize {
        let number = self.units.len() as u32 + 1;
        let format = self.pick(&[Format::Assembly, Format::Assembly, Format::Il, Format::Llvm]);
        let (mut definitions, mut uses) = (Vec::new(), Vec::new());
        for index in 0..self.kinds.len() {
            let definition = self.one_in(4).then(|| self.definition(index, 100 * number + index as u32, format, home));
            if self.one_in(3) && definition.as_ref().is_none_or(|it| !it.name.contains('@')) {
                uses.push(self.use_of(index, definition.is_some(), format, home));
            }
            definitions.extend(definition);
        }
        if home == Home::Program && !self.versioned.is_empty() && self.one_in(3) {
            let (name, kind) = self.versioned[self.random.usize(..self.versioned.len())].clone();
            uses.push(Use { name, kind, is_weak: false, is_hidden: false, access: Access::Got });
        }
        let priority = self.one_in(4).then(|| self.random.u16(101..104));
        let (has_destructor, has_table_entry) = (self.one_in(4), self.one_in(2));
        self.units.push(Unit { number, format, definitions, uses, priority, has_destructor, has_table_entry });
        self.units.len() - 1
    }

    fn definition(&mut self, index: usize, value: u32, format: Format, home: Home) -> Definition {
        let (kind, is_grouped, mut name) = (self.kinds[index], index >= NAMES, name(index));
        let binding = match self.pick(&[Binding::Strong, Binding::Strong, Binding::Weak, Binding::Common]) {
            Binding::Common if kind != Kind::Variable || is_grouped => Binding::Weak,
            Binding::Strong if !is_grouped && self.taken.contains(&index) && !self.one_in(30) => Binding::Weak,
            binding => binding,
        };
        let is_first = !self.taken.contains(&index);
        self.taken.extend((binding == Binding::Strong).then_some(index));
        let mut visibility = self.pick(&["", "", "", "", "", "", "hidden", "protected"]);
        let is_plain = binding == Binding::Strong && is_first && !is_grouped;
        if home == (Home::Library { has_versions: true }) && is_plain && kind == Kind::Function && self.one_in(2) {
            name += self.pick(&["@V1", "@@V2"]);
            visibility = "";
            self.versioned.extend((!name.contains("@@")).then(|| (name.clone(), kind)));
        }
        // A library's relocations run before the program's, so only its resolvers can serve everyone.
        let is_ifunc =
            is_plain && kind == Kind::Function && format == Format::Assembly && !name.contains('@') && self.one_in(3);
        let visibility = if is_ifunc && (home == Home::Program || self.one_in(2)) { "hidden" } else { visibility };
        Definition { name, kind, binding, visibility, value, is_ifunc, is_grouped }
    }

    fn use_of(&mut self, index: usize, is_own: bool, format: Format, home: Home) -> Use {
        let kind = self.kinds[index];
        let is_weak = !is_own && kind != Kind::ThreadLocal && self.one_in(4);
        let is_hidden = !is_own && home == Home::Program && self.one_in(10);
        let access = match self.pick(&[Access::Got, Access::Usual, Access::Pointer, Access::Near]) {
            _ if format != Format::Assembly || is_weak => Access::Got,
            Access::Near if home != Home::Program => Access::Usual,
            access => access,
        };
        Use { name: name(index), kind, is_weak, is_hidden, access }
    }
}
