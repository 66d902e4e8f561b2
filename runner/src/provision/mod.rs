//! Gets everything that guests boot from: kernels, initramfs images and the tools image.
//!
//! All of it is kept in the cache by its content. Nothing here knows how a guest is started or measured.

pub mod archive;
pub mod cache;
pub mod debian;
mod download;
pub mod image;
pub mod kernel;
mod parallel;
pub mod rpm;
pub mod scratch;
mod sites;
pub mod stock;
#[cfg(test)]
mod test_archives;
#[cfg(test)]
mod test_server;

use crate::context::Context;
use cache::Cache;
use kernel::Building;
use kmatrix_core::error::Result;
use sites::Sites;

/// What every fetch and build needs: the cache to fill, and the context to report to.
#[derive(Clone)]
pub struct Provisioner {
    pub cache: Cache,
    pub context: Context,
    /// Whether kernels come with the modules that no NFS machine loads, too.
    pub keeps_all_modules: bool,
    pub building: Building,
    sites: Sites,
}

impl Provisioner {
    /// With the user's cache.
    pub fn open(context: &Context) -> Result<Self> {
        Ok(Self {
            cache: Cache::open()?,
            context: context.clone(),
            keeps_all_modules: false,
            building: Building::default(),
            sites: Sites::of_this_host(),
        })
    }

    pub fn with_all_modules(&self) -> Self {
        Self { keeps_all_modules: true, ..self.clone() }
    }

    pub fn with_building(&self, building: Building) -> Self {
        Self { building, ..self.clone() }
    }

    fn with_context(&self, context: Context) -> Self {
        Self { context, ..self.clone() }
    }

    /// A silent one, with its cache in `folder`.
    #[cfg(test)]
    fn for_test(folder: &std::path::Path) -> Self {
        Self {
            cache: Cache::at(folder).unwrap(),
            context: Context::silent(),
            keeps_all_modules: false,
            building: Building::default(),
            sites: Sites::at(""),
        }
    }
}
