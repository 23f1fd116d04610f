//! Says what this machine has and lacks, and how to get what it lacks.

mod aws;
#[cfg(target_os = "linux")]
mod guests;
mod hosts;
mod machine;
mod manifest;
mod programs;

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

pub(crate) use self::machine::key_of;
pub(crate) use self::programs::is_installed;
use crate::args::Detail;
use crate::exit::Ended;
use crate::terminal::{one_line, stdout};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    /// It may well work.
    Warning,
    Missing,
}

/// One line of the report. It never holds a key.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Check {
    name: String,
    status: State,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn ok(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: State::Ok, detail: detail.into(), fix: None }
    }

    fn warning(self, fix: impl Into<String>) -> Self {
        Self { status: State::Warning, fix: Some(fix.into()), ..self }
    }

    /// The fix is what `message` says after its first semicolon, as in our errors, or else `fix`.
    fn missing(name: impl Into<String>, message: &str, fix: &str) -> Self {
        let (detail, fix) = message.split_once("; ").unwrap_or((message, fix));
        Self { status: State::Missing, fix: Some(fix.into()), ..Self::ok(name, detail) }
    }
}

pub(crate) async fn doctor(file: Option<&Path>, detail: Detail) -> Result<Ended> {
    let store = machine::store();
    let mut is_ready = store.status != State::Missing;
    let rest = match file {
        Some(file) => manifest::checks(file, is_ready).await?,
        None => machine::checks().await,
    };
    is_ready &= file.is_none() || rest.iter().all(|check| check.status != State::Missing);
    let checks: Vec<_> = [store].into_iter().chain(rest).collect();
    let mut out = stdout();
    match detail {
        Detail::Json => writeln!(out, "{:#}", json!({"ready": is_ready, "checks": checks}))?,
        Detail::Summary => write_table(&checks, &mut out)?,
    }
    out.flush()?;
    Ok(if is_ready { Ended::Well } else { Ended::Badly })
}

fn write_table(checks: &[Check], out: &mut impl Write) -> io::Result<()> {
    let width = checks.iter().map(|check| one_line(&check.name).chars().count()).max().unwrap_or(0);
    for Check { name, status, detail, fix } in checks {
        let status = match status {
            State::Ok => "ok",
            State::Warning => "warning",
            State::Missing => "MISSING",
        };
        writeln!(out, "{status:7}  {:width$}  {}", one_line(name), one_line(detail))?;
        if let Some(fix) = fix {
            writeln!(out, "{:7}  {:width$}  fix: {}", "", "", one_line(fix))?;
        }
    }
    Ok(())
}
