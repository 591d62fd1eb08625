//! `.import`: rows of a delimited file into a table.

use anyhow::{Context, Result, bail};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, params_from_iter};

use super::quote_name;
use super::render::Style;

pub fn import(database: &mut Connection, style: &Style, mut arguments: &[&str]) -> Result<()> {
    let (mut separator, mut skip, mut operands) = (style.separator.as_str(), 0, Vec::new());
    while let Some((&argument, rest)) = arguments.split_first() {
        arguments = rest;
        match argument {
            "--csv" | "-csv" => separator = ",",
            "--skip" | "-skip" => skip = arguments.split_off_first().context("--skip needs a number")?.parse()?,
            _ if argument.starts_with('-') => bail!("unknown option of .import: {argument}"),
            _ => operands.push(argument),
        }
    }
    let (&[file, table], &[separator]) = (operands.as_slice(), separator.as_bytes()) else {
        bail!("usage: .import [--csv] [--skip N] FILE TABLE, with a separator of one byte");
    };
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    let reader = reader.from_path(file).with_context(|| format!("cannot open \"{file}\""))?;
    let mut records = reader.into_byte_records().skip(skip);

    let database = database.savepoint()?;
    let count_columns =
        || database.query_one("SELECT count(*) FROM pragma_table_info(?1)", [table], |row| row.get::<_, u32>(0));
    if count_columns()? == 0 {
        let header = records.next().with_context(|| format!("{file}: empty file"))??;
        let columns: Vec<_> = header.iter().map(|name| quote_name(&String::from_utf8_lossy(name)) + " TEXT").collect();
        let lines: Vec<_> = columns.chunks(4).map(|line| line.join(", ")).collect();
        database.execute(&format!("CREATE TABLE {}(\n{})", quote_name(table), lines.join(",\n ")), [])?;
    }
    let width = count_columns()? as usize;
    let mut insert =
        database.prepare(&format!("INSERT INTO {} VALUES({})", quote_name(table), vec!["?"; width].join(",")))?;
    for record in records {
        let record = record?;
        let (line, found) = (record.position().map_or(0, csv::Position::line), record.len());
        if found != width {
            let remedy = if found < width { "filling the rest with NULL" } else { "extras ignored" };
            eprintln!("{file}:{line}: expected {width} columns but found {found} - {remedy}");
        }
        let cells = (0..width).map(|at| ToSqlOutput::Borrowed(record.get(at).map_or(ValueRef::Null, ValueRef::Text)));
        if let Err(error) = insert.execute(params_from_iter(cells)) {
            eprintln!("{file}:{line}: INSERT failed: {error}");
        }
    }
    drop(insert);
    Ok(database.commit()?)
}
