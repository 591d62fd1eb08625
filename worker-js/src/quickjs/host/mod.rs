//! The primitives that `runtime/quickjs/host.ts` declares.

mod crypto;
mod databases;
mod files;
mod http;
mod text;
mod url;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use rquickjs::context::EvalOptions;
use rquickjs::function::Func;
use rquickjs::{Ctx, Exception, JsLifetime, Module, Object, Result, TypedArray, Value};

use super::compile;
use crate::prepare::{self, Verdict};

type Bytes<'js> = TypedArray<'js, u8>;

thread_local! {
    static REPORT: RefCell<Option<File>> = const { RefCell::new(None) };
}

struct Host<'js>(Object<'js>);

// SAFETY: the type's only lifetime is that of the value it holds, and `Changed` replaces exactly that one.
unsafe impl<'js> JsLifetime<'js> for Host<'js> {
    type Changed<'to> = Host<'to>;
}

pub fn object<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    ctx.userdata::<Host<'js>>().map(|host| host.0.clone()).ok_or(rquickjs::Error::Unknown)
}

pub fn install<'js>(ctx: &Ctx<'js>) -> Result<()> {
    let host = Object::new(ctx.clone())?;
    host.set("howToGetBun", crate::locate::HOW_TO_GET_BUN)?;
    host.set("version", super::version())?;
    host.set("arch", if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" })?;
    host.set("report", Func::from(report))?;
    host.set("exit", Func::from(exit))?;
    host.set("pid", Func::from(std::process::id))?;
    host.set("environment", Func::from(environment))?;
    host.set("sleep", Func::from(sleep))?;
    host.set("runJobs", Func::from(run_jobs))?;
    host.set("resolveFile", Func::from(resolve_file))?;
    host.set("compile", Func::from(compile))?;
    host.set("origin", Func::from(compile::origin))?;
    host.set("evaluateModule", Func::from(evaluate_module))?;
    host.set("promiseState", Func::from(promise_state))?;
    host.set("throwReason", Func::from(throw_reason))?;
    crypto::install(&host)?;
    databases::install(&host)?;
    files::install(&host)?;
    http::install(&host)?;
    text::install(&host)?;
    url::install(&host)?;
    ctx.store_userdata(Host(host)).map(drop).map_err(|_| rquickjs::Error::Unknown)
}

pub fn report_to(report: Option<File>) {
    REPORT.set(report);
}

pub fn report(error: String) {
    match REPORT.take() {
        Some(report) => Verdict::from(error).write(report),
        None => eprintln!("{error}"),
    }
}

fn exit(status: i32) {
    std::process::exit(status)
}

fn environment() -> HashMap<String, String> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

fn sleep(milliseconds: f64) {
    std::thread::sleep(Duration::try_from_secs_f64(milliseconds / 1e3).unwrap_or_default());
}

fn run_jobs(ctx: Ctx<'_>) -> Result<()> {
    ctx.drain_jobs().map_err(|error| error.into_value(&ctx).map_or_else(|error| error, |thrown| ctx.throw(thrown)))
}

fn resolve_file(path: String) -> Option<String> {
    prepare::resolve_file(Path::new(&path)).map(|file| file.to_string_lossy().into_owned())
}

/// The code of a module, or the function that runs a CommonJS file.
fn compile<'js>(ctx: Ctx<'js>, path: String, source: String) -> Result<Value<'js>> {
    let compiled = compile::compile(&path, &source).map_err(|described| throw_syntax_error(&ctx, &described))?;
    if !compiled.commonjs {
        return rquickjs::String::from_str(ctx, &compiled.code).map(Value::from);
    }
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(path));
    ctx.eval_with_options(compiled.code, options)
}

/// The error's stack is the parser's own description, which has the place.
fn throw_syntax_error(ctx: &Ctx<'_>, described: &str) -> rquickjs::Error {
    let message = described.lines().next().unwrap_or_default().trim_start_matches("SyntaxError: ");
    let _ = Exception::throw_syntax(ctx, message);
    let error = ctx.catch();
    let _ = error.as_object().map(|error| error.set("stack", described));
    ctx.throw(error)
}

/// Starts an import at once, where `import()` would wait for the next job. Returns its promise and what it made.
fn evaluate_module<'js>(ctx: Ctx<'js>, path: String) -> Result<Vec<Value<'js>>> {
    let code = format!("export * as all from {};", serde_json::Value::from(path));
    let (module, promise) = Module::declare(ctx, "heimdall:/require", code)?.eval()?;
    Ok(vec![promise.into_value(), module.namespace()?.into_value()])
}

fn promise_state(promise: rquickjs::Promise<'_>) -> String {
    format!("{:?}", promise.state()).to_lowercase()
}

fn throw_reason(rejected: rquickjs::Promise<'_>) -> Result<()> {
    rejected.result::<Value>().transpose().map(drop)
}

/// Lends the array's bytes to `read`, which must not run JavaScript.
fn with_bytes<T>(array: &Bytes<'_>, read: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: only JavaScript could change or detach the buffer, and no caller's `read` runs any.
    read(unsafe { array.as_bytes() }.unwrap_or_default())
}
