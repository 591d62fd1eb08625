use maud::{Markup, html};

use super::{Section, action};
use crate::permissions::InForce;
use crate::variables::{Source, Variable};

pub fn variables(in_force: &InForce, form_token: &str) -> Section {
    let item = |(name, variable): (&String, &Variable)| {
        let hosts = variable.value.secret().map(|secret| secret.host_list());
        html! {
            li.row data-key=(name) {
                div {
                    p.rule { (name) }
                    p.meta {
                        @match &hosts {
                            Some(hosts) => { span.tag.good { "Secret" } span { "sent only to " code { (hosts) } } },
                            None => { span.tag { "Variable" } span { "jobs can read it" } },
                        }
                        span { "from the " (variable.source) }
                    }
                }
                @if variable.source == Source::File {
                    form method="post" data-confirm={ "Delete " (name) "? Its value cannot be recovered." } {
                        (action("delete-variable", form_token))
                        input type="hidden" name="name" value=(name);
                        button.danger aria-label={ "Delete " (name) } { "Delete" }
                    }
                    details.edit {
                        summary aria-label={ "Edit " (name) } { "Edit" }
                        (editor(Some(name), hosts.as_deref().unwrap_or_default(), form_token))
                    }
                }
            }
        }
    };
    Section {
        id: "variables",
        title: "Variables",
        about: "Given hosts, a variable is a secret: jobs see a placeholder, and only those hosts get the value.",
        items: in_force.variables.iter().map(item).collect(),
        when_empty: "No variables or secrets yet.",
        footer: html! {
            div #variables-problems data-live {
                @for problem in &in_force.problems { p.problem data-key=(problem) { (problem) } }
            }
            div.add { (editor(None, "", form_token)) }
        },
    }
}

/// The form that edits the variable `name`, or adds one.
fn editor(name: Option<&str>, hosts: &str, form_token: &str) -> Markup {
    html! {
        form.fields method="post" autocomplete="off" {
            (action("set-variable", form_token))
            @match name {
                Some(name) => input type="hidden" name="name" value=(name);,
                None => label {
                    "Name"
                    input name="name" required pattern="[A-Za-z_][A-Za-z0-9_]*" placeholder="API_KEY" spellcheck="false"
                        title="Letters, digits and _, not starting with a digit";
                },
            }
            label {
                "Value"
                input name="value" type="password" autocomplete="new-password" required[name.is_none()]
                    placeholder=[name.map(|_| "Unchanged")];
            }
            label { "Hosts, for a secret" input name="hosts" value=(hosts) placeholder="api.example.com" spellcheck="false"; }
            button.primary { @if name.is_some() { "Save" } @else { "Add" } }
        }
    }
}
