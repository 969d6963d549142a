//! Reporting figures against their bounds.

use std::process::ExitCode;

#[derive(Default)]
pub struct Bounds {
    broken: bool,
}

impl Bounds {
    pub fn at_most(&mut self, what: &str, figure: f64, bound: f64) {
        let holds = figure <= bound;
        self.broken |= !holds;
        println!("{what:<72} {figure:>9.2}  at most {bound:<7.2} {}", if holds { "ok" } else { "BROKEN" });
    }

    pub fn exit_code(self) -> ExitCode {
        if self.broken { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
