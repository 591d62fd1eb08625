//! The second wall: SQLite says what a statement really touches as it compiles it.

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

const TABLE_FUNCTIONS: [&str; 4] = ["json_each", "json_tree", "jsonb_each", "jsonb_tree"];
const FORBIDDEN_FUNCTIONS: [&str; 2] = ["load_extension", "fts3_tokenizer"];
/// Full-text and R*Tree tables keep their data in tables with these endings, and use them while being opened.
const SHADOW_ENDINGS: [&str; 11] =
    ["config", "content", "data", "docsize", "idx", "node", "parent", "rowid", "segdir", "segments", "stat"];

/// What the guard found in the statement that is being compiled.
pub struct Permit {
    pub tables: Vec<String>,
    pub write: bool,
}

impl Permit {
    pub fn decide(&self, context: &AuthContext<'_>) -> Authorization {
        let allowed = match context.action {
            AuthAction::Select | AuthAction::Recursive => true,
            AuthAction::Function { function_name } => !FORBIDDEN_FUNCTIONS.contains(&function_name),
            // An R*Tree looks for its statistics.
            AuthAction::Read { table_name: "sqlite_stat1", .. } => return Authorization::Ignore,
            AuthAction::Read { table_name, .. } if is_internal(table_name) => false,
            // An empty column is a bare mention, which a CTE gets too. Triggers and foreign keys read other tables.
            AuthAction::Read { table_name, column_name } => {
                column_name.is_empty()
                    || self.write
                    || context.accessor.is_some_and(|view| self.names(view))
                    || self.names(table_name)
                    || self.is_shadow(table_name)
                    || TABLE_FUNCTIONS.iter().any(|name| name.eq_ignore_ascii_case(table_name))
            }
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name } => {
                !is_internal(table_name) && (self.write || self.is_shadow(table_name))
            }
            AuthAction::Pragma { pragma_name: "data_version" | "page_size", pragma_value: None } => true,
            _ => false,
        };
        if allowed { Authorization::Allow } else { Authorization::Deny }
    }

    fn names(&self, table: &str) -> bool {
        self.tables.iter().any(|name| name.eq_ignore_ascii_case(table))
    }

    fn is_shadow(&self, table: &str) -> bool {
        table.rsplit_once('_').is_some_and(|(owner, ending)| SHADOW_ENDINGS.contains(&ending) && self.names(owner))
    }
}

fn is_internal(table: &str) -> bool {
    table.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("sqlite_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stops_what_a_faulty_guard_would_let_through() {
        for (sql, write, allowed) in [
            ("SELECT a FROM shown", false, true),
            ("SELECT value FROM shown, json_each('[1]')", false, true),
            ("INSERT INTO shown VALUES (1)", true, true),
            ("INSERT INTO shown VALUES (1)", false, false),
            ("SELECT a FROM hidden", false, false),
            ("SELECT sql FROM sqlite_schema", true, false),
            ("SELECT load_extension('x')", false, false),
            ("PRAGMA user_version = 1", true, false),
            ("ATTACH ':memory:' AS other", true, false),
            ("DROP TABLE shown", true, false),
        ] {
            let mut connection = rusqlite::Connection::open_in_memory().unwrap();
            connection.execute_batch("CREATE TABLE shown (a); CREATE TABLE hidden (a)").unwrap();
            let permit = Permit { tables: vec!["shown".into()], write };
            connection.authorizer(Some(move |context: AuthContext<'_>| permit.decide(&context))).unwrap();
            let error = connection.prepare(sql).err().map(|error| error.to_string());
            let denied = error.as_ref().map(|error| error.contains("not authorized") || error.contains("prohibited"));
            assert_eq!(denied, (!allowed).then_some(true), "{sql}: {error:?}");
        }
    }
}
