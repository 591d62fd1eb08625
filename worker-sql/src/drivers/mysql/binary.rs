//! Values of the binary protocol, as the text protocol would have given them. Only a `FLOAT` differs, since its text
//! has six digits and it holds up to nine.

use heimdall_proto::sql::{Kind, Value};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::mysql::{MySql, MySqlColumn, MySqlRow, MySqlTypeInfo};
use sqlx::{Column as _, Encode, Row as _, Type, TypeInfo};

use crate::drivers::{float_value, value_from_text};

pub fn is_float(column: &MySqlColumn) -> bool {
    column.type_info().name() == "FLOAT"
}

/// Whether it also has the width of a stored one without a scale.
pub fn is_plain_float(column: &MySqlColumn) -> bool {
    is_float(column) && width(column) == 12
}

fn width(column: &MySqlColumn) -> usize {
    let width = serde_json::to_value(column.type_info()).ok().and_then(|it| it["max_size"].as_u64());
    width.and_then(|it| usize::try_from(it).ok()).unwrap_or_default()
}

/// How many digits after the seconds the column's type has.
pub fn fraction_digits(column: &MySqlColumn, kind: Kind) -> usize {
    let whole = match kind {
        Kind::Time => "-838:59:59.".len(),
        Kind::Timestamp => "2000-01-01 00:00:00.".len(),
        _ => return 0,
    };
    let width = width(column);
    // MySQL counts four bytes for each character of a computed one.
    (if width >= 4 * (whole - 1) { width / 4 } else { width }).saturating_sub(whole).min(6)
}

/// `None` if the bytes are not of that kind.
pub fn value(row: &MySqlRow, index: usize, kind: Kind, digits: usize) -> Option<Value> {
    // As an `Option`, a zero date would be NULL.
    let Ok(bytes) = row.try_get_unchecked::<&[u8], _>(index) else { return Some(Value::Null) };
    let text = match (kind, bytes.len()) {
        (Kind::Float, 4) => return Some(float_value(f32::from_le_bytes(bytes.try_into().ok()?))),
        (Kind::Float, _) => return Some(float_value(f64::from_le_bytes(bytes.try_into().ok()?))),
        (Kind::Integer, _) if is_unsigned(row.columns().get(index)?) => {
            row.try_get_unchecked::<u64, _>(index).ok()?.to_string()
        }
        (Kind::Integer, _) => return row.try_get_unchecked(index).ok().map(Value::Integer),
        (Kind::Date | Kind::Timestamp, _) => {
            let [year_low, year_high, month, day, hour, minute, second, micros @ ..] = fields::<11>(bytes)?;
            let date = format!("{:04}-{month:02}-{day:02}", u16::from_le_bytes([year_low, year_high]));
            match kind {
                Kind::Date => date,
                _ => format!("{date} {hour:02}:{minute:02}:{second:02}{}", fraction(micros, digits)),
            }
        }
        (Kind::Time, _) => {
            let [is_negative, a, b, c, d, hour, minute, second, micros @ ..] = fields::<12>(bytes)?;
            let hours = u64::from(u32::from_le_bytes([a, b, c, d])) * 24 + u64::from(hour);
            let sign = if is_negative == 0 { "" } else { "-" };
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros, digits))
        }
        _ => return Some(value_from_text(kind, bytes)),
    };
    Some(value_from_text(kind, text.as_bytes()))
}

/// Only its type tells a `TINYINT(1) UNSIGNED` from a signed one.
fn is_unsigned(column: &MySqlColumn) -> bool {
    let type_info = column.type_info();
    type_info.name() == "YEAR" || <u64 as Type<MySql>>::compatible(type_info)
}

/// A date or a time comes after its length, and without the fields at its end that are zero.
fn fields<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let (sent, mut all) = (bytes.get(1..)?, [0; N]);
    all.get_mut(..sent.len())?.copy_from_slice(sent);
    Some(all)
}

/// Has more than `digits` if the value does.
fn fraction(micros: [u8; 4], digits: usize) -> String {
    let all = format!("{:06}", u32::from_le_bytes(micros));
    match all.trim_end_matches('0').len().max(digits) {
        0 => String::new(),
        length => format!(".{}", &all[..length]),
    }
}

/// A NULL parameter. MariaDB gives the type of any other to the expression around it, and sqlx has no name for this one.
pub struct Null;

impl Type<MySql> for Null {
    fn type_info() -> MySqlTypeInfo {
        let fields = serde_json::json!({"type": "Null", "flags": "", "collation": 63});
        serde_json::from_value(fields).unwrap_or_else(|_| <str as Type<MySql>>::type_info())
    }
}

impl Encode<'_, MySql> for Null {
    fn encode_by_ref(&self, _: &mut Vec<u8>) -> Result<IsNull, BoxDynError> {
        Ok(IsNull::Yes)
    }
}
