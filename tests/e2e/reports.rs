//! Reports, comparisons between runs, and imports.

use crate::sandbox::Sandbox;
use std::process::Command;

/// The page as Chromium has it once loaded.
pub fn in_browser(sandbox: &Sandbox, file: &str) -> String {
    let mut chromium = Command::new("timeout");
    chromium.args([
        "120",
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    // Its sandbox does not start for root.
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    let output = chromium
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .arg(sandbox.path(file))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn kernel_named_script_stays_text_in_every_format() {
    let sandbox = Sandbox::new(
        "kernels: {'<script>': {debian: 6.1}}\nmatrix: {client.kernel: [debian-6.1, '<script>']}",
    );
    sandbox.run().exits(0).says("undecided: <script> against debian-6.1");
    let page = in_browser(&sandbox, "run/report.html");
    assert!(!page.contains("<script"));
    for expected in [
        "<title>client &lt;script&gt;</title>",
        "<th>&lt;script&gt;</th>",
        "<polyline",
        "client.WRITE",
        "kmatrix run m.yaml</pre>",
    ] {
        assert!(page.contains(expected), "no {expected} in {page}");
    }

    let report =
        |format: &str| sandbox.kmatrix(&format!("report run --format {format}")).exits(0).says("QEMU").stdout;
    assert!(report("markdown").contains("| client \\<script\\> | client 6.1 | iozone write |"));
    assert!(report("junit").contains("classname=\"&lt;script&gt; against debian-6.1\""));
    assert!(report("text").lines().all(|line| line.len() <= 72));

    // What is written in iozone's layout can be read back.
    sandbox.write("tables.txt", report("iozone"));
    let ours = sandbox.export().value("cell=debian-6.1 test=read metric=throughput");
    std::fs::rename(sandbox.path("run"), sandbox.path("measured")).unwrap();
    sandbox.kmatrix("import tables.txt --out run").exits(0).says("ratios and no verdict");
    assert!((sandbox.export().values("test=read metric=throughput")[0] - ours).abs() <= 512.0);
    sandbox.kmatrix("run --resume run").exits(2).says("imported");
    sandbox.kmatrix("compare measured run").exits(0).says("no cell id in common");

    sandbox.write(
        "elsewhere/run.json",
        sandbox
            .read("measured/run.json")
            .replace("\"guest_cpu\"", "\"name\": \"x\", \"guest_cpu\"")
            .replacen("\"name\"", "\"was\"", 1),
    );
    sandbox.write("elsewhere/trials.jsonl", sandbox.read("measured/trials.jsonl"));
    sandbox.kmatrix("compare measured elsewhere").exits(2).says("--across-hosts");
    sandbox.kmatrix("compare measured elsewhere --across-hosts").exits(0).says("not paired");
    let with_itself = sandbox.comparisons("measured measured", 0);
    assert_eq!(with_itself.len(), 2 * 2);
    assert!(with_itself.iter().all(|line| line["change"] == 0.0 && line["verdict"] == "undecided"));
}
