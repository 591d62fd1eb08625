//! Where MySQL's and MariaDB's catalogs differ from each other, and from what the guard expects.

use heimdall_proto::sql::{Setup, Value};

use crate::drivers::Result;
use crate::drivers::catalog::{Row, is_system_schema, named_schemas};
use crate::guard::Table;

/// Hex, because what a backslash means in a string depends on the server's mode.
pub fn literal(text: &str) -> String {
    format!("_utf8mb4 X'{}'", hex::encode(text))
}

/// The DSN's database and those that the rules name. A server's other databases belong to someone else.
pub fn own_schemas(setup: &Setup) -> String {
    const SYSTEM: &str = "('mysql', 'information_schema', 'performance_schema', 'sys')";
    let database = setup.login.0.database.as_str();
    if database.is_empty() {
        return format!("NOT IN {SYSTEM}");
    }
    let others: Vec<_> = named_schemas(&setup.rules).filter(|name| *name != database).collect();
    if is_system_schema(database) {
        return format!("IN ({})", others.into_iter().chain([""]).map(literal).collect::<Vec<_>>().join(", "));
    }
    if others.is_empty() {
        // MariaDB opens only one database's folder for an equality.
        return "= DATABASE()".into();
    }
    format!("IN (DATABASE(), {})", others.into_iter().map(literal).collect::<Vec<_>>().join(", "))
}

pub fn queries(version: &str, own_schemas: &str) -> String {
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    let mariadb = version.contains("MariaDB");
    let since = |first: &[u32]| numbers.as_slice() >= first;
    let checks = match (mariadb, since(&[8, 0, 16])) {
        (true, _) => "information_schema.CHECK_CONSTRAINTS",
        (false, true) => {
            "information_schema.CHECK_CONSTRAINTS \
             JOIN information_schema.TABLE_CONSTRAINTS USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME)"
        }
        (false, false) => "(SELECT *, '' AS CHECK_CLAUSE FROM information_schema.TABLE_CONSTRAINTS WHERE FALSE) AS k",
    };
    let invisible = match mariadb {
        true if since(&[10, 6]) => "IGNORED = 'YES'",
        false if since(&[8]) => "IS_VISIBLE = 'NO'",
        _ => "FALSE",
    };
    include_str!("catalog.sql")
        .replace("INDEX_EXPRESSION", if !mariadb && since(&[8, 0, 13]) { "EXPRESSION" } else { "NULL" })
        .replace("INVISIBLE_INDEX", invisible)
        .replace("CHECK_TABLES", checks)
        // Where a rename renews a table's time, one that has kept its time has kept its name, whoever shares that second.
        .replace("RENAME_RENEWS", if mariadb { "ENGINE = 'InnoDB'" } else { "FALSE" })
        .replace("OWN_SCHEMAS", own_schemas)
}

/// [`crate::guard::Births::changes`], for the whole server. A restart or a flush can reset the counters.
pub fn changes(mut fetch: impl FnMut(&str) -> Result<Vec<Vec<Value>>>) -> Result<Option<(i64, i64)>> {
    const NAMES: [&str; 3] = ["Com_alter_table", "Com_rename_table", "Uptime_since_flush_status"];
    let status = fetch(&format!("SHOW GLOBAL STATUS WHERE Variable_name IN ('{}')", NAMES.join("', '")))?;
    let status: Vec<_> = status.into_iter().map(Row).collect();
    let now = Row::first_of(fetch("SELECT UNIX_TIMESTAMP()")?).text(0).parse::<i64>();
    let value = |name| status.iter().find(|row| row.text(0) == name)?.text(1).parse::<i64>().ok();
    let ([Some(alters), Some(renames), Some(age)], Ok(now)) = (NAMES.map(value), now) else { return Ok(None) };
    Ok(Some((alters.saturating_add(renames), now.saturating_sub(age))))
}

/// Without a primary key, InnoDB stores rows by the first unique key that has no NULLs. The catalog does not say which
/// is first, so each is taken to be.
pub fn mark_clustered(table: &mut Table) {
    if table.indexes.iter().any(|index| index.primary) {
        return;
    }
    for index in table.indexes.iter_mut().filter(|index| index.unique && index.expressions.is_none()) {
        index.clustered = !table.columns.iter().any(|column| column.nullable && index.columns.contains(&column.name));
    }
}

/// MySQL's catalog encodes the names in an expression twice, as in `tÃ©l` for `tél`.
pub fn repair_names(table: &mut Table) {
    let names: Vec<_> = table.columns.iter().map(|column| column.name.clone()).collect();
    let repaired = |part: &str| {
        let bytes: Option<Vec<u8>> = part.chars().map(|c| u8::try_from(c).ok()).collect();
        let name = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        name.filter(|_| !names.iter().any(|name| name == part)).unwrap_or_else(|| part.into())
    };
    let of_columns = table.columns.iter_mut().flat_map(|column| column.generated.iter_mut().chain(&mut column.default));
    let of_indexes = table.indexes.iter_mut().flat_map(|index| &mut index.expressions);
    for text in of_columns.chain(of_indexes).chain(&mut table.checks).chain(&mut table.partition_key) {
        *text = text.split('`').map(repaired).collect::<Vec<_>>().join("`");
    }
}

/// `SHOW CREATE TABLE` without the counter that every insert moves.
pub fn without_counter(definition: &str) -> String {
    match definition.rsplit_once(" AUTO_INCREMENT=") {
        Some((before, after)) => format!("{before}{}", after.trim_start_matches(|c: char| c.is_ascii_digit())),
        None => definition.to_owned(),
    }
}

/// Whether a `CREATE VIEW` may have a text such as `_binary'a'`. The catalog's definition leaves the first word out.
pub fn has_introducer(create: &str) -> bool {
    create.split([' ', '(', ',']).any(|word| word.starts_with('_'))
}

/// Whether a view has a text other than one that a column is compared with, whose collation then decides.
pub fn makes_text(definition: &str) -> bool {
    const TESTS: [&str; 11] = ["=", "<>", "<", "<=", ">", ">=", "like", "not like", "in (", "not in (", "between"];
    let before_texts = definition.rsplit('\'').step_by(2).skip(1);
    before_texts.into_iter().any(|before| match before.rsplit_once('`') {
        Some((_, operator)) => !TESTS.contains(&operator.trim()),
        None => !matches!(before, "," | " and "),
    })
}

/// MariaDB lists a key `WITHOUT OVERLAPS` as a plain one that ends in the period's two columns. Any such key may be one.
pub fn mark_periods(table: &mut Table) {
    let moment = |name: &String| {
        let column = table.columns.iter().find(|it| it.name == *name && !it.nullable)?;
        ["date", "timestamp"].iter().any(|it| column.data_type.starts_with(it)).then_some(&column.data_type)
    };
    for index in table.indexes.iter_mut().filter(|index| index.unique) {
        if let [_, .., end, start] = &index.columns[..]
            && moment(end).is_some_and(|it| Some(it) == moment(start))
        {
            (index.has_period, index.is_coarse) = (true, true);
        }
    }
}
