//! Cells that a kernel was not built to run. They are told apart from cells that fail.

use crate::kconfig;
use crate::matrix::KernelSpec;
use crate::recipe::Need;
use crate::record::{Failure, FailureKind};
use crate::topology::{Node, Topology};
use kmatrix_protocol::Feature;

pub fn unsupported(node: &str, title: String) -> Failure {
    Failure::new(FailureKind::Unsupported, node, "", title)
}

/// What can be told before the boot. `config_of` gives a kernel's config, where it is known.
pub fn foreseen(topology: &Topology, config_of: impl Fn(&KernelSpec) -> Option<String>) -> Option<Failure> {
    let of_daemon = |node: &Node| {
        let obstacle = node.daemons.iter().find_map(|daemon| daemon.obstacle)?;
        Some(unsupported(&node.name, obstacle.into()))
    };
    let of_kernel = |node: &Node| {
        let lack = lack_in(node, &config_of(&node.guest.kernel)?)?;
        Some(unsupported(&node.name, format!("its kernel `{}` {lack}", node.guest.kernel.name)))
    };
    topology.nodes.iter().find_map(of_daemon).or_else(|| topology.nodes.iter().find_map(of_kernel))
}

fn lack_in(node: &Node, config: &str) -> Option<String> {
    let config = kconfig::options(config);
    let value = |option: &str| config.get(option).map(String::as_str);
    let without = |option: &str| format!("is built without CONFIG_{option}");
    let of_need = |need: &Need| {
        let option = need.options().iter().find(|option| matches!(value(option), None | Some("n")))?;
        let since = need.since().map(|version| format!("; this takes Linux {version} or later"));
        Some(without(option) + &since.unwrap_or_default())
    };
    let off = || node.not_off.iter().find(|option| value(option) == Some("n")).map(|option| without(option));
    let on = || {
        node.not_on
            .iter()
            .find(|option| value(option) == Some("y"))
            .map(|option| format!("has CONFIG_{option}=y"))
    };
    node.needs.iter().find_map(of_need).or_else(off).or_else(on)
}

/// What is known of how a kernel has its parts.
pub struct Parts<'a> {
    pub config: Option<String>,
    /// From `modules.builtin`.
    pub builtin: Option<Vec<String>>,
    pub has_module: &'a dyn Fn(&str) -> bool,
}

/// The option that gives a module. Most have the module's own name.
fn option_of(module: &str) -> String {
    match module {
        "ext4" | "xfs" | "btrfs" => format!("{module}_fs"),
        "nfsv2" | "nfsv3" | "nfsv4" => module.replace("nfs", "nfs_"),
        "sch_netem" => "net_sch_netem".into(),
        "rpcrdma" => "sunrpc_xprt_rdma".into(),
        "blocklayoutdriver" => "pnfs_block".into(),
        "loop" => "blk_dev_loop".into(),
        _ => module.into(),
    }
    .to_uppercase()
}

/// A module that a node cannot do without, and that is neither built in nor among its kernel's files.
pub fn missing_module(node: &Node, parts: &Parts) -> Option<Failure> {
    let config = parts.config.as_deref().map(kconfig::options);
    let of_need = |need: &Need| {
        let (modules, options) = (need.modules().iter().map(String::as_str), need.options());
        modules.filter(move |module| options.contains(&option_of(module)))
    };
    let of_agent = ["virtio_pci", "virtio_console"].into_iter().filter(|_| node.guest.appliance.is_none());
    let is_a_module = |module: &str| match (&config, &parts.builtin) {
        (Some(config), _) => config.get(&option_of(module)).is_some_and(|value| value == "m"),
        (None, builtin) => builtin.as_ref().is_some_and(|builtin| builtin.iter().all(|name| name != module)),
    };
    let mut needed = of_agent.chain(node.needs.iter().flat_map(of_need));
    let module = needed.find(|module| is_a_module(module) && !(parts.has_module)(module))?;
    let title = format!(
        "its kernel `{}` lacks the module {module}, which is not built in; name the package or the folder with its modules too",
        node.guest.kernel.name
    );
    Some(Failure::new(FailureKind::Error, &node.name, "", title))
}

/// With no config to go by, the kernel's refusal says the same.
pub fn refused(node: &str, feature: Feature, message: &str) -> Failure {
    let option = match feature {
        Feature::Udp => "CONFIG_NFS_DISABLE_UDP_SUPPORT=y",
        Feature::ClientV2 => "no CONFIG_NFS_V2",
        Feature::ServerV2 => "no CONFIG_NFSD_V2 on the server",
        Feature::Kerberos => "no CONFIG_RPCSEC_GSS_KRB5",
        Feature::Tls => "no CONFIG_TLS, or a Linux before 6.5",
        Feature::Rdma => "no CONFIG_SUNRPC_XPRT_RDMA",
        Feature::SoftRoce => "no CONFIG_RDMA_RXE",
    };
    unsupported(node, format!("{message}, which points to {option}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOUND: &str = "VIRTIO_NET NFSD NFS_V3 NFS_V4 VIRTIO_BLK SQUASHFS EXT4_FS";

    fn verdict(matrix: &str, config: &str) -> Option<String> {
        let plan = crate::matrix::tests::plan(matrix);
        let config =
            SOUND.split(' ').map(|option| format!("CONFIG_{option}=m\n")).collect::<String>() + config;
        let failure = foreseen(&Topology::of(&plan.cells[0].settings, ""), |_| Some(config.clone()))?;
        Some(format!("{}: {}", failure.node, failure.title))
    }

    #[test]
    fn what_a_cell_needs_and_a_config_lacks_is_named_with_its_node() {
        let ganesha = "server: {software: ganesha, export: ext4}";
        for (matrix, config, expected) in [
            ("link: {ip: 6}", "", "client: its kernel `debian-6.1` is built without CONFIG_IPV6"),
            (
                "",
                "# CONFIG_NFSD_V4 is not set",
                "server: its kernel `debian-6.1` is built without CONFIG_NFSD_V4",
            ),
            (
                "mount: {vers: 3, proto: udp}",
                "CONFIG_NFS_DISABLE_UDP_SUPPORT=y",
                "has CONFIG_NFS_DISABLE_UDP_SUPPORT=y",
            ),
            ("mount: {sec: krb5}", "", "without CONFIG_RPCSEC_GSS_KRB5"),
            ("mount: {xprtsec: tls}", "CONFIG_TLS=m", "CONFIG_NET_HANDSHAKE; this takes Linux 6.5 or later"),
            (
                "mount: {xprtsec: mtls}",
                "CONFIG_TLS=m\nCONFIG_NET_HANDSHAKE=y",
                "without CONFIG_X509_CERTIFICATE_PARSER",
            ),
            ("mount: {proto: rdma}", "CONFIG_SUNRPC_XPRT_RDMA=m", "without CONFIG_RDMA_RXE"),
            (
                "server: {pnfs: block}",
                "CONFIG_PNFS_BLOCK=m\nCONFIG_XFS_FS=m",
                "without CONFIG_NFSD_BLOCKLAYOUT",
            ),
            (&format!("{ganesha}\nmount: {{sec: krb5}}"), "", "without Kerberos, TLS or pNFS"),
            (
                &format!(
                    "{ganesha}\nmount: {{vers: 3}}\nlink: {{ip: 6}}\nclient: {{count: 2}}\nworkloads: [locks]"
                ),
                "",
                "the lock which it waits for is free",
            ),
            (ganesha, "# CONFIG_EXT4_FS_POSIX_ACL is not set", "without CONFIG_EXT4_FS_POSIX_ACL"),
            (
                &format!("{ganesha}\nmount: {{vers: 2}}"),
                "",
                "server: kmatrix runs nfs-ganesha with v3 and v4 over TCP only",
            ),
        ] {
            let found = verdict(matrix, config).unwrap_or_default();
            assert!(found.ends_with(expected), "{matrix}: {found}");
        }
    }

    #[test]
    fn module_is_missing_if_the_config_or_the_list_says_that_it_is_not_built_in() {
        let plan = crate::matrix::tests::plan("");
        let topology = Topology::of(&plan.cells[0].settings, "");
        let missing = |config: Option<&str>, builtin: Option<&str>, files: &str| {
            let builtin = builtin.map(|names| names.split(' ').map(str::to_owned).collect());
            let parts = Parts {
                config: config.map(str::to_owned),
                builtin,
                has_module: &|name| files.contains(name),
            };
            let failure = topology.nodes.iter().find_map(|node| missing_module(node, &parts))?;
            Some(failure.title.split([' ', ',']).nth(6)?.to_owned())
        };
        let virtio = "virtio_pci virtio_console virtio_net";
        assert_eq!(missing(Some("CONFIG_NFS_V4=m"), None, virtio).unwrap(), "nfsv4");
        assert_eq!(missing(None, Some(virtio), "nfsv3 nfsv4").unwrap(), "nfsd");
        assert_eq!(missing(None, Some(virtio), "nfsv3 nfsv4 nfsd"), None);
        assert_eq!([missing(Some("CONFIG_NFS_V4=y"), None, ""), missing(None, None, "")], [None, None]);
    }

    #[test]
    fn version_that_has_no_such_option_has_the_feature() {
        assert_eq!(
            [verdict("", ""), verdict("mount: {vers: 3}", "CONFIG_NFS_DISABLE_UDP_SUPPORT=y")],
            [None, None]
        );
    }
}
