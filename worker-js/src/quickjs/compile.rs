//! Removes types, and remembers where the printed code came from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use oxc::allocator::Allocator;
use oxc::codegen::{Codegen, CodegenOptions};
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
    let free = syntax::free_names(&scoping);
    let borrowed: Vec<&str> = COMMONJS_NAMES.into_iter().filter(|name| free.contains(*name)).collect();
    let is_module = parsed.module_record.has_module_syntax || parsed.program.source_type.is_module();
    let commonjs = !is_module && (!borrowed.is_empty() || parsed.program.source_type.is_commonjs());

    let options = TransformOptions { jsx: JsxOptions::disable(), ..TransformOptions::default() };
    let transformed =
        Transformer::new(&allocator, Path::new(path), &options).build_with_scoping(scoping, &mut parsed.program);
    syntax::first_error(path, source, transformed.diagnostics.errors())?;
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
