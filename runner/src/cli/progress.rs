//! Shows a context's events on standard error: a bar for each task on a terminal, and plain lines elsewhere.

use super::output::{self, tell};
use crate::context::{Event, Extent, TaskId};
use indicatif::{ProgressBar, ProgressStyle};
use kmatrix_core::text::printable;
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How often a long task gets a line where there is no terminal.
const LINE_EVERY: Duration = Duration::from_secs(30);
const REDRAW_EVERY: Duration = Duration::from_millis(500);

struct ShownTask {
    what: String,
    bar: ProgressBar,
    last_line: Instant,
}

#[derive(Default)]
pub struct ProgressBars {
    /// Those under way.
    tasks: Mutex<BTreeMap<TaskId, ShownTask>>,
    /// On a terminal, a line for each of a run's questions.
    standing: Mutex<Vec<ProgressBar>>,
}

impl ProgressBars {
    pub fn show(&self, event: Event) {
        let mut tasks = self.tasks.lock().unwrap_or_else(PoisonError::into_inner);
        let is_terminal = std::io::stderr().is_terminal();
        match event {
            Event::Note(text) => tell(&text),
            Event::Warning(text) => tell(&format!("warning: {text}")),
            Event::Standing(lines) if !is_terminal => lines.iter().for_each(|line| tell(line)),
            Event::Standing(lines) => {
                let mut shown = self.standing.lock().unwrap_or_else(PoisonError::into_inner);
                shown.drain(..).for_each(|line| remove(&line));
                shown.extend(lines.iter().map(|line| standing_line(line)));
            }
            Event::Began { task, what, extent } => {
                if !is_terminal {
                    tell(&what);
                }
                tasks.insert(task, ShownTask { bar: bar(&what, extent), what, last_line: Instant::now() });
            }
            Event::Advanced { task, done, doing } => {
                let Some(task) = tasks.get_mut(&task) else { return };
                task.bar.set_position(done);
                task.bar.set_message(printable(&doing));
                if !is_terminal && task.last_line.elapsed() > LINE_EVERY {
                    let share = task.bar.length().map(|total| format!("{} % ", done * 100 / total.max(1)));
                    tell(&format!("{}: {}{doing}", task.what, share.unwrap_or_default()));
                    task.last_line = Instant::now();
                }
            }
            Event::Ended { task } => {
                if let Some(task) = tasks.remove(&task) {
                    remove(&task.bar);
                }
            }
        }
    }
}

fn remove(bar: &ProgressBar) {
    bar.finish_and_clear();
    output::BARS.remove(bar);
}

fn standing_line(text: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
    let line = ProgressBar::with_draw_target(None, indicatif::ProgressDrawTarget::hidden());
    let line = output::BARS.add(line.with_style(style));
    line.set_message(printable(text));
    line
}

fn bar(what: &str, extent: Extent) -> ProgressBar {
    let (length, template) = match extent {
        Extent::Bytes(total) => (Some(total), "{prefix} [{wide_bar}] {bytes} of {total_bytes}"),
        Extent::Steps(total) => (Some(total), "{prefix} [{bar:20}] {pos}/{len} {elapsed} {wide_msg}"),
        Extent::Unknown => (None, "{spinner} {prefix} {elapsed} {wide_msg}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    // It is hidden until it has its place among the others, or it would draw over them.
    let bar = ProgressBar::with_draw_target(length, indicatif::ProgressDrawTarget::hidden());
    let bar = output::BARS.add(bar.with_style(style.progress_chars("=> ")).with_prefix(printable(what)));
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW_EVERY);
    }
    bar
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::Context;
    use std::sync::Arc;

    #[test]
    fn each_of_several_tasks_moves_and_ends_its_own_bar() {
        let progress = Arc::new(ProgressBars::default());
        let listener = progress.clone();
        let context = Context::new(move |event| listener.show(event));
        let bars = || -> Vec<(String, u64)> {
            progress
                .tasks
                .lock()
                .unwrap()
                .values()
                .map(|task| (task.what.clone(), task.bar.position()))
                .collect()
        };
        let (first, second) = (context.begin("a", Extent::Bytes(9)), context.begin("b", Extent::Steps(9)));
        first.advance(3, "");
        second.advance(5, "");
        assert_eq!(bars(), [("a".into(), 3), ("b".into(), 5)]);
        drop(first);
        assert_eq!(bars(), [("b".into(), 5)]);
    }
}
