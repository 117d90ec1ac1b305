//! Runs one file of IL in the interpreter and as native code, and says how they differ.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{fs, io, ptr};

use tempfile::TempDir;

/// Seconds of CPU, which turn a hang into a failure however busy the machine is.
const COMPILER_SECONDS: u64 = 60;
const PROGRAM_SECONDS: u64 = 1;

pub type Flags = Vec<&'static str>;

/// Which pairs of a level and a syscall mode a file is built with.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Pairs {
    /// Each level once, with the modes in turn. The next seed starts with the other mode
    Alternate,
    /// Each level in both modes, which takes twice as long
    All,
}

/// Every level and the raw and a libc mode. The other flags follow the seed's bits, so that all combinations come up.
pub fn configurations(seed: u64, pairs: Pairs) -> Vec<Flags> {
    let mut all = Vec::new();
    for (index, level) in (0..).zip(["-O0", "-O1", "-O2"]) {
        for turn in index..=index + u64::from(pairs == Pairs::All) {
            let is_on = |bit: u32| (seed >> bit).wrapping_add(turn) % 2 == 1;
            let mode = is_on(0).then_some(["--rtl-libc", "--rtl-libc=named"][((seed / 8 + index) % 2) as usize]);
            let checks = is_on(1).then_some("--checks=schedule");
            let placement = (seed & 4 != 0).then_some(if mode.is_some() { "--no-pie" } else { "--pie" });
            let debug = (seed % 11 == 10).then_some("-g");
            let march = (seed % 3 == 1).then_some("-march=native");
            all.push([Some(level), mode, checks, placement, march, debug].into_iter().flatten().collect());
        }
    }
    all
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// Empty if the interpreter refused.
    pub flags: Flags,
    pub symptom: Symptom,
}

#[derive(Clone, Debug)]
pub enum Symptom {
    /// With the error.
    Refused(String),
    /// With how.
    Differs(String),
}

impl Failure {
    /// Whether two failures probably show the same fault.
    pub fn has_symptom_of(&self, other: &Failure) -> bool {
        let gist = |error: &str| error.lines().next().unwrap_or_default().replace(|it: char| it.is_ascii_digit(), "");
        self.flags.is_empty() == other.flags.is_empty()
            && match (&self.symptom, &other.symptom) {
                (Symptom::Refused(error), Symptom::Refused(other)) => gist(error) == gist(other),
                (Symptom::Differs(_), Symptom::Differs(_)) => true,
                _ => false,
            }
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Symptom::Refused(text) | Symptom::Differs(text)) = &self.symptom;
        let command = if self.flags.is_empty() { "run" } else { "build --verify " };
        write!(formatter, "{command}{}: {}", self.flags.join(" "), text.trim_end())
    }
}

pub struct Tester {
    compiler: PathBuf,
    folder: TempDir,
}

impl Tester {
    pub fn new(compiler: &Path) -> io::Result<Self> {
        Ok(Self { compiler: compiler.canonicalize()?, folder: TempDir::new()? })
    }

    /// The first configuration in which native code does not do as the interpreter does.
    pub fn compare(&self, text: &str, configurations: &[Flags]) -> io::Result<Option<Failure>> {
        fs::write(self.folder.path().join("input.ssa"), text)?;
        let expected = self.run(COMPILER_SECONDS, &self.compiler, &["run", "--checks=schedule", "input.ssa"])?;
        let error = String::from_utf8_lossy(&expected.stderr);
        if !error.is_empty() && !error.starts_with("error: check failed") {
            return Ok(Some(Failure { flags: Flags::new(), symptom: Symptom::Refused(error.into()) }));
        }
        for flags in configurations {
            if let Some(symptom) = self.symptom(flags, &expected)? {
                return Ok(Some(Failure { flags: flags.clone(), symptom }));
            }
        }
        Ok(None)
    }

    fn symptom(&self, flags: &[&str], expected: &Output) -> io::Result<Option<Symptom>> {
        let build =
            self.run(COMPILER_SECONDS, &self.compiler, &[&["build", "-j1", "--verify", "input.ssa"], flags].concat())?;
        if !build.status.success() {
            return Ok(Some(Symptom::Refused(format!("{}{}", String::from_utf8_lossy(&build.stderr), build.status))));
        }
        let actual = self.run(PROGRAM_SECONDS, self.folder.path().join("a.out"), &[])?;
        let agreed = actual.stdout.iter().zip(&expected.stdout).take_while(|(a, b)| a == b).count();
        Ok((actual.stdout != expected.stdout || actual.status != expected.status).then(|| {
            let [actual, expected] =
                [&actual, expected].map(|it| format!("{} bytes and {}", it.stdout.len(), it.status));
            Symptom::Differs(format!("native code gives {actual}, the interpreter {expected}; {agreed} bytes agree"))
        }))
    }

    fn run(&self, seconds: u64, program: impl AsRef<OsStr>, arguments: &[&str]) -> io::Result<Output> {
        let mut command = Command::new(program);
        // With a backtrace first, all internal errors would start alike.
        command.args(arguments).current_dir(self.folder.path()).env_remove("RUST_BACKTRACE");
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        for (resource, most) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_CPU, seconds)] {
            let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
            // SAFETY: it only reads `limit`. The child has not been waited for, so its id is still its own.
            unsafe { libc::prlimit(child.id() as libc::pid_t, resource, &limit, ptr::null_mut()) };
        }
        child.wait_with_output()
    }
}
