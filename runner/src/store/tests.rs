//! Run folders that were cut short, damaged or fought over.

use super::*;
use kmatrix_core::matrix::{self, Count, Plan};
use kmatrix_core::record::{Accel, Sample, Tuning};
use kmatrix_core::units::Bytes;
use std::io::Write;

/// The smallest matrix, with the top-level keys of `text` added.
pub fn plan(text: &str) -> Plan {
    let base = "name: m\nclient: {kernel: debian-6.1}\nserver: {kernel: debian-6.1}\nworkloads: [iozone]";
    matrix::from_text(&format!("{base}\n{text}")).unwrap()
}

pub fn new_run(folder: &Path, plan: Plan) -> Writer {
    let host = Host {
        name: "host".into(),
        kernel: "6.1".into(),
        cpu: "a CPU".into(),
        cores: 2,
        memory: Bytes(1 << 30),
        qemu: "7.2".into(),
        accel: Accel::Tcg,
        accel_reason: "asked for".into(),
        guest_cpu: "qemu64".into(),
        clock: Default::default(),
        clock_reason: None,
        batches_packets: false,
        tuning: Tuning::default(),
        placement: Default::default(),
        appliances: Default::default(),
    };
    let invocation = Invocation {
        started: String::new(),
        kmatrix: String::new(),
        arguments: vec!["kmatrix".into(), "run".into(), "m.yaml".into()],
        folder: String::new(),
        load: None,
        limits: Limits::firm(Count::Auto, None),
    };
    Writer::create(
        folder,
        Header {
            format: FORMAT,
            host: Some(host),
            kernels: Vec::new(),
            inputs: Default::default(),
            tag: String::new(),
            shard: None,
            merged: Vec::new(),
            build_rules: Default::default(),
            node_chooses_link: false,
            check: None,
            exploring: None,
            plan: plan.convert(|settings| Some(Some(settings.clone()))).unwrap(),
        },
        &invocation,
    )
    .unwrap()
}

fn with_rounds(rounds: &[u32]) -> (tempfile::TempDir, Writer) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = new_run(folder.path(), plan(""));
    writer
        .add_trials(&rounds.iter().map(|&round| Trial { round, ..Trial::default() }).collect::<Vec<_>>())
        .unwrap();
    (folder, writer)
}

fn rounds_in(folder: &Path) -> Result<Vec<u32>> {
    Run::open(folder)?.trials()?.map(|trial| Ok(trial?.round)).collect()
}

#[test]
fn torn_last_record_is_no_trial_and_the_run_goes_on_after_it() {
    let (folder, mut writer) = with_rounds(&[1, 2]);
    writer.trials.write_all(br#"{"cell":0,"rou"#).unwrap();
    writer.trials.unlock().and(writer.commands.unlock()).unwrap();
    assert_eq!(rounds_in(folder.path()).unwrap(), [1, 2]);
    let mut writer = Writer::lock(Run::open(folder.path()).unwrap()).unwrap();
    writer.add_trials(&[Trial { round: 3, ..Trial::default() }]).unwrap();
    assert_eq!(rounds_in(folder.path()).unwrap(), [1, 2, 3]);
}

#[test]
fn damaged_record_is_named_and_never_skipped() {
    let (folder, mut writer) = with_rounds(&[1]);
    writer.trials.write_all(b"nonsense\n").unwrap();
    assert!(rounds_in(folder.path()).unwrap_err().to_string().contains("trials.jsonl:2 is damaged"));
}

#[test]
fn folder_takes_one_runner_and_one_run() {
    let (folder, _writer) = with_rounds(&[1]);
    let second = Writer::lock(Run::open(folder.path()).unwrap()).err().unwrap();
    assert!(second.to_string().contains("another kmatrix"), "{second}");
    assert!(Writer::check_free(folder.path()).unwrap_err().to_string().contains("--resume"));
}

#[test]
fn newer_format_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(HEADER), r#"{"format": 99}"#).unwrap();
    assert!(rounds_in(folder.path()).unwrap_err().to_string().contains("format 99"));
}

#[test]
fn trial_of_an_earlier_release_is_upgraded_as_it_is_read() {
    let (folder, mut writer) = with_rounds(&[]);
    let sample = Sample { note: "wrong data: at 0".into(), ..Sample::default() };
    writer.add_trials(&[Trial { samples: vec![sample], ..Trial::default() }]).unwrap();
    let run = Run::open(folder.path()).unwrap();
    assert!(run.trials().unwrap().next().unwrap().unwrap().samples[0].has_wrong_data);
}

#[test]
fn trial_of_a_cell_that_the_plan_lacks_is_refused() {
    let (folder, mut writer) = with_rounds(&[]);
    writer.add_trials(&[Trial { cell: 1, ..Trial::default() }]).unwrap();
    assert!(rounds_in(folder.path()).unwrap_err().to_string().contains("a cell that is not in run.json"));
}

#[test]
fn each_hosts_trials_are_set_aside_whole_however_often_the_shard_moves() {
    let (folder, mut writer) = with_rounds(&[]);
    let host = writer.run.header.host.clone().unwrap();
    let mut stored = Vec::new();
    for round in [1, 2] {
        writer.add_trials(&[Trial { round, ..Trial::default() }]).unwrap();
        stored.push(fs::read(folder.path().join(TRIALS)).unwrap());
        writer.hand_to(host.clone()).unwrap();
    }
    writer.add_trials(&[Trial { round: 3, ..Trial::default() }]).unwrap();
    assert_eq!(rounds_in(folder.path()).unwrap(), [3]);
    let aside = ["trials-on-host.jsonl", "trials-on-host.2.jsonl"]
        .map(|name| fs::read(folder.path().join(name)).unwrap());
    assert_eq!(stored, aside);
}

/// These six are also messages to the agent, which may otherwise change freely.
#[test]
fn types_of_the_protocol_that_are_in_a_stored_plan_keep_their_json() {
    use kmatrix_protocol::{Card, FileSystem, Io, ModuleParam, Operation, TreePass};
    #[track_caller]
    fn keeps<T: Serialize + DeserializeOwned>(json: &str) {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Vec<T>>(json).unwrap()).unwrap(), json);
    }
    keeps::<Card>(r#"[{"mac":[1,2,3,4,5,6]},{"pci":"0000:3b:00.0"},"spare"]"#);
    keeps::<FileSystem>(r#"["tmpfs","ext4","xfs","btrfs"]"#);
    keeps::<Io>(r#"["buffered","direct","mmap","uring"]"#);
    keeps::<ModuleParam>(r#"[{"module":"nfs","name":"max_session_slots","value":"8"}]"#);
    keeps::<Operation>(
        r#"["create","fsync","stat","readdir","readdir-stat","rename","unlink","stat-btime"]"#,
    );
    keeps::<TreePass>(r#"["unpack","walk","read","remove"]"#);
}
