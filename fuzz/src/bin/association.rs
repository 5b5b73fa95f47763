//! All that a peer might send to the listener: negotiation, PDVs, commands and data sets.
#![no_main]

use std::time::Duration;

use suvnode::dimse::{Caller, DimseError, Status, Wire, commitment};

async fn listen(bytes: Vec<u8>) -> Result<(), DimseError> {
    let wire = Wire::new(tokio::io::join(std::io::Cursor::new(bytes), tokio::io::sink()));
    let caller = Caller::hear(wire).await?;
    let mut association = caller.accept(Duration::from_secs(1), suvnode::node::syntax_tier).await?;
    while let Some((context, command)) = association.receive().await? {
        commitment::Report::read(&association.receive_attributes(&context, &command).await?);
        association.respond(&context, &command, &Status::new(0xC000, command.sop_uid())).await?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    _ = runtime.block_on(listen(bytes.to_vec()));
});
