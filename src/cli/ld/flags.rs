//! What each of GNU ld's flags means here. One that is not listed is an error.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::bail;
use bstr::ByteSlice;
use clap::CommandFactory;
use object::elf;

use super::OwnFlags;
use super::words::{Flag, number};
use crate::driver::{Input, Mode, read_file};
use crate::link::{self, BuildId, HashStyle, Loader, Output, SearchPaths, Stack, Strip, Tolerance};
use crate::symbols::{Assignment, Symbolic, Wrap};

/// Flags that cannot change what the program does: they ask for reports, for a smaller file, or for what is done anyway.
const IGNORED: &str = "eh-frame-hdr no-eh-frame-hdr relax no-relax no-copy-dt-needed-entries no-add-needed \
    warn-common warn-once warn-backrefs warn-textrel warn-shared-textrel warn-execstack no-warn-execstack \
    warn-rwx-segments no-warn-rwx-segments no-warn-mismatch no-warn-search-mismatch no-warnings print-gc-sections \
    no-print-gc-sections print-memory-usage stats cref trace t no-keep-memory reduce-memory-overheads \
    discard-all discard-locals discard-none x X no-demangle no-color-diagnostics check-sections no-check-sections EL \
    Qy no-ld-generated-unwind-info ld-generated-unwind-info gdb-index no-gdb-index no-rosegment rosegment \
    no-omagic no-mmap-output-file mmap-output-file no-threads d dc dp g";
/// The same, with a value after `=` or none.
const IGNORED_WITH_ANY: &str = "sort-common demangle verbose color-diagnostics pack-dyn-relocs thinlto-jobs hash-size";
/// The same, with a value. No plugin is needed to read LLVM's bitcode, and GCC's is refused where it is met.
const IGNORED_WITH_VALUE: &str =
    "O plugin compress-debug-sections icf trace-symbol y error-limit thinlto-cache-dir thinlto-cache-policy";
const IGNORED_KEYWORDS: &str = "text notext textoff combreloc nocombreloc separate-code noseparate-code max-page-size \
    common-page-size pack-relative-relocs nopack-relative-relocs nostart-stop-gc x86-64-baseline nognustack";

fn is_in(list: &str, name: &[u8]) -> bool {
    list.split_ascii_whitespace().any(|known| known.as_bytes() == name)
}

#[derive(Default)]
pub struct Settings {
    pub inputs: Vec<Input>,
    pub paths: SearchPaths,
    pub link: link::Options,
    pub output: PathBuf,
    pub soname: Option<Vec<u8>>,
    pub map: Option<PathBuf>,
    /// For [`OwnFlags`].
    pub own_flags: Vec<OsString>,
    pub has_default_version: bool,
    pub shows_version: bool,
    pub has_fatal_warnings: bool,
    pub open_groups: usize,
    mode: Mode,
    saved_modes: Vec<Mode>,
}

/// Whether the flag is one of this kind.
type Known = anyhow::Result<bool>;

impl Settings {
    pub fn read(arguments: &[OsString]) -> anyhow::Result<Self> {
        let mode = Mode { keeps_libraries: true, ..Mode::default() };
        let (inputs, link) = (vec![Input::Mode(mode)], link::Options::of_ld());
        let mut settings = Self { inputs, link, output: "a.out".into(), mode, ..Self::default() };
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            if !argument.as_encoded_bytes().starts_with(b"-") {
                settings.inputs.push(Input::Path(argument.into()));
            } else if !settings.apply(Flag::long(argument, &mut rest))?
                && !settings.apply(Flag::short(argument, &mut rest))?
            {
                settings.add_own_flag(argument)?;
            }
        }
        Ok(settings)
    }

    fn apply(&mut self, mut flag: Option<Flag>) -> Known {
        let Some(flag) = &mut flag else { return Ok(false) };
        let is_known = self.of_inputs(flag)?
            || self.of_output(flag)?
            || self.of_symbols(flag)?
            || self.of_compiler(flag)?
            || ignore(flag)?;
        Ok(is_known && !flag.has_stray_value())
    }

    fn add_own_flag(&mut self, argument: &OsString) -> anyhow::Result<()> {
        let name = argument.to_str().and_then(|it| it.strip_prefix("--")?.split('=').next());
        if !OwnFlags::command().get_arguments().any(|own| name.is_some() && own.get_long() == name) {
            bail!(
                "the flag `{}` is unknown or not supported; `elfsmith ld --help` lists those that are",
                argument.display()
            );
        }
        self.own_flags.push(argument.clone());
        Ok(())
    }

    fn of_inputs(&mut self, flag: &mut Flag) -> Known {
        let before = self.mode;
        match flag.name {
            b"l" | b"library" => self.inputs.push(Input::Library(flag.value()?.to_string_lossy().into())),
            b"L" | b"library-path" => self.paths.folders.push(flag.value()?.into()),
            b"rpath-link" => self.paths.dependency_folders.extend(env::split_paths(flag.value()?)),
            b"sysroot" => {
                self.paths.sysroot = Some(PathBuf::from(flag.value()?)).filter(|it| !it.as_os_str().is_empty())
            }
            b"nostdlib" => self.paths.omits_system_folders = true,
            b"as-needed" | b"no-as-needed" => self.mode.keeps_libraries = flag.name != b"as-needed",
            b"whole-archive" | b"no-whole-archive" => self.mode.takes_whole_archives = flag.name == b"whole-archive",
            b"Bstatic" | b"static" | b"dn" | b"non_shared" => self.mode.is_static = true,
            b"Bdynamic" | b"dy" | b"call_shared" => self.mode.is_static = false,
            b"push-state" => self.saved_modes.push(self.mode),
            b"pop-state" if let Some(mode) = self.saved_modes.pop() => self.mode = mode,
            b"pop-state" => bail!("`--pop-state` has no `--push-state` before it"),
            b"(" | b"start-group" => {
                self.open_groups += 1;
                self.inputs.push(Input::StartGroup);
            }
            b")" | b"end-group" if self.open_groups == 0 => bail!("`--end-group` has no `--start-group` before it"),
            b")" | b"end-group" => {
                self.open_groups -= 1;
                self.inputs.push(Input::EndGroup);
            }
            _ => return Ok(false),
        }
        self.inputs.extend((self.mode != before).then_some(Input::Mode(self.mode)));
        Ok(true)
    }

    fn of_output(&mut self, flag: &mut Flag) -> Known {
        let link = &mut self.link;
        match flag.name {
            b"o" | b"output" => self.output = flag.value()?.into(),
            b"shared" | b"Bshareable" => link.output = Output::SharedLibrary { soname: None },
            b"pie" | b"pic-executable" => link.output = Output::PositionIndependentExecutable,
            b"no-pie" => link.output = Output::FixedAddressExecutable,
            b"h" | b"soname" => self.soname = Some(flag.bytes()?.into()),
            b"I" | b"dynamic-linker" => {
                (link.dynamic_linker, link.loader) = (Some(flag.value()?.into()), Loader::Always)
            }
            b"no-dynamic-linker" => link.loader = Loader::ForLibraries,
            b"R" | b"rpath" => {
                let folder = PathBuf::from(flag.value()?);
                if flag.name == b"R" && folder.is_file() {
                    return flag.refuse(folder.as_os_str().as_encoded_bytes(), "a folder");
                }
                link.run_paths.extend((!link.run_paths.contains(&folder)).then_some(folder));
            }
            b"enable-new-dtags" | b"disable-new-dtags" => link.has_old_run_paths = flag.name != b"enable-new-dtags",
            b"e" | b"entry" => link.entry = Some(flag.bytes()?.into()),
            b"init" | b"fini" => {
                let name = flag.bytes()?;
                link.rules.required.push(name.into());
                *if flag.name == b"init" { &mut link.initializer } else { &mut link.finalizer } = Some(name.into());
            }
            b"gc-sections" | b"no-gc-sections" => link.keeps_unused = flag.name != b"gc-sections",
            b"s" | b"strip-all" => link.strip = Strip::All,
            b"S" | b"strip-debug" => link.strip = link.strip.max(Strip::DebugInformation),
            b"build-id" => {
                link.build_id = match flag.optional_value().unwrap_or(b"sha1") {
                    b"none" => BuildId::None,
                    b"fast" => BuildId::Hash(8),
                    b"md5" | b"uuid" => BuildId::Hash(16),
                    b"sha1" | b"tree" => BuildId::Hash(20),
                    text if let Some(id) = hexadecimal(text) => BuildId::Given(id),
                    other => return flag.refuse(other, "sha1, md5, uuid, fast, none, or 0x and pairs of digits"),
                }
            }
            b"hash-style" => {
                link.hash_style = match flag.bytes()? {
                    b"gnu" => HashStyle::Gnu,
                    b"sysv" => HashStyle::SystemV,
                    b"both" => HashStyle::Both,
                    other => return flag.refuse(other, "gnu, sysv or both"),
                }
            }
            b"m" | b"oformat" => match flag.bytes()? {
                b"elf_x86_64" | b"elf64-x86-64" => {}
                other => return flag.refuse(other, "x86-64 ELF"),
            },
            b"z" => self.keyword(flag)?,
            b"Map" => self.map = Some(flag.value()?.into()),
            b"M" | b"print-map" => self.map = Some("-".into()),
            b"v" | b"V" => self.shows_version = true,
            b"fatal-warnings" | b"no-fatal-warnings" => self.has_fatal_warnings = flag.name == b"fatal-warnings",
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn keyword(&mut self, flag: &mut Flag) -> anyhow::Result<()> {
        let (link, text) = (&mut self.link, flag.bytes()?);
        match text.split_once_str("=").unwrap_or((text, b"")) {
            (b"now" | b"lazy", b"") => link.binds_lazily = text == b"lazy",
            (b"relro" | b"norelro", b"") => link.omits_relro = text == b"norelro",
            (b"defs" | b"undefs", b"") => link.refuses_undefined = text == b"defs",
            (b"muldefs", b"") => link.rules.allows_duplicates = true,
            (b"execstack", b"") => link.stack = Stack::Executable,
            (b"noexecstack", b"") => link.stack = Stack::NotExecutable,
            (b"stack-size", size) if let Some(size) = number(size) => link.stack_size = Some(size),
            (b"dynamic-undefined-weak" | b"nodynamic-undefined-weak", b"") => link.seeks_weak_at_load = text[0] == b'd',
            (b"origin", b"") => link.loader_flags |= elf::DF_1_ORIGIN.0,
            (b"nodelete", b"") => link.loader_flags |= elf::DF_1_NODELETE.0,
            (b"nodlopen", b"") => link.loader_flags |= elf::DF_1_NOOPEN.0,
            (b"nodefaultlib", b"") => link.loader_flags |= elf::DF_1_NODEFLIB.0,
            (b"initfirst", b"") => link.loader_flags |= elf::DF_1_INITFIRST.0,
            (b"interpose", b"") => link.loader_flags |= elf::DF_1_INTERPOSE.0,
            (b"global", b"") => link.loader_flags |= elf::DF_1_GLOBAL.0,
            (keyword, _) if is_in(IGNORED_KEYWORDS, keyword) => {}
            _ => return flag.refuse(text, "a keyword that `elfsmith ld --help` lists"),
        }
        Ok(())
    }

    fn of_symbols(&mut self, flag: &mut Flag) -> Known {
        let (link, name) = (&mut self.link, flag.name);
        let rules = &mut link.rules;
        match name {
            b"u" | b"undefined" => rules.required.push(flag.bytes()?.into()),
            b"wrap" => rules.wraps.push(Wrap::new(flag.bytes()?)),
            b"defsym" => match flag.bytes()? {
                text if let Some(assignment) = assignment(text) => rules.assignments.push(assignment),
                other => return flag.refuse(other, "NAME=NUMBER, or NAME=SYMBOL with numbers added or subtracted"),
            },
            b"allow-multiple-definition" => rules.allows_duplicates = true,
            b"no-undefined" => link.refuses_undefined = true,
            b"allow-shlib-undefined" => link.undefined_in_libraries = Tolerance::Allowed,
            b"no-allow-shlib-undefined" => link.undefined_in_libraries = Tolerance::Refused,
            b"unresolved-symbols" => match flag.bytes()? {
                b"report-all" => (link.refuses_undefined, link.undefined_in_libraries) = (true, Tolerance::Refused),
                b"ignore-in-shared-libs" => {
                    (link.refuses_undefined, link.undefined_in_libraries) = (true, Tolerance::Allowed)
                }
                other => return flag.refuse(other, "report-all or ignore-in-shared-libs"),
            },
            b"E" | b"export-dynamic" | b"no-export-dynamic" => rules.exports_all = name != b"no-export-dynamic",
            b"export-dynamic-symbol" => rules.dynamic_list.add(flag.bytes()?, false, false),
            b"dynamic-list" | b"export-dynamic-symbol-list" => {
                let path = Path::new(flag.value()?);
                rules.dynamic_list.read_list(&path.to_string_lossy(), read_file(path)?.as_ref())?;
                if name == b"dynamic-list" && rules.symbolic == Symbolic::None {
                    rules.symbolic = Symbolic::All;
                }
            }
            b"version-script" => {
                let path = Path::new(flag.value()?);
                rules.version_script.read(&path.to_string_lossy(), read_file(path)?.as_ref())?;
            }
            b"undefined-version" | b"no-undefined-version" => {
                rules.refuses_undefined_versions = name != b"undefined-version"
            }
            b"default-symver" => self.has_default_version = true,
            b"Bsymbolic" => rules.symbolic = Symbolic::All,
            b"Bsymbolic-functions" => rules.symbolic = Symbolic::Functions,
            b"Bno-symbolic" => rules.symbolic = Symbolic::None,
            b"exclude-libs" => {
                rules.unexported_archives.extend(flag.value()?.to_string_lossy().split([',', ':']).map(String::from))
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// What drivers tell a plugin, and lld, about compiling bitcode.
    fn of_compiler(&mut self, flag: &mut Flag) -> Known {
        let level = match flag.name {
            b"plugin-opt" => flag.bytes()?,
            b"threads" | b"thread-count" => {
                self.own_flags.extend(["-j".into(), flag.value()?.into()]);
                return Ok(true);
            }
            name if let Some(level @ [b'O', _]) = name.strip_prefix(b"lto-") => level,
            _ => return Ok(false),
        };
        match level {
            [b'O', _] => self.own_flags.push(format!("-{}", level.as_bstr()).into()),
            b"emit-llvm" | b"emit-asm" | b"thinlto-index-only" => {
                return flag.refuse(level, "an option that still links");
            }
            _ => {}
        }
        Ok(true)
    }
}

fn ignore(flag: &mut Flag) -> Known {
    match flag.name {
        name if is_in(IGNORED_WITH_VALUE, name) => flag.value().map(|_| true),
        name if is_in(IGNORED_WITH_ANY, name) => {
            flag.optional_value();
            Ok(true)
        }
        name => Ok(is_in(IGNORED, name)),
    }
}

fn hexadecimal(text: &[u8]) -> Option<Vec<u8>> {
    let digits = text.strip_prefix(b"0x")?.replace("-", "").replace(":", "");
    let byte = |pair: &[u8]| u8::from_str_radix(pair.to_str().ok().filter(|it| it.len() == 2)?, 16).ok();
    digits.chunks(2).map(byte).collect::<Option<Vec<u8>>>().filter(|id| !id.is_empty())
}

fn assignment(text: &[u8]) -> Option<Assignment> {
    let (name, mut rest) = text.split_once_str("=").filter(|(name, _)| !name.trim_ascii().is_empty())?;
    let mut assignment = Assignment { name: name.trim_ascii().into(), base: None, offset: 0 };
    let mut is_negated = false;
    loop {
        let (term, after) = rest.split_at(rest.find_byteset("+-").unwrap_or(rest.len()));
        let is_symbol = |term: &[u8]| term.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(byte));
        match term.trim_ascii() {
            [] if after.is_empty() => return None,
            [] => {}
            term @ [b'0'..=b'9', ..] => {
                let value = number(term)?;
                assignment.offset =
                    assignment.offset.wrapping_add(if is_negated { value.wrapping_neg() } else { value });
            }
            term if is_symbol(term) && term != b"." && !is_negated && assignment.base.is_none() => {
                assignment.base = Some(term.into())
            }
            _ => return None,
        }
        let Some((&sign, more)) = after.split_first() else { return Some(assignment) };
        (is_negated, rest) = ((sign == b'-') ^ (is_negated && term.trim_ascii().is_empty()), more);
    }
}
