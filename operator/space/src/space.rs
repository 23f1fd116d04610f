//! The fold, and the routing of a message.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;

use agentflow_crds::flow::OperatorMessage;
use jiff::Timestamp;

use crate::address::Address;
use crate::board::{Claim, Claims, Directive, Posts};
use crate::inbox::{Inbox, Letter};
use crate::{Event, Kind, LEAD, Message, OPERATOR, Undelivered};

/// About what a message costs beyond its text, in the log and in a model call.
const OVERHEAD_BYTES: usize = 128;
/// How many of the operator's messages a digest repeats.
const RECAP: usize = 20;

/// Gets back the event that lies at a place in the journal.
pub type Read<'a> = &'a dyn Fn(u64) -> io::Result<Event>;

/// The state of a run's message space.
#[derive(Clone, Debug, Default)]
pub struct Space {
    pub(crate) participants: HashMap<String, Participant>,
    pub(crate) live: BTreeSet<String>,
    pub(crate) claims: Claims,
    pub(crate) posts: Posts,
    pub(crate) directives: Vec<Directive>,
    pub(crate) messages: u64,
    pub(crate) log_bytes: usize,
    /// The operator's latest messages that the lead has seen, each after the place of its receipt.
    pub(crate) heeded: VecDeque<(u64, Letter)>,
    /// Where each of the operator's messages lies, by its id.
    operator_places: HashMap<String, u64>,
}

/// One who has joined.
#[derive(Clone, Debug, Default)]
pub struct Participant {
    /// Its agent in the pool, which is its role.
    pub agent: String,
    /// Who dispatched it.
    pub parent: Option<String>,
    /// When it first joined.
    pub joined_at: Timestamp,
    /// When it left, unless it is back.
    pub left_at: Option<Timestamp>,
    /// How many messages, posts and directives it has sent.
    pub sent: u64,
    /// How many had joined before it.
    rank: usize,
    pub(crate) inbox: Inbox,
}

impl Space {
    /// Takes in the event that lies at `place`.
    pub fn apply(&mut self, event: &Event, at: Timestamp, place: u64) {
        match event {
            Event::Joined { unit, agent, parent } => self.join(unit, agent, parent.as_ref(), at),
            Event::Left { unit } => {
                self.live.remove(unit);
                self.participants.get_mut(unit).into_iter().for_each(|it| it.left_at = Some(at));
                self.claims.release_all(unit);
            }
            Event::Message(message) => self.log(message, place),
            Event::Seen { unit, messages } => self.note_seen(unit, messages, place),
            Event::Retracted { id, .. } => {
                self.directives.retain(|directive| directive.message.id != *id);
                for participant in self.participants.values_mut() {
                    participant.inbox.take(id);
                }
            }
            Event::Claimed { unit, work_unit, until } => {
                self.claims.grant(work_unit, Claim { holder: unit.clone(), until: *until });
            }
            Event::Released { work_unit, .. } => self.claims.release(work_unit),
        }
    }

    /// Logs a message of the operator, unless this id is logged already.
    pub fn from_operator(&self, id: &str, message: &OperatorMessage) -> Option<Event> {
        let id = Some(Message::operator_id(id)).filter(|id| !self.operator_places.contains_key(id))?;
        let sent =
            Message::new(id, Kind::Operator, OPERATOR, Some(message.to.trim().into()), message.body.clone());
        Some(Event::Message(self.route(Message { urgent: message.urgent, ..sent })))
    }

    /// The work on which a unit holds a lease.
    pub fn claims_of(&self, unit: &str, now: Timestamp) -> impl Iterator<Item = &str> {
        self.claims.of(unit).filter(move |work| self.claims.on(work, now).is_some())
    }

    /// Where the operator's message lies that was sent under this id, once it is logged.
    pub fn place_of_operators(&self, id: &str) -> Option<u64> {
        self.operator_places.get(&Message::operator_id(id)).copied()
    }

    /// Each with its address, in the order in which they first joined.
    pub fn participants(&self) -> Vec<(&String, &Participant)> {
        let mut all = Vec::from_iter(&self.participants);
        all.sort_unstable_by_key(|(_, it)| it.rank);
        all
    }

    fn join(&mut self, unit: &str, agent: &str, parent: Option<&String>, at: Timestamp) {
        if !self.live.insert(unit.to_owned()) {
            return;
        }
        let new = Participant { joined_at: at, rank: self.participants.len(), ..Participant::default() };
        let participant = self.participants.entry(unit.to_owned()).or_insert(new);
        (participant.agent, participant.parent, participant.left_at) =
            (agent.to_owned(), parent.cloned(), None);
        for directive in self.directives.iter().filter(|directive| directive.binds(unit, agent)) {
            participant.inbox.take(&directive.message.id);
            participant.inbox.put(letter(&directive.message, directive.place));
        }
    }

    fn log(&mut self, message: &Message, place: u64) {
        let letter = letter(message, place);
        let names: usize = message.recipients.iter().chain(message.missed.keys()).map(String::len).sum();
        (self.messages, self.log_bytes) = (self.messages + 1, self.log_bytes + letter.bytes + names);
        self.participants.get_mut(&message.from).into_iter().for_each(|it| it.sent += 1);
        for unit in &message.recipients {
            if let Some(participant) = self.participants.get_mut(unit) {
                participant.inbox.put(letter.clone());
            }
        }
        match message.kind {
            Kind::Post => self.posts.add(message, place),
            Kind::Directive if message.undelivered.is_none() => {
                self.directives.push(Directive { message: message.clone(), place });
            }
            Kind::Operator => drop(self.operator_places.insert(message.id.clone(), place)),
            Kind::Direct | Kind::Broadcast | Kind::Directive => {}
        }
    }

    fn note_seen(&mut self, unit: &str, ids: &[String], place: u64) {
        let Some(participant) = self.participants.get_mut(unit) else { return };
        for letter in ids.iter().filter_map(|id| participant.inbox.take(id)) {
            if unit == LEAD && letter.kind == Kind::Operator {
                self.heeded.push_back((place, letter));
            }
        }
        self.heeded.drain(..self.heeded.len().saturating_sub(RECAP));
    }

    /// Fills in who gets a message, or why nobody does.
    pub(crate) fn route(&self, mut message: Message) -> Message {
        if message.kind == Kind::Post && message.to.is_none() {
            return message;
        }
        let address = Address::or_everybody(message.to.as_deref());
        match self.resolve(&message.from, address) {
            // It stands for those who join later.
            Err(Undelivered::NoLiveParticipant) if message.kind == Kind::Directive => {}
            Err(reason) => message.undelivered = Some(reason),
            Ok(units) => {
                for unit in units {
                    match self.participants.get(unit).and_then(|it| it.inbox.refusal(message.kind)) {
                        Some(reason) => drop(message.missed.insert(unit.clone(), reason)),
                        None => message.recipients.push(unit.clone()),
                    }
                }
                message.undelivered =
                    message.missed.values().next().copied().filter(|_| message.recipients.is_empty());
            }
        }
        message
    }

    fn resolve(&self, from: &str, address: Address) -> Result<Vec<&String>, Undelivered> {
        let one = |unit: &str, unknown| match self.live.get(unit) {
            Some(unit) => Ok(vec![unit]),
            None if unit == LEAD => Err(Undelivered::NoLead),
            None if self.participants.contains_key(unit) => Err(Undelivered::ParticipantLeft),
            None => Err(unknown),
        };
        match address {
            Address::Operator => Ok(Vec::new()),
            Address::Unit(unit) => one(unit, Undelivered::UnknownParticipant),
            Address::Parent => {
                let parent = self.participants.get(from).and_then(|sender| sender.parent.as_deref());
                one(parent.ok_or(Undelivered::NoParent)?, Undelivered::NoParent)
            }
            Address::Role(_) | Address::Broadcast => {
                let is_covered = |unit: &str| {
                    self.participants.get(unit).is_some_and(|it| address.covers(unit, &it.agent))
                };
                let units: Vec<_> =
                    self.live.iter().filter(|unit| *unit != from && is_covered(unit)).collect();
                if units.is_empty() { Err(Undelivered::NoLiveParticipant) } else { Ok(units) }
            }
        }
    }
}

fn letter(message: &Message, place: u64) -> Letter {
    let bytes = message.body.len() + OVERHEAD_BYTES;
    Letter { id: message.id.as_str().into(), kind: message.kind, is_urgent: message.urgent, place, bytes }
}

/// The message that lies at a place.
pub(crate) fn message_at(place: u64, read: Read) -> io::Result<Message> {
    match read(place)? {
        Event::Message(message) => Ok(message),
        _ => {
            Err(io::Error::new(io::ErrorKind::InvalidData, format!("the journal has no message at {place}")))
        }
    }
}
