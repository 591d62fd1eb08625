//! The writes that put a guess where a view hashes it, or a view or a row policy combines it with a masked value.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::constraints::met_by_subquery;
use super::effects::Effect::{self, Count, Delete, Insert, Lowest, Null, Row, Update};
use super::protection::positions;
use super::secrets::behind;
use super::{ColumnId, Schema, TableId};
use crate::guard::text::mentions;

use crate::guard::views::View;
use crate::guard::walk::{Findings, Operand};
use crate::guard::{Guard, Mask, TableKind};

/// Each comes with the masked column that it meets.
pub(super) fn met(guard: &Guard) -> Vec<(Effect, Arc<str>)> {
    let (schema, mut guesses, mut direct) = (&guard.schema, Vec::new(), Vec::new());
    let view = |id| guard.view(id, 0).ok().flatten();
    let mut read: BTreeSet<_> = schema.visible_ids().collect();
    for listed in schema.visible_ids().filter_map(view) {
        read.extend(&listed.findings.tables);
    }
    for id in read {
        let Some(view) = view(id) else { continue };
        let under: Vec<_> = view.findings.tables.iter().filter_map(|&id| guard.view(id, 0).ok().flatten()).collect();
        let walked = Vec::from_iter(under.iter().chain([&view]).map(|it| &it.findings));
        guesses.extend(compared(schema, &walked));
        if !view.understood && matches!(schema.table(id).kind, TableKind::View { definition: Some(_) }) {
            // It is known only by its words, so any column of its tables may meet any other.
            let read = schema.named_under(id);
            let masked = schema.first_secret(&read);
            guesses.extend(read.into_iter().filter_map(|column| Some((column, masked.clone()?))));
        }
        for &(key, extreme) in &view.findings.keys_of_extremes {
            direct.extend(schema.secret(extreme).map(|secret| (Lowest(key), secret.label.clone())));
        }
        let columns = schema.protection(id).into_iter().flat_map(|protection| &protection.columns).enumerate();
        for (at, _) in columns.filter(|(_, column)| column.mask == Some(Mask::Hash)) {
            let Some(secret) = schema.secret((id, at)) else { continue };
            let inputs: Vec<_> = view
                .inputs
                .get(at)
                .cloned()
                .flatten()
                .map_or_else(|| behind(guard, (id, at)), |it| it.iter().filter_map(|it| it.column()).collect());
            // A rowid, a window or an aggregate can number the rows as a counter does.
            let may_collect = view.findings.collects && view.origins.get(at).is_some_and(Option::is_none);
            let is_numbered = |operand: &Operand| match operand {
                Operand::Stored((table, at)) => *at >= schema.table(*table).columns.len(),
                Operand::Picking(_) | Operand::Unstored(..) => true,
            };
            if view
                .inputs
                .get(at)
                .and_then(Option::as_deref)
                .is_some_and(|inputs| inputs.iter().any(is_numbered) || may_collect)
            {
                direct.extend(
                    changes_of_rows(schema, id, &view).into_iter().map(|effect| (effect, secret.label.clone())),
                );
            }
            direct.extend(inputs.iter().map(|&column| (Count(column), secret.label.clone())));
            guesses.extend(inputs.into_iter().map(|column| (column, secret.label.clone())));
        }
    }
    let guesses =
        guesses.into_iter().flat_map(|(column, masked)| [(Insert(column), masked.clone()), (Update(column), masked)]);
    let others = [met_by_policies(guard), met_by_computations(guard)].concat();
    guesses.chain(others).flat_map(|met| with_children(schema, met)).chain(direct).collect()
}

/// The writes that can change which rows a view, or a part of it, sees.
fn changes_of_rows(schema: &Schema, id: TableId, view: &View) -> Vec<Effect> {
    let tables = view.findings.tables.iter().flat_map(|&id| schema.with_descendants(id));
    let columns = schema.definition(id).map(|sql| schema.read_by(&sql)).unwrap_or_default();
    let updates = columns.into_iter().flat_map(|column| [Update(column), Null(column)]);
    tables.flat_map(|id| [Row(id), Delete(id)]).chain(updates).collect()
}

/// Whatever reads a table also reads its children's rows.
fn with_children(schema: &Schema, (effect, masked): (Effect, Arc<str>)) -> Vec<(Effect, Arc<str>)> {
    let (same, (id, at)): (fn(ColumnId) -> Effect, _) = match effect {
        Insert(column) => (Insert, column),
        Update(column) => (Update, column),
        Null(column) => (Null, column),
        _ => return vec![(effect, masked)],
    };
    let mut effects = vec![effect];
    if let Some(column) = schema.table(id).columns.get(at) {
        for child in schema.with_descendants(id).into_iter().filter(|&child| child != id) {
            effects.extend(positions(schema.table(child), &column.name).map(|at| same((child, at))));
        }
    }
    effects.into_iter().map(|effect| (effect, masked.clone())).collect()
}

/// With a chosen value in one operand, whether a view fails tells about another.
fn met_by_computations(guard: &Guard) -> Vec<(Effect, Arc<str>)> {
    let (schema, mut found) = (&guard.schema, Vec::new());
    for id in schema.visible_ids() {
        let Ok(Some(view)) = guard.view(id, 0) else { continue };
        let under = Vec::from_iter(view.findings.tables.iter().filter_map(|&id| guard.view(id, 0).ok().flatten()));
        let compared = under.iter().chain([&view]).flat_map(|it| &it.findings.comparisons);
        let compared = compared.map(|operands| BTreeSet::from_iter(operands.iter().filter_map(|it| it.column())));
        let compared = Vec::from_iter(compared.filter(|columns| columns.iter().any(|&it| schema.secret(it).is_some())));
        let is_steered = view.findings.tests_masked || !compared.is_empty();
        // Which rows of another table meet a masked value can reach any part, through an outer join or a branch.
        let joins_on_mask = view.findings.has_optional_rows
            && compared.iter().any(|columns| columns.first().map(|it| it.0) != columns.last().map(|it| it.0));
        for computation in guard.failing_computations(id, &view) {
            let columns = Vec::from_iter(computation.operands.iter().filter_map(|it| it.column()));
            let masked = schema.first_secret(&columns);
            let under_view = || Arc::from(format!("under {}", schema.table(id).name));
            let unnamed = || (computation.is_masked && masked.is_none()).then(under_view);
            if computation.counts_rows
                || computation.fails_by_rows && is_steered
                || computation.fails_by_chance && joins_on_mask
            {
                let masked = masked.clone().unwrap_or_else(under_view);
                found.extend(changes_of_rows(schema, id, &view).into_iter().map(|effect| (effect, masked.clone())));
            }
            for (at, &column) in columns.iter().enumerate() {
                let others = [&columns[..at], &columns[at + 1..]].concat();
                let Some(masked) = schema.first_secret(&others).or_else(unnamed) else { continue };
                found.extend([Update, Null].map(|effect| (effect(column), masked.clone())));
                // A new row has only what the caller gave it.
                found.extend((!computation.is_within_row).then_some((Insert(column), masked)));
            }
        }
    }
    found
}

/// Those without a subquery are checks of their own table.
fn met_by_policies(guard: &Guard) -> Vec<(Effect, Arc<str>)> {
    let (schema, mut found) = (&guard.schema, Vec::new());
    for (id, table) in schema.catalog.tables.iter().enumerate() {
        for policy in table.policies.iter().filter(|sql| mentions(sql, "select")) {
            let by_words = met_by_subquery(schema, id, policy);
            match (!by_words.is_empty()).then(|| guard.walk_policy(id, policy)).flatten() {
                None => found.extend(by_words),
                Some(findings) => {
                    for (column, masked) in compared(schema, &[&findings]) {
                        found.extend([Insert, Update, Null].map(|effect| (effect(column), masked.clone())));
                    }
                }
            }
        }
    }
    found
}

/// The columns that are compared with a masked one, each with that one.
fn compared(schema: &Schema, walked: &[&Findings]) -> Vec<(ColumnId, Arc<str>)> {
    let comparisons = Vec::from_iter(walked.iter().flat_map(|it| &it.comparisons));
    let columns = BTreeSet::from_iter(comparisons.iter().copied().flatten().filter_map(|it| it.column()));
    let spans_rows = walked.iter().any(|it| it.sources > 1);
    let guesses_at = |source: ColumnId| {
        let masked = &schema.secret(source)?.label;
        let met = met_by(schema, source, comparisons.clone());
        // Two of its values that meet the same other row are told to be alike, by the view or by whoever reads it.
        let itself = Some(source).filter(|_| spans_rows && !met.is_empty());
        Some(met.into_iter().filter_map(Operand::column).chain(itself).map(|column| (column, masked.clone())))
    };
    columns.into_iter().filter_map(guesses_at).flatten().collect()
}

/// Each operand that meets a masked column, directly or by way of others.
fn met_by(schema: &Schema, source: ColumnId, mut comparisons: Vec<&Vec<Operand>>) -> BTreeSet<Operand> {
    let is_source = |operand: &Operand| operand.column() == Some(source);
    let mut met = BTreeSet::new();
    for operands in &comparisons {
        // It meets itself only if it is there twice.
        if let Some(place) = operands.iter().position(is_source) {
            met.extend(operands.iter().enumerate().filter(|&(at, _)| at != place).map(|(_, &operand)| operand));
        }
    }
    // A guess also gets there by way of a third column, whose value stands in for it.
    let carries = |met: &BTreeSet<Operand>, operand: Operand| match operand.column() {
        Some(column) => met.contains(&Operand::Stored(column)) && schema.secret(column).is_none(),
        None => met.contains(&operand),
    };
    while let Some(at) = comparisons.iter().position(|operands| operands.iter().any(|&it| carries(&met, it))) {
        met.extend(comparisons.swap_remove(at).iter().filter(|it| !is_source(it)));
    }
    met
}
