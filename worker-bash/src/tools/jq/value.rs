//! jaq's value, with jq's behaviour wherever the two would silently differ: one kind of number, assignment that
//! creates missing parents, deletion that keeps the order, and no object keys but strings.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use jaq_all::jaq_core::path::Opt;
use jaq_all::jaq_core::val::Range;
use jaq_all::jaq_core::{self, Error, Exn, ValR, ValX};
use jaq_all::jaq_std::{self, ValT as _};
use jaq_all::json::{Num, Rc, Val};

const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
const LONGEST_PADDED_ARRAY: isize = 1 << 29;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Json(pub Val);

impl Json {
    pub fn kind(&self) -> &'static str {
        match self.0 {
            Val::Null => "null",
            Val::Bool(_) => "boolean",
            Val::Num(_) => "number",
            Val::BStr(_) | Val::TStr(_) => "string",
            Val::Arr(_) => "array",
            Val::Obj(_) => "object",
        }
    }

    pub fn error(&self, complaint: &str) -> Error<Self> {
        Error::str(format_args!("{} ({self}) {complaint}", self.kind()))
    }

    fn cannot_index(&self, index: &Self) -> Error<Self> {
        let shown = if index.is_utf8_str() { index.to_string() } else { index.kind().to_owned() };
        Error::str(format_args!("Cannot index {} with {shown}", self.kind()))
    }

    fn whole(&self, round: fn(f64) -> f64) -> Val {
        self.0.as_f64().map_or_else(|| self.0.clone(), |number| Val::from(round(number) as isize))
    }
}

/// A copy whose numbers are spelled as jq spells them. Integers stay exact, however long.
pub fn printable(value: &Val) -> Val {
    match value {
        Val::Num(Num::Float(_) | Num::Dec(_)) => match value.as_f64() {
            Some(number) if !number.is_nan() => Val::Num(Num::Dec(spell(number.clamp(f64::MIN, f64::MAX)).into())),
            _ => Val::Null,
        },
        Val::Arr(items) => items.iter().map(printable).collect(),
        Val::Obj(fields) => Val::obj(fields.iter().map(|(key, value)| (string(key), printable(value))).collect()),
        other => other.clone(),
    }
}

fn string(value: &Val) -> Val {
    if value.is_utf8_str() { value.clone() } else { printable(value).to_string().into() }
}

fn spell(number: f64) -> String {
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    if exponent < -4 || exponent >= digits + 15 { format!("{mantissa}e{exponent:+03}") } else { number.to_string() }
}

fn lift(result: ValR<Val>) -> ValR<Json> {
    match result {
        Ok(Val::Num(Num::Float(number))) => Ok(number.into()),
        Ok(value) => Ok(Json(value)),
        Err(error) => Err(Error::new(Json(error.into_val()))),
    }
}

impl jaq_core::ValT for Json {
    fn from_num(text: &str) -> ValR<Self> {
        lift(Val::from_num(text))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(pairs: I) -> ValR<Self> {
        let checked = pairs.into_iter().map(|(key, value)| match key.is_utf8_str() {
            true => Ok((key.0, value.0)),
            false => Err(key.error("cannot be an object key, which must be a string")),
        });
        Ok(Self(Val::obj(checked.collect::<Result<_, _>>()?)))
    }

    fn key_values(self) -> Box<dyn Iterator<Item = ValR<(Self, Self), Self>>> {
        match self.0 {
            Val::Arr(_) | Val::Obj(_) => Box::new(self.0.key_values().flatten().map(|(k, v)| Ok((Self(k), Self(v))))),
            _ => Box::new(std::iter::once(Err(self.error("has no keys")))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = ValR<Self>>> {
        match self.0 {
            Val::Arr(_) | Val::Obj(_) => Box::new(self.0.values().flatten().map(|value| Ok(Self(value)))),
            _ => Box::new(std::iter::once(Err(Error::str(format_args!("Cannot iterate over {}", self.kind()))))),
        }
    }

    fn index(self, index: &Self) -> ValR<Self> {
        match (&self.0, &index.0) {
            (Val::Arr(_), Val::Num(_)) => lift(self.0.index(&index.whole(f64::floor))),
            (Val::Null, _) | (Val::Obj(_), Val::TStr(_)) | (Val::Arr(_), Val::Arr(_)) => lift(self.0.index(&index.0)),
            (Val::Arr(_) | Val::TStr(_), Val::Obj(_)) => lift(self.0.index(&index.0)),
            _ => Err(self.cannot_index(index)),
        }
    }

    fn range(self, range: Range<&Self>) -> ValR<Self> {
        let (start, end) = (range.start.map(|at| at.whole(f64::floor)), range.end.map(|at| at.whole(f64::ceil)));
        if self.0 == Val::Null { Ok(self) } else { lift(self.0.range(start.as_ref()..end.as_ref())) }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(self, opt: Opt, f: impl Fn(Self) -> I) -> ValX<'a, Self> {
        match self.0 {
            Val::Arr(items) => Rc::unwrap_or_clone(items).into_iter().filter_map(|item| f(Self(item)).next()).collect(),
            Val::Obj(fields) => {
                let update = |(key, value)| f(Self(value)).next().map(|new| new.map(|new| (key, new.0)));
                Ok(Self(Val::obj(
                    Rc::unwrap_or_clone(fields).into_iter().filter_map(update).collect::<Result<_, _>>()?,
                )))
            }
            _ => opt.fail(self, |value| Error::str(format_args!("Cannot iterate over {}", value.kind())).into()),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        mut self,
        index: &Self,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let update = |old: Val| f(Self(old)).next().transpose();
        match (&mut self.0, &index.0) {
            (Val::Null, Val::TStr(_)) => return Self(Val::obj(Default::default())).map_index(index, opt, f),
            (Val::Null, Val::Num(_)) => return Self(Val::Arr(Rc::default())).map_index(index, opt, f),
            (Val::Null | Val::Arr(_), Val::Obj(slice)) => {
                let bound = |name: &'static str| slice.get(&Val::utf8_str(name)).cloned().map(Self);
                return self.map_range(bound("start").as_ref()..bound("end").as_ref(), opt, f);
            }
            (Val::Obj(fields), key @ Val::TStr(_)) => {
                let fields = Rc::make_mut(fields);
                match update(fields.get_mut(key).map(std::mem::take).unwrap_or_default())? {
                    Some(new) => fields.insert(key.clone(), new.0),
                    None => fields.shift_remove(key),
                };
            }
            (Val::Arr(items), Val::Num(_)) => {
                let items = Rc::make_mut(items);
                let at = index.whole(f64::floor).as_isize().unwrap_or(0);
                let at = if at < 0 { at + items.len() as isize } else { at };
                if !(0..LONGEST_PADDED_ARRAY).contains(&at) {
                    return Err(Error::str("Array index out of bounds").into());
                }
                let at = at as usize;
                match update(items.get_mut(at).map(std::mem::take).unwrap_or_default())? {
                    Some(new) => {
                        items.resize(items.len().max(at + 1), Val::Null);
                        items[at] = new.0;
                    }
                    None if at < items.len() => drop(items.remove(at)),
                    None => {}
                }
            }
            _ => return opt.fail(self, |value| value.cannot_index(index).into()),
        }
        Ok(self)
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: Range<&Self>,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let mut items = match self.0 {
            Val::Null => Vec::new(),
            Val::Arr(items) => Rc::unwrap_or_clone(items),
            _ => return opt.fail(self, |value| value.error("has no slice to update").into()),
        };
        let length = items.len() as isize;
        let position = |bound: Option<&Self>, round: fn(f64) -> f64| {
            let at = bound?.whole(round).as_isize()?;
            Some(if at < 0 { at + length } else { at }.clamp(0, length) as usize)
        };
        let start = position(range.start, f64::floor).unwrap_or(0);
        let end = position(range.end, f64::ceil).unwrap_or(items.len()).max(start);
        let new: Vec<Self> = match f(Self(items[start..end].iter().cloned().collect())).next().transpose()? {
            Some(new) => new.into_seq().map_err(|new| Exn::from(new.error("cannot replace a slice")))?,
            None => Vec::new(),
        };
        items.splice(start..end, new.into_iter().map(|item| item.0));
        Ok(Self(Val::Arr(items.into())))
    }

    fn as_bool(&self) -> bool {
        self.0.as_bool()
    }

    fn into_string(self) -> Self {
        Self(string(&self.0))
    }
}

impl jaq_std::ValT for Json {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        Ok(self.0.into_seq::<Vec<_>>().map_err(Self)?.into_iter().map(Self).collect())
    }

    fn is_int(&self) -> bool {
        self.0.is_int()
    }

    fn as_isize(&self) -> Option<isize> {
        self.0.as_isize().or_else(|| Self::from(self.0.as_f64()?).0.as_isize())
    }

    fn as_f64(&self) -> Option<f64> {
        self.0.as_f64()
    }

    fn is_utf8_str(&self) -> bool {
        self.0.is_utf8_str()
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        self.0.as_bytes()
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        Self(self.0.as_sub_str(part))
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self(Val::from_utf8_bytes(bytes))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(&self.0).fmt(f)
    }
}

impl From<f64> for Json {
    fn from(number: f64) -> Self {
        let is_whole = number.fract() == 0.0 && number.abs() <= LARGEST_EXACT;
        Self(if is_whole { (number as isize).into() } else { number.into() })
    }
}

impl From<Range<Json>> for Json {
    fn from(range: Range<Json>) -> Self {
        Self((range.start.map(|at| at.0)..range.end.map(|at| at.0)).into())
    }
}

impl FromIterator<Json> for Json {
    fn from_iter<I: IntoIterator<Item = Json>>(items: I) -> Self {
        Self(items.into_iter().map(|item| item.0).collect())
    }
}

macro_rules! from_plain {
    ($($plain:ty),*) => {$(
        impl From<$plain> for Json {
            fn from(plain: $plain) -> Self {
                Self(plain.into())
            }
        }
    )*};
}
from_plain!(bool, isize, usize, String);

macro_rules! as_in_jaq {
    ($($operator:ident::$method:ident),*) => {$(
        impl $operator for Json {
            type Output = ValR<Self>;
            fn $method(self, other: Self) -> ValR<Self> {
                lift(self.0.$method(other.0))
            }
        }
    )*};
}
as_in_jaq!(Add::add, Sub::sub, Mul::mul);

impl Div for Json {
    type Output = ValR<Self>;
    fn div(self, divisor: Self) -> ValR<Self> {
        if divisor.as_f64() == Some(0.0) {
            return Err(self.error("and number (0) cannot be divided because the divisor is zero"));
        }
        lift(self.0 / divisor.0)
    }
}

impl Rem for Json {
    type Output = ValR<Self>;
    fn rem(self, divisor: Self) -> ValR<Self> {
        let truncated = |number: Self| if number.is_int() { number.0 } else { number.whole(f64::trunc) };
        lift(truncated(self) % truncated(divisor))
    }
}

impl Neg for Json {
    type Output = ValR<Self>;
    fn neg(self) -> ValR<Self> {
        lift(-self.0)
    }
}
