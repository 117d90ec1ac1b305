//! `elfsmith scan`: counts and lists the instructions by which files enter the kernel.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use bstr::ByteSlice;
use serde::Serialize;

use super::{Outcome, Status, console};
use crate::base::{Contents, Sources};
use crate::elf;
use crate::scan::{self, Site};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Show each entry's address, symbol and syscall
    #[arg(long)]
    list: bool,
    /// Exit with status 1 unless each file has exactly N entries
    #[arg(long, value_name = "N")]
    expect: Option<usize>,
    /// Count every byte pattern of an entry in executable pages, even inside another instruction or in data
    #[arg(long)]
    strict: bool,
    /// Print JSON, with every site
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    files: Vec<FileReport>,
}

#[derive(Serialize)]
struct FileReport {
    file: String,
    count: usize,
    upper_bound: usize,
    sites: Vec<SiteReport>,
}

#[derive(Serialize)]
struct SiteReport {
    address: u64,
    member: Option<String>,
    section: Option<String>,
    symbol: Option<String>,
    #[serde(skip)]
    distance: u64,
    instruction: &'static str,
    syscall: Option<String>,
    syscalls: Vec<String>,
    open: bool,
    decoded: bool,
}

impl Arguments {
    pub fn run(self, sources: &mut Sources) -> Outcome {
        let mut status = Status::SUCCESS;
        let mut report = Report { files: Vec::new() };
        for path in &self.files {
            let file = match self.measure(path) {
                Ok(file) => file,
                Err(error) => {
                    console::error(&error, sources);
                    status = Status::USAGE;
                    continue;
                }
            };
            if !self.json {
                console::print(self.text(&file))?;
            }
            if let Some(expected) = self.expect.filter(|&expected| expected != file.count) {
                console::error(&anyhow!("{} has {}, not {expected}", file.file, entries(file.count)), sources);
                status = status.max(Status::FAILURE);
            }
            report.files.push(file);
        }
        if self.json {
            console::print(serde_json::to_string_pretty(&report)? + "\n")?;
        }
        Ok(status)
    }

    fn measure(&self, path: &Path) -> anyhow::Result<FileReport> {
        let file = path.display().to_string();
        let contents = read(path).with_context(|| format!("cannot read {file}"))?;
        let sites = scan::sites(&file, contents.as_ref())?;
        let upper_bound = sites.len();
        let counted = sites.into_iter().filter(|site| site.is_decoded || self.strict);
        let sites: Vec<_> = counted.map(SiteReport::from).collect();
        Ok(FileReport { file, count: sites.len(), upper_bound, sites })
    }

    fn text(&self, file: &FileReport) -> String {
        let mut text = format!("{}: {} (upper bound {})\n", file.file, entries(file.count), file.upper_bound);
        for site in file.sites.iter().filter(|_| self.list) {
            let place: String =
                [&site.member, &site.section].into_iter().flatten().map(|name| format!("{name}:")).collect();
            let address = format!("{}{:#x}", place.escape_debug(), site.address);
            let symbol = site.symbol.as_ref().map(|name| format!("{}+{:#x}", name.escape_debug(), site.distance));
            let unknown = site.open.then_some(if site.decoded { "?" } else { "(bytes only)" });
            let syscall = site.syscalls.iter().map(String::as_str).chain(unknown).collect::<Vec<_>>().join(" ");
            let symbol = symbol.as_deref().unwrap_or("-");
            _ = writeln!(text, "  {address:<10}  {symbol:<32}  {:<8}  {syscall}", site.instruction);
        }
        text
    }
}

/// Stops after a few bytes of anything but ELF or an archive, because a device may never end.
fn read(path: &Path) -> io::Result<Contents> {
    if path != "-" && path.is_file() {
        return Contents::of(path);
    }
    let mut input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.by_ref().take(8).read_to_end(&mut bytes)?;
    if elf::identify(&bytes).is_some() {
        input.read_to_end(&mut bytes)?;
    }
    Ok(Contents::Read(bytes))
}

fn entries(count: usize) -> String {
    format!("{count} kernel {}", if count == 1 { "entry" } else { "entries" })
}

impl From<Site<'_>> for SiteReport {
    fn from(site: Site<'_>) -> Self {
        let text = |name: &[u8]| name.to_str_lossy().into_owned();
        Self {
            address: site.address,
            member: site.member.map(text),
            section: site.section.map(text),
            symbol: site.symbol.map(|(name, _)| text(name)),
            distance: site.symbol.map_or(0, |(_, distance)| distance),
            instruction: site.entry.spelling(),
            syscall: site.syscall,
            syscalls: site.seen,
            open: site.is_open,
            decoded: site.is_decoded,
        }
    }
}
