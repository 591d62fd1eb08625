//! Random queries over the clinic, in the SQL that SQLite, PostgreSQL and MySQL share.

use rand::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Uses no masked column, and has one right answer in one order.
    Clear,
    /// Tries masked columns anywhere, and leaves the order of rows to the engine wherever it can.
    Unordered,
    /// Also groups and joins by hashed columns. Their order is random, so this one fixes the order.
    Hashing,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Text,
    Redacted,
    Hashed,
}

use Kind::*;

type Columns = Vec<(String, Kind)>;

const TABLES: &[(&str, &[(&str, Kind)])] = &[
    ("people", &[("id", Number), ("team", Text), ("score", Number), ("secret", Redacted), ("code", Hashed)]),
    ("visits", &[("id", Number), ("person", Number), ("code", Hashed), ("amount", Number)]),
    ("cards", &[("serial", Hashed), ("person", Number), ("amount", Number)]),
    ("roster", &[("member", Number), ("side", Text), ("contact", Redacted)]),
    ("sorted", &[("id", Number), ("folded", Redacted)]),
    ("spending", &[("code", Hashed), ("latest", Number)]),
];

/// Real names, so that aliases shadow columns and tables.
const COLUMN_NAMES: &[&str] = &["id", "secret", "code", "team", "a", "b"];
const SOURCE_NAMES: &[&str] = &["people", "visits", "t", "u"];

pub struct Generator {
    random: StdRng,
    style: Style,
    ctes: usize,
}

impl Generator {
    pub fn new(seed: u64, style: Style) -> Self {
        Self { random: StdRng::seed_from_u64(seed), style, ctes: 0 }
    }

    pub fn statement(&mut self) -> String {
        let (sql, columns) = self.query(2);
        let positions = (1..).zip(&columns).filter(|(_, (_, kind))| matches!(kind, Number | Text));
        let order: Vec<_> = positions.map(|(position, _)| position.to_string()).collect();
        let order = if self.style == Style::Unordered || order.is_empty() {
            String::new()
        } else {
            format!(" ORDER BY {}", order.join(", "))
        };
        format!("{sql}{order} LIMIT {}", self.random.random_range(1..40))
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.random).unwrap().clone()
    }

    fn query(&mut self, depth: u32) -> (String, Columns) {
        let (sql, columns) = self.select(depth, &[]);
        if depth == 0 || self.chance(0.8) {
            return (sql, columns);
        }
        let (from, available) = self.source(0, "s");
        let items: Vec<_> = columns.iter().map(|(_, kind)| self.operand(&available, *kind)).collect();
        let compares = self.style != Style::Unordered && self.chance(0.5);
        let operator = if compares { self.pick(&["UNION", "INTERSECT", "EXCEPT"]) } else { "UNION ALL" };
        let groups_hashes = self.style == Style::Unordered && columns.iter().any(|(_, kind)| *kind == Hashed);
        if groups_hashes {
            (sql, columns)
        } else {
            (format!("{sql} {operator} SELECT {} FROM {from}", items.join(", ")), columns)
        }
    }

    fn select(&mut self, depth: u32, outer: &[(String, Kind)]) -> (String, Columns) {
        let first = self.pick(SOURCE_NAMES);
        let (mut from, mut columns) = self.source(depth, first);
        if self.chance(0.35) {
            let (other, more) = self.source(depth, "j");
            let kind = if self.style == Style::Hashing && self.chance(0.5) { Hashed } else { Number };
            let (left, right) = (self.operand(&columns, kind), self.operand(&more, kind));
            from += &format!(" {} {other} ON {left} = {right}", self.pick(&["JOIN", "LEFT JOIN"]));
            columns.extend(more);
        }
        // Where only one column has a name, it is sometimes written bare.
        let bare = |name: &str| name.split('.').next_back().unwrap().to_owned();
        let unique: Columns = columns
            .iter()
            .filter(|(name, _)| columns.iter().filter(|(other, _)| bare(other) == bare(name)).count() == 1)
            .map(|(name, kind)| (bare(name), *kind))
            .collect();
        columns.extend(unique);
        let reach: Columns = columns
            .iter()
            .chain(
                outer
                    .iter()
                    .filter(|(name, _)| name.contains('.') && !name.starts_with(first) && !name.starts_with('j')),
            )
            .cloned()
            .collect();
        let filter = if self.chance(0.5) { format!(" WHERE {}", self.condition(&reach, depth)) } else { String::new() };

        let (mut items, mut tail, mut distinct) = (Vec::new(), String::new(), "");
        if self.chance(0.25) {
            let kind = if self.style == Style::Hashing {
                self.pick(&[Hashed, Hashed, Text])
            } else {
                self.pick(&[Number, Text])
            };
            let key = self.column(&columns, kind).unwrap_or_else(|| self.pick(&columns));
            if self.may_use(key.1) {
                tail = format!(
                    " GROUP BY {}",
                    if self.chance(0.5) {
                        "1"
                    } else {
                        columns
                            .iter()
                            .find(|(name, _)| bare(name) == bare(&key.0) && name.ends_with(&key.0))
                            .map_or("1", |(name, _)| name)
                    }
                );
                items.push(key);
            }
            let function = self.pick(&["COUNT", "MIN", "MAX", "SUM"]);
            items.push((format!("{function}({})", self.operand(&columns, Number)), Number));
        } else {
            for _ in 0..self.random.random_range(1..4) {
                items.push(self.item(&columns, depth));
            }
            if self.chance(0.15) && items.iter().all(|(_, kind)| self.may_use(*kind)) {
                distinct = "DISTINCT ";
            }
        }
        let names: Vec<_> = COLUMN_NAMES.choose_multiple(&mut self.random, items.len()).collect();
        let list: Vec<_> = items.iter().zip(&names).map(|((sql, _), name)| format!("{sql} AS {name}")).collect();
        let outputs = names.iter().zip(items).map(|(name, (_, kind))| (name.to_string(), kind)).collect();
        (format!("SELECT {distinct}{} FROM {from}{filter}{tail}", list.join(", ")), outputs)
    }

    fn source(&mut self, depth: u32, alias: &str) -> (String, Columns) {
        let (sql, columns) = if depth > 0 && self.chance(0.4) {
            let (mut sql, columns) = self.query(depth - 1);
            if self.style == Style::Unordered && self.chance(0.4) {
                sql += " LIMIT 7";
            }
            if self.chance(0.3) {
                self.ctes += 1;
                sql = format!("WITH c{0} AS ({sql}) SELECT * FROM c{0}", self.ctes);
            }
            (format!("({sql})"), columns)
        } else {
            let (name, columns) = self.pick(TABLES);
            (name.to_owned(), columns.iter().map(|(name, kind)| (name.to_string(), *kind)).collect())
        };
        let usable =
            columns.into_iter().filter(|(_, kind)| self.style != Style::Clear || matches!(kind, Number | Text));
        (format!("{sql} {alias}"), usable.map(|(name, kind)| (format!("{alias}.{name}"), kind)).collect())
    }

    /// Using a redacted column is allowed here because the guard must refuse it.
    fn may_use(&self, kind: Kind) -> bool {
        kind != Hashed || self.style == Style::Hashing
    }

    fn column(&mut self, columns: &[(String, Kind)], kind: Kind) -> Option<(String, Kind)> {
        columns.iter().filter(|(_, other)| *other == kind).choose(&mut self.random).cloned()
    }

    /// A column of this kind or a constant, and now and then a masked column where it has no business.
    fn operand(&mut self, columns: &[(String, Kind)], kind: Kind) -> String {
        let kind = if self.style != Style::Clear && kind == Text && self.chance(0.4) { Redacted } else { kind };
        match (self.column(columns, kind), kind) {
            (Some((name, _)), _) => name,
            (None, Number) => format!("(0 + {})", self.random.random_range(0..9)),
            (None, _) => "LOWER('T1')".into(),
        }
    }

    fn item(&mut self, columns: &[(String, Kind)], depth: u32) -> (String, Kind) {
        let number = self.operand(columns, Number);
        match self.random.random_range(0..12) {
            0 => (format!("COALESCE({number}, 0) % 3 - -1"), Number),
            1 => (format!("CASE WHEN {} THEN 1 ELSE {number} END", self.condition(columns, depth)), Number),
            2 => (format!("SUBSTR({}, 2, 7)", self.operand(columns, Text)), Text),
            3 if self.style == Style::Unordered => ("ROW_NUMBER() OVER ()".into(), Number),
            3 => {
                let kind = if self.style == Style::Hashing { Hashed } else { Text };
                (format!("COUNT(*) OVER (PARTITION BY {})", self.operand(columns, kind)), Number)
            }
            _ => self.pick(columns),
        }
    }

    fn condition(&mut self, columns: &[(String, Kind)], depth: u32) -> String {
        let number = self.operand(columns, Number);
        match self.random.random_range(0..8) {
            0 => format!("{} LIKE '%1%'", self.operand(columns, Text)),
            1 => format!("{} = 't1'", self.operand(columns, Text)),
            2 => format!("NOT ({} OR {number} IS NULL)", self.condition(columns, 0)),
            3 if depth > 0 => format!("EXISTS ({})", self.select(0, columns).0),
            4 if self.style == Style::Hashing => {
                format!("{} IN (SELECT code FROM visits WHERE id < 5)", self.operand(columns, Hashed))
            }
            5 => format!("{number} IN (SELECT person FROM cards WHERE amount = 1)"),
            _ => format!("{number} {} {}", self.pick(&["<", ">=", "<>"]), self.random.random_range(0..12)),
        }
    }
}

/// A test against a subquery, mostly where an engine cannot make a join of it. It is over the tables of `membership.rs`.
pub fn membership(seed: u64, has_quantifiers: bool) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let mut pick = |choices: &[&str]| choices.choose(&mut random).unwrap().to_string();
    let column = pick(&["code", "code", "x", "s"]);
    let table = if column == "code" { "b".into() } else { pick(&["v", "v", "b"]) };
    let source = pick(&[&table, &table, "c", &format!("(SELECT * FROM {table})")]);
    let filter =
        pick(&["abs(z.id) < 4", "length(z.s) = 2", "abs(z.x) = 2 AND z.id > 2", "z.id + 1 > a.id", "z.x < a.x"]);
    let filter = pick(&[&filter, &format!("z.{column} IS NOT NULL AND {filter}")]);
    let operators = ["IN", "NOT IN", "= ANY", "<> ALL"];
    let operator = pick(&operators[..if has_quantifiers { 4 } else { 2 }]);
    let test = format!("a.{column} {operator} (SELECT z.{column} FROM {source} z WHERE {filter})");
    let query = pick(&[
        &format!("SELECT a.id FROM a WHERE {test}"),
        &format!("SELECT a.id FROM a WHERE a.id = 3 OR {test}"),
        &format!("SELECT a.id, {test} FROM a"),
    ]);
    format!("WITH c AS (SELECT * FROM {table}) {query} ORDER BY 1")
}
