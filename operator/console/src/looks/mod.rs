//! The console's questions about a run, answered beside its journal. No answer grows with the run.

mod assets;
mod cards;
mod chronicle;
mod events;
mod findings;
mod head;
mod layout;
mod mail;
mod node;
mod paging;
mod push;
mod scene;
mod shelf;
mod spend;
mod text;
mod tuning;

use std::io;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::assets::Assets;
pub(crate) use self::events::Events;
pub(crate) use self::findings::{Finding, FindingRow, FindingStatus, Listing, OneFinding, Reliance, Report};
pub(crate) use self::mail::{Claims, Messages};
pub(crate) use self::node::{Generated, Node, Nodes};
pub(crate) use self::paging::{Limit, Moment, Page, has_text};
pub(crate) use self::push::{Awaited, Push, Sign};
pub(crate) use self::scene::{Overview, Scene};
pub(crate) use self::shelf::{Shelf, Study};
pub(crate) use self::spend::Spending;
pub(crate) use self::text::{Text, Trace};
use crate::streaming::{Sink, bad_input};

/// A question with one answer.
pub(crate) trait Question: Serialize + DeserializeOwned + Into<Look> {
    type Answer: Serialize + JsonSchema;

    /// It blocks.
    fn answer(self, study: &Study) -> io::Result<Self::Answer>;
}

macro_rules! looks {
    ($($question:ident),*) => {
        /// What the console asks a hub.
        #[derive(Serialize, Deserialize)]
        pub(crate) enum Look {
            /// A [`Push`] a line, until the run ends.
            Pushes { after: Option<String> },
            /// One [`Sign`], once it has come.
            Await(Awaited),
            $($question($question)),*
        }

        $(impl From<$question> for Look {
            fn from(question: $question) -> Self {
                Self::$question(question)
            }
        })*

        pub(crate) fn write(study: &Study, look: &str, sink: &mut Sink) -> io::Result<()> {
            let unknown = |error| bad_input(format!("the hub is of another release than the console: {error}"));
            match serde_json::from_str(look).map_err(unknown)? {
                Look::Pushes { after } => push::write(study, after.as_deref(), sink),
                Look::Await(awaited) => awaited.write(study, sink),
                $(Look::$question(question) => sink.line(&question.answer(study)?)),*
            }
        }
    };
}

looks!(
    Overview, Nodes, Node, Text, Trace, Events, Spending, Messages, Claims, Generated, Listing, OneFinding,
    Assets
);
