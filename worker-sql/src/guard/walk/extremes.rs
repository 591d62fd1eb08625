//! SQLite takes a column that is in no aggregate and no key from the row that has the query's `min` or `max`. So in a view
//! that row shows which of two values is the greater, with no test at all.

use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::Walker;
use super::barrier::bound_of;
use super::operands::{Operand, distinct};
use super::scope::{Relation, Scope, Source};
use crate::guard::Dialect::Sqlite;
use crate::guard::schema::ColumnId;
use crate::guard::{TableKind, functions};

/// What two equal values of a stored column can be.
enum Equals {
    Identical,
    /// A column of numbers makes an integer of each whole real, but for -2^63.
    IdenticalButLowest,
    Different,
}

impl Walker<'_> {
    /// Whether a call that has no window is an aggregate. SQLite's `min` and `max` of several values are not.
    pub(super) fn aggregates(&self, name: &str, arguments: &FunctionArguments) -> bool {
        match (self.dialect, name) {
            (Sqlite, "min" | "max") => matches!(arguments, FunctionArguments::List(list) if list.args.len() == 1),
            (Sqlite, _) => functions::may_aggregate(name),
            _ => functions::is_aggregate(name),
        }
    }

    /// Notes a walked call, whose operands begin at `first`.
    pub(super) fn note_extreme(&mut self, name: &str, arguments: &FunctionArguments, first: usize) {
        if self.dialect == Sqlite && matches!(name, "min" | "max") && self.aggregates(name, arguments) {
            self.extremes.extend(self.operands.iter().skip(first));
        }
    }

    /// Takes a walked query, whose extremes begin at `first`, and the expressions that come after its grouping.
    pub(super) fn note_bare_columns<'e>(
        &mut self,
        first: usize,
        items: &'e [SelectItem],
        keys: &'e [Expr],
        later: impl Iterator<Item = &'e Expr>,
        from: &Relation,
    ) {
        let extremes = self.extremes.split_off(first);
        if extremes.is_empty() {
            return;
        }
        let is_position = |expr: &Expr| expr.to_string().parse::<usize>().ok();
        let meant = |key: &'e Expr| match is_position(key).and_then(|number| items.get(number.checked_sub(1)?)) {
            Some(SelectItem::ExprWithAlias { expr, .. }) => expr,
            _ => key,
        };
        let (mut exact, mut numbers) = (Vec::new(), Vec::new());
        for key in keys.iter().map(meant) {
            match self.stored_key(key, from).map(|column| (column, self.equals_of(column))) {
                Some((_, Equals::Identical)) => exact.push(key),
                Some((column, Equals::IdenticalButLowest)) if self.is_in_their_row(column, &extremes, from) => {
                    exact.push(key);
                    numbers.extend(extremes.iter().filter_map(|extreme| Some((column, extreme.column()?))));
                }
                _ => {}
            }
        }
        let only_aggregates = |expr: &Expr| self.only_aggregates(expr, &exact, from);
        let is_plain = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) => only_aggregates(expr),
            _ => false,
        };
        // A key comes from that row too, and equal keys can differ, as `a` and `A` or 1 and 1.0 do. But they sort alike.
        let mut later = later.filter(|expr| !keys.contains(expr) && is_position(expr).is_none());
        if items.iter().all(is_plain) && later.all(only_aggregates) {
            self.findings.keys_of_extremes.extend(numbers);
        } else {
            self.findings.comparisons.insert(distinct(&extremes).repeat(2));
        }
    }

    /// The stored column that a key is, if nothing can make two different texts of it equal.
    fn stored_key(&self, key: &Expr, from: &Relation) -> Option<ColumnId> {
        let (id, at) = bound_of(key, &Scope::new(from, None))?.field.origin.filter(|_| !self.findings.mixes_columns)?;
        let table = self.schema.table(id);
        (table.kind == TableKind::Table
            && !table.columns[at].has_own_collation
            && self.schema.secret((id, at)).is_none())
        .then_some((id, at))
    }

    /// By SQLite's rules for the affinity of a declared type.
    fn equals_of(&self, (id, at): ColumnId) -> Equals {
        let table = self.schema.table(id);
        let (column, kind) = (&table.columns[at], table.columns[at].data_type.to_lowercase());
        let has = |words: &[&str]| words.iter().any(|word| kind.contains(word));
        let is_unique =
            table.indexes.iter().any(|it| it.unique && it.expressions.is_none() && it.columns == [&*column.name]);
        match () {
            () if is_unique => Equals::Identical,
            () if !has(&["int"]) && has(&["char", "clob", "text"]) => Equals::Identical,
            () if column.generated.is_some() => Equals::Different,
            () if has(&["int"]) => Equals::IdenticalButLowest,
            () if has(&["blob"]) || matches!(&*kind, "" | "any") => Equals::Different,
            () if has(&["real", "floa", "doub"]) => Equals::Identical,
            () => Equals::IdenticalButLowest,
        }
    }

    /// Whether the key is stored in one row with what the extremes are of, so that only an update can give them another.
    fn is_in_their_row(&self, (id, _): ColumnId, extremes: &[Operand], from: &Relation) -> bool {
        let is_stored = |source: &Source| source.table.is_some_and(|id| self.schema.table(id).kind == TableKind::Table);
        from.sources.iter().all(is_stored)
            && from.sources.iter().filter(|source| source.table == Some(id)).count() == 1
            && extremes.iter().all(|extreme| extreme.column().is_some_and(|(table, _)| table == id))
    }

    /// Whether a walked expression has no columns but the `exact` keys outside aggregates of this query. One that has only an
    /// outer query's columns belongs to that query.
    fn only_aggregates(&self, expr: &Expr, exact: &[&Expr], from: &Relation) -> bool {
        let text = expr.to_string();
        if text.contains("SELECT ") || text.contains("VALUES ") || text.contains(" OVER ") {
            return false;
        }
        let is_own = |sql: &str| {
            from.sources.iter().flat_map(|source| &source.columns).chain(&from.columns).any(|it| *it.sql == *sql)
        };
        let mut rest = expr.clone();
        let _ = visit_expressions_mut(&mut rest, |part| {
            if let Expr::Function(call) = &*part
                && self.aggregates(&call.name.to_string().to_lowercase(), &call.args)
                && !has_column(part, |sql| !is_own(sql))
            {
                *part = Expr::value(Value::Null);
            }
            ControlFlow::<()>::Continue(())
        });
        !has_column(&rest, |sql| !exact.iter().any(|key| key.to_string() == sql))
    }
}

fn has_column(expr: &Expr, counts: impl Fn(&str) -> bool) -> bool {
    let found = visit_expressions(expr, |part| match part {
        Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) if counts(sql) => ControlFlow::Break(()),
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}
