//! Caps and masks a result, and sends it on as rows or as a file.

use std::io::Write;
use std::mem;

use heimdall_proto::MAX_FRAME_BYTES;
use heimdall_proto::sql::{Answer, Column, Kind, Query, Summary, Value, row_size};
use sha2::{Digest, Sha256};

use super::export::Export;
use super::outbox::{Outbox, PIECE_BYTES};
use crate::drivers::{DriverError, Result, Sink};
use crate::guard::{GuardedQuery, OutputMask, REDACTED, StatementKind};

pub struct Output<'a> {
    outbox: &'a mut Outbox,
    query: &'a Query,
    guarded: &'a GuardedQuery,
    salt: &'a str,
    masks: Vec<(usize, OutputMask)>,
    /// Held back until there is something to go with them, so that a read which fails early can be tried again.
    columns: Option<Vec<Column>>,
    export: Option<Export>,
    rows: Vec<Vec<Value>>,
    pending_bytes: usize,
    bytes: usize,
    seen: u64,
}

impl<'a> Output<'a> {
    pub fn new(outbox: &'a mut Outbox, query: &'a Query, guarded: &'a GuardedQuery, salt: &'a str) -> Self {
        let (masks, rows) = (Vec::new(), Vec::new());
        Self {
            outbox,
            query,
            guarded,
            salt,
            masks,
            columns: None,
            export: None,
            rows,
            pending_bytes: 0,
            bytes: 0,
            seen: 0,
        }
    }

    pub fn finish(mut self, affected: u64) -> Result<Summary> {
        let (rows, truncated) = (self.seen.min(self.query.max_rows), self.seen > self.query.max_rows);
        match self.export.take() {
            Some(_) if truncated => {}
            Some(export) => export.finish(self.outbox)?,
            None => self.send_rows()?,
        }
        let is_counted = matches!(self.guarded.kind(), StatementKind::Write { is_counted: true, .. });
        Ok(Summary { rows, truncated, affected: is_counted.then(|| affected.max(self.seen)) })
    }

    fn send_rows(&mut self) -> Result<()> {
        if let Some(columns) = self.columns.take() {
            self.outbox.send(&Answer::Columns(columns))?;
        }
        self.pending_bytes = 0;
        if self.rows.is_empty() { Ok(()) } else { self.outbox.send(&Answer::Rows(mem::take(&mut self.rows))) }
    }
}

impl Sink for Output<'_> {
    fn columns(&mut self, mut columns: Vec<Column>) -> Result<()> {
        if self.guarded.width().is_some_and(|width| width != columns.len()) {
            return Err(DriverError::Other(
                "the result has other columns than the guard expected, so it is withheld".into(),
            ));
        }
        self.masks = (0..columns.len()).filter_map(|index| Some((index, self.guarded.mask(index)?))).collect();
        for (index, _) in &self.masks {
            columns[*index].kind = Kind::Text;
        }
        for &index in self.guarded.unnamed() {
            if let Some(column) = columns.get_mut(index) {
                column.name = format!("column{}", index + 1);
            }
        }
        match self.query.export {
            Some(format) => self.export = Some(Export::new(format, columns)?),
            None => self.columns = Some(columns).filter(|columns| !(self.query.write && columns.is_empty())),
        }
        Ok(())
    }

    fn row(&mut self, mut row: Vec<Value>) -> Result<()> {
        self.seen += 1;
        match self.seen.saturating_sub(self.query.max_rows) {
            0 => {}
            // Where the guard could add a limit, the one row that shows truncation is the last. A write must finish.
            excess if excess == 1 || self.query.write => return Ok(()),
            _ => return Err(DriverError::Enough),
        }
        for (index, mask) in &self.masks {
            if let Some(value) = row.get_mut(*index) {
                *value = masked(value, *mask, self.salt);
            }
        }
        if let Some(export) = &mut self.export {
            export.row(&row)?;
            return export
                .take_piece()
                .map_or(Ok(()), |piece| self.outbox.write_all(&piece).map_err(|_| DriverError::Cancelled));
        }
        let bytes = row_size(&row);
        (self.pending_bytes, self.bytes) = (self.pending_bytes + bytes, self.bytes + bytes);
        // The supervisor would refuse it only after the commit.
        if self.query.write && self.bytes > MAX_FRAME_BYTES {
            let limit = MAX_FRAME_BYTES >> 20;
            return Err(DriverError::Other(format!(
                "the write was rolled back, since it returns over {limit} MiB; return less"
            )));
        }
        self.rows.push(row);
        if self.pending_bytes >= PIECE_BYTES { self.send_rows() } else { Ok(()) }
    }
}

fn masked(value: &Value, mask: OutputMask, salt: &str) -> Value {
    let OutputMask::Hash { scrambled } = mask else { return Value::Text(REDACTED.into()) };
    value.text().map_or(Value::Null, |text| {
        let clear = if scrambled { crate::guard::unscramble(&text) } else { text };
        Value::Text(hex::encode(Sha256::new_with_prefix(salt).chain_update(clear.as_bytes()).finalize()))
    })
}
