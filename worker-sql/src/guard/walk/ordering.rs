//! ORDER BY and GROUP BY, whose items may also name the select list or count into it.

use sqlparser::ast::*;

use super::projection::Projection;
use super::query::Position;
use super::scope::{Outer, Output, Relation, Scope, Shape, find};
use super::{HashUse, Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::text::{comma_separated, verbatim};
use crate::guard::{Column, Refusal};

const ORDER_BY: &str = "ORDER BY";
/// PostgreSQL's types that have no equality.
const UNGROUPABLE: &str = "json jsonpath xml point line lseg box path polygon circle";

impl Walker<'_> {
    /// The ORDER BY of an aggregate, a window or a write, where a number is only a number.
    pub(super) fn sort_keys(&mut self, keys: &mut [OrderByExpr], scope: &Scope) -> Result<()> {
        for key in keys {
            let (key, first) = (sort_expr(key)?, self.operands.len());
            self.clear(key, scope, ORDER_BY)?;
            self.note_sort_key(key, first);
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
                    *key = idents.pop().map_or(Expr::value(Value::Null), Expr::Identifier);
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
        // SQLite does so under a COLLATE as well.
        if let (Expr::Collate { expr, collation: _ }, Sqlite) = (&mut *key, self.dialect)
            && matches!(**expr, Expr::Identifier(_))
        {
            return self.sort_key(expr, projection, scope);
        }
        match self.selected(key, projection, true)? {
            Some(taint) => Ok(taint),
            None => self.computed_key(key, projection, scope),
        }
    }

    fn computed_key(&mut self, key: &mut Expr, projection: &Projection, scope: &Scope) -> Result<Taint> {
        let is_column = matches!(key, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        let first = self.operands.len();
        let taint = self.value(key, scope)?;
        self.note_sort_key(key, first);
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
    fn selected(&mut self, key: &mut Expr, projection: &Projection, by_name: bool) -> Result<Option<Taint>> {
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
            if first_alias.is_none() && column.is_some() && named().any(|other| outputs[other].column != *column) {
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

    pub(super) fn group_by(
        &mut self,
        group_by: &mut GroupByExpr,
        projection: &Projection,
        scope: &Scope,
    ) -> Result<()> {
        match group_by {
            GroupByExpr::Expressions(keys, modifiers)
                if modifiers
                    .iter()
                    .all(|modifier| matches!(modifier, GroupByWithModifier::Rollup | GroupByWithModifier::Cube)) =>
            {
                keys.iter_mut().try_for_each(|key| self.group_key(key, projection, scope, true))
            }
            other => Err(Refusal::quoting(other)),
        }
    }

    /// PostgreSQL lets a query that groups by a table's key use its other columns, but not through a subquery.
    /// So those that it uses outside aggregates become keys too, which changes no group as long as the key is unique.
    pub(super) fn group_dependents(
        &mut self,
        keys: &mut Vec<Expr>,
        from: &Relation,
        items: &[SelectItem],
        uses: impl Fn(&str) -> usize,
    ) {
        if keys.is_empty() || self.in_view() {
            return;
        }
        // Positions are known up to the first star.
        let outputs = items.iter().map_while(|item| match item {
            SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            SelectItem::UnnamedExpr(expr) if !expr.to_string().ends_with(".*") => Some(expr),
            _ => None,
        });
        let outputs: Vec<_> = outputs.collect();
        let named = |key: &Expr| {
            let key = super::barrier::unnested(key).to_string();
            let key = match key.parse::<usize>().ok().and_then(|number| outputs.get(number.wrapping_sub(1))) {
                Some(expr) => super::barrier::unnested(expr).to_string(),
                None => key,
            };
            self.merged_from.get(&*key).map_or(key, |side| side.to_string())
        };
        let is_bare = |sql: &str| uses(sql) > self.aggregated.get(sql).copied().unwrap_or_default();
        let merged = from.columns.iter().filter_map(|it| self.merged_from.get(&it.sql).filter(|_| is_bare(&it.sql)));
        let merged: Vec<_> = merged.collect();
        let is_used = |sql: &str| is_bare(sql) || merged.iter().any(|side| ***side == *sql);
        let grouped: Vec<_> = keys.iter().map(named).collect();
        for source in from.sources.iter().filter(|source| !source.repeats_keys) {
            let Some(table) = source.table.map(|id| self.schema.table(id)) else { continue };
            let Some(key) = table.indexes.iter().find(|index| index.primary) else { continue };
            let (ours, others): (Vec<_>, Vec<_>) =
                source.columns.iter().zip(&table.columns).partition(|(_, stored)| key.columns.contains(&stored.name));
            if !ours.iter().all(|(column, _)| grouped.iter().any(|key| **key == *column.sql)) {
                continue;
            }

            let row = format!("{}.*", source.qualifier.as_deref().unwrap_or_default());
            let has_hashed = source.columns.iter().any(|column| matches!(column.field.taint, Taint::Hashed(_)));
            if source.is_wrapped && !has_hashed && table.columns.iter().all(is_groupable) && is_used(&row) {
                keys.push(verbatim(row));
            }
            for (column, stored) in others.into_iter().filter(|(column, _)| is_used(&column.sql)) {
                let is_hashed = matches!(column.field.taint, Taint::Hashed(_));
                self.groups_by_hashed |= is_hashed;
                if is_hashed && source.is_wrapped && !self.writes {
                    self.hash_use = self.hash_use.max(HashUse::Grouped);
                }
                let can_group = match column.field.taint.mask() {
                    None => is_groupable(stored),
                    Some(_) => is_hashed && self.prepared() > HashUse::Shown,
                };
                self.findings.avoid_index_scans |= source.is_wrapped && column.field.taint == Taint::Indexed;
                keys.extend((source.is_wrapped && can_group).then(|| verbatim(&*column.sql)));
                if column.field.taint.mask().is_none() && !can_group {
                    self.groups_texts = true;
                    let plain = format!(
                        "{}.{}",
                        source.qualifier.as_deref().unwrap_or_default(),
                        Postgres.quote(&column.field.name)
                    );
                    keys.extend(source.is_wrapped.then(|| verbatim(plain)));
                }
            }
        }
    }

    /// Here the columns of the FROM come before the select list's names. Unless the key `stands_alone`, a server would
    /// take its `CUBE(…)` for a call.
    fn group_key(&mut self, key: &mut Expr, projection: &Projection, scope: &Scope, stands_alone: bool) -> Result<()> {
        let members: Vec<&mut Expr> = match key {
            Expr::GroupingSets(sets) => {
                let mut printed = Vec::new();
                for set in sets {
                    let is_nested = matches!(&set[..], [Expr::Function(function)] if is_grouping_set(function));
                    set.iter_mut().try_for_each(|member| self.group_key(member, projection, scope, is_nested))?;
                    printed.push(if is_nested { comma_separated(set) } else { format!("({})", comma_separated(set)) });
                }
                *key = verbatim(format!("GROUPING SETS ({})", printed.join(", ")));
                return Ok(());
            }
            Expr::Cube(sets) | Expr::Rollup(sets) => sets.iter_mut().flatten().collect(),
            Expr::Tuple(keys) => keys.iter_mut().collect(),
            Expr::Nested(key) => vec![key],
            Expr::Function(function) if self.is_grouping_syntax(function, stands_alone) => {
                let FunctionArguments::List(list) = &mut function.args else { return Err(Refusal::quoting(function)) };
                let members = list.args.iter_mut().map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(key)) => Ok(key),
                    other => Err(Refusal::quoting(other)),
                });
                members.collect::<Result<_>>()?
            }
            _ => {
                let is_column = matches!(key, Expr::Identifier(ident)
                    if matches!(find(self.dialect, &scope.from.columns, &self.dialect.name(ident)), Ok(Some(_))));
                let by_name = !is_column && matches!(self.dialect, Sqlite | Postgres | MySql);
                let taint = match self.selected(key, projection, by_name)? {
                    Some(taint) => taint,
                    None if is_column => self.value(key, &Scope { aliases: &[], ..*scope })?,
                    None => self.computed_key(key, projection, scope)?,
                };
                return self.use_identity(&taint, "GROUP BY", HashUse::Grouped);
            }
        };
        members.into_iter().try_for_each(|member| self.group_key(member, projection, scope, false))
    }

    fn is_grouping_syntax(&self, function: &Function, stands_alone: bool) -> bool {
        let has_namesake = || !self.schema.function_schemas(&function.name.to_string().to_lowercase()).is_empty();
        self.dialect != Sqlite
            && is_grouping_set(function)
            && ((stands_alone && self.dialect != MySql) || !has_namesake())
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

pub(super) fn is_groupable(column: &Column) -> bool {
    !UNGROUPABLE.split(' ').any(|name| name == column.stored_type().trim_end_matches("[]"))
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

/// Some grammars of the parser read `ROLLUP(a, b)` as a call.
fn is_grouping_set(function: &Function) -> bool {
    let FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, clauses, .. }) = &function.args
    else {
        return false;
    };
    let bare =
        function.over.is_none() && function.filter.is_none() && function.within_group.is_empty() && clauses.is_empty();
    let name = function.name.to_string();
    bare && function.parameters == FunctionArguments::None
        && ["rollup", "cube", "grouping sets"].iter().any(|word| word.eq_ignore_ascii_case(&name))
}
