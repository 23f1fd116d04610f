//! Where a model is served, and who pays for it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::{Display, VariantArray};

use crate::Agent;

/// Where a model is served.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    /// `openai`, `anthropic` or `kimi`, which supply `baseUrl` and `apiKeyEnv`; `script`; or a name of your own.
    pub name: Option<String>,
    /// The API's address.
    pub base_url: Option<String>,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// The API's dialect: `chat`, `responses` or `messages`.
    pub wire_api: Option<String>,
    /// Headers to send with every call.
    pub headers: Option<BTreeMap<String, String>>,
    /// Environment variables for the agent.
    pub env: Option<BTreeMap<String, String>>,
    /// How many calls it is sent at once. Defaults to 128.
    #[schemars(range(min = 1))]
    pub max_concurrent_calls: Option<u32>,
    /// For `script`: the file of replies, relative to `workingDir`.
    pub file: Option<String>,
    /// False takes nothing from the provider in the defaults.
    pub inherit: Option<bool>,
}

impl Provider {
    /// Whether a file of replies stands in for the model.
    pub fn is_script(&self) -> bool {
        self.name.as_deref().is_some_and(|name| name.eq_ignore_ascii_case("script"))
    }
}

/// How an agent's calls are paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Auth {
    /// By the program's own login, outside the gateway.
    Subscription,
    /// By a key that only the gateway holds.
    ApiKey,
}

/// How an attempt's calls were paid for, and so how they were counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Billing {
    /// By a key, and counted by the gateway.
    ApiKey,
    /// By the program's own login, and counted from what it printed.
    Subscription,
    /// Not at all: a file of replies stood in for the model.
    Scripted,
}

/// A model API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Dialect {
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Messages,
}

impl Dialect {
    /// Where calls are posted, below an origin.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Messages => "/v1/messages",
        }
    }

    /// The dialect of a call to `path`, which may have a query.
    pub fn of_path(path: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|dialect| path.split('?').next() == Some(dialect.path()))
    }

    /// The dialect that a `wireApi` names, in our spelling or in Pi's.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "chat" | "openai-completions" => Some(Self::Chat),
            "responses" | "openai-responses" => Some(Self::Responses),
            "messages" | "anthropic-messages" => Some(Self::Messages),
            _ => None,
        }
    }
}

/// A provider that needs only its name.
#[derive(Debug, PartialEq, Eq)]
pub struct Maker {
    /// The usual one comes first.
    pub names: &'static [&'static str],
    /// Where its key may be, the usual place first.
    pub key_variables: &'static [&'static str],
    /// Where its own clients look for another address.
    pub address_variable: &'static str,
    /// What its models' names start with.
    pub model_prefixes: &'static [&'static str],
    /// What it speaks, best first, and where.
    pub addresses: &'static [(Dialect, &'static str)],
}

impl Maker {
    /// Every one of them.
    pub const ALL: [&'static Self; 3] = [&Self::OPENAI, &Self::ANTHROPIC, &Self::KIMI];

    /// OpenAI.
    pub const OPENAI: Self = Self {
        names: &["openai"],
        key_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
        address_variable: "OPENAI_BASE_URL",
        model_prefixes: &["gpt-", "o1", "o3", "o4", "codex-"],
        addresses: &[
            (Dialect::Responses, "https://api.openai.com/v1"),
            (Dialect::Chat, "https://api.openai.com/v1"),
        ],
    };
    /// Anthropic.
    pub const ANTHROPIC: Self = Self {
        names: &["anthropic"],
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        address_variable: "ANTHROPIC_BASE_URL",
        model_prefixes: &["claude-"],
        addresses: &[(Dialect::Messages, "https://api.anthropic.com")],
    };
    /// Moonshot AI.
    pub const KIMI: Self = Self {
        names: &["kimi", "moonshot", "moonshot-ai"],
        key_variables: &["KIMI_API_KEY", "MOONSHOT_API_KEY"],
        address_variable: "KIMI_BASE_URL",
        model_prefixes: &["kimi-", "moonshot-"],
        addresses: &[
            (Dialect::Chat, "https://api.moonshot.ai/v1"),
            (Dialect::Messages, "https://api.kimi.com/coding/"),
        ],
    };

    /// The one with this name, in any case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.into_iter().find(|maker| maker.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// The one that makes the agent's program.
    pub fn of_agent(agent: Agent) -> Option<&'static Self> {
        match agent {
            Agent::Codex => Some(&Self::OPENAI),
            Agent::Claude => Some(&Self::ANTHROPIC),
            Agent::Kimi => Some(&Self::KIMI),
            _ => None,
        }
    }

    /// Where it serves `dialect`.
    pub fn address(&self, dialect: Dialect) -> Option<&'static str> {
        self.addresses.iter().find(|(spoken, _)| *spoken == dialect).map(|(_, address)| *address)
    }
}

impl Agent {
    /// The dialect of a program that speaks only one.
    pub fn dialect(self) -> Option<Dialect> {
        match self {
            Self::Codex => Some(Dialect::Responses),
            Self::Claude => Some(Dialect::Messages),
            Self::Kimi => Some(Dialect::Chat),
            _ => None,
        }
    }

    /// The variable from which the program takes its provider's address.
    pub fn address_variable(self) -> Option<&'static str> {
        Maker::of_agent(self).map(|maker| maker.address_variable)
    }
}
