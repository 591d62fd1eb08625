//! Makes the database's host name lead to the gateway.
//!
//! The Oracle driver opens its own TCP connection, and checks the certificate against the name that it dialled. So it
//! must be given the real name, and behind the walls no name resolves. This `getaddrinfo` stands in for libc's.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use libc::addrinfo;

type Resolve = unsafe extern "C" fn(*const c_char, *const c_char, *const addrinfo, *mut *mut addrinfo) -> c_int;

static TO_LOOPBACK: AtomicBool = AtomicBool::new(false);

pub fn resolve_everything_to_loopback() {
    TO_LOOPBACK.store(true, Ordering::Relaxed);
}

/// # Safety
/// As for libc's `getaddrinfo`.
#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    found: *mut *mut addrinfo,
) -> c_int {
    let name = if TO_LOOPBACK.load(Ordering::Relaxed) { c"127.0.0.1".as_ptr() } else { name };
    // SAFETY: the next definition of this symbol is libc's, which has this signature, and gets our caller's arguments.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"getaddrinfo".as_ptr());
        let next = std::mem::transmute::<*mut c_void, Option<Resolve>>(next);
        next.map_or(libc::EAI_FAIL, |resolve| resolve(name, service, hints, found))
    }
}
