//! Keeps signals from ending a command in a mess.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr};

use libc::{SA_SIGINFO, SIG_BLOCK, SIG_DFL, SIG_SETMASK, SIGBUS, c_int, c_void, siginfo_t};

use super::Status;
use crate::base::Contents;

/// The temporary file that an output is being written to. Inputs are still read meanwhile.
static UNFINISHED: Mutex<Option<PathBuf>> = Mutex::new(None);

pub fn remove_on_bus_error(path: &Path) {
    *UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner) = Some(path.into());
}

/// Reading a mapped file beyond its new end raises SIGBUS. From now on that is an error like any other.
pub fn report_truncated_inputs() {
    extern "C" fn on_bus_error(_: c_int, details: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: under `SA_SIGINFO` the kernel gives valid details, and those of SIGBUS have an address.
        let address = unsafe { (*details).si_addr() }.addr();
        // The thread was reading an input, so it is not inside the allocator.
        if let Some(path) = Contents::file_mapped_at(address) {
            // Other threads may meet the same end. They wait here until the process is gone.
            let mut unfinished = UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner);
            _ = writeln!(std::io::stderr(), "error: {} changed while it was being read", path.display());
            _ = unfinished.take().map(std::fs::remove_file);
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(Status::FAILURE.0.into()) }
        }
        // SAFETY: they only give the signal its default action, and send it.
        unsafe {
            libc::signal(SIGBUS, SIG_DFL);
            libc::raise(SIGBUS);
        }
    }
    // SAFETY: zeros are a valid action, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = SA_SIGINFO;
        libc::sigaction(SIGBUS, &action, ptr::null_mut());
    }
}

/// Delivers the signals that arrive during `work` only after it. Any other thread must be one that `work` starts.
pub fn deferred<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are a valid set, and each call gets pointers to whole sets.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigdelset(&mut all, SIGBUS);
        libc::pthread_sigmask(SIG_BLOCK, &all, &mut before);
        before
    };
    let result = work();
    // SAFETY: the set is the one that the same call filled in.
    unsafe { libc::pthread_sigmask(SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

/// If the signal is ignored or blocked, gives the status that a shell would show for it.
pub fn die_of(signal: c_int) -> Status {
    // SAFETY: any number is safe to pass.
    unsafe { libc::raise(signal) };
    Status(128 + signal as u8)
}
