//! Each function's work for a byte or an operation, in each boot, on one side of a case.

use super::estimate::Estimator;
use super::indexed::Whereabouts;
use super::{ComparedTest, IndexedProfile, Only, WorkEstimate};
use crate::metric::Divisor;
use crate::profile::subsystems::OTHER;
use crate::record::{Profile, TestProfile};
use crate::role::Role;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A name and a subsystem.
pub type Function<'a> = (&'a str, &'a str);

/// What one boot has of the case's test.
pub struct BootRates<'a> {
    pub profile: &'a IndexedProfile,
    tests: Vec<&'a TestProfile>,
}

impl<'a> BootRates<'a> {
    fn of(profile: &'a IndexedProfile, case: &ComparedTest, side: Role) -> Option<Self> {
        let is_ours =
            |it: &&TestProfile| (&*it.workload, &*it.test, it.side) == (case.workload, case.test, side);
        let mut tests = Vec::from_iter(profile.tests.iter().filter(is_ours));
        tests.retain(|it| case.size.is_none_or(|size| size == (it.size, it.record)));
        (!tests.is_empty()).then_some(Self { profile, tests })
    }

    /// What one count adds to a rate.
    fn quantum(&self) -> f64 {
        self.profile.period.unwrap_or(1.0) / self.tests.iter().map(|test| test.work).sum::<f64>()
    }

    /// Whether it is of sampled time, and what that or its instructions are divided by.
    fn kind(&self) -> (bool, Divisor) {
        (self.profile.period.is_some(), self.tests[0].per)
    }

    /// Each call chain, with its rate.
    pub fn chains(&self) -> impl Iterator<Item = (&'a [usize], f64)> {
        let (all, quantum) =
            (self.tests.iter().flat_map(|test| test.chains.iter().zip(&test.counts)), self.quantum());
        all.map(move |(chain, count)| (&chain[..], *count as f64 * quantum))
    }
}

/// For each pair in which both cells have a profile of the case, their boots.
pub fn boots_of<'a>(case: &'a ComparedTest, side: Role) -> Vec<[Vec<BootRates<'a>>; 2]> {
    let of_cell = |profiles: &'a [Rc<IndexedProfile>]| {
        Vec::from_iter(profiles.iter().filter_map(|it| BootRates::of(it, case, side)))
    };
    let mut pairs =
        Vec::from_iter(case.pairs.iter().map(|pair| [0, 1].map(|cell| of_cell(&pair.profiles[cell]))));
    let kind = pairs.iter().flatten().flatten().next().map(BootRates::kind);
    pairs.iter_mut().flatten().for_each(|boots| boots.retain(|boot| Some(boot.kind()) == kind));
    // A pair that failed after one boot has no spread, and must not keep the others from having one.
    let fewest = |pair: &[Vec<BootRates>; 2]| pair[0].len().min(pair[1].len());
    let wanted = pairs.iter().map(fewest).max().unwrap_or(0).clamp(1, 2);
    pairs.retain(|pair| fewest(pair) >= wanted);
    pairs
}

pub struct Rates<'a> {
    pub is_sampled: bool,
    pub per: Divisor,
    /// By pair and cell.
    boots: Vec<[Vec<BootRates<'a>>; 2]>,
    functions: BTreeMap<Function<'a>, FunctionRates>,
    estimator: Estimator,
}

struct FunctionRates {
    only: Option<Only>,
    /// In all the boots, one after another.
    rates: Vec<f64>,
}

fn add(sums: &mut [f64], rates: &[f64]) {
    sums.iter_mut().zip(rates).for_each(|(sum, rate)| *sum += rate);
}

impl<'a> Rates<'a> {
    pub fn of(case: &'a ComparedTest, side: Role) -> Option<Self> {
        let boots = boots_of(case, side);
        let (is_sampled, per) = boots.first()?[0][0].kind();
        let all = Vec::from_iter(boots.iter().flatten().flatten());
        let (zeros, mut as_recorded) = (vec![0.0; all.len()], HashMap::default());
        for (place, boot) in all.iter().enumerate() {
            for (chain, rate) in boot.chains() {
                let function = chain[chain.len() - 1];
                let unseen = || (&boot.profile.functions[function], zeros.clone());
                as_recorded.entry(boot.profile.numbers[function]).or_insert_with(unseen).1[place] += rate;
            }
        }
        let mut functions = BTreeMap::new();
        for ([number, _], ((name, subsystem), own)) in as_recorded {
            // Where it ran at all on this side, in the baselines and in the cells.
            let found = [0, 1].map(|cell| {
                let each =
                    boots.iter().flat_map(|pair| &pair[cell]).map(|boot| boot.profile.find(number, side));
                each.fold(Whereabouts::Nowhere, |all, one| all.and(one, |(subsystem, _)| subsystem))
            });
            // A sampled profile cannot know that a function never ran.
            let only = match found {
                [_, Whereabouts::Nowhere] if !is_sampled => Some(Only::Baseline),
                [Whereabouts::Nowhere, _] if !is_sampled => Some(Only::Cell),
                _ => None,
            };
            // A function's neighbours may put it in another subsystem in each kernel. It is then given one of the two.
            let subsystem = match found {
                _ if name == Profile::SMALL => subsystem,
                [Whereabouts::In((_, OTHER)), Whereabouts::In((_, in_cell))] => in_cell,
                [Whereabouts::In((_, in_baseline)), Whereabouts::In(_)] => in_baseline,
                _ => subsystem,
            };
            let unseen = || FunctionRates { only, rates: zeros.clone() };
            add(&mut functions.entry((name.as_str(), subsystem)).or_insert_with(unseen).rates, &own);
        }
        let quantum = all.iter().map(|boot| boot.quantum()).sum::<f64>() / all.len() as f64;
        let counts = boots.iter().map(|pair| pair.each_ref().map(Vec::len)).collect();
        let estimator = Estimator::new(counts, if is_sampled { quantum } else { 0.0 });
        Some(Self { is_sampled, per, boots, functions, estimator })
    }

    /// How many boots each cell has.
    pub fn boots(&self) -> impl Iterator<Item = usize> + Clone {
        self.boots.iter().flatten().map(Vec::len)
    }

    /// Each function by itself, and the one cell in which it ran if it never did in the other.
    pub fn each(&self) -> impl Iterator<Item = (Function<'a>, WorkEstimate, Option<Only>)> {
        self.functions.iter().map(|(function, it)| (*function, self.estimator.estimate(&it.rates), it.only))
    }

    /// For each key, of the sum over the functions whose subsystem has it.
    pub fn by<K: Ord>(&self, key: impl Fn(&'a str) -> Option<K>) -> BTreeMap<K, WorkEstimate> {
        let mut sums: BTreeMap<K, Vec<f64>> = BTreeMap::new();
        for ((_, subsystem), FunctionRates { rates, .. }) in &self.functions {
            let Some(key) = key(subsystem) else { continue };
            add(sums.entry(key).or_insert_with(|| vec![0.0; rates.len()]), rates);
        }
        sums.into_iter().map(|(key, rates)| (key, self.estimator.estimate(&rates))).collect()
    }
}
