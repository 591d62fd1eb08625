//! A catalog with one of each thing that a mask has to be followed through.

use crate::guard::*;

/// `c` is CockroachDB and `t` is SQL Server.
pub const DIALECTS: [(char, Dialect); 6] = [
    ('s', Dialect::Sqlite),
    ('p', Dialect::Postgres),
    ('c', Dialect::Postgres),
    ('m', Dialect::MySql),
    ('t', Dialect::SqlServer),
    ('o', Dialect::Oracle),
];

pub fn shop(letter: char, dialect: Dialect) -> Guard {
    let stored = |name: &str| if dialect == Dialect::Oracle { name.to_uppercase() } else { name.into() };
    let names = |list: &str| list.split(' ').map(stored).collect::<Vec<_>>();
    let column = |name: String| Column { name, data_type: "varchar(40)".into(), ..Column::default() };
    let table = |name: &str, columns: &str| Table {
        schema: stored("shop"),
        name: stored(name),
        columns: names(columns).into_iter().map(column).collect(),
        ..Table::default()
    };
    let view = |name: &str, columns: &str, sql: Option<&str>| Table {
        kind: TableKind::View { definition: sql.map(String::from) },
        ..table(name, columns)
    };
    let index = |name: &str, columns: &str, unique| Index {
        name: stored(name),
        columns: names(columns),
        unique,
        ..Index::default()
    };
    let key = |columns: &str| Index { primary: true, clustered: true, ..index("primary", columns, true) };
    let named = |name: &str| TableName { schema: stored("shop"), name: stored(name) };

    let mut staff = table("staff", "id team badge pin pin_hint bonus");
    staff.columns[4].generated = Some("substr(pin, 1, 1)".into());
    staff.indexes = vec![key("id"), index("staff_badge", "team badge", true)];
    staff.checks = vec!["bonus < pin".into()];
    let reference = ForeignKey {
        restricts_updates: false,
        columns: names("code"),
        target: named("users"),
        target_columns: names("ssn"),
        ..ForeignKey::default()
    };
    let tables = vec![
        Table {
            indexes: vec![key("id"), index("users_ssn", "ssn", true)],
            ..table("users", "id name email ssn country")
        },
        table("orders", "id user_id account_id amount created_at"),
        table("products", "id name price"),
        table("payroll", "id user_id salary note"),
        Table { schema: stored("vault"), ..table("products", "id secret") },
        Table { indexes: vec![key("iban")], ..table("accounts", "iban owner uuid") },
        Table { parents: vec![named("users")], ..table("admins", "id name email ssn country rights") },
        Table { partition_key: Some("RANGE (zip)".into()), ..table("homes", "id zip") },
        Table { parents: vec![named("homes")], ..table("homes_east", "id zip") },
        Table { foreign_keys: vec![reference], ..table("invites", "id code") },
        Table { policies: vec![String::new()], ..table("notes", "id body") },
        staff,
        Table { checks: vec![String::new()], ..table("unseen", "bonus pay") },
        view("contacts", "id contact", Some("CREATE VIEW contacts AS\nSELECT id, email AS contact FROM users;")),
        view("domains", "id upper_email n", Some("SELECT id, upper(contact), 1 FROM contacts")),
        view("spend", "account total", Some("SELECT account_id, sum(amount) FROM orders GROUP BY account_id")),
        view("ranked", "id place", Some("SELECT id, rank() OVER w FROM users WINDOW w AS (ORDER BY ssn)")),
        view("looked_up", "id found", Some("SELECT id, lookup(id) FROM products")),
        view("wages", "total", Some("SELECT sum(salary) FROM payroll")),
        view("paid", "id salary", Some("SELECT id, salary FROM payroll WHERE note = 'open'")),
        view("odd_clear", "id", Some("SELECT id FROM products ?? unparsable")),
        view("odd_masked", "id", Some("SELECT id FROM contacts ?? unparsable")),
        view("afar", "id", Some("SELECT id FROM elsewhere.people")),
        view("withheld", "id", None),
        view("circular", "id", Some("SELECT id FROM circular, users")),
    ];
    let function = |name: &str| UserFunction {
        returns: "int".into(),
        parameters: "f".into(),
        schema: stored("shop"),
        name: stored(name),
    };
    let visible = tables.iter().filter(|table| table.name != stored("payroll"));
    let rule =
        |(table, column, mask): (&str, &str, Mask)| MaskRule { table: table.into(), column: column.into(), mask };
    let masks = [
        ("users", "email", Mask::Redact),
        ("Users", "SSN", Mask::Redact),
        ("shop.orders", "account_id", Mask::Hash),
        ("accounts", "iban", Mask::Hash),
        ("accounts", "uuid", Mask::Redact),
        ("homes_east", "zip", Mask::Redact),
        ("staff", "badge", Mask::Redact),
        ("staff", "pin", Mask::Redact),
        ("unseen", "pay", Mask::Redact),
    ];
    let rules = Rules {
        operations: vec![Operation::Select, Operation::Insert, Operation::Update],
        allow_list: visible.map(|table| table.name.to_lowercase()).collect(),
        masks: masks.map(rule).into(),
        functions: vec!["shop.margin".into()],
        ..Rules::default()
    };
    let catalog = Catalog {
        citext_functions: Vec::new(),
        spelling: Default::default(),
        incoming_keys: Default::default(),
        view_stamps: Default::default(),
        births: Default::default(),
        search_path: names("shop"),
        tables,
        functions: vec![function("margin"), function("lookup"), function("reverse"), function("cube")],
        types: vec![TableName { schema: "shop".into(), name: "mood".into() }],
        composite_fields: vec![("city".into(), None)],
        enums: vec!["mood".into()],
        names_merged_columns: dialect == Dialect::Postgres,
        has_skip_scans: false,
        is_mariadb: false,
    };
    let guard = Guard::new(dialect, catalog, rules).unwrap();
    if letter == 'c' { guard.for_cockroach() } else { guard }
}
