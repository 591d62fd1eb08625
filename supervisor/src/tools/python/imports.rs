//! Which modules a job's code imports. The answer only chooses a template and offers packages, so a line-by-line
//! reading is enough, and no parser sees the code outside the walls.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::{char, space0, space1};
use nom::combinator::opt;
use nom::multi::separated_list1;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

/// Dotted names, in order.
pub(super) fn scan(code: &str) -> Vec<String> {
    if !code.contains("import") {
        return Vec::new();
    }
    let statements = outside_strings(code).into_iter().flat_map(|text| text.split(['\n', '\r', ';', ':']));
    let mut modules: Vec<String> =
        statements.filter_map(|text| statement(text.trim()).ok()).flat_map(|(_, names)| names).collect();
    // These import a library without the code saying so.
    if modules.iter().any(|module| module == "heimdall") && code.contains("dataframe(") {
        modules.push("pandas".to_owned());
    }
    let plots = || [".plot(", ".plot.", ".hist(", ".boxplot("].iter().any(|call| code.contains(call));
    if modules.iter().any(|module| module == "pandas") && plots() {
        modules.push("matplotlib".to_owned());
    }
    modules
}

pub(super) fn top_level(module: &str) -> &str {
    module.split('.').next().unwrap_or(module)
}

/// What a template should have imported, joined by commas. There are few answers, so that there are few templates.
pub(super) fn worth_preloading(code: &str, imported: &[String]) -> &'static str {
    let has = |package| imported.iter().any(|module| top_level(module) == package);
    // These settings are read at import, so code that sets them needs an import of its own.
    if imported.is_empty() || code.contains("_NUM_THREADS") || code.contains("MPLBACKEND") {
        return "";
    }
    match (has("pandas"), has("matplotlib")) {
        _ if has("seaborn") => "numpy,pandas,matplotlib.pyplot,seaborn",
        (true, true) => "numpy,pandas,matplotlib.pyplot",
        (true, false) => "numpy,pandas",
        (false, true) => "numpy,matplotlib.pyplot",
        (false, false) if has("numpy") => "numpy",
        (false, false) => "",
    }
}

fn statement(text: &str) -> IResult<&str, Vec<String>> {
    let names =
        || separated_list1((space0, char(','), space0), terminated(dotted, opt((space1, tag("as"), space1, dotted))));
    let plain = preceded((tag("import"), space1), names()).map(|names| names.into_iter().map(str::to_owned).collect());
    let from = delimited((tag("from"), space1), dotted, (space1, tag("import"))).map(|module| vec![module.to_owned()]);
    alt((plain, from)).parse(text)
}

fn dotted(text: &str) -> IResult<&str, &str> {
    take_while1(|letter: char| letter.is_alphanumeric() || letter == '_' || letter == '.')(text)
}

/// The stretches of code between strings and comments.
fn outside_strings(mut code: &str) -> Vec<&str> {
    let mut stretches = Vec::new();
    while let Some(start) = memchr::memchr3(b'"', b'\'', b'#', code.as_bytes()) {
        let (before, rest) = code.split_at(start);
        stretches.extend(before.contains("import").then_some(before));
        code = match ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote)) {
            Some(quote) => after_string(&rest[quote.len()..], quote),
            None => rest.split_once('\n').map_or("", |(_, next)| next),
        };
    }
    stretches.push(code);
    stretches
}

fn after_string<'a>(text: &'a str, quote: &str) -> &'a str {
    let mut at = 0;
    while let Some(rest @ [byte, ..]) = text.as_bytes().get(at..) {
        if rest.starts_with(quote.as_bytes()) || *byte == b'\n' && quote.len() == 1 {
            return &text[at + quote.len()..];
        }
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_found_in_code_and_nowhere_else() {
        for (code, expected) in [
            ("import a.b as c, d\nfrom e.f import (g,\n h)", "a.b d e.f"),
            ("try: import a\r\nexcept ImportError:\r\n\timport b; import c  # import d", "a b c"),
            ("'''\nimport a\n'''\ns = \"\\\"; import b\"\nimport c", "c"),
            ("s = 'é\\é' # it's\nimport a\nimportant = 1\nraise e from f", "a"),
            ("import heimdall\nheimdall.dataframe('a', 'b')", "heimdall pandas"),
        ] {
            assert_eq!(scan(code).join(" "), expected, "{code}");
        }
    }
}
