//! Our workloads beside the real iozone and fio, in the same guests and on the same mount, taking turns.

use crate::sandbox::Sandbox;
use crate::{median, turns};

/// In the order of iozone's columns, which is also the order in which it runs them.
const TESTS: [&str; 13] = [
    "write",
    "rewrite",
    "read",
    "reread",
    "random-read",
    "random-write",
    "backward-read",
    "record-rewrite",
    "stride-read",
    "fwrite",
    "frewrite",
    "fread",
    "freread",
];
const PLAIN: &str = "client: {kernel: debian-6.1}\nserver: {kernel: debian-6.1}\nrounds: 1\nrepeats: 1\nclock: real\nworkloads:\n";

/// `iozone -U` runs `umount` and `mount` around each test. Ours also note what crossed the link in between.
const MOUNT: &str = r#"#!/bin/sh
/busybox/mount -t nfs -o "$MOUNT_OPTIONS" "$MOUNT_SOURCE" "$1"
cat /proc/net/dev /proc/self/mountstats > /tmp/before
"#;
/// A sample's counters cover only its timed part. So that iozone's do too, the calls that it makes with its
/// clock stopped, such as the open, are taken off, each with the 66 bytes of headers of its two frames.
const UMOUNT: &str = r#"#!/bin/sh
cat /proc/net/dev /proc/self/mountstats | awk '
    { sign = FILENAME == "/tmp/before" ? -1 : 1 }
    /^ *port/ { wire += sign * ($2 + $10) } $1 == "READ:" { reads = $2 } $1 == "WRITE:" { writes = $2 }
    $1 ~ /^[A-Z_]+:$/ && $1 !~ /^(READ|WRITE|COMMIT|CLOSE):/ { untimed += sign * ($5 + $6 + 132 * $2) }
    END { if (reads + writes > 8 || wire > 30000) print "mount:", wire - untimed, reads, writes }' /tmp/before - >> /tmp/counts
/busybox/umount "$1"
"#;

/// The geometric mean of the turns' ratios, and two standard errors of its log.
fn paired(ours: &[f64], theirs: &[f64]) -> (f64, f64) {
    let logs: Vec<f64> = ours.iter().zip(theirs).map(|(ours, theirs)| (ours / theirs).ln()).collect();
    let count = logs.len() as f64;
    let mean = logs.iter().sum::<f64>() / count;
    let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean.exp(), 2.0 * (variance / count).sqrt())
}

pub fn iozone() {
    let sandbox = Sandbox::new("");
    sandbox.write("mount", MOUNT);
    sandbox.write("umount", UMOUNT);
    // The remounts reset the mount's counters, so the last step makes calls for kmatrix's own check to see.
    let peer = "cd /; : > /tmp/before; umount /mnt/0; mount /mnt/0; : > /tmp/counts; \
                iozone -ace -r 32 -s 16m -f $MOUNT/f -U /mnt/0; umount /mnt/0; mount /mnt/0; cat /tmp/counts; touch $(seq -f $MOUNT/%g 20)";
    let pair = |turn: usize| {
        format!(
            "- iozone: {{name: ours{turn}, sizes: 16M}}\n\
             - command: {{name: peer{turn}, run: '{peer}', files: [mount, umount], packages: [non-free/iozone3], warm_up: false}}\n"
        )
    };
    sandbox.write("m.yaml", PLAIN.to_owned() + &(0..turns(35)).map(pair).collect::<String>());
    sandbox.run().exits(0);

    let outputs: Vec<String> = (0..turns(35))
        .map(|turn| sandbox.read(&format!("run/logs/round-1/1-default/client.peer{turn}.out")))
        .collect();
    let numbers =
        |line: &str| line.split_whitespace().filter_map(|field| field.parse().ok()).collect::<Vec<f64>>();
    let speeds = |output: &String| {
        numbers(output.lines().find(|line| line.trim_start().starts_with("16384 ")).unwrap())
    };
    let counts = |output: &String| {
        {
            let mounts = output.lines().filter(|line| line.starts_with("mount:")).map(numbers).enumerate();
            // iozone reads backwards twice, and reports once.
            mounts.filter(|(index, _)| *index != 7).map(|(_, counts)| counts).collect::<Vec<_>>()
        }
    };
    assert!(outputs.iter().all(|output| counts(output).len() == TESTS.len()), "{}", outputs[0]);

    let export = sandbox.export();
    println!(
        "| Median of {} turns | wire bytes, ours ÷ iozone | READ | WRITE | MiB/s | throughput, ours ÷ iozone | turn by turn, ± 95 % |\n|---|---|---|---|---|---|---|",
        turns(35)
    );
    for (index, test) in TESTS.iter().enumerate() {
        let ours = |metric: &str| median(export.values(&format!("test={test} metric={metric}")));
        let theirs =
            |column: usize| median(outputs.iter().map(|output| counts(output)[index][column]).collect());
        let each: Vec<f64> = outputs.iter().map(|output| speeds(output)[2 + index] * 1024.0).collect();
        let (ratio, reach) = paired(&export.values(&format!("test={test} metric=throughput")), &each);
        let speed = median(each);
        println!(
            "| `{test}` | {:.3} | {} / {} | {} / {} | {:.1} / {:.1} | {:.2} | {ratio:.2} ± {reach:.2} |",
            (ours("wire.client.rx_bytes") + ours("wire.client.tx_bytes")) / theirs(0),
            ours("rpc.client.READ"),
            theirs(1),
            ours("rpc.client.WRITE"),
            theirs(2),
            ours("throughput") / 1_048_576.0,
            speed / 1_048_576.0,
            ours("throughput") / speed,
        );
    }
}

pub fn fio() {
    let sandbox = Sandbox::new("");
    sandbox.write("read.fio", "[reader]\nrw=read\nbs=2m\nsize=32m\ndirect=1\ntime_based\nruntime=2\n");
    let pair = |turn: usize| {
        format!(
            "- stream: {{name: ours{turn}, tests: [read], io: direct, sizes: 32M, record: 2M, duration: 2s}}\n- fio: {{name: peer{turn}, job: read.fio}}\n"
        )
    };
    sandbox.write("m.yaml", PLAIN.to_owned() + &(0..turns(9)).map(pair).collect::<String>());
    sandbox.run().exits(0);
    let export = sandbox.export();
    let [ours, theirs] = ["read", "job"]
        .map(|test| median(export.values(&format!("test={test} metric=throughput"))) / 1_048_576.0);
    println!("| Median of {} turns | ours | fio | ratio |\n|---|---|---|---|", turns(9));
    println!("| O_DIRECT reads of 2M | {ours:.1} MiB/s | {theirs:.1} MiB/s | {:.2} |", ours / theirs);
}

/// All that passes between one of iozone's runs and the next is charged to our sweep.
pub fn sweep() {
    let sandbox = Sandbox::new("");
    sandbox.write(
        "mount",
        "#!/bin/sh\nexec /busybox/mount -t nfs -o \"$MOUNT_OPTIONS\" \"$MOUNT_SOURCE\" \"$1\"\n",
    );
    sandbox.write("umount", "#!/bin/sh\nexec /busybox/umount \"$1\"\n");
    let peer = "cd /; cat /proc/uptime; iozone -ace -r 32 -n 64k -g 4m -f $MOUNT/f -U /mnt/0 > /tmp/out; cat /proc/uptime; \
                grep -c \" 32 \" /tmp/out; touch $(seq -f $MOUNT/%g 20)";
    let peer = |turn: usize| {
        format!(
            "- command: {{name: peer{turn}, run: '{peer}', files: [mount, umount], packages: [non-free/iozone3], warm_up: false}}\n"
        )
    };
    let pair = |turn: usize| format!("- iozone: {{name: ours{turn}}}\n{}", peer(turn));
    sandbox.write("m.yaml", PLAIN.to_owned() + &peer(0) + &(1..=turns(3)).map(pair).collect::<String>());
    sandbox.run().exits(0);
    let clock = |turn: usize| {
        let output = sandbox.read(&format!("run/logs/round-1/1-default/client.peer{turn}.out"));
        let firsts: Vec<f64> =
            output.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
        assert!(firsts[2] >= 7.0, "iozone did not run every size");
        (firsts[0], firsts[1])
    };
    let ours = median((1..=turns(3)).map(|turn| clock(turn).0 - clock(turn - 1).1).collect());
    let theirs = median((1..=turns(3)).map(|turn| clock(turn).1 - clock(turn).0).collect());
    println!("| Median of {} turns | ours | iozone | ratio |\n|---|---|---|---|", turns(3));
    println!("| 13 tests, 64K to 4M | {ours:.1} s | {theirs:.1} s | {:.2} |", ours / theirs);
}
