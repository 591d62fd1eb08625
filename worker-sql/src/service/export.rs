//! Results as files, made row by row in flat memory.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::mem;

use heimdall_proto::sql::{Column, Format, Kind, Value};
use rust_xlsxwriter::{Workbook, XlsxError};

use super::outbox::{Outbox, PIECE_BYTES};
use crate::drivers::{DriverError, Result};

/// Spreadsheets keep no more digits of a number.
const SPREADSHEET_DIGITS: usize = 15;

pub struct Export {
    layout: Layout,
    text: Vec<u8>,
}

enum Layout {
    Csv,
    /// Each column's name, as a JSON string.
    JsonLines(Vec<String>),
    Xlsx {
        workbook: Box<Workbook>,
        kinds: Vec<Kind>,
        next_row: u32,
    },
}

impl Export {
    pub fn new(format: Format, columns: Vec<Column>) -> Result<Self> {
        let layout = match format {
            Format::Csv => Layout::Csv,
            Format::JsonLines => Layout::JsonLines(distinct_keys(&columns)),
            Format::Xlsx => {
                let mut workbook = Box::new(Workbook::new());
                workbook.add_worksheet_with_constant_memory()?;
                Layout::Xlsx { workbook, kinds: columns.iter().map(|column| column.kind).collect(), next_row: 0 }
            }
        };
        let mut export = Self { layout, text: Vec::new() };
        if format != Format::JsonLines {
            export.row(&columns.into_iter().map(|column| Value::Text(column.name)).collect::<Vec<_>>())?;
        }
        Ok(export)
    }

    pub fn row(&mut self, row: &[Value]) -> Result<()> {
        match &mut self.layout {
            Layout::Csv => csv_row(row, &mut self.text),
            Layout::JsonLines(keys) => {
                for (index, (key, value)) in keys.iter().zip(row).enumerate() {
                    write!(self.text, "{}{key}:", if index == 0 { '{' } else { ',' })?;
                    serde_json::to_writer(&mut self.text, &value.as_json()).map_err(std::io::Error::from)?;
                }
                self.text.extend(if keys.is_empty() { "{}\n" } else { "}\n" }.bytes());
            }
            Layout::Xlsx { workbook, kinds, next_row } => {
                let sheet = workbook.worksheet_from_index(0)?;
                for ((value, kind), column) in row.iter().zip(kinds).zip(0..) {
                    match (value, spreadsheet_number(value, *kind), value.text()) {
                        (Value::Bool(value), ..) => sheet.write_boolean(*next_row, column, *value)?,
                        (_, Some(number), _) => sheet.write_number(*next_row, column, number)?,
                        // A string cell is never a formula.
                        (.., Some(text)) => sheet.write_string(*next_row, column, text)?,
                        (.., None) => continue,
                    };
                }
                *next_row += 1;
            }
        }
        Ok(())
    }

    /// The text so far, once there is enough to send.
    pub fn take_piece(&mut self) -> Option<Vec<u8>> {
        (self.text.len() >= 4 * PIECE_BYTES).then(|| mem::take(&mut self.text))
    }

    pub fn finish(self, outbox: &mut Outbox) -> Result<()> {
        let mut file = BufWriter::with_capacity(4 * PIECE_BYTES, outbox);
        if let Layout::Xlsx { mut workbook, .. } = self.layout {
            workbook.save_to_writer(&mut file)?;
        }
        file.write_all(&self.text).and_then(|()| file.flush()).map_err(|_| DriverError::Cancelled)
    }
}

/// RFC 4180. As in PostgreSQL's COPY, NULL is nothing and an empty string is `""`, which CSV libraries cannot write.
fn csv_row(row: &[Value], out: &mut Vec<u8>) {
    for (index, value) in row.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        match value.text() {
            Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
            }
            text => out.extend(text.unwrap_or_default().bytes()),
        }
    }
    out.push(b'\n');
}

/// A second `id` becomes `id_2`, so that no value hides another.
fn distinct_keys(columns: &[Column]) -> Vec<String> {
    let names: HashSet<&String> = columns.iter().map(|column| &column.name).collect();
    let mut used = HashSet::new();
    let key = |column: &Column| {
        let numbered = (2..).map(|number| format!("{}_{number}", column.name)).filter(|key| !names.contains(key));
        let key = std::iter::once(column.name.clone()).chain(numbered).find(|key| used.insert(key.clone()));
        serde_json::Value::from(key).to_string()
    };
    columns.iter().map(key).collect()
}

/// A number that a spreadsheet would round goes in as text instead.
fn spreadsheet_number(value: &Value, kind: Kind) -> Option<f64> {
    match (value, kind) {
        (Value::Float(value), _) => Some(*value),
        (Value::Integer(_), _) | (Value::Text(_), Kind::Decimal) => {
            let text = value.text()?;
            let digits = if text.contains('.') { text.trim_end_matches('0') } else { &text };
            let count = digits.bytes().filter(u8::is_ascii_digit).count();
            text.parse().ok().filter(|_| (1..=SPREADSHEET_DIGITS).contains(&count))
        }
        _ => None,
    }
}

impl From<XlsxError> for DriverError {
    fn from(error: XlsxError) -> Self {
        let cause = match error {
            XlsxError::RowColumnLimitError => "a sheet holds at most 1,048,576 rows".to_owned(),
            XlsxError::MaxStringLengthExceeded => "a cell holds at most 32,767 characters".to_owned(),
            other => other.to_string(),
        };
        Self::Other(format!("the result cannot be saved as .xlsx: {cause}; use .csv or .jsonl"))
    }
}
