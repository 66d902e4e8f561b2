//! Raw TCP over the default link, beside iperf3 and beside QEMU's other links that need no root.

use crate::sandbox::Sandbox;
use crate::{median, turns};

pub fn iperf3() {
    let sandbox = Sandbox::new("");
    let pair = |turn: usize| {
        format!(
            "- tcp-stream: {{name: ours{turn}, tests: [send], duration: 1s}}
- command:
    name: peer{turn}
    packages: [iperf3]
    server_setup: iperf3 -s -1 -D -p 5202; until netstat -ltn | grep -q :5202; do sleep 0.1; done
    run: touch f; iperf3 -c ${{MOUNT_SOURCE%:*}} -p 5202 -t 1 -f k
    metric: {{pattern: '([0-9]+) Kbits/sec +receiver', better: higher}}
    warm_up: {}\n",
            turn == 0
        )
    };
    sandbox.write(
        "m.yaml",
        format!(
            "extends: base.yaml\nclock: real\nworkloads:\n{}",
            (0..turns(15)).map(pair).collect::<String>()
        ),
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    let ours = median(export.values("test=send metric=throughput")) * 8e-6;
    let theirs = median(export.values("metric=result")) * 1e-3;
    println!("| Median of {} turns | ours | iperf3 | ratio |\n|---|---|---|---|", turns(15));
    println!("| raw TCP | {ours:.0} Mbit/s | {theirs:.0} Mbit/s | {:.2} |", ours / theirs);
}

/// Puts the link that the client's command line names in place of ours. Its server is the next guest to start.
const RELINK: &str = r#"if [[ $* =~ relink=([a-z]+) ]]; then own=0 other=1; echo ${BASH_REMATCH[1]} > kind; else own=1 other=0; sleep 1; fi
    case $(< kind)$own in
        dgram?) link=dgram,local.type=unix,local.path=end$own,remote.type=unix,remote.path=end$other;;
        udp?) link=socket,localaddr=127.0.0.1:${UDP[$own]},udp=127.0.0.1:${UDP[$other]};;
        tcp0) link=socket,listen=127.0.0.1:$TCP;;
        tcp1) link=socket,connect=127.0.0.1:$TCP;;
    esac
    for word; do shift; [[ $link && $word = socket,fd=*,id=net0 ]] && word=$link,id=net0; set -- "$@" "$word"; done"#;

/// The others have the buffers that QEMU gives them, and ours has 1M.
pub fn backends() {
    let links = [
        ("ours", "a stream socket pair (ours)"),
        ("dgram", "Unix datagrams"),
        ("udp", "UDP on loopback"),
        ("tcp", "TCP on loopback"),
    ];
    let mut sandbox = Sandbox::new(&format!(
        "clock: real\nrepeats: {}\nworkloads: [tcp-stream: {{tests: [send], duration: 1s}}]\nmatrix: {{client.cmdline: [{}]}}\ncompare: client.cmdline",
        turns(9),
        links.map(|(kind, _)| format!("relink={kind}")).join(", ")
    ));
    let udp = [(); 2]
        .map(|()| std::net::UdpSocket::bind("127.0.0.1:0").unwrap())
        .map(|socket| socket.local_addr().unwrap().port());
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    sandbox.wrap_qemu(&format!("UDP=({} {}) TCP={tcp}\n{RELINK}", udp[0], udp[1]));
    // Pinned cells boot one after another.
    sandbox.kmatrix("run m.yaml --out run --pin").exits(0);
    let export = sandbox.export();
    let speed = |kind: &str| median(export.values(&format!("cell=relink={kind} metric=throughput"))) * 8e-6;
    println!("| Median of {} turns | Mbit/s | ours ÷ it |\n|---|---|---|", turns(9));
    for (kind, name) in links {
        println!("| {name} | {:.0} | {:.2} |", speed(kind), speed("ours") / speed(kind));
    }
}
