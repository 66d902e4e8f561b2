//! A matrix to start from, which has the options, the delay and the kind of work of two imported mounts.

use kmatrix_core::matrix::{self, Plan, why_dropped};
use kmatrix_core::metric::collector::rpc;
use kmatrix_core::metric::{Family, Metrics};
use kmatrix_core::record::Trial;
use kmatrix_core::role::Role;
use kmatrix_core::text::secrets::hide;
use serde_json::json;

pub const FILE: &str = "starter.yaml";

/// A server answers these from its memory, so the quickest of them shows the link.
const LIGHT_OPERATIONS: [&str; 4] = ["GETATTR", "ACCESS", "LOOKUP", "SEQUENCE"];
/// mountstats gives whole milliseconds in all, so fewer calls than this say little of one.
const FEWEST_CALLS: f64 = 20.0;
/// A kind of work is left out if it makes less than this share of the calls.
const LEAST_SHARE: f64 = 0.1;
/// Workloads, each with the operations that call for it.
const WORKLOADS: [(&str, &[&str]); 4] = [
    ("iozone: { name: reading, sizes: 4M, record: 64K, tests: [read] }", &["READ", "READ_PLUS"]),
    ("iozone: { name: writing, sizes: 4M, record: 64K, tests: [write] }", &["WRITE", "COMMIT"]),
    (
        "applications: { name: listing, tests: [ls-l, find, git-status] }",
        &["GETATTR", "ACCESS", "LOOKUP", "READDIR", "READDIRPLUS", "GETACL"],
    ),
    (
        "applications: { name: small-files, tests: [tar-c, tar-x, rm-r] }",
        &["OPEN", "OPEN_NOATTR", "CLOSE", "CREATE", "SETATTR", "REMOVE", "RENAME", "DELEGRETURN"],
    ),
];

struct RealMount<'a> {
    options: String,
    metrics: &'a Metrics,
}

impl<'a> RealMount<'a> {
    fn of(trial: &'a Trial) -> Option<Self> {
        let words = trial.mount.as_ref()?.options.split(',');
        // The kernel shows these, and a mount does not take them back as they are.
        let is_own =
            |word: &&str| why_dropped(word, true).is_none() && !word.starts_with("caps=") && *word != "ro";
        let options = hide(&Vec::from_iter(words.filter(is_own)).join(","));
        Some(Self { options, metrics: &trial.samples.first()?.metrics })
    }

    fn get(&self, family: &Family, operation: &str) -> f64 {
        self.metrics.get(&family.of(Role::Client, operation)).copied().unwrap_or(0.0)
    }

    /// As `link.delay` takes it.
    fn round_trip(&self) -> Option<String> {
        let known = LIGHT_OPERATIONS.into_iter().filter(|name| self.get(&rpc::CALLS, name) >= FEWEST_CALLS);
        let seconds =
            known.map(|name| self.get(&rpc::ROUND_TRIP, name)).filter(|it| *it > 0.0).reduce(f64::min)?;
        Some(if seconds < 0.005 {
            format!("{:.0}0us", (seconds * 1e5).max(1.0))
        } else {
            format!("{:.0}ms", seconds * 1e3)
        })
    }

    fn does(&self, operations: &[&str]) -> bool {
        let calls: f64 = operations.iter().map(|name| self.get(&rpc::CALLS, name)).sum();
        calls >= LEAST_SHARE * self.get(&rpc::CALLS, "calls")
    }
}

/// Of the compared pair of mounts that has the most calls. `None` if there is none, or kmatrix cannot mount it so.
pub fn matrix<S>(plan: &Plan<S>, trials: &[Trial]) -> Option<String> {
    let mut mounts = Vec::from_iter(plan.cells.iter().map(|_| None));
    trials
        .iter()
        .filter(|trial| trial.round == 1)
        .for_each(|trial| mounts[trial.cell] = RealMount::of(trial));
    let pairs = plan
        .pairs()
        .filter_map(|(pair, baseline)| Some([mounts[baseline].as_ref()?, mounts[pair.cell].as_ref()?]));
    let calls = |pair: &[&RealMount; 2]| pair[1].get(&rpc::CALLS, "calls");
    let both @ [before, after] = pairs.max_by(|a, b| calls(a).total_cmp(&calls(b)))?;

    let mut text = String::from(
        "# Made from two mounts' mountstats. Put the kernels of before and after under `matrix`, and run it.\nname: starter\n",
    );
    let mut axes = String::from("matrix:\n  kernel: [debian-6.1, debian-6.12]\n");
    if before.options == after.options {
        text += &format!("mount:\n  options: {}\n", json!(after.options));
    } else {
        axes +=
            &format!("  mount.options:\n    - {}\n    - {}\n", json!(before.options), json!(after.options));
        axes += "compare: [kernel, mount.options]\n";
    }
    if let Some(delay) = after.round_trip() {
        let earlier =
            before.round_trip().filter(|it| *it != delay).map(|it| format!(" Before, it was {it}."));
        text +=
            &format!("# The quickest round trip that the mount has now.{}\n", earlier.unwrap_or_default());
        text += &format!("link:\n  delay: {delay}\n");
    }
    let done = WORKLOADS.iter().filter(|(_, operations)| both.iter().any(|mount| mount.does(operations)));
    let workloads = String::from_iter(done.map(|(workload, _)| format!("  - {workload}\n")));
    text += &format!(
        "workloads:\n{}{axes}until: answers\n",
        if workloads.is_empty() { "  - applications\n" } else { &workloads }
    );
    matrix::from_text(&text).is_ok().then_some(text)
}
