use nix::sys::signal::Signal;
use suvnode::dicom::{Attributes, tags};

use super::harness::*;
use super::pacs::*;
use crate::fixtures::*;

/// A study whose job hangs its worker.
async fn send_jammed(node: &Node) {
    let study = chest();
    node.send(&study.pet).await;
    node.jam(&study.pet[5]);
    node.send(&study.ct).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn work_starts_early_delivery_waits_and_a_late_slice_restarts_the_job() {
    let (node, pacs) = node_with_pacs("[timing]\nquiet = '200ms'\nquiet_if_unsure = '6s'\n").await;
    let study = chest();
    let pet = edited(&study.pet, |image| image.without(tags::NUMBER_OF_SLICES));
    node.send(&[&study.ct[..], &pet[..9]].concat()).await;
    node.reaches(&["delivering"]).await;
    assert!(pacs.stored().is_empty());
    node.send(&pet[9..]).await;
    let job = node.reaches(&["done"]).await;
    assert_eq!((&job["revision"], &job["report"]["pet"]["images"]), (&1.into(), &10.into()));
    assert_eq!(pacs.modalities(), RESULTS);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_delivery_a_new_slice_makes_a_revision_and_another_series_does_not() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    let study = chest();
    node.send(&[&study.pet[..], &study.ct[..9]].concat()).await;
    node.reaches(&["done"]).await;
    node.send(&as_series(&study.ct, 7, |image| image)).await;
    pause(1.5).await;
    assert_eq!(node.states(), ["done"]);

    node.send(&study.ct[9..]).await;
    assert_eq!(node.reaches(&["done", "superseded"]).await["replaces"], 1);
    let stored = pacs.holds(8).await;
    let predecessor = stored[5].item(tags::PREDECESSOR_STRUCTURE_SET_SEQUENCE).unwrap();
    assert_eq!(predecessor.text(tags::REFERENCED_SOP_INSTANCE_UID), stored[1].text(tags::SOP_INSTANCE_UID));
    assert!(stored[6].item(tags::PREDECESSOR_DOCUMENTS_SEQUENCE).is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_weight_reaches_the_reader_and_a_retry_can_supply_it() {
    let (node, pacs) = node_with_pacs(QUICK).await;
    node.send(&edited(&both(&chest()), |image| image.without(tags::PATIENT_WEIGHT))).await;
    assert_eq!(node.reaches(&["failed"]).await["reason"]["code"], "weight-missing");
    assert!(description(&pacs.holds(1).await[0]).contains("NOT PROCESSED"));
    node.json(&["jobs", "retry", "1", "--weight-kg", "76"]);
    assert_eq!(node.reaches(&["done", "superseded"]).await["report"]["suv"]["supplied"][0], "weight");
    assert!(stderr(&node.command(&["jobs", "retry", "1"])).contains("superseded"));
}

#[tokio::test(flavor = "multi_thread")]
async fn images_that_disagree_on_the_patient_fail_the_job_and_nothing_is_sent() {
    let pacs = Pacs::start().await;
    let node =
        Node::start(&format!("[timing]\nquiet = '2s'\n{}forward_source = true", pacs.destination("pacs")))
            .await;
    let study = chest();
    node.send(&[study.pet, edited(&study.ct, |image| image.with(tags::PATIENT_ID, "SOMEONE ELSE"))].concat())
        .await;
    assert_eq!(node.reaches(&["failed"]).await["reason"]["code"], "patient-mismatch");
    node.json(&["jobs", "retry", "1"]);
    pause(3.0).await;
    assert_eq!((node.states(), pacs.state().offered.len()), (vec!["failed".into()], 0));
    assert!(!node.log().contains("SOMEONE") && !node.log().contains("SIMULATED"));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_tracer_is_skipped_with_a_notice_and_a_brain_scan_without_one() {
    let pacs = Pacs::start().await;
    let node = Node::start(&format!(
        "{QUICK}{}",
        pacs.destination("pacs").replace("recipes =", "tracer = 'PSMA'\nrecipes =")
    ))
    .await;
    node.send(&edited(&both(&chest()), |image| image.with(tags::SERIES_DESCRIPTION, "Brain"))).await;
    assert_eq!(node.reaches(&["skipped"]).await["reason"]["code"], "skipped-by-rule");
    let study = chest();
    node.send(
        &[
            edited(&study.pet, |image| {
                with_drug(image, |drug| drug.with(tags::RADIOPHARMACEUTICAL, "PSMA-11"))
            }),
            study.ct,
        ]
        .concat(),
    )
    .await;
    assert_eq!(node.reaches(&["skipped", "skipped"]).await["reason"]["code"], "tracer-not-supported");
    assert_eq!(pacs.holds(1).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_study_that_hangs_its_worker_fails_by_deadline_and_blocks_no_other() {
    // With no network to run, the sound study meets its deadline on a busy machine too.
    let recipe = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    std::fs::write(&recipe, "name = 'hot'\n[[steps]]\nname = 'hot'\ndo = 'threshold'\nsuv = 4.0").unwrap();
    let rule = format!("[[rules]]\nname = 'quick'\nrecipes = [{:?}]\n", recipe.path());
    let (node, _pacs) =
        node_with_pacs(&format!("[timing]\nquiet = '300ms'\njob_deadline = '4s'\n{rule}")).await;
    send_jammed(&node).await;
    node.send(&both(&chest())).await;
    until("the second study", || node.states().first().filter(|state| *state == "done").cloned()).await;
    assert_ne!(node.states()[1], "failed");
    node.reaches(&["done", "failed"]).await;
    let hung = node.json(&["jobs", "show", "1"]);
    assert_eq!((&hung["reason"]["code"], &hung["lost_tries"]), (&"deadline-exceeded".into(), &3.into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_costs_one_try_and_the_third_fails_the_job_but_not_the_node() {
    let (node, _pacs) = node_with_pacs("[timing]\nquiet = '300ms'\n").await;
    send_jammed(&node).await;
    node.reaches(&["running"]).await;
    until("three crashes", || {
        node.worker_pid().into_iter().for_each(|pid| signal(pid, Signal::SIGKILL));
        (node.states() == ["failed"]).then_some(())
    })
    .await;
    let job = node.reaches(&["failed"]).await;
    assert_eq!((&job["reason"]["code"], &job["lost_tries"]), (&"worker-crashed".into(), &3.into()));
    node.send(&both(&chest())).await;
    node.reaches(&["done", "failed"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn stopping_hands_the_job_back_a_kill_costs_a_try_and_cancelling_kills_the_worker() {
    let settings = "[timing]\nquiet = '300ms'\n";
    let mut node = Node::start(settings).await;
    send_jammed(&node).await;
    node.reaches(&["running"]).await;
    node.restart(settings).await;
    assert_eq!(node.reaches(&["running"]).await["lost_tries"], 0);

    let orphan = node.worker_pid().unwrap();
    node.stop(Signal::SIGKILL);
    node.restart(settings).await;
    until("the lease to run out", || (node.json(&["jobs", "show", "1"])["lost_tries"] == 1).then_some(()))
        .await;
    assert_eq!(std::fs::read(format!("/proc/{orphan}/cmdline")).unwrap_or_default(), b"");

    node.json(&["jobs", "cancel", "1"]);
    until("the worker to end", || node.worker_pid().is_none().then_some(())).await;
    assert_eq!(node.states(), ["cancelled"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_attempt_that_has_lost_its_lease_cannot_publish() {
    use suvnode::jobs::{Ending, JobState};
    let node = Node::start("[timing]\nquiet = '300ms'\n").await;
    send_jammed(&node).await;
    node.reaches(&["running"]).await;
    node.send(&both(&chest())).await;
    node.reaches(&["queued", "running"]).await;

    let database = node.database().await;
    let stale = database.claim("test", None).await.unwrap().unwrap();
    node.json(&["jobs", "retry", "2"]);
    node.reaches(&["queued", "running"]).await;
    let fresh = database.claim("test", None).await.unwrap().unwrap();
    let ending = Ending {
        state: JobState::Delivering,
        reason: None,
        report: None,
        timings: Vec::new(),
        results: Vec::new(),
    };
    assert!(!database.publish(&stale, &ending).await.unwrap());
    assert!(database.publish(&fresh, &ending).await.unwrap());
    assert!(!database.publish(&fresh, &ending).await.unwrap());
}
