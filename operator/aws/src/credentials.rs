//! Finds the user's credentials where AWS's own clients do. The finding is reqsign's, and the I/O is ours.

use std::collections::BTreeMap;
use std::fmt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use agentflow_gateway::Network;
use bytes::Bytes;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, ProcessCredentialProvider,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, ProvideCredential, Result, StaticEnv,
};
use ring::{digest, hmac};
use serde::{Deserialize, Serialize};

/// What counts of a target's Secret. It must have the first two.
pub const SECRET_KEYS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL",
    "AWS_MAX_ATTEMPTS",
];
const CALL_PATIENCE: Duration = Duration::from_mins(1);

/// The environment that says who calls AWS, and by which way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Variables(BTreeMap<String, String>);

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables").finish_non_exhaustive()
    }
}

impl Variables {
    /// Those of this process, under the keys of a target's Secret.
    pub fn with_secret(secret: &BTreeMap<String, Vec<u8>>) -> Self {
        let own =
            std::env::vars_os().filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
        Self::of(own, secret)
    }

    /// The same for a target that may `name` a Secret. If that lacked a key, the caller's own account would be used.
    pub fn of_target(
        name: Option<&String>,
        secret: &BTreeMap<String, Vec<u8>>,
    ) -> std::result::Result<Self, crate::Error> {
        let lacks = |key: &&&str| secret.get(**key).is_none_or(|value| value.trim_ascii().is_empty());
        match name.zip(SECRET_KEYS[..2].iter().find(lacks)) {
            Some((name, key)) => {
                Err(crate::Error::Credentials(format!("the Secret `{name}` has no key `{key}`")))
            }
            None => Ok(Self::with_secret(secret)),
        }
    }

    pub(crate) fn of(
        own: impl Iterator<Item = (String, String)>,
        secret: &BTreeMap<String, Vec<u8>>,
    ) -> Self {
        let matters = |name: &str| {
            name.starts_with("AWS_")
                || name.to_uppercase().ends_with("_PROXY")
                || ["HOME", "PATH", "SSL_CERT_FILE"].contains(&name)
        };
        let mut all: BTreeMap<_, _> = own.filter(|(name, it)| matters(name) && !it.is_empty()).collect();
        // A token belongs to the key that it came with.
        all.retain(|name, _| name != "AWS_SESSION_TOKEN" || !secret.contains_key("AWS_ACCESS_KEY_ID"));
        let given = secret.iter().filter(|(name, _)| SECRET_KEYS.contains(&name.as_str()));
        all.extend(given.map(|(name, value)| (name.clone(), String::from_utf8_lossy(value).into())));
        // A Secret that was made from a file ends with a newline.
        for value in all.values_mut() {
            value.truncate(value.trim_end().len());
        }
        Self(all)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn context(&self, region: &str) -> Context {
        let mut all = self.0.clone();
        all.entry("AWS_REGION".into()).or_insert_with(|| region.into());
        // As in AWS's clients. Tokens of the global endpoint do not work in every region.
        all.entry("AWS_STS_REGIONAL_ENDPOINTS".into()).or_insert_with(|| "regional".into());
        all.extend(self.get("AWS_CA_BUNDLE").map(|path| ("SSL_CERT_FILE".into(), path.into())));
        let system = System { network: Network::new(&all).into(), variables: self.clone().into() };
        Context::new()
            .with_env(StaticEnv {
                home_dir: self.get("HOME").map(Into::into),
                envs: all.into_iter().collect(),
            })
            .with_crypto(system.clone())
            .with_file_read(system.clone())
            .with_command_execute(system.clone())
            .with_http_send(system)
    }
}

/// The usual order of sources. The role of the machine beneath is not the user's unless they say so.
#[derive(Debug)]
pub(crate) struct Sources;

impl ProvideCredential for Sources {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let is_wanted = context.env_var("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it == "false");
        let usual = DefaultCredentialProvider::builder();
        let usual = if is_wanted { usual } else { usual.no_imds() };
        if let Some(found) = usual.build().provide_credential(context).await? {
            return Ok(Some(found));
        }
        // The chain keeps to itself why these have failed.
        AssumeRoleWithWebIdentityCredentialProvider::default().provide_credential(context).await?;
        ProcessCredentialProvider::default().provide_credential(context).await?;
        ECSCredentialProvider::default().provide_credential(context).await?;
        Err(Error::config_invalid(match context.env_var("AWS_PROFILE") {
            Some(profile) => format!("the profile `{profile}` gives none; mend it, or AWS_PROFILE"),
            None => "none were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                     or name a Secret with those two in `target.secretRef`"
                .into(),
        }))
    }
}

#[derive(Clone, Debug)]
struct System {
    network: Arc<Network>,
    variables: Arc<Variables>,
}

fn failed(cause: impl Into<anyhow::Error>) -> Error {
    let cause = cause.into();
    Error::unexpected(cause.root_cause().to_string()).with_source(cause)
}

impl FileRead for System {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        tokio::fs::read(path).await.map_err(failed)
    }
}

impl HttpSend for System {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        *request.timeout_mut() = Some(CALL_PATIENCE);
        let client = self.network.client_for(request.url()).map_err(Error::config_invalid)?;
        let response = client.execute(request).await.map_err(|it| failed(it.without_url()))?;
        let mut whole = http::Response::new(Bytes::new());
        (*whole.status_mut(), *whole.headers_mut()) = (response.status(), response.headers().clone());
        *whole.body_mut() = response.bytes().await.map_err(|it| failed(it.without_url()))?;
        Ok(whole)
    }
}

impl CommandExecute for System {
    async fn command_execute<'a>(&'a self, program: &'a str, args: &'a [&'a str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        command.args(args).envs(&self.variables.0).stdin(Stdio::null()).kill_on_drop(true);
        let ran =
            tokio::time::timeout(CALL_PATIENCE, command.output()).await.unwrap_or_else(|it| Err(it.into()));
        let output = ran.map_err(|error| Error::unexpected(format!("cannot run `{program}`: {error}")))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(failed)
}

impl CryptoProvider for System {
    /// It names the file of a single sign-on's token.
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
