//! Keeps the length of a hashed value from showing through an engine's size limits.
//!
//! The server has to carry the value, so whether it fits into a sort or a row beside a huge one would tell its length.
//! An ordinary statement cannot come near such a limit, and runs as it is. Any other reads the table through a subquery
//! that pads its hashed values.

use std::collections::{HashMap, HashSet};

use sqlparser::ast::*;

use super::scope::Bound;
use super::{Result, Subject, Walker};
use crate::guard::Dialect::{MySql, Postgres, SqlServer, Sqlite};
use crate::guard::text::{parameter_index, reveal};
use crate::guard::{Refusal, functions};

/// PostgreSQL prints 131,072 digits for `1e131071`, which brings this much text to half of its limit.
const MOST_BYTES: usize = 32 << 10;
const MOST_COPIES: usize = 32;
/// So many columns, even short ones, can fill the 8,060 bytes of a row that SQL Server sorts.
const MOST_SQL_SERVER_COLUMNS: usize = 400;
/// What a part of an expression counts for, beside its text.
const PART_BYTES: usize = 4;

/// How long a statement's rows can get.
#[derive(Default)]
pub(super) struct Bulk {
    pub is_unbounded: bool,
    /// In its constants and parameters.
    bytes: usize,
    /// For each source, how often each of its long values is used.
    uses: HashMap<String, HashMap<String, usize>>,
    /// The sources that are tables. They count as one, since none is built on another.
    tables: HashSet<String>,
    /// As text, an array doubles the quotes of what was appended to it.
    has_array: bool,
    appends: bool,
}

impl Bulk {
    fn is_large(&self) -> bool {
        // One source may be built on another, so their copies multiply.
        let copies = self.uses.values().filter_map(|uses| uses.values().max()).fold(1, |all, &n| n.saturating_mul(all));
        self.is_unbounded
            || (self.has_array && self.appends)
            || copies > MOST_COPIES
            || self.bytes.saturating_mul(copies) > MOST_BYTES
    }
}

impl Walker<'_> {
    fn weighs(&self) -> bool {
        self.schema.has_hashes && !(self.in_view() || self.schema.catalog.is_mariadb)
    }

    pub(super) fn note_copy(&mut self, source: &str, value: &str) {
        if self.weighs() {
            *self.bulk.uses.entry(source.into()).or_default().entry(value.into()).or_default() += 1;
        }
    }

    pub(super) fn weigh_table(&mut self, name: &str, qualifier: &str) {
        if self.weighs() {
            self.note_copy("uses of tables", name);
            self.bulk.tables.insert(qualifier.into());
        }
    }

    pub(super) fn weigh_column(&mut self, Bound { field, sql, .. }: &Bound) {
        if !self.weighs() {
            return;
        }
        let source = sql.split_once('.').map_or(&**sql, |(source, _)| source);
        let is_stored = self.bulk.tables.contains(source);
        self.bulk.has_array |=
            field.origin.is_some_and(|(id, at)| self.schema.table(id).columns[at].data_type.ends_with(']'));
        let origin = field.origin.filter(|_| is_stored || !self.findings.mixes_columns);
        if !origin.is_some_and(|column| self.schema.is_short(column)) {
            self.note_copy(if is_stored { "tables" } else { source }, sql);
        }
    }

    /// Weighs one part of an expression, without its operands, before it is walked.
    pub(super) fn weigh(&mut self, expr: &Expr) {
        let (true, Subject::Statement { request, .. }) = (self.weighs(), self.subject) else { return };
        let mut bytes = PART_BYTES;
        match expr {
            Expr::Value(ValueWithSpan { value: Value::Placeholder(text), .. }) if parameter_index(text).is_some() => {
                bytes += request.longest_parameter
            }
            Expr::Value(_) | Expr::TypedString(_) => {
                let text = reveal(&expr.to_string());
                bytes += text.len();
                // In a JSON path it gives each level of a document again.
                self.bulk.is_unbounded |= self.dialect == MySql && text.contains('$') && text.contains("**");
            }
            Expr::Cast { data_type, .. } | Expr::Convert { data_type: Some(data_type), .. } => {
                // `char(n)` and its like pad, and so can a user's type.
                let name = data_type.to_string().to_lowercase();
                self.bulk.has_array |= matches!(data_type, DataType::Array(_));
                let pads =
                    name.split_once('(').is_some_and(|(name, _)| !matches!(name, "numeric" | "decimal" | "varchar"));
                self.bulk.is_unbounded |= self.dialect != Sqlite && (pads || matches!(data_type, DataType::Custom(..)));
                // Bytes become twice as many hex digits, and a character set can be wider.
                self.bulk.is_unbounded |= name == "bytea" || name.contains("set ");
            }
            Expr::Convert { .. } => self.bulk.is_unbounded = true,
            Expr::BinaryOp { op: BinaryOperator::StringConcat, .. } => self.bulk.appends = true,
            // As text, each level doubles the quotes of the one within.
            Expr::Tuple(_) | Expr::Array(_) => self.bulk.is_unbounded |= self.dialect == Postgres,
            _ => {}
        }
        self.bulk.bytes = self.bulk.bytes.saturating_add(bytes);
    }

    /// `name` is empty for a user's function.
    pub(super) fn weigh_call(&mut self, name: &str, arguments: &FunctionArguments) {
        let arguments = if let FunctionArguments::List(list) = arguments { &list.args[..] } else { &[] };
        let is_constant = |argument| matches!(argument, &FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(_))));
        self.bulk.is_unbounded |= self.weighs()
            && match (name, arguments) {
                ("json_extract", [_, path]) => !path.to_string().starts_with('\'') || !is_constant(path),
                ("strftime", [pattern, ..]) | ("date_format" | "to_char", [_, pattern]) => !is_constant(pattern),
                _ => !functions::is_modest(name),
            };
    }

    /// Whether hashed values have to be padded. The target of a write cannot be read through a subquery.
    pub(super) fn needs_padding(&self) -> Result<bool> {
        let is_wide = self.dialect == SqlServer && self.columns > MOST_SQL_SERVER_COLUMNS;
        let Some(column) = self
            .fetches_hashed
            .as_ref()
            .filter(|_| self.weighs() && !self.explains && (is_wide || self.bulk.is_large()))
        else {
            return Ok(false);
        };
        // Without a join or a result, only MySQL's ORDER BY puts the target's rows anywhere.
        let carries = self.shows_hashed || self.qualifiers.len() > 1 || (self.dialect == MySql && self.sorts_target);
        match self.writes_hashed_table && carries {
            true => Err(Refusal::RevealingBulk(column.to_string())),
            false => Ok(true),
        }
    }
}
