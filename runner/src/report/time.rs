//! Where one cell's time goes: as a sentence, as a table, and as the bars of the report.

use super::phrases::test_name;
use super::scale::readable;
use super::{Report, names};
use kmatrix_core::metric::Unit;
use kmatrix_core::text::counted;
use kmatrix_core::why::{OperationTime, TimeSplit};
use serde::Serialize;
use serde_json::{Value, json};

const PARTS_IN_A_SENTENCE: usize = 3;
/// A smaller part is left out of a sentence, and gets no label in a bar.
const LEAST_SHARE: f64 = 0.05;

/// One test of one cell.
#[derive(Serialize)]
pub struct TestTime<'a> {
    pub cell: &'a str,
    pub workload: &'a str,
    pub test: &'a str,
    #[serde(flatten)]
    split: TimeSplit,
    /// Such as `cold ls-l with v3`.
    #[serde(skip)]
    title: String,
}

/// Something that time goes to.
struct Part<'a> {
    name: &'a str,
    share: f64,
    calls: Option<&'a OperationTime>,
}

fn percent(share: f64) -> String {
    format!("{:.0} %", share * 100.0)
}

fn milliseconds(seconds: f64) -> String {
    readable(seconds, &Unit::Seconds)
}

impl<'a> Report<'a> {
    /// Of each test of these cells. The test that takes longest comes first.
    pub(super) fn times(&self, cells: impl Iterator<Item = usize>) -> Vec<TestTime<'a>> {
        let (plan, mut all) = (self.plan(), Vec::new());
        for cell in cells {
            let setting = (plan.cells.len() > 1).then(|| format!(" with {}", names::of_cell(plan, cell)));
            for (workload, test, split) in self.recordings.times(self.summary, cell) {
                let title = test_name(workload, test) + setting.as_deref().unwrap_or_default();
                all.push(TestTime { cell: &plan.cells[cell].id, workload, test, split, title });
            }
        }
        all.sort_by(|a, b| b.split.seconds.total_cmp(&a.split.seconds));
        all
    }

    /// Those of a run that has nothing else to tell.
    pub(super) fn times_unless_compared(&self) -> Vec<TestTime<'a>> {
        let is_alone = self.outcome.pairs.is_empty() && self.outcome.ranking.is_none();
        self.times((0..self.plan().cells.len()).filter(|_| is_alone))
    }
}

impl TestTime<'_> {
    /// The largest comes first.
    fn parts(&self) -> Vec<Part<'_>> {
        let TimeSplit { operations, client, client_kernel, client_user, other_waiting, .. } = &self.split;
        let others = [
            ("the client's kernel", *client_kernel),
            ("user space", *client_user),
            ("the client's CPU", client_user.is_none().then_some(*client)),
            ("other waiting", Some(*other_waiting)),
        ];
        let others =
            others.into_iter().filter_map(|(name, share)| Some(Part { name, share: share?, calls: None }));
        let calls = operations.iter().map(|it| Part { name: &it.name, share: it.share, calls: Some(it) });
        let mut parts = Vec::from_iter(calls.chain(others));
        parts.sort_by(|a, b| b.share.total_cmp(&a.share));
        parts
    }

    /// Such as `ls-l takes 210 ms: 80 % in 1001 GETACL calls, 15 % in the client's kernel.`
    pub fn sentence(&self) -> String {
        let in_words = |Part { name, share, calls }: &Part| match calls {
            Some(it) => format!(
                "{} in {}",
                percent(*share),
                counted(it.calls.try_into().unwrap_or(0), &format!("{name} call"))
            ),
            None => format!("{} in {name}", percent(*share)),
        };
        let parts = self.parts();
        let named = parts
            .iter()
            .take(PARTS_IN_A_SENTENCE)
            .filter(|part| part.share >= LEAST_SHARE.min(parts[0].share));
        let named = Vec::from_iter(named.map(in_words)).join(", ");
        format!("{} takes {} ms: {named}.", self.title, milliseconds(self.split.seconds))
    }

    /// Whether a trace would tell more of it.
    pub fn lacks_a_trace(&self) -> bool {
        self.split.waiting() >= LEAST_SHARE && self.split.operations.iter().all(|it| it.server.is_none())
    }

    /// The first row has the headings. The times are those of one call.
    pub fn table(&self) -> Vec<Vec<String>> {
        let is_split = self.split.operations.iter().any(|it| it.server.is_some());
        let last: &[&str] =
            if is_split { &["network, ms", "server, ms"] } else { &["network and server, ms"] };
        let headings =
            [&["", "share", "calls", "queue, ms"], last].concat().into_iter().map(str::to_owned).collect();
        let row = |Part { name, share, calls }: Part| {
            let times = calls.iter().flat_map(|it| [Some(it.queue), Some(it.network), it.server]).flatten();
            let figures = calls.map(|it| it.calls.to_string()).into_iter().chain(times.map(milliseconds));
            [name.to_owned(), percent(share)].into_iter().chain(figures).collect()
        };
        let parts = self.parts().into_iter().filter(|part| part.calls.is_some() || part.share >= 0.005);
        std::iter::once(headings).chain(parts.map(row)).collect()
    }

    /// For the template of the report.
    pub(super) fn chart(&self) -> Value {
        let piece = |part: &Part| {
            let colour = match part.name {
                _ if part.calls.is_some() => "call",
                "other waiting" => "idle",
                "user space" => "user",
                _ => "kernel",
            };
            let title = format!("{}: {}", part.name, percent(part.share));
            let label = if part.share >= LEAST_SHARE { part.name } else { "" };
            json!({ "colour": colour, "title": title, "label": label, "width": (part.share * 1000.0).round() / 10.0 })
        };
        let pieces = Value::from_iter(self.parts().iter().filter(|part| part.share >= 0.001).map(piece));
        json!({ "sentence": self.sentence(), "pieces": pieces, "table": self.table() })
    }
}
