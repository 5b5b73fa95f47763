//! TLS 1.2 and 1.3, with a certificate at both ends (PS3.15 B.12).

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;

use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::DimseError;

/// PEM files.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsFiles {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The authorities whose certificates peers may show; without it, the system's.
    pub trusted: Option<PathBuf>,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl TlsFiles {
    pub fn client(&self) -> Result<ClientConfig, DimseError> {
        let builder =
            ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
        let builder = builder.map_err(invalid)?.with_root_certificates(self.roots()?);
        match self.identity()? {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(invalid),
            None => Ok(builder.with_no_client_auth()),
        }
    }

    /// Patients' data goes to the configured host and nowhere else: no redirect and no proxy.
    pub fn http_client(&self) -> Result<reqwest::ClientBuilder, DimseError> {
        let client = reqwest::Client::builder().tls_backend_preconfigured(self.client()?);
        Ok(client
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(Duration::from_secs(15)))
    }

    /// For DICOM, whose callers must show a certificate.
    pub fn acceptor(&self) -> Result<TlsAcceptor, DimseError> {
        let verifier = WebPkiClientVerifier::builder_with_provider(self.roots()?.into(), cryptography());
        self.accepting(verifier.build().map_err(invalid)?)
    }

    /// For HTTPS, whose callers show a token instead.
    pub fn open_acceptor(&self) -> Result<TlsAcceptor, DimseError> {
        self.accepting(WebPkiClientVerifier::no_client_auth())
    }

    fn accepting(&self, verifier: Arc<dyn ClientCertVerifier>) -> Result<TlsAcceptor, DimseError> {
        let (chain, key) = self.identity()?.ok_or_else(|| invalid("there is no certificate"))?;
        let builder =
            ServerConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
        let config =
            builder.map_err(invalid)?.with_client_cert_verifier(verifier).with_single_cert(chain, key);
        Ok(Arc::new(config.map_err(invalid)?).into())
    }

    fn identity(&self) -> Result<Option<Identity>, DimseError> {
        let (Some(certificate), Some(key)) = (&self.certificate, &self.key) else {
            return Ok(None);
        };
        let private = PrivateKeyDer::from_pem_file(key)
            .map_err(|_| invalid(format!("{} is unreadable, or holds no unencrypted key", key.display())))?;
        Ok(Some((certificates(certificate)?, private)))
    }

    fn roots(&self) -> Result<RootCertStore, DimseError> {
        let mut roots = RootCertStore::empty();
        match &self.trusted {
            Some(path) => {
                certificates(path)?.into_iter().try_for_each(|root| roots.add(root)).map_err(invalid)?
            }
            None => drop(roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)),
        }
        Ok(roots)
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which no DICOM profile asks for")]
fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, DimseError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| invalid(format!("{} is unreadable, or holds no certificate", path.display())))
}

fn invalid(why: impl ToString) -> DimseError {
    DimseError::TlsSetup(why.to_string())
}
