//! The mask kernels in AVX-512. Each does what its namesake in the parent module says.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::{is_listed, keep_one_by_one};

/// Below this many rows in a word of a mask, visiting them one by one beats a pass over all 64.
const SPARSE_ROWS: u32 = 12;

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

#[inline(always)]
fn registers(lanes: &[u32; 64]) -> [__m512i; 4] {
    let quarters = lanes.as_chunks::<16>().0;
    [register(&quarters[0]), register(&quarters[1]), register(&quarters[2]), register(&quarters[3])]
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
    let last = u32::try_from(table.len() - 1).expect("a table has at most 2^32 words");
    let mut padded = [0; 32];
    if table.len() < 32 {
        padded[..table.len()].copy_from_slice(table);
    }
    let table_or_padded = if table.len() < 32 { &padded } else { table };
    for (group, word) in values.chunks(64).zip(mask) {
        let Some(group) = group.first_chunk::<64>().filter(|_| word.count_ones() >= SPARSE_ROWS) else {
            keep_one_by_one(group, word, |value| is_listed(table, locate(value)));
            continue;
        };
        let (mut places, mut bits) = ([0; 64], [0; 64]);
        for lane in 0..64 {
            let (place, wanted) = locate(group[lane]);
            (places[lane], bits[lane]) = (place.min(last), wanted);
        }
        // With a small table or sorted values, the entries are in 32 neighbouring words, which fit registers.
        let start = places[0].min(table_or_padded.len() as u32 - 32);
        let mut offsets = registers(&places);
        for offset in &mut offsets {
            *offset = _mm512_sub_epi32(*offset, _mm512_set1_epi32(start as i32));
        }
        let any =
            _mm512_or_si512(_mm512_or_si512(offsets[0], offsets[1]), _mm512_or_si512(offsets[2], offsets[3]));
        let mut entries = offsets;
        if _mm512_test_epi32_mask(any, _mm512_set1_epi32(!31)) == 0 {
            let window = table_or_padded[start as usize..][..32].as_chunks::<16>().0;
            for entry in &mut entries {
                *entry = _mm512_permutex2var_epi32(register(&window[0]), *entry, register(&window[1]));
            }
        } else {
            let mut loaded = [0; 64];
            for lane in 0..64 {
                // SAFETY: every place has been clamped to the table. The reads are volatile so that they
                // stay plain loads, which are faster than a gather instruction.
                loaded[lane] = unsafe {
                    table.as_ptr().add((&raw const places[lane]).read_volatile() as usize).read_volatile()
                };
            }
            entries = registers(&loaded);
        }
        let (bits, mut found) = (registers(&bits), 0);
        for quarter in 0..4 {
            let present =
                _mm512_cmpeq_epi32_mask(_mm512_and_si512(entries[quarter], bits[quarter]), bits[quarter]);
            found |= u64::from(present) << (16 * quarter);
        }
        *word &= found;
    }
}

/// Sixteen rows that lie within 64 lanes are picked from registers. `lanes` starts at `first_row`.
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi1,bmi2,popcnt")]
pub fn unpack_close_rows(lanes: &[u32], first_row: u32, base: i64, rows: &[u32]) -> Vec<i64> {
    let word = |row: u32| base.wrapping_add(lanes[(row - first_row) as usize].into());
    let ((sixteens, rest), mut out) = (rows.as_chunks::<16>(), Vec::with_capacity(rows.len()));
    let (slots, last_slots) = out.spare_capacity_mut()[..rows.len()].as_chunks_mut::<16>();
    let bases = _mm512_set1_epi64(base);
    for (slots, sixteen) in slots.iter_mut().zip(sixteens) {
        let offsets = _mm512_sub_epi32(register(sixteen), _mm512_set1_epi32(sixteen[0] as i32));
        let window = lanes[(sixteen[0] - first_row) as usize..].first_chunk::<64>();
        let Some(window) = window.filter(|_| _mm512_test_epi32_mask(offsets, _mm512_set1_epi32(!63)) == 0)
        else {
            slots.iter_mut().zip(sixteen).for_each(|(slot, &row)| _ = slot.write(word(row)));
            continue;
        };
        let [a, b, c, d] = registers(window);
        let (near, far) =
            (_mm512_permutex2var_epi32(a, offsets, b), _mm512_permutex2var_epi32(c, offsets, d));
        let picked =
            _mm512_mask_blend_epi32(_mm512_test_epi32_mask(offsets, _mm512_set1_epi32(32)), near, far);
        let low = _mm512_add_epi64(_mm512_cvtepu32_epi64(_mm512_castsi512_si256(picked)), bases);
        let high = _mm512_add_epi64(_mm512_cvtepu32_epi64(_mm512_extracti64x4_epi64::<1>(picked)), bases);
        // SAFETY: two registers are sixteen integers.
        *slots = unsafe { std::mem::transmute::<[__m512i; 2], [MaybeUninit<i64>; 16]>([low, high]) };
    }
    last_slots.iter_mut().zip(rest).for_each(|(slot, &row)| _ = slot.write(word(row)));
    // SAFETY: a slot was written for each row.
    unsafe { out.set_len(rows.len()) };
    out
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
