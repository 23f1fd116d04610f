//! What Fargate takes, as far as that is the same in every region.

use crate::Task;

pub(crate) const MAX_SUBNETS: usize = 16;
const MAX_GROUPS: usize = 5;
/// CPU units, each with the least and the most memory in GiB, and the step between.
const SIZES: [(u32, u32, u32, usize); 7] = [
    (256, 1, 2, 1),
    (512, 1, 4, 1),
    (1024, 2, 8, 1),
    (2048, 4, 16, 1),
    (4096, 8, 30, 1),
    (8192, 16, 60, 4),
    (LARGEST, 32, 120, 8),
];
/// Above it, AWS is left to say what it offers.
const LARGEST: u32 = 16384;

/// A number of small units, or of 1024 of them before `large`.
fn units(text: &str, large: &str) -> Option<f64> {
    match text.to_ascii_lowercase().strip_suffix(large) {
        Some(number) => number.trim().parse::<f64>().ok().map(|it| it * 1024.0),
        None => text.parse::<u32>().ok().map(f64::from),
    }
}

fn is(amount: Option<f64>, offered: u32) -> bool {
    amount == Some(offered.into())
}

fn listed(amounts: impl Iterator<Item = u32>) -> String {
    amounts.map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

impl Task {
    /// Each field that Fargate would refuse, and why.
    pub fn faults(&self) -> Vec<(&'static str, String)> {
        let lists = [
            ("subnets", self.subnets.len(), MAX_SUBNETS),
            ("securityGroups", self.security_groups.len(), MAX_GROUPS),
        ];
        let long = lists.into_iter().filter(|(_, count, most)| count > most);
        long.map(|(field, _, most)| (field, format!("can have at most {most} entries")))
            .chain(self.size_fault())
            .collect()
    }

    fn size_fault(&self) -> Option<(&'static str, String)> {
        let (cpu, memory) = (units(&self.cpu, "vcpu"), units(&self.memory, "gb"));
        let Some(&(size, least, most, step)) = SIZES.iter().find(|it| is(cpu, it.0)) else {
            let offered = listed(SIZES.iter().map(|it| it.0));
            let is_larger = cpu > Some(LARGEST.into());
            return (!is_larger).then(|| ("cpu", format!("must be a size that Fargate offers: {offered}")));
        };
        let offered = || {
            (size == 256).then_some(512).into_iter().chain((least..=most).step_by(step).map(|it| it << 10))
        };
        let message =
            || format!("is {}, and with `cpu` at {size} Fargate offers {}", self.memory, listed(offered()));
        (!offered().any(|it| is(memory, it))).then(|| ("memory", message()))
    }
}
