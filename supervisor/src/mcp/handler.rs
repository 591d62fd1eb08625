//! Answers MCP requests from the registry of tools and resources.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceContents, ServerCapabilities,
    ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::form::ClientForm;
use super::progress::with_progress;
use crate::resources::{self, Contents, NotFound};
use crate::tools::{Call, Effect, Registry, Reply, Tool, replace_nul};

type Context = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct Handler {
    pub registry: Arc<Registry>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_resources().build())
            .with_server_info(Implementation::new("heimdall", crate::VERSION).with_title("Heimdall"))
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult, ErrorData> {
        let described = self.registry.describe().await;
        Ok(ListToolsResult::with_all_items(described.into_iter().map(to_listing).collect()))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let (state, responses) = (request.request_state, request.input_responses);
        let form = Arc::new(ClientForm { context, state, responses, question: Default::default() });
        // Whoever holds a tenant's token could answer a form, and so give themselves the operator's files and network.
        let may_ask = self.registry.tenant.config.http_tenant().is_none_or(|tenant| tenant.client_approves);
        let offered = may_ask.then(|| form.clone() as _);
        let call = |call| self.registry.call(&request.name, arguments, Call { form: offered, ..call });
        let reply = with_progress(&form.context, call).await;
        if let Some(question) = form.question.get() {
            return Ok(question.clone().into());
        }
        Ok(to_result(reply.map_err(|unknown| ErrorData::invalid_params(unknown.to_string(), None))?).into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        let fixed = resources::all(&self.registry.tenant).into_iter().filter(|resource| !resource.is_template());
        let listings = fixed.map(|resource| {
            let mut listing = model::Resource::new(resource.uri, resource.name).with_description(resource.description);
            listing.mime_type = resource.mime_type.map(str::to_owned);
            listing
        });
        Ok(ListResourcesResult::with_all_items(listings.collect()))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let templates = resources::all(&self.registry.tenant).into_iter().filter(|resource| resource.is_template());
        let listings = templates.map(|resource| {
            model::ResourceTemplate::new(resource.uri, resource.name).with_description(resource.description)
        });
        Ok(ListResourceTemplatesResult::with_all_items(listings.collect()))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let uri = request.uri.as_str();
        let contents = match with_progress(&context, |call| self.registry.read_resource(uri, call)).await {
            Ok(Contents::Text { mime_type, text }) => ResourceContents::text(text, uri).with_mime_type(mime_type),
            Ok(Contents::Binary { mime_type, bytes }) => {
                ResourceContents::blob(BASE64_STANDARD.encode(bytes), uri).with_mime_type(mime_type)
            }
            Err(error) => {
                let mut message = format!("{error:#}");
                replace_nul(&mut message);
                return Err(match error.is::<NotFound>() {
                    true => ErrorData::resource_not_found(
                        message,
                        Some(serde_json::json!({"uri": uri.replace('\0', "%00")})),
                    ),
                    false => ErrorData::invalid_params(message, None),
                });
            }
        };
        Ok(ReadResourceResult::new(vec![contents]).into())
    }
}

fn to_listing((tool, description): (&Tool, String)) -> model::Tool {
    let hints = ToolAnnotations::new().open_world(tool.open_world);
    let hints = match tool.effect {
        Effect::ReadOnly => hints.read_only(true),
        Effect::Additive => hints.read_only(false).destructive(false),
        Effect::Idempotent => hints.read_only(false).destructive(true).idempotent(true),
        Effect::Destructive => hints.read_only(false).destructive(true),
    };
    model::Tool::new(tool.name.clone(), description, tool.input_schema()).with_annotations(hints)
}

pub fn to_result(reply: Reply) -> CallToolResult {
    // Model APIs refuse an empty text block.
    let text = if reply.text.is_empty() { "(no output)".to_owned() } else { reply.text };
    let images = reply.images.iter().map(|it| ContentBlock::image(BASE64_STANDARD.encode(&it.bytes), it.mime_type));
    let mut result = CallToolResult::success(std::iter::once(ContentBlock::text(text)).chain(images).collect());
    result.structured_content = reply.structured;
    result.is_error = Some(reply.is_error);
    result
}
