//! The machine's network cards, as sysfs shows them.

use super::PORT_PREFIX;
use super::netlink::Netlink;
use crate::init;
use anyhow::Result;
use kmatrix_protocol::{Card, CardFacts, Mac, parse_mac};
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

/// An appliance's management port.
static RESERVED: OnceLock<String> = OnceLock::new();

fn path(card: &str, file: &str) -> PathBuf {
    format!("/sys/class/net/{card}/{file}").into()
}

fn read(card: &str, file: &str) -> Option<String> {
    fs::read_to_string(path(card, file)).ok().map(|text| text.trim().to_owned())
}

fn target(card: &str, link: &str) -> Option<String> {
    Some(fs::read_link(path(card, link)).ok()?.file_name()?.to_string_lossy().into_owned())
}

fn with_reserved() -> Vec<String> {
    let names = fs::read_dir("/sys/class/net")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut cards: Vec<String> = names.filter(|name| path(name, "device").exists()).collect();
    cards.sort_by_key(|card| fs::canonicalize(path(card, "")).ok());
    cards
}

/// In the order of their places on the bus, and without the one that is reserved.
pub fn all() -> Vec<String> {
    with_reserved().into_iter().filter(|card| RESERVED.get() != Some(card)).collect()
}

pub fn reserve(card: &str) {
    RESERVED.get_or_init(|| card.to_owned());
}

pub fn mac_of(card: &str) -> Option<Mac> {
    parse_mac(&read(card, "address")?)
}

pub fn has_carrier(card: &str) -> bool {
    read(card, "carrier").is_some_and(|state| state == "1")
}

/// A driver that is built in here may be a module in the next kernel, and then most often has its own name.
pub fn drivers() -> Vec<String> {
    let driver =
        |card: &String| target(card, "device/driver/module").or_else(|| target(card, "device/driver"));
    with_reserved().iter().filter_map(driver).collect()
}

pub fn facts() -> Vec<CardFacts> {
    let facts = |card: String| CardFacts {
        driver: target(&card, "device/driver").unwrap_or_default(),
        megabits: read(&card, "speed").and_then(|speed| speed.parse().ok()),
    };
    all().into_iter().filter(|card| card.starts_with(PORT_PREFIX)).map(facts).collect()
}

/// The name of a card that is down and free.
pub fn find(netlink: &Netlink, wanted: &Card) -> Result<String> {
    let free = || all().into_iter().filter(|card| !card.starts_with(PORT_PREFIX));
    let is_at = |card: &String, address: &str| {
        fs::canonicalize(path(card, "")).is_ok_and(|place| place.iter().any(|part| part == address))
    };
    let what = format!(
        "the network card {wanted} (is its driver in the kernel, and is it not the management port?)"
    );
    match wanted {
        Card::Mac(mac) => init::wait_for(&what, || free().find(|card| mac_of(card) == Some(*mac))),
        Card::Pci(address) => init::wait_for(&what, || free().find(|card| is_at(card, address))),
        Card::Spare => {
            let is_cabled = |card: &String| netlink.set_up(card).is_ok() && has_carrier(card);
            let found = init::wait_for("a second network card with a link", || free().find(is_cabled))?;
            free().try_for_each(|card| netlink.set_down(&card))?;
            Ok(found)
        }
    }
}
