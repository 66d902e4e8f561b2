//! The user's own fio jobs, in real guests.

use crate::sandbox::Sandbox;

#[test]
fn each_group_of_a_job_has_its_own_sample_and_a_command_line_serves_as_a_file() {
    let sandbox = Sandbox::new(
        "workloads:\n- fio: {job: phases.fio}\n\
         - fio: {name: scatter, job: 'fio --name=a --rw=randread --bs=64k --size=4m --norandommap --minimal'}",
    );
    sandbox.write(
        "phases.fio",
        "[global]\nbs=64k\nsize=1m\ndirect=1\n[fill]\nrw=write\n\
         [slow]\nstonewall\nrw=read\nrate=512k\n[slower]\nnew_group\nrw=read\nsize=512k\nrate=256k\n",
    );
    sandbox.run().exits(0).says("`--minimal` is left out");
    let export = sandbox.export();
    let value = |filter: &str| export.value(&format!("valid=true {filter}"));
    assert!(export.rows("workload=fio test=job").is_empty());
    assert_eq!(
        ["fill", "slow"].map(|test| value(&format!("test={test} metric=rpc.client.WRITE"))),
        [16.0, 0.0]
    );
    // fio does not wait after the last of n blocks, so it may be over its limit by 1 ÷ (n − 1).
    for (test, limit) in [("slow", 524_288.0 * 16.0 / 15.0), ("slower", 262_144.0 * 8.0 / 7.0)] {
        let speed = value(&format!("test={test} metric=throughput"));
        assert!(
            speed <= limit * 1.01 && value(&format!("test={test} metric=rate")) * 65536.0 <= limit * 1.01,
            "{test} {speed}"
        );
    }
    assert!(
        value("workload=scatter test=job metric=rpc.client.READ")
            < value("workload=scatter metric=bytes") / 65536.0
    );
}

#[test]
#[ignore = "slow: it boots for what the unit tests show on paper"]
fn phase_that_is_judged_alone_finds_what_the_one_before_it_writes() {
    let sandbox = Sandbox::new(
        "workloads: [fio: {job: '--filename=f --size=1m --bs=64k --verify=crc32c --name=fill --rw=write --do_verify=0 \
         --name=check --stonewall --rw=read'}]\njudge: check\nrounds: 2\nmatrix: {link.mtu: [1500, 9000]}\ncompare: link.mtu",
    );
    sandbox.run().exits(0);
    assert_eq!(sandbox.export().values("test=check round=1 metric=bytes valid=true"), [1_048_576.0; 2]);
}
