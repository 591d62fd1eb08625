//! Finds the views whose own condition can fail on some row. The caller's comparisons must stay out of those: they would
//! choose whether the engine gets to that row, and so read it.

use sqlparser::ast::*;

use super::barrier::{Kind, bound_of};
use super::dives::stored;
use super::scope::{Field, Relation, Scope, Source};
use super::{Subject, Walker};

use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::TableKind;
use crate::guard::schema::TableId;

/// These take any value of their type.
const TOTAL: &str = "count min max sum avg coalesce nullif ifnull nvl lower upper length octet_length char_length trim btrim ltrim rtrim \
                     lcase ucase isnull any all some date datetime strftime julianday year month date_trunc unnest \
                     concat concat_ws md5 initcap row_number rank dense_rank bool_and bool_or";
/// A value that does not fit one of these is only a warning in a read.
const MYSQL_TOTAL_CASTS: &str = "binary char date decimal double signed time unsigned year";

impl Walker<'_> {
    /// Notes a walked part of a view that uses some column.
    pub(super) fn note_computation(&mut self, expr: &Expr, scope: &Scope) {
        if !self.is_total(expr, scope) {
            self.findings.computation_may_fail = true;
            self.findings.condition_may_fail |= self.open_conditions > 0;
        }
    }

    /// Notes a column that a view names. If it is computed as it is read, that may fail, and quote what it is computed from.
    pub(super) fn note_virtual(&mut self, field: &Field, is_tested: bool) {
        let Subject::View { depth, .. } = self.subject else { return };
        if stored(field).any(|column| self.guard.may_fail_to_compute(column, depth)) {
            self.findings.computation_may_fail = true;
            // MySQL computes it before it tests the row, and the others may before a join.
            self.findings.condition_may_fail |=
                is_tested || self.findings.combines_rows || self.dialect == MySql && !self.schema.catalog.is_mariadb;
            self.findings.computes_on = field.taint.masked_column().cloned().or(self.findings.computes_on.take());
        }
    }

    /// Notes the FROM of a query that leaves out some of its rows. What a source computes, it may compute for those too.
    pub(super) fn note_dropped(&mut self, from: &Relation) {
        let Subject::View { depth, .. } = self.subject else { return };
        let computes_early = |source: &Source| match source.table.map(|id| (id, self.guard.view(id, depth))) {
            Some((id, Ok(Some(view)))) => {
                let mut tables = view.findings.tables.iter().chain([&id]).map(|&id| self.schema.table(id));
                let is_merged = matches!(self.dialect, Postgres | MySql | Sqlite)
                    && from.sources.len() == 1
                    && self.is_simple(id, &view)
                    && !view.findings.has_order
                    && !tables.any(|table| table.is_unmerged);
                view.findings.computation_may_fail && !is_merged && !self.schema.table(id).is_materialized
            }
            Some((_, Ok(None))) => false,
            _ => true,
        };
        self.findings.condition_may_fail |=
            self.findings.computation_may_fail && from.sources.iter().any(computes_early);
    }

    /// Notes the walked keys of a sort, a group or a window. An engine may sort one table before it joins the next.
    pub(super) fn note_sorted<'e>(&mut self, keys: impl IntoIterator<Item = &'e Expr>, scope: &Scope) {
        let is_stored = |key: &Expr| bound_of(key, scope).is_some_and(|it| it.field.origin.is_some());
        if self.in_view() && !keys.into_iter().all(is_stored) {
            self.note_computed_early();
        }
    }

    /// Notes that what has been computed so far may be computed for rows that are then left out.
    pub(super) fn note_computed_early(&mut self) {
        self.findings.condition_may_fail |= self.findings.computation_may_fail;
        self.findings.condition_may_warn |= self.findings.computation_may_warn;
    }

    /// Notes a table in a view. Its row policies are conditions of the view's.
    pub(super) fn note_policies(&mut self, id: TableId) {
        let (Subject::View { id: own, depth }, table) = (self.subject, self.schema.table(id)) else { return };
        // A policy is itself walked as a view of its table.
        for policy in table.policies.iter().filter(|_| self.schema.table(own).kind != TableKind::Table) {
            let (schema, name) = (self.dialect.quote(&table.schema), self.dialect.quote(&table.name));
            let sql = format!("SELECT 1 FROM {schema}.{name} WHERE {policy}");
            let found = self.guard.walk_on_table(id, &sql, depth + 1, |walker| walker.finish().ok());
            self.findings.condition_may_fail |= found.is_none_or(|found| found.condition_may_fail);
        }
    }

    /// Whether it has a result for all operands.
    fn is_total(&self, expr: &Expr, scope: &Scope) -> bool {
        use BinaryOperator::*;
        let is_typed = |operand| self.column_kind(operand, scope).is_some_and(|kind| kind != Kind::Text);
        // These two convert a text row by row.
        let compares = || match expr {
            _ if !matches!(self.dialect, SqlServer | Oracle) => true,
            Expr::BinaryOp { left, right, .. } if is_typed(left) && matches!(**right, Expr::Function(_)) => true,
            _ => self.compares_safely(expr, scope),
        };
        match expr {
            Expr::BinaryOp { op: And | Or, .. } | Expr::UnaryOp { op: UnaryOperator::Not, .. } => true,
            Expr::BinaryOp { op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | Is | IsNot, .. } => compares(),
            Expr::Between { .. } | Expr::In { .. } | Expr::AnyOp { .. } | Expr::AllOp { .. } => compares(),
            Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => compares(),
            Expr::BinaryOp { .. } if super::strict_mode::negated(expr).is_some() => true,
            Expr::BinaryOp { op: Arrow | LongArrow, .. } => self.dialect == Postgres,
            Expr::BinaryOp { op: Plus | Minus | Multiply | Divide | Modulo, .. } => self.dialect == Sqlite,
            Expr::BinaryOp { op: PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch, right: it, .. }
            | Expr::Like { pattern: it, .. }
            | Expr::ILike { pattern: it, .. } => {
                matches!(super::barrier::unnested(it), Expr::Prefixed { .. }) || it.to_string().starts_with('\'')
            }
            Expr::BinaryOp { op, .. } => matches!(op, StringConcat | AtArrow | ArrowAt),
            Expr::Cast { expr, data_type: DataType::Date | DataType::Numeric(ExactNumberInfo::None), .. }
                if is_typed(expr) =>
            {
                true
            }
            Expr::Cast { data_type, .. } if self.dialect == MySql => {
                let name = data_type.to_string().to_lowercase();
                MYSQL_TOTAL_CASTS.split(' ').any(|total| name.starts_with(total))
            }
            Expr::Cast { data_type, .. } => self.dialect == Sqlite || *data_type == DataType::Text,
            Expr::Function(function) => {
                let name = function.name.to_string().to_lowercase();
                TOTAL.split(' ').any(|total| total == name)
            }
            // It fails if it has two rows.
            Expr::Subquery(query) => {
                let counts = |select: &Select| {
                    matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
                        && select.projection.iter().all(|item| {
                            let item = item.to_string().to_lowercase();
                            ["count(", "min(", "max("].iter().any(|name| item.starts_with(name))
                                && !item.contains(" over ")
                        })
                };
                self.dialect == Sqlite || query.body.as_select().is_some_and(counts)
            }
            Expr::Nested(_) | Expr::Value(_) | Expr::Tuple(_) | Expr::Exists { .. } | Expr::Case { .. } => true,
            Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsTrue(_) | Expr::IsNotTrue(_) => true,
            Expr::IsFalse(_) | Expr::IsNotFalse(_) | Expr::Trim { .. } | Expr::Collate { .. } => true,
            _ => false,
        }
    }
}
