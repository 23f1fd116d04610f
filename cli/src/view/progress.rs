//! A run's progress on stderr: a live view on a terminal, and plain lines in a pipe.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentflow_console::{AttemptEnd, Row, Standing, Started, Update};
use agentflow_crds::{Counts, Key};
use console::{Term, style, truncate_str};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{counts, flow, row_state, seconds};
use crate::terminal::{note, one_line};

const BAR_WIDTH: u32 = 20;
/// In a pipe, counts are printed at most this often.
const COUNTS_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Progress {
    key: String,
    live: Option<ProgressBar>,
    seen: RefCell<Seen>,
}

struct Seen {
    running: HashSet<Started>,
    obstacle: Option<String>,
    counts: (Counts, Instant),
    /// A flow's, as it was last printed.
    standing: String,
    /// The live view's last rows, which stay on the screen.
    rows: String,
}

impl Progress {
    pub(crate) fn new(key: &Key) -> Self {
        let bar =
            ProgressBar::new_spinner().with_prefix(key.to_string()).with_finish(ProgressFinish::AndClear);
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold} {elapsed:.dim}{msg}");
        let live = style.ok().filter(|_| !bar.is_hidden()).map(|style| bar.with_style(style));
        if let Some(bar) = &live {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        let counts = (Counts::default(), Instant::now());
        let seen = Seen {
            running: HashSet::new(),
            obstacle: None,
            counts,
            standing: String::new(),
            rows: String::new(),
        };
        Self { key: key.to_string(), live, seen: seen.into() }
    }

    /// How many rows there is room for.
    pub(crate) fn rows(&self) -> usize {
        self.live.as_ref().map_or(0, |_| usize::from(Term::stderr().size().0).saturating_sub(4).max(1))
    }

    pub(crate) fn say(&self, line: &str) {
        match &self.live {
            Some(bar) => bar.println(one_line(line)),
            None => note(one_line(line)),
        }
    }

    /// Says what the run of `request` is waiting for, when that is new.
    pub(crate) fn standing(&self, standing: &Standing, request: &str) {
        let status = &standing.status;
        let obstacle = match &status.message {
            _ if status.phase.is_terminal() => None,
            Some(message) => Some(message.clone()),
            None => status
                .request
                .as_ref()
                .filter(|other| *other != request)
                .map(|_| "another run is at work".into()),
        };
        if self.seen.borrow().obstacle != obstacle {
            if let Some(why) = &obstacle {
                self.say(&format!("{} is waiting: {why}", self.key));
            }
            self.seen.borrow_mut().obstacle = obstacle;
        }
    }

    pub(crate) fn update(&self, update: &Update) {
        let mut seen = self.seen.borrow_mut();
        let named = update.ended.iter().filter(|end| self.live.is_none() || end.failure.is_some());
        named.for_each(|end| self.say(&attempt_end(end)));
        let spend = update.spend.as_ref().map(|spend| format!("  {spend}")).unwrap_or_default();
        let standing = update.flow.as_ref().map(flow::standing).unwrap_or_default();
        if let Some(bar) = &self.live {
            let standing = if standing.is_empty() { standing } else { format!("  {standing}") };
            seen.rows = rows(&update.rows);
            return bar.set_message(format!("{standing}{spend}\n{}", seen.rows));
        }
        for started in update.running.iter().filter(|started| !seen.running.contains(started)) {
            self.say(&format!("{} started{}", started.node, attempt(started.attempt)));
        }
        seen.running = update.running.iter().cloned().collect();
        if update.summary.is_none()
            && (update.counts != seen.counts.0 || standing != seen.standing)
            && seen.counts.1.elapsed() > COUNTS_PAUSE
        {
            let parts = [standing.clone(), counts(&update.counts)].join("; ");
            self.say(&format!("{}: {}{spend}", self.key, parts.trim_start_matches("; ")));
            (seen.counts, seen.standing) = ((update.counts, Instant::now()), standing);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.live {
            bar.finish_and_clear();
            Some(&self.seen.get_mut().rows).filter(|rows| !rows.is_empty()).into_iter().for_each(note);
        }
    }
}

fn attempt(number: u32) -> String {
    if number > 1 { format!(" (attempt {number})") } else { String::new() }
}

fn attempt_end(end: &AttemptEnd) -> String {
    let (node, attempt, took) = (&end.node, attempt(end.attempt), seconds(end.seconds));
    match &end.failure {
        None => format!("{node} completed{attempt} in {took}"),
        Some(why) => format!("{node}{attempt} after {took}: {why}"),
    }
}

fn rows(rows: &[Row]) -> String {
    let width = rows.iter().map(|row| console::measure_text_width(&row.id)).max().unwrap_or(0).min(40);
    let columns = usize::from(Term::stderr().size().1);
    let lines = rows.iter().map(|row| {
        let Counts { total, pending, running, completed, failed, .. } = row.counts;
        let mark = match () {
            () if running > 0 => style("●").cyan(),
            () if failed > 0 => style("✗").red(),
            () if completed == total => style("✓").green(),
            () if pending > 0 => style("○").dim(),
            () => style("-").yellow(),
        };
        let bar = if total > 1 {
            let done = ((total - pending - running) * BAR_WIDTH / total) as usize;
            let rest = style("─".repeat(BAR_WIDTH as usize - done)).for_stderr().dim();
            format!("{}{rest} ", style("━".repeat(done)).for_stderr().cyan())
        } else {
            String::new()
        };
        let id = one_line(&row.id);
        let id = console::pad_str(&id, width, console::Alignment::Left, None);
        let line = format!(
            "  {} {id}  {bar}{}",
            mark.for_stderr(),
            style(one_line(&row_state(row))).for_stderr().dim()
        );
        truncate_str(&line, columns.saturating_sub(1), "…").into_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
