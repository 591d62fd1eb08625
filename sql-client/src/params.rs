//! A statement's parameters, from the JSON that callers give.

use heimdall_proto::sql::Param;
use serde_json::Value;

use crate::Error;

pub fn params_from_json(values: &[Value]) -> Result<Vec<Param>, Error> {
    if let Some(at) = values.iter().position(may_be_rounded) {
        return Err(Error::Failed(format!(
            "parameter {} has a number past 64 bits, which may have lost digits on its way; send it as a string, and cast it",
            at + 1
        )));
    }
    let param = |value: &Value| match value {
        Value::Null => Param::Null,
        Value::Bool(value) => Param::Bool(*value),
        Value::Number(number) => match (number.as_i64(), number.as_f64().filter(|_| number.is_f64())) {
            (Some(integer), _) => Param::Integer(integer),
            (_, Some(float)) => Param::Float(float),
            // Past 2^63. A float would round it.
            _ => Param::Text(number.to_string()),
        },
        Value::String(text) => Param::Text(text.clone()),
        Value::Array(_) | Value::Object(_) => Param::Json(value.to_string()),
    };
    Ok(values.iter().map(param).collect())
}

/// The JSON parser makes a float of an integer that does not fit, and then it looks like any other.
fn may_be_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|it| it.abs() >= 2f64.powi(63)),
        Value::Array(items) => items.iter().any(may_be_rounded),
        Value::Object(fields) => fields.values().any(may_be_rounded),
        _ => false,
    }
}
