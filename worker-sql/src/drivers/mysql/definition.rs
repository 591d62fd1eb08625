//! `information_schema` leaves out constraints without saying so, by rules that depend on the account's grants.
//! `SHOW CREATE TABLE` gives all of a table or nothing.

use crate::drivers::quoted;
use crate::guard::{OnDelete, Table};

/// Adds what the catalog left out, or notes that something is missing. The server prints one item a line.
pub fn complete(table: &mut Table, definition: Option<&str>) {
    let lines: Vec<_> = definition.unwrap_or_default().lines().map(str::trim_start).collect();
    let columns = lines.iter().filter(|line| line.starts_with('`')).count();
    let is_key = |line: &&&str| line.starts_with("CONSTRAINT `") && line.contains("` FOREIGN KEY (`");
    let keys: Vec<_> = lines.iter().filter(is_key).collect();
    table.partly_known = columns != table.columns.len() || keys.len() > table.foreign_keys.len();
    if table.checks.is_empty() {
        let checks = lines.iter().filter_map(|line| line.split_once(" CHECK (").or(line.split_once("PERIOD FOR `")));
        table.checks = checks.map(|(_, check)| check.to_owned()).collect();
    }
    for key in &mut table.foreign_keys {
        let names: Vec<_> = key.columns.iter().map(|name| quoted(name, '`')).collect();
        let start = format!(" FOREIGN KEY ({})", names.join(", "));
        let says = |action| keys.iter().any(|line| line.contains(&start) && line.contains(action));
        key.restricts_updates = says("") && !(says(" ON UPDATE CASCADE") || says(" ON UPDATE SET "));
        key.on_delete = match (says(" ON DELETE CASCADE"), says(" ON DELETE SET ")) {
            (true, true) => OnDelete::Unknown,
            (true, false) => OnDelete::Cascade,
            (false, true) => key.on_delete.max(OnDelete::SetNull),
            (false, false) => key.on_delete,
        };
    }
}
