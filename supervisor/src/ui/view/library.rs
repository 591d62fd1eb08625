//! What jobs have to work with: snippets and databases.

use std::sync::Arc;

use heimdall_proto::sql::{Mask, MaskRule};
use heimdall_sql_client::Database;
use maud::html;

use super::Section;
use crate::snippets::{Snippet, Snippets};

pub fn snippets(snippets: &Snippets) -> Section {
    let item = |Snippet { name, description, code }: &Snippet| {
        html! {
            li data-key=(name) {
                details.fold {
                    summary { span.rule { (name) } span.line.soft { (description) } }
                    pre tabindex="0" { (code) }
                }
            }
        }
    };
    let listed = snippets.list();
    Section {
        id: "snippets",
        title: "Snippets",
        about: "The modules that the model has saved for run_code.",
        items: listed.iter().flatten().map(item).collect(),
        when_empty: if listed.is_ok() { "No snippet has been saved." } else { "The snippets could not be read." },
        footer: html! {},
    }
}

pub fn databases(databases: &[Arc<Database>]) -> Section {
    let item = |database: &Arc<Database>| {
        let rules = &database.rules;
        let operations =
            Vec::from_iter(rules.operations.iter().map(|operation| format!("{operation:?}").to_uppercase()));
        html! {
            li.database data-key=(database.id) {
                p.rule { (database.id) }
                p.meta {
                    span.tag { (database.engine) }
                    span { (operations.join(", ")) }
                    span { @if rules.allow_list.is_empty() { "all tables" } @else { "only " code { (rules.allow_list.join(", ")) } } }
                    @if rules.masks.is_empty() { span { "no masks" } }
                }
                @if !rules.masks.is_empty() {
                    table {
                        tr { th { "Table" } th { "Column" } th { "Mask" } }
                        @for MaskRule { table, column, mask } in &rules.masks {
                            tr {
                                td { code { (table) } }
                                td { code { (column) } }
                                td { @match mask { Mask::Redact => "Redacted", Mask::Hash => "Hashed" } }
                            }
                        }
                    }
                }
            }
        }
    };
    Section {
        id: "databases",
        title: "Databases",
        about: "What the model can query, and the columns that are masked for it.",
        items: databases.iter().map(item).collect(),
        when_empty: "No database is configured.",
        footer: html! {},
    }
}
