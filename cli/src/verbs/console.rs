//! `console` and `mcp`.

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use agentflow_console::Backend;
use agentflow_console::api::{Guard, Pages, Server, TOKEN_VARIABLE};
use anyhow::{Context, Result};
use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::Verbs;
use crate::exit::refuse;
use crate::terminal::{note, stdout};

const USUAL_PORT: u16 = 7420;

#[derive(Args)]
pub(crate) struct Console {
    /// Where to serve it [default: 127.0.0.1:7420, or else a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// A name that it is reached by, beside localhost and addresses
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Serve the pages from this directory, while working on them
    #[arg(long, hide = true)]
    pages: Option<PathBuf>,
}

async fn listen(address: Option<SocketAddr>) -> Result<TcpListener> {
    let first = address.unwrap_or((Ipv4Addr::LOCALHOST, USUAL_PORT).into());
    let bound = match TcpListener::bind(first).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse && address.is_none() => {
            TcpListener::bind((first.ip(), 0)).await
        }
        bound => bound,
    };
    bound.with_context(|| format!("cannot listen at {first}"))
}

impl<B: Backend> Verbs<B> {
    pub(super) async fn console(&self, asked: Console) -> Result<()> {
        let given = std::env::var_os(TOKEN_VARIABLE).map(|token| token.to_string_lossy().into_owned());
        let token = given.clone().unwrap_or_else(Guard::fresh_token);
        let guard = Guard::new(&token, asked.allow_host).map_err(refuse)?;
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let listener = listen(asked.listen).await?;
        let mut address = listener.local_addr()?;
        let is_exposed = !address.ip().is_loopback();
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        // A browser sends no fragment, so no log between it and us has the token.
        let fragment = if given.is_some() { String::new() } else { format!("#token={token}") };
        announce(&format!("http://{address}/{fragment}"))?;
        note(
            "Open this address in a browser. Whoever has its token acts as you. Ctrl-C ends the console, and no run.",
        );
        if is_exposed {
            note("warning: other machines can reach it, and it speaks plain HTTP; put TLS in front of it");
        }
        let server = Server { desk: self, guard, pages: asked.pages.map_or(Pages::Embedded, Pages::In) };
        tokio::select! {
            never = server.serve(listener) => match never {},
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    }
}

fn announce(address: &str) -> io::Result<()> {
    let mut out = stdout();
    writeln!(out, "{address}")?;
    out.flush()
}
