//! What jobs have to work with: snippets and databases.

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
