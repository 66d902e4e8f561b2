//! All that a bisection can search, on a toy source whose "build" hands over one of Debian's kernels.
//! With 6.12 a read is READ_PLUS calls, and with 6.1 it is none.

use crate::sandbox::{Sandbox, sh, signal, wait_until};
use serde_json::Value;

const MAKEFILE: &str = r#"
KERNEL = $(if $(shell grep -s CONFIG_NEWER=y $(O)/.config),$(NEW),$($(shell cat Kconfig)))
MODULES = $(wildcard $(addprefix $(KERNEL)/modules/,nfs* sunrpc lockd grace *rpc*gss* virtio* *failover fscache netfs dns_resolver rng_core))
allnoconfig:
	cp $(KCONFIG_ALLCONFIG) $(O)/.config
olddefconfig:
	cat $(or $(KERNEL),$(OLD))/config $(O)/.config > $(O)/both && mv $(O)/both $(O)/.config
vmlinux:
	@test -n "$(KERNEL)" || { echo "nfs.c:1: error: unfinished"; exit 1; }
	ln -sf $(KERNEL)/vmlinux $(O)/vmlinux
modules:
	@rm -f $(O)/modules.order; for m in $(MODULES); do ln -sf $$m $(O)/$${m##*/}.ko; echo $${m##*/}.o >> $(O)/modules.order; done
"#;
pub const SIGNAL: &str = "--side client --metric rpc.client.READ_PLUS";

/// Commits of these subjects, in which the kernel is the old one, the new one, or broken:
///
///     start ─ a ─ broken ─ mended ─ merge ─ last
///             └── b ─ culprit ─ c ──┘
pub fn set_up() -> Sandbox {
    let mut sandbox = Sandbox::new("workloads: [iozone: {sizes: 1M, tests: [read]}]");
    let [old, new] = ["debian-6.1", "debian-6.12"].map(|name| sandbox.kernel(name).display().to_string());
    sandbox.write("linux/Makefile", format!("OLD = {old}\nNEW = {new}\n{MAKEFILE}"));
    sandbox.write("m.yaml", format!("extends: base.yaml\nworkloads: [iozone: {{sizes: 1M, tests: [read]}}]\nserver.kernel: {{image: {old}/vmlinux, modules: modules}}"));
    sandbox.environment.push(("KMATRIX_CACHE", sandbox.path("cache").to_string_lossy().into_owned()));
    sh(
        &sandbox.path(""),
        &format!(
            "mkdir modules; cd {old}/modules; for m in nfs* sunrpc lockd grace *rpc*gss* virtio* *failover; do cp $m \"$OLDPWD/modules/$m.ko\"; done"
        ),
    );
    sh(
        &sandbox.path("linux"),
        "commit() { mkdir -p $2; echo $1 > $2/$1; git add -A; git commit -q -m $1; git tag $1; }
         git init -q -b main; echo OLD > Kconfig; commit start mm; commit a fs
         git checkout -q -b topic; commit b fs; echo NEW > Kconfig; commit culprit fs; commit c mm
         git checkout -q main; echo > Kconfig; commit broken fs; echo OLD > Kconfig; commit mended mm
         git merge -q -m merge topic; git tag merge; commit last mm",
    );
    sandbox
}

pub fn hash_of(sandbox: &Sandbox, tag: &str) -> String {
    sh(&sandbox.path("linux"), &format!("git rev-parse {tag}"))
}

pub fn result(sandbox: &Sandbox, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&sandbox.kmatrix(&format!("bisect --json {arguments}")).exits(code).stdout).unwrap()
}

#[test]
#[ignore = "slow: a whole bisection"]
fn killed_bisection_goes_on_from_its_journal_and_ends_with_a_fixes_line() {
    let sandbox = set_up();
    let killed =
        sandbox.start(&format!("bisect m.yaml --repo linux --good start --bad last {SIGNAL} --out run"));
    let rounds =
        || sandbox.read("run/journal.jsonl").lines().filter(|line| line.starts_with("{\"round\"")).count();
    wait_until("a probe is measured", || (rounds() >= 4).then_some(()));
    signal(killed.id(), nix::sys::signal::Signal::SIGKILL);
    killed.finish().says("candidates left, about");
    let before = sandbox.read("run/journal.jsonl");

    let result = result(&sandbox, "--resume run", 0);
    let culprit = hash_of(&sandbox, "culprit");
    assert_eq!(
        (&result["outcome"], &result["culprits"][0]["commit"]),
        (&"found".into(), &culprit.as_str().into())
    );
    assert!(result["culprits"][0]["counts"][0] == 0.0 && result["culprits"][0]["change"].is_null());
    let journal = sandbox.read("run/journal.jsonl");
    assert!(journal.starts_with(&before) && result["boots"] == journal.matches("\"repeat_seconds\"").count());
    assert!(sandbox.read("run/result.txt").ends_with(&format!("\nFixes: {culprit:.12} (\"culprit\")\n")));
    assert!(crate::reports::in_browser(&sandbox, "run/report.html").contains("<circle"));

    sandbox
        .kmatrix("bisect m.yaml --repo linux --good a --bad last --out run")
        .exits(2)
        .says("holds another bisection");
    sandbox.kmatrix("bisect --resume run").exits(0).says("On the client, the commit is");
    assert_eq!(
        (sandbox.read("run/journal.jsonl"), sh(&sandbox.path("linux"), "git status --porcelain")),
        (journal, String::new())
    );
}

#[test]
#[ignore = "slow: a bisection"]
fn git_gets_good_bad_and_skip_under_its_users_own_terms_and_from_a_subfolder() {
    let sandbox = set_up();
    sh(&sandbox.path("linux"), "git worktree add -q --detach ../linked last");
    let start = "--no-checkout --term-old=plain --term-new=plus last start";
    let finished =
        sandbox.git_bisect(&sandbox.path("linked/mm"), start, &format!("../../m.yaml {SIGNAL}")).exits(0);
    finished.says(&format!("{} is the first plus commit", hash_of(&sandbox, "culprit")));
    sh(&sandbox.path("linked"), "git update-ref BISECT_HEAD broken");
    let mut step = sandbox.command(&format!("bisect-step ../m.yaml {SIGNAL}"));
    assert_eq!(step.current_dir(sandbox.path("linked")).output().unwrap().status.code(), Some(125));
    assert_eq!(sh(&sandbox.path("linked"), "git status --porcelain --ignored"), "");
}

#[test]
fn mistakes_are_named_and_a_killed_qemu_counts_against_no_commit() {
    let sandbox = set_up();
    for (arguments, words) in [
        ("--good last --bad start", "--find improvement"),
        ("--good start --bad lsat", "has no commit `lsat`"),
        ("--good start --bad last --path net", "no commit in the range touches net"),
        ("--good start --bad last --test raed", "did you mean `read`?"),
        ("--good start --bad last --set 'matrix.mount.vers=[3, 4.2]'", "--set 'mount.vers=3'"),
        ("--good start --bad broken --side client", "error: unfinished"),
        ("--good start --series m.yaml", "holds no patch"),
    ] {
        sandbox.kmatrix(&format!("bisect m.yaml --repo linux {arguments}")).exits(2).says(words);
    }
    sandbox
        .kmatrix("bisect m.yaml --kernels debian-6.1,debain-6.12")
        .exits(2)
        .says("did you mean `debian-6.12`?");
    let mut sandbox = sandbox;
    sandbox.wrap_qemu("kill -9 $$");
    sandbox
        .kmatrix("bisect m.yaml --repo linux --good start --bad last --side client --out run")
        .exits(4)
        .says("3 times in a row");
    assert!(!sandbox.read("run/journal.jsonl").contains("\"round\""));
}

#[test]
#[ignore = "slow: three bisections"]
fn first_parent_blames_the_merge_a_path_limit_holds_and_a_merge_base_is_tested() {
    let sandbox = set_up();
    let search = |arguments: &str| result(&sandbox, &format!("m.yaml --repo linux {SIGNAL} {arguments}"), 0);
    assert_eq!(search("--good start --bad last --first-parent")["culprits"][0]["subject"], "merge");
    assert_eq!(search("--good start --bad last --path fs")["culprits"][0]["subject"], "culprit");
    let forked = search("--good mended --bad c");
    assert_eq!(forked["culprits"][0]["subject"], "culprit");
    assert!(forked["history"][0]["probes"].as_array().unwrap().iter().any(|probe| probe["subject"] == "a"));
}

#[test]
#[ignore = "slow: two bisections"]
fn series_gives_a_patch_and_two_configs_give_an_option() {
    let sandbox = set_up();
    sh(&sandbox.path("linux"), "git format-patch -q -o ../series start..c");
    let search = |arguments: &str| {
        result(&sandbox, &format!("m.yaml --repo linux --good start {SIGNAL} {arguments}"), 0)
    };
    assert_eq!(
        search("--series series")["culprits"][0]["subject"],
        "0003-culprit.patch (\"[PATCH 3/4] culprit\")"
    );
    sandbox.write("good.config", "CONFIG_A=y\n# CONFIG_NEWER is not set\nCONFIG_GONE=y\n");
    sandbox.write("bad.config", "\u{feff}CONFIG_A=m\r\nCONFIG_NEWER=y\r\nCONFIG_Z=y\r\n");
    assert_eq!(search("--configs good.config bad.config")["culprits"][0]["commit"], "CONFIG_NEWER=y");
}

const RELEASES: &str = "m.yaml --side client --kernels debian-5.10,debian-6.1,debian-6.12,debian-7.2";

#[test]
#[ignore = "slow: a bisection"]
fn released_kernels_are_searched_for_a_count_that_fell() {
    let sandbox = Sandbox::new("");
    let result = result(&sandbox, &format!("{RELEASES} --metric rpc.client.READ --find improvement"), 0);
    assert_eq!((&result["culprits"][0]["commit"], &result["test"]), (&"debian-6.12".into(), &"read".into()));
}

#[test]
#[ignore = "slow: a bisection"]
fn command_that_fails_on_half_of_the_boots_is_followed_to_its_release() {
    let flaky = "ls; case $(uname -r) in 5.*|6.1.*) ;; *) [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ];; esac";
    let sandbox = Sandbox::new(&format!("workloads: [command: {{run: '{flaky}', warm_up: false}}]"));
    let result = result(&sandbox, &format!("{RELEASES} --metric failure"), 0);
    println!("{result:#}");
    assert_eq!(
        (&result["culprits"][0]["commit"], &result["culprits"][0]["failures"][0]),
        (&"debian-6.12".into(), &0.into())
    );
}
