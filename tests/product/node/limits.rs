use std::io::Write;

use suvnode::dicom::{DicomFile, FileMeta, MAX_OBJECT_BYTES, Syntax, VR, tags, uids};
use suvnode::dimse::{Client, Command, Proposal, Status};
use suvnode::node::MAX_ASSOCIATIONS;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::harness::*;
use crate::fixtures::*;

const MEMORY_CAP_MIB: u64 = 400;

async fn assert_serving(node: &Node) {
    assert!(node.status_of(&chest().pet[0]).await.is_success());
    assert!(node.peak_memory_mib() < MEMORY_CAP_MIB, "{} MiB", node.peak_memory_mib());
}

#[tokio::test(flavor = "multi_thread")]
async fn associations_past_the_limit_are_told_to_come_back_and_the_open_ones_are_served() {
    let node = Node::start("").await;
    let echo = [Proposal::implicit(uids::VERIFICATION)];
    let mut open = Vec::new();
    for _ in 0..MAX_ASSOCIATIONS {
        open.push(Client::default().open(&node.peer, &echo).await.unwrap());
    }
    assert!(
        Client::default()
            .open(&node.peer, &echo)
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("local limit exceeded")
    );
    for mut association in open {
        association.echo().await.unwrap();
        association.release().await;
    }
    assert_serving(&node).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_association_is_aborted() {
    let node = Node::start("idle_timeout = '300ms'").await;
    let mut association =
        Client::default().open(&node.peer, &[Proposal::implicit(uids::VERIFICATION)]).await.unwrap();
    assert!(association.receive().await.unwrap_err().to_string().contains("aborted"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_huge_pdu_or_another_protocol_is_dropped_at_its_first_bytes() {
    let node = Node::start("").await;
    for opening in [&[1, 0, 0xFF, 0xFF, 0xFF, 0xF0][..], b"GET / HTTP/1.1\r\n\r\n"] {
        let mut socket = TcpStream::connect(("127.0.0.1", node.peer.port)).await.unwrap();
        socket.write_all(opening).await.unwrap();
        _ = socket.read_to_end(&mut Vec::new()).await;
    }
    until("both refusals", || (node.log().matches("too large").count() == 2).then_some(())).await;
    assert_serving(&node).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn deep_nesting_endless_elements_and_a_deflate_bomb_cost_little_memory() {
    let node = Node::start("").await;
    let meta = |syntax: &str| FileMeta {
        sop_class: uids::CT_IMAGE_STORAGE.into(),
        sop_uid: "1.2".into(),
        transfer_syntax: syntax.into(),
    };
    let nested = [0x40, 0, 0x30, 0xA7, 0xFF, 0xFF, 0xFF, 0xFF, 0xFE, 0xFF, 0, 0xE0, 0xFF, 0xFF, 0xFF, 0xFF]
        .repeat(200_000);
    let mut bomb = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..1024).for_each(|_| bomb.write_all(&vec![0; 1 << 20]).unwrap());
    let files = [
        DicomFile { meta: meta(uids::IMPLICIT_VR_LITTLE_ENDIAN), body: nested.into() },
        DicomFile { meta: meta(uids::IMPLICIT_VR_LITTLE_ENDIAN), body: vec![0; 100 << 20].into() },
        DicomFile {
            meta: meta(uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN),
            body: bomb.finish().unwrap().into(),
        },
    ];
    let mut association = open(&node.peer, &files).await.unwrap();
    for file in &files {
        assert_eq!(association.store(file).await.unwrap().code, Status::CANNOT_UNDERSTAND);
    }
    assert_serving(&node).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_object_is_streamed_to_disk_and_one_past_the_limit_is_refused() {
    let node = Node::start("").await;
    let image = chest().ct.remove(0).with(tags::SOP_CLASS_UID, uids::RAW_DATA_STORAGE);
    let large =
        DicomFile::new(&image.with_bytes(tags::PIXEL_DATA, VR::OB, vec![7; 500 << 20]), Syntax::Explicit);
    let mut association = open(&node.peer, std::slice::from_ref(&large)).await.unwrap();
    assert!(association.store(&large).await.unwrap().is_success());
    assert!(node.spooled()[0].1.body == large.body);

    let context = association.context(&large.meta.sop_class, &large.meta.transfer_syntax).unwrap();
    association.begin(&context, Command::store(&large.meta.sop_class, "1.2"), true).await.unwrap();
    for start in (0..=MAX_OBJECT_BYTES).step_by(1 << 18) {
        association.send_piece(&context, &large.body[start % (400 << 20)..][..1 << 18], false).await.unwrap();
    }
    let (status, ..) = association.response().await.unwrap();
    assert!(status.code == Status::OUT_OF_RESOURCES && status.comment.contains("2 GiB"), "{status}");
    assert_eq!(node.spool_files().len(), 1);
    assert_serving(&node).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_and_its_data_may_share_a_pdu_in_pieces_of_any_size() {
    use dicom_ul::pdu::{PDataValue, PDataValueType, Pdu};
    use suvnode::dicom::{DataSet, encode};
    let node = Node::start("").await;
    let file = DicomFile::new(&chest().pet[0], Syntax::Implicit);
    let options = dicom_ul::ClientAssociationOptions::new().called_ae_title("SUVNODE");
    let options = options.with_presentation_context(&file.meta.sop_class, vec![&file.meta.transfer_syntax]);
    let mut association = options.establish(("127.0.0.1", node.peer.port)).unwrap();
    let store =
        DataSet::new().with_number(tags::COMMAND_FIELD, 1).with_number(tags::COMMAND_DATA_SET_TYPE, 1);
    let mut command = Vec::new();
    encode(&store, Syntax::Implicit, &mut command);
    let pieces = [(PDataValueType::Command, &command[..]), (PDataValueType::Data, &file.body)]
        .into_iter()
        .flat_map(|(kind, bytes)| {
            let last = bytes.len().div_ceil(7) - 1;
            bytes.chunks(7).enumerate().map(move |(index, data)| PDataValue {
                presentation_context_id: 1,
                value_type: kind.clone(),
                is_last: index == last,
                data: data.into(),
            })
        });
    association.send(&Pdu::PData { data: pieces.collect() }).unwrap();
    association.receive().unwrap();
    assert_eq!(node.spooled()[0].1.body, file.body);
}
