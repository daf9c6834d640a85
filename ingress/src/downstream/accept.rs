//! Takes connections, and leads each through its opening to its protocol.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::connections::Connections;
use super::socket::Socket;
use super::watch::Watch;
use super::{http, peer, tcp_options, tls};
use crate::exchange::{self, Client};
use crate::listeners::Purpose;
use crate::proxy::Proxy;

pub(crate) struct Acceptor {
    proxy: Arc<Proxy>,
    pub(crate) connections: Arc<Connections>,
    tls: TlsAcceptor,
}

impl Acceptor {
    pub(crate) fn new(proxy: Arc<Proxy>) -> Result<Self, rustls::Error> {
        Ok(Self {
            connections: Arc::new(Connections::new(proxy.settings.max_connections as usize)),
            tls: tls::acceptor(proxy.clone())?,
            proxy,
        })
    }

    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener, purpose: Purpose, port: u16) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let Some(watch) = self.connections.admit().await else {
                        return;
                    };
                    let peer = peer.ip().to_canonical();
                    tokio::spawn(self.clone().serve_one(stream, peer, watch, purpose, port));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(%error, port, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }

    async fn serve_one(
        self: Arc<Self>,
        stream: TcpStream,
        peer: IpAddr,
        watch: Arc<Watch>,
        purpose: Purpose,
        port: u16,
    ) {
        // Each stage is boxed, so that a connection holds the memory only of the one that it is in.
        let opened = tokio::select! {
            opened = Box::pin(self.open(stream, peer, watch.clone(), purpose)) => opened,
            () = watch.expired() => return,
        };
        match opened {
            Ok((socket, client)) if purpose == Purpose::Tcp => Box::pin(exchange::pass_on(client, socket, port)).await,
            Ok((socket, client)) => http::serve(socket, Arc::new(client)).await,
            Err(error) => tracing::debug!(%peer, %error, "a connection failed as it opened"),
        }
    }

    async fn open(
        &self,
        mut stream: TcpStream,
        mut peer: IpAddr,
        watch: Arc<Watch>,
        purpose: Purpose,
    ) -> io::Result<(Socket, Client)> {
        tcp_options::towards_client(&stream)?;
        let settings = &self.proxy.settings;
        let mut is_trusted = settings.trusts(peer);
        if is_trusted && settings.proxy_protocol {
            peer = peer::read_proxy_header(&mut stream).await?.unwrap_or(peer);
            // Such a load balancer passes the client's own headers on.
            is_trusted = false;
        }
        let is_encrypted = purpose == Purpose::Https;
        let socket = if is_encrypted {
            Socket::new(self.tls.accept(stream).await?, watch.clone())
        } else {
            Socket::new(stream, watch.clone())
        };
        Ok((
            socket,
            Client::new(self.proxy.clone(), watch, peer, is_trusted, is_encrypted),
        ))
    }
}
