//! What a walk finds out.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Computation, Fails, dives};
use crate::guard::schema::{ColumnId, TableId};

/// What a statement or a view depends on. Each column is an example, kept for messages.
#[derive(Default)]
pub(in crate::guard) struct Findings {
    pub tables: BTreeSet<TableId>,
    /// Those that may be under a view which is not followed.
    pub named_under: BTreeSet<TableId>,
    /// A view is read, and one that is not followed.
    pub reads_view: bool,
    pub unfollowed: Option<TableId>,
    pub masked: Option<Arc<str>>,
    /// A view passes on, tests or counts a masked column, such as this one.
    pub fetched_by_view: Option<Arc<str>>,
    /// SQLite takes a column that is used for all those of a masked table.
    pub fetches_whole_row: bool,
    /// The server computes on this masked column, so its errors, plans and row order may depend on it.
    pub computes_on: Option<Arc<str>>,
    /// Rows may come in the order of this masked column.
    pub ordered_by: Option<Arc<str>>,
    /// In a view: its tables are read in the order of this one, which only a sort outside the view undoes.
    pub read_by: Option<Arc<str>>,
    /// In a view: some part sorts or groups by this one.
    pub sorted_by: Option<Arc<str>>,
    /// The numbers of its calls that would show that order.
    pub sorted_calls: BTreeSet<usize>,
    /// In a view: some value shows the order in which its rows came.
    pub shows_row_order: bool,
    /// The statement or a view under it calls one of SQLite's full-text functions.
    pub names_cursor: bool,
    /// In a view: some query passes on the column that has a full-text table's name, by which `=` searches too.
    pub shows_search_column: bool,
    pub has_index_hints: bool,
    /// MySQL: some view may lose a condition of its own if the session has no semijoins.
    pub needs_semijoins: bool,
    /// Whether there is an `IN`, `ANY`, `ALL` or `EXISTS` with a subquery.
    pub has_semijoins: bool,
    /// How many could join the tables of a query around them, and whether one of a view's is under an outer join.
    pub merged_semijoins: usize,
    pub has_outer_semijoin: bool,
    /// The definition cannot be sent back to the server.
    pub unrepeatable: bool,
    pub avoid_index_only_scans: bool,
    pub avoid_index_scans: bool,
    pub avoid_automatic_indexes: bool,
    /// A view that may be built on hidden tables, or a table whose row policy may be.
    pub conceals: Option<TableId>,
    /// Row security may leave out some rows of a table.
    pub has_row_security: bool,
    pub calls_user_functions: bool,
    /// In a view: some call gives what the session wrote last.
    pub reads_last_write: bool,
    /// Some part can fail on some row.
    pub may_fail: bool,
    /// Some part can leave rows out, and some part joins or stacks them.
    pub drops_rows: bool,
    pub combines_rows: bool,
    /// In a view: some part merges rows that differ.
    pub merges_unlike: bool,
    /// In a view: how many tables, subqueries and functions it reads.
    pub sources: usize,
    /// Some part gives its rows in an order that means something.
    pub has_order: bool,
    /// Some column takes its values from two others.
    pub mixes_columns: bool,
    /// In a view: something that it computes from a row can fail, and so can one of its conditions.
    pub computation_may_fail: bool,
    pub condition_may_fail: bool,
    /// The same for what fails only in a write, on MySQL.
    pub computation_may_warn: bool,
    pub condition_may_warn: bool,
    /// In a view, beside masks: how its parts can fail at worst, and those that use a masked value. The views below count.
    pub fails: Fails,
    pub computations: BTreeSet<Computation>,
    /// A view can fail on rows that come in a masked order, so the kind of the error would tell which was first.
    pub fails_in_order: bool,
    /// In a view: the engine may compute a column that nothing uses.
    pub keeps_unused: bool,
    /// In a view: this masked column decides what shows, together with other rows.
    pub steered_by: Option<Arc<str>>,
    /// In a view: so far this one decides only the order of its rows.
    pub follows: Option<Arc<str>>,
    /// In a view: the columns of each condition that tests a masked value within its row.
    pub row_tests: BTreeSet<BTreeSet<ColumnId>>,
    /// In a view: some part makes one value of several rows.
    pub collects: bool,
    /// In a view: the values that use no column and call a user's function, which may fail whatever the row.
    /// In a statement: those of its views that leave out hidden rows.
    pub steady_calls: Vec<String>,
    /// In a view: the stored columns that its own conditions use.
    pub condition_columns: BTreeSet<ColumnId>,
    pub dives: dives::Dives,
}
