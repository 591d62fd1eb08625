//! The built-in functions and types that a statement may name. The lists beside this file hold functions
//! that only compute on their arguments: none reads a file, a setting or a table, runs SQL, waits or locks.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::Dialect;

type Names = LazyLock<HashSet<&'static str>>;

static SQLITE: Names = LazyLock::new(|| names(include_str!("sqlite.txt")));
static POSTGRES: Names = LazyLock::new(|| names(include_str!("postgres.txt")));
static MYSQL: Names = LazyLock::new(|| names(include_str!("mysql.txt")));
static SQL_SERVER: Names = LazyLock::new(|| names(include_str!("sqlserver.txt")));
static ORACLE: Names = LazyLock::new(|| names(include_str!("oracle.txt")));
static STANDARD: Names = LazyLock::new(|| names(include_str!("standard.txt")));
static TYPES: Names = LazyLock::new(|| names(include_str!("types.txt")));
static MODEST: Names = LazyLock::new(|| names(include_str!("modest.txt")));
static MYSQL_NEWER: Names = LazyLock::new(|| names(include_str!("mysql_newer.txt")));
static UNITS: Names = LazyLock::new(|| names(include_str!("units.txt")));

fn names(list: &'static str) -> HashSet<&'static str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect()
}

/// Names are in lower case, here and below.
pub(super) fn is_built_in(dialect: Dialect, name: &str) -> bool {
    let own = match dialect {
        Dialect::Sqlite => &SQLITE,
        Dialect::Postgres => &POSTGRES,
        Dialect::MySql => &MYSQL,
        Dialect::SqlServer => &SQL_SERVER,
        Dialect::Oracle => &ORACLE,
    };
    // As in `CURRENT_DATE()` and `localtime(0)`.
    let is_clock = matches!(dialect, Dialect::Postgres | Dialect::MySql) && is_value_keyword(dialect, name);
    STANDARD.contains(name) || own.contains(name) || is_clock
}

/// MySQL and Oracle: whether every server has this built-in function. One that lacks it looks for a user's.
pub(super) fn is_in_every_version(dialect: Dialect, name: &str) -> bool {
    let is_in = |families: &[&str]| families.iter().any(|start| name.starts_with(start));
    match dialect {
        Dialect::MySql => !(MYSQL_NEWER.contains(name) || is_in(&["json_", "mbr", "percentile_", "regexp_", "st_"])),
        _ => !is_in(&["any_value", "approx_", "json_", "standard_hash"]),
    }
}

/// Whether its result cannot be much longer than its arguments.
pub(super) fn is_modest(name: &str) -> bool {
    MODEST.contains(name)
}

/// Whether the results of its calls within one statement show which call came first.
pub(super) fn tells_calls_apart(name: &str) -> bool {
    matches!(name, "clock_timestamp" | "rand" | "sys_guid" | "sysdate" | "timeofday" | "uuid" | "uuidv7")
}

/// PostgreSQL: whether it may give another result at each call.
pub(super) fn is_volatile(name: &str) -> bool {
    tells_calls_apart(name) || name.contains("random") || matches!(name, "array_sample" | "array_shuffle" | "uuidv4")
}

/// PostgreSQL: whether it gives any number of rows, or none, for each one.
pub(super) fn returns_set(name: &str) -> bool {
    let parts = ["generate_s", "_array_elements", "_each", "_object_keys", "_recordset", "_to_table"];
    matches!(name, "unnest" | "regexp_matches" | "jsonb_path_query" | "jsonb_path_query_tz")
        || parts.iter().any(|part| name.contains(part))
}

/// PostgreSQL: whether it aggregates all of its arguments.
pub(super) fn is_aggregate(name: &str) -> bool {
    matches!(name, "count" | "sum" | "avg" | "min" | "max" | "every" | "corr" | "variance" | "any_value")
        || matches!(name, "bool_and" | "bool_or" | "bit_and" | "bit_or" | "bit_xor" | "mode")
        || ["stddev", "var_", "covar_", "regr_", "percentile_"].iter().any(|start| name.starts_with(start))
        || name.contains("_agg")
}

/// Whether it is an aggregate on some engine.
pub(super) fn may_aggregate(name: &str) -> bool {
    is_aggregate(name)
        || matches!(name, "group_concat" | "total" | "median" | "std" | "stdev" | "stdevp" | "var" | "varp")
        || ["json_group_", "jsonb_group_", "percentile", "approx_"].iter().any(|start| name.starts_with(start))
        || name.ends_with("agg")
}

/// Whether, as an aggregate or a window function, its result depends on the order of its rows.
pub(super) fn follows_row_order(name: &str) -> bool {
    matches!(name, "group_concat" | "row_number" | "ntile" | "lag" | "lead")
        || matches!(name, "any_value" | "first_value" | "last_value" | "nth_value")
        || ["_agg", "agg_", "json_group_", "jsonb_group_"].iter().any(|part| name.contains(part))
        || name.ends_with("agg")
}

/// Words that are values without parentheses.
pub(super) fn is_value_keyword(dialect: Dialect, name: &str) -> bool {
    let keywords: &[&str] = match dialect {
        Dialect::Sqlite => &["current_date", "current_time"],
        Dialect::Postgres => &["current_date", "current_time", "localtime", "localtimestamp", "current_catalog"],
        Dialect::MySql => {
            &["current_date", "current_time", "localtime", "localtimestamp", "utc_date", "utc_time", "utc_timestamp"]
        }
        Dialect::SqlServer => &["current_date"],
        Dialect::Oracle => &[
            "current_date",
            "localtimestamp",
            "sysdate",
            "systimestamp",
            "sessiontimezone",
            "dbtimezone",
            "rownum",
            "level",
            "connect_by_isleaf",
        ],
    };
    name == "current_timestamp" || keywords.contains(&name)
}

/// Whether `word` is the keyword that `function` takes as its first argument, as in `DATEADD(day, …)`.
pub(super) fn is_unit_argument(dialect: Dialect, function: &str, word: &str) -> bool {
    let functions: &[&str] = match dialect {
        Dialect::MySql => &["timestampadd", "timestampdiff", "get_format"],
        Dialect::SqlServer => {
            &["dateadd", "datediff", "datediff_big", "datename", "datepart", "datetrunc", "date_bucket"]
        }
        _ => &[],
    };
    functions.contains(&function) && UNITS.contains(word.trim_start_matches("sql_tsi_"))
}

/// On PostgreSQL, all of them. Elsewhere, those that the parser does not know by itself.
pub(super) fn is_built_in_type(dialect: Dialect, name: &str) -> bool {
    let others = match dialect {
        Dialect::Postgres => return TYPES.contains(name),
        Dialect::SqlServer => {
            "datetime2 datetimeoffset image ntext smalldatetime smallmoney sql_variant sysname uniqueidentifier"
        }
        Dialect::Oracle => "binary_double binary_float nclob number nvarchar2 raw varchar2",
        Dialect::Sqlite | Dialect::MySql => return true,
    };
    others.split(' ').any(|it| it == name) || TYPES.contains(name)
}

/// The columns of a built-in table function, where they do not depend on its arguments or its alias.
pub(super) fn table_function_columns(dialect: Dialect, name: &str) -> Option<&'static [&'static str]> {
    Some(match (dialect, name) {
        (Dialect::Sqlite, "json_each" | "json_tree" | "jsonb_each" | "jsonb_tree") => {
            &["key", "value", "type", "atom", "id", "parent", "fullkey", "path"]
        }
        (Dialect::Sqlite | Dialect::SqlServer, "generate_series") => &["value"],
        (Dialect::Postgres, "json_each" | "jsonb_each" | "json_each_text" | "jsonb_each_text") => &["key", "value"],
        _ => return None,
    })
}

const POSTGRES_SORTABLE: &str = "smallint int integer bigint int2 int4 int8 numeric decimal real double float float4
    float8 char character date time timetz timestamp timestamptz interval text string uuid bool boolean bytea";

/// Whether values of a column's type can be put in order.
pub(super) fn is_sortable(dialect: Dialect, data_type: &str) -> bool {
    let kinds: &[&str] = match dialect {
        Dialect::Sqlite | Dialect::MySql => return true,
        // By the whole word, since a user's type can have any name.
        Dialect::Postgres => {
            let name = data_type.split(['(', '[', ' ']).next().unwrap_or_default();
            return POSTGRES_SORTABLE.split_whitespace().any(|known| known.eq_ignore_ascii_case(name));
        }
        Dialect::SqlServer | Dialect::Oracle => &["varchar", "nvarchar", "nchar", "bit", "uniqueidentifier", "raw"],
    };
    let common =
        ["int", "bigint", "smallint", "tinyint", "num", "dec", "real", "double", "float", "char", "date", "time"];
    let starts = |kind: &&str| data_type.get(..kind.len()).is_some_and(|start| start.eq_ignore_ascii_case(kind));
    common.iter().chain(kinds).any(starts)
}
