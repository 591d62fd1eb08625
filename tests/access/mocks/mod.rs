//! Everything that these tests talk to. All of it is on loopback and made by the test.

mod browser;
mod resolver;
mod web;

pub use browser::Browser;
pub use resolver::{names_looked_up, with_resolver};
pub use web::{Web, test_authority};
