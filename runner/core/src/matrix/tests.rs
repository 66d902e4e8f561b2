//! Matrices as users write them, and what they come to.

use super::*;
use crate::units::Bytes;

pub(super) const BASE: &str =
    "client: {kernel: debian-6.1}\nserver: {kernel: debian-6.1}\nworkloads: [iozone]\n";

/// Any fio job is there, unless it is called `missing`.
fn load_all(files: &[(&str, &str)], sets: &[&str]) -> Result<Loaded> {
    let read = |path: &Path| {
        let (name, text) = files.iter().find(|(name, _)| path.ends_with(name)).ok_or("no such file")?;
        let folder = path.parent().unwrap().to_owned();
        Ok(SourceText { name: (*name).into(), folder, text: (*text).into() })
    };
    let read_job = |path: &Path| match path.to_string_lossy() {
        name if name.ends_with("missing") || name.contains("--") => Err("no such file".into()),
        name => Ok(SourceText { name: name.into(), folder: "/".into(), text: "[scan]".into() }),
    };
    let sets = Vec::from_iter(sets.iter().map(|set| (*set).to_owned()));
    load_with(&Path::new("/m").join(files[0].0), &sets, &read, &read_job)
}

fn load_files(files: &[(&str, &str)], sets: &[&str]) -> Result<Plan> {
    Ok(load_all(files, sets)?.plan)
}

fn over_base(text: &str, sets: &[&str]) -> Result<Plan> {
    Ok(load_over(text, BASE, sets)?.plan)
}

pub(super) fn load_over(text: &str, base: &str, sets: &[&str]) -> Result<Loaded> {
    load_all(&[("m.yaml", &format!("{text}\nextends: base.yaml")), ("base.yaml", base)], sets)
}

/// The first line of each.
pub fn warnings(text: &str, sets: &[&str]) -> Vec<String> {
    let warnings = load_over(text, BASE, sets).unwrap().warnings;
    warnings.iter().map(|warning| warning.lines().next().unwrap().to_owned()).collect()
}

/// The smallest matrix, with `text` laid over it.
pub fn plan(text: &str) -> Plan {
    try_plan(text).unwrap()
}

pub fn try_plan(text: &str) -> Result<Plan> {
    over_base(text, &[])
}

fn ids(plan: &Plan) -> Vec<&str> {
    plan.cells.iter().map(|cell| cell.id.as_str()).collect()
}

#[test]
fn defaults_are_those_of_the_reference() {
    let plan = plan("");
    let Settings { client, server, link, mount, workloads, .. } = &plan.cells[0].settings;
    let server = server.own().unwrap();
    assert_eq!(
        (ids(&plan), plan.rounds, plan.budget.to_string()),
        (vec!["default"], Count::Auto, "30m".into())
    );
    assert_eq!(
        (client.guest.cpus, client.guest.memory, server.guest.memory, server.threads),
        (1, Bytes(1 << 30), Bytes(2 << 30), 8)
    );
    assert_eq!((link.mtu, link.ip, mount.vers, mount.proto), (1500, Ip::V4, Version::V4_2, Proto::Tcp));
    assert!(workloads[0].remount && workloads[0].tests().len() == 13);
}

#[test]
fn scalars_mean_what_was_typed() {
    let plan = plan(
        "kernels: {k: {debian: 6.1}}\nclient: {kernel: k}\nmatrix: {kernels.k.debian: [6.1, 6.10], mount.vers: [4.0]}",
    );
    assert_eq!(ids(&plan), ["6.1/4.0", "6.10/4.0"]);
    let KernelSource::Debian(kernel) = &plan.cells[1].settings.client.guest.kernel.source else { panic!() };
    assert_eq!((kernel.version.as_str(), plan.comparisons.len()), ("6.10", 1));
}

#[test]
fn any_setting_can_be_an_axis() {
    let plan = plan(
        "matrix:\n workloads.iozone.record: [4K, 8k]\n server.sysctl.net.core.rmem_max: [1, 2]\n workloads.iozone.sizes: [[64K, 1M], 2M]",
    );
    assert_eq!(ids(&plan)[..3], ["4K/1/[64K, 1M]", "4K/1/2M", "4K/2/[64K, 1M]"]);
    let last = &plan.cells[7].settings;
    assert_eq!(last.server.own().unwrap().guest.sysctl, [("net.core.rmem_max".to_owned(), "2".to_owned())]);
    let case = last.workloads[0].kind.cases()[0];
    assert_eq!((case.size, case.record), (Some(Bytes(2 << 20)), Some(Bytes(8192))));
}

#[test]
fn baseline_is_the_axis_first_value_unless_that_cell_is_excluded() {
    let plan = plan(
        "matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\nexclude: [{mount.vers: 3, link.ip: 4}]\ncompare: [link.ip]",
    );
    assert_eq!(ids(&plan), ["3/6", "4.2/4", "4.2/6"]);
    assert_eq!(
        plan.comparisons.iter().map(|pair| (pair.cell, pair.baseline)).collect::<Vec<_>>(),
        [(0, None), (2, Some(1))]
    );
}

#[test]
fn set_takes_a_value_of_an_axis_as_it_is_shown() {
    for (axis, values) in
        [("mount", "[{vers: 3}, {options: 'nconnect=4,hard'}]"), ("client.cmdline", "[a, 'b: c #d']")]
    {
        let text = format!("matrix: {{{axis}: {values}}}");
        let whole = plan(&text);
        let pinned = over_base(&text, &[&format!("{axis}={}", whole.cells[1].values[0])]).unwrap();
        assert_eq!(
            Vec::from_iter(pinned.cells.iter().map(|cell| &cell.settings)),
            [&whole.cells[1].settings]
        );
    }
}

#[test]
fn set_pins_an_axis_or_gives_it_new_values() {
    let matrix = "matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\nexclude: [{mount.vers: 3, link.ip: 6}]";
    let with = |sets: &[&str]| ids(&over_base(matrix, sets).unwrap()).join(" ");
    assert_eq!(with(&["mount.vers=4.1"]), "4.1/4 4.1/6");
    assert_eq!(with(&["mount={vers: 4.0}", "link.ip=6"]), "4.0/6");
    assert_eq!(with(&["mount.vers=[4.0, 4.1]", "link.ip=4"]), "4.0/4 4.1/4");
    assert_eq!(with(&["matrix.link.mtu=[1500, 9000]", "mount.vers=3"]), "3/4/1500 3/4/9000");
    let plan = over_base("", &["client.cmdline=rdinit=/x a=b"]).unwrap();
    assert_eq!(plan.cells[0].settings.client.guest.cmdline, "rdinit=/x a=b");
}

#[test]
fn overlay_merges_maps_replaces_lists_and_keeps_each_files_folder() {
    let parent = "kernels: {k: {image: bzImage}}\nclient: {kernel: k, cpus: 2}\nserver: {kernel: k}\nworkloads: [iozone]\n\
                  matrix: {link.ip: [4, 6], mount.vers: [3, 4.2]}";
    let child = "extends: sub/parent.yaml\nclient: {memory: 512M}\nmount: {vers: 4.1}\nworkloads: [iozone: {name: mine}]";
    let plan = load_files(&[("m.yaml", child), ("sub/parent.yaml", parent)], &[]).unwrap();
    assert_eq!(ids(&plan), ["4/4.1", "6/4.1"]);
    let Settings { client, workloads, .. } = &plan.cells[0].settings;
    assert_eq!((client.guest.cpus, client.guest.memory, workloads.len()), (2, Bytes(512 << 20), 1));
    let KernelSource::Image { image, .. } = &client.guest.kernel.source else { panic!() };
    assert_eq!(image.to_string(), "/m/sub/bzImage");
}

#[test]
fn anchors_and_merge_keys_work_and_own_keys_win() {
    let plan = plan(".big: &big {cpus: 4, memory: 4G}\nclient: {cpus: 2, <<: *big}\nserver: {<<: [*big]}");
    let Settings { client, server, .. } = &plan.cells[0].settings;
    assert_eq!(
        (client.guest.cpus, client.guest.memory, server.own().unwrap().guest.cpus),
        (2, Bytes(4 << 30), 4)
    );
}

#[test]
fn mistakes_are_told_with_place_cause_and_fix() {
    for (text, expected) in [
        ("client:\n  memroy: 1G", &["m.yaml:2:3:", "did you mean `memory`?"][..]),
        ("link: {mtu: 1500}\nlink: {ip: 6}", &["m.yaml:2:1:", "given twice", "line 1"]),
        ("client: {memory: 1024}", &["m.yaml:1:18:", "from 128M"]),
        ("client: {cpus:2}", &["space after the colon"]),
        ("matrix:\n  mount.vers: [3, 4]", &["m.yaml:2:19:", "4.0, 4.1, 4.2"]),
        ("matrix:\n  mount.ver: [3]", &["m.yaml:2:3:", "`vers`"]),
        ("matrix: {rounds: [1, 2]}", &["cannot be an axis"]),
        ("matrix: {link.ip: [4, 4]}", &["twice"]),
        ("matrix: {link.ip: [4]}\nexclude: [{link.ip: 6}]", &["m.yaml:2:21:", "no value `6`"]),
        ("compare: [link.ip]", &["not an axis"]),
        ("judge: [wrtie]", &["`write`"]),
        ("mount: {vers: [3, 4.2]}", &["make it an axis"]),
        (
            "server: {export: '/srv *(rw,async)'}",
            &["m.yaml:1:18:", "`server.options`: `options: \"rw,async\"`"],
        ),
        ("mount: {vers: 4.2, options: 'hard,vers=3'}", &["`vers=3` contradicts"]),
        ("mount: {vers: 3, proto: tcp, options: udp}", &["`udp` contradicts"]),
        ("mount: {proto: udp}", &["does not run over UDP"]),
        ("client: {kernel: nwe}", &["no kernel is named `nwe`", "debian-6.12"]),
        ("kernels: {k: {package: 'https://example.org/k.deb'}}", &["needs a hash"]),
        ("kernels: {k: {debian: 6.1, modules: x}}", &["does not go with"]),
        ("workloads: [iozone: {sizes: 64K..3M}]", &["must land on its end"]),
        ("workloads: [iozone: {sizes: 16K}]", &["smaller than a record"]),
        ("workloads: [iozone: {sizes: 1G}]", &["do not fit", "server.memory"]),
        ("workloads: [iozone, iozone]", &["two workloads"]),
        ("link: {queues: 2}", &["link.kind: tap"]),
        ("server: {cache: cold}", &["needs an export on a disk"]),
        ("server: {external: 'nas:/vol'}", &["IP address"]),
        ("server: {external: '192.0.2.1:/vol'}\nlink: {kind: tap, bridge: br0}", &["link.address"]),
        ("mount: {vers: 3, proto: udp, nconnect: 2}", &["UDP has no connections"]),
        ("workloads: [stream: {sizes: 1M, threads: 4, shared: true}]", &["cannot be divided among 4"]),
        ("workloads: [command: {run: x, metric: {pattern: '(.*)'}}]", &["`better` is missing"]),
        ("workloads: [iozon]", &["m.yaml:1:13:", "did you mean `iozone`?"]),
        ("workloads: [iozone: {remuont: no}]", &["m.yaml:1:22:", "`iozone` has no key", "`remount`"]),
        ("workloads: [records: {tests: fread}]", &["m.yaml:1:30:", "did you mean `read`?"]),
        ("workloads: [fio]", &["m.yaml:1:13:", "add `job: my.fio`"]),
        ("clock: real\nmeasure: cost", &["m.yaml:", "simulated"]),
        ("link: {ip: 6, mtu: 1000}", &["m.yaml:1:20:", "1280"]),
        ("link: {kind: vfio, client: '3b:00.0', server: '0000:3B:00.0'}", &["m.yaml:1:47:", "named twice"]),
        ("client: {appliance: a, cpus: 2}", &["m.yaml:1:30:", "one whole machine"]),
        ("thresholds: {floor: 5%, margin: 4%}", &["m.yaml:1:33:", "above the floor"]),
        ("show: [latancy]", &["m.yaml:1:8:", "did you mean `latency`?"]),
        ("budget: 5", &["with its unit"]),
        ("client: {kernel: “debian-6.1”}", &["m.yaml:1:18:", "curly quote"]),
        ("client:\n\u{a0}\u{a0}cpus: 2", &["m.yaml:2:1:", "non-breaking space"]),
        ("```yaml\nname: x\n```", &["m.yaml:1:1:", "code fence"]),
        ("client: [", &["not valid YAML"]),
    ] {
        let message = over_base(text, &[]).unwrap_err().to_string();
        assert!(expected.iter().all(|part| message.contains(part)), "{text}\n{message}");
    }
}

#[test]
fn limits_are_refused_before_the_work_is_done() {
    let refusal = |text: &str| over_base(text, &[]).unwrap_err().to_string();
    let laughs: String = (1..30).map(|n| format!(".a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert!(refusal(&format!(".a0: &a0 x\n{laughs}")).contains("aliases"));
    assert!(refusal(&format!("name: {}{}", "[".repeat(100), "]".repeat(100))).contains("nested"));
    let axes: String = (0..70).map(|n| format!(" client.sysctl.a{n}: [1, 2]\n")).collect();
    assert!(refusal(&format!("matrix:\n{axes}")).contains("100000 cells"));
    let axes: String = (0..101).map(|n| format!(" client.sysctl.a{n}: [1]\n")).collect();
    assert!(refusal(&format!("matrix:\n{axes}")).contains("more than 100 axes"));
    let sweep = refusal("repeats: 10000\nworkloads: [iozone: {sizes: 64K..4M, record: [4K, 8K]}]");
    assert!(sweep.starts_with("m.yaml:1:10: a trial would take 1820000 samples"), "{sweep}");
    let params: String = (0..60).map(|n| format!("nfs.some_long_parameter_{n}: 1, ")).collect();
    assert!(
        refusal(&format!("client: {{module_params: {{{params}}}}}")).contains("`client.module_params` and")
    );
    assert!(
        load_files(&[("m.yaml", "extends: m.yaml")], &[])
            .unwrap_err()
            .to_string()
            .contains("cannot extend itself")
    );
}

#[test]
fn no_mangling_of_a_matrix_panics() {
    let sound = include_str!("../../../../matrices/ipv6.yaml").as_bytes();
    let mut random = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..1500 {
        let mut bytes = sound.to_vec();
        for _ in 0..random.u8(1..4) {
            bytes[random.usize(..sound.len())] = random.choice(*b" \n:-[]{},.&*<0K'\"#~").unwrap();
        }
        let result = load_files(&[("m.yaml", std::str::from_utf8(&bytes).unwrap())], &[]);
        refused += usize::from(result.is_err_and(|error| error.to_string().starts_with("m.yaml:")));
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn keys_that_a_cell_does_not_use_are_not_held_against_it() {
    let external = "server: {external: '192.0.2.1:/vol', threads: many}\n\
                    link: {kind: tap, bridge: br0, address: 192.0.2.2/24}";
    assert!(plan(external).cells[0].settings.server.own().is_none());
    assert_eq!(plan("link: {bridge: not a device}").cells[0].settings.link.way_out(), None);
    assert_eq!(ids(&plan("mount: {vers: 5}\nmatrix: {mount.vers: [3]}")), ["3"]);
}

/// Shards and the folders of bisection steps are matched by a hash of this text.
#[test]
fn stored_plan_keeps_its_bytes_and_reads_back() {
    let plan = plan("workloads: [records, stream, metadata, tcp-stream, fio: {job: a}, command: {run: b}]");
    let stored = serde_json::to_string(&plan).unwrap();
    assert_eq!(stored, include_str!("stored_plan.json").trim_end());
    assert_eq!(serde_json::from_str::<Plan>(&stored).unwrap(), plan);
}

#[test]
fn schema_in_the_repository_is_the_generated_one() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../matrices/schema/matrix.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&file, schema()).unwrap();
    }
    let is_current = std::fs::read_to_string(file).unwrap() == schema();
    assert!(is_current, "the schema is stale; run `make schema`");
}

#[test]
fn schema_describes_every_key() {
    fn undescribed(schema: &serde_json::Value) -> Vec<&String> {
        let keys = schema["properties"].as_object().into_iter().flatten();
        let own = keys.filter(|(_, key)| key.get("description").is_none()).map(|(name, _)| name);
        let parts = schema.as_object().into_iter().flat_map(|parts| parts.values());
        own.chain(parts.flat_map(undescribed)).collect()
    }
    assert_eq!(undescribed(&serde_json::from_str(&schema()).unwrap()), Vec::<&String>::new());
}
