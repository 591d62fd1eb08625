//! PostgreSQL takes `t.name` for the call `name(t)` once the table has lost that column. A bare name has no such second meaning.

use std::collections::HashSet;

use super::{Result, Walker};
use crate::guard::Dialect::Postgres;
use crate::guard::text::print;

impl Walker<'_> {
    /// A query that parses only while the tables have the columns that the walked `tree` may use.
    pub(super) fn roll_call(&self, tree: &str) -> Result<Option<String>> {
        // Beside masks, the tables are checked anyway.
        if self.dialect != Postgres || self.guard.is_cockroach || self.schema.has_masks() || self.needs_pin {
            return Ok(None);
        }
        let used: HashSet<_> = tree.split(".\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        let mut tests = Vec::new();
        for table in self.named_tables.iter().map(|&id| self.schema.table(id)) {
            let names = table.columns.iter().map(|column| Postgres.quote(&column.name));
            let names = Vec::from_iter(names.filter(|name| used.contains(name.trim_matches('"')))).join(", ");
            // A bare name could also be the table's, for its whole row.
            let alias = (0..).map(|number| format!("t{number}")).find(|it| !used.contains(&**it)).unwrap_or_default();
            let (schema, table) = (Postgres.quote(&table.schema), Postgres.quote(&table.name));
            tests.extend((!names.is_empty()).then(|| format!("SELECT {names} FROM {schema}.{table} AS {alias}")));
        }
        let sql = match &tests[..] {
            [] => return Ok(None),
            [only] => only.clone(),
            all => format!("SELECT WHERE EXISTS ({})", all.join(") AND EXISTS (")),
        };
        Ok(Some(print(Postgres, &sql, 0, 0)?.sql))
    }
}
