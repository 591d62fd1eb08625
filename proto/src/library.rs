//! Where JavaScript jobs find what the supervisor keeps for them.

/// The variable that names the folder of snippets.
pub const SNIPPETS_VARIABLE: &str = "HEIMDALL_SNIPPETS";
/// The variable that names the `node_modules` folder of installed packages.
pub const PACKAGES_VARIABLE: &str = "NODE_PATH";
/// The variable that names the `node_modules` folder with the TypeScript compiler.
pub const COMPILER_VARIABLE: &str = "HEIMDALL_TYPESCRIPT";

pub const SNIPPET_EXTENSION: &str = ".ts";
const LONGEST_NAME: usize = 100;

/// The name of a snippet's file, which is a single path component.
pub fn snippet_file(name: &str) -> Result<String, String> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(legal) {
        return Ok(format!("{name}{SNIPPET_EXTENSION}"));
    }
    let shown: String = name.chars().take(LONGEST_NAME).collect();
    Err(format!(
        "{shown:?} is not a valid snippet name; use 1 to {LONGEST_NAME} letters, digits, hyphens or underscores"
    ))
}
