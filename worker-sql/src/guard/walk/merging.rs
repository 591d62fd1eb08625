//! Finds the views that merge rows which a caller's condition could tell apart.
//!
//! An engine moves a condition on a key below the grouping. `Paris` and `paris` can be one group, and `ascii(city) = 112`
//! would then give the totals of just some of its rows.

use super::row_order::is_exact;
use super::scope::Output;
use super::{Operand, Subject, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::text::mentions;
use crate::guard::{Column, TableKind};

impl Walker<'_> {
    /// Takes the operands by which a view groups, partitions or deduplicates.
    pub(super) fn note_merged(&mut self, keys: &[Operand]) {
        let Subject::View { id, .. } = self.subject else { return };
        let collates = matches!(&self.schema.table(id).kind, TableKind::View { definition: Some(sql) } if mentions(sql, "collate"));
        let mut columns = keys.iter().filter_map(|key| key.column());
        self.findings.merges_unlike |= collates && !keys.is_empty()
            || columns.any(|(id, at)| self.schema.table(id).columns.get(at).is_some_and(|it| self.has_spellings(it)));
    }

    /// MariaDB also moves `ungrouped = key` below the grouping. What an aggregate takes is among the inputs twice.
    pub(super) fn note_ungrouped(&mut self, keys: &[Operand], outputs: &[Output]) {
        for output in outputs.iter().filter(|_| self.schema.catalog.is_mariadb && !keys.is_empty()) {
            let inputs = self.inputs_of(&output.field);
            let is_bare = |one: &Operand| !keys.contains(one) && inputs.iter().filter(|it| *it == one).count() == 1;
            self.findings.merges_unlike |= inputs.iter().any(is_bare);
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
