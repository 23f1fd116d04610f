//! Signed calls to one region, tried again while that may help.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use reqsign_aws_v4::{Credential, RequestSigner, SharedConfig};
use reqsign_core::{Context, Signer};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::credentials::Sources;
use crate::query::{Query, Refusals};
use crate::{Error, Variables, partition};

const USUAL_TRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_POLL: Duration = Duration::from_secs(5);
/// As AWS's own clients have them, without those that only other services give, or that ECR gives for a quota.
const THROTTLES: [&str; 10] = [
    "BandwidthLimitExceeded",
    "EC2ThrottledException",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];
/// How the names of actions start that change nothing.
const READS: [&str; 3] = ["Describe", "Get", "List"];

#[derive(Clone, Copy)]
pub(crate) struct Service {
    name: &'static str,
    host: &'static str,
    /// What a JSON service has before the names of its actions.
    prefix: Option<&'static str>,
}

impl Service {
    const EC2: Self = Self { name: "ec2", host: "ec2", prefix: None };
    pub(crate) const ECS: Self =
        Self { name: "ecs", host: "ecs", prefix: Some("AmazonEC2ContainerServiceV20141113") };
    pub(crate) const ECR: Self =
        Self { name: "ecr", host: "api.ecr", prefix: Some("AmazonEC2ContainerRegistry_V20150921") };
}

#[derive(Default, Deserialize)]
pub(crate) struct Refusal {
    #[serde(rename = "Code", alias = "__type")]
    code: String,
    #[serde(default, rename = "Message", alias = "message")]
    message: String,
}

/// The user's account, in one region.
#[derive(Clone, Debug)]
pub struct Account {
    pub(crate) region: String,
    context: Context,
    signer: Signer<Credential>,
    tries: u32,
    /// Stands in for every service's own.
    endpoint: Option<String>,
    has_written: Arc<AtomicBool>,
}

impl Account {
    /// Finds the credentials, and makes no call with them.
    pub async fn open(variables: &Variables, region: &str) -> Result<Self, Error> {
        let tries = variables.get("AWS_MAX_ATTEMPTS").map_or(Ok(USUAL_TRIES), str::parse).ok();
        let tries = tries.filter(|it| *it > 0);
        let tries = tries.ok_or_else(|| Error::Unfit("AWS_MAX_ATTEMPTS is not a number from 1".into()))?;
        let context = variables.context(region);
        let profile = SharedConfig::new().load(&context).await.map_err(|it| no_credentials(&it))?;
        let signer = Signer::new(context.clone(), Sources, RequestSigner::new("ec2", region));
        signer.credential_for(None).await.map_err(|it| no_credentials(&it))?;
        Ok(Self {
            region: region.into(),
            context,
            signer,
            tries,
            endpoint: profile.endpoint_url().map(Into::into),
            has_written: Arc::default(),
        })
    }

    /// Whether any call so far may have made something.
    pub fn has_written(&self) -> bool {
        self.has_written.load(Ordering::Relaxed)
    }

    pub(crate) fn url(&self, service: Service) -> String {
        let own = self.context.env_var(&format!("AWS_ENDPOINT_URL_{}", service.name.to_uppercase()));
        own.or_else(|| self.endpoint.clone()).unwrap_or_else(|| {
            format!("https://{}.{}.{}/", service.host, self.region, partition::domain(&self.region))
        })
    }

    pub(crate) async fn ec2<T: DeserializeOwned>(&self, query: Query) -> Result<T, Error> {
        let body = self.call(Service::EC2, query.action, query.body().into(), query.lag).await?;
        quick_xml::de::from_reader(&*body).map_err(|error| unreadable(query.action, &error))
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        service: Service,
        action: &'static str,
        request: &Value,
    ) -> Result<T, Error> {
        let body = self.call(service, action, request.to_string().into(), None).await?;
        serde_json::from_slice(&body).map_err(|error| unreadable(action, &error))
    }

    /// Every call of ours may be repeated. `lag` is the code that means "not yet".
    async fn call(
        &self,
        service: Service,
        action: &'static str,
        body: Bytes,
        lag: Option<&str>,
    ) -> Result<Bytes, Error> {
        self.has_written.fetch_or(!READS.iter().any(|it| action.starts_with(it)), Ordering::Relaxed);
        let (mut pause, mut tries, mut unanswered) = (FIRST_PAUSE, 0, None);
        loop {
            tries += 1;
            let error = match self.send(service, action, body.clone(), tries).await {
                Ok(body) => return Ok(body),
                Err(error) => error,
            };
            let may_pass = match &error {
                Error::Unanswered { .. } => {
                    unanswered = Some(error.clone());
                    true
                }
                Error::Throttled { .. } => true,
                error => lag.is_some_and(|code| error.has_code(code)),
            };
            if !may_pass {
                return Err(error);
            } else if tries >= self.tries {
                return Err(unanswered.unwrap_or(error));
            }
            sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn send(
        &self,
        service: Service,
        action: &'static str,
        body: Bytes,
        tries: u32,
    ) -> Result<Bytes, Error> {
        let request = http::Request::post(self.url(service))
            .header("x-amz-content-sha256", hex::encode(digest(&SHA256, &body)));
        let request = match service.prefix {
            Some(prefix) => request
                .header(CONTENT_TYPE, "application/x-amz-json-1.1")
                .header("x-amz-target", format!("{prefix}.{action}")),
            None => request.header(CONTENT_TYPE, "application/x-www-form-urlencoded; charset=utf-8"),
        };
        let request = request.body(body).ok().filter(|it| it.uri().scheme().is_some());
        let (mut head, body) =
            request.ok_or_else(|| Error::Unfit("the endpoint of AWS is not a URL".into()))?.into_parts();
        let signer = self.signer.clone().with_request_signer(RequestSigner::new(service.name, &self.region));
        signer.sign(&mut head, None).await.map_err(|it| no_credentials(&it))?;
        let response = self.context.http_send(http::Request::from_parts(head, body)).await;
        let response = response.map_err(|error| Error::Unanswered { action, cause: error.to_string() })?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(refusal(action, &response, tries))
        }
    }
}

pub(crate) fn refusal(action: &'static str, response: &http::Response<Bytes>, tries: u32) -> Error {
    let (status, body) = (response.status(), &**response.body());
    let said = serde_json::from_slice(body).ok();
    let said = said.or_else(|| quick_xml::de::from_reader::<_, Refusals>(body).ok()?.first());
    let Refusal { code, message } =
        said.unwrap_or_else(|| Refusal { code: status.to_string(), ..Refusal::default() });
    // It may have a namespace before it, and a URL after it.
    let code = code.split(':').next().and_then(|it| it.rsplit('#').next()).unwrap_or_default().to_owned();
    // What follows is a kilobyte that only another call can read.
    let message = message.split(" Encoded authorization failure message").next().unwrap_or_default().into();
    if THROTTLES.contains(&code.as_str()) || status == http::StatusCode::TOO_MANY_REQUESTS {
        Error::Throttled { action, code, tries }
    } else if status.is_server_error() && !code.starts_with("Insufficient")
        || code.starts_with("RequestTimeout")
    {
        Error::Unanswered { action, cause: format!("{code} {message}").trim().into() }
    } else {
        Error::Refused { action, code, message }
    }
}

fn no_credentials(error: &reqsign_core::Error) -> Error {
    Error::Credentials(format!("there are no AWS credentials: {error}"))
}

fn unreadable(action: &'static str, error: &dyn std::fmt::Display) -> Error {
    Error::Unanswered { action, cause: format!("its reply cannot be read: {error}") }
}

/// Paces the looks at something that takes its time.
#[derive(Debug)]
pub struct Polling {
    began: Instant,
    patience: Duration,
}

impl Polling {
    /// For this long at most.
    pub fn new(patience: Duration) -> Self {
        Self { began: Instant::now(), patience }
    }

    /// Pauses before the next look. False if the time is up.
    pub async fn again(&self) -> bool {
        let waited = self.began.elapsed();
        if waited < self.patience {
            sleep((waited / 4).clamp(FIRST_PAUSE, LONGEST_POLL)).await;
        }
        waited < self.patience
    }
}
