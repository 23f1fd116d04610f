//! What the journal holds of the message space. This is a stored format.

use std::collections::BTreeMap;
use std::ops::Not;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// Something that happened in the message space.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A participant can be reached from now on.
    Joined {
        /// Its address.
        unit: String,
        /// Its agent in the pool, which is its role.
        agent: String,
        /// Who dispatched it.
        parent: Option<String>,
    },
    /// It can no longer be reached, and its claims are released. What it has not seen waits for it to join again.
    Left {
        /// Its address.
        unit: String,
    },
    /// Something was said, whether or not anybody got it.
    Message(Message),
    /// A model call has held these messages.
    Seen {
        /// Whose model.
        unit: String,
        /// Their ids.
        messages: Vec<String>,
    },
    /// A directive no longer stands.
    Retracted {
        /// Its author.
        unit: String,
        /// The directive.
        id: String,
    },
    /// A piece of work is leased. An earlier lease on it has run out.
    Claimed {
        /// The holder.
        unit: String,
        /// The work.
        work_unit: String,
        /// When the lease runs out.
        until: Timestamp,
    },
    /// A piece of work is given back.
    Released {
        /// The holder.
        unit: String,
        /// The work.
        work_unit: String,
    },
}

/// An entry of the message log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// Unique in the run.
    pub id: String,
    /// How it was sent.
    pub kind: Kind,
    /// The sender's address, or `operator`.
    pub from: String,
    /// The address as it was given. A post or a directive without one is for everybody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The text.
    pub body: String,
    /// What a post is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub post_kind: Option<PostKind>,
    /// Whether the operator wants the lead interrupted.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub urgent: bool,
    /// Whose inboxes took it. A directive also reaches those who join later.
    #[serde(default)]
    pub recipients: Vec<String>,
    /// Those that it was for who had no room.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub missed: BTreeMap<String, Undelivered>,
    /// Why nobody got it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undelivered: Option<Undelivered>,
}

impl Message {
    /// The id in the log of the operator's message that was sent under this id.
    pub(crate) fn operator_id(sent: &str) -> String {
        format!("op_{sent}")
    }

    /// A message that has not been routed yet.
    pub(crate) fn new(id: String, kind: Kind, from: &str, to: Option<String>, body: String) -> Self {
        let (from, recipients, missed) = (from.to_owned(), Vec::new(), BTreeMap::new());
        Self {
            id,
            kind,
            from,
            to,
            body,
            post_kind: None,
            urgent: false,
            recipients,
            missed,
            undelivered: None,
        }
    }
}

/// How a message was sent.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// By an agent, to a participant, a role or the operator.
    Direct,
    /// By an agent, to everybody else.
    Broadcast,
    /// To the board.
    Post,
    /// As an instruction that stands until it is retracted.
    Directive,
    /// By a person.
    Operator,
}

impl Kind {
    /// The name of each.
    pub const NAMES: &[&str] = Self::VARIANTS;
}

/// What a post is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(description = "")]
#[expect(missing_docs, reason = "a comment would go to the model with every call")]
pub enum PostKind {
    Observation,
    Question,
    Answer,
    Vote,
    Note,
}

/// Why a message did not arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "`explanation` says what each means")]
pub enum Undelivered {
    UnknownParticipant,
    ParticipantLeft,
    NoLiveParticipant,
    NoParent,
    NoLead,
    InboxFull,
    BroadcastFull,
}

impl Undelivered {
    /// The reason in words.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::UnknownParticipant => "no participant has that address",
            Self::ParticipantLeft => "that participant has ended",
            Self::NoLiveParticipant => "no other participant at work matches that address",
            Self::NoParent => "the sender was not dispatched by a participant",
            Self::NoLead => "the lead is not there",
            Self::InboxFull => "the recipient has too many unread messages",
            Self::BroadcastFull => "the recipients have too many unread broadcasts",
        }
    }
}
