//! Finds the slices in which an excess of failures concentrates.
//!
//! A slice's evidence is a binomial log likelihood ratio: against its own baseline if there is one,
//! else against the rest. Each term of a slice must pay for the choices that it was picked from, so
//! the shortest description that explains the excess wins.

pub(super) const NO_VALUE: u32 = u32::MAX;

const MOST_TERMS: usize = 3;
const MOST_SLICES: usize = 5;
/// Trials in one leaf share their circumstances, so however many there are, they count as at most this many.
const LEAF_WORTH: f64 = 100.0;
/// A leaf's baseline rate is drawn towards the overall one as if by this many trials.
const PRIOR_TRIALS: f64 = 100.0;
/// Real excesses are uneven, so with much data a narrower slice always fits a little better.
const KEPT_PER_TERM: f64 = 0.97;

pub(super) struct Leaves<'a> {
    /// Per dimension, how many values it has and each leaf's value.
    pub(super) sizes: Vec<usize>,
    pub(super) columns: Vec<Vec<u32>>,
    /// Bad, total, baseline bad and baseline total.
    pub(super) counts: &'a [[f64; 4]],
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) bad: f64,
    pub(super) total: f64,
    /// The bad trials that the baseline predicts.
    expected: f64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        *self = Self {
            bad: self.bad + other.bad,
            total: self.total + other.total,
            expected: self.expected + other.expected,
        };
    }

    fn less(self, other: Self) -> Self {
        Self {
            bad: (self.bad - other.bad).max(0.0),
            total: self.total - other.total,
            expected: self.expected - other.expected,
        }
    }

    fn log_likelihood(self, rate: f64) -> f64 {
        let rate = rate.clamp(1e-9, 1.0 - 1e-9);
        self.bad * rate.ln() + (self.total - self.bad) * (1.0 - rate).ln()
    }

    fn rate(self) -> f64 {
        self.bad / self.total
    }
}

#[derive(Clone)]
pub(super) struct Found {
    /// Dimensions and their values, in the order of the dimensions.
    pub(super) terms: Vec<(usize, u32)>,
    pub(super) evidence: f64,
    pub(super) inside: Tally,
    pub(super) outside: Tally,
}

struct Search<'a> {
    leaves: &'a Leaves<'a>,
    weighted: Vec<Tally>,
    has_baseline: bool,
}

/// Best first. Each later slice explains what the earlier ones leave.
pub(super) fn search(leaves: &Leaves) -> Vec<Found> {
    let (baseline_bad, baseline_total) =
        leaves.counts.iter().fold((0.0, 0.0), |sum, leaf| (sum.0 + leaf[2], sum.1 + leaf[3]));
    let usual = (baseline_bad + 0.5) / (baseline_total + 1.0);
    let weigh = |&[bad, total, baseline_bad, baseline_total]: &[f64; 4]| {
        let weight = 1.0 / (1.0 + total / LEAF_WORTH);
        let rate = (baseline_bad + PRIOR_TRIALS * usual) / (baseline_total + PRIOR_TRIALS);
        Tally { bad: bad.min(total) * weight, total: total * weight, expected: total * rate * weight }
    };
    let search =
        Search { leaves, weighted: leaves.counts.iter().map(weigh).collect(), has_baseline: baseline_total > 0.0 };
    let mut rows: Vec<_> = (0..leaves.counts.len()).filter(|&row| leaves.counts[row][1] > 0.0).collect();
    let mut found = Vec::new();
    while found.len() < MOST_SLICES {
        let Some((evidence, terms)) = search.best(&rows).filter(|(evidence, _)| *evidence > 0.0) else { break };
        let (inside, outside): (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| search.holds(&terms, row));
        let counted = |rows: &[usize]| {
            sum(rows.iter().map(|&row| Tally {
                bad: leaves.counts[row][0],
                total: leaves.counts[row][1],
                expected: 0.0,
            }))
        };
        found.push(Found { terms, evidence, inside: counted(&inside), outside: counted(&outside) });
        rows = outside;
    }
    found
}

fn sum(tallies: impl Iterator<Item = Tally>) -> Tally {
    let mut all = Tally::default();
    tallies.for_each(|tally| all.add(tally));
    all
}

type Candidate = (f64, Vec<(usize, u32)>);

struct Slice {
    terms: Vec<(usize, u32)>,
    rows: Vec<usize>,
}

impl Search<'_> {
    fn holds(&self, terms: &[(usize, u32)], row: usize) -> bool {
        terms.iter().all(|&(dimension, value)| self.leaves.columns[dimension][row] == value)
    }

    /// A beam search: only the best slices of each length are narrowed further.
    fn best(&self, rows: &[usize]) -> Option<Candidate> {
        let width = (1_000_000 / rows.len().max(1)).clamp(8, 64);
        let all = sum(rows.iter().map(|&row| self.weighted[row]));
        let mut beam = vec![Slice { terms: Vec::new(), rows: rows.to_vec() }];
        let mut best: Option<Candidate> = None;
        for length in 1..=MOST_TERMS {
            let mut next: Vec<_> = beam.iter().flat_map(|slice| self.narrow(slice, all, width)).collect();
            next.sort_by(|one, other| other.0.total_cmp(&one.0).then_with(|| one.1.cmp(&other.1)));
            next.dedup_by(|one, other| one.1 == other.1);
            next.truncate(width);
            if next.first().is_some_and(|first| best.as_ref().is_none_or(|best| first.0 > best.0)) {
                best = next.first().cloned();
            }
            if length < MOST_TERMS {
                beam = next.into_iter().map(|(_, terms)| self.slice_within(&beam, terms)).collect();
            }
        }
        best
    }

    /// It has one term more than one of the `wider` slices, and only that one's leaves need to be tested.
    fn slice_within(&self, wider: &[Slice], terms: Vec<(usize, u32)>) -> Slice {
        let parents = wider.iter().filter(|slice| slice.terms.iter().all(|term| terms.contains(term)));
        let parent = parents.min_by_key(|slice| slice.rows.len()).expect("it was narrowed from one");
        let &(dimension, value) = terms.iter().find(|term| !parent.terms.contains(term)).expect("it has one more");
        let column = &self.leaves.columns[dimension];
        Slice { rows: parent.rows.iter().copied().filter(|&row| column[row] == value).collect(), terms }
    }

    /// The slices with one more term that have an excess: at least the `width` best.
    fn narrow(&self, Slice { terms, rows }: &Slice, all: Tally, width: usize) -> Vec<Candidate> {
        let sizes = &self.leaves.sizes;
        let dimension_cost = (sizes.iter().filter(|&&size| size > 1).count().max(1) as f64).ln();
        let (kept, mut added) = (KEPT_PER_TERM.powi(terms.len() as i32), Vec::new());
        for dimension in (0..sizes.len()).filter(|dimension| terms.iter().all(|term| term.0 != *dimension)) {
            let named = terms.iter().map(|term| term.0).chain([dimension]);
            let cost: f64 = named.map(|it| dimension_cost + (sizes[it] as f64).ln()).sum();
            for (tally, value) in self.tallies(dimension, rows).into_iter().zip(0..).filter(|(it, _)| it.bad > 0.0) {
                // Rounding keeps the order in which sums were taken from deciding between equal slices.
                let evidence = self.fit(tally, all).map(|fit| ((fit * kept - cost) * 1e6).round() / 1e6);
                added.extend(evidence.map(|evidence| (evidence, (dimension, value))));
            }
        }
        if added.len() > width {
            let least = added.select_nth_unstable_by(width, |one, other| other.0.total_cmp(&one.0)).1.0;
            added.retain(|it| it.0 >= least);
        }
        let with = |(evidence, term)| {
            let mut terms = [&terms[..], &[term]].concat();
            terms.sort_unstable();
            (evidence, terms)
        };
        added.into_iter().map(with).collect()
    }

    /// For each value of the dimension.
    fn tallies(&self, dimension: usize, rows: &[usize]) -> Vec<Tally> {
        let (column, mut tallies) =
            (&self.leaves.columns[dimension], vec![Tally::default(); self.leaves.sizes[dimension]]);
        for &row in rows {
            tallies.get_mut(column[row] as usize).into_iter().for_each(|tally| tally.add(self.weighted[row]));
        }
        tallies
    }

    /// `None` unless the slice does worse than the rest.
    fn fit(&self, inside: Tally, all: Tally) -> Option<f64> {
        let outside = all.less(inside);
        let own = inside.log_likelihood(inside.rate());
        if outside.total < 1e-6 {
            None
        } else if self.has_baseline {
            let is_worse = inside.bad > inside.expected && inside.bad / inside.expected > all.bad / all.expected;
            is_worse.then(|| own - inside.log_likelihood(inside.expected / inside.total))
        } else {
            (inside.rate() > outside.rate())
                .then(|| own + outside.log_likelihood(outside.rate()) - all.log_likelihood(all.rate()))
        }
    }
}
