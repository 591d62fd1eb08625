//! SQLite takes a column that is in no aggregate and no key from the row that has the query's `min` or `max`. So in a view
//! that row shows which of two values is the greater, with no test at all.

use sqlparser::ast::*;

use super::Walker;
use super::barrier::unnested;
use super::scope::Relation;
use crate::guard::Dialect::Sqlite;
use crate::guard::functions;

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
        keys: &[Expr],
        later: impl Iterator<Item = &'e Expr>,
        from: &Relation,
    ) {
        let extremes = self.extremes.split_off(first);
        if extremes.is_empty() {
            return;
        }
        let mut keys: Vec<_> = keys.iter().map(|key| unnested(key).to_string()).collect();
        let mut texts = Vec::new();
        for (at, item) in items.iter().enumerate() {
            let text = match item {
                SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) => unnested(expr).to_string(),
                star => star.to_string(),
            };
            keys.extend(keys.contains(&(at + 1).to_string()).then(|| text.clone()));
            texts.push(text);
        }
        texts.extend(later.map(|expr| unnested(expr).to_string()));
        let text: String = texts.into_iter().filter(|text| !keys.contains(text)).collect();
        let is_bare = |sql: &str| {
            !keys.iter().any(|key| key == sql)
                && text.matches(sql).count() > self.aggregated.get(sql).copied().unwrap_or_default()
        };
        let mut columns = from.sources.iter().flat_map(|source| &source.columns);
        if text.contains(".*") || from.open_source().is_some() || columns.any(|column| is_bare(&column.sql)) {
            let start = self.operands.len();
            self.operands.extend(extremes);
            self.note_self_comparison(start);
            self.operands.truncate(start);
        }
    }
}
