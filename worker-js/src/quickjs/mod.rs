//! The `quickjs` engine. Rust supplies primitives (`host`), and `runtime/quickjs` builds the familiar APIs on them.

mod compile;
mod host;
mod loader;

use std::ffi::CStr;
use std::fs::File;

use heimdall_sandbox::Launch;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rquickjs::{CatchResultExt, Context, Ctx, Function, Module, Object, Runtime, Value, qjs};

use crate::prepare::{self, Engine, Plan, Program, Verdict};

/// Scripts may use half. The rest is room for the host's functions and the parser.
const STACK_BYTES: u64 = 64 << 20;

pub fn version() -> String {
    // SAFETY: the function returns a string literal.
    unsafe { CStr::from_ptr(qjs::JS_GetVersion()) }.to_string_lossy().into_owned()
}

/// The interpreter is built once, here. Each spare gets a copy by forking.
pub fn launch() -> Launch {
    let interpreter = Interpreter::new();
    Launch::Call(Box::new(move |mut pipes| {
        let _ = compile::compile("sample.ts", prepare::SAMPLE);
        match (prepare::from_request(&mut pipes, Engine::QuickJs), &interpreter) {
            (Plan::Exit(status), _) => status,
            (Plan::Run(program), Ok(interpreter)) => {
                interpreter.run(&program, vec![program.main.path.clone()], Some(pipes.report))
            }
            (Plan::Run(_), Err(error)) => {
                Verdict::from(error.clone()).write(pipes.report);
                1
            }
        }
    }))
}

pub struct Interpreter(Context);

impl Interpreter {
    pub fn new() -> Result<Self, String> {
        let failed = |error: &dyn std::fmt::Display| format!("the built-in engine could not start: {error}");
        let runtime = Runtime::new().map_err(|error| failed(&error))?;
        runtime.set_loader(loader::Modules, loader::Modules);
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
            let _ = hook(&ctx, "rejected").and_then(|hook| hook.call::<_, ()>((promise, reason, handled)));
        })));
        let context = Context::full(&runtime).map_err(|error| failed(&error))?;
        context.with(|ctx| {
            grow_stack(&ctx);
            let boot = || {
                host::install(&ctx)?;
                Module::import(&ctx, loader::ENTRY)?.finish::<Value>().map(drop)
            };
            boot().catch(&ctx).map_err(|error| failed(&error))
        })?;
        Ok(Self(context))
    }

    /// Returns the status. An uncaught error goes to `report`, or else to stderr.
    pub fn run(&self, program: &Program, arguments: Vec<String>, report: Option<File>) -> i32 {
        host::report_to(report);
        self.0.with(|ctx| {
            let run = || {
                let sources = Object::new(ctx.clone())?;
                for module in program.modules() {
                    sources.set(&module.path, &module.source)?;
                }
                hook(&ctx, "run")?.call((&program.main.path, sources, arguments))
            };
            run().catch(&ctx).unwrap_or_else(|error| {
                host::report(error.to_string());
                1
            })
        })
    }
}

/// One of the functions that `runtime/quickjs/main.ts` offers to this side.
fn hook<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
    host::object(ctx)?.get::<_, Object>("hooks")?.get(name)
}

/// Lets recursion go about as deep as it can on Bun. rquickjs's own setter stops at 16 MiB.
fn grow_stack(ctx: &Ctx<'_>) {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_STACK) else { return };
    let bytes = STACK_BYTES.min(hard);
    if setrlimit(Resource::RLIMIT_STACK, soft.max(bytes), hard).is_ok() {
        // SAFETY: `ctx` keeps its runtime alive, and this is the main thread, whose stack may now grow to twice this.
        unsafe { qjs::JS_SetMaxStackSize(qjs::JS_GetRuntime(ctx.as_raw().as_ptr()), (bytes / 2) as _) };
    }
}
