//! Runs one statement from the command line, through the same confined service as the server's tools.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use heimdall_proto::sql::{Query, Task};
use heimdall_proto::{Job, handoff};
use heimdall_sandbox::Runtime;
use heimdall_sandbox::standalone::{Failure, Options, bare_policy};
use heimdall_sql_client::{Database, DatabaseSettings, Defaults, Link, Surroundings, params_from_json, resolve};

use crate::Sql;

#[derive(Parser)]
#[command(name = Sql::PROGRAM, version, about = "Runs one guarded statement on a configured database, and prints JSON.")]
#[command(mut_arg("workspace", |arg| arg.hide(true)), mut_arg("runtime", |arg| arg.hide(true)))]
#[command(mut_arg("timeout", |arg| arg.help("A time limit below the database's read_timeout").default_value("0").hide_default_value(true)))]
struct Arguments {
    /// The server's configuration file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The database's id [default: the only one]
    #[arg(long, value_name = "ID")]
    database: Option<String>,
    /// The statement's parameters, as a JSON array
    #[arg(long, value_name = "JSON", default_value = "[]")]
    params: String,
    /// Run it as task_<id> would, not as read_<id>
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    options: Options,
}

/// The server's other settings are none of this program's business.
#[derive(serde::Deserialize)]
struct Configuration {
    defaults: Option<Defaults>,
    databases: Option<Vec<DatabaseSettings>>,
}

pub fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("{}: {error}", Sql::PROGRAM);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(arguments: &Arguments) -> Result<(), Failure> {
    let (options, database) = (&arguments.options, Arc::new(database(arguments)?));
    let params: Vec<_> =
        serde_json::from_str(&arguments.params).map_err(|error| format!("--params is not a JSON array: {error}"))?;
    let (write, max_rows) = (arguments.write, database.max_rows);
    let task =
        Task::Query(Query { sql: options.code()?, params: params_from_json(&params)?, write, max_rows, export: None });

    let scratch = tempfile::tempdir()?;
    let mut policy = bare_policy(options.locate(Vec::new())?, scratch.path().to_owned());
    database.open_gateways(&mut policy);
    let (link, gateways) = (Link::new(database, None)?, policy.gateways.clone());
    let mut worker = options.start(policy)?;
    worker.begin(Job::default())?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (connections, handle, accepting) =
        (worker.connections.try_clone()?, runtime.handle().clone(), Arc::clone(&link));
    std::thread::spawn(move || {
        let _entered = handle.enter();
        while let Ok((index, received)) = handoff::receive(&connections) {
            if let (Some(gateway), Some(connection)) = (gateways.get(index as usize), received.into_iter().next()) {
                accepting.accept(gateway, connection);
            }
        }
        accepting.close();
    });

    if options.trace {
        eprintln!("> {task:?}");
    }
    let table = runtime.block_on(async { link.ask(task).await?.table().await })?;
    if options.trace {
        eprintln!("< Columns({:?})\n< Rows({} rows)\n< Done({:?})", table.columns, table.rows.len(), table.summary);
    }
    Ok(writeln!(std::io::stdout(), "{}", serde_json::Value::from(table.into_json(write)))?)
}

fn database(arguments: &Arguments) -> Result<Database, Failure> {
    let file = std::path::absolute(&arguments.config)?;
    let about = |problem: &dyn std::fmt::Display| format!("{}: {problem}", file.display());
    let text = std::fs::read_to_string(&file).map_err(|error| about(&error))?;
    // A parser's own message shows the lines around the fault, and a DSN may be among them.
    let configuration: Configuration = serde_saphyr::from_str(&text).map_err(|error| {
        let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        about(&format_args!("it is not valid{line}; `heimdall --verify` says why"))
    })?;
    let all = configuration.databases.unwrap_or_default();
    let is_chosen =
        |settings: &&DatabaseSettings| arguments.database.as_ref().map_or(all.len() == 1, |id| *id == settings.id);
    let ids = all.iter().map(|settings| settings.id.as_str()).collect::<Vec<_>>().join(", ");
    let chosen =
        all.iter().find(is_chosen).ok_or_else(|| about(&format_args!("give --database one of its ids: {ids}")))?;

    let around = Surroundings { folder: file.parent().unwrap_or(&file), variables: &|name| std::env::var(name).ok() };
    let resolved = resolve(std::slice::from_ref(chosen), &configuration.defaults.unwrap_or_default(), around);
    let mut database = resolved.map_err(|problem| about(&problem))?.remove(0);
    if arguments.options.timeout > 0 {
        database.read_timeout = database.read_timeout.min(std::time::Duration::from_millis(arguments.options.timeout));
    }
    Ok(database)
}
