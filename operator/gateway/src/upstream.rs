//! A provider's address and key, and the requests that go there.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::time::Duration;

use agentflow_crds::{Dialect, Maker, Provider, Task};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::{Certificate, Client, NoProxy, Proxy, Response, Url};

use crate::{Error, Route};

const DEFAULT_CONCURRENT_CALLS: u32 = 128;
const CONNECT_PATIENCE: Duration = Duration::from_secs(30);
/// A provider that says nothing for this long would hold its reservation and its slot for good.
const SILENCE_PATIENCE: Duration = Duration::from_mins(15);
/// Below the five seconds after which common servers hang up. A call lost to that would have to be charged.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(4);
/// All that a caller may say. Other headers choose an account, a route or an encoding.
const PASSED_HEADERS: [&str; 9] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "openai-beta",
    "originator",
    "session-id",
    "session_id",
    "user-agent",
    "x-app",
];

/// Where a node's calls go.
#[derive(Clone, Debug)]
pub struct Upstream {
    /// What the node's agent speaks there.
    pub dialect: Dialect,
    /// How many calls may be out at once.
    pub max_calls: u32,
    address: Url,
    key: Option<Key>,
    headers: HeaderMap,
}

/// Its values are marked as sensitive, so `Debug` leaves them out.
#[derive(Clone, Debug)]
struct Key {
    variable: String,
    plain: HeaderValue,
    bearer: HeaderValue,
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}

impl Upstream {
    pub(crate) fn new(
        address: &str,
        dialect: Dialect,
        key: Option<(String, String)>,
        provider: &Provider,
    ) -> Result<Self, Error> {
        let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        let address = Url::parse(address).ok().filter(is_plain).ok_or(Error::BadAddress)?;
        let key = key.map(|(variable, key)| match secret(&key).zip(secret(&format!("Bearer {key}"))) {
            Some((plain, bearer)) => Ok(Key { variable, plain, bearer }),
            None => Err(Error::BadKey(variable)),
        });
        let headers = provider.headers.iter().flatten().map(|(name, value)| {
            HeaderName::try_from(name).ok().zip(secret(value)).ok_or_else(|| Error::BadHeader(name.clone()))
        });
        Ok(Self {
            dialect,
            max_calls: provider.max_concurrent_calls.unwrap_or(DEFAULT_CONCURRENT_CALLS),
            address,
            key: key.transpose()?,
            headers: headers.collect::<Result<_, _>>()?,
        })
    }

    /// Its scheme, host and port.
    pub fn origin(&self) -> String {
        self.address.origin().ascii_serialization()
    }

    /// Its host and port.
    pub fn server(&self) -> (&str, Option<u16>) {
        (self.host(), self.address.port_or_known_default())
    }

    /// The variable that its key came from.
    pub fn key_variable(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.variable.as_str())
    }

    /// Whether OpenAI serves `model` here, by itself or behind a proxy.
    pub fn is_openai(&self, model: &str) -> bool {
        let is_theirs = Maker::OPENAI.model_prefixes.iter().any(|prefix| model.starts_with(prefix));
        self.is_at_openai()
            || self.host().ends_with(".openai.azure.com")
            || is_theirs && !model.starts_with("gpt-oss")
    }

    /// Whether it is OpenAI's own API, where a call that names no tier of service gets its project's.
    pub fn is_at_openai(&self) -> bool {
        self.host() == "api.openai.com" || self.is_regional()
    }

    pub(crate) fn is_azure(&self) -> bool {
        self.host().ends_with(".azure.com")
    }

    /// Whether it is OpenAI's API for one region.
    pub(crate) fn is_regional(&self) -> bool {
        self.host().ends_with(".api.openai.com")
    }

    /// At Anthropic, a call that names no region gets its workspace's.
    pub(crate) fn may_choose_region(&self) -> bool {
        self.host() == "api.anthropic.com"
    }

    fn host(&self) -> &str {
        self.address.host_str().unwrap_or_default()
    }

    /// Stands for the account that rate limits apply to.
    pub(crate) fn account(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.origin(), self.key.as_ref().map(|key| &key.plain)).hash(&mut hasher);
        hasher.finish()
    }

    /// An error's text without the key and the manifest's headers, which providers may quote.
    pub fn redact(&self, text: &[u8]) -> Bytes {
        let secrets = self.key.iter().map(|key| &key.plain).chain(self.headers.values());
        let words = secrets.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let secrets = words.filter(|word| crate::keys::is_telling(word.as_bytes()));
        secrets
            .fold(String::from_utf8_lossy(text).into_owned(), |text, secret| text.replace(secret, "[key]"))
            .into()
    }

    /// Where a call to `path` goes. An address for Messages has no `/v1` by custom, and the others have it.
    pub(crate) fn url(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let base = self.address.path().trim_end_matches('/');
        let lacks_version = base.is_empty() && path.starts_with("/v1/messages")
            || self.dialect == Dialect::Messages && !base.ends_with("/v1");
        let mut url = self.address.clone();
        url.set_path(&format!("{base}{}", if lacks_version { path } else { path.trim_start_matches("/v1") }));
        // The only query that a client needs. Any other could set what the body is checked for.
        if query == "beta=true" {
            url.query_pairs_mut().append_pair("beta", "true");
        }
        url
    }

    pub(crate) fn headers(&self, path: &str, given: &[(String, String)]) -> HeaderMap {
        let given = given.iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
        let mut headers: HeaderMap = given
            .filter_map(|(name, value)| HeaderName::try_from(name).ok().zip(value.try_into().ok()))
            .collect();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = &self.key {
            let is_anthropic = path.starts_with("/v1/messages") || self.dialect == Dialect::Messages;
            if is_anthropic && key.variable != "ANTHROPIC_AUTH_TOKEN" {
                headers.insert("x-api-key", key.plain.clone());
            } else {
                headers.insert(AUTHORIZATION, key.bearer.clone());
            }
        }
        headers.extend(self.headers.clone());
        headers
    }
}

/// The hosts that a manifest may have called. By default, all.
#[derive(Clone, Debug, Default)]
pub struct Origins(Option<Vec<String>>);

impl Origins {
    /// Not one.
    pub fn none() -> Self {
        Self(Some(Vec::new()))
    }

    /// Only these. The error names one that is no origin.
    pub fn only(origins: &[String]) -> Result<Self, String> {
        let parse = |text: &String| {
            let url = Url::parse(text).ok().filter(|url| url.origin().is_tuple() && url.path() == "/");
            url.map(|url| url.origin().ascii_serialization())
                .ok_or_else(|| format!("`{text}` is not an origin such as https://api.example.com"))
        };
        origins.iter().map(parse).collect::<Result<_, _>>().map(|origins| Self(Some(origins)))
    }

    /// Whether `url` is at one of them.
    pub fn has(&self, url: &Url) -> bool {
        self.0.as_ref().is_none_or(|origins| origins.contains(&url.origin().ascii_serialization()))
    }

    /// Refuses a provider that is not among them.
    pub fn allow(&self, task: &Task, route: Route) -> Result<Route, Error> {
        match &route {
            Route::Gateway(upstream) if !self.has(&upstream.address) => {
                if task.needs_model() {
                    Err(Error::Forbidden(upstream.origin()))
                } else {
                    Ok(Route::None)
                }
            }
            _ => Ok(route),
        }
    }
}

/// A call that got no response.
#[derive(Debug)]
pub struct Failure {
    /// Whether the provider may have got it.
    pub was_sent: bool,
    /// For people.
    pub message: String,
}

/// One run's connections, made with its caller's proxy and certificates.
#[derive(Debug)]
pub struct Network {
    variables: BTreeMap<String, String>,
    /// Without and with TLS, as certificates take a while to load.
    clients: [OnceLock<Result<Client, String>>; 2],
}

impl Network {
    /// `variables` is the caller's environment.
    pub fn new(variables: &BTreeMap<String, String>) -> Self {
        let matters = |name: &str| name == "SSL_CERT_FILE" || name.to_uppercase().ends_with("_PROXY");
        let kept = variables.iter().filter(|(name, value)| matters(name) && !value.is_empty());
        let variables = kept.map(|(name, value)| (name.to_uppercase(), value.clone())).collect();
        Self { variables, clients: Default::default() }
    }

    /// The part of the caller's environment that it goes by.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// The client for `url`. It follows no redirect, and tries nothing twice.
    pub fn client_for(&self, url: &Url) -> Result<&Client, &String> {
        let is_tls = url.scheme() == "https";
        self.clients[usize::from(is_tls)]
            .get_or_init(|| self.client(is_tls).map_err(|it| format!("{it:#}")))
            .as_ref()
    }

    /// Sends a call. A redirect is not followed, since it would take the key along.
    pub async fn send(
        &self,
        upstream: &Upstream,
        (method, path): (Method, &str),
        headers: &[(String, String)],
        (body, streams): (Bytes, bool),
    ) -> Result<Response, Failure> {
        let (url, origin) = (upstream.url(path), upstream.origin());
        let is_tls = url.scheme() == "https";
        let unsent =
            |why: &String| Failure { was_sent: false, message: format!("cannot call {origin}: {why}") };
        let mut request = self.client_for(&url).map_err(unsent)?.request(method, url);
        if streams && !is_tls {
            // Some local servers hang up after a stream without saying so, and the next call would be lost.
            request = request.header(CONNECTION, "close");
        }
        request.headers(upstream.headers(path, headers)).body(body).send().await.map_err(|error| Failure {
            was_sent: !error.is_connect() && !error.is_builder(),
            ..unsent(&anyhow::Error::new(error.without_url()).root_cause().to_string())
        })
    }

    fn client(&self, is_tls: bool) -> anyhow::Result<Client> {
        #[expect(deprecated, reason = "ring is what the rest of the program uses")]
        drop(tokio_rustls::rustls::crypto::ring::default_provider().install_default());
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_PATIENCE)
            .read_timeout(SILENCE_PATIENCE)
            .pool_idle_timeout(IDLE_CONNECTION_LIFE);
        let variable = |name| self.variables.get(name);
        if let Some(proxy) =
            variable(if is_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" }).or(variable("ALL_PROXY"))
        {
            let direct =
                format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").map_or("", String::as_str));
            let proxy = Proxy::all(proxy).map_err(|_| anyhow::anyhow!("the proxy's address is not a URL"))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&direct)));
        }
        match variable("SSL_CERT_FILE") {
            _ if !is_tls => builder = builder.tls_certs_only([]),
            Some(path) => {
                let bundle = std::fs::read(path).map_err(|error| anyhow::anyhow!("{path}: {error}"))?;
                builder = builder.tls_certs_only(Certificate::from_pem_bundle(&bundle)?);
            }
            None => {}
        }
        Ok(builder.build()?)
    }
}
