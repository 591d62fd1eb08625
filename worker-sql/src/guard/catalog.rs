//! What the guard must know about a database. Each driver fills it in; names are spelled as the
//! database stores them, without quotes.

/// A snapshot of a database's own objects. System catalogs are left out, which makes them unreadable.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// The schemas in which a bare table name is looked up, in order: `main` on SQLite, the current
    /// database on MySQL, `current_schemas(false)` on PostgreSQL.
    pub search_path: Vec<String>,
    /// Every table and view, hidden ones too: a readable view may be built on them.
    pub tables: Vec<Table>,
    /// A description of each column of each foreign key, by which a new one is noticed.
    pub incoming_keys: std::collections::HashSet<Vec<String>>,
    /// Likewise of each view and row policy.
    pub view_stamps: std::collections::HashSet<Vec<String>>,
    pub births: Births,
    /// The functions that users and extensions have defined.
    pub functions: Vec<UserFunction>,
    /// PostgreSQL: the enums, domains, ranges and other types that users and extensions have
    /// defined. The row types of tables, and arrays of them, are left out.
    pub types: Vec<TableName>,
    /// PostgreSQL: the fields of composite types, and with their function those of its result. None shares its name with a
    /// function or an array type, because `(value).name` calls or casts where there is no such field.
    pub composite_fields: Vec<(String, Option<UserFunction>)>,
    /// PostgreSQL: the names that only enums have among the types.
    pub enums: Vec<String>,
    pub spelling: Spelling,
    /// PostgreSQL: the names of the functions of `citext`, which are not among `functions`.
    pub citext_functions: Vec<String>,
    /// PostgreSQL: whether the server takes `JOIN … USING (a) AS name`.
    pub names_merged_columns: bool,
    /// PostgreSQL: whether a scan can skip from one value of an index's key to the next.
    pub has_skip_scans: bool,
    /// Unlike on MySQL, whether a row fits into a sort then depends on its types alone, not on its values.
    pub is_mariadb: bool,
}

/// What SQLite, MySQL and Oracle tell about which table has which name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Births {
    pub tables: std::collections::HashMap<TableName, Birth>,
    /// How many statements that can rename a table the engine has counted, and since which second.
    pub changes: Option<(i64, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Birth {
    /// SQLite: its row in the schema. MySQL: the second in which it was made or rebuilt. Oracle: its id.
    pub number: i64,
    /// SQLite: it has never been renamed. The others: no table can get this number from now on.
    pub is_sure: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub schema: String,
    pub name: String,
    pub kind: TableKind,
    /// It is a view that keeps what its definition once gave.
    pub is_materialized: bool,
    /// It is a view that the engine runs by itself, as `security_barrier` and `ALGORITHM = TEMPTABLE` ask.
    pub is_unmerged: bool,
    /// MySQL: it is a view whose texts would get another character set or collation if its definition were sent back.
    pub has_own_texts: bool,
    /// In the order in which `*` gives them.
    pub columns: Vec<Column>,
    /// Every index, the primary key included (also where it is SQLite's `INTEGER PRIMARY KEY`).
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The text of each CHECK constraint. Only the names in it matter, and an empty text means that it is unknown.
    pub checks: Vec<String>,
    /// The text of each row policy. Only the names in it matter, and an empty text means that it is unknown.
    pub policies: Vec<String>,
    /// PostgreSQL: row security is on, and it applies to the account. Under a view it may apply to the view's owner.
    pub has_row_security: bool,
    pub restricts_account: bool,
    /// The tables that this one is a partition of, or inherits from.
    pub parents: Vec<TableName>,
    /// The text of the partitioning key, if the table is partitioned. Only the names in it matter.
    pub partition_key: Option<String>,
    /// SQLite: a constraint says `ON CONFLICT REPLACE`, so that a plain INSERT or UPDATE can delete rows.
    pub replaces_on_conflict: bool,
    /// MySQL: the row format keeps the first 768 bytes of each long value in the row.
    pub keeps_prefixes: bool,
    /// MySQL: it is not stored by InnoDB, so its indexes may have no statistics.
    pub has_other_engine: bool,
    /// MySQL: it is a MERGE table, which gives the rows of others.
    pub is_merge: bool,
    /// MySQL: the account may not see all its columns and constraints.
    pub partly_known: bool,
    /// PostgreSQL: a foreign table, whose constraints are kept elsewhere.
    pub is_remote: bool,
    /// PostgreSQL: how many partitions or children it has, so that a new one changes the table.
    pub children: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum TableKind {
    #[default]
    Table,
    /// A view, a materialized view, or a synonym (as `SELECT * FROM target`). The definition is its
    /// query or its whole `CREATE VIEW`, and `None` where the database withholds it.
    View { definition: Option<String> },
    /// A SQLite virtual table, with its `CREATE VIRTUAL TABLE`. Its shadow tables are left out.
    Virtual { definition: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column {
    pub name: String,
    /// As the database writes it, such as `character varying(40)`.
    pub data_type: String,
    pub nullable: bool,
    /// The expression of a generated column. Only the names in it matter, and an empty text means
    /// that it is unknown.
    pub generated: Option<String>,
    /// It can be named, but `*` leaves it out.
    pub hidden: bool,
    /// PostgreSQL and MySQL: however long its value is, it is never moved out of the row.
    pub stays_in_row: bool,
    /// PostgreSQL: the bytes in each value, for a type such as an enum.
    pub fixed_size: Option<usize>,
    /// PostgreSQL and SQL Server: the numbers of the table and of the column, which a rename does not change.
    pub id: Option<(i64, i64)>,
    /// PostgreSQL: its collation is neither the database's nor `C`. SQLite: its table's definition names any.
    pub has_own_collation: bool,
    /// PostgreSQL: the type that its domain is built on.
    pub base_type: Option<String>,
    /// MySQL: its default, if that names a column.
    pub default: Option<String>,
    /// It is generated when it is read, so its expression may fail then. Not known on SQL Server and Oracle.
    pub is_virtual: bool,
    /// SQLite: its table is not `STRICT`, or its type is `ANY`.
    pub takes_any_type: bool,
    /// MySQL: that of a text.
    pub character_set: Option<String>,
    /// MySQL: an update of any other column sets it to the time.
    pub is_stamped: bool,
    /// MariaDB: an update or a delete sets it to the time in the row's old version.
    pub ends_row: bool,
    /// A new row gets the next number in it.
    pub is_counter: bool,
    /// PostgreSQL: its type holds one such as `regclass`, whose values can show a table's name, at any depth.
    pub holds_names: bool,
}

impl Column {
    /// The text by which it can get its value from other columns.
    pub(super) fn formula(&self) -> Option<&str> {
        self.generated.as_deref().or(self.default.as_deref())
    }

    pub(super) fn stored_type(&self) -> &str {
        self.base_type.as_ref().unwrap_or(&self.data_type)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub name: String,
    /// The key's plain columns, in order.
    pub columns: Vec<String>,
    /// PostgreSQL: the columns of its `INCLUDE`.
    pub included: Vec<String>,
    /// Text that holds the key's expressions and the index's WHERE, if it has either: the whole
    /// `CREATE INDEX` will do. Only the names in it matter.
    pub expressions: Option<String>,
    /// Unique, or an exclusion constraint.
    pub unique: bool,
    pub primary: bool,
    /// The table's rows are stored in this order: InnoDB's primary key (or else its first unique key
    /// without NULLs), SQLite's `INTEGER PRIMARY KEY` or the key of a `WITHOUT ROWID` table, a
    /// clustered index, an index-organized table.
    pub clustered: bool,
    /// MySQL: the planner passes it over and no hint can name it, but it still rejects duplicates.
    pub invisible: bool,
    /// PostgreSQL: `NULLS NOT DISTINCT`.
    pub nulls_collide: bool,
    /// Its keys may collide where their columns are not equal: it has a prefix, a collation or an operator of its own.
    pub is_coarse: bool,
    /// MariaDB: its last two columns may be a period `WITHOUT OVERLAPS`.
    pub has_period: bool,
    /// PostgreSQL: it was never finished, so it may reject new duplicates and yet the table has old ones.
    pub is_unfinished: bool,
    /// PostgreSQL: its access method, such as `gin`.
    pub method: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub target: TableName,
    pub target_columns: Vec<String>,
    pub on_delete: OnDelete,
    /// MySQL: it is known to have no action on an update.
    pub restricts_updates: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnDelete {
    #[default]
    Nothing,
    Cascade,
    SetNull,
    SetDefault,
    /// It may be any of the others.
    Unknown,
}

impl OnDelete {
    pub fn may_cascade(self) -> bool {
        matches!(self, Self::Cascade | Self::Unknown)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserFunction {
    pub schema: String,
    pub name: String,
    /// MySQL: the type that it gives. PostgreSQL: `row` if it gives those, and `any` if it may give some of unknown fields.
    pub returns: String,
    /// PostgreSQL: the parameters and fields that may be its columns, with spaces between.
    pub parameters: String,
}

/// Where the server reads a statement otherwise than its dialect says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spelling {
    /// MySQL: `ANSI_QUOTES` and `NO_BACKSLASH_ESCAPES`. The session turns them off, but a caller writes for the server.
    pub quotes_names: bool,
    pub has_plain_backslash: bool,
    /// PostgreSQL: names that it does not cut, however long they are in UTF-8. Its own encoding may be shorter.
    pub long_names: std::collections::HashSet<String>,
}
