//! Finds the files that the loader would load with a program, by the rules of glibc's or of musl's. Nothing is run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use bstr::{BString, ByteSlice};
use object::elf;

use super::file::File;
use crate::base::{Contents, Diagnostic, ErrorKind, Result};

const GLIBC_FOLDERS: &[u8] = b"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib";
const MUSL_FOLDERS: &[u8] = b"/lib:/usr/local/lib:/usr/lib";
/// musl's loader is all of these libraries.
const MUSL_LIBRARIES: [&str; 7] = ["libc.", "libpthread.", "librt.", "libm.", "libdl.", "libutil.", "libxnet."];
/// glibc looks here first in each folder, as far as the processor allows. Every variant is taken.
const VARIANTS: [&str; 4] = ["glibc-hwcaps/x86-64-v4", "glibc-hwcaps/x86-64-v3", "glibc-hwcaps/x86-64-v2", ""];

/// An executable or a shared library.
pub struct Binary {
    pub name: String,
    /// Where it is or will be, which `$ORIGIN` depends on.
    pub path: PathBuf,
    pub contents: Contents,
}

pub(super) struct Loaded {
    pub binary: Binary,
    pub is_given: bool,
    pub is_loader: bool,
    /// The names that it has been asked for by, and its soname.
    names: Vec<BString>,
    /// The `DT_RPATH` folders of the files that led to it.
    inherited: Vec<PathBuf>,
}

struct Search<'a> {
    folders: &'a [PathBuf],
    loaded: Vec<Loaded>,
    is_musl: bool,
}

/// The given files, and then all that they need. `folders` come before any others.
pub(super) fn load(given: Vec<Binary>, folders: &[PathBuf]) -> Result<Vec<Loaded>> {
    let mut search = Search { folders, loaded: Vec::new(), is_musl: false };
    for binary in given {
        let index = search.add(binary, &[])?;
        search.loaded[index].is_given = true;
    }
    let mut index = 0;
    while index < search.loaded.len() {
        search.add_needs_of(index)?;
        index += 1;
    }
    Ok(search.loaded)
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn paths(list: &[u8]) -> impl Iterator<Item = PathBuf> {
    list.split(|byte| b":\n".contains(byte)).filter(|folder| !folder.is_empty()).map(path)
}

/// Files for other machines are passed over, as they are by the loader.
fn open(path: PathBuf) -> Option<Binary> {
    let contents = path.is_file().then(|| Contents::of(&path).ok())??;
    File::read("", contents.as_ref()).ok()?;
    Some(Binary { name: path.file_name()?.to_string_lossy().into(), path, contents })
}

impl Search<'_> {
    fn add(&mut self, binary: Binary, inherited: &[PathBuf]) -> Result<usize> {
        let path = binary.path.canonicalize().unwrap_or(binary.path);
        if let Some(known) = self.loaded.iter().position(|loaded| loaded.binary.path == path) {
            return Ok(known);
        }
        let names =
            File::read(&binary.name, binary.contents.as_ref())?.soname().map(BString::from).into_iter().collect();
        let binary = Binary { path, ..binary };
        self.loaded.push(Loaded { binary, is_given: false, is_loader: false, names, inherited: inherited.into() });
        Ok(self.loaded.len() - 1)
    }

    fn add_needs_of(&mut self, index: usize) -> Result<()> {
        let Loaded { binary, inherited, is_given, .. } = &self.loaded[index];
        let (user, file) = (binary.name.clone(), File::read(&binary.name, binary.contents.as_ref())?);
        let origin = binary.path.parent().unwrap_or(Path::new(".")).as_os_str().as_bytes();
        let expand = |text: &[u8]| text.replace("${ORIGIN}", origin).replace("$ORIGIN", origin);
        let folders = |tag| file.strings(tag).flat_map(|list| paths(&expand(list)).collect::<Vec<_>>()).collect();
        let (old, new): (Vec<_>, Vec<_>) = (folders(elf::DT_RPATH), folders(elf::DT_RUNPATH));
        let tags = [elf::DT_NEEDED, elf::DT_FILTER, elf::DT_AUDIT, elf::DT_DEPAUDIT];
        let needed: Vec<_> = tags.into_iter().flat_map(|tag| file.strings(tag)).map(expand).collect();
        let interpreter = file.interpreter().filter(|_| *is_given && !file.is_library()).map(path);
        let mut inherited = [if new.is_empty() { old } else { Vec::new() }, inherited.clone()].concat();

        if let Some(path) = interpreter {
            self.is_musl = path.as_os_str().as_bytes().contains_str("ld-musl");
            let loader = open(path.clone()).ok_or_else(|| not_found(&user, path.as_os_str().as_bytes()))?;
            let loader = self.add(loader, &[])?;
            self.loaded[loader].is_loader = true;
        }
        let environment = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let environment: Vec<_> = paths(environment.as_bytes()).collect();
        let folders = if self.is_musl {
            inherited.splice(0..0, new);
            [self.folders, &environment, &inherited].concat()
        } else {
            [self.folders, if new.is_empty() { &inherited } else { &[] }, &environment, &new].concat()
        };
        for name in needed {
            let is_loader = self.is_musl && MUSL_LIBRARIES.iter().any(|library| name.starts_with_str(library));
            if is_loader || self.loaded.iter().any(|loaded| loaded.names.iter().any(|known| *known == name)) {
                continue;
            }
            for binary in self.find(&name, &folders).ok_or_else(|| not_found(&user, &name))? {
                let index = self.add(binary, &inherited)?;
                self.loaded[index].names.push(name.clone().into());
            }
        }
        Ok(())
    }

    fn find(&self, name: &[u8], folders: &[PathBuf]) -> Option<Vec<Binary>> {
        let some = |found: Vec<Binary>| Some(found).filter(|found| !found.is_empty());
        if name.contains(&b'/') {
            return some(open(path(name)).into_iter().collect());
        }
        let in_folder =
            |folder: &PathBuf| some(VARIANTS.iter().filter_map(|it| open(folder.join(it).join(path(name)))).collect());
        let in_list = |list: &[u8]| paths(list).find_map(|folder| in_folder(&folder));
        // A library for musl does not say so, but for this name. glibc's `libc.so` is a linker script.
        let is_musl = self.is_musl || name == b"libc.so";
        folders.iter().find_map(in_folder).or_else(|| match is_musl {
            true => in_list(&fs::read("/etc/ld-musl-x86_64.path").unwrap_or(MUSL_FOLDERS.into())),
            false => some(cached(name).into_iter().filter_map(open).collect()).or_else(|| in_list(GLIBC_FOLDERS)),
        })
    }
}

/// The paths that `ldconfig` has noted for a name: its variants for processors, and then the first plain one.
fn cached(name: &[u8]) -> Vec<PathBuf> {
    /// `FLAG_ELF_LIBC6 | FLAG_X8664_LIB64`
    const X86_64: usize = 0x303;
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cache = &cache[cache.find("glibc-ld.so.cache1.1").unwrap_or(cache.len())..];
    let word =
        |at: usize| cache.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word) as usize);
    let string =
        |at: usize| cache.get(word(at)..).unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default();
    // After a header of 48 bytes, each entry has flags, a name, a path, a spare word, and the processor's features.
    let entries =
        (48..cache.len()).step_by(24).take(word(20)).filter(|&at| word(at) == X86_64 && string(at + 4) == name);
    let mut entries: Vec<_> = entries.collect();
    entries.truncate(
        entries.iter().position(|at| word(at + 16) | word(at + 20) == 0).map_or(usize::MAX, |plain| plain + 1),
    );
    entries.into_iter().map(|at| path(string(at + 8))).collect()
}

fn not_found(user: &str, name: &[u8]) -> Diagnostic {
    let message = format!("cannot find {}, which {user} needs", name.to_str_lossy().escape_debug());
    Diagnostic::new(ErrorKind::Link, message).help("give the library as another input, or its folder with `-L`")
}
