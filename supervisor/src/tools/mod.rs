//! The tools. MCP and the command line call them through one [`Registry`].

mod background;
mod bash;
mod call;
pub mod execution;
pub mod files;
mod javascript;
mod packages;
mod permissions;
mod project;
mod python;
mod reference;
mod registry;
mod reply;
pub mod sandbox;
mod schema;
mod snippets;
mod tool;

pub use background::Background;
pub use call::Call;
pub use reference::reference;
pub use registry::{Registry, UnknownTool};
pub(crate) use reply::replace_nul;
pub use reply::{Image, Reply};
pub use schema::{Kind, Param};
pub use tool::{Effect, InvalidArguments, Tool};

use crate::tenant::Tenant;

/// Every tool of a tenant, in the order in which clients list them. This runs at start-up, so it does no I/O.
fn all(tenant: &Tenant) -> Vec<Tool> {
    let mut tools = vec![bash::tool(), python::tool(), javascript::tool(), background::tool(), packages::tool()];
    tools.extend(files::tools());
    tools.extend(project::tools(tenant));
    tools.extend(snippets::tools());
    tools.extend(sandbox::tools());
    tools.extend(permissions::tools());
    tools.extend(crate::databases::tools::all(tenant));
    tools
}
