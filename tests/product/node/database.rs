use std::io::{Read, Write};

use nix::sys::signal::Signal;
use suvnode::dimse::Status;

use super::harness::*;
use super::pacs::*;
use crate::fixtures::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_node_outlives_its_postgres() {
    let (node, pacs) = node_with_pacs("[timing]\nquiet = '300ms'\n").await;
    let study = chest();
    node.send(&study.pet).await;
    let first = node.postgres_pid().unwrap();
    signal(first, Signal::SIGKILL);
    until("a new server", || node.postgres_pid().filter(|pid| *pid != first && !node.jobs().is_empty()))
        .await;
    node.send(&study.ct).await;
    node.reaches(&["done"]).await;
    assert_eq!(pacs.modalities(), RESULTS);
}

#[tokio::test(flavor = "multi_thread")]
async fn stopping_the_node_stops_postgres_and_commands_then_say_so() {
    let mut node = Node::start("").await;
    assert!(stderr(&node.command(&["serve"])).contains("data-dir-in-use"));
    node.stop(Signal::SIGTERM);
    assert_eq!(node.postgres_pid(), None);
    assert!(stderr(&node.command(&["jobs", "list"])).contains("node-not-running"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_new_database_is_made_beside_a_spool_or_over_another_versions() {
    let mut node = Node::start("").await;
    node.send(&chest().pet).await;
    node.stop(Signal::SIGTERM);
    std::fs::write(node.path("data/postgres/data/PG_VERSION"), "99\n").unwrap();
    assert!(stderr(&node.command(&["serve"])).contains("PostgreSQL 99"));
    std::fs::remove_dir_all(node.path("data/postgres")).unwrap();
    assert!(stderr(&node.command(&["serve"])).contains("database-lost"));
}

#[tokio::test(flavor = "multi_thread")]
async fn below_its_reserve_the_node_says_that_it_is_out_of_resources() {
    let port = reserve_port();
    let node =
        Node::start(&format!("[storage]\nreserve = '900 PiB'\n[http]\nlisten = '127.0.0.1:{port}'")).await;
    let status = node.status_of(&chest().pet[0]).await;
    assert_eq!(status, Status::new(Status::OUT_OF_RESOURCES, "disk-below-reserve: send again later"));
    assert!(node.spooled().is_empty());
    until("the warning", || node.log().contains("disk-low").then_some(())).await;

    for (path, expected) in [("/healthz", "HTTP/1.0 200"), ("/readyz", "HTTP/1.0 503")] {
        let (mut socket, mut response) =
            (std::net::TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        assert!(response.starts_with(expected), "{response}");
    }
}
