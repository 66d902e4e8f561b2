//! Adds up what the profilers saw in one trial, by function.

use super::AddressMap;
use super::subsystems::IDLE;
use crate::metric::collector::kernel_work::{self, CPU_TIME, INSTRUCTIONS};
use crate::metric::counters::Counters;
use crate::metric::{Divisor, Metrics};
use crate::record::{Point, Profile, Sample, TestProfile};
use crate::role::Role;
use crate::topology::NodeId;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A function with less than one part in so many of a test's instructions is kept only in its subsystem's total.
const SMALLEST_SHARE: u64 = 3000;
/// Counts are cut to numbers below this, times a power of ten. No boot repeats the further digits.
const DIGITS: u64 = 1000;

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// By the place of a chain in [`Recorder::chains`]. A long run has many of these in memory at once.
#[derive(Default)]
pub struct Counts(Vec<u64>);

impl Counts {
    fn add(&mut self, chain: usize, count: u64) {
        self.0.resize(self.0.len().max(chain + 1), 0);
        self.0[chain] = self.0[chain].saturating_add(count);
    }

    fn iter(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().copied().enumerate().filter(|(_, count)| *count > 0)
    }

    pub fn total(&self) -> u64 {
        self.0.iter().copied().fold(0, u64::saturating_add)
    }
}

#[derive(Default)]
struct Sum {
    work: f64,
    per: Divisor,
    counts: Counts,
}

#[derive(Default)]
pub struct Recorder {
    period: Option<f64>,
    functions: Vec<(String, String)>,
    /// Places among the functions, by name. Two subsystems may each have one of a name.
    places: HashMap<String, Vec<usize>>,
    /// Each is the places of its functions, from the outermost in.
    chains: Vec<Vec<usize>>,
    chain_places: HashMap<Vec<usize>, usize>,
    /// The chain of each block that has run, by its node and address. Each sample has thousands to look up.
    blocks: HashMap<(NodeId, u64), Option<usize>>,
    /// By workload, test and side.
    sums: BTreeMap<(String, String, Role), BTreeMap<Point, Sum>>,
}

impl Recorder {
    /// `period` is the seconds between samples of the call chain, where it is not instructions that are counted.
    pub fn new(period: Option<f64>) -> Self {
        Self { period, ..Self::default() }
    }

    fn place_of(&mut self, (name, subsystem): (&str, &str)) -> usize {
        let known =
            self.places.get(name).into_iter().flatten().find(|place| self.functions[**place].1 == subsystem);
        known.copied().unwrap_or_else(|| {
            self.places.entry(name.to_owned()).or_default().push(self.functions.len());
            self.functions.push((name.to_owned(), subsystem.to_owned()));
            self.functions.len() - 1
        })
    }

    fn place_of_chain(&mut self, chain: Vec<usize>) -> usize {
        *self.chain_places.entry(chain).or_insert_with_key(|chain| {
            self.chains.push(chain.clone());
            self.chains.len() - 1
        })
    }

    fn subsystem_of(&self, chain: usize) -> &str {
        self.chains[chain].last().map_or(IDLE, |innermost| &self.functions[*innermost].1)
    }

    /// Addresses go from the innermost out, and user space has none. An idle CPU has no chain.
    fn chain_at(&mut self, map: &AddressMap, addresses: &[u64]) -> Option<usize> {
        let (innermost, callers) = addresses.split_first().unwrap_or((&0, &[]));
        // A caller's address is the one after its call, which may be the next function's first.
        let addresses = callers.iter().rev().map(|address| address.saturating_sub(1)).chain([*innermost]);
        let chain = addresses.map(|address| self.place_of(map.function_at(address))).collect();
        Some(self.place_of_chain(chain)).filter(|chain| self.subsystem_of(*chain) != IDLE)
    }

    /// From the agent's `Recording::Stacks`.
    pub fn name_chains(&mut self, map: &AddressMap, recording: &[u8]) -> Counts {
        let (mut words, mut counts) = (words(recording), Counts::default());
        while let Some((count, length)) = words.next().zip(words.next()) {
            let addresses = Vec::from_iter(words.by_ref().take(length.try_into().unwrap_or(0)));
            self.chain_at(map, &addresses).into_iter().for_each(|chain| counts.add(chain, count));
        }
        counts
    }

    /// From the plugin's answer. The totals go to the node's `counters`, from which the sample gets its metrics.
    pub fn name_blocks(
        &mut self,
        node: NodeId,
        map: &AddressMap,
        blocks: &[u8],
        counters: &mut Counters,
    ) -> Counts {
        let (mut words, mut counts) = (words(blocks), Counts::default());
        while let Some((address, count)) = words.next().zip(words.next()) {
            let chain = self.blocks.get(&(node, address)).copied().unwrap_or_else(|| {
                let chain = self.chain_at(map, &[address]);
                *self.blocks.entry((node, address)).or_insert(chain)
            });
            chain.into_iter().for_each(|chain| counts.add(chain, count));
        }
        self.totals(&counts)
            .into_iter()
            .for_each(|(detail, total)| counters.add(kernel_work::counter(detail), total));
        counts
    }

    pub fn has_met(&self, node: NodeId, address: u64) -> bool {
        self.blocks.contains_key(&(node, address))
    }

    fn totals(&self, counts: &Counts) -> BTreeMap<&'static str, u64> {
        let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
        for (chain, count) in counts.iter() {
            let total = totals.entry(super::subsystems::detail_of(self.subsystem_of(chain))).or_default();
            *total = total.saturating_add(count);
        }
        totals
    }

    /// Adds a sample that did so much `work`, with what each of its nodes did. A test that is not judged keeps only
    /// its largest size.
    pub fn add(
        &mut self,
        sample: &Sample,
        is_judged: bool,
        (work, per): (f64, Divisor),
        nodes: &[(Role, Counts)],
    ) {
        for side in Role::ALL.into_iter().filter(|side| nodes.iter().any(|(role, _)| role == side)) {
            let sizes = self.sums.entry((sample.workload.clone(), sample.test.clone(), side)).or_default();
            let sum = sizes.entry((sample.size, sample.record)).or_default();
            (sum.work, sum.per) = (sum.work + work, per);
            let of_side = nodes.iter().filter(|(role, _)| *role == side);
            of_side
                .flat_map(|(_, counts)| counts.iter())
                .for_each(|(chain, count)| sum.counts.add(chain, count));
            if !is_judged && sizes.len() > 1 {
                sizes.pop_first();
            }
        }
    }

    fn sums_like(&self, sample: &Sample) -> impl Iterator<Item = (Role, &Sum)> {
        let sizes = |side| self.sums.get(&(sample.workload.clone(), sample.test.clone(), side));
        Role::ALL
            .into_iter()
            .filter_map(move |side| Some((side, sizes(side)?.get(&(sample.size, sample.record))?)))
    }

    /// All that has been counted for this sample's test and size.
    pub fn count_for(&self, sample: &Sample) -> u64 {
        self.sums_like(sample).map(|(_, sum)| sum.counts.total()).fold(0, u64::saturating_add)
    }

    /// The same, as the metrics of a timed sample that was not profiled itself.
    pub fn metrics_for(&self, sample: &Sample) -> Metrics {
        let (family, unit) = self.period.map_or((&INSTRUCTIONS, 1.0), |period| (&CPU_TIME, period));
        let of_side = |(side, sum): (Role, &Sum)| {
            let (totals, work) = (self.totals(&sum.counts).into_iter(), sum.work);
            totals.map(move |(detail, total)| (family.of(side, detail), total as f64 * unit / work))
        };
        self.sums_like(sample).flat_map(of_side).collect()
    }

    fn without_small_functions(&mut self, counts: &Counts) -> Counts {
        let (least, mut kept) = (counts.total() / SMALLEST_SHARE, Counts::default());
        for (mut chain, count) in counts.iter() {
            if count < least {
                let subsystem = self.subsystem_of(chain).to_owned();
                let small = self.place_of((Profile::SMALL, &subsystem));
                chain = self.place_of_chain(vec![small]);
            }
            kept.add(chain, count);
        }
        for count in &mut kept.0 {
            let step = 10_u64.pow((*count / DIGITS).checked_ilog10().map_or(0, |digits| digits + 1));
            *count = count.saturating_add(step / 2) / step * step;
        }
        kept
    }

    /// `None` if nothing was profiled.
    pub fn finish(mut self) -> Option<Profile> {
        let (mut tests, mut ran) = (Vec::new(), BTreeMap::<Role, BTreeSet<usize>>::new());
        for ((workload, test, side), sizes) in std::mem::take(&mut self.sums) {
            for ((size, record), Sum { work, per, counts }) in sizes {
                ran.entry(side).or_default().extend(counts.iter().flat_map(|(chain, _)| &self.chains[chain]));
                let counts =
                    if self.period.is_some() { counts } else { self.without_small_functions(&counts) };
                let (chains, counts) =
                    counts.iter().map(|(chain, count)| (self.chains[chain].clone(), count)).unzip();
                let (workload, test) = (workload.clone(), test.clone());
                tests.push(TestProfile { workload, test, size, record, side, work, per, chains, counts });
            }
        }
        (!tests.is_empty()).then_some(Profile { period: self.period, functions: self.functions, ran, tests })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::symbols::tests::map;
    use crate::units::Bytes;

    const TCP_ACK: u64 = 0xffff_ffff_8100_0000;
    const MEMSET: u64 = TCP_ACK + 0x100;
    const SCHEDULE: u64 = TCP_ACK + 0x300;
    const HALT: u64 = TCP_ACK + 0x400;

    fn record(
        recorder: &mut Recorder,
        size: u64,
        is_judged: bool,
        chains: &[(&[u64], u64)],
    ) -> (Sample, Counters) {
        let (sample, mut counters) =
            (Sample { size: Some(Bytes(size)), ..Sample::default() }, Counters::default());
        let bytes = |words: &dyn Fn(&[u64], u64) -> Vec<u64>| {
            Vec::from_iter(
                chains.iter().flat_map(|(chain, count)| words(chain, *count)).flat_map(u64::to_le_bytes),
            )
        };
        let named = match recorder.period {
            Some(_) => recorder
                .name_chains(&map(), &bytes(&|chain, count| [&[count, chain.len() as u64], chain].concat())),
            None => {
                recorder.name_blocks(0, &map(), &bytes(&|chain, count| vec![chain[0], count]), &mut counters)
            }
        };
        recorder.add(&sample, is_judged, (size as f64, Divisor::Byte), &[(Role::Client, named)]);
        (sample, counters)
    }

    fn lines(profile: &Profile) -> Vec<String> {
        let line = |(chain, count): (&Vec<usize>, &u64)| {
            format!(
                "{} {count}",
                Vec::from_iter(chain.iter().map(|it| profile.functions[*it].0.as_str())).join(";")
            )
        };
        profile.tests.iter().flat_map(|test| test.chains.iter().zip(&test.counts)).map(line).collect()
    }

    #[test]
    fn scheduler_and_user_space_are_counted_apart_and_small_functions_stay_in_their_subsystem() {
        let mut recorder = Recorder::new(None);
        let blocks: [(&[u64], u64); 6] = [
            (&[TCP_ACK], 1_234_000),
            (&[TCP_ACK + 8], 567),
            (&[MEMSET], 9),
            (&[SCHEDULE], 5000),
            (&[HALT], 7),
            (&[0], 800),
        ];
        let (_, counters) = record(&mut recorder, 100, true, &blocks);
        assert_eq!(
            Vec::from_iter(counters.under("executed.")),
            [("", 1_234_576), ("scheduler", 5000), ("user", 800)]
        );
        let profile = recorder.finish().unwrap();
        assert_eq!(
            lines(&profile),
            ["tcp_ack 1230000", "schedule 5000", "(programs) 800", "(small functions) 9"]
        );
        assert_eq!(profile.functions.last().unwrap().1, "memory copies");
        let ran = Vec::from_iter(profile.functions_of(Role::Client).map(|(name, _)| name));
        assert_eq!(ran, ["tcp_ack", "memset", "schedule", "(programs)"]);
    }

    #[test]
    fn sampled_chains_give_seconds_for_the_work_of_all_their_samples_without_the_idle_ones() {
        let mut recorder = Recorder::new(Some(0.5));
        // The caller's last instruction is the call, so it returns to the first address of `memset`.
        let chains: [(&[u64], u64); 3] = [(&[MEMSET + 4, MEMSET], 3), (&[HALT], 90), (&[], 1)];
        record(&mut recorder, 4, true, &chains);
        let (sample, _) = record(&mut recorder, 4, true, &chains);
        let expected = [("cpu_time.client".into(), 0.375), ("cpu_time.client.user".into(), 0.125)];
        assert_eq!(recorder.metrics_for(&sample), expected.into());
        assert_eq!(lines(&recorder.finish().unwrap()), ["tcp_ack;memset 6", "(programs) 2"]);
    }

    #[test]
    fn test_that_is_not_judged_keeps_its_largest_size() {
        let mut recorder = Recorder::new(None);
        record(&mut recorder, 8, false, &[(&[TCP_ACK], 80)]);
        record(&mut recorder, 4, false, &[(&[TCP_ACK], 40)]);
        assert_eq!(lines(&recorder.finish().unwrap()), ["tcp_ack 80"]);
    }
}
