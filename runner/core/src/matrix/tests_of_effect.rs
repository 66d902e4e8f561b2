//! A setting takes effect, however it is given, or the user is told.

use super::tests::{BASE, load_over, plan, warnings};
use super::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Each line has keys with values other than their defaults, and after `|` the settings that they need.
const KEYS: &str = "
    kernels.k.debian=6.12; kernels.k.suite=trixie; kernels.k.flavour=cloud-amd64 | kernels.k.debian=6.1; client.kernel=k
    kernels.k.package=b.deb; kernels.k.sha256=HASH | kernels.k.package=a.deb; client.kernel=k
    kernels.k.image=b; kernels.k.modules=lib | kernels.k.image=a; client.kernel=k
    kernels.k.git=b; kernels.k.ref=v6.9; kernels.k.compiler=clang | kernels.k.git=a; client.kernel=k
    kernels.k.patches=[a.patch]; kernels.k.fixups=[a.patch]; kernels.k.config=[debug] | kernels.k.git=a; client.kernel=k
    kernels.k.tarball=b.tar | kernels.k.tarball=a.tar; client.kernel=k
    kernels.k.tree=b | kernels.k.tree=a; client.kernel=k
    kernels.k.mainline=v6.9 | kernels.k.mainline=v6.8; client.kernel=k
    kernels.k.debian_source=6.12 | kernels.k.debian_source=6.1; client.kernel=k
    kernels.k.host=true | kernels.k.host=yes; client.kernel=debian-6.1
    SIDE.kernel=debian-6.12; SIDE.cpus=2; SIDE.memory=3G; SIDE.cmdline=quiet; SIDE.modules=[tcp_bbr]
    SIDE.sysctl={vm.swappiness: 1}; SIDE.module_params={nfs.a: 1}; SIDE.write={/sys/a: 1}
    SIDE.appliance=other; SIDE.key=a.key | SIDE.appliance=box; link.kind=tap; link.bridge=br0
    kernel=debian-6.12 | client.kernel=null; server.kernel=null; server.export=tmpfs; kernel=debian-6.1
    tools=bookworm | server.export=ext4
    client.count=2
    client.kernels=[debian-6.1, debian-6.12] | client.kernel=null; client.kernels=[debian-6.1]
    server.export=xfs; server.threads=2; server.sync=false; server.delegations=false; server.max_block_size=64K
    server.options=root_squash; server.lease=20s; server.pnfs=block
    server.software=ganesha; server.readahead=1M; server.cache=cold | server.export=ext4
    server.disk.size=9G; server.disk.iops=50; server.disk.bandwidth=5M/s | server.export=ext4
    server.disk.erase=B | server.disk.erase=A; server.export=xfs; server.appliance=box; link.kind=tap; link.tap=t
    server.external=192.0.2.9:/b; link.bridge=br1; link.address=192.0.2.7/24; link.gateway=192.0.2.3 | \
        server.external=192.0.2.1:/a; link.kind=tap; link.bridge=br0; link.address=192.0.2.2/24
    link.tap=t1 | link.tap=t0; link.kind=tap; server.appliance=box
    link.kind=tap; link.ip=6; link.count=2; link.mtu=9000; link.rate=1Gbit; link.delay=1ms; link.loss=1%; link.model=e1000
    link.queues=2; link.vhost=false; link.offloads.checksum=false; link.offloads.tso=false; link.offloads.lro=false | link.kind=tap
    link.client='05:00.0'; link.server='06:00.0'; link.bind=true | link.kind=vfio; link.client='01:00.0'; link.server='02:00.0'
    mount.vers=3; mount.proto=rdma; mount.sec=krb5; mount.xprtsec=tls; mount.options=soft; mount.readahead=1M
    mount.count=2; mount.block_size=64K; mount.nconnect=2; mount.slots=8
    mount.lock=false | mount.vers=3
    timeout.boot=5m; timeout.stall=5m
    iozone.sizes=1M; iozone.record=4K; iozone.tests=[read]; iozone.direct=true
    iozone.remount=false; iozone.pause=1s; iozone.held_open=3; iozone.name=own
    bonnie.sizes=1M; bonnie.record=4K; bonnie.tests=[putc]; bonnie.char_size=1M; bonnie.byte_size=1K
    records.sizes=20M; records.record=1M; records.tests=[read]
    stream.sizes=2M; stream.record=4K; stream.tests=[read]; stream.duration=1s; stream.simulated_duration=1s; stream.io=mmap; stream.threads=2; stream.shared=true
    stream.reads=10% | stream.tests=[mixed]
    metadata.files=3; metadata.size=2K; metadata.tests=[stat]; tree.files=3; tree.tests=[FIRST]
    applications.tests=[du]; applications.folder=3; applications.tree=3
    locks.count=3; locks.files=3; locks.tests=[contended] | client.count=2
    tcp-stream.tests=[send]; tcp-stream.duration=1s; tcp-stream.simulated_duration=1s; tcp-stream.streams=2
    fio.job=b.fio; fio.files=[c]; fio.env={LD_A: 1} | fio.job=a.fio
    command.run=b; command.setup=b; command.server_setup=b; command.files=[b]; command.packages=[jq] | command.run=a
    command.env={A: 1}; command.reads=1M; command.writes=1M; command.warm_up=false; command.user=7 | command.run=a
    command.metric.pattern=(b); command.metric.unit=ms; command.metric.better=lower | \
        command.run=a; command.metric.pattern=(a); command.metric.better=higher
    suite.run=b; suite.setup=b; suite.server_setup=b; suite.files=[b]; suite.packages=[jq]; suite.env={A: 1} | suite.run=a
    suite.format=junit; suite.cases=[b]; suite.alone=false; suite.patience=9s | suite.run=a
    program.steps=[fsync b]; program.figure=calls; program.only_on=4.2 | program.steps=[fsync a]
    suite.parts=3; suite.part=2 | suite.run=a; suite.parts=2; suite.part=1
    recovery.tests=[nfsd-restart]; recovery.grace=20s; recovery.forget=true; recovery.optional=true
    recovery.rival=false | recovery.tests=[nfsd-restart]
    name=own; judge=[read]; metrics=[rate]; measure=cost; rounds=3; until=answers; repeats=3; budget=1m; show=[rpc]
    clock=real; profile=false; capture=[pcap]; thresholds.floor=2%; thresholds.margin=20%; thresholds.alpha=1%; thresholds.fine_floor=5%
    compare=[link.ip]; exclude=[{link.ip: 6}] | matrix={link.ip: [4, 6]}
    against=previous | matrix={link.mtu: [1500, 2000, 3000]}; compare=link.mtu
    matrix={link.ip: [4, 6]}
";

const KINDS: [&str; 14] = [
    "applications",
    "iozone",
    "bonnie",
    "records",
    "stream",
    "metadata",
    "tree",
    "locks",
    "tcp-stream",
    "fio",
    "command",
    "suite",
    "program",
    "recovery",
];

#[derive(Clone)]
struct Setting {
    path: String,
    typed: String,
}

impl Setting {
    fn value(&self) -> Value {
        serde_yaml::from_str(&self.typed).unwrap()
    }

    /// A workload's kind is a key of the only entry of a list.
    fn put_in(&self, matrix: &mut Value) {
        let mut keys = Vec::from_iter(self.path.split('.'));
        let mut place = matrix;
        if keys[0] == "workloads" {
            if place["workloads"][0].get(keys[1]).is_none() {
                place["workloads"] = json!([{}]);
            }
            place = &mut place["workloads"][0];
            keys.remove(0);
        }
        *keys.into_iter().fold(place, |place, key| &mut place[key]) = self.value();
    }
}

/// Each key, with the settings that it needs.
fn keys() -> Vec<(Setting, Vec<Setting>)> {
    let tree_test = plan("workloads: [tree]").cells[0].settings.workloads[0].tests()[0];
    let settings = |text: &str| {
        let setting = |(path, typed): (&str, &str)| {
            let is_of_workload = KINDS.contains(&path.split('.').next().unwrap());
            Setting {
                path: format!("{}{path}", if is_of_workload { "workloads." } else { "" }),
                typed: typed.replace("HASH", &"ab".repeat(32)).replace("FIRST", tree_test),
            }
        };
        Vec::from_iter(text.split(';').filter_map(|item| item.trim().split_once('=')).map(setting))
    };
    let lines = BTreeSet::from_iter(
        KEYS.lines().flat_map(|it| ["client", "server"].map(|side| it.replace("SIDE", side))),
    );
    let of_line = |line: &String| {
        let (keys, needs) = line.split_once('|').unwrap_or((line, ""));
        Vec::from_iter(settings(keys).into_iter().map(|key| (key, settings(needs))))
    };
    lines.iter().flat_map(of_line).collect()
}

/// All of a plan but how its cells are named.
fn meaning(loaded: &Loaded) -> Value {
    let mut plan = loaded.plan.clone();
    plan.axes.clear();
    plan.cells.iter_mut().for_each(|cell| (cell.id, cell.values) = Default::default());
    serde_json::from_str(&serde_json::to_string(&plan).unwrap().replace(&here(), "/m")).unwrap()
}

/// Where a path in `--set` starts from.
fn here() -> String {
    std::env::current_dir().unwrap().display().to_string()
}

fn load(base: &Value, overlay: &Value, sets: &[&str]) -> Result<Loaded> {
    let overlay =
        overlay.as_object().filter(|keys| !keys.is_empty()).map(|keys| serde_yaml::to_string(keys).unwrap());
    load_over(&overlay.unwrap_or_default(), &base.to_string(), sets)
}

/// The matrix with the key given in each way that it can be, the plain file first.
fn in_each_way(base: &Value, key: &Setting) -> Vec<(&'static str, Result<Loaded>)> {
    let (mut file, mut overlay, nothing) = (base.clone(), json!({}), json!({}));
    key.put_in(&mut file);
    key.put_in(&mut overlay);
    let (section, set) = (key.path.split('.').next().unwrap(), format!("{}={}", key.path, key.typed));
    if section == "workloads" {
        overlay["workloads"] = file["workloads"].clone();
    }
    let mut ways = vec![
        ("file", load(&file, &nothing, &[])),
        ("overlay", load(base, &overlay, &[])),
        ("--set", load(base, &nothing, &[&set])),
    ];
    if cell::sections().contains(&section) {
        let on_axis = |path: &str, value: &Value| json!({ "matrix": { path: [value] } });
        let section_axis = on_axis(section, base.get(section).unwrap_or(&nothing));
        ways.push(("axis", load(base, &on_axis(&key.path, &key.value()), &[])));
        ways.push(("--set over its axis", load(base, &on_axis(&key.path, &Value::Null), &[&set])));
        // That axis would take the stock kernels away.
        ways.extend(
            (section != "kernels").then(|| ("--set under an axis", load(base, &section_axis, &[&set]))),
        );
    }
    ways
}

#[test]
fn each_key_is_in_the_plan_or_in_a_warning_however_it_is_given() {
    let mut random = fastrand::Rng::with_seed(4);
    let all = keys();
    let mut warned = BTreeSet::new();
    for (key, needs) in &all {
        // With what it needs it must work. With nothing, or with what another key needs, it may be refused.
        for (needs, must_work) in
            [(needs, true), (&Vec::new(), false), (&random.choice(&all).unwrap().1, false)]
        {
            let mut base: Value = serde_yaml::from_str(BASE).unwrap();
            let kind = key.path.strip_prefix("workloads.").and_then(|rest| rest.split('.').next());
            needs.iter().for_each(|need| need.put_in(&mut base));
            if let Some(kind) = kind.filter(|kind| base["workloads"][0].get(kind).is_none()) {
                base["workloads"] = json!([{ kind: {} }]);
            }
            // As an axis, it would change the default export too.
            if key.path == "server.kernel" && base["server"]["export"].is_null() {
                base["server"]["export"] = json!("tmpfs");
            }
            // From an upper file it replaces each side's own kernel, which `both_sides.rs` tests.
            if key.path == "kernel" {
                (base["client"]["kernel"], base["server"]["kernel"]) = (Value::Null, Value::Null);
            }
            let ways = in_each_way(&base, key);
            let (Ok(without), Ok(by_file)) = (load(&base, &json!({}), &[]), &ways[0].1) else {
                assert!(!must_work, "{}: {:?}", key.path, ways[0].1);
                continue;
            };
            let is_there_already =
                needs.iter().any(|need| (&need.path, &need.typed) == (&key.path, &key.typed));
            // A kernel may be defined for other matrices. It is an axis of one that no cell boots that misleads.
            let is_spare = key.path.starts_with("kernels.") && base["client"]["kernel"] != "k";
            let is_moot = key.path == "against" && by_file.plan.comparisons.len() < 2;
            for (way, loaded) in &ways {
                let loaded = loaded.as_ref().unwrap_or_else(|error| panic!("{} by {way}: {error}", key.path));
                let names = [Some(&key.path[..]), key.path.rsplit_once('.').map(|(section, _)| section)];
                let says = |name: &&str| {
                    loaded.warnings.iter().any(|it| it.contains(&format!("`{name}` has no effect")))
                };
                let is_told = names.iter().flatten().any(says);
                let has_effect = meaning(loaded) != meaning(&without);
                assert_eq!(meaning(loaded), meaning(by_file), "{} by {way}", key.path);
                assert!(
                    has_effect || is_told || is_there_already || is_spare || is_moot,
                    "{} by {way} in {base}",
                    key.path
                );
                warned.extend((is_told && !is_spare).then_some(key.path.as_str()));
                assert!(!(must_work && is_told) || is_spare, "{} by {way}", key.path);
            }
        }
    }
    assert!(
        ["link.bridge", "link.gateway", "client.key", "mount.lock"].iter().all(|key| warned.contains(key))
    );
}

#[test]
fn that_test_has_every_key_of_the_schema() {
    fn paths(schema: &Value, all: &Value, path: &str) -> Vec<String> {
        let named = schema["$ref"].as_str().and_then(|name| all.pointer(name.trim_start_matches('#')));
        let parts = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
        let inner = parts.chain(named).chain(schema.get("items")).flat_map(|part| paths(part, all, path));
        let of_kernel = schema.get("additionalProperties").filter(|_| path == "kernels.");
        let keys = schema["properties"].as_object().into_iter().flatten();
        let own = keys.flat_map(|(key, part)| {
            let deeper = paths(part, all, &format!("{path}{key}."));
            let is_whole = deeper.is_empty()
                || key == "kernel"
                || (!path.is_empty() && ["kernels", "patches", "fixups"].contains(&&**key));
            if is_whole { vec![format!("{path}{key}")] } else { deeper }
        });
        own.chain(inner).chain(of_kernel.into_iter().flat_map(|it| paths(it, all, "kernels.k."))).collect()
    }
    let schema: Value = serde_json::from_str(&schema()).unwrap();
    let tested = BTreeSet::from_iter(keys().into_iter().map(|(key, _)| key.path));
    let is_shared = |path: &str| {
        [".name", ".remount", ".pause", ".held_open", ".skip"].iter().any(|key| path.ends_with(key))
    };
    let mut all = BTreeSet::from_iter(paths(&schema, &schema, ""));
    assert!(all.len() > 150);
    all.retain(|path| !tested.contains(path) && !is_shared(path));
    // These name files that must be there, and `known_suites.rs` tests them.
    let of_suites = ["fstests", "fsx", "pjdfstest", "pynfs"].map(|name| format!("workloads.suite.{name}"));
    all.retain(|path| !of_suites.contains(path));
    assert_eq!(Vec::from_iter(all), ["extends"]);
}

#[test]
fn mistake_in_a_set_is_found_under_any_axis() {
    for (axis, set, expected) in [
        ("mount: [{nconnect: 1}, {nconnect: 2}]", "mount.vers=banana", "`banana`"),
        ("client: [{kernel: debian-6.1}]", "client.nonsense=1", "no key `nonsense`"),
        ("mount: {vers: [3, 4.2]}", "mount.vers=banana", "`banana`"),
    ] {
        let error = load_over(&format!("matrix: {{{axis}}}"), BASE, &[set]).unwrap_err().to_string();
        assert!(error.starts_with("--set") && error.contains(expected), "{error}");
    }
}

#[test]
fn value_that_an_axis_replaces_is_named_unless_it_lies_beneath() {
    assert_eq!(
        warnings("mount: {vers: 3, nconnect: 4}\nmatrix: {mount: [{nconnect: 1}, {nconnect: 2}]}", &[]),
        ["m.yaml:1:15: `mount.vers` is lost, since a value of the axis `mount` replaces the whole section"]
    );
    let axis = "matrix: {workloads.iozone.record: [4K, 8K], client.kernel: [debian-6.12]}";
    assert_eq!(warnings(axis, &[]), [""; 0]);
    assert_eq!(
        warnings(axis, &["workloads=[iozone: {record: 16K}]"]),
        ["--set workloads:1:19: this has no effect, since `workloads.iozone.record` is an axis"]
    );
}

#[test]
fn cells_that_differ_only_in_what_has_no_effect_get_no_verdict() {
    let obstacles = |axis: &str, values: &str, more: &str, sets: &[&str]| {
        let text =
            format!("matrix: {{{axis}: {values}, {more}}}\ncompare: {axis}\nkernels: {{k: {{debian: 6.1}}}}");
        let plan = load_over(&text, BASE, sets).unwrap().plan;
        Vec::from_iter(plan.comparisons.iter().map(|pair| pair.obstacle.is_some()))
    };
    assert_eq!(obstacles("link.bridge", "[br0, br1]", "", &[]), [true]);
    assert_eq!(obstacles("server.options", "[rw, 'rw,fsid=1', async]", "", &[]), [true, false]);
    assert_eq!(
        obstacles("server.delegations", "[true, false]", "", &["server.sysctl.fs.leases-enable=0"]),
        [true]
    );
    assert_eq!(obstacles("mount.options", "['', proto=tcp]", "", &[]), [false]);
    let fio = "workloads=[fio: {job: '--name=a --iodepth=$DEPTH', env: {DEPTH: 1}}]";
    let of_variable = |name| obstacles(&format!("workloads.fio.env.{name}"), "[1, 16]", "", &[fio]);
    assert_eq!(["DEPTH", "DEPHT"].map(of_variable), [[false], [true]]);
    assert_eq!(obstacles("kernels.k.debian", "[6.1, 6.12]", "", &[]), [true]);
    assert_eq!(
        obstacles("mount.options", "[hard, 'hard,fsc', 'x-a,hard', soft]", "", &[]),
        [true, true, false]
    );
    assert_eq!(obstacles("server.lease", "[10s, 20s]", "mount.vers: [3, 4.2]", &[]), [true, false]);
    assert_eq!(obstacles("link", "[{}, {gateway: 192.0.2.1}, {mtu: 9000}]", "", &[]), [true, false]);
    assert_eq!(obstacles("mount", "[{nconnect: 1}, {nconnect: 2}]", "", &["mount.nconnect=4"]), [true]);
    assert_eq!(obstacles("mount", "[{nconnect: 1}, {nconnect: 2}]", "", &["mount.vers=3"]), [false]);
}

#[test]
fn later_value_wins_however_either_is_spelt() {
    let base = format!("{BASE}matrix: {{client.sysctl.vm.dirty_ratio: [10, 20], mount: [{{}}]}}");
    let sets = ["mount.options=soft", "mount={vers: 3, options: hard}"];
    let plan = load_over("client: {sysctl: {vm: {dirty_ratio: 5}}}", &base, &sets).unwrap().plan;
    let [Cell { settings, .. }] = &plan.cells[..] else { panic!("{:?}", plan.cells) };
    assert_eq!(settings.client.guest.sysctl, [("vm.dirty_ratio".into(), "5".into())]);
    assert_eq!(settings.mount.options, ["hard"]);
}
