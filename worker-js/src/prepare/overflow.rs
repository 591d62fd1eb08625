//! The parser recurses without a limit, so absurdly nested code overflows the stack. This makes that a plain error.

use heimdall_sandbox::REPORT_FD;
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

const VERDICT: &str =
    r#"{"error": "The engine crashed. The code, or a file that it imports, is probably nested too deeply."}"#;

/// The handler runs on the alternate stack that Rust gives the main thread.
pub fn report_as_error() {
    let action = SigAction::new(SigHandler::Handler(on_fault), SaFlags::SA_ONSTACK, SigSet::empty());
    // SAFETY: the handler makes only calls that are safe in one, and never returns.
    let _ = unsafe { sigaction(Signal::SIGSEGV, &action) };
}

extern "C" fn on_fault(_: libc::c_int) {
    // SAFETY: the pointer and length are those of a static string.
    unsafe {
        libc::write(REPORT_FD, VERDICT.as_ptr().cast(), VERDICT.len());
        libc::_exit(1)
    }
}
