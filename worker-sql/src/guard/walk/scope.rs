//! The names that are in reach at a point of the statement.

use std::sync::Arc;

use sqlparser::ast::{Ident, ObjectName, ObjectNamePart, TableAlias};

use super::query::Position;
use super::{Result, Taint, Walker};
use crate::guard::refusal::forbid;
use crate::guard::schema::{ColumnId, TableId};
use crate::guard::{Dialect, Refusal};

/// The columns of a query or a source.
#[derive(Clone, Default)]
pub(in crate::guard) struct Shape {
    pub fields: Vec<Field>,
    /// There may be more, all clear, and positions are not known: a function's result, or a `*` over one.
    pub open: bool,
}

#[derive(Clone)]
pub(in crate::guard) struct Field {
    /// Empty if the column has no name.
    pub name: Arc<str>,
    pub taint: Taint,
    /// Whether ORDER BY is sure to accept its type.
    pub sortable: bool,
    /// The stored column that it passes on unchanged.
    pub origin: Option<ColumnId>,
    pub inputs: super::Inputs,
}

/// A column, with the SQL that stands for it.
#[derive(Clone)]
pub(super) struct Bound {
    pub field: Field,
    pub sql: Arc<str>,
    /// `*` leaves it out.
    pub hidden: bool,
}

/// A table, subquery or function in a FROM.
#[derive(Clone, Default)]
pub(super) struct Source {
    /// The name by which the caller refers to it.
    pub name: String,
    /// Its quoted name in the rewritten statement. An alias for a whole join has none.
    pub qualifier: Option<String>,
    pub columns: Vec<Bound>,
    pub open: bool,
    /// Whether it is a query of the statement's own, whose columns the server cannot count otherwise.
    pub is_query: bool,
    pub table: Option<TableId>,
    /// Whether it takes in the rows of children that are not partitions, across which a key does not hold.
    pub repeats_keys: bool,
    /// Whether the table is read through a subquery.
    pub is_wrapped: bool,
    /// Whether it is a function whose fence has made a row of its one value.
    pub wraps_value: bool,
    /// Whether it is a function that may have a column of the same name as its alias.
    pub may_have_own_name: bool,
    /// Where a WHERE can go in the text of the subquery that reorders or fences the table.
    pub filter_at: Option<usize>,
    /// It is a view that leaves out hidden rows, and is read; or is written, and so cannot be in a subquery.
    pub hides_rows: bool,
    pub unfenced: bool,
    /// It is such a view, and merges rows that a pattern or another column could tell apart.
    pub merges_unlike: bool,
}

/// Sources joined together.
#[derive(Clone, Default)]
pub(super) struct Relation {
    pub sources: Vec<Source>,
    /// The columns that a bare name can mean, in the order of `*`.
    pub columns: Vec<Bound>,
    /// Whether USING or NATURAL has merged some, so that `*` is more than the sum of the sources.
    pub merged: bool,
    /// MySQL: each name that an outer join has merged, with the side that it does not stand for.
    pub other_sides: Vec<(String, Arc<str>)>,
    /// SQLite: where the last join left its merged columns.
    pub last_merged: Vec<usize>,
    /// SQLite: whether the order of `*` is not known.
    pub is_shuffled: bool,
}

/// An item of a select list.
#[derive(Clone)]
pub(super) struct Output {
    pub risks: super::view_keys::Risks,
    pub field: Field,
    /// The column's SQL, if the item is just a column under its own name.
    pub column: Option<Arc<str>>,
    pub has_alias: bool,
    /// The column's SQL, if the item is just a column under any name.
    pub passes_on: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub from: &'a Relation,
    /// The select list, in the clauses where this engine lets expressions use its names.
    pub aliases: &'a [Output],
    pub outer: Option<&'a Scope<'a>>,
}

pub(super) type Outer<'a> = Option<&'a Scope<'a>>;

impl Field {
    pub fn new(name: &str, taint: Taint) -> Self {
        Self { name: name.into(), taint, sortable: false, origin: None, inputs: None }
    }
}

impl From<Field> for Output {
    fn from(field: Field) -> Self {
        Self { risks: Default::default(), field, column: None, has_alias: false, passes_on: None }
    }
}

impl Shape {
    pub fn masked_column(&self) -> Option<&Arc<str>> {
        self.fields.iter().find_map(|field| field.taint.masked_column())
    }
}

impl<'a> Scope<'a> {
    pub fn new(from: &'a Relation, outer: Outer<'a>) -> Self {
        Self { from, aliases: &[], outer }
    }

    /// From the innermost outwards.
    pub fn levels(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }
}

impl From<Source> for Relation {
    fn from(source: Source) -> Self {
        Self { columns: source.columns.clone(), sources: vec![source], ..Self::default() }
    }
}

impl Relation {
    pub fn append(&mut self, other: Relation) {
        if self.sources.is_empty() {
            self.last_merged = other.last_merged;
        }
        self.sources.extend(other.sources);
        self.columns.extend(other.columns);
        self.merged |= other.merged;
        self.other_sides.extend(other.other_sides);
        self.is_shuffled |= other.is_shuffled;
    }

    pub fn open_source(&self) -> Option<&Source> {
        self.sources.iter().find(|source| source.open)
    }

    pub fn source(&self, dialect: Dialect, name: &str) -> Result<Option<&Source>> {
        only(self.sources.iter().filter(|source| dialect.same_name(&source.name, name)), name)
    }
}

pub(super) fn find<'c>(dialect: Dialect, columns: &'c [Bound], name: &str) -> Result<Option<&'c Bound>> {
    let named = || columns.iter().filter(|column| !name.is_empty() && dialect.same_name(&column.field.name, name));
    // A real column wins over another table's `rowid`.
    match only(named().filter(|column| !column.hidden), name)? {
        None => only(named(), name),
        found => Ok(found),
    }
}

fn only<T>(mut candidates: impl Iterator<Item = T>, name: &str) -> Result<Option<T>> {
    match (candidates.next(), candidates.next()) {
        (_, Some(_)) => Err(Refusal::Ambiguous(name.into())),
        (first, None) => Ok(first),
    }
}

/// The identifiers of a dotted name.
pub(super) fn parts(name: &ObjectName) -> Result<Vec<Ident>> {
    let ident = |part: &ObjectNamePart| part.as_ident().cloned().ok_or_else(|| Refusal::quoting(name));
    name.0.iter().map(ident).collect()
}

impl Walker<'_> {
    /// The name that a column is given. One that the server would replace by its own is refused.
    pub(super) fn column_alias(&self, alias: &Ident, position: Position) -> Result<String> {
        let name = self.dialect.name(alias);
        let is_mysql = self.dialect == Dialect::MySql;
        let is_blank = |c: char| c.is_whitespace() || c.is_control();
        forbid([
            (name.is_empty(), "an empty alias"),
            (
                is_mysql && position != Position::Top && name.chars().count() > 64,
                "an alias of over 64 characters in a subquery",
            ),
            (is_mysql && name.len() > 255, "an alias of over 255 bytes"),
            (is_mysql && name.starts_with(is_blank), "a blank at the start of an alias"),
            (
                is_mysql && position != Position::Top && name.ends_with(is_blank),
                "a blank at the end of an alias in a subquery",
            ),
            (self.dialect == Dialect::Postgres && alias.quote_style == Some('\''), "a name in single quotes"),
        ])?;
        Ok(name)
    }

    /// Gives the first columns the names in an alias's list, as in `AS t(a, b)`.
    pub(super) fn rename(&mut self, shape: &mut Shape, alias: &mut TableAlias) -> Result<()> {
        forbid([(alias.at.is_some(), "AT after an alias")])?;
        if shape.open && !alias.columns.is_empty() {
            self.forget_positions(shape, alias.columns.len());
        }
        if alias.columns.len() > shape.fields.len() {
            let name = self.dialect.name(&alias.name);
            return Err(Refusal::Syntax(format!("`{name}` lists more columns than it has")));
        }
        let mut taken = std::collections::HashSet::new();
        for (field, column) in shape.fields.iter_mut().zip(&mut alias.columns) {
            field.name = self.column_alias(&column.name, Position::Nested)?.into();
            if self.dialect == Dialect::Sqlite {
                let name = field.name.to_ascii_lowercase();
                forbid([(
                    name == "true" || name == "false" || !taken.insert(name),
                    "a repeated or reserved name in a list of columns",
                )])?;
            }
            column.name = self.dialect.ident(&field.name);
            column.data_type.iter_mut().try_for_each(|data_type| self.data_type(data_type))?;
        }
        Ok(())
    }

    /// Gives an open shape this many fields, any of which may be any of its columns.
    pub(super) fn forget_positions(&mut self, shape: &mut Shape, width: usize) {
        self.note_unplaced(&shape.fields);
        shape.fields = vec![Field::new("", Taint::Clear); width];
    }

    /// Makes a source of a subquery or a function, and gives its alias a unique name.
    pub(super) fn aliased(
        &mut self,
        mut shape: Shape,
        alias: &mut Option<TableAlias>,
        default: &str,
    ) -> Result<Source> {
        let name = alias.as_ref().map_or_else(|| default.into(), |alias| self.dialect.name(&alias.name));
        let unique = self.source_name(&name, shape.masked_column().is_some());
        let alias = alias.get_or_insert_with(|| TableAlias {
            explicit: true,
            name: Ident::new(""),
            columns: Vec::new(),
            at: None,
        });
        self.rename(&mut shape, alias)?;
        (alias.name, alias.explicit) = (self.dialect.ident(&unique), self.dialect != Dialect::Oracle);
        self.source(name, &unique, shape)
    }

    pub(super) fn source(&mut self, name: String, unique: &str, shape: Shape) -> Result<Source> {
        // A source costs more than a column: every later name is looked for in it.
        self.count_columns(shape.fields.len() + 50)?;
        self.count_bytes(shape.fields.iter().map(|field| field.name.len()).sum())?;
        self.note_width(&shape);
        let qualifier = self.dialect.quote(unique);
        let mut columns = Vec::with_capacity(shape.fields.len());
        for field in shape.fields {
            self.expose_column(&field.name, &field.taint);
            if self.dialect == Dialect::Postgres {
                self.expose(unique, &field.taint);
            }
            let sql = format!("{qualifier}.{}", self.dialect.quote(&field.name)).into();
            columns.push(Bound { field, sql, hidden: false });
        }
        Ok(Source { name, qualifier: Some(qualifier), columns, open: shape.open, ..Source::default() })
    }
}
