//! The kinds of security that a mount can have, and an export can admit.

use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Sec {
    #[default]
    Sys,
    Krb5,
    Krb5i,
    Krb5p,
}

impl Sec {
    pub const ALL: [Self; 4] = [Self::Sys, Self::Krb5, Self::Krb5i, Self::Krb5p];

    pub(super) fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// Its number in RPC, from RFC 2623.
    pub fn flavour(self) -> u32 {
        match self {
            Self::Sys => 1,
            Self::Krb5 => 390_003,
            Self::Krb5i => 390_004,
            Self::Krb5p => 390_005,
        }
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Xprtsec {
    #[default]
    None,
    Tls,
    Mtls,
}

impl Xprtsec {
    pub(super) fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// Its number in an export, from `linux/nfsd/export.h`.
    pub(super) fn mode(self) -> u32 {
        1 << self as u32
    }
}
