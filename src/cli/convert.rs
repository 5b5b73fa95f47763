//! `suvnode convert`

use super::options::StudyArgs;
use super::terminal::{Bar, say};
use crate::config::Config;
use crate::failure::Failure;
use crate::pipeline::limit_threads;
use crate::scan::suv::Normalisation;
use crate::scan::{CtNeeds, Scan, converted};

#[derive(clap::Args)]
pub struct Args {
    /// What the SUV is normalised to
    #[arg(long, value_enum, default_value_t)]
    suv: Normalisation,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(args: &Args, config: &Config) -> Result<(), Failure> {
    limit_threads(&config.inference);
    let bar = Bar::new();
    let corrections = args.study.corrections.corrections();
    args.study.for_each_pet(config, &bar, |study, choice, out| {
        let scan = Scan::load(study, choice, &corrections, CtNeeds::ON_PET, &|stage, done, total| {
            bar.show(stage, done, total)
        })?;
        bar.show("writing", 0, 0);
        converted::write(&scan, choice, args.suv, out)?;
        bar.above(|| {
            let suv = scan.suv.provenance();
            say!(
                "PET {}: body-weight SUVmax {:.2}, factor {:.5e} ({}, {})",
                choice.pet,
                scan.suv.max(),
                suv.factor,
                suv.unit,
                suv.rule
            );
            choice.ct.iter().for_each(|ct| say!("CT {ct}"));
            scan.warnings.iter().for_each(|warning| say!("Note: {warning}"));
            say!("Written to {}", out.display());
        });
        Ok(())
    })
}
