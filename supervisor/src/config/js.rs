//! The `js` section.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::Context;

#[derive(Clone, Debug)]
pub struct Js {
    /// `None` is `auto`: Bun where the host has it.
    pub engine: Option<&'static str>,
    /// The replaced server's folder of snippets, if it is to be used.
    pub snippets: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JsSection {
    engine: Option<Engine>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Engine {
    Auto,
    Bun,
    QuickJs,
}

impl JsSection {
    pub fn check(self, context: &Context) -> Result<Js> {
        let engine = match self.engine {
            None | Some(Engine::Auto) => None,
            Some(Engine::Bun) => Some("bun"),
            Some(Engine::QuickJs) => Some("quickjs"),
        };
        Ok(Js { engine, snippets: context.path_variable("BUN_RUNNER_DATA_DIR")?.map(|folder| folder.join("snippets")) })
    }
}
