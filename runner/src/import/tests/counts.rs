use super::*;

/// All the metrics of each table.
fn counts(text: &str) -> Vec<String> {
    assert_eq!(remarks(text), [""; 0]);
    let listed = |table: &Table| {
        Vec::from_iter(table.samples[0].metrics.iter().map(|(metric, value)| format!("{metric}={value}")))
            .join(" ")
    };
    read(text.as_bytes()).unwrap().tables.iter().map(listed).collect()
}

#[test]
fn nfsstat_gives_calls_for_each_side_and_each_time_that_it_ran() {
    let client = "Client rpc stats:\ncalls retrans authrefrsh\n90 2 90\n\nClient nfs v4:\nnull read open_noat\n0 0% 70 77% 20 22%\n";
    let server = "Server rpc stats:\ncalls badcalls\n91 0\n\nServer reply cache:\nhits misses nocache\n1 2 3\n\n\
                  Server nfs v4:\nnull compound\n1 1% 90 98%\n\nServer nfs v4 operations:\nop0-unused read\n0 0% 70 100%\n";
    let of_client = "rpc.client.OPEN_NOATTR=20 rpc.client.READ=70 rpc.client.calls=90 rpc.client.retrans=2";
    let of_server = "rpc.server.NULL=1 rpc.server.READ=70 rpc.server.calls=91";
    assert_eq!(
        counts(&format!("{server}{client}{}", squeezed(client))),
        [&format!("{of_client} {of_server}"), of_client]
    );
    let listed = "nfs v3 client        total:       12\n------------- ------------- --------\nnfs v3 client      getattr:        5\nnfs v3 client         read:        7\n";
    assert_eq!(counts(listed), ["rpc.client.GETATTR=5 rpc.client.READ=7 rpc.client.calls=12"]);
}

#[test]
fn mountstats_gives_each_nfs_mount_alike_from_proc_and_from_the_program() {
    let raw = "device proc mounted on /proc with fstype proc\n\
               device nas:/a mounted on /a with fstype nfs statvers=1.1\n\topts:\trw,rsize=8192\n\tbytes:\t1 2 3 4 5 6 7 8\n\
               \tper-op statistics\n\t  LOOKUP: 0 0 0 0 0 0 0 0\n\t    READ: 10 11 0 1000 80000 20 50 80\n";
    let in_words = "Stats for nas:/b mounted on /b:\n  NFS mount options: rw,rsize=8192\n\nREAD:\n\t10 ops (100%) \t1 retrans (10%) \t0 major timeouts\n\
                    \tavg bytes sent per op: 100\tavg bytes received per op: 8000\n\
                    \tbacklog wait: 2.000000 \tRTT: 5.000000 \ttotal execute time: 8.000000 (milliseconds)\n";
    let expected = "mount.rsize=8192 payload.client.READ=8100 queue.client.READ=0.002 rpc.client.READ=10 rpc.client.calls=10 \
                    rpc.client.retrans=1 rtt.client.READ=0.005";
    let both = format!("{raw}{in_words}");
    assert_eq!(
        (counts(&both), titles(&both)),
        (vec![expected.to_owned(); 2], vec!["/a".into(), "/b".into()])
    );
}

#[test]
fn counts_that_come_again_are_not_added_up() {
    let nfsstat = "Client nfs v3:\nnull getattr\n0 0% 10 100%\nnull getattr\n0 0% 90 100%\nLater:\nClient nfs v4:\nread\n7 100%\n";
    assert_eq!(metric(nfsstat, "rpc.client.calls"), [10.0, 90.0, 7.0]);
    let mountstats = "Old:\nREAD: 10 10 0 0 0 0 10 0\nNew:\nREAD: 40 40 0 0 0 0 80 0\n";
    assert_eq!(
        (metric(mountstats, "rtt.client.READ"), titles(mountstats)[1].as_str()),
        (vec![0.001, 0.002], "New:")
    );
}

fn in_words(operation: &str, calls: u32, share: u32) -> String {
    format!(
        "{operation}:\n\t{calls} ops ({share}%)\n\tavg bytes sent per op: 100\tavg bytes received per op: 200\n\
         \tbacklog wait: 0.0 \tRTT: 1.0 \ttotal execute time: 1.0 (milliseconds)\n"
    )
}

#[test]
fn caption_names_the_table_below_it_and_no_later_one() {
    let text = format!("Patched:\n{}\n{}", in_words("ACCESS", 70, 100), in_words("ACCESS", 20, 100));
    assert_eq!(
        (titles(&text), metric(&text, "rpc.client.calls")),
        (vec!["Patched:".into(), String::new()], vec![70.0, 20.0])
    );
}

#[test]
fn excerpt_has_a_test_for_each_operation_and_no_total() {
    let tests = |shares: [u32; 2]| {
        let text = in_words("OPEN", 60, shares[0]) + &in_words("CLOSE", 30, shares[1]);
        let word = |it: &Sample| format!("{}={}", it.test, it.metrics[&"rpc.client.calls".into()]);
        Vec::from_iter(read(text.as_bytes()).unwrap().tables[0].samples.iter().map(word)).join(" ")
    };
    assert_eq!([tests([20, 10]), tests([66, 33])], ["CLOSE=30 OPEN=60", "counts=90"]);
}

fn nfsiostat(mount: &str, calls: u32, round_trip: u32) -> String {
    let columns = "ops/s  kB/s  kB/op  retrans  avg RTT (ms)  avg exe (ms)  avg queue (ms)  errors";
    format!(
        "\nnas:/v mounted on {mount}:\n\n ops/s  rpc bklog\n 9.000  0.000\n\n\
         read: {columns}\n {calls}.000  {}.000  64.000  0 (0.0%)  {round_trip}.000  9.000  0.250  0 (0.0%)\n\
         write: {columns}\n 0.000  0.000  0.000  0 (0.0%)  0.000  0.000  0.000  0 (0.0%)\n",
        calls * 64
    )
}

#[test]
fn nfsiostat_gives_the_speed_and_the_times_of_each_operation_that_was_called() {
    let text = format!("Old:\n{}New:\n{}", nfsiostat("/a", 10, 2), nfsiostat("/a", 5, 4));
    assert_eq!(
        (clean(&text), titles(&text)),
        (vec!["READ=640".into(), "READ=320".into()], vec!["Old:".into(), "New:".into()])
    );
    assert_eq!(
        [metric(&text, "rtt.client.READ"), metric(&text, "queue.client.READ")],
        [[0.002, 0.004], [0.00025; 2]]
    );
    let wrapped = text.replace("  avg exe", "\navg exe").replace("  9.000  0.250", "\n9.000  0.250");
    assert_eq!(clean(&wrapped), tables(&text));
    assert!(refusal(text.split("2.000  9.0").next().unwrap()).contains("cut short"));
}

#[test]
fn nfsiostats_intervals_are_one_table_without_the_report_since_the_mount() {
    let text = [(999, 50), (10, 1), (30, 5)].map(|(calls, time)| nfsiostat("/a", calls, time)).concat();
    assert_eq!((tables(&text), metric(&text, "rtt.client.READ")), (vec!["READ=1280".into()], vec![0.004]));
    assert!(remarks(&text)[0].contains("only the later ones are used"));
}

#[test]
fn mounts_that_are_each_seen_twice_are_compared_only_with_themselves() {
    let tests = |text: &str| {
        let mut tables = read(text.as_bytes()).unwrap().tables;
        likeness::name_alike_only_what_is_alike(tables.iter_mut().collect());
        Vec::from_iter(tables.iter().map(|table| table.samples[0].test.clone())).join(", ")
    };
    let both = nfsiostat("/a", 1, 1) + &nfsiostat("/b", 2, 1);
    assert_eq!(tests(&both), "READ, READ");
    assert_eq!(tests(&format!("Old:\n{both}New:\n{both}")), "READ /a, READ /b, READ /a, READ /b");
}
