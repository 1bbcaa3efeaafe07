//! Shows a picture that changes: in place on a terminal, and in a pipe as the lines that are new.

use std::{io::IsTerminal, time::Instant};

use super::narrator::say;
use crate::picture::{Line, Style};

pub(super) struct Screen {
    started: Instant,
    style: Option<Style>,
    shown: Vec<String>,
}

impl Screen {
    pub(super) fn new(started: Instant) -> Self {
        let is_live =
            std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { started, style: is_live.then(Style::from_environment), shown: Vec::new() }
    }

    pub(super) fn show(&mut self, picture: &[Line]) {
        let lines: Vec<_> =
            picture.iter().map(|line| line.render(self.style.unwrap_or(Style::Plain))).collect();
        if self.style.is_none() {
            for line in lines.iter().filter(|line| !self.shown.contains(line)) {
                say(&format!("  {:5.1}s  {}", self.started.elapsed().as_secs_f64(), line.trim()));
            }
        } else if lines != self.shown {
            // With wrapping off each line takes one row, so the cursor finds its way back.
            let back =
                if self.shown.is_empty() { String::new() } else { format!("\x1b[{}F", self.shown.len()) };
            say(&format!("{back}\x1b[J\x1b[?7l  {}\x1b[?7h", lines.join("\n  ")));
        }
        self.shown = lines;
    }
}
