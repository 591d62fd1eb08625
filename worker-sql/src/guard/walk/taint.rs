//! What a value may reveal, and which uses that allows.

use std::sync::Arc;

use super::{Result, Walker};
use crate::guard::{Mask, Refusal};

/// A masked variant names the column that it comes from.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::guard) enum Taint {
    /// The literal NULL, which can stand beside anything.
    Null,
    Clear,
    /// Clear, but using it may make PostgreSQL scan an index that also holds a masked column.
    Indexed,
    Hashed(Arc<str>),
    Redacted(Arc<str>),
    /// Clear values with the word `[REDACTED]` among them: safe to show, wrong to compute on.
    PartlyRedacted(Arc<str>),
}

/// The most that a statement does with hashed columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) enum HashUse {
    Shown,
    Grouped,
    Joined,
}

impl Taint {
    pub fn masked_column(&self) -> Option<&Arc<str>> {
        match self {
            Self::Null | Self::Clear | Self::Indexed => None,
            Self::Hashed(column) | Self::Redacted(column) | Self::PartlyRedacted(column) => Some(column),
        }
    }

    pub fn mask(&self) -> Option<Mask> {
        match self {
            Self::Hashed(_) => Some(Mask::Hash),
            _ => self.masked_column().map(|_| Mask::Redact),
        }
    }
}

impl Walker<'_> {
    /// The value itself is used, so it must be clear.
    pub(super) fn use_clear(&mut self, taint: &Taint, place: &'static str) -> Result<()> {
        self.findings.avoid_index_scans |= *taint == Taint::Indexed;
        let Some(column) = taint.masked_column() else { return Ok(()) };
        if self.in_view() {
            self.note_masked_use(column, place);
            self.derive_from(column.clone());
            self.masked_uses += 1;
            self.unsettled.get_or_insert_with(|| column.clone());
            return Ok(());
        }
        Err(match taint {
            Taint::Hashed(_) => Refusal::Hashed { column: column.to_string(), place },
            _ => Refusal::Redacted { column: column.to_string(), place },
        })
    }

    /// Only whether values are equal is used, which their hashes show anyway.
    pub(super) fn use_identity(&mut self, taint: &Taint, place: &'static str, how: HashUse) -> Result<()> {
        let Taint::Hashed(column) = taint else { return self.use_clear(taint, place) };
        if self.in_view() {
            if how > HashUse::Shown {
                self.note_masked_use(column, place);
            }
        } else if self.explains {
            return Err(Refusal::Revealing { what: "EXPLAIN", column: column.to_string() });
        } else if how > HashUse::Shown
            && matches!(self.subject, super::Subject::Statement { request, .. } if request.write)
        {
            return Err(Refusal::Revealing { what: "a comparison within a write", column: column.to_string() });
        }
        // Even IS NOT NULL lets PostgreSQL scan the column's index.
        self.findings.avoid_index_scans = true;
        (self.fetches_masked, self.fetches_hashed) = (true, Some(column.clone()));
        self.hash_use = self.hash_use.max(how);
        Ok(())
    }

    /// Returns whether the two are hashed, which is the only way for a masked value to be compared.
    pub(super) fn use_equality(&mut self, left: &Taint, right: &Taint) -> Result<bool> {
        let hashed = matches!((left, right), (Taint::Hashed(_), Taint::Hashed(_)));
        for side in [left, right] {
            match hashed {
                true => self.use_identity(side, "a comparison", HashUse::Joined)?,
                false => self.use_clear(side, "a comparison with a clear value")?,
            }
        }
        Ok(hashed)
    }

    /// The taint of a column that holds the rows of both.
    pub(super) fn stack(&mut self, top: &Taint, bottom: &Taint) -> Result<Taint> {
        use Taint::*;
        Ok(match (top, bottom) {
            (Null, other) | (other, Null) => {
                self.keep_text(other)?;
                other.clone()
            }
            (Hashed(_), Hashed(_)) => {
                self.note_mixed(top, bottom);
                // As text, so that the server does not convert one to the other's type.
                self.use_identity(top, "a UNION", HashUse::Grouped)?;
                top.clone()
            }
            (Redacted(_), Redacted(_)) => top.clone(),
            _ if self.in_view() => {
                let earlier = self.start_part();
                let taint =
                    self.derived(|walker| [top, bottom].into_iter().try_for_each(|it| walker.use_clear(it, "")))?;
                self.finish_part(earlier, true);
                taint
            }
            (Hashed(column), _) | (_, Hashed(column)) => {
                return Err(Refusal::Hashed {
                    column: column.to_string(),
                    place: "a UNION with a column that is not hashed",
                });
            }
            (Redacted(column) | PartlyRedacted(column), other) | (other, Redacted(column) | PartlyRedacted(column)) => {
                self.findings.avoid_index_scans |= *other == Indexed;
                PartlyRedacted(column.clone())
            }
            (Indexed, _) | (_, Indexed) => Indexed,
            (Clear, Clear) => Clear,
        })
    }

    pub(super) fn derive_from(&mut self, column: Arc<str>) {
        self.derivations = (self.derivations.0 + 1, Some(column));
    }

    /// The taint of what `compute` computes. Only in a view can a masked value go into it.
    pub(super) fn derived(&mut self, compute: impl FnOnce(&mut Self) -> Result<()>) -> Result<Taint> {
        let before = self.derivations.0;
        compute(self)?;
        Ok(match &self.derivations {
            (count, Some(column)) if *count > before => Taint::Redacted(column.clone()),
            _ => Taint::Clear,
        })
    }

    /// Notes that the server knows a value by this name.
    pub(super) fn expose(&mut self, name: &str, taint: &Taint) {
        if let Some(column) = taint.masked_column() {
            self.masked_names.insert(name.into(), column.clone());
        }
    }

    /// The same for a column's name, which the caller may have chosen.
    pub(super) fn expose_column(&mut self, name: &str, taint: &Taint) {
        self.expose(name, taint);
        self.names_truth |= name.eq_ignore_ascii_case("true") || name.eq_ignore_ascii_case("false");
        if let Taint::Hashed(column) = taint {
            self.hashed_names.insert(name.to_ascii_lowercase(), column.clone());
        }
    }
}
