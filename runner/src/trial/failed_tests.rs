//! The tests that have failed in one boot, and the steps that are left out because of them.

use kmatrix_core::schedule::{Case, Step};

/// Each by its workload's place, and its case.
#[derive(Default)]
pub struct FailedTests(Vec<(usize, Case)>);

impl FailedTests {
    /// Gives the step that the failure is stored under, unless it has one. A warm-up has a size of its own and no turn,
    /// so the first sample of its test stands for it.
    pub fn add<'s, 'a>(&mut self, step: &'s Step<'a>, all: &'s [Step<'a>]) -> Option<&'s Step<'a>> {
        let stands_for_it = |other: &&Step| {
            step.is_warm_up()
                && !other.is_warm_up()
                && (other.workload_index, other.case.test) == (step.workload_index, step.case.test)
        };
        let step = all.iter().find(stands_for_it).unwrap_or(step);
        let is_new = !self.has(step);
        self.0.push((step.workload_index, step.case));
        is_new.then_some(step)
    }

    pub fn has(&self, step: &Step) -> bool {
        self.0.contains(&(step.workload_index, step.case))
    }

    /// The failed test that leaves this step without a figure. On a mount that is kept, each test finds the caches as the
    /// earlier ones left them, so its figure could not be compared with that of a cell in which none failed.
    pub fn spoiling(&self, step: &Step) -> Option<&'static str> {
        let earlier =
            self.0.iter().find(|(workload, _)| *workload == step.workload_index && !step.workload.remount);
        earlier.map(|(_, case)| case.test)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The later steps that are still taken, and the one that the failure of the first step is stored under.
    fn after_first_fails(remount: bool) -> (String, Vec<String>) {
        let plan = kmatrix_core::matrix::from_text(&format!(
            "client.kernel: debian-6.1\nserver.kernel: debian-6.1\nrepeats: 2\nworkloads:\n\
             - iozone: {{sizes: 1M, tests: [write, read], remount: {remount}}}\n- command: {{run: ls, remount: false}}"
        ))
        .unwrap();
        let steps = kmatrix_core::schedule::steps(&plan, &plan.cells[0].settings, &|_, _| true);
        let mut failed = FailedTests::default();
        let stored = failed.add(&steps[1], &steps).unwrap();
        assert!(steps[1].is_warm_up() && stored.turn == Some(1) && failed.add(&steps[0], &steps).is_none());
        let taken = steps
            .iter()
            .filter(|step| step.turn == Some(2) && !failed.has(step) && failed.spoiling(step).is_none());
        (stored.to_string(), taken.map(|step| step.case.test.to_owned()).collect())
    }

    #[test]
    fn failed_test_is_not_repeated_and_the_others_go_on_unless_they_share_its_mount() {
        assert_eq!(after_first_fails(true), ("\"write\" of 1M".into(), vec!["read".into(), "run".into()]));
        assert_eq!(after_first_fails(false).1, ["run"]);
    }
}
