//! `suvnode echo`

use std::time::Instant;

use super::options::PeerArgs;
use super::terminal::say;
use crate::config::Config;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    peer: PeerArgs,
}

pub async fn run(args: Args, config: Config) -> Result<(), Failure> {
    let (client, peer) = args.peer.resolve(&config)?;
    let started = Instant::now();
    crate::deliver::echo(&client, &peer).await?;
    say!("{peer} answered in {:.1} ms", started.elapsed().as_secs_f64() * 1000.0);
    Ok(())
}
