//! The compressed form of the stream, in which zlib frames carry any run of the packets' bytes.
//!
//! A frame has a packet's header, and then its size once inflated. That is 0 if it is sent as it is.

use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use twill_net::{Inbox, KEPT_BYTES, Outbox};
use twill_types::{Result, error};

use crate::fields::Fields;
use crate::packets::{FULL_BYTES, header, pull};

const HEADER_BYTES: usize = 7;
/// Less gains too little to be worth the time.
const LEAST_DEFLATED_BYTES: usize = 256;
const LEVEL: u8 = 1;

#[derive(Default)]
pub struct Compression {
    sequence: u8,
    inflated: Vec<u8>,
    taken: usize,
    unsent: Vec<u8>,
    /// The length of the whole packets there. A panic may have left part of another after them.
    whole: usize,
}

impl Compression {
    pub fn pull(
        &mut self,
        inbox: &mut Inbox,
        outbox: &mut Outbox,
        mut count: usize,
        into: &mut Vec<u8>,
    ) -> Result<()> {
        self.seal(outbox);
        while count > 0 {
            if self.taken == self.inflated.len() {
                self.read_frame(inbox, outbox)?;
            }
            let part = count.min(self.inflated.len() - self.taken);
            into.extend_from_slice(&self.inflated[self.taken..][..part]);
            (self.taken, count) = (self.taken + part, count - part);
        }
        Ok(())
    }

    fn read_frame(&mut self, inbox: &mut Inbox, outbox: &mut Outbox) -> Result<()> {
        (self.inflated, self.taken) = (Vec::new(), 0);
        inbox.require(HEADER_BYTES, outbox)?;
        let mut header = Fields(inbox.take(HEADER_BYTES));
        let (length, sequence, size) =
            (header.number(3)? as usize, header.byte()?, header.number(3)? as usize);
        self.sequence = sequence.wrapping_add(1);
        pull(inbox, outbox, length, &mut self.inflated)?;
        if size > 0 {
            let inflated =
                decompress_to_vec_zlib_with_limit(&self.inflated, size).ok().filter(|own| own.len() == size);
            self.inflated = inflated
                .ok_or_else(|| error!(PROTOCOL_VIOLATION, "could not inflate a packet").number(1157))?;
        }
        Ok(())
    }

    pub fn waiting(&self) -> usize {
        self.whole
    }

    pub fn append(&mut self, packet: impl FnOnce(&mut Vec<u8>)) {
        self.unsent.truncate(self.whole);
        packet(&mut self.unsent);
        self.whole = self.unsent.len();
    }

    /// Makes frames of the packets that wait.
    pub fn seal(&mut self, outbox: &mut Outbox) {
        for plain in self.unsent[..std::mem::take(&mut self.whole)].chunks(FULL_BYTES) {
            let deflated = (plain.len() >= LEAST_DEFLATED_BYTES).then(|| compress_to_vec_zlib(plain, LEVEL));
            let deflated = deflated.filter(|own| own.len() < plain.len());
            let (body, size) = deflated.as_deref().map_or((plain, 0), |own| (own, plain.len()));
            outbox.append(|buffer| {
                buffer.extend_from_slice(&header(body.len(), &mut self.sequence));
                buffer.extend_from_slice(&size.to_le_bytes()[..3]);
                buffer.extend_from_slice(body);
            });
        }
        self.unsent.clear();
        self.unsent.shrink_to(KEPT_BYTES);
    }
}
