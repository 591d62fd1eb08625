//! The FROM clause. USING and NATURAL become ON, so that the guard alone decides which columns meet. Only on
//! PostgreSQL, which gives a merged column the type of both sides, do clear columns keep their USING.

use sqlparser::ast::*;

use super::column::no_such_column;
use super::scope::{Bound, Outer, Relation, Scope, Shape, Source, find, parts};
use super::table::Role;
use super::{Result, Taint, Walker, descend};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::Refusal;
use crate::guard::refusal::forbid;
use crate::guard::text::verbatim;

/// Which side gives a merged column its value.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Left,
    Right,
    Either,
}

impl Relation {
    fn put_first(&mut self, first: &[usize], then: Vec<Bound>) {
        let mut rest: Vec<_> = std::mem::take(&mut self.columns).into_iter().map(Some).collect();
        self.columns = first.iter().filter_map(|&at| rest.get_mut(at)?.take()).collect();
        self.columns.extend(then.into_iter().chain(rest.into_iter().flatten()));
    }

    /// SQLite does so for a bracketed join that it reads as a subquery. With more tables its rule is intricate.
    fn put_merged_first(&mut self) {
        let merged = std::mem::take(&mut self.last_merged);
        if self.sources.len() == 2 {
            self.put_first(&merged, Vec::new());
        } else {
            self.is_shuffled = true;
        }
    }
}

impl Walker<'_> {
    pub(super) fn from(&mut self, tables: &mut [TableWithJoins], outer: Outer, role: Role) -> Result<Relation> {
        let mut all = Relation::default();
        let mut conditions = Vec::new();
        for table in tables {
            // In SQLite a comma binds as tightly as JOIN, and an ON sees all the tables.
            if self.dialect == Sqlite {
                all = self.joined(table, all, outer, outer, role, &mut conditions)?;
            } else {
                let joined = self.joined(
                    table,
                    Relation::default(),
                    Some(&Scope::new(&all, outer)),
                    outer,
                    role,
                    &mut conditions,
                )?;
                all.append(joined);
            }
        }
        conditions.into_iter().try_for_each(|on| self.condition(on, &Scope::new(&all, outer), "a join"))?;
        self.findings.combines_rows |= all.sources.len() > 1;
        self.findings.drops_rows |= all.sources.len() > 1;
        self.joins |= all.sources.len() > 1 || all.sources.iter().any(|source| source.qualifier.is_none());
        Ok(all)
    }

    /// `beside` adds the earlier items of the FROM to `outer`, for the sources that are lateral.
    /// `postponed` gets the conditions that the caller has to walk.
    fn joined<'t>(
        &mut self,
        table: &'t mut TableWithJoins,
        mut left: Relation,
        beside: Outer,
        outer: Outer,
        role: Role,
        postponed: &mut Vec<&'t mut Expr>,
    ) -> Result<Relation> {
        let TableWithJoins { relation, joins } = table;
        let before_all = self.findings.merged_semijoins;
        let first = self.factor(relation, &Scope::new(&left, beside), left.sources.is_empty(), outer, role)?;
        left.append(first);
        for Join { relation, global, join_operator } in joins {
            use JoinOperator::*;
            if let (true, Sqlite, Join(on)) = (*global, self.dialect, &mut *join_operator) {
                (*global, *join_operator) = (false, CrossJoin(std::mem::replace(on, JoinConstraint::None)));
            }
            forbid([(*global, "GLOBAL")])?;
            let applies =
                matches!(join_operator, CrossApply | OuterApply) && matches!(self.dialect, SqlServer | Oracle);
            let (lateral, before_right) = (Scope::new(&left, beside), self.findings.merged_semijoins);
            let right = self.factor(relation, &lateral, false, if applies { Some(&lateral) } else { outer }, role)?;
            let is_left = matches!(join_operator, Left(_) | LeftOuter(_));
            let (constraint, kept) = match join_operator {
                Join(on) | Inner(on) | Left(on) | LeftOuter(on) | CrossJoin(on) => (on, Kept::Left),
                StraightJoin(on) if self.dialect == MySql => (on, Kept::Left),
                Right(on) | RightOuter(on) => (on, Kept::Right),
                FullOuter(on) if self.dialect != MySql => (on, Kept::Either),
                _ if applies => {
                    left.append(right);
                    continue;
                }
                _ => return Err(Refusal::unsupported("this kind of join")),
            };
            let optional_from =
                if is_left { Some(before_right) } else { Some(before_all).filter(|_| kept == Kept::Right) };
            optional_from.into_iter().for_each(|semijoins| self.note_outer_join(semijoins));
            let names: Vec<String> = match constraint {
                JoinConstraint::None => {
                    left.append(right);
                    continue;
                }
                JoinConstraint::On(condition) => {
                    left.append(right);
                    match self.dialect {
                        Sqlite => postponed.push(condition),
                        _ => self.condition(condition, &Scope::new(&left, outer), "a join")?,
                    }
                    optional_from.into_iter().for_each(|semijoins| self.note_outer_join(semijoins));
                    continue;
                }
                JoinConstraint::Using(names) => {
                    let name = |name: &ObjectName| match &parts(name)?[..] {
                        [ident] => Ok(self.dialect.name(ident)),
                        _ => Err(Refusal::quoting(name)),
                    };
                    names.iter().map(name).collect::<Result<_>>()?
                }
                JoinConstraint::Natural => {
                    self.needs_pin = true;
                    self.common_names(&left, &right)?
                }
                JoinConstraint::UsingAlias(..) => return Err(Refusal::unsupported("an alias for USING")),
            };
            for name in names.iter().filter(|_| self.dialect == MySql && (is_left || kept == Kept::Right)) {
                let dropped = if is_left { &right } else { &left };
                let columns = dropped.sources.iter().flat_map(|source| &source.columns);
                let sides =
                    columns.filter(|it| MySql.same_name(&it.field.name, name)).map(|it| (name.clone(), it.sql.clone()));
                let sides = Vec::from_iter(sides);
                left.other_sides.extend(sides);
            }
            *constraint = self.merge(&mut left, right, names, kept)?;
        }
        Ok(left)
    }

    pub(super) fn factor(
        &mut self,
        factor: &mut TableFactor,
        lateral: &Scope,
        is_first: bool,
        outer: Outer,
        role: Role,
    ) -> Result<Relation> {
        descend(|| match factor {
            TableFactor::Table { args: None, .. } => self.table(factor, role).map(Relation::from),
            TableFactor::Derived { lateral: is_lateral, subquery, alias, sample: None }
                if !(*is_lateral && self.dialect == Sqlite) =>
            {
                let shape = self.subquery(subquery, if *is_lateral { Some(lateral) } else { outer })?;
                Ok(Source { is_query: true, ..self.aliased(shape, alias, "")? }.into())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut conditions = Vec::new();
                let mut inner =
                    self.joined(table_with_joins, Relation::default(), Some(lateral), outer, role, &mut conditions)?;
                conditions.into_iter().try_for_each(|on| self.condition(on, &Scope::new(&inner, outer), "a join"))?;
                (self.findings.combines_rows, self.findings.drops_rows) = (true, true);
                if self.dialect == Sqlite && inner.merged && (alias.is_some() || !is_first) {
                    inner.put_merged_first();
                }
                let Some(mut alias) = alias.take() else { return Ok(inner) };
                forbid([(inner.is_shuffled, "an alias for a bracketed join of three tables with USING")])?;
                let has_target = inner.sources.iter().any(|source| source.unfenced);
                forbid([(has_target, "an alias for a join that holds a view which may be written")])?;
                if inner.open_source().is_some() {
                    return Err(Refusal::UnknownColumns("a function in a join with an alias".into()));
                }
                // The alias is dropped, and its columns stay those of the sources inside.
                let mut columns: Vec<_> = inner.columns.into_iter().filter(|column| !column.hidden).collect();
                let mut shape =
                    Shape { fields: columns.iter().map(|column| column.field.clone()).collect(), open: false };
                self.rename(&mut shape, &mut alias)?;
                columns.iter_mut().zip(shape.fields).for_each(|(column, field)| column.field = field);
                Ok(Source { name: self.dialect.name(&alias.name), columns, ..Source::default() }.into())
            }
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } if matches!(self.dialect, SqlServer | Oracle) => {
                Err(Refusal::unsupported("PIVOT or UNPIVOT (aggregates of CASE, or UNION ALL, do the same)"))
            }
            _ => {
                self.findings.may_fail = true;
                let first = self.operands.len();
                let mut source = self.table_function(factor, lateral)?;
                if !source.open {
                    let inputs = self.generated_inputs(first);
                    source.columns.iter_mut().for_each(|column| column.field.inputs = inputs.clone());
                }
                self.note_arguments(first);
                Ok(source.into())
            }
        })
    }

    fn common_names(&mut self, left: &Relation, right: &Relation) -> Result<Vec<String>> {
        if let Some(source) = left.open_source().or(right.open_source()) {
            return Err(Refusal::UnknownColumns(format!("`{}`", source.name)));
        }
        self.count_lookups(left.columns.len() * (left.columns.len() + right.columns.len()))?;
        let shown = |relation: &'_ Relation, name: &str| {
            relation
                .columns
                .iter()
                .position(|column| !column.hidden && self.dialect.same_name(&column.field.name, name))
        };
        // Only SQLite takes them in the order of the right side.
        let (left, right) = if self.dialect == Sqlite { (right, left) } else { (left, right) };
        let first_of_its_name =
            left.columns.iter().enumerate().filter(|(at, column)| shown(left, &column.field.name) == Some(*at));
        Ok(first_of_its_name
            .map(|(_, column)| column.field.name.to_string())
            .filter(|name| shown(right, name).is_some())
            .collect())
    }

    /// Joins `right` to `left` on the named columns, and returns the condition.
    fn merge(
        &mut self,
        left: &mut Relation,
        mut right: Relation,
        names: Vec<String>,
        kept: Kept,
    ) -> Result<JoinConstraint> {
        let mut conditions = Vec::new();
        let mut merged = Vec::new();
        self.count_lookups(names.len() * (left.columns.len() + right.columns.len()))?;
        let alias = self.can_keep_using(left, &right, &names).then(|| self.unique_name("merged"));
        self.spells_out_joins |= alias.is_none();
        self.findings.mixes_columns |= kept != Kept::Left;
        let mut seen = Vec::new();
        let places = names.iter().map(|name| self.join_column(&right, name)).collect::<Result<Vec<_>>>()?;

        for name in &names {
            let (ours, theirs) = (self.join_column(left, name)?, self.join_column(&right, name)?);
            let other = right.columns.remove(theirs);
            let column = &mut left.columns[ours];
            self.note_use(column);
            self.note_use(&other);
            [&column.field, &other.field].into_iter().for_each(|field| self.note_virtual(field, true));
            let compared =
                self.derived(|walker| walker.use_equality(&column.field.taint, &other.field.taint).map(drop))?;
            if kept != Kept::Left {
                self.note_mixed(&column.field.taint, &other.field.taint);
            }
            let kinds = (self.kind(&column.field), self.kind(&other.field));
            self.findings.may_fail |= !self.can_join(kinds.0, kinds.1);
            self.findings.condition_may_warn |= !self.can_join(kinds.0, kinds.1);
            let hides_equality = !self.note_equal(&column.field, &other.field);
            seen.push(!hides_equality);
            column.field.origin = column.field.origin.filter(|_| kinds.0 == kinds.1);
            column.field.inputs = self.merged_inputs(&column.field, &other.field);
            self.count_bytes(column.sql.len() + other.sql.len())?;
            let equality = match self.digests.get(&*column.sql).zip(self.digests.get(&*other.sql)) {
                Some((ours, theirs)) => format!("{ours} = {theirs}"),
                None => format!("{} = {}", column.sql, other.sql),
            };
            conditions.push(if hides_equality { super::dives::opaque(&equality) } else { equality });
            match (&alias, kept) {
                (Some(alias), _) => {
                    let side = if kept == Kept::Right { &other.sql } else { &column.sql };
                    let side = self.merged_from.get(side).unwrap_or(side).clone();
                    column.sql = format!("{}.{}", self.dialect.quote(alias), self.dialect.quote(name)).into();
                    self.merged_from.extend((kept != Kept::Either).then(|| (column.sql.clone(), side)));
                }
                (_, Kept::Left) => {}
                (_, Kept::Right) => column.sql = other.sql,
                (_, Kept::Either) => column.sql = format!("COALESCE({}, {})", column.sql, other.sql).into(),
            }
            if compared != Taint::Clear || column.field.taint == Taint::Null {
                column.field.taint = compared;
            }
            // An invisible column shows once it is merged.
            column.hidden &= self.dialect != MySql || self.schema.catalog.is_mariadb;
            merged.push(ours);
        }
        self.require_indexed_join(&seen)?;
        left.merged |= !merged.is_empty();
        left.last_merged = merged.clone();
        // SQLite leaves a merged column where it was. The others put it first, and MySQL turns a RIGHT JOIN round.
        if self.dialect != Sqlite {
            if (self.dialect, kept) == (MySql, Kept::Right) {
                let mut by_place = Vec::from_iter(places.into_iter().zip(merged));
                by_place.sort_unstable();
                merged = by_place.into_iter().map(|(_, at)| at).collect();
            } else if self.dialect == MySql {
                merged.sort_unstable();
            }
            let between = if (self.dialect, kept) == (MySql, Kept::Right) {
                std::mem::take(&mut right.columns)
            } else {
                Vec::new()
            };
            left.put_first(&merged, between);
        }
        left.append(right);
        let ident = |name: &String| self.dialect.ident(name);
        Ok(match alias {
            Some(alias) => {
                JoinConstraint::UsingAlias(names.iter().map(|name| ident(name).into()).collect(), ident(&alias))
            }
            None if conditions.is_empty() => JoinConstraint::On(verbatim("1 = 1")),
            None => JoinConstraint::On(verbatim(conditions.join(" AND "))),
        })
    }

    /// Each column must be clear, and have this name on the server too. A second of that name makes the server fail.
    fn can_keep_using(&self, left: &Relation, right: &Relation, names: &[String]) -> bool {
        let has_plainly = |side: &Relation, name: &str| {
            matches!(find(Postgres, &side.columns, name), Ok(Some(column))
                if column.field.taint.mask().is_none() && column.sql.ends_with(&format!(".{}", Postgres.quote(name))))
        };
        self.schema.catalog.names_merged_columns
            && !(self.guard.is_cockroach || self.spells_out_joins || names.is_empty())
            && names.iter().all(|name| has_plainly(left, name) && has_plainly(right, name))
    }

    fn join_column(&self, side: &Relation, name: &str) -> Result<usize> {
        // SQLite takes the leftmost of several.
        if self.dialect != Sqlite {
            find(self.dialect, &side.columns, name)?;
        }
        let position = side.columns.iter().position(|column| self.dialect.same_name(&column.field.name, name));
        position.ok_or_else(|| match side.open_source() {
            Some(source) => Refusal::UnknownColumns(format!("`{}`", source.name)),
            None => no_such_column(name.into(), &side.columns),
        })
    }
}
