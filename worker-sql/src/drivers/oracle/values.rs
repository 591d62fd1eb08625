//! Oracle's values. Dates are in ISO form, since the server's own text depends on each session's NLS settings.

use heimdall_proto::sql::{Kind, Value};
use oracledb::{self as ora, JsonValue, Metadata, OracleIntervalDS, OracleIntervalYM, OracleTimestamp, Row};

use crate::drivers::{DriverError, Result, float_value, value_from_text};

pub fn kind(column: &Metadata) -> Kind {
    match column.db_type().name().trim_start_matches("DB_TYPE_") {
        "NUMBER" if column.scale() == 0 && column.precision() > 0 => Kind::Integer,
        "NUMBER" => Kind::Decimal,
        "BINARY_INTEGER" => Kind::Integer,
        "BINARY_DOUBLE" | "BINARY_FLOAT" => Kind::Float,
        "BOOLEAN" => Kind::Bool,
        "DATE" | "TIMESTAMP" | "TIMESTAMP_TZ" | "TIMESTAMP_LTZ" => Kind::Timestamp,
        "RAW" | "LONG_RAW" | "BLOB" => Kind::Binary,
        "JSON" => Kind::Json,
        _ => Kind::Text,
    }
}

pub fn decode(row: &Row, index: usize, column: &Metadata) -> Result<Value> {
    let db_type = column.db_type();
    let value = match kind(column) {
        // Oracle has one type for all numbers, so a count is told from an amount only by its value.
        Kind::Integer | Kind::Decimal => row
            .get::<Option<String>>(index)
            .map(|text| text.map(|text| value_from_text(Kind::Integer, text.as_bytes()))),
        Kind::Float if db_type == ora::DB_TYPE_BINARY_FLOAT => cell(row, index, float_value::<f32>),
        Kind::Float => cell(row, index, float_value::<f64>),
        Kind::Bool => cell(row, index, Value::Bool),
        Kind::Binary => cell(row, index, Value::Binary),
        Kind::Timestamp => cell(row, index, |value: OracleTimestamp| Value::Text(timestamp(&value))),
        Kind::Json => match row.get::<Option<JsonValue>>(index) {
            Ok(Some(value)) => return json(&value).map(Value::Text).ok_or_else(|| unreadable(column)),
            other => other.map(|_| None),
        },
        _ if db_type == ora::DB_TYPE_INTERVAL_DS => cell(row, index, shown::<OracleIntervalDS>),
        _ if db_type == ora::DB_TYPE_INTERVAL_YM => cell(row, index, shown::<OracleIntervalYM>),
        _ => cell(row, index, Value::Text),
    };
    Ok(value.map_err(|_| unreadable(column))?.unwrap_or(Value::Null))
}

fn cell<'a, T: ora::FromDbValue<'a>>(
    row: &'a Row,
    index: usize,
    convert: impl FnOnce(T) -> Value,
) -> std::result::Result<Option<Value>, ora::Error> {
    Ok(row.get::<Option<T>>(index)?.map(convert))
}

fn shown<T: ToString>(value: T) -> Value {
    Value::Text(value.to_string())
}

fn unreadable(column: &Metadata) -> DriverError {
    let (name, data_type) = (column.name(), column.data_type());
    DriverError::Other(format!("`{name}` is of type {data_type}, which cannot be read exactly; convert it to text"))
}

/// The driver gives a time with a zone in UTC.
fn timestamp(value: &OracleTimestamp) -> String {
    let text = value.to_string().replacen('T', " ", 1);
    let digits = text.trim_end_matches('Z').trim_end_matches('0').trim_end_matches('.');
    if value.is_utc() { format!("{digits} +00:00") } else { digits.to_owned() }
}

/// As `JSON_SERIALIZE` with `ORDERED` writes it. Numbers keep all their digits.
fn json(value: &JsonValue) -> Option<String> {
    let string = |text: &str| serde_json::Value::from(text).to_string();
    Some(match value {
        JsonValue::Null => "null".into(),
        JsonValue::Boolean(value) => value.to_string(),
        JsonValue::Number(value) => value.to_string(),
        JsonValue::BinaryDouble(value) => serde_json::to_string(&float_value(value).as_json()).ok()?,
        JsonValue::BinaryFloat(value) => serde_json::to_string(&float_value(value).as_json()).ok()?,
        JsonValue::String(text) => string(text),
        JsonValue::Timestamp(value) => string(&value.to_string()),
        JsonValue::IntervalDS(value) => string(&value.to_string()),
        JsonValue::IntervalYM(value) => string(&value.to_string()),
        JsonValue::Raw(bytes) | JsonValue::JsonId(bytes) => string(&hex::encode_upper(bytes)),
        JsonValue::JsonArray(items) => format!("[{}]", items.iter().map(json).collect::<Option<Vec<_>>>()?.join(",")),
        JsonValue::JsonObject(fields) => {
            let fields = fields.iter().map(|(name, value)| Some(format!("{}:{}", string(name), json(value)?)));
            let mut fields = fields.collect::<Option<Vec<_>>>()?;
            fields.sort();
            format!("{{{}}}", fields.join(","))
        }
        JsonValue::Vector(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_keep_every_digit_and_no_padding() {
        for (value, expected) in [
            (OracleTimestamp::new_date(2020, 10, 10), "2020-10-10 00:00:00"),
            (OracleTimestamp::new_timestamp(2024, 2, 29, 23, 59, 50, 123_456_789), "2024-02-29 23:59:50.123456789"),
            (OracleTimestamp::new_utc_timestamp(2024, 3, 1, 0, 0, 0, 500_000_000), "2024-03-01 00:00:00.5 +00:00"),
        ] {
            assert_eq!(timestamp(&value), expected);
        }
    }
}
