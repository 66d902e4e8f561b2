//! Each function's work for a byte or an operation, in each boot, on one side of a case.

use super::{ComparedTest, Only, WorkEstimate};
use crate::metric::Divisor;
use crate::profile::subsystems::OTHER;
use crate::record::{Profile, TestProfile};
use crate::role::Role;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A name and a subsystem.
pub type Function<'a> = (&'a str, &'a str);

/// What one boot has of the case's test.
pub struct BootRates<'a> {
    pub profile: &'a Profile,
    tests: Vec<&'a TestProfile>,
}

impl<'a> BootRates<'a> {
    fn of(profile: &'a Profile, case: &ComparedTest, side: Role) -> Option<Self> {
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
    let of_cell = |profiles: &'a [Profile]| {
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
    /// By pair, cell and boot.
    pairs: Vec<[Vec<BTreeMap<Function<'a>, f64>>; 2]>,
    /// The subsystems of each function that ran at all on this side, in the baselines and in the cells.
    ran: [HashMap<&'a str, BTreeSet<&'a str>>; 2],
    quantum: f64,
}

impl<'a> Rates<'a> {
    pub fn of(case: &'a ComparedTest, side: Role) -> Option<Self> {
        let boots = boots_of(case, side);
        let (is_sampled, per) = boots.first()?[0][0].kind();
        let ran = [0, 1].map(|cell| {
            let mut ran: HashMap<&str, BTreeSet<&str>> = HashMap::new();
            for (name, subsystem) in
                boots.iter().flat_map(|pair| &pair[cell]).flat_map(|boot| boot.profile.functions_of(side))
            {
                ran.entry(name).or_default().insert(subsystem);
            }
            ran
        });
        let quanta = Vec::from_iter(boots.iter().flatten().flatten().map(BootRates::quantum));
        let quantum = if is_sampled { quanta.iter().sum::<f64>() / quanta.len() as f64 } else { 0.0 };
        let mut rates = Self { is_sampled, per, pairs: Vec::new(), ran, quantum };
        let of_cell =
            |boots: &Vec<BootRates<'a>>| Vec::from_iter(boots.iter().map(|boot| rates.by_function(boot)));
        rates.pairs = boots.iter().map(|pair| pair.each_ref().map(of_cell)).collect();
        Some(rates)
    }

    /// A function's neighbours may put it in another subsystem in each kernel. It is then given one of the two.
    fn settled(&self, (name, subsystem): Function<'a>) -> Function<'a> {
        let sole = |cell: usize| self.ran[cell].get(name).filter(|all| all.len() == 1)?.first().copied();
        match sole(0).zip(sole(1)).filter(|_| name != Profile::SMALL) {
            Some((OTHER, in_cell)) => (name, in_cell),
            Some((in_baseline, _)) => (name, in_baseline),
            None => (name, subsystem),
        }
    }

    fn by_function(&self, boot: &BootRates<'a>) -> BTreeMap<Function<'a>, f64> {
        let mut rates = BTreeMap::new();
        for (chain, rate) in boot.chains() {
            let (name, subsystem) = &boot.profile.functions[chain[chain.len() - 1]];
            *rates.entry(self.settled((name, subsystem))).or_default() += rate;
        }
        rates
    }

    /// How many boots each cell has.
    pub fn boots(&self) -> impl Iterator<Item = usize> + Clone {
        self.pairs.iter().flatten().map(Vec::len)
    }

    /// For each key, of the sum over the functions that have it.
    pub fn by<K: Ord + Copy>(&self, key: impl Fn(Function<'a>) -> Option<K>) -> BTreeMap<K, WorkEstimate> {
        let zeros = || {
            Vec::from_iter(self.pairs.iter().map(|pair| pair.each_ref().map(|boots| vec![0.0; boots.len()])))
        };
        let mut sums: BTreeMap<K, Vec<[Vec<f64>; 2]>> = BTreeMap::new();
        for (pair, cells) in self.pairs.iter().enumerate() {
            for (cell, boots) in cells.iter().enumerate() {
                for (boot, rates) in boots.iter().enumerate() {
                    for (function, rate) in rates {
                        let Some(key) = key(*function) else { continue };
                        sums.entry(key).or_insert_with(zeros)[pair][cell][boot] += rate;
                    }
                }
            }
        }
        sums.into_iter().map(|(key, values)| (key, WorkEstimate::of(&values, self.quantum))).collect()
    }

    /// Set for a function that never ran in the other cell. A sampled profile cannot know that.
    pub fn only(&self, name: &str) -> Option<Only> {
        match self.ran.each_ref().map(|ran| self.is_sampled || ran.contains_key(name)) {
            [true, false] => Some(Only::Baseline),
            [false, true] => Some(Only::Cell),
            _ => None,
        }
    }
}
