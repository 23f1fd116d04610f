//! The tools of an MCP server.

use std::collections::BTreeMap;
use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use rmcp::service::RunningService;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{Peer, RoleClient, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::{Arguments, NAME_BYTES, Outcome, Spec, Tool};

/// A server may first have to be downloaded.
const START: Duration = Duration::from_mins(2);
const CALL: Duration = Duration::from_mins(10);
const GOODBYE: Duration = Duration::from_secs(1);
const MESSAGE_BYTES: usize = 16 << 20;

/// A session with one server. Errors are messages for people.
pub struct McpClient {
    session: RunningService<RoleClient, ()>,
    tools: Vec<rmcp::model::Tool>,
}

impl McpClient {
    /// With a server that has been started, through its stdout and stdin.
    pub async fn over_pipes(
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stdin: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, String> {
        Self::over(AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MESSAGE_BYTES)).await
    }

    /// With a server that speaks streamable HTTP.
    pub async fn over_http(url: &str, headers: &BTreeMap<String, String>) -> Result<Self, String> {
        let headers = headers.iter().map(|(name, value)| {
            let parsed = name.parse().ok().zip(value.parse().ok());
            parsed.ok_or_else(|| format!("the header `{name}` is not valid"))
        });
        let config = StreamableHttpClientTransportConfig::with_uri(url)
            .custom_headers(headers.collect::<Result<_, _>>()?);
        let connected =
            Self::over(StreamableHttpClientTransport::with_client(http_client(url)?, config)).await;
        // An address may hold a key.
        let shown = reqwest::Url::parse(url).map_or_else(|_| url.into(), String::from);
        connected.map_err(|cause| cause.replace(&shown, "its address"))
    }

    async fn over(transport: impl Transport<RoleClient> + 'static) -> Result<Self, String> {
        let connect = async {
            let session = ().serve(transport).await.map_err(|error| causes(&error))?;
            let has_tools = session.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
            let listed = if has_tools { session.list_all_tools().await } else { Ok(Vec::new()) };
            let mut tools = listed.map_err(|error| causes(&error))?;
            // The same order every time keeps the model's cache.
            tools.sort_by(|one, other| one.name.cmp(&other.name));
            Ok(Self { session, tools })
        };
        let connected = timeout(START, Box::pin(connect)).await;
        connected.unwrap_or_else(|_| Err(format!("it did not answer in {}s", START.as_secs())))
    }

    /// Its tools, named `mcp__SERVER__TOOL`.
    pub fn tools<'a>(&self, server: &str) -> Vec<Box<dyn Tool + 'a>> {
        let offer = |tool: &rmcp::model::Tool| {
            let mut description = tool.description.as_deref().unwrap_or_default().to_owned();
            let schema = wire_schema((*tool.input_schema).clone(), &mut description);
            let spec = Spec {
                name: wire_name(&format!("mcp__{server}__{}", tool.name)),
                description,
                schema,
                only_reads: tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true)),
            };
            Box::new(Remote { spec, name: tool.name.to_string(), peer: self.session.peer().clone() }) as _
        };
        self.tools.iter().map(offer).collect()
    }

    /// Tells the server that the session is over.
    pub async fn close(self) {
        _ = timeout(GOODBYE, self.session.cancel()).await;
    }
}

fn http_client(url: &str) -> Result<reqwest::Client, String> {
    // It fails only if there is a provider already.
    #[expect(deprecated, reason = "ring is what the rest of the program uses")]
    drop(tokio_rustls::rustls::crypto::ring::default_provider().install_default());
    // A redirect would take the headers to another server.
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // Plain HTTP must work on a system without root certificates.
    let builder = if url.starts_with("http://") { builder.tls_certs_only([]) } else { builder };
    builder.build().map_err(|error| causes(&error))
}

/// A name that every API takes. A long one ends in a hash, so that it stays distinct.
fn wire_name(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    if plain.len() <= NAME_BYTES {
        return plain;
    }
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("{}_{:08x}", &plain[..NAME_BYTES - 9], hasher.finish() >> 32)
}

/// A schema that every API takes. What they refuse at its top, and the whole call with it, joins the `description`.
fn wire_schema(mut schema: Map<String, Value>, description: &mut String) -> Value {
    let refused = ["allOf", "anyOf", "enum", "not", "oneOf"];
    let rules: Map<_, _> = refused.into_iter().filter_map(|key| schema.remove_entry(key)).collect();
    if !rules.is_empty() {
        description
            .extend(["\n\nThe arguments must also match this schema: ", &Value::from(rules).to_string()]);
    }
    schema.entry("type").or_insert(json!("object"));
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}

fn causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| (*error).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text.extend([": ", &cause]);
        }
    }
    text
}

struct Remote {
    spec: Spec,
    /// As the server knows it.
    name: String,
    peer: Peer<RoleClient>,
}

impl Tool for Remote {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn call(&self, arguments: Arguments, _max_bytes: usize) -> BoxFuture<'_, Outcome> {
        let request = CallToolRequestParams::new(self.name.clone()).with_arguments(arguments);
        async move {
            match timeout(CALL, self.peer.call_tool(request)).await {
                Ok(Ok(result)) if result.is_error == Some(true) => Err(text_of(&result)),
                Ok(Ok(result)) => Ok(text_of(&result)),
                Ok(Err(rmcp::ServiceError::McpError(error))) => Err(error.message.into()),
                // The cause would show the server's address, which may hold a key.
                Ok(Err(_)) => {
                    Err("the connection to the server failed; the call may have taken effect".into())
                }
                Err(_) => Err(format!("no answer in {}s; the call may have taken effect", CALL.as_secs())),
            }
        }
        .boxed()
    }
}

fn text_of(result: &CallToolResult) -> String {
    let texts = result.content.iter().map(|block| match block {
        ContentBlock::Text(block) => block.text.as_str(),
        ContentBlock::Resource(block)
            if let ResourceContents::TextResourceContents { text, .. } = &block.resource =>
        {
            text
        }
        ContentBlock::ResourceLink(link) => &link.uri,
        _ => "[Content that is not text was left out.]",
    });
    match &result.structured_content {
        Some(value) if result.content.is_empty() => value.to_string(),
        _ => texts.collect::<Vec<_>>().join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_at_the_top_of_a_schema_is_told_in_words() {
        let (schema, mut description) = (json!({"anyOf": [{"required": ["a"]}]}), String::new());
        let sent = wire_schema(schema.as_object().unwrap().clone(), &mut description);
        assert_eq!(sent, json!({"type": "object", "properties": {}}));
        assert!(description.ends_with(&schema.to_string()), "{description}");
    }
}
