//! Compiles a jq program with the builtins that [`Json`] needs.

use std::cell::RefCell;

use jaq_all::jaq_core::data::HasLut;
use jaq_all::jaq_core::native::{Filter as Native, bome, run, unary, v};
use jaq_all::jaq_core::{self, DataT, Error, Lut, RunPtr, ValR, ValT as _};
use jaq_all::jaq_std::input::{HasInputs, Inputs};
use jaq_all::jaq_std::{self, ValT as _};
use jaq_all::json::{Val, read};
use jaq_all::load::FileReportsDisp;

use super::value::Json;

pub type Filter = jaq_core::Filter<Jq>;

pub struct Jq;

/// What builtins can reach while a filter runs.
pub struct Surroundings<'a> {
    pub lut: &'a Lut<Jq>,
    pub inputs: Inputs<'a, Json>,
    pub filename: &'a RefCell<Json>,
}

impl DataT for Jq {
    type V<'a> = Json;
    type Data<'a> = &'a Surroundings<'a>;
}

impl<'a> HasLut<'a, Jq> for &'a Surroundings<'a> {
    fn lut(&self) -> &'a Lut<Jq> {
        self.lut
    }
}

impl<'a> HasInputs<'a, Json> for &'a Surroundings<'a> {
    fn inputs(&self) -> Inputs<'a, Json> {
        self.inputs
    }
}

pub fn compile(program: &str, variables: &[String]) -> Result<Filter, String> {
    let ours = jaq_core::load::parse(include_str!("builtins.jq"), |parser| parser.defs());
    let definitions = jaq_all::defs().chain(ours.ok_or("the builtins do not parse")?);
    let natives = natives().into_iter().chain(jaq_std::input::funs::<Jq>()).map(run::<Jq>);
    let theirs = jaq_core::funs::<Jq>().chain(jaq_std::funs::<Jq>()).filter(|native| native.0 != "stderr_empty");
    jaq_all::compile_with(program, definitions, natives.chain(theirs), variables)
        .map_err(|files| files.iter().map(|file| FileReportsDisp::new(file).to_string()).collect())
}

fn natives() -> [Native<RunPtr<Jq>>; 10] {
    [
        ("_nan", v(0), |_| bome(Ok(f64::NAN.into()))),
        ("_infinite", v(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("tojson", v(0), |cv| bome(Ok(cv.1.to_string().into()))),
        ("fromjson", v(0), |cv| bome(from_json(&cv.1))),
        ("length", v(0), |cv| bome(length(&cv.1))),
        ("has", v(1), |cv| unary(cv, has)),
        ("indices", v(1), |cv| unary(cv, indices)),
        ("contains", v(1), |cv| {
            unary(cv, |whole, part| match whole.kind() == part.kind() {
                true => Ok(contains(&whole.0, &part.0).into()),
                false => Err(whole.error(&format!("cannot be checked for containing {}", part.kind()))),
            })
        }),
        ("input_filename", v(0), |cv| bome(Ok(cv.0.data().filename.borrow().clone()))),
        ("stderr_empty", v(0), |cv| {
            eprint!("{}", text(&cv.1));
            Box::new(std::iter::empty())
        }),
    ]
}

/// A string's own text, and anything else as JSON.
pub fn text(value: &Json) -> String {
    value.as_bytes().map_or_else(|| value.to_string(), |bytes| String::from_utf8_lossy(bytes).into_owned())
}

fn from_json(value: &Json) -> ValR<Json> {
    let parsed = read::parse_single(value.try_as_utf8_bytes()?);
    parsed.map(Json).map_err(|error| Error::str(format_args!("{error} (while parsing {value})")))
}

fn length(value: &Json) -> ValR<Json> {
    match &value.0 {
        Val::Null => Ok(0usize.into()),
        Val::Bool(_) => Err(value.error("has no length")),
        Val::Num(_) if value.as_f64() < Some(0.0) => -value.clone(),
        Val::Num(_) => Ok(value.clone()),
        Val::BStr(_) | Val::TStr(_) => Ok(text(value).chars().count().into()),
        Val::Arr(items) => Ok(items.len().into()),
        Val::Obj(fields) => Ok(fields.len().into()),
    }
}

fn has(value: Json, key: Json) -> ValR<Json> {
    match (&value.0, key.as_f64()) {
        (Val::Null, _) => Ok(false.into()),
        (Val::Obj(fields), _) if key.is_utf8_str() => Ok(fields.contains_key(&key.0).into()),
        (Val::Arr(items), Some(at)) => Ok((0.0..items.len() as f64).contains(&at).into()),
        _ => Err(Error::str(format_args!("Cannot check whether {} has a {} key", value.kind(), key.kind()))),
    }
}

fn indices(value: Json, part: Json) -> ValR<Json> {
    let characters = |value: &Json| text(value).chars().map(|character| Json::from(character as usize)).collect();
    match (&value.0, &part.0) {
        (Val::TStr(_), Val::TStr(_)) => Json::index(characters(&value), &characters(&part)),
        (Val::Arr(_), Val::Arr(_)) => value.index(&part),
        _ => value.index(&Json::from_iter([part])),
    }
}

fn contains(whole: &Val, part: &Val) -> bool {
    match (whole, part) {
        (Val::TStr(whole), Val::TStr(part)) => memchr::memmem::find(whole, part).is_some(),
        (Val::Arr(items), Val::Arr(parts)) => parts.iter().all(|part| items.iter().any(|item| contains(item, part))),
        (Val::Obj(fields), Val::Obj(parts)) => {
            parts.iter().all(|(key, part)| fields.get(key).is_some_and(|field| contains(field, part)))
        }
        _ => whole == part,
    }
}
