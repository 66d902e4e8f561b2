//! Real kernels, provoked. `tests/consoles` has what they print, for the quick test of titles.

use crate::sandbox::Sandbox;

/// With `KEEP_CONSOLES` set to a folder, the console is saved there.
fn provoke(sandbox: &Sandbox, name: &str, settings: &str, title: &str) -> Option<String> {
    let finished = sandbox.kmatrix(&format!("run m.yaml --out {name} {settings}"));
    if let Some(folder) = std::env::var_os("KEEP_CONSOLES") {
        let console = sandbox.read(&format!("{name}/logs/round-1/1-default/client.log"));
        std::fs::write(
            std::path::Path::new(&folder).join(format!("{name}.log")),
            format!("TITLE: {title}\n{console}"),
        )
        .unwrap();
    }
    Some(finished.stdout).filter(|said| !said.contains(&format!("({title}); console: ")))
}

#[test]
#[ignore = "slow, builds kernels: a kernel build"]
fn each_kind_of_crash_gets_its_title() {
    // The shell has real-time priority. If it had to yield with the spinlock held, the kernel would report that first.
    let sandbox = Sandbox::alone(
        "kernels: {k: {debian_source: 6.1, config: [debug, CONFIG_DEBUG_FS=y, CONFIG_RUNTIME_TESTING_MENU=y, CONFIG_LKDTM=y, \
         CONFIG_XFS_FS=n, CONFIG_EXT4_FS=n, CONFIG_BRIDGE=n]}}\ntimeout: {boot: 5m}\n\
         client: {kernel: k, sysctl: {kernel.hung_task_timeout_secs: 4, kernel.watchdog_thresh: 4}}\n\
         workloads: [command: {run: 'ls; mount -t debugfs none /sys/kernel/debug; chrt -f -p 99 $$ && \
         echo $KIND > /sys/kernel/debug/provoke-crash/DIRECT', packages: [util-linux], warm_up: false}]",
    );
    let provocations = [
        ("null", "EXCEPTION", "BUG: KASAN: null-ptr-deref in lkdtm_EXCEPTION"),
        ("bug", "BUG", "kernel BUG in lkdtm_BUG"),
        ("warning", "WARNING", "WARNING in lkdtm_WARNING"),
        ("lockdep", "SPINLOCKUP", "WARNING: lock held when returning to user space in lkdtm_SPINLOCKUP"),
        ("kasan", "SLAB_LINEAR_OVERFLOW", "BUG: KASAN: slab-out-of-bounds in lkdtm_SLAB_LINEAR_OVERFLOW"),
        ("hung-task", "HUNG_TASK", "task hung in lkdtm_HUNG_TASK"),
        ("soft-lockup", "SOFTLOCKUP", "soft lockup in lkdtm_SOFTLOCKUP"),
    ];
    let each = provocations.map(|(name, kind, title)| {
        provoke(&sandbox, name, &format!("--set workloads.command.env.KIND={kind}"), title)
    });
    assert!(each.iter().all(Option::is_none), "{each:#?}");
}

#[test]
#[ignore = "slow: the oldest and the newest stock kernel"]
fn warning_has_one_title_in_the_old_format_and_the_new() {
    let sandbox = Sandbox::alone("client: {cmdline: rcutree.rcu_fanout_leaf=1}");
    let each = ["5.10", "7.2"].map(|series| {
        provoke(
            &sandbox,
            &format!("warning-{series}"),
            &format!("--set client.kernel=debian-{series}"),
            "WARNING in rcu_init_geometry",
        )
    });
    assert!(each.iter().all(Option::is_none), "{each:#?}");
}
