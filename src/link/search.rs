//! Finds and opens the files that `-l` options and linker scripts stand for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::script;
use crate::base::{Contents, Diagnostic, ErrorKind, Result};

/// Debian's folders come before Fedora's, because on both `/usr/lib` may hold 32-bit libraries.
const SYSTEM_FOLDERS: &[&str] = &[
    "/usr/local/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/x86_64-linux-gnu",
    "/usr/local/lib64",
    "/usr/lib64",
    "/lib64",
    "/usr/local/lib",
    "/usr/lib",
    "/lib",
];

/// Bounds the work on scripts that name one another.
const MAX_SCRIPTS: usize = 64;

/// A shared library, an archive or an object; never a script.
pub struct LibraryFile {
    /// The file's name, or its path if a script gave that.
    pub name: String,
    pub contents: Contents,
}

pub struct LibrarySearch {
    folders: Vec<PathBuf>,
}

/// What one search has found so far.
#[derive(Default)]
struct Found {
    files: Vec<LibraryFile>,
    scripts: usize,
}

impl LibrarySearch {
    /// Searches `folders` in order, and then the system's.
    pub fn new(folders: &[PathBuf]) -> Self {
        Self { folders: folders.iter().cloned().chain(SYSTEM_FOLDERS.iter().map(PathBuf::from)).collect() }
    }

    /// The files that `-lNAME` stands for. `-l:FILE` gives a file's whole name.
    pub fn library(&self, name: &str) -> Result<Vec<LibraryFile>> {
        let mut found = Found::default();
        self.add_library(name, &mut found)?;
        Ok(found.files)
    }

    /// The files that the linker script at `path` stands for.
    pub fn script(&self, path: &Path, text: &[u8]) -> Result<Vec<LibraryFile>> {
        let mut found = Found::default();
        self.add_script(path, text, &mut found)?;
        Ok(found.files)
    }

    fn add_library(&self, name: &str, found: &mut Found) -> Result<()> {
        let file_names = match name.strip_prefix(':') {
            Some(file_name) => vec![file_name.to_owned()],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        let Some(path) = self.find(&file_names).or_else(|| self.find_versioned(name)) else {
            let folders: Vec<_> = self.folders.iter().map(|folder| folder.to_string_lossy()).collect();
            return Err(Diagnostic::new(ErrorKind::Link, format!("cannot find the library `-l{name}`"))
                .note(format!("looked for {} in {}", file_names.join(" and "), folders.join(", ")))
                .help("install it, or name its folder with `-L`"));
        };
        self.add_file(&path, path.file_name().unwrap_or_default(), found)?;
        // glibc's loader defines `__tls_get_addr`. The script `libc.so` would have named it.
        if path.ends_with("libc.so.6") {
            self.add_library(":ld-linux-x86-64.so.2", found)?;
        }
        Ok(())
    }

    fn find(&self, file_names: &[impl AsRef<Path>]) -> Option<PathBuf> {
        let mut paths = self.folders.iter().flat_map(|folder| file_names.iter().map(|name| folder.join(name)));
        paths.find(|path| path.is_file())
    }

    /// `libNAME.so.N` with the highest `N`: all there is of a library whose development package is not installed.
    fn find_versioned(&self, name: &str) -> Option<PathBuf> {
        let prefix = format!("lib{name}.so.");
        let version =
            |entry: &std::fs::DirEntry| entry.file_name().to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok();
        self.folders.iter().find_map(|folder| {
            let entries = folder.read_dir().ok()?.flatten();
            entries.filter_map(|entry| Some((version(&entry)?, entry.path()))).max().map(|(_, path)| path)
        })
    }

    fn add_file(&self, path: &Path, name: &OsStr, found: &mut Found) -> Result<()> {
        let contents = Contents::of(path)
            .map_err(|error| Diagnostic::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display())))?;
        if script::is_script(contents.as_ref()) {
            return self.add_script(path, contents.as_ref(), found);
        }
        found.files.push(LibraryFile { name: name.to_string_lossy().into_owned(), contents });
        Ok(())
    }

    fn add_script(&self, path: &Path, text: &[u8], found: &mut Found) -> Result<()> {
        let name = path.to_string_lossy();
        found.scripts += 1;
        if found.scripts > MAX_SCRIPTS {
            let message = format!("{name}: more than {MAX_SCRIPTS} linker scripts stand for one library");
            return Err(Diagnostic::new(ErrorKind::Limit, message).help("see whether the script names itself"));
        }
        for input in script::inputs(&name, text)? {
            if let Some(library) = input.strip_prefix(b"-l") {
                self.add_library(&String::from_utf8_lossy(library), found)?;
                continue;
            }
            let input = OsStr::from_bytes(input);
            let nearby = [path.with_file_name(input), input.into()].into_iter().find(|path| path.is_file());
            let Some(file) = nearby.or_else(|| self.find(&[input])) else {
                let message = format!("cannot find {}, which the linker script {name} names", input.display());
                return Err(Diagnostic::new(ErrorKind::Link, message));
            };
            self.add_file(&file, input, found)?;
        }
        Ok(())
    }
}
