//! Stand-ins for hashed values that keep their equality and lose their order.
//!
//! Engines group and join by sorting, so the order of the groups would give away the order of the values.
//! Each value therefore gets a keyed digest in front before the engine compares it. The key is random and
//! is not the salt, which never reaches a server.

use std::borrow::Cow;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::Dialect;

/// The function that the SQLite driver registers for [`scramble`]. With a second argument it pads.
pub const SCRAMBLE_FUNCTION: &str = "heimdall_scramble";

/// The length of the digest, in hex digits.
const PREFIX: usize = 32;
/// Goes before the stand-in of a float, which servers and the worker write differently.
const FLOAT: char = '~';

/// Goes before a padded stand-in, which ends in `1` and zeros.
const PADDED: char = '=';
/// A padded value takes a multiple of this many bytes.
const BLOCK: usize = 256;

const MYSQL_BINARIES: &str = "binary varbinary tinyblob blob mediumblob longblob bit vector geometry point linestring \
    polygon multipoint multilinestring multipolygon geometrycollection geomcollection";

static KEY: LazyLock<String> = LazyLock::new(|| hex::encode(rand::random::<[u8; 16]>()));

pub fn scramble(text: &str, pads: bool) -> String {
    let digest = Sha256::new().chain_update(&*KEY).chain_update(text).finalize();
    let stand_in = hex::encode(&digest[..PREFIX / 2]) + text;
    if pads { format!("{PADDED}{stand_in}1{}", "0".repeat(BLOCK - 1 - text.len() % BLOCK)) } else { stand_in }
}

/// The text that the worker would have had for the value behind a stand-in.
pub fn unscramble(stand_in: &str) -> Cow<'_, str> {
    let unpadded = stand_in.strip_prefix(PADDED).and_then(|rest| rest.trim_end_matches('0').strip_suffix('1'));
    let stand_in = unpadded.unwrap_or(stand_in);
    let text = stand_in.strip_prefix(FLOAT).unwrap_or(stand_in).get(PREFIX..).unwrap_or_default();
    match text.parse::<f64>() {
        Ok(number) if stand_in.starts_with(FLOAT) && number.is_finite() => format!("{number:?}").into(),
        _ => text.into(),
    }
}

/// SQL for the stand-in of `column`.
pub(super) fn scrambled(dialect: Dialect, column: &str, data_type: &str) -> String {
    match dialect {
        Dialect::Sqlite => format!("{SCRAMBLE_FUNCTION}({column})"),
        _ => unless_null(dialect, column, &stand_in(dialect, column, data_type, true).0),
    }
}

/// SQL for a stand-in whose size does not tell the value's. It needs its digest only if it `is_compared`.
pub(super) fn padded(dialect: Dialect, column: &str, data_type: &str, is_compared: bool) -> String {
    let (value, text) = stand_in(dialect, column, data_type, is_compared);
    let end = format!("'1{}'", "0".repeat(BLOCK - 1));
    let padded = match dialect {
        Dialect::MySql => format!("CONCAT('{PADDED}', {value}, LEFT({end}, {BLOCK} - LENGTH({text}) % {BLOCK}))"),
        Dialect::SqlServer => format!("'{PADDED}' + {value} + LEFT({end}, {BLOCK} - DATALENGTH({text}) / 2 % {BLOCK})"),
        Dialect::Oracle => {
            format!("'{PADDED}' || {value} || SUBSTR({end}, 1, {BLOCK} - MOD(LENGTHB({text}), {BLOCK}))")
        }
        // Unlike `rpad`, this does not go character by character.
        Dialect::Postgres => format!(
            "'{PADDED}' || {value} || encode(substring(CAST({end} AS bytea), 1, {BLOCK} - octet_length({text}) % {BLOCK}), 'escape')"
        ),
        Dialect::Sqlite => return format!("{SCRAMBLE_FUNCTION}({column}, 'padded')"),
    };
    unless_null(dialect, column, &padded)
}

/// SQL for sort keys that tell apart values which are equal and yet look different, as `a` and `A` or `1.0` and `1.00` can.
/// Each column comes with its type.
pub(super) fn spelling_keys(dialect: Dialect, columns: &[(String, &str)], is_cockroach: bool) -> Vec<String> {
    let key = |(column, data_type): &(String, &str)| {
        let text = || stand_in(dialect, column, data_type, false).1;
        match dialect {
            Dialect::Sqlite => format!("typeof({column}) || hex({column})"),
            Dialect::Postgres => column.clone(),
            Dialect::MySql => format!("UNHEX(SHA2(CAST({column} AS BINARY), 256))"),
            Dialect::SqlServer => format!("HASHBYTES('MD5', {})", text()),
            Dialect::Oracle => format!("STANDARD_HASH({}, 'MD5')", text()),
        }
    };
    let keys = Vec::from_iter(columns.iter().map(key));
    if dialect != Dialect::Postgres || keys.is_empty() {
        return keys;
    }
    // Its keys count towards its limit of columns.
    vec![format!(
        "CAST(ROW({}) AS text){}",
        keys.join(", "),
        if is_cockroach { "" } else { " COLLATE pg_catalog.\"C\"" }
    )]
}

fn unless_null(dialect: Dialect, column: &str, value: &str) -> String {
    // PostgreSQL's `IS NOT NULL` is false for a composite value with a NULL field.
    let test = if dialect == Dialect::Postgres { "IS DISTINCT FROM NULL" } else { "IS NOT NULL" };
    format!("CASE WHEN {column} {test} THEN {value} END")
}

/// Also returns the value's text, which must be what the driver would have shown.
fn stand_in(dialect: Dialect, column: &str, data_type: &str, is_keyed: bool) -> (String, String) {
    let key = &*KEY;
    let data_type = data_type.to_ascii_lowercase();
    let name = data_type.split(['(', ' ']).next().filter(|_| !data_type.ends_with(']')).unwrap_or_default();
    let (binaries, floats) = match dialect {
        Dialect::Sqlite => ("", ""),
        Dialect::Postgres => ("bytea", "real double"),
        Dialect::MySql => (MYSQL_BINARIES, "float double"),
        Dialect::SqlServer => ("binary varbinary image timestamp rowversion", "real float"),
        Dialect::Oracle => ("raw blob", ""),
    };
    let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
    let (binary, is_float) = (is_among(binaries), is_among(floats));
    let text = match dialect {
        Dialect::Sqlite => column.into(),
        Dialect::Postgres if binary => format!("'0x' || encode({column}, 'hex')"),
        Dialect::Postgres if name == "boolean" => format!("CAST({column} AS text)"),
        // Unlike a cast, concat keeps the padding of char(n) and adds no mask length to an inet.
        Dialect::Postgres => format!("concat({column})"),
        Dialect::MySql if binary => format!("CONCAT('0x', LOWER(HEX(CAST({column} AS BINARY))))"),
        Dialect::MySql if name == "year" || name.ends_with("int") && data_type.ends_with("zerofill") => {
            format!("CONVERT({column} + 0 USING utf8mb4)")
        }
        // A temporary table would cut it to the width that is declared, which some exceed.
        Dialect::MySql if is_float => format!("CAST({column} AS CHAR(300))"),
        // MariaDB leaves a fraction of zero out of a computed one, until it is stored.
        Dialect::MySql if ["datetime(6)", "time(6)"].iter().any(|it| data_type.starts_with(it)) => {
            format!("CONVERT(CONCAT({column}, IF(LOCATE('.', {column}), '', '.000000')) USING utf8mb4)")
        }
        Dialect::MySql => format!("CONVERT({column} USING utf8mb4)"),
        Dialect::SqlServer if binary => format!("LOWER(CONVERT(nvarchar(max), {column}, 1))"),
        // Without a style, money keeps two decimals and a float six digits.
        Dialect::SqlServer if data_type.contains("money") => format!("CONVERT(nvarchar(max), {column}, 2)"),
        Dialect::SqlServer if is_float => format!("CONVERT(nvarchar(max), {column}, 3)"),
        Dialect::SqlServer if data_type == "bit" => format!("IIF({column} = 1, N'true', N'false')"),
        Dialect::SqlServer if data_type == "smalldatetime" => format!("CONVERT(nvarchar(max), {column}, 120)"),
        Dialect::SqlServer if data_type.contains("date") => format!("CONVERT(nvarchar(max), {column}, 121)"),
        Dialect::SqlServer => format!("CONVERT(nvarchar(max), {column})"),
        Dialect::Oracle if binary => format!("'0x' || LOWER(RAWTOHEX({column}))"),
        // TO_CHAR writes a half as `.5`, and pads a fraction of a second.
        Dialect::Oracle if data_type.starts_with("number") => {
            format!("REPLACE(TO_CHAR({column}), '.', CASE WHEN ABS({column}) < 1 THEN '0.' ELSE '.' END)")
        }
        Dialect::Oracle if data_type.starts_with("timestamp") && !data_type.contains("zone") => {
            format!("RTRIM(RTRIM(TO_CHAR({column}, 'YYYY-MM-DD HH24:MI:SS.FF9'), '0'), '.')")
        }
        Dialect::Oracle => format!("TO_CHAR({column})"),
    };
    let stand_in = match dialect {
        Dialect::MySql | Dialect::SqlServer if !is_keyed => format!("CONCAT('{:PREFIX$}', {text})", 0),
        _ if !is_keyed => format!("'{:PREFIX$}' || {text}", 0),
        Dialect::MySql => {
            format!("CONCAT(LEFT(SHA2(CONCAT('{key}', {text}), 256), {PREFIX}), {text}) COLLATE utf8mb4_bin")
        }
        Dialect::SqlServer => format!(
            "(CONVERT(nvarchar({PREFIX}), HASHBYTES('MD5', N'{key}' + {text}), 2) + {text}) COLLATE Latin1_General_BIN2"
        ),
        Dialect::Oracle => format!("RAWTOHEX(STANDARD_HASH('{key}' || {text}, 'MD5')) || {text}"),
        Dialect::Postgres | Dialect::Sqlite => format!("md5('{key}' || {text}) || {text}"),
    };
    let stand_in = match dialect {
        Dialect::Postgres | Dialect::MySql | Dialect::SqlServer if is_float => format!("CONCAT('{FLOAT}', {stand_in})"),
        _ => stand_in,
    };
    (stand_in, text)
}
