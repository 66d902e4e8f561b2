//! The keys of `link` that name real network cards.

use super::{End, Ends, Link, LinkKeys, LinkKind};
use crate::role::Role;
use crate::yaml::{Placed, Result};
use kmatrix_protocol::{Card, parse_mac};

impl LinkKeys {
    /// The client's cards, and the server's.
    pub(super) fn cards(&self, ends: Ends) -> Result<[Vec<Card>; 2]> {
        let mut in_host = Vec::new();
        Ok([cards(&self.client, ends.client, &mut in_host)?, cards(&self.server, ends.server, &mut in_host)?])
    }

    pub(super) fn check_cards(&self, link: &Link, ends: Ends) -> Result<()> {
        let sides = [(Role::Client, ends.client, &self.client), (Role::Server, ends.server, &self.server)];
        for (role, end, typed) in sides {
            let is_needed = end == End::Guest && link.kind == LinkKind::Vfio;
            if !typed.is_empty() && !is_needed && end != End::Appliance {
                let what = format!("the {role} has no real ports");
                return Err(typed.fault(what, "set `link.kind: vfio`, or remove this"));
            }
            if (!typed.is_empty() || is_needed) && typed.len() != link.count as usize {
                let what = format!("`link.{role}` needs one port for each of {} links", link.count);
                return Err(typed.fault(what, "name the ports, such as [0000:3b:00.0]"));
            }
        }
        let has_real_cards = matches!(link.kind, LinkKind::Vfio | LinkKind::Cable);
        for (key, node) in [("model", self.model.node()), ("offloads", self.offloads.node())] {
            if let Some(node) = node.filter(|_| has_real_cards) {
                return Err(node.fault(format!("a real card has no `{key}` to choose"), "remove this"));
            }
        }
        Ok(())
    }
}

/// The cards of one end. `in_host` gathers the host's own, since each of those can serve only once.
fn cards(names: &[Placed<String>], end: End, in_host: &mut Vec<Card>) -> Result<Vec<Card>> {
    let mut cards = Vec::new();
    for name in names {
        let by_mac = parse_mac(name.trim()).map(Card::Mac).filter(|_| end == End::Appliance);
        let Some(card) = pci_address(name.trim()).map(Card::Pci).or(by_mac) else {
            return Err(name.unusable("give a PCI address as `lspci -D` prints it, such as 0000:3b:00.0"));
        };
        if end != End::Appliance {
            if in_host.contains(&card) {
                let what = format!("the port {card} is named twice");
                return Err(name.fault(what, "each side needs ports of its own"));
            }
            in_host.push(card.clone());
        }
        cards.push(card);
    }
    Ok(cards)
}

/// As `lspci` prints it, with or without the domain.
fn pci_address(text: &str) -> Option<String> {
    let whole = if text.matches(':').count() == 1 { format!("0000:{text}") } else { text.to_owned() };
    let shape: String = whole.chars().map(|c| if c.is_ascii_hexdigit() { '0' } else { c }).collect();
    ["0000:00:00.0", "00000:00:00.0"].contains(&shape.as_str()).then(|| whole.to_lowercase())
}
