//! What a run's cells were made of, for a reader who has not seen its matrix.

use super::names::each_once;
use crate::store::Run;
use kmatrix_core::analysis::Summary;
use kmatrix_core::matrix::{Guest, Ip, Link, LinkKind, Sec, Server, Settings, Xprtsec};
use kmatrix_core::role::Role;
use kmatrix_core::text::counted;
use serde::Serialize;

/// One line for each part. Where cells differ in it, the line has each of its forms.
pub fn facts(run: &Run) -> Vec<String> {
    let cells = &run.header.plan.cells;
    let Some(host) = &run.header.host else { return run.header.provenance() };
    let mut facts = Vec::new();
    for role in Role::ALL {
        let guests = cells.iter().flat_map(|cell| &cell.settings).flat_map(Settings::all_guests);
        let record = |guest: &Guest| run.header.kernels.iter().find(|record| record.spec == guest.kernel);
        let kernels = guests.filter(|(its, _)| *its == role).filter_map(|(_, guest)| record(guest));
        facts.extend(each_once(kernels.map(|it| format!("{role} kernel {}: {}", it.spec.name, it.identity))));
    }
    let settings = || cells.iter().filter_map(|cell| cell.settings.as_ref());
    let either = |of: &dyn Fn(&Settings) -> String| each_once(settings().map(of)).join(" or ");
    let has_options = settings().any(|it| !mount_options(it).is_empty());
    let or_none = |words: String| if words.is_empty() { "no options".into() } else { words };
    facts.push(format!(
        "mount: {} over {}{}",
        either(&|it| format!("NFSv{}", word(&it.mount.vers))),
        either(&|it| word(&it.mount.proto).to_uppercase()),
        if has_options {
            format!(", with {}", either(&|it| or_none(mount_options(it))))
        } else {
            String::new()
        },
    ));
    let family = |it: &Settings| if it.link.ip == Ip::V6 { "IPv6" } else { "IPv4" }.to_owned();
    facts.push(format!("link: {}, {}", either(&|it| link(&it.link)), either(&family)));
    facts.push(format!("export: {}", either(&|it| export(&it.server))));
    facts.push(format!("guests: {}", either(&guests)));
    facts.push(format!("host: {}, under {}", host.cpu, host.machines()));
    facts
}

/// The same, and what the guests found out.
pub fn with_drivers(run: &Run, summary: &Summary) -> Vec<String> {
    let drivers =
        each_once(summary.cells.iter().flat_map(|cell| cell.drivers.values().flatten().map(String::as_str)));
    let line = (!drivers.is_empty()).then(|| format!("drivers: {}", drivers.join(", ")));
    facts(run).into_iter().chain(line).collect()
}

/// A choice by the name that it has in a matrix.
fn word(choice: &impl Serialize) -> String {
    serde_json::to_value(choice).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

fn mount_options(settings: &Settings) -> String {
    let mount = &settings.mount;
    let of_keys = [
        (mount.sec != Sec::Sys).then(|| format!("sec={}", mount.sec)),
        (mount.xprtsec != Xprtsec::None).then(|| format!("xprtsec={}", mount.xprtsec)),
        (!mount.lock && !mount.vers.is_v4()).then(|| "nolock".to_owned()),
    ];
    Vec::from_iter(of_keys.into_iter().flatten().chain(mount.options.iter().cloned())).join(",")
}

fn link(link: &Link) -> String {
    let card = match link.kind {
        LinkKind::Socket => format!("{} between two QEMUs", word(&link.model)),
        LinkKind::Tap => format!("{} on a tap", word(&link.model)),
        LinkKind::Vfio => "real cards passed through".into(),
        LinkKind::Cable => "real cards and a cable".into(),
    };
    let words = [
        Some(if link.count > 1 { format!("{} links of {card}", link.count) } else { card }),
        Some(format!("MTU {}", link.mtu)),
        link.rate.map(|rate| format!("{} Mbit/s", rate.0 as f64 / 1e6)),
        (!link.delay.0.is_zero()).then(|| format!("{} round trip", link.delay)),
        (link.loss.0 > 0.0).then(|| format!("{} loss", link.loss)),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(", ")
}

fn export(server: &Server) -> String {
    let Some(own) = server.own() else { return "an external server's".into() };
    let daemon = if own.ganesha {
        "nfs-ganesha".into()
    } else {
        format!("nfsd with {}", counted(own.threads as usize, "thread"))
    };
    let parts = [
        Some(word(&own.export)),
        Some(if own.sync { "sync" } else { "async" }.to_owned()),
        Some(format!("by {daemon}")),
        (!own.options.is_empty()).then(|| format!("with ({})", own.options.join(","))),
        own.pnfs.then(|| "with pNFS block layouts".into()),
        own.lease.map(|lease| format!("a lease of {lease}")),
        own.cold.then(|| "its cache dropped before each sample".into()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn guests(settings: &Settings) -> String {
    let each = settings.guests().map(|(role, guest)| {
        let count = if role == Role::Client { settings.client.count } else { 1 };
        let size = format!("{} and {}", counted(guest.cpus as usize, "CPU"), guest.memory);
        format!(
            "{} {}",
            counted(count as usize, role.name()),
            if guest.appliance.is_some() { "on its own machine".into() } else { format!("with {size}") }
        )
    });
    Vec::from_iter(each).join(", ")
}
