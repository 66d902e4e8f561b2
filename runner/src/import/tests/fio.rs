use super::*;

/// A job that has read so many KiB in so many milliseconds.
fn json_job(name: &str, group: u32, kib: u64, milliseconds: u64) -> String {
    let read = format!(r#"{{"io_bytes": {}, "runtime": {milliseconds}, "total_ios": {kib}}}"#, kib << 10);
    format!(r#"{{"jobname": "{name}", "groupid": {group}, "error": 0, "read": {read}}}"#)
}

fn json(time: u32, jobs: &[String]) -> String {
    format!(
        "{{\n  \"fio version\": \"fio-3.36\", \"timestamp\": {time},\n  \"jobs\": [\n{}\n]\n}}\n",
        jobs.join(",\n")
    )
}

/// `share` is of its group's speed.
fn terse(start: &str, [kib, milliseconds]: [u64; 2], share: u32) -> String {
    let more = if start.starts_with('5') { ";0".repeat(6) } else { String::new() };
    let way = |kib: u64, time: u64| {
        format!(
            ";{kib};0;4;{time}{};50.000000%=250{}{};{share}.0%;0;0{more}",
            ";0".repeat(8),
            ";0%=0".repeat(19),
            ";0".repeat(6)
        )
    };
    format!("{start};0{}{};1.0%;2.0%;3;0;4\n", way(kib, milliseconds), way(0, 0))
}

fn text_job(name: &str, pid: u32, mib: u32, seconds: u32) -> String {
    let speed = f64::from(mib) / f64::from(seconds);
    format!(
        "{name}: (groupid=0, jobs=1): err= 0: pid={pid}: Sat May  4 09:00:{seconds:02} 2024\n  \
         write: IOPS=1.5k, BW={speed:.1}MiB/s ({:.1}MB/s)({mib}MiB/{seconds}000msec); 0 zone resets\n",
        speed * 1.048576
    )
}

#[test]
fn each_group_is_a_sample_and_clients_add_up() {
    let jobs = [json_job("a", 0, 100, 1000), json_job("b", 0, 100, 2000), json_job("c", 1, 30, 1000)];
    assert_eq!(clean(&format!("note: x\n{}", json(1, &jobs))), ["a=100, c=30"]);
    let clients = [&jobs[..], &jobs, &[json_job("All clients", 1, 460, 2000)]].concat();
    assert_eq!(clean(&json(1, &clients).replace("\"jobs\"", "\"client_stats\"")), ["a=200, c=60"]);
    let status = "Run status group 0 (all jobs):\n";
    let clients = format!(
        "<h> Starting 1 process\n{}{status}{}{status}{}",
        text_job("a", 7, 8, 2),
        text_job("a", 9, 4, 2),
        text_job("All clients", 0, 12, 2)
    );
    assert_eq!(clean(&clients), ["job=6144"]);
}

#[test]
fn only_the_last_report_of_a_run_counts_and_each_run_does() {
    let report = |time, kib, milliseconds| json(time, &[json_job("a", 0, kib, milliseconds)]);
    let text = [report(5, 90, 5000), report(10, 100, 10_000), report(40, 100, 20_000)].concat();
    assert_eq!(tables(&text), ["job=10", "job=5"]);
    assert!(
        matches!(&remarks(&text)[..], [only] if only.starts_with("line 1: this is taken as an interim report"))
    );
    let text = [text_job("a", 7, 9, 1), text_job("a", 7, 10, 5), text_job("a", 8, 10, 10)].concat();
    assert_eq!(tables(&text), ["job=2048", "job=1024"]);
    let line = |figures| terse("3;fio-3.1;a;0", figures, 100);
    assert_eq!(tables(&[line([9, 1000]), line([10, 5000]), line([5, 1000])].concat()), ["job=2", "job=5"]);
    assert_eq!(tables(&[line([10, 1000]), line([10, 5000])].concat()), ["job=10", "job=2"]);
}

#[test]
fn job_that_failed_is_invalid_and_a_broken_report_is_named() {
    let texts = [
        json(1, &[json_job("a", 0, 9, 1)]).replace("\"error\": 0", "\"error\": 122"),
        text_job("a", 1, 1, 1).replace("err= 0", "err=122 (file:io_u.c:1, error=x)"),
        terse("2;a;0", [0, 0], 0).replacen(";0;0;", ";0;122;", 1),
    ];
    for text in texts {
        let sample = &read(text.as_bytes()).unwrap().tables[0].samples[0];
        assert_eq!(
            (sample.status.counts(), &*sample.note),
            (false, "fio's job `a` failed: Disk quota exceeded (122)")
        );
    }
    let whole = json(1, &[json_job("a", 0, 9, 1)]);
    assert!(refusal(&whole[..whole.len() - 4]).starts_with("line 2: this report of fio's is not whole JSON"));
}

#[test]
fn terse_lines_of_each_version_are_read_and_clones_add_up() {
    for start in ["2;a;0", "3;fio-2.2.10;a;0", "4;fio-3.1;a;0", "5;fio-3.33;a;0"] {
        let line = terse(start, [30, 2000], 100);
        assert_eq!([clean(&line), tables(&line.replace(';', ","))], [["job=15"]; 2], "{start}");
        assert_eq!([metric(&line, "rate"), metric(&line, "latency.p50")], [[4.0], [0.00025]]);
    }
    let twice = terse("3;fio-3.1;a;0", [30, 2000], 50).repeat(4);
    assert_eq!(tables(&twice), ["job=30", "job=30"]);
    assert!(remarks(&twice)[0].starts_with("line 2: terse output does not say where a run ends"));
    assert!(refusal(&twice[..220]).contains("looks like data"));
}

#[test]
fn text_of_version_2_counts_a_kb_as_1024_bytes() {
    let text = "a: (groupid=0, jobs=1): err= 0: pid=5\n  read : io=2048.0MB, bw=2048.0KB/s, iops=512 , runt=1024000msec\n\
                    clat percentiles (msec):\n     |  1.00th=[    3], 50.00th=[    8],\n\
                Run status group 0 (all jobs):\n   READ: io=2048.0MB, aggrb=2048KB/s, minb=2048KB/s, maxb=2048KB/s, mint=1024000msec, maxt=1024000msec\n";
    assert_eq!(clean(text), ["job=2048"]);
    assert_eq!([metric(text, "rate"), metric(text, "latency.p50")], [[512.0], [0.008]]);
}

#[test]
fn quoted_lines_give_what_fio_gave_for_the_whole_group() {
    let total = |speed: &str| {
        format!("  WRITE: bw={speed}, 1MiB/s-2MiB/s (1MB/s-2MB/s), io=110MiB (115MB), run=9000-10000msec\n")
    };
    let one_of_many = format!("{}[...]\n{}", text_job("a", 1, 10, 10), total("11.0MiB/s (11.5MB/s)"));
    assert_eq!(clean(&one_of_many), ["job=11264"]);
    let sides =
        format!("Before:\n{}After:\n{}", total("10.0MiB/s (11.5MB/s)"), total("92.0Mbit/s (87.7Mibit/s)"));
    assert_eq!(
        (clean(&sides), titles(&sides)),
        (vec!["job=11230.47".into(); 2], vec!["Before:".into(), "After:".into()])
    );
    let bare = "read: IOPS=10, BW=40.0KiB/s (41.0kB/s)(400KiB/10000msec)\n";
    assert_eq!(clean(&bare.repeat(2)), ["job=40"; 2]);
    assert!(refusal(&bare[..40]).contains("cut short or wrapped"));
}

#[test]
fn run_that_prints_several_formats_is_one_table() {
    let text = [
        terse("3;fio-3.1;a;0", [4096, 2000], 100),
        json(1, &[json_job("a", 0, 4097, 2000)]),
        text_job("a", 1, 4, 2),
    ];
    assert_eq!(clean(&text.concat()), ["job=2048.5"]);
}

#[test]
fn runs_are_parted_by_prose_or_by_their_times_and_wrapped_lines_are_joined() {
    let total = "WRITE: bw=1024KiB/s (1049kB/s), 1024KiB/s-1024KiB/s\n(1049kB/s-1049kB/s), io=10.0MiB (10.5MB),\nrun=10000-10000msec\n";
    let way = "write: IOPS=1, BW=1024KiB/s (1049kB/s)(10.0MiB/10000msec)\n";
    let undated = format!("a: (groupid=0, jobs=1): err= 0\n{way}");
    for (first, second) in [
        (total, total.replace("WRITE", "READ")),
        (way, way.replace("write", "read")),
        (&undated, undated.clone()),
    ] {
        assert_eq!(clean(&format!("{first}and with the patch\n{second}")), ["job=1024"; 2], "{first}");
    }
    let wrapped = [text_job("a", 1, 10, 10), text_job("a", 2, 40, 20)].concat().replace(" 09:", "\n09:");
    assert_eq!(clean(&wrapped), ["job=1024", "job=2048"]);
}

#[test]
fn lines_at_the_start_tell_of_jobs_that_verify_and_of_one_that_never_ran() {
    let group = "a: (groupid=0, jobs=2): err= 0: pid=1\nread: IOPS=1, BW=4096KiB/s (4194kB/s)(4096KiB/1000msec)\n\
                 write: IOPS=1, BW=1024KiB/s (1049kB/s)(3072KiB/3000msec)\nsteadystate : attained=no, bw=1KiB/s\n";
    assert_eq!(clean(&format!("a: (g=0): rw=write, bs=1\n{group}")), ["job=1792"]);
    let two = "a: (g=0): rw=write, bs=1\nb: (g=0): rw=read, bs=1\n";
    assert_eq!(clean(&format!("{two}{group}")), ["job=2389.33"]);
    assert!(remarks(&format!("{two}{}", text_job("a", 1, 1, 1)))[0].contains("started the job `b` too"));
    let text = format!("{two}fio: pid=0, err=21/file:a.c:1, error=x\n{group}");
    assert_eq!(
        read(text.as_bytes()).unwrap().tables[0].samples[0].note,
        "fio's job `b` failed: Is a directory (21)"
    );
    assert_eq!(tables(&json(1, &[json_job("a", 0, 1, 1000)]).replace("1024", "1.024e3")), ["job=1"]);
}

const READ_LINE: &str = "IOPS=256, BW=1024KiB/s (1049kB/s)(2048KiB/2000msec)";
const WRITE_LINE: &str = "IOPS=128, BW=512KiB/s (524kB/s)(1024KiB/2000msec)";

#[test]
fn lines_with_the_writers_own_labels_are_a_test_each_and_never_added_up() {
    let side = format!("  4K read:  {READ_LINE}\n  4K randwrite: {WRITE_LINE}\n");
    let text = format!("Stock:\n{side}\nMine:\n{side}");
    assert_eq!(clean(&text), ["4K read=1024, 4K randwrite=512"; 2]);
    assert_eq!(titles(&text), ["Stock:", "Mine:"]);
    assert_eq!(tables(&side.repeat(2)).len(), 2);
}

#[test]
fn lines_in_a_patch_are_read_without_its_marks() {
    let text = format!("+- One link:\n+  read: {READ_LINE}\n> +- Two links:\n> +  read: {WRITE_LINE}\n");
    assert_eq!(
        (tables(&text), titles(&text)),
        (vec!["job=1024".into(), "job=512".into()], vec!["One link:".into(), "Two links:".into()])
    );
    assert_eq!(tables(&format!("-  read: {READ_LINE}\n+  read: {WRITE_LINE}\n")), ["job=1024", "job=512"]);
}
