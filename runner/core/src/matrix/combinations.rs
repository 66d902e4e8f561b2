//! Refuses Kerberos, TLS, RDMA, pNFS and locks in cells that cannot have them.

use super::cell::CellKeys;
use super::{Export, Proto, Sec, Settings, Version, Xprtsec};
use crate::yaml::{Fault, Result, YamlNode};

const OR_EXCLUDE: &str = "or exclude the cell";

/// At the first of these keys that was typed.
fn fault(section: Option<&YamlNode>, key: &str, what: String, fix: &str) -> Fault {
    let fix = format!("{fix}, {OR_EXCLUDE}");
    match section.and_then(|section| section.get(key).or(section.get("options"))).or(section) {
        Some(node) => node.fault(what, fix),
        None => Fault::new(what, fix),
    }
}

/// `keys` says where to point.
pub fn check(keys: &CellKeys, settings: &Settings) -> Result<()> {
    let Settings { mount, server, .. } = settings;
    let (in_mount, in_server) = (keys.mount.node(), keys.server.node());
    let (has_kerberos, has_tls) = (mount.sec != Sec::Sys, mount.xprtsec != Xprtsec::None);
    let features = [
        (has_kerberos, "Kerberos", in_mount, "sec"),
        (has_tls, "TLS", in_mount, "xprtsec"),
        (mount.proto == Proto::Rdma, "RDMA", in_mount, "proto"),
        (settings.has_pnfs(), "pNFS", in_server, "pnfs"),
    ];
    for (_, name, section, key) in features.into_iter().filter(|(is_on, ..)| *is_on) {
        if mount.count > 1 {
            let what =
                format!("{name} serves only one mount on each client, and this cell has {}", mount.count);
            return Err(fault(section, key, what, "use `client.count` or `mount.nconnect` for more"));
        }
        if server.own().is_none() && name != "RDMA" {
            let what = format!("{name} needs keys that only a server of kmatrix's own has");
            return Err(fault(section, key, what, "remove `server.external`"));
        }
    }
    if has_tls && mount.proto != Proto::Tcp {
        return Err(fault(in_mount, "xprtsec", "TLS runs only over TCP".into(), "set `mount.proto` to tcp"));
    }
    if settings.has_pnfs() && mount.vers < Version::V4_1 {
        let what = format!("NFSv{} has no pNFS", mount.vers.name());
        return Err(fault(in_server, "pnfs", what, "set `mount.vers` to 4.1 or 4.2"));
    }
    if settings.has_pnfs() && settings.guests().any(|(_, guest)| guest.appliance.is_some()) {
        let what = "an appliance cannot share the export's disk, as pNFS needs".into();
        return Err(fault(in_server, "pnfs", what, "use guests"));
    }
    let uses_lockd = !mount.vers.is_v4() && settings.workloads.iter().any(|it| it.kind.takes_locks());
    // `nlmclnt_grant` matches a grant against the waiters of every network namespace, whose numbers are alike.
    if uses_lockd && mount.count > 1 {
        let what =
            format!("on NFSv{}, lockd grants one mount's lock to the client's others too", mount.vers.name());
        return Err(fault(in_mount, "count", what, "use `client.count` for more mounts"));
    }
    if uses_lockd && !mount.lock {
        let what = "the `locks` workload would lock only within each client".into();
        return Err(fault(in_mount, "lock", what, "set `mount.lock` to true"));
    }
    let Some(export) = server.own().map(Export::of) else { return Ok(()) };
    let refused = [
        (!export.sec.is_empty() && !export.sec.contains(&mount.sec), "sec", mount.sec.to_string()),
        (
            !export.xprtsec.is_empty() && !export.xprtsec.contains(&mount.xprtsec),
            "xprtsec",
            mount.xprtsec.to_string(),
        ),
    ];
    match refused.into_iter().find(|(is_refused, ..)| *is_refused) {
        Some((_, key, value)) => {
            let what = format!("the export does not admit the mount's {key}={value}");
            Err(fault(in_server, "options", what, &format!("add it there, set `mount.{key}`")))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::{plan, try_plan};
    use crate::matrix::{ConfigItem, KernelSource};

    #[test]
    fn words_of_the_options_give_the_same_cell_as_the_keys() {
        for (keys, words) in [
            ("sec: krb5p, xprtsec: mtls", "options: 'sec=krb5p,xprtsec=mtls'"),
            ("proto: rdma", "options: proto=rdma"),
            ("proto: rdma", "proto: rdma, options: rdma"),
            ("vers: 3, lock: false", "vers: 3, options: nolock"),
            ("vers: 3", "vers: 3, options: 'lock,sec=sys,xprtsec=none'"),
            ("vers: 4.1", "vers: 4.1, lock: true"),
        ] {
            let [by_keys, by_words] = [keys, words].map(|mount| plan(&format!("mount: {{{mount}}}")).cells);
            assert_eq!(by_keys, by_words, "{words}");
        }
    }

    #[test]
    fn what_cannot_be_combined_is_refused_at_its_place() {
        let external =
            "server: {external: '192.0.2.1:/a'}\nlink: {kind: tap, bridge: b, address: 192.0.2.2/24}";
        for (matrix, expected) in [
            ("mount: {xprtsec: tls, proto: rdma}", "TLS runs only over TCP"),
            ("mount: {options: 'xprtsec=tls,udp', vers: 3}", "TLS runs only over TCP"),
            ("mount: {sec: krb5, options: sec=sys}", "`sec=sys` contradicts"),
            ("mount: {sec: krb5, count: 2}", "Kerberos serves only one mount"),
            ("mount: {proto: rdma}\nlink: {count: 2}", "RDMA serves only one mount"),
            (&format!("mount: {{xprtsec: tls}}\n{external}"), "TLS needs keys"),
            ("mount: {vers: 4.0}\nserver: {pnfs: block}", "NFSv4.0 has no pNFS"),
            ("server: {pnfs: block, export: ext4}", "only xfs"),
            ("server: {options: 'rw,no_wdealy'}", "did you mean `no_wdelay`"),
            ("server: {options: '/srv *(rw,async'}", "close each parenthesis"),
            ("server: {options: ro}", "write `rw`"),
            ("server: {options: async, sync: true}", "contradicts this `server.sync`"),
            ("server: {options: sec=krb5p}", "does not admit the mount's sec=sys"),
            ("server: {lease: 10500ms}", "whole number of seconds"),
            ("server: {write: {/etc/passwd: x}}", "not a file under /sys or /proc"),
            ("server: {write: {/sys/../etc/passwd: x}}", "not a file under /sys or /proc"),
            ("client: {modules: ['nfs x=1']}", "name one module"),
            ("client: {kernels: [debian-6.1]}", "takes the place of this"),
            ("client: {kernel: null, kernels: []}", "from 1 to 16"),
            (
                "mount: {vers: 3, lock: false}\nworkloads: [locks: {tests: uncontended}]",
                "only within each client",
            ),
            ("mount: {vers: 3, count: 2}\nworkloads: [locks]", "to the client's others too"),
            ("workloads: [locks]", "takes two clients"),
            ("mount: {options: ro}", "`write` of `iozone` writes, and the mount is read-only"),
            ("mount: {options: ro}\nworkloads: [applications]", "`tar-x` of `applications` writes"),
            ("tools: bookwrom", "did you mean `bookworm`"),
        ] {
            let error = try_plan(matrix).unwrap_err().to_string();
            assert!(error.contains(expected) && error.contains(".yaml:"), "{matrix}: {error}");
        }
    }

    #[test]
    fn built_kernel_is_the_same_in_all_cells_with_the_options_that_any_needs() {
        let plan = plan(
            "client: {kernel: null, kernels: [debian-6.1, {debian_source: 6.12}]}\nmatrix: {mount: [{}, {sec: krb5}, {proto: rdma}]}",
        );
        let [_, built] = plan.kernels()[..] else { panic!("{:?}", plan.kernels()) };
        let KernelSource::Build(build) = &built.source else { panic!() };
        assert_eq!(build.config, ["rdma", "kerberos"].map(|name| ConfigItem::Stock(name.into())));
    }
}
