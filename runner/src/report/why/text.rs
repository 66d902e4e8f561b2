//! Explanations as tables, for a terminal and for the report.

use super::sentence::{signed, total};
use super::{Captured, Explained, Why};
use crate::report::grid::{Grid, hanging, paragraph};
use crate::report::scale::{self, readable};
use crate::report::wording::tag;
use kmatrix_core::metric::Unit;
use kmatrix_core::record::{CallTimes, Times};
use kmatrix_core::text::counted;
use kmatrix_core::units::Bytes;
use kmatrix_core::why::{Explanation, GroupChange, Only, SideChange, WorkEstimate};

const MOST_FUNCTIONS: usize = 10;
const MOST_EVENTS: usize = 12;

/// Rows of text, of which the first has the headings.
pub type TextTable = Vec<Vec<String>>;

/// The subsystems that clearly differ, each with its functions under it, and then what is left. `names` are the
/// baseline's and the cell's.
pub fn work_table(side: &SideChange, names: &[String; 2], most_functions: usize) -> TextTable {
    let unit = side.whole_unit();
    let row = |name: String, estimate: &WorkEstimate, remark: String| {
        let spread = estimate.spread.map(|spread| readable(spread, &unit)).unwrap_or_default();
        let [baseline, cell] = [estimate.baseline, estimate.cell].map(|rate| readable(rate, &unit));
        vec![name, baseline, cell, signed(estimate.change(), &unit), spread, remark]
    };
    let [baseline, cell] = names.clone();
    let mut rows =
        vec![vec![scale::label(&unit), baseline, cell, "change".into(), "spread".into(), String::new()]];
    for group in &side.groups {
        rows.push(row(group.name.clone(), &group.estimate, String::new()));
        for function in
            side.functions.iter().take(most_functions).filter(|function| function.group == group.name)
        {
            let only =
                function.only.map(|only| format!("only with {}", names[usize::from(only == Only::Cell)]));
            rows.push(row(format!("  {}", function.name), &function.estimate, only.unwrap_or_default()));
        }
    }
    let sum = |of: fn(&WorkEstimate) -> f64| side.unclear.iter().map(|group| of(&group.estimate)).sum();
    let rest =
        WorkEstimate { baseline: sum(|it| it.baseline), cell: sum(|it| it.cell), ..WorkEstimate::default() };
    rows.extend((!side.unclear.is_empty()).then(|| row("the rest".into(), &rest, "no clear change".into())));
    rows.push(row("in all".into(), &side.total, String::new()));
    let apart = |group: &GroupChange| row(group.name.clone(), &group.estimate, "not in the total".into());
    rows.into_iter().chain(side.apart.iter().map(apart)).collect()
}

fn parts(calls: &CallTimes) -> [(&'static str, Option<Times>); 3] {
    let network = if calls.server.is_some() { "network" } else { "network and server" };
    [("client's queue", Some(calls.queue)), (network, Some(calls.network)), ("server", calls.server)]
}

/// Of the operation that is waited for, or else of all.
pub fn latency_table(found: &Explanation, names: &[String; 2]) -> TextTable {
    let waited_for = found.waiting.as_ref().and_then(|waiting| Some(&waiting.calls.as_ref()?.operation));
    let mut rows = vec![["ms", "", "calls", "mean", "p50", "p90", "p99"].map(str::to_owned).to_vec()];
    for (operation, both) in
        found.latencies.iter().filter(|(name, _)| waited_for.is_none_or(|it| it == *name))
    {
        let [before, after] =
            [0, 1].map(|cell| parts(&both[cell]).map(|part| (part, both[cell].calls, &names[cell])));
        for ((part, times), calls, name) in before.into_iter().zip(after).flat_map(<[_; 2]>::from) {
            let Some(Times { mean, p50, p90, p99 }) = times else { continue };
            let figures = [mean, p50, p90, p99].map(|seconds| readable(seconds, &Unit::Seconds));
            rows.push(
                [&[format!("{operation}, {part}"), name.clone(), calls.to_string()][..], &figures].concat(),
            );
        }
    }
    if rows.len() > 1 { rows } else { Vec::new() }
}

pub fn tracepoint_table(found: &Explanation, names: &[String; 2], most: usize) -> TextTable {
    let headings = vec!["tracepoint".into(), "on the".into(), names[0].clone(), names[1].clone()];
    let rows = found.tracepoints.iter().take(most).map(|event| {
        vec![event.name.clone(), event.side.to_string(), event.baseline.to_string(), event.cell.to_string()]
    });
    (!found.tracepoints.is_empty()).then_some(headings).into_iter().chain(rows).collect()
}

fn indented(rows: TextTable, width: usize) -> String {
    let text = Grid { rows, keys: 1, numeric: false }.render(width.saturating_sub(4));
    let lines: String = text.lines().map(|line| format!("    {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

fn block(explained: &Explained, width: usize) -> String {
    let Explained { explanation: found, names, .. } = explained;
    let mut text = paragraph(&format!("{}: {}", tag(explained.verdict), explained.title), width);
    text.extend(explained.sentence.iter().map(|sentence| hanging("  ", sentence, width)));
    let mut sides = Vec::from_iter(found.sides.iter().filter(|_| found.names_something()));
    sides.sort_by_key(|(role, _)| Some(**role) != found.side);
    for (role, side) in sides {
        let opening = format!("The {role}, over {} of each cell", counted(side.boots, "boot"));
        text += "\n";
        text += &match side.groups.is_empty() {
            true => hanging(
                "  ",
                &format!("{opening}: {}, with no clear change in any subsystem.", total(side)),
                width,
            ),
            false => format!("  {opening}:{}", indented(work_table(side, names, MOST_FUNCTIONS), width)),
        };
    }
    text + &indented(latency_table(found, names), width)
        + &indented(tracepoint_table(found, names, MOST_EVENTS), width)
}

fn capture(captured: &Captured, width: usize) -> String {
    let size = captured.size.map(|size| format!(" of {}", Bytes(size))).unwrap_or_default();
    let calls =
        Vec::from_iter(captured.calls.iter().map(|(operation, calls)| format!("{calls} {operation}")));
    let calls = if calls.is_empty() { "no calls".into() } else { calls.join(", ") };
    let mut text = hanging(
        "  ",
        &format!("{}, {} {}{size}: {calls}", captured.cell, captured.workload, captured.test),
        width,
    );
    text.extend(captured.files.iter().map(|file| format!("    {}\n", file.display())));
    text.extend(captured.notes.iter().map(|note| hanging("    ", note, width)));
    text
}

/// The answers, or the comparisons where one cell was chosen.
pub fn as_text(why: &Why, width: usize) -> String {
    let shown = if why.answers.is_empty() { &why.comparisons } else { &why.answers };
    let times = why.time.iter().map(|it| format!("{}\n{}", it.sentence(), indented(it.table(), width)));
    let mut parts = Vec::from_iter(times.chain(shown.iter().map(|explained| block(explained, width))));
    let captures: String = why.captures.iter().map(|captured| capture(captured, width)).collect();
    parts.extend((!captures.is_empty()).then(|| format!("Captured:\n{captures}")));
    parts.extend(why.notes.iter().map(|note| paragraph(note, width)));
    parts.join("\n")
}
