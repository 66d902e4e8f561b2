//! The port through which a runner reaches an appliance. It never carries what is measured.

use super::{announce, dhcp};
use crate::network::cards;
use crate::network::netlink::Netlink;
use anyhow::Result;
use kmatrix_protocol::appliance::Config;
use kmatrix_protocol::{Endpoint, mac_text};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// How often the lack of an address is said again.
const REMINDER: Duration = Duration::from_secs(30);

/// Goes on until there is an address, since a person may yet plug in a cable. The card that is found is
/// put in `config`, for the next kernel.
pub fn bring_up(config: &mut Config) -> Result<IpAddr> {
    let netlink = crate::network::prepare_namespace()?;
    let mut reminder = Instant::now() + Duration::from_secs(3);
    loop {
        let is_allowed = |name: &String| config.card.is_none_or(|wanted| cards::mac_of(name) == Some(wanted));
        let names: Vec<String> = cards::all().into_iter().filter(is_allowed).collect();
        for name in &names {
            // A card that lacks its firmware must not keep the others from being tried.
            let _ = netlink.set_up(name);
            let Some(endpoint) =
                cards::has_carrier(name).then(|| config.address.clone().or_else(|| lease(name))).flatten()
            else {
                continue;
            };
            config.card = cards::mac_of(name);
            return settle(&netlink, name, &endpoint).map(|()| endpoint.address);
        }
        if Instant::now() >= reminder {
            let state = |name: &String| {
                let trouble = if cards::has_carrier(name) { "no DHCP answer" } else { "no link" };
                format!("{} has {trouble}", cards::mac_of(name).map(mac_text).unwrap_or_default())
            };
            let why = if names.is_empty() {
                "no network card was found".into()
            } else {
                names.iter().map(state).collect::<Vec<_>>().join(", ")
            };
            announce(&format!("waiting for a runner, but with no address: {why}"));
            reminder = Instant::now() + REMINDER;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A thread keeps the lease from running out.
fn lease(card: &str) -> Option<Endpoint> {
    let (lease, card) = (dhcp::ask(card, None).ok()?, card.to_owned());
    let (endpoint, mut pause) = (lease.endpoint(), lease.length / 2);
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(pause.max(Duration::from_secs(30)));
            pause = dhcp::ask(&card, Some(lease.address)).map_or(pause / 2, |renewed| renewed.length / 2);
        }
    });
    Some(endpoint)
}

fn settle(netlink: &Netlink, card: &str, endpoint: &Endpoint) -> Result<()> {
    cards::reserve(card);
    cards::all().iter().try_for_each(|other| netlink.set_down(other))?;
    netlink.add_address(card, endpoint)
}
