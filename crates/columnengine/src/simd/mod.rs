//! The loops that kernels are made of, each compiled for several instruction sets and chosen at run time.
//!
//! Most are plain Rust that the compiler vectorizes. Those on masks, which hold a bit for each row,
//! also have a form in AVX-512 intrinsics. This module holds all of the kernels' `unsafe`.

#[cfg(target_arch = "x86_64")]
mod avx512;

use twill_columnstore::{Bounds, Lane};

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Portable,
    Avx2,
    Avx512,
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn level() -> Level {
    use std::arch::is_x86_feature_detected as has;
    static LEVEL: std::sync::LazyLock<Level> = std::sync::LazyLock::new(|| {
        if !(has!("avx2") && has!("bmi1") && has!("bmi2") && has!("popcnt")) {
            Level::Portable
        } else if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
            Level::Avx512
        } else {
            Level::Avx2
        }
    });
    *LEVEL
}

/// Runs a closure, which must be marked `#[inline(always)]`, with the widest vectors that the processor has.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        match level() {
            // SAFETY: the level is given only where the processor has these features.
            Level::Avx512 => return unsafe { avx512::run(body) },
            // SAFETY: as above.
            Level::Avx2 => return unsafe { with_avx2(body) },
            Level::Portable => {}
        }
    }
    body()
}

/// Appends `f` of each pair.
#[inline]
pub fn extend<A: Copy, B: Copy, T>(out: &mut Vec<T>, a: &[A], b: &[B], f: impl Fn(A, B) -> T) {
    assert_eq!(a.len(), b.len());
    out.reserve(a.len());
    let spare = &mut out.spare_capacity_mut()[..a.len()];
    vectorized(
        #[inline(always)]
        move || {
            for ((slot, a), b) in spare.iter_mut().zip(a).zip(b) {
                slot.write(f(*a, *b));
            }
        },
    );
    // SAFETY: the loop wrote that many slots after the old end.
    unsafe { out.set_len(out.len() + a.len()) };
}

#[inline]
pub fn zip<A: Copy, B: Copy, T>(a: &[A], b: &[B], f: impl Fn(A, B) -> T) -> Vec<T> {
    let mut out = Vec::new();
    extend(&mut out, a, b, f);
    out
}

#[inline]
pub fn map<A: Copy, T>(a: &[A], f: impl Fn(A) -> T) -> Vec<T> {
    zip(a, a, move |a, _| f(a))
}

#[inline]
pub fn update<T: Copy, B: Copy>(target: &mut [T], b: &[B], f: impl Fn(T, B) -> T) {
    assert_eq!(target.len(), b.len());
    vectorized(
        #[inline(always)]
        move || {
            for (slot, b) in target.iter_mut().zip(b) {
                *slot = f(*slot, *b);
            }
        },
    );
}

#[inline]
pub fn fold<A: Copy, B: Copy, T>(a: &[A], b: &[B], mut total: T, f: impl Fn(T, A, B) -> T) -> T {
    vectorized(
        #[inline(always)]
        move || {
            for (a, b) in a.iter().zip(b) {
                total = f(total, *a, *b);
            }
            total
        },
    )
}

pub fn bounds(words: &[i64]) -> Bounds {
    fold(words, words, Bounds::EMPTY, |bounds, word, _| bounds.union(Bounds::new(word, word)))
}

/// `f` of the value at each of the rows. Unrolled loads beat the gather instructions of today's processors.
#[inline]
pub fn gather_with<T: Copy, R>(values: &[T], rows: &[u32], f: impl Fn(T) -> R) -> Vec<R> {
    assert!(rows.is_empty() || (greatest(rows) as usize) < values.len(), "a row lies outside its column");
    // SAFETY: every row has just been checked.
    let value = |row: u32| f(unsafe { *values.get_unchecked(row as usize) });
    let mut out = Vec::with_capacity(rows.len());
    let (slots, last_slots) = out.spare_capacity_mut()[..rows.len()].as_chunks_mut::<8>();
    let (eights, last_rows) = rows.as_chunks::<8>();
    for (slots, eight) in slots.iter_mut().zip(eights) {
        for place in 0..8 {
            slots[place].write(value(eight[place]));
        }
    }
    last_slots.iter_mut().zip(last_rows).for_each(|(slot, &row)| _ = slot.write(value(row)));
    // SAFETY: a slot was written for each row.
    unsafe { out.set_len(rows.len()) };
    out
}

fn greatest(rows: &[u32]) -> u32 {
    fold(rows, rows, 0, |greatest, row, _| greatest.max(row))
}

#[inline]
pub fn gather<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    gather_with(values, rows, |value| value)
}

/// `base` plus the lane at each of the rows.
#[inline]
pub fn unpack<T: Lane>(lanes: &[T], base: i64, rows: &[u32]) -> Vec<i64> {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() <= 4 && rows.len() > 64 && level() == Level::Avx512 {
        let (first, last) =
            fold(rows, rows, (u32::MAX, 0), |(first, last), row, _| (first.min(row), last.max(row)));
        if ((last - first) as usize) < 3 * rows.len() {
            let widened = map(&lanes[first as usize..=last as usize], |lane| lane.widen() as u32);
            // SAFETY: the level is given only where the processor has the features.
            return unsafe { avx512::unpack_close_rows(&widened, first, base, rows) };
        }
    }
    gather_with(lanes, rows, move |lane| base.wrapping_add(lane.widen() as i64))
}

/// A mask with a bit set for each of `len` rows.
pub fn full_mask(len: usize) -> Vec<u64> {
    let mut mask = vec![u64::MAX; len.div_ceil(64)];
    if let Some(last) = mask.last_mut() {
        *last >>= len.wrapping_neg() % 64;
    }
    mask
}

pub fn count(mask: &[u64]) -> usize {
    fold(mask, mask, 0, |total, word, _| total + word.count_ones() as usize)
}

/// Clears the bit of each value that fails the test.
#[inline]
pub fn keep<T: Copy>(values: &[T], mask: &mut [u64], test: impl Fn(T) -> bool + Copy) {
    #[cfg(target_arch = "x86_64")]
    if level() == Level::Avx512 {
        // SAFETY: the level is given only where the processor has the features.
        return unsafe { avx512::keep(values, mask, test) };
    }
    keep_portably(values, mask, test);
}

fn keep_portably<T: Copy>(values: &[T], mask: &mut [u64], test: impl Fn(T) -> bool + Copy) {
    let (groups, rest) = values.as_chunks::<64>();
    for (group, word) in groups.iter().zip(&mut *mask).filter(|(_, word)| **word != 0) {
        let bytes: [u8; 64] = std::array::from_fn(|place| test(group[place]).into());
        // The product moves the low bit of each byte into the top byte.
        let pack = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        *word &= bytes.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | pack(eight));
    }
    if !rest.is_empty() {
        keep_one_by_one(rest, &mut mask[groups.len()], test);
    }
}

#[inline(always)]
fn keep_one_by_one<T: Copy>(values: &[T], word: &mut u64, test: impl Fn(T) -> bool) {
    let (mut rest, mut kept) = (*word, 0);
    while rest != 0 {
        let place = rest.trailing_zeros();
        kept |= u64::from(test(values[place as usize])) << place;
        rest &= rest - 1;
    }
    *word = kept;
}

/// Keeps the values for which `locate` gives a word of `table` and bits that are all set in it.
/// A place past the end stands for the last word.
#[inline]
pub fn keep_listed<T: Copy>(
    values: &[T],
    mask: &mut [u64],
    table: &[u32],
    locate: impl Fn(T) -> (u32, u32) + Copy,
) {
    #[cfg(target_arch = "x86_64")]
    if level() == Level::Avx512 {
        // SAFETY: the level is given only where the processor has the features.
        return unsafe { avx512::keep_listed(values, mask, table, locate) };
    }
    for (group, word) in values.chunks(64).zip(mask) {
        keep_one_by_one(group, word, |value| is_listed(table, locate(value)));
    }
}

#[inline(always)]
fn is_listed(table: &[u32], (place, bits): (u32, u32)) -> bool {
    table[(place as usize).min(table.len() - 1)] & bits == bits
}

/// Appends the row of each set bit, counting from `first_row`.
pub fn push_rows(mask: &[u64], first_row: u32, rows: &mut Vec<u32>) {
    #[cfg(target_arch = "x86_64")]
    if level() == Level::Avx512 {
        // SAFETY: the level is given only where the processor has the features.
        return unsafe { avx512::push_rows(mask, first_row, rows) };
    }
    push_rows_portably(mask, first_row, rows);
}

fn push_rows_portably(mask: &[u64], first_row: u32, rows: &mut Vec<u32>) {
    for (&word, start) in mask.iter().zip((first_row..).step_by(64)) {
        let mut rest = word;
        while rest != 0 {
            rows.push(start + rest.trailing_zeros());
            rest &= rest - 1;
        }
    }
}

/// The places of the values that pass the test.
#[inline]
pub fn rows_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool + Copy) -> Vec<u32> {
    let (mut mask, mut rows) = (full_mask(values.len()), Vec::new());
    keep(values, &mut mask, test);
    push_rows(&mask, 0, &mut rows);
    rows
}

/// Reads the values at these rows, where there are any, so that the cache misses overlap each other and
/// not the branches of a loop that needs the values.
pub fn warm<T>(values: &[T], rows: &[u32], read: impl Fn(&T) -> u32) {
    const CACHED_BYTES: usize = 1 << 18;
    if size_of_val(values) > CACHED_BYTES {
        let last = values.len() - 1;
        std::hint::black_box(rows.iter().fold(0, |all, &row| all ^ read(&values[last.min(row as usize)])));
    }
}

pub fn any(flags: &[bool]) -> bool {
    fold(flags, flags, false, |any, flag, _| any | flag)
}

pub fn rows_with(flags: &[bool], wanted: bool) -> Vec<u32> {
    rows_where(flags, move |flag| flag == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpacking_agrees_with_indexing() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let lanes: Vec<u32> = (0..random.usize(..400)).map(|_| random.u32(..)).collect();
            let density = random.u8(..);
            let mut rows: Vec<_> = (0..lanes.len() as u32).filter(|_| random.u8(..) <= density).collect();
            if rows.len() > 20 && random.bool() {
                random.shuffle(&mut rows[1..20]);
            }
            let expected: Vec<_> = rows.iter().map(|&row| i64::from(lanes[row as usize]) - 9).collect();
            assert_eq!(unpack(&lanes, -9, &rows), expected);
        }
    }

    #[test]
    fn mask_kernels_agree_with_plain_loops() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut values: Vec<u16> = (0..random.usize(..300)).map(|_| random.u16(..4000)).collect();
            if random.bool() {
                values.sort_unstable();
            }
            let table: Vec<u32> = (0..random.usize(1..80)).map(|_| random.u32(..)).collect();
            let mut start = full_mask(values.len());
            for _ in 0..random.usize(..5) {
                start.iter_mut().for_each(|word| *word &= random.u64(..));
            }
            let check = |mask: &[u64], test: &dyn Fn(u16) -> bool| {
                let kept = |&row: &usize| start[row / 64] >> (row % 64) & 1 == 1 && test(values[row]);
                let expected: Vec<_> = (0..values.len()).filter(kept).map(|row| row as u32 + 7).collect();
                for push in [push_rows, push_rows_portably] {
                    let mut rows = Vec::new();
                    push(mask, 7, &mut rows);
                    assert_eq!(rows, expected);
                }
            };
            let (test, locate) =
                (|value| value < 1500, |value: u16| (u32::from(value / 32), 1 << (value % 32)));
            let mut masks = [start.clone(), start.clone(), start.clone()];
            keep(&values, &mut masks[0], test);
            keep_portably(&values, &mut masks[1], test);
            keep_listed(&values, &mut masks[2], &table, locate);
            check(&masks[0], &test);
            check(&masks[1], &test);
            check(&masks[2], &|value| is_listed(&table, locate(value)));
        }
    }
}
