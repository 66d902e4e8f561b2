//! Whether the client's kernel or the server's makes the endpoints differ.

use super::backend::{Focus, Halt};
use super::endpoints::Gap;
use super::graph::Graph;
use super::prober::{Prober, differences};
use super::range::repeats_unpaired;
use super::rules::Ruling;
use super::signal::Signal;
use crate::record::bisection::Side;

/// Each side may have twice the pairs that the endpoints took, and at least this many.
const LEAST_PAIR_LIMIT: usize = 20;

/// The bad kernel on one side, against the good one on both.
struct SideTest {
    gap: Gap,
    ruling: Ruling,
}

impl SideTest {
    fn differs(&self) -> bool {
        self.ruling == Ruling::Differs
    }
}

/// A gap for each side that has a part in the `whole`, or the whole itself if it takes both together.
pub fn at_fault(prober: &mut Prober, graph: &Graph, signal: &Signal, whole: &Gap) -> Result<Vec<Gap>, Halt> {
    let (half, goes_alone) = (whole.size() / 2.0, repeats_unpaired(signal, whole));
    let mut tests = [Side::Client, Side::Server].map(|side| SideTest {
        gap: Gap { focus: Focus { side, other: Some(graph.good) }, pairings: Vec::new() },
        ruling: Ruling::Open,
    });
    for _ in 0..(2 * whole.pairings.len()).max(LEAST_PAIR_LIMIT) {
        for test in tests.iter_mut().filter(|test| test.ruling == Ruling::Open) {
            let setups = test.gap.focus.setups(graph.ends());
            match if goes_alone { prober.alone(signal, setups) } else { prober.pair(signal, setups) }? {
                Ok(pairing) => test.gap.pairings.push(pairing),
                // The two do not work together, so they can only be changed together.
                Err(_) => return Ok(vec![whole.clone()]),
            }
            test.ruling = signal.ruling(&differences(&test.gap.pairings), 2, half);
        }
        let never_failed = |test: &SideTest| test.gap.pairings.iter().all(|pairing| pairing.d <= 0.0);
        if signal.is_failure() && tests.iter().any(SideTest::differs) && tests.iter().any(never_failed) {
            break;
        }
    }

    // A side that is cleared of half of the change may still have a smaller part in it.
    let [client, server] = &mut tests;
    let (large, small) = if client.differs() { (client, server) } else { (server, client) };
    if large.differs()
        && !small.differs()
        && let Some(rest) = signal.shortfall(&whole.pairings, &large.gap.pairings)
    {
        let (setups, margin) = (small.gap.focus.setups(graph.ends()), signal.margin().max(rest / 2.0));
        if let Ok((Ruling::Differs, pairings)) = prober.compare(signal, setups, margin)? {
            (small.gap.pairings, small.ruling) = (pairings, Ruling::Differs);
        }
    }

    let gaps: Vec<Gap> = tests.into_iter().filter(SideTest::differs).map(|test| test.gap).collect();
    let explains_too_little = !signal.is_failure() && gaps.iter().map(Gap::size).sum::<f64>() < half;
    Ok(if gaps.is_empty() || explains_too_little { vec![whole.clone()] } else { gaps })
}
