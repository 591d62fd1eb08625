//! ORDER BY, and any key that may name the select list or count into it.

use sqlparser::ast::*;

use super::projection::Projection;
use super::query::Position;
use super::scope::{Outer, Output, Relation, Scope, Shape, find};
use super::{HashUse, Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::Refusal;
use crate::guard::text::verbatim;

const ORDER_BY: &str = "ORDER BY";

impl Walker<'_> {
    /// The ORDER BY of an aggregate, a window or a write, where a number is only a number.
    pub(super) fn sort_keys(&mut self, keys: &mut [OrderByExpr], scope: &Scope) -> Result<()> {
        for key in keys {
            self.clear(sort_expr(key)?, scope, ORDER_BY)?;
        }
        Ok(())
    }

    pub(super) fn order_by(&mut self, keys: &mut [OrderByExpr], projection: &Projection, scope: &Scope) -> Result<()> {
        for key in keys {
            let taint = self.sort_key(sort_expr(key)?, projection, scope)?;
            self.use_clear(&taint, ORDER_BY)?;
        }
        Ok(())
    }

    /// PostgreSQL wants the walked keys of a DISTINCT ON, `groups`, in the ORDER BY too. There they only bring equal values
    /// together, so a hashed one may sort by its digest.
    pub(super) fn order_groups(
        &mut self,
        keys: &mut [OrderByExpr],
        groups: &[Expr],
        items: &[SelectItem],
        projection: &Projection,
        scope: &Scope,
    ) -> Result<()> {
        let meaning = |key: &Expr| {
            let text = super::barrier::unnested(key).to_string();
            match text.parse::<usize>().ok().and_then(|number| items.get(number.checked_sub(1)?)) {
                Some(SelectItem::ExprWithAlias { expr, .. }) if items.len() == projection.outputs.len() => {
                    super::barrier::unnested(expr).to_string()
                }
                _ => text,
            }
        };
        let groups: std::collections::HashSet<_> = groups.iter().map(meaning).collect();
        for key in keys {
            let key = sort_expr(key)?;
            let taint = self.sort_key(key, projection, scope)?;
            if groups.contains(&meaning(key)) {
                self.use_identity(&taint, ORDER_BY, HashUse::Grouped)?;
            } else {
                self.use_clear(&taint, ORDER_BY)?;
            }
        }
        Ok(())
    }

    /// The ORDER BY after a set operation or a bracketed query, which sees only the result's columns.
    pub(super) fn order_combined(
        &mut self,
        keys: &mut [OrderByExpr],
        shape: &Shape,
        is_set: bool,
        outer: Outer,
    ) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let outputs = shape.fields.iter().cloned().map(Output::from).collect();
        let projection = Projection { outputs, open: shape.open };
        if self.dialect == Sqlite {
            // SQLite matches such a key with an item of the select list, which may have been qualified.
            for key in keys {
                let key = match sort_expr(key)? {
                    Expr::Collate { expr, collation: _ } => &mut **expr,
                    key => key,
                };
                if let Expr::CompoundIdentifier(idents) = key {
                    // It stands for a column of a star, if for any.
                    let name = idents.last().map(|it| Sqlite.name(it)).unwrap_or_default();
                    if shape.fields.iter().filter(|it| Sqlite.same_name(&it.name, &name)).count() > 1 {
                        return Err(Refusal::Ambiguous(name));
                    }
                    *key = Expr::Identifier(Sqlite.ident(&name));
                }
                let taint = self.sort_key(key, &projection, &Scope::new(&Relation::default(), None))?;
                self.use_clear(&taint, ORDER_BY)?;
            }
            return Ok(());
        }
        let from = Relation::default();
        self.order_by(
            keys,
            &projection,
            &Scope {
                from: &from,
                aliases: if self.dialect == MySql { &projection.outputs } else { &[] },
                outer: outer.filter(|_| is_set),
            },
        )
    }

    /// Here the select list's names come before the columns of the FROM.
    pub(super) fn sort_key(&mut self, key: &mut Expr, projection: &Projection, scope: &Scope) -> Result<Taint> {
        let mut inner = &*key;
        while let (Expr::Nested(within) | Expr::Collate { expr: within, collation: _ }, Sqlite) = (inner, self.dialect)
        {
            inner = within;
        }
        let mut by_name = true;
        if let (Expr::Identifier(ident), Sqlite) = (inner, self.dialect) {
            // SQLite does so only for aliases, but under a COLLATE as well.
            let name = Sqlite.name(ident);
            by_name = projection.outputs.iter().any(|it| it.has_alias && Sqlite.same_name(&it.field.name, &name))
                || !matches!(find(Sqlite, &scope.from.columns, &name), Ok(Some(_)));
            if let Expr::Nested(within) | Expr::Collate { expr: within, collation: _ } = key {
                return super::descend(|| self.sort_key(within, projection, scope));
            }
        }
        match self.selected(key, projection, by_name)? {
            Some(taint) => Ok(taint),
            None => self.computed_key(key, projection, scope),
        }
    }

    pub(super) fn computed_key(&mut self, key: &mut Expr, projection: &Projection, scope: &Scope) -> Result<Taint> {
        let is_column = matches!(key, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        let taint = self.value(key, scope)?;
        // A column that has lost its source's name must not be taken for another item of the select list.
        let text = if is_column { key.to_string() } else { String::new() };
        let is_other = |it: &Output| it.column.as_deref() != Some(&*text) && Postgres.quote(&it.field.name) == text;
        if self.dialect == Postgres && is_column && projection.outputs.iter().any(is_other) {
            let place =
                projection.outputs.iter().position(|it| it.passes_on.as_deref() == Some(&*text) && !projection.open);
            *key = verbatim(place.map_or_else(|| format!("COALESCE({text})"), |at| (at + 1).to_string()));
        }
        // SQLite reduces keys such as `5 IS NOT NULL` to a number first, and then takes that for a position.
        let shows_hashes = projection.outputs.iter().any(|output| matches!(output.field.taint, Taint::Hashed(_)));
        if self.dialect == Sqlite && shows_hashes && !is_column {
            *key = verbatim(format!("coalesce({key}, NULL)"));
        }
        Ok(taint)
    }

    /// Resolves a key that stands for an item of the select list.
    pub(super) fn selected(&mut self, key: &mut Expr, projection: &Projection, by_name: bool) -> Result<Option<Taint>> {
        let outputs = &projection.outputs;
        self.count_lookups(outputs.len())?;
        let mut inner = &*key;
        while let Expr::Nested(nested) = inner {
            inner = nested;
        }
        if let (Expr::Identifier(ident), true) = (inner, by_name) {
            let name = self.dialect.name(ident);
            let named = || (0..outputs.len()).filter(|&at| self.dialect.same_name(&outputs[at].field.name, &name));
            let first_alias = named().find(|&at| self.dialect == Sqlite && outputs[at].has_alias);
            let Some(at) = first_alias.or(named().find(|&at| outputs[at].column.is_none())).or(named().next()) else {
                return Ok(None);
            };
            let column = &outputs[at].column;
            let is_rival = |other: usize| match (column, &outputs[at].passes_on, &outputs[other].passes_on) {
                (Some(_), ..) => outputs[other].column != *column,
                (None, Some(ours), Some(theirs)) => ours != theirs,
                _ => false,
            };
            if first_alias.is_none() && named().any(is_rival) {
                return Err(Refusal::Ambiguous(name));
            }
            self.note_copy("select list", &at.to_string());
            self.repeat(outputs[at].risks);
            // Positions are sure only where every star was spelled out.
            *key = match column {
                Some(sql) => verbatim(&**sql),
                None if self.schema.has_masks() && !projection.open => verbatim((at + 1).to_string()),
                None => verbatim(&*self.loose(&name).sql),
            };
            return Ok(Some(outputs[at].field.taint.clone()));
        }
        if let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = inner
            && let Ok(number) = digits.parse::<usize>()
            && let (Some(output), false) = (outputs.get(number.wrapping_sub(1)), projection.open)
        {
            self.note_copy("select list", &(number - 1).to_string());
            self.repeat(output.risks);
            return Ok(Some(output.field.taint.clone()));
        }
        // Engines also take `+2`, `2 COLLATE x`, `0x2`, TRUE or a parameter for a position.
        while let Expr::Nested(operand) | Expr::UnaryOp { expr: operand, .. } | Expr::Collate { expr: operand, .. } =
            inner
        {
            inner = operand;
        }
        if matches!(inner, Expr::Value(value) if value.value != Value::Null) {
            for output in outputs {
                self.use_clear(&output.field.taint, "ORDER BY or GROUP BY (this key could be read as its position)")?;
            }
        }
        Ok(None)
    }

    /// Rows grouped by hashed values come in a secret, arbitrary order. Sorting them by their clear
    /// columns as well makes the answer repeatable. That must not undo an order which the query takes from its parts.
    pub(super) fn break_ties(&mut self, query: &mut Query, shape: &Shape, position: Position) {
        let sortable = match &*query.body {
            SetExpr::Select(select) => !matches!(select.distinct, Some(Distinct::On(_))),
            SetExpr::SetOperation { right, .. } => position == Position::Top && matches!(**right, SetExpr::Select(_)),
            _ => false,
        };
        let matters = position == Position::Top || (query.limit_clause.is_some() && position != Position::Exists);
        let inherits_order = query.order_by.is_none() && (self.findings.has_order || self.returns_sets);
        self.findings.has_order |= query.order_by.is_some();
        let applies =
            self.prepared() > HashUse::Shown && !inherits_order && matches!(self.dialect, Sqlite | Postgres | MySql);
        let rolls_up = query
            .body
            .as_select()
            .is_some_and(|select| matches!(&select.group_by, GroupByExpr::Expressions(_, with) if !with.is_empty()));
        if !(applies && sortable && matters) || rolls_up || shape.open || query.fetch.is_some() {
            return;
        }
        let clear = (1..).zip(&shape.fields).filter(|(_, field)| field.sortable && field.taint.mask().is_none());
        self.findings.avoid_index_scans |= shape.fields.iter().any(|field| field.taint == Taint::Indexed);
        let key = |(number, _): (usize, _)| OrderByExpr {
            expr: verbatim(number.to_string()),
            options: Default::default(),
            with_fill: None,
        };
        let keys: Vec<_> = clear.map(key).collect();
        match &mut query.order_by {
            Some(OrderBy { kind: OrderByKind::Expressions(own), .. }) => own.extend(keys),
            None if !keys.is_empty() => {
                query.order_by = Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None })
            }
            _ => {}
        }
    }
}

fn sort_expr(key: &mut OrderByExpr) -> Result<&mut Expr> {
    match key {
        OrderByExpr {
            expr,
            options: OrderByOptions { sort: None | Some(OrderBySort::Asc | OrderBySort::Desc), nulls_first: _ },
            with_fill: None,
        } => Ok(expr),
        _ => Err(Refusal::unsupported("USING or WITH FILL in ORDER BY")),
    }
}
