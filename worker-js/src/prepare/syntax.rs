//! Parses source and says what it imports, exports and leaves undefined.

use std::collections::BTreeSet;
use std::path::Path;

use oxc::allocator::Allocator;
use oxc::ast::ast::{CallExpression, Expression, ImportExpression};
use oxc::ast_visit::{Visit, walk};
use oxc::diagnostics::OxcDiagnostic;
use oxc::parser::{ParseOptions, Parser, ParserReturn};
use oxc::semantic::{Scoping, SemanticBuilder};
use oxc::span::SourceType;

const LONGEST_EXCERPT: usize = 200;

pub struct Outline {
    /// The text after `//` of each comment.
    pub line_comments: Vec<String>,
    /// What it imports or requires by a literal name, types aside.
    pub imports: Vec<String>,
    pub exports: Vec<Export>,
    /// Names that it uses and does not declare.
    pub free: BTreeSet<String>,
}

pub struct Export {
    pub name: String,
    pub is_default: bool,
}

pub fn outline(path: &str, source: &str) -> Result<Outline, String> {
    let allocator = Allocator::default();
    let (parsed, scoping) = parse(&allocator, path, source)?;
    let (program, record) = (&parsed.program, &parsed.module_record);

    let mut imports = LateImports::default();
    imports.visit_program(program);
    let of_values = record.requested_modules.iter().filter(|(_, uses)| uses.iter().any(|one| !one.is_type));
    imports.0.extend(of_values.map(|(name, _)| name.to_string()));

    let named = record.exported_bindings.keys().map(|name| Export { name: name.to_string(), is_default: false });
    let default = record.local_export_entries.iter().filter(|entry| entry.export_name.is_default());
    let default =
        default.filter_map(|entry| Some(Export { name: entry.local_name.name()?.to_string(), is_default: true }));

    let comments = program.comments.iter().filter(|comment| comment.is_line());
    Ok(Outline {
        line_comments: comments.map(|comment| comment.content_span().source_text(source).to_owned()).collect(),
        imports: imports.0,
        exports: named.chain(default).collect(),
        free: free_names(&scoping),
    })
}

/// The error is the first syntax error, with its place.
pub fn parse<'a>(allocator: &'a Allocator, path: &str, source: &'a str) -> Result<(ParserReturn<'a>, Scoping), String> {
    let kind = SourceType::from_path(path).unwrap_or_else(|_| SourceType::ts());
    // Only a module reads `for await` and `await (…)` as meant, and only a script allows sloppy code.
    if kind.is_unambiguous() {
        return parse_as(allocator, path, source, kind.with_module(true))
            .or_else(|error| parse_as(allocator, path, source, kind).map_err(|_| error));
    }
    parse_as(allocator, path, source, kind)
}

fn parse_as<'a>(
    allocator: &'a Allocator,
    path: &str,
    source: &'a str,
    kind: SourceType,
) -> Result<(ParserReturn<'a>, Scoping), String> {
    let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
    let parsed = Parser::new(allocator, source, kind).with_options(options).parse();
    first_error(path, source, parsed.diagnostics.errors())?;
    let analysed = SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&parsed.program);
    first_error(path, source, analysed.diagnostics.errors())?;
    let scoping = analysed.semantic.into_scoping();
    Ok((parsed, scoping))
}

pub fn free_names(scoping: &Scoping) -> BTreeSet<String> {
    scoping.root_unresolved_references().keys().map(ToString::to_string).collect()
}

/// Worded as `runtime/failure.ts` words an error that is thrown.
pub fn first_error<'a>(
    path: &str,
    source: &str,
    mut errors: impl Iterator<Item = &'a OxcDiagnostic>,
) -> Result<(), String> {
    let Some(error) = errors.next() else { return Ok(()) };
    // Of two places, such as a declaration and its repeat, the later one is at fault.
    let offset = error.labels.iter().map(|label| label.offset() as usize).max().unwrap_or(0);
    let before = &source[..source.floor_char_boundary(offset)];
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let (line, column) = (before.matches('\n').count() + 1, before[start..].chars().count() + 1);
    let text: String = source[start..].lines().next().unwrap_or("").trim().chars().take(LONGEST_EXCERPT).collect();
    let folder = std::env::current_dir().unwrap_or_default();
    let file = Path::new(path).strip_prefix(folder).unwrap_or(Path::new(path)).display();
    Err(format!("SyntaxError: {}\n    at {file}:{line}:{column}\nline {line}: {text}", error.message))
}

/// The targets of `require("…")` and `import("…")`.
#[derive(Default)]
struct LateImports(Vec<String>);

impl<'a> Visit<'a> for LateImports {
    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        self.0.extend(call.common_js_require().map(|name| name.value.to_string()));
        walk::walk_call_expression(self, call);
    }

    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        if let Expression::StringLiteral(name) = &import.source {
            self.0.push(name.value.to_string());
        }
        walk::walk_import_expression(self, import);
    }
}
