//! One suite that every policy passes, a user's too, and then what sets each apart.

use ntest::timeout;
use stratos_strategies::{Message, Policy, PolicyId, SMALL_MESSAGE, Strategy, Urgency};

use crate::link::{Flow, Link, with_floor};

const SMALL: u32 = SMALL_MESSAGE as u32;
const LARGE: u32 = SMALL + 1;

struct ShortestFirst;

impl Policy for ShortestFirst {
    fn name(&self) -> &str {
        "shortest"
    }

    fn rank(&self, message: &Message) -> i64 {
        assert!(message.len > 0, "a user's policy may have bugs");
        -(message.len as i64)
    }

    fn urgency(&self, _: &Message) -> Urgency {
        Urgency::Low
    }
}

/// A strategy with no floor, and a plain flow under the policy of this name.
fn setup(name: &str) -> (Strategy, Flow) {
    let mut strategy = with_floor(0.0);
    strategy.add_policy(Box::new(ShortestFirst)).unwrap();
    let flow = Flow::under(strategy.find_policy(name).unwrap());
    (strategy, flow)
}

/// The order in which a policy serves one message of each (priority, length), all queued at the start.
fn order_under(name: &str, messages: &[(i32, u32)]) -> Vec<usize> {
    let (strategy, flow) = setup(name);
    let flows: Vec<_> = messages.iter().map(|&(priority, len)| Flow { priority, len, ..flow }).collect();
    let mut scheduler = Link::new(strategy, &flows).scheduler;
    let serve = || {
        let (flow, job) = scheduler.pick()?;
        scheduler.charge(&job, job.step as usize);
        scheduler.remove(&job);
        Some(flow)
    };
    std::iter::from_fn(serve).collect()
}

macro_rules! suite {
    ($($policy:ident)*) => {$(
        mod $policy {
            use super::*;

            const NAME: &str = stringify!($policy);

            #[test]
            #[timeout(60_000)]
            fn is_found_by_its_name_in_any_case() {
                let (strategy, flow) = setup(&NAME.to_uppercase());
                assert_eq!(strategy.policy_names().nth(flow.policy.index()), Some(NAME));
            }

            #[test]
            #[timeout(60_000)]
            fn serves_like_messages_in_order_of_arrival() {
                for len in [1, SMALL, LARGE] {
                    assert_eq!(order_under(NAME, &[(0, len); 5]), [0, 1, 2, 3, 4]);
                }
            }

            #[test]
            #[timeout(60_000)]
            fn serves_every_message_once_whatever_its_priority_and_length() {
                let mut order = order_under(NAME, &[(i32::MIN, u32::MAX), (i32::MAX, 1), (0, LARGE), (i32::MIN, 1)]);
                order.sort_unstable();
                assert_eq!(order, [0, 1, 2, 3]);
            }

            #[test]
            #[timeout(60_000)]
            fn shares_bytes_between_like_flows_by_weight() {
                let (strategy, flow) = setup(NAME);
                let flows = [1, 2, 5].map(|weight| Flow { weight: Some(weight), ..flow });
                Link::new(strategy, &flows).assert_shares(&[1.0, 2.0, 5.0]);
            }

            #[test]
            #[timeout(60_000)]
            fn neither_starves_another_policy_nor_is_starved_by_it() {
                for other in (0..5).filter_map(PolicyId::new) {
                    let (strategy, flow) = setup(NAME);
                    let bytes = Link::new(strategy, &[flow, Flow::under(other)]).bytes(600);
                    assert!(!bytes.contains(&0.0), "{bytes:?} beside {other:?}");
                }
            }
        }
    )*};
}

suite!(fifo priority latency rate shortest);

#[test]
#[timeout(60_000)]
fn one_workload_has_a_different_order_under_each_policy() {
    let messages = [(0, 2 * LARGE), (-1, SMALL), (5, LARGE), (1, 1)];
    assert_eq!(order_under("fifo", &messages), [0, 1, 2, 3]);
    assert_eq!(order_under("priority", &messages), [2, 3, 0, 1]);
    assert_eq!(order_under("latency", &messages), [1, 3, 0, 2]);
    assert_eq!(order_under("rate", &messages), [0, 2, 1, 3]);
    assert_eq!(order_under("shortest", &messages), [3, 1, 2, 0]);
}

#[test]
#[timeout(60_000)]
fn only_priorities_above_normal_and_small_latency_messages_are_urgent() {
    let urgencies = |name| {
        let (strategy, flow) = setup(name);
        [(-1, SMALL), (0, SMALL), (1, LARGE)]
            .map(|(priority, len)| Flow { priority, len, ..flow }.job(&strategy, 0, 0).class.urgency)
    };
    assert_eq!(urgencies("priority"), [Urgency::Low, Urgency::Normal, Urgency::Urgent]);
    assert_eq!(urgencies("latency"), [Urgency::Urgent, Urgency::Urgent, Urgency::Normal]);
    assert_eq!([urgencies("fifo"), urgencies("rate")], [[Urgency::Normal; 3]; 2]);
}

#[test]
#[timeout(60_000)]
fn a_message_whose_policy_panics_is_of_rank_0_and_normal() {
    let (strategy, flow) = setup("shortest");
    let class = Flow { len: 0, ..flow }.job(&strategy, 0, 0).class;
    assert_eq!((class.policy, class.rank, class.urgency), (flow.policy, 0, Urgency::Normal));
}
