//! An amount of GPUs, by every measure that a quota can limit.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, SubAssign};
use std::sync::Arc;

pub const GIB: u64 = 1 << 30;

/// Kubernetes' integers are signed, so arithmetic saturates here.
pub const MAX: u64 = i64::MAX.unsigned_abs();

pub fn capped(number: impl TryInto<u64>) -> u64 {
    number.try_into().unwrap_or(MAX).min(MAX)
}

/// A count from a manifest. A negative one is 0.
pub fn count(number: i64) -> u64 {
    number.max(0).unsigned_abs()
}

/// Something that a quota can limit. It displays as its field in an amount.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Measure {
    Gpus,
    /// GPU memory, in bytes.
    Memory,
    Model(Arc<str>),
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpus => f.write_str("gpus"),
            Self::Memory => f.write_str("memory"),
            Self::Model(name) => write!(f, "models.{name}"),
        }
    }
}

/// A slice counts toward its card's model by its part of the card, so models are counted in millionths of a GPU.
pub const WHOLE_GPU: u128 = 1_000_000;

impl Measure {
    /// `number` in the unit of [`Amount::exactly`].
    pub fn exactly(&self, number: u64) -> u128 {
        u128::from(number) * self.unit()
    }

    /// A number from [`Amount::exactly`] in whole GPUs or bytes, rounded up.
    pub fn rounded(&self, exact: u128) -> u64 {
        capped(exact.div_ceil(self.unit()))
    }

    /// `4`, or `80 GiB`.
    pub fn figure(&self, number: u64) -> String {
        match self {
            Self::Memory => format!("{} GiB", in_gib(number)),
            _ => number.to_string(),
        }
    }

    fn unit(&self) -> u128 {
        if matches!(self, Self::Model(_)) { WHOLE_GPU } else { 1 }
    }
}

/// A number for some measures, such as those that a quota limits.
pub type ByMeasure = BTreeMap<Measure, u64>;

/// The GPUs of a workload, or of several together. Sums are exact, since a saturated one would be wrong after the first
/// subtraction; only the numbers that are read from them saturate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    gpus: u128,
    bytes: u128,
    /// The number of GPUs whose size is unknown, and which add no bytes.
    unsized_gpus: u128,
    /// The millionths of GPUs of each model, sorted by name, and never 0. A GPU counts toward each model that it may be.
    models: Vec<(Arc<str>, u128)>,
}

impl Amount {
    pub const NONE: &Self = &Self {
        gpus: 0,
        bytes: 0,
        unsized_gpus: 0,
        models: Vec::new(),
    };

    /// `count` GPUs of `bytes` each; 0 bytes is an unknown size.
    pub fn sized(count: u64, bytes: u64) -> Self {
        let one = Self {
            gpus: 1,
            bytes: bytes.min(MAX).into(),
            unsized_gpus: u128::from(bytes == 0),
            models: Vec::new(),
        };
        one.times(count)
    }

    /// `number` of one measure, and nothing of the others.
    pub fn of(measure: &Measure, number: u64) -> Self {
        Self::of_exactly(measure, measure.exactly(number))
    }

    /// Like [`Self::of`], in the unit of [`Self::exactly`].
    pub fn of_exactly(measure: &Measure, number: u128) -> Self {
        let mut amount = Self::default();
        match measure {
            Measure::Gpus => amount.gpus = number,
            Measure::Memory => amount.bytes = number,
            Measure::Model(_) if number == 0 => {}
            Measure::Model(name) => amount.models.push((name.clone(), number)),
        }
        amount
    }

    /// The part of one GPU of `model` that a slice of `bytes` is, if the card has `card_bytes`.
    pub fn part_of(model: &Arc<str>, bytes: u64, card_bytes: u64) -> Self {
        let part = (WHOLE_GPU * u128::from(bytes))
            .checked_div(card_bytes.into())
            .filter(|part| *part > 0);
        Self::of_exactly(&Measure::Model(model.clone()), part.unwrap_or(WHOLE_GPU).min(WHOLE_GPU))
    }

    /// One measure, rounded up to whole GPUs.
    pub fn get(&self, measure: &Measure) -> u64 {
        measure.rounded(self.exactly(measure))
    }

    /// One measure without rounding: GPUs, bytes, or millionths of a model's GPUs.
    pub fn exactly(&self, measure: &Measure) -> u128 {
        match measure {
            Measure::Gpus => self.gpus,
            Measure::Memory => self.bytes,
            Measure::Model(name) => self.of_model(name),
        }
    }

    pub fn gpus(&self) -> u64 {
        capped(self.gpus)
    }

    pub fn bytes(&self) -> u64 {
        capped(self.bytes)
    }

    pub fn unsized_gpus(&self) -> u64 {
        capped(self.unsized_gpus)
    }

    /// The GPUs of each model, rounded up.
    pub fn models(&self) -> impl Iterator<Item = (&Arc<str>, u64)> {
        self.models
            .iter()
            .map(|(name, count)| (name, capped(count.div_ceil(WHOLE_GPU))))
    }

    /// The millionths of GPUs of each model.
    pub fn exact_models(&self) -> impl Iterator<Item = (&Arc<str>, u64)> {
        self.models.iter().map(|(name, count)| (name, capped(*count)))
    }

    /// The measures that are above 0.
    pub fn by_measure(&self) -> ByMeasure {
        let models = self.models().map(|(name, count)| (Measure::Model(name.clone()), count));
        let all = [(Measure::Gpus, self.gpus()), (Measure::Memory, self.bytes())];
        all.into_iter()
            .chain(models)
            .filter(|(_, number)| *number > 0)
            .collect()
    }

    pub fn is_zero(&self) -> bool {
        !self.exceeds(Self::NONE)
    }

    /// This amount, as if every GPU had a known size.
    pub fn without_unsized(self) -> Self {
        Self {
            unsized_gpus: 0,
            ..self
        }
    }

    pub fn times(&self, count: u64) -> Self {
        self.combine(self, |own, _| own.saturating_mul(count.into()).min(MAX.into()))
    }

    /// This amount divided into `count` equal parts, rounded up.
    pub fn divided_by(&self, count: u64) -> Self {
        self.combine(self, |own, _| own.div_ceil(count.max(1).into()))
    }

    /// The larger by each measure.
    pub fn at_least(&self, other: impl Borrow<Self>) -> Self {
        self.combine(other.borrow(), u128::max)
    }

    /// This amount, cut down to `limits`. A limit on GPUs is also one on each model.
    pub fn at_most(&self, limits: &ByMeasure) -> Self {
        let limit = |measure: &Measure| limits.get(measure).map_or(u128::MAX, |limit| measure.exactly(*limit));
        let gpus = limit(&Measure::Gpus);
        let mut cut = Self {
            gpus: self.gpus.min(gpus),
            bytes: self.bytes.min(limit(&Measure::Memory)),
            ..self.clone()
        };
        for (name, count) in &mut cut.models {
            *count = limit(&Measure::Model(name.clone()))
                .min(gpus.saturating_mul(WHOLE_GPU))
                .min(*count);
        }
        cut.models.retain(|(_, count)| *count > 0);
        cut
    }

    /// Whether `other` has some of every model that this amount has.
    pub fn has_only_models_of(&self, other: &Self) -> bool {
        self.models.iter().all(|(name, _)| other.of_model(name) > 0)
    }

    /// The part of this amount that `other` does not cover: 5 GPUs beyond 3 are 2, and 3 beyond 5 are 0.
    pub fn beyond(&self, other: impl Borrow<Self>) -> Self {
        self.combine(other.borrow(), u128::saturating_sub)
    }

    /// Whether this amount is larger than `other` by any measure.
    pub fn exceeds(&self, other: impl Borrow<Self>) -> bool {
        let other = other.borrow();
        let has_more = |(name, count): &(Arc<str>, u128)| *count > other.of_model(name);
        self.gpus > other.gpus || self.bytes > other.bytes || self.models.iter().any(has_more)
    }

    fn of_model(&self, name: &str) -> u128 {
        let found = self.models.binary_search_by(|(own, _)| (**own).cmp(name));
        found.map_or(0, |index| self.models[index].1)
    }

    fn combine(&self, other: &Self, with: impl Fn(u128, u128) -> u128) -> Self {
        let only_others = other.models.iter().filter(|(name, _)| self.of_model(name) == 0);
        let mut models = Vec::new();
        for (name, _) in self.models.iter().chain(only_others) {
            let count = with(self.of_model(name), other.of_model(name));
            if count > 0 {
                models.push((name.clone(), count));
            }
        }
        models.sort_unstable();
        Self {
            gpus: with(self.gpus, other.gpus),
            bytes: with(self.bytes, other.bytes),
            unsized_gpus: with(self.unsized_gpus, other.unsized_gpus),
            models,
        }
    }
}

impl<T: Borrow<Amount>> Add<T> for Amount {
    type Output = Self;

    fn add(self, other: T) -> Self {
        &self + other
    }
}

impl<T: Borrow<Amount>> Add<T> for &Amount {
    type Output = Amount;

    fn add(self, other: T) -> Amount {
        self.combine(other.borrow(), u128::saturating_add)
    }
}

impl<T: Borrow<Amount>> AddAssign<T> for Amount {
    fn add_assign(&mut self, other: T) {
        *self = &*self + other;
    }
}

impl<T: Borrow<Amount>> SubAssign<T> for Amount {
    fn sub_assign(&mut self, other: T) {
        *self = self.beyond(other);
    }
}

impl<T: Borrow<Amount>> Sum<T> for Amount {
    fn sum<I: Iterator<Item = T>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// `80` or `22.5`.
pub fn in_gib(bytes: u64) -> String {
    let text = format!("{:.1}", bytes as f64 / GIB as f64);
    text.trim_end_matches(".0").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_recovers_from_a_saturating_amount() {
        let huge = Amount::sized(u64::MAX, 80 * GIB) + Amount::of(&Measure::Model("h100".into()), 3);
        let small = Amount::sized(2, 80 * GIB) + Amount::of(&Measure::Model("l4".into()), 2);
        let mut sum = &small + &huge;
        assert_eq!((sum.gpus(), sum.bytes()), (MAX, MAX));
        sum -= huge;
        assert_eq!(sum, small);
    }
}
