//! PostgreSQL's hash of bytes. It is Bob Jenkins's lookup3, with PostgreSQL's own way to start and end.

/// The lower half, with a seed of 0, is the 32-bit hash.
pub fn hash(bytes: &[u8], seed: u64) -> u64 {
    let mut state = [0x9E37_79B9_u32.wrapping_add(bytes.len() as u32).wrapping_add(3_923_095); 3];
    if seed != 0 {
        add(&mut state, [(seed >> 32) as u32, seed as u32, 0]);
        mix(&mut state);
    }
    let words = |block: &[u8; 12]| std::array::from_fn(|word| u32::from_le_bytes(block.as_chunks().0[word]));
    let (blocks, rest) = bytes.as_chunks();
    for block in blocks {
        add(&mut state, words(block));
        mix(&mut state);
    }
    let mut last = [0; 12];
    last[..rest.len()].copy_from_slice(rest);
    let [first, second, third] = words(&last);
    add(&mut state, [first, second, third << 8]);
    for (round, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (target, source) = ((round + 2) % 3, state[(round + 1) % 3]);
        state[target] = (state[target] ^ source).wrapping_sub(source.rotate_left(bits));
    }
    u64::from(state[1]) << 32 | u64::from(state[2])
}

fn add(state: &mut [u32; 3], words: [u32; 3]) {
    state.iter_mut().zip(words).for_each(|(sum, word)| *sum = sum.wrapping_add(word));
}

fn mix(state: &mut [u32; 3]) {
    for (round, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
        let [target, next, source] = [0, 1, 2].map(|step| (round + step) % 3);
        state[target] = state[target].wrapping_sub(state[source]) ^ state[source].rotate_left(bits);
        state[source] = state[source].wrapping_add(state[next]);
    }
}
