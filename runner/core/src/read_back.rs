//! Holds what a cell's guests really have against what its matrix asked for.
//!
//! A kernel rounds, clamps or ignores many a setting without a word, and the run would measure something else.

use crate::matrix::{Mount, Settings};
use crate::metric::collector::mount::{negotiated, option};
use crate::record::{MountRecord, ReadBack, ReadBacks};
use crate::topology::Node;
use crate::units::{Bytes, KIB};
use kmatrix_protocol::{ModuleParam, MountFacts, Source, sysctl_path};

/// One setting of a node, and where its kernel shows it.
pub struct SettingCheck {
    name: String,
    asked: String,
    pub source: Source,
    /// Given what was asked and what is shown: what the guest has instead, if that is something else. A kernel that
    /// does not show the setting gives no text.
    judge: fn(&str, &str) -> Option<String>,
}

impl SettingCheck {
    pub fn against(&self, shown: &str) -> (String, ReadBack) {
        let found = (self.judge)(&self.asked, shown.trim());
        (self.name.clone(), ReadBack { asked: self.asked.clone(), found })
    }
}

pub fn checks(settings: &Settings, node: &Node) -> Vec<SettingCheck> {
    let Node { role, guest, .. } = node;
    let in_file = |name: String, asked: &dyn ToString, path: &str| SettingCheck {
        name: format!("{role}.{name}"),
        asked: asked.to_string(),
        source: Source::IfReadable(path.to_owned()),
        judge: other_value,
    };
    let mtu = settings.link.mtu.to_string();
    let mut checks =
        vec![SettingCheck { name: "link.mtu".into(), asked: mtu, source: Source::Mtus, judge: other_line }];
    if guest.appliance.is_none() {
        checks.push(SettingCheck {
            judge: other_cpus,
            ..in_file("cpus".into(), &guest.cpus, "/sys/devices/system/cpu/online")
        });
    }
    for (name, value) in &guest.sysctl {
        checks.push(in_file(format!("sysctl.{name}"), value, &sysctl_path(name)));
    }
    for ModuleParam { module, name, value } in &guest.module_params {
        let check = in_file(
            format!("module_params.{module}.{name}"),
            value,
            &format!("/sys/module/{module}/parameters/{name}"),
        );
        let is_of_slots = name.ends_with("slot_table_entries") && value.parse().ok() == settings.mount.slots;
        checks.push(if is_of_slots { SettingCheck { name: "mount.slots".into(), ..check } } else { check });
    }
    for name in &guest.modules {
        let judge =
            |_: &str, shown: &str| shown.is_empty().then(|| "no such module, unless it is built in".into());
        let path = format!("/sys/module/{name}/initstate");
        checks.push(SettingCheck { judge, ..in_file(format!("modules.{name}"), &"it to be loaded", &path) });
    }
    for (path, value) in guest.writes.iter().filter(|(path, value)| shows_what_was_written(path, value)) {
        checks.push(in_file(format!("write.{path}"), value, path));
    }
    if let Some(server) = settings.server.own().filter(|_| node.has_nfsd()) {
        checks.push(in_file("threads".into(), &server.threads, "/proc/fs/nfsd/threads"));
        let lease = server.lease.map(|lease| ("lease", lease.0.as_secs(), "/proc/fs/nfsd/nfsv4leasetime"));
        let size =
            server.max_block_size.map(|size| ("max_block_size", size.0, "/proc/fs/nfsd/max_block_size"));
        let delegations = (!server.delegations).then_some(("delegations", 0, "/proc/sys/fs/leases-enable"));
        let own = [lease, size, delegations].into_iter().flatten();
        checks.extend(own.map(|(name, asked, path)| in_file(name.into(), &asked, path)));
    }
    checks
}

/// Other files take commands, and reading some of them waits for an event.
fn shows_what_was_written(path: &str, value: &str) -> bool {
    let holds_settings =
        ["/sys/", "/proc/sys/", "/proc/fs/nfsd/"].iter().any(|start| path.starts_with(start));
    holds_settings && !path.contains("/tracing/") && is_word(value.trim())
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// As the kernel's parsers read one. A switch is 0 or 1.
fn number(word: &str) -> Option<i128> {
    match word.to_lowercase().as_str() {
        "y" | "yes" | "on" | "true" => Some(1),
        "n" | "no" | "off" | "false" => Some(0),
        word => match (word.strip_prefix("0x"), word.strip_prefix('0').filter(|rest| !rest.is_empty())) {
            (Some(digits), _) => i128::from_str_radix(digits, 16).ok(),
            (_, Some(digits)) => i128::from_str_radix(digits, 8).ok(),
            _ => word.parse().ok(),
        },
    }
}

/// A value that is shown in another notation than it was asked in cannot be judged, and passes.
fn other_value(asked: &str, shown: &str) -> Option<String> {
    // A list of choices has the one in force in brackets.
    let shown = shown.split_once('[').and_then(|(_, rest)| rest.split_once(']')).map_or(shown, |(it, _)| it);
    let differs = |(asked, shown): (&str, &str)| match (number(asked), number(shown)) {
        _ if asked.trim_start_matches('0').eq_ignore_ascii_case(shown.trim_start_matches('0')) => false,
        (Some(asked), Some(shown)) => asked != shown,
        (None, None) => {
            [asked, shown].iter().all(|word| is_word(word) && word.starts_with(char::is_alphabetic))
        }
        _ => false,
    };
    let words = Vec::from_iter(shown.split_whitespace());
    // With `auto` the kernel shows what it chose.
    let is_other = asked != "auto"
        && !shown.contains('\n')
        && asked.split_whitespace().zip(words.iter().copied()).any(differs);
    is_other.then(|| words.join(" "))
}

fn other_line(asked: &str, shown: &str) -> Option<String> {
    shown.lines().find(|line| *line != asked).map(str::to_owned)
}

/// They are shown as ranges, such as `0-3,6`.
fn other_cpus(asked: &str, shown: &str) -> Option<String> {
    let in_range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<u64>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    Some(shown.split(',').map(in_range).sum::<Option<u64>>()?.to_string()).filter(|online| online != asked)
}

/// The options with a value that the kernel shows, and what it means by leaving one out.
const WITH_VALUES: [(&str, &str); 13] = [
    ("rsize", ""),
    ("wsize", ""),
    ("timeo", ""),
    ("retrans", ""),
    ("nconnect", "1"),
    ("max_connect", "1"),
    ("acregmin", "3"),
    ("acregmax", "60"),
    ("acdirmin", "30"),
    ("acdirmax", "60"),
    ("lookupcache", "all"),
    ("local_lock", "none"),
    ("write", "lazy"),
];
/// The switches that it shows where they are on, each with the words that undo it.
const SWITCHES: [(&str, &[&str]); 10] = [
    ("hard", &["soft", "softerr"]),
    ("soft", &["hard", "softerr"]),
    ("softerr", &["hard", "soft"]),
    ("sync", &["async"]),
    ("noac", &["ac"]),
    ("nocto", &["cto"]),
    ("noacl", &["acl"]),
    ("nordirplus", &["rdirplus"]),
    ("nosharecache", &["sharecache"]),
    ("noresvport", &["resvport"]),
];

pub fn of_mount(mount: &Mount, facts: &MountFacts) -> ReadBacks {
    // The plan has told of those.
    let (mount, mut all) = (mount.without_idle_options(), ReadBacks::new());
    for (name, default) in WITH_VALUES {
        let Some(asked) = mount.value_of(name) else { continue };
        let shown = option(&facts.options, name).unwrap_or(default);
        // `lookupcache=positive` is shown as `pos`.
        let found = other_value(asked, shown).filter(|_| (asked, shown) != ("positive", "pos"));
        let read_back = match name {
            "rsize" | "wsize" => of_block_size(asked, found.as_deref()),
            _ => ReadBack { asked: asked.to_owned(), found },
        };
        all.insert(format!("mount option {name}"), read_back);
    }
    for (name, opposites) in SWITCHES {
        let last = mount.options.iter().rfind(|word| *word == name || opposites.contains(&word.as_str()));
        if last.is_some_and(|word| word == name) {
            let found = facts.options.split(',').all(|shown| shown != name).then(|| "it off".to_owned());
            all.insert(format!("mount option {name}"), ReadBack { asked: "it on".into(), found });
        }
    }
    if let Some(asked) = mount.readahead {
        let found =
            facts.readahead_kib.map(|kib| Bytes(kib.saturating_mul(KIB))).filter(|found| *found != asked);
        let found = found.map(|size| size.to_string());
        all.insert("mount.readahead".into(), ReadBack { asked: asked.to_string(), found });
    }
    all
}

/// A run from before the server's limit rose to fit the mount has rounds at two sizes, once it is resumed.
pub fn changed_sizes(first: &MountRecord, now: &MountRecord) -> impl Iterator<Item = (String, ReadBack)> {
    let [first, now] = [first, now].map(|mount| negotiated(&mount.options, None));
    first.into_iter().zip(now).filter(|(first, now)| first != now).map(|((name, first), (_, now))| {
        let found = Some(format!("{first} in the earlier rounds"));
        (format!("mount option {name}"), ReadBack { asked: now.to_string(), found })
    })
}

fn of_block_size(asked: &str, found: Option<&str>) -> ReadBack {
    let readable = |size: &str| size.parse().map_or(size.to_owned(), |size| Bytes(size).to_string());
    let causes = "the kernel rounds it, and keeps within 1M, UDP's 32K, and the server's `max_block_size`";
    ReadBack { asked: readable(asked), found: found.map(|size| format!("{} ({causes})", readable(size))) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{Summary, pairs_within};
    use crate::matrix::tests::plan;
    use crate::record::Trial;
    use crate::topology::Topology;

    #[test]
    fn value_differs_only_where_the_two_notations_can_be_compared() {
        for (asked, shown, found) in [
            ("4096 131072", "4096\t131072\t6291456", None),
            ("4096 131072", "4096\t65536\t6291456", Some("4096 65536 6291456")),
            ("Y", "1", None),
            ("0x10", "16", None),
            ("f", "0000000f", None),
            ("64K", "65536", None),
            ("1,2,3", "1-3", None),
            ("auto", "global", None),
            ("1", "", None),
            ("N", "Y", Some("Y")),
            ("bbr", "cubic", Some("cubic")),
            ("never", "always madvise [never]", None),
            ("always", "always [madvise] never", Some("madvise")),
        ] {
            assert_eq!(other_value(asked, shown).as_deref(), found, "{asked} against {shown}");
        }
        assert_eq!([other_cpus("5", "0-3,6"), other_cpus("2", "0")], [None, Some("1".into())]);
    }

    #[test]
    fn mount_is_held_against_the_last_word_for_each_option() {
        let plan = plan(
            "mount: {block_size: 1M, readahead: 1M, options: 'soft,hard,actimeo=3,acdirmin=30,noacl,lookupcache=positive,nconnect=1'}",
        );
        let facts = MountFacts {
            fstype: "nfs4".into(),
            options: "rw,rsize=1048576,wsize=65536,acregmax=3,hard,lookupcache=pos".into(),
            readahead_kib: Some(1024),
        };
        let all = of_mount(&plan.cells[0].settings.mount, &facts);
        let unmet = all.iter().filter_map(|(name, it)| Some(format!("{name}: {:.6}", it.found.as_ref()?)));
        assert_eq!(
            Vec::from_iter(unmet),
            ["mount option acdirmax: 60", "mount option noacl: it off", "mount option wsize: 64K (t"]
        );
    }

    #[test]
    fn setting_that_is_not_there_is_named_as_it_was_typed() {
        let plan = plan("mount: {slots: 8}\nclient: {modules: [tcp_bbrr]}");
        let settings = &plan.cells[0].settings;
        let checks = checks(settings, &Topology::of(settings, "").nodes[0]);
        let unmet = |shown: &str| {
            let all = checks.iter().map(|check| check.against(shown));
            Vec::from_iter(all.filter(|(_, it)| it.found.is_some()).map(|(name, _)| name))
        };
        assert!(unmet("16").contains(&"mount.slots".into()));
        assert_eq!(unmet(""), ["client.modules.tcp_bbrr"]);
    }

    #[test]
    fn cell_whose_rounds_had_two_sizes_gets_no_verdict() {
        let plan = plan("matrix: {mount.block_size: [256K, 1M]}\ncompare: mount.block_size");
        let mut summary = Summary::empty(2, &[]);
        for (round, size) in [(1, 262_144), (2, 1_048_576)] {
            assert_eq!(pairs_within(&plan, &summary)[0].obstacle(), None);
            let mount =
                MountRecord { fstype: "nfs4".into(), options: format!("rsize={size}"), readahead_kib: None };
            summary.add(Trial { cell: 1, round, mount: Some(mount), ..Trial::default() });
        }
        assert!(pairs_within(&plan, &summary)[0].obstacle().unwrap().contains("`mount option rsize`"));
    }

    #[test]
    fn what_the_plan_has_told_of_is_not_read_back() {
        let mount = &plan("mount: {options: 'vers=3,nolock,local_lock=none'}").cells[0].settings.mount;
        let facts =
            MountFacts { fstype: "nfs".into(), options: "local_lock=all".into(), readahead_kib: None };
        assert_eq!(of_mount(mount, &facts), ReadBacks::new());
    }
}
