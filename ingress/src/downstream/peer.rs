//! Reads the header of the PROXY protocol, by which a load balancer says whose connection it passes on.

use std::io;
use std::net::IpAddr;

use proxy_header::{Error, ParseConfig, ProxyHeader};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// Takes nothing after the header. None if the connection is the load balancer's own, as for a check.
pub(super) async fn read_proxy_header(stream: &mut TcpStream) -> io::Result<Option<IpAddr>> {
    let mut header = Vec::new();
    let mut space = vec![0; 512];
    loop {
        let (taken, peeked) = (header.len(), stream.peek(&mut space).await?);
        header.extend(&space[..peeked]);
        match ProxyHeader::parse(&header, ParseConfig::default()) {
            Ok((parsed, length)) => {
                stream.read_exact(&mut space[..length.saturating_sub(taken)]).await?;
                return Ok(parsed.proxied_address().map(|it| it.source.ip().to_canonical()));
            }
            Err(Error::BufferTooShort) if peeked > 0 => stream.read_exact(&mut space[..peeked]).await?,
            Err(error) => return Err(io::Error::other(format!("no header of the PROXY protocol: {error}"))),
        };
    }
}
