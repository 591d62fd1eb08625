//! MySQL only warns if a value does not suit the type that it is converted to. In a write, strict mode makes that an error, also in a view's condition.

use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::barrier::{bound_of, unnested};
use super::scope::{Field, Scope};
use super::{Findings, Operand, Subject, Walker, descend};
use crate::guard::Dialect::MySql;

const NUMBER_TYPES: &str =
    "tinyint smallint mediumint int integer bigint decimal numeric float double real bit year signed unsigned";
const DATE_TYPES: &str = "date datetime timestamp time";
const TEXT_TYPES: &str = "char varchar binary varbinary tinytext text mediumtext longtext tinyblob blob mediumblob longblob enum set json \
                          uuid inet4 inet6";
const GIVE_NUMBERS: &str =
    "avg char_length count isnull length month octet_length sum year connection_id dayofmonth unix_timestamp";
const GIVE_DATES: &str =
    "date curdate curtime current_date current_timestamp now sysdate utc_date utc_timestamp from_unixtime makedate";
const GIVE_TEXTS: &str = "lcase lower ltrim rtrim ucase upper concat current_role current_user database date_format left replace right \
                          schema session_user substr substring_index system_user unhex user";
const PASS_ON: &str = "coalesce ifnull max min nullif";

/// Values of one class are compared with each other without a conversion that can fail.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Number,
    Date,
    Text,
    /// A constant that takes the class of what it meets.
    Any,
    Unknown,
}

/// A class, and whether the value comes from a row.
type Member = (Class, bool);

impl Walker<'_> {
    /// Whether a view's own condition can fail in this statement.
    pub(super) fn may_fail_within(&self, view: &Findings) -> bool {
        let writes = matches!(self.subject, Subject::Statement { request, .. } if request.write);
        view.condition_may_fail || writes && view.condition_may_warn
    }

    /// Notes a walked part of a view that uses some column.
    pub(super) fn note_conversion(&mut self, expr: &Expr, scope: &Scope) {
        if self.dialect == MySql && self.converts(expr, scope) {
            self.findings.computation_may_warn = true;
            self.findings.condition_may_warn |= self.open_conditions > 0;
        }
    }

    /// Notes a whole condition of a view.
    pub(super) fn note_truth(&mut self, condition: &Expr, scope: &Scope) {
        self.findings.condition_may_warn |= self.dialect == MySql && self.in_view() && !self.is_truth(condition, scope);
    }

    /// Notes two columns that USING sets equal.
    pub(super) fn note_mixed(&mut self, one: &Field, other: &Field) {
        if self.dialect == MySql && self.in_view() {
            self.findings.condition_may_warn |= !agree(&[one, other].map(|field| (self.class_of_field(field), true)));
        }
    }

    pub(super) fn note_classes(&mut self, subquery: &Query, fields: &[Field]) {
        if self.dialect == MySql && self.in_view() {
            let members = fields.iter().map(|field| (self.class_of_field(field), true)).collect();
            self.subquery_classes.insert(subquery.to_string(), members);
        }
    }

    /// Only for what cannot fail in a read.
    fn converts(&self, expr: &Expr, scope: &Scope) -> bool {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or, Spaceship};
        let (is_truth, class) = (|it: &Expr| self.is_truth(it, scope), |it: &Expr| self.class(it, scope));
        let row = |it: &Expr| self.members(it, scope);
        let rows_agree = |rows: Vec<Vec<Member>>| {
            let at = |at: usize| {
                Vec::from_iter(rows.iter().map(|row| row.get(at).copied().unwrap_or((Class::Unknown, true))))
            };
            (0..rows.iter().map(Vec::len).max().unwrap_or_default()).all(|place| agree(&at(place)))
        };
        let is_safe = match expr {
            Expr::BinaryOp { left, op: And | Or, right } => is_truth(left) && is_truth(right),
            Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship, right }
            | Expr::AnyOp { left, right, .. }
            | Expr::AllOp { left, right, .. } => rows_agree(vec![row(left), row(right)]),
            Expr::Between { expr, low, high, .. } => rows_agree(vec![row(expr), row(low), row(high)]),
            Expr::In { expr, target: InTarget::List(list), .. } => {
                rows_agree(list.iter().chain([&**expr]).map(row).collect())
            }
            Expr::In { expr, target: InTarget::Subquery(query), .. } => {
                rows_agree(vec![row(expr), self.classes_of(query)])
            }
            Expr::Case { operand: Some(operand), conditions, .. } => {
                rows_agree(conditions.iter().map(|it| &it.condition).chain([&**operand]).map(row).collect())
            }
            Expr::Case { conditions, .. } => conditions.iter().all(|it| is_truth(&it.condition)),
            Expr::UnaryOp { expr, .. }
            | Expr::IsTrue(expr)
            | Expr::IsNotTrue(expr)
            | Expr::IsFalse(expr)
            | Expr::IsNotFalse(expr) => is_truth(expr),
            Expr::Cast { expr, data_type, .. } => {
                let name = data_type.to_string().to_lowercase();
                matches!(&*name, "char" | "binary" | "char charset utf8mb4" | "char charset binary")
                    || class(expr) == Class::Date && class_of_type(&name) == Class::Date
                    || class(expr) == Class::Number && name == "double"
            }
            Expr::Function(call) => match &*call.name.to_string().to_lowercase() {
                "avg" | "sum" => values_of(call).all(is_truth),
                "date" | "month" | "year" => values_of(call).all(|it| class(it) == Class::Date),
                "nullif" => rows_agree(values_of(call).map(row).collect()),
                _ => true,
            },
            _ => true,
        };
        !is_safe
    }

    fn is_truth(&self, expr: &Expr, scope: &Scope) -> bool {
        self.members(expr, scope)
            .iter()
            .all(|&(class, varies)| !varies || matches!(class, Class::Number | Class::Date | Class::Any))
    }

    fn members(&self, row: &Expr, scope: &Scope) -> Vec<Member> {
        match unnested(row) {
            Expr::Tuple(values) => values.iter().flat_map(|value| descend(|| self.members(value, scope))).collect(),
            Expr::Subquery(query) => self.classes_of(query),
            value => vec![(self.class(value, scope), has_column(value, scope))],
        }
    }

    fn classes_of(&self, subquery: &Query) -> Vec<Member> {
        self.subquery_classes.get(&subquery.to_string()).cloned().unwrap_or_else(|| vec![(Class::Unknown, true)])
    }

    fn class(&self, expr: &Expr, scope: &Scope) -> Class {
        use BinaryOperator::{Minus, Plus};
        let class = |it: &Expr| descend(|| self.class(it, scope));
        match unnested(expr) {
            column @ Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }) => {
                bound_of(column, scope).map_or(Class::Unknown, |column| self.class_of_field(&column.field))
            }
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.starts_with("0x") => {
                Class::Any
            }
            Expr::Value(ValueWithSpan { value: Value::Number(..) | Value::Boolean(_), .. }) => Class::Number,
            Expr::Value(_) | Expr::Prefixed { .. } => Class::Any,
            Expr::Cast { data_type, .. } | Expr::TypedString(TypedString { data_type, .. }) => {
                class_of_type(&data_type.to_string())
            }
            Expr::Collate { .. } | Expr::Trim { .. } | Expr::Convert { .. } | Expr::Substring { .. } => Class::Text,
            Expr::Case { conditions, else_result, .. } => {
                common(conditions.iter().map(|it| &it.result).chain(else_result.as_deref()).map(class))
            }
            Expr::Subquery(query) => common(self.classes_of(query).into_iter().map(|(class, _)| class)),
            Expr::BinaryOp { op: Plus | Minus, right, .. } if matches!(**right, Expr::Interval(_)) => Class::Date,
            Expr::Function(call) => match call.name.to_string().to_lowercase() {
                name if is_among(&name, PASS_ON) => common(values_of(call).map(class)),
                name if is_among(&name, GIVE_NUMBERS) => Class::Number,
                name if is_among(&name, GIVE_DATES) => Class::Date,
                name if is_among(&name, GIVE_TEXTS) => Class::Text,
                // An owner's function is trusted to suit what it is compared with.
                name if name.contains('`') => Class::Any,
                _ => Class::Unknown,
            },
            // Arithmetic, or a test.
            _ => Class::Number,
        }
    }

    /// A computed column has that of the columns behind it, and a count has none behind it.
    fn class_of_field(&self, field: &Field) -> Class {
        let class = |operand: &Operand| match *operand {
            Operand::Stored((id, at)) => {
                self.schema.table(id).columns.get(at).map_or(Class::Unknown, |it| class_of_type(&it.data_type))
            }
            Operand::Picking(_) | Operand::Unstored(..) => Class::Number,
        };
        field.inputs.as_deref().map_or(Class::Unknown, |inputs| common(inputs.iter().map(class)))
    }
}

/// Whether none that comes from a row has to be converted.
fn agree(members: &[Member]) -> bool {
    let varying = common(members.iter().filter(|(_, varies)| *varies).map(|(class, _)| *class));
    let mut constants = members.iter().filter(|(_, varies)| !varies).map(|(class, _)| *class);
    match varying {
        Class::Any | Class::Date => true,
        Class::Number => constants.all(|class| class != Class::Date),
        Class::Text => constants.all(|class| matches!(class, Class::Text | Class::Any)),
        Class::Unknown => false,
    }
}

fn common(classes: impl Iterator<Item = Class>) -> Class {
    let classes = classes.filter(|class| *class != Class::Any);
    classes.reduce(|one, other| if one == other { one } else { Class::Unknown }).unwrap_or(Class::Any)
}

fn class_of_type(data_type: &str) -> Class {
    let name = data_type.split(['(', ' ']).next().unwrap_or_default().to_lowercase();
    let classes = [(NUMBER_TYPES, Class::Number), (DATE_TYPES, Class::Date), (TEXT_TYPES, Class::Text)];
    classes.into_iter().find(|(names, _)| is_among(&name, names)).map_or(Class::Unknown, |(_, class)| class)
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

pub(in crate::guard) fn values_of(call: &Function) -> impl Iterator<Item = &Expr> {
    let arguments = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
    arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    })
}

/// Or a subquery.
fn has_column(expr: &Expr, scope: &Scope) -> bool {
    let is_column = |part: &Expr| matches!(part, Expr::Subquery(_)) || bound_of(part, scope).is_some();
    visit_expressions(expr, |part| if is_column(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}
