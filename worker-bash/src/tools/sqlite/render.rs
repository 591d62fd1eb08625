//! The shell's output modes.

use std::io::{self, Write};

use anyhow::Result;
use rusqlite::Statement;
use rusqlite::types::ValueRef;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    List,
    Tabs,
    Csv,
    Quote,
    Insert,
    Json,
    Line,
    Column,
    Markdown,
    Table,
    Box,
}

impl Mode {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "list" => Self::List,
            "tabs" => Self::Tabs,
            "csv" => Self::Csv,
            "quote" => Self::Quote,
            "json" => Self::Json,
            "line" | "lines" => Self::Line,
            "column" | "columns" => Self::Column,
            "markdown" => Self::Markdown,
            "table" => Self::Table,
            "box" => Self::Box,
            _ => return None,
        })
    }
}

pub struct Style {
    mode: Mode,
    pub headers: Option<bool>,
    pub separator: String,
    pub newline: String,
    pub null: String,
    pub widths: Vec<u8>,
    /// The table that `insert` mode names.
    pub table: String,
}

impl Default for Style {
    fn default() -> Self {
        let (separator, newline, null, table) = ("|".into(), "\n".into(), String::new(), String::new());
        Self { mode: Mode::List, headers: None, separator, newline, null, widths: Vec::new(), table }
    }
}

impl Style {
    pub fn set_mode(&mut self, mode: Mode) {
        self.mode = mode;
        match mode {
            Mode::List => self.separator = "|".into(),
            Mode::Tabs => self.separator = "\t".into(),
            Mode::Csv | Mode::Quote => self.separator = ",".into(),
            _ => {}
        }
    }

    pub fn print(&self, statement: &mut Statement<'_>, out: &mut dyn Write) -> Result<()> {
        let names: Vec<String> = statement.column_names().map(Into::into).collect();
        let titles: Vec<String> = names.iter().map(|name| self.cell(name.as_str().into())).collect();
        let (mut rows, mut held, mut is_first) = (statement.raw_query(), Vec::new(), true);
        while let Some(row) = rows.next()? {
            let cells = (0..names.len()).map(|at| row.get_ref(at).map(|value| self.cell(value)));
            let cells: Vec<String> = cells.collect::<Result<_, _>>()?;
            match self.mode {
                Mode::Column | Mode::Markdown | Mode::Table | Mode::Box => held.push(cells),
                _ => self.print_row(&titles, &cells, is_first, out)?,
            }
            is_first = false;
        }
        if self.mode == Mode::Json && !is_first {
            writeln!(out, "]")?;
        }
        if !held.is_empty() {
            self.print_grid(&titles, &held, out)?;
        }
        Ok(())
    }

    fn cell(&self, value: ValueRef<'_>) -> String {
        match (self.mode, value) {
            (Mode::Quote | Mode::Insert, _) => literal(value),
            (Mode::Json, ValueRef::Null) => "null".into(),
            (Mode::Json, ValueRef::Integer(_) | ValueRef::Real(_)) => literal(value),
            (_, ValueRef::Null) => self.null.clone(),
            (_, ValueRef::Integer(number)) => number.to_string(),
            (_, ValueRef::Real(number)) => fifteen_digits(number),
            (mode, ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => {
                let text = String::from_utf8_lossy(bytes);
                let is_special = |byte: &u8| !byte.is_ascii_graphic() || b"\"'".contains(byte);
                match mode {
                    Mode::Json => serde_json::Value::from(text).to_string(),
                    Mode::Csv if text.is_empty() || bytes.iter().any(is_special) || text.contains(&self.separator) => {
                        super::quote_name(&text)
                    }
                    _ => text.into_owned(),
                }
            }
        }
    }

    fn print_row(&self, titles: &[String], cells: &[String], is_first: bool, out: &mut dyn Write) -> io::Result<()> {
        let mut pairs = titles.iter().zip(cells);
        match self.mode {
            Mode::Insert => writeln!(out, "INSERT INTO {} VALUES({});", self.table, cells.join(",")),
            Mode::Json => {
                let fields: Vec<_> = pairs.map(|(title, cell)| format!("{title}:{cell}")).collect();
                write!(out, "{}{{{}}}", if is_first { "[" } else { ",\n" }, fields.join(","))
            }
            Mode::Line => {
                let width = titles.iter().map(|title| title.chars().count()).fold(5, usize::max);
                write!(out, "{}", if is_first { "" } else { "\n" })?;
                pairs.try_for_each(|(title, cell)| writeln!(out, "{title:>width$} = {cell}"))
            }
            _ => {
                if is_first && self.headers == Some(true) {
                    write!(out, "{}{}", titles.join(&self.separator), self.newline)?;
                }
                write!(out, "{}{}", cells.join(&self.separator), self.newline)
            }
        }
    }

    fn print_grid(&self, titles: &[String], rows: &[Vec<String>], out: &mut dyn Write) -> io::Result<()> {
        let widths: Vec<usize> = (0..titles.len())
            .map(|at| {
                let lines = rows.iter().map(|row| &row[at]).chain([&titles[at]]).flat_map(|cell| cell.lines());
                lines.map(|line| line.chars().count()).fold(self.widths.get(at).map_or(0, |&w| w.into()), usize::max)
            })
            .collect();
        // Each is the left edge, the joint and the right edge; a rule also has its filling.
        let (edges, top, middle, bottom, fill) = match self.mode {
            Mode::Column => (["", "  ", ""], None, ["", "  ", ""], None, "-"),
            Mode::Markdown => (["| ", " | ", " |"], None, ["|-", "-|-", "-|"], None, "-"),
            Mode::Table => {
                let rule = ["+-", "-+-", "-+"];
                (["| ", " | ", " |"], Some(rule), rule, Some(rule), "-")
            }
            _ => (["│ ", " │ ", " │"], Some(["┌─", "─┬─", "─┐"]), ["├─", "─┼─", "─┤"], Some(["└─", "─┴─", "─┘"]), "─"),
        };
        let mut line = |[left, joint, right]: [&str; 3], cell: &dyn Fn(usize) -> String| {
            writeln!(out, "{left}{}{right}", (0..widths.len()).map(cell).collect::<Vec<_>>().join(joint))
        };
        let pad =
            |text: &str, at: usize| text.to_owned() + &" ".repeat(widths[at].saturating_sub(text.chars().count()));
        let rule = |at: usize| fill.repeat(widths[at]);
        let title = |at: usize| {
            let spare = widths[at].saturating_sub(titles[at].chars().count());
            pad(&(" ".repeat(if self.mode == Mode::Column { 0 } else { spare / 2 }) + &titles[at]), at)
        };
        top.map_or(Ok(()), |top| line(top, &rule))?;
        if self.mode != Mode::Column || self.headers == Some(true) {
            line(edges, &title)?;
            line(middle, &rule)?;
        }
        for row in rows {
            let cells: Vec<Vec<&str>> = row.iter().map(|cell| cell.lines().collect()).collect();
            for part in 0..cells.iter().map(Vec::len).fold(1, usize::max) {
                line(edges, &|at| pad(cells[at].get(part).unwrap_or(&""), at))?;
            }
        }
        bottom.map_or(Ok(()), |bottom| line(bottom, &rule))
    }
}

/// SQL that gives the value back exactly.
pub fn literal(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}").replace("inf", "1e999"),
        ValueRef::Text(bytes) => {
            let quoted = String::from_utf8_lossy(bytes).replace('\'', "''");
            format!("'{}'", quoted.replace('\r', "'||char(13)||'").replace('\0', "'||char(0)||'"))
        }
        ValueRef::Blob(bytes) => format!("X'{}'", hex::encode(bytes)),
    }
}

/// As `printf('%!.15g')` writes it.
fn fifteen_digits(number: f64) -> String {
    let scientific = format!("{number:.14e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific.replace("inf", "Inf") };
    let with_point = |digits: &str| {
        let value: f64 = digits.parse().unwrap_or(number);
        if value.fract() == 0.0 { format!("{value:.1}") } else { value.to_string() }
    };
    match exponent.parse().unwrap_or(0) {
        -4..15 => with_point(&scientific),
        exponent => format!("{}e{exponent:+03}", with_point(mantissa)),
    }
}
