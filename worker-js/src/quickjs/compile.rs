//! Removes types, and remembers where the printed code came from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use oxc::allocator::Allocator;
use oxc::ast::AstKind;
use oxc::ast::ast::{ArrowFunctionExpression, Function};
use oxc::ast_visit::Visit;
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::syntax::module_record::ModuleRecord;
use oxc::syntax::scope::ScopeFlags;
use oxc::transformer::{JsxOptions, TransformOptions, Transformer};

use crate::prepare::syntax;

/// What CommonJS gives a file, in the order of its wrapper's parameters.
const COMMONJS_NAMES: [&str; 5] = ["module", "exports", "require", "__dirname", "__filename"];

/// A line and a column, from 0.
type Position = (u32, u32);

thread_local! {
    /// For each file, printed positions in order, with their origins.
    static ORIGINS: RefCell<HashMap<String, Vec<(Position, Position)>>> = RefCell::default();
}

pub struct Compiled {
    /// A module, or an expression for the function that runs a CommonJS file. Its first line is ours.
    pub code: String,
    pub commonjs: bool,
}

pub fn compile(path: &str, source: &str) -> Result<Compiled, String> {
    let allocator = Allocator::default();
    let (mut parsed, scoping) = syntax::parse(&allocator, path, source)?;
    if let Some(guarded) = guard_namespaces(source, &parsed.module_record) {
        return compile(path, &guarded);
    }
    let mut awaits = TopLevelAwait(false);
    awaits.visit_program(&parsed.program);
    let is_module =
        parsed.module_record.has_module_syntax || awaits.0 || path.ends_with(".mjs") || path.ends_with(".mts");
    let is_script = !parsed.program.source_type.is_module();

    let options = TransformOptions { jsx: JsxOptions::disable(), ..TransformOptions::default() };
    let transformed =
        Transformer::new(&allocator, Path::new(path), &options).build_with_scoping(scoping, &mut parsed.program);
    syntax::first_error(path, source, transformed.diagnostics.errors())?;
    let free = syntax::free_names(&transformed.scoping);
    let borrowed: Vec<&str> = COMMONJS_NAMES.into_iter().filter(|name| free.contains(*name)).collect();
    let commonjs = !is_module && (is_script || !borrowed.is_empty());
    parsed.program.hashbang = None;
    if commonjs {
        // The transformer marks a file whose imports were all types with `export {}`.
        parsed.program.body.retain(|statement| !statement.is_module_declaration());
    }

    let options = CodegenOptions { source_map_path: Some(path.into()), ..CodegenOptions::default() };
    let printed = Codegen::new().with_options(options).build(&parsed.program);
    let tokens = printed.map.iter().flat_map(|map| map.get_tokens());
    let origins = tokens.map(|at| ((at.get_dst_line() + 1, at.get_dst_col()), (at.get_src_line(), at.get_src_col())));
    ORIGINS.with_borrow_mut(|files| files.insert(path.to_owned(), origins.collect()));

    let code = match commonjs {
        true => format!("(function ({}) {{\n{}\n}})", COMMONJS_NAMES.join(", "), printed.code),
        false => format!("const {{ {} }} = import.meta.commonjs ?? {{}};\n{}", borrowed.join(", "), printed.code),
    };
    Ok(Compiled { code, commonjs })
}

/// Turns `import * as fs` of a built-in module into `import      fs`, whose missing members are errors and not undefined.
fn guard_namespaces(source: &str, record: &ModuleRecord<'_>) -> Option<String> {
    let mut guarded = None;
    for entry in record.import_entries.iter().filter(|entry| entry.import_name.is_namespace_object()) {
        let (name, before) =
            (&entry.module_request.name, entry.statement_span.start as usize..entry.local_name.span.start as usize);
        let is_file = name.starts_with(['.', '/']) || name.starts_with("file:");
        if !is_file && matches!(&source[before.clone()], "import * as " | "import*as ") {
            let blanked = format!("{:1$}", "import", before.len());
            guarded.get_or_insert_with(|| source.to_owned()).replace_range(before, &blanked);
        }
    }
    guarded
}

struct TopLevelAwait(bool);

impl<'a> Visit<'a> for TopLevelAwait {
    fn enter_node(&mut self, node: AstKind<'a>) {
        self.0 |= match node {
            AstKind::AwaitExpression(_) => true,
            AstKind::ForOfStatement(statement) => statement.r#await,
            AstKind::VariableDeclaration(declaration) => declaration.kind.is_await(),
            _ => false,
        };
    }

    fn visit_function(&mut self, _: &Function<'a>, _: ScopeFlags) {}

    fn visit_arrow_function_expression(&mut self, _: &ArrowFunctionExpression<'a>) {}
}

/// Where a place in compiled code is in its source. Both count from 1.
pub fn origin(path: String, line: u32, column: u32) -> Option<Vec<u32>> {
    let printed = (line.checked_sub(1)?, column.saturating_sub(1));
    ORIGINS.with_borrow(|files| {
        let origins = files.get(&path)?;
        let after = origins.partition_point(|(at, _)| *at <= printed);
        let nearest =
            origins[..after].last().filter(|(at, _)| at.0 == printed.0).or(origins.get(after)).or(origins.last());
        nearest.map(|(_, (line, column))| vec![line + 1, column + 1])
    })
}
