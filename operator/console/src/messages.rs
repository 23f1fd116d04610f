//! What was said in a fleet, who saw it, and who takes part.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use agentflow_fleet::{Event as FleetEvent, Fleet};
use agentflow_hub::Run;
use agentflow_space::{Event, Message};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Reading;
use crate::streaming::Sink;

const PAUSE: Duration = Duration::from_millis(20);

/// One line of the message log, with where it lies in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heard {
    /// Pass it as [`Reading::after`] to continue from here.
    pub place: u64,
    /// When it happened.
    pub at: Timestamp,
    /// A message or, while following, also a receipt or a retraction.
    #[serde(flatten)]
    pub event: Event,
    /// What had become of a message when the reading began.
    #[serde(flatten)]
    pub fate: Fate,
}

/// What has become of a message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fate {
    /// Whose models have seen it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen_by: Vec<String>,
    /// When a directive was retracted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retracted_at: Option<Timestamp>,
}

/// One who has joined the message space.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Participant {
    /// Its address.
    pub address: String,
    /// Its agent in the pool, which is its role.
    pub agent: String,
    /// Who dispatched it.
    pub parent: Option<String>,
    /// Whether messages reach it.
    pub live: bool,
    /// When it first joined.
    pub joined_at: Timestamp,
    /// When it left, unless it is back.
    pub left_at: Option<Timestamp>,
    /// How many messages, posts and directives it has sent.
    pub sent: u64,
    /// How many messages wait for it.
    pub unseen: usize,
    /// The work that it has leased.
    pub claims: Vec<String>,
}

fn each(
    run: &Run,
    from: u64,
    mut visit: impl FnMut(u64, Timestamp, Event) -> io::Result<()>,
) -> io::Result<u64> {
    run.fleet_events(from, |place, at, event| match event {
        FleetEvent::Space(event) => visit(place, at, event),
        _ => Ok(()),
    })
}

pub(crate) fn write_log(run: &Run, reading: &Reading, sink: &mut Sink) -> io::Result<()> {
    let (mut follower, after) = (run.follow(), reading.after.map(|place| place as u64));
    let (mut next, mut fates) = (after.unwrap_or(0), HashMap::new());
    // A reader that comes back has missed the receipts since it left, so it gets those as lines.
    let known = if after.is_some() { 0 } else { learn(run, &mut fates)? };
    loop {
        let is_over = !reading.follow || run.state().ended.is_some();
        next = each(run, next, |place, at, event| {
            let fate = match &event {
                _ if after.is_some_and(|after| place <= after) => return Ok(()),
                Event::Message(message) => fates.remove(&message.id).unwrap_or_default(),
                Event::Seen { .. } | Event::Retracted { .. } if reading.follow && place >= known => {
                    Fate::default()
                }
                _ => return Ok(()),
            };
            sink.line(&Heard { place, at, event, fate })
        })?;
        if is_over {
            return Ok(());
        }
        sink.wait(follower.changed(PAUSE))??;
    }
}

/// Gathers each message's fate, and returns the place up to which that is known.
fn learn(run: &Run, fates: &mut HashMap<String, Fate>) -> io::Result<u64> {
    each(run, 0, |_, at, event| {
        match event {
            Event::Seen { unit, messages } => {
                for id in messages {
                    let seen_by = &mut fates.entry(id).or_default().seen_by;
                    seen_by.extend((!seen_by.contains(&unit)).then(|| unit.clone()));
                }
            }
            Event::Retracted { id, .. } => fates.entry(id).or_default().retracted_at = Some(at),
            _ => {}
        }
        Ok(())
    })
}

/// Waits until the operator's message with this id is logged. It writes nothing if the run ends first.
pub(crate) fn write_delivery(run: &Run, id: &str, sink: &mut Sink) -> io::Result<()> {
    let mut follower = run.follow();
    loop {
        let is_over = run.state().ended.is_some();
        let place = run.state().fleet.as_ref().and_then(|fleet| fleet.space.place_of_operators(id));
        if let Some(place) = place {
            return sink.line(&message_at(run, place)?);
        } else if is_over {
            return Ok(());
        }
        sink.wait(follower.changed(Duration::ZERO))??;
    }
}

pub(crate) fn message_at(run: &Run, place: u64) -> io::Result<Message> {
    match run.fleet_event(place)? {
        FleetEvent::Space(Event::Message(message)) => Ok(message),
        _ => Err(io::Error::other("the journal has no message where one should be")),
    }
}

pub(crate) fn write_participants(run: &Run, sink: &mut Sink) -> io::Result<()> {
    participants(run).iter().try_for_each(|participant| sink.line(participant))
}

fn participants(run: &Run) -> Vec<Participant> {
    let (state, now) = (run.state(), Timestamp::now());
    let Some(Fleet { space, .. }) = &state.fleet else { return Vec::new() };
    let described = space.participants().into_iter().map(|(address, it)| {
        let left_at = it.left_at.or(state.ended.as_ref().map(|(_, at)| *at));
        Participant {
            address: address.clone(),
            agent: it.agent.clone(),
            parent: it.parent.clone(),
            live: left_at.is_none(),
            joined_at: it.joined_at,
            left_at,
            sent: it.sent,
            unseen: space.unseen(address),
            claims: space.claims_of(address, now).filter(|_| left_at.is_none()).map(String::from).collect(),
        }
    });
    described.collect()
}
