//! A run's model calls. Each is written down at its worst case before it is sent, and corrected afterwards.

mod books;
mod calls;
mod hold;
mod line;
mod treasury;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentflow_crds::{Allowance, Key, Origin, Spend, Usage};
use agentflow_gateway::{Caps, model_of};
use agentflow_plan::{Current, Graph, NodeIx};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::books::Shortage;
use self::books::{Books, OpenCall, Scope};
pub(crate) use self::books::{LastCall, Payer};
pub use self::calls::{Call, Calls};
pub(crate) use self::hold::Hold;
use self::line::{Event, Line};
pub use self::treasury::{Amount, BudgetStanding, SpendItem, SpendReport};
use self::treasury::{Share, Spender};
pub(crate) use self::treasury::{Treasury, model_name};
use crate::journal::{self, Appender, Syncer};
use crate::{RunId, machine};

pub(crate) const LEDGER: &str = "ledger.jsonl";

/// What a run has spent, and on what.
#[derive(Debug)]
pub struct Ledger {
    graph: Current,
    path: PathBuf,
    inner: Mutex<Inner>,
    changes: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct Inner {
    books: Books,
    len: u64,
    /// Only while the run takes calls, and until a write fails.
    file: Option<(Appender, Arc<Syncer>)>,
    fault: Option<String>,
    /// Only while the run takes calls.
    share: Option<Share>,
}

impl Inner {
    fn write(&mut self, event: Event) -> io::Result<()> {
        let Some((file, _)) = &mut self.file else { return Err(self.closed()) };
        let line = Line { at: machine::now(), event };
        match file.append(&line) {
            Ok(extent) => {
                self.len = extent.end();
                self.share.iter_mut().for_each(|share| share.note(&line));
            }
            // Nothing may follow a torn line.
            Err(error) => (self.file, self.fault) = (None, Some(error.to_string())),
        }
        self.fault.as_ref().map_or(Ok(()), |_| Err(self.closed()))
    }

    fn closed(&self) -> io::Error {
        io::Error::other(self.fault.as_deref().unwrap_or("the ledger is closed").to_owned())
    }

    /// Charges a call `spend`, or else its worst case if it may have been sent.
    fn settle(&mut self, call: u64, spend: Option<Spend>, usage: Option<Usage>) {
        let Some(open) = self.books.open.get(&call).copied() else { return };
        let unsettled = if open.is_recorded { open.worst } else { Spend::NONE };
        let spend = spend.unwrap_or(unsettled);
        let is_kept = open.is_recorded && self.write(Event::Settled { call, spend, usage }).is_ok();
        self.books.settle(call, if is_kept { spend } else { unsettled }, is_kept && usage.is_some());
        if let Some(share) = &mut self.share {
            share.release(call);
            self.books.shared = share.account();
        }
        self.update_warning();
    }

    /// It is written down, so that an ended run's status is the same whenever it is worked out.
    fn update_warning(&mut self) {
        if let Some(message) = self.share.as_ref().map(Share::warning).filter(|it| *it != self.books.warning)
        {
            self.books.warning.clone_from(&message);
            // A fault shows at the run's next commit.
            _ = self.write(Event::Warned { message });
        }
    }
}

/// What an ended attempt has to answer for.
#[derive(Debug, Default)]
pub(crate) struct Statement {
    pub(crate) spend: Spend,
    pub(crate) starved: Option<String>,
    pub(crate) last_call: LastCall,
}

impl Ledger {
    /// A run that can call a model has the file from its start, so that its loss never reads as nothing spent.
    pub(crate) fn load(path: PathBuf, graph: Arc<Graph>) -> io::Result<Self> {
        let mut inner = Inner::default();
        if graph.calls_models() {
            journal::Reader::open(&path)?.replay(|line: Line, extent| {
                inner.len = extent.end();
                replay(&mut inner.books, &graph, line.event)
            })?;
        }
        for (call, open) in inner.books.open.clone() {
            inner.books.settle(call, open.worst, false);
        }
        Ok(Self { graph: Current(graph), path, inner: Mutex::new(inner), changes: watch::Sender::new(()) })
    }

    /// Starts taking calls. It blocks.
    pub(crate) fn open(
        &self,
        treasury: &Arc<Treasury>,
        (run, origin): (&RunId, &Origin),
        owner: &Key,
    ) -> io::Result<()> {
        self.close();
        let mut inner = self.inner.lock();
        if self.graph.calls_models() {
            let file = Appender::open(&self.path, inner.len)?;
            let syncer = file.syncer()?.into();
            let (namespace, repository) = (owner.namespace.clone(), origin.repository.clone());
            let spender = Spender { namespace, resource: owner.to_string(), repository };
            let share = treasury.share((run, inner.len), spender, Arc::clone(&self.graph))?;
            inner.share = Some(share);
            (inner.file, inner.books.exhausted) = (Some((file, syncer)), None);
            inner.update_warning();
        }
        Ok(())
    }

    /// Nothing is written from here on, so that another copy may open the file. It blocks.
    pub(crate) fn close(&self) {
        let share = {
            let mut inner = self.inner.lock();
            inner.file = None;
            inner.share.take()
        };
        share.into_iter().for_each(Share::close);
    }

    /// The budget of the run's namespace, while the run takes calls.
    pub fn allowance(&self) -> Option<Arc<Allowance>> {
        self.inner.lock().share.as_ref()?.allowance()
    }

    /// Says so if 80% of that was spent when the run began or its last call ended.
    pub fn warning(&self) -> Option<String> {
        self.inner.lock().books.warning.clone()
    }

    /// Makes every line so far durable. It blocks.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let (syncer, len) = {
            let inner = self.inner.lock();
            match &inner.file {
                Some((_, syncer)) => (syncer.clone(), inner.len),
                None => return inner.fault.as_ref().map_or(Ok(()), |_| Err(inner.closed())),
            }
        };
        syncer.sync(len, || self.inner.lock().len).inspect_err(|error| {
            self.change(|inner| (inner.file, inner.fault) = (None, Some(error.to_string())));
        })
    }

    /// What the run has spent. A call counts once it has ended.
    pub fn spend(&self) -> Spend {
        self.inner.lock().books.run.spend
    }

    /// The part of that which is the worst case of calls that reported no usage.
    pub fn assumed(&self) -> Option<Spend> {
        Some(self.inner.lock().books.assumed).filter(|assumed| *assumed != Spend::NONE)
    }

    /// What all attempts of a node have spent, if any has called a model.
    pub fn spend_of(&self, node: NodeIx) -> Option<Spend> {
        self.inner.lock().books.nodes.get(&node).map(|books| books.account.spend)
    }

    /// Why the run's budget lets no more calls go.
    pub fn exhaustion(&self) -> Option<Shortage> {
        self.inner.lock().books.exhausted.clone()
    }

    /// Why a node that no reservation holds back may not start.
    pub fn used_up(&self, node: NodeIx, caps: &Caps) -> Option<String> {
        self.change(|Inner { books, .. }| {
            [Scope::Run, Scope::Node].into_iter().find_map(|scope| {
                let (account, budget) = books.scoped(scope, node, caps);
                let shortage = books.explain(&account, (scope, caps), account.used_up(budget)?, None);
                books.exhausted = books.exhausted.take().or((scope == Scope::Run).then(|| shortage.clone()));
                Some(shortage.message)
            })
        })
    }

    /// Has waiting calls look at the budgets again. With `exhausted`, they and all later ones are refused.
    pub fn reconsider(&self, exhausted: Option<Shortage>) {
        self.change(|inner| inner.books.exhausted = exhausted);
    }

    /// Changes whenever a call ends or is refused.
    pub fn follow(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Is cancelled when the attempt ends.
    pub(crate) fn lifetime(&self, payer: Payer) -> Option<CancellationToken> {
        self.inner.lock().books.attempt(payer).map(|attempt| attempt.ended.clone())
    }

    pub(crate) fn note(&self, payer: Payer, last_call: LastCall) {
        let books = &mut self.inner.lock().books;
        if let LastCall::Trouble(failure) = &last_call {
            books.last_failure = Some(failure.clone());
        }
        if let Some(attempt) = books.attempt(payer) {
            attempt.last_call = last_call;
        }
    }

    /// Ends an attempt's calls, and adds what it `reported` from outside the gateway.
    pub(crate) fn end(&self, payer: Payer, reported: Option<Spend>) -> io::Result<Statement> {
        self.change(|inner| {
            let open = inner.books.open.iter().filter(|(_, open)| open.payer == payer);
            for call in open.map(|(call, _)| *call).collect::<Vec<_>>() {
                inner.settle(call, None, None);
            }
            // A crash may have come between this line and the journal's.
            let is_new = inner.books.attempt(payer).is_some_and(|attempt| !attempt.has_reported);
            if let Some(spend) = reported.filter(|_| is_new) {
                let node = self.graph.id(payer.node).into();
                let model = model_of(&self.graph.task(payer.node)).map(String::from);
                inner.write(Event::Reported { node, attempt: payer.attempt, model, spend })?;
                inner.books.charge(payer, spend);
            }
            let Some(attempt) = inner.books.attempt(payer) else { return Ok(Statement::default()) };
            attempt.ended.cancel();
            Ok(Statement {
                spend: attempt.spend,
                starved: attempt.starved.take(),
                last_call: attempt.last_call.clone(),
            })
        })
    }

    /// Notes that an attempt did not get what it asked for, and returns why.
    fn starve(&self, inner: &mut Inner, payer: Payer, scope: Scope, shortage: Shortage) -> String {
        let message = shortage.message.clone();
        if scope != Scope::Node {
            inner.books.exhausted.get_or_insert(shortage);
        }
        if let Some(starved @ None) = inner.books.attempt(payer).map(|attempt| &mut attempt.starved) {
            *starved = Some(message.clone());
            let (node, attempt) = (self.graph.id(payer.node).into(), payer.attempt);
            // A fault shows at the run's next commit.
            _ = inner.write(Event::Starved { node, attempt, message: message.clone() });
        }
        self.changes.send_replace(());
        message
    }

    fn change<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        let result = change(&mut self.inner.lock());
        self.changes.send_replace(());
        result
    }
}

fn replay(books: &mut Books, graph: &Graph, event: Event) -> io::Result<()> {
    let payer = |id: &str, attempt| crate::state::find(graph, id).map(|node| Payer { node, attempt });
    match event {
        Event::Reserved { call, node, attempt, worst, .. } => {
            books.open(call, OpenCall { payer: payer(&node, attempt)?, worst, is_recorded: true });
        }
        Event::Settled { call, spend, usage } => {
            books
                .settle(call, spend, usage.is_some())
                .ok_or_else(|| io::Error::other("the call was never reserved"))?;
        }
        Event::Reported { node, attempt, spend, .. } => {
            let payer = payer(&node, attempt)?;
            books.charge(payer, spend);
            books.attempt(payer).into_iter().for_each(|attempt| attempt.has_reported = true);
        }
        Event::Warned { message } => books.warning = message,
        Event::Starved { node, attempt, message } => {
            if let Some(attempt) = books.attempt(payer(&node, attempt)?) {
                attempt.starved = Some(message);
            }
        }
    }
    Ok(())
}
