//! The inner levels of the tree: two levels of sorted fences, each the lowest key of what it leads to.
//! They change once in hundreds of writes, so one reader-writer lock covers them.

use super::head;

const MOST_FENCES: usize = 256;

/// Says which leaf is wanted.
#[derive(Clone, Copy)]
pub enum Seek<'a> {
    At(&'a [u8]),
    /// The leaf with the keys just below this one, which is not empty.
    Below(&'a [u8]),
    Last,
}

pub struct Directory<T>(Fences<Fences<T>>);

struct Fences<T> {
    heads: Vec<u64>,
    keys: Vec<Box<[u8]>>,
    children: Vec<T>,
}

impl<T> Fences<T> {
    fn new(child: T) -> Self {
        Self { heads: vec![0], keys: vec![Box::default()], children: vec![child] }
    }

    #[inline]
    fn place(&self, seek: Seek) -> usize {
        let (key, inclusive) = match seek {
            Seek::At(key) => (key, true),
            Seek::Below(key) => (key, false),
            Seek::Last => return self.heads.len() - 1,
        };
        let wanted = head(key);
        let end = self.heads.partition_point(|&head| head <= wanted);
        if self.heads[end - 1] < wanted {
            return end - 1;
        }
        let start = self.heads[..end].partition_point(|&head| head < wanted);
        let tied = &self.keys[start..end];
        start + tied.partition_point(|fence| if inclusive { **fence <= *key } else { **fence < *key }) - 1
    }

    fn insert(&mut self, place: usize, key: Box<[u8]>, child: T) {
        self.heads.insert(place, head(&key));
        self.keys.insert(place, key);
        self.children.insert(place, child);
    }

    fn remove(&mut self, place: usize) {
        self.heads.remove(place);
        self.keys.remove(place);
        self.children.remove(place);
    }
}

impl<T> Directory<T> {
    /// `first` covers every key.
    pub fn new(first: T) -> Self {
        Self(Fences::new(Fences::new(first)))
    }

    #[inline]
    pub fn find(&self, seek: Seek) -> &T {
        let node = &self.0.children[self.0.place(seek)];
        &node.children[node.place(seek)]
    }

    pub fn insert(&mut self, fence: &[u8], child: T) {
        let place = self.0.place(Seek::At(fence));
        let node = &mut self.0.children[place];
        node.insert(node.place(Seek::At(fence)) + 1, fence.into(), child);
        if node.heads.len() > MOST_FENCES {
            let half = MOST_FENCES / 2;
            let upper = Fences {
                heads: node.heads.split_off(half),
                keys: node.keys.split_off(half),
                children: node.children.split_off(half),
            };
            self.0.insert(place + 1, upper.keys[0].clone(), upper);
        }
    }

    /// Gives a fence's range to the child before it.
    pub fn remove(&mut self, fence: &[u8]) {
        let place = self.0.place(Seek::At(fence));
        let node = &mut self.0.children[place];
        node.remove(node.place(Seek::At(fence)));
        match node.keys.first() {
            Some(first) => (self.0.heads[place], self.0.keys[place]) = (head(first), first.clone()),
            None => self.0.remove(place),
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &T> {
        self.0.children.iter().flat_map(|node| &node.children)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{Directory, Seek};

    #[test]
    fn finds_the_same_fence_as_a_sorted_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut directory, mut model) = (Directory::new(Vec::new()), BTreeSet::from([Vec::new()]));
        for step in 0..40_000 {
            let key: Vec<u8> = (0..random.usize(1..12)).map(|_| random.u8(..2)).collect();
            assert_eq!(directory.find(Seek::At(&key)), model.range(..=key.clone()).next_back().unwrap());
            assert_eq!(directory.find(Seek::Below(&key)), model.range(..key.clone()).next_back().unwrap());
            assert_eq!(directory.find(Seek::Last), model.last().unwrap());
            if step / 10_000 % 2 == 0 && model.insert(key.clone()) {
                directory.insert(&key, key.clone());
            } else if let Some(fence) = model.range(key..).next().cloned().filter(|_| random.bool()) {
                model.remove(&fence);
                directory.remove(&fence);
            }
        }
    }
}
