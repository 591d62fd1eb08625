//! The resources. Many clients ignore them, so each only repeats what a tool can give.

mod builtin;

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::lenient::excerpt;
use crate::tenant::Tenant;
use crate::tools::{Call, replace_nul};

/// Every resource of a tenant. This does no I/O.
pub fn all(tenant: &Tenant) -> Vec<Resource> {
    builtin::resources(tenant).into_iter().chain(crate::databases::resources::all(tenant)).collect()
}

type Reader = Box<dyn Fn(Arc<Tenant>, String, Call) -> BoxFuture<'static, Result<Contents>> + Send + Sync>;

pub struct Resource {
    /// A template ends with one `{variable}`, which may hold slashes.
    pub uri: String,
    pub name: String,
    pub description: String,
    /// `None` where it depends on what is read.
    pub mime_type: Option<&'static str>,
    reader: Reader,
}

pub enum Contents {
    Text { mime_type: &'static str, text: String },
    Binary { mime_type: &'static str, bytes: Vec<u8> },
}

/// The error for a URI that names nothing. A reader can return it too.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

impl Resource {
    /// The reader gets the percent-decoded value of the template's variable, or an empty string.
    pub fn new<F>(
        uri: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
        mime_type: Option<&'static str>,
        reader: impl Fn(Arc<Tenant>, String, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Contents>> + Send + 'static,
    {
        let reader: Reader = Box::new(move |tenant, variable, call| reader(tenant, variable, call).boxed());
        Self {
            uri: with_valid_scheme(&uri.into()),
            name: name.into(),
            description: description.into(),
            mime_type,
            reader,
        }
    }

    pub fn is_template(&self) -> bool {
        self.uri.ends_with('}')
    }

    fn variable_in<'a>(&self, uri: &'a str) -> Option<&'a str> {
        match self.uri.rsplit_once('{').filter(|_| self.is_template()) {
            Some((prefix, _)) => uri.strip_prefix(prefix),
            // Some clients normalise `a://b` to `a://b/`.
            None => (uri.strip_suffix('/').unwrap_or(uri) == self.uri).then_some(""),
        }
    }
}

pub async fn read(tenant: &Arc<Tenant>, uri: &str, call: Call) -> Result<Contents> {
    let (resources, wanted) = (all(tenant), with_valid_scheme(uri));
    let found = resources.iter().find_map(|resource| Some((resource, resource.variable_in(&wanted)?)));
    let (resource, variable) = found.ok_or_else(|| {
        let known: Vec<&str> = resources.iter().map(|resource| resource.uri.as_str()).collect();
        NotFound(format!("there is no resource {}; there are {}", excerpt(uri), known.join(", ")))
    })?;
    let variable = percent_encoding::percent_decode_str(variable).decode_utf8()?.into_owned();
    let mut contents = (resource.reader)(tenant.clone(), variable, call).await?;
    if let Contents::Text { text, .. } = &mut contents {
        replace_nul(text);
    }
    Ok(contents)
}

/// A scheme cannot hold `_`, and its case does not count.
fn with_valid_scheme(uri: &str) -> String {
    match uri.split_once("://") {
        Some((scheme, rest)) => format!("{}://{rest}", scheme.replace('_', "-").to_ascii_lowercase()),
        None => uri.to_owned(),
    }
}
