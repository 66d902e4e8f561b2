//! What a bisection does so that the way in which kernels are built is not blamed on a commit.

use crate::bisect_ranges::{SIGNAL, hash_of, result, set_up};
use crate::sandbox::{Sandbox, sh};
use serde_json::json;

#[test]
#[ignore = "slow: a whole bisection"]
fn result_says_which_builds_needed_fixups_and_how_the_culprits_config_differs() {
    let sandbox = set_up();
    sh(&sandbox.path("linux"), "git diff broken mended -- Kconfig > ../mend.diff");
    let kernel = "--set 'client.kernel={git: linux, fixups: [mend.diff]}'";
    let result = result(
        &sandbox,
        &format!("m.yaml --repo linux --good broken --bad merge --first-parent {SIGNAL} {kernel} --out run"),
        0,
    );
    let (build, note) = (format!("client {}", hash_of(&sandbox, "broken")), "needed the fixups mend.diff");
    assert_eq!(result["build_notes"], json!({ &build: note }));
    let text = sandbox.read("run/result.txt");
    assert!(
        text.contains(&format!("{build}: {note}")) && text.contains("Their configs differ too"),
        "{text}"
    );
    let differences = result["culprits"][0]["config_differences"].as_array().unwrap();
    let gcc = differences.iter().find(|difference| difference["option"] == "CONFIG_GCC_VERSION").unwrap();
    assert_eq!(["before", "after"].map(|side| &gcc[side].as_str().unwrap()[..2]), ["12", "14"]);
}

#[test]
#[ignore = "slow: boots a kernel that does not"]
fn kernel_that_builds_and_does_not_boot_gets_its_fixups_and_has_them_when_resumed() {
    let sandbox = set_up();
    sh(
        &sandbox.path("linux"),
        "old=$(sed -n 's/^OLD = //p' Makefile); mkdir ../dead; cp $old/vmlinux ../dead; ln -s $old/config $old/modules ../dead
         dd if=/dev/zero of=../dead/vmlinux bs=1M seek=3 count=8 conv=notrunc
         git checkout -q start; echo \"DEAD = $PWD/../dead\" | cat - Makefile > ../Makefile; mv ../Makefile .
         echo DEAD > Kconfig; git commit -qam dead; git diff HEAD start -- Kconfig > ../mend.diff",
    );
    let run =
        "run m.yaml --out run --set timeout.boot=30s --set 'client.kernel={git: linux, fixups: [mend.diff]}'";
    sandbox.kmatrix(run).exits(0).says("does not boot as it is").says("needed the fixups mend.diff to boot");
    sandbox.kmatrix("cache prune --all").exits(0);
    assert!(!sandbox.kmatrix("run --resume run --rounds 2").exits(0).stderr.contains("does not boot"));
}

#[test]
#[ignore = "slow: a whole bisection"]
fn every_commit_gets_the_compiler_that_the_good_end_needed() {
    let mut sandbox = set_up();
    sandbox.write_program("bin/gcc-8", "#!/bin/sh\nexec gcc \"$@\"\n");
    sandbox
        .environment
        .push(("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap())));
    sh(
        &sandbox.path("linux"),
        "git checkout -q start; printf 'VERSION = 4\\nPATCHLEVEL = 19\\n$(if $(filter gcc-8,$(CC)),,$(error too new))\\n' >> Makefile
         git commit -qam old; git tag old; git checkout -q culprit -- .; git commit -qm new; git tag new",
    );
    let result = result(&sandbox, &format!("m.yaml --repo linux --good old --bad new {SIGNAL}"), 0);
    assert_eq!(result["build_notes"][format!("client {}", hash_of(&sandbox, "new"))], "was built with gcc-8");
}

/// The patch only renames the kernel, and the workload takes a tenth longer under that name.
#[test]
#[ignore = "slow, builds kernels: builds a kernel, and three more from that"]
fn small_change_is_confirmed_on_second_builds_whose_code_lies_elsewhere() {
    let work = "ls; case $(uname -r) in *slow*) sleep 1.7;; *) sleep 1.5;; esac";
    let sandbox = Sandbox::alone(&format!(
        "kernels: {{own: {{debian_source: '5.10'}}}}\nclient.kernel: own\nserver.kernel: own\nprofile: false\n\
         workloads: [command: {{run: '{work}', warm_up: false}}]"
    ));
    sandbox.write("series/1.diff", "--- /dev/null\n+++ b/localversion-test\n@@ -0,0 +1 @@\n+-slow\n");
    let culprit = &result(&sandbox, "m.yaml --series series --side client --out run", 0)["culprits"][0];
    let text = sandbox.read("run/result.txt");
    println!("{text}");
    assert!(text.contains("laid out differently") && culprit["config_differences"] == json!([]));
    assert!((0.05..0.2).contains(&culprit["second_builds"]["change"].as_f64().unwrap().abs()));

    let records = sandbox.read_json_lines("run/journal.jsonl");
    let address = |name: &str| {
        let key = &records.iter().find(|record| record["built"]["kernel"] == name).unwrap()["built"]["key"];
        let kernel = crate::sandbox::cache().join("kernels").join(key.as_str().unwrap());
        sh(&kernel, "nm vmlinux | grep -w nfs_file_write")
    };
    assert_ne!(address("client 1"), address("client 1, layout 1"));
}
