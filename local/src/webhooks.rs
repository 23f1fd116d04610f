//! The host's port for webhooks, which is opened once some object takes them.

use std::net::SocketAddr;
use std::time::Duration;
use std::{fs, io};

use agentflow_hub::durable::At;
use agentflow_triggers::Door;
use tokio::net::TcpListener;

use crate::Home;

const TRY_AGAIN: Duration = Duration::from_secs(2);

pub(crate) async fn serve(door: Door, home: &Home) {
    door.wanted().await;
    loop {
        match listen(home).await {
            Ok((listener, address)) => {
                door.announce(Ok(format!("http://{address}")));
                return door.serve(listener).await;
            }
            Err(error) => door.announce(Err(format!("cannot listen for webhooks: {error}"))),
        }
        tokio::time::sleep(TRY_AGAIN).await;
    }
}

/// A free port is picked once and written down, so that senders find the next host too.
async fn listen(home: &Home) -> io::Result<(TcpListener, SocketAddr)> {
    let path = home.webhook_address();
    let written = if path.exists() { fs::read_to_string(&path).at(&path)? } else { String::new() };
    // A crash or a full disk may have left it empty.
    let written = Some(written.trim_start_matches('\u{feff}').trim()).filter(|it| !it.is_empty());
    let wanted = written.unwrap_or("127.0.0.1:0").parse::<SocketAddr>();
    let wanted =
        wanted.map_err(|_| io::Error::other("it must hold an address such as 0.0.0.0:8080")).at(&path)?;
    let listener = TcpListener::bind(wanted).await.at(&path)?;
    let address = listener.local_addr()?;
    if address != wanted {
        fs::write(&path, format!("{address}\n")).at(&path)?;
    }
    Ok((listener, address))
}
