//! MySQL only warns if a value does not suit the type that it is converted to. In a write, strict mode makes that an error, also in a view's condition.

use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::barrier::{Kind, bound_of, unnested};

use super::scope::{Field, Scope};
use super::{Findings, Subject, Walker, descend};
use crate::guard::Dialect::MySql;
use crate::guard::text::reveal;

const NUMBER_TYPES: &str =
    "tinyint smallint mediumint int integer bigint decimal numeric float double real year signed unsigned";
const DATE_TYPES: &str = "date datetime timestamp time";
const TEXT_TYPES: &str = "char varchar tinytext text mediumtext longtext json";
const BYTE_TYPES: &str = "binary varbinary tinyblob blob mediumblob longblob";
const GIVE_NUMBERS: &str = "abs avg ceiling char_length connection_id count datediff dayofmonth dayofweek dayofyear floor hour isnull \
                            length minute month octet_length quarter round second sum timestampdiff to_days unix_timestamp week \
                            weekday year yearweek";
const GIVE_DATES: &str = "convert_tz curdate current_date current_timestamp curtime date from_days from_unixtime last_day makedate \
                          now str_to_date sysdate utc_date utc_time utc_timestamp";
const GIVE_TEXTS: &str = "lcase lower ltrim rtrim ucase upper concat current_role current_user database date_format md5 regexp_substr sha2 left replace right \
                          schema session_user substr substring_index system_user unhex user";
const PASS_ON: &str = "coalesce ifnull max min nullif";

/// Values of one class are compared with each other without a conversion that can fail.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::guard) enum Class {
    Number,
    Date,
    Text,
    Bytes,
    /// An `enum` or a `set`: a text that also has a number.
    Choice,
    /// A `bit`: a number, of which a text takes the bytes.
    Bits,
    Own(&'static str),
    /// A quoted constant that looks like more than a text.
    Quoted(Form),
    /// NULL.
    Any,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(in crate::guard) enum Form {
    Number,
    Date,
    Hexadecimal,
}

impl Class {
    fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Bytes | Self::Choice | Self::Quoted(_))
    }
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
            self.findings.condition_may_warn |= !agree(&[one, other].map(|field| (field.class, true)));
        }
    }

    pub(super) fn note_classes(&mut self, subquery: &Query, fields: &[Field]) {
        if self.dialect == MySql && self.in_view() {
            let members = fields.iter().map(|field| (field.class, true)).collect();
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
            Expr::BinaryOp { op: BinaryOperator::Custom(_), .. } => negated(expr).is_none_or(is_truth),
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
            Expr::Case { .. } if class(expr) == Class::Unknown => false,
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
                matches!(&*name, "binary" | "char charset binary")
                    || matches!(&*name, "char" | "char charset utf8mb4")
                        && !matches!(class(expr), Class::Bytes | Class::Bits | Class::Unknown)
                    || name == "signed" && self.column_kind(expr, scope) == Some(Kind::Integer)
                    || class(expr) == Class::Date && class_of_type(&name) == Class::Date
                    || class(expr) == Class::Number && name == "double"
            }
            Expr::Function(call) => match &*call.name.to_string().to_lowercase() {
                "avg" | "sum" => values_of(call).all(is_truth),
                "date" | "month" | "year" => values_of(call).all(|it| class(it) == Class::Date),
                "coalesce" | "ifnull" => {
                    !values_of(call).any(|it| matches!(class(it), Class::Own(_))) || class(expr) != Class::Unknown
                }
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
            .all(|&(class, varies)| !varies || matches!(class, Class::Number | Class::Bits | Class::Date | Class::Any))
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
                bound_of(column, scope).map_or(Class::Unknown, |column| column.field.class)
            }
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) if digits.starts_with("0x") => {
                Class::Bytes
            }
            Expr::Value(ValueWithSpan { value: Value::Number(..) | Value::Boolean(_), .. }) => Class::Number,
            Expr::Value(ValueWithSpan { value: Value::Null, .. }) => Class::Any,
            Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => class_of_quoted(&reveal(text)),
            Expr::Value(_) => Class::Bytes,
            Expr::Prefixed { value, .. } => class(value),
            Expr::Cast { data_type, .. } | Expr::TypedString(TypedString { data_type, .. }) => {
                class_of_type(&data_type.to_string())
            }
            Expr::Collate { expr, .. }
            | Expr::Trim { expr, .. }
            | Expr::Convert { expr, .. }
            | Expr::Substring { expr, .. } => text_of([class(expr)].into_iter()),
            Expr::Case { conditions, else_result, .. } => {
                self.class_among(conditions.iter().map(|it| &it.result).chain(else_result.as_deref()).collect(), scope)
            }
            Expr::Subquery(query) => common(self.classes_of(query).into_iter().map(|(class, _)| class)),
            Expr::BinaryOp { op: Plus | Minus, right, .. } if matches!(**right, Expr::Interval(_)) => Class::Date,
            Expr::Function(call) => match call.name.to_string().to_lowercase() {
                name if is_among(&name, PASS_ON) => self.class_among(values_of(call).collect(), scope),
                name if name == "if" => self.class_among(values_of(call).skip(1).collect(), scope),
                name if is_among(&name, GIVE_NUMBERS) => Class::Number,
                name if is_among(&name, GIVE_DATES) => Class::Date,
                name if is_among(&name, GIVE_TEXTS) => text_of(values_of(call).map(class)),
                _ => self.class_of_function(&call.name),
            },
            // Arithmetic, or a test.
            _ => Class::Number,
        }
    }

    /// That of a walked item of a select list.
    pub(super) fn class_of_item(&self, item: &Expr, scope: &Scope) -> Class {
        if self.dialect == MySql && self.in_view() { self.class_as_it_is(item, scope) } else { Class::Unknown }
    }

    /// Where a quoted constant stays a text, as it does in a select list or a `coalesce`.
    fn class_as_it_is(&self, expr: &Expr, scope: &Scope) -> Class {
        match descend(|| self.class(expr, scope)) {
            Class::Quoted(_) => Class::Text,
            class => class,
        }
    }

    /// That of a value which is one of these. With a text among them it is a text, and no longer an `enum`.
    fn class_among(&self, values: Vec<&Expr>, scope: &Scope) -> Class {
        let classes = Vec::from_iter(values.iter().map(|it| self.class_as_it_is(it, scope)));
        // But a text beside a type such as `uuid` is converted to that.
        if classes.iter().any(|class| class.is_text()) && !classes.iter().any(|class| matches!(class, Class::Own(_))) {
            text_of(classes.into_iter())
        } else {
            common(classes.into_iter())
        }
    }

    fn class_of_function(&self, name: &ObjectName) -> Class {
        let name = name.0.last().and_then(ObjectNamePart::as_ident).map(|ident| MySql.name(ident)).unwrap_or_default();
        let namesakes = self.schema.catalog.functions.iter().filter(|it| MySql.same_name(&it.name, &name));
        Some(common(namesakes.map(|it| class_of_type(&it.returns))))
            .filter(|class| *class != Class::Any)
            .unwrap_or(Class::Unknown)
    }
}

/// The operand of MariaDB's `!`.
pub(super) fn negated(expr: &Expr) -> Option<&Expr> {
    let Expr::BinaryOp { left, op: BinaryOperator::Custom(_), right } = expr else { return None };
    matches!(&**left, Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) if text == "!").then_some(right)
}

/// Whether none that comes from a row has to be converted.
fn agree(members: &[Member]) -> bool {
    let varying = common(members.iter().filter(|(_, varies)| *varies).map(|(class, _)| *class));
    let mut constants = members.iter().filter(|(_, varies)| !varies).map(|(class, _)| *class);
    // A constant that does not convert fails only once a row is compared with it.
    let suits = |constant: Class| match (varying, constant) {
        (Class::Any, _) | (_, Class::Any) => true,
        (Class::Date | Class::Choice | Class::Bits, Class::Number) | (Class::Number | Class::Bits, Class::Bytes) => {
            true
        }
        (Class::Number | Class::Bits, Class::Quoted(form)) => form == Form::Number,
        (Class::Date, Class::Quoted(form)) => form <= Form::Date,
        (Class::Own(_), Class::Quoted(_)) => true,
        _ => varying == constant || varying.is_text() && constant.is_text(),
    };
    varying != Class::Unknown && constants.all(suits)
}

fn class_of_quoted(text: &str) -> Class {
    let has_only = |more: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || more.contains(c));
    match () {
        () if has_only("-.") && text.parse::<f64>().is_ok() => Class::Quoted(Form::Number),
        () if has_only("-.: T/") => Class::Quoted(Form::Date),
        () if has_only("-.:abcdefABCDEF") => Class::Quoted(Form::Hexadecimal),
        () => Class::Text,
    }
}

/// That of a text which is made of these.
fn text_of(mut classes: impl Iterator<Item = Class>) -> Class {
    if classes.any(|class| matches!(class, Class::Bytes | Class::Bits | Class::Unknown)) {
        Class::Bytes
    } else {
        Class::Text
    }
}

pub(super) fn common(classes: impl Iterator<Item = Class>) -> Class {
    let both = |one: Class, other: Class| match () {
        () if one == other => one,
        () if matches!((one, other), (Class::Number, Class::Bits) | (Class::Bits, Class::Number)) => Class::Bits,
        () if !(one.is_text() && other.is_text()) => Class::Unknown,
        () if one == Class::Bytes || other == Class::Bytes => Class::Bytes,
        () => Class::Text,
    };
    classes.filter(|class| *class != Class::Any).reduce(both).unwrap_or(Class::Any)
}

pub(super) fn class_of_type(data_type: &str) -> Class {
    let name = data_type.split(['(', ' ']).next().unwrap_or_default().to_lowercase();
    let classes = [
        (NUMBER_TYPES, Class::Number),
        (DATE_TYPES, Class::Date),
        (TEXT_TYPES, Class::Text),
        (BYTE_TYPES, Class::Bytes),
        ("enum set", Class::Choice),
        ("bit", Class::Bits),
        ("uuid", Class::Own("uuid")),
        ("inet4", Class::Own("inet4")),
        ("inet6", Class::Own("inet6")),
    ];
    let class =
        classes.into_iter().find(|(names, _)| is_among(&name, names)).map_or(Class::Unknown, |(_, class)| class);
    if class == Class::Text && data_type.to_lowercase().ends_with("charset binary") { Class::Bytes } else { class }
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
