//! The strategy that a session's settings and policies make.

use stratos_drivers::Driver;
use stratos_strategies::{Policy, Strategy};

use super::Settings;
use crate::Error;
use crate::protocol::{check_qos, find_policy};

impl Settings {
    /// Makes the strategy. What the session lacks is added to the mistakes, and left out.
    pub(crate) fn make_strategy(&mut self, policies: Vec<Box<dyn Policy>>) -> Strategy {
        let is_baseline = self.strategy.value == crate::Strategy::Aggregate;
        let mut strategy = if is_baseline { Strategy::aggregate() } else { Strategy::stratos() };
        for policy in policies {
            let problem =
                format!("cannot add the policy {:?}: its name is taken, or there are 12 already", policy.name());
            self.mistakes.extend(strategy.add_policy(policy).is_none().then(|| Error::invalid(problem)));
        }
        let mut find = |strategy: &Strategy, name: &str, subject: String| {
            let refuse = |error| self.mistakes.push(Error::invalid(format!("{subject}: {error}")));
            find_policy(strategy, name).map_err(refuse).ok()
        };
        for setting in &self.weights {
            for (name, weight) in &setting.value {
                if let Some(policy) = find(&strategy, name, setting.subject()) {
                    strategy.set_weight(policy, *weight);
                }
            }
        }
        if let Some(names) = &self.strict_order.value {
            let order = names.iter().filter_map(|name| find(&strategy, name, self.strict_order.subject())).collect();
            strategy.set_strict_order(order);
        }
        self.floor.value.into_iter().for_each(|floor| strategy.set_floor(floor));
        strategy
    }

    /// Adds to the mistakes the policies and rails that the file gives to flows, and that the session lacks.
    pub(super) fn check_overrides<'a>(&mut self, strategy: &Strategy, drivers: impl Iterator<Item = &'a dyn Driver>) {
        let rails = Vec::from_iter(drivers.flat_map(Driver::rails));
        self.mistakes.extend(self.overrides.mistakes(|qos| check_qos(qos, strategy, &rails)));
    }
}
