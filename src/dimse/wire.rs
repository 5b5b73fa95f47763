//! PDUs over a socket, with time-outs and without TCP's delays.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;
use dicom_ul::Pdu;
use dicom_ul::association::read_pdu_from_wire_async;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{DimseError, Peer, TlsFiles, violation};

pub const MAX_PDU_BYTES: u32 = 1 << 20;
/// For the connection, the TLS handshake and the first PDU: the standard's ARTIM timer.
const OPENING: Duration = Duration::from_secs(15);

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Wire {
    stream: Box<dyn Stream>,
    buffer: BytesMut,
    timeout: Duration,
}

impl Wire {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), buffer: BytesMut::new(), timeout: OPENING }
    }

    pub async fn accept(socket: TcpStream, tls: Option<&TlsAcceptor>) -> Result<Self, DimseError> {
        let socket = Prompt::new(socket).map_err(lost)?;
        match tls {
            Some(tls) => Ok(Self::new(within(OPENING, tls.accept(socket)).await?.map_err(lost)?)),
            None => Ok(Self::new(socket)),
        }
    }

    pub(super) async fn connect(peer: &Peer, tls: &TlsFiles) -> Result<Self, DimseError> {
        let connecting = tokio::time::timeout(OPENING, TcpStream::connect((peer.host.as_str(), peer.port)));
        let socket = connecting.await.unwrap_or_else(|elapsed| Err(elapsed.into())).and_then(Prompt::new);
        let socket = socket.map_err(|error| DimseError::PeerUnreachable(peer.to_string(), error))?;
        if !peer.tls {
            return Ok(Self::new(socket));
        }
        let name = ServerName::try_from(peer.host.clone())
            .map_err(|error| DimseError::TlsSetup(error.to_string()))?;
        let handshake = TlsConnector::from(Arc::new(tls.client()?)).connect(name, socket);
        Ok(Self::new(within(OPENING, handshake).await?.map_err(lost)?))
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    pub(super) async fn send(&mut self, pdu: &Pdu) -> Result<(), DimseError> {
        let mut bytes = Vec::new();
        dicom_ul::write_pdu(&mut bytes, pdu).map_err(violation)?;
        let writing = async {
            self.stream.write_all(&bytes).await?;
            self.stream.flush().await
        };
        within(self.timeout, writing).await?.map_err(lost)
    }

    pub(super) async fn receive(&mut self) -> Result<Pdu, DimseError> {
        use dicom_ul::association::Error;
        use dicom_ul::pdu::ReadError;

        self.buffer.reserve(1 << 16);
        let reading = read_pdu_from_wire_async(&mut self.stream, &mut self.buffer, MAX_PDU_BYTES, true);
        match within(self.timeout, reading).await? {
            Ok(Pdu::AbortRQ { .. }) => Err(DimseError::AssociationAborted),
            Ok(pdu) => Ok(pdu),
            Err(Error::ReceivePdu { source: ReadError::ReadPdu { source, .. } }) => Err(lost(source)),
            Err(Error::ReceivePdu { source }) => Err(violation(source)),
            Err(other) => Err(DimseError::ConnectionLost(other.to_string())),
        }
    }

    /// Sends a last PDU and closes. Closing with unread input would reset the connection, and the
    /// peer might never see that PDU, so its input is drained for a moment.
    pub(super) async fn close_with(mut self, pdu: &Pdu) {
        self.timeout = Duration::from_secs(1);
        if self.send(pdu).await.is_ok() {
            let closing = async {
                self.stream.shutdown().await?;
                tokio::io::copy(&mut (&mut self.stream).take(MAX_PDU_BYTES.into()), &mut tokio::io::sink())
                    .await
            };
            drop(within(self.timeout, closing).await);
        }
    }
}

async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T, DimseError> {
    tokio::time::timeout(timeout, work).await.map_err(|_| DimseError::PeerSilent(timeout))
}

fn lost(error: io::Error) -> DimseError {
    DimseError::ConnectionLost(error.to_string())
}

/// A socket that acknowledges at once. Most peers leave Nagle's algorithm on, so each message
/// would otherwise wait 40 ms for a delayed acknowledgement.
struct Prompt(TcpStream);

impl Prompt {
    fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self(socket))
    }
}

impl AsyncRead for Prompt {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        // Linux turns this off again whenever traffic looks interactive.
        self.0.set_quickack(true)?;
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Prompt {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
