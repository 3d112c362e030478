//! Leaders and followers, with no background thread.

use std::time::Duration;

use ntest::timeout;

use super::kernel::{self, explore};
use super::mailbox::{Kind, Rig, poll, wait_for};
use crate::sync::Instant;
use crate::{Grade, Look, Waiter};

/// One thread waits for letter 1, at each grade, while another runs `cause`.
fn against_a_leader(cause: fn(&Rig)) {
    for grade in [Grade::Low, Grade::Normal, Grade::High] {
        explore(4, move || {
            // Short enough that a normal wait yields before it sleeps.
            kernel::with(|kernel| kernel.stride = Duration::from_micros(150));
            let rig = Rig::new();
            let leader = rig.waiter(1, grade);
            cause(&rig);
            leader.join().unwrap();
            rig.assert_at_rest();
        });
    }
}

#[test]
#[timeout(300_000)]
fn an_event_reaches_a_leader_at_any_point_on_its_way_to_sleep() {
    against_a_leader(|rig| rig.send(1, Kind::Plain));
}

#[test]
#[timeout(300_000)]
fn news_made_under_the_lock_reaches_a_leader() {
    against_a_leader(|rig| rig.server.lock().read.push(1));
    against_a_leader(|rig| {
        let mut mailbox = rig.server.lock();
        mailbox.read.push(1);
        mailbox.release_to_background();
    });
}

#[test]
#[timeout(300_000)]
fn a_leader_hears_of_an_event_that_another_caller_takes() {
    against_a_leader(|rig| {
        rig.send(1, Kind::Hidden);
        poll(&mut rig.server.lock(), Look::Thorough);
    });
}

#[test]
#[timeout(300_000)]
fn a_leader_is_woken_before_a_caller_works_without_the_lock() {
    for away in [false, true] {
        explore(4, move || {
            let rig = Rig::new();
            let leader = rig.waiter(1, Grade::Low);
            let mut mailbox = rig.server.lock();
            mailbox.read.push(1);
            let work = || leader.join().unwrap();
            if away { mailbox.away(work) } else { mailbox.unlocked(work) }
        });
    }
}

/// Two threads wait, and the second letter is sent only once the first one's waiter has left.
fn one_after_the_other(grades: [Grade; 2], kind: Kind) {
    explore(3, move || {
        let rig = Rig::new();
        for (key, waiter) in [1, 2].map(|key| (key, rig.waiter(key, grades[key as usize - 1]))) {
            rig.send(key, kind);
            waiter.join().unwrap();
        }
        rig.assert_at_rest();
    });
}

#[test]
#[timeout(300_000)]
fn a_leader_wakes_the_follower_whose_key_is_over_or_leaves_it_the_lead() {
    one_after_the_other([Grade::Low; 2], Kind::Plain);
    one_after_the_other([Grade::Normal; 2], Kind::Plain);
}

#[test]
#[timeout(300_000)]
fn no_wake_up_is_lost_when_a_poll_releases_the_lock() {
    for grades in [[Grade::Low; 2], [Grade::Low, Grade::High], [Grade::High, Grade::Low]] {
        one_after_the_other(grades, Kind::Bulky);
    }
    one_after_the_other([Grade::Low, Grade::High], Kind::Hidden);
}

#[test]
#[timeout(300_000)]
fn a_thread_that_makes_news_and_then_follows_wakes_the_leader_first() {
    explore(4, || {
        let rig = Rig::new();
        let other = rig.spawn(|rig| {
            rig.wait_for(1, Grade::Low);
            rig.send(2, Kind::Plain);
        });
        let mut mailbox = rig.server.lock();
        mailbox.read.push(1);
        wait_for(&mut mailbox, 2, Grade::Low);
        drop(mailbox);
        other.join().unwrap();
        rig.assert_at_rest();
    });
}

#[test]
#[timeout(300_000)]
fn a_follower_leads_if_the_leader_leaves_during_its_poll() {
    explore(3, || {
        let rig = Rig::new();
        let leader = rig.waiter(1, Grade::Low);
        rig.until_armed();
        let follower = rig.waiter(2, Grade::Low);
        rig.send(3, Kind::Hidden);
        rig.send(1, Kind::Plain);
        leader.join().unwrap();
        rig.send(2, Kind::Plain);
        follower.join().unwrap();
        rig.assert_at_rest();
    });
}

#[test]
#[timeout(300_000)]
fn the_lead_passes_down_a_line_of_followers() {
    explore(3, || {
        let rig = Rig::new();
        let [heir, last] = [2, 3].map(|key| rig.waiter(key, Grade::Low));
        rig.send(1, Kind::Plain);
        rig.wait_for(1, Grade::Low);
        rig.server.lock().read.push(2);
        heir.join().unwrap();
        rig.send(3, Kind::Plain);
        last.join().unwrap();
        rig.assert_at_rest();
    });
}

#[test]
#[timeout(300_000)]
fn a_wait_that_runs_out_of_time_strands_no_other() {
    for grade in [Grade::Low, Grade::High] {
        explore(3, move || {
            let rig = Rig::new();
            let patient = rig.waiter(1, Grade::Low);
            let deadline = Some(Instant::now() + Duration::from_millis(7));
            assert!(!rig.server.lock().wait(Waiter { grade, deadline, key: None }, poll));
            rig.send(1, Kind::Plain);
            patient.join().unwrap();
            rig.assert_at_rest();
        });
    }
}

#[test]
#[timeout(300_000)]
fn a_higher_grade_takes_the_lead_from_a_sleeper_whichever_ends_first() {
    for keys in [[1, 2], [2, 1]] {
        explore(3, move || {
            let rig = Rig::new();
            let low = rig.waiter(keys[0], Grade::Low);
            rig.until_armed();
            let mut waiters = [(keys[0], low), (keys[1], rig.waiter(keys[1], Grade::High))];
            waiters.sort_by_key(|(key, _)| *key);
            for (key, waiter) in waiters {
                rig.send(key, Kind::Plain);
                waiter.join().unwrap();
            }
            rig.assert_at_rest();
        });
    }
}

#[test]
#[timeout(300_000)]
fn a_deposed_sleeper_and_a_later_leader_of_its_grade_can_share_an_alarm() {
    explore(3, || {
        let rig = Rig::new();
        let deposed = rig.waiter(1, Grade::Low);
        rig.until_armed();
        rig.send(2, Kind::Plain);
        let caller = rig.spawn(|rig| rig.server.lock().read.extend([1, 3]));
        rig.wait_for(2, Grade::High);
        rig.wait_for(3, Grade::Low);
        [deposed, caller].into_iter().for_each(|thread| thread.join().unwrap());
        rig.assert_at_rest();
    });
}
