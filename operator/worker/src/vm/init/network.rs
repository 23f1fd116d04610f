//! The machine's network devices, addresses and routes.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use futures::TryStreamExt;
use rtnetlink::packet_route::address::AddressHeaderFlags;
use rtnetlink::packet_route::link::{LinkAttribute, LinkLayerType, LinkMessage};
use rtnetlink::{Handle, LinkUnspec, RouteMessageBuilder};

use super::dhcp;
use crate::vm::context::Context;
use crate::vm::protocol::{Address, Addressing, Network};

const LOOPBACK: u32 = 1;

/// Returns the name servers.
pub(super) async fn configure(network: Option<&Network>) -> io::Result<Vec<IpAddr>> {
    let (connection, kernel, _) = rtnetlink::new_connection().cannot("use netlink")?;
    tokio::spawn(connection);
    bring_up(&kernel, LOOPBACK).await?;
    let Some(Network { addressing, dns }) = network else { return Ok(Vec::new()) };
    let links: Vec<_> = kernel.link().get().execute().try_collect().await.cannot("list network devices")?;
    let (index, name, mac) = links.iter().find_map(ethernet).ok_or_else(|| {
        io::Error::other("the kernel must have virtio_net built in or find it in `initramfs`")
    })?;
    bring_up(&kernel, index).await?;
    let mut offered = Vec::new();
    match addressing {
        Addressing::None => {}
        Addressing::Static(address) => assign(&kernel, index, address).await?,
        Addressing::Dhcp => {
            tracing::info!("asking for an address by DHCP");
            let client = dhcp::Client::on(name, mac).await.cannot("use DHCP")?;
            let lease = client.acquire().await.cannot("get an address by DHCP")?;
            assign(&kernel, index, &lease.address()).await?;
            offered.clone_from(&lease.name_servers);
            tokio::spawn(async move {
                let Err(error) = stay_leased(&kernel, index, &client, lease).await;
                tracing::error!("{error}");
            });
        }
    }
    Ok(if dns.is_empty() { offered } else { dns.clone() })
}

/// An address whose lease has ended may be another machine's, so it is given up for a new one.
async fn stay_leased(
    kernel: &Handle,
    index: u32,
    client: &dhcp::Client,
    mut lease: dhcp::Lease,
) -> io::Result<Infallible> {
    loop {
        client.keep(&lease).await;
        let Address { ip, prefix, .. } = lease.address();
        // The device's routes go with its last address.
        let address = kernel.address().add(index, ip, prefix).message_mut().clone();
        kernel.address().del(address).execute().await.cannot(format_args!("give up the address {ip}"))?;
        lease = client.acquire().await.cannot("get an address by DHCP")?;
        assign(kernel, index, &lease.address()).await?;
    }
}

/// Its index, name and hardware address.
fn ethernet(link: &LinkMessage) -> Option<(u32, &str, [u8; 6])> {
    let (mut name, mut mac) = (None, None);
    for attribute in &link.attributes {
        match attribute {
            LinkAttribute::IfName(it) => name = Some(it.as_str()).filter(|name| name.starts_with("eth")),
            LinkAttribute::Address(it) => mac = it.as_slice().try_into().ok(),
            _ => {}
        }
    }
    (link.header.link_layer_type == LinkLayerType::Ether).then_some((link.header.index, name?, mac?))
}

async fn bring_up(kernel: &Handle, index: u32) -> io::Result<()> {
    let up = LinkUnspec::new_with_index(index).up().build();
    kernel.link().set(up).execute().await.cannot("bring a network device up")
}

async fn assign(kernel: &Handle, index: u32, &Address { ip, prefix, gateway }: &Address) -> io::Result<()> {
    let mut request = kernel.address().add(index, ip, prefix);
    // An IPv6 address would be of no use for its first second.
    request.message_mut().header.flags |= AddressHeaderFlags::Nodad;
    request.execute().await.cannot(format_args!("take the address {ip}/{prefix}"))?;
    let Some(gateway) = gateway else { return Ok(()) };
    let route = match gateway {
        IpAddr::V4(it) => {
            RouteMessageBuilder::<Ipv4Addr>::new().gateway(it).output_interface(index).onlink().build()
        }
        IpAddr::V6(it) => {
            RouteMessageBuilder::<Ipv6Addr>::new().gateway(it).output_interface(index).onlink().build()
        }
    };
    kernel.route().add(route).execute().await.cannot(format_args!("route through {gateway}"))
}
