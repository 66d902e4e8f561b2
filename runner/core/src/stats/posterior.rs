//! What a bisection believes: a joint posterior over the culprit, the size of its effect, and the noise.
//! `docs/method.md` has the method.

const EFFECTS: usize = 24;
const NOISES: usize = 7;
const POINTS: usize = EFFECTS * NOISES;
/// Two builds of nearly the same source may differ for good, by how their code is laid out. This is the
/// standard deviation allowed for that, as a share of the floor. It keeps one build from being trusted without limit.
pub const BUILD_BIAS: f64 = 0.5;
/// Three points and their weights, which stand for a standard normal.
const NORMAL: [(f64, f64); 3] = [(-1.732, 1.0 / 6.0), (0.0, 2.0 / 3.0), (1.732, 1.0 / 6.0)];

/// The log of a share that changes no sum.
const NEGLIGIBLE: f64 = -25.0;

/// A log-likelihood for each effect and noise.
type Grid = [f64; POINTS];

#[derive(Debug, Clone)]
pub struct EffectModel {
    effects: [f64; EFFECTS],
    noises: [f64; NOISES],
    kind: Kind,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    /// An observation is a `d`: Student's t with 4 degrees, around the effect or around zero.
    Shift { bias: f64 },
    /// An observation is 1 for a boot that failed. The effect is the rate of that, and the noise the rate without the cause.
    Failure { culprit_cures: bool },
}

fn log_spaced<const N: usize>(low: f64, high: f64) -> [f64; N] {
    std::array::from_fn(|index| low * (high / low).powf(index as f64 / (N - 1) as f64))
}

fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let most = logs.clone().fold(f64::NEG_INFINITY, f64::max);
    most + logs.map(|log| log - most).filter(|log| *log > NEGLIGIBLE).map(f64::exp).sum::<f64>().ln()
}

fn add_to(sum: &mut Grid, more: &Grid) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

impl EffectModel {
    /// `drop` is that between the endpoints. A count can change a hundredfold, so the grids stretch to hold it.
    pub fn shift(floor: f64, drop: f64) -> Self {
        Self {
            effects: log_spaced(floor, (60.0 * floor).max(2.0 * drop)),
            noises: log_spaced(0.4 * floor, (6.4 * floor).max(drop / 4.0)),
            kind: Kind::Shift { bias: BUILD_BIAS * floor },
        }
    }

    /// For where each answer must stand by itself. An effect far below the drop could not be told from a
    /// build's bias, and the least belief in one would keep every good commit in doubt.
    pub fn about(self, drop: f64) -> Self {
        match self.kind {
            Kind::Shift { .. } => Self {
                effects: log_spaced(self.effects[0].max(drop / 2.0), self.effects[EFFECTS - 1]),
                ..self
            },
            Kind::Failure { .. } => self,
        }
    }

    pub fn failure(culprit_cures: bool) -> Self {
        Self {
            effects: log_spaced(0.03, 0.995),
            noises: log_spaced(0.0002, 0.02),
            kind: Kind::Failure { culprit_cures },
        }
    }

    fn log_density(&self, seen: f64, point: usize, has_culprit: bool, offset: f64) -> f64 {
        let (effect, noise) = (self.effects[point / NOISES], self.noises[point % NOISES]);
        match self.kind {
            Kind::Shift { bias } => {
                let distance = (seen - offset * bias - if has_culprit { effect } else { 0.0 }) / noise;
                let spread = 1.0 + distance * distance / 4.0;
                -(noise * spread * spread * spread.sqrt()).ln()
            }
            Kind::Failure { culprit_cures } => {
                let rate = if has_culprit == culprit_cures { noise } else { effect };
                if seen > 0.0 { rate } else { 1.0 - rate }.ln()
            }
        }
    }
}

/// All the observations of one kernel against one baseline. Each array is without the culprit, and then with it.
#[derive(Debug, Clone)]
pub struct Observations {
    by_bias: Box<[[Grid; NORMAL.len()]; 2]>,
    likelihood: Box<[Grid; 2]>,
}

impl Default for Observations {
    fn default() -> Self {
        Self {
            by_bias: Box::new([NORMAL.map(|(_, weight)| [weight.ln(); POINTS]); 2]),
            likelihood: Box::new([[0.0; POINTS]; 2]),
        }
    }
}

impl Observations {
    pub fn add(&mut self, model: &EffectModel, seen: f64) {
        for (has_culprit, grids) in self.by_bias.iter_mut().enumerate() {
            for point in 0..POINTS {
                for (grid, (offset, _)) in grids.iter_mut().zip(NORMAL) {
                    grid[point] += model.log_density(seen, point, has_culprit == 1, offset);
                }
                self.likelihood[has_culprit][point] = log_sum(grids.iter().map(|grid| grid[point]));
            }
        }
    }
}

/// A belief about the effect and the noise alone, for where the graph is git's business.
#[derive(Debug, Clone)]
pub struct EffectBelief(Grid);

impl Default for EffectBelief {
    fn default() -> Self {
        Self([0.0; POINTS])
    }
}

impl EffectBelief {
    /// `has_culprit` is `None` where that is not known.
    pub fn learn(&mut self, evidence: &Observations, has_culprit: Option<bool>) {
        let [without, with] = &*evidence.likelihood;
        match has_culprit {
            Some(has) => add_to(&mut self.0, if has { with } else { without }),
            None => {
                add_to(&mut self.0, &std::array::from_fn(|at| log_sum([without[at], with[at]].into_iter())))
            }
        }
    }

    /// The odds that a further kernel has the culprit, from even ones.
    pub fn odds(&self, evidence: &Observations) -> f64 {
        let [without, with] =
            evidence.likelihood.each_ref().map(|grid| log_sum(grid.iter().zip(&self.0).map(|(a, b)| a + b)));
        (with - without).exp()
    }
}

/// Candidates that no measurement has told apart.
#[derive(Debug, Clone, Default)]
struct Class {
    candidates: usize,
    /// For each contrast, whether it would show a culprit in this class.
    shown_by: Vec<bool>,
}

/// The work grows with the number of kernels measured, and hardly with the size of the graph.
pub struct Posterior {
    model: EffectModel,
    is_candidate: Vec<bool>,
    class_of: Vec<usize>,
    classes: Vec<Class>,
    contrasts: Vec<Observations>,
}

impl Posterior {
    pub fn new(model: EffectModel, is_candidate: Vec<bool>) -> Self {
        let all = Class { candidates: is_candidate.iter().filter(|is| **is).count(), ..Class::default() };
        Self {
            model,
            class_of: vec![0; is_candidate.len()],
            is_candidate,
            classes: vec![all],
            contrasts: Vec::new(),
        }
    }

    /// Opens a comparison that shows a culprit among the nodes for which `shows` holds, and returns its number.
    pub fn contrast(&mut self, shows: impl Fn(usize) -> bool) -> usize {
        let before = std::mem::take(&mut self.classes);
        let mut parts: Vec<[Option<usize>; 2]> = vec![[None; 2]; before.len()];
        for (node, class) in self.class_of.iter_mut().enumerate() {
            let is_shown = shows(node);
            *class = *parts[*class][usize::from(is_shown)].get_or_insert_with(|| {
                let shown_by = [&before[*class].shown_by[..], &[is_shown]].concat();
                self.classes.push(Class { candidates: 0, shown_by });
                self.classes.len() - 1
            });
            self.classes[*class].candidates += usize::from(self.is_candidate[node]);
        }
        self.contrasts.push(Observations::default());
        self.contrasts.len() - 1
    }

    pub fn observe(&mut self, contrast: usize, seen: f64) {
        self.contrasts[contrast].add(&self.model, seen);
    }

    fn masses(&self) -> Vec<f64> {
        let log_mass = |class: &Class| {
            let mut sum = [(class.candidates as f64).ln(); POINTS];
            for (evidence, is_shown) in self.contrasts.iter().zip(&class.shown_by) {
                add_to(&mut sum, &evidence.likelihood[usize::from(*is_shown)]);
            }
            log_sum(sum.iter().copied())
        };
        let logs: Vec<f64> = (self.classes.iter())
            .map(|class| if class.candidates == 0 { f64::NEG_INFINITY } else { log_mass(class) })
            .collect();
        let total = log_sum(logs.iter().copied());
        logs.iter().map(|log| (log - total).exp()).collect()
    }

    pub fn belief(&self) -> Belief {
        let masses = self.masses();
        let mut order: Vec<usize> = (0..masses.len()).collect();
        order.sort_by(|a, b| masses[*b].total_cmp(&masses[*a]));
        let (mut covered, mut left) = (0.0, 0);
        for class in &order {
            left += if covered < 0.95 { self.classes[*class].candidates } else { 0 };
            covered += masses[*class];
        }
        let chance = |(class, is_candidate): (&usize, &bool)| {
            if *is_candidate { masses[*class] / self.classes[*class].candidates as f64 } else { 0.0 }
        };
        Belief {
            chances: self.class_of.iter().zip(&self.is_candidate).map(chance).collect(),
            leaders: (0..self.class_of.len()).filter(|node| self.class_of[*node] == order[0]).collect(),
            confidence: masses[order[0]],
            left,
        }
    }
}

pub struct Belief {
    /// For each node, that it is the culprit.
    pub chances: Vec<f64>,
    /// The likeliest group of nodes that no measurement has told apart, candidates or not.
    pub leaders: Vec<usize>,
    /// That the culprit is one of them.
    pub confidence: f64,
    /// How many candidates it takes to hold 95 % of the belief.
    pub left: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(model: EffectModel, seen: &[(usize, f64, usize)]) -> Belief {
        let mut posterior = Posterior::new(model, vec![true; 8]);
        for &(probe, value, times) in seen {
            let contrast = posterior.contrast(|node| node <= probe);
            (0..times).for_each(|_| posterior.observe(contrast, value));
        }
        posterior.belief()
    }

    #[test]
    fn belief_gathers_between_the_last_fast_probe_and_the_first_slow_one() {
        let belief = after(EffectModel::shift(0.05, 0.2), &[(7, 0.2, 5), (3, 0.0, 3), (5, 0.2, 3)]);
        assert_eq!((belief.leaders, belief.left), (vec![4, 5], 2));
        assert!(belief.confidence > 0.99 && (belief.chances.iter().sum::<f64>() - 1.0).abs() < 1e-9);
    }

    #[test]
    fn one_clean_boot_says_little_of_a_rare_failure_and_one_failed_boot_says_much() {
        let rare = [(7, 1.0, 5), (7, 0.0, 20)];
        let [clean, failed] =
            [0.0, 1.0].map(|seen| after(EffectModel::failure(false), &[&rare[..], &[(3, seen, 1)]].concat()));
        assert!(clean.confidence < 0.6 && failed.confidence > 0.95 && failed.leaders == [0, 1, 2, 3]);
    }
}
