//! The tools that an agent of a fleet can be granted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::{AgentDefinition, PermissionMode};

/// A tool, by the name that grants use.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(into = "String", try_from = "String")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "each is described to the agents that have it")]
pub enum Tool {
    ReadFile,
    Grep,
    Glob,
    AstGrep,
    WriteFile,
    EditFile,
    Bash,
    #[strum(serialize = "findings.report")]
    FindingsReport,
    #[strum(serialize = "findings.verify")]
    FindingsVerify,
    #[strum(serialize = "findings.query")]
    FindingsQuery,
    #[strum(serialize = "findings.get")]
    FindingsGet,
    #[strum(serialize = "findings.tag")]
    FindingsTag,
    #[strum(serialize = "assets.mark")]
    AssetsMark,
    #[strum(serialize = "assets.list")]
    AssetsList,
    #[strum(serialize = "assets.verify")]
    AssetsVerify,
    #[strum(serialize = "board.claim")]
    BoardClaim,
    #[strum(serialize = "board.release")]
    BoardRelease,
    #[strum(serialize = "board.post")]
    BoardPost,
    #[strum(serialize = "board.read")]
    BoardRead,
    #[strum(serialize = "board.directive")]
    BoardDirective,
    #[strum(serialize = "board.retract")]
    BoardRetract,
    #[strum(serialize = "msg.send")]
    MsgSend,
    Dispatch,
    Join,
    #[strum(serialize = "workflows.generate")]
    WorkflowsGenerate,
    #[strum(serialize = "workflows.list")]
    WorkflowsList,
    #[strum(serialize = "workflows.get")]
    WorkflowsGet,
    #[strum(serialize = "agents.list")]
    AgentsList,
    #[strum(serialize = "agents.get")]
    AgentsGet,
    #[strum(serialize = "catalog.search")]
    CatalogSearch,
    #[strum(serialize = "goal.status")]
    GoalStatus,
    #[strum(serialize = "goal.coverage")]
    GoalCoverage,
    #[strum(serialize = "budget.status")]
    BudgetStatus,
}

impl From<Tool> for String {
    fn from(tool: Tool) -> Self {
        tool.to_string()
    }
}

impl TryFrom<String> for Tool {
    type Error = strum::ParseError;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}

impl Tool {
    /// What every node of a workflow has.
    pub const OF_WORKFLOWS: [Self; 2] = [Self::FindingsReport, Self::AssetsMark];

    /// Its name in a model call.
    pub fn wire_name(self) -> String {
        self.to_string().replace('.', "_")
    }

    /// The tool that a model calls by either name.
    pub fn called(name: &str) -> Option<Self> {
        name.parse().or_else(|_| name.replacen('_', ".", 1).parse()).ok()
    }

    /// Whether the agent runs it itself, rather than the hub.
    pub fn is_core(self) -> bool {
        self <= Self::Bash
    }

    /// Whether it can change the workspace.
    pub fn writes(self) -> bool {
        (Self::WriteFile..=Self::Bash).contains(&self)
    }

    /// Whether it belongs to the message space.
    pub fn is_messaging(self) -> bool {
        (Self::BoardClaim..=Self::MsgSend).contains(&self)
    }

    /// The tools that one entry of `tools` grants. Authority and verdicts never come with a wider pattern.
    pub fn granted_by(entry: &str) -> Vec<Self> {
        let is_verdict = |tool: &Self| matches!(tool, Self::FindingsVerify | Self::AssetsVerify);
        let matches = |tool: &Self| match entry.strip_suffix('*') {
            // It needs a program that few machines have.
            Some(_) if *tool == Self::AstGrep => false,
            Some("") => !is_verdict(tool) && !matches!(tool, Self::BoardDirective | Self::BoardRetract),
            Some("core.") => tool.is_core(),
            Some(start) => start.ends_with('.') && tool.to_string().starts_with(start) && !is_verdict(tool),
            None => Self::called(entry) == Some(*tool),
        };
        Self::VARIANTS.iter().copied().filter(matches).collect()
    }
}

impl AgentDefinition {
    /// All tools of the lead or of a unit that runs in `mode`.
    pub fn grants(&self, is_lead: bool, mode: PermissionMode, has_messaging: bool) -> BTreeSet<Tool> {
        use Tool::{
            AssetsList, BoardClaim, BoardPost, BoardRead, BoardRelease, Dispatch, Glob, Grep, Join, MsgSend,
            ReadFile,
        };
        let unlisted: &[Tool] = if is_lead { &[] } else { &[ReadFile, Grep, Glob, Dispatch, Join] };
        let listed = self.tools.as_ref().map(|all| all.iter().flat_map(|it| Tool::granted_by(it)).collect());
        let mut tools: BTreeSet<_> = listed.unwrap_or_else(|| unlisted.iter().copied().collect());
        tools.extend(Tool::OF_WORKFLOWS.into_iter().chain([
            BoardClaim,
            BoardRelease,
            BoardPost,
            BoardRead,
            MsgSend,
        ]));
        if is_lead {
            tools.extend(Tool::VARIANTS.iter().filter(|tool| **tool >= BoardClaim));
            tools.extend([AssetsList, Tool::FindingsQuery, Tool::FindingsGet]);
        }
        if tools.contains(&Tool::FindingsVerify) {
            tools.extend([Tool::FindingsQuery, Tool::FindingsGet]);
        }
        let has_messaging = has_messaging && self.settings.messaging != Some(false);
        tools.retain(|tool| {
            (has_messaging || !tool.is_messaging()) && (mode != PermissionMode::Readonly || !tool.writes())
        });
        tools
    }
}
