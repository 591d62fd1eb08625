//! PostgreSQL's text forms.

use heimdall_proto::sql::{Kind, Param, Value};
use postgres_protocol::Oid;

use crate::drivers::value_from_text;

const INFERRED: Oid = 0;
const BOOL: Oid = 16;
const INT8: Oid = 20;
const INT4: Oid = 23;
const NUMERIC: Oid = 1700;

/// The numbers are those of `pg_type.dat`, which never change. A domain is described by its base type.
pub fn kind(oid: Oid) -> Kind {
    match oid {
        BOOL => Kind::Bool,
        17 => Kind::Binary,
        INT8 | 21 | INT4 | 26 => Kind::Integer,
        700 | 701 => Kind::Float,
        NUMERIC => Kind::Decimal,
        1082 => Kind::Date,
        1083 | 1266 => Kind::Time,
        1114 | 1184 => Kind::Timestamp,
        114 | 3802 => Kind::Json,
        _ => Kind::Text,
    }
}

pub fn decode(kind: Kind, text: &[u8]) -> Value {
    match text.strip_prefix(b"\\x").filter(|_| kind == Kind::Binary).map(hex::decode) {
        Some(Ok(bytes)) => Value::Binary(bytes),
        _ => value_from_text(kind, text),
    }
}

/// A parameter has the type that it would have as a literal, so a string becomes whatever its place needs.
pub fn declared_type(param: &Param) -> Oid {
    match param {
        Param::Bool(_) => BOOL,
        Param::Integer(value) if i32::try_from(*value).is_ok() => INT4,
        Param::Integer(_) => INT8,
        Param::Float(_) => NUMERIC,
        Param::Null | Param::Text(_) | Param::Json(_) => INFERRED,
    }
}

pub fn is_list(param: &Param) -> bool {
    matches!(param, Param::Json(json) if json.starts_with('['))
}

/// A list becomes an array where the server `wants_array`, and is JSON text anywhere else.
pub fn encode(param: &Param, wants_array: bool) -> Option<String> {
    Some(match param {
        Param::Null => return None,
        Param::Bool(value) => value.to_string(),
        Param::Integer(value) => value.to_string(),
        Param::Float(value) => format!("{value:?}"),
        Param::Json(json) if wants_array && is_list(param) => {
            serde_json::from_str(json).map_or_else(|_| json.clone(), |list| array_element(&list))
        }
        Param::Text(text) | Param::Json(text) => text.clone(),
    })
}

fn array_element(value: &serde_json::Value) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    match value {
        serde_json::Value::Array(items) => {
            format!("{{{}}}", items.iter().map(array_element).collect::<Vec<_>>().join(","))
        }
        serde_json::Value::Null => "NULL".into(),
        serde_json::Value::String(text) => quoted(text),
        other => quoted(&other.to_string()),
    }
}
