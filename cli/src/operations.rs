//! What an administrator needs: limits, metrics and logs.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use agentflow_crds::{Limits, manifest};
use agentflow_local::{Client, Home, LOG_FORMAT};
use anyhow::{Context, Result};
use futures::TryStreamExt;

use crate::exit::refuse;
use crate::sources;
use crate::terminal::{note, stdout};

/// Prints the store's limits, or replaces them with those of `file`.
pub(crate) async fn limits(file: Option<&Path>) -> Result<()> {
    let home = Home::from_env()?;
    let Some(file) = file else {
        let mut out = stdout();
        out.write_all(manifest::to_yaml(&home.limits()?)?.as_bytes())?;
        return Ok(out.flush()?);
    };
    let name = sources::origin(file);
    let bytes = sources::bytes(file).map_err(|error| refuse(format!("{name}: {error}")))?;
    if bytes.len() > manifest::MAX_BYTES {
        return Err(refuse(format!("{name}: it has more than {} MiB", manifest::MAX_BYTES >> 20)));
    }
    Client::new(home).set_limits(Limits::read(&name, &bytes).map_err(refuse)?).await?;
    note("The limits are set.");
    Ok(())
}

pub(crate) async fn metrics(listen: Option<SocketAddr>) -> Result<()> {
    let (client, mut out) = (Client::new(Home::from_env()?), stdout());
    let Some(address) = listen else {
        let mut text = client.metrics().await?;
        while let Some(chunk) = text.try_next().await? {
            out.write_all(&chunk)?;
        }
        return Ok(out.flush()?);
    };
    let listener = tokio::net::TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    writeln!(out, "http://{}{}", listener.local_addr()?, agentflow_console::METRICS_PATH)?;
    out.flush()?;
    Ok(agentflow_local::serve_metrics(client, listener).await?)
}

/// The hub would say this only in its log, where nobody who starts a run looks.
pub(crate) fn warn_of_variables() {
    if let Err(why) = check_variables() {
        note(format_args!("warning: {why}"));
    }
}

pub(crate) fn check_variables() -> Result<(), String> {
    logs_json()?;
    let destination = agentflow_telemetry::Destination::of(&std::collections::BTreeMap::new());
    destination.map(drop).map_err(|why| format!("no traces can be sent: {why}"))
}

fn logs_json() -> Result<bool, String> {
    match &*std::env::var_os(LOG_FORMAT).unwrap_or_default().to_string_lossy() {
        "" | "text" => Ok(false),
        "json" => Ok(true),
        other => Err(format!("{LOG_FORMAT} is `{other}`, and can be `text` or `json`")),
    }
}

/// Sends a long-lived process's log to stderr.
pub(crate) fn start_logging() {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(tracing::Level::INFO);
    let log = log.log_internal_errors(false);
    if logs_json() == Ok(true) {
        log.json().flatten_event(true).with_current_span(false).with_span_list(false).init();
    } else {
        log.init();
    }
}
