//! `orchctl port-forward`.

mod remote;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use orch_api::wire::forward::Destination;
use orch_api::{Endpoint, Kind, Reason};
use orch_client::Tunnel;
use tokio::net::{TcpListener, TcpStream};

use self::remote::{Remote, Stream};
use crate::kinds::Readable;
use crate::session::Globals;
use crate::{CliError, Out, text};

/// Further ones wait in the listener's queue. Each takes two file descriptors.
const MOST_CONNECTIONS: usize = 256;
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

/// Reach a service from a port of this machine
///
/// Each connection goes through the API server to a healthy instance, which is chosen anew each time. This runs until
/// it is interrupted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl port-forward db 5432
  orchctl port-forward web 0 -n shop
  orchctl port-forward allocation/web-1a2b3c4d 8080:80")]
pub(crate) struct PortForward {
    /// The name of a service, or allocation/NAME
    #[arg(value_name = "SERVICE")]
    target: String,
    /// The port to listen on, or 0 for a free one. For an allocation, LOCAL:REMOTE
    #[arg(value_name = "LOCAL_PORT")]
    ports: String,
    /// The address to listen on. Whoever can reach it connects with your rights
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    address: IpAddr,
}

#[derive(Debug, PartialEq)]
struct Wish<'a> {
    local_port: u16,
    /// None for any that has the service.
    allocation: Option<&'a str>,
    destination: Destination,
}

impl PortForward {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let wish = parse(&self.target, &self.ports)?;
        let remote = Remote::new(globals.connect()?, wish.allocation, wish.destination);
        remote.check().await?;
        let address = SocketAddr::new(self.address, wish.local_port);
        let cannot_listen = |cause| CliError::Listen { address, cause };
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        writeln!(out, "Forwarding from {address} to {remote}")?;
        out.flush()?;

        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                socket = accept(&listener), if connections.len() < MOST_CONNECTIONS => {
                    connections.push(forward(&remote, socket));
                }
                Some(outcome) = connections.next() => match outcome {
                    Ok(()) => {}
                    // No later connection would fare better.
                    Err(CliError::Api(error)) if error.reason() == Some(Reason::Unauthorized) => {
                        return Err(error.into());
                    }
                    Err(error) => text::note(format_args!("warning: {error}")),
                },
            }
        }
    }
}

fn parse<'a>(target: &'a str, ports: &str) -> Result<Wish<'a>, CliError> {
    let number = |text: &str| {
        let parsed = text.parse::<u16>();
        parsed.map_err(|_| CliError::Usage(format!("{text:?} is not a port; give a number up to 65535")))
    };
    let (kind, name) = match target.split_once('/') {
        Some((kind, name)) => (Readable::parse(kind)?, name),
        None => (Readable::Services, target),
    };
    match (kind, ports.split_once(':')) {
        (Readable::Services, None) if Endpoint::is_service_name(name) => Ok(Wish {
            local_port: number(ports)?,
            allocation: None,
            destination: Destination::Service(name.into()),
        }),
        (Readable::Services, None) => Err(CliError::Usage(format!("{name:?} cannot be the name of a service"))),
        (Readable::Services, Some(_)) => Err(CliError::usage("a service has one port, so give only the local one")),
        (Readable::Kind(Kind::Allocation), Some((local, remote))) if !name.is_empty() => Ok(Wish {
            local_port: number(local)?,
            allocation: Some(name),
            destination: Destination::Port(number(remote)?),
        }),
        _ => Err(CliError::usage(
            "give SERVICE LOCAL_PORT, or allocation/NAME LOCAL:REMOTE",
        )),
    }
}

/// Outlasts a lack of file descriptors.
async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) => text::note(format_args!("warning: cannot accept a connection: {error}")),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}

async fn forward(remote: &Remote, socket: TcpStream) -> Result<(), CliError> {
    let opened = remote.open().await;
    // A reset, so that the program does not take the failure for an empty answer.
    let Stream { input, mut output } = opened.inspect_err(|_| drop(socket.set_zero_linger()))?;
    let tunnel = Tunnel::new(|frame| input.send(frame).map(drop));
    Ok(tunnel.carry_tcp(socket, &mut output).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_takes_one_port_and_an_allocation_two() {
        let wish = |local_port, allocation, destination| {
            Some(Wish {
                local_port,
                allocation,
                destination,
            })
        };
        let db = || Destination::Service("db".into());
        for (target, ports, expected) in [
            ("db", "5432", wish(5432, None, db())),
            ("svc/db", "0", wish(0, None, db())),
            ("allocation/a", "1:2", wish(1, Some("a"), Destination::Port(2))),
            ("db", "1:2", None),
            ("db", "65536", None),
            ("a,b", "1", None),
            ("", "1", None),
            ("job/db", "1:2", None),
            ("allocation/", "1:2", None),
            ("allocation/a", "1", None),
            ("allocation/a", "1:http", None),
        ] {
            assert_eq!(parse(target, ports).ok(), expected, "{target} {ports}");
        }
    }
}
