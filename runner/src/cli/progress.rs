//! Shows the engine's events on standard error: a bar on a terminal, and plain lines in a log.

use super::output::tell;
use crate::event::{Event, Extent};
use kmatrix_core::text::printable;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How often a log gets a line about long work.
const LOG_EVERY: Duration = Duration::from_secs(30);

struct Work {
    what: String,
    bar: ProgressBar,
    last_logged: Instant,
}

/// The work under way, innermost last.
#[derive(Default)]
pub struct Progress(Mutex<Vec<Work>>);

impl Progress {
    pub fn show(&self, event: Event) {
        let mut works = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let live = std::io::stderr().is_terminal();
        let line =
            |text: &str| works.last().map_or_else(|| tell(text), |work| work.bar.suspend(|| tell(text)));
        match event {
            Event::Note(text) => line(&text),
            Event::Warning(text) => line(&format!("warning: {text}")),
            Event::Began { what, extent } => {
                if !live {
                    tell(&what);
                }
                works.push(Work { bar: bar(&what, extent), what, last_logged: Instant::now() });
            }
            Event::Advanced { done, doing } => {
                let Some(work) = works.last_mut() else { return };
                work.bar.set_position(done);
                work.bar.set_message(printable(&doing));
                if !live && work.last_logged.elapsed() > LOG_EVERY {
                    let share = work.bar.length().map(|total| format!("{} % ", done * 100 / total.max(1)));
                    tell(&format!("{}: {}{doing}", work.what, share.unwrap_or_default()));
                    work.last_logged = Instant::now();
                }
            }
            Event::Ended => works.pop().iter().for_each(|work| work.bar.finish_and_clear()),
            Event::RoundStored { .. } => {}
        }
    }
}

fn bar(what: &str, extent: Extent) -> ProgressBar {
    let (bar, template) = match extent {
        Extent::Bytes(total) => (ProgressBar::new(total), "{prefix} [{wide_bar}] {bytes} of {total_bytes}"),
        Extent::Steps(total) => {
            (ProgressBar::new(total), "{prefix} [{bar:20}] {pos}/{len} {elapsed} {wide_msg}")
        }
        Extent::Unknown => (ProgressBar::no_length(), "{spinner} {prefix} {elapsed} {wide_msg}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = bar.with_style(style.progress_chars("=> ")).with_prefix(printable(what));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(500));
    }
    bar
}
