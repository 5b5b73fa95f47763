//! The configuration file, checked once and turned into types that cannot be wrong.
//! config/suvnode.toml documents every key.

mod destination;
mod http;
mod rules;
mod secret;
mod settings;
mod storage;
mod written;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;

pub use destination::{Destination, ResultKind, Target};
pub use http::{Access, Http, Token, Webhook};
pub use rules::{Rule, RuleSubject};
pub use secret::Secret;
pub use settings::{Inference, LesionSegments, Log, LogFormat, Precision, Provider, Results, Tiling, Timing};
pub use storage::{BucketUrl, SpoolUrl, Storage};
pub use written::parse_toml;

use crate::dimse::{AeTitle, TlsFiles};
use crate::failure::{AtPath, Failure, reported_as_failure};

pub const RECIPE_FILE: &str = "recipe.toml";
const SYSTEM_FILE: &str = "/etc/suvnode/suvnode.toml";

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ConfigError {
    #[error("{0}: {1}")]
    InvalidSetting(PathBuf, String),
    #[error("the secret in {0} cannot be read: {1}; put it there, or change the setting")]
    SecretUnavailable(String, String),
}
reported_as_failure!(ConfigError);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data_dir: PathBuf,
    pub models_dir: PathBuf,
    pub dicom: Dicom,
    pub http: Http,
    pub webhook: Webhook,
    pub log: Log,
    pub database: Database,
    pub inference: Inference,
    pub results: Results,
    pub timing: Timing,
    pub storage: Storage,
    pub tls: TlsFiles,
    pub senders: Vec<Sender>,
    pub destinations: Vec<Destination>,
    /// The site's rules, then the default ones.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dicom {
    pub ae_title: AeTitle,
    pub listen: SocketAddr,
    /// Whether the listener speaks TLS, and nothing else.
    pub tls: bool,
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    pub url: Option<Secret>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sender {
    pub ae_title: AeTitle,
    #[serde(default, deserialize_with = "address_or_network")]
    pub address: Option<ipnet::IpNet>,
}

impl Sender {
    pub fn is_at(&self, address: IpAddr) -> bool {
        self.address.is_none_or(|network| network.contains(&address.to_canonical()))
    }
}

fn address_or_network<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<ipnet::IpNet>, D::Error> {
    let text = String::deserialize(input)?;
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(Into::into));
    network
        .map(Some)
        .map_err(|_| serde::de::Error::custom("give an IP address, or a network such as 192.0.2.0/24"))
}

impl Default for Dicom {
    fn default() -> Self {
        Self {
            ae_title: AeTitle::default(),
            listen: ([127, 0, 0, 1], 11112).into(),
            tls: false,
            idle_timeout: Duration::from_mins(5),
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: user_dir().join("data"),
            models_dir: user_dir().join("models"),
            dicom: Dicom::default(),
            http: Http::default(),
            webhook: Webhook::default(),
            log: Log::default(),
            database: Database::default(),
            inference: Inference::default(),
            results: Results::default(),
            timing: Timing::default(),
            storage: Storage::default(),
            tls: TlsFiles::default(),
            senders: Vec::new(),
            destinations: Vec::new(),
            rules: Vec::new(),
        }
    }
}

/// Where this user's runtimes and data go when nothing says otherwise.
pub fn user_dir() -> PathBuf {
    dirs::data_dir().unwrap_or_else(|| "/var/lib".into()).join("suvnode")
}

impl Config {
    /// Reads `path`, or else the system's file if there is one, or else takes the defaults.
    pub fn load(path: Option<&Path>) -> Result<Self, Failure> {
        let system = Path::new(SYSTEM_FILE);
        let text = match path.or(system.exists().then_some(system)) {
            Some(path) => std::fs::read_to_string(path).reading(path)?,
            None => String::new(),
        };
        let path = path.unwrap_or(system);
        let path = std::path::absolute(path).reading(path)?;
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Ok(written::with_environment(&text, &path, variables)?.settled(&path)?)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        written::parse_config(text, path)?.settled(path)
    }

    /// Checked, and with relative paths taken from the folder of `path`.
    fn settled(self, path: &Path) -> Result<Self, ConfigError> {
        let mut config = self;
        config.check().map_err(|problem| ConfigError::InvalidSetting(path.to_owned(), problem))?;
        let folder = path.parent().unwrap_or(path);
        config.data_dir = folder.join(&config.data_dir);
        config.models_dir = folder.join(&config.models_dir);
        let TlsFiles { certificate, key, trusted } = &mut config.tls;
        let secrets = config
            .destinations
            .iter_mut()
            .map(|destination| &mut destination.token)
            .chain([
                &mut config.database.url,
                &mut config.webhook.token,
                &mut config.storage.access_key_id,
                &mut config.storage.secret_access_key,
            ])
            .flatten()
            .chain(config.http.tokens.iter_mut().map(|token| &mut token.token));
        let paths =
            [&mut config.inference.runtime_dir, &mut config.inference.cache_dir, certificate, key, trusted]
                .into_iter()
                .flatten();
        for path in paths.chain(secrets.filter_map(Secret::file_mut)) {
            *path = folder.join(&*path);
        }
        for recipe in config
            .rules
            .iter_mut()
            .flat_map(|rule| &mut rule.recipes)
            .filter(|recipe| recipe.ends_with(".toml"))
        {
            *recipe = folder.join(&*recipe).display().to_string();
        }
        config.inference.cache_dir.get_or_insert_with(|| config.data_dir.join("cache"));
        config.rules.extend(rules::defaults()?);
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        if self.data_dir.as_os_str().is_empty() {
            return Err("data_dir is empty; give a folder".into());
        }
        if !self.dicom.listen.ip().is_loopback() && self.senders.is_empty() {
            return Err(
                "dicom.listen is not a loopback address; add a [[senders]] entry for each scanner".into()
            );
        }
        self.http.check(&self.tls)?;
        self.webhook.check()?;
        if let Some(name) = self.destinations.iter().map(|destination| &destination.name).duplicates().next()
        {
            return Err(format!("two destinations are named {name:?}; give each its own name"));
        }
        if self.tls.certificate.is_some() != self.tls.key.is_some() {
            return Err("tls.certificate and tls.key go together; give both".into());
        }
        if self.dicom.tls && (self.tls.certificate.is_none() || self.tls.trusted.is_none()) {
            return Err(
                "dicom.tls needs tls.certificate, tls.key, and tls.trusted for the senders' certificates"
                    .into(),
            );
        }
        if !(Duration::from_millis(100)..=Duration::from_hours(24)).contains(&self.dicom.idle_timeout) {
            return Err("dicom.idle_timeout must be from 100ms to 24h".into());
        }
        for destination in &self.destinations {
            destination
                .check(&self.senders)
                .map_err(|problem| format!("destination {:?}: {problem}", destination.name))?;
        }
        if self.inference.gpus.as_ref().is_some_and(|gpus| gpus.is_empty() || !gpus.iter().all_unique()) {
            return Err("inference.gpus must list each GPU once, as in [0, 1]".into());
        }
        self.storage.check()?;
        self.timing.check()
    }
}
