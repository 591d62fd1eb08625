//! Finds the views whose own condition can fail on some row. The caller's comparisons must stay out of those: they would
//! choose whether the engine gets to that row, and so read it.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use sqlparser::ast::*;

use super::barrier::{Kind, bound_of, unnested};
use super::dives::stored;
use super::scope::{Field, Relation, Scope, Source};
use super::{Subject, Walker, values_of};

use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::TableKind;
use crate::guard::schema::{ColumnId, TableId};

/// These take any value of their type.
const TOTAL: &str = "count min max sum avg coalesce nullif ifnull nvl lower upper length octet_length char_length trim btrim ltrim rtrim \
                     lcase ucase isnull any all some date datetime strftime julianday year month unnest \
                     concat concat_ws md5 initcap row_number rank dense_rank bool_and bool_or";
/// A value that does not fit one of these is only a warning in a read.
const MYSQL_TOTAL_CASTS: &str = "binary char date decimal double signed time unsigned year";

impl Walker<'_> {
    /// Notes a walked part of a view that uses some column.
    pub(super) fn note_computation(&mut self, expr: &Expr, scope: &Scope) {
        if !self.is_total(expr, scope) {
            self.risks.fails += 1;
            self.findings.computation_may_fail = true;
            self.findings.condition_may_fail |= self.open_conditions > 0;
        }
    }

    /// Notes a column that a view names. If it is computed as it is read, that may fail, and quote what it is computed from.
    pub(super) fn note_virtual(&mut self, field: &Field, is_tested: bool) {
        let Subject::View { depth, .. } = self.subject else { return };
        if stored(field).any(|column| self.guard.may_fail_to_compute(column, depth)) {
            self.risks.fails += 1;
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

    /// Notes that what has been computed so far may be computed for rows that are then left out.
    pub(super) fn note_computed_early(&mut self) {
        self.findings.condition_may_fail |= self.findings.computation_may_fail;
        self.findings.condition_may_warn |= self.findings.computation_may_warn;
    }

    /// Notes a table in a view. Its row policies are conditions of the view's.
    pub(super) fn note_policies(&mut self, id: TableId) {
        // A policy is itself walked as a view of its table.
        let Subject::View { id: own, depth } = self.subject else { return };
        if self.schema.table(own).kind == TableKind::Table {
            return;
        }
        let (mut found, mut pending) = (BTreeSet::from([id]), vec![id]);
        while let Some(id) = pending.pop() {
            let table = self.schema.table(id);
            for policy in &table.policies {
                let named = self.schema.named_in(policy);
                let (schema, name) = (self.dialect.quote(&table.schema), self.dialect.quote(&table.name));
                let sql = format!("SELECT 1 FROM {schema}.{name} WHERE {policy}");
                let walk = || self.guard.walk_on_table(id, &sql, depth + 1, |walker| walker.finish().ok());
                // A view that it reads may be the one that is being walked.
                self.findings.condition_may_fail |=
                    named.iter().any(|&id| self.schema.table(id).kind != TableKind::Table)
                        || walk().is_none_or(|found| found.condition_may_fail);
                pending.extend(named.into_iter().filter(|&id| found.insert(id)));
            }
        }
    }

    /// Whether it has a result for all operands.
    fn is_total(&self, expr: &Expr, scope: &Scope) -> bool {
        use BinaryOperator::*;
        let is_typed = |operand| self.column_kind(operand, scope).is_some_and(|kind| kind != Kind::Text);
        let uses = |is_type: fn(&str) -> bool| {
            let has_type =
                |(id, at): ColumnId| self.schema.table(id).columns.get(at).is_some_and(|it| is_type(it.stored_type()));
            let is_such = |part: &Expr| bound_of(part, scope).is_some_and(|it| stored(&it.field).any(has_type));
            visit_expressions(expr, |part| if is_such(part) { Break(()) } else { Continue(()) }).is_break()
        };
        // These two convert a text row by row.
        let compares = || match expr {
            _ if !matches!(self.dialect, SqlServer | Oracle) => true,
            Expr::BinaryOp { left, right, .. } if is_typed(left) && matches!(**right, Expr::Function(_)) => true,
            _ => self.compares_safely(expr, scope),
        };
        match expr {
            Expr::BinaryOp { op: And | Or, .. } | Expr::UnaryOp { op: UnaryOperator::Not, .. } => true,
            Expr::BinaryOp { op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | Is | IsNot, .. } => compares(),
            Expr::AnyOp { compare_op, .. } | Expr::AllOp { compare_op, .. } => {
                matches!(compare_op, Eq | NotEq | Lt | LtEq | Gt | GtEq) && compares()
            }
            Expr::Between { .. } | Expr::In { .. } => compares(),
            Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => compares(),
            Expr::BinaryOp { .. } if super::strict_mode::negated(expr).is_some() => true,
            // A `json` is parsed anew, and may hold what no text can.
            Expr::BinaryOp { op: Arrow | LongArrow, .. } => self.dialect == Postgres && !uses(|it| it == "json"),
            Expr::BinaryOp { op: StringConcat, .. } => !uses(|it| it.ends_with(']')),
            Expr::Trim { .. } => !uses(|it| it.contains("binary") || it.contains("blob")) || self.dialect != MySql,
            Expr::BinaryOp { op: Plus | Minus | Multiply | Divide | Modulo, .. } => self.dialect == Sqlite,
            Expr::BinaryOp { op: PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch, right: it, .. }
            | Expr::Like { pattern: it, .. }
            | Expr::ILike { pattern: it, .. } => {
                matches!(unnested(it), Expr::Prefixed { .. }) || it.to_string().starts_with('\'')
            }
            Expr::BinaryOp { op, .. } => matches!(op, AtArrow | ArrowAt),
            Expr::Cast { expr, data_type: DataType::Date | DataType::Numeric(ExactNumberInfo::None), .. }
                if is_typed(expr) =>
            {
                true
            }
            Expr::Cast { expr, data_type: DataType::Date, .. } if self.dialect == Postgres => {
                matches!(unnested(expr), Expr::Function(call) if call.name.to_string() == "date_trunc")
            }
            Expr::Cast { expr, data_type: DataType::Timestamp(..), .. } if self.dialect == Postgres => {
                self.column_kind(unnested(expr), scope) == Some(Kind::Other("date"))
            }
            Expr::Extract { .. } => matches!(self.dialect, Postgres | MySql),
            Expr::Cast { data_type, .. } if self.dialect == MySql => {
                let name = data_type.to_string().to_lowercase();
                MYSQL_TOTAL_CASTS.split(' ').any(|total| name.starts_with(total))
            }
            Expr::Cast { data_type, .. } => self.dialect == Sqlite || *data_type == DataType::Text,
            Expr::Function(function) => {
                let name = function.name.to_string().to_lowercase();
                let is_constant = |at| {
                    values_of(function)
                        .nth(at)
                        .is_some_and(|it| bound_of(it, scope).is_none() && it.to_string().starts_with('\''))
                };
                match &*name {
                    "date_trunc" | "date_part" => is_constant(0),
                    "to_char" => self.dialect == Postgres && is_constant(1),
                    "date_format" | "quarter" | "week" | "yearweek" => self.dialect == MySql,
                    name => TOTAL.split(' ').any(|total| total == name),
                }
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
            Expr::IsFalse(_) | Expr::IsNotFalse(_) | Expr::Collate { .. } => true,
            _ => false,
        }
    }
}
