//! Input schemas that every client accepts: one type per property, and no references, unions, nulls or formats.

use serde_json::{Map, Value, json};

#[derive(Clone, Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    pub description: String,
    pub required: bool,
}

#[derive(Clone, Debug)]
pub enum Kind {
    String,
    Integer,
    Boolean,
    /// One of these strings.
    Choice(&'static [&'static str]),
    List(Box<Kind>),
    Object(Vec<Param>),
}

impl Kind {
    pub fn list_of(item: Self) -> Self {
        Self::List(Box::new(item))
    }

    fn schema(&self) -> Map<String, Value> {
        let (name, detail) = match self {
            Self::String => ("string", None),
            Self::Integer => ("integer", None),
            Self::Boolean => ("boolean", None),
            Self::Choice(values) => ("string", Some(("enum", json!(values)))),
            Self::List(item) => ("array", Some(("items", item.schema().into()))),
            Self::Object(params) => return object_schema(params),
        };
        std::iter::once(("type", name.into())).chain(detail).map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

impl Param {
    pub fn required(name: &'static str, kind: Kind, description: impl Into<String>) -> Self {
        Self { name, kind, description: description.into(), required: true }
    }

    pub fn optional(name: &'static str, kind: Kind, description: impl Into<String>) -> Self {
        Self { required: false, ..Self::required(name, kind, description) }
    }
}

pub(super) fn object_schema(params: &[Param]) -> Map<String, Value> {
    let property = |param: &Param| {
        let mut schema = param.kind.schema();
        if !param.description.is_empty() {
            schema.insert("description".into(), param.description.as_str().into());
        }
        (param.name, schema)
    };
    let mut schema = Map::new();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), params.iter().map(property).collect());
    let required: Vec<&str> = params.iter().filter(|param| param.required).map(|param| param.name).collect();
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}
