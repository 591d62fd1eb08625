//! Queries: CTEs, set operations, VALUES and limits.

use sqlparser::ast::*;

use super::scope::{Field, Outer, Relation, Scope, Shape, Source};
use super::{HashUse, Operand, Result, Taint, Walker, descend};
use crate::guard::refusal::forbid;
use crate::guard::text::{Traversal, idioms};
use crate::guard::{Dialect, Refusal};

pub(super) struct Cte {
    name: String,
    /// Its name in the rewritten statement, which no table has.
    unique: String,
    state: CteState,
    /// The names in its column list.
    listed: Vec<String>,
    used: bool,
    /// The level of its WITH, and how many columns SEARCH and CYCLE add.
    level: usize,
    added: usize,
    /// In a view: what stands for the later rounds in each of its columns.
    later: Vec<Operand>,
}

enum CteState {
    /// Defined further on in a WITH whose members can all see each other.
    Ahead,
    /// Being walked, before its first branch has given it a shape.
    Started,
    Known(Shape),
}

/// Where a query stands in the statement.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    Top,
    Nested,
    /// Under EXISTS, where neither its order nor its columns matter.
    Exists,
    /// The body of the CTE at this index, which its later branches may read.
    Recursive(usize),
}

impl Walker<'_> {
    pub fn definition(&mut self, query: &mut Query) -> Result<Shape> {
        let mut shape = self.subquery(query, None)?;
        // Another view cannot know this one's arguments.
        shape.fields.iter_mut().for_each(|field| field.inputs = Some(self.inputs_of(field).into()));
        Ok(shape)
    }

    pub(super) fn subquery(&mut self, query: &mut Query, outer: Outer) -> Result<Shape> {
        self.query(query, outer, Position::Nested)
    }

    pub(super) fn query(&mut self, query: &mut Query, outer: Outer, position: Position) -> Result<Shape> {
        self.has_inner_query |= outer.is_some();
        self.below(|walker| walker.clauses(query, outer, position))
    }

    /// Walks what PostgreSQL counts as a query level of its own.
    fn below(&mut self, walk: impl FnOnce(&mut Self) -> Result<Shape>) -> Result<Shape> {
        self.level += 1;
        let shape = descend(|| walk(self));
        self.level -= 1;
        shape
    }

    fn clauses(&mut self, query: &mut Query, outer: Outer, position: Position) -> Result<Shape> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        forbid([
            (!locks.is_empty(), "locking rows (FOR UPDATE, FOR SHARE)"),
            (settings.is_some() || format_clause.is_some() || !pipe_operators.is_empty(), "SETTINGS, FORMAT or `|>`"),
        ])?;
        let enclosing_ctes = self.ctes.len();
        if let Some(with) = with {
            descend(|| self.with(with, outer))?;
        }
        let keys = match order_by {
            None => &mut [][..],
            Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(other) => return Err(Refusal::quoting(other)),
        };
        let mut shape = descend(|| match &mut **body {
            SetExpr::Select(select) => self.select(select, keys, outer, position),
            body => {
                if self.dialect == Dialect::Sqlite && !keys.is_empty() {
                    super::combined_keys::number_keys(keys, body)?;
                }
                let shape = self.body(body, outer, position)?;
                let earlier = self.start_part();
                self.order_combined(keys, &shape, matches!(body, SetExpr::SetOperation { .. }), outer)?;
                self.finish_order(earlier, keys, false);
                Ok(shape)
            }
        })?;
        let counts = match limit_clause {
            None => vec![],
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => vec![offset, limit],
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                forbid([(!limit_by.is_empty(), "LIMIT BY")])?;
                limit.iter_mut().chain(offset.as_mut().map(|offset| &mut offset.value)).collect()
            }
        };
        let is_limited = !counts.is_empty() || fetch.is_some();
        self.findings.drops_rows |= is_limited;
        self.has_limit |= is_limited;
        self.findings.may_fail |= (is_limited && position != Position::Top) || for_clause.is_some();
        let counts = counts.into_iter().chain(fetch.as_mut().and_then(|fetch| fetch.quantity.as_mut()));
        let first = self.operands.len();
        self.all_clear(counts, &Scope::new(&Relation::default(), outer), "LIMIT")?;
        self.note_arguments(first);
        match for_clause {
            None => {}
            Some(ForClause::Json { .. } | ForClause::Xml { .. }) if self.dialect == Dialect::SqlServer => {
                let used = |walker: &mut Self| {
                    shape.fields.iter().try_for_each(|f| walker.use_clear(&f.taint, "FOR JSON or XML"))
                };
                self.bulk.is_unbounded = true;
                let field =
                    Field { inputs: self.combined_inputs(&shape.fields), ..Field::new("", self.derived(used)?) };
                shape = Shape { fields: vec![field], open: false };
            }
            Some(other) => return Err(Refusal::quoting(other)),
        }
        self.ctes.truncate(enclosing_ctes);
        self.break_ties(query, &shape, position);
        Ok(shape)
    }

    fn with(&mut self, with: &mut With, outer: Outer) -> Result<()> {
        let With { with_token: _, recursive, cte_tables } = with;
        let recursive = *recursive || matches!(self.dialect, Dialect::Sqlite | Dialect::SqlServer | Dialect::Oracle);
        let first = self.ctes.len();
        self.findings.keeps_unused = true;
        let (mut ahead, mut traversals) = (Vec::new(), Vec::new());
        for cte in cte_tables.iter_mut() {
            traversals
                .push((self.dialect == Dialect::Postgres).then(|| Traversal::take_from(&mut cte.alias.name)).flatten());
            cte.materialized = idioms::take_materialization(&mut cte.alias.name).or(cte.materialized);
            self.count_columns(50)?;
            let name = self.dialect.name(&cte.alias.name);
            let listed = cte.alias.columns.iter().map(|column| self.dialect.name(&column.name)).collect();
            let stem: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(16).collect();
            let mut unique = self.unique_name(&format!("cte_{stem}"));
            while self.schema.named(&unique).next().is_some() {
                unique = self.unique_name(&unique);
            }
            self.cte_names.insert(unique.to_ascii_lowercase());
            ahead.push(Cte {
                name,
                unique,
                state: CteState::Ahead,
                listed,
                used: false,
                level: self.level,
                added: 0,
                later: Vec::new(),
            });
        }
        let mut ahead = ahead.into_iter();
        if recursive && self.dialect != Dialect::SqlServer {
            self.ctes.extend(&mut ahead);
        }
        for ((at, cte), traversal) in (first..).zip(cte_tables).zip(traversals) {
            let sqlparser::ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } = cte;
            forbid([(from.is_some(), "FROM after a CTE")])?;
            self.ctes.extend(ahead.next());
            self.ctes[at].state = CteState::Started;
            let mut shape =
                self.query(query, outer, if recursive { Position::Recursive(at) } else { Position::Nested })?;
            self.rename(&mut shape, alias)?;
            alias.name = self.dialect.ident(&self.ctes[at].unique);
            self.bulk.is_unbounded |= self.ctes[at].used;
            self.findings.has_order |= self.ctes[at].used;
            // Its own branches were checked against the first one's masks, so they must not add any.
            if let Cte { used: true, state: CteState::Known(anchor), .. } = &self.ctes[at] {
                let grew = |(first, all): &(&Field, &Field)| first.taint.mask() != all.taint.mask();
                let column =
                    anchor.fields.iter().zip(&shape.fields).find(grew).and_then(|(_, all)| all.taint.masked_column());
                if let Some(column) = column {
                    let what = "a recursive CTE that moves values between masked and clear columns";
                    return Err(Refusal::Revealing { what, column: column.to_string() });
                }
                self.require_one_width(&shape)?;
            }
            if self.ctes[at].used && self.in_view() {
                let later = std::mem::take(&mut self.ctes[at].later);
                self.close_recursion(&later, &mut shape);
            }
            if let Some(traversal) = traversal {
                self.traverse(&traversal, &mut shape)?;
                self.ctes[at].added = traversal.added.len();
                *from = Some(traversal.sql);
            }
            self.ctes[at].state = CteState::Known(shape);
        }
        Ok(())
    }

    /// SEARCH and CYCLE compare some columns, and add others that hold their values.
    fn traverse(&mut self, traversal: &Traversal, shape: &mut Shape) -> Result<()> {
        forbid([(shape.open, "SEARCH or CYCLE on columns that are not known")])?;
        self.count_lookups(traversal.read.len() * shape.fields.len())?;
        let mut read = shape.fields.iter().filter(|field| traversal.read.iter().any(|name| **name == *field.name));
        let inputs = self.combined_inputs(read.clone());
        let taint =
            self.derived(|walker| read.try_for_each(|field| walker.use_clear(&field.taint, "SEARCH or CYCLE")))?;
        shape.fields.extend(
            traversal.added.iter().map(|name| Field { inputs: inputs.clone(), ..Field::new(name, taint.clone()) }),
        );
        Ok(())
    }

    /// The CTE that `name` means here, if any: its unique name, and the source that it makes under the alias.
    pub(super) fn cte(&mut self, name: &str, alias: &mut Option<TableAlias>) -> Result<Option<(String, Source)>> {
        let dialect = self.dialect;
        // Whether MySQL tells these apart depends on the server.
        let nearest = self.ctes.iter().rev().find(|cte| dialect.same_name(&cte.name, name));
        if dialect == Dialect::MySql
            && nearest.is_some_and(|cte| cte.name != name)
            && (self.ctes.iter().any(|cte| cte.name == name)
                || self.schema.named(name).any(|id| self.schema.is_visible(id) || self.in_view()))
        {
            return Err(Refusal::Ambiguous(name.into()));
        }
        for cte in self.ctes.iter_mut().rev().filter(|cte| dialect.same_name(&cte.name, name)) {
            match &cte.state {
                CteState::Started => {}
                CteState::Ahead => {
                    return Err(Refusal::Syntax(format!("define the CTE `{name}` before its first use")));
                }
                CteState::Known(shape) => {
                    cte.used = true;
                    let (unique, shape, level, added) = (cte.unique.clone(), shape.clone(), cte.level, cte.added);
                    self.note_copy(&unique, "");
                    let mut source = Source { is_query: added == 0, ..self.aliased(shape, alias, name)? };
                    // Below that level, `*` leaves the added columns out.
                    source.columns.iter_mut().rev().take(added).for_each(|column| column.hidden = level != self.level);
                    return Ok(Some((unique, source)));
                }
            }
        }
        Ok(None)
    }

    fn body(&mut self, body: &mut SetExpr, outer: Outer, position: Position) -> Result<Shape> {
        match body {
            SetExpr::Select(select) => self.select(select, &mut [], outer, position),
            SetExpr::Query(query) => self.clauses(query, outer, position),
            SetExpr::Values(values) => self.values(values, outer),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let top = self.below(|walker| walker.body(left, outer, position))?;
                if let Position::Recursive(at) = position {
                    self.shown_order.recurses = true;
                    self.anchor(at, &top);
                }
                let bottom = self.below(|walker| walker.body(right, outer, Position::Nested))?;
                let compares = match (*op, *set_quantifier) {
                    (SetOperator::Union, SetQuantifier::All) => false,
                    (_, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None) => true,
                    _ => return Err(Refusal::unsupported("BY NAME")),
                };
                self.findings.has_order |= !compares;
                self.findings.drops_rows |= *op != SetOperator::Union;
                self.findings.condition_may_fail |= *op != SetOperator::Union && self.findings.computation_may_fail;
                (self.findings.combines_rows, self.findings.may_fail) = (true, true);
                self.combine(top, bottom, compares)
            }
            SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) | SetExpr::Merge(write) => {
                forbid([(outer.is_some() || self.in_view(), "a write inside a subquery")])?;
                self.write(write, position)
            }
            SetExpr::Table(_) => Err(Refusal::quoting(body)),
        }
    }

    /// Lets the later branches of a recursive CTE read what its first branch gives.
    fn anchor(&mut self, at: usize, first_branch: &Shape) {
        if matches!(self.ctes[at].state, CteState::Started) {
            let (mut shape, listed) = (first_branch.clone(), self.ctes[at].listed.len());
            if shape.open && listed > 0 {
                self.forget_positions(&mut shape, listed);
            }
            let later = self.open_recursion(&mut shape);
            let cte = &mut self.ctes[at];
            cte.later = later;
            for (field, name) in shape.fields.iter_mut().zip(&cte.listed) {
                field.name = name.as_str().into();
            }
            for field in shape.fields.iter_mut().filter(|field| field.taint == Taint::Null) {
                field.taint = Taint::Clear;
            }
            cte.state = CteState::Known(shape);
        }
    }

    fn combine(&mut self, mut top: Shape, bottom: Shape, compares: bool) -> Result<Shape> {
        const PLACE: &str = "UNION, INTERSECT or EXCEPT (UNION ALL works)";
        (self.findings.mixes_columns, self.findings.keeps_unused) = (true, true);
        if top.open || bottom.open {
            if top.masked_column().or(bottom.masked_column()).is_some() {
                return Err(Refusal::UnknownColumns("a function".into()));
            }
            [&top, &bottom].into_iter().for_each(|side| self.note_unplaced(&side.fields));
            for field in top.fields.iter_mut() {
                (field.taint, field.origin, field.inputs) = (self.stack(&field.taint, &Taint::Clear)?, None, None);
            }
            if compares {
                self.note_merged(None);
            }
            self.findings.avoid_index_scans |= bottom.fields.iter().any(|field| field.taint == Taint::Indexed);
            return Ok(top);
        }
        if top.fields.len() != bottom.fields.len() {
            let (top, bottom) = (top.fields.len(), bottom.fields.len());
            let hint = format!(" on one side of a set operation: one has {top} columns, and the other {bottom}");
            return Err(Refusal::Column { name: format!("#{}", top.min(bottom) + 1), hint });
        }

        for (field, other) in top.fields.iter_mut().zip(&bottom.fields) {
            [&*field, other].into_iter().for_each(|side| self.note_converted(side));
            field.taint = self.stack(&field.taint, &other.taint)?;
            // It has the name of the first branch, and the values of both.
            self.expose_column(&field.name, &field.taint);
            field.inputs = self.merged_inputs(field, other);
            field.origin = field.origin.filter(|_| self.kind(field) == self.kind(other));
            if compares {
                self.note_merged(field.origin);
                self.use_identity(&field.taint, PLACE, HashUse::Grouped)?;
            }
        }
        Ok(top)
    }

    pub(super) fn values(&mut self, values: &mut Values, outer: Outer) -> Result<Shape> {
        let Values { explicit_row, value_keyword: _, rows } = values;
        if rows.iter().flat_map(|row| &row.content).any(super::expr::spreads) {
            return Err(Refusal::unsupported(super::expr::STAR_IN_BRACKETS));
        }
        let from = Relation::default();
        let scope = Scope::new(&from, outer);
        let first = self.operands.len();
        let taint = self
            .derived(|walker| walker.all_clear(rows.iter_mut().flat_map(|row| &mut row.content), &scope, "VALUES"))?;
        self.note_arguments(first);
        let inputs = self.generated_inputs(first);
        // Their rows are converted to one type.
        self.findings.may_fail |= matches!(self.dialect, Dialect::SqlServer | Dialect::Oracle);
        let field = |at: usize| match self.dialect {
            Dialect::Sqlite | Dialect::Postgres => Field::new(&format!("column{}", at + 1), taint.clone()),
            Dialect::MySql if *explicit_row => Field::new(&format!("column_{at}"), taint.clone()),
            _ => Field::new("", taint.clone()),
        };
        let field = |at| Field { inputs: inputs.clone(), ..field(at) };
        Ok(Shape { fields: (0..rows.first().map_or(0, |row| row.content.len())).map(field).collect(), open: false })
    }
}
