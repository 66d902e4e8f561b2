//! Keeps a kernel's symbols, since an emulated guest takes seconds to list them.

use super::Kernel;
use crate::provision::Provisioner;
use crate::provision::cache::{self, EntryKind};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::profile::{Symbols, subsystems};
use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex, PoisonError, Weak};

const FILE: &str = "symbols";
/// Part of every key, and raised when the same guest would give another text.
const LAYOUT: u32 = 1;

/// Guests that are up at the same time share theirs.
#[derive(Default)]
pub struct SymbolCache(Mutex<HashMap<String, Weak<Symbols>>>);

/// Guests boot with `nokaslr`, so the kernel and the modules that it has loaded are all that matters.
fn key(kernel: &Kernel, proc_modules: &str) -> String {
    cache::key_of(&(
        LAYOUT,
        subsystems::RULES,
        &kernel.identity.sha256,
        &kernel.identity.key,
        Symbols::identity_of(proc_modules),
    ))
}

impl SymbolCache {
    pub fn find(
        &self,
        provisioner: &Provisioner,
        kernel: &Kernel,
        proc_modules: &str,
    ) -> Result<Option<Arc<Symbols>>> {
        let key = key(kernel, proc_modules);
        let mut in_use = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(symbols) = in_use.get(&key).and_then(Weak::upgrade) {
            return Ok(Some(symbols));
        }
        let entry = provisioner.find_entry(EntryKind::Images, &key, cache::is_intact)?;
        let symbols = entry
            .and_then(|entry| Symbols::from_text(fs::read_to_string(entry.path.join(FILE)).ok()?))
            .map(Arc::new);
        in_use.extend(symbols.as_ref().map(|symbols| (key, Arc::downgrade(symbols))));
        Ok(symbols)
    }

    pub fn keep(
        provisioner: &Provisioner,
        kernel: &Kernel,
        proc_modules: &str,
        symbols: &Symbols,
    ) -> Result<()> {
        let write = |folder: &std::path::Path| {
            cache::label(folder, &format!("the symbols of {}", kernel.identity.release))?;
            fs::write(folder.join(FILE), symbols.as_text()).or_host("cannot write to the cache")?;
            cache::is_intact(folder);
            Ok(())
        };
        provisioner.entry(EntryKind::Images, &key(kernel, proc_modules), cache::is_intact, write).map(drop)
    }
}
