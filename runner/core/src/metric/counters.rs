//! Named totals that only grow, such as a node's calls or its bytes on the wire.

use std::collections::BTreeMap;

/// Each total is under a name that its collector chose. One that the node did not give is absent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Counters {
    totals: BTreeMap<String, u64>,
    /// Readings such as the number of open connections, of which only the later one matters.
    levels: BTreeMap<String, u64>,
}

/// The whole numbers at the start of a line of `/proc`.
pub fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map_while(|field| field.parse().ok()).collect()
}

fn add_to(map: &mut BTreeMap<String, u64>, name: String, count: u64) {
    let total = map.entry(name).or_default();
    *total = total.saturating_add(count);
}

impl Counters {
    pub fn add(&mut self, name: impl Into<String>, count: u64) {
        add_to(&mut self.totals, name.into(), count);
    }

    pub fn add_level(&mut self, name: impl Into<String>, level: u64) {
        add_to(&mut self.levels, name.into(), level);
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.totals.get(name).or(self.levels.get(name)).copied()
    }

    /// Those whose names start with `prefix`, by the rest of their names.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, u64)> {
        let all = self.totals.iter().chain(&self.levels);
        all.filter_map(move |(name, count)| Some((name.strip_prefix(prefix)?, *count)))
    }

    /// What was counted since `before`.
    pub fn since(mut self, before: &Self) -> Self {
        for (name, count) in &mut self.totals {
            *count = count.saturating_sub(before.get(name).unwrap_or(0));
        }
        self
    }

    pub fn sum<'a>(each: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for counters in each {
            counters.totals.iter().for_each(|(name, count)| sum.add(name, *count));
            counters.levels.iter().for_each(|(name, level)| sum.add_level(name, *level));
        }
        sum
    }
}

#[cfg(test)]
impl<const N: usize> From<[(&str, u64); N]> for Counters {
    fn from(totals: [(&str, u64); N]) -> Self {
        Self { totals: totals.map(|(name, count)| (name.to_owned(), count)).into(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_are_subtracted_and_levels_are_not() {
        let reading = |calls, open| {
            let mut counters = Counters::from([("calls", calls)]);
            counters.add_level("open", open);
            counters
        };
        let during = reading(10, 2).since(&reading(4, 2));
        assert_eq!(["calls", "open", "absent"].map(|name| during.get(name)), [Some(6), Some(2), None]);
    }
}
