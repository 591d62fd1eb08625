//! A statement's parameters, from the JSON that callers give.

use heimdall_proto::sql::Param;
use serde_json::Value;

pub fn params_from_json(values: &[Value]) -> Vec<Param> {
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
    values.iter().map(param).collect()
}
