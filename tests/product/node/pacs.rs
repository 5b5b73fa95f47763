//! A PACS that answers as a test tells it to, and remembers what it was sent.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use itertools::Itertools;
use suvnode::dicom::{Attributes, DataSet, parse, tags};
use suvnode::dimse::{Caller, DimseError, Status, Wire};
use tokio::net::{TcpListener, TcpStream};

use super::harness::{reserve_port, until};

/// A lesion SEG, an RTSTRUCT, a report and a summary.
pub const RESULTS: [&str; 4] = ["SEG", "RTSTRUCT", "SR", "OT"];

#[derive(Default)]
pub struct State {
    pub status: u16,
    /// Takes each object, and hangs up without answering.
    pub vanishes: bool,
    pub refused_class: &'static str,
    pub offered: Vec<DataSet>,
    pub stored: Vec<DataSet>,
}

#[derive(Clone)]
pub struct Pacs {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Pacs {
    pub async fn start() -> Self {
        let pacs = Self { port: reserve_port(), state: Arc::default() };
        let (socket, serving) = (TcpListener::bind(("127.0.0.1", pacs.port)).await.unwrap(), pacs.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                tokio::spawn(serving.clone().serve(stream));
            }
        });
        pacs
    }

    /// The settings that deliver lesions to it. Keys that follow belong to the destination.
    pub fn destination(&self, name: &str) -> String {
        format!(
            "[[rules]]\nname = 'lesions'\nrecipes = ['lesions']\n[[destinations]]\nname = '{name}'\nurl = 'dicom://PACS@127.0.0.1:{}'\n",
            self.port
        )
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Each stored object once, in the order that they came.
    pub fn stored(&self) -> Vec<DataSet> {
        self.state().stored.iter().unique_by(|object| object.text(tags::SOP_INSTANCE_UID)).cloned().collect()
    }

    pub fn modalities(&self) -> Vec<String> {
        self.stored().iter().map(|object| object.term(tags::MODALITY).unwrap()).collect()
    }

    pub async fn holds(&self, count: usize) -> Vec<DataSet> {
        until("the PACS", || Some(self.stored()).filter(|stored| stored.len() >= count)).await
    }

    async fn serve(self, stream: TcpStream) -> Result<(), DimseError> {
        let refused = self.state().refused_class;
        let caller = Caller::hear(Wire::accept(stream, None).await?).await?;
        let mut association =
            caller.accept(Duration::from_mins(1), |class, _| (class != refused).then_some(0)).await?;
        while let Some((context, command)) = association.receive().await? {
            let (mut bytes, mut is_last) = (Vec::new(), false);
            while !is_last {
                let piece;
                (piece, is_last) = association.receive_piece(&context).await?;
                bytes.extend(piece);
            }
            // The summary's pixels would fill the memory in a long run.
            let object = parse(bytes.into(), context.syntax()).unwrap();
            let object = match object.bytes(tags::PIXEL_DATA).map(<sha2::Sha256 as sha2::Digest>::digest) {
                Some(digest) => {
                    let small = object.with_bytes(tags::PIXEL_DATA, suvnode::dicom::VR::OB, digest.to_vec());
                    suvnode::dicom::DicomFile::new(&small, context.syntax()).dataset().unwrap()
                }
                None => object,
            };
            let status = {
                let mut state = self.state();
                let status = Status::new(state.status, "");
                state.offered.push(object.clone());
                if status.clone().into_result().is_ok() {
                    state.stored.push(object);
                }
                if state.vanishes {
                    return Ok(());
                }
                status
            };
            association.respond(&context, &command, &status).await?;
        }
        association.confirm_release().await;
        Ok(())
    }
}

pub async fn node_with_pacs(settings: &str) -> (super::harness::Node, Pacs) {
    let pacs = Pacs::start().await;
    (super::harness::Node::start(&format!("{settings}{}", pacs.destination("pacs"))).await, pacs)
}

pub fn description(object: &DataSet) -> &str {
    object.text(tags::SERIES_DESCRIPTION).unwrap()
}
