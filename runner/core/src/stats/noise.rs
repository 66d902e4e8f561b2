//! Models of a noisy host, for the simulations.

use fastrand::Rng;

#[derive(Clone, Copy)]
pub struct NoiseModel {
    pub name: &'static str,
    /// Log-normal noise: half of its variance is the boot's, and half each sample's own.
    noise: f64,
    drifts: bool,
    steps: bool,
    outliers: bool,
    slow_boots: bool,
}

const fn plain(name: &'static str, noise: f64) -> NoiseModel {
    NoiseModel { name, noise, drifts: false, steps: false, outliers: false, slow_boots: false }
}

pub const MODELS: [NoiseModel; 8] = [
    plain("Q3", 0.03),
    plain("L8", 0.08),
    plain("L15", 0.15),
    NoiseModel { drifts: true, ..plain("AR", 0.05) },
    NoiseModel { steps: true, ..plain("STEP", 0.05) },
    NoiseModel { outliers: true, ..plain("OUT", 0.05) },
    NoiseModel { slow_boots: true, ..plain("BI", 0.05) },
    NoiseModel { drifts: true, steps: true, outliers: true, ..plain("UGLY", 0.08) },
];

/// The simulated clock, on which only the shaking of each boot is left.
pub const SHAKEN: NoiseModel = plain("shaken", 0.01);

pub struct NoisyHost {
    model: NoiseModel,
    pub dice: Rng,
    drift: f64,
    level: f64,
}

impl NoisyHost {
    pub fn new(model: NoiseModel, seed: u64) -> Self {
        Self { model, dice: Rng::with_seed(seed), drift: 0.0, level: 0.0 }
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.dice.f64()).ln()).sqrt() * (std::f64::consts::TAU * self.dice.f64()).cos()
    }

    /// The log of how fast a new boot is.
    pub fn boot(&mut self) -> f64 {
        const PHI: f64 = 0.95;
        if self.model.drifts {
            self.drift = PHI * self.drift + 0.10 * (1.0 - PHI * PHI).sqrt() * self.normal();
        }
        if self.model.steps && self.dice.u8(..40) == 0 {
            self.level += (0.1 + 0.2 * self.dice.f64()) * if self.dice.bool() { 1.0 } else { -1.0 };
        }
        let slow = if self.model.slow_boots && self.dice.f64() < 0.3 { 0.8f64.ln() } else { 0.0 };
        self.drift + self.level + slow + self.model.noise * std::f64::consts::FRAC_1_SQRT_2 * self.normal()
    }

    pub fn sample(&mut self) -> f64 {
        let outlier = if self.model.outliers && self.dice.u8(..20) == 0 { 0.5f64.ln() } else { 0.0 };
        outlier + self.model.noise * std::f64::consts::FRAC_1_SQRT_2 * self.normal()
    }
}
