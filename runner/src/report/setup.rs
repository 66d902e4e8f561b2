//! What a run's cells were made of, for a reader who has not seen its matrix.

use super::names::{each_once, kernel_of};
use crate::store::Run;
use kmatrix_core::matrix::{Ip, Link, LinkKind, Server, Settings};
use kmatrix_core::role::Role;
use kmatrix_core::text::counted;
use serde::Serialize;

/// One line for each part. Where cells differ in it, the line has each of its forms.
pub fn facts(run: &Run) -> Vec<String> {
    let cells = &run.header.plan.cells;
    let Some(host) = &run.header.host else { return run.header.provenance() };
    let mut facts = Vec::new();
    for role in Role::ALL {
        let kernels = (0..cells.len()).filter_map(|cell| kernel_of(run, cell, role));
        facts.extend(each_once(kernels.map(|(name, identity)| format!("{role} kernel {name}: {identity}"))));
    }
    let settings = || cells.iter().filter_map(|cell| cell.settings.as_ref());
    let either = |of: &dyn Fn(&Settings) -> String| each_once(settings().map(of)).join(" or ");
    let options = either(&|it| it.mount.options.join(","));
    facts.push(format!(
        "mount: {} over {}{}",
        either(&|it| format!("NFSv{}", word(&it.mount.vers))),
        either(&|it| word(&it.mount.proto).to_uppercase()),
        if options.is_empty() { options } else { format!(", with {}", either(&mount_options)) },
    ));
    let family = |it: &Settings| if it.link.ip == Ip::V6 { "IPv6" } else { "IPv4" }.to_owned();
    facts.push(format!("link: {}, {}", either(&|it| link(&it.link)), either(&family)));
    facts.push(format!("export: {}", either(&|it| export(&it.server))));
    facts.push(format!("guests: {}", either(&guests)));
    facts.push(format!("host: {}, under {}", host.cpu, host.machines()));
    facts
}

/// A choice by the name that it has in a matrix.
fn word(choice: &impl Serialize) -> String {
    serde_json::to_value(choice).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

fn mount_options(settings: &Settings) -> String {
    if settings.mount.options.is_empty() { "no options".into() } else { settings.mount.options.join(",") }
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
    let cache = if own.cold { ", its cache dropped before each sample" } else { "" };
    format!("{}, {}, by {daemon}{cache}", word(&own.export), if own.sync { "sync" } else { "async" })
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
