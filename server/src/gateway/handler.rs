//! The MCP methods that the gateway serves. Only the request parameters named here are forwarded upstream.

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, DiscoverResult, GetPromptRequestParams, GetPromptResponse,
        Implementation, InitializeRequestParams, InitializeResult, ListPromptsResult,
        ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
        ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use watchbill_runs::toolbox::upstream::UpstreamError;

use super::GatewayRequest;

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

    /// The upstream server's capabilities and instructions, without the change notifications, which would need a
    /// session.
    async fn advertised_config(&self) -> Result<ServerConfig> {
        let session = self.upstream.session().await.map_err(|fault| self.to_mcp_error(fault))?;
        let mut advertised_config = self.get_info();
        if let Some(behind) = session.peer_info() {
            advertised_config.capabilities.prompts =
                behind.capabilities.prompts.as_ref().map(|_| Default::default());
            advertised_config.capabilities.resources =
                behind.capabilities.resources.as_ref().map(|_| Default::default());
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
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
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
        let call = self.gateway.calls.spawn(self.clone().call(request, context));
        call.await.map_err(|_| ErrorData::internal_error("The gateway failed.", None))?.map(Into::into)
    }

    pass_lists_through!(
        list_tools ListToolsResult,
        list_prompts ListPromptsResult,
        list_resources ListResourcesResult,
        list_resource_templates ListResourceTemplatesResult
    );

    async fn get_prompt(&self, mut request: GetPromptRequestParams, _: Context) -> Result<GetPromptResponse> {
        request.meta = None;
        request.input_responses = None;
        request.request_state = None;
        let request = &request;
        let prompt =
            self.upstream.send_idempotent(|peer| async move { peer.get_prompt(request.clone()).await }).await;
        prompt.map(Into::into).map_err(|fault| self.to_mcp_error(fault))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse> {
        let request = &ReadResourceRequestParams::new(request.uri);
        let resource = self
            .upstream
            .send_idempotent(|peer| async move { peer.read_resource(request.clone()).await })
            .await;
        resource.map(Into::into).map_err(|fault| self.to_mcp_error(fault))
    }
}
