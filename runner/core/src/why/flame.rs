//! Sampled call chains as a tree, for a differential flame graph, and any profile as folded stacks.

use super::ComparedTest;
use super::rates::boots_of;
use crate::record::Profile;
use crate::role::Role;
use std::collections::BTreeMap;

/// A function under one chain of callers. Its rates include all that it calls.
#[derive(Debug, Default, PartialEq)]
pub struct Frame {
    pub rates: [f64; 2],
    pub callees: BTreeMap<String, Frame>,
}

/// `None` unless the side's profiles were sampled.
pub fn tree(case: &ComparedTest, side: Role) -> Option<Frame> {
    let (pairs, mut root) = (boots_of(case, side), Frame::default());
    pairs.first()?[0][0].profile.period?;
    for (cell, boots) in pairs.iter().flat_map(|pair| pair.iter().enumerate()) {
        for (boot, (chain, rate)) in
            boots.iter().flat_map(|boot| boot.chains().map(move |chain| (boot, chain)))
        {
            let (rate, mut frame) = (rate / (boots.len() * pairs.len()) as f64, &mut root);
            frame.rates[cell] += rate;
            for function in chain {
                frame = frame.callees.entry(boot.profile.functions[*function].0.clone()).or_default();
                frame.rates[cell] += rate;
            }
        }
    }
    Some(root)
}

/// Adds each chain's count to `lines`, under `side;workload test;outer;inner`. A function whose instructions were
/// counted has its subsystem in place of callers.
pub fn fold(profile: &Profile, is_wanted: impl Fn(&str, &str) -> bool, lines: &mut BTreeMap<String, u64>) {
    for test in profile.tests.iter().filter(|test| is_wanted(&test.workload, &test.test)) {
        let title = format!("{} {}", test.workload, test.test).replace([';', '\n'], " ");
        for (chain, count) in test.chains.iter().zip(&test.counts) {
            let mut frames = vec![test.side.name(), &title];
            frames.extend(profile.period.is_none().then(|| profile.functions[chain[0]].1.as_str()));
            frames.extend(chain.iter().map(|function| profile.functions[*function].0.as_str()));
            let total = lines.entry(frames.join(";")).or_default();
            *total = total.saturating_add(*count);
        }
    }
}
