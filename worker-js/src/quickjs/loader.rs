//! Serves the engine's own modules, and leaves every other import to `runtime/quickjs/modules.ts`.

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Exception, Module, Object, Result, Value};
use url::Url;

use super::{compile, hook, host};

const OWN: &str = "heimdall:/";
pub const ENTRY: &str = "heimdall:/quickjs/main.ts";

macro_rules! sources {
    ($($file:literal),* $(,)?) => { &[$(($file, include_str!(concat!("../../runtime/", $file)))),*] };
}

const SOURCES: &[(&str, &str)] = sources![
    "databases.ts",
    "failure.ts",
    "quickjs/console.ts",
    "quickjs/host.ts",
    "quickjs/inspect.ts",
    "quickjs/lacking.ts",
    "quickjs/locale.ts",
    "quickjs/loop.ts",
    "quickjs/main.ts",
    "quickjs/modules.ts",
    "quickjs/node/assert.ts",
    "quickjs/node/buffer.ts",
    "quickjs/node/crypto.ts",
    "quickjs/node/events.ts",
    "quickjs/node/fs.ts",
    "quickjs/node/index.ts",
    "quickjs/node/path.ts",
    "quickjs/node/process.ts",
    "quickjs/stack.ts",
    "quickjs/web/abort.ts",
    "quickjs/web/clone.ts",
    "quickjs/web/fetch.ts",
    "quickjs/web/headers.ts",
    "quickjs/web/messages.ts",
    "quickjs/web/text.ts",
    "quickjs/web/url.ts",
];

pub struct Modules;

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        with: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        if name == ENTRY {
            return Ok(name.to_owned());
        }
        if base.starts_with(OWN) && name.starts_with('.') {
            let joined = Url::parse(base).and_then(|base| base.join(name));
            return joined.map(String::from).map_err(|_| rquickjs::Error::new_resolving(base, name));
        }
        let kind = with.map(|attributes| attributes.get_type()).transpose()?.flatten();
        hook(ctx, "resolve")?.call((base, name, kind))
    }
}

impl Loader for Modules {
    fn load<'js>(&mut self, ctx: &Ctx<'js>, name: &str, _: Option<ImportAttributes<'js>>) -> Result<Module<'js>> {
        if let Some((_, source)) = SOURCES.iter().find(|(file, _)| name.strip_prefix(OWN) == Some(file)) {
            let compiled = compile::compile(name, source).map_err(|error| Exception::throw_syntax(ctx, &error))?;
            let module = Module::declare(ctx.clone(), name, compiled.code)?;
            module.meta()?.set("host", host::object(ctx)?)?;
            return Ok(module);
        }
        let loaded: Object = hook(ctx, "load")?.call((name,))?;
        let module = Module::declare(ctx.clone(), name, loaded.get::<_, String>("code")?)?;
        let meta = module.meta()?;
        for property in loaded.get::<_, Object>("meta")?.props::<String, Value>() {
            let (key, value) = property?;
            meta.set(key, value)?;
        }
        Ok(module)
    }
}
