//! Expressions that an engine matches with each other because they are written alike.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use sqlparser::ast::*;

use super::query::Position;
use super::scope::{Scope, Shape};
use super::{Result, Walker};

/// The walked subqueries of one SELECT's expressions, by their text before the walk and whether they follow EXISTS.
pub(super) type Subqueries = HashMap<(String, bool), Query>;

impl Walker<'_> {
    /// Walks a subquery in an expression. PostgreSQL compares the names of its sources too, and the walk gives each copy
    /// its own. So a later copy is checked, and then replaced by the first, which has the same scope.
    pub(super) fn repeatable_query(&mut self, query: &mut Query, scope: &Scope, position: Position) -> Result<Shape> {
        let Some(mut walked) = self.subqueries.take() else { return self.query(query, Some(scope), position) };
        let text = (query.to_string(), position == Position::Exists);
        let shape = self.query(query, Some(scope), position)?;
        match walked.entry(text) {
            Entry::Occupied(first) => query.clone_from(first.get()),
            Entry::Vacant(place) => drop(place.insert(query.clone())),
        }
        self.subqueries = Some(walked);
        Ok(shape)
    }
}
