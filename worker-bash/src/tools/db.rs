//! `db`: a guarded read of one of the server's databases, as CSV.

use std::io::{self, Seek, Write};

use anyhow::{Result, bail};
use clap::Parser;
use heimdall_proto::sql::{Answer, Failure};
use heimdall_proto::{Channel, query};

pub const NAME: &str = "db";
const MOST_IN_MEMORY: usize = 16 << 20;

/// Run one SELECT on a configured database, and print CSV with a header.
#[derive(Parser)]
#[command(name = NAME)]
struct Options {
    id: String,
    /// `-` reads it from stdin.
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// Texts to bind to the placeholders.
    #[arg(allow_hyphen_values = true)]
    params: Vec<String>,
}

pub fn main() -> u8 {
    run(Options::parse()).inspect_err(|error| eprintln!("{NAME}: {error:#}")).is_err().into()
}

fn run(Options { id, sql, params }: Options) -> Result<()> {
    let sql = if sql == "-" { io::read_to_string(io::stdin())? } else { sql };
    let request = serde_json::json!({"database": id, "sql": sql, "params": params, "csv": true});
    let mut channel = Channel::new(query::send(&request.to_string())?.into());
    // A pipeline goes on whatever our status is, so nothing is printed until the result is known to be whole.
    let mut held = tempfile::spooled_tempfile(MOST_IN_MEMORY);
    loop {
        match channel.receive()? {
            Answer::Bytes(bytes) => held.write_all(&bytes)?,
            Answer::Done(_) => break,
            Answer::Failed(Failure::Other(message)) => bail!(message),
            _ => bail!("the server's answer was not understood"),
        }
    }
    held.rewind()?;
    let mut out = io::stdout().lock();
    io::copy(&mut held, &mut out)?;
    Ok(out.flush()?)
}
