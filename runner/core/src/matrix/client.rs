//! The `client` section.

use super::guest::{Guest, GuestKeys, Memory, refuse_on_appliance};
use super::kernels::KernelKeys;
use crate::role::Role;
use crate::units::{Bytes, GIB};
use crate::yaml::{Number, Placed, Result, Size, ValueOrMap, YamlNode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_CLIENTS: u32 = 16;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClientKeys {
    #[serde(rename = "..")]
    #[schemars(flatten)]
    guest: GuestKeys,
    /// The guest's memory.
    memory: Memory,
    /// Client guests.
    count: Placed<Number<1, MAX_CLIENTS>>,
    /// One kernel for each client, in place of kernel and count.
    #[schemars(with = "Vec<ValueOrMap<String, KernelKeys>>")]
    kernels: Placed<Vec<YamlNode>>,
}

impl Default for ClientKeys {
    fn default() -> Self {
        Self {
            guest: GuestKeys::default(),
            memory: Size(Bytes(GIB)).into(),
            count: Number(1).into(),
            kernels: Placed::default(),
        }
    }
}

impl ClientKeys {
    pub fn resolve(&self, kernels: &YamlNode) -> Result<Client> {
        let count = match u32::try_from(self.kernels.len()) {
            _ if !self.kernels.is_given() => self.count.0,
            _ if self.count.is_given() => {
                return Err(self
                    .count
                    .fault("`client.kernels` says how many clients there are", "remove this"));
            }
            Ok(count @ 1..=MAX_CLIENTS) => count,
            _ => return Err(self.kernels.unusable(format!("name from 1 to {MAX_CLIENTS} kernels"))),
        };
        let with = |kernel| self.guest.resolve(Role::Client, kernel, &self.memory, kernels);
        let guest = with(self.kernels.first())?;
        if guest.appliance.is_some() {
            refuse_on_appliance("count", &self.count)?;
            refuse_on_appliance("kernels", &self.kernels)?;
        }
        let others = self.kernels.iter().skip(1).map(|kernel| with(Some(kernel))).collect::<Result<_>>()?;
        Ok(Client { guest, count, others })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    /// The first client, which stands for all wherever one kernel is named for the role.
    pub guest: Guest,
    pub count: u32,
    /// The rest, where each was given a kernel. They differ in nothing else.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Guest>,
}

impl Client {
    /// From 0.
    pub fn numbered(&self, number: u32) -> &Guest {
        number.checked_sub(1).and_then(|place| self.others.get(place as usize)).unwrap_or(&self.guest)
    }
}
