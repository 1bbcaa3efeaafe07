//! Shows a picture that changes: in place on a terminal, and in a pipe as the lines that are new.

use std::time::Instant;

use crate::{
    output::{self, Style, is_terminal},
    picture::Line,
};

pub struct Screen {
    started: Instant,
    shown: Vec<String>,
}

impl Screen {
    pub fn new(started: Instant) -> Self {
        Self { started, shown: Vec::new() }
    }

    pub fn show(&mut self, picture: &[Line]) -> std::io::Result<()> {
        let mut lines: Vec<_> = picture.iter().map(|line| line.render(Style::of_stdout())).collect();
        if !is_terminal() {
            let seconds = self.started.elapsed().as_secs_f64();
            let news = lines.iter().filter(|line| !self.shown.contains(line));
            output::write(&String::from_iter(
                news.map(|line| format!("  {seconds:5.1}s  {}\n", line.trim())),
            ))?;
            self.shown = lines;
            return Ok(());
        }
        // The cursor finds its way back only if nothing scrolls off the top, and with wrapping off.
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
