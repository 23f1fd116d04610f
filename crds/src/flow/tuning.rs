//! How an agent of a pool uses its model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Agent;
use crate::check::Report;

/// How an agent uses its model. Only `effort` and `outputFormat` are for other agents than `builtin`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tuning {
    /// How hard the model thinks.
    pub effort: Option<Effort>,
    /// `json` asks for a last answer that is one JSON value.
    pub output_format: Option<OutputFormat>,
    /// Whether the model's reasoning comes back as a summary.
    pub thinking_display: Option<ThinkingDisplay>,
    /// The most output tokens of one call.
    #[schemars(range(min = 1))]
    pub max_tokens: Option<u32>,
    /// `1m` asks for a context of a million tokens.
    pub context_window: Option<ContextWindow>,
    /// The most input tokens of one call. Defaults to the model's.
    #[schemars(range(min = 1))]
    pub context_window_tokens: Option<u32>,
    /// How full the context is when it is compacted, from 10 to 95. Defaults to 80.
    pub compact_at_percent: Option<u32>,
    /// Models of the same provider that take over, in turn, from one that is not served.
    pub fallbacks: Option<Vec<Fallback>>,
}

/// How hard a model thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "they are in rising order, after the model's own choice")]
pub enum Effort {
    Auto,
    Minimal,
    Low,
    Medium,
    High,
    Max,
}

/// The form of an agent's last answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputFormat {
    /// Any.
    Text,
    /// One JSON value.
    Json,
}

/// What comes back of a model's reasoning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ThinkingDisplay {
    /// A summary.
    Summarized,
    /// Nothing that can be read.
    Omitted,
}

/// The size of a model's context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ContextWindow {
    /// Its usual one.
    #[serde(rename = "default")]
    Usual,
    /// A million tokens.
    #[serde(rename = "1m")]
    Million,
}

/// A model that takes over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fallback {
    /// Its name.
    pub model: String,
}

impl Effort {
    /// What OpenAI calls it, and those that imitate its API. Nothing is said of `auto`.
    pub fn of_openai(self) -> Option<&'static str> {
        Some(match self {
            Self::Auto => return None,
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Max => "xhigh",
        })
    }

    /// What Anthropic calls it.
    pub fn of_anthropic(self) -> Option<&'static str> {
        match self {
            Self::Minimal => Some("low"),
            Self::Max => Some("max"),
            other => other.of_openai(),
        }
    }

    /// What asks an agent's program for it.
    pub(super) fn arguments(self, agent: Agent) -> Option<[String; 2]> {
        Some(match agent {
            Agent::Codex => ["-c".into(), format!("model_reasoning_effort=\"{}\"", self.of_openai()?)],
            Agent::Claude => ["--effort".into(), self.of_anthropic()?.into()],
            Agent::Pi => ["--thinking".into(), self.of_openai()?.into()],
            _ => return None,
        })
    }
}

impl Tuning {
    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The most input tokens of one call, if it says.
    pub fn window(&self) -> Option<u32> {
        self.context_window_tokens.or(self.extends_window().then_some(1_000_000))
    }

    /// Whether it asks for a larger context than the usual one.
    pub fn extends_window(&self) -> bool {
        self.context_window == Some(ContextWindow::Million)
    }

    /// `compactAtPercent`, or its default, within its limits.
    pub fn compaction_percent(&self) -> usize {
        self.compact_at_percent.unwrap_or(80).clamp(10, 95) as usize
    }

    pub(super) fn over(self, weak: Self) -> Self {
        Self {
            effort: self.effort.or(weak.effort),
            output_format: self.output_format.or(weak.output_format),
            thinking_display: self.thinking_display.or(weak.thinking_display),
            max_tokens: self.max_tokens.or(weak.max_tokens),
            context_window: self.context_window.or(weak.context_window),
            context_window_tokens: self.context_window_tokens.or(weak.context_window_tokens),
            compact_at_percent: self.compact_at_percent.or(weak.compact_at_percent),
            fallbacks: self.fallbacks.or(weak.fallbacks),
        }
    }

    /// What `agent` can take of it.
    pub(super) fn taken_by(&self, agent: Agent) -> Self {
        let effort = self.effort.filter(|_| agent != Agent::Kimi);
        match agent {
            Agent::Builtin => self.clone(),
            _ => Self { effort, output_format: self.output_format, ..Self::default() },
        }
    }

    pub(super) fn check(&self, report: &mut Report) {
        report.key("maxTokens").at_least_one(self.max_tokens);
        report.key("contextWindowTokens").at_least_one(self.context_window_tokens);
        report.each("fallbacks", self.fallbacks.iter().flatten(), |it, report| {
            report.key("model").not_blank(&it.model);
        });
    }

    /// The keys that are set, of those that `agent` cannot take.
    pub(super) fn keys_lost_on(&self, agent: Agent) -> Vec<String> {
        let [set, taken] = [self, &self.taken_by(agent)].map(|it| serde_json::json!(it));
        set.as_object()
            .into_iter()
            .flatten()
            .map(|it| it.0.clone())
            .filter(|it| taken[it].is_null())
            .collect()
    }
}
