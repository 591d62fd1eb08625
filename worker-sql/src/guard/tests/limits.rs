//! Statements that are large in one direction end in an answer or a refusal, on a thread's usual stack.

use super::shop::{DIALECTS, shop};
use crate::guard::{MAX_SQL_BYTES, Refusal, Request};

fn nested(open: &str, core: &str, close: &str, levels: usize) -> String {
    format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let doubling: String = (1..40).map(|n| format!(", c{n} AS (SELECT a.*, b.* FROM c{0} a, c{0} b)", n - 1)).collect();
    let statements = [
        format!("SELECT '{}'", "a".repeat(MAX_SQL_BYTES)),
        format!("SELECT {}", nested("(", "1", ")", 10_000)),
        format!("SELECT {}", nested("CASE WHEN 1 = 1 THEN ", "1", " END", 500)),
        format!("SELECT {}1", "NOT ".repeat(5_000)),
        format!("SELECT {}1", "- ".repeat(5_000)),
        format!("SELECT 1{}", " + 1".repeat(10_000)),
        format!("SELECT 1{}", " UNION SELECT 1, 2".repeat(2_000)),
        format!("SELECT {}1", ("1+".repeat(3_900) + "t.union+").repeat(130)),
        format!("SELECT 1 FROM t{}", " JOIN t".repeat(1_000)),
        format!("SELECT 1 FROM t{}", (" JOIN t".repeat(250) + " JOIN a.union all").repeat(8)),
        format!("WITH c0 AS (SELECT * FROM products){doubling} SELECT 1 FROM c39"),
    ];
    for (letter, dialect) in DIALECTS {
        let guard = shop(letter, dialect);
        for sql in &statements {
            let outcome = guard.check(sql, Request::default()).map(drop);
            assert!(matches!(outcome, Err(Refusal::TooLarge { .. })), "{letter} {}: {outcome:?}", &sql[..40]);
        }
    }
}

#[test]
fn what_is_within_the_limits_is_accepted() {
    let statements = [
        format!("SELECT {}", nested("(", "1", ")", 60)),
        format!("SELECT {}", nested("ABS(", "1", ")", 60)),
        format!("SELECT id FROM {}", nested("(SELECT id FROM ", "users", ") t", 60)),
        format!("SELECT 1{}", " + 1".repeat(3_900)),
        format!("SELECT 1{}", " UNION SELECT 1".repeat(999)),
        format!("SELECT id FROM products WHERE id IN (1{})", ", 2".repeat(20_000)),
    ];
    for (letter, dialect) in DIALECTS {
        let guard = shop(letter, dialect);
        for sql in &statements {
            assert_eq!(guard.check(sql, Request::default()).map(drop), Ok(()), "{letter} {}", &sql[..40]);
        }
    }
}

/// A parser that tried each level in two ways would never finish these.
#[test]
fn deep_mistakes_are_found_without_backtracking_forever() {
    let forms = [
        ("CAST(", " AS int)"),
        ("POSITION(", ", 1)"),
        ("CONVERT(", ", int)"),
        ("SUBSTRING(", ", 1)"),
        ("TRIM(", ")"),
        ("CEIL(", ")"),
        ("EXTRACT(year FROM ", ")"),
        ("EXISTS(SELECT ", ")"),
        ("ARRAY(SELECT ", ")"),
        ("ARRAY[", "]"),
        ("INTERVAL(", ")"),
        ("NOT(", ")"),
        ("CASE ", " END"),
        ("CASE(", ")"),
        ("f(a => ", ")"),
        ("a.b(", ")"),
        ("a.", ""),
        ("a[", "]"),
        ("1 IN (", ")"),
        ("1 IN ((SELECT ", "))"),
        ("(SELECT 1 FROM (", "))"),
        ("current_time(", ")"),
    ];
    for (letter, dialect) in DIALECTS {
        let guard = shop(letter, dialect);
        for (open, close) in forms {
            for core in ["1 1 1", "nothing"] {
                let sql = format!("SELECT {}", nested(open, core, close, 30));
                assert!(guard.check(&sql, Request::default()).is_err(), "{letter} {sql}");
            }
        }
        for end in ["", " ON 1"] {
            let sql = format!("SELECT 1 FROM t{}{}", " JOIN t".repeat(256), end.repeat(256));
            assert!(guard.check(&sql, Request::default()).is_err(), "{letter}");
        }
        for core in ["products", "SELECT 1 FROM", "products JOIN"] {
            let _ = guard.check(&format!("SELECT 1 FROM {}", nested("(", core, ")", 60)), Request::default());
        }
    }
}
