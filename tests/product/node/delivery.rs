use std::time::Duration;

use suvnode::dicom::{Attributes, tags, uids};
use suvnode::dimse::DimseError;
use suvnode::jobs::Settlement;

use super::harness::*;
use super::pacs::*;
use crate::fixtures::*;

#[tokio::test(flavor = "multi_thread")]
async fn out_of_resources_is_retried_with_the_same_bytes_and_holds_up_no_other_destination() {
    let (full, sound) = (Pacs::start().await, Pacs::start().await);
    full.state().status = 0xA700;
    let node = Node::start(&format!(
        "{QUICK}{}{}objects = ['seg', 'summary']",
        full.destination("full"),
        sound.destination("sound")
    ))
    .await;
    node.send(&both(&chest())).await;
    sound.holds(2).await;
    until("a second try", || (full.state().offered.len() > RESULTS.len()).then_some(())).await;
    assert!(node.reaches(&["delivering"]).await["reason"]["message"].as_str().unwrap().contains("0xA700"));

    full.state().status = 0;
    node.reaches(&["done"]).await;
    let first_offered = full.state().offered[..RESULTS.len()].to_vec();
    assert!(full.stored().iter().all(|object| first_offered.contains(object)));
    assert_eq!(sound.modalities(), ["SEG", "OT"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pacs_that_hangs_up_before_it_answers_is_not_taken_to_have_stored() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    pacs.state().vanishes = true;
    node.send(&both(&chest())).await;
    until("a second try", || (pacs.state().offered.len() > 1).then_some(())).await;
    assert_eq!(node.states(), ["delivering"]);
    pacs.state().vanishes = false;
    node.reaches(&["done"]).await;
    assert_eq!(pacs.modalities(), RESULTS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_warning_is_a_delivery_and_is_kept() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    pacs.state().status = 0xB000;
    node.send(&both(&chest())).await;
    assert_eq!(node.reaches(&["done"]).await["deliveries"][0]["remark"]["code"], "stored-with-warning");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_class_that_the_pacs_refuses_fails_at_once_the_rest_go_and_a_retry_only_resends() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    pacs.state().refused_class = uids::SEGMENTATION_STORAGE;
    node.send(&both(&chest())).await;
    assert_eq!(node.reaches(&["failed"]).await["reason"]["code"], "no-presentation-context");
    assert_eq!(pacs.modalities(), RESULTS[1..]);

    pacs.state().refused_class = "";
    assert_eq!(node.json(&["jobs", "retry", "1"])["resending"], 1);
    assert_eq!(node.reaches(&["done"]).await["revision"], 1);
    assert_eq!(pacs.state().offered.len(), RESULTS.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_of_the_object_is_not_tried_again() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    pacs.state().status = 0xA900;
    node.send(&both(&chest())).await;
    assert_eq!(node.reaches(&["failed"]).await["reason"]["code"], "peer-refused");
    pause(2.0).await;
    assert_eq!(pacs.state().offered.len(), RESULTS.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn source_objects_go_first_and_all_of_them() {
    let pacs = Pacs::start().await;
    pacs.state().status = 0xA700;
    let node = Node::start(&format!("{QUICK}{}forward_source = true", pacs.destination("pacs"))).await;
    let study = chest();
    let private =
        as_series(&study.ct[..1], 9, |image| image.with(tags::SOP_CLASS_UID, "1.3.12.2.1107.5.9.1"));
    node.send(&[both(&study), private].concat()).await;
    node.reaches(&["delivering"]).await;
    pacs.state().status = 0;
    node.reaches(&["done"]).await;
    assert_eq!(pacs.modalities()[21..], RESULTS);
    assert!(
        pacs.state()
            .offered
            .iter()
            .rev()
            .skip(RESULTS.len())
            .all(|object| object.text(tags::MANUFACTURER) != Some("suvnode"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delivery_says_so_if_its_destination_was_removed_and_is_never_given_up() {
    let (mut node, pacs) = node_with_pacs(QUICK).await;
    pacs.state().status = 0xA700;
    node.send(&both(&chest())).await;
    node.reaches(&["delivering"]).await;
    node.restart(QUICK).await;
    assert_eq!(node.jobs()[0]["reason"]["code"], "destination-removed");

    // Tries are at most five minutes apart, so this many span more than three days.
    let database = node.database().await;
    let batch = loop {
        match database.claim_batch("pacs", Duration::ZERO).await.unwrap() {
            Some(batch) => break batch,
            None => pause(0.2).await,
        }
    };
    let outage = Settlement::Retry(DimseError::AssociationAborted.into());
    database.settle(&batch, &vec![(batch.parcels[0].id, outage); 1000]).await.unwrap();
    let delivery = &node.reaches(&["delivering"]).await["deliveries"][0];
    assert!(delivery["state"] == "pending" && delivery["tries"].as_i64() >= Some(1000));
}
