//! Names for shards, and for the ordered maps that they store.
//!
//! A partition's id says which shard holds it, so routing a key needs no lookup. A partition that moves
//! is copied under a new id.

pub type ShardId = usize;
/// The shard in the top 16 bits, and below that a number which is unique in the cluster.
pub type PartitionId = u64;

pub const MAX_SHARDS: usize = 256;
const NUMBER_BITS: u32 = 48;

#[inline]
pub const fn partition_on(shard: ShardId, number: u64) -> PartitionId {
    (shard as u64) << NUMBER_BITS | number
}

#[inline]
pub const fn shard_of(partition: PartitionId) -> ShardId {
    (partition >> NUMBER_BITS) as ShardId
}

#[inline]
pub const fn number_of(partition: PartitionId) -> u64 {
    partition & ((1 << NUMBER_BITS) - 1)
}
