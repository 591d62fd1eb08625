//! Names each set-up step, so that a failure says which one the host refused.

use std::fmt::Display;
use std::io;
use std::path::Path;

use heimdall_proto::SetupFailure;

/// Settings with which tests play an older or stricter host.
pub(crate) const TEST_SETTINGS: [&str; 2] = ["HEIMDALL_TEST_FAIL_STEP", "HEIMDALL_TEST_LANDLOCK_ABI"];

/// A release build has no test settings.
pub(crate) fn test_setting(name: &str) -> Option<String> {
    if cfg!(debug_assertions) { std::env::var(name).ok() } else { None }
}

pub(crate) fn step<T>(name: &str, action: impl FnOnce() -> io::Result<T>) -> Result<T, SetupFailure> {
    if test_setting(TEST_SETTINGS[0]).is_some_and(|failing| failing == name) {
        return Err(failure(name, "a test made it fail"));
    }
    action().map_err(|error| failure(name, error))
}

pub(crate) fn failure(step: &str, cause: impl Display) -> SetupFailure {
    SetupFailure { step: step.to_owned(), cause: cause.to_string() }
}

/// Adds the path to an error about it.
pub(crate) fn about<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{}: {error}", path.display()))
    }
}
