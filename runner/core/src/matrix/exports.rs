//! `server.options`: the words of an `/etc/exports` line, and the numbers that nfsd takes for them.
//!
//! exportfs reads those words, and the kernel never sees them. So each one must be known here.

use super::{Mount, OwnServer, Sec, Xprtsec};
use crate::text::suggestion;
use kmatrix_protocol::ExportSetup;
use std::collections::BTreeSet;

// From `linux/nfsd/export.h`.
const INSECURE_PORT: u32 = 0x2;
const ROOT_SQUASH: u32 = 0x4;
const ALL_SQUASH: u32 = 0x8;
const ASYNC: u32 = 0x10;
const GATHERED_WRITES: u32 = 0x20;
const NO_SUBTREE_CHECK: u32 = 0x400;
const FSID: u32 = 0x2000;
const PNFS: u32 = 0x20000;

/// Each flag, with the word that sets it and the word that clears it.
const FLAGS: [(u32, &str, &str); 14] = [
    (INSECURE_PORT, "insecure", "secure"),
    (ROOT_SQUASH, "root_squash", "no_root_squash"),
    (ALL_SQUASH, "all_squash", "no_all_squash"),
    (ASYNC, "async", "sync"),
    (GATHERED_WRITES, "wdelay", "no_wdelay"),
    (0x40, "nordirplus", ""),
    (0x80, "security_label", ""),
    (0x200, "nohide", "hide"),
    (NO_SUBTREE_CHECK, "no_subtree_check", "subtree_check"),
    (0x800, "insecure_locks", "secure_locks"),
    (0x800, "no_auth_nlm", "auth_nlm"),
    (0x4000, "crossmnt", "nocrossmnt"),
    (0x8000, "no_acl", "acl"),
    (PNFS, "pnfs", "no_pnfs"),
];
const OTHER_WORDS: [&str; 6] = ["rw", "fsid", "anonuid", "anongid", "sec", "xprtsec"];

#[derive(Debug, Clone, PartialEq)]
pub struct Export {
    flags: u32,
    /// The flags that some word speaks of.
    named: u32,
    anonymous: [u32; 2],
    /// Empty where it admits just what the mount uses.
    pub sec: Vec<Sec>,
    pub xprtsec: Vec<Xprtsec>,
}

fn list<T>(values: &str, named: fn(&str) -> Option<T>, choices: &str) -> Result<Vec<T>, String> {
    values.split(':').map(named).collect::<Option<_>>().ok_or_else(|| format!("give some of {choices}"))
}

/// The words in a list of options, a whole line of `/etc/exports`, or what `exportfs -v` prints. The error says what to
/// write instead.
pub(super) fn words_in(text: &str) -> Result<Vec<&str>, &'static str> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()));
    let split = |list| str::split(list, [',', ' ', '\t']).filter(|word: &&str| !word.is_empty());
    if !lines.iter().any(|line| line.starts_with(['/', '"']) || line.contains('(')) {
        return Ok(lines.into_iter().flat_map(split).collect());
    }
    // Options after a dash hold for each client of the line.
    let defaults =
        lines.iter().flat_map(|line| line.split_whitespace()).filter_map(|field| field.strip_prefix('-'));
    let lists =
        lines.iter().flat_map(|line| line.split('(').skip(1)).map(|rest| Some(rest.split_once(')')?.0));
    let lists = lists.collect::<Option<Vec<_>>>().ok_or("close each parenthesis on its own line")?;
    let as_set = |list| BTreeSet::from_iter(split(list));
    if lists.iter().any(|list| as_set(list) != as_set(lists[0])) {
        return Err("keep only the client whose options you mean");
    }
    Ok(defaults.chain(lists.first().copied()).flat_map(split).collect())
}

impl Default for Export {
    fn default() -> Self {
        let flags = INSECURE_PORT | GATHERED_WRITES | NO_SUBTREE_CHECK | FSID;
        Self { flags, named: 0, anonymous: [65_534; 2], sec: Vec::new(), xprtsec: Vec::new() }
    }
}

impl Export {
    /// The error says what to write instead.
    pub(super) fn add(&mut self, word: &str) -> Result<(), String> {
        if let Some((flag, sets, _)) =
            FLAGS.into_iter().find(|(_, sets, clears)| [*sets, *clears].contains(&word))
        {
            self.flags = if word == sets { self.flags | flag } else { self.flags & !flag };
            self.named |= flag;
            return Ok(());
        }
        match word.split_once('=').unwrap_or((word, "")) {
            // The one export is always the root of NFSv4, whatever number it has elsewhere.
            ("rw", "") | ("fsid", _) => {}
            ("ro", "") => {
                return Err("the workloads make their files through the mount, so write `rw`".into());
            }
            (name @ ("anonuid" | "anongid"), number) => {
                self.anonymous[usize::from(name == "anongid")] =
                    number.parse().map_err(|_| "give it a whole number")?;
            }
            ("sec", values) => self.sec.extend(list(values, Sec::named, "sys:krb5:krb5i:krb5p")?),
            ("xprtsec", values) => self.xprtsec.extend(list(values, Xprtsec::named, "none:tls:mtls")?),
            (name, _) => {
                let known = FLAGS.into_iter().flat_map(|(_, sets, clears)| [sets, clears]).chain(OTHER_WORDS);
                return Err(suggestion(name, known.filter(|word| !word.is_empty())));
            }
        }
        Ok(())
    }

    fn says(&self, flag: u32) -> Option<bool> {
        (self.named & flag != 0).then_some(self.flags & flag != 0)
    }

    pub(super) fn is_async(&self) -> Option<bool> {
        self.says(ASYNC)
    }

    pub(super) fn has_pnfs(&self) -> Option<bool> {
        self.says(PNFS)
    }

    pub fn wants_reserved_port(&self) -> bool {
        self.flags & INSECURE_PORT == 0
    }

    /// Its words were checked when the matrix was read.
    pub fn of(server: &OwnServer) -> Self {
        let mut export = Self::default();
        server.options.iter().for_each(|word| drop(export.add(word)));
        export.flags |= if server.sync { 0 } else { ASYNC } | if server.pnfs { PNFS } else { 0 };
        export
    }

    /// Unless the user lists more, it admits only the mount's security, so that a client cannot do without.
    pub fn setup(self, mount: &Mount) -> ExportSetup {
        let Self { flags, anonymous, mut sec, mut xprtsec, .. } = self;
        sec.extend((sec.is_empty() && mount.sec != Sec::Sys).then_some(mount.sec));
        xprtsec.extend((xprtsec.is_empty() && mount.xprtsec != Xprtsec::None).then_some(mount.xprtsec));
        // nfsd has room for only so many.
        let flavours = Sec::ALL.into_iter().filter(|it| sec.contains(it)).map(Sec::flavour).collect();
        let modes =
            [Xprtsec::None, Xprtsec::Tls, Xprtsec::Mtls].into_iter().filter(|it| xprtsec.contains(it));
        ExportSetup {
            flags,
            anonymous,
            squashes: flags & (ROOT_SQUASH | ALL_SQUASH) != 0,
            flavours,
            transport_modes: modes.map(Xprtsec::mode).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::tests::plan;

    fn setup(matrix: &str) -> ExportSetup {
        let settings = &plan(matrix).cells[0].settings;
        Export::of(settings.server.own().unwrap()).setup(&settings.mount)
    }

    #[test]
    fn words_change_the_usual_flags_and_the_last_one_wins() {
        assert_eq!([setup(""), setup("server: {sync: false}")].map(|it| it.flags), [0x2422, 0x2432]);
        let own = setup("server: {options: 'rw,sync, async,root_squash,no_wdelay,secure,fsid=7,anongid=9'}");
        assert_eq!((own.flags, own.anonymous, own.squashes), (0x2414, [65_534, 9], true));
        assert_eq!(setup("server: {options: pnfs}"), setup("server: {pnfs: block}"));
    }

    #[test]
    fn whole_line_gives_its_words_unless_its_clients_differ() {
        for line in [
            "/srv/a 192.0.2.0/24(rw,async,secure)",
            "\"/srv/a b\" -rw,async lab-*(secure) other(secure) # since May",
            "/srv/a\t<world>(rw, async, secure)",
        ] {
            assert_eq!(setup(&format!("server: {{options: '{line}'}}")).flags, 0x2430, "{line}");
        }
        let error =
            crate::matrix::tests::try_plan("server: {options: '/srv a(rw,async) b(rw,sync)'}").unwrap_err();
        assert!(error.to_string().contains("keep only the client whose options you mean"), "{error}");
    }

    #[test]
    fn export_admits_only_the_security_of_the_mount_unless_it_lists_more() {
        let admitted = |matrix| Some(setup(matrix)).map(|it| (it.flavours, it.transport_modes)).unwrap();
        assert_eq!(admitted(""), (vec![], vec![]));
        assert_eq!(admitted("mount: {sec: krb5i, xprtsec: mtls}"), (vec![390_004], vec![4]));
        let lists = "server: {options: 'sec=krb5p:sys,sec=sys,xprtsec=tls:none'}";
        assert_eq!(admitted(lists), (vec![1, 390_005], vec![1, 2]));
    }
}
