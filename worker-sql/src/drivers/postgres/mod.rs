//! PostgreSQL and CockroachDB. A read is one round trip, and nothing is set beyond its own transaction.

mod startup;
mod tls;
mod values;
mod wire;

use std::collections::HashMap;
use std::time::Duration;

use heimdall_proto::sql::{Login, Value};
use postgres_protocol::Oid;
use tokio_util::sync::CancellationToken;

use self::wire::{Outcome, Wire};
use super::catalog::{self, Row};
use super::waiter::Waiter;
use super::{Driver, DriverError, Pin, Result, Server, Sink, Statement, literal, server_timeout_millis};
use crate::guard::{Catalog, GuardedQuery, PlanCheck, StatementKind, TableName};

const TOO_COSTLY: &str = "the planner rates this statement so costly that it could read rows in the order of a masked \
                          column; join fewer tables at once, or narrow them";

const OF_CITEXT: &str = "(p.oid IN (SELECT d.objid FROM pg_catalog.pg_depend d \
    JOIN pg_catalog.pg_extension x ON x.oid = d.refobjid WHERE d.deptype = 'e' AND x.extname = 'citext'))";

/// One step down from each of the `parts` to the types that it is made of.
const NEXT_PARTS: &str = "SELECT p.whole, coalesce(a.atttypid, r.rngsubtype, nullif(t.typbasetype, 0), t.typelem) \
    FROM parts p JOIN pg_catalog.pg_type t ON t.oid = p.part \
    LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = t.typrelid AND a.attnum > 0 \
    LEFT JOIN pg_catalog.pg_range r ON t.oid IN (r.rngtypid, MULTIRANGE)";

struct Postgres {
    wire: Wire,
    waiter: Waiter,
    login: Login,
    version: String,
    major_version: u32,
    /// What each transaction must set for values to be exact, on a server whose defaults differ.
    corrections: Vec<&'static str>,
    /// The timeout of the open write, if its level keeps one snapshot throughout.
    strict_write: Option<Duration>,
    /// Whether each type that a list was bound to is an array.
    arrays: HashMap<Oid, bool>,
}

pub fn connect(login: &Login, cancel: &CancellationToken) -> Result<Box<dyn Driver>> {
    let waiter = Waiter::new(cancel)?;
    let wire = waiter.wait(startup::connect(login))?;
    let mut driver = Postgres {
        wire,
        waiter,
        login: login.clone(),
        version: String::new(),
        major_version: 0,
        corrections: vec![],
        strict_write: None,
        arrays: HashMap::new(),
    };
    let facts = Row::first_of(driver.rows(
        "SELECT pg_catalog.version(), pg_catalog.current_setting('server_version_num')::int, \
         pg_catalog.current_setting('extra_float_digits')::int > 0, pg_catalog.current_setting('bytea_output') = 'hex', \
         pg_catalog.pg_backend_pid()",
    )?);
    driver.version = facts.text(0);
    driver.major_version = facts.text(1).parse().unwrap_or(0) / 10_000;
    if !facts.flag(2) || driver.major_version < 12 {
        driver.corrections.push("SET LOCAL extra_float_digits = 3");
    }
    // A pooler makes up the process id that it gives for cancelling.
    if facts.text(4) == driver.wire.cancel_key.0.to_string() && !driver.is_cockroach() {
        driver.wire.kept = Some(Vec::new());
    }
    if !facts.flag(3) {
        driver.corrections.push("SET LOCAL bytea_output = 'hex'");
    }
    Ok(Box::new(driver))
}

impl Postgres {
    fn exchange(&mut self, sink: &mut dyn Sink) -> Result<Outcome> {
        self.waiter.wait(self.wire.exchange(sink))
    }

    /// A domain has the category of its base type.
    fn is_array(&mut self, wanted: Oid) -> Result<bool> {
        if let Some(known) = self.arrays.get(&wanted) {
            return Ok(*known);
        }
        let rows = self.rows(&format!("SELECT typcategory = 'A' FROM pg_catalog.pg_type WHERE oid = {wanted}"))?;
        Ok(*self.arrays.entry(wanted).or_insert(Row::first_of(rows).flag(0)))
    }

    /// Lets a write keep its level and still see the catalog as it is under its locks. That takes rights on whole tables,
    /// and without them the write starts again as a read does.
    fn lock_before_snapshot(&mut self, query: &GuardedQuery, timeout: Duration) -> Result<()> {
        let quote = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        for (tables, mode) in [(query.targets(), "ROW EXCLUSIVE"), (query.beside_targets(), "ACCESS SHARE")] {
            if tables.is_empty() {
                continue;
            }
            let names: Vec<_> = tables.iter().map(|it| format!("{}.{}", quote(&it.schema), quote(&it.name))).collect();
            self.wire.queue_command(&format!("LOCK TABLE {} IN {mode} MODE", names.join(", ")))?;
        }
        match self.exchange(&mut Vec::new()) {
            // Class 42: no right, no such table, or a kind of table that cannot be locked.
            Err(DriverError::Server { code, .. }) if code.starts_with("42") || code == "3F000" => {
                self.rollback()?;
                self.begin(true, timeout)?;
                self.wire.queue_command("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            }
            locked => locked.map(drop),
        }
    }

    /// One index cannot be turned off, so a plan that picks a banned one is made again with none.
    fn check_plan(&mut self, check: &PlanCheck, types: &[Oid], values: &[Option<String>]) -> Result<()> {
        for scans in [&[][..], &["bitmapscan", "indexscan", "indexonlyscan"]].into_iter().skip(check.may_change.into())
        {
            scans.iter().try_for_each(|scan| self.wire.queue_command(&format!("SET LOCAL enable_{scan} = off")))?;
            let mut lines = Vec::new();
            self.wire.queue_query(&check.sql, types, values)?;
            self.exchange(&mut lines)?;
            let lines = Vec::from_iter(lines.into_iter().map(|line| Row(line).text(0).replace("\"\"", "\"")));
            let has = |scan: &str, name: &str| lines.iter().any(|line| line.contains(scan) && line.contains(name));
            if check.bans_index_scans && (has("Index Scan using ", "") || has("Index Scan Backward ", "")) {
                break;
            }
            if !check.indexes.iter().any(|name| has("Index Scan ", name) || has("Index Only Scan ", name)) {
                return Ok(());
            }
        }
        Err(DriverError::Other(TOO_COSTLY.into()))
    }

    fn catalog_queries(&self) -> String {
        let (cockroach, major) = (self.is_cockroach(), self.major_version);
        let pick = |condition, yes, no| if condition { yes } else { no };
        let mut queries = include_str!("catalog.sql").to_owned();
        for (mark, text) in [
            ("USER_SCHEMA", "n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'crdb_internal')"),
            ("OF_CITEXT", pick(cockroach, "false", OF_CITEXT)),
            ("OWN_RULE", pick(cockroach, "true", "r.oid > 16383::pg_catalog.oid")),
            ("VIEW_VERSION", pick(cockroach, "pg_catalog.pg_get_viewdef(c.oid)", "r.xmin::text")),
            ("POLICY_VERSION", pick(cockroach, "p.polqual::text", "p.xmin::text")),
            ("GENERATED", pick(major >= 12, "a.attgenerated::text IN ('s', 'v')", "false")),
            ("VIRTUAL", pick(major >= 12, "a.attgenerated::text = 'v'", "false")),
            ("KEY_COLUMNS", pick(major >= 11, "i.indnkeyatts", "i.indnatts")),
            // CockroachDB stores rows by their primary key, and adds a hidden one where there is none.
            ("CLUSTERED", pick(cockroach, "i.indisprimary", "i.indisclustered")),
            ("NULLS_COLLIDE", pick(major >= 15 && !cockroach, "i.indnullsnotdistinct", "false")),
            ("NAMING_TYPES", "('regclass', 'regtype', 'regprocedure', 'regoperator')"),
            ("NEXT_PARTS", NEXT_PARTS),
            ("MULTIRANGE", pick(major >= 14 && !cockroach, "r.rngmultitypid", "r.rngtypid")),
            ("BINDS_ACCOUNT", pick(cockroach, "true", "pg_catalog.row_security_active(c.oid)")),
            ("HIDDEN", pick(cockroach, "a.attishidden", "false")),
            ("pg_catalog.pg_get_partkeydef(c.oid)", pick(cockroach, "''", "pg_catalog.pg_get_partkeydef(c.oid)")),
        ] {
            queries = queries.replace(mark, text);
        }
        queries
    }
}

fn declared_types(statement: &Statement<'_>) -> Vec<Oid> {
    statement.params.iter().map(|param| values::declared_type(param)).collect()
}

impl Driver for Postgres {
    fn begin(&mut self, write: bool, timeout: Duration) -> Result<()> {
        // At a stricter level, `pin` would see the catalog as it was before it got its locks.
        self.wire.queue_command(if write { "BEGIN" } else { "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY" })?;
        self.wire.queue_command(&format!("SET LOCAL statement_timeout = {}", server_timeout_millis(timeout)))?;
        for correction in &self.corrections {
            self.wire.queue_command(correction)?;
        }
        if write {
            // Unlike a SELECT, it takes no snapshot.
            let mut rows = Vec::new();
            self.wire.queue_own_query("SHOW transaction_isolation")?;
            self.exchange(&mut rows)?;
            self.strict_write = (Row::first_of(rows).text(0) != "read committed").then_some(timeout);
        }
        Ok(())
    }

    fn pin(&mut self, statement: &Statement<'_>) -> Result<Pin> {
        if self.is_cockroach() {
            return Ok(Pin { stamp: None, held: false });
        }
        let writes = matches!(statement.query.kind(), StatementKind::Write { .. });
        if writes && let Some(timeout) = self.strict_write {
            self.lock_before_snapshot(statement.query, timeout)?;
        }
        // Parsing locks every relation that the statement names, through views too.
        self.wire.queue_parse(statement.query.sql(), &declared_types(statement))?;
        // Any change to a catalog row gives it a new `xmin`.
        let versions = [("pg_attribute", "attrelid"), ("pg_index", "indrelid"), ("pg_rewrite", "ev_class")]
            .into_iter()
            .chain([("pg_constraint", "conrelid")].into_iter().filter(|_| writes))
            .chain([("pg_inherits", "inhrelid"), ("pg_inherits", "inhparent"), ("pg_policy", "polrelid")])
            .map(|(table, owner)| format!(", ARRAY(SELECT xmin FROM pg_catalog.{table} WHERE {owner} = c.oid)"));
        let (named, descendants) = statement.query.tables_and_descendants();
        // There may be thousands, and only their indexes, formulas, constraints and children bear on a read of their parent.
        let below = [
            ("pg_index", "indrelid"),
            ("pg_attrdef", "adrelid"),
            ("pg_constraint", "conrelid"),
            ("pg_inherits", "inhparent"),
        ]
        .map(|(table, owner)| match descendants {
            [] => String::new(),
            _ => format!(
                ", ARRAY(SELECT x.xmin FROM pg_catalog.{table} x JOIN pg_catalog.pg_class d ON d.oid = x.{owner} \
                 WHERE d.relname IN ({}))",
                catalog::name_list(descendants, literal)
            ),
        });
        self.wire.queue_own_query(&format!(
            "SELECT c.oid, c.xmin, c.relnamespace::pg_catalog.regnamespace, pg_catalog.row_security_active(c.oid){} \
             FROM pg_catalog.pg_class c WHERE c.relname IN ({})",
            versions.chain(below).collect::<String>(),
            catalog::name_list(named, literal),
        ))?;
        let mut rows = Vec::new();
        self.exchange(&mut rows)?;
        Ok(Pin { stamp: Some(format!("{rows:?}")), held: true })
    }

    fn run(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<u64> {
        let (sql, types) = (statement.query.sql(), declared_types(statement));
        statement.query.roll_call().map_or(Ok(()), |columns| self.wire.queue_parse(columns, &[]))?;
        let mut wanted = Vec::new();
        if statement.params.iter().any(|param| values::is_list(param)) {
            self.wire.queue_parse(sql, &types)?;
            self.wire.queue_describe_parameters()?;
            wanted = self.exchange(&mut Vec::new())?.parameter_types;
        }
        let mut values = Vec::new();
        for (at, param) in statement.params.iter().enumerate() {
            let wanted = wanted.get(at).filter(|_| values::is_list(param));
            values.push(values::encode(param, wanted.map_or(Ok(false), |&wanted| self.is_array(wanted))?));
        }
        for setting in statement.query.settings() {
            self.wire.queue_command(setting)?;
        }
        if let Some(check) = statement.query.plan_to_check() {
            self.check_plan(check, &types, &values)?;
        }
        self.wire.queue_query(sql, &types, &values)?;
        if !matches!(statement.query.kind(), StatementKind::Write { .. }) && !self.is_cockroach() {
            self.wire.queue_command("ROLLBACK")?;
        }
        Ok(self.exchange(sink)?.affected)
    }

    fn commit(&mut self) -> Result<()> {
        self.rows("COMMIT").map(drop)
    }

    fn rollback(&mut self) -> Result<()> {
        self.wire.discard();
        if self.wire.in_transaction { self.rows("ROLLBACK").map(drop) } else { Ok(()) }
    }

    fn catalog(&mut self, only: Option<&[TableName]>) -> Result<Catalog> {
        if !self.is_cockroach() && self.major_version >= 11 && only.is_none() {
            // The planner overrates these queries, and would spend longer compiling than running them.
            self.wire.queue_command("SET LOCAL jit = off")?;
        }
        let mut catalog = catalog::load(&self.catalog_queries(), only, literal, |sql| self.rows(sql))?;
        let columns = catalog.tables.iter().flat_map(|table| &table.columns).map(|column| &column.name);
        let names = catalog.tables.iter().flat_map(|table| [&table.schema, &table.name]).chain(columns);
        let names = names.chain(catalog.functions.iter().map(|function| &function.name));
        let names = names.chain(catalog.types.iter().map(|it| &it.name));
        catalog.spelling.long_names = names.filter(|name| !name.is_ascii()).cloned().collect();
        Ok(catalog)
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.wire.queue_query(sql, &[], &[])?;
        self.exchange(&mut rows)?;
        Ok(rows)
    }

    fn look_up(&mut self, section: &str, targets: &[TableName]) -> Result<Vec<Vec<String>>> {
        catalog::look_up(&self.catalog_queries(), section, targets, literal, |sql| self.rows(sql))
    }

    fn server(&mut self) -> Result<Server> {
        let role = Row::first_of(self.rows("SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user")?);
        let version = self.version.split(" on ").next().unwrap_or_default().to_owned();
        Ok(Server { version, privileged: role.flag(0) })
    }

    fn is_cockroach(&self) -> bool {
        self.version.starts_with("CockroachDB")
    }

    fn abort(mut self: Box<Self>) {
        if self.wire.busy {
            self.waiter.clean_up(startup::cancel(&self.login, &mut self.wire));
        }
    }
}
