//! SQL Server's values, in the text that `sqlcmd` shows. The encodings are those of MS-TDS, section 2.2.5.5.1.

use chrono::{Days, NaiveDate, NaiveDateTime, TimeDelta};
use heimdall_proto::sql::{Kind, Value};
use tiberius::time::{DateTime2, Time};
use tiberius::{ColumnData, ColumnType};

use crate::drivers::{DriverError, Result, float_value};

/// The driver divides money's ten-thousandths as a float. Below this, rounding gives them back exactly.
const EXACT_MONEY: f64 = 1e11;

pub fn kind(column_type: ColumnType) -> Kind {
    use ColumnType as T;
    match column_type {
        T::Bit | T::Bitn => Kind::Bool,
        T::Int1 | T::Int2 | T::Int4 | T::Int8 | T::Intn => Kind::Integer,
        T::Float4 | T::Float8 | T::Floatn => Kind::Float,
        T::Money | T::Money4 | T::Decimaln | T::Numericn => Kind::Decimal,
        T::Daten => Kind::Date,
        T::Timen => Kind::Time,
        T::Datetime | T::Datetime4 | T::Datetimen | T::Datetime2 | T::DatetimeOffsetn => Kind::Timestamp,
        T::BigVarBin | T::BigBinary | T::Image | T::Udt => Kind::Binary,
        _ => Kind::Text,
    }
}

pub fn decode(kind: Kind, data: &ColumnData<'_>) -> Result<Value> {
    let text = |text: Option<String>| text.map(Value::Text);
    let value = match data {
        ColumnData::U8(value) => value.map(|value| Value::Integer(value.into())),
        ColumnData::I16(value) => value.map(|value| Value::Integer(value.into())),
        ColumnData::I32(value) => value.map(|value| Value::Integer(value.into())),
        ColumnData::I64(value) => value.map(Value::Integer),
        ColumnData::Bit(value) => value.map(Value::Bool),
        ColumnData::F64(Some(money)) if kind == Kind::Decimal => {
            if money.abs() >= EXACT_MONEY {
                let advice = "a money value is too large to read exactly; cast it to decimal(19, 4)";
                return Err(DriverError::Other(advice.into()));
            }
            text(Some(format!("{money:.4}")))
        }
        ColumnData::F32(value) => value.map(float_value),
        ColumnData::F64(value) => value.map(float_value),
        ColumnData::Numeric(value) => text(value.map(|value| decimal(value.value(), value.scale()))),
        ColumnData::String(value) => text(value.as_deref().map(Into::into)),
        ColumnData::Guid(value) => text(value.map(|value| value.to_string().to_uppercase())),
        ColumnData::Xml(value) => text(value.as_ref().map(ToString::to_string)),
        ColumnData::Binary(value) => value.as_deref().map(|bytes| Value::Binary(bytes.to_vec())),
        ColumnData::Date(value) => text(value.map(|date| midnight(1, date.days().into()).date().to_string())),
        ColumnData::Time(value) => text(value.map(|time| clock(midnight(1, 0), time, "%T"))),
        ColumnData::DateTime2(value) => text(value.map(|value| timestamp(value, 0))),
        // It travels in UTC, beside its offset in minutes.
        ColumnData::DateTimeOffset(value) => text(value.map(|value| {
            let (sign, minutes) = (if value.offset() < 0 { '-' } else { '+' }, value.offset().unsigned_abs());
            format!("{} {sign}{:02}:{:02}", timestamp(value.datetime2(), value.offset()), minutes / 60, minutes % 60)
        })),
        // In 300ths of a second.
        ColumnData::DateTime(value) => text(value.map(|value| {
            let millis = (u64::from(value.seconds_fragments()) * 10 + 1) / 3;
            clock(midnight(1900, value.days().into()), Time::new(millis, 3), "%F %T")
        })),
        ColumnData::SmallDateTime(value) => text(value.map(|value| {
            clock(midnight(1900, value.days().into()), Time::new(u64::from(value.seconds_fragments()) * 60, 0), "%F %T")
        })),
    };
    Ok(value.unwrap_or(Value::Null))
}

fn decimal(digits: i128, scale: u8) -> String {
    let mut text = format!("{:0>width$}", digits.unsigned_abs(), width = usize::from(scale) + 1);
    if scale > 0 {
        text.insert(text.len() - usize::from(scale), '.');
    }
    if digits < 0 { format!("-{text}") } else { text }
}

fn midnight(epoch_year: i32, days: i64) -> NaiveDateTime {
    let (epoch, span) = (NaiveDate::from_yo_opt(epoch_year, 1).unwrap_or_default(), Days::new(days.unsigned_abs()));
    let date = if days < 0 { epoch.checked_sub_days(span) } else { epoch.checked_add_days(span) };
    date.unwrap_or(NaiveDate::MAX).into()
}

fn timestamp(value: DateTime2, offset_minutes: i16) -> String {
    let start = midnight(1, value.date().days().into()) + TimeDelta::minutes(offset_minutes.into());
    clock(start, value.time(), "%F %T")
}

fn clock(start: NaiveDateTime, time: Time, format: &str) -> String {
    let per_second = 10u64.saturating_pow(time.scale().into());
    let seconds = TimeDelta::seconds((time.increments() / per_second % 86_401) as i64);
    let whole = start.checked_add_signed(seconds).unwrap_or(start).format(format);
    match usize::from(time.scale()) {
        0 => whole.to_string(),
        width => format!("{whole}.{:0width$}", time.increments() % per_second),
    }
}

#[cfg(test)]
mod tests {
    use tiberius::numeric::Numeric;
    use tiberius::time::{Date, DateTime, DateTimeOffset, SmallDateTime};

    use super::*;

    #[test]
    fn values_read_as_in_sqlcmd() {
        let leap_night = DateTime2::new(Date::new(738_944), Time::new(863_991_234_567, 7));
        for (data, expected) in [
            (ColumnData::Numeric(Some(Numeric::new_with_scale(-500, 4))), "-0.0500"),
            (ColumnData::Numeric(Some(Numeric::new_with_scale(42, 0))), "42"),
            (ColumnData::F64(Some(12_345_678_900_f64 / 1e4)), "1234567.8900"),
            (ColumnData::F32(Some(0.1)), "0.1"),
            (ColumnData::Date(Some(Date::new(0))), "0001-01-01"),
            (ColumnData::Time(Some(Time::new(45_296, 0))), "12:34:56"),
            (ColumnData::DateTime2(Some(leap_night)), "2024-02-29 23:59:59.1234567"),
            (
                ColumnData::DateTimeOffset(Some(DateTimeOffset::new(leap_night, 330))),
                "2024-03-01 05:29:59.1234567 +05:30",
            ),
            (ColumnData::DateTime(Some(DateTime::new(-53_690, 2))), "1753-01-01 00:00:00.007"),
            (ColumnData::SmallDateTime(Some(SmallDateTime::new(1, 61))), "1900-01-02 01:01:00"),
        ] {
            assert_eq!(decode(Kind::Decimal, &data).unwrap().text().unwrap(), expected);
        }
        assert!(matches!(decode(Kind::Decimal, &ColumnData::F64(Some(9e14))), Err(DriverError::Other(_))));
    }
}
