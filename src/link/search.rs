//! Finds and opens the files that `-l` options and linker scripts stand for, and the libraries that libraries need.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bstr::ByteSlice;

use super::script;
use crate::base::{Contents, Diagnostic, ErrorKind, Result};

/// Debian's folders come before Fedora's, because on both `/usr/lib` may hold 32-bit libraries.
const SYSTEM_FOLDERS: &[&str] = &[
    "usr/local/lib/x86_64-linux-gnu",
    "usr/lib/x86_64-linux-gnu",
    "lib/x86_64-linux-gnu",
    "usr/local/lib64",
    "usr/lib64",
    "lib64",
    "usr/local/lib",
    "usr/lib",
    "lib",
];

/// Each has a folder for each target, with one for each version in it.
const GCC_FOLDERS: [&str; 2] = ["usr/lib/gcc", "usr/lib64/gcc"];

/// Bounds the work on scripts that name one another.
const MAX_SCRIPTS: usize = 64;

/// A shared library, an archive or an object; never a script.
pub struct LibraryFile {
    /// The file's name, or its path if a script gave that.
    pub name: String,
    pub path: PathBuf,
    pub contents: Contents,
    /// A script has it in `AS_NEEDED`.
    pub is_optional: bool,
}

/// Where to look.
#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    /// `-L`. One that starts with `=` or `$SYSROOT` is under the root.
    pub folders: Vec<PathBuf>,
    /// For the libraries that libraries need, before all the others.
    pub dependency_folders: Vec<PathBuf>,
    /// What the system's folders are under, in place of `/`.
    pub sysroot: Option<PathBuf>,
    pub omits_system_folders: bool,
}

pub struct LibrarySearch {
    paths: SearchPaths,
    /// The user's, and then the system's.
    folders: Vec<PathBuf>,
    gcc_folder: OnceLock<Option<PathBuf>>,
}

/// What one search has found so far.
struct Found {
    files: Vec<LibraryFile>,
    scripts: usize,
    is_static: bool,
}

impl SearchPaths {
    fn root(&self) -> &Path {
        self.sysroot.as_deref().unwrap_or(Path::new("/"))
    }

    fn rooted(&self, path: &Path) -> PathBuf {
        let bytes = path.as_os_str().as_bytes();
        match bytes.strip_prefix(b"=").or(bytes.strip_prefix(b"$SYSROOT")) {
            Some(rest) => self.root().join(OsStr::from_bytes(rest.trim_start_with(|it| it == '/'))),
            None => path.into(),
        }
    }
}

impl LibrarySearch {
    pub fn new(paths: &SearchPaths) -> Self {
        let system = SYSTEM_FOLDERS.iter().filter(|_| !paths.omits_system_folders).map(|it| paths.root().join(it));
        let folders = paths.folders.iter().map(|folder| paths.rooted(folder)).chain(system).collect();
        Self { paths: paths.clone(), folders, gcc_folder: OnceLock::new() }
    }

    /// The files that `-lNAME` stands for. `-l:FILE` gives a file's whole name.
    pub fn library(&self, name: &str, is_static: bool) -> Result<Vec<LibraryFile>> {
        let mut found = Found { files: Vec::new(), scripts: 0, is_static };
        self.add_library(name, false, &mut found)?;
        Ok(found.files)
    }

    /// The files that the linker script at `path` stands for.
    pub fn script(&self, path: &Path, text: &[u8], is_static: bool) -> Result<Vec<LibraryFile>> {
        let mut found = Found { files: Vec::new(), scripts: 0, is_static };
        self.add_script(path, text, false, &mut found)?;
        Ok(found.files)
    }

    /// Where the loader might find the library `name`, for the library at `user` that has this run path.
    pub fn dependency(&self, name: &[u8], user: &Path, run_path: &[u8]) -> Vec<PathBuf> {
        let origin = user.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let expand = |folder: &[u8]| {
            let folder = folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", origin.as_os_str().as_bytes());
            PathBuf::from(OsStr::from_bytes(&folder))
        };
        let own = run_path.split_str(":").filter(|folder| !folder.is_empty()).map(expand);
        let folders =
            self.paths.dependency_folders.iter().map(|it| self.paths.rooted(it)).chain(own).chain(self.folders.clone());
        let file = Path::new(OsStr::from_bytes(name));
        let paths = if name.contains(&b'/') { vec![file.into()] } else { folders.map(|it| it.join(file)).collect() };
        paths.into_iter().filter(|path| path.is_file()).collect()
    }

    fn add_library(&self, name: &str, is_optional: bool, found: &mut Found) -> Result<()> {
        let file_names = match name.strip_prefix(':') {
            Some(file_name) => vec![file_name.to_owned()],
            None if found.is_static => vec![format!("lib{name}.a")],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        let versioned = || if found.is_static { None } else { self.find_versioned(name) };
        let Some(path) = self.find(&file_names).or_else(versioned) else {
            let folders: Vec<_> = self.folders.iter().map(|folder| folder.to_string_lossy()).collect();
            return Err(Diagnostic::new(ErrorKind::Link, format!("cannot find the library `-l{name}`"))
                .note(format!("looked for {} in {}", file_names.join(" and "), folders.join(", ")))
                .help("install it, or name its folder with `-L`"));
        };
        self.add_file(&path, path.file_name().unwrap_or_default(), is_optional, found)?;
        // glibc's loader defines `__tls_get_addr`. The script `libc.so` would have named it.
        if path.ends_with("libc.so.6") {
            self.add_library(":ld-linux-x86-64.so.2", true, found)?;
        }
        Ok(())
    }

    fn find(&self, file_names: &[impl AsRef<Path>]) -> Option<PathBuf> {
        let within = |folder: &PathBuf| file_names.iter().map(|name| folder.join(name)).find(|path| path.is_file());
        self.folders.iter().find_map(within).or_else(|| within(self.gcc_folder()?))
    }

    /// That of the latest gcc, which has libgcc.a and libstdc++.
    fn gcc_folder(&self) -> Option<&PathBuf> {
        let children = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_ours = |name: String| name.starts_with("x86_64-") && name.contains("linux") && !name.ends_with("x32");
        let version = |path: &PathBuf| name(path).split('.').map_while(|it| it.parse().ok()).collect::<Vec<u32>>();
        let search = || {
            let targets =
                GCC_FOLDERS.iter().flat_map(|it| children(self.paths.root().join(it))).filter(|it| is_ours(name(it)));
            let installed = targets.flat_map(children).filter(|folder| folder.join("libgcc.a").is_file());
            installed.map(|folder| (version(&folder), folder)).max().map(|(_, folder)| folder)
        };
        self.gcc_folder.get_or_init(|| if self.paths.omits_system_folders { None } else { search() }).as_ref()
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

    fn add_file(&self, path: &Path, name: &OsStr, is_optional: bool, found: &mut Found) -> Result<()> {
        let contents = Contents::of(path)
            .map_err(|error| Diagnostic::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display())))?;
        if script::is_script(contents.as_ref()) {
            return self.add_script(path, contents.as_ref(), is_optional, found);
        }
        found.files.push(LibraryFile {
            name: name.to_string_lossy().into_owned(),
            path: path.into(),
            contents,
            is_optional,
        });
        Ok(())
    }

    fn add_script(&self, path: &Path, text: &[u8], is_optional: bool, found: &mut Found) -> Result<()> {
        let name = path.to_string_lossy();
        found.scripts += 1;
        if found.scripts > MAX_SCRIPTS {
            let message = format!("{name}: more than {MAX_SCRIPTS} linker scripts stand for one library");
            return Err(Diagnostic::new(ErrorKind::Limit, message).help("see whether the script names itself"));
        }
        // A script under the root means its absolute paths to be there too.
        let is_under = |root: &&PathBuf| {
            path.canonicalize().is_ok_and(|it| root.canonicalize().is_ok_and(|root| it.starts_with(root)))
        };
        let root = self.paths.sysroot.as_ref().filter(is_under);
        for (input, is_as_needed) in script::inputs(&name, text)? {
            if let Some(library) = input.strip_prefix(b"-l") {
                self.add_library(&String::from_utf8_lossy(library), is_optional || is_as_needed, found)?;
                continue;
            }
            let input = Path::new(OsStr::from_bytes(input));
            let meant = root
                .zip(input.strip_prefix("/").ok())
                .map_or_else(|| self.paths.rooted(input), |(root, it)| root.join(it));
            let nearby = [path.with_file_name(&meant), meant.clone()].into_iter().find(|path| path.is_file());
            let Some(file) = nearby.or_else(|| self.find(&[&meant])) else {
                let message = format!("cannot find {}, which the linker script {name} names", meant.display());
                return Err(Diagnostic::new(ErrorKind::Link, message));
            };
            self.add_file(&file, input.as_os_str(), is_optional || is_as_needed, found)?;
        }
        Ok(())
    }
}
