//! `uuid-ossp`.

use md5::Md5;
use sha1::{Digest, Sha1};
use twill_types::datetime;

use crate::Function;
use crate::define::{Uuid, define};
use crate::scalar::uuid::{GREGORIAN_MICROS, UNIX_EPOCH_MICROS, random, stamped};

/// RFC 9562's namespaces differ in their first field alone.
const DNS: u128 = 0x6ba7b810_9dad_11d1_80b4_00c04fd430c8;
/// It marks a node number as no network card's.
const MULTICAST: u128 = 1 << 40;

pub fn functions() -> Vec<Function> {
    define! {
        "uuid_nil"() -> Uuid = Uuid(0);
        "uuid_ns_dns"() -> Uuid = Uuid(DNS);
        "uuid_ns_url"() -> Uuid = Uuid(DNS + (1 << 96));
        "uuid_ns_oid"() -> Uuid = Uuid(DNS + (2 << 96));
        "uuid_ns_x500"() -> Uuid = Uuid(DNS + (4 << 96));
        "uuid_generate_v1" | "uuid_generate_v1mc"() [Volatile _] -> Uuid = {
            let ticks = (datetime::now() - UNIX_EPOCH_MICROS + GREGORIAN_MICROS) as u128 * 10;
            let time = (ticks & 0xFFFF_FFFF) << 32 | (ticks >> 32 & 0xFFFF) << 16 | ticks >> 48;
            stamped(time << 64 | random()? >> 64 | MULTICAST, 1)
        };
        "uuid_generate_v3"(namespace: Uuid, name: &str) -> Uuid = stamped(hashed::<Md5>(namespace, name), 3);
        "uuid_generate_v4"() [Volatile _] -> Uuid = stamped(random()?, 4);
        "uuid_generate_v5"(namespace: Uuid, name: &str) -> Uuid = stamped(hashed::<Sha1>(namespace, name), 5);
    }
}

fn hashed<D: Digest>(namespace: Uuid, name: &str) -> u128 {
    let digest = D::new().chain_update(namespace.0.to_be_bytes()).chain_update(name).finalize();
    u128::from_be_bytes(*digest.first_chunk().expect("a digest has at least 16 bytes"))
}
