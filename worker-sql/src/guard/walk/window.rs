//! Windows, in a call or under a name.

use sqlparser::ast::*;

use super::scope::{Output, Scope};
use super::{HashUse, Operand, Result, Taint, Walker};
use crate::guard::text::idioms;
use crate::guard::{Dialect, Refusal};

/// One that a view defines in a WINDOW clause.
pub(super) struct NamedWindow {
    name: String,
    /// The one that it adds to.
    base: Option<String>,
    operands: Vec<Operand>,
    framing: Framing,
}

#[derive(Default)]
pub(super) struct Framing {
    pub is_sorted: bool,
    pub has_frame: bool,
    /// Unlike another frame, one of ROWS can part rows that tie.
    pub counts_rows: bool,
    /// In a view: the text of its walked keys.
    pub keys: Vec<String>,
}

impl Framing {
    fn of(window: &WindowSpec) -> Self {
        Self {
            is_sorted: !window.order_by.is_empty(),
            has_frame: window.window_frame.is_some(),
            counts_rows: window.window_frame.as_ref().is_some_and(|frame| frame.units == WindowFrameUnits::Rows),
            keys: Vec::new(),
        }
    }
}

impl Walker<'_> {
    pub(super) fn named_window(&mut self, definition: &mut NamedWindowDefinition, scope: &Scope) -> Result<()> {
        let NamedWindowDefinition(name, window) = definition;
        let (first, mut base, mut framing) = (self.operands.len(), None, Framing::default());
        match window {
            NamedWindowExpr::NamedWindow(other) => base = Some(key(other)),
            NamedWindowExpr::WindowSpec(window) => {
                let earlier = self.start_part();
                let taint =
                    self.derived(|walker| walker.window(window, scope, &mut framing).map(|named| base = named))?;
                // It counts where a call uses it.
                self.finish_part(earlier, true);
                self.window_input = self.window_input.take().or(taint.masked_column().cloned());
            }
        }
        if self.in_view() {
            self.named_windows.push(NamedWindow {
                name: key(name),
                base,
                operands: self.operands.split_off(first),
                framing,
            });
        }
        Ok(())
    }

    /// Walks the window of a call.
    pub(super) fn over(&mut self, window: &mut WindowType, scope: &Scope) -> Result<Framing> {
        let mut framing = Framing::default();
        let named = match window {
            WindowType::NamedWindow(name) => Some(key(name)),
            WindowType::WindowSpec(window) => self.window(window, scope, &mut framing)?,
        };
        let mut names = Vec::from_iter(named.as_deref());
        let mut next = 0;
        while let Some(&name) = names.get(next) {
            let namesakes = self.named_windows.iter().filter(|window| window.name == name);
            // SQLite passes over a base that is defined later.
            let is_sure = namesakes.clone().count() == 1 && (next == 0 || self.dialect != Dialect::Sqlite);
            for window in namesakes {
                self.operands.extend(&window.operands);
                framing.is_sorted |= window.framing.is_sorted;
                framing.has_frame |= window.framing.has_frame;
                framing.counts_rows |= window.framing.counts_rows;
                framing.keys.extend(window.framing.keys.iter().filter(|_| is_sure).cloned());
                names.extend(window.base.as_deref().filter(|base| !names.contains(base)));
            }
            next += 1;
        }
        if let Some(column) = self.window_input.clone() {
            self.use_clear(&Taint::Redacted(column), "a window")?;
        }
        Ok(framing)
    }

    /// MariaDB sorts for a window without keys by the first column that its query fetches. `before` is the count of
    /// such windows where a view's query began.
    pub(super) fn note_keyless_windows(&mut self, before: usize, outputs: &[Output]) {
        let shown = outputs.iter().find_map(|output| output.field.taint.masked_column());
        let fetched = shown.or(self.findings.masked.as_ref().filter(|_| self.fetches_masked)).cloned();
        if let Some(column) = fetched.filter(|_| self.in_view() && self.keyless_windows > before) {
            self.note_masked_use(&column, "ORDER BY");
        }
    }

    /// The same for a whole statement, which fetches no redacted column.
    pub(super) fn scramble_for_windows(&mut self) -> Result<()> {
        let fetched = self.fetches_hashed.clone().filter(|_| self.keyless_windows > 0 && !self.explains);
        match fetched {
            Some(column) if self.writes => {
                Err(Refusal::Revealing { what: "a window without keys in this write", column: column.to_string() })
            }
            Some(column) => self.use_identity(&Taint::Hashed(column), "a window", HashUse::Grouped),
            None => Ok(()),
        }
    }

    /// Returns the name of the window that it adds to.
    fn window(&mut self, window: &mut WindowSpec, scope: &Scope, framing: &mut Framing) -> Result<Option<String>> {
        *framing = Framing::of(window);
        let WindowSpec { window_name, partition_by, order_by, window_frame } = window;
        let exclusion = window_name.as_mut().and_then(idioms::take_rider);
        let (first, base) = (self.operands.len(), window_name.as_ref().map(key));
        for key in partition_by.iter_mut() {
            self.keys(self.sees_groups, |walker| {
                let taint = walker.value(key, scope)?;
                walker.use_identity(&taint, "PARTITION BY", HashUse::Grouped)
            })?;
        }
        self.note_merging_keys(partition_by, &[], scope);
        if let Some(WindowFrame { units: _, start_bound, end_bound }) = window_frame {
            for bound in std::iter::once(start_bound).chain(end_bound) {
                if let WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) = bound {
                    self.clear(offset, scope, "a window frame")?;
                }
            }
        }
        self.findings.has_order |= !order_by.is_empty();
        let has_keys = base.is_some() || !(partition_by.is_empty() && order_by.is_empty());
        self.keyless_windows += usize::from(self.schema.catalog.is_mariadb && !has_keys);
        self.keys(self.sees_groups, |walker| walker.sort_keys(order_by, scope))?;
        self.note_picking(first);
        if self.in_view() {
            framing.keys.extend(partition_by.iter().chain(order_by.iter().map(|key| &key.expr)).map(Expr::to_string));
        }
        if let Some(exclusion) = exclusion {
            let window_name = Some(Ident::new(format!("{window} {exclusion}")));
            *window = WindowSpec { window_name, partition_by: Vec::new(), order_by: Vec::new(), window_frame: None };
        }
        Ok(base)
    }
}

fn key(name: &Ident) -> String {
    name.value.to_lowercase()
}
