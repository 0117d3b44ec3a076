//! Progress on standard error.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use console::Term;

use crate::debug::partial_debug;

const BAR_CELLS: usize = 20;
const BETWEEN_BARS: Duration = Duration::from_millis(100);
const BETWEEN_LINES: Duration = Duration::from_secs(10);

/// Shows on standard error how far a job is, how fast it goes and how long it has left.
///
/// A terminal gets a bar, which goes away with this value. A file or a pipe gets a plain line every ten seconds.
pub struct Progress {
    output: Output,
    total: u64,
    done: u64,
    /// Steps done before the clock started, which say nothing of the speed.
    head_start: u64,
    started: Instant,
    drawn: Instant,
}

partial_debug!(Progress { done, total });

enum Output {
    Bar(Bar),
    Lines,
    Hidden,
}

/// What the terminal's last line shows.
struct Bar(String);

impl Bar {
    fn draw(&self) {
        let terminal = Term::stderr();
        // A line that wrapped could not be cleared.
        let fitted: String = self.0.chars().take(usize::from(terminal.size().1).saturating_sub(1)).collect();
        let _ = terminal.clear_line().and_then(|()| terminal.write_str(&fitted));
    }

    fn clear(&self) {
        let _ = Term::stderr().clear_line();
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Progress {
    /// Progress through this many steps.
    pub fn new(total_steps: u64) -> Self {
        let has_bar = Term::stderr().is_term() && !console::is_dumb();
        Self::with(if has_bar { Output::Bar(Bar(String::new())) } else { Output::Lines }, total_steps)
    }

    /// Progress that shows nothing, not even its [lines](Self::line).
    pub fn hidden() -> Self {
        Self::with(Output::Hidden, 0)
    }

    fn with(output: Output, total: u64) -> Self {
        let now = Instant::now();
        Self { output, total, done: 0, head_start: 0, started: now, drawn: now }
    }

    /// Starts with these steps done, as a resumed run does.
    #[must_use]
    pub fn starting_at(self, done: u64) -> Self {
        Self { done, head_start: done, ..self }
    }

    /// Counts steps. `status`, such as the loss, is called only when something is about to be shown.
    pub fn advance(&mut self, steps: u64, status: impl FnOnce() -> String) {
        self.done += steps;
        if self.is_due() {
            self.draw(&status());
        }
    }

    /// Prints a line that stays, above the bar.
    pub fn line(&self, text: &str) {
        // A closed pipe is no reason to end a run.
        let print = || drop(writeln!(io::stderr(), "{text}"));
        match &self.output {
            Output::Bar(bar) => {
                bar.clear();
                print();
                bar.draw();
            }
            Output::Lines => print(),
            Output::Hidden => {}
        }
    }

    fn is_due(&self) -> bool {
        match self.output {
            Output::Bar(_) => self.drawn.elapsed() >= BETWEEN_BARS,
            Output::Lines => self.drawn.elapsed() >= BETWEEN_LINES,
            Output::Hidden => false,
        }
    }

    fn draw(&mut self, status: &str) {
        self.drawn = Instant::now();
        let text = self.describe(status, self.drawn - self.started);
        match &mut self.output {
            Output::Bar(bar) => {
                let share = if self.done < self.total { self.done as f64 / self.total as f64 } else { 1.0 };
                let full = "█".repeat((share * BAR_CELLS as f64) as usize);
                bar.0 = format!("{full:░<BAR_CELLS$} {text}");
                bar.draw();
            }
            _ => self.line(&text),
        }
    }

    fn describe(&self, status: &str, elapsed: Duration) -> String {
        let mut parts = vec![format!("{}/{}", self.done, self.total)];
        parts.extend((!status.is_empty()).then(|| crate::io::text::printable(status)));
        if self.done > self.head_start {
            let pace = elapsed.as_secs_f64() / (self.done - self.head_start) as f64;
            parts.push(match pace {
                1.0.. => format!("{pace:.1} s/step"),
                0.01.. => format!("{:.1} steps/s", pace.recip()),
                _ => format!("{:.0} steps/s", pace.recip()),
            });
            parts.push(format!("{} left", clock(pace * self.total.saturating_sub(self.done) as f64)));
        }
        parts.join("  ")
    }
}

fn clock(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speed_counts_only_the_steps_since_the_start() {
        let mut progress = Progress::with(Output::Hidden, 1000).starting_at(400);
        assert_eq!(progress.describe("", Duration::ZERO), "400/1000");
        progress.advance(100, || unreachable!("nothing is drawn"));
        let after = |seconds| progress.describe("loss 0.5", Duration::from_secs(seconds));
        assert_eq!(after(20), "500/1000  loss 0.5  5.0 steps/s  1m 40s left");
        assert_eq!(after(900), "500/1000  loss 0.5  9.0 s/step  1h 15m left");
    }
}
