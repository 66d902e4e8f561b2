//! The real iozone, fio, bonnie++ and dd on a real mount, in each of their modes, and their imports beside what they print.

use crate::sandbox::{Export, Sandbox};
use regex_lite::Regex;

const KIB: f64 = 1024.0;

/// What each command printed, with its import.
fn imported(packages: &str, commands: &[String]) -> Vec<(String, Export)> {
    let script =
        Vec::from_iter(commands.iter().map(|command| format!("echo NEXT; ({command}) 2>&1"))).join("\n");
    let sandbox = Sandbox::new(&format!(
        "workloads: [command: {{run: all.sh, files: [all.sh], packages: [{packages}], warm_up: false}}]\ntimeout: {{stall: 5m}}"
    ));
    sandbox.write("all.sh", format!("#!/bin/sh\n{script}\ntrue\n"));
    sandbox.run().exits(0);
    let logs = sandbox.read_json_lines("run/trials.jsonl")[0]["logs"].as_str().unwrap().to_owned();
    // The log has a mark in place of each carriage return.
    let output = sandbox.read(&format!("run/{logs}/client.command.out")).replace('\u{fffd}', "\r");
    let import = |(index, printed): (usize, &str)| {
        println!("{}", commands[index]);
        sandbox.write("printed", printed);
        let told = sandbox.kmatrix(&format!("import printed --out {index}")).exits(0).stdout;
        assert!(!told.contains("looks like data"), "{printed}\n{told}");
        (printed.to_owned(), Export::parse(&sandbox.kmatrix(&format!("export {index}")).exits(0).stdout))
    };
    let all = Vec::from_iter(output.split("NEXT\n").skip(1).enumerate().map(import));
    assert_eq!(all.len(), commands.len());
    all
}

/// The numbers in the first group of each match.
fn numbers(text: &str, pattern: &str) -> Vec<f64> {
    let pattern = Regex::new(&format!("(?m){pattern}")).unwrap();
    let groups = Vec::from_iter(pattern.captures_iter(text).map(|found| found[1].to_owned())).join(" ");
    groups.split([' ', ',']).filter_map(|word| word.parse().ok()).filter(|number| *number > 0.0).collect()
}

#[track_caller]
fn assert_near(printed: &str, imported: &[f64], expected: impl IntoIterator<Item = f64>) {
    let expected = Vec::from_iter(expected);
    let is_near = imported.iter().zip(&expected).all(|(ours, theirs)| (ours / theirs - 1.0).abs() <= 0.005);
    assert!(
        is_near && imported.len() == expected.len() && !expected.is_empty(),
        "{imported:?} {expected:?}\n{printed}"
    );
}

#[test]
#[ignore = "slow: it runs iozone in each of its modes"]
fn real_iozone_imports_as_it_prints() {
    let modes = [
        "-a",
        "-aR -E",
        "-aO -i0 -i2",
        "-aNR -I -i0 -i1 -+n",
        "-a -+u -R -i0 -i5",
        "-t2 -R",
        "-t2 -TO -C -i0 -i8",
        "-l1 -u2 -R -i0",
    ];
    let commands = modes.map(|mode| format!("iozone -s 256k -r 16k {mode}"));
    for ((printed, export), mode) in imported("non-free/iozone3", &commands).iter().zip(modes) {
        let figures =
            numbers(printed, if mode.starts_with("-a") { r"^ +256 +16 (.*)" } else { r"Children.*= +(\S+)" });
        let as_speed = |figure: f64| match mode.split(' ').take(2).collect::<String>() {
            flags if flags.contains('O') => figure * 16.0 * KIB,
            flags if flags.contains('N') => 16.0 * KIB * 1e6 / figure,
            _ => figure * KIB,
        };
        assert_near(printed, &export.values("metric=throughput"), figures.into_iter().map(as_speed));
    }
}

#[test]
#[ignore = "slow: it runs fio in each of its formats"]
fn real_fio_imports_as_it_prints() {
    let jobs = [
        "--name=a --rw=randrw",
        "--name=a --rw=write --numjobs=2",
        "--group_reporting --name=a --rw=read --name=b --rw=write",
        "--name=a --rw=write --name=b --stonewall --rw=read --name=c --new_group --rw=read",
        "--name=a --rw=randrw --unified_rw_reporting=both --kb_base=1000 --unit_base=1",
    ];
    let formats = [
        "json",
        "json+",
        "terse --terse-version=2",
        "terse",
        "terse --terse-version=4",
        "terse --terse-version=5",
    ];
    // Each run prints its text too, which then is imported alone as well.
    let commands = |job: &str, format: &str| {
        let run = format!("fio --size=1m --bs=64k --rate=1m --output-format=normal,{format} {job} >all");
        [format!("{run}; sed '/groupid=/,$d' all"), "sed -n '/groupid=/,$p' all".to_owned()]
    };
    for job in jobs {
        let commands = Vec::from_iter(formats.iter().flat_map(|format| commands(job, format)));
        for pair in imported("fio", &commands).chunks(2) {
            let text = &pair[1].0;
            let is_in_bits = job.contains("unit_base");
            for way in ["read", "write"] {
                let pattern = format!(
                    r"{}: bw=([\d.]+){}",
                    way.to_uppercase(),
                    if is_in_bits { "kbit" } else { "KiB" }
                );
                let expected = Vec::from_iter(
                    numbers(text, &pattern).iter().map(|it| it * if is_in_bits { 125.0 } else { KIB }),
                );
                for (printed, export) in pair.iter().filter(|_| text.contains(&way.to_uppercase())) {
                    assert_near(
                        printed,
                        &export.values(&format!("metric=throughput.{way}")),
                        expected.clone(),
                    );
                }
            }
        }
    }
}

#[test]
#[ignore = "slow: it runs bonnie++ and dd"]
fn real_bonnie_and_dd_import_as_they_print() {
    let bonnie = "bonnie++ -u root -d . -f -m 'nfs,v4'";
    let dd = |operands: &str| format!("echo dd {operands}; /usr/bin/dd {operands}");
    let commands = [
        format!("{bonnie} -r 32 -s 64 -n 1 | tee all"),
        "grep -v '^1\\.' all".to_owned(),
        format!("{bonnie} -r 32 -s 128:256 -n 0 -q -x 2 2>/dev/null"),
        dd("if=/dev/zero of=x bs=1M count=64 conv=fsync"),
        dd("if=x of=/dev/null bs=256k iflag=direct status=progress"),
    ];
    let all = imported("bonnie++, coreutils", &commands);
    let speeds =
        |printed: &str, field: usize| numbers(printed, &format!(r"^1\.98,(?:[^,]*,){{{field}}}([^,]*)"));
    for (printed, export) in [&all[0], &all[2]] {
        // A phase of under half a second prints pluses and no figure, so the host's speed decides which have one.
        let (mut imported, mut expected) = (Vec::new(), Vec::new());
        for (test, field) in [("block-write", 11), ("block-rewrite", 13), ("block-read", 17)] {
            imported.extend(export.values(&format!("test={test} metric=throughput")));
            expected.extend(speeds(printed, field).into_iter().map(|speed| speed * KIB));
        }
        imported.extend(export.values("test=seeks metric=rate"));
        expected.extend(speeds(printed, 19));
        assert_near(printed, &imported, expected);
    }
    // Reads come from the cache, even with -D. Half a million small blocks make them long enough.
    for test in ["block-write", "block-rewrite", "block-read"] {
        assert_eq!(all[2].1.values(&format!("test={test} metric=throughput")).len(), 2, "{}", all[2].0);
    }
    assert_near(&all[0].0, &all[0].1.values("test=create metric=rate"), speeds(&all[0].0, 26));
    assert_near(&all[1].0, &all[1].1.values("metric=throughput"), all[0].1.values("metric=throughput"));
    for ((printed, export), test) in all[3..].iter().zip(["write", "read"]) {
        let seconds = numbers(printed, r"records out\n67108864 bytes .* copied, (\S+) s");
        assert_near(
            printed,
            &export.values(&format!("test={test}")),
            seconds.iter().map(|it| 67_108_864.0 / it),
        );
    }
}
