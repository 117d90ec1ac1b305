//! Each contender's speeds over several programs.

use indexmap::IndexMap;

/// Multiples of the first contender's speeds.
#[derive(Clone, Copy)]
pub struct Speeds {
    pub compile: f64,
    pub run: Option<f64>,
}

#[derive(Default)]
pub struct Summary {
    programs: usize,
    by_contender: IndexMap<String, Vec<Speeds>>,
}

impl Summary {
    pub fn add(&mut self, program: Vec<(String, Speeds)>) {
        self.programs += 1;
        for (name, speeds) in program {
            self.by_contender.entry(name).or_default().push(speeds);
        }
    }

    /// The contenders that built every program. The means of the others would not compare.
    pub fn contenders(&self) -> impl Iterator<Item = (&str, &[Speeds])> {
        let complete = self.by_contender.iter().filter(|(_, speeds)| speeds.len() == self.programs);
        complete.map(|(name, speeds)| (name.as_str(), speeds.as_slice()))
    }

    pub fn print(&self) {
        if self.programs < 2 {
            return;
        }
        println!("\n{:<27}  compile speed  run speed", "geometric mean");
        for (name, speeds) in self.contenders() {
            let Speeds { compile, run } = geometric_mean(speeds);
            println!("  {name:<25}{compile:14.2}x{:>11}", run.map_or_else(String::new, |run| format!("{run:.2}x")));
        }
    }
}

pub fn geometric_mean(all: &[Speeds]) -> Speeds {
    let root = |product: f64| product.powf(1.0 / all.len() as f64);
    Speeds {
        compile: root(all.iter().map(|speeds| speeds.compile).product()),
        run: all.iter().map(|speeds| speeds.run).product::<Option<f64>>().map(root),
    }
}
