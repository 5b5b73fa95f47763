//! Purges studies that are at rest, and warns while the disk still has room.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;

use super::Shared;
use crate::jobs::DatabaseError;

const ROUND: Duration = Duration::from_mins(1);
const ROUNDS_BETWEEN_WARNINGS: u32 = 15;

pub async fn run(node: Arc<Shared>) {
    let storage = &node.config.storage;
    let mut rounds_low = 0;
    loop {
        node.stop.run_until_cancelled(node.insist("janitor", || tidy(&node))).await;
        match node.spool.space() {
            Ok(space) if space.is_low(storage.reserve.as_u64()) => {
                if rounds_low % ROUNDS_BETWEEN_WARNINGS == 0 {
                    let free = ByteSize(space.free);
                    tracing::warn!(
                        code = "disk-low",
                        "the disk has {free} free; below {} the node will refuse images",
                        storage.reserve
                    );
                }
                rounds_low += 1;
            }
            _ => rounds_low = 0,
        }
        if !node.pause(ROUND.min(storage.retention / 4)).await {
            return;
        }
    }
}

async fn tidy(node: &Shared) -> Result<(), DatabaseError> {
    while node.database.purge_one(node.config.storage.retention).await? {}
    while node.database.collect_garbage(&node.spool).await? {}
    Ok(())
}
