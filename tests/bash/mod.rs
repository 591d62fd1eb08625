//! `execute_bash`, and what is common to all jobs.

mod output;
mod shell;
mod workers;
