//! What a view sorts, groups or numbers its rows by.

use super::{Result, Walker};
use crate::guard::Dialect::Sqlite;

/// In a view: how many parts can fail, and how many only in a write on MySQL.
#[derive(Clone, Copy, Default)]
pub(super) struct Risks {
    pub fails: usize,
    pub warns: usize,
}

impl Risks {
    pub fn since(self, earlier: Self) -> Self {
        Self { fails: self.fails - earlier.fails, warns: self.warns - earlier.warns }
    }
}

impl Walker<'_> {
    /// Walks keys. Unless they `are_late`, an engine may compute them to sort one table before it joins the next.
    pub(super) fn keys<T>(&mut self, are_late: bool, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let risks = self.risks;
        let walked = walk(self)?;
        let (risks, findings) = (self.risks.since(risks), &mut self.findings);
        if !are_late && self.dialect != Sqlite {
            findings.condition_may_fail |= risks.fails > 0;
            findings.condition_may_warn |= risks.warns > 0;
        }
        Ok(walked)
    }

    /// Notes that an item of the select list is computed again.
    pub(super) fn repeat(&mut self, risks: Risks) {
        self.risks = Risks { fails: self.risks.fails + risks.fails, warns: self.risks.warns + risks.warns };
    }

    /// Those of a column that a subquery or another view computes.
    pub(super) fn risks_below(&self) -> Risks {
        Risks { fails: self.findings.computation_may_fail.into(), warns: 0 }
    }
}
