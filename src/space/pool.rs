//! Which regions are free, and which of those still have their pages.
//!
//! The lowest region that will do is taken first. So the nursery cycles through the same, cached
//! memory, and the top of the heap empties and can be given back.

use std::ops::Range;

use super::RegionIndex;

/// A set of regions that takes memory only up to its highest member.
#[derive(Default)]
struct RegionSet(Vec<u64>);

impl RegionSet {
    fn word(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    /// Returns whether the region was a member.
    fn put(&mut self, region: usize, member: bool) -> bool {
        if region / 64 >= self.0.len() {
            self.0.resize(region / 64 + 1, 0);
        }
        let (word, mask) = (&mut self.0[region / 64], 1 << (region % 64));
        let was = *word & mask != 0;
        *word = if member { *word | mask } else { *word & !mask };
        was
    }
}

/// The first set bit from `from` on, in `words` words.
fn first_set(from: usize, words: usize, word: impl Fn(usize) -> u64) -> Option<usize> {
    (from / 64..words).find_map(|index| {
        let bits = word(index) & if index == from / 64 { !0 << (from % 64) } else { !0 };
        (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
    })
}

/// The maximal runs of set bits in `words` words.
fn runs(words: usize, word: impl Fn(usize) -> u64) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = first_set(end, words, &word)?;
        end = first_set(start, words, |index| !word(index)).unwrap_or(words * 64);
        Some(start..end)
    })
}

/// All counts are in regions.
pub(super) struct RegionPool {
    taken: RegionSet,
    /// Free and committed.
    warm: RegionSet,
    warm_count: usize,
    used: usize,
    /// Those of the used ones that are only held.
    held: usize,
    limit: usize,
    /// The size of the reservation, which exceeds the limit so that large objects find adjacent regions.
    capacity: usize,
}

impl RegionPool {
    /// The first `warm` regions are committed already.
    pub fn new(limit: usize, capacity: usize, warm: usize) -> Self {
        let (taken, mut set) = (RegionSet::default(), RegionSet::default());
        (0..warm).for_each(|region| _ = set.put(region, true));
        Self { taken, warm: set, warm_count: warm, used: 0, held: 0, limit, capacity }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn committed(&self) -> usize {
        self.used - self.held + self.warm_count
    }

    /// No region from here on has ever been taken.
    pub fn high_water(&self) -> usize {
        self.capacity.min(self.taken.0.len() * 64)
    }

    /// The end of the regions that are taken or warm.
    pub fn top(&self) -> usize {
        let word = |index| self.taken.word(index) | self.warm.word(index);
        let last = (0..self.taken.0.len().max(self.warm.0.len())).rfind(|&index| word(index) != 0);
        last.map_or(0, |index| 64 * index + 64 - word(index).leading_zeros() as usize)
    }

    pub fn count_cold(&self, regions: Range<usize>) -> usize {
        regions
            .filter(|&it| (self.taken.word(it / 64) | self.warm.word(it / 64)) >> (it % 64) & 1 == 0)
            .count()
    }

    /// Takes back regions that the system would not open. They count as cold, since a warm one is always open.
    pub fn refuse(&mut self, regions: Range<usize>) {
        self.used -= regions.len();
        self.cooled(regions);
    }

    fn claim(&mut self, region: usize) {
        self.taken.put(region, true);
        self.warm_count -= usize::from(self.warm.put(region, false));
        self.used += 1;
    }

    /// Takes one region. While the limit allows, it leaves `spare` warm ones for somebody else.
    pub fn take(&mut self, spare: usize) -> Option<RegionIndex> {
        if self.used == self.limit {
            return None;
        }
        let spare = if self.committed() < self.limit { spare } else { 0 };
        let words = self.capacity.div_ceil(64);
        let region = if self.warm_count > spare {
            first_set(0, words, |index| self.warm.word(index))
        } else {
            first_set(0, words, |index| !(self.taken.word(index) | self.warm.word(index)))
        };
        let region = region.filter(|&region| region < self.capacity)?;
        self.claim(region);
        Some(RegionIndex::new(region))
    }

    /// Takes a cold region, if under `warm` are warm and under `most` committed.
    pub fn take_to_warm(&mut self, warm: usize, most: usize) -> Option<RegionIndex> {
        // A program that has taken next to nothing may never have a pause.
        (self.warm_count < warm && (4..most.min(self.limit)).contains(&self.committed()))
            .then(|| self.take(usize::MAX))?
    }

    /// Takes `count` adjacent regions, warm ones if there are such. Others may commit more than the limit, which the
    /// caller must undo by cooling other regions before it touches these.
    pub fn take_run(&mut self, count: usize) -> Option<RegionIndex> {
        if count > self.limit - self.used {
            return None;
        }
        // The best fit, since a warm run that is cut up is seldom whole again.
        let warm = runs(self.warm.0.len(), |index| self.warm.word(index));
        let best = warm.filter(|run| run.len() >= count).min_by_key(Range::len).map(|run| run.start);
        let start = best.or_else(|| self.first_fit(count, |index| !self.taken.word(index)))?;
        (start..start + count).for_each(|region| self.claim(region));
        Some(RegionIndex::new(start))
    }

    /// The lowest `count` adjacent members of the set whose words `members` gives.
    fn first_fit(&self, count: usize, members: impl Fn(usize) -> u64) -> Option<usize> {
        let words = self.capacity.div_ceil(64);
        let mut start = 0;
        loop {
            start = first_set(start, words, &members).filter(|start| start + count <= self.capacity)?;
            match first_set(start, (start + count).div_ceil(64), |index| !members(index)) {
                Some(obstacle) if obstacle < start + count => start = obstacle,
                _ => return Some(start),
            }
        }
    }

    /// Keeps `count` adjacent, cold regions from everybody else. They count as used, and get no pages.
    pub fn hold(&mut self, count: usize) -> Option<RegionIndex> {
        if count > self.limit - self.used {
            return None;
        }
        let start = self.first_fit(count, |index| !(self.taken.word(index) | self.warm.word(index)))?;
        (start..start + count).for_each(|region| self.claim(region));
        self.held += count;
        Some(RegionIndex::new(start))
    }

    /// Undoes [`Self::hold`], for all of its regions or some.
    pub fn let_go(&mut self, regions: Range<usize>) {
        (self.used, self.held) = (self.used - regions.len(), self.held - regions.len());
        self.cooled(regions);
    }

    pub fn give_back(&mut self, region: RegionIndex) {
        let was_taken = self.taken.put(region.get(), false);
        debug_assert!(was_taken);
        self.warm.put(region.get(), true);
        self.warm_count += 1;
        self.used -= 1;
    }

    /// If over `keep` regions are committed, withdraws the highest run of up to `most` warm ones, so that
    /// their pages can be released without the lock. They return through [`Self::cooled`].
    pub fn withdraw(&mut self, keep: usize, most: usize) -> Option<Range<usize>> {
        let most = most.min(self.committed().checked_sub(keep)?);
        let index = self.warm.0.iter().rposition(|&word| word != 0).filter(|_| most != 0)?;
        let end = index * 64 + 64 - self.warm.0[index].leading_zeros() as usize;
        let mut start = end;
        while start > 0 && end - start < most && self.warm.put(start - 1, false) {
            start -= 1;
            self.taken.put(start, true);
        }
        self.warm_count -= end - start;
        Some(start..end)
    }

    pub fn cooled(&mut self, regions: Range<usize>) {
        regions.for_each(|region| _ = self.taken.put(region, false));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_model() {
        const LIMIT: usize = 100;
        const CAPACITY: usize = 200;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut pool = RegionPool::new(LIMIT, CAPACITY, 10);
        let mut taken = [false; CAPACITY];
        for _ in 0..20_000 {
            let used = taken.iter().filter(|&&taken| taken).count();
            assert_eq!(pool.used(), used);
            assert!(pool.committed() <= LIMIT);
            match rng.u8(..8) {
                0 => match pool.take(rng.usize(..4)) {
                    Some(region) => assert!(!std::mem::replace(&mut taken[region.get()], true)),
                    None => assert_eq!(used, LIMIT),
                },
                1 => {
                    let count = rng.usize(1..12);
                    let warm =
                        Vec::from_iter((0..CAPACITY).map(|at| pool.warm.word(at / 64) >> (at % 64) & 1 != 0));
                    let runs = Vec::from_iter(0..CAPACITY);
                    let runs = runs
                        .chunk_by(|&a, &b| warm[a] == warm[b])
                        .filter(|run| warm[run[0]] && run.len() >= count);
                    let fit = (runs.min_by_key(|run| run.len()).map(|run| run[0]))
                        .or_else(|| taken.windows(count).position(|run| !run.contains(&true)));
                    let expected = fit.filter(|_| used + count <= LIMIT);
                    assert_eq!(pool.take_run(count).map(RegionIndex::get), expected);
                    expected.inspect(|&start| taken[start..start + count].fill(true));
                    while let Some(run) = pool.withdraw(LIMIT, 3) {
                        assert!(!taken[run.clone()].contains(&true));
                        pool.cooled(run);
                    }
                }
                _ => {
                    let region = rng.usize(..CAPACITY);
                    if std::mem::take(&mut taken[region]) {
                        pool.give_back(RegionIndex::new(region));
                    }
                }
            }
        }
    }

    #[test]
    fn held_regions_count_as_used_and_stay_cold() {
        let mut pool = RegionPool::new(10, 20, 4);
        assert_eq!(pool.hold(7), Some(RegionIndex::new(4)));
        assert_eq!((pool.used(), pool.committed(), pool.take_run(4)), (7, 4, None));
        pool.let_go(4..7);
        assert_eq!(pool.take_run(3), Some(RegionIndex::new(0)));
        pool.let_go(7..11);
        assert_eq!((pool.used(), pool.committed()), (3, 4));
    }

    #[test]
    fn leaves_spare_warm_regions_until_the_limit_is_committed() {
        let mut pool = RegionPool::new(4, 8, 2);
        let order: Vec<_> = std::iter::from_fn(|| pool.take(2)).map(RegionIndex::get).collect();
        assert_eq!(order, [2, 3, 0, 1]);
    }
}
