//! A fleet's messages with their fates, and its claims.

use std::collections::{BTreeMap, HashMap};
use std::io;

use agentflow_hub::Run;
use agentflow_space::{self as space, Event, Kind, PostKind, Undelivered};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Limit, Moment, Page, Question, Study, has_text};

/// Who said something to whom, and when.
#[derive(Default)]
pub(super) struct Mail {
    pub(super) letters: Vec<Letter>,
    by_id: HashMap<String, usize>,
    people: Vec<Person>,
    by_address: HashMap<String, u32>,
    claims: Vec<Claim>,
    /// The claims that stand, by their work.
    held: HashMap<String, usize>,
}

#[derive(Default)]
struct Person {
    address: String,
    sent: u32,
    received: u32,
}

pub(super) struct Letter {
    place: u64,
    pub(super) at: Timestamp,
    pub(super) kind: Kind,
    from: u32,
    recipients: Box<[u32]>,
    seen_by: Vec<u32>,
    is_undelivered: bool,
    retracted_at: Option<Timestamp>,
}

impl Mail {
    pub(super) fn take(&mut self, place: u64, at: Timestamp, event: Event) {
        match event {
            Event::Message(message) => self.post(place, at, message),
            Event::Seen { unit, messages } => {
                let reader = self.person(unit);
                for index in messages.iter().filter_map(|id| self.by_id.get(id)) {
                    let seen_by = &mut self.letters[*index].seen_by;
                    seen_by.extend((!seen_by.contains(&reader)).then_some(reader));
                }
            }
            Event::Retracted { id, .. } => {
                self.by_id
                    .get(&id)
                    .into_iter()
                    .for_each(|index| self.letters[*index].retracted_at = Some(at));
            }
            Event::Claimed { unit, work_unit, until } => {
                if let Some(earlier) = self.held.insert(work_unit.clone(), self.claims.len()) {
                    self.claims[earlier].release(at);
                }
                let (claimed_at, until) = (Moment(at), Moment(until));
                self.claims.push(Claim {
                    work: work_unit,
                    holder: unit,
                    claimed_at,
                    until,
                    released_at: None,
                });
            }
            Event::Released { work_unit, .. } => {
                self.held.remove(&work_unit).into_iter().for_each(|index| self.claims[index].release(at));
            }
            Event::Left { unit } => {
                let held: Vec<_> =
                    self.held.extract_if(|_, index| self.claims[*index].holder == unit).collect();
                for (_, index) in held {
                    self.claims[index].release(at);
                }
            }
            Event::Joined { .. } => {}
        }
    }

    fn post(&mut self, place: u64, at: Timestamp, message: space::Message) {
        let from = self.person(message.from);
        let recipients: Box<[_]> = message.recipients.into_iter().map(|it| self.person(it)).collect();
        self.people[from as usize].sent += 1;
        recipients.iter().for_each(|person| self.people[*person as usize].received += 1);
        self.by_id.insert(message.id, self.letters.len());
        let (kind, is_undelivered, seen_by) = (message.kind, message.undelivered.is_some(), Vec::new());
        self.letters.push(Letter {
            place,
            at,
            kind,
            from,
            recipients,
            seen_by,
            is_undelivered,
            retracted_at: None,
        });
    }

    fn person(&mut self, address: String) -> u32 {
        *self.by_address.entry(address).or_insert_with_key(|address| {
            self.people.push(Person { address: address.clone(), ..Person::default() });
            (self.people.len() - 1).try_into().unwrap_or(u32::MAX)
        })
    }

    /// How many messages a participant has sent, and how many it has been sent.
    pub(super) fn traffic(&self, address: &str) -> (u32, u32) {
        let person = self.by_address.get(address).map(|person| &self.people[*person as usize]);
        person.map_or((0, 0), |it| (it.sent, it.received))
    }

    fn read(&self, run: &Run, letter: &Letter) -> io::Result<Message> {
        let message = crate::messages::message_at(run, letter.place)?;
        Ok(Message {
            place: letter.place,
            at: Moment(letter.at),
            id: message.id,
            kind: message.kind,
            from: message.from,
            to: message.to,
            body: message.body,
            post_kind: message.post_kind,
            urgent: message.urgent,
            recipients: message.recipients,
            seen_by: letter
                .seen_by
                .iter()
                .map(|person| self.people[*person as usize].address.clone())
                .collect(),
            missed: message.missed,
            undelivered: message
                .undelivered
                .map(|reason| DeadEnd { reason, explanation: reason.explanation() }),
            retracted_at: letter.retracted_at.map(Moment),
        })
    }
}

/// Lists an Agentiflow's messages, posts and directives, oldest first. Without `after`, it gives the last that match.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Messages {
    /// Only messages of these kinds.
    kind: Vec<Kind>,
    /// Only those that this address sent, was sent or saw.
    participant: Option<String>,
    /// Only those whose body has this text, in any case.
    search: Option<String>,
    /// Only those that nobody got, or only the others.
    undelivered: Option<bool>,
    /// Only those after this `place`.
    after: Option<u64>,
    /// Only those before this `place`.
    before: Option<u64>,
    /// Only those up to this time.
    until: Option<Moment>,
    limit: Limit<100>,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Message {
    /// Where it lies in the journal.
    place: u64,
    at: Moment,
    id: String,
    kind: Kind,
    /// An address, or `operator`.
    from: String,
    /// The address as it was given.
    to: Option<String>,
    body: String,
    post_kind: Option<PostKind>,
    urgent: bool,
    /// Whose inboxes took it.
    recipients: Vec<String>,
    /// Whose models have seen it.
    seen_by: Vec<String>,
    /// Those that it was for who had no room.
    missed: BTreeMap<String, Undelivered>,
    undelivered: Option<DeadEnd>,
    retracted_at: Option<Moment>,
}

/// Why nobody got a message.
#[derive(Serialize, JsonSchema)]
struct DeadEnd {
    reason: Undelivered,
    explanation: &'static str,
}

impl Question for Messages {
    type Answer = Page<Message>;

    fn answer(self, study: &Study) -> io::Result<Page<Message>> {
        let (run, mail) = (&study.run, &study.chronicle()?.mail);
        let person = self.participant.map(|address| mail.by_address.get(&address));
        let takes_part = |letter: &Letter, person: &u32| {
            letter.from == *person || letter.recipients.contains(person) || letter.seen_by.contains(person)
        };
        let mut all = Vec::new();
        for letter in &mail.letters {
            if (self.kind.is_empty() || self.kind.contains(&letter.kind))
                && self.until.is_none_or(|until| letter.at <= until.0)
                && self.undelivered.is_none_or(|wanted| wanted == letter.is_undelivered)
                && person.is_none_or(|known| known.is_some_and(|person| takes_part(letter, person)))
                && (self.search.is_none() || has_text(&mail.read(run, letter)?.body, self.search.as_deref()))
            {
                all.push(letter);
            }
        }
        Page::between(all, |it| it.place, (self.after, self.before), self.limit.0)
            .try_map(|it| mail.read(run, it))
    }
}

/// Lists the leases that an Agentiflow's units have taken on pieces of work, newest first.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Claims {
    /// How many to skip.
    offset: usize,
    limit: Limit<200>,
}

#[skip_serializing_none]
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claim {
    work: String,
    holder: String,
    claimed_at: Moment,
    /// When the lease runs out.
    until: Moment,
    /// When it was given back, or its holder or its run ended.
    released_at: Option<Moment>,
}

impl Claim {
    fn release(&mut self, at: Timestamp) {
        self.released_at.get_or_insert(self.until.min(Moment(at)));
    }
}

impl Question for Claims {
    type Answer = Page<Claim>;

    fn answer(self, study: &Study) -> io::Result<Page<Claim>> {
        let ended = study.run.state().ended.as_ref().map(|(_, at)| *at);
        Page::of(study.chronicle()?.mail.claims.iter().rev(), self.offset, self.limit.0).try_map(|claim| {
            let mut claim = claim.clone();
            if let Some(at) = ended {
                claim.release(at);
            }
            Ok(claim)
        })
    }
}
