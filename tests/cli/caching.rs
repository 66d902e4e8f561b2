//! The cache: what is pruned and what never is, its limit, and its use by a group.

use crate::sandbox::{Sandbox, Toy};

#[test]
fn prune_takes_no_folder_that_kmatrix_did_not_make() {
    let toy = Toy::new();
    let theirs =
        ["builds/project/a.o", "images/.holiday.partial/a.jpg", "kernels/0123456789abcdef01234567/vmlinuz"];
    theirs.iter().for_each(|name| toy.0.write(&format!("cache/{name}"), "theirs"));
    let image = toy.image("git: linux");
    toy.0.kmatrix("cache prune --all").exits(0).says("Removed 2 items");
    assert!(!image.exists());
    assert_eq!(theirs.map(|name| toy.0.read(&format!("cache/{name}"))), ["theirs"; 3]);
}

/// Everything in the cache was last used two days ago.
fn let_days_pass(toy: &Toy) {
    toy.sh("touch -d '2 days ago' cache/.trimmed cache/*/.*.lock");
}

#[test]
fn cache_over_its_limit_loses_what_is_idle_and_keeps_what_was_just_used() {
    let mut toy = Toy::new();
    toy.0.kmatrix("cache").exits(0).says("whose limit is 20G");
    let first = toy.image("git: linux, ref: v0");
    let_days_pass(&toy);
    let second = toy.image("git: linux, ref: series~1");
    assert!(first.exists());

    toy.0.environment.push(("KMATRIX_CACHE_SIZE", "1K".into()));
    let_days_pass(&toy);
    toy.image("git: linux, ref: series~1");
    let third = toy.image("git: linux, ref: series");
    assert_eq!([first, second, third].map(|image| image.exists()), [false, true, true]);
}

#[test]
fn kernel_of_an_unfinished_run_outlasts_the_limit_until_the_run_is_deleted() {
    let mut toy = Toy::new();
    let image = toy.image("tree: linux");
    // The shard's folder is made, and then there is no Slurm to run it.
    toy.0.write_program("bin/squeue", "#!/bin/sh\n");
    toy.0.write_program("bin/sbatch", "#!/bin/sh\nexit 1\n");
    toy.0.write_program("bin/scancel", "#!/bin/sh\n");
    let path = format!("{}:{}", toy.0.path("bin").display(), std::env::var("PATH").unwrap());
    toy.0.environment.extend([("PATH", path), ("KMATRIX_CACHE_SIZE", "1K".into())]);
    toy.0
        .kmatrix("run k.yaml --set client.kernel=k --set server.kernel=k --executor slurm --out run")
        .says("sbatch failed");

    let_days_pass(&toy);
    toy.image("git: linux, ref: v0");
    toy.0.kmatrix("cache prune --older-than 0s").exits(0);
    assert!(image.exists());
    toy.0.kmatrix("cache").says("(kept for ");
    toy.sh("rm -r run.shards");
    toy.0.kmatrix("cache prune --older-than 0s").exits(0);
    assert!(!image.exists());
}

/// From here on kmatrix runs with umask 022, as this user of the group 4000. Only root can be another user, so for
/// anyone else it stays the same one.
fn become_user(sandbox: &mut Sandbox, user: u32) {
    let switch = format!("setpriv --reuid {user} --regid {user} --groups 4000");
    let switch = if nix::unistd::geteuid().is_root() { switch.as_str() } else { "" };
    // By its descriptor, since that user may not be let into the program's folder.
    let script = format!("umask 022; exec {switch} /proc/self/fd/9 \"$@\" 9< \"$0\"");
    sandbox.launcher = vec!["sh".into(), "-c".into(), script];
}

#[test]
fn users_of_a_groups_cache_share_its_kernels_whatever_their_umask() {
    let mut toy = Toy::new();
    toy.sh(
        "chmod 755 .; mkdir -m 770 cache; chgrp 4000 cache || true; git -C linux archive -o ../linux.tar v0
            git -C linux diff v0 series > new.patch",
    );
    become_user(&mut toy.0, 4001);
    let image = toy.image("tarball: linux.tar");
    assert_eq!(toy.sh("find cache -path 'cache/builds/*' -prune -o ! -perm -g+rw -print"), "");

    become_user(&mut toy.0, 4002);
    toy.0.kmatrix("doctor").says("ok      cache ");
    assert_eq!(toy.image("tarball: linux.tar"), image);
    assert_eq!(toy.built("tarball: linux.tar, patches: [new.patch]"), "read né=w, write new");
    toy.0.kmatrix("cache prune --all").exits(0);
    assert!(!image.exists());
}

#[test]
fn doctor_and_a_build_both_say_how_to_share_a_cache_that_this_user_cannot_write() {
    let mut toy = Toy::new();
    toy.sh("chmod 755 .; mkdir -m 777 cache; mkdir -m 555 cache/kernels; chmod +t cache; echo > vmlinuz");
    become_user(&mut toy.0, 4002);
    toy.0.kmatrix("doctor").exits(4).says("MISSING this user cannot write to").says("chmod -R g+rwX");
    toy.build("image: vmlinuz").exits(4).says("chmod -R g+rwX");
}
