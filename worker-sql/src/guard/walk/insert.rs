//! INSERT and REPLACE, with their ways of meeting an existing row.

use std::collections::BTreeSet;

use sqlparser::ast::*;

use super::hidden_keys::{Given, is_null};
use super::query::Position;
use super::scope::{Bound, Field, Relation, Scope, Shape, Source, find, parts};
use super::table::rowid_position;
use super::table::{Request, Role};
use super::{Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::schema::Effect;
use crate::guard::schema::Protection;
use crate::guard::text::idioms::take_rider;
use crate::guard::text::writes::CONFLICT_KEYS;
use crate::guard::{Operation, Refusal};

/// The name of the source that MySQL's `VALUES(column)` reads. No caller can spell it.
const PROPOSED: &str = "\0";

impl Walker<'_> {
    pub(super) fn insert(&mut self, insert: &mut Insert, position: Position) -> Result<Shape> {
        let Insert {
            insert_token: _,
            optimizer_hints: _,
            or,
            ignore: _,
            into: _,
            table: TableObject::TableName(name),
            table_alias,
            columns,
            by_name: false,
            overwrite: false,
            source,
            assignments,
            partitioned: None,
            after_columns,
            overriding: _,
            has_table_keyword: false,
            on,
            returning,
            output,
            replace_into,
            priority: _,
            insert_alias,
            settings: None,
            format_clause: None,
            multi_table_insert_type: None,
            multi_table_into_clauses,
            multi_table_when_clauses,
            multi_table_else_clause: None,
        } = insert
        else {
            return Err(Refusal::unsupported("this form of INSERT"));
        };
        let plain =
            after_columns.is_empty() && multi_table_into_clauses.is_empty() && multi_table_when_clauses.is_empty();
        forbid([(!plain, "this form of INSERT")])?;

        let request = Request::aliased(table_alias.take().map(|alias| alias.alias));
        let ordered_by = self.findings.ordered_by.take();
        let id = self.use_table(&parts(name)?)?;
        let (target, sql) = self.stored_table(id, request, Role::BareTarget)?;
        // New rows come in the order of their source, not of the table.
        self.findings.ordered_by = ordered_by;
        *name = Ident::new(sql).into();
        let targets = Relation::from(target.clone());
        if *replace_into {
            // MySQL counts one row less if the new row equals the old one.
            let protection = target.table.and_then(|id| self.schema.protection(id));
            if let (MySql, Some(column)) = (self.dialect, protection.and_then(Protection::any_masked)) {
                return Err(Refusal::Revealing { what: "REPLACE", column: column.to_string() });
            }
            self.require_delete(&targets)?;
            self.require_all_rows(&targets)?;
        } else {
            self.conflict_policy(or, &targets)?;
        }

        let (mut written, mut read) = (Vec::new(), Relation::default());
        self.upserts = matches!((self.dialect, &on), (MySql, Some(OnInsert::DuplicateKeyUpdate(_))));
        if let Some(source) = source {
            written = self.inserted_columns(columns, &targets)?;
            let shape = self.subquery(source, None)?;
            if source.body.as_select().is_some() {
                // ON DUPLICATE KEY UPDATE can use the tables of the SELECT.
                read = self.last_from.take().unwrap_or_default();
            }
            for field in &shape.fields {
                self.use_clear(&field.taint, "a value that is written")?;
            }
            let values = if let SetExpr::Values(values) = &*source.body { Some(values) } else { None };
            self.check_inserted(&target, &written, &shape, values)?;
        }
        let mut row = Vec::new();
        for Assignment { target, value } in assignments {
            let AssignmentTarget::ColumnName(name) = target else { return Err(Refusal::quoting(target)) };
            let (_, at) = self.written_column(name, &targets, Operation::Insert)?;
            row.push((at, if is_null(value) { Given::Null } else { Given::Other }));
            written.push(at);
            self.clear(value, &Scope::new(&targets, None), "a value that is written")?;
        }
        self.check_references(&target, &row)?;
        self.check_new_row(&target)?;

        let mut both = targets.clone();
        match insert_alias {
            None => {}
            Some(InsertAliases { row_alias, col_aliases })
                if self.dialect == MySql && col_aliases.iter().all(Vec::is_empty) =>
            {
                let [name] = &parts(row_alias)?[..] else { return Err(Refusal::quoting(row_alias)) };
                let unique = self.unique_name("proposed");
                both.sources.push(self.image(&target, &self.dialect.name(name), &unique, &written));
                *row_alias = Ident::new(unique).into();
            }
            Some(_) => return Err(Refusal::unsupported("a column list after the alias of the new row")),
        }
        let proposed = match self.dialect {
            MySql => self.image(&target, PROPOSED, "", &written),
            _ => self.image(&target, "excluded", "excluded", &written),
        };
        both.sources.push(proposed);
        if let Some(on) = on {
            self.upsert(on, &targets, &Scope::new(&both, Some(&Scope::new(&read, None))))?;
        }
        self.returning(returning, output, &targets, &Scope::new(&targets, None), position)
    }

    /// Returns the positions of the columns that a row has values for: the listed ones, or else all.
    pub(super) fn inserted_columns(&mut self, columns: &mut [ObjectName], targets: &Relation) -> Result<Vec<usize>> {
        if !columns.is_empty() {
            let written: Vec<_> =
                columns.iter_mut().map(|name| self.inserted_column(name, targets)).collect::<Result<_>>()?;
            // SQLite takes the first value for some columns, and the last for others.
            forbid([(BTreeSet::from_iter(&written).len() < written.len(), "a column that is listed twice")])?;
            return Ok(written);
        }
        let mut written = Vec::new();
        for source in &targets.sources {
            let stored = source.table.map_or(&[][..], |id| &self.schema.table(id).columns);
            for at in (0..stored.len()).filter(|&at| !stored[at].hidden) {
                match stored[at].generated {
                    None => self.check_written(source, at, Operation::Insert)?,
                    Some(_) if matches!(self.dialect, Sqlite | SqlServer) => continue,
                    Some(_) => {}
                }
                written.push(at);
            }
        }
        Ok(written)
    }

    fn inserted_column(&mut self, name: &mut ObjectName, targets: &Relation) -> Result<usize> {
        if let (Sqlite, [ident], [source]) = (self.dialect, &parts(name)?[..], &targets.sources[..]) {
            let id = self.target_table(source)?;
            let (table, wanted) = (self.schema.table(id), self.dialect.name(ident));
            let found = source.columns.iter().position(|column| Sqlite.same_name(&column.field.name, &wanted));
            // What follows the stored columns is the rowid, which can be another name for one of them.
            if let Some(at) = found.filter(|&at| at >= table.columns.len()) {
                let rowid = rowid_position(table);
                let stored = table.columns.get(rowid).map(|column| &column.name);
                *name = Sqlite.ident(stored.map_or(&*source.columns[at].field.name, String::as_str)).into();
                if stored.is_none() {
                    return self.check_told(Effect::Insert((id, rowid)), table, "rowid").map(|()| at);
                }
            }
        }
        Ok(self.written_column(name, targets, Operation::Insert)?.1)
    }

    fn conflict_target(&mut self, columns: &mut Vec<Ident>, predicate: &mut Option<Expr>, scope: &Scope) -> Result<()> {
        if columns.first_mut().and_then(take_rider).is_some_and(|rider| rider == CONFLICT_KEYS) {
            let Some(Expr::Tuple(mut keys)) = predicate.take() else {
                return Err(Refusal::unsupported("this conflict target"));
            };
            *predicate = keys.pop().filter(|last| !matches!(last, Expr::Value(it) if it.value == Value::Null));
            self.all_clear(&mut keys, scope, "ON CONFLICT")?;
            *columns = keys.iter().map(|key| Ident::new(format!("({key})"))).collect();
        } else {
            for name in columns {
                let column = self.column(std::slice::from_ref(name), scope)?;
                self.use_clear(&column.field.taint, "ON CONFLICT")?;
                *name = self.dialect.ident(&column.field.name);
            }
        }
        self.all_clear(predicate.as_mut(), scope, "ON CONFLICT")
    }

    fn upsert(&mut self, on: &mut OnInsert, targets: &Relation, scope: &Scope) -> Result<()> {
        let (assignments, selection) = match on {
            OnInsert::DuplicateKeyUpdate(assignments) => (assignments, None),
            OnInsert::OnConflict(OnConflict { conflict_target, action }) => {
                if let Some(ConflictTarget::Columns { columns, predicate }) = conflict_target {
                    self.conflict_target(columns, predicate, &Scope::new(targets, None))?;
                }
                match action {
                    OnConflictAction::DoNothing => return Ok(()),
                    OnConflictAction::DoUpdate(DoUpdate { assignments, selection }) => {
                        (assignments, selection.as_mut())
                    }
                }
            }
            other => return Err(Refusal::quoting(other)),
        };
        self.require(Operation::Update)?;
        self.require_all_rows(targets)?;
        if selection.is_some() && self.dialect == Postgres {
            // It runs on the row that is in the way before the policies do.
            self.needs_pin = true;
            for id in targets.sources.iter().filter_map(|source| source.table) {
                let under_view = self.guard.view(id, 0)?.is_some();
                if self.schema.table(id).restricts_account || under_view && self.findings.has_row_security {
                    return Err(Refusal::RowSecurity {
                        what: "the WHERE of DO UPDATE",
                        advice: "leave it out, or use UPDATE",
                    });
                }
            }
        }
        self.assignments(assignments, targets, scope)?;
        self.all_clear(selection, scope, "WHERE")
    }

    /// A row of the target under another name, such as `excluded`. The columns at `supplied` hold the
    /// caller's own values, and so are clear, unless they are generated.
    pub(super) fn image(&self, target: &Source, name: &str, qualifier: &str, supplied: &[usize]) -> Source {
        let stored = target.table.map_or(&[][..], |id| &self.schema.table(id).columns);
        let column = |(at, column): (usize, &Bound)| {
            let taint = if supplied.contains(&at) && stored[at].generated.is_none() {
                Taint::Clear
            } else {
                column.field.taint.clone()
            };
            let quoted = self.dialect.quote(&column.field.name);
            let sql = match (&taint, qualifier) {
                (Taint::Redacted(_), _) => column.sql.clone(),
                (_, "") => format!("VALUES({quoted})").into(),
                _ => format!("{qualifier}.{quoted}").into(),
            };
            Bound { field: Field { taint, origin: None, ..column.field.clone() }, sql, hidden: column.hidden }
        };
        let columns = target.columns.iter().take(stored.len()).enumerate().map(column).collect();
        Source { name: name.into(), qualifier: Some(qualifier.into()), columns, ..Source::default() }
    }

    /// The SQL for MySQL's `VALUES(column)`, if the call is that.
    pub(super) fn inserted_value(&mut self, function: &Function, scope: &Scope) -> Result<Option<String>> {
        if !self.writes || self.dialect != MySql {
            return Ok(None);
        }
        let (Ok(Some(proposed)), FunctionArguments::List(list)) = (scope.from.source(MySql, PROPOSED), &function.args)
        else {
            return Ok(None);
        };
        let is_values = ["values", "value"].contains(&&*function.name.to_string().to_lowercase());
        let (true, [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(ident)))]) =
            (is_values, &list.args[..])
        else {
            return Ok(None);
        };
        let name = self.dialect.name(ident);
        let column = find(MySql, &proposed.columns, &name)?
            .ok_or_else(|| super::column::no_such_column(name, &proposed.columns))?;
        self.use_clear(&column.field.taint, "a value that is written")?;
        Ok(Some(column.sql.to_string()))
    }
}
