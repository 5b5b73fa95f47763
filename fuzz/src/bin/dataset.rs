//! A file through the parser and all that reads its header, then out through the encoder.
#![no_main]

use suvnode::dicom::{DicomFile, Frame, Syntax, parse_head};
use suvnode::scan::suv::{Corrections, Inputs, Provenance, SliceFactor};
use suvnode::study::{Header, Stack, Study, StudyFile, select};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = DicomFile::from_bytes(bytes.to_vec().into()) else { return };
    _ = file.syntax().map(|syntax| parse_head(file.body.clone(), syntax, false));
    let Ok(dataset) = file.dataset() else { return };
    _ = DicomFile::new(&dataset, Syntax::Explicit).dataset();

    let corrections = Corrections::default();
    let inputs = Inputs::read(&Frame::new(&dataset, 0));
    if let Ok(factor) = inputs.and_then(|inputs| SliceFactor::new(&inputs, &corrections)) {
        assert!(factor.factor.is_finite() && factor.factor > 0.0);
        _ = Provenance::of(&factor, std::slice::from_ref(&factor), &corrections, 1.0);
    }
    if let Ok(header) = Header::read(&dataset) {
        let study = Study::new([StudyFile { path: Default::default(), header }]);
        _ = select(&study, &[], None, None);
        _ = Stack::of(&study.series[0]).and_then(|stack| stack.grid());
    }
});
