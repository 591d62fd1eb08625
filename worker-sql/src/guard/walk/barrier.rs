//! Keeps a caller's expressions from the rows that a view leaves out of a hidden table.
//!
//! Engines merge a view into the statement, so `1 / (salary - 5000) > 0` may run on a row before the view's own WHERE
//! does, and whether it fails tells the salary. Unless nothing in the statement can fail, such a view is read through a
//! subquery that the engine does not merge. Only comparisons that cannot fail go inside, where they use indexes.

use sqlparser::ast::*;

use super::row_order::{conjuncts, is_misparsed};
use super::scope::{Bound, Field, Relation, Scope, Source};
use super::{Result, Subject, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::schema::TableId;
use crate::guard::text::{parameter_index, verbatim};
use crate::guard::views::View;
use crate::guard::{Refusal, TableKind};

/// Values of one kind are compared with no conversion that could fail.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Integer,
    Text,
    Other(&'static str),
}

const OTHER_TYPES: [&str; 19] = [
    "boolean",
    "date",
    "datetime",
    "datetime2",
    "decimal",
    "double",
    "double precision",
    "enum",
    "float",
    "numeric",
    "real",
    "time",
    "time with time zone",
    "time without time zone",
    "timestamp",
    "timestamp with time zone",
    "timestamp without time zone",
    "uniqueidentifier",
    "uuid",
];

impl Walker<'_> {
    /// Whether the view may leave out rows that the caller cannot read elsewhere.
    pub(super) fn hides_rows(&self, id: TableId, view: &View) -> bool {
        let (table, under) = (self.schema.table(id), &view.findings);
        // On PostgreSQL only a materialized view has indexes, and it holds no other rows.
        let is_merged =
            matches!(table.kind, TableKind::View { .. }) && (self.dialect != Postgres || table.indexes.is_empty());
        let reads_hidden = under.conceals.is_some() || under.tables.iter().any(|&id| !self.schema.is_visible(id));
        is_merged
            && !(self.in_view() || self.guard.rules.allow_list.is_empty())
            && (!view.understood
                || under.calls_user_functions
                || ((under.drops_rows || under.merges_unlike) && reads_hidden))
    }

    /// `None` for a computed value, and for a type whose comparisons are not known.
    pub(super) fn kind(&self, field: &Field) -> Option<Kind> {
        let (id, at) = field.origin?;
        let (table, column) = (self.schema.table(id), &self.schema.table(id).columns[at]);
        if table.kind != TableKind::Table || column.generated.is_some() {
            return None;
        }
        let data_type = column.data_type.to_lowercase();
        let own_name = column.data_type.rsplit('.').next()?.trim_matches('"');
        match data_type.split('(').next()?.trim_end_matches(" unsigned") {
            _ if self.dialect == Sqlite => Some(Kind::Other("any")),
            _ if data_type.ends_with(']') => None,
            _ if column.fixed_size == Some(4) && column.base_type.is_none() && self.schema.has_type(own_name) => {
                Some(Kind::Other("enum"))
            }
            "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" => Some(Kind::Integer),
            "number" if self.dialect == Oracle => Some(Kind::Integer),
            "text" | "char" | "nchar" | "character" | "character varying" => Some(Kind::Text),
            "varchar" | "nvarchar" | "varchar2" | "nvarchar2" => Some(Kind::Text),
            name => OTHER_TYPES.into_iter().find(|known| *known == name).map(Kind::Other),
        }
    }

    /// PostgreSQL finds that two columns' collations conflict only when it compares their values.
    pub(super) fn can_join(&self, left: Option<Kind>, right: Option<Kind>) -> bool {
        let may_fail = match self.dialect {
            Postgres => left == Some(Kind::Text),
            SqlServer => matches!(left, Some(Kind::Other("decimal" | "numeric"))),
            _ => false,
        };
        left.is_some() && left == right && !may_fail
    }

    /// Notes whether a walked expression can fail by itself. Its operands have been noted already.
    pub(super) fn note_failure(&mut self, expr: &Expr, scope: &Scope) {
        use BinaryOperator::{And, Or};
        if self.findings.may_fail || self.guard.rules.allow_list.is_empty() {
            return;
        }
        let is_test = |expr: &Expr| self.is_test(expr, scope);
        self.findings.may_fail = !match expr {
            Expr::BinaryOp { left, op: And | Or, right } => is_test(left) && is_test(right),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => is_test(expr),
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => self.column_kind(operand, scope).is_some(),
            Expr::Exists { .. } => true,
            Expr::UnaryOp { .. } | Expr::TypedString(_) => {
                [Kind::Integer, Kind::Other("date")].into_iter().any(|kind| self.is_constant_for(kind, expr))
            }
            Expr::Cast { .. } => self.is_constant_for(Kind::Integer, expr) || self.column_kind(expr, scope).is_some(),
            _ => self.compares_safely(expr, scope),
        };
    }

    /// A bare value as a condition may be a view's computed column, or a text that MySQL has to convert.
    fn is_test(&self, expr: &Expr, scope: &Scope) -> bool {
        match unnested(expr) {
            Expr::Value(ValueWithSpan { value: Value::Boolean(_), .. }) => true,
            Expr::Value(_) => {
                self.column_kind(expr, scope).is_some_and(|kind| kind == Kind::Integer || !self.converts_strictly())
            }
            _ => true,
        }
    }

    /// Walks a WHERE or an ON.
    pub(super) fn condition(&mut self, expr: &mut Expr, scope: &Scope, place: &'static str) -> Result<()> {
        let operands = self.operands.len();
        self.open_conditions += 1;
        match self.in_view() {
            true => self.test(expr, scope, place)?,
            false => self.clear(expr, scope, place)?,
        }
        self.open_conditions -= 1;
        self.note_truth(expr, scope);
        self.operands.truncate(operands);
        self.findings.may_fail |= !self.is_test(expr, scope);
        if !self.digests.is_empty() && place != "HAVING" {
            self.join_by_digests(expr, scope);
        }
        self.note_ranges(expr, scope)
    }

    /// Whether a walked condition compares stored columns with constants, or each other, in a way that cannot fail.
    pub(super) fn compares_safely(&self, condition: &Expr, scope: &Scope) -> bool {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let pair = |left: &Expr, right: &Expr| match (self.column_kind(left, scope), self.column_kind(right, scope)) {
            (Some(kind), None) => self.is_constant_for(kind, right),
            (None, Some(kind)) => self.is_constant_for(kind, left),
            (None, None) => is_digits(left) && is_digits(right),
            (left, right) => self.can_join(left, right),
        };
        match condition {
            Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right } => pair(left, right),
            Expr::Between { expr, negated: _, low, high } => pair(expr, low) && pair(expr, high),
            Expr::In { expr, target: InTarget::List(list), .. } => self
                .column_kind(expr, scope)
                .is_some_and(|kind| list.iter().all(|item| self.is_constant_for(kind, item))),
            _ => false,
        }
    }

    pub(super) fn column_kind(&self, expr: &Expr, scope: &Scope) -> Option<Kind> {
        // That is how PostgreSQL prints a `varchar` in a view.
        if let (Postgres, Expr::Cast { expr, data_type: DataType::Text, .. }) = (self.dialect, expr) {
            return self.column_kind(expr, scope).filter(|kind| *kind == Kind::Text);
        }
        self.kind(&bound_of(expr, scope)?.field)
    }

    /// Whether a value of another kind is converted row by row, with an error if it does not fit.
    pub(super) fn converts_strictly(&self) -> bool {
        match (self.dialect, self.subject) {
            (MySql, Subject::Statement { request, .. }) => request.write,
            (dialect, _) => matches!(dialect, SqlServer | Oracle),
        }
    }

    /// PostgreSQL types a parameter by its first use, and a copy of a condition would come first. Another use could also
    /// give it a type to which a column has to be converted, row by row. An integer has its type from its value.
    pub(super) fn is_typed_elsewhere(&self, parameter: &str) -> bool {
        let (Postgres, Subject::Statement { request, .. }) = (self.dialect, self.subject) else { return false };
        let is_integer = |at: usize| at < 64 && request.integer_parameters >> at & 1 == 1;
        parameter_index(parameter).is_some_and(|at| self.repeated_parameters.contains(&at) && !is_integer(at))
    }

    fn is_constant_for(&self, column: Kind, expr: &Expr) -> bool {
        use DataType::{Date, Numeric, Text, Timestamp};
        if self.is_bytes(expr) {
            return false;
        }
        if super::constant::suits(self.dialect, column, expr) {
            return true;
        }
        let kind = match expr {
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } if is_digits(expr) => Kind::Integer,
            // PostgreSQL converts these before it reads a row.
            Expr::TypedString(TypedString { data_type: Date | Timestamp(..), .. }) => return self.dialect == Postgres,
            Expr::Cast { expr, data_type: Date | Numeric(_) | Text | Timestamp(..), .. } => {
                let is_literal = |value: &Value| matches!(value, Value::Number(..) | Value::SingleQuotedString(_));
                return self.dialect == Postgres && matches!(unnested(expr), Expr::Value(it) if is_literal(&it.value));
            }
            Expr::Value(value) => match (&value.value, self.subject) {
                (Value::Null, _) => return true,
                (Value::Number(..), _) if is_digits(expr) => Kind::Integer,
                (Value::Boolean(_), _) => Kind::Integer,
                (Value::Number(..), _) => Kind::Other("number"),
                (Value::SingleQuotedString(_) | Value::NationalStringLiteral(_), _) => Kind::Text,
                (Value::Placeholder(text), _) if self.is_typed_elsewhere(text) => return false,
                (Value::Placeholder(text), Subject::Statement { request, .. }) => {
                    let is_among = |set: u64| parameter_index(text).is_some_and(|at| at < 64 && set >> at & 1 == 1);
                    match (is_among(request.integer_parameters), is_among(request.text_parameters)) {
                        (true, _) if super::constant::takes_any_number(self.dialect, column) => return true,
                        (true, _) => Kind::Integer,
                        (_, true) => Kind::Text,
                        _ => return parameter_index(text).is_some() && !self.converts_strictly(),
                    }
                }
                _ => return false,
            },
            _ => return false,
        };
        kind == column || !self.converts_strictly()
    }

    /// Fails if something that was walked so far can fail, and could meet the rows that a written view leaves out.
    pub(super) fn require_no_failure(&self, all: &Relation) -> Result<()> {
        for id in all.sources.iter().filter(|source| source.unfenced).filter_map(|source| source.table) {
            if self.guard.view(id, 0)?.is_some_and(|view| self.fails_on_hidden_rows(&view.findings)) {
                return Err(Refusal::FailingView(self.schema.label(id)));
            }
        }
        match all.sources.iter().find(|source| source.unfenced) {
            Some(view) if self.findings.may_fail => Err(self.hidden_rows(view)),
            _ => Ok(()),
        }
    }

    /// An engine may sort the rows of a written view's table before it tests them.
    pub(super) fn require_stored_keys(&self, keys: &[OrderByExpr], scope: &Scope) -> Result<()> {
        let is_stored = |key: &OrderByExpr| bound_of(&key.expr, scope).is_some_and(|it| it.field.origin.is_some());
        let hides_rows = scope.from.sources.iter().any(|source| source.unfenced);
        forbid([(
            hides_rows && !keys.iter().all(is_stored),
            "a computed ORDER BY in a write of a view that leaves out rows",
        )])
    }

    /// An upsert or a REPLACE meets the rows of the table, whether or not the view shows them.
    pub(super) fn require_all_rows(&self, targets: &Relation) -> Result<()> {
        let view = targets.sources.iter().find(|source| source.unfenced).and_then(|source| source.table);
        view.map_or(Ok(()), |id| Err(Refusal::HiddenConflict(self.schema.label(id))))
    }

    /// Takes a walked select list.
    pub(super) fn note_search_column(&mut self, from: &Relation, items: &[SelectItem]) {
        let is_passed_on = |column: &Bound| {
            items.iter().any(|item| {
                let (SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, .. }) = item else {
                    return false;
                };
                let mut inner = item;
                while let Expr::Nested(within) | Expr::Collate { expr: within, .. } = inner {
                    inner = within;
                }
                inner.to_string() == *column.sql
            })
        };
        let applies = self.dialect == Sqlite && self.in_view();
        for source in from.sources.iter().filter(|_| applies) {
            let Some(table) = source.table.map(|id| self.schema.table(id)) else { continue };
            let own = source.columns.iter().find(|it| it.hidden && *it.field.name == table.name);
            self.findings.shows_search_column |= own.is_some_and(is_passed_on);
        }
    }

    /// A full-text index is out of reach from outside a fence.
    pub(super) fn require_searchable(&self, column: &str) -> Result<()> {
        match self.fenced_sources.iter().any(|source| column.starts_with(source)) {
            true => Err(Refusal::FencedSearch),
            false => Ok(()),
        }
    }

    /// MySQL converts `0xff` to a column's character set, and may fail, only once a row meets it.
    pub(super) fn is_bytes(&self, expr: &Expr) -> bool {
        let is_bytes = |text: &str| text.starts_with("0x") || text.starts_with("0b");
        self.dialect == MySql
            && matches!(unnested(expr), Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) if is_bytes(text))
    }

    /// An engine may merge a user's table function into the statement, as it does a view. Returns whether it was fenced.
    pub(super) fn fence_function(&mut self, factor: &mut TableFactor, source: &Source) -> Result<bool> {
        let (Some(name), false) = (&source.qualifier, self.in_view() || self.guard.rules.allow_list.is_empty()) else {
            return Ok(false);
        };
        self.count_bytes(2 * factor.to_string().len())?;
        if let TableFactor::Function { lateral, .. } = factor {
            *lateral = false;
        }
        *factor = super::table::written(match self.dialect {
            // The union keeps the planner from trying the caller's operators on the statistics of its tables.
            Postgres => format!(
                "LATERAL (SELECT * FROM {factor} UNION ALL SELECT * FROM {factor} WHERE false LIMIT {}) AS {name}",
                i64::MAX
            ),
            SqlServer => format!("(SELECT TOP ({}) * FROM {factor}) AS {name}", i64::MAX),
            Oracle => format!("(SELECT * FROM {factor} OFFSET 0 ROWS) {name}"),
            Sqlite | MySql => return Ok(false),
        });
        Ok(true)
    }

    fn hidden_rows(&self, view: &Source) -> Refusal {
        Refusal::HiddenRows(view.table.map(|id| self.schema.label(id)).unwrap_or_default())
    }

    /// Walks the WHERE of a write. A target cannot be a subquery, so each row is first looked up in the view.
    /// Unless it `is_sealed`, the comparisons that cannot fail also run before that, where they use indexes.
    pub(super) fn write_condition(&mut self, filter: &mut Expr, scope: &Scope, is_sealed: bool) -> Result<()> {
        let before = std::mem::take(&mut self.findings.may_fail);
        self.condition(filter, scope, "WHERE")?;
        let may_fail = self.findings.may_fail;
        self.findings.may_fail |= before;
        if !(may_fail || is_sealed) || !scope.from.sources.iter().any(|source| source.unfenced) {
            return Ok(());
        }
        let mut parts = conjuncts(filter);
        let is_safe = |part: &Expr| self.compares_safely(unnested(part), scope);
        parts.retain(|part| match part {
            Expr::BinaryOp { left, op: BinaryOperator::Or, right } => is_safe(left) && is_safe(right),
            _ => is_safe(part),
        });
        let mut parts: Vec<_> = parts.into_iter().map(super::fence::enclosed).collect();
        if is_sealed || is_misparsed(self.dialect, filter) {
            parts.clear();
        }
        parts.push(format!("{} = 1", self.if_shown(&format!("CASE WHEN {filter} THEN 1 END"), scope.from)?));
        *filter = verbatim(parts.join(" AND "));
        Ok(())
    }

    /// Walks a value that is written. Only SQL Server may compute it before it has chosen the rows.
    pub(super) fn written_value(&mut self, value: &mut Expr, scope: &Scope) -> Result<()> {
        self.clear(value, scope, "a value that is written")?;
        let is_constant = match &*value {
            Expr::Value(ValueWithSpan { value: Value::Placeholder(text), .. }) => {
                parameter_index(text).is_some() || text.eq_ignore_ascii_case("default")
            }
            other => matches!(other, Expr::Value(_)),
        };
        if self.dialect == SqlServer && !is_constant && scope.from.sources.iter().any(|source| source.unfenced) {
            *value = verbatim(self.if_shown(&value.to_string(), scope.from)?);
        }
        Ok(())
    }

    /// SQL that computes `value` only for the rows that the written views show.
    fn if_shown(&mut self, value: &str, from: &Relation) -> Result<String> {
        let mut tests = Vec::new();
        for source in from.sources.iter().filter(|source| source.unfenced) {
            let id = self.target_table(source)?;
            let key = self.guard.view(id, 0)?.map(|view| view.key.clone()).unwrap_or_default();
            let first = key.first().ok_or_else(|| self.hidden_rows(source))?;
            let (dialect, table, shown) = (self.dialect, self.schema.table(id), self.unique_name("shown"));
            let names: Vec<_> = key.iter().map(|&at| dialect.quote(&table.columns[at].name)).collect();
            let mut view = format!("{}.{}", dialect.quote(&table.schema), dialect.quote(&table.name));
            if dialect == MySql {
                // It reads the table that it writes only through a copy.
                view = format!("(SELECT {} FROM {view} LIMIT {})", names.join(", "), i64::MAX);
            }
            let same = key.iter().zip(&names).map(|(&at, name)| format!("{shown}.{name} = {}", source.columns[at].sql));
            let same = same.collect::<Vec<_>>().join(" AND ");
            // The key is NULL where an outer join found no row.
            tests.push(format!(
                "({} IS NULL OR EXISTS (SELECT 1 FROM {view} {shown} WHERE {same}))",
                source.columns[*first].sql
            ));
        }
        Ok(format!("CASE WHEN {} THEN {value} END", tests.join(" AND ")))
    }
}

/// The column that a walked expression is.
pub(super) fn bound_of<'s>(expr: &Expr, scope: &'s Scope) -> Option<&'s Bound> {
    let Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) = unnested(expr) else { return None };
    parameter_index(sql).is_none().then_some(())?;
    let sources = scope.levels().flat_map(|level| &level.from.sources).flat_map(|source| &source.columns);
    let mut columns = scope.levels().flat_map(|level| &level.from.columns).chain(sources);
    columns.find(|column| *column.sql == **sql)
}

pub(super) fn unnested(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

fn is_digits(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) if text.parse::<i64>().is_ok())
}
