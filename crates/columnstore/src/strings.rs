//! A list of byte strings laid end to end, with less than 4 GiB in all.

#[derive(Clone, Debug)]
pub struct Strings {
    /// One more than there are strings.
    offsets: Vec<u32>,
    bytes: Vec<u8>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { offsets: vec![0], bytes: Vec::new() }
    }
}

impl Strings {
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.offsets.push(u32::try_from(self.bytes.len()).expect("a list of strings is under 4 GiB"));
    }

    /// Where each string starts in [`Self::text`], and where the last one ends.
    #[inline]
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.bytes
    }

    pub fn text_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.offsets[..])
    }

    pub(crate) fn shrink(&mut self) {
        self.offsets.shrink_to_fit();
        self.bytes.shrink_to_fit();
    }

    /// In a sorted list, the first place from `start` on whose string is not below `wanted`.
    /// It gallops, so a sorted run of searches costs little more than a merge.
    pub(crate) fn seek(&self, start: usize, wanted: &[u8]) -> usize {
        let (mut low, mut high, mut step) = (start, start, 1);
        while high < self.len() && self.get(high) < wanted {
            low = high + 1;
            high += step;
            step *= 4;
        }
        high = high.min(self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle) < wanted {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}
