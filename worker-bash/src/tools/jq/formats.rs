//! Reads and writes values in the formats that `jq` and `yq` take.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use jaq_all::fmts::{self, read};
use jaq_all::jaq_std::ValT as _;
use jaq_all::json::Val;
use jaq_all::json::write::{self, Pp};

use super::options::{Common, Format};
use super::value::printable;
use crate::tools::without_byte_order_mark;

pub type Values = Box<dyn Iterator<Item = io::Result<Val>>>;

pub fn open(path: &str) -> io::Result<Box<dyn BufRead>> {
    let mut reader: Box<dyn BufRead> =
        if path == "-" { Box::new(io::stdin().lock()) } else { Box::new(BufReader::new(File::open(path)?)) };
    let start = reader.fill_buf()?;
    let mark = start.len() - without_byte_order_mark(start).len();
    reader.consume(mark);
    Ok(reader)
}

/// Without a format, each line is a string.
pub fn values(reader: Box<dyn BufRead>, format: Option<Format>) -> Values {
    let whole = match format {
        None => return Box::new(reader.split(b'\n').map(|line| line.map(Val::utf8_str))),
        Some(Format::Json) => return Box::new(read::json::read_many(reader)),
        Some(Format::Yaml) => fmts::Format::Yaml,
        Some(Format::Toml) => fmts::Format::Toml,
    };
    let documents = match io::read_to_string(reader) {
        Ok(text) => read::read(whole, io::empty(), &text, false).map(|value| value.map(merge_keys)).collect(),
        Err(error) => vec![Err(error)],
    };
    Box::new(documents.into_iter())
}

/// Expands YAML's `<<: *anchor`.
fn merge_keys(value: Val) -> Val {
    match value {
        Val::Arr(items) => items.iter().cloned().map(merge_keys).collect(),
        Val::Obj(fields) => {
            let mut merged = jaq_all::json::Map::default();
            for (key, value) in fields.iter() {
                let value = merge_keys(value.clone());
                let sources = match &value {
                    Val::Arr(items) => items.as_slice(),
                    other => std::slice::from_ref(other),
                };
                if key.as_bytes() != Some(b"<<") || !sources.iter().all(|source| matches!(source, Val::Obj(_))) {
                    merged.insert(if key.is_utf8_str() { key.clone() } else { key.to_string().into() }, value);
                    continue;
                }
                for source in sources {
                    let Val::Obj(inherited) = source else { continue };
                    for (key, value) in inherited.iter() {
                        merged.entry(key.clone()).or_insert_with(|| value.clone());
                    }
                }
            }
            Val::obj(merged)
        }
        other => other,
    }
}

pub struct Printer<'a> {
    options: &'a Common,
    format: Format,
    layout: Pp,
    wrote_document: bool,
}

impl<'a> Printer<'a> {
    pub fn new(options: &'a Common, format: Format) -> Self {
        let indent = if options.tab { "\t".into() } else { " ".repeat(options.indent.into()) };
        let indent = Some(indent).filter(|indent| !options.compact_output && !indent.is_empty());
        let layout = Pp { sep_space: indent.is_some(), indent, sort_keys: options.sort_keys, ..Pp::default() };
        Self { options, format, layout, wrote_document: false }
    }

    pub fn print(&mut self, value: &Val, out: &mut dyn Write) -> io::Result<()> {
        let Common { raw_output, raw_output0, join_output, ascii_output, .. } = *self.options;
        let is_raw = (raw_output || raw_output0 || join_output || self.format != Format::Json) && !ascii_output;
        match (value, self.format) {
            (Val::TStr(text), _) if is_raw => out.write_all(text)?,
            (Val::Arr(_) | Val::Obj(_), Format::Yaml) if self.layout.indent.is_some() => return self.yaml(value, out),
            (Val::Obj(_), Format::Toml) => {
                let writer = fmts::write::Writer { format: fmts::Format::Toml, ..Default::default() };
                return fmts::write::write(out, &writer, value);
            }
            _ if ascii_output => out.write_all(escape_to_ascii(&self.json(&printable(value))?).as_bytes())?,
            _ => write::write(out, &self.layout, 0, &printable(value))?,
        }
        match (raw_output0, join_output) {
            (true, _) => out.write_all(b"\0"),
            (_, true) => Ok(()),
            _ => out.write_all(b"\n"),
        }
    }

    fn json(&self, value: &Val) -> io::Result<String> {
        let mut bytes = Vec::new();
        write::write(&mut bytes, &self.layout, 0, value)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn yaml(&mut self, value: &Val, out: &mut dyn Write) -> io::Result<()> {
        if std::mem::replace(&mut self.wrote_document, true) {
            out.write_all(b"---\n")?;
        }
        // Numbers are left as they were read: in a configuration, `1.0` is not `1`.
        let tree: serde_json::Value = serde_json::from_str(&self.json(value)?)?;
        let text = serde_saphyr::to_string(&tree).map_err(io::Error::other)?;
        writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(&text))
    }
}

fn escape_to_ascii(json: &str) -> String {
    let escape = |unit: u16| if unit < 0x80 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    json.encode_utf16().map(escape).collect()
}
