//! The keys of a GROUP BY.

use sqlparser::ast::*;

use super::projection::Projection;
use super::scope::{Relation, Scope, find};
use super::{HashUse, Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::text::{comma_separated, verbatim};
use crate::guard::{Column, Refusal};

/// PostgreSQL's types that have no equality.
const UNGROUPABLE: &str = "json jsonpath xml point line lseg box path polygon circle";

/// PostgreSQL: the walked keys of every grouping set, and those of any.
#[derive(Default)]
pub(super) struct Keys {
    always: Vec<String>,
    ever: Vec<String>,
}

impl Keys {
    fn append(&mut self, other: Self) {
        self.always.extend(other.always);
        self.ever.extend(other.ever);
    }
}

impl Walker<'_> {
    pub(super) fn group_by(
        &mut self,
        group_by: &mut GroupByExpr,
        projection: &Projection,
        scope: &Scope,
    ) -> Result<Keys> {
        match group_by {
            GroupByExpr::Expressions(keys, modifiers)
                if modifiers
                    .iter()
                    .all(|modifier| matches!(modifier, GroupByWithModifier::Rollup | GroupByWithModifier::Cube)) =>
            {
                self.group_keys(keys, projection, scope, true)
            }
            other => Err(Refusal::quoting(other)),
        }
    }

    /// A position or an alias in a key stands for its item, which is printed anew for each.
    pub(super) fn count_positions(
        &mut self,
        items: &[SelectItem],
        group_by: &GroupByExpr,
        distinct: &Option<Distinct>,
        order_by: &[OrderByExpr],
    ) -> Result<()> {
        const FEW: usize = 8;
        let mut pending = Vec::from_iter(order_by.iter().map(|key| &key.expr));
        if let Some(Distinct::On(keys)) = distinct {
            pending.extend(keys);
        }
        if let GroupByExpr::Expressions(keys, _) = group_by {
            pending.extend(keys);
        }
        let mut keys = 0_usize;
        while let Some(key) = pending.pop() {
            match key {
                Expr::Nested(inner) => pending.push(inner),
                Expr::Tuple(members) => pending.extend(members),
                Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
                    pending.extend(sets.iter().flatten())
                }
                _ => keys += usize::from(matches!(key, Expr::Value(_) | Expr::Identifier(_))),
            }
        }
        let longest = items.iter().filter(|_| keys > FEW).map(|item| item.to_string().len()).max();
        self.count_bytes(keys.saturating_mul(longest.unwrap_or_default()))
    }

    /// PostgreSQL lets a query that groups by a table's key use its other columns, but not through a subquery.
    /// So those that it uses outside aggregates become keys too, which changes no group as long as the key is unique.
    pub(super) fn group_dependents(
        &mut self,
        keys: &mut Vec<Expr>,
        walked: &Keys,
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
        let named = |key: &String| {
            let key = match key.parse::<usize>().ok().and_then(|number| outputs.get(number.wrapping_sub(1))) {
                Some(expr) => super::barrier::unnested(expr).to_string(),
                None => key.clone(),
            };
            self.merged_from.get(&*key).map_or(key, |side| side.to_string())
        };
        let is_bare = |sql: &str| uses(sql) > self.aggregated.get(sql).copied().unwrap_or_default();
        let merged = from.columns.iter().filter_map(|it| self.merged_from.get(&it.sql).filter(|_| is_bare(&it.sql)));
        let merged: Vec<_> = merged.collect();
        let is_used = |sql: &str| is_bare(sql) || merged.iter().any(|side| ***side == *sql);
        let [grouped, in_some_set] = [&walked.always, &walked.ever].map(|keys| Vec::from_iter(keys.iter().map(named)));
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
                // As a key of every set, it would no longer be NULL in the totals.
                if in_some_set.iter().any(|key| **key == *column.sql) {
                    continue;
                }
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

    fn group_keys<'e>(
        &mut self,
        keys: impl IntoIterator<Item = &'e mut Expr>,
        projection: &Projection,
        scope: &Scope,
        stand_alone: bool,
    ) -> Result<Keys> {
        let mut all = Keys::default();
        for key in keys {
            all.append(self.group_key(key, projection, scope, stand_alone)?);
        }
        Ok(all)
    }

    /// Here the columns of the FROM come before the select list's names. Unless the key `stands_alone`, a server would
    /// take its `CUBE(…)` for a call.
    fn group_key(
        &mut self,
        key: &mut Expr,
        projection: &Projection,
        scope: &Scope,
        stands_alone: bool,
    ) -> Result<Keys> {
        let is_list = matches!(key, Expr::Tuple(_) | Expr::Nested(_));
        let members: Vec<&mut Expr> = match key {
            Expr::GroupingSets(sets) => {
                let (mut printed, mut always, mut ever) = (Vec::new(), None::<Vec<String>>, Vec::new());
                for set in sets {
                    let is_nested = matches!(&set[..], [Expr::Function(function)] if is_grouping_set(function));
                    let keys = self.group_keys(&mut *set, projection, scope, is_nested)?;
                    let shared = always.get_or_insert_with(|| keys.always.clone());
                    self.count_lookups(shared.len() * keys.always.len())?;
                    shared.retain(|key| keys.always.contains(key));
                    ever.extend(keys.ever);
                    printed.push(if is_nested { comma_separated(set) } else { format!("({})", comma_separated(set)) });
                }
                *key = verbatim(format!("GROUPING SETS ({})", printed.join(", ")));
                return Ok(Keys { always: always.unwrap_or_default(), ever });
            }
            Expr::Cube(sets) | Expr::Rollup(sets) => sets.iter_mut().flatten().collect(),
            Expr::Tuple(keys) => keys.iter_mut().collect(),
            Expr::Nested(key) => vec![key],
            Expr::Function(function) if self.is_grouping_syntax(function, stands_alone) => {
                if self.dialect == MySql || !stands_alone {
                    self.open_calls.insert(function.name.to_string().to_lowercase());
                }
                let FunctionArguments::List(list) = &mut function.args else { return Err(Refusal::quoting(function)) };
                let members = list.args.iter_mut().map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(key)) => Ok(key),
                    other => Err(Refusal::quoting(other)),
                });
                members.collect::<Result<_>>()?
            }
            _ => {
                let name = if let Expr::Identifier(ident) = key { self.dialect.name(ident) } else { String::new() };
                let column = find(self.dialect, &scope.from.columns, &name).ok().flatten();
                column.map_or(Ok(()), |column| self.require_one_side(column, scope.from, &projection.outputs))?;
                let by_name = column.is_none() && matches!(self.dialect, Sqlite | Postgres | MySql);
                let taint = match self.selected(key, projection, by_name)? {
                    // A function may have a column of that name.
                    Some(taint)
                        if !name.is_empty()
                            && scope.from.open_source().is_some()
                            && taint.mask().is_none()
                            && key.to_string().parse::<usize>().is_ok() =>
                    {
                        *key = verbatim(&*self.loose(&name).sql);
                        taint
                    }
                    Some(taint) => taint,
                    None if column.is_some() => self.value(key, &Scope { aliases: &[], ..*scope })?,
                    None => self.computed_key(key, projection, scope)?,
                };
                self.use_identity(&taint, "GROUP BY", HashUse::Grouped)?;
                let text =
                    Vec::from_iter((self.dialect == Postgres).then(|| super::barrier::unnested(key).to_string()));
                return Ok(Keys { always: text.clone(), ever: text });
            }
        };
        let keys = self.group_keys(members, projection, scope, false)?;
        Ok(if is_list { keys } else { Keys { always: Vec::new(), ..keys } })
    }

    fn is_grouping_syntax(&self, function: &Function, stands_alone: bool) -> bool {
        let has_namesake = || !self.schema.function_schemas(&function.name.to_string().to_lowercase()).is_empty();
        self.dialect != Sqlite
            && is_grouping_set(function)
            && ((stands_alone && self.dialect != MySql) || !has_namesake())
    }
}

pub(super) fn is_groupable(column: &Column) -> bool {
    !UNGROUPABLE.split(' ').any(|name| name == column.stored_type().trim_end_matches("[]"))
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
