//! The one path of every statement: guard it, see that the schema is the guard's, run it, and mask what comes back.

use heimdall_proto::sql::{Param, Query, Summary};

use super::output::Output;
use super::schema::{self, Snapshot};
use super::session::{Attempt, Progress};
use crate::drivers::{DENIED, DriverError, Result, Statement, is_about_encoding};
use crate::guard::{GuardedQuery, REDACTED, Request};

const MOST_RELOADS: u32 = 3;

enum Ending {
    Ran(Summary),
    /// Nothing ran, since the schema is no longer the guard's.
    Stale,
    /// Nothing ran: see [`GuardedQuery::trial`].
    TrialFailed,
}

pub fn run(attempt: &mut Attempt<'_>, query: &Query) -> Result<Summary> {
    let those = |is_one: fn(&Param) -> bool| {
        query.params.iter().take(64).rev().fold(0, |bits, param| bits << 1 | u64::from(is_one(param)))
    };
    let mut request = Request {
        write: query.write,
        row_limit: (!query.write).then(|| query.max_rows.saturating_add(1)),
        integer_parameters: those(|param| matches!(param, Param::Integer(_) | Param::Bool(_))),
        boolean_parameters: those(|param| matches!(param, Param::Bool(_))),
        text_parameters: those(|param| matches!(param, Param::Text(_))),
        longest_parameter: query.params.iter().map(length).max().unwrap_or_default(),
        trial_failed: false,
    };
    let (mut cached, mut is_fresh) = (attempt.schema.current(), false);
    for _ in 0..=MOST_RELOADS {
        is_fresh |= cached.is_none();
        request.trial_failed &= cached.is_some();
        let snapshot = cached.take().map_or_else(|| schema::reload(attempt), Ok)?;
        let guarded = match snapshot.check(&query.sql, request) {
            Ok(guarded) => guarded,
            Err(refusal) if refusal.may_be_stale() && !is_fresh => continue,
            Err(refusal) => return Err(DriverError::Other(refusal.to_string())),
        };
        match run_guarded(attempt, query, &snapshot, &guarded, is_fresh) {
            Ok(Ending::Ran(summary)) => return Ok(summary),
            Ok(Ending::Stale) => {}
            Ok(Ending::TrialFailed) => {
                attempt.driver.rollback()?;
                (request.trial_failed, cached) = (true, Some(snapshot));
            }
            Err(DriverError::Server { code, kind, message }) => {
                // It is reported only if it is not just the server's way of saying that a table has changed.
                if is_stale(attempt, &snapshot, &guarded)? {
                    // A write is never sent twice.
                    if attempt.outbox.started || attempt.progress == Progress::Writing {
                        schema::reload(attempt)?;
                        return Err(schema_changed());
                    }
                    continue;
                }
                // A row policy can bring in a hidden table. Searching the message for such names would confirm
                // them to a caller who has the server quote a guess.
                let may_name_hidden = kind == DENIED && !attempt.setup.rules.allow_list.is_empty();
                let may_quote_hashed = is_about_encoding(&code) && guarded.fetches_hashed();
                let shown = match guarded.scrub_errors() || may_name_hidden || may_quote_hashed {
                    _ if guarded.scrub_error_kinds() => {
                        "an error, which is withheld, since it could show protected data".into()
                    }
                    true => format!("{kind} ({code}). Its own message is withheld, since it could show protected data"),
                    false if message.contains(REDACTED) => format!(
                        "{message} ({code}). A redacted column is text, so cast what a UNION ALL puts beside it to text"
                    ),
                    false => format!("{message} ({code})"),
                };
                return Err(DriverError::Other(format!("the database answered: {shown}")));
            }
            Err(error) => return Err(error),
        }
    }
    Err(schema_changed())
}

fn length(param: &Param) -> usize {
    match param {
        Param::Text(text) | Param::Json(text) => text.len(),
        Param::Float(number) => number.to_string().len(),
        Param::Integer(number) => number.to_string().len(),
        _ => 0,
    }
}

fn schema_changed() -> DriverError {
    DriverError::Other("the schema changed under this statement, so it was given up; try again".into())
}

fn run_guarded(
    attempt: &mut Attempt<'_>,
    query: &Query,
    snapshot: &Snapshot,
    guarded: &GuardedQuery,
    is_fresh: bool,
) -> Result<Ending> {
    let (wanted, given) = (guarded.parameters(), query.params.len());
    if wanted != given {
        return Err(DriverError::Other(format!("the statement takes {wanted} parameters, but `params` has {given}")));
    }
    let length = |index: usize| query.params.get(index).map_or(0, length);
    guarded.check_lengths(length).map_err(|refusal| DriverError::Other(refusal.to_string()))?;
    let params = guarded.bindings().iter().filter_map(|index| query.params.get(*index)).collect();
    let statement = Statement { query: guarded, params };

    // A trial must change nothing.
    attempt.driver.begin(query.write && guarded.trial().is_none(), attempt.timeout)?;
    if let Some(trial) = guarded.trial() {
        match attempt.driver.rows(trial) {
            Err(DriverError::Server { .. }) => return Ok(Ending::TrialFailed),
            tried => drop(tried?),
        }
        if query.write {
            attempt.driver.rollback()?;
            attempt.driver.begin(true, attempt.timeout)?;
        }
    }
    let mut held = true;
    // What can fail or sway a plan must not meet the hidden rows of a table that has become a view.
    let rules = &attempt.setup.rules;
    let may_show_hidden = guarded.may_probe() && !rules.allow_list.is_empty();
    if (!rules.masks.is_empty() || may_show_hidden || guarded.needs_pin()) && !guarded.tables().is_empty() {
        let pin = attempt.driver.pin(&statement)?;
        if !snapshot.fits(attempt.driver, guarded.tables(), pin.stamp)?
            || !snapshot.knows_keys(attempt.driver, guarded)?
            || !snapshot.knows_views(attempt.driver, guarded, is_fresh)?
        {
            return Ok(Ending::Stale);
        }
        held = pin.held;
    }
    if !snapshot.knows_functions(attempt.driver, guarded)? {
        return Ok(Ending::Stale);
    }

    if query.write {
        attempt.progress = Progress::Writing;
    }
    let mut output = Output::new(attempt.outbox, query, guarded, &attempt.setup.salt.0);
    let ran = attempt.driver.run(&statement, &mut output);
    attempt.abandoned = !matches!(ran, Ok(_) | Err(DriverError::Server { .. }));
    let affected = match ran {
        Err(DriverError::Enough) => 0,
        ran => ran?,
    };
    // No lock keeps a function from being added.
    if !held || !guarded.open_calls().is_empty() {
        let mut other =
            attempt.abandoned.then(|| crate::drivers::connect(attempt.setup, attempt.cancel)).transpose()?;
        let driver = match &mut other {
            Some(other) => &mut **other,
            None => &mut *attempt.driver,
        };
        let fits = held || snapshot.fits(driver, guarded.tables(), None)? && snapshot.knows_keys(driver, guarded)?;
        if !(fits && snapshot.knows_functions(driver, guarded)?) {
            return Err(schema_changed());
        }
    }
    let summary = output.finish(affected)?;
    if query.write {
        if attempt.cancel.is_cancelled() {
            return Err(DriverError::Cancelled);
        }
        attempt.progress = Progress::Committing;
        attempt.driver.commit()?;
    }
    Ok(Ending::Ran(summary))
}

fn is_stale(attempt: &mut Attempt<'_>, snapshot: &Snapshot, guarded: &GuardedQuery) -> Result<bool> {
    if guarded.tables().is_empty() || attempt.progress == Progress::Committing {
        return Ok(false);
    }
    attempt.driver.rollback()?;
    match snapshot.fits(attempt.driver, guarded.tables(), None) {
        Err(DriverError::Server { .. }) => Ok(false),
        fits => Ok(!fits?),
    }
}
