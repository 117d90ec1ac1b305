//! Links a scenario with elfsmith and with its peers, and runs what each makes.
//!
//! The peers get every unit as an object that `as` made, so nothing of elfsmith is in the reference.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol};

use super::render::render;
use super::scenario::{Format, Scenario, Word, generate};

/// The numbers that the program printed, or `None` if it could not be linked or loaded.
type Behaviour = Option<Vec<i32>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    RunsAsUnderLd,
    RefusedAsByLd,
    /// It differs from GNU ld, and so does lld.
    AsUnderLld,
    /// It needs an earlier archive or library, as lld allows, but lld refuses something else in it.
    SearchesBackwards,
    /// It takes the address of a library's function as only lld allows in a PIE, but lld refuses something else in it.
    RunsAsAtFixedAddress,
    /// GNU ld loses track of a name that is weak, common and in a library, and lld refuses something else in it.
    HasNoReference,
    Differs(String),
}

pub struct Tester {
    compiler: PathBuf,
    /// Holds the start-up objects, and a folder for each linker.
    folder: PathBuf,
    objects: HashMap<String, Vec<u8>>,
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = run(command)?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Whether each of our numbers is what one of the peers printed in its place.
fn is_blend(ours: &[i32], gnu: &[i32], lld: &[i32]) -> bool {
    ours.len() == gnu.len()
        && ours.len() == lld.len()
        && ours.iter().zip(gnu.iter().zip(lld)).all(|(ours, (gnu, lld))| ours == gnu || ours == lld)
}

impl Tester {
    pub fn new(compiler: &Path, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("start.c"), include_str!("start.c"))?;
        for (object, flags) in [
            ("note.o", ["-DNOTE", "-fPIC"]),
            ("static.o", ["-DSTATIC", "-fPIE"]),
            ("dynamic.o", ["-DDYNAMIC", "-fPIC"]),
        ] {
            succeed(
                Command::new("cc")
                    .args(["-c", "-fno-stack-protector", "start.c", "-o", object])
                    .args(flags)
                    .current_dir(folder),
            )?;
        }
        Ok(Self {
            compiler: std::path::absolute(compiler)?,
            folder: std::path::absolute(folder)?,
            objects: HashMap::new(),
        })
    }

    /// The files stay in the folder until the next scenario.
    pub fn test(&mut self, seed: u64) -> Result<Verdict> {
        let mut scenario = generate(seed);
        let (mut objects, mut mixed) = (Vec::new(), Vec::new());
        for unit in &scenario.units {
            let object =
                (format!("u{}.o", unit.number), self.assemble(render(unit, Format::Assembly), unit.uses.is_empty())?);
            mixed.push(match unit.format {
                Format::Assembly => object.clone(),
                Format::Il => (format!("u{}.ssa", unit.number), render(unit, unit.format).into()),
                Format::Llvm => (format!("u{}.ll", unit.number), render(unit, unit.format).into()),
            });
            objects.push(object);
        }
        let (compiler, level) = (self.compiler.to_string_lossy(), format!("-plugin-opt=O{}", seed % 3));
        let (ours, log) = self.behaviour("elfsmith", &[&compiler, "ld", &level, "--verify"], &scenario, &mixed)?;
        let (gnu, gnu_log) = self.behaviour("ld", &["ld.bfd"], &scenario, &objects)?;
        let is_bug = log.contains("a bug in elfsmith");
        if ours == gnu && !is_bug {
            return Ok(if ours.is_some() { Verdict::RunsAsUnderLd } else { Verdict::RefusedAsByLd });
        }
        let (lld, _) = self.behaviour(
            "lld",
            &["ld.lld-19", "--threads=1", "--undefined-version", "-z", "nostart-stop-gc"],
            &scenario,
            &objects,
        )?;
        let differs =
            || Verdict::Differs(format!("elfsmith: {ours:?}\nld:       {gnu:?}\nlld:      {lld:?}\n{log}{gnu_log}"));
        let verdict = match (&ours, &gnu, &lld) {
            _ if is_bug => differs(),
            _ if ours == lld => Verdict::AsUnderLld,
            // Where GNU ld refuses, it says nothing of the order in which members should join.
            (_, None, Some(_)) => Verdict::AsUnderLld,
            // lld may differ from GNU ld in more ways than elfsmith does.
            (Some(ours), Some(gnu), Some(lld)) if is_blend(ours, gnu, lld) => Verdict::AsUnderLld,
            (_, None, _) if gnu_log.contains("when making a PIE object") => {
                scenario.fix_address();
                let fixed = self.behaviour("fixed", &["ld.bfd"], &scenario, &objects)?.0;
                if ours == fixed { Verdict::RunsAsAtFixedAddress } else { differs() }
            }
            (_, None, _) if gnu_log.contains("unresolvable R_X86_64") => Verdict::HasNoReference,
            (_, None, _) if self.behaviour("group", &["ld.bfd", "--start-group"], &scenario, &objects)?.0.is_some() => {
                Verdict::SearchesBackwards
            }
            _ => differs(),
        };
        Ok(verdict)
    }

    fn assemble(&mut self, text: String, is_common: bool) -> Result<Vec<u8>> {
        if let Some(object) = self.objects.get(&text) {
            return Ok(object.clone());
        }
        fs::write(self.folder.join("unit.s"), &text)?;
        succeed(Command::new("as").args(["unit.s", "-o", "unit.o"]).current_dir(&self.folder))?;
        let object = fs::read(self.folder.join("unit.o"))?;
        self.objects.extend(is_common.then(|| (text, object.clone())));
        Ok(object)
    }

    /// Also gives the commands, and what they said.
    fn behaviour(
        &self,
        name: &str,
        linker: &[&str],
        scenario: &Scenario,
        units: &[(String, Vec<u8>)],
    ) -> Result<(Behaviour, String)> {
        let (folder, mut log) = (self.folder.join(name), String::new());
        _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder)?;
        let put = |name: String, bytes: &[u8]| fs::write(folder.join(&name), bytes).map(|()| name);
        for link in &scenario.links {
            let mut words = vec!["-o".into(), link.output.clone()];
            for word in &link.words {
                words.push(match word {
                    Word::Flag(flag) => flag.clone(),
                    &Word::Unit(index) => put(units[index].0.clone(), &units[index].1)?,
                    Word::Archive(members) => {
                        put(format!("a{}.a", members[0] + 1), &archive(members.iter().map(|&it| &units[it])))?
                    }
                });
            }
            if let Some(script) = &link.version_script {
                words.push(format!("--version-script={}", put(format!("{}.map", link.output), script.as_bytes())?));
            }
            let linked = run(Command::new(linker[0]).args(&linker[1..]).args(&words).current_dir(&folder))?;
            log += &format!("{name} {}\n{}", words.join(" "), String::from_utf8_lossy(&linked.stderr));
            if !linked.status.success() {
                return Ok((None, log));
            }
        }
        // glibc's loader needs libc's heap. Linking with libc would take GNU ld longer than all the rest.
        let ran = run(Command::new(folder.join("program")).env("LD_PRELOAD", "libc.so.6"))?;
        log += &String::from_utf8_lossy(&ran.stderr);
        let mut numbers: Vec<_> = ran.stdout.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes)).collect();
        // 127 is the loader's, for a name that it cannot find. A signal must not pass for an end.
        numbers.extend((!ran.status.success()).then_some(i32::MIN));
        Ok(((ran.status.code() != Some(127)).then_some(numbers), log))
    }
}

/// As `ar rcs` writes it, which takes longer than a link.
fn archive<'a>(members: impl Iterator<Item = &'a (String, Vec<u8>)>) -> Vec<u8> {
    let entry = |name: &str, bytes: &[u8]| {
        let header = format!("{name:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 0, 644, bytes.len());
        [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
    };
    let (mut body, mut offsets, mut names) = (Vec::new(), Vec::new(), Vec::new());
    for (name, bytes) in members {
        for symbol in object::File::parse(&bytes[..])
            .iter()
            .flat_map(|file| file.symbols())
            .filter(|it| it.is_global() && !it.is_undefined())
        {
            offsets.push(body.len());
            names.extend(symbol.name_bytes().unwrap_or_default().iter().chain(b"\0"));
        }
        body.extend(entry(&format!("{name}/"), bytes));
    }
    let start = 8 + 60 + (4 + 4 * offsets.len() + names.len()).next_multiple_of(2);
    let numbers = [offsets.len()].into_iter().chain(offsets.iter().map(|offset| start + offset));
    let index: Vec<u8> = numbers.flat_map(|number| (number as u32).to_be_bytes()).chain(names).collect();
    [b"!<arch>\n".to_vec(), entry("/", &index), body].concat()
}
