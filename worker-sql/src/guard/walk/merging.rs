//! Finds the views that merge rows which a caller's condition could tell apart.
//!
//! An engine moves a condition on a key below the grouping. `Paris` and `paris` can be one group, and `ascii(city) = 112`
//! would then give the totals of just some of its rows.

use sqlparser::ast::Expr;

use super::Walker;
use super::barrier::bound_of;
use super::row_order::is_exact;
use super::scope::{Output, Scope};
use crate::guard::Column;
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::schema::ColumnId;

impl Walker<'_> {
    /// Takes the stored column that a key passes on. The type of any other key is not known.
    pub(super) fn note_merged(&mut self, origin: Option<ColumnId>) {
        let column = origin.and_then(|(id, at)| self.schema.table(id).columns.get(at));
        self.findings.merges_unlike |=
            self.in_view() && (self.findings.mixes_columns || column.is_none_or(|it| self.has_spellings(it)));
    }

    /// The same for the walked keys of a GROUP BY or a PARTITION BY.
    pub(super) fn note_merging_keys(&mut self, keys: &[Expr], outputs: &[Output], scope: &Scope) {
        if !self.in_view() || keys.is_empty() {
            return;
        }
        let origin = |key: &Expr| match key.to_string().parse::<usize>() {
            Ok(number) => outputs.get(number.wrapping_sub(1))?.field.origin,
            Err(_) => bound_of(key, scope)?.field.origin,
        };
        let origins = Vec::from_iter(keys.iter().map(origin));
        origins.iter().for_each(|&origin| self.note_merged(origin));
        // MariaDB also moves `ungrouped = key` below the grouping. What an aggregate takes is among the inputs twice.
        for output in outputs.iter().filter(|_| self.schema.catalog.is_mariadb) {
            let inputs = self.inputs_of(&output.field);
            let mut bare = inputs.iter().filter(|one| inputs.iter().filter(|other| other == one).count() == 1);
            self.findings.merges_unlike |= bare.any(|it| !origins.contains(&it.column()));
        }
    }

    /// Whether two of its values can be equal and yet differ.
    fn has_spellings(&self, column: &Column) -> bool {
        let name = column.stored_type().to_lowercase();
        let is_among = |names: &[&str]| names.iter().any(|it| name.starts_with(it));
        match self.dialect {
            // Without an affinity it keeps 1 and 1.0 apart.
            Sqlite => column.has_own_collation || matches!(&*name, "" | "any") || name.contains("blob"),
            _ if is_exact(self.dialect, column) => false,
            Postgres => {
                !is_among(&["boolean", "uuid", "numeric(", "bytea"]) && !self.schema.catalog.enums.contains(&name)
            }
            MySql => !is_among(&["decimal", "enum", "mediumint", "year", "time", "bit", "binary", "varbinary"]),
            SqlServer | Oracle => !is_among(&["decimal", "numeric", "number", "bit", "date", "uniqueidentifier"]),
        }
    }
}
