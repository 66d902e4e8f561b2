//! The builds of a named kernel, such as a distribution's newest. The history keeps a copy of each, since an old build
//! leaves its mirror and may leave the cache.

use super::source::RevisionSource;
use crate::check::CheckedMatrix;
use crate::provision::kernel::{self, Kernel};
use crate::provision::{Provisioner, cache};
use crate::store::history::{History, KERNELS};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::matrix::{self, KernelSource, KernelSpec};
use kmatrix_core::record::bisection::Between;
use kmatrix_core::record::watch::Revision;
use kmatrix_core::text::slug;
use std::path::{Path, PathBuf};

pub struct Builds {
    provisioner: Provisioner,
    spec: KernelSpec,
    history: PathBuf,
}

/// Within the history.
pub fn folder_of(build: &Revision) -> String {
    format!("{KERNELS}/{}", slug(&build.commit))
}

impl Builds {
    pub fn of(provisioner: &Provisioner, suite: &CheckedMatrix, name: &str, history: &Path) -> Result<Self> {
        let named = matrix::kernel_named(&suite.known, name)?;
        let spec = KernelSpec { source: suite.configured(named.source), ..named };
        let history = std::path::absolute(history).or_input(history.display())?;
        Ok(Self { provisioner: provisioner.clone(), spec, history })
    }
}

impl RevisionSource for Builds {
    fn tip(&self, history: &History) -> Result<Revision> {
        let kernel = kernel::resolve(&self.provisioner, &self.spec, true)?;
        let identity = kernel.identity.clone();
        // A distribution may keep one release for several builds.
        let name = format!("{}-{:.6}", identity.release, identity.key);
        let build = Revision { commit: identity.key, name, subject: identity.origin, author: None };
        let copy = self.history.join(folder_of(&build));
        if copy.exists() && !cache::is_intact(&copy) {
            std::fs::remove_dir_all(&copy).or_host(copy.display())?;
        }
        if !copy.exists() {
            history.install(&folder_of(&build), |folder| {
                kernel.copy_to(folder)?;
                // The first look at a folder seals it.
                cache::is_intact(folder)
                    .then_some(())
                    .ok_or_else(|| std::io::Error::other("it cannot be read back"))
            })?;
        }
        Ok(build)
    }

    fn kernel(&self, _: &CheckedMatrix, build: &Revision) -> Result<KernelSource> {
        Ok(Kernel::source_of_copy(&self.history.join(folder_of(build))))
    }

    fn between(&self, _: [&Revision; 2], specs: [KernelSpec; 2]) -> Between {
        Between::Kernels(specs.into())
    }
}
