//! The protocol's methods. Nothing of a request goes upstream but the parameters named here.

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

use super::Visit;
use crate::toolbox::upstream::Fault;

type Context = RequestContext<RoleServer>;
type Result<T> = std::result::Result<T, ErrorData>;

impl Visit {
    pub(super) fn describe(&self, fault: Fault) -> ErrorData {
        match fault {
            Fault::Refused(refusal) => refusal,
            Fault::Unreachable(cause) | Fault::Unanswered(cause) => ErrorData::internal_error(
                format!("The MCP server {} cannot be reached: {cause}.", self.upstream.name),
                None,
            ),
        }
    }

    /// What the server behind offers, less the notices that would need a session.
    async fn offer(&self) -> Result<ServerConfig> {
        let session = self.upstream.session().await.map_err(|fault| self.describe(fault))?;
        let mut offer = self.get_info();
        if let Some(behind) = session.peer_info() {
            offer.capabilities.prompts = behind.capabilities.prompts.as_ref().map(|_| Default::default());
            offer.capabilities.resources = behind.capabilities.resources.as_ref().map(|_| Default::default());
            offer.instructions = behind.instructions.clone();
        }
        Ok(offer)
    }
}

macro_rules! pass_lists_through {
    ($($method:ident $list:ty),+) => {$(
        async fn $method(&self, page: Option<PaginatedRequestParams>, _: Context) -> Result<$list> {
            let page = &page.map(|page| PaginatedRequestParams::default().with_cursor(page.cursor));
            let list = self.upstream.read(|peer| async move { peer.$method(page.clone()).await }).await;
            list.map_err(|fault| self.describe(fault))
        }
    )+};
}

impl ServerHandler for Visit {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("watchbill", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(&self, request: InitializeRequestParams, _: Context) -> Result<InitializeResult> {
        let agreed = self.negotiate_initialize(&request)?.protocol_version;
        Ok(self.offer().await?.with_protocol_version(agreed))
    }

    async fn discover(&self, _: Context) -> Result<DiscoverResult> {
        Ok(DiscoverResult::from_server_info(
            self.supported_protocol_versions().into_owned(),
            self.offer().await?,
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
        (request.meta, request.input_responses, request.request_state) = (None, None, None);
        let request = &request;
        let prompt = self.upstream.read(|peer| async move { peer.get_prompt(request.clone()).await }).await;
        prompt.map(Into::into).map_err(|fault| self.describe(fault))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse> {
        let request = &ReadResourceRequestParams::new(request.uri);
        let resource =
            self.upstream.read(|peer| async move { peer.read_resource(request.clone()).await }).await;
        resource.map(Into::into).map_err(|fault| self.describe(fault))
    }
}
