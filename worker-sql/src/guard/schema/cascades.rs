//! MySQL follows foreign keys row by row, so the outcome of a delete can depend on the order of its rows.

use std::collections::{BTreeSet, HashMap};

use super::{Schema, TableId, reachable};
use crate::guard::{Dialect, OnDelete};

/// It fails at 15, of which the statement is one and a last `SET NULL` another.
const SAFE_DEPTH: usize = 13;

impl Schema {
    /// Whether a row that is deleted with this table's may keep another, a cascade may go too deep unless an earlier one
    /// has cut it short, or a key's action changes a table that the statement `reads`.
    pub fn deletes_by_order(&self, id: TableId, reads: &BTreeSet<TableId>) -> bool {
        if self.dialect != Dialect::MySql {
            return false;
        }
        let tables = self.catalog.tables.iter().enumerate();
        let keys = tables.flat_map(|(from, table)| table.foreign_keys.iter().map(move |key| (from, key)));
        let keys = Vec::from_iter(keys.filter_map(|(from, key)| Some((from, self.id_of(&key.target)?, key.on_delete))));
        let mut cascades: HashMap<_, Vec<_>> = HashMap::new();
        for &(from, to, _) in keys.iter().filter(|(.., action)| action.may_cascade()) {
            cascades.entry(to).or_default().push(from);
        }
        let below =
            |level: BTreeSet<TableId>, _| level.iter().filter_map(|id| cascades.get(id)).flatten().copied().collect();
        let goes_deep = !(0..SAFE_DEPTH).fold(BTreeSet::from([id]), below).is_empty();
        let deleted = reachable(&cascades, id);
        goes_deep
            || keys.iter().any(|(from, to, action)| {
                let keeps = !matches!(action, OnDelete::Cascade | OnDelete::SetNull) && deleted.contains(from);
                deleted.contains(to) && (keeps || *action != OnDelete::Nothing && reads.contains(from))
            })
    }
}
