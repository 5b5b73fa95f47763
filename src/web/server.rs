//! Accepts HTTP and HTTPS connections, within limits of number and time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::Node;
use crate::config::Config;
use crate::failure::Failure;

/// Well below the usual limit of open files, which DICOM needs more.
const MAX_CONNECTIONS: usize = 256;
const GREETING: Duration = Duration::from_secs(10);
const LONGEST_CONNECTION: Duration = Duration::from_hours(1);

pub struct Server {
    socket: TcpListener,
    pub address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Server {
    /// `None` unless `http.listen` is set. Its certificate and tokens have been checked.
    pub async fn bind(config: &Config) -> Result<Option<Self>, Failure> {
        let Some(address) = config.http.listen else {
            return Ok(None);
        };
        config.http.tokens.iter().try_for_each(|token| token.reveal().map(drop))?;
        let tls = config.http.uses_tls().then(|| config.tls.open_acceptor()).transpose()?;
        let (socket, address) = crate::node::bind(address).await?;
        Ok(Some(Self { socket, address, tls }))
    }

    pub fn url(&self) -> String {
        format!("{}://{}/", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    pub async fn run(self, node: Node, has_web_role: bool) {
        let (routes, slots) = (super::routes(node, has_web_role), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, caller)) = self.socket.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            drop(stream.set_nodelay(true));
            let (routes, tls) = (routes.clone().layer(Extension(caller)), self.tls.clone());
            tokio::spawn(tokio::time::timeout(LONGEST_CONNECTION, async move {
                let _slot = slot;
                match tls {
                    None => answer(stream, routes).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = tokio::time::timeout(GREETING, tls.accept(stream)).await {
                            answer(stream, routes).await;
                        }
                    }
                }
            }));
        }
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin + 'static, routes: Router) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(GREETING).max_buf_size(64 << 10);
    drop(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await);
}
