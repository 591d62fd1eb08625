//! Keeps errors on their own lines.
//!
//! Bun moves the value of a `null` constant, or of a local that is read once, to where it is used. An error there is
//! then blamed on the declaration's line. No setting turns that off, but a statement in between does.

use oxc::allocator::{Allocator, Vec as ArenaVec};
use oxc::ast::ast::{Statement, VariableDeclaration};
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::Scoping;

use crate::prepare::{Module, syntax};

/// It does nothing, but `0` ends a run of constants and `debugger` is never removed.
/// `runtime/failure.ts` takes it out of the lines that it quotes.
const BARRIER: &str = ";0;debugger;";
/// More than this was not written by hand, and is not worth parsing twice.
const LARGEST_SOURCE: usize = 256 << 10;

pub fn pin(module: &mut Module) {
    let source = &module.source;
    if source.len() > LARGEST_SOURCE || !source.contains('\n') || !(source.contains("const") || source.contains("let"))
    {
        return;
    }
    let allocator = Allocator::default();
    let Ok((parsed, scoping)) = syntax::parse(&allocator, &module.path, source) else { return };
    let mut places = Places { source, scoping: &scoping, depth: 0, offsets: vec![] };
    places.visit_program(&parsed.program);
    places.offsets.sort_unstable();
    let starts = [0].into_iter().chain(places.offsets.iter().copied());
    let ends = places.offsets.iter().copied().chain([source.len()]);
    module.source = starts.zip(ends).map(|(start, end)| &source[start..end]).collect::<Vec<_>>().join(BARRIER);
}

struct Places<'s> {
    source: &'s str,
    scoping: &'s Scoping,
    depth: usize,
    offsets: Vec<usize>,
}

impl Places<'_> {
    fn consider(&mut self, declaration: &VariableDeclaration<'_>) {
        let (start, end) = (declaration.span.start as usize, declaration.span.end as usize);
        let mut values = declaration.declarations.iter().filter_map(|declarator| declarator.init.as_ref());
        if declaration.kind.is_const() && values.any(|value| value.get_inner_expression().is_null_or_undefined()) {
            self.offsets.push(start);
        }
        let names = declaration.declarations.iter().filter_map(|declarator| declarator.id.get_binding_identifier());
        let mut uses = names.map(|name| self.scoping.get_resolved_reference_ids(name.symbol_id()).len());
        let ends_line = self.source[end..].trim_start_matches([' ', '\t']).starts_with(['\r', '\n', '/']);
        if self.depth > 1 && ends_line && uses.any(|count| count == 1) {
            self.offsets.push(end);
        }
    }
}

impl<'a> Visit<'a> for Places<'_> {
    fn visit_statements(&mut self, statements: &ArenaVec<'a, Statement<'a>>) {
        self.depth += 1;
        for statement in statements {
            if let Statement::VariableDeclaration(declaration) = statement {
                self.consider(declaration);
            }
        }
        walk::walk_statements(self, statements);
        self.depth -= 1;
    }
}
