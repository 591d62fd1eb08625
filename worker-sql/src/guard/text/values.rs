//! Where its grammar wants a constant, the parser also takes `@ name` or `"name"`, which a server reads as a column.

use std::ops::ControlFlow;

use sqlparser::ast::{Statement, Value, ValueWithSpan, Visit, Visitor};

use super::is_parameter;
use crate::guard::Refusal;

/// Refuses any value that is neither a constant nor a parameter, wherever it stands.
pub(super) fn check_all(statement: &Statement) -> Result<(), Refusal> {
    statement.visit(&mut Values).break_value().map_or(Ok(()), Err)
}

struct Values;

impl Visitor for Values {
    type Break = Refusal;

    fn pre_visit_value(&mut self, value: &ValueWithSpan) -> ControlFlow<Refusal> {
        check_value(&value.value).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

pub(in crate::guard) fn check_value(value: &Value) -> Result<(), Refusal> {
    match value {
        Value::Placeholder(text) if !is_parameter(text) => {
            Err(Refusal::Syntax(format!("write the placeholder `{text}` as `$1`, `$2`, …")))
        }
        Value::Placeholder(_)
        | Value::Null
        | Value::Number(..)
        | Value::Boolean(_)
        | Value::SingleQuotedString(_)
        | Value::NationalStringLiteral(_)
        | Value::HexStringLiteral(_)
        | Value::SingleQuotedByteStringLiteral(_) => Ok(()),
        other => Err(Refusal::quoting(other)),
    }
}
