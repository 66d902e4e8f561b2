//! A whole bisection: the endpoints, then each side at fault, then whatever a culprit leaves unexplained.

use super::backend::{Halt, SearchBackend, SearchProgress};
use super::endpoints::{self, EndsDifference, Gap, RuledOut};
use super::graph::Graph;
use super::probe_log::ProbeLog;
use super::prober::Prober;
use super::range::{Found, Range, RangeSearch};
use super::rules::Ruling;
use super::signal::Signal;
use crate::record::bisection::{Side, Target};
use std::collections::BTreeMap;

/// How many candidates are named when a search ends undecided.
const LIKELIEST: usize = 5;

#[derive(Debug, Default)]
pub struct Explored {
    /// With the difference between the endpoints, if there is one.
    pub(super) signal: Option<(Signal, Gap)>,
    pub(super) found: Vec<Found>,
    pub(super) logs: BTreeMap<Side, ProbeLog>,
    /// Set where the endpoints do not differ.
    pub(super) ruled_out: Option<String>,
    /// Why the search is not complete.
    pub(super) unfinished: Option<String>,
    /// Where it stood then: revisions with their chances.
    pub(super) likeliest: Vec<(usize, f64)>,
    pub(super) builds: usize,
    pub(super) boots: usize,
}

/// With no `side`, it is worked out.
pub fn bisect(
    backend: &mut dyn SearchBackend,
    graph: &Graph,
    target: &Target,
    side: Option<Side>,
) -> Result<Explored, Halt> {
    let (mut prober, mut explored) = (Prober::new(backend), Explored::default());
    let searched = endpoints::check(&mut prober, graph, target, side).and_then(|checked| match checked {
        Ok(EndsDifference { signal, whole, sides }) => {
            explored.signal = Some((signal.clone(), whole));
            sides.into_iter().try_for_each(|gap| search_side(&mut prober, graph, &signal, gap, &mut explored))
        }
        Err(RuledOut(what)) => {
            explored.ruled_out = Some(what);
            Ok(())
        }
    });
    match searched {
        Err(Halt::Undecided(why)) => explored.unfinished = Some(why),
        other => other?,
    }
    Ok(Explored { builds: prober.builds.len() + prober.second_builds, boots: prober.boots, ..explored })
}

fn search_side(
    prober: &mut Prober,
    graph: &Graph,
    signal: &Signal,
    gap: Gap,
    explored: &mut Explored,
) -> Result<(), Halt> {
    let focus = gap.focus;
    prober.report(SearchProgress::Searching(focus.side));
    let log = explored.logs.entry(focus.side).or_insert_with(|| ProbeLog::new(graph.ends()));
    check_merge_bases(prober, log, graph, signal, &gap)?;

    let (mut ranges, mut culprits) = (vec![Range { ends: graph.ends(), gap }], Vec::new());
    while let Some(range) = ranges.pop() {
        log.add(range.ends, &range.gap.pairings);
        let Some(mut search) = RangeSearch::new(prober, log, graph, signal, &range, &culprits) else {
            return Err(Halt::Undecided(
                "a part of the change lies where there is no candidate, as outside a path limit".into(),
            ));
        };
        let found = search.narrow().inspect_err(|_| explored.likeliest = search.likeliest(LIKELIEST))?;
        culprits.push(found.tip);
        let rest = signal.shortfall(&range.gap.pairings, &found.parents[0].pairings);
        let parts = parts_around(&found, range.ends, graph, &culprits);
        explored.found.push(found);
        let Some(rest) = rest else { continue };

        prober.report(SearchProgress::SeekingTheRest);
        for ends in parts {
            match prober.compare(signal, focus.setups(ends), signal.margin().max(rest / 2.0))? {
                Ok((Ruling::Differs, pairings)) => ranges.push(Range { ends, gap: Gap { focus, pairings } }),
                Ok((Ruling::Same, _)) => {}
                Ok((Ruling::Open, _)) | Err(_) => {
                    let why = "the ends differ by more than was found, and the rest was neither shown nor ruled out";
                    explored.unfinished = Some(why.into());
                }
            }
        }
    }
    Ok(())
}

/// The ends of the parts of a range that lie before and after what was `found` in it.
fn parts_around(
    found: &Found,
    [low, high]: [usize; 2],
    graph: &Graph,
    culprits: &[usize],
) -> Vec<[usize; 2]> {
    let parents = found.parents.iter().map(|parent| parent.revision);
    let before = parents.filter(|parent| *parent >= graph.first_in_range).map(|parent| [low, parent]);
    // A part's ends must have the same of the known culprits, or those would pass for the rest.
    let descents: Vec<Vec<bool>> = culprits.iter().map(|culprit| graph.descent(*culprit)).collect();
    let is_fair = |&[low, high]: &[usize; 2]| {
        low != high && descents.iter().all(|descent| descent[low] == descent[high])
    };
    let made_fair = |part: [usize; 2]| [part, [graph.good, part[1]]].into_iter().find(is_fair);
    before.chain([[found.tip, high]]).filter_map(made_fair).collect()
}

/// If the merge base is as bad as the bad end, nothing on the way there is to blame.
fn check_merge_bases(
    prober: &mut Prober,
    log: &mut ProbeLog,
    graph: &Graph,
    signal: &Signal,
    gap: &Gap,
) -> Result<(), Halt> {
    for &base in &graph.merge_bases {
        if !log.build(prober, gap.focus, base)? {
            continue;
        }
        match prober.compare(signal, gap.focus.setups([graph.good, base]), gap.size() / 2.0)? {
            Ok((Ruling::Differs, _)) => {
                let other = if signal.seeks_gain { "regression" } else { "improvement" };
                return Err(Halt::Undecided(format!(
                    "the merge base differs from the good end too, so the change was made on the good end's own branch; search from the merge base to the good end with `--find {other}`"
                )));
            }
            Ok((_, pairings)) => log.add([graph.good, base], &pairings),
            Err(unusable) => log.reject(prober, base, unusable.why),
        }
    }
    Ok(())
}
