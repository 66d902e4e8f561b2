//! A cell's settings, as the lines that give them to real machines.

use kmatrix_core::matrix::{Guest, OwnServer, Sec, Server, Settings, Version, Xprtsec};
use kmatrix_core::units::KIB;
use serde::Serialize;
use std::net::IpAddr;

#[derive(Serialize)]
pub struct RealSettings {
    pub fstab: String,
    /// Each is a file, and a line for it.
    pub client: Vec<(&'static str, String)>,
    pub server: Vec<(&'static str, String)>,
    /// The settings that buy their speed with safety.
    pub risks: Vec<&'static str>,
}

fn fstab(Settings { server, mount, link, .. }: &Settings) -> String {
    let source = match server {
        Server::Own(_) => "SERVER:/EXPORT".to_owned(),
        Server::External { address: IpAddr::V6(address), export } => format!("[{address}]:{export}"),
        Server::External { address, export } => format!("{address}:{export}"),
    };
    let mut options =
        vec![format!("vers={}", mount.vers.name()), format!("proto={}", mount.proto.netid(link.ip))];
    options.extend((mount.sec != Sec::Sys).then(|| format!("sec={}", mount.sec)));
    options.extend((mount.xprtsec != Xprtsec::None).then(|| format!("xprtsec={}", mount.xprtsec)));
    options.extend((!mount.vers.is_v4() && !mount.lock).then(|| "nolock".into()));
    options.extend(mount.options.iter().cloned());
    let field = |text: &str| text.replace('\\', "\\134").replace(' ', "\\040");
    format!("{} /mnt nfs {} 0 0", field(&source), field(&options.join(",")))
}

fn of_guest(guest: &Guest) -> Vec<(&'static str, String)> {
    let sysctls =
        guest.sysctl.iter().map(|(name, value)| ("/etc/sysctl.d/nfs.conf", format!("{name} = {value}")));
    let params = guest.module_params.iter();
    let params = params
        .map(|it| ("/etc/modprobe.d/nfs.conf", format!("options {} {}={}", it.module, it.name, it.value)));
    let writes = guest
        .writes
        .iter()
        .map(|(path, text)| ("/etc/tmpfiles.d/nfs.conf", format!("w {path} - - - - {text}")));
    let cmdline = (!guest.cmdline.is_empty()).then(|| ("the kernel's command line", guest.cmdline.clone()));
    sysctls.chain(params).chain(writes).chain(cmdline).collect()
}

fn of_server(server: &OwnServer, settings: &Settings) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    if server.ganesha {
        // It keeps two threads for itself.
        lines.push((
            "/etc/ganesha/ganesha.conf",
            format!("NFS_CORE_PARAM {{ RPC_Ioq_ThrdMax = {}; }}", server.threads + 2),
        ));
    } else {
        let own = ["rw", if server.sync { "sync" } else { "async" }]
            .into_iter()
            .chain(server.pnfs.then_some("pnfs"));
        let words = super::names::each_once(own.chain(server.options.iter().map(String::as_str)));
        lines.push(("/etc/exports", format!("/EXPORT CLIENTS({})", words.join(","))));
        lines.push(("/etc/nfs.conf, under [nfsd]", format!("threads={}", server.threads)));
        lines.extend(
            server.lease.map(|it| ("/etc/nfs.conf, under [nfsd]", format!("lease-time={}", it.0.as_secs()))),
        );
        // Every server with 4G of memory offers 1M.
        let block =
            server.max_block_size.map(|it| it.0).or(settings.mount.block_size().filter(|it| *it > 1 << 20));
        lines
            .extend(block.map(|size| ("/proc/fs/nfsd/max_block_size, before nfsd starts", size.to_string())));
        lines.extend(
            (!server.delegations).then(|| ("/etc/sysctl.d/nfs.conf", "fs.leases-enable = 0".to_owned())),
        );
    }
    lines
        .extend(server.readahead.map(|it| ("/sys/block/DISK/queue/read_ahead_kb", (it.0 / KIB).to_string())));
    [lines, of_guest(&server.guest)].concat()
}

impl RealSettings {
    pub fn of(settings: &Settings) -> Self {
        let (mount, own) = (&settings.mount, settings.server.own());
        let kind = if mount.vers >= Version::V4_0 { "nfs4" } else { "nfs" };
        let readahead =
            mount.readahead.map(|it| ("/etc/nfs.conf, under [nfsrahead]", format!("{kind}={}", it.0 / KIB)));
        let has = |start: &str| mount.options.iter().any(|option| option.starts_with(start));
        let risks = [
            (
                own.is_some_and(|it| !it.sync),
                "With `async`, a crash of the server loses writes that it has acknowledged.",
            ),
            (has("soft"), "A soft mount gives up on a slow server, which can lose writes."),
            (
                has("nocto"),
                "With `nocto`, a client may read a file's old content after another has changed it.",
            ),
            (
                !mount.vers.is_v4() && !mount.lock,
                "With `nolock`, one client's lock does not keep another out.",
            ),
        ];
        Self {
            fstab: fstab(settings),
            client: readahead.into_iter().chain(of_guest(&settings.client.guest)).collect(),
            server: own.map(|server| of_server(server, settings)).unwrap_or_default(),
            risks: risks.into_iter().filter_map(|(holds, risk)| holds.then_some(risk)).collect(),
        }
    }
}
