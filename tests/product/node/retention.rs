use suvnode::dicom::tags;

use super::harness::*;
use super::pacs::*;
use crate::fixtures::*;

const BRIEF: &str = "[storage]\nretention = '2s'\n";

async fn emptied(node: &Node) {
    until("the purge", || node.spool_files().is_empty().then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_study_at_rest_loses_its_files_and_keeps_its_history_and_a_resend_starts_nothing() {
    let (node, pacs) = node_with_pacs(&format!("{QUICK}{BRIEF}")).await;
    let images = both(&chest());
    node.send(&chest().ct).await;
    node.send(&images).await;
    emptied(&node).await;
    let job = node.reaches(&["done", "skipped"]).await;
    assert_eq!((&job["has_files"], &job["report"]["outcome"]), (&false.into(), &"lesions_marked".into()));
    node.send(&images).await;
    emptied(&node).await;
    assert_eq!((node.states().len(), pacs.state().offered.len()), (2, RESULTS.len()));

    node.json(&["jobs", "retry", "2"]);
    assert_eq!(node.reaches(&["failed", "superseded", "skipped"]).await["reason"]["code"], "files-purged");
    node.send(&images).await;
    node.json(&["jobs", "retry", "3"]);
    node.reaches(&["done", "superseded", "skipped"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_failed_undelivered_or_unforwarded_is_purged_until_it_is_cancelled() {
    let pacs = Pacs::start().await;
    pacs.state().status = 0xA700;
    let mut node = Node::start(&format!("{QUICK}{BRIEF}")).await;
    node.send(&edited(&both(&chest()), |image| image.without(tags::PATIENT_WEIGHT))).await;
    node.reaches(&["failed"]).await;
    node.restart(&format!("{QUICK}{BRIEF}{}", pacs.destination("pacs"))).await;
    node.send(&both(&chest())).await;
    node.reaches(&["delivering", "failed"]).await;
    node.restart(&format!("{QUICK}{BRIEF}{}forward_source = true", pacs.destination("pacs"))).await;
    node.send(&chest().ct).await;
    node.reaches(&["skipped", "delivering", "failed"]).await;
    let files = node.spooled().len();
    pause(7.0).await;
    assert_eq!((node.spooled().len(), files >= 50), (files, true));

    for id in ["1", "2", "3"] {
        node.json(&["jobs", "cancel", id]);
    }
    emptied(&node).await;
}
