//! MySQL and MariaDB misread a group's column in a HAVING if it comes from one of the guard's subqueries. A fence cures that,
//! except in an aggregate of a subquery there. They do find its `MIN`, and a group has one value of it.

use std::ops::ControlFlow;
use std::sync::Arc;

use sqlparser::ast::*;

use super::scope::{Bound, Relation};
use super::{Result, Taint, Walker};
use crate::guard::Dialect::MySql;
use crate::guard::refusal::forbid;
use crate::guard::schema::ColumnId;
use crate::guard::text::parameter_index;

/// Such a column of a query whose HAVING is being walked.
pub(super) struct GroupColumn {
    sql: Arc<str>,
    level: usize,
    has_totals: bool,
}

impl Walker<'_> {
    pub(super) fn open_having(&mut self, group_by: &GroupByExpr, from: &Relation) {
        let GroupByExpr::Expressions(keys, modifiers) = group_by else { return };
        if self.dialect != MySql || self.in_view() || keys.is_empty() {
            return;
        }
        let (level, has_totals) = (self.level, !modifiers.is_empty());
        let columns = from.sources.iter().filter(|source| source.is_wrapped).flat_map(|source| &source.columns);
        let columns = columns.filter(|it| !matches!(it.field.taint, Taint::Redacted(_)));
        self.group_columns.extend(columns.map(|it| GroupColumn { sql: it.sql.clone(), level, has_totals }));
    }

    /// Takes away those of the nearest query: when its HAVING ends, or for as long as one of its aggregates is walked.
    pub(super) fn take_group_columns(&mut self) -> Vec<GroupColumn> {
        self.group_columns.split_off(self.group_columns.partition_point(|it| it.level < self.level))
    }

    /// Takes a walked aggregate. One that has no columns but a group's belongs to that group's query, and takes them as they are.
    pub(super) fn restore_in_aggregate(&self, arguments: &mut FunctionArguments) {
        if self.group_columns.is_empty() {
            return;
        }
        let inner = |sql: &str| Some(sql.strip_prefix("MIN(")?.strip_suffix(')')?.to_owned());
        let has_own = visit_expressions(&*arguments, |part| match part {
            Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. })
                if inner(sql).is_none() && parameter_index(sql).is_none() =>
            {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        if has_own.is_break() {
            return;
        }
        let _ = visit_expressions_mut(arguments, |part| {
            if let Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) = part
                && let Some(column) = inner(sql)
            {
                *sql = column;
            }
            ControlFlow::<()>::Continue(())
        });
    }

    /// The SQL for a use of the column.
    pub(super) fn in_group(&mut self, column: &Bound) -> Result<String> {
        self.count_lookups(self.group_columns.len())?;
        let Some(found) = self.group_columns.iter().find(|it| it.sql == column.sql) else {
            return Ok(column.sql.to_string());
        };
        let is_outer = self.level > found.level;
        let is_aggregated = is_outer && self.in_aggregate;
        if is_aggregated {
            // `MIN` makes a text of these, and on MariaDB loses every row beside a window.
            let is_named = |(id, at): ColumnId| {
                self.schema
                    .table(id)
                    .columns
                    .get(at)
                    .is_some_and(|it| it.data_type.starts_with("enum") || it.data_type.starts_with("set"))
            };
            let is_unsafe = found.has_totals
                || column.field.origin.is_some_and(is_named)
                || self.schema.catalog.is_mariadb && self.windows > 0;
            forbid([(is_unsafe, "here, a group's column in an aggregate of a subquery in HAVING (a join works)")])?;
        }
        // MySQL cannot find what a merged subquery computes.
        let is_computed =
            matches!(column.field.taint, Taint::Hashed(_)) && !self.schema.catalog.is_mariadb && !is_outer;
        Ok(if is_aggregated || is_computed && !found.has_totals {
            format!("MIN({})", column.sql)
        } else {
            column.sql.to_string()
        })
    }
}
