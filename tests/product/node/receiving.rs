use nix::sys::signal::Signal;
use suvnode::dicom::{Attributes, DicomFile, Syntax, VR, tags};
use suvnode::dimse::Status;

use super::harness::*;
use super::pacs::*;
use crate::fixtures::*;

const PATIENT: &str = "[timing]\nquiet = '300ms'\n";

#[tokio::test(flavor = "multi_thread")]
async fn what_was_acknowledged_survives_a_kill_byte_for_byte_and_work_resumes() {
    let (mut node, pacs) = node_with_pacs(PATIENT).await;
    let study = chest();
    let _open = send_and_keep_open(&node.peer, &study.pet).await;
    node.stop(Signal::SIGKILL);
    node.restart(&format!("{PATIENT}{}", pacs.destination("pacs"))).await;
    let spooled = node.spooled();
    assert!(files(&study.pet).iter().all(|sent| spooled.iter().any(|(_, kept)| kept.body == sent.body)));
    node.send(&study.ct).await;
    node.reaches(&["done"]).await;
    assert_eq!(pacs.modalities(), RESULTS);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_image_restarts_the_clock_so_a_slow_series_is_waited_for() {
    let (node, pacs) =
        node_with_pacs("[timing]\nquiet = '300ms'\nquiet_if_unsure = '4s'\nwait_for_missing = '4s'\n").await;
    let study = chest();
    node.send(&study.pet).await;
    for image in &study.ct {
        pause(0.6).await;
        assert!(pacs.stored().is_empty());
        node.send(std::slice::from_ref(image)).await;
    }
    let job = node.reaches(&["done"]).await;
    assert_eq!((&job["revision"], &job["ct"]["images"]), (&1.into(), &10.into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gap_waits_then_fails_by_name_and_reopens_when_the_slice_comes() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    let mut images = both(&chest());
    let late = images.remove(4);
    node.send(&images).await;
    let failed = node.reaches(&["failed"]).await;
    assert_eq!(failed["reason"]["code"], "missing-slices");
    assert!(failed["events"].as_array().unwrap().iter().any(|event| event["text"] == "waiting"));
    assert!(description(&pacs.holds(1).await[0]).contains("NOT PROCESSED"));

    node.send(&[late]).await;
    node.reaches(&["done", "superseded"]).await;
    assert_eq!(pacs.modalities()[1..], RESULTS);
    assert!(description(&pacs.stored()[1]).ends_with("rev 2 replaces 1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aborted_transfer_is_never_segmented_and_the_resend_completes_it() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    let study = chest();
    send_and_keep_open(&node.peer, &[&study.ct[..], &study.pet[..6]].concat()).await.abort().await;
    assert_eq!(node.reaches(&["failed"]).await["reason"]["code"], "transfer-aborted");
    pacs.holds(1).await;
    node.send(&both(&study)).await;
    node.reaches(&["done", "superseded"]).await;
    assert_eq!(pacs.modalities()[1..], RESULTS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pet_that_is_short_of_its_count_and_has_no_ct_runs_after_the_wait_and_says_so() {
    let (node, _pacs) = node_with_pacs(QUICK).await;
    node.send(&chest().pet[..9]).await;
    assert!(node.reaches(&["done"]).await["report"]["warnings"].to_string().contains("9 of the 10 slices"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_wait_for_missing_images_starts_afresh_when_receiving_resumes() {
    let settings = "[timing]\nwait_for_missing = '5s'\n";
    let mut node = Node::start(settings).await;
    node.send(&chest().pet).await;
    node.stop(Signal::SIGTERM);
    pause(5.5).await;
    node.restart(settings).await;
    pause(1.0).await;
    assert_eq!(node.states(), ["waiting"]);
    node.reaches(&["done"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_cannot_be_stored_gets_a_failure_and_the_resend_completes_the_study() {
    let (node, _pacs) = node_with_pacs(PATIENT).await;
    let images = both(&chest());
    node.send(&images[1..]).await;
    std::fs::rename(node.path("data/spool"), node.path("data/away")).unwrap();
    assert_eq!(node.status_of(&images[0]).await.code, Status::OUT_OF_RESOURCES);
    std::fs::rename(node.path("data/away"), node.path("data/spool")).unwrap();
    node.send(&images).await;
    assert_eq!(node.reaches(&["done"]).await["pet"]["images"], 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_equal_repeat_starts_nothing_however_it_is_encoded() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    let images = both(&chest());
    node.send(&images).await;
    let (before, files) = (node.reaches(&["done"]).await, node.spooled().len());
    node.send(&images).await;
    node.send(&edited(&images, |image| {
        image.with(tags::STATION_NAME, "relay").with(tags::PATIENT_WEIGHT, "76.000")
    }))
    .await;
    pause(1.0).await;
    assert_eq!(node.reaches(&["done"]).await, before);
    assert_eq!((node.spooled().len(), pacs.state().offered.len()), (files, RESULTS.len()));
}

#[tokio::test(flavor = "multi_thread")]
async fn differing_copies_fail_the_job_with_both_values_until_an_administrator_chooses() {
    for (choice, weight) in [("first", 76.0), ("latest", 80.0)] {
        let (node, pacs) = node_with_pacs(PATIENT).await;
        let study = chest();
        node.send(
            &[&study.pet[..], &edited(&study.pet, |image| image.with(tags::PATIENT_WEIGHT, "80")), &study.ct]
                .concat(),
        )
        .await;
        pacs.holds(1).await;
        assert!(
            node.reaches(&["failed"]).await["reason"]["message"]
                .as_str()
                .unwrap()
                .contains("first 76, then 80")
        );
        assert!(stderr(&node.command(&["jobs", "retry", "1"])).contains("--copies"));
        node.json(&["jobs", "retry", "1", "--copies", choice]);
        assert_eq!(node.reaches(&["done", "superseded"]).await["report"]["suv"]["weight_kg"], weight);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_differing_copy_after_delivery_replaces_nothing_and_is_reported() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    let study = chest();
    node.send(&both(&study)).await;
    node.reaches(&["done"]).await;
    node.send(&[study.pet[2].clone().with_bytes(tags::PIXEL_DATA, VR::OW, vec![1; 64 * 64 * 2])]).await;
    until("the remark", || (node.jobs()[0]["reason"]["code"] == "conflicting-copies").then_some(())).await;
    assert_eq!((node.states(), pacs.modalities().len()), (vec!["done".into()], RESULTS.len()));
}

#[tokio::test(flavor = "multi_thread")]
async fn two_series_that_share_instance_uids_are_both_kept_and_each_gets_a_job() {
    let (node, _pacs) = node_with_pacs(QUICK).await;
    let study = chest();
    node.send(
        &[both(&study), edited(&study.pet, |image| image.with(tags::SERIES_INSTANCE_UID, "1.2.3"))].concat(),
    )
    .await;
    node.reaches(&["done", "done"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_image_on_many_associations_at_once_is_kept_once() {
    let node = Node::start(PATIENT).await;
    let (peer, images) = (&node.peer, chest().pet);
    let mut senders = tokio::task::JoinSet::new();
    for (peer, images) in std::iter::repeat_n((peer.clone(), images), 6) {
        senders.spawn(async move { send_and_keep_open(&peer, &images).await.release().await });
    }
    senders.join_all().await;
    assert_eq!(node.spooled().len(), 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_not_dicom_is_refused_with_the_cause_and_the_association_goes_on() {
    let node = Node::start(QUICK).await;
    let image = chest().pet.remove(0);
    let good = DicomFile::new(&image, Syntax::Explicit);
    let mut association = open(&node.peer, std::slice::from_ref(&good)).await.unwrap();
    let status = association
        .store(&DicomFile { body: "this is a letter, not an image".into(), ..good.clone() })
        .await
        .unwrap();
    assert_eq!(
        (status.code, status.comment.starts_with("not valid DICOM")),
        (Status::CANNOT_UNDERSTAND, true)
    );
    let status = association
        .store(&DicomFile::new(&image.without(tags::STUDY_INSTANCE_UID), Syntax::Explicit))
        .await
        .unwrap();
    assert_eq!(status, Status::new(Status::DOES_NOT_MATCH_CLASS, "it has no valid Study Instance UID"));
    assert!(association.store(&good).await.unwrap().is_success());
    assert_eq!(node.spooled().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_study_with_no_usable_pet_is_listed_with_the_reason_until_one_comes() {
    let (node, _pacs) = node_with_pacs(QUICK).await;
    let study = chest();
    node.send(&study.ct).await;
    assert_eq!(node.reaches(&["skipped"]).await["reason"]["code"], "no-pet");
    node.send(&study.pet).await;
    node.reaches(&["done"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn hostile_text_stays_text_in_paths_and_queries() {
    let out = tempfile::tempdir().unwrap();
    let node = Node::start(&format!(
        "{QUICK}[[destinations]]\nname = 'f'\nurl = 'file://{}/in/here'",
        out.path().display()
    ))
    .await;
    let id = "'; drop table jobs; --";
    node.send(&edited(&both(&chest()), |image| {
        image.with(tags::STUDY_INSTANCE_UID, "../../out").with(tags::PATIENT_ID, id)
    }))
    .await;
    assert_eq!(node.reaches(&["done"]).await["patient_id"], id);
    let written = suvnode::study::files_under(out.path()).unwrap();
    assert!(!written.is_empty() && written.iter().all(|path| path.starts_with(out.path().join("in/here"))));
    let (dataset, _) =
        suvnode::scan::read_dataset(written.iter().find(|path| path.ends_with("sr.dcm")).unwrap()).unwrap();
    assert_eq!(dataset.text(tags::PATIENT_ID), Some(id));
}
