//! The `link` section.

use super::fields::Fields;
use super::tree::Result;
use crate::units::{Percent, Rate, Span};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub kind: LinkKind,
    pub ip: Ip,
    pub count: u32,
    pub mtu: u32,
    pub rate: Option<Rate>,
    /// The round trip.
    pub delay: Span,
    pub loss: Percent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkKind {
    Socket,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ip {
    V4,
    V6,
}

impl Link {
    pub fn is_shaped(&self) -> bool {
        self.rate.is_some() || !self.delay.0.is_zero() || self.loss.0 > 0.0
    }
}

pub fn link(root: &Fields) -> Result<Link> {
    let fields = root.section("link", &["kind", "ip", "count", "mtu", "rate", "delay", "loss"])?;
    let families = [("4", Ip::V4), ("6", Ip::V6), ("ipv4", Ip::V4), ("ipv6", Ip::V6)];
    let ip = fields.choice("ip", &families)?.unwrap_or(Ip::V4);
    let smallest_mtu = if ip == Ip::V6 { 1280 } else { 576 };
    Ok(Link {
        kind: fields.choice("kind", &[("socket", LinkKind::Socket)])?.unwrap_or(LinkKind::Socket),
        ip,
        count: fields.number("count", 1..=8)?.unwrap_or(1),
        mtu: fields.number("mtu", smallest_mtu..=65520)?.unwrap_or(1500),
        rate: fields.parse("rate")?,
        delay: fields
            .read("delay", |node| node.parse_within(Span::seconds(0)..=Span::seconds(2)))?
            .unwrap_or_default(),
        loss: fields.parse("loss")?.unwrap_or_default(),
    })
}
