//! Shows output that changes. A terminal is redrawn in place, and a pipe gets only the new lines.

use std::time::Instant;

use crate::{
    layout::Line,
    output::{self, Style, is_terminal},
};

pub struct Screen {
    started: Instant,
    shown: Vec<String>,
}

impl Screen {
    pub fn new(started: Instant) -> Self {
        Self { started, shown: Vec::new() }
    }

    pub fn show(&mut self, layout: &[Line]) -> std::io::Result<()> {
        let mut lines: Vec<_> = layout.iter().map(|line| line.render(Style::of_stdout())).collect();
        if !is_terminal() {
            let seconds = self.started.elapsed().as_secs_f64();
            let new_lines = lines.iter().filter(|line| !self.shown.contains(line));
            output::write(&String::from_iter(
                new_lines.map(|line| format!("  {seconds:5.1}s  {}\n", line.trim())),
            ))?;
            self.shown = lines;
            return Ok(());
        }
        // Redrawing moves the cursor up, which works only if no line wraps or scrolls off the top.
        let rows = rustix::termios::tcgetwinsize(std::io::stdout()).ok().map(|size| usize::from(size.ws_row));
        if let Some(room) = rows.and_then(|rows| rows.checked_sub(2)).filter(|room| lines.len() > room + 1) {
            let hidden = lines.drain(room..).count();
            lines.push(format!("  and {hidden} more lines"));
        }
        if lines != self.shown {
            let back =
                if self.shown.is_empty() { String::new() } else { format!("\x1b[{}F", self.shown.len()) };
            output::write(&format!("{back}\x1b[J\x1b[?7l{}\x1b[?7h\n", lines.join("\n")))?;
        }
        self.shown = lines;
        Ok(())
    }
}
