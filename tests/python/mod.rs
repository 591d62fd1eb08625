//! `execute_python`

mod interpreters;
mod language;
mod processes;
pub mod workbench;
