//! A checkpoint's pickle, and a look at what it holds.
#![no_main]

use suvnode::models::nnunet::pickle::Pickle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(pickle) = Pickle::read(bytes) else { return };
    for (_, value) in pickle.entries(pickle.root) {
        _ = (pickle.text(value), pickle.count(value), pickle.items(value), pickle.entry(value, "a"));
    }
});
