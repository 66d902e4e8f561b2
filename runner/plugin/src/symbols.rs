//! Calls into QEMU. Each function is looked up when it is first called, since no version has them all.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn write(file: c_int, bytes: *const u8, length: usize) -> isize;
    pub safe fn _exit(status: c_int) -> !;
}

/// Ends QEMU with a line on its standard error. The runner puts that down to the host, and never to a kernel.
pub fn fail(parts: &[&str]) -> ! {
    for part in ["kmatrix's plugin: "].iter().chain(parts).chain(&["\n"]) {
        // SAFETY: these are the bytes of the text.
        unsafe { write(2, part.as_ptr(), part.len()) };
    }
    _exit(70)
}

/// Something that QEMU exports, under one of these names.
pub struct Symbol {
    names: &'static [&'static CStr],
    /// Its own address stands for one that QEMU does not have.
    known: AtomicPtr<c_void>,
}

impl Symbol {
    pub const fn named(names: &'static [&'static CStr]) -> Self {
        Self { names, known: AtomicPtr::new(core::ptr::null_mut()) }
    }

    pub fn find(&self) -> Option<*mut c_void> {
        let absent = self.known.as_ptr().cast();
        let mut found = self.known.load(Ordering::Relaxed);
        if found.is_null() {
            // SAFETY: each name is a C string, and no library means the whole program.
            let mut each =
                self.names.iter().map(|name| unsafe { dlsym(core::ptr::null_mut(), name.as_ptr()) });
            found = each.find(|address| !address.is_null()).unwrap_or(absent);
            self.known.store(found, Ordering::Relaxed);
        }
        (found != absent).then_some(found)
    }

    pub fn address(&self) -> *mut c_void {
        self.find()
            .unwrap_or_else(|| fail(&["this QEMU does not export ", self.names[0].to_str().unwrap_or("")]))
    }
}

/// Calls one of QEMU's functions, with each argument as the type that QEMU declares for it.
macro_rules! call {
    ($($name:literal)|+($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        static SYMBOL: $crate::symbols::Symbol = $crate::symbols::Symbol::named(&[$($name),+]);
        type Function = extern "C" fn($($type),*) $(-> $result)?;
        // SAFETY: this is the function's type in every version that has it.
        let function = unsafe { core::mem::transmute::<*mut core::ffi::c_void, Function>(SYMBOL.address()) };
        function($($argument),*)
    }};
}

pub(crate) use call;
