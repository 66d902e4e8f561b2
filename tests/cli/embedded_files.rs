//! What the program carries with it: a starter matrix, the stock ones, the schema, completions and manual pages.

use crate::sandbox::{Sandbox, sh};

#[test]
fn init_writes_a_matrix_that_plans_and_never_replaces_the_users_own() {
    let sandbox = Sandbox::without_guests("");
    sandbox.kmatrix("init").exits(0).says("kmatrix run matrix.yaml");
    sandbox.kmatrix("plan matrix.yaml").exits(0).says("2 cells");
    let schema = sandbox.read(sandbox.read("matrix.yaml").lines().next().unwrap().split('=').nth(1).unwrap());
    assert_eq!(schema, sandbox.kmatrix("schema").exits(0).stdout);
    sandbox.write("matrix.schema.json", schema.replace("draft-07", "draft-06"));
    sandbox.kmatrix("init other.yaml").exits(0);
    assert_eq!(sandbox.read("matrix.schema.json"), schema);
    sandbox.write("matrix.yaml", "mine");
    sandbox.kmatrix("init").exits(2).says("matrix.yaml is there already");
    assert_eq!(sandbox.read("matrix.yaml"), "mine");
}

#[test]
fn stock_matrix_is_found_by_name_unless_the_user_has_a_file_of_that_name() {
    let sandbox = Sandbox::without_guests("");
    sandbox.kmatrix("plan ipv6-full").exits(0).says("ipv6-full: 16 cells");
    sandbox.kmatrix("plan matrices/ipv6.yaml").exits(0).says("is the stock matrix");
    sandbox.write("ipv6", "extends: base.yaml");
    sandbox.kmatrix("plan ipv6").exits(0).says("1 cell");

    sandbox.kmatrix("init --stock").exits(0);
    sandbox.write("matrices/10g.yaml", "extends: ../base.yaml");
    sandbox.kmatrix("plan 10g").exits(0).says("1 cell");
    sh(&sandbox.path("matrices"), "ls ../kernels/patches/bigger-io/0001-*; rm ipv6.yaml");
    sandbox.kmatrix("plan matrices/patchset.yaml").exits(0);
    sandbox.kmatrix("plan matrices/ipv6.yaml").exits(2).says("cannot read the matrix");
}

#[test]
fn bash_completes_a_flag_and_each_command_has_a_manual_page() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write("completions", sandbox.kmatrix("completions bash").exits(0).stdout);
    let complete = "bash -c '. ./completions; COMP_WORDS=(kmatrix run --bud) COMP_CWORD=2; _kmatrix kmatrix --bud run; echo $COMPREPLY'";
    assert_eq!(sh(&sandbox.path(""), complete), "--budget");
    sandbox.kmatrix("man pages").exits(0);
    assert!(
        sandbox.read("pages/kmatrix-bisect.1").contains(r"first\-parent")
            && sandbox.read("pages/kmatrix.1").contains("Exit codes")
    );
}
