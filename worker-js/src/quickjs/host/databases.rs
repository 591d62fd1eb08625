//! The connection that a query is sent on.

use std::io::{BufRead, BufReader};

use heimdall_proto::query;
use rquickjs::function::{Func, MutFn};
use rquickjs::{Ctx, Exception, Function, Object, Result};

pub fn install(host: &Object<'_>) -> Result<()> {
    host.set("sendQuery", Func::from(send_query))
}

/// Returns a function that waits for the next whole line of the answer.
fn send_query(ctx: Ctx<'_>, request: String) -> Result<Function<'_>> {
    let socket = query::send(&request).map_err(|error| Exception::throw_message(&ctx, &error.to_string()))?;
    let mut answer = BufReader::new(socket);
    let next_line = move || {
        let mut line = String::new();
        (answer.read_line(&mut line).is_ok() && line.ends_with('\n')).then_some(line)
    };
    Function::new(ctx, MutFn::from(next_line))
}
