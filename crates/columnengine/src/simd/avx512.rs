//! The mask kernels in AVX-512. Each does what its namesake in the parent module says.

use std::arch::x86_64::*;

use super::{SPARSE_ROWS, is_listed, keep_one_by_one};

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi1,bmi2,popcnt")]
pub fn run<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[inline(always)]
fn register<T: Copy + Into<u64>, const N: usize>(lanes: &[T; N]) -> __m512i {
    const { assert!(size_of::<[T; N]>() == 64) };
    // SAFETY: the array is 64 bytes of integers, and any bits make a register.
    unsafe { std::mem::transmute_copy(lanes) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi1,bmi2,popcnt")]
pub fn keep<T: Copy>(values: &[T], mask: &mut [u64], test: impl Fn(T) -> bool + Copy) {
    let (groups, rest) = values.as_chunks::<64>();
    for (group, word) in groups.iter().zip(&mut *mask) {
        if *word != 0 {
            let mut bytes = [0u8; 64];
            for place in 0..64 {
                bytes[place] = u8::from(test(group[place])).wrapping_neg();
            }
            *word &= _mm512_movepi8_mask(register(&bytes));
        }
    }
    if !rest.is_empty() {
        keep_one_by_one(rest, &mut mask[groups.len()], test);
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi1,bmi2,popcnt")]
pub fn keep_listed<T: Copy>(
    values: &[T],
    mask: &mut [u64],
    table: &[u32],
    locate: impl Fn(T) -> (u32, u32) + Copy,
) {
    let last = _mm512_set1_epi32(i32::try_from(table.len() - 1).expect("a table has at most 2^31 words"));
    // A table of up to 32 words is looked up in registers, which is much faster than a gather.
    let mut small = [[0; 16]; 2];
    let is_small = table.len() <= 32;
    if is_small {
        small.as_flattened_mut()[..table.len()].copy_from_slice(table);
    }
    let (low, high) = (register(&small[0]), register(&small[1]));
    for (group, word) in values.chunks(64).zip(mask) {
        if group.len() < 64 || word.count_ones() < if is_small { 1 } else { 3 * SPARSE_ROWS } {
            keep_one_by_one(group, word, |value| is_listed(table, locate(value)));
            continue;
        }
        let mut found = 0;
        for (quarter, sixteen) in group[..64].as_chunks::<16>().0.iter().enumerate() {
            let (mut places, mut bits) = ([0; 16], [0; 16]);
            for lane in 0..16 {
                (places[lane], bits[lane]) = locate(sixteen[lane]);
            }
            let (places, bits) = (_mm512_min_epu32(register(&places), last), register(&bits));
            let entries = if is_small {
                _mm512_permutex2var_epi32(low, places, high)
            } else {
                // SAFETY: every place has been clamped to the table.
                unsafe { _mm512_i32gather_epi32::<4>(places, table.as_ptr().cast()) }
            };
            found |=
                u64::from(_mm512_cmpeq_epi32_mask(_mm512_and_si512(entries, bits), bits)) << (16 * quarter);
        }
        *word &= found;
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi1,bmi2,popcnt")]
pub fn push_rows(mask: &[u64], first_row: u32, rows: &mut Vec<u32>) {
    rows.reserve(mask.iter().map(|word| word.count_ones() as usize).sum::<usize>() + 16);
    let (sixteen, mut len) = (_mm512_set1_epi32(16), rows.len());
    let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (place, &word) in mask.iter().enumerate().filter(|(_, word)| **word != 0) {
        let mut numbers = _mm512_add_epi32(lanes, _mm512_set1_epi32((first_row + 64 * place as u32) as i32));
        for quarter in 0..4 {
            let bits = (word >> (16 * quarter)) as u16;
            let chosen = _mm512_maskz_compress_epi32(bits, numbers);
            // SAFETY: there is room for every set bit's row and for one register more.
            unsafe { _mm512_storeu_si512(rows.as_mut_ptr().add(len).cast(), chosen) };
            len += bits.count_ones() as usize;
            numbers = _mm512_add_epi32(numbers, sixteen);
        }
    }
    // SAFETY: each store wrote at least as many rows as it added to `len`.
    unsafe { rows.set_len(len) };
}
