//! The words of `mount.options`, as typed or as pasted. Those for which there is a key mean the same as that key.

use super::{Version, nfsmount_conf};
use crate::yaml::{OneOf, Placed, Reading, Result};

/// These name the machines of the mount that they were copied from.
const ADDRESSES: [&str; 4] = ["addr", "clientaddr", "mountaddr", "mounthost"];
/// These say how to reach its server, which holds only for an external one.
const PORTS: [&str; 5] = ["port", "mountport", "mountproto", "mountvers", "mountprog"];
/// mount(8) keeps these from the kernel, and those that start with `x-`.
const OF_FSTAB: [&str; 7] = ["user", "users", "nouser", "owner", "group", "comment", "fstype"];

/// Why an option that the kernel takes can do nothing in a guest, if that is so.
pub fn why_idle(word: &str, has_nolock: bool) -> Option<&'static str> {
    match name_of(word) {
        "local_lock" if has_nolock && word != "local_lock=all" => {
            Some("with `nolock`, all locks stay on the client")
        }
        "fsc" => Some("the guest has no cache on a disk, since it runs no cachefilesd"),
        "intr" | "nointr" => Some("the kernel has ignored it since 2.6.25"),
        "bg" | "fg" | "retry" => Some("it is for mount.nfs, which the guest does not use"),
        _ => None,
    }
}

/// Why an option is kept from the kernel, if it is.
pub fn why_dropped(word: &str, has_own_server: bool) -> Option<&'static str> {
    match name_of(word) {
        name if ADDRESSES.contains(&name) || (has_own_server && PORTS.contains(&name)) => {
            Some("kmatrix gives the mount its own addresses and ports")
        }
        name if OF_FSTAB.contains(&name) || name.to_lowercase().starts_with("x-") => {
            Some("only mount(8), systemd or autofs reads that")
        }
        _ => None,
    }
}

fn name_of(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// The lists of options in a text, which may be all or part of a line of fstab, `/proc/mounts` or an autofs map, of
/// what `mount` or `nfsstat -m` prints, or of a `mount` command.
fn options_in(text: &str) -> Vec<&str> {
    let fields =
        Vec::from_iter(text.split_whitespace().map(|field| field.trim_matches(['(', ')', '"', '\''])));
    let is_command = fields.iter().take(3).any(|field| {
        let program = field.rsplit('/').next().unwrap_or(field);
        ["mount", "mount.nfs", "mount.nfs4"].contains(&program) && fields.iter().any(|it| it.starts_with('-'))
    });
    // All that comes before the options of a table's line says where the mount is, and of what type.
    let ends_place = |field: &&str| ["nfs", "nfs4", "Flags:", "opts:"].contains(field);
    let start = fields.iter().rposition(ends_place).filter(|_| !is_command).map_or(0, |at| at + 1);
    let mut lists = Vec::new();
    for (at, field) in fields.iter().enumerate().skip(start) {
        let follows_flag =
            at > 0 && (["-o", "--options"].contains(&fields[at - 1]) || fields[at - 1].ends_with(','));
        let is_place = field.starts_with('/') || (field.contains(":/") && !field.contains('='));
        match field.strip_prefix("--options=").or(field.strip_prefix("-o")) {
            Some(list) => lists.push(list),
            None if is_place || field.parse::<u8>().is_ok() || (is_command && !follows_flag) => {}
            None => lists.push(field.trim_start_matches('-')),
        }
    }
    lists
}

/// Each with the text that it is part of.
pub struct Words<'a>(Vec<(String, &'a Placed<String>)>);

impl<'a> Words<'a> {
    pub fn of(texts: &'a [Placed<String>]) -> Result<Self> {
        let mut words = Vec::new();
        for text in texts {
            let own = match nfsmount_conf::options_in(text) {
                Some(options) => options
                    .map_err(|fix| text.fault("this nfsmount.conf has options for several mounts", fix))?,
                None => {
                    options_in(text).into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
                }
            };
            words.extend(own.into_iter().filter(|word| !word.is_empty()).map(|word| (word, text)));
        }
        Ok(Self(words))
    }

    /// Whether one names a transport over IPv6, such as `proto=tcp6`.
    pub fn ask_for_ipv6(&self) -> bool {
        self.0.iter().any(|(word, _)| ["tcp6", "udp6", "rdma6"].contains(&word.trim_start_matches("proto=")))
    }

    /// Takes out the words in which `meaning` finds a value of `key`. They must agree with what is `chosen`.
    fn take<T: Copy + PartialEq>(
        &mut self,
        mut chosen: Option<T>,
        key: &str,
        meaning: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        for (word, text) in &self.0 {
            if meaning(word).is_some_and(|value| *chosen.get_or_insert(value) != value) {
                let what = format!("`{word}` contradicts this mount's other `{key}`");
                return Err(text.fault(what, format!("take it out of the options, and use `mount.{key}`")));
            }
        }
        self.0.retain(|(word, _)| meaning(word).is_none());
        Ok(chosen)
    }

    /// The value of a key, or else of the words for it, or else its default.
    pub fn choice<T: Copy + PartialEq>(
        &mut self,
        typed: &Placed<OneOf<T>>,
        key: &str,
        meaning: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        Ok(self.take(typed.given().map(|choice| choice.0), key, meaning)?.unwrap_or(typed.0))
    }

    pub fn lock(&mut self, typed: &Placed<Option<bool>>) -> Result<Option<bool>> {
        self.take(**typed, "lock", |word| ["lock", "nolock"].contains(&word).then_some(word == "lock"))
    }

    pub fn version(&mut self, typed: &Placed<OneOf<Version>>) -> Result<Version> {
        let name = |word: &str| match word.split_once('=') {
            Some(("vers" | "nfsvers", name)) => Some(name.to_owned()),
            Some(("minorversion", minor)) => Some(format!("4.{minor}")),
            None => {
                word.strip_prefix('v').filter(|name| name.starts_with(char::is_numeric)).map(str::to_owned)
            }
            Some(_) => None,
        };
        let exact = |word: &str| Version::ALL.into_iter().find(|it| Some(it.name()) == name(word).as_deref());
        let version = self.choice(typed, "vers", exact)?;
        // A bare 4 leaves the minor version open.
        self.take(Some(version.is_v4()), "vers", |word| (name(word)? == "4").then_some(true))?;
        match self.0.iter().find(|(word, _)| name(word).is_some()) {
            Some((word, text)) => {
                Err(text.fault(format!("`{word}` names no version of NFS"), "write 2, 3, 4.0, 4.1 or 4.2"))
            }
            None => Ok(version),
        }
    }

    /// Call it after the words that name the cell's own transport have been taken.
    pub fn refuse_other_transports(&self, netid: &str) -> Result<()> {
        let Some((word, text)) = self.0.iter().find(|(word, _)| name_of(word) == "proto") else {
            return Ok(());
        };
        let what = format!("`{word}` contradicts this mount's proto={netid}");
        Err(text.fault(what, "take it out of the options, and use `mount.proto` and `link.ip`"))
    }

    /// Takes out those that only made sense where they were copied from, and names those that can do nothing.
    pub fn drop_foreign(&mut self, has_own_server: bool, has_nolock: bool, reading: &mut Reading) {
        let mut dropped: Vec<(&str, Vec<&str>, &Placed<String>)> = Vec::new();
        for (word, text) in &self.0 {
            if let Some(why) = why_idle(word, has_nolock) {
                reading.warn(text.fault(format!("`{word}` does nothing: {why}"), "remove it"));
            }
            let Some(why) = why_dropped(word, has_own_server) else { continue };
            match dropped.iter_mut().find(|(known, ..)| *known == why) {
                Some((_, words, _)) => words.push(word),
                None => dropped.push((why, vec![word.as_str()], text)),
            }
        }
        for (why, words, text) in dropped {
            reading.warn(text.fault(format!("`{}` is dropped: {why}", words.join(",")), "remove it"));
        }
        self.0.retain(|(word, _)| why_dropped(word, has_own_server).is_none());
    }

    pub fn rest(self) -> Vec<String> {
        self.0.into_iter().map(|(word, _)| word).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::{plan, try_plan, warnings};

    #[test]
    fn pasted_lines_give_the_same_cell_as_the_keys() {
        let by_keys = plan("mount: {vers: 4.1, options: 'soft,timeo=50'}").cells;
        for pasted in [
            "nfsvers=4.1,soft,timeo=50",
            "vers=4, minorversion=1, soft timeo=50",
            "nas:/vol /data nfs v4.1,soft,x-systemd.automount,users,timeo=50,comment=a 0 0",
            "nas:/vol on /data type nfs4 (vers=4.1,soft,proto=tcp,port=0,timeo=50,clientaddr=::1,addr=192.0.2.9)",
            "sudo mount -t nfs -o vers=4.1, soft -o timeo=50 nas:/vol /data",
            "mount.nfs -overs=4.1 --options=soft,timeo=50 nas:/vol /data",
            "(vers=4.1,soft,timeo=50)",
            "vers=4.1,soft,timeo=50 0 0",
            "-fstype=nfs4,vers=4.1,soft,timeo=50 nas:/vol",
            " Flags: vers=4.1,soft,timeo=50,mountaddr=192.0.2.9,mountport=20048,mountproto=udp",
        ] {
            assert_eq!(plan(&format!("mount: {{options: '{pasted}'}}")).cells, by_keys, "{pasted}");
        }
    }

    #[test]
    fn transport_over_ipv6_gives_the_link_that_version_unless_it_has_another() {
        let pasted = "mount: {options: 'mount -t nfs -o proto=tcp6,soft [2001:db8::9]:/v /mnt'}";
        assert_eq!(plan(pasted).cells, plan("mount: {options: soft}\nlink: {ip: 6}").cells);
        assert!(
            try_plan(&format!("{pasted}\nlink: {{ip: 4}}")).unwrap_err().to_string().contains("contradicts")
        );
    }

    #[test]
    fn version_is_refused_only_where_two_differ_or_it_is_none() {
        for (mount, expected) in [
            ("vers: 4.2, options: nfsvers=4.1", "`nfsvers=4.1` contradicts"),
            ("vers: 3, options: vers=4", "`vers=4` contradicts"),
            ("options: 'vers=3,v4.2'", "`v4.2` contradicts"),
            ("options: vers=5", "names no version"),
        ] {
            assert!(
                try_plan(&format!("mount: {{{mount}}}")).unwrap_err().to_string().contains(expected),
                "{mount}"
            );
        }
    }

    #[test]
    fn words_that_are_dropped_or_do_nothing_are_named() {
        assert_eq!(
            warnings("mount: {options: 'addr=192.0.2.9,fsc,X-mount.mkdir,clientaddr=192.0.2.8,hard'}", &[]),
            [
                "m.yaml:1:18: `fsc` does nothing: the guest has no cache on a disk, since it runs no cachefilesd",
                "m.yaml:1:18: `addr=192.0.2.9,clientaddr=192.0.2.8` is dropped: kmatrix gives the mount its own addresses and ports",
                "m.yaml:1:18: `X-mount.mkdir` is dropped: only mount(8), systemd or autofs reads that",
            ]
        );
    }
}
