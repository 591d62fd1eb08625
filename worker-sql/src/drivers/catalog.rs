//! Builds a catalog from a fixed number of queries, however many tables there are.
//!
//! Each engine has a `catalog.sql` whose sections, headed `--- name`, give these columns:
//!
//! | Section | After the schema and the table |
//! |---|---|
//! | `tables` | `table`, `view`, `materialized` or `virtual`; definition; partitioning key |
//! | `columns` | name; type; nullable; generating expression; hidden; stays in the row; fixed size; the table's id; its own id; has its own collation; base type; default; is virtual; takes any type; character set; is stamped; ends the row; is a counter |
//! | `holds_names` | the name of a column |
//! | `generated` | the name of a generated column; its expression |
//! | `indexes` | name; a column or NULL; expressions; unique; primary; clustered; invisible; NULLs collide; method; is coarse; is unfinished |
//! | `included` | the name of an index; a column that it holds beside its key |
//! | `keeps_prefixes`, `remote`, `unmerged` | nothing |
//! | `other_engine` | whether it is a MERGE table |
//! | `foreign_keys` | name; column; target schema, table and column |
//! | `on_delete` | the name of a foreign key that acts on a delete; `CASCADE`, `SET NULL` or `SET DEFAULT` |
//! | `checks`, `policies` | text |
//! | `parents` | schema; table |
//! | `row_security` | whether it applies to the account |
//! | `children` | how many |
//! | `births` | the fields of a [`Birth`] |
//!
//! `search_path`, `functions` (schema, name, type, parameters), `citext_functions`, `types` (schema, name), `enums`, `composite_fields` (name, and the schema and name of its function)
//! `has_skip_scans` and `names_merged_columns` are about no table.
//! `incoming_keys` describes foreign keys in any columns. It comes early, so that it holds none that the tables lack, and
//! `TARGET(expression)` narrows it to those that lead to or from some table names. `functions` is narrowed likewise.
//! `view_stamps` comes early too, and has a row for each view and row policy that changes with it. Its second column is the name.
//! `births` is read apart, since only masks need it.
//! `ONLY(expression)` marks where a query can be narrowed to some table names.

use std::collections::{BTreeMap, HashMap};

use heimdall_proto::sql::{Rules, Value};

use super::Result;
use crate::guard::{Birth, Catalog, Column, ForeignKey, Index, OnDelete, Table, TableKind, TableName, UserFunction};

/// `literal` writes a string in the engine's dialect, and `fetch` runs a section's query.
pub fn load(
    queries: &str,
    only: Option<&[TableName]>,
    literal: fn(&str) -> String,
    mut fetch: impl FnMut(&str) -> Result<Vec<Vec<Value>>>,
) -> Result<Catalog> {
    let mut builder = Builder::default();
    for (section, sql) in sections(queries) {
        if section != "births" && (only.is_none() || sql.contains("ONLY(") || section == "search_path") {
            for row in fetch(&narrowed(sql, only, literal))? {
                builder.add(section, &Row(row));
            }
        }
    }
    Ok(Catalog { tables: builder.tables.into_values().collect(), ..builder.catalog })
}

/// The rows of one section, narrowed by its `TARGET` if there are `targets`.
pub fn look_up(
    queries: &str,
    name: &str,
    targets: &[TableName],
    literal: fn(&str) -> String,
    fetch: impl FnOnce(&str) -> Result<Vec<Vec<Value>>>,
) -> Result<Vec<Vec<String>>> {
    let sql = narrowed(section(queries, name), Some(targets).filter(|it| !it.is_empty()), literal);
    Ok(fetch(&sql)?.into_iter().map(|row| Row(row).texts()).collect())
}

/// The births of every table, or of those of these names.
pub fn births(
    queries: &str,
    only: Option<&[TableName]>,
    literal: fn(&str) -> String,
    fetch: impl FnOnce(&str) -> Result<Vec<Vec<Value>>>,
) -> Result<HashMap<TableName, Birth>> {
    let rows = fetch(&narrowed(section(queries, "births"), only, literal))?;
    // One that the engine does not tell proves nothing.
    let birth = |row: &Row| Birth { number: row.text(2).parse().unwrap_or(i64::MAX), is_sure: row.flag(3) };
    Ok(rows.into_iter().map(Row).map(|row| (row.table(0), birth(&row))).collect())
}

fn section<'a>(queries: &'a str, name: &str) -> &'a str {
    sections(queries).find(|(section, _)| *section == name).unwrap_or_default().1
}

fn sections(queries: &str) -> impl Iterator<Item = (&str, &str)> {
    queries.split("--- ").skip(1).filter_map(|section| section.split_once('\n'))
}

pub fn name_list(tables: &[TableName], literal: fn(&str) -> String) -> String {
    tables.iter().map(|table| literal(&table.name)).collect::<Vec<_>>().join(", ")
}

/// The schemas that the rules name, less those of system catalogs.
pub fn named_schemas(rules: &Rules) -> impl Iterator<Item = &str> {
    let names = rules.allow_list.iter().chain(&rules.functions).chain(rules.masks.iter().map(|rule| &rule.table));
    names.filter_map(|name| Some(name.split_once('.')?.0)).filter(|schema| !is_system_schema(schema))
}

pub fn is_system_schema(name: &str) -> bool {
    ["mysql", "information_schema", "performance_schema", "sys"].contains(&&*name.to_lowercase())
}

fn narrowed(sql: &str, only: Option<&[TableName]>, literal: fn(&str) -> String) -> String {
    let sql = sql.trim().replace("TARGET(", "ONLY(");
    // Oracle takes no longer list.
    let lists: Vec<_> = only.unwrap_or_default().chunks(1000).map(|names| name_list(names, literal)).collect();
    let mut parts = sql.split("ONLY(");
    let mut narrowed = parts.next().unwrap_or_default().to_owned();
    for (expression, rest) in parts.filter_map(|part| part.split_once(')')) {
        let tests: Vec<_> = lists.iter().map(|names| format!("{expression} IN ({names})")).collect();
        narrowed += &only.map_or("1 = 1".to_owned(), |_| format!("({})", tests.join(" OR ")));
        narrowed += rest;
    }
    narrowed
}

pub struct Row(pub Vec<Value>);

impl Row {
    pub fn first_of(rows: Vec<Vec<Value>>) -> Self {
        Self(rows.into_iter().next().unwrap_or_default())
    }

    fn optional(&self, index: usize) -> Option<String> {
        match self.0.get(index)? {
            // MySQL gives some of its catalog's text as binary.
            Value::Binary(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
            value => value.text().map(Into::into),
        }
    }

    pub fn text(&self, index: usize) -> String {
        self.optional(index).unwrap_or_default()
    }

    fn texts(&self) -> Vec<String> {
        (0..self.0.len()).map(|index| self.text(index)).collect()
    }

    pub fn flag(&self, index: usize) -> bool {
        matches!(self.text(index).as_str(), "1" | "true")
    }

    fn table(&self, index: usize) -> TableName {
        TableName { schema: self.text(index), name: self.text(index + 1) }
    }
}

#[derive(Default)]
struct Builder {
    catalog: Catalog,
    tables: BTreeMap<TableName, Table>,
    /// Where each named foreign key is in its table's list.
    foreign_keys: HashMap<(TableName, String), usize>,
}

impl Builder {
    fn add(&mut self, section: &str, row: &Row) {
        match section {
            "search_path" => self.catalog.search_path.extend(row.optional(0)),
            "functions" => self.catalog.functions.push(UserFunction {
                schema: row.text(0),
                name: row.text(1),
                returns: row.text(2),
                parameters: row.text(3),
            }),
            "incoming_keys" => drop(self.catalog.incoming_keys.insert(row.texts())),
            "view_stamps" => drop(self.catalog.view_stamps.insert(row.texts())),
            "types" => self.catalog.types.push(TableName { schema: row.text(0), name: row.text(1) }),
            "composite_fields" => {
                let function = UserFunction {
                    schema: row.text(1),
                    name: row.text(2),
                    returns: String::new(),
                    parameters: String::new(),
                };
                self.catalog.composite_fields.push((row.text(0), Some(function).filter(|it| !it.name.is_empty())));
            }
            "citext_functions" => self.catalog.citext_functions.push(row.text(0)),
            "enums" => self.catalog.enums.push(row.text(0)),
            "names_merged_columns" => self.catalog.names_merged_columns = row.flag(0),
            "has_skip_scans" => self.catalog.has_skip_scans = row.flag(0),
            "tables" => {
                let kind = match row.text(2).as_str() {
                    "view" | "materialized" => {
                        TableKind::View { definition: row.optional(3).filter(|text| !text.is_empty()) }
                    }
                    "virtual" => TableKind::Virtual { definition: row.text(3) },
                    _ => TableKind::Table,
                };
                let (schema, name, partition_key) = (row.text(0), row.text(1), row.optional(4));
                let is_materialized = row.text(2) == "materialized";
                self.tables.insert(
                    row.table(0),
                    Table { schema, name, kind, is_materialized, partition_key, ..Table::default() },
                );
            }
            _ => self.add_to_table(section, row),
        }
    }

    fn add_to_table(&mut self, section: &str, row: &Row) {
        let Some(table) = self.tables.get_mut(&row.table(0)) else { return };
        let name = row.text(2);
        match section {
            "columns" => table.columns.push(Column {
                name,
                data_type: row.text(3),
                nullable: row.flag(4),
                generated: row.optional(5).map(|text| text.trim().to_owned()),
                hidden: row.flag(6),
                stays_in_row: row.flag(7),
                fixed_size: row.text(8).parse().ok(),
                id: row.text(9).parse().ok().zip(row.text(10).parse().ok()),
                has_own_collation: row.flag(11),
                base_type: row.optional(12),
                default: row.optional(13),
                is_virtual: row.flag(14),
                takes_any_type: row.flag(15),
                character_set: row.optional(16),
                is_stamped: row.flag(17),
                ends_row: row.flag(18),
                is_counter: row.flag(19),
                holds_names: false,
            }),
            "generated" => {
                if let Some(column) = table.columns.iter_mut().find(|column| column.name == name) {
                    column.generated = Some(row.text(3));
                }
            }
            "holds_names" => table.columns.iter_mut().for_each(|column| column.holds_names |= column.name == name),
            "row_security" => (table.has_row_security, table.restricts_account) = (true, row.flag(2)),
            "children" => table.children = name.parse().unwrap_or_default(),
            "keeps_prefixes" => table.keeps_prefixes = true,
            "other_engine" => (table.has_other_engine, table.is_merge) = (true, row.flag(2)),
            "unmerged" => table.is_unmerged = true,
            "remote" => table.is_remote = true,
            "included" => {
                if let Some(index) = table.indexes.iter_mut().find(|index| index.name == name) {
                    index.included.push(row.text(3));
                }
            }
            "indexes" => {
                let position = table.indexes.iter().position(|index| index.name == name).unwrap_or_else(|| {
                    let (unique, primary, clustered, invisible) = (row.flag(5), row.flag(6), row.flag(7), row.flag(8));
                    let index = Index { name, unique, primary, clustered, invisible, ..Index::default() };
                    table.indexes.push(Index { nulls_collide: row.flag(9), method: row.text(10), ..index });
                    table.indexes.len() - 1
                });
                let index = &mut table.indexes[position];
                index.columns.extend(row.optional(3));
                index.is_coarse |= row.flag(11);
                index.is_unfinished = row.flag(12);
                // Some catalogs repeat the whole text for each column.
                let text = row.optional(4).map(|text| format!("{text} "));
                if let Some(text) = text.filter(|text| index.expressions.as_ref() != Some(text)) {
                    index.expressions.get_or_insert_default().push_str(&text);
                }
            }
            "foreign_keys" => {
                let position = *self.foreign_keys.entry((row.table(0), name)).or_insert_with(|| {
                    table.foreign_keys.push(ForeignKey { target: row.table(4), ..ForeignKey::default() });
                    table.foreign_keys.len() - 1
                });
                table.foreign_keys[position].columns.push(row.text(3));
                table.foreign_keys[position].target_columns.extend(row.optional(6));
            }
            "on_delete" => {
                if let Some(&position) = self.foreign_keys.get(&(row.table(0), name)) {
                    table.foreign_keys[position].on_delete = match &*row.text(3) {
                        "CASCADE" => OnDelete::Cascade,
                        "SET NULL" => OnDelete::SetNull,
                        "SET DEFAULT" => OnDelete::SetDefault,
                        _ => OnDelete::Unknown,
                    };
                }
            }
            "policies" => table.policies.push(name),
            "checks" => table.checks.push(name),
            "parents" => table.parents.push(row.table(2)),
            _ => {}
        }
    }
}
