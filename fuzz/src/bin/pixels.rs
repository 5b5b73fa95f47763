//! A file's pixels through the decoders that are ours: native, RLE and lossless JPEG.
#![no_main]

use suvnode::dicom::{Codec, DicomFile, Syntax};
use suvnode::scan::pixels::Pixels;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = DicomFile::from_bytes(bytes.to_vec().into()) else { return };
    let (Ok(dataset), Ok(syntax)) = (file.dataset(), file.syntax()) else { return };
    if !matches!(syntax, Syntax::Encapsulated(Codec::JpegLs | Codec::Jpeg2000)) {
        _ = Pixels::new(&dataset, syntax).and_then(|pixels| pixels.frame(0));
    }
});
