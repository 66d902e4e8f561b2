//! Clones and git settings of the kinds that users have.

use crate::sandbox::{Toy, nfs_c};

fn clone(toy: &Toy, option: &str, name: &str) {
    toy.sh(&format!(
        "git -C linux config uploadpack.allowFilter true && git -C linux config uploadpack.allowAnySHA1InWant true && \
         git clone -q --no-checkout {option} \"file://$PWD/linux\" {name}"
    ));
}

#[test]
fn partial_clone_gets_the_files_that_it_lacks_or_says_how_to() {
    let toy = Toy::new();
    for (filter, name) in [("blob:none", "blobless"), ("tree:0", "treeless"), ("blob:none", "offline")] {
        clone(&toy, &format!("--filter={filter}"), name);
    }
    assert_eq!(toy.built("git: blobless, ref: v0"), "read old, write old");
    assert_eq!(
        toy.built("git: treeless, ref: HEAD~2, patches: [cherry-pick: HEAD~1]"),
        "read né=w, write half"
    );
    toy.sh("mv linux away");
    toy.build("git: offline").exits(4).says("is a partial clone").says("fetch --refetch --no-filter origin");
    toy.sh("mv away linux && git -C offline fetch -q --refetch --no-filter origin && mv linux away");
    assert_eq!(toy.built("git: offline"), "read né=w, write new");
}

#[test]
fn shallow_clone_builds_and_what_needs_its_cut_history_says_how_to_get_that() {
    let toy = Toy::new();
    toy.sh("cd linux && git checkout -q -b side v0 && git commit -q --allow-empty -m far && \
            git commit -q --allow-empty -m near && git checkout -q series && git merge -q --no-ff -m merge side");
    clone(&toy, "--depth=2", "shallow");
    assert_eq!(toy.built("git: shallow"), "read né=w, write new");
    for kernel in ["git: shallow, ref: HEAD~2", "git: shallow, patches: [revert: HEAD~1]"] {
        toy.build(kernel).exits(2).says("shallow fetch --unshallow");
    }
    toy.0
        .kmatrix("bisect m.yaml --repo shallow --good HEAD~1 --bad HEAD")
        .exits(2)
        .says("lacks the history before");
}

#[test]
fn sha256_by_default_and_bare_repositories_only_by_name_do_not_stop_a_build() {
    let mut toy = Toy::new();
    toy.sh("git clone -q --bare linux bare.git && git -C linux archive -o ../linux.tar --prefix=l/ v0 && \
            git init -q --object-format=sha256 long && git -C linux archive series | tar -x -C long && \
            cd long && git add -A && git commit -q -m all");
    toy.0.write(".gitconfig", "[safe]\nbareRepository = explicit\n");
    toy.0.environment.push(("GIT_DEFAULT_HASH", "sha256".into()));
    assert_eq!(toy.built("git: bare.git, ref: v0, patches: [cherry-pick: series~2]"), "read né=w, write old");
    assert_eq!(toy.built("tarball: linux.tar, config: [CONFIG_A=y]"), "read old, write old");
    assert_eq!(toy.built("git: long"), "read né=w, write new");
    toy.0.write("long/nfs.c", nfs_c("own", "own"));
    assert_eq!(toy.built("tree: long"), "read own, write own");
}
