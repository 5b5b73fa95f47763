//! `suvnode doctor`

use super::CommandError;
use super::terminal::say;
use crate::admin::doctor::{Check, examine};
use crate::config::Config;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, config: Result<Config, Failure>) -> Result<(), Failure> {
    let checks = match config {
        Ok(config) => {
            crate::pipeline::limit_threads(&config.inference);
            examine(&config).await
        }
        Err(failure) => vec![Check::new("configuration", Err(failure))],
    };
    if args.json {
        say!("{:#}", serde_json::json!(checks));
    } else {
        for Check { name, message, code, .. } in &checks {
            match code {
                None => say!("ok    {name}: {message}"),
                Some(code) => say!("FAIL  {name}: {message} [{code}]"),
            }
        }
    }
    match checks.iter().filter(|check| !check.ok).count() {
        0 => Ok(()),
        failed => Err(CommandError::SomeFailed(failed, checks.len(), "checks").into()),
    }
}
