//! A select list or a RETURNING, with its stars.

use std::collections::HashSet;

use sqlparser::ast::*;

use super::query::Position;
use super::scope::{Bound, Field, Output, Scope, Shape, Source, parts};
use super::{Result, Walker};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::text::{idioms, verbatim};
use crate::guard::{Mask, Refusal, functions};

const MAX_OUTPUTS: usize = 4096;

/// A walked select list.
#[derive(Default)]
pub(super) struct Projection {
    pub outputs: Vec<Output>,
    pub open: bool,
}

impl From<Projection> for Shape {
    fn from(projection: Projection) -> Self {
        Self { fields: projection.outputs.into_iter().map(|output| output.field).collect(), open: projection.open }
    }
}

impl Walker<'_> {
    /// Walks a select list or a RETURNING. Each column gets its name as an alias, so that the server's
    /// names are the guard's, and so that rewriting an expression does not change its heading.
    pub(super) fn project(
        &mut self,
        items: &mut Vec<SelectItem>,
        scope: &Scope,
        position: Position,
    ) -> Result<Projection> {
        let mut projection = Projection::default();
        // MySQL: the aliases that a later item's window or subquery may use.
        let mut earlier = Vec::new();
        // SQLite renames a subquery's columns that repeat a name, or that have one of these.
        let mut taken = HashSet::new();
        if self.dialect == Sqlite && position != Position::Top {
            taken.extend(["true", "false"].map(String::from));
        }
        for item in std::mem::take(items) {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(Expr::CompoundFieldAccess { mut root, mut access_chain })
                    if access_chain.last().is_some_and(is_all_fields) =>
                {
                    let star = access_chain.pop();
                    self.access(&mut root, &mut access_chain, scope)?;
                    forbid([(self.in_view(), "`(value).*` in a view")])?;
                    access_chain.extend(star);
                    items.push(SelectItem::UnnamedExpr(Expr::CompoundFieldAccess { root, access_chain }));
                    (projection.open, self.findings.may_fail) = (true, true);
                    continue;
                }
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(self.column_alias(&alias, position)?)),
                star => {
                    for (output, expr) in self.star(star, scope, position, &mut projection, items)? {
                        items.push(self.named_item(output, expr, position, &mut taken, &mut projection)?);
                    }
                    continue;
                }
            };
            let (output, expr) = match &earlier[..] {
                [] => self.item(expr, alias, scope, position)?,
                aliases => self.item(expr, alias, &Scope { aliases, ..*scope }, position)?,
            };
            if self.dialect == MySql && !self.in_view() && output.column.is_none() {
                self.count_lookups(scope.from.columns.len())?;
                let is_column = scope.from.columns.iter().any(|it| MySql.same_name(&it.field.name, &output.field.name));
                earlier.extend((!is_column).then(|| output.clone()));
            }
            items.push(self.named_item(output, expr, position, &mut taken, &mut projection)?);
        }
        self.findings.avoid_index_scans |=
            projection.open && projection.outputs.iter().any(|output| output.field.taint == super::Taint::Indexed);
        if projection.open && projection.outputs.iter().any(|output| output.field.taint.masked_column().is_some()) {
            return Err(Refusal::UnknownColumns("a function under `*`".into()));
        }
        Ok(projection)
    }

    fn item(
        &mut self,
        mut expr: Expr,
        alias: Option<String>,
        scope: &Scope,
        position: Position,
    ) -> Result<(Output, Expr)> {
        let mut inner = &expr;
        while let Expr::Nested(nested) = inner {
            inner = nested;
        }
        let idents = match inner {
            Expr::Identifier(ident) => std::slice::from_ref(ident),
            Expr::CompoundIdentifier(idents) => idents,
            Expr::QualifiedWildcard(..) => return Err(Refusal::unsupported(super::expr::STAR_IN_BRACKETS)),
            _ => &[],
        };
        let first = self.operands.len();
        let (has_alias, risks) = (alias.is_some(), self.risks);
        if let Some(last) = idents.last() {
            let Bound { mut field, sql, .. } = self.column(idents, scope)?;
            field.inputs = self.inputs_since(first);
            let own_name = alias.as_ref().is_none_or(|alias| self.dialect.same_name(alias, &field.name));
            // SQLite heads a column as the table spells it, and the others as the query does.
            if let Some(name) = alias.or_else(|| (self.dialect != Sqlite).then(|| self.dialect.name(last))) {
                field.name = name.into();
            }
            return Ok((
                Output {
                    risks: self.risks.since(risks),
                    field,
                    column: own_name.then(|| sql.clone()),
                    has_alias,
                    passes_on: Some(sql.clone()),
                },
                verbatim(&*sql),
            ));
        }
        let mut name = alias.unwrap_or_else(|| self.heading(&expr, position));
        let sortable = match super::barrier::unnested(&expr) {
            _ if self.dialect != Postgres => true,
            Expr::Cast { data_type, .. } => functions::is_sortable(Postgres, &data_type.to_string().to_lowercase()),
            Expr::Function(_) | Expr::Extract { .. } => matches!(
                &*self.postgres_heading(&expr),
                "count"
                    | "sum"
                    | "avg"
                    | "min"
                    | "max"
                    | "round"
                    | "string_agg"
                    | "date_trunc"
                    | "extract"
                    | "rank"
                    | "dense_rank"
            ),
            _ => false,
        };
        let takes_inner_name = self.dialect == Postgres && !has_alias && is_subquery(&expr);
        let earlier = self.start_part();
        let taint = self.value(&mut expr, scope)?;
        // Nobody sees it, unless a rule hashes it. That, and any further use, counts by itself.
        self.finish_part(earlier, taint.mask() == Some(Mask::Redact));
        if let Some(inner) = self.last_heading.take().filter(|inner| takes_inner_name && !inner.is_empty()) {
            name = inner.to_string();
        }
        Ok((
            Output {
                risks: self.risks.since(risks),
                field: Field {
                    name: name.into(),
                    taint,
                    sortable,
                    origin: None,
                    inputs: self.computed_inputs(&expr, first, scope),
                },
                column: None,
                has_alias,
                passes_on: None,
            },
            expr,
        ))
    }

    fn named_item(
        &mut self,
        mut output: Output,
        expr: Expr,
        position: Position,
        taken: &mut HashSet<String>,
        projection: &mut Projection,
    ) -> Result<SelectItem> {
        if self.dialect == Sqlite && position != Position::Top {
            let stem = output.field.name.clone();
            let mut repeats = 0;
            while !taken.insert(output.field.name.to_ascii_lowercase()) {
                repeats += 1;
                output.field.name = format!("{stem}:{repeats}").into();
                self.count_columns(1)?;
                self.count_bytes(stem.len())?;
            }
        }
        self.count_columns(1)?;
        self.expose_column(&output.field.name, &output.field.taint);
        self.fetches_masked |= output.field.taint.mask().is_some_and(|mask| mask == Mask::Hash || self.in_view());
        if let super::Taint::Hashed(column) = &output.field.taint {
            (self.fetches_hashed, self.shows_hashed) = (Some(column.clone()), true);
        }
        let alias = (!output.field.name.is_empty()).then(|| self.dialect.ident(&output.field.name));
        projection.outputs.push(output);
        match alias {
            _ if projection.outputs.len() > MAX_OUTPUTS => {
                Err(Refusal::TooLarge { what: "columns", limit: MAX_OUTPUTS })
            }
            Some(alias) => Ok(SelectItem::ExprWithAlias { expr, alias }),
            None => Ok(SelectItem::UnnamedExpr(expr)),
        }
    }

    /// Returns the columns that the star is replaced by. If it has to stay a star, it goes into `items`.
    fn star(
        &mut self,
        star: SelectItem,
        scope: &Scope,
        position: Position,
        projection: &mut Projection,
        items: &mut Vec<SelectItem>,
    ) -> Result<Vec<(Output, Expr)>> {
        let plain = |options: &WildcardAdditionalOptions| options.to_string().is_empty();

        let (sources, columns, merged): (&[Source], _, _) = match &star {
            SelectItem::Wildcard(options) if plain(options) => {
                forbid([(scope.from.is_shuffled, "`*` over a bracketed join of three tables with USING")])?;
                (&scope.from.sources, &scope.from.columns, scope.from.merged)
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                if plain(options) =>
            {
                let source = self.named_source(&parts(name)?, scope)?;
                (std::slice::from_ref(source), &source.columns, false)
            }
            other => return Err(Refusal::quoting(other)),
        };
        if sources.is_empty() {
            return Err(Refusal::Syntax("`*` needs a FROM".into()));
        }
        for column in columns {
            self.count_bytes(column.sql.len() + column.field.name.len())?;
            self.weigh_column(column);
            self.note_use(column);
        }
        // SQLite gives each column of a star an alias.
        let (below, has_alias) = (self.risks_below(), self.dialect == Sqlite);
        let shown = |columns: &[Bound]| -> Vec<Output> {
            let output = |column: &Bound| Output {
                risks: if column.field.origin.is_none() { below } else { Default::default() },
                field: column.field.clone(),
                column: Some(column.sql.clone()),
                passes_on: Some(column.sql.clone()),
                has_alias,
            };
            columns.iter().filter(|column| !column.hidden).map(output).collect()
        };
        let spelled_out = |outputs: Vec<Output>| {
            outputs
                .into_iter()
                .map(|output| (verbatim(output.column.as_deref().unwrap_or_default()), output))
                .map(|(e, o)| (o, e))
        };
        // Without masks a star is left to the server, which knows of columns added since the catalog was read.
        let repeats_names = self.dialect == Sqlite && position != Position::Top && scope.from.sources.len() > 1;
        let needs_spelling = merged
            || repeats_names
            || self.schema.has_masks()
            || sources.iter().any(|source| source.qualifier.is_none());
        self.needs_pin |= needs_spelling;
        if needs_spelling && sources.iter().all(|source| self.can_spell_out(source)) {
            return Ok(spelled_out(shown(columns)).collect());
        }
        for source in sources {
            let outputs = shown(&source.columns);
            self.count_columns(outputs.len())?;
            match &source.qualifier {
                _ if merged => {
                    let unknown = sources.iter().find(|source| !self.can_spell_out(source)).unwrap_or(source);
                    return Err(Refusal::UnknownColumns(format!("`{}` in a join with USING", unknown.name)));
                }
                _ if needs_spelling && self.can_spell_out(source) => {
                    let alias = |output: &Output| self.dialect.ident(&output.field.name);
                    items.extend(
                        spelled_out(outputs.clone())
                            .map(|(output, expr)| SelectItem::ExprWithAlias { expr, alias: alias(&output) }),
                    );
                }
                // Masks go by position, so a star that stays must have a known width, or be known to have none.
                Some(qualifier) if source.is_query || source.open || !needs_spelling => {
                    items.push(SelectItem::UnnamedExpr(verbatim(format!("{qualifier}.*"))));
                }
                _ => return Err(Refusal::UnknownColumns(format!("`{}`", source.name))),
            }
            projection.open |= source.open;
            projection.outputs.extend(outputs);
        }
        Ok(Vec::new())
    }

    /// Whether every column of the source has a name of its own.
    fn can_spell_out(&self, source: &Source) -> bool {
        let mut seen = HashSet::new();
        // The stand-ins for masked columns are strings, which may be all alike.
        let mut stands_alone = |column: &Bound| column.sql.starts_with('\'') || seen.insert(column.sql.clone());
        !source.open && source.columns.iter().all(|column| !column.field.name.is_empty() && stands_alone(column))
    }
}

fn is_subquery(mut expr: &Expr) -> bool {
    while let Expr::Nested(inner) | Expr::Cast { expr: inner, .. } | Expr::Collate { expr: inner, .. } = expr {
        expr = inner;
    }
    matches!(expr, Expr::Subquery(_))
}

pub(super) fn is_all_fields(access: &AccessExpr) -> bool {
    matches!(access, AccessExpr::Dot(Expr::Identifier(Ident { value, quote_style: None, .. })) if value == idioms::ALL_FIELDS)
}
