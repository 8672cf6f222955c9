//! The MCP methods that the gateway serves. Only the request parameters named here are forwarded upstream.

use std::pin::pin;

use futures_util::StreamExt;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, DiscoverResult, GetPromptRequestParams, GetPromptResponse,
        Implementation, InitializeRequestParams, InitializeResult, ListPromptsResult,
        ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
        ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities, ServerConfig,
        SubscriptionFilter,
    },
    service::{RequestContext, SubscriptionContext},
};
use tokio::sync::oneshot;
use watchbill_pipeline::rejected::{self, InputKind};
use watchbill_runs::toolbox::upstream::{ChangedList, UpstreamError};

use super::{GatewayRequest, questions::ReplyTo};

type Context = RequestContext<RoleServer>;
type Result<T> = std::result::Result<T, ErrorData>;

impl GatewayRequest {
    pub(super) fn to_mcp_error(&self, fault: UpstreamError) -> ErrorData {
        match fault {
            UpstreamError::Refused(refusal) => refusal,
            UpstreamError::Unreachable(cause) | UpstreamError::Unanswered(cause) => {
                ErrorData::internal_error(
                    format!("The MCP server {} cannot be reached: {cause}.", self.upstream.name),
                    None,
                )
            }
        }
    }

    /// The upstream server's capabilities and instructions, as far as the gateway passes them on.
    async fn advertised_config(&self) -> Result<ServerConfig> {
        let session = self.upstream.session().await.map_err(|fault| self.to_mcp_error(fault))?;
        let mut advertised_config = self.get_info();
        if let Some(behind) = session.peer_info() {
            let capabilities = &mut advertised_config.capabilities;
            capabilities.prompts.take_if(|_| behind.capabilities.prompts.is_none());
            capabilities.resources.take_if(|_| behind.capabilities.resources.is_none());
            advertised_config.instructions = behind.instructions.clone();
        }
        Ok(advertised_config)
    }
}

macro_rules! pass_lists_through {
    ($($method:ident $list:ty),+) => {$(
        async fn $method(&self, page: Option<PaginatedRequestParams>, _: Context) -> Result<$list> {
            let page = &page.map(|page| PaginatedRequestParams::default().with_cursor(page.cursor));
            let list = self.upstream.send_idempotent(|peer| async move { peer.$method(page.clone()).await }).await;
            list.map_err(|fault| self.to_mcp_error(fault))
        }
    )+};
}

impl ServerHandler for GatewayRequest {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_prompts()
                .enable_prompts_list_changed()
                .enable_resources()
                .enable_resources_list_changed()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new("watchbill", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(&self, request: InitializeRequestParams, _: Context) -> Result<InitializeResult> {
        let agreed = self.negotiate_initialize(&request)?.protocol_version;
        Ok(self.advertised_config().await?.with_protocol_version(agreed))
    }

    async fn discover(&self, _: Context) -> Result<DiscoverResult> {
        Ok(DiscoverResult::from_server_info(
            self.supported_protocol_versions().into_owned(),
            self.advertised_config().await?,
        ))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse> {
        if let Some(state) = request.request_state {
            let reply = self.continue_call(&state, request.input_responses.unwrap_or_default()).await;
            return reply.map_err(|error| ErrorData::invalid_params(error.message, None))?;
        }
        let (reply_to, reply) = oneshot::channel();
        self.gateway.calls.spawn(self.clone().call(request, context, ReplyTo::FirstRequest(reply_to)));
        reply.await.map_err(|_| ErrorData::internal_error("The gateway failed.", None))?
    }

    async fn list_tools(&self, page: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult> {
        let cursor = page.and_then(|page| page.cursor);
        let list =
            self.upstream.list_tools(cursor.as_deref()).await.map_err(|fault| self.to_mcp_error(fault))?;
        let server = &self.upstream.name;
        let causes = Vec::from_iter(
            list.unreadable.iter().map(|(name, fault)| format!("{server}/{name} is left out: {fault}")),
        );
        rejected::record(&self.caller, InputKind::McpTool, &causes).await;
        Ok(list.readable)
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        accepted.resource_subscriptions = None;
        Some(accepted)
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<()> {
        let mut changes = pin!(self.clone().changes().await.take_until(context.cancelled()));
        while let Some(change) = changes.next().await {
            // The sink refuses a change that the client did not ask to hear of.
            drop(match change {
                ChangedList::Tools => context.sink().notify_tool_list_changed().await,
                ChangedList::Prompts => context.sink().notify_prompt_list_changed().await,
                ChangedList::Resources => context.sink().notify_resource_list_changed().await,
            });
        }
        Ok(())
    }

    pass_lists_through!(
        list_prompts ListPromptsResult,
        list_resources ListResourcesResult,
        list_resource_templates ListResourceTemplatesResult
    );

    async fn get_prompt(&self, mut request: GetPromptRequestParams, _: Context) -> Result<GetPromptResponse> {
        request.meta = None;

        let request = &request;
        let prompt = self
            .upstream
            .send_idempotent(|peer| async move { peer.get_prompt_once(request.clone()).await })
            .await;
        prompt.map_err(|fault| self.to_mcp_error(fault))
    }

    async fn read_resource(
        &self,
        mut request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse> {
        request.meta = None;
        let request = &request;
        let resource = self
            .upstream
            .send_idempotent(|peer| async move { peer.read_resource_once(request.clone()).await })
            .await;
        resource.map_err(|fault| self.to_mcp_error(fault))
    }
}
