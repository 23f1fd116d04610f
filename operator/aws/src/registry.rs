//! The private repository that holds one machine's image, for as long as the machine lives.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::account::Service;
use crate::{Account, Error, Names};

/// Where to push an image, and as whom.
#[expect(missing_docs, reason = "these are what a registry's client asks for")]
pub struct Repository {
    pub address: String,
    pub username: String,
    pub password: String,
}

impl Account {
    /// It has the machine's name, and [`tidy`](Self::tidy) removes it.
    pub async fn repository(&self, names: &Names) -> Result<Repository, Error> {
        let tags: Vec<_> = names.tags.iter().map(|it| json!({"Key": it.key, "Value": it.value})).collect();
        let request = json!({"repositoryName": names.machine, "tags": tags});
        let made = self.json::<Value>(Service::ECR, "CreateRepository", &request).await;
        Error::allow(made, "RepositoryAlreadyExistsException")?;
        let granted: Value = self.json(Service::ECR, "GetAuthorizationToken", &json!({})).await?;
        let read = |grant: &Value| {
            let pair = BASE64_STANDARD.decode(grant["authorizationToken"].as_str()?).ok()?;
            let (username, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
            let (_, host) = grant["proxyEndpoint"].as_str()?.split_once("://")?;
            let address = format!("{host}/{}", names.machine);
            Some(Repository { address, username: username.into(), password: password.into() })
        };
        read(&granted["authorizationData"][0]).ok_or_else(|| Error::Unfit("ECR gave no login".into()))
    }

    pub(crate) async fn remove_repository(&self, name: &str) -> Result<(), Error> {
        let request = json!({"repositoryName": name, "force": true});
        let removed = self.json::<Value>(Service::ECR, "DeleteRepository", &request).await;
        Error::allow(removed, "RepositoryNotFoundException").map(drop)
    }
}
