//! The choice of devices, on hosts that are made up.

use ntest::timeout;

use super::fabric::{Demand, Offer, choose};

const LAPTOP: &str = "shm/shm tcp/lo tcp/eth0 tcp/eth1 tcp/eth2 udp/eth3 udp/lo";
const NODE: &str = "verbs/mlx5_0 verbs/mlx5_1 verbs/mlx5_2 tcp/ib0 tcp/lo shm/shm";

const UNASKED: Demand<'_> = Demand { is_forced: false, provider: "", names: &[], is_confined: false, most: 2 };
const FORCED: Demand<'_> = Demand { is_forced: true, ..UNASKED };

/// Each word of `host` is `provider/device`. The card `nearest` is nearer than the others, which tie.
fn chosen(host: &str, demand: Demand<'_>, nearest: &str) -> String {
    let words: Vec<_> = host.split_whitespace().collect();
    let offers = words.iter().map(|word| word.split_once('/').unwrap());
    let offers = offers.map(|(provider, name)| Offer { provider, name, is_hardware: provider == "verbs" });
    let order = |cards: &[&str]| {
        let mut order: Vec<_> = (0..cards.len()).collect();
        order.sort_by_key(|&index| cards[index] != nearest);
        order
    };
    Vec::from_iter(choose(&Vec::from_iter(offers), demand, order).into_iter().map(|index| words[index])).join(" ")
}

fn list(text: &str) -> Vec<String> {
    text.split(' ').map(Into::into).collect()
}

#[test]
#[timeout(10_000)]
fn unasked_only_hardware_is_used() {
    assert_eq!(chosen(LAPTOP, UNASKED, ""), "");
    assert_eq!(chosen(NODE, UNASKED, ""), "verbs/mlx5_0 verbs/mlx5_1");
    assert_eq!(chosen("tcp/eth0 verbs/mlx5_0", UNASKED, ""), "verbs/mlx5_0");
    assert_eq!(chosen("", FORCED, ""), "");
}

#[test]
#[timeout(10_000)]
fn the_best_provider_gives_its_devices_and_loopback_only_for_want_of_another() {
    assert_eq!(chosen(LAPTOP, Demand { most: 4, ..FORCED }, ""), "tcp/eth0 tcp/eth1 tcp/eth2");
    assert_eq!(chosen("tcp/lo udp/lo", FORCED, ""), "tcp/lo");
}

#[test]
#[timeout(10_000)]
fn the_nearest_devices_are_taken_up_to_the_number_of_rails() {
    assert_eq!(chosen(NODE, UNASKED, "mlx5_2"), "verbs/mlx5_2 verbs/mlx5_0");
    assert_eq!(chosen(NODE, Demand { most: 1, ..UNASKED }, "mlx5_1"), "verbs/mlx5_1");
}

#[test]
#[timeout(10_000)]
fn a_list_counts_if_it_names_a_device_and_its_order_breaks_ties() {
    let with = |host, names, nearest| chosen(host, Demand { names: &list(names), ..FORCED }, nearest);
    assert_eq!(with(NODE, "ib0 mlx5_2 mlx5_1", "mlx5_0"), "verbs/mlx5_2 verbs/mlx5_1");
    assert_eq!(with(NODE, "mlx5_2 mlx5_1", "mlx5_1"), "verbs/mlx5_1 verbs/mlx5_2");
    assert_eq!(with(NODE, "ib0", ""), "verbs/mlx5_0 verbs/mlx5_1");
    assert_eq!(with(LAPTOP, "lo", ""), "tcp/lo");
}

#[test]
#[timeout(10_000)]
fn the_provider_shm_is_used_only_by_name() {
    assert_eq!(chosen("shm/shm", FORCED, ""), "");
    assert_eq!(chosen("shm/shm", Demand { provider: "^tcp", ..FORCED }, ""), "");
    assert_eq!(chosen("shm/shm", Demand { provider: "verbs, SHM", ..FORCED }, ""), "shm/shm");
}

#[test]
#[timeout(10_000)]
fn a_session_on_loopback_keeps_a_software_provider_there() {
    let confined = Demand { is_confined: true, ..FORCED };
    assert_eq!(chosen(LAPTOP, confined, "eth0"), "tcp/lo");
    assert_eq!(chosen("psm3/eth0 tcp/eth0 tcp/lo", confined, ""), "tcp/lo");
    assert_eq!(chosen("shm/shm", Demand { provider: "shm", ..confined }, ""), "shm/shm");
    assert_eq!(chosen(NODE, confined, ""), "verbs/mlx5_0 verbs/mlx5_1");
}
