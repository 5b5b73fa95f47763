//! Many studies from many senders, with and without everything going wrong.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use nix::sys::signal::Signal;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use suvnode::dicom::{DataSet, DicomFile, tags, uids};
use suvnode::dimse::{Client, Peer, Proposal};
use tokio::task::JoinSet;

use super::harness::*;
use super::pacs::*;
use crate::fixtures::*;

const SENDERS: u64 = 8;
const TIMING: &str = "[timing]\nquiet = '500ms'\nquiet_if_unsure = '5s'\nwait_for_missing = '8s'\n";

struct Sent {
    study_uid: String,
    acknowledged: Vec<DicomFile>,
    is_whole: bool,
}

/// Sends as a scanner on a bad network does: in any order, aborting, and starting over. One study
/// in ten is given up with a slice of its PET unsent.
async fn send_badly(peer: &Peer, random: &mut SmallRng) -> Sent {
    let mut images = both(&chest());
    let (study_uid, is_whole) = (uid(&images[0], tags::STUDY_INSTANCE_UID), random.random_bool(0.9));
    if !is_whole {
        images.remove(5);
    }
    let mut files = files(&images);
    files.shuffle(random);
    let mut next = 0;
    while next < files.len() {
        pause(random.random_range(0.0..1.5)).await;
        let Ok(mut association) = open(peer, &files).await else { continue };
        next = if random.random_bool(0.3) { 0 } else { next };
        while next < files.len()
            && random.random_bool(0.96)
            && association.store(&files[next]).await.is_ok_and(|status| status.is_success())
        {
            next += 1;
        }
        if next == files.len() { association.release().await } else { association.abort().await }
    }
    Sent { study_uid, acknowledged: files, is_whole }
}

async fn fault_run(studies: u64) {
    let (mut node, pacs) = node_with_pacs(TIMING).await;
    let mut senders = JoinSet::new();
    for seed in 0..SENDERS {
        let peer = node.peer.clone();
        senders.spawn(async move {
            let (mut random, mut sent) = (SmallRng::seed_from_u64(seed), Vec::new());
            for _ in 0..studies / SENDERS {
                sent.push(send_badly(&peer, &mut random).await);
            }
            sent
        });
    }
    let (mut random, mut sent, mut faults) = (SmallRng::seed_from_u64(SENDERS), Vec::new(), 0);
    while !senders.is_empty() || faults < 4 {
        pause(random.random_range(0.3..3.0)).await;
        match faults % 4 {
            0 => {
                node.stop(Signal::SIGKILL);
                node.restart(&format!("{TIMING}{}", pacs.destination("pacs"))).await;
            }
            2 => node.postgres_pid().into_iter().for_each(|pid| signal(pid, Signal::SIGKILL)),
            _ => {
                let mut state = pacs.state();
                (state.status, state.vanishes) =
                    [(0xA700, false), (0, true), (0, false), (0, false)][random.random_range(0..4)];
            }
        }
        faults += 1;
        sent.extend(std::iter::from_fn(|| senders.try_join_next()).flat_map(Result::unwrap));
    }
    pacs.state().status = 0;
    pacs.state().vanishes = false;

    let settled = || {
        let jobs = node.jobs().into_iter().filter(|job| job["state"] != "superseded").collect_vec();
        (jobs.len() == sent.len()
            && jobs.iter().all(|job| job["state"] == "done" || job["state"] == "failed"))
        .then_some(jobs)
    };
    pause(2.0).await;
    let jobs = until("every job to end", settled).await;
    let spooled: HashSet<_> = node.spooled().into_iter().map(|(_, file)| file.body).collect();
    let by_study =
        pacs.stored().into_iter().into_group_map_by(|object| uid(object, tags::STUDY_INSTANCE_UID));
    let mut outcomes = Vec::new();
    for study in &sent {
        assert!(study.acknowledged.iter().all(|file| spooled.contains(&file.body)));
        let job = jobs.iter().find(|job| job["study_uid"] == study.study_uid).unwrap();
        let results = by_study
            .get(&study.study_uid)
            .into_iter()
            .flatten()
            .filter(|object| !description(object).contains("NOT PROCESSED"));
        let modalities = results.map(|object| uid(object, tags::MODALITY)).sorted().collect_vec();
        let outcome = job["reason"]["code"].as_str().unwrap_or("done");
        match (study.is_whole, outcome) {
            (true, "done") => assert_eq!(modalities, RESULTS.into_iter().sorted().collect_vec(), "{job}"),
            (true, "worker-crashed") | (false, "missing-slices" | "worker-crashed") => {
                assert!(modalities.is_empty(), "{job}")
            }
            _ => panic!("{job}"),
        }
        outcomes.push(outcome);
    }
    let copies = pacs
        .state()
        .stored
        .clone()
        .into_iter()
        .into_group_map_by(|object: &DataSet| uid(object, tags::SOP_INSTANCE_UID));
    assert!(copies.values().all(|copies| copies.iter().all_equal()));
    println!("{} studies, {faults} faults: {:?}", sent.len(), outcomes.iter().counts());
}

#[tokio::test(flavor = "multi_thread")]
async fn under_faults_each_study_ends_with_one_set_of_results_or_a_stated_failure() {
    fault_run(24).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: make test-all"]
async fn the_same_holds_for_two_hundred_studies() {
    fault_run(200).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: make test-all"]
async fn with_fifty_associations_open_echo_answers_and_memory_is_flat_over_two_hundred_studies() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    let mut idle = Vec::new();
    for _ in 0..50 {
        idle.push(
            Client::default().open(&node.peer, &[Proposal::implicit(uids::VERIFICATION)]).await.unwrap(),
        );
    }
    let mut resident_mib = Vec::new();
    for round in 1..=5 {
        for association in &mut idle[..40] {
            node.send(&both(&chest())).await;
            association.echo().await.unwrap();
        }
        pacs.holds(round * 40 * RESULTS.len()).await;
        let resident = |pid| status_field(Path::new(&format!("/proc/{pid}")), "VmRSS").unwrap() / 1024;
        resident_mib.push([resident(node.pid()), resident(node.worker_pid().unwrap())]);
    }
    println!("MiB of the node and its worker after each 40 studies: {resident_mib:?}");
    let total = |round: usize| resident_mib[round].iter().sum::<u64>();
    assert!(total(4) <= total(0).max(total(1)) + 40, "{resident_mib:?}");
}
