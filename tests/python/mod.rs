//! `execute_python`

mod interpreters;
mod language;
mod packages;
mod processes;
pub mod workbench;
