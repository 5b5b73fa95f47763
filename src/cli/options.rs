//! Options that several commands share.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::CommandError;
use super::terminal::{Bar, note};
use crate::config::{Config, Target};
use crate::dimse::{AeTitle, Client, Peer};
use crate::failure::Failure;
use crate::jobs::Actor;
use crate::scan::suv::{Corrections, Injection};
use crate::study::{Choice, Folder, Study, Tracer, select};

const IGNORED_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Corrections, for what the header lacks or has wrong")]
pub struct CorrectionArgs {
    /// The patient's weight
    #[arg(long, value_name = "KG", alias = "weight", value_parser = Corrections::amount)]
    weight_kg: Option<f64>,
    /// The patient's height
    #[arg(long, value_name = "CM", value_parser = Corrections::amount)]
    height_cm: Option<f64>,
    /// The injected dose, at the injection time
    #[arg(long, value_name = "MBQ", value_parser = Corrections::amount)]
    dose_mbq: Option<f64>,
    /// HH:MM[:SS] or "YYYY-MM-DD HH:MM[:SS]", on the scanner's clock
    #[arg(long, value_name = "TIME")]
    injection_time: Option<Injection>,
}

impl CorrectionArgs {
    pub fn corrections(&self) -> Corrections {
        Corrections {
            weight_kg: self.weight_kg,
            height_cm: self.height_cm,
            dose_mbq: self.dose_mbq,
            injection: self.injection_time,
        }
    }
}

#[derive(clap::Args)]
pub struct StudyArgs {
    /// A folder with the study's DICOM files anywhere below it
    #[arg(value_name = "STUDY_DIR")]
    pub study: PathBuf,
    /// Where to write; with several PET series, each gets a folder here
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Only the PET with this series number or UID
    #[arg(long)]
    series: Option<String>,
    /// The tracer, where the header lacks it or has it wrong
    #[arg(long, value_name = "NAME")]
    pub tracer: Option<String>,
    #[command(flatten)]
    pub corrections: CorrectionArgs,
}

impl StudyArgs {
    /// Runs `work` on each usable PET series with its output folder. One that fails does not stop
    /// the others.
    pub fn for_each_pet(
        &self,
        config: &Config,
        bar: &Bar,
        mut work: impl FnMut(&Study, &Choice, &Path) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let folder = Folder::read(&self.study, &|stage, done, total| bar.show(stage, done, total))?;
        bar.above(|| note_ignored(&folder.ignored));
        let tracer = self.tracer.as_deref().map(Tracer::supplied);
        let (mut pets, mut unusable) = (Vec::new(), Vec::new());
        for (index, study) in folder.studies.iter().enumerate() {
            match select(study, &config.rules, None, tracer.as_ref()) {
                Ok(choices) => pets.extend(choices.into_iter().map(|choice| (index, study, choice))),
                Err(reason) => unusable.push(reason),
            }
        }
        if pets.is_empty() {
            return unusable.into_iter().next().map_or(Ok(()), Err);
        }
        bar.above(|| unusable.iter().for_each(|reason| note!("A study was left out: {reason}")));
        if let Some(wanted) = &self.series {
            let known = pets.iter().map(|(.., choice)| &choice.pet).join(", ");
            pets.retain(|(.., Choice { pet, .. })| {
                pet.uid == *wanted || pet.number.is_some_and(|number| number.to_string() == *wanted)
            });
            if pets.is_empty() {
                return Err(CommandError::UnknownSeries(wanted.clone(), known).into());
            }
        }
        let studies = pets.iter().map(|(index, ..)| index).dedup().count();
        if studies > 1 && self.corrections.corrections() != Corrections::default() {
            return Err(CommandError::AmbiguousCorrections(studies).into());
        }
        if let [(_, study, choice)] = &pets[..] {
            return work(study, choice, &self.out);
        }
        let numbers_suffice = pets.iter().map(|(.., choice)| choice.pet.number).all_unique();
        let mut failed = 0;
        for (place, (_, study, choice)) in (1..).zip(&pets) {
            let name = match choice.pet.number.filter(|_| numbers_suffice) {
                Some(number) => format!("series-{number}"),
                None => format!("pet-{place}"),
            };
            if let Err(failure) = work(study, choice, &self.out.join(name)) {
                bar.above(|| note!("PET {}: {failure}", choice.pet));
                failed += usize::from(failure.code != "skipped-by-rule");
            }
        }
        if failed > 0 {
            Err(CommandError::SomeFailed(failed, pets.len(), "PET series").into())
        } else {
            Ok(())
        }
    }
}

pub fn note_ignored(reasons: &[String]) {
    reasons.iter().take(IGNORED_SHOWN).for_each(|reason| note!("{reason}"));
    if reasons.len() > IGNORED_SHOWN {
        note!("{} more files were left out", reasons.len() - IGNORED_SHOWN);
    }
}

#[derive(clap::Args)]
pub struct PeerArgs {
    /// dicom://AE_TITLE@host:port, dicoms://... for TLS, or a configured destination's name
    peer: String,
    /// The AE title to call as [default: dicom.ae_title]
    #[arg(long, value_name = "AE_TITLE")]
    calling: Option<AeTitle>,
}

impl PeerArgs {
    pub fn resolve(&self, config: &Config) -> Result<(Client, Peer), CommandError> {
        let peer = match config
            .destinations
            .iter()
            .find(|destination| destination.name == self.peer)
            .map(|destination| &destination.target)
        {
            Some(Target::Dicom(peer)) => peer.clone(),
            _ => self.peer.parse().map_err(|_| CommandError::UnknownPeer(self.peer.clone()))?,
        };
        let ae_title = self.calling.as_ref().unwrap_or(&config.dicom.ae_title).clone();
        Ok((Client { ae_title, tls: config.tls.clone() }, peer))
    }
}

/// Who is at the command line, for the audit trail.
pub fn actor() -> Actor {
    let uid = nix::unistd::Uid::current();
    let user = nix::unistd::User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name);
    let who = std::env::var("SUDO_USER").map_or(user.clone(), |caller| format!("{caller} as {user}"));
    Actor { who, source: "command line".into() }
}
