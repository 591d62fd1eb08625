//! Resolves a name in an expression to a column, an alias or a whole row.

use sqlparser::ast::Ident;

use super::scope::{Bound, Field, Output, Relation, Scope, Source, find};
use super::{Result, Taint, Walker};
use crate::guard::functions::{is_built_in, is_modest, is_value_keyword};
use crate::guard::{Dialect, Refusal};

const COLUMNS_IN_HINT: usize = 40;

impl Walker<'_> {
    pub(super) fn column(&mut self, parts: &[Ident], scope: &Scope) -> Result<Bound> {
        self.count_lookups(scope.levels().map(|level| level.from.columns.len() + level.aliases.len()).sum())?;
        let column = match parts {
            [ident] => self.bare_column(ident, scope),
            [source @ .., ident] => {
                let source = self.named_source(source, scope)?;
                self.column_of(source, &self.dialect.name(ident), scope)
            }
            [] => Err(Refusal::unsupported("an empty name")),
        }?;
        self.count_bytes(column.sql.len())?;
        self.weigh_column(&column);
        self.note_use(&column);
        self.note_virtual(&column.field, self.open_conditions > 0);
        self.note_operand(&column.field);
        if self.in_aggregate && scope.from.columns.iter().any(|own| own.sql == column.sql) {
            *self.aggregated.entry(column.sql.clone()).or_default() += 1;
        }
        (self.column_uses, self.last_origin) = (self.column_uses + 1, column.field.origin);
        if column.field.origin.is_none() || self.findings.mixes_columns {
            // It may be computed only where it is used.
            self.note_fails(self.findings.fails);
        }
        if column.field.origin.is_none() {
            self.repeat(self.risks_below());
        }
        if self.in_view() && self.open_conditions > 0 {
            self.findings.condition_columns.extend(column.field.origin);
            self.findings.condition_may_fail |= column.field.origin.is_none() && self.findings.computation_may_fail;
        }
        Ok(column)
    }

    /// Resolves the `t` of `t.column` or `t.*`, which may carry its schema.
    pub(super) fn named_source<'s>(&self, parts: &[Ident], scope: &'s Scope) -> Result<&'s Source> {
        let names: Vec<_> = parts.iter().map(|ident| self.dialect.name(ident)).collect();
        for (depth, level) in scope.levels().enumerate() {
            let found = match &names[..] {
                [name] => level.from.source(self.dialect, name)?,
                // MySQL puts the schema before a view's alias too.
                [_, name] if self.in_view() && self.dialect == Dialect::MySql => {
                    level.from.source(self.dialect, name)?
                }
                [schema, name] => {
                    let table = self.schema.find_in(schema, name);
                    let is_it = |source: &&Source| source.table == table && self.dialect.same_name(&source.name, name);
                    table.and_then(|_| level.from.sources.iter().find(is_it))
                }
                _ => None,
            };
            if let Some(source) = found {
                // MySQL may tell two names apart by their case or their schema, and then passes over this source.
                let (name, schema) = (&names[names.len() - 1], names.iter().rev().nth(1));
                let is_in = |schema: &String| source.table.is_some_and(|id| self.schema.table(id).schema == *schema);
                let is_exact = source.name == *name && schema.is_none_or(is_in);
                let mut outer = scope.levels().skip(depth + 1).flat_map(|level| &level.from.sources);
                if self.dialect == Dialect::MySql && !is_exact && outer.any(|it| self.dialect.same_name(&it.name, name))
                {
                    return Err(Refusal::Ambiguous(name.clone()));
                }
                return Ok(source);
            }
        }
        Err(Refusal::Source(names.join(".")))
    }

    fn column_of(&mut self, source: &Source, name: &str, scope: &Scope) -> Result<Bound> {
        match (find(self.dialect, &source.columns, name)?, &source.qualifier) {
            (Some(column), _) => Ok(column.clone()),
            (None, Some(qualifier)) if source.open && self.dialect != Dialect::Oracle => Ok(match self.dialect {
                // Where there is no such column, PostgreSQL takes `t.name` for the call `name(t)`.
                Dialect::Postgres if !self.is_harmless_field(name) => {
                    let mut others = scope
                        .levels()
                        .flat_map(|level| &level.from.sources)
                        .filter(|it| it.qualifier != source.qualifier);
                    let is_own_row = source.wraps_value && !source.may_have_own_name && name == source.name;
                    if is_own_row
                        || others
                            .any(|other| other.open || other.columns.iter().any(|column| *column.field.name == *name))
                    {
                        return Err(Refusal::UnknownColumns(format!("`{}`", source.name)));
                    }
                    self.unknown_column(name, source, scope)?
                }
                _ => {
                    self.open_calls.extend((self.dialect == Dialect::Postgres).then(|| name.into()));
                    clear(name, format!("{qualifier}.{}", self.dialect.quote(name)))
                }
            }),
            (None, _) => Err(no_such_column(format!("{}.{name}", source.name), &source.columns)),
        }
    }

    /// Whether no function has that name, but for one that may be called anyway.
    fn is_harmless_field(&self, name: &str) -> bool {
        let is_allowed = name == "name" || is_built_in(self.dialect, name) && is_modest(name);
        self.schema.is_plain_field(name) || is_allowed && self.schema.function_schemas(name).is_empty()
    }

    fn bare_column(&mut self, ident: &Ident, scope: &Scope) -> Result<Bound> {
        let (dialect, name) = (self.dialect, self.dialect.name(ident));
        // The parser takes this reserved word for a name.
        if dialect == Dialect::Postgres && ident.quote_style.is_none() && name == "current_schema" {
            return Ok(without_inputs(clear(&name, name.clone())));
        }
        let mut open = None;
        for (depth, level) in scope.levels().enumerate() {
            let named = || level.aliases.iter().filter(|output| dialect.same_name(&output.field.name, &name));
            let alias = named().find(|output| output.column.is_none());
            // A new column would take the name from an outer one, or from an alias.
            self.needs_pin |= depth > 0 || alias.is_some();
            let candidates = match (find(dialect, &level.from.columns, &name), alias) {
                // MySQL stores each column of a view with its source, so this is an alias that the guard does not see.
                (Ok(Some(_)), None) if dialect == Dialect::MySql && self.in_view() && depth > 0 => {
                    return Err(Refusal::Ambiguous(name));
                }
                // Which of the two is meant depends on the clause and on the server.
                (Ok(Some(column)), Some(alias)) if dialect != Dialect::Sqlite => vec![&column.field, &alias.field],
                (Ok(Some(column)), _) if open.is_some() && dialect == Dialect::Postgres => {
                    match column.field.taint.mask() {
                        Some(_) if !self.in_view() => return Err(Refusal::Ambiguous(name)),
                        _ => vec![&column.field],
                    }
                }
                (Ok(Some(column)), _) => {
                    return self.require_one_side(column, level.from, level.aliases).map(|()| column.clone());
                }
                // The server must not be left a name for a masked value.
                (Ok(None), Some(Output { field, passes_on: Some(sql), .. }))
                    if field.taint.mask().is_some() && !self.in_view() =>
                {
                    return Ok(Bound { field: field.clone(), sql: sql.clone(), hidden: false });
                }
                (_, Some(alias)) => vec![&alias.field],
                (Err(ambiguous), None) => {
                    let selected = named().find_map(|output| Some((output.field.clone(), output.column.clone()?)));
                    return selected.map(|(field, sql)| Bound { field, sql, hidden: false }).ok_or(ambiguous);
                }
                (Ok(None), None) => {
                    open = open.or(level.from.open_source());
                    continue;
                }
            };
            self.note_fails(self.findings.fails);
            let is_masked = candidates.iter().any(|field| field.taint.mask().is_some());
            for field in candidates {
                self.note_operand(field);
                self.use_clear(&field.taint, "an expression by an alias")?;
            }
            // Only a view gets here with a masked one. Whatever else the name could mean, its use has been noted as masked.
            return Ok(without_inputs(if is_masked { clear(&name, dialect.quote(&name)) } else { self.loose(&name) }));
        }
        if ident.quote_style.is_none() {
            let word = name.to_ascii_lowercase();
            if is_value_keyword(dialect, &word) || (word == "default" && self.writes) {
                if word == "default" || word == "rownum" {
                    self.shows_order = Some("DEFAULT or ROWNUM in this write");
                }
                self.loose_names.insert(name.clone());
                let keyword = clear(&name, ident.value.clone());
                // These number the rows, and the others are constants.
                return Ok(if word == "level" || word == "rownum" { keyword } else { without_inputs(keyword) });
            }
        }
        if dialect == Dialect::Postgres
            && let Ok(source) = self.named_source(std::slice::from_ref(ident), scope)
        {
            self.needs_pin = true;
            let row = self.whole_row(source)?;
            // A function's column of that name would come first.
            let is_renamed = source.qualifier != Some(dialect.quote(&name));
            if source.may_have_own_name && is_renamed && !self.in_view() {
                return Err(Refusal::UnknownColumns(format!("`{name}`")));
            }
            let is_unsure = open.is_some() && row.field.taint == Taint::Clear && !is_renamed;
            return Ok(if is_unsure { Bound { sql: self.loose(&name).sql, ..row } } else { row });
        }
        match open {
            // Oracle would take an unknown name for a call of a function.
            Some(source) if dialect == Dialect::Oracle => Err(Refusal::UnknownColumns(format!("`{}`", source.name))),
            Some(source) => self.unknown_column(&name, source, scope),
            None => Err(no_such_column(name, &scope.from.columns)),
        }
    }

    /// After the select list, MySQL may take a merged column's name for the side that is selected.
    pub(super) fn require_one_side(&self, column: &Bound, from: &Relation, outputs: &[Output]) -> Result<()> {
        if from.other_sides.is_empty() || outputs.iter().any(|it| it.column.as_ref() == Some(&column.sql)) {
            return Ok(());
        }
        let mut sides = from.other_sides.iter().filter(|(name, _)| self.dialect.same_name(name, &column.field.name));
        match sides.any(|(_, side)| *side != column.sql && outputs.iter().any(|it| it.passes_on.as_ref() == Some(side)))
        {
            true => Err(Refusal::Ambiguous(column.field.name.to_string())),
            false => Ok(()),
        }
    }

    /// A name that may be a column of the open source. If it is not, the server looks further, and knows names that the guard
    /// does not: system columns, and in a write whole rows such as PostgreSQL's `old` and `new`.
    fn unknown_column(&mut self, name: &str, source: &Source, scope: &Scope) -> Result<Bound> {
        let has_table =
            scope.levels().flat_map(|level| &level.from.sources).any(|it| it.table.is_some() || it.qualifier.is_none());
        let is_system = self.dialect == Dialect::Postgres && has_table && is_system_column(name);
        if is_system || self.writes && self.findings.masked.is_some() {
            return Err(Refusal::UnknownColumns(format!("`{}`", source.name)));
        }
        Ok(self.loose(name))
    }

    /// Leaves a name for the server to resolve. `finish` makes sure that nothing masked goes by it.
    pub(super) fn loose(&mut self, name: &str) -> Bound {
        self.loose_names.insert(name.into());
        clear(name, self.dialect.quote(name))
    }

    /// PostgreSQL: what is NULL just where an outer join found no row of the source. It holds no redacted value, since what
    /// a row weighs shows in plans, and decides when a sort spills.
    pub(super) fn presence(&mut self, source: &Source) -> Option<String> {
        let row = format!("{}.*", source.qualifier.as_ref()?);
        let is_redacted = |column: &Bound| matches!(column.field.taint, Taint::Redacted(_));
        let Some(table) =
            source.table.filter(|_| source.columns.iter().any(is_redacted)).map(|id| self.schema.table(id))
        else {
            return Some(row);
        };
        let keys =
            table.indexes.iter().find(|index| index.primary && !source.repeats_keys).map_or(&[][..], |it| &it.columns);
        let mut columns = source.columns.iter().zip(&table.columns);
        let key = columns
            .find(|(column, stored)| keys.contains(&stored.name) && column.field.taint.mask().is_none())
            .map(|it| it.0);
        let bit = source.table.filter(|_| key.is_none()).map_or(0, super::bit_of);
        self.blanks_rows |= bit;
        if self.needs().blanks_rows & bit != 0 && !source.is_wrapped {
            // Only a write's target cannot be blanked, and that is always there.
            return Some("1".into());
        }
        key.inspect(|key| self.note_use(key));
        self.findings.avoid_index_scans |= key.is_some_and(|key| key.field.taint == Taint::Indexed);
        Some(key.map_or(row, |key| key.sql.to_string()))
    }

    /// PostgreSQL's row as one value. With redacted columns it is rebuilt from their stand-ins.
    pub(super) fn whole_row(&mut self, source: &Source) -> Result<Bound> {
        if self.dialect != Dialect::Postgres {
            return Err(Refusal::unsupported("a whole row as a value"));
        }
        if source.wraps_value {
            return Err(Refusal::UnknownColumns(format!("`{}`", source.name)));
        }
        (self.bulk.is_unbounded, self.findings.keeps_unused) = (true, true);

        let is_image = matches!(source.qualifier.as_deref(), Some("old" | "new"));
        if let Some(column) = source.columns.iter().find_map(|it| it.field.taint.masked_column()).filter(|_| is_image) {
            return Err(Refusal::Revealing { what: "`old` or `new` as a whole row", column: column.to_string() });
        }
        self.note_fails(self.findings.fails);
        for column in &source.columns {
            self.count_bytes(column.sql.len())?;
            self.note_use(column);
            self.note_operand(&column.field);
            self.note_virtual(&column.field, self.open_conditions > 0);
        }
        if source.open && self.in_view() {
            self.operands.extend(self.unknown_inputs());
        }
        let mut redacted = None;
        let taint = self.derived(|walker| {
            for column in &source.columns {
                match &column.field.taint {
                    Taint::Redacted(label) | Taint::PartlyRedacted(label) if !walker.in_view() => {
                        redacted = redacted.or(Some(label))
                    }
                    taint => walker.use_clear(taint, "a whole-row value")?,
                }
            }
            walker.count_columns(source.columns.len())
        })?;
        // A bare name could also be a column's. `t.*` cannot, and inside a call it is not expanded.
        let sql = match (&source.qualifier, redacted) {
            (Some(qualifier), None) => format!("COALESCE({qualifier}.*)"),
            _ => {
                let item = |column: &Bound| format!("{} AS {}", column.sql, self.dialect.quote(&column.field.name));
                let items: Vec<_> = source.columns.iter().map(item).collect();
                let present =
                    self.presence(source).map_or(String::new(), |it| format!(" WHERE num_nonnulls({it}) = 1"));
                let row = self.unique_name("whole_row");
                format!("(SELECT COALESCE({row}.*) FROM (SELECT {}) AS {row}{present})", items.join(", "))
            }
        };
        let taint = redacted.map_or(taint, |label| Taint::PartlyRedacted(label.clone()));
        Ok(without_inputs(Bound { field: Field::new(&source.name, taint), sql: sql.into(), hidden: false }))
    }
}

pub(super) fn is_system_column(name: &str) -> bool {
    matches!(name, "cmax" | "cmin" | "ctid" | "tableoid" | "xmax" | "xmin") || name.starts_with("crdb_internal")
}

fn clear(name: &str, sql: String) -> Bound {
    Bound { field: Field::new(name, Taint::Clear), sql: sql.into(), hidden: false }
}

/// For what has no operands, or has had them noted.
fn without_inputs(column: Bound) -> Bound {
    Bound { field: Field { inputs: Some([].into()), ..column.field }, ..column }
}

pub(super) fn no_such_column(name: String, columns: &[Bound]) -> Refusal {
    let listed = columns.iter().filter(|column| !column.hidden && !column.field.name.is_empty());
    let mut names: Vec<&str> = listed.map(|column| &*column.field.name).take(COLUMNS_IN_HINT + 1).collect();
    if let Some(last) = names.get_mut(COLUMNS_IN_HINT) {
        *last = "…";
    }
    let hint = match names.is_empty() {
        true => " here; text goes in single quotes".into(),
        false => format!("; the columns here are {}", names.join(", ")),
    };
    Refusal::Column { name, hint }
}
