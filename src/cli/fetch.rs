//! `suvnode fetch`

use std::cell::Cell;

use chrono::NaiveDate;

use super::CommandError;
use super::options::PeerArgs;
use super::terminal::{Bar, note, say};
use crate::config::Config;
use crate::failure::Failure;
use crate::jobs::Database;
use crate::node::fetch::{self, Fetcher, Hold, Search};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("search").required(true).args(["from", "accession"]))]
pub struct Args {
    #[command(flatten)]
    pacs: PeerArgs,
    /// The first study date, as YYYY-MM-DD
    #[arg(long, value_name = "DATE")]
    from: Option<NaiveDate>,
    /// The last study date [default: today]
    #[arg(long, value_name = "DATE", requires = "from", conflicts_with = "accession")]
    until: Option<NaiveDate>,
    /// One study's accession number; may be repeated
    #[arg(long, value_name = "NUMBER", value_parser = accession_number)]
    accession: Vec<String>,
    /// A destination that is to get the results; may be repeated. With none, they stay in the node
    #[arg(long, value_name = "NAME")]
    to: Vec<String>,
    /// List the studies, and fetch nothing
    #[arg(long)]
    dry_run: bool,
}

fn accession_number(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_plain = (1..=16).contains(&text.len())
        && text.bytes().all(|b| matches!(b, b' '..=b'~') && !b"*?\\".contains(&b));
    is_plain.then(|| text.to_owned()).ok_or("give 1 to 16 ASCII characters, with no wildcard or backslash")
}

pub async fn run(args: Args, config: Config) -> Result<(), Failure> {
    let (client, pacs) = args.pacs.resolve(&config)?;
    if let Some(name) =
        args.to.iter().find(|name| config.destinations.iter().all(|destination| destination.name != **name))
    {
        return Err(crate::admin::AdminError::UnknownDestination(name.clone()).into());
    }
    let until = args.until.unwrap_or_else(|| chrono::Local::now().date_naive());
    let dates = args.from.map(|from| Search::Dates { from: from.min(until), until: from.max(until) });
    let mut studies = Vec::new();
    for search in dates.into_iter().chain(args.accession.into_iter().map(Search::Accession)) {
        studies.extend(fetch::find(&client, &pacs, &search).await?);
    }
    note!("{} PET studies found on {pacs}", studies.len());
    if args.dry_run {
        studies.iter().for_each(|uid| say!("{uid}"));
        return Ok(());
    }
    if args.to.is_empty() {
        note!("No --to was given, so the results will stay in the node");
    }
    let database = Database::connect(&config).await?;
    let fetcher = Fetcher {
        config: &config,
        database: &database,
        client: &client,
        pacs: &pacs,
        destinations: &args.to,
    };
    let (bar, told, mut failed) = (Bar::new(), Cell::new(false), 0);
    for (done, uid) in studies.iter().enumerate() {
        let on_hold = |hold: Hold| {
            bar.show(&hold.to_string(), done, studies.len());
            if hold == Hold::Disk && !told.replace(true) {
                bar.above(|| note!("{hold}"));
            }
        };
        fetcher.wait_for_room(on_hold).await?;
        bar.show("fetching", done, studies.len());
        let outcome = fetcher.pull(uid).await;
        failed += usize::from(outcome.is_err());
        bar.above(|| match outcome {
            Ok(true) => say!("{uid} fetched"),
            Ok(false) => say!("{uid} is in the node already"),
            Err(failure) => note!("{uid}: {failure}"),
        });
    }
    if failed > 0 { Err(CommandError::SomeFailed(failed, studies.len(), "studies").into()) } else { Ok(()) }
}
