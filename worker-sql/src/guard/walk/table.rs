//! A named table, view or CTE in a FROM.

use std::sync::Arc;

use sqlparser::ast::*;

use super::row_order::rowless_key;
use super::scope::{Bound, Field, Shape, Source, parts};
use super::{Fails, HashUse, Operand, Result, Subject, Taint, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::schema::{ColumnId, TableId};
use crate::guard::text::comma_separated;
use crate::guard::views::View;
use crate::guard::{Column, Guard, Mask, Operation, REDACTED, Refusal, Table, TableKind, functions};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Read,
    /// The statement may change it, so it cannot be replaced by a subquery.
    Target,
    /// The same, where the grammar allows no index hint either.
    BareTarget,
}

/// The taint of each column of a table or a view.
pub(in crate::guard) fn taints_of(guard: &Guard, id: TableId, view: Option<&View>) -> Vec<Taint> {
    let (table, protection) = (guard.schema.table(id), guard.schema.protection(id));
    let taint = |at: usize| {
        let own = protection.map(|protection| &protection.columns[at]);
        let inherited = view.and_then(|view| view.taints.get(at));
        let label = || format!("{}.{}", table.name, table.columns[at].name).into();
        match own.and_then(|column| column.mask).max(inherited.and_then(Taint::mask)) {
            _ if own.is_some_and(|column| column.stays_hashed) => Taint::Hashed(label()),
            Some(Mask::Redact) => Taint::Redacted(label()),
            Some(Mask::Hash) => Taint::Hashed(label()),
            None if own.is_some_and(|column| column.leads_to_index) || inherited == Some(&Taint::Indexed) => {
                Taint::Indexed
            }
            None => Taint::Clear,
        }
    };
    (0..table.columns.len()).map(taint).collect()
}

/// Replaces a factor by SQL that the guard wrote.
pub(super) fn written(sql: String) -> TableFactor {
    TableFactor::Table {
        name: Ident::new(sql).into(),
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_directives: Vec::new(),
        inheritance: None,
    }
}

/// A table as the caller asked for it.
#[derive(Default)]
pub(super) struct Request {
    pub alias: Option<TableAlias>,
    /// What goes before the table's name, between it and the alias, and after the alias.
    before: &'static str,
    between: String,
    pub after: String,
    /// The indexes that the caller's hints name.
    pub indexes: Vec<String>,
    /// Whether it picks rows by where they are stored.
    pub picks_by_storage: bool,
}

impl Request {
    pub fn aliased(name: Option<Ident>) -> Self {
        Self {
            alias: name.map(|name| TableAlias { explicit: true, name, columns: Vec::new(), at: None }),
            ..Self::default()
        }
    }
}

impl Walker<'_> {
    pub(super) fn table(&mut self, factor: &mut TableFactor, role: Role) -> Result<Source> {
        let (name, mut request) = self.table_request(factor)?;
        if let [ident] = &name[..] {
            let name = self.dialect.name(ident);
            if let Some((cte, source)) = self.cte(&name, &mut request.alias)? {
                forbid([(request.picks_by_storage, "TABLESAMPLE or PARTITION on a CTE")])?;
                let alias = request.alias.map(|alias| alias.to_string()).unwrap_or_default();
                *factor = written(format!("{} {alias}", self.dialect.quote(&cte)));
                return Ok(source);
            }
            if matches!(self.dialect, MySql | Oracle)
                && ident.quote_style.is_none()
                && name.eq_ignore_ascii_case("dual")
            {
                *factor = written(if self.dialect == Oracle { "SYS.DUAL" } else { "DUAL" }.into());
                return Ok(Source::default());
            }
        }
        let id = self.use_table(&name)?;
        let role = self.role_of(id, request.alias.as_ref(), role);
        let (source, sql) = self.stored_table(id, request, role)?;
        *factor = written(sql);
        Ok(source)
    }

    fn table_request(&mut self, factor: &mut TableFactor) -> Result<(Vec<Ident>, Request)> {
        let TableFactor::Table {
            name,
            alias,
            args: None,
            with_hints,
            version: None,
            with_ordinality: false,
            partitions,
            json_path: None,
            sample,
            index_directives,
            inheritance,
        } = factor
        else {
            return Err(Refusal::quoting(factor));
        };
        let mut request = Request { alias: alias.take(), ..Request::default() };
        if matches!(inheritance, Some(TableInheritance::Only { .. })) {
            request.before = "ONLY ";
        }
        if !partitions.is_empty() {
            request.between = format!(" PARTITION ({})", comma_separated(partitions));
        }
        for directive in index_directives.iter() {
            match directive {
                TableIndexDirective::MySql(hint) => {
                    request.indexes.extend(hint.index_names.iter().map(|name| self.dialect.name(name)))
                }
                TableIndexDirective::IndexedBy(name) => request.indexes.push(self.dialect.name(name)),
                TableIndexDirective::NotIndexed => continue,
            }
            request.after += &format!(" {directive}");
        }
        if let Some(TableSampleKind::AfterTableAlias(sample) | TableSampleKind::BeforeTableAlias(sample)) = sample {
            let is_number = |expr: &Expr| matches!(expr, Expr::Value(ValueWithSpan { value: Value::Number(..), .. }));
            let plain = sample.quantity.as_ref().is_some_and(|quantity| is_number(&quantity.value));
            let known =
                matches!(self.dialect, Postgres | SqlServer) && sample.bucket.is_none() && sample.offset.is_none();
            forbid([(!(plain && known), "this form of TABLESAMPLE")])?;
            request.after += &format!(" {sample}");
        }
        for hint in with_hints.iter() {
            let only_reads =
                ["nolock", "readuncommitted", "readcommitted", "readpast"].contains(&&*hint.to_string().to_lowercase());
            if self.dialect != SqlServer || !only_reads {
                return Err(Refusal::quoting(hint));
            }
        }
        if !with_hints.is_empty() {
            request.after += &format!(" WITH ({})", comma_separated(with_hints));
        }
        request.picks_by_storage = sample.is_some() || !partitions.is_empty();
        Ok((parts(name)?, request))
    }

    /// Finds a table, and notes if a new one could come before it on the search path, here or in the allow-list.
    pub(super) fn use_table(&mut self, name: &[Ident]) -> Result<TableId> {
        let id = self.find_table(name)?;
        let by_name_alone = name.len() == 1 || self.guard.rules.allow_list.iter().any(|entry| !entry.contains('.'));
        self.needs_pin |=
            by_name_alone && self.schema.catalog.search_path.first() != Some(&self.schema.table(id).schema);
        Ok(id)
    }

    /// A hidden table and a missing one get the same answer.
    pub(super) fn find_table(&self, name: &[Ident]) -> Result<TableId> {
        let names: Vec<_> = name.iter().map(|ident| self.dialect.name(ident)).collect();
        let found = match (&names[..], self.subject) {
            // PostgreSQL prints a definition for the current search path. The others keep it as it was written.
            ([name], Subject::View { id, .. }) if self.dialect != Postgres => {
                self.schema.find_in(&self.schema.table(id).schema, name).or_else(|| self.schema.find(name))
            }
            ([name], _) => self.schema.find(name),
            ([schema, name], _) => self.schema.find_in(schema, name),
            // CockroachDB prints the database too.
            ([_, schema, name], Subject::View { .. }) if self.dialect == Postgres => self.schema.find_in(schema, name),
            _ => None,
        };
        found.filter(|&id| self.in_view() || self.schema.is_visible(id)).ok_or_else(|| {
            let name = crate::guard::refusal::excerpt(&names.join("."), 200);
            Refusal::Table {
                available: if self.in_view() { String::new() } else { self.schema.suggestions(&name) },
                name,
            }
        })
    }

    /// Returns the source, and the SQL that reads it.
    pub(super) fn stored_table(&mut self, id: TableId, mut request: Request, role: Role) -> Result<(Source, String)> {
        let (dialect, table, protection) = (self.dialect, self.schema.table(id), self.schema.protection(id));
        if role == Role::Read {
            self.require(Operation::Select)?;
        }
        let view = self.enter(id, role)?;
        self.named_tables.insert(id);
        let mut taints = taints_of(self.guard, id, view.as_deref());
        // A view below that shows the order of its rows was judged with its index hints, which are lost.
        for view in view.iter().filter(|_| self.shown_order.redaction.as_ref().is_some_and(|it| it.calls.is_none())) {
            let redacted = taints.iter_mut().zip(&view.unhinted).filter(|(_, it)| matches!(it, Taint::Redacted(_)));
            redacted.for_each(|(taint, unhinted)| *taint = unhinted.clone());
        }
        self.note_hashed_types(table, &taints);
        let masked = taints.iter().find_map(Taint::masked_column).cloned();
        self.findings.masked = self.findings.masked.take().or(masked.clone());

        let has_masks = protection.is_some() || view.as_ref().is_some_and(|view| view.findings.masked.is_some());
        if request.picks_by_storage && has_masks {
            let column = masked.map_or_else(|| format!("under {}", table.name), |column| column.to_string());
            return Err(Refusal::Revealing { what: "PARTITION or TABLESAMPLE", column });
        }
        self.findings.drops_rows |= request.picks_by_storage;
        if let (Postgres, Some(column)) = (dialect, &masked) {
            // Where a row lies tells how long its neighbours are.
            self.expose("ctid", &Taint::Redacted(column.clone()));
        }

        // What the rows may be in the order of, after all that can be done short of sorting them.
        let mut ordered_by = match (&view, protection) {
            (Some(view), _) if matches!(table.kind, TableKind::View { .. }) => {
                let unknown_indexes = masked.clone().filter(|_| protection.is_some() || !table.indexes.is_empty());
                let unknown_indexes = unknown_indexes.or_else(|| protection?.stored_by.clone());
                self.findings.read_by = self.findings.read_by.take().or(unknown_indexes.clone());
                view.findings.computes_on.clone().or(view.findings.ordered_by.clone()).or(unknown_indexes)
            }
            (_, Some(protection)) => {
                let column = self.avoid_indexes(id, protection, &mut request, role)?;
                self.findings.read_by = self.findings.read_by.take().or(column.clone());
                column
            }
            _ => None,
        };
        let is_ordered_target = role != Role::Read && ordered_by.is_some();
        if dialect == Sqlite && role == Role::Read && ordered_by.is_some() {
            // Within a write, it sees the rows that have already been changed.
            self.shows_order = Some("a subquery in this write");
        }
        if role != Role::Read || self.in_view() {
            self.findings.ordered_by = ordered_by.take().or(self.findings.ordered_by.take());
        }
        let has_hashed = taints.iter().any(|taint| matches!(taint, Taint::Hashed(_)));
        let pads = has_hashed && self.pads() && role == Role::Read;
        let scrambles = pads || (has_hashed && self.prepared() > HashUse::Shown);
        self.writes_hashed_table |= has_hashed && role != Role::Read;

        let name = request.alias.as_ref().map_or_else(|| table.name.clone(), |alias| dialect.name(&alias.name));
        // Not every write can give its target an alias, so the first one goes by the table's name.
        let hides_image = dialect == Postgres && matches!(&*table.name, "excluded" | "old" | "new");
        let unaliased = role != Role::Read && !hides_image && self.qualifiers.insert(table.name.to_lowercase());
        let unique = if unaliased { table.name.clone() } else { self.source_name(&name, masked.is_some()) };
        let field = |(column, taint): (&Column, &Taint)| Field {
            sortable: functions::is_sortable(dialect, &column.data_type),
            ..Field::new(&column.name, taint.clone())
        };
        let mut shape = Shape { fields: table.columns.iter().zip(&taints).map(field).collect(), open: false };
        let is_unfollowed =
            self.in_view() && self.schema.has_masks() && view.as_ref().is_some_and(|view| !view.understood);
        let under = if is_unfollowed { self.schema.named_under(id) } else { Vec::new() };
        for (at, field) in shape.fields.iter_mut().enumerate() {
            field.origin = view.as_ref().map_or(Some((id, at)), |view| view.origins.get(at).copied().flatten());
            if self.in_view() {
                field.inputs = view.as_ref().and_then(|view| view.inputs.get(at).cloned()?).or_else(|| {
                    Some(under.iter().copied().map(Operand::Picking).chain([Operand::Stored((id, at))]).collect())
                });
            }
        }
        let hides_rows = view.as_ref().is_some_and(|view| self.hides_rows(id, view));
        let is_barrier = hides_rows && role == Role::Read;
        let merges_unlike = hides_rows && view.as_ref().is_some_and(|view| view.findings.merges_unlike);
        let is_plain = !self.has_faulty_subqueries() || view.as_ref().is_none_or(|view| self.guard.is_merged(id, view));
        let fenced = is_barrier && (self.needs().fences || merges_unlike);
        self.reads_barrier |= is_barrier;
        if let Some(view) = &view
            && (self.in_view() || hides_rows && !self.fails_on_hidden_rows(&view.findings))
        {
            let known = &mut self.findings.steady_calls;
            let more = Vec::from_iter(view.findings.steady_calls.iter().filter(|it| !known.contains(it)).cloned());
            known.extend(more);
        }
        view.iter().for_each(|view| self.note_view_ranges(id, view, hides_rows));
        if let Some(view) = view.as_ref().filter(|_| role == Role::Read || !hides_rows) {
            self.findings.may_fail |=
                view.findings.may_fail || self.may_fail_within(&view.findings) || !view.understood;
        }
        let mut renamed = String::new();
        if let Some(alias) = request.alias.as_mut().filter(|alias| !alias.columns.is_empty() || alias.at.is_some()) {
            forbid([(dialect != Postgres || role != Role::Read, "a column list on this table")])?;
            self.rename(&mut shape, alias)?;
            renamed = format!(" ({})", comma_separated(&alias.columns));
        }
        let mut source = Source { table: Some(id), ..self.source(name, &unique, shape)? };
        (source.hides_rows, source.unfenced) = (is_barrier, hides_rows && !is_barrier);
        source.merges_unlike = merges_unlike;
        source.repeats_keys = table.children > 0 && table.partition_key.is_none() && request.before.is_empty();
        let qualifier = dialect.quote(&unique);
        self.weigh_table(&table.name, &qualifier);
        self.ordered_sources.extend(is_ordered_target.then(|| qualifier.clone()));
        let alias = format!("{} {qualifier}", if dialect == Oracle { "" } else { " AS" });

        let needs_hints =
            dialect == Sqlite || self.in_view() || view.as_ref().is_some_and(|view| view.findings.shows_row_order);
        let inlines = role == Role::Read && (ordered_by.is_none() || needs_hints);
        let inlined = view.as_ref().and_then(|view| view.inlined.as_ref()).filter(|_| inlines);
        self.findings.has_index_hints |= inlined.is_some();
        let Request { before, between, after, .. } = &request;
        let stored = match inlined {
            Some(definition) => format!("({definition})"),
            None => format!("{before}{}.{}{between}", dialect.quote(&table.schema), dialect.quote(&table.name)),
        };
        let blanks = self.needs().blanks_rows & super::bit_of(id) != 0
            && role == Role::Read
            && taints.iter().any(|it| matches!(it, Taint::Redacted(_)));
        let looks_up = table.columns.iter().any(|column| self.type_for_names(column).is_some());
        forbid([(looks_up && role != Role::Read, "writing a table that has a `regclass` or `regtype` column")])?;
        let is_wrapped = looks_up || scrambles || fenced || blanks || ordered_by.is_some();
        if dialect == Sqlite && !matches!(table.kind, TableKind::View { .. }) && rowless_key(table).is_none() {
            // A virtual table may have none, so its subquery cannot pass one on.
            let lost = (is_wrapped && table.kind != TableKind::Table).then(|| format!("{}.rowid", table.name).into());
            let masked = protection.and_then(|protection| protection.stored_by.clone()).or(lost);
            self.add_rowid(&mut source, &qualifier, (id, rowid_position(table)), masked);
        }
        self.plain_sources += usize::from(is_plain && !is_wrapped && inlined.is_none() && role == Role::Read);
        let mut is_limited = false;
        let sql = if is_wrapped {
            let from = format!("{stored}{alias}{after}");
            let subquery = self.wrap(id, view.as_deref(), &mut source, &from, ordered_by.is_some(), fenced);
            self.fenced_sources.extend(source.filter_at.map(|_| qualifier.clone()));
            (source.is_wrapped, is_limited) = (true, source.filter_at.is_some() && !self.in_view());
            let is_sealed = view
                .as_ref()
                .is_some_and(|view| fenced && self.may_fail_within(&view.findings) || self.fails_by_mask(id, view));
            source.filter_at = source.filter_at.filter(|_| renamed.is_empty() && !is_sealed);
            format!("{subquery}{alias}{renamed}")
        } else {
            format!("{stored}{}{renamed}{after}", if unaliased { "" } else { &alias })
        };
        if let Some(view) = &view {
            self.note_view_fetch(view, is_limited);
            if is_limited && view.findings.shows_search_column {
                return Err(Refusal::FencedSearch);
            }
        }
        let computes = view.as_ref().is_some_and(|view| {
            let under = &view.findings;
            !view.understood || under.may_fail || under.computation_may_fail || under.computation_may_warn
        });
        for (at, (column, stored)) in source.columns.iter_mut().zip(&table.columns).enumerate() {
            column.hidden = stored.hidden;
            if hides_rows && computes && self.is_computed((id, at), view.as_deref()) {
                self.computed_columns.insert(column.sql.clone());
            }
            // The server never reads a redacted column, nor a hashed one for a plan, which tells its width.
            let stand_in = match column.field.taint {
                Taint::Redacted(_) => !self.in_view(),
                Taint::Hashed(_) => self.explains,
                _ => false,
            };
            if stand_in {
                column.sql = format!("'{REDACTED}'").into();
            } else if let Some(text) = self.type_for_names(stored) {
                column.sql = format!("CAST({} AS {text})", column.sql).into();
            } else if is_wrapped && self.is_passed_as_text(id, stored, &column.field.taint) {
                column.sql = format!("CAST({} AS {})", column.sql, stored.data_type).into();
            }
        }
        Ok((source, sql))
    }

    /// It is there even if it is `masked`, or its name would mean that of an outer table.
    fn add_rowid(&self, source: &mut Source, qualifier: &str, rowid: ColumnId, masked: Option<Arc<str>>) {
        let taint = masked.map_or(Taint::Clear, Taint::Redacted);
        for name in ["rowid", "oid", "_rowid_"] {
            if !source.columns.iter().any(|column| column.field.name.eq_ignore_ascii_case(name)) {
                let is_read = taint == Taint::Clear || self.in_view();
                source.columns.push(Bound {
                    field: Field { inputs: Some([Operand::Stored(rowid)].into()), ..Field::new(name, taint.clone()) },
                    sql: if is_read { format!("{qualifier}.{name}") } else { format!("'{REDACTED}'") }.into(),
                    hidden: true,
                });
            }
        }
    }

    /// Records that the statement depends on a table, and on all that is under it if it is a view.
    fn enter(&mut self, id: TableId, role: Role) -> Result<Option<Arc<View>>> {
        // That view may be the one whose walk led to the policy.
        forbid([(self.is_on_table() && self.schema.table(id).kind != TableKind::Table, "a view in a row policy")])?;
        if self.schema.table(id).is_merge && self.schema.has_masks() {
            return Err(Refusal::OpaqueView(self.schema.label(id)));
        }
        self.findings.tables.insert(id);
        // MySQL computes these for each row that it reads, before it tests the row.
        self.findings.condition_may_warn |= self.schema.table(id).columns.iter().any(|column| column.is_virtual);
        if !self.schema.table(id).policies.is_empty() {
            // A policy is a WHERE that the statement does not show.
            self.findings.drops_rows = true;
            self.note_policies(id);
            self.findings.avoid_index_scans |= self.schema.policy_columns(id).any(|column| column.leads_to_index);
            if self.guard.has_secrets() && self.schema.has_telling_policy(id) {
                self.findings.conceals = Some(id);
            }
        }
        let table = self.schema.table(id);
        self.findings.has_row_security |= table.restricts_account || table.has_row_security && self.in_view();
        let depth = match self.subject {
            Subject::View { depth, .. } => depth,
            Subject::Statement { .. } => 0,
        };
        let view = self.guard.view(id, depth)?;
        if role != Role::Read {
            self.check_target(id, view.as_deref())?;
        }
        let Some(view) = view else { return Ok(None) };
        self.refuse_strict_failure(id, &view)?;
        let (ours, theirs) = (&mut self.findings, &view.findings);
        ours.tables.extend(&theirs.tables);
        if matches!(table.kind, TableKind::View { .. }) {
            ours.reads_view = true;
            ours.unfollowed = ours.unfollowed.or((!view.understood || theirs.unfollowed.is_some()).then_some(id));
        }
        ours.named_under.extend(&theirs.named_under);
        if !view.understood && (self.dialect == Sqlite || self.dialect == Postgres && self.schema.has_masks()) {
            ours.named_under.extend(self.schema.tables_under(id));
        }
        ours.masked = ours.masked.take().or(theirs.masked.clone());
        ours.fetched_by_view = ours.fetched_by_view.take().or(theirs.fetched_by_view.clone());
        ours.fetches_whole_row |= theirs.fetches_whole_row;
        ours.computes_on = ours.computes_on.take().or(theirs.computes_on.clone());
        ours.avoid_index_only_scans |= theirs.avoid_index_only_scans;
        ours.avoid_index_scans |= theirs.avoid_index_scans;
        ours.avoid_automatic_indexes |= theirs.avoid_automatic_indexes;
        ours.drops_rows |= theirs.drops_rows || !view.understood;
        ours.has_row_security |= theirs.has_row_security
            || !view.understood && self.schema.tables_under(id).any(|it| self.schema.table(it).has_row_security);
        ours.has_order |= theirs.has_order;
        ours.read_by = ours.read_by.take().or(theirs.read_by.clone());
        ours.sorted_by = ours.sorted_by.take().or(theirs.sorted_by.clone());
        let is_ordered = theirs.sorted_by.is_some() || theirs.read_by.is_some() || theirs.ordered_by.is_some();
        ours.fails_in_order |= is_ordered && theirs.fails > Fails::Never && !table.is_materialized;
        ours.names_cursor |= theirs.names_cursor;
        ours.shows_search_column |= theirs.shows_search_column;
        ours.shows_row_order |= theirs.shows_row_order;
        // A statement reads that view sorted, but another view does not.
        ours.steered_by = ours.steered_by.take().or(theirs.steered_by.clone()).or(theirs.follows.clone());
        ours.row_tests.extend(theirs.row_tests.iter().cloned());
        ours.merges_unlike |= theirs.merges_unlike;
        ours.combines_rows |= theirs.combines_rows;
        ours.mixes_columns |= theirs.mixes_columns;
        ours.computation_may_fail |= theirs.computation_may_fail;
        ours.condition_may_fail |= theirs.condition_may_fail;
        ours.condition_may_warn |= theirs.condition_may_warn || theirs.computation_may_warn;
        ours.calls_user_functions |= theirs.calls_user_functions;
        ours.reads_last_write |= theirs.reads_last_write;
        ours.keeps_unused |= theirs.keeps_unused;
        ours.collects |= theirs.collects;
        ours.needs_semijoins |= theirs.needs_semijoins;
        ours.has_semijoins |= theirs.has_semijoins;
        ours.merged_semijoins += theirs.merged_semijoins.min(1);
        ours.has_outer_semijoin |= theirs.has_outer_semijoin;
        if matches!(self.subject, Subject::View { .. }) && (!table.is_materialized || theirs.calls_user_functions) {
            ours.computations.extend(theirs.computations.iter().cloned());
            self.note_fails(theirs.fails);
        }
        let unknown = !view.understood
            && !self.guard.rules.allow_list.is_empty()
            && (matches!(self.schema.table(id).kind, TableKind::View { .. })
                || self.schema.tables_under(id).any(|under| !self.schema.is_visible(under)));
        if unknown || theirs.conceals.is_some() || theirs.tables.iter().any(|&under| !self.schema.is_visible(under)) {
            self.findings.conceals = Some(id);
        }
        Ok(Some(view))
    }
}

/// That of the column for which the rowid is another name, or else the one after the last.
pub(super) fn rowid_position(table: &Table) -> usize {
    let key = table.indexes.iter().find(|index| index.primary && index.name == "rowid");
    let is_it = |column: &Column| key.is_some_and(|key| key.columns.first() == Some(&column.name));
    table.columns.iter().position(is_it).unwrap_or(table.columns.len())
}
