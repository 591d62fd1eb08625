//! The page's markup. maud escapes everything that is put into it.

mod access;
mod activity;
mod library;
mod project;
mod variables;

use std::time::SystemTime;

use maud::{DOCTYPE, Markup, html};

use crate::tenant::Tenant;

/// What came of the form that was just sent.
pub type Notice = Result<String, String>;

struct Section {
    id: &'static str,
    title: &'static str,
    about: &'static str,
    /// Each has a `data-key`, by which the script leaves an unchanged one alone.
    items: Vec<Markup>,
    when_empty: &'static str,
    /// Follows the items, and is never redrawn.
    footer: Markup,
}

impl Section {
    /// An item with an empty key is about the section as a whole.
    fn count(&self) -> usize {
        self.items.iter().filter(|item| !item.0.contains(r#" data-key="""#)).count()
    }
}

pub fn page(tenant: &Tenant, form_token: &str, notice: Option<Notice>) -> Markup {
    let in_force = tenant.permissions.current();
    let mut sections = vec![
        access::requests(&tenant.permissions.approvals.pending(), form_token),
        access::grants(&in_force.grants, form_token),
        variables::variables(&in_force, form_token),
        activity::jobs(&tenant.history.jobs()),
        library::snippets(&tenant.snippets),
        library::databases(&Vec::from_iter(tenant.databases.iter().cloned())),
    ];
    sections.splice(1..1, tenant.project.iter().map(|project| project::changes(project, form_token)));
    let name = tenant.config.http_tenant().map_or("Heimdall".to_owned(), |tenant| format!("Heimdall: {}", tenant.name));
    let title = match sections[0].items.len() {
        0 => name.clone(),
        waiting => format!("({waiting}) {name}"),
    };
    let body = html! {
        a.skip href="#requests" { "Skip to requests" }
        header {
            (brand(&name))
            nav aria-label="Sections" {
                @for section in &sections {
                    a href={ "#" (section.id) } {
                        (section.title)
                        span.count #{ (section.id) "-count" } data-live { @if section.count() > 0 { (section.count()) } }
                    }
                }
            }
            p #connection role="status" {}
        }
        main {
            @for section in &sections {
                section #(section.id) aria-labelledby={ (section.id) "-title" } {
                    h2 #{ (section.id) "-title" } tabindex="-1" { (section.title) }
                    p.about { (section.about) }
                    ul.items #{ (section.id) "-items" } data-live {
                        @for item in &section.items { (item) }
                        @if section.items.is_empty() { li.empty data-key="" { (section.when_empty) } }
                    }
                    (section.footer)
                }
            }
        }
        p #notice role="status" .failed[matches!(notice, Some(Err(_)))] {
            @match &notice {
                Some(Ok(text)) => (text),
                Some(Err(why)) => { "Not done: " (why) "." },
                None => {},
            }
        }
    };
    document(&title, "home", &body)
}

/// What the model's link shows. The script sends a browser that has signed in on to the page.
pub fn front_door() -> Markup {
    document("Sign in to Heimdall", "door", &how_to_sign_in(None))
}

pub fn signed_out(why: Option<&str>) -> Markup {
    document("Sign in to Heimdall", "signed-out", &how_to_sign_in(why))
}

fn how_to_sign_in(why: Option<&str>) -> Markup {
    html! {
        main.door {
            (brand("Heimdall"))
            h2 { "Sign in from a terminal" }
            @if let Some(why) = why { p.problem { (why) } }
            p { "This page can approve what the model asks for, so its address alone does not open it. Run:" }
            pre { "heimdall ui" }
            p.about { "That prints a link, and opens it. The link works once. For a tenant of a shared server, add --tenant NAME." }
        }
    }
}

fn document(title: &str, role: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/page.css";
                script type="module" src="/assets/page.js" {}
            }
            body data-role=(role) { (body) }
        }
    }
}

fn brand(name: &str) -> Markup {
    html! { h1 { img src="/assets/icon.svg" alt="" width="26" height="26"; (name) } }
}

/// The fields with which every form begins.
fn action(name: &str, form_token: &str) -> Markup {
    html! {
        input type="hidden" name="token" value=(form_token);
        input type="hidden" name="action" value=(name);
    }
}

/// In UTC, until the script puts it in the person's own zone.
fn clock(time: SystemTime) -> Markup {
    let text = humantime::format_rfc3339_seconds(time).to_string();
    html! { time datetime=(text) { (text) } }
}
