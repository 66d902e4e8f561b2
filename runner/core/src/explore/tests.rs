use super::*;
use crate::error::Result;
use crate::listing::Listing;
use crate::matrix::Plan;
use crate::record::exploring::{Exploring, ExploringEntry, ExploringResult, KeptPrograms};
use crate::units::Span;
use crate::workload::suspect::{Divergence, Suspect};
use kmatrix_protocol::Verb;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Changes what the new kernel's cell shows. It is also given the number of the run.
type Quirk = fn(&Listing, &mut Observation, u64);

/// Cell 0 has the old kernel and cell 1 the new one. Each run takes a second.
struct FakeLab {
    quirk: Quirk,
    /// What the server's own file system gives for every step. Where the two servers differ, a slash is between them.
    local: &'static str,
    runs: u64,
    entries: Vec<ExploringEntry>,
}

fn plain(listing: &Listing, result: &str) -> Observation {
    let mut seen = Observation {
        results: vec![result.to_owned(); listing.calls.len()],
        metrics: [("rpc.client.GETATTR".into(), 2.0), ("rpc.client.READ".into(), 2.0)].into(),
        functions: listing.calls.iter().map(|call| format!("nfs_{}", call.verb.form().name)).collect(),
        ..Observation::default()
    };
    place_of(listing, Verb::Removexattr).into_iter().for_each(|_| add_calls(&mut seen, "REMOVEXATTR", 1.0));
    seen
}

impl Lab for FakeLab {
    fn observe(&mut self, cells: &[usize], all: &[Listing], _: Scrutiny) -> Result<Vec<Vec<Observation>>> {
        let mut observe = |cell: usize, listing: &Listing| {
            let mut seen = plain(listing, "0");
            self.runs += 1;
            if cell == 1 {
                (self.quirk)(listing, &mut seen, self.runs);
            }
            seen
        };
        Ok(cells.iter().map(|cell| all.iter().map(|listing| observe(*cell, listing)).collect()).collect())
    }

    fn observe_locally(&mut self, cell: usize, listing: &Listing) -> Result<Observation> {
        Ok(plain(listing, self.local.split('/').cycle().nth(cell).unwrap()))
    }

    fn time_spent(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.runs))
    }

    fn keep(&mut self, entry: &ExploringEntry) -> Result<()> {
        self.entries.push(entry.clone());
        Ok(())
    }

    fn suspects(&self) -> Vec<Suspect> {
        self.entries.iter().filter_map(|entry| entry.suspect.clone()).collect()
    }
}

fn plan() -> Plan {
    crate::matrix::tests::plan("matrix: {client.kernel: [debian-6.1, debian-6.12]}\nclock: simulated")
}

fn search(
    quirk: Quirk,
    local: &'static str,
    asked: &Exploring,
    past: &[ExploringEntry],
) -> Vec<ExploringEntry> {
    let mut lab = FakeLab { quirk, local, runs: 0, entries: past.to_vec() };
    ProgramSearch::new(&mut lab, (0, &CellGroup::all(&plan())[0]), (asked, past), asked.budget.0)
        .run()
        .unwrap();
    lab.entries
}

fn asked(seconds: u64) -> Exploring {
    Exploring { budget: Span::seconds(seconds), ..Exploring::with_seed(1) }
}

/// With each suspect's name and verbs.
fn explore(quirk: Quirk, local: &'static str) -> (Vec<String>, ExploringResult) {
    let (mut plan, entries) = (plan(), search(quirk, local, &asked(3000), &[]));
    let explored = conclude(&mut plan, &asked(3000), &entries, &BTreeMap::new(), 1);
    let verbs =
        |listing: Listing| Vec::from_iter(listing.calls.iter().map(|call| call.verb.form().name)).join(" ");
    assert_eq!(plan.cells[1].settings.workloads.len(), 1 + plan.suspects.len());
    (
        plan.suspects.iter().map(|(name, it)| format!("{name}: {}", verbs(it.program.listing()))).collect(),
        explored,
    )
}

fn place_of(listing: &Listing, verb: Verb) -> Option<usize> {
    listing.calls.iter().position(|call| call.verb == verb)
}

fn add_calls(seen: &mut Observation, operation: &str, calls: f64) {
    *seen.metrics.entry(format!("rpc.client.{operation}").as_str().into()).or_default() += calls;
}

fn stat_after_a_write_calls_again(listing: &Listing, seen: &mut Observation, _: u64) {
    let later = &listing.calls[place_of(listing, Verb::Write).unwrap_or(listing.calls.len())..];
    add_calls(seen, "GETATTR", f64::from(u8::from(later.iter().any(|call| call.verb == Verb::Stat))));
}

#[test]
fn cause_that_shows_in_many_programs_is_shrunk_and_told_once() {
    assert_eq!(explore(stat_after_a_write_calls_again, "0").0, ["stat-getattr: write stat"]);
}

#[test]
fn call_that_every_mount_makes_once_is_no_suspect_and_hides_none() {
    let both: Quirk = |listing, seen, run| {
        add_calls(seen, "GETATTR", 1.0);
        stat_after_a_write_calls_again(listing, seen, run);
    };
    assert_eq!(explore(both, "0").0, ["stat-getattr: write stat"]);
}

#[test]
fn cost_that_only_moves_or_comes_by_chance_is_no_suspect() {
    let moved: Quirk = |_, seen, _| {
        [("READ", -2.0), ("READ_PLUS", 1.0), ("ACCESS", 1.0), ("DELEGRETURN", 3.0)]
            .into_iter()
            .for_each(|(name, calls)| add_calls(seen, name, calls))
    };
    let chance: Quirk = |_, seen, run| add_calls(seen, "GETATTR", if run % 14 == 0 { 5.0 } else { 0.0 });
    for quirk in [moved, chance] {
        let (suspects, explored) = explore(quirk, "0");
        assert!(suspects.is_empty() && explored.gains.is_empty() && explored.programs > 1000, "{suspects:?}");
    }
}

#[test]
fn call_that_fails_is_a_suspect_only_where_the_servers_own_file_system_takes_it() {
    let fails: Quirk = |listing, seen, _| {
        place_of(listing, Verb::Fsync).into_iter().for_each(|at| seen.results[at] = "EIO".into())
    };
    assert_eq!(explore(fails, "0").0, ["fsync-eio: fsync"]);
    assert!(explore(fails, "EIO").0.is_empty());
}

#[test]
fn other_data_is_neither_a_suspect_nor_a_gain_where_the_file_system_beneath_has_changed_too() {
    let other: Quirk = |listing, seen, _| {
        place_of(listing, Verb::Stat).into_iter().for_each(|at| seen.results[at] = "1".into())
    };
    assert_eq!(explore(other, "0").0, ["stat-data: stat"]);
    let (suspects, explored) = explore(other, "0/1");
    assert!(suspects.is_empty() && explored.gains.is_empty(), "{suspects:?}");
}

#[test]
fn crash_is_a_suspect_and_fewer_calls_are_a_gain() {
    let (suspects, explored) = explore(
        |listing, seen, _| {
            seen.ending = place_of(listing, Verb::Rename).map(|_| "BUG in nfs_rename".into());
            add_calls(seen, "READ", place_of(listing, Verb::Flock).map_or(0.0, |_| -1.0));
        },
        "0",
    );
    let gains = Vec::from_iter(explored.gains.iter().map(|it| (it.verb.0.as_str(), it.figures)));
    assert_eq!(
        (suspects, gains),
        (vec!["rename-kernel: rename".to_owned()], vec![("flock", Some([3.0, 4.0]))])
    );
}

#[test]
fn resumed_search_uses_only_the_rest_of_its_budget_and_follows_no_known_cause_again() {
    let first = search(stat_after_a_write_calls_again, "0", &asked(1000), &[]);
    let whole = search(stat_after_a_write_calls_again, "0", &asked(1500), &first);
    let [before, after] = [&first, &whole].map(|entries| entries.last().unwrap());
    // The empty program comes first, and a whole batch last. Each takes a second in each cell.
    assert_eq!(after.seconds - before.seconds, 2.0 * (1 + after.programs - before.programs) as f64);
    assert!((1500.0..1548.0).contains(&after.seconds), "{}", after.seconds);
    assert_eq!(whole.iter().filter(|entry| entry.suspect.is_some()).count(), 1);
}

#[test]
fn changed_function_is_reached_not_reached_or_has_no_code_of_its_own() {
    let names = |names: &[&str]| BTreeSet::from_iter(names.iter().map(|name| name.to_string()));
    let asked = Exploring { changed: names(&["nfs_write", "nfs_swap", "inlined"]), ..asked(200) };
    let functions = names(&["nfs_write", "nfs_swap"]).into_iter().map(|name| (name, "NFS client".to_owned()));
    let explored =
        conclude(&mut plan(), &asked, &search(|_, _, _| {}, "0", &asked, &[]), &functions.collect(), 1);
    assert_eq!([explored.not_reached, explored.unnamed], [names(&["nfs_swap"]), names(&["inlined"])]);
    assert_eq!(explored.reached["NFS client"], [1, 2]);
}

#[test]
fn kept_suspect_runs_on_a_night_that_does_not_find_it_and_once_on_one_that_does() {
    let (mut first, mut kept) = (plan(), KeptPrograms::default());
    let entries = search(stat_after_a_write_calls_again, "0", &asked(1000), &[]);
    conclude(&mut first, &asked(1000), &entries, &BTreeMap::new(), 1);
    kept.learn(&entries, first.suspects.iter());
    assert!(kept.corpus.len() > 10);
    for tonights in [&[][..], &entries] {
        let mut later = plan();
        conclude(&mut later, &Exploring { kept: kept.clone(), ..asked(0) }, tonights, &BTreeMap::new(), 1);
        assert_eq!(Vec::from_iter(later.suspects.keys()), ["stat-getattr"]);
    }
}

#[test]
fn diff_changes_the_functions_whose_bodies_it_touches() {
    let diff = "Subject: fix\n\n\tnot_code();\n---\n--- a/fs/nfs/a.c\n+++ b/fs/nfs/a.c\n\
        @@ -1,3 +1,3 @@ static int first(struct inode *inode,\n \tint x;\n\n-\tx = 1;\n+\tx = 2;\n\
        @@ -9,3 +9,9 @@ void untouched(void)\n \treturn;\n }\n+/*\n+ * Words.\n+ */\n+static struct page *\n+added(void)\n+{\n+\tgo();\n+}\n\
        -void removed(void)\n-{\n-\tgo();\n-}\n+int declared(void);\n+EXPORT_SYMBOL(added);\n\
        @@ -30,3 +30,3 @@ const struct ops table = {\n+\t.open = added,\n\
        diff --git a/b.rst b/b.rst\n--- a/b.rst\n+++ b/b.rst\n@@ -1 +1 @@ prose(here)\n+\tmore\n-- \n2.47\n";
    assert_eq!(Vec::from_iter(changed_functions(diff)), ["added", "first"]);
}

#[test]
fn two_runs_compare_a_suspect_only_if_it_is_the_same_program() {
    use crate::analysis::{Summary, pairs_across};
    use crate::record::{Sample, Trial};
    let mut first = plan();
    let entries = search(stat_after_a_write_calls_again, "0", &asked(1000), &[]);
    conclude(&mut first, &asked(1000), &entries, &BTreeMap::new(), 1);
    let mut other = first.clone();
    other.suspects.values_mut().for_each(|suspect| suspect.program.steps.push("fsync a".into()));
    let metrics = [("throughput".into(), 1.0)].into();
    let samples =
        vec![Sample { workload: "stat-getattr".into(), test: "steps".into(), metrics, ..Sample::default() }];
    let mut summary = Summary::empty(2, &[]);
    summary.add(Trial { round: 1, samples, ..Trial::default() });
    let shared = |later| pairs_across((&first, &summary), (later, &summary))[0].shared_tests().len();
    assert_eq!([shared(&first), shared(&other)], [1, 0]);
}

#[test]
fn time_of_searches_that_took_turns_is_added_up() {
    let entries = [0, 1].map(|search| ExploringEntry { search, seconds: 120.0, ..ExploringEntry::default() });
    let seconds = |turns| conclude(&mut plan(), &asked(240), &entries, &BTreeMap::new(), turns).seconds;
    assert_eq!([seconds(1), seconds(2)], [120.0, 240.0]);
}

#[test]
fn known_cause_is_followed_again_where_it_is_far_worse_and_that_program_is_told() {
    let worse_after_a_lock: Quirk = |listing, seen, _| {
        let calls = if place_of(listing, Verb::Flock).is_some() { 100.0 } else { 1.0 };
        add_calls(seen, "GETATTR", place_of(listing, Verb::Stat).map_or(0.0, |_| calls));
    };
    let entries = search(worse_after_a_lock, "0", &asked(1000), &[]);
    let figures = Vec::from_iter(entries.iter().flat_map(|entry| entry.suspect.as_ref()?.figures));
    assert_eq!(figures, [[4.0, 5.0], [4.0, 104.0]]);
}

fn first_programs(seed: u64, count: usize) -> Vec<Listing> {
    let mut generator = Generator::new(seed, &[]);
    (0..count).map(|_| generator.next(&[])).collect()
}

#[test]
fn each_way_to_list_a_large_folder_comes_early_and_alone_and_later_ones_are_rare() {
    for seed in 0..3 {
        let large = first_programs(seed, 240)
            .into_iter()
            .enumerate()
            .filter(|(_, it)| it.to_string().contains("files=1200"));
        let (early, late): (Vec<_>, Vec<_>) = large.partition(|(number, _)| *number < 60);
        let ways = BTreeSet::from_iter(
            early.iter().map(|(_, it)| it.lines()[1..].join("; ").replace(" => any", "")),
        );
        let expected = ["NOTHING", "STAT", "STAT AFTER_LISTING", "UNLINK"];
        assert_eq!(Vec::from_iter(ways), expected.map(|way| format!("list d {way}")));
        assert!(early.len() == 4 && late.len() <= 1, "{late:?}");
    }
}

#[test]
fn few_hundred_programs_write_through_each_flag_of_open_and_seldom_name_what_is_missing() {
    let mut firsts = Vec::new();
    for seed in 0..3 {
        let (programs, mut flags) = (first_programs(seed, 600), BTreeSet::new());
        for pair in programs[..300].iter().flat_map(|it| it.calls.windows(2)) {
            if [pair[0].verb, pair[1].verb] == [Verb::Open, Verb::Write]
                && pair[0].paths().eq(pair[1].paths())
            {
                flags.extend(
                    ["O_APPEND", "O_DIRECT", "O_SYNC", "O_DSYNC"]
                        .into_iter()
                        .filter(|it| pair[0].has_flag(it)),
                );
            }
        }
        assert_eq!(flags.len(), 4, "{flags:?}");
        firsts.extend(programs.iter().map(|it| it.calls[0].clone()).filter(|it| it.verb.takes_descriptor()));
    }
    let missing = firsts.iter().filter(|call| call.paths().next() == Some("new")).count();
    assert!(missing * 12 < firsts.len(), "{missing} of {}", firsts.len());
}

#[test]
fn call_that_a_server_has_begun_to_offer_is_no_suspect_though_the_result_is_the_same() {
    let asks_the_server: Quirk = |listing, seen, _| {
        place_of(listing, Verb::Listxattr).into_iter().for_each(|_| add_calls(seen, "LISTXATTRS", 1.0));
    };
    let suspects = ["client", "server"].map(|side| {
        let plan =
            crate::matrix::tests::plan(&format!("matrix: {{{side}.kernel: [debian-6.1, debian-6.12]}}"));
        let mut lab = FakeLab { quirk: asks_the_server, local: "0", runs: 0, entries: Vec::new() };
        let (group, asked) = (&CellGroup::all(&plan)[0], asked(400));
        ProgramSearch::new(&mut lab, (0, group), (&asked, &[]), asked.budget.0).run().unwrap();
        lab.suspects().len()
    });
    assert_eq!(suspects, [1, 0]);
}

#[test]
fn slow_program_is_not_run_again_for_a_gain_or_for_a_loss_beyond_chance() {
    let on_a_large_folder = |quirk: Quirk| {
        let entries = search(quirk, "0", &asked(200), &[]);
        entries.last().map(|last| last.runs - 2 * (1 + last.programs))
    };
    fn add(listing: &Listing, seen: &mut Observation, calls: f64) {
        add_calls(seen, "READ", if generate::is_slow(listing) { calls } else { 0.0 });
    }
    assert_eq!(on_a_large_folder(|listing, seen, _| add(listing, seen, -2.0)), Some(0));
    // One try with a small folder, which does not show it.
    assert_eq!(on_a_large_folder(|listing, seen, _| add(listing, seen, 500.0)), Some(2));
}

#[test]
fn program_that_is_worse_from_either_side_is_one_suspect() {
    let mut entries = search(stat_after_a_write_calls_again, "0", &asked(300), &[]);
    let mut as_the_server = entries.iter().find(|entry| entry.suspect.is_some()).unwrap().clone();
    as_the_server.suspect.iter_mut().for_each(|it| it.side = crate::role::Role::Server);
    entries.push(as_the_server);
    let mut plan = plan();
    conclude(&mut plan, &asked(300), &entries, &BTreeMap::new(), 1);
    assert_eq!(Vec::from_iter(plan.suspects.keys()), ["stat-getattr"]);
}

#[test]
fn client_that_no_longer_uses_a_feature_has_no_gain() {
    let does_without: Quirk = |_, seen, _| {
        seen.metrics.remove(&"rpc.client.REMOVEXATTR".into());
    };
    assert!(explore(does_without, "0").1.gains.is_empty());
}

#[test]
fn few_hundred_programs_list_each_small_size_and_write_after_each_disturbance_by_another_client() {
    for seed in 0..3 {
        let (programs, mut disturbances) = (first_programs(seed, 700), BTreeSet::new());
        for pair in programs.iter().flat_map(|it| it.calls.windows(2)) {
            let is_foreign = pair[0].caller.is_second_client && !pair[1].caller.is_second_client;
            let is_on_one_file = pair[0].paths().next() == pair[1].paths().next();
            disturbances.extend(
                (is_foreign && is_on_one_file && pair[1].verb == Verb::Write).then_some(pair[0].verb),
            );
        }
        assert!(
            [Verb::Unlink, Verb::Truncate, Verb::Write].iter().all(|it| disturbances.contains(it)),
            "{disturbances:?}"
        );
        let listed = programs.iter().filter(|it| place_of(it, Verb::List).is_some());
        let sizes = BTreeSet::from_iter(listed.flat_map(|it| &it.given).flat_map(|it| it.files));
        assert!([0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33].iter().all(|it| sizes.contains(it)), "{sizes:?}");
    }
}

#[test]
fn call_that_any_child_makes_is_one_suspect() {
    let of_children: Quirk =
        |listing, seen, _| add_calls(seen, "ACCESS", f64::from(u8::from(listing.has_child())));
    let entries = search(of_children, "0", &asked(1000), &[]);
    let mut with_another_call =
        Vec::from_iter(entries.iter().filter(|entry| entry.suspect.is_some()).cloned());
    assert_eq!(with_another_call.len(), 1);
    with_another_call
        .iter_mut()
        .flat_map(|it| &mut it.suspect)
        .for_each(|it| it.verb.1 = kmatrix_protocol::VerbFamily::Waiting);
    let mut plan = plan();
    conclude(&mut plan, &asked(1000), &[entries, with_another_call].concat(), &BTreeMap::new(), 1);
    assert_eq!(plan.suspects.len(), 1);
}

#[test]
fn program_that_is_reached_in_two_ways_is_one_suspect() {
    let first = search(stat_after_a_write_calls_again, "0", &asked(1000), &[]);
    let mut second = first.clone();
    for suspect in second.iter_mut().flat_map(|it| &mut it.suspect) {
        suspect.divergence = Divergence::Data;
    }
    let mut plan = plan();
    conclude(&mut plan, &asked(1000), &[first, second].concat(), &BTreeMap::new(), 1);
    assert_eq!(plan.suspects.len(), 1);
}

#[test]
fn refusal_that_is_gone_is_a_suspect_and_a_feature_that_has_come_is_not() {
    let both = |before: &str, after: &str| {
        let listing: Listing = "open a O_RDWR|O_CREAT|O_EXCL".parse().unwrap();
        plain(&listing, after).worse_than(&plain(&listing, before), &listing).map(|it| it.divergence)
    };
    assert_eq!(
        [both("EEXIST", "0"), both("EEXIST", "EIO")],
        [Divergence::Data, Divergence::Fails("EIO".into())].map(Some)
    );
    assert_eq!(
        [both("EOPNOTSUPP", "0"), both("EOPNOTSUPP", "ENODATA"), both("EPERM", "EOPNOTSUPP")],
        [None, None, None]
    );
    assert_eq!([both("ENOENT", "E2BIG"), both("EACCES", "EEXIST")], [None, None]);
    assert_eq!(both("0", "E2BIG"), Some(Divergence::Fails("E2BIG".into())));
}

#[test]
fn batch_needs_few_mounts_and_the_batches_come_to_every_option() {
    let (mut generator, mut options) = (Generator::new(1, &["soft".into()]), BTreeSet::new());
    let corpus = ["mount sync; fsync a".parse().unwrap()];
    for number in 0..28 {
        let batch = generator.batch(&corpus, false);
        let mounts = batch.chunk_by(|a, b| {
            a.mount_options == b.mount_options && a.has_second_client() == b.has_second_client()
        });
        assert!(mounts.count() <= 3 + usize::from(number % 4 == 3), "{batch:?}");
        options.extend(batch.into_iter().flat_map(|it| it.mount_options));
    }
    assert!(options.len() == 14 && !options.contains("soft"), "{options:?}");
}

#[test]
fn few_hundred_programs_read_a_file_after_each_change_to_its_data_and_after_another_clients() {
    for seed in 0..3 {
        let (programs, mut changes) = (first_programs(seed, 500), BTreeSet::new());
        for listing in &programs {
            let Some(read) = listing.calls.iter().rposition(|call| call.verb == Verb::Read) else { continue };
            let earlier = listing.calls[..read].iter().filter(|call| call.changes_files());
            let of_its_file =
                earlier.filter(|call| call.paths().last() == listing.calls[read].paths().last());
            let promised = of_its_file.filter(|_| listing.is_coherent_at(read));
            changes.extend(promised.map(|call| (call.verb, call.caller.is_second_client)));
        }
        let own = [Verb::Write, Verb::MapWrite, Verb::Fallocate, Verb::Copy, Verb::Clone, Verb::Truncate];
        assert!(own.iter().all(|verb| changes.contains(&(*verb, false))), "{changes:?}");
        assert!(changes.iter().filter(|(_, is_foreign)| *is_foreign).count() >= 4, "{changes:?}");
    }
}

#[test]
fn few_hundred_programs_use_each_link_and_names_that_another_client_has_removed() {
    for seed in 0..3 {
        let programs = first_programs(seed, 500);
        let links = programs.iter().flat_map(|it| &it.given).filter(|it| it.link.is_some());
        assert_eq!(BTreeSet::from_iter(links.map(|it| it.name.as_str())), ["also-a", "to-a", "to-d"].into());
        let after_removal = programs.iter().flat_map(|it| it.calls.windows(3)).filter(|steps| {
            (steps[0].verb, steps[1].verb, steps[1].caller.is_second_client)
                == (Verb::Stat, Verb::Unlink, true)
                && steps.iter().all(|step| step.paths().next() == steps[0].paths().next())
        });
        let verbs = BTreeSet::from_iter(after_removal.map(|steps| steps[2].verb));
        assert!(verbs.len() >= 16, "{verbs:?}");
    }
}

#[test]
fn link_is_shrunk_to_its_target_unless_the_difference_needs_it() {
    let shrunk = |needs_link: bool| {
        let listing = "given file a; given symlink s to=a; chmod s 0600".parse().unwrap();
        let shows = |it: &Listing| Ok(Some(it.given.len() > usize::from(needs_link)));
        shrink::shrink(listing, shows).unwrap().to_string()
    };
    assert_eq!(
        [shrunk(false), shrunk(true)],
        ["given file a; chmod a 0600", "given file a; given symlink s to=a; chmod s 0600"]
    );
}

#[test]
fn with_both_sides_compared_a_program_runs_in_two_cells_unless_it_differs_and_a_mixed_cells_loss_is_found() {
    let plan = crate::matrix::tests::plan(
        "matrix: {client.kernel: [debian-6.1, debian-6.12], server.kernel: [debian-6.1, debian-6.12]}",
    );
    let (group, asked) = (&CellGroup::all(&plan)[0], asked(3000));
    assert_eq!(group.diagonals(), Some([[0, 3], [1, 2]]));
    let mut lab = FakeLab { quirk: stat_after_a_write_calls_again, local: "0", runs: 0, entries: Vec::new() };
    ProgramSearch::new(&mut lab, (0, group), (&asked, &[]), asked.budget.0).run().unwrap();
    let (last, loss) = (lab.entries.last().unwrap(), lab.suspects().into_iter().find(|it| !it.is_gain));
    assert_eq!(loss.unwrap().side, crate::role::Role::Server);
    assert!(last.runs < last.programs * 5 / 2, "{} runs of {} programs", last.runs, last.programs);
}

#[test]
fn program_that_clones_gets_xfs_where_that_is_offered_and_loses_it_if_it_does_not_need_it() {
    let on_xfs = |has_xfs| {
        let mut generator = Generator::new(1, &[]);
        let all = (0..20).flat_map(|_| generator.batch(&[], has_xfs));
        BTreeSet::from_iter(all.filter(|it| place_of(it, Verb::Clone).is_some()).map(|it| it.is_on_xfs))
    };
    assert_eq!([on_xfs(true), on_xfs(false)], [[true].into(), [false].into()]);
    let shrunk = |needs_xfs: bool| {
        let listing = "export xfs; clone a b; fsync a".parse().unwrap();
        let shows = |it: &Listing| Ok(Some(place_of(it, Verb::Clone).is_some() && it.is_on_xfs >= needs_xfs));
        shrink::shrink(listing, shows).unwrap().to_string()
    };
    assert_eq!([shrunk(true), shrunk(false)], ["export xfs; clone a b", "clone a b"]);
}
