//! UPDATE, DELETE and MERGE, and what all writes share: assignments and RETURNING.

use sqlparser::ast::*;

use super::column::no_such_column;
use super::hidden_keys::{Given, is_null};
use super::query::Position;
use super::scope::{Relation, Scope, Shape, Source, parts};
use super::table::Role;
use super::{Result, Subject, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::{excerpt, forbid};
use crate::guard::{Operation, Refusal};

impl Walker<'_> {
    /// Returns the shape of the rows that the write returns.
    pub(super) fn write(&mut self, statement: &mut Statement, position: Position) -> Result<Shape> {
        let operation = match statement {
            Statement::Insert(_) => Some(Operation::Insert),
            Statement::Update(_) => Some(Operation::Update),
            Statement::Delete(_) => Some(Operation::Delete),
            Statement::Merge(_) => None,
            Statement::ExplainTable { .. } => {
                return Err(Refusal::unsupported("DESCRIBE (the inspect tool shows tables)"));
            }
            other => return Err(Refusal::Statement(format!("`{}`", excerpt(&other.to_string(), 30)))),
        };
        operation.map_or(Ok(()), |operation| self.require(operation))?;
        forbid([(self.explains, "EXPLAIN of a write")])?;
        forbid([(position != Position::Top && self.dialect != Postgres, "a write inside another statement")])?;
        if !matches!(self.subject, Subject::Statement { request, .. } if request.write) {
            return Err(Refusal::WriteInRead);
        }
        self.writes = true;
        self.ordered_sources.clear();
        // The sources of earlier CTEs are out of reach, so the target can have its table's name back.
        self.qualifiers.clone_from(&self.cte_names);
        match statement {
            Statement::Insert(insert) => self.insert(insert, position),
            Statement::Update(update) => self.update(update, position),
            Statement::Delete(delete) => self.delete(delete, position),
            Statement::Merge(merge) => self.merge_statement(merge, position),
            other => Err(Refusal::quoting(other)),
        }
    }

    fn update(&mut self, update: &mut Update, position: Position) -> Result<Shape> {
        let Update {
            update_token: _,
            optimizer_hints: _,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        forbid([(on_cluster.is_some() || settings.is_some(), "another engine's clause")])?;

        let (targets, all) = match from {
            None => {
                let targets = self.with_assigned(table, assignments)?;
                (targets.clone(), targets)
            }
            Some(UpdateTableFromKind::AfterSet(others)) => self.target_among(std::slice::from_mut(table), others)?,
            Some(UpdateTableFromKind::BeforeSet(_)) => return Err(Refusal::unsupported("FROM before SET")),
        };
        let scope = Scope::new(&all, None);
        self.require_no_failure(&all)?;
        self.conflict_policy(or, &targets)?;
        self.assignments(assignments, &targets, &scope)?;
        self.choose_rows(Operation::Update, selection, order_by, limit, &scope)?;
        self.returning(returning, output, &targets, &scope, position)
    }

    fn delete(&mut self, delete: &mut Delete, position: Position) -> Result<Shape> {
        let Delete {
            delete_token: _,
            optimizer_hints: _,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        forbid([(on_cluster.is_some() || settings.is_some(), "another engine's clause")])?;
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
        let (targets, all) = match using {
            Some(others) => {
                forbid([(!tables.is_empty(), "USING after a list of tables")])?;
                self.target_among(from, others)?
            }
            None if tables.is_empty() => {
                let targets =
                    self.from(from, None, if self.dialect == MySql { Role::BareTarget } else { Role::Target })?;
                forbid([(targets.sources.len() != 1, "DELETE from a join without saying from which table")])?;
                self.target_table(&targets.sources[0])?;
                // With RETURNING it has to name one row anyway.
                order_by.extend(self.safe_order(&targets).into_iter().filter(|_| returning.is_none()));
                (targets.clone(), targets)
            }
            None => {
                let all = self.with_targets(from, tables)?;
                let mut targets = Relation::default();
                for name in tables {
                    targets.append(self.listed_target(name, &all)?.into());
                }
                (targets, all)
            }
        };
        let scope = Scope::new(&all, None);
        self.require_no_failure(&all)?;
        self.require_delete(&targets)?;
        self.choose_rows(Operation::Delete, selection, order_by, limit, &scope)?;
        self.require_safe_order(&targets, order_by, &all)?;
        self.returning(returning, output, &targets, &scope, position)
    }

    fn choose_rows(
        &mut self,
        operation: Operation,
        selection: &mut Option<Expr>,
        order_by: &mut [OrderByExpr],
        limit: &mut Option<Expr>,
        scope: &Scope,
    ) -> Result<()> {
        let filter = selection.as_mut().ok_or(Refusal::EveryRow(operation))?;
        let is_sealed = self.seals_target(scope.from, order_by.is_empty() && limit.is_none())?;
        self.write_condition(filter, scope, is_sealed)?;
        if self.findings.ordered_by.is_some() && self.picks_one_row(filter, scope.from) {
            self.findings.ordered_by = None;
        }
        self.sorts_target |= !order_by.is_empty();
        self.sort_keys(order_by, scope)?;
        self.require_stored_keys(order_by, scope)?;
        self.all_clear(limit.as_mut(), scope, "LIMIT")?;
        if scope.from.sources.len() > 1 {
            self.require(Operation::Select)?;
        }
        if limit.is_some() && !self.sorts_by_key(order_by, scope.from) {
            self.require_unordered("LIMIT")
        } else {
            Ok(())
        }
    }

    pub(super) fn assignments(
        &mut self,
        assignments: &mut [Assignment],
        targets: &Relation,
        scope: &Scope,
    ) -> Result<()> {
        for Assignment { target, value } in assignments {
            let names = match target {
                AssignmentTarget::ColumnName(name) => std::slice::from_mut(name),
                AssignmentTarget::Tuple(names) => names,
            };
            let (mut stored, mut columns) = (Vec::new(), Vec::new());
            for name in names {
                let (source, at) = self.written_column(name, targets, Operation::Update)?;
                self.note_update(&source, at, value)?;
                let written = targets.sources.iter().find(|target| target.qualifier == source.qualifier);
                stored.push(written.and_then(|target| target.columns[at].field.origin));
                columns.extend(written.map(|target| (target, at)));
            }
            let passes_on = matches!(value, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_));
            let is_null = is_null(value);
            self.written_value(value, scope)?;
            let anchor = columns.first().map_or_else(String::new, |(target, at)| {
                let name = self.dialect.quote(&target.columns[*at].field.name);
                format!("{}.{name}", target.qualifier.as_deref().unwrap_or_default())
            });
            let read_from = self.last_origin.filter(|_| passes_on && columns.len() == 1);
            for (target, at) in columns.into_iter().filter(|_| !is_null) {
                self.check_references(target, &[(at, read_from.map_or(Given::Other, Given::Read))])?;
            }
            self.limit_written(&stored, &anchor, value)?;
        }
        Ok(())
    }

    /// Resolves a column that is written, and returns its table and its position there.
    pub(super) fn written_column(
        &mut self,
        name: &mut ObjectName,
        targets: &Relation,
        operation: Operation,
    ) -> Result<(Source, usize)> {
        let (idents, scope) = (parts(name)?, Scope::new(targets, None));
        let Some((column, qualifier)) = idents.split_last() else { return Err(Refusal::quoting(name)) };
        let column = self.dialect.name(column);
        let sources = match qualifier {
            [] => &targets.sources[..],
            // There it is a field of a column.
            _ if self.dialect == Postgres => return Err(Refusal::unsupported("a dot in the name of a written column")),
            _ => std::slice::from_ref(self.named_source(qualifier, &scope)?),
        };
        if let [source] = sources {
            self.target_table(source)?;
        }
        let mut found = sources.iter().filter_map(|source| {
            let columns = &self.schema.table(source.table?).columns;
            Some((source, columns.iter().position(|stored| self.dialect.same_name(&stored.name, &column))?))
        });
        let (source, at) = match (found.next(), found.next()) {
            (Some(found), None) => found,
            (Some(_), Some(_)) => return Err(Refusal::Ambiguous(column)),
            (None, _) => return Err(no_such_column(column, &targets.columns)),
        };
        self.check_written(source, at, operation)?;
        let column = self.dialect.quote(&source.columns[at].field.name);
        *name = Ident::new(match &source.qualifier {
            Some(qualifier) if self.dialect == MySql && operation == Operation::Update => {
                format!("{qualifier}.{column}")
            }
            _ => column,
        })
        .into();
        Ok((Source { qualifier: source.qualifier.clone(), table: source.table, ..Source::default() }, at))
    }

    pub(super) fn returning(
        &mut self,
        returning: &mut Option<Vec<SelectItem>>,
        output: &mut Option<OutputClause>,
        targets: &Relation,
        scope: &Scope,
        position: Position,
    ) -> Result<Shape> {
        let mut images = Relation::default();
        let (items, from) = match (returning, output) {
            (None, None) => return Ok(Shape::default()),
            (Some(items), None) | (None, Some(OutputClause::Returning { select_items: items, .. })) => {
                (items, if self.dialect == Postgres { scope.from } else { targets })
            }
            (None, Some(OutputClause::Output { select_items, into_table: None, .. })) if self.dialect == SqlServer => {
                for (name, target) in
                    ["inserted", "deleted"].into_iter().zip(std::iter::repeat(&targets.sources).flatten())
                {
                    images.sources.push(self.image(target, name, name, &[]));
                }
                (select_items, &images)
            }
            _ => return Err(Refusal::unsupported("this form of OUTPUT")),
        };
        self.require(Operation::Select)?;
        self.require_unordered("RETURNING")?;
        if position == Position::Top
            && self.ctes.is_empty()
            && scope.from.sources.len() == 1
            && self.fetches_hashed.is_none()
        {
            // Nothing that was computed so far can be returned, unless it is stored.
            self.bulk = Default::default();
        }
        let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
        if self.dialect == Sqlite && !self.schema.has_masks() {
            // SQLite takes no `t.*` here, which is how a star is otherwise printed.
            let mut shape = Shape { open: items.iter().any(is_star), ..Shape::default() };
            for item in items.iter_mut().filter(|item| !is_star(item)) {
                let mut one = vec![std::mem::replace(item, SelectItem::Wildcard(Default::default()))];
                shape.fields.extend(Shape::from(self.project(&mut one, &Scope::new(from, None), position)?).fields);
                *item = one.pop().ok_or_else(|| Refusal::unsupported("this RETURNING"))?;
            }
            return Ok(shape);
        }
        let mut versions = Relation::default();
        for target in targets.sources.iter().filter(|_| self.dialect == Postgres) {
            // From version 18 on.
            versions
                .sources
                .extend(["old", "new"].map(|name| Source { table: None, ..self.image(target, name, name, &[]) }));
        }
        Ok(self.project(items, &Scope::new(from, Some(&Scope::new(&versions, None))), position)?.into())
    }

    fn merge_statement(&mut self, merge: &mut Merge, position: Position) -> Result<Shape> {
        let Merge { merge_token: _, optimizer_hints: _, into: _, table, source, on, clauses, output } = merge;
        let target = self.table(table, Role::Target)?;
        self.target_table(&target)?;
        let targets = Relation::from(target);
        let sources = self.factor(source, &Scope::new(&Relation::default(), None), false, None, Role::Read)?;
        // `RETURNING *` has the source's columns first.
        let mut all = sources.clone();
        all.append(targets.clone());
        // An UPDATE or a DELETE may test the target's rows, and an INSERT may not.
        if !clauses.iter().any(|it| matches!(it.action, MergeAction::Update(_) | MergeAction::Delete { .. })) {
            self.require(Operation::Select)?;
        }
        self.condition(on, &Scope::new(&all, None), "a join")?;
        self.require_no_failure(&all)?;
        for MergeClause { when_token: _, clause_kind, predicate, action } in clauses {
            let from = match clause_kind {
                MergeClauseKind::Matched => &all,
                MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => &sources,
                MergeClauseKind::NotMatchedBySource => &targets,
            };
            let scope = Scope::new(from, None);
            self.all_clear(predicate.as_mut(), &scope, "WHEN")?;
            match action {
                MergeAction::DoNothing { .. } => {}
                MergeAction::Delete { .. } => self.require_delete(&targets)?,
                MergeAction::Insert(MergeInsertExpr {
                    columns,
                    kind: MergeInsertKind::Values(values),
                    insert_predicate,
                    insert_token: _,
                    kind_token: _,
                }) => {
                    self.require(Operation::Insert)?;
                    let places = self.inserted_columns(columns, &targets)?;
                    self.check_new_row(&targets.sources[0])?;
                    let shape = self.values(values, Some(&scope))?;
                    self.check_inserted(&targets.sources[0], &places, &shape, Some(values))?;
                    self.all_clear(insert_predicate.as_mut(), &scope, "WHERE")?;
                }
                MergeAction::Update(MergeUpdateExpr {
                    kind: MergeUpdateKind::Set(assignments),
                    update_predicate,
                    delete_predicate,
                    update_token: _,
                }) => {
                    self.require(Operation::Update)?;
                    delete_predicate.iter().try_for_each(|_| self.require_delete(&targets))?;
                    self.assignments(assignments, &targets, &scope)?;
                    self.all_clear(update_predicate.iter_mut().chain(delete_predicate), &scope, "WHERE")?;
                }
                other => return Err(Refusal::quoting(other)),
            }
        }
        if matches!(self.dialect, SqlServer | Oracle) {
            // They may move a clause's condition or value ahead of the join.
            self.require_no_failure(&all)?;
        }
        self.returning(&mut None, output, &targets, &Scope::new(&all, None), position)
    }
}
