//! Expressions. A form is accepted only on the engines that read it as the parser does: elsewhere, words
//! such as `interval` or `uuid` could be the names of columns.

use sqlparser::ast::*;

use super::scope::{Scope, Shape, parts};
use super::{HashUse, Result, Taint, Walker, descend, infix};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::Refusal;
use crate::guard::refusal::forbid;
use crate::guard::text::{check_value, idioms, verbatim};

const EXPRESSION: &str = "an expression";

/// The server would spread its columns there, and the guard prints it as one value.
pub(super) const STAR_IN_BRACKETS: &str = "a bracket around `table.*`, other than the one of `ROW(…)`,";

pub(super) fn spreads(item: &Expr) -> bool {
    matches!(super::barrier::unnested(item), Expr::QualifiedWildcard(..))
}

impl Walker<'_> {
    /// Walks an expression that must not be masked.
    pub(super) fn clear(&mut self, expr: &mut Expr, scope: &Scope, place: &'static str) -> Result<()> {
        let taint = self.value(expr, scope)?;
        self.use_clear(&taint, place)
    }

    pub(super) fn all_clear<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
        scope: &Scope,
        place: &'static str,
    ) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| self.clear(expr, scope, place))
    }

    /// Walks an expression. It is masked only if it passes a masked column on unchanged.
    pub(super) fn value(&mut self, expr: &mut Expr, scope: &Scope) -> Result<Taint> {
        self.weigh(expr);
        let before = self.column_uses;
        let (user_calls, first_steady) = (self.user_calls, self.findings.steady_calls.len());
        let part = self.in_view().then(|| self.before_part());
        let taint = self.walk_value(expr, scope)?;
        if let Some(part) = part {
            self.note_masked_failure(expr, part, self.column_uses > before, scope);
            if self.column_uses > before {
                self.note_computation(expr, scope);
            } else if self.user_calls > user_calls {
                self.note_steady_call(expr, first_steady, scope);
            }
            self.note_conversion(expr, scope);
        }
        Ok(taint)
    }

    fn walk_value(&mut self, expr: &mut Expr, scope: &Scope) -> Result<Taint> {
        descend(|| {
            let column = match expr {
                Expr::Identifier(ident) => self.column(std::slice::from_ref(ident), scope)?,
                Expr::CompoundIdentifier(idents) => self.column(idents, scope)?,
                Expr::QualifiedWildcard(name, _) => self.whole_row(self.named_source(&parts(name)?, scope)?)?,
                Expr::Tuple(items) if items.iter().any(spreads) => {
                    return Err(Refusal::unsupported(STAR_IN_BRACKETS));
                }
                Expr::Nested(inner) => return self.value(inner, scope),
                Expr::OuterJoin(inner) if self.dialect == Oracle => return self.value(inner, scope),
                Expr::Value(value) => return literal(&value.value),
                Expr::Subquery(query) => {
                    self.findings.may_fail = true;
                    return self.subquery_value(query, scope);
                }
                // PostgreSQL stores a NULL with the type of the branch beside it.
                Expr::Cast { expr: inner, .. }
                    if self.in_view()
                        && self.dialect == Postgres
                        && matches!(&**inner, Expr::Value(it) if it.value == Value::Null) =>
                {
                    self.compute(expr, scope)?;
                    self.note_failure(expr, scope);
                    return Ok(Taint::Null);
                }
                Expr::Function(_) => return self.call(expr, scope),
                _ => {
                    let brackets = infix::bracketed_operands(expr);
                    let taint = self.derived(|walker| walker.compute(expr, scope))?;
                    let regroups =
                        self.fetches_hashed.is_some() && !self.in_view() && infix::bracketed_operands(expr) > brackets;
                    forbid([(
                        regroups,
                        "a test of a hashed column beside another operator (brackets around the test work)",
                    )])?;
                    self.note_failure(expr, scope);
                    return Ok(taint);
                }
            };
            *expr = verbatim(self.in_group(&column)?);
            Ok(column.field.taint)
        })
    }

    pub(super) fn subquery_shape(&mut self, query: &mut Query, scope: &Scope) -> Result<Shape> {
        let first = self.operands.len();
        let shape = self.repeatable_query(query, scope, super::query::Position::Nested)?;
        self.operands.truncate(first);
        if self.in_view() {
            shape.fields.iter().for_each(|field| self.note_operand(field));
            self.operands.extend(self.unknown_inputs().into_iter().filter(|_| shape.open));
        }
        shape.fields.iter().for_each(|field| self.note_member(field));
        self.last_heading = shape.fields.first().map(|field| field.name.clone());
        self.last_origin = shape.fields.first().and_then(|field| field.origin);
        Ok(shape)
    }

    pub(super) fn subquery_value(&mut self, query: &mut Query, scope: &Scope) -> Result<Taint> {
        let before = self.derivations.0;
        let shape = self.subquery_shape(query, scope)?;
        let taint = match &shape.fields[..] {
            [field] => field.taint.clone(),
            fields => {
                self.derived(|walker| fields.iter().try_for_each(|field| walker.use_clear(&field.taint, "a row")))?
            }
        };
        self.keep_text(&taint)?;
        // In a view, which row it picks may depend on a masked value. No one sees a part of a condition.
        Ok(match &self.derivations {
            (count, Some(column)) if *count > before && self.open_conditions == 0 => Taint::Redacted(column.clone()),
            _ => taint,
        })
    }

    fn compute(&mut self, expr: &mut Expr, scope: &Scope) -> Result<()> {
        if let Some(hashed) = self.comparison(expr, scope)? {
            // So that the server cannot bind a neighbouring operator to one of the hashed values.
            if hashed {
                self.test_whole_value(expr);
                *expr = Expr::Nested(Box::new(std::mem::replace(expr, Expr::value(Value::Null))));
            }
            return Ok(());
        }
        let dialect = self.dialect;
        if !has_form(dialect, expr) {
            return Err(Refusal::quoting(expr));
        }
        let is_in_condition = self.in_view() && self.open_conditions > 0;
        let (operands, place): (Vec<&mut Expr>, _) = match expr {
            Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } if is_in_condition => {
                return [left, right].into_iter().try_for_each(|side| self.test(side, scope, EXPRESSION));
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } if is_in_condition => {
                return self.test(expr, scope, EXPRESSION);
            }
            Expr::BinaryOp { left, op, right } if self.is_operator(op) => {
                self.searches |= dialect == Sqlite && matches!(op, BinaryOperator::Match | BinaryOperator::Custom(_));
                if dialect == Sqlite && op.to_string().ends_with("MATCH") {
                    self.clear(left, scope, EXPRESSION)?;
                    self.require_searchable(&left.to_string())?;
                    return self.clear(right, scope, EXPRESSION);
                }
                (vec![left, right], EXPRESSION)
            }
            Expr::AnyOp { left, compare_op, right, is_some: _ } | Expr::AllOp { left, compare_op, right }
                if dialect != Sqlite && self.is_operator(compare_op) =>
            {
                let made = self.made_sources();
                self.all_clear([&mut **left, &mut **right], scope, "ANY or ALL")?;
                if let Expr::Subquery(query) = super::membership::unbracketed(right) {
                    self.keep_filter(query, made);
                }
                return Ok(());
            }
            Expr::UnaryOp { op: _, expr }
            | Expr::IsTrue(expr)
            | Expr::IsNotTrue(expr)
            | Expr::IsFalse(expr)
            | Expr::IsNotFalse(expr)
            | Expr::Collate { expr, collation: _ }
            | Expr::Ceil {
                expr,
                field: CeilFloorKind::Scale(_) | CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            }
            | Expr::Floor {
                expr,
                field: CeilFloorKind::Scale(_) | CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => (vec![expr], EXPRESSION),
            Expr::Extract { expr, field, syntax: ExtractSyntax::From } => {
                idioms::restore_unit(dialect, field);
                (vec![expr], EXPRESSION)
            }
            Expr::IsUnknown(expr)
            | Expr::IsNotUnknown(expr)
            | Expr::IsJson { expr, kind: _, unique_keys: _, negated: _ }
            | Expr::IsNormalized { expr, form: _, negated: _ }
                if dialect != Sqlite =>
            {
                (vec![expr], EXPRESSION)
            }
            Expr::Prior(expr) if dialect == Oracle => (vec![expr], "CONNECT BY"),
            Expr::In { expr, target: InTarget::List(list), negated: _, global: false } => {
                (std::iter::once(&mut **expr).chain(list).collect(), "IN")
            }
            Expr::Between { expr, negated: _, low, high } => (vec![expr, low, high], "BETWEEN"),
            Expr::Like { negated: _, any: _, expr, pattern, escape_char }
            | Expr::ILike { negated: _, any: _, expr, pattern, escape_char }
            | Expr::SimilarTo { negated: _, expr, pattern, escape_char } => {
                (present([Some(expr), Some(pattern), escape_char.as_mut()]), "a pattern match")
            }
            Expr::RLike { negated: _, expr, pattern, regexp: _ } => (vec![expr, pattern], "a pattern match"),
            Expr::Cast { kind, expr, data_type, format: None } if casts(dialect, kind) => {
                self.data_type(data_type)?;
                (vec![expr], "a cast")
            }
            Expr::Convert { is_try: _, expr, data_type, charset: _, target_before_value: _, styles }
                if matches!(dialect, MySql | SqlServer) =>
            {
                data_type.iter_mut().try_for_each(|data_type| self.data_type(data_type))?;
                (std::iter::once(&mut **expr).chain(styles).collect(), "a cast")
            }
            Expr::AtTimeZone { timestamp: left, time_zone: right }
            | Expr::Position { expr: left, r#in: right }
            | Expr::MemberOf(MemberOf { value: left, array: right }) => (vec![left, right], EXPRESSION),
            Expr::Substring { expr, substring_from, substring_for, special, shorthand } => {
                // With commas, PostgreSQL looks it up like any other function.
                let is_looked_up = dialect == Postgres && !(*shorthand || self.in_view());
                if is_looked_up && self.must_stay_bare("substring") {
                    self.open_calls.insert("substring".into());
                } else if is_looked_up {
                    *special = false;
                    forbid([(substring_from.is_none() && substring_for.is_none(), "SUBSTRING with one argument")])?;
                }
                (present([Some(expr), substring_from.as_mut(), substring_for.as_mut()]), "a function")
            }
            Expr::Trim { trim_where: _, trim_what, expr, trim_characters } => {
                let mut operands = present([Some(expr), trim_what.as_mut()]);
                operands.extend(trim_characters.iter_mut().flatten());
                (operands, "a function")
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                (present([Some(expr), Some(overlay_what), Some(overlay_from), overlay_for.as_mut()]), "a function")
            }
            Expr::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                let first = self.operands.len();
                let tests = conditions.iter_mut().map(|it| &mut it.condition);
                self.all_clear(operand.as_deref_mut().into_iter().chain(tests), scope, "CASE")?;
                self.note_tested(first);
                (conditions.iter_mut().map(|it| &mut it.result).chain(else_result.as_deref_mut()).collect(), "CASE")
            }
            Expr::Tuple(items) => (items.iter_mut().collect(), "a row"),
            Expr::Array(Array { elem, named: _ }) if dialect == Postgres => (elem.iter_mut().collect(), "an array"),
            Expr::Interval(Interval {
                value,
                leading_field,
                leading_precision: _,
                last_field: _,
                fractional_seconds_precision: _,
            }) if dialect == MySql || (matches!(dialect, Postgres | Oracle) && is_string(value)) => {
                leading_field.iter_mut().for_each(|unit| idioms::restore_unit(dialect, unit));
                (vec![value], "an interval")
            }
            Expr::Prefixed { prefix, value } if dialect == MySql && is_character_set(prefix) => {
                (vec![value], EXPRESSION)
            }
            Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false })
                if types_strings(dialect, data_type) =>
            {
                literal(&value.value)?;
                return self.data_type(data_type);
            }
            Expr::Exists { subquery, negated: _ } => {
                self.note_semijoin();
                return self.repeatable_query(subquery, scope, super::query::Position::Exists).map(drop);
            }
            Expr::CompoundFieldAccess { root, access_chain } if dialect == Postgres => {
                return self.access(root, access_chain, scope);
            }
            Expr::MatchAgainst { columns, match_value, opt_search_modifier: _ } if dialect == MySql => {
                for name in columns {
                    let column = self.column(&parts(name)?, scope)?;
                    self.use_clear(&column.field.taint, "MATCH")?;
                    self.require_searchable(&column.sql)?;
                    *name = Ident::new(&*column.sql).into();
                }
                return literal(&match_value.value).map(drop);
            }
            other => return Err(Refusal::quoting(other)),
        };
        self.all_clear(operands, scope, place)
    }

    /// Walks a test that hashed values may take part in, and says whether they do. `None` if it is no such test.
    fn comparison(&mut self, expr: &mut Expr, scope: &Scope) -> Result<Option<bool>> {
        use BinaryOperator::{Eq, Is, IsNot, NotEq, Spaceship};
        let (left, right) = match expr {
            Expr::BinaryOp { left, op: Eq | NotEq, right }
                if !self.in_view()
                    && matches!((&**left, &**right), (Expr::Tuple(a), Expr::Tuple(b)) if a.len() == b.len() && !a.iter().chain(b).any(spreads)) =>
            {
                let (left, right) = (self.row_members(left, scope)?, self.row_members(right, scope)?);
                let mut pairs = left.iter().flatten().zip(right.iter().flatten());
                return pairs
                    .try_fold(false, |hashed, (left, right)| Ok(self.use_equality(left, right)? | hashed))
                    .map(Some);
            }
            Expr::BinaryOp { left, op: Eq | NotEq | Spaceship | Is | IsNot, right }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right) => (self.value(left, scope)?, self.value(right, scope)?),
            Expr::In { expr, target: InTarget::Subquery(query), negated: _, global: false } => {
                return self.membership(expr, query, scope).map(Some);
            }
            Expr::AnyOp { left, compare_op: Eq | NotEq, right, is_some: _ }
            | Expr::AllOp { left, compare_op: Eq | NotEq, right }
                if self.dialect != Sqlite =>
            {
                let Expr::Subquery(query) = &mut **right else { return Ok(None) };
                self.findings.may_fail = true;
                return self.membership(left, query, scope).map(Some);
            }
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => {
                let taint = self.value(operand, scope)?;
                self.use_identity(&taint, "a test for NULL", HashUse::Shown)?;
                return Ok(Some(matches!(taint, Taint::Hashed(_))));
            }
            _ => return Ok(None),
        };
        self.use_equality(&left, &right).map(Some)
    }

    fn is_operator(&self, operator: &BinaryOperator) -> bool {
        match operator {
            BinaryOperator::Assignment => false,
            BinaryOperator::Custom(symbol) => {
                self.dialect == Postgres || idioms::CARRIED_OPERATORS.contains(&symbol.as_str())
            }
            BinaryOperator::PGCustomBinaryOperator(_) => self.in_view(),
            _ => true,
        }
    }

    /// Subscripts and fields, as in `t.tags[1]` and `(address).city`.
    pub(super) fn access(&mut self, root: &mut Expr, chain: &mut Vec<AccessExpr>, scope: &Scope) -> Result<()> {
        if let Expr::Identifier(first) = root {
            let dotted = chain.iter().map_while(|access| match access {
                AccessExpr::Dot(Expr::Identifier(ident)) => Some(ident.clone()),
                _ => None,
            });
            let idents: Vec<_> = std::iter::once(first.clone()).chain(dotted).collect();
            chain.drain(..idents.len() - 1);
            *root = Expr::CompoundIdentifier(idents);
        }
        self.clear(root, scope, EXPRESSION)?;
        for access in chain {
            match access {
                AccessExpr::Subscript(Subscript::Index { index }) => self.clear(index, scope, "a subscript")?,
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                    self.all_clear(lower_bound.iter_mut().chain(upper_bound), scope, "a subscript")?;
                }
                AccessExpr::Dot(Expr::Identifier(field)) => {
                    let name = self.dialect.name(field);
                    // The server stores a call in a view as a call.
                    if name == idioms::ALL_FIELDS || !(self.in_view() || self.schema.is_plain_field(&name)) {
                        return Err(Refusal::unsupported(format!("`.{name}`, which could call a function,")));
                    }
                    self.open_calls.insert(name);
                }
                other => return Err(Refusal::quoting(other)),
            }
        }
        Ok(())
    }
}

/// Whether the engine knows the keywords that stand where an operand could, or in a call.
fn has_form(dialect: crate::guard::Dialect, expr: &mut Expr) -> bool {
    match expr {
        Expr::Like { any: true, .. } | Expr::ILike { .. } | Expr::SimilarTo { .. } | Expr::Overlay { .. } => {
            dialect == Postgres
        }
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
            matches!(dialect, Postgres | Oracle) || matches!(super::membership::unbracketed(right), Expr::Subquery(_))
        }
        Expr::Position { .. } => matches!(dialect, Postgres | MySql),
        Expr::Extract { .. } => !matches!(dialect, Sqlite | SqlServer),
        Expr::MemberOf(_) => matches!(dialect, MySql | Oracle),
        Expr::AtTimeZone { .. } | Expr::Trim { trim_where: Some(_), .. } | Expr::Trim { trim_what: Some(_), .. } => {
            dialect != Sqlite
        }
        _ => true,
    }
}

fn present<const N: usize>(operands: [Option<&mut Box<Expr>>; N]) -> Vec<&mut Expr> {
    operands.into_iter().flatten().map(|operand| &mut **operand).collect()
}

pub(super) fn literal(value: &Value) -> Result<Taint> {
    check_value(value).map(|()| if *value == Value::Null { Taint::Null } else { Taint::Clear })
}

fn is_string(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(_), .. }))
}

fn casts(dialect: crate::guard::Dialect, kind: &CastKind) -> bool {
    matches!((kind, dialect), (CastKind::Cast, _) | (CastKind::DoubleColon, Postgres) | (CastKind::TryCast, SqlServer))
}

fn types_strings(dialect: crate::guard::Dialect, data_type: &DataType) -> bool {
    match dialect {
        Postgres => true,
        MySql | Oracle => matches!(
            data_type,
            DataType::Date | DataType::Time(None, TimezoneInfo::None) | DataType::Timestamp(None, TimezoneInfo::None)
        ),
        Sqlite | SqlServer => false,
    }
}

fn is_character_set(prefix: &Ident) -> bool {
    let known = ["_utf8", "_utf8mb3", "_utf8mb4", "_latin1", "_ascii", "_binary"];
    prefix.quote_style.is_none() && known.iter().any(|name| name.eq_ignore_ascii_case(&prefix.value))
}
