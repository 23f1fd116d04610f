//! Gets and keeps an IPv4 lease.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use smoltcp::wire::{
    DHCP_CLIENT_PORT, DHCP_SERVER_PORT, DhcpMessageType as Kind, DhcpPacket, DhcpRepr, EthernetAddress,
};
use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};

use crate::vm::protocol::Address;

/// The options for a netmask, a router and name servers.
const WANTED: [u8; 3] = [1, 3, 6];
const RESEND: Duration = Duration::from_secs(2);
const MAX_PACKET_BYTES: usize = 1500;
/// Some servers drop what is shorter than BOOTP's.
const MIN_PACKET_BYTES: usize = 300;

pub(super) struct Client {
    socket: UdpSocket,
    servers: SocketAddr,
    mac: EthernetAddress,
}

#[derive(Debug, PartialEq)]
pub(super) struct Lease {
    ip: Ipv4Addr,
    mask: Option<Ipv4Addr>,
    router: Option<Ipv4Addr>,
    server: Option<Ipv4Addr>,
    seconds: Option<u32>,
    pub name_servers: Vec<IpAddr>,
}

impl Lease {
    pub(super) fn address(&self) -> Address {
        let prefix = self.mask.and_then(|mask| mask.to_bits().leading_ones().try_into().ok());
        Address { ip: self.ip.into(), prefix: prefix.unwrap_or(32), gateway: self.router.map(Into::into) }
    }
}

impl Client {
    pub(super) async fn on(device: &str, mac: [u8; 6]) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, DHCP_CLIENT_PORT)).await?;
        socket.bind_device(Some(device.as_bytes()))?;
        socket.set_broadcast(true)?;
        Ok(Self {
            socket,
            servers: (Ipv4Addr::BROADCAST, DHCP_SERVER_PORT).into(),
            mac: EthernetAddress(mac),
        })
    }

    /// Asks until it has one. The worker's boot timeout ends the wait.
    pub(super) async fn acquire(&self) -> io::Result<Lease> {
        loop {
            let discover = self.message(Kind::Discover);
            let Some(offer) = self.ask(&discover, Kind::Offer).await? else { continue };
            let (requested_ip, server_identifier) = (Some(offer.ip), offer.server);
            let request =
                DhcpRepr { message_type: Kind::Request, requested_ip, server_identifier, ..discover };
            if let Some(lease) = self.ask(&request, Kind::Ack).await? {
                return Ok(lease);
            }
            sleep(RESEND).await;
        }
    }

    /// Extends the lease whenever half of it has passed. Returns when that is refused, or the lease runs out.
    pub(super) async fn keep(&self, lease: &Lease) {
        let mut seconds = lease.seconds;
        while let Some(half) = seconds.map(|it| RESEND.max(Duration::from_secs(it.into()) / 2)) {
            sleep(half).await;
            let Ok(Some(extended)) = timeout(half, self.extend(lease.ip)).await else { return };
            seconds = extended.seconds;
        }
        std::future::pending::<()>().await;
    }

    /// `None` when the server refuses that address.
    async fn extend(&self, client_ip: Ipv4Addr) -> Option<Lease> {
        loop {
            match self.ask(&DhcpRepr { client_ip, ..self.message(Kind::Request) }, Kind::Ack).await {
                Ok(answer) => return answer.filter(|lease| lease.ip == client_ip),
                Err(_) => sleep(RESEND).await,
            }
        }
    }

    /// `None` when the server refuses.
    async fn ask(&self, message: &DhcpRepr<'_>, wanted: Kind) -> io::Result<Option<Lease>> {
        let packet = encode(message)?;
        loop {
            self.socket.send_to(&packet, self.servers).await?;
            if let Ok(answer) = timeout(RESEND, self.answer(message.transaction_id, wanted)).await {
                return answer;
            }
        }
    }

    async fn answer(&self, transaction: u32, wanted: Kind) -> io::Result<Option<Lease>> {
        let mut buffer = [0; MAX_PACKET_BYTES];
        loop {
            let len = self.socket.recv(&mut buffer).await?;
            let Ok(packet) = DhcpPacket::new_checked(&buffer[..len]) else { continue };
            let is_ours =
                |it: &DhcpRepr| (it.transaction_id, it.client_hardware_address) == (transaction, self.mac);
            let Some(reply) = DhcpRepr::parse(&packet).ok().filter(is_ours) else { continue };
            if reply.message_type == wanted || reply.message_type == Kind::Nak {
                return Ok((reply.message_type == wanted).then(|| Lease {
                    ip: reply.your_ip,
                    mask: reply.subnet_mask,
                    router: reply.router,
                    server: reply.server_identifier,
                    seconds: reply.lease_duration,
                    name_servers: reply.dns_servers.into_iter().flatten().map(Into::into).collect(),
                }));
            }
        }
    }

    fn message(&self, message_type: Kind) -> DhcpRepr<'static> {
        DhcpRepr {
            message_type,
            transaction_id: fastrand::u32(..),
            secs: 0,
            client_hardware_address: self.mac,
            client_ip: Ipv4Addr::UNSPECIFIED,
            your_ip: Ipv4Addr::UNSPECIFIED,
            server_ip: Ipv4Addr::UNSPECIFIED,
            relay_agent_ip: Ipv4Addr::UNSPECIFIED,
            router: None,
            subnet_mask: None,
            // Without an address, the kernel passes on nothing else.
            broadcast: true,
            requested_ip: None,
            client_identifier: Some(self.mac),
            server_identifier: None,
            parameter_request_list: Some(&WANTED),
            dns_servers: None,
            max_size: None,
            lease_duration: None,
            renew_duration: None,
            rebind_duration: None,
            additional_options: &[],
        }
    }
}

fn encode(message: &DhcpRepr) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; message.buffer_len().max(MIN_PACKET_BYTES)];
    let emitted = message.emit(&mut DhcpPacket::new_unchecked(&mut bytes));
    emitted.map(|()| bytes).map_err(|_| io::ErrorKind::InvalidInput.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn server_and_client() -> (UdpSocket, Client) {
        let bind = async || UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (server, socket) = (bind().await, bind().await);
        let servers = server.local_addr().unwrap();
        (server, Client { socket, servers, mac: EthernetAddress([2; 6]) })
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_ends_when_it_runs_out_or_its_renewal_is_refused() {
        let lease = |seconds| {
            let (ip, seconds) = (Ipv4Addr::new(10, 0, 0, 9), Some(seconds));
            Lease { ip, mask: None, router: None, server: None, seconds, name_servers: Vec::new() }
        };
        let ((_silent, client), began) = (server_and_client().await, tokio::time::Instant::now());
        client.keep(&lease(20)).await;
        assert_eq!(began.elapsed().as_secs(), 20, "on the runtime's simulated clock");

        tokio::time::resume();
        let ((server, client), mut buffer) = (server_and_client().await, [0; MAX_PACKET_BYTES]);
        let refuse = async {
            let (len, peer) = server.recv_from(&mut buffer).await.unwrap();
            let packet = DhcpPacket::new_checked(&buffer[..len]).unwrap();
            let asked = DhcpRepr::parse(&packet).unwrap();
            let refusal = DhcpRepr { message_type: Kind::Nak, your_ip: asked.client_ip, ..asked };
            server.send_to(&encode(&refusal).unwrap(), peer).await.unwrap();
        };
        assert_eq!(tokio::join!(client.extend(lease(20).ip), refuse).0, None);
    }

    #[tokio::test]
    async fn a_lease_is_the_acknowledged_offer_whatever_else_arrives() {
        let (server, client) = server_and_client().await;
        let (ip, router) = (Ipv4Addr::new(10, 0, 0, 9), Ipv4Addr::new(10, 0, 0, 1));
        let serve = async {
            let mut buffer = [0; MAX_PACKET_BYTES];
            loop {
                let (len, peer) = server.recv_from(&mut buffer).await.unwrap();
                let packet = DhcpPacket::new_checked(&buffer[..len]).unwrap();
                let asked = DhcpRepr::parse(&packet).unwrap();
                let takes_offer = (asked.requested_ip, asked.server_identifier) == (Some(ip), Some(router));
                let reply = DhcpRepr {
                    message_type: if takes_offer { Kind::Ack } else { Kind::Offer },
                    your_ip: ip,
                    router: Some(router),
                    server_identifier: Some(router),
                    subnet_mask: takes_offer.then_some(Ipv4Addr::new(255, 255, 240, 0)),
                    ..asked
                };
                let (transaction_id, your_ip) = (!reply.transaction_id, router);
                let stray = DhcpRepr { transaction_id, your_ip, ..reply.clone() };
                for bytes in [b"noise".to_vec(), encode(&stray).unwrap(), encode(&reply).unwrap()] {
                    server.send_to(&bytes, peer).await.unwrap();
                }
            }
        };
        let lease =
            tokio::select! { lease = client.acquire() => lease.unwrap(), () = serve => unreachable!() };
        assert_eq!(lease.address(), Address { ip: ip.into(), prefix: 20, gateway: Some(router.into()) });
    }
}
