//! `kmatrix import`, from the files to the verdict. The readers have their own tests.

use crate::sandbox::Sandbox;

fn with_runs(sides: &[(&str, &[u32])]) -> Sandbox {
    let sandbox = Sandbox::without_guests("");
    for (side, speeds) in sides {
        for (run, speed) in speeds.iter().enumerate() {
            let table = format!("kB reclen write rewrite\n64 4 {speed} {}\n", 500 + run);
            sandbox.write(&format!("{side}/{run}.txt"), table);
        }
    }
    sandbox
}

#[test]
fn several_files_for_each_side_get_a_verdict_that_is_marked_as_unpaired() {
    let sandbox = with_runs(&[("old", &[1000, 1020, 990]), ("new", &[500, 510, 495, 505])]);
    let by_flags = "--before old/0.txt old/1.txt old/2.txt --after new/0.txt new/1.txt new/2.txt new/3.txt";
    let as_cells = by_flags.replace("--before", "").replace("--after", "");
    sandbox
        .kmatrix(&format!("import {as_cells} --out cells"))
        .exits(0)
        .says("--before and --after give a verdict");
    for (files, out) in [("old new", "by-folders"), (by_flags, "by-flags")] {
        sandbox
            .kmatrix(&format!("import {files} --out {out}"))
            .exits(0)
            .says("The imported runs are unpaired");
        let json = sandbox.kmatrix(&format!("compare {out} --json")).exits(1).json();
        let [write, rewrite] = [0, 1].map(|row| &json["answers"][row]);
        assert_eq!(
            (&json["paired"], &write["verdict"], &rewrite["verdict"]),
            (&false.into(), &"regression".into(), &"same".into())
        );
        let [change, low, high] =
            [&write["change"], &write["interval"][0], &write["interval"][1]].map(|it| it.as_f64().unwrap());
        assert!(
            (change + 0.499).abs() < 0.001 && -0.53 < low && low < change && change < high && high < -0.47,
            "{write}"
        );
    }
}

#[test]
fn two_files_for_a_side_are_too_few_for_a_verdict() {
    let sandbox = with_runs(&[("old", &[1000, 1020, 990]), ("new", &[500, 510])]);
    sandbox.kmatrix("import old new --out run").exits(0).says("2 undecided").says("at least 3 runs of each");
}

#[test]
fn failed_job_and_unused_lines_are_told_and_kept_and_the_import_succeeds() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write("a.json", "{\"jobs\": [{\"jobname\": \"fill\", \"error\": 5}]}\nsum: 7 MB/s\n");
    let warning = "warning: a.json, line 2: `sum: 7 MB/s` looks like data, and is not used";
    sandbox
        .kmatrix("import a.json --out run")
        .exits(0)
        .says(warning)
        .says("`fill` failed: Input/output error (5)");
    sandbox.kmatrix("report run --format text").exits(0).says("looks like data");
    assert_eq!(sandbox.export().rows("valid=false").len(), 1);
}

#[test]
fn name_that_xml_cannot_hold_does_not_break_junit() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write("a.txt", "a\u{ffff}\u{fffe}\u{1}b\nkB reclen write\n64 4 9\n");
    sandbox.kmatrix("import a.txt --out run").exits(0);
    let xml = sandbox.kmatrix("report run --format junit").exits(0).says("1 a\u{fffd}\u{fffd}").stdout;
    assert!(!xml.contains(['\u{ffff}', '\u{fffe}', '\u{1}']));
}

/// Each answer of an import, as its test and its change in per cent.
fn answers(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let _ = std::fs::remove_dir_all(sandbox.path("run"));
    sandbox.kmatrix(&format!("import {arguments} --out run")).exits(0);
    let json = sandbox.kmatrix("compare run --json").json();
    let in_words = |it: &serde_json::Value| {
        format!("{} {:+.0}", it["test"].as_str().unwrap(), 100.0 * it["change"].as_f64().unwrap())
    };
    let mut all = Vec::from_iter(json["answers"].as_array().unwrap().iter().map(in_words));
    all.sort();
    all
}

#[test]
fn file_counts_once_and_on_one_side() {
    let sandbox = with_runs(&[("old", &[1000]), ("new", &[500])]);
    let thrice =
        "import --before old/0.txt old/0.txt ./old/0.txt --after new/0.txt new/0.txt new/0.txt --out run";
    sandbox.kmatrix(thrice).exits(0).says("2 undecided");
    let both = "import --before old/0.txt new/0.txt --after new/0.txt --out both";
    sandbox.kmatrix(both).exits(2).says("new/0.txt is on two sides");
}

#[test]
fn files_of_different_sizes_are_not_compared_and_both_sizes_are_named() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write("old", "kB reclen write\n1048576 64 900\n".repeat(3));
    sandbox.write("new", "kB reclen write\n8192 64 300\n".repeat(3));
    assert_eq!(answers(&sandbox, "--before old --after new"), [""; 0]);
    let told = sandbox.kmatrix("report run --format text").stdout;
    let told = Vec::from_iter(told.split_whitespace()).join(" ");
    assert!(
        told.contains("iozone has 8M in records of 64K in the one, and 1G in records of 64K in"),
        "{told}"
    );
}

fn fio_line(way: &str, block_kib: u32, kib_a_second: u32) -> String {
    let rate = kib_a_second / block_kib;
    format!(
        "{way}: IOPS={rate}, BW={kib_a_second}KiB/s ({kib_a_second}KiB/s)({kib_a_second}0KiB/10000msec)\nand\n"
    )
}

#[test]
fn fio_jobs_are_compared_only_with_those_of_their_direction_and_block_size() {
    let sandbox = Sandbox::without_guests("");
    for (side, [large, written, small]) in [("old", [6400, 3200, 400]), ("new", [7040, 1600, 480])] {
        sandbox.write(
            side,
            fio_line("read", 64, large) + &fio_line("write", 64, written) + &fio_line("read", 4, small),
        );
    }
    let expected = ["job read 4K +20", "job read 64K +10", "job write 64K -50"];
    assert_eq!([answers(&sandbox, "--before old --after new"), answers(&sandbox, "old new")], [expected; 2]);
}

fn mountstats(age: u32, calls: u32) -> String {
    format!("device s:/ mounted on /m with fstype nfs\n age: {age}\n GETATTR: {calls} {calls} 0 0 0 0 0 0\n")
}

#[test]
fn each_tool_of_a_file_is_compared_with_itself() {
    let sandbox = Sandbox::without_guests("");
    let side =
        |caption, speed, calls| format!("{caption}\n{}{}", mountstats(60, calls), fio_line("read", 4, speed));
    sandbox.write("mail", side("Old:", 400, 100) + &side("New:", 300, 150));
    assert_eq!(answers(&sandbox, "mail"), ["counts +50", "job -25"]);
}

#[test]
fn old_mounts_are_compared_by_the_day_and_those_of_a_benchmark_by_their_counts() {
    let sandbox = Sandbox::without_guests("");
    for (ages, expected) in [([864_000, 86_400], "counts-a-day +400"), ([600, 60], "counts -50")] {
        sandbox.write("old", mountstats(ages[0], 2000));
        sandbox.write("new", mountstats(ages[1], 1000));
        assert_eq!(answers(&sandbox, "old new"), [expected]);
    }
}

#[test]
fn row_for_all_sizes_has_the_figure_of_the_answer() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write(
        "mail",
        "kB reclen write\n64 4 800\n64 8 800\n64 16 800\nkB reclen write\n64 4 100\n64 8 800\n64 16 800\n",
    );
    assert_eq!(answers(&sandbox, "mail"), ["write -50"]);
    let tables = sandbox.kmatrix("report run --format tables").stdout;
    assert!(tables.lines().any(|line| line.split_whitespace().eq(["all", "0.50"])), "{tables}");
}

#[test]
fn two_mountstats_give_the_options_that_differ_and_a_matrix_with_their_delay() {
    let sandbox = Sandbox::without_guests("");
    for (name, options, milliseconds) in
        [("old", "vers=3,rsize=65536", 400), ("new", "vers=4.1,rsize=65536", 2500)]
    {
        let text = format!(
            "device a:/b mounted on /b with fstype nfs statvers=1.1\n\topts:\trw,{options},proto=tcp,clientaddr=192.0.2.{}\n\
             \tage:\t100\n\tGETATTR: 1000 1000 0 1000 1000 1 {milliseconds} {milliseconds} 0\n",
            milliseconds / 100
        );
        sandbox.write(name, text);
    }
    let told = sandbox.kmatrix("import old new --out run").exits(0);
    told.says("The mount options differ: only 1 /b has vers=3, and only 2 /b has vers=4.1.")
        .says("run/starter.yaml");
    let plan = sandbox.kmatrix("plan run/starter.yaml --json").exits(0).json();
    let last = &plan["settings"][3];
    assert_eq!(
        (last["mount"]["vers"].as_str(), last["workloads"][0]["name"].as_str()),
        (Some("4.1"), Some("listing"))
    );
    assert!(sandbox.read("run/starter.yaml").contains("Before, it was 400us.\nlink:\n  delay: 2500us\n"));
}

#[test]
fn before_and_after_take_folders_as_well_as_files() {
    let sandbox = Sandbox::without_guests("");
    for (file, seconds) in
        [("old/1", 1.0), ("old/2", 1.01), ("more", 1.02), ("new/1", 2.0), ("new/2", 2.02), ("new/3", 2.04)]
    {
        sandbox.write(file, format!("1048576 bytes (1.0 MB, 1.0 MiB) copied, {seconds} s, 1 MB/s\n"));
    }
    sandbox.kmatrix("import --before old more --after new --out run").exits(0);
    let answer = &sandbox.kmatrix("compare run --json").exits(1).json()["answers"][0];
    assert!((answer["change"].as_f64().unwrap() + 0.5).abs() < 1e-6, "{answer}");
}
