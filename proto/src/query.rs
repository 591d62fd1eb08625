//! How a job reads a database: one connection to the [`GATEWAY`] for each query.
//!
//! The job sends a line of JSON with `database`, `sql`, `params` and `csv`. With `csv`, the answer is frames of
//! [`Answer`](crate::sql::Answer): `Bytes`, and then `Done` or `Failed`. Otherwise it is lines of JSON:
//!
//! ```text
//! {"columns": [["id", "integer"], ["name", "text"]]}
//! [[1, 2], ["Ana", null]]       any number of batches, each with a list of values for each column
//! {"rows": 2}                   or, at any point, {"error": "..."}
//! ```
//!
//! An integer of 2^53 or more is `{"integer": "digits"}`, and binary is `{"binary": "hex"}`.

/// The name of the Unix gateway. A tenant with no database has none.
pub const GATEWAY: &str = "query";

const NO_DATABASE: &str = "no database is configured; add one under `databases` in the configuration";

/// Connects from inside a job and sends a request, which must be one line of JSON.
pub fn send(request: &str) -> std::io::Result<std::os::unix::net::UnixStream> {
    let path = std::path::Path::new(&std::env::var_os("HEIMDALL_SOCKETS").unwrap_or_default()).join(GATEWAY);
    let mut socket = std::os::unix::net::UnixStream::connect(path).map_err(|_| std::io::Error::other(NO_DATABASE))?;
    // If the request is too long to be read, the answer says so.
    let _ = std::io::Write::write_all(&mut socket, format!("{request}\n").as_bytes());
    Ok(socket)
}
