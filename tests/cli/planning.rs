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
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let lacks_kernels = ["regressions.yaml", "explore.yaml", "applications.yaml"];
    for file in files.filter(|path| path.is_file() && !lacks_kernels.iter().any(|name| path.ends_with(name)))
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

#[test]
fn what_will_have_no_effect_is_told_by_plan_and_by_run() {
    let sandbox = Sandbox::without_guests("link: {bridge: br0}\nmatrix: {mount.vers: [3, 4.2]}");
    let no_effect = "m.yaml:2:16: `link.bridge` has no effect";
    sandbox.kmatrix("plan m.yaml").exits(0).says(no_effect).says("add `compare: mount.vers`");
    let plan = sandbox.kmatrix("plan m.yaml --json --set mount.nconnect=4").exits(0).json();
    assert!(plan["warnings"][0].as_str().unwrap().starts_with(no_effect));
    assert_eq!(plan["settings"][1]["mount"]["options"][0], "nconnect=4");
    sandbox
        .kmatrix("run m.yaml --executor local --shards 2 --sbatch=-p")
        .says(no_effect)
        .says("add `compare: mount.vers`")
        .says("--shards has no effect without --executor slurm")
        .says("--sbatch has no effect");
}

#[test]
fn fio_job_is_opened_however_it_was_saved() {
    let sandbox = Sandbox::without_guests("workloads: [fio: {job: a.fio}]");
    let job = "; caf\u{e9}\n[a]\nsize=${BIG}\n[b]\nstonewall\n";
    let in_utf_16 =
        format!("\u{feff}{job}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let in_latin_1 = job.chars().map(|c| u8::try_from(c).unwrap()).collect();
    for saved in [job.as_bytes().to_vec(), in_utf_16, in_latin_1] {
        sandbox.write("a.fio", saved);
        let plan = sandbox.kmatrix("plan m.yaml --json").exits(0);
        let plan = plan.says("a.fio:3:1: the guest has no variable BIG").json();
        assert_eq!(
            plan["settings"][0]["workloads"][0]["kind"]["fio"]["phases"][1]["text"],
            "[b]\nstonewall\n"
        );
    }
}

#[test]
fn matrix_too_large_to_hold_is_refused_within_a_small_memory() {
    let values = Vec::from_iter((1..=316).map(|value| value.to_string())).join(", ");
    let mut sandbox = Sandbox::without_guests(&format!(
        "workloads: [command: {{run: {}}}]\nmatrix: {{server.threads: [{values}], workloads.command.held_open: [{values}]}}",
        "x".repeat(900_000)
    ));
    sandbox.launcher = ["sh", "-c", "ulimit -v 2000000; exec \"$@\"", "sh"].map(str::to_owned).into();
    sandbox.kmatrix("plan m.yaml").exits(2).says("the settings of these 99856 cells take over 256M");
}

#[test]
fn plan_refuses_a_workloads_file_that_a_run_could_not_read() {
    let sandbox = Sandbox::without_guests("workloads: [command: {run: a.sh, files: [a.sh]}]");
    sandbox.kmatrix("plan m.yaml").exits(2).says("/a.sh is not there");
    sandbox.write("a.sh/inside", "");
    sandbox.kmatrix("plan m.yaml").exits(0);
}
