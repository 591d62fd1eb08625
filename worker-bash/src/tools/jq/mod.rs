//! `jq` and `yq`, on the jaq libraries.

mod filter;
mod formats;
mod options;
mod value;

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use clap::{Parser, ValueEnum};
use jaq_all::jaq_core::{Ctx, ValT as _, Vars};
use jaq_all::jaq_std::input::RcIter;
use jaq_all::json::{Val, read};

use self::filter::{Filter, Surroundings};
use self::formats::{Printer, Values};
use self::options::{Common, Format};
use self::value::Json;

const FALSE_OUTPUT: u8 = 1;
const BAD_INPUT: u8 = 2;
const BAD_PROGRAM: u8 = 3;
const NO_OUTPUT: u8 = 4;
const FILTER_FAILED: u8 = 5;

pub fn jq() -> u8 {
    let options = options::Jq::parse().common;
    match Program::new("jq", &options, &options.operands) {
        Ok(program) => program.run(program.files, Format::Json, Format::Json, &mut io::stdout().lock()),
        Err(status) => status,
    }
}

pub fn yq() -> u8 {
    let options = options::Yq::parse();
    let mut operands = options.common.operands.clone();
    if operands.first().is_some_and(|word| word == "e" || word == "eval") {
        operands.remove(0);
    }
    if operands.first().is_some_and(|first| Path::new(first).is_file()) && options.common.from_file.is_none() {
        operands.insert(0, ".".into());
    }
    let program = match Program::new("yq", &options.common, &operands) {
        Ok(program) => program,
        Err(status) => return status,
    };
    let by_extension = |file: &String| Format::from_str(Path::new(file).extension()?.to_str()?, true).ok();
    let input = options.input_format.or_else(|| by_extension(program.files.first()?)).unwrap_or(Format::Yaml);
    if !options.in_place {
        return program.run(program.files, input, options.output_format, &mut io::stdout().lock());
    }
    if program.files.is_empty() {
        return complain("yq", "--in-place needs a file", BAD_INPUT);
    }
    for file in program.files {
        let mut rewritten = Vec::new();
        let output = if options.output_format == Format::Yaml { input } else { options.output_format };
        let status = program.run(std::slice::from_ref(file), input, output, &mut rewritten);
        if status != 0 {
            return status;
        }
        if let Err(error) = std::fs::write(file, rewritten) {
            return complain("yq", format_args!("cannot write {file}: {error}"), BAD_INPUT);
        }
    }
    0
}

fn complain(command: &str, message: impl std::fmt::Display, status: u8) -> u8 {
    eprintln!("{command}: error: {message}");
    status
}

struct Program<'a> {
    command: &'static str,
    options: &'a Common,
    filter: Filter,
    variables: Vec<Json>,
    files: &'a [String],
}

impl<'a> Program<'a> {
    fn new(command: &'static str, options: &'a Common, operands: &'a [String]) -> Result<Self, u8> {
        let bad_input = |error: String| complain(command, error, BAD_INPUT);
        let (text, rest) = match (&options.from_file, operands.split_first()) {
            (Some(file), _) => (read_text(&file.to_string_lossy()).map_err(bad_input)?, operands),
            (None, Some((first, rest))) if !first.trim().is_empty() => (first.clone(), rest),
            (None, split) => (".".into(), split.map_or(operands, |(_, rest)| rest)),
        };
        let (positional, files) = if options.args || options.jsonargs { (rest, &[][..]) } else { (&[][..], rest) };
        let (names, variables): (Vec<_>, _) = variables(options, positional).map_err(bad_input)?.into_iter().unzip();
        let filter = filter::compile(&text, &names).map_err(|report| complain(command, report, BAD_PROGRAM))?;
        Ok(Self { command, options, filter, variables, files })
    }

    fn run(&self, files: &[String], input: Format, output: Format, out: &mut dyn Write) -> u8 {
        let (filename, is_incomplete) = (RefCell::default(), Cell::new(false));
        let stdin = ["-".to_owned()];
        let format = Some(input).filter(|_| !self.options.raw_input);
        let mut values = if files.is_empty() { &stdin } else { files }.iter().flat_map(|file| -> Values {
            filename.replace(if file == "-" { "<stdin>".to_owned() } else { file.clone() }.into());
            match formats::open(file) {
                Ok(reader) if self.options.raw_input && self.options.slurp => {
                    Box::new(std::iter::once(io::read_to_string(reader).map(Val::from)))
                }
                Ok(reader) => formats::values(reader, format),
                Err(error) => {
                    complain(self.command, format_args!("Could not open {file}: {error}"), BAD_INPUT);
                    is_incomplete.set(true);
                    Box::new(std::iter::empty())
                }
            }
        });
        let mut is_first = true;
        let inputs = RcIter::new(std::iter::from_fn(|| {
            let next = match self.options.slurp {
                true => std::mem::take(&mut is_first).then(|| self.slurp(&mut values)),
                false => values.next(),
            };
            next.map(|value| value.map(Json).map_err(|error| format!("cannot parse the input: {error}")))
        }));
        let surroundings = Surroundings { lut: &self.filter.lut, inputs: &inputs, filename: &filename };
        let mut out = BufWriter::new(out);
        let status = self.filter_all(&surroundings, output, &mut out).and_then(|status| out.flush().map(|()| status));
        let status = status.unwrap_or_else(|error| complain(self.command, error, BAD_INPUT));
        if is_incomplete.get() { BAD_INPUT } else { status }
    }

    fn slurp(&self, values: impl Iterator<Item = io::Result<Val>>) -> io::Result<Val> {
        let all = values.collect::<io::Result<Vec<_>>>()?.into_iter();
        Ok(match self.options.raw_input {
            true => all.map(|part| filter::text(&Json(part))).collect::<String>().into(),
            false => all.collect(),
        })
    }

    fn filter_all<'r>(&'r self, around: &'r Surroundings<'r>, format: Format, out: &mut dyn Write) -> io::Result<u8> {
        let context = Ctx::<filter::Jq>::new(around, Vars::new(self.variables.clone()));
        let mut printer = Printer::new(self.options, format);
        let (mut last, mut has_failed) = (None, false);
        let inputs: Box<dyn Iterator<Item = _>> =
            if self.options.null_input { Box::new([Ok(Json::default())].into_iter()) } else { Box::new(around.inputs) };
        for input in inputs {
            for result in self.filter.id.run((context.clone(), input.map_err(io::Error::other)?)) {
                match result.map_err(|exception| exception.get_err()) {
                    Ok(value) => {
                        printer.print(&value.0, out)?;
                        last = Some(value.as_bool());
                    }
                    Err(Ok(error)) => {
                        out.flush()?;
                        complain(self.command, filter::text(&error.into_val()), FILTER_FAILED);
                        has_failed = true;
                        break;
                    }
                    Err(Err(halt)) => return Ok(halt.get_halt().map_or(FILTER_FAILED, |status| status as u8)),
                }
            }
            if self.options.unbuffered {
                out.flush()?;
            }
        }
        Ok(match last {
            _ if has_failed => FILTER_FAILED,
            None if self.options.exit_status => NO_OUTPUT,
            Some(false) if self.options.exit_status => FALSE_OUTPUT,
            _ => 0,
        })
    }
}

fn read_text(file: &str) -> Result<String, String> {
    formats::open(file).and_then(io::read_to_string).map_err(|error| format!("Could not open {file}: {error}"))
}

fn variables(options: &Common, positional: &[String]) -> Result<Vec<(String, Json)>, String> {
    type Convert = fn(&str) -> Result<Val, String>;
    let text: Convert = |text| Ok(text.to_owned().into());
    let json: Convert = |text| read::parse_single(text.as_bytes()).map_err(|error| format!("invalid JSON: {error}"));
    let raw_file: Convert = |file| Ok(read_text(file)?.into());
    let json_file: Convert = |file| {
        let values: Result<Val, _> = read::parse_many(read_text(file)?.as_bytes()).collect();
        values.map_err(|error| format!("invalid JSON in {file}: {error}"))
    };
    let mut named = Vec::new();
    let sources =
        [(&options.arg, text), (&options.argjson, json), (&options.rawfile, raw_file), (&options.slurpfile, json_file)];
    for (pairs, convert) in sources {
        for [name, value] in pairs.as_chunks().0 {
            named.push((name.clone(), convert(value)?));
        }
    }
    let object = |fields: Vec<(String, Val)>| Val::obj(fields.into_iter().map(|(k, v)| (k.into(), v)).collect());
    let convert = if options.jsonargs { json } else { text };
    let positional = positional.iter().map(|operand| convert(operand)).collect::<Result<_, _>>()?;
    let arguments = object(vec![("positional".into(), positional), ("named".into(), object(named.clone()))]);
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let environment = object(std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value).into())).collect());
    let builtin = [("ARGS".into(), arguments), ("ENV".into(), environment)];
    Ok(builtin.into_iter().chain(named).map(|(name, value)| (name, Json(value))).collect())
}
