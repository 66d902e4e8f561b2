//! The `client` section.

use super::guest::{Guest, GuestKeys, Memory, refuse_on_appliance};
use crate::role::Role;
use crate::units::{Bytes, GIB};
use crate::yaml::{Node, Number, Placed, Result, Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClientKeys {
    #[serde(rename = "..")]
    #[schemars(flatten)]
    guest: GuestKeys,
    /// The guest's memory.
    memory: Memory,
    /// Client guests.
    count: Placed<Number<1, 16>>,
}

impl Default for ClientKeys {
    fn default() -> Self {
        Self { guest: GuestKeys::default(), memory: Size(Bytes(GIB)).into(), count: Number(1).into() }
    }
}

impl ClientKeys {
    pub fn resolve(&self, kernels: &Node) -> Result<Client> {
        let guest = self.guest.resolve(Role::Client, &self.memory, kernels)?;
        if guest.appliance.is_some() {
            refuse_on_appliance("count", &self.count)?;
        }
        Ok(Client { guest, count: self.count.0 })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub guest: Guest,
    pub count: u32,
}
