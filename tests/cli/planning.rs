//! What is decided before any boot.

use crate::sandbox::{Sandbox, repository};

#[test]
fn stock_matrices_plan_with_no_network_and_no_qemu() {
    let mut sandbox = Sandbox::without_guests("");
    sandbox.environment.push(("KMATRIX_QEMU", "/nonexistent".into()));
    let plan = |file: &std::path::Path| {
        sandbox.kmatrix(&format!("plan --json '{}'", file.display())).exits(0).json()
    };
    let folder = repository().join("matrices");
    for file in
        std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
    {
        assert!(plan(&file)["cells"].as_array().unwrap().len() > 1, "{file:?}");
    }
    let cells = &plan(&folder.join("ipv6.yaml"))["cells"];
    let last = serde_json::json!({"id": "debian-6.12/4.2/6", "axes": {"client.kernel": "debian-6.12", "mount.vers": "4.2", "link.ip": "6"}});
    assert_eq!((cells.as_array().unwrap().len(), &cells[7]), (8, &last));
}

#[test]
fn bad_input_is_exit_2_and_a_host_without_qemu_is_exit_4() {
    let mut sandbox = Sandbox::without_guests("");
    sandbox.environment.push(("KMATRIX_QEMU", "/nonexistent".into()));
    sandbox.kmatrix("run m.yaml --set client.memroy=1G").exits(2).says("did you mean `memory`?");
    sandbox.kmatrix("run absent.yaml").exits(2).says("absent.yaml");
    sandbox.kmatrix("run m.yaml --rounds 0").exits(2);
    sandbox.kmatrix("export .").exits(2).says("not a run folder");
    sandbox.kmatrix("run m.yaml --out .").exits(2).says("not empty");
    sandbox.run().exits(4).says("qemu-system-x86");
    assert!(!sandbox.path("run").exists());
}

#[test]
fn mistake_in_a_bisect_step_is_exit_128_and_so_never_reaches_git_as_an_answer() {
    let sandbox = Sandbox::without_guests("");
    for mistake in [
        "bisect-step",
        "bisect-step m.yaml --sied client",
        "bisect-step m.yaml",
        "bisect-stpe m.yaml",
        "bisect step m.yaml",
        "-x bisect-step",
    ] {
        sandbox.kmatrix(mistake).exits(128);
    }
}
