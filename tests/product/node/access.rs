use std::os::unix::fs::PermissionsExt;

use suvnode::dicom::uids;
use suvnode::dimse::{Client, Peer, Proposal};

use super::harness::*;
use crate::fixtures::*;

#[tokio::test(flavor = "multi_thread")]
async fn only_a_known_sender_at_its_own_address_that_calls_the_right_title_gets_in() {
    let node = Node::start("[[senders]]\nae_title = 'PET1'\naddress = '127.0.0.0/30'\n[[senders]]\nae_title = 'PET2'\naddress = '127.0.0.9'").await;
    let call = async |calling: &str, called: &str| {
        let client = Client { ae_title: calling.parse().unwrap(), ..Default::default() };
        let peer = Peer { ae_title: called.parse().unwrap(), ..node.peer.clone() };
        let opened = client.open(&peer, &[Proposal::implicit(uids::VERIFICATION)]).await;
        opened.err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(call("PET1", "SUVNODE").await, "");
    assert!(call("PET1", "PACS").await.contains("called AE title not recognized"));
    assert!(call("PET2", "SUVNODE").await.contains("calling AE title not recognized"));
    assert!(call("STRANGER", "SUVNODE").await.contains("calling AE title not recognized"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_nodes_files_are_private_and_its_log_names_nobody() {
    let node = Node::start(QUICK).await;
    node.send(&both(&chest())).await;
    node.reaches(&["done"]).await;
    let folders = ["data", "data/spool", "data/postgres"].map(|name| node.path(name));
    for path in node.spooled().into_iter().map(|(path, _)| path).chain(folders) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
    assert!(
        node.log().contains("results are ready")
            && !node.log().contains("SIMULATED")
            && !node.log().contains("Phantom")
    );
}
