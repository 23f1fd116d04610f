//! An API server behind a proxy.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::support::{Done, Lab};

/// Serves one `CONNECT`, and returns where it led.
fn tunnel(listener: &TcpListener) -> String {
    let (mut client, _) = listener.accept().unwrap();
    let mut from_client = BufReader::new(client.try_clone().unwrap());
    let head: Vec<_> =
        (&mut from_client).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
    let address = head[0].split(' ').nth(1).unwrap();
    let mut server = TcpStream::connect(address).unwrap();
    let mut from_server = server.try_clone().unwrap();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    thread::spawn(move || io::copy(&mut from_server, &mut client));
    thread::spawn(move || io::copy(&mut from_client, &mut server));
    address.into()
}

#[test]
#[ignore = "needs hack/cluster"]
fn the_command_takes_the_proxy_that_kubectl_would() {
    let (lab, listener) = (Lab::in_cluster(), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let list = |exempt: &str| {
        let mut command = lab.command(&["cluster", "get", "pipelines"]);
        Done::from(command.env("HTTPS_PROXY", &proxy).env("NO_PROXY", exempt).output().unwrap()).expect(0);
    };
    let served = thread::spawn(move || tunnel(&listener));
    list("example.com");
    assert_eq!(served.join().unwrap(), format!("{}:6443", lab.address()));
    // The proxy is gone by now.
    list(lab.address());
}
