//! The counts of calls that differ, in a few sentences.

use super::wording::{at_most, from_to};
use super::{Report, leads, names};
use kmatrix_core::analysis::{CountChange, Pair};
use kmatrix_core::role::Role;
use kmatrix_core::stats::Paired;
use kmatrix_core::units::Bytes;
use std::collections::HashMap;

const MOST_IN_A_SENTENCE: usize = 4;

/// The counts that differ alike in some pairs of one question.
struct Alike<'a> {
    /// Such as `iozone read of 4M, v4.2 against v3`.
    subject: String,
    counts: String,
    pairs: Vec<&'a Pair<'a>>,
    /// Repeating counts come first, and among them the furthest moved.
    rank: (bool, f64),
}

fn distance(count: &CountChange) -> f64 {
    ((count.to + 1.0) / (count.from + 1.0)).ln().abs()
}

/// The client's operations, and the server's where the client's do not tell of them. The total only repeats them.
fn news<'a>(counts: &'a [CountChange<'a>]) -> Vec<&'a CountChange<'a>> {
    let of = |role: Role| {
        let own = counts.iter().filter(|count| count.metric.role() == Some(role));
        Vec::from_iter(own.filter(|count| count.metric.sensitivity().is_some()))
    };
    let mut news = [of(Role::Client), of(Role::Server), counts.iter().collect()]
        .into_iter()
        .find(|counts| !counts.is_empty())
        .unwrap_or_default();
    news.sort_by(|a, b| b.repeats.cmp(&a.repeats).then(distance(b).total_cmp(&distance(a))));
    news
}

fn in_words(count: &CountChange, size: Option<u64>) -> String {
    let side = if count.metric.role() == Some(Role::Server) { "the server's " } else { "" };
    let own_size = count.size.filter(|_| count.size != size).map(|size| format!(" at {}", Bytes(size)));
    let figures = from_to([count.from, count.to], count.metric.unit(), count.per);
    let mark = if count.repeats { " (repeats)" } else { "" };
    format!("{side}{} {figures}{}{mark}", count.metric.detail(), own_size.unwrap_or_default())
}

/// A sentence for each test and question, the most telling first. The sweep's tests come only `with_sweep`.
pub fn sentences(report: &Report, with_sweep: bool) -> Vec<String> {
    let (plan, mut all, mut places) = (report.plan(), Vec::<Alike>::new(), HashMap::new());
    let key =
        |count: &CountChange| [count.cell, count.baseline, count.workload, count.test].map(str::to_owned);
    let pairs = HashMap::<_, _>::from_iter(report.outcome.pairs.iter().map(|pair| (pair.ids, pair)));
    let of_tests = report.counts.chunk_by(|a, b| key(a) == key(b));
    for counts in of_tests.filter(|counts| with_sweep || plan.judges(counts[0].workload, counts[0].test)) {
        let (news, pair) =
            (news(counts), pairs[&Paired { baseline: counts[0].baseline, cell: counts[0].cell }]);
        if report.follows_leads() && !leads::is_worth_telling(report, news[0]) {
            continue;
        }
        let CountChange { workload, test, size, repeats, .. } = *news[0];
        let of_size = size.map(|size| format!(" of {}", Bytes(size))).unwrap_or_default();
        let subject =
            format!("{workload} {test}{of_size}, {}", names::against(&report.names_of(pair.ids).sides));
        let counts = at_most(news.iter().map(|count| in_words(count, size)), MOST_IN_A_SENTENCE).join(", ");
        let place = *places.entry((subject.clone(), counts.clone())).or_insert(all.len());
        if place == all.len() {
            all.push(Alike { subject, counts, pairs: Vec::new(), rank: (repeats, distance(news[0])) });
        }
        all[place].pairs.push(pair);
    }
    all.sort_by(|a, b| b.rank.0.cmp(&a.rank.0).then(b.rank.1.total_cmp(&a.rank.1)));
    let placed = |it: &Alike| format!("{} {}", it.subject, names::of_some_pairs(report, &it.pairs));
    all.iter().map(|alike| format!("{}: {}.", placed(alike).trim_end(), alike.counts)).collect()
}
