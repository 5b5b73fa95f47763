//! The configuration file, checked once and turned into types that cannot be wrong.
//! config/suvnode.toml documents every key.

mod destination;
mod rules;
mod secret;
mod settings;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use destination::{Destination, ResultKind, Target};
pub use rules::{Rule, RuleSubject};
pub use secret::Secret;
pub use settings::{Inference, LesionSegments, Precision, Provider, Results, Storage, Tiling, Timing};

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

/// Parses a TOML file that a person wrote. The error names the line and its key, and leaves out
/// the rest of the line, which may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T, ConfigError> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let index = before.matches('\n').count();
        let line = text.lines().nth(index).unwrap_or_default().trim();
        let key =
            if line.starts_with('[') { Some(line) } else { line.split_once('=').map(|(key, _)| key.trim()) };
        let place = key.map(|key| format!(" ({key})")).unwrap_or_default();
        ConfigError::InvalidSetting(
            path.to_owned(),
            format!("line {}{place}: {}", index + 1, error.message()),
        )
    })
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data_dir: PathBuf,
    pub models_dir: PathBuf,
    pub dicom: Dicom,
    pub http: Http,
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
pub struct Http {
    pub listen: Option<SocketAddr>,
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
        Ok(Self::parse(&text, &std::path::absolute(path).reading(path)?)?)
    }

    /// Relative paths in `text` are taken from the folder of `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let mut config: Self = parse_toml(text, path)?;
        config.check().map_err(|problem| ConfigError::InvalidSetting(path.to_owned(), problem))?;
        let folder = path.parent().unwrap_or(path);
        config.data_dir = folder.join(&config.data_dir);
        config.models_dir = folder.join(&config.models_dir);
        let TlsFiles { certificate, key, trusted } = &mut config.tls;
        let secrets = config
            .destinations
            .iter_mut()
            .map(|destination| &mut destination.token)
            .chain([&mut config.database.url]);
        let paths = [&mut config.inference.runtime_dir, certificate, key, trusted].into_iter().flatten();
        for path in paths.chain(secrets.flatten().filter_map(Secret::file_mut)) {
            *path = folder.join(&*path);
        }
        let mut rules = std::mem::take(&mut config.rules);
        for recipe in rules.iter_mut().flat_map(|rule| &mut rule.recipes) {
            *recipe = if recipe.ends_with(".toml") {
                folder.join(&*recipe).display().to_string()
            } else {
                config.installed_recipe(recipe)
            };
        }
        config.rules = rules;
        config.rules.extend(rules::defaults()?);
        Ok(config)
    }

    /// The recipe file that `models pull` left under this name, or else `name` as it is.
    pub fn installed_recipe(&self, name: &str) -> String {
        let path = self.models_dir.join(name).join(RECIPE_FILE);
        if path.is_file() { path.display().to_string() } else { name.to_owned() }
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
        if self.http.listen.is_some_and(|address| !address.ip().is_loopback()) {
            return Err("http.listen must be a loopback address, such as 127.0.0.1:8080".into());
        }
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
        self.storage.check()?;
        self.timing.check()
    }
}
