//! The C library's buffered streams, which some tests exist to measure.

use std::ffi::CStr;
use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::os::fd::AsRawFd;
use std::ptr::NonNull;

pub struct StdioFile {
    stream: NonNull<libc::FILE>,
    /// The stream's buffer, which must outlive it.
    buffer: Vec<u8>,
}

// SAFETY: a FILE may be used from any thread, and this one has a single owner.
unsafe impl Send for StdioFile {}

fn zero_is_success(status: libc::c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::last_os_error()) }
}

impl StdioFile {
    pub fn new(file: File, mode: &CStr, buffer_length: usize) -> Result<Self> {
        // SAFETY: the descriptor is open and the mode is a C string.
        let stream = unsafe { libc::fdopen(file.as_raw_fd(), mode.as_ptr()) };
        let stream = NonNull::new(stream).ok_or_else(Error::last_os_error)?;
        std::mem::forget(file);
        let mut this = Self { stream, buffer: vec![1; buffer_length] };
        // SAFETY: the buffer has that length, and is freed only after the stream is closed.
        zero_is_success(unsafe {
            libc::setvbuf(stream.as_ptr(), this.buffer.as_mut_ptr().cast(), libc::_IOFBF, buffer_length)
        })?;
        Ok(this)
    }

    pub fn write(&mut self, data: &[u8]) -> Result<()> {
        // SAFETY: the stream is open and `data` has that length.
        let written = unsafe { libc::fwrite(data.as_ptr().cast(), 1, data.len(), self.stream.as_ptr()) };
        if written == data.len() { Ok(()) } else { Err(Error::last_os_error()) }
    }

    pub fn read(&mut self, data: &mut [u8]) -> Result<()> {
        // SAFETY: the stream is open and `data` has that length.
        let read = unsafe { libc::fread(data.as_mut_ptr().cast(), 1, data.len(), self.stream.as_ptr()) };
        if read == data.len() { Ok(()) } else { Err(self.read_error()) }
    }

    pub fn put(&mut self, byte: u8) -> Result<()> {
        // SAFETY: the stream is open.
        let written = unsafe { libc::fputc(byte.into(), self.stream.as_ptr()) };
        if written == libc::EOF { Err(Error::last_os_error()) } else { Ok(()) }
    }

    pub fn get(&mut self) -> Result<u8> {
        // SAFETY: the stream is open.
        u8::try_from(unsafe { libc::fgetc(self.stream.as_ptr()) }).map_err(|_| self.read_error())
    }

    fn read_error(&self) -> Error {
        // SAFETY: the stream is open.
        let at_end = unsafe { libc::feof(self.stream.as_ptr()) } != 0;
        if at_end { ErrorKind::UnexpectedEof.into() } else { Error::last_os_error() }
    }

    /// Flushes the buffer, and then the file.
    pub fn sync(&mut self) -> Result<()> {
        // SAFETY: the stream is open.
        zero_is_success(unsafe { libc::fflush(self.stream.as_ptr()) })?;
        // SAFETY: as above.
        zero_is_success(unsafe { libc::fsync(libc::fileno(self.stream.as_ptr())) })
    }
}

impl Drop for StdioFile {
    fn drop(&mut self) {
        // SAFETY: the stream is open, and is not used again.
        unsafe { libc::fclose(self.stream.as_ptr()) };
    }
}
