//! The C interface: inputs and flags in, bytes or diagnostics out. `docs/library.md` has an example.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::catch_unwind;
use std::{ptr, slice};

use elfsmith::{Error, ErrorKind, Input, Options};

/// What a file of this name would hold: IL, LLVM IR, an object, an archive or a shared library.
#[repr(C)]
pub struct ElfsmithInput {
    pub name: *const c_char,
    pub bytes: *const u8,
    pub size: usize,
}

/// What a diagnostic is about.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum ElfsmithKind {
    /// It did not stop the build.
    Warning,
    /// An input is not well formed.
    Syntax,
    /// An input breaks a rule, or the flags or the arguments are wrong.
    Invalid,
    /// An input uses something that elfsmith does not implement.
    Unsupported,
    /// An input exceeds a stated limit.
    Limit,
    /// A symbol is undefined or defined twice, or a reference cannot reach it.
    Link,
    /// A file could not be read.
    Io,
    /// elfsmith itself is at fault.
    Internal,
}

/// An error or a warning. Its texts are UTF-8.
#[repr(C)]
pub struct ElfsmithDiagnostic {
    pub kind: ElfsmithKind,
    /// One line, without the place.
    pub message: *const c_char,
    /// All of it, as the command would show it.
    pub rendered: *const c_char,
    /// Null if it has no place.
    pub file: *const c_char,
    /// From 1, or 0 if it is not known.
    pub line: u32,
    /// From 1, in bytes, or 0 if it is not known.
    pub column: u32,
}

/// What a build gave. All that it points to lasts until `elfsmith_free`.
#[repr(C)]
pub struct ElfsmithResult {
    /// The whole output file, or null if the build failed.
    pub bytes: *const u8,
    pub size: usize,
    /// The errors of a build that failed, or the warnings of one that did not.
    pub diagnostics: *const ElfsmithDiagnostic,
    pub diagnostic_count: usize,
}

/// A result, followed by what it points to.
#[repr(C)]
struct Owned {
    result: ElfsmithResult,
    bytes: Option<Vec<u8>>,
    diagnostics: Vec<ElfsmithDiagnostic>,
    texts: Vec<CString>,
}

struct Remark {
    kind: ElfsmithKind,
    message: String,
    rendered: String,
    place: Option<elfsmith::Location>,
}

/// Compiles and links the inputs. The flags are those of `elfsmith build`, such as "-O2", "-c" and "-lm", without "-o".
/// They may name further input files. The result is never null.
///
/// It writes no file, and may run on several threads at once.
///
/// # Safety
///
/// Each pointer leads to as many items as its count says, or is null with a count of 0. Names and flags end in a zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn elfsmith_compile(
    inputs: *const ElfsmithInput,
    input_count: usize,
    flags: *const *const c_char,
    flag_count: usize,
) -> *mut ElfsmithResult {
    // SAFETY: the caller makes the same promises.
    let work = || unsafe { compile(items(inputs, input_count, "inputs")?, items(flags, flag_count, "flags")?) };
    let outcome = catch_unwind(work).unwrap_or_else(|_| Err(refusal(ElfsmithKind::Internal, "elfsmith failed".into())));
    let owned = match outcome {
        Ok((bytes, warnings)) => Owned::new(Some(bytes), warnings),
        Err(errors) => Owned::new(None, errors),
    };
    Box::into_raw(Box::new(owned)).cast()
}

/// Frees a result and all that it points to. Null is ignored.
///
/// # Safety
///
/// It comes from `elfsmith_compile`, and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn elfsmith_free(result: *mut ElfsmithResult) {
    if !result.is_null() {
        // SAFETY: a result is the first field of a boxed `Owned`, which the caller gives up.
        drop(unsafe { Box::from_raw(result.cast::<Owned>()) });
    }
}

/// The library's version, as in "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn elfsmith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// # Safety
///
/// As for [`elfsmith_compile`].
unsafe fn compile(inputs: &[ElfsmithInput], flags: &[*const c_char]) -> Result<(Vec<u8>, Vec<Remark>), Vec<Remark>> {
    // SAFETY: the caller promises that each ends in a zero.
    let flags = flags.iter().map(|&flag| unsafe { text(flag, "a flag") }).collect::<Result<Vec<_>, _>>()?;
    let mut options = Options::from_flags(flags).map_err(errors)?;
    let copy = |input: &ElfsmithInput| {
        // SAFETY: the caller promises that the name ends in a zero, and that there are as many bytes.
        let (name, bytes) = unsafe { (text(input.name, "a name")?, items(input.bytes, input.size, "bytes")?) };
        Ok(Input::Bytes { name: name.to_string_lossy().into(), bytes: bytes.into() })
    };
    options.inputs.splice(..0, inputs.iter().map(copy).collect::<Result<Vec<_>, Vec<Remark>>>()?);
    let output = elfsmith::compile([], &options).map_err(errors)?;
    let warning = |rendered: String| {
        let message = rendered.lines().next().unwrap_or_default().trim_start_matches("warning: ").into();
        Remark { kind: ElfsmithKind::Warning, message, rendered, place: None }
    };
    Ok((output.bytes, output.warnings.into_iter().map(warning).collect()))
}

/// # Safety
///
/// Unless it is null, `first` leads to `count` items that outlive the result.
unsafe fn items<'a, T>(first: *const T, count: usize, what: &str) -> Result<&'a [T], Vec<Remark>> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() => Err(refusal(ElfsmithKind::Invalid, format!("the pointer to {count} {what} is null"))),
        // SAFETY: as the caller promises.
        _ => Ok(unsafe { slice::from_raw_parts(first, count) }),
    }
}

/// # Safety
///
/// Unless it is null, `start` leads to a text that ends in a zero and outlives the result.
unsafe fn text<'a>(start: *const c_char, what: &str) -> Result<&'a OsStr, Vec<Remark>> {
    if start.is_null() {
        return Err(refusal(ElfsmithKind::Invalid, format!("{what} is null")));
    }
    // SAFETY: as the caller promises.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(start) }.to_bytes()))
}

fn refusal(kind: ElfsmithKind, message: String) -> Vec<Remark> {
    vec![Remark { kind, rendered: format!("error: {message}"), message, place: None }]
}

fn errors(all: Error) -> Vec<Remark> {
    let remark = |error: Error| Remark {
        kind: match error.kind() {
            ErrorKind::Syntax => ElfsmithKind::Syntax,
            ErrorKind::Unsupported => ElfsmithKind::Unsupported,
            ErrorKind::Limit => ElfsmithKind::Limit,
            ErrorKind::Link => ElfsmithKind::Link,
            ErrorKind::Io => ElfsmithKind::Io,
            ErrorKind::Internal => ElfsmithKind::Internal,
            _ => ElfsmithKind::Invalid,
        },
        message: error.message().into(),
        rendered: error.to_string(),
        place: error.location().cloned(),
    };
    all.split().into_iter().map(remark).collect()
}

impl Owned {
    fn new(bytes: Option<Vec<u8>>, remarks: Vec<Remark>) -> Self {
        let mut texts = Vec::new();
        let mut keep = |text: &str| {
            texts.push(CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default());
            texts[texts.len() - 1].as_ptr()
        };
        let diagnostic = |Remark { kind, message, rendered, place }| ElfsmithDiagnostic {
            kind,
            message: keep(&message),
            rendered: keep(&rendered),
            file: place.as_ref().map_or(ptr::null(), |place| keep(&place.file)),
            line: place.as_ref().map_or(0, |place| place.line),
            column: place.map_or(0, |place| place.column),
        };
        let diagnostics: Vec<_> = remarks.into_iter().map(diagnostic).collect();
        let result = ElfsmithResult {
            bytes: bytes.as_ref().map_or(ptr::null(), Vec::as_ptr),
            size: bytes.as_ref().map_or(0, Vec::len),
            diagnostics: diagnostics.as_ptr(),
            diagnostic_count: diagnostics.len(),
        };
        Self { result, bytes, diagnostics, texts }
    }
}
