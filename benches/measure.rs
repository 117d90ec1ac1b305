//! Runs commands and reads their cost from the kernel.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};

/// Commands that run one after another and are measured as one.
#[derive(Clone, Default)]
pub struct Job(Vec<Vec<OsString>>);

#[derive(Default)]
pub struct Cost {
    /// User and system time, of the commands and their children.
    pub cpu: Duration,
    pub wall: Duration,
    /// The greatest resident size of any one process.
    pub peak_bytes: u64,
    pub printed: Vec<u8>,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::default().then(program)
    }

    pub fn then(mut self, program: impl AsRef<OsStr>) -> Self {
        self.0.push(vec![program.as_ref().into()]);
        self
    }

    /// Adds to the last command.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let command = self.0.last_mut().expect("a program comes before its arguments");
        command.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn repeat(self, times: usize) -> Self {
        Self(vec![self.0; times].concat())
    }

    /// Every command must succeed.
    pub fn run(&self) -> Result<Cost> {
        let mut cost = Cost::default();
        for words in &self.0 {
            run_command(words, &mut cost).with_context(|| words.join(" ".as_ref()).display().to_string())?;
        }
        Ok(cost)
    }
}

fn run_command(words: &[OsString], cost: &mut Cost) -> Result<()> {
    let start = Instant::now();
    let mut child = Command::new(&words[0]).args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    child.stdout.take().expect("it is piped").read_to_end(&mut cost.printed)?;
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, so zeros are valid, and `wait4` writes only through its two pointers.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id().try_into()?, &mut status, 0, &mut usage), usage)
    };
    ensure!(waited != -1, io::Error::last_os_error());
    cost.wall += start.elapsed();
    for time in [usage.ru_utime, usage.ru_stime] {
        cost.cpu += Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64);
    }
    cost.peak_bytes = cost.peak_bytes.max(usage.ru_maxrss as u64 * 1024);
    let status = ExitStatus::from_raw(status);
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

/// Each job's least cost. The rounds are interleaved, so a busy spell of the machine hits all jobs alike.
/// A long job outlasts such spells, and runs only once.
pub fn least<'a>(rounds: u32, jobs: impl IntoIterator<Item = &'a Job> + Clone) -> Result<Vec<Cost>> {
    const LONG: Duration = Duration::from_secs(5);
    let mut costs = jobs.clone().into_iter().map(Job::run).collect::<Result<Vec<_>>>()?;
    for _ in 1..rounds {
        for (job, best) in jobs.clone().into_iter().zip(&mut costs).filter(|(_, best)| best.cpu < LONG) {
            let cost = job.run()?;
            best.cpu = best.cpu.min(cost.cpu);
            best.wall = best.wall.min(cost.wall);
            best.peak_bytes = best.peak_bytes.min(cost.peak_bytes);
        }
    }
    Ok(costs)
}

/// Looks into an ELF file. It is mapped, not read: the peak that the kernel reports for a child starts from ours.
pub fn inspect<T>(path: &Path, look: impl FnOnce(&object::File<'_>) -> T) -> Result<T> {
    // SAFETY: the file is in our own temporary folder, and whatever wrote it has ended.
    let bytes = unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?)? };
    Ok(look(&object::File::parse(&*bytes)?))
}

/// The bytes in an ELF file's executable sections.
pub fn code_size(path: &Path) -> Result<u64> {
    inspect(path, |file| {
        file.sections().filter(|section| section.kind() == SectionKind::Text).map(|section| section.size()).sum()
    })
}

pub fn find_on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
