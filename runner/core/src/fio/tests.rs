//! Reports and job files, each with what it comes to.

use super::job_file::{JobFile, Surroundings};
use super::*;
use crate::metric::Metrics;
use crate::yaml::SourceText;
use std::sync::Arc;

fn report(global: &str, jobs: &[&str]) -> FioReport {
    let text = format!("note: {{ignore}}\n{{{global} \"jobs\": [{{{}}}]}}\nbye", jobs.join("}, {"));
    json::reports(&text).remove(0).report
}

fn listed(metrics: Metrics) -> String {
    Vec::from_iter(metrics.iter().map(|(metric, value)| format!("{metric}={value}"))).join(" ")
}

fn parse(text: &str) -> Result<JobFile, String> {
    let source = |name: &str, text: &str| {
        Arc::new(SourceText { name: name.into(), folder: "/".into(), text: text.into() })
    };
    let mut include =
        |name: &str, _: &_| Ok(source(name, if name == "loop" { "include loop" } else { "stonewall" }));
    let mut around = Surroundings { include: &mut include, variables: &[("DIR".into(), "/srv".into())] };
    JobFile::parse(&source("a.fio", text), &mut around).map_err(|fault| fault.to_string())
}

#[test]
fn only_a_job_that_verifies_reads_and_writes_in_turn() {
    let milliseconds = |options: &str, read: u32| {
        let job = format!(
            r#""job options": {{{options}}}, "read": {{"io_bytes": 9, "runtime": {read}}}, "write": {{"io_bytes": 9, "runtime": 1000}}"#
        );
        report("", &[&job]).whole().milliseconds()
    };
    assert_eq!(milliseconds(r#""rw": "write", "verify": "md5""#, 1000), 2000);
    assert_eq!(milliseconds(r#""readwrite": "randrw", "verify": "md5""#, 1000), 1000);
    // With `group_reporting`, a reader and a writer are listed as one job, with the options of the last.
    assert_eq!(milliseconds(r#""rw": "write""#, 400), 1000);
    assert_eq!([milliseconds("", 400), milliseconds("", 1000)], [1400, 1000]);
}

#[test]
fn version_2_counts_in_kib_and_microseconds_until_it_has_a_field_for_kib() {
    let job =
        r#""read": {"io_bytes": 4096, "iops": 8, "runtime": 2000, "clat": {"percentile": {"99.00": 1500}}}"#;
    let old = report(r#""fio version": "fio-2.1.11","#, &[job]);
    assert_eq!(listed(old.whole().speed()), "rate=8 throughput=2097152");
    assert_eq!(listed(old.whole().details()), "latency.p99=0.0015 throughput.read=2097152");
    let later =
        report(r#""fio version": "fio-2.21","#, &[&job.replace("\"iops", "\"io_kbytes\": 4, \"iops")]);
    assert_eq!(later.whole().bytes(), 4096);
}

#[test]
fn mixed_part_counts_only_where_it_stands_alone() {
    let part = |way: &str, bytes: u32| format!(r#""{way}": {{"io_bytes": {bytes}, "runtime": 1000}}"#);
    let both = [part("read", 3), part("write", 4), part("mixed", 7)].join(",");
    assert_eq!([&both, &part("mixed", 7)].map(|job| report("", &[job]).whole().bytes()), [7, 7]);
}

#[test]
fn only_direct_io_must_all_cross_the_link_and_free_draws_may_repeat() {
    let distinct = |options: &str| {
        let job = format!(r#""job options": {{{options}}}, "read": {{"io_bytes": 9000, "runtime": 1}}"#);
        report(r#""global options": {"size": "3k", "rw": "randread"},"#, &[&job]).whole().distinct_bytes()[0]
    };
    let options = [r#""direct": "1""#, "", r#""norandommap": """#, r#""random_distribution": "zipf:1.2""#];
    assert_eq!(options.map(distinct), [9000, 3072, 1024, 512]);
}

#[test]
fn each_phase_gets_the_global_sections_before_it_and_a_test_for_each_group() {
    let text = "[global]\nsize=1m ; small\n[fill]\nrw=write\n[a]\ninclude wall\nwait_for=fill\n[a]\nnew_group\n\
                [global]\nbs=8k\n[nap]\nstonewall=1\nioengine=cpuio\n[job]\nwait_for_previous\n[more]\nstonewall=0";
    let phases = parse(text).unwrap().phases().unwrap();
    let tests = Vec::from_iter(phases.iter().map(|it| format!("{:?} {}", it.tests, it.changes_files)));
    assert_eq!(
        tests,
        [
            r#"[Some("fill")] true"#,
            r#"[Some("a"), Some("a 2")] false"#,
            "[None] true",
            r#"[Some("job 2")] false"#
        ]
    );
    assert_eq!(phases[1].text, "[global]\nsize=1m\n[a]\nstonewall\n[a]\nnew_group\n");
    assert!(phases[3].text.starts_with("[global]\nsize=1m\n[global]\nbs=8k\n[job]\n"));
    assert_eq!(parse("[a]\nstonewall\n[b]\nnumjobs=4").unwrap().phases().unwrap(), []);
    let large = format!("[global]\n{}{}", "a=1\n".repeat(10_000), "[w#1]\nstonewall\n".repeat(500));
    assert!(parse(&large).unwrap().phases().unwrap_err().to_string().contains("take over 16M"));
    assert!(parse(&"[a]\n".repeat(5000)).err().unwrap().contains("more than 4096 sections"));
}

#[test]
fn job_that_cannot_be_measured_is_refused_at_its_line() {
    for (text, start, fix) in [
        ("[global]\ndirectory=/data/x\n[a]", "a.fio:2:1: `directory` is outside the mount", "${MOUNT}"),
        (
            "[a]\n\nfilename=one:/dev/sdb",
            "a.fio:3:1: `filename` is outside the mount",
            "a device is no file on NFS",
        ),
        ("[a]\nopendir=${DIR}/x", "a.fio:2:1: `opendir` is outside", "/srv/x"),
        ("[a]\nfilename=../../x", "a.fio:2:1: `filename` is outside", "use `x`"),
        ("[a]\n[b]\nstartdelay=2", "a.fio:3:1: with `startdelay`", "stonewall"),
        ("[a]\nnumjobs=2\nstartdelay=0-8", "a.fio:3:1: with `startdelay`", "stonewall"),
        ("[a]\n[b]\nwait_for=a", "a.fio:3:1: with `wait_for`", "new_group"),
        ("fio --name=a", "a.fio:1:1: this is outside any section", "command line"),
        ("[global]\nsize=1m", "a.fio:1:1: there is no job", "[scan]"),
        ("[a]\ninclude loop", "loop:1:1: the job has more than 100 includes", "itself"),
    ] {
        let error = parse(text).err().unwrap();
        assert!(error.starts_with(start) && error.contains(fix), "{error}");
    }
    for text in [
        "[a]\ndirectory=${MOUNT}\nfilename=/b",
        "[a]\ndirectory=/mnt/0",
        "[a]\nioengine=cpuio\nfilename=/dev/null",
        "[global]\nstartdelay=1\n[a]\n[b]",
    ] {
        assert!(parse(text).is_ok(), "{text}");
    }
}

#[test]
fn command_line_becomes_the_job_file_that_it_stands_for() {
    let line = "sudo /usr/bin/fio --size 4m -direct=1 \\ --minimal --name='my scan' --group_reporting --output=x --name b";
    let converted = command_line::convert(line).unwrap();
    assert_eq!(converted.job_file, "[global]\nsize=4m\ndirect=1\n[my scan]\ngroup_reporting\n[b]\n");
    let variables = command_line::convert("--directory=$MOUNT/$jobname.${A}").unwrap().job_file;
    assert_eq!(variables, "[global]\ndirectory=${MOUNT}/$jobname.${A}\n");
    assert_eq!(converted.dropped, ["--minimal", "--output=x"]);
    assert!(command_line::is_one(line) && !command_line::is_one("fio jobs/read-4k.fio"));
    for line in ["fio --size=1m a.fio", "fio --client=host --name=a", "fio --name='a"] {
        assert!(command_line::convert(line).is_err(), "{line}");
    }
}
