//! A whole bisection: the endpoints, then each side at fault, then whatever a culprit leaves unexplained.

use super::endpoints::{self, Gap, Opening};
use super::graph::Graph;
use super::probe::{Bench, Halt, News, Prober, Side, differences};
use super::range::{Found, Ledger, Range};
use super::rules::{Ruling, typical};
use super::signal::{Aim, Signal};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Findings {
    /// With the difference between the endpoints, if there is one.
    pub signal: Option<(Signal, Gap)>,
    pub found: Vec<Found>,
    pub ledgers: BTreeMap<Side, Ledger>,
    /// Set where the endpoints do not differ.
    pub ruled_out: Option<String>,
    /// Why the search is not complete.
    pub unfinished: Option<String>,
    /// Where it stood then: revisions with their chances.
    pub likeliest: Vec<(usize, f64)>,
    pub builds: usize,
    pub boots: usize,
}

pub fn bisect(bench: &mut dyn Bench, graph: &Graph, aim: &Aim, side: Option<Side>) -> Result<Findings, Halt> {
    let (mut prober, mut findings) = (Prober::new(bench), Findings::default());
    let searched = endpoints::open(&mut prober, graph, aim, side).and_then(|opening| match opening {
        Opening::Same(ruled_out) => {
            findings.ruled_out = Some(ruled_out);
            Ok(())
        }
        Opening::Differ(signal, whole, gaps) => {
            findings.signal = Some((signal.as_ref().clone(), whole));
            gaps.into_iter().try_for_each(|gap| search_side(&mut prober, graph, &signal, gap, &mut findings))
        }
    });
    match searched {
        Err(Halt::Undecided(why)) => findings.unfinished = Some(why),
        other => other?,
    }
    Ok(Findings { builds: prober.builds.len(), boots: prober.boots, ..findings })
}

fn search_side(
    prober: &mut Prober,
    graph: &Graph,
    signal: &Signal,
    gap: Gap,
    findings: &mut Findings,
) -> Result<(), Halt> {
    let focus = gap.focus;
    prober.bench.tell(News::Searching(focus.side));
    let ledger = findings.ledgers.entry(focus.side).or_default();
    ledger.tried.extend([(graph.good, None), (graph.bad, None)]);
    check_merge_bases(prober, ledger, graph, signal, &gap)?;

    let (mut ranges, mut known) = (vec![([graph.good, graph.bad], gap)], Vec::new());
    while let Some((ends, gap)) = ranges.pop() {
        ledger.pairs.extend(gap.pairings.iter().map(|pairing| (ends[0], ends[1], pairing.d)));
        let Some(mut range) = Range::new(prober, ledger, graph, signal, (ends, &gap), &known) else {
            return Err(Halt::Undecided(
                "a part of the change lies where there is no candidate, as outside a path limit".into(),
            ));
        };
        let found = range.narrow().inspect_err(|_| findings.likeliest = range.likeliest(5))?;
        known.push(found.tip);
        let remainder = signal.shortfall(&gap.pairings, &found.parents[0].1);
        let below =
            found.parents.iter().map(|(parent, _)| *parent).filter(|parent| *parent >= graph.first_in_range);
        let parts: Vec<[usize; 2]> =
            below.map(|parent| [ends[0], parent]).chain([[found.tip, ends[1]]]).collect();
        findings.found.push(found);
        let Some(remainder) = remainder else { continue };

        prober.bench.tell(News::LookingOn);
        // A part's ends must have the same of the known culprits, or those would pass for the remainder.
        let descents: Vec<Vec<bool>> = known.iter().map(|culprit| graph.descent(*culprit)).collect();
        let is_fair = |[low, high]: &[usize; 2]| {
            low != high && descents.iter().all(|descent| descent[*low] == descent[*high])
        };
        for part in
            parts.into_iter().filter_map(|part| [part, [graph.good, part[1]]].into_iter().find(is_fair))
        {
            let margin = signal.margin().max(remainder / 2.0);
            match endpoints::compare(prober, signal, part.map(|end| focus.setup(end)), margin)? {
                Ok((Ruling::Differs, pairings)) => ranges.push((part, Gap { focus, pairings })),
                Ok((Ruling::Same, _)) => {}
                _ => findings.unfinished = Some(
                    "the ends differ by more than was found, and the rest was neither shown nor ruled out"
                        .into(),
                ),
            }
        }
    }
    Ok(())
}

/// If the merge base is as bad as the bad end, nothing on the way there is to blame.
fn check_merge_bases(
    prober: &mut Prober,
    ledger: &mut Ledger,
    graph: &Graph,
    signal: &Signal,
    gap: &Gap,
) -> Result<(), Halt> {
    let half = typical(&differences(&gap.pairings)) / 2.0;
    for &base in &graph.merge_bases {
        if !ledger.procure(prober, gap.focus, base)? {
            continue;
        }
        match endpoints::compare(
            prober,
            signal,
            [graph.good, base].map(|revision| gap.focus.setup(revision)),
            half,
        )? {
            Ok((Ruling::Differs, _)) => {
                let other = if signal.seeks_gain { "regression" } else { "improvement" };
                return Err(Halt::Undecided(format!(
                    "the merge base differs from the good end too, so the change was made on the good end's own branch; search from the merge base to the good end with `--find {other}`"
                )));
            }
            Ok((_, pairings)) => {
                ledger.pairs.extend(pairings.iter().map(|pairing| (graph.good, base, pairing.d)))
            }
            Err(unfit) => ledger.reject(prober, base, unfit.1),
        }
    }
    Ok(())
}
