//! Writes a small valid input for the targets to start from: `seeds DICOM_FILE ASSOCIATION_FILE`.

use dicom_ul::pdu::{
    AssociationRQ, PDataValue, PDataValueType, Pdu, PresentationContextProposed, UserVariableItem,
};
use suvnode::dicom::{DataSet, DicomFile, Syntax, encode, tags};
use suvnode::simulation::Phantom;

// Linking the fuzzer supplies the symbols that the instrumented library calls.
use libfuzzer_sys as _;

fn main() {
    let paths: Vec<_> = std::env::args().skip(1).collect();
    let phantom = Phantom { pet_pixel_mm: 40.0, ct_pixel_mm: 40.0, slice_mm: 40.0, range_mm: 300.0..380.0 };
    let file = DicomFile::new(&phantom.study().pet[0], Syntax::Explicit);
    std::fs::write(&paths[0], [&file.meta.to_bytes()[..], &file.body].concat()).unwrap();

    let request = AssociationRQ {
        protocol_version: 1,
        calling_ae_title: "SCANNER".into(),
        called_ae_title: "SUVNODE".into(),
        application_context_name: "1.2.840.10008.3.1.1.1".into(),
        presentation_contexts: vec![PresentationContextProposed {
            id: 1,
            abstract_syntax: file.meta.sop_class.clone(),
            transfer_syntaxes: vec![file.meta.transfer_syntax.clone()],
        }],
        user_variables: vec![UserVariableItem::MaxLength(16_384)],
    };
    let store = DataSet::new()
        .with_number(tags::COMMAND_FIELD, 1)
        .with_number(tags::MESSAGE_ID, 1)
        .with_number(tags::COMMAND_DATA_SET_TYPE, 1)
        .with(tags::AFFECTED_SOP_INSTANCE_UID, &file.meta.sop_uid);
    let mut command = Vec::new();
    encode(&store, Syntax::Implicit, &mut command);
    let value = |value_type, data| PDataValue { presentation_context_id: 1, value_type, is_last: true, data };
    let data = vec![value(PDataValueType::Command, command), value(PDataValueType::Data, file.body.to_vec())];
    let mut stream = Vec::new();
    for pdu in [request.into(), Pdu::PData { data }, Pdu::ReleaseRQ] {
        dicom_ul::write_pdu(&mut stream, &pdu).unwrap();
    }
    std::fs::write(&paths[1], stream).unwrap();
}
