//! The `databases` and `defaults` sections, which the standalone SQL worker reads too.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use heimdall_sql_client::{Database, DatabaseSettings, Defaults, Surroundings};
use serde_json::Value;

use super::Context;

const OWN_SCHEMES: [&str; 2] = ["heimdall", "workspace"];
/// Looked up for a DSN's defaults. They are no secret, and every job has its own.
const ORDINARY_VARIABLES: [&str; 2] = ["HOME", "USER"];

/// Keeps the file's own expansion off each DSN and salt. In a DSN, what a variable means depends on where it stands.
pub(super) fn defer_expansion(document: &mut Value) {
    for database in document.get_mut("databases").and_then(Value::as_array_mut).into_iter().flatten() {
        for key in ["/dsn", "/masking/salt"] {
            if let Some(Value::String(text)) = database.pointer_mut(key) {
                *text = text.replace("${", "$${");
            }
        }
    }
}

/// Also returns the variables that went into them.
pub(super) fn check(
    settings: &[DatabaseSettings],
    defaults: &Defaults,
    context: &Context,
) -> Result<(Vec<Arc<Database>>, BTreeSet<String>)> {
    let used = RefCell::new(BTreeSet::new());
    let variables = |name: &str| {
        used.borrow_mut().extend((!ORDINARY_VARIABLES.contains(&name)).then(|| name.to_owned()));
        context.variable(name)
    };
    let around = Surroundings { folder: &context.folder, variables: &variables };
    let databases = heimdall_sql_client::resolve(settings, defaults, around).map_err(|problem| anyhow!(problem))?;
    for Database { id, .. } in &databases {
        let scheme = id.to_lowercase();
        ensure!(
            !OWN_SCHEMES.contains(&&*scheme),
            "{scheme}:// is one of Heimdall's own schemes; change the database's `id`"
        );
    }
    Ok((databases.into_iter().map(Arc::new).collect(), used.into_inner()))
}
