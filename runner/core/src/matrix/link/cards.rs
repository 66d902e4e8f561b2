//! The keys of `link` that name real network cards, and which kinds of link can join which kinds of node.

use super::fields::Fields;
use super::link::{Link, LinkKind};
use super::tree::{Node, Result};
use kmatrix_protocol::{Card, parse_mac};

/// As `lspci` prints it, with or without the domain.
fn pci_address(text: &str) -> Option<String> {
    let whole = if text.matches(':').count() == 1 { format!("0000:{text}") } else { text.to_owned() };
    let shape: String = whole.chars().map(|c| if c.is_ascii_hexdigit() { '0' } else { c }).collect();
    ["0000:00:00.0", "00000:00:00.0"].contains(&shape.as_str()).then(|| whole.to_lowercase())
}

/// The client's cards, and the server's. An appliance's may be named by MAC address too.
pub fn cards(fields: &Fields, appliances: [bool; 2]) -> Result<[Vec<Card>; 2]> {
    let mut seen: Vec<Card> = Vec::new();
    let mut of = |key: &str, is_appliance: bool| {
        fields.list(key, |node: &Node| {
            let text = node.text()?.trim();
            let card =
                pci_address(text).map(Card::Pci).or(parse_mac(text).map(Card::Mac).filter(|_| is_appliance));
            let card = card.ok_or_else(|| {
                node.unusable("give a PCI address as `lspci -D` prints it, such as 0000:3b:00.0")
            })?;
            if !is_appliance && seen.contains(&card) {
                return Err(
                    node.fault(format!("the port {card} is named twice"), "each side needs ports of its own")
                );
            }
            seen.extend((!is_appliance).then(|| card.clone()));
            Ok(card)
        })
    };
    Ok([of("client", appliances[0])?, of("server", appliances[1])?])
}

/// `guests` says which sides are QEMU's.
pub fn check(fields: &Fields, link: &Link, appliances: [bool; 2], guests: [bool; 2]) -> Result<()> {
    let refuse =
        |key: &str, what: &str, fix: &str| Err(fields.get(key).unwrap_or(&fields.node).fault(what, fix));
    let (has_guest, has_appliance) = (guests.contains(&true), appliances.contains(&true));
    match link.kind {
        LinkKind::Cable if has_guest => {
            return refuse("kind", "a cable joins appliances", "for a guest, use `vfio` or `tap`");
        }
        LinkKind::Cable => {}
        _ if !has_guest => return refuse("kind", "there is no guest on this link", "remove `link.kind`"),
        LinkKind::Socket if has_appliance => {
            return refuse(
                "kind",
                "a guest reaches an appliance only through the host",
                "set `link.kind: vfio`, or `tap` with `link.bridge`",
            );
        }
        LinkKind::Tap if has_appliance && link.count > 1 => {
            return refuse("count", "there is one link through the host", "remove this");
        }
        _ => {}
    }
    for (side, key) in ["client", "server"].into_iter().enumerate() {
        let (named, is_needed) = (link.cards[side].len(), guests[side] && link.kind == LinkKind::Vfio);
        if named > 0 && !is_needed && !appliances[side] {
            return refuse(
                key,
                &format!("the {key} has no real ports"),
                "set `link.kind: vfio`, or remove this",
            );
        }
        if (named > 0 || is_needed) && named != link.count as usize {
            return refuse(
                key,
                &format!("`link.{key}` needs one port for each of {} links", link.count),
                "name the ports, such as [0000:3b:00.0]",
            );
        }
    }
    let is_real = matches!(link.kind, LinkKind::Vfio | LinkKind::Cable);
    match ["model", "offloads"].into_iter().find(|key| is_real && fields.get(key).is_some()) {
        Some(key) => refuse(key, &format!("a real card has no `{key}` to choose"), "remove this"),
        None => Ok(()),
    }
}
