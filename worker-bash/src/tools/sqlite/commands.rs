//! Dot commands. One that is not here is an error.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nom::branch::alt;
use nom::bytes::complete::{is_not, take_till};
use nom::character::complete::{anychar, char, multispace0, none_of};
use nom::combinator::all_consuming;
use nom::multi::many0;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};
use rusqlite::OpenFlags;

use super::render::{Mode, literal};
use super::{Shell, open, quote_name};

const SUPPORTED: &str = ".bail .databases .dump .exit .headers .import .indexes .mode .nullvalue .once .open .output \
    .print .quit .read .schema .separator .tables .timeout .width";
const SCREEN_COLUMNS: usize = 80;

impl Shell {
    pub(super) fn run_command(&mut self, line: &str) -> Result<()> {
        let (_, words) = words(line).ok().with_context(|| format!("unbalanced quotes in .{}", line.trim()))?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let pattern = words.get(1).copied().unwrap_or("%");
        match words.as_slice() {
            ["quit" | "exit" | "q"] => self.done = true,
            ["bail", switch] => self.bails = is_on(switch)?,
            ["headers" | "header", switch] => self.style.headers = Some(is_on(switch)?),
            ["mode", "insert", table @ ..] if table.len() < 2 => {
                self.style.set_mode(Mode::Insert);
                self.style.table = table.first().map_or("\"table\"".into(), |table| plain_or_quoted(table));
            }
            ["mode", name] => {
                let mode = Mode::named(name).with_context(|| format!("unsupported mode: {name}"))?;
                self.style.set_mode(mode);
                self.style.newline = if mode == Mode::Csv { "\r\n" } else { "\n" }.into();
                if mode == Mode::Column {
                    self.style.headers.get_or_insert(true);
                }
            }
            ["separator", separator] => self.style.separator = separator.to_string(),
            ["separator", separator, newline] => {
                (self.style.separator, self.style.newline) = (separator.to_string(), newline.to_string());
            }
            ["nullvalue", text] => self.style.null = text.to_string(),
            ["width", widths @ ..] => {
                self.style.widths = widths.iter().map(|width| width.parse()).collect::<Result<_, _>>()?;
            }
            ["timeout", milliseconds] => {
                self.database.busy_timeout(Duration::from_millis(milliseconds.parse::<u16>()?.into()))?;
            }
            ["print", text @ ..] => writeln!(self.out, "{}", text.join(" "))?,
            ["open", file] => self.database = open(file, OpenFlags::default())?,
            ["read", file] => self.run_file(file)?,
            ["output"] => self.redirect(None, false)?,
            [command @ ("output" | "once"), file] => self.redirect(Some(file), *command == "once")?,
            ["import", arguments @ ..] => {
                super::import::import(&mut self.database, &self.style, arguments)?;
                self.style.newline = self.style.newline.replace("\r\n", "\n"); // As the real shell does.
            }
            ["tables" | "table"] | ["tables" | "table", _] => {
                self.list("type IN ('table', 'view') AND name NOT LIKE 'sqlite_%' AND name LIKE ?1", pattern)?;
            }
            ["indexes" | "indices"] | ["indexes" | "indices", _] => {
                self.list("type = 'index' AND tbl_name LIKE ?1", pattern)?;
            }
            ["databases"] => {
                for [name, file] in self.texts("SELECT name, file FROM pragma_database_list WHERE ?1 = ?1", "")? {
                    let access = if self.database.is_readonly(name.as_str())? { "r/o" } else { "r/w" };
                    writeln!(self.out, "{name}: {} {access}", if file.is_empty() { "\"\"" } else { &file })?;
                }
            }
            ["schema"] | ["schema", _] if !pattern.starts_with('-') => self.schema(pattern)?,
            ["dump"] | ["dump", _] if !pattern.starts_with('-') => self.dump(pattern)?,
            ["help"] => writeln!(self.out, "{SUPPORTED}")?,
            _ => bail!("unknown command or invalid arguments: .{}\nThis stand-in has: {SUPPORTED}", line.trim()),
        }
        Ok(())
    }

    fn texts<const N: usize>(&self, sql: &str, parameter: &str) -> Result<Vec<[String; N]>> {
        let mut statement = self.database.prepare(sql)?;
        let rows =
            statement.query_map([parameter], |row| Ok(std::array::from_fn(|at| row.get(at).unwrap_or_default())));
        Ok(rows?.collect::<Result<_, _>>()?)
    }

    fn list(&mut self, condition: &str, pattern: &str) -> Result<()> {
        let names = self.texts(&format!("SELECT name FROM sqlite_schema WHERE {condition} ORDER BY 1"), pattern)?;
        let width = names.iter().map(|[name]| name.chars().count()).max().unwrap_or(0);
        let rows = names.len().div_ceil((SCREEN_COLUMNS / (width + 2)).max(1));
        for row in 0..rows {
            let cells: Vec<_> = names.iter().skip(row).step_by(rows).map(|[name]| format!("{name:width$}")).collect();
            writeln!(self.out, "{}", cells.join("  "))?;
        }
        Ok(())
    }

    fn definitions(&self, pattern: &str) -> Result<Vec<[String; 3]>> {
        self.texts("SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL AND tbl_name LIKE ?1", pattern)
    }

    fn columns(&self, table: &str) -> Result<Vec<String>> {
        Ok(self.texts("SELECT name FROM pragma_table_info(?1)", table)?.into_iter().map(|[name]| name).collect())
    }

    fn schema(&mut self, pattern: &str) -> Result<()> {
        for [kind, name, mut sql] in self.definitions(pattern)? {
            if let (true, Ok(columns)) = (kind == "view", self.columns(&name)) {
                let columns: Vec<_> = columns.iter().map(|column| plain_or_quoted(column)).collect();
                sql += &format!("\n/* {}({}) */", plain_or_quoted(&name), columns.join(","));
            }
            writeln!(self.out, "{}", as_statement(&sql))?;
        }
        Ok(())
    }

    fn dump(&mut self, pattern: &str) -> Result<()> {
        let mut definitions = self.definitions(pattern)?;
        if definitions.iter().any(|[_, _, sql]| sql.starts_with("CREATE VIRTUAL")) {
            bail!("this stand-in cannot dump virtual tables; copy the database with VACUUM INTO 'file'");
        }
        definitions.retain(|[_, name, _]| !name.starts_with("sqlite_stat"));
        definitions.sort_by_key(|[kind, name, _]| (kind != "table", name == "sqlite_sequence"));
        writeln!(self.out, "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;")?;
        for [kind, name, sql] in definitions {
            let is_sequence = name == "sqlite_sequence";
            writeln!(self.out, "{}", as_statement(if is_sequence { "DELETE FROM sqlite_sequence" } else { &sql }))?;
            if kind == "table" {
                let columns: Vec<_> = self.columns(&name)?.iter().map(|column| quote_name(column)).collect();
                let table = plain_or_quoted(&name);
                let mut statement = self.database.prepare(&format!("SELECT {} FROM {table}", columns.join(",")))?;
                let mut rows = statement.raw_query();
                while let Some(row) = rows.next()? {
                    let values: Result<Vec<_>, _> = (0..columns.len()).map(|at| row.get_ref(at).map(literal)).collect();
                    writeln!(self.out, "INSERT INTO {table} VALUES({});", values?.join(","))?;
                }
            }
        }
        Ok(writeln!(self.out, "COMMIT;")?)
    }
}

fn as_statement(sql: &str) -> String {
    match sql.strip_prefix("CREATE TABLE ").filter(|rest| rest.starts_with(['"', '\''])) {
        Some(rest) => format!("CREATE TABLE IF NOT EXISTS {rest};"),
        None => format!("{sql};"),
    }
}

fn plain_or_quoted(name: &str) -> String {
    let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    // SAFETY: the function reads no more than the given number of bytes, which the name has.
    let is_keyword = || unsafe { rusqlite::ffi::sqlite3_keyword_check(name.as_ptr().cast(), name.len() as i32) != 0 };
    if is_word && !is_keyword() { name.into() } else { quote_name(name) }
}

fn is_on(switch: &str) -> Result<bool> {
    match switch.to_ascii_lowercase().as_str() {
        "on" | "yes" | "1" => Ok(true),
        "off" | "no" | "0" => Ok(false),
        _ => bail!("{switch} is neither on nor off"),
    }
}

/// Backslashes escape, except between single quotes.
fn words(line: &str) -> IResult<&str, Vec<String>> {
    let unescape = |letter| match letter {
        't' => '\t',
        'n' => '\n',
        'r' => '\r',
        other => other,
    };
    let escaped = many0(alt((preceded(char('\\'), anychar).map(unescape), none_of("\""))));
    let word = alt((
        delimited(char('\''), take_till(|letter| letter == '\''), char('\'')).map(str::to_owned),
        delimited(char('"'), escaped, char('"')).map(String::from_iter),
        is_not(" \t\r\n").map(|bare: &str| bare.replace("\\t", "\t").replace("\\n", "\n")),
    ));
    all_consuming(many0(terminated(word, multispace0))).parse(line)
}
