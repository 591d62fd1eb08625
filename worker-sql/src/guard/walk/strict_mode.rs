//! MySQL only warns if a value does not suit the type that it is converted to. In a write, strict mode makes that an error,
//! also in a view's own condition, and the caller's conditions would choose whether the engine gets to such a row.
//!
//! So they reach a view only if it is made of the few forms listed here. A form that is missing costs a write its indexes.

use sqlparser::ast::*;

use super::barrier::{Kind, bound_of, unnested};
use super::scope::{Relation, Scope};
use super::{Findings, Result, Subject, Walker, constant, descend};
use crate::guard::Dialect::MySql;
use crate::guard::Refusal;
use crate::guard::schema::ColumnId;
use crate::guard::text::reveal;

const CLOCKS: &str = "now curdate current_date current_timestamp utc_date utc_timestamp";
const NAMES: &str = "current_user database session_user user";
/// No unit takes the clock out of range with so few.
const LONGEST_INTERVAL: u16 = 1000;

/// Values of one class are compared with each other without a conversion that can fail.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Number,
    Text,
    Bytes,
    Date,
    Timestamp,
}

impl Walker<'_> {
    /// Whether a view's own condition can fail in this statement.
    pub(super) fn may_fail_within(&self, view: &Findings) -> bool {
        let writes = matches!(self.subject, Subject::Statement { request, .. } if request.write);
        self.fails_on_hidden_rows(view)
            || writes && self.dialect == MySql && (view.condition_may_warn || view.mixes_columns)
    }

    /// Whether the write's target is such a view, so that no condition of the caller's may run before the view's own.
    /// `is_plain` unless the caller has another way to choose which rows the engine gets to.
    pub(super) fn seals_target(&self, all: &Relation, is_plain: bool) -> Result<bool> {
        for id in all.sources.iter().filter(|source| source.unfenced).filter_map(|source| source.table) {
            if let Some(view) = self.guard.view(id, 0)?.filter(|view| self.may_fail_within(&view.findings)) {
                let can_seal = is_plain && all.sources.len() == 1 && !view.key.is_empty();
                return if can_seal { Ok(true) } else { Err(Refusal::ConvertingView(self.schema.label(id))) };
            }
        }
        Ok(false)
    }

    /// Notes a walked part of a view. Its operands have been noted already.
    pub(super) fn note_conversion(&mut self, expr: &Expr, scope: &Scope) {
        if self.dialect == MySql && !self.is_silent(expr, scope) {
            self.risks.warns += 1;
            self.findings.computation_may_warn = true;
            // Only the outermost select list waits until a row is known to be shown.
            self.findings.condition_may_warn |= self.open_conditions > 0 || self.level > 1;
        }
    }

    /// Notes a whole condition of a view.
    pub(super) fn note_truth(&mut self, condition: &Expr, scope: &Scope) {
        if self.dialect == MySql && self.in_view() {
            self.findings.condition_may_warn |= self.class(condition, scope) != Some(Class::Number);
        }
    }

    fn is_silent(&self, expr: &Expr, scope: &Scope) -> bool {
        let are = |class, operands: &[&Expr]| operands.iter().all(|it| self.class(it, scope) == Some(class));
        let agree = |one: &Expr, other: &Expr| match (self.class(one, scope), self.class(other, scope)) {
            (Some(ours), Some(theirs)) => ours == theirs || converts_to(ours, other) || converts_to(theirs, one),
            _ => false,
        };
        match expr {
            Expr::Value(_) | Expr::Nested(_) | Expr::Interval(_) | Expr::Exists { .. } => true,
            Expr::IsNull(_) | Expr::IsNotNull(_) => true,
            Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
                are(Class::Number, &[left, right])
            }
            Expr::BinaryOp { left, op, right } if compares(op) => agree(left, right),
            Expr::Between { expr, low, high, .. } => agree(expr, low) && agree(expr, high) && !is_quoted(expr),
            Expr::In { expr, target: InTarget::List(list), .. } => {
                list.iter().all(|item| agree(expr, item)) && !is_quoted(expr)
            }
            Expr::In { expr, target: InTarget::Subquery(_), .. } => {
                self.last_origin.and_then(|it| self.class_of_column(it)).is_some_and(|class| are(class, &[expr]))
            }
            Expr::Like { expr, pattern, escape_char: None, .. } => are(Class::Text, &[expr, pattern]),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } | Expr::IsTrue(expr) | Expr::IsFalse(expr) => {
                are(Class::Number, &[expr])
            }
            _ => match negated(expr) {
                Some(operand) => are(Class::Number, &[operand]),
                None => self.class(expr, scope).is_some(),
            },
        }
    }

    /// `None` unless it is a test, a stored column, or a value that is computed from those without a conversion.
    fn class(&self, expr: &Expr, scope: &Scope) -> Option<Class> {
        use BinaryOperator::{And, Minus, Or, Plus};
        let class = |it: &Expr| descend(|| self.class(it, scope));
        match unnested(expr) {
            Expr::Value(value) => match &value.value {
                Value::Placeholder(word) if is_among(word, CLOCKS) => Some(Class::Date),
                Value::Placeholder(_) => self.class_of_column(bound_of(expr, scope)?.field.origin?),
                Value::Number(digits, _) if digits.starts_with("0x") => Some(Class::Bytes),
                Value::Number(..) => constant::suits(MySql, Kind::Integer, unnested(expr)).then_some(Class::Number),
                Value::Boolean(_) => Some(Class::Number),
                Value::SingleQuotedString(_) => Some(Class::Text),
                _ => None,
            },
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                constant::suits(MySql, Kind::Integer, unnested(expr)).then_some(Class::Number)
            }
            Expr::Prefixed { prefix, value } if prefix.value == "_utf8mb4" && is_quoted(value) => Some(Class::Text),
            // The server writes this itself where two character sets meet.
            Expr::Convert { expr, data_type: None, charset: Some(name), .. } if name.to_string() == "utf8mb4" => {
                class(expr).filter(|class| *class == Class::Text)
            }
            Expr::BinaryOp { left, op: Plus | Minus, right } => {
                let Expr::Interval(interval) = &**right else { return None };
                let is_short = interval.value.to_string().parse::<u16>().is_ok_and(|units| units <= LONGEST_INTERVAL);
                (is_short && is_clock(left)).then_some(Class::Date)
            }
            Expr::Function(call) if call.name.to_string() == "count" => Some(Class::Number),
            Expr::Subquery(query) => match &query.body.as_select()?.projection[..] {
                [item] if item.to_string().starts_with("count(") => Some(Class::Number),
                _ => None,
            },
            Expr::Function(call) if call.over.is_none() => {
                self.class_of_call(call, values_of(call).map(class).collect())
            }
            Expr::BinaryOp { op, .. } if compares(op) || matches!(op, And | Or) => Some(Class::Number),
            Expr::Between { .. } | Expr::In { .. } | Expr::Like { .. } | Expr::Exists { .. } => Some(Class::Number),
            Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsTrue(_) | Expr::IsFalse(_) => Some(Class::Number),
            Expr::UnaryOp { op: UnaryOperator::Not, .. } => Some(Class::Number),
            other => negated(other).map(|_| Class::Number),
        }
    }

    fn class_of_call(&self, call: &Function, arguments: Option<Vec<Class>>) -> Option<Class> {
        use Class::{Number, Text};
        match (&*call.name.to_string().to_lowercase(), &arguments?[..]) {
            (name, []) if is_among(name, CLOCKS) => Some(Class::Date),
            (name, []) if is_among(name, NAMES) => Some(Text),
            ("lcase" | "lower" | "ucase" | "upper", [Text]) | ("substring_index", [Text, Text, Number]) => Some(Text),
            ("coalesce" | "ifnull", [one @ (Text | Number), other]) if one == other => Some(*one),
            // An owner's function is trusted. A built-in one is not in backquotes.
            (name, []) if name.ends_with('`') => {
                let name = MySql.name(call.name.0.last()?.as_ident()?);
                let namesakes = self.schema.catalog.functions.iter().filter(|it| MySql.same_name(&it.name, &name));
                let classes = namesakes.map(|it| class_of_type(&it.returns).filter(|it| matches!(it, Text | Number)));
                classes.reduce(|one, other| one.filter(|_| one == other))?
            }
            _ => None,
        }
    }

    fn class_of_column(&self, (id, at): ColumnId) -> Option<Class> {
        class_of_type(&self.schema.table(id).columns.get(at)?.data_type)
    }
}

/// The operand of MariaDB's `!`.
pub(super) fn negated(expr: &Expr) -> Option<&Expr> {
    let Expr::BinaryOp { left, op: BinaryOperator::Custom(_), right } = expr else { return None };
    matches!(&**left, Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) if text == "!").then_some(right)
}

fn compares(operator: &BinaryOperator) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship)
}

/// Whether a constant of another class is valid in this one.
fn converts_to(class: Class, value: &Expr) -> bool {
    match (class, unnested(value)) {
        (Class::Number, Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. })) => {
            reveal(text).parse::<u32>().is_ok()
        }
        (Class::Date, value) => constant::suits(MySql, Kind::Other("datetime"), value),
        (Class::Timestamp, value) => constant::suits(MySql, Kind::Other("timestamp"), value) || is_moved_clock(value),
        _ => false,
    }
}

fn is_quoted(expr: &Expr) -> bool {
    matches!(unnested(expr), Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(_), .. }))
}

fn is_clock(expr: &Expr) -> bool {
    match unnested(expr) {
        Expr::Function(call) => is_among(&call.name.to_string(), CLOCKS),
        other => matches!(other, Expr::Value(it) if is_among(&it.value.to_string(), CLOCKS)),
    }
}

fn is_moved_clock(expr: &Expr) -> bool {
    is_clock(expr) || matches!(unnested(expr), Expr::BinaryOp { left, op, .. } if !compares(op) && is_clock(left))
}

fn class_of_type(data_type: &str) -> Option<Class> {
    let classes = [
        ("bit tinyint smallint mediumint int integer bigint decimal float double", Class::Number),
        ("char varchar tinytext text mediumtext longtext enum", Class::Text),
        ("binary varbinary", Class::Bytes),
        ("date datetime", Class::Date),
        ("timestamp", Class::Timestamp),
    ];
    let name = data_type.split(['(', ' ']).next()?;
    classes.into_iter().find(|(names, _)| is_among(name, names)).map(|(_, class)| class)
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|it| it.eq_ignore_ascii_case(name))
}

pub(in crate::guard) fn values_of(call: &Function) -> impl Iterator<Item = &Expr> {
    let arguments = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
    arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    })
}
