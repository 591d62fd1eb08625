//! Steers MySQL between two faults in how it runs `IN`, `ANY`, `ALL` and `EXISTS`.
//!
//! A semijoin loses or repeats rows beside a fence, an index hint or `RAND()`, and under an outer join. Without one, a
//! subquery over a lone materialized table becomes an index lookup, and loses its WHERE on the way.
//!
//! So a statement that the guard has steered gets hints against semijoins, and a second table in each such subquery.
//! Neither reaches a view that is read by its name, a trigger or a function. The session's setting would, without that table.

use sqlparser::ast::*;

use super::{Result, Walker};
use crate::guard::Dialect::MySql;
use crate::guard::Refusal;

impl Walker<'_> {
    pub(super) fn has_faulty_subqueries(&self) -> bool {
        self.dialect == MySql && !self.schema.catalog.is_mariadb && self.guard.has_secrets()
    }

    /// How many sources so far the server may have to store before it reads them.
    pub(super) fn made_sources(&self) -> usize {
        self.qualifiers.len().saturating_sub(self.plain_sources)
    }

    pub(super) fn note_semijoin(&mut self) {
        self.findings.has_semijoins = true;
        self.findings.merged_semijoins += usize::from(self.open_conditions > 0);
    }

    /// Notes an outer join whose optional side and ON were walked since there were so many `semijoins`.
    pub(super) fn note_outer_join(&mut self, semijoins: usize) {
        self.findings.has_outer_semijoin |= self.in_view() && self.findings.merged_semijoins > semijoins;
    }

    pub(super) fn is_steered(&self) -> bool {
        let found = &self.findings;
        let has_fence =
            !self.fenced_sources.is_empty() || found.conceals.is_some() && (self.writes || found.has_outer_semijoin);
        self.has_faulty_subqueries()
            && (has_fence || self.keyed_for.is_some() || self.reorders || found.has_index_hints)
    }

    /// Whether the statement needs the setting. On MySQL that is for a view with a semijoin under an outer join.
    pub(super) fn bans_semijoins(&self) -> Result<bool> {
        let found = &self.findings;
        if self.schema.catalog.is_mariadb {
            // It loses the rows of a semijoin that holds a join of fences.
            return Ok(found.has_semijoins && !self.fenced_sources.is_empty());
        }
        if !(self.needs().avoids_semijoins && found.has_outer_semijoin) {
            return Ok(false);
        }
        match self.writes || found.needs_semijoins || found.unfollowed.is_some() {
            true => Err(Refusal::MisreadView),
            false => Ok(true),
        }
    }

    /// Takes a walked subquery of an `IN`, `ANY` or `ALL`. `made` is from before the walk.
    pub(super) fn keep_filter(&mut self, mut query: &mut Query, made: usize) {
        self.note_semijoin();
        // A view's text is used only where it has index hints.
        let applies = self.needs().avoids_semijoins || self.in_view() && self.has_faulty_subqueries();
        if !applies || self.made_sources() == made {
            return;
        }
        self.findings.needs_semijoins |= self.in_view();
        loop {
            match &mut *query.body {
                SetExpr::Query(inner) => query = inner,
                // No table may follow DUAL.
                SetExpr::Select(select) if select.from.iter().any(|table| !is_dual(table)) => {
                    let name = self.unique_name("heimdall_row");
                    let relation = super::table::written(format!("(SELECT 1 AS {name}) AS {name}"));
                    return select.from.push(TableWithJoins { relation, joins: Vec::new() });
                }
                _ => return,
            }
        }
    }
}

fn is_dual(table: &TableWithJoins) -> bool {
    matches!(&table.relation, TableFactor::Table { name, .. } if name.to_string() == "DUAL")
}
