//! Keeps what an update writes within its column's [`SizeLimit`]. A constant is measured here, a parameter before the
//! statement is sent, and a computed value by the server, before it meets the masked one.

use sqlparser::ast::{Expr, Value};

use super::{Result, Walker};
use crate::guard::Dialect::{Postgres, SqlServer, Sqlite};
use crate::guard::guarded::Bound;
use crate::guard::schema::{ColumnId, SizeLimit};
use crate::guard::text::{parameter_index, reveal, verbatim};
use crate::guard::{BOUNDED_FUNCTION, Refusal};

impl Walker<'_> {
    /// `value` has been walked, and is assigned to all of `columns` at once. `anchor` is the SQL for one of them.
    pub(super) fn limit_written(&mut self, columns: &[Option<ColumnId>], anchor: &str, value: &mut Expr) -> Result<()> {
        let schema = self.schema;
        let limit = |column: &Option<ColumnId>| column.and_then(|id| Some((id, schema.size_limits.get(&id)?)));
        let Some((first, first_limit)) = columns.iter().find_map(limit) else { return Ok(()) };
        match value {
            Expr::Tuple(items) if items.len() == columns.len() => {
                columns.iter().zip(items).try_for_each(|(column, item)| self.limit_written(&[*column], anchor, item))
            }
            _ if columns.len() == 1 => self.limit_value(first, first_limit, anchor, value),
            Expr::Subquery(query) if self.dialect == Sqlite => {
                let names: Vec<_> = (0..columns.len()).map(|at| format!("c{at}")).collect();
                let item = |(name, column): (&String, _)| match limit(column) {
                    Some((_, limit)) => format!("{BOUNDED_FUNCTION}({name}, {})", limit.bytes),
                    None => name.clone(),
                };
                let items = names.iter().zip(columns).map(item).collect::<Vec<_>>().join(", ");
                let (row, names) = (self.unique_name("written"), names.join(", "));
                *value = verbatim(format!("(WITH {row} ({names}) AS ({query}) SELECT {items} FROM {row})"));
                Ok(())
            }
            _ => Err(Refusal::Revealing {
                what: "setting several columns from one value",
                column: first_limit.masked.to_string(),
            }),
        }
    }

    fn limit_value(&mut self, (id, at): ColumnId, limit: &SizeLimit, anchor: &str, value: &mut Expr) -> Result<()> {
        let column = &self.schema.table(id).columns[at];
        let data_type = column.stored_type();
        let name = data_type.split('(').next().unwrap_or_default();
        let is_flat = ["text", "citext", "character", "character varying", "bytea", "numeric"].contains(&name);
        // Stored, an array or a document can be several times as long as its text.
        let bytes = match self.dialect {
            Postgres if data_type.ends_with(']') || !is_flat => limit.bytes / 8,
            SqlServer if data_type.starts_with('n') => limit.bytes / 2,
            _ => limit.bytes,
        };
        if bytes == 0 {
            return Err(Refusal::RevealingWrite { written: column.name.clone(), column: limit.masked.to_string() });
        }
        let refusal = Refusal::RevealingSize { written: column.name.clone(), bytes, column: limit.masked.to_string() };
        // A constant takes its type from the column, which it would not in a subquery.
        while let Expr::Nested(inner) = value {
            *value = std::mem::replace(&mut **inner, Expr::value(Value::Null));
        }
        if let Expr::Value(constant) = value {
            let length = match &constant.value {
                Value::Null | Value::Boolean(_) => Some(0),
                Value::Placeholder(text) if text.eq_ignore_ascii_case("default") => Some(0),
                Value::Placeholder(text) => parameter_index(text).map(|parameter| {
                    self.bounds.push(Bound { parameter, bytes, refusal: refusal.clone() });
                    0
                }),
                // An exponent makes a short number a long text.
                Value::Number(text, _) => (!text.contains(['e', 'E'])).then_some(text.len()),
                other => other.clone().into_string().map(|text| reveal(&text).len()),
            };
            if let Some(length) = length {
                return if length <= bytes { Ok(()) } else { Err(refusal) };
            }
        }
        *value = verbatim(match self.dialect {
            Sqlite => format!("{BOUNDED_FUNCTION}({value}, {bytes})"),
            // The value keeps its type, so that the server's own assignment converts or rejects it.
            Postgres if self.guard.is_cockroach => {
                let fits = format!("coalesce(octet_length(CAST(v AS text)), 0) <= {bytes}");
                format!("(SELECT v FROM (SELECT {value}) AS written (v) WHERE 1 / CAST({fits} AS int) = 1)")
            }
            Postgres => {
                // `varchar` is the check behind `varchar(n)`, and takes `n + 4`. With the anchor, the subquery depends
                // on the row, so that a value such as `random()` is computed anew for each.
                let length = format!("least(coalesce(pg_catalog.octet_length(CAST(v AS text)), 0), {})", bytes + 1);
                let checked = format!("pg_catalog.varchar(pg_catalog.repeat('x', {length}), {}, false)", bytes + 4);
                let row = format!("(SELECT {value} OFFSET 0) AS {} (v)", self.unique_name("written"));
                format!("(SELECT v FROM {row} WHERE pg_catalog.num_nulls({checked}, {anchor}) >= 0)")
            }
            _ => return Err(refusal),
        });
        Ok(())
    }
}
