//! Settings, QoS, addresses and keys: what is accepted, and what an error says of the rest.

use std::fmt::Debug;
use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::Duration;

use ntest::timeout;
use stratos::policy::{Message, Policy};
use stratos::sim::{Cluster, Model};
use stratos::{Address, Any, Builder, Error, Key, Priority, Qos, Result, Session, Strategy, Strided};

struct Named(String);

impl Policy for Named {
    fn name(&self) -> &str {
        &self.0
    }

    fn rank(&self, _: &Message) -> i64 {
        0
    }
}

fn builder() -> Builder {
    Session::builder().drivers("shm,tcp").listen((Ipv4Addr::LOCALHOST, 0).into())
}

#[track_caller]
fn assert_invalid<T: Debug>(result: Result<T>, words: &[&str]) {
    let Err(Error::Invalid { message: text, .. }) = &result else { panic!("not refused as invalid: {result:?}") };
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");
}

#[track_caller]
fn assert_carries_a_message(session: &Session, qos: Qos) {
    let (flow, me) = (session.flow(u32::MAX, qos).unwrap(), session.peer(0).unwrap());
    flow.send(me, u64::MAX, "word").unwrap();
    assert_eq!(flow.recv_vec::<u8>(me, u64::MAX).unwrap().1, b"word");
}

#[test]
#[timeout(60_000)]
fn a_list_of_drivers_ignores_spaces_case_order_and_repeats() {
    let lists = [("shm", "shm"), (" TCP\n", "tcp"), ("tcp, Shm,", "shm tcp"), ("tcp,tcp", "tcp"), ("", "shm tcp")];
    for (list, expected) in lists {
        let address = builder().drivers(list).build().unwrap().address().to_string();
        let started: Vec<_> = address.split('/').skip(1).map(|part| part.split(':').next().unwrap()).collect();
        assert_eq!(started.join(" "), expected, "for {list:?}");
    }
}

#[test]
#[timeout(60_000)]
fn an_unknown_driver_is_an_error_that_lists_the_known_ones() {
    assert_invalid(builder().drivers("shm,udp").build(), &["\"udp\"", "shm, ofi, tcp"]);
    assert_invalid(builder().drivers("shm tcp").build(), &["\"shm tcp\"", "shm, ofi, tcp"]);
}

/// No other test here asks for `ofi`, or for a survey.
#[test]
#[timeout(60_000)]
fn a_session_that_does_not_use_libfabric_does_not_load_it() {
    let _sessions = ["", "shm,tcp"].map(|list| builder().drivers(list).build().unwrap());
    assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("libfabric.so"));
}

#[test]
#[timeout(60_000)]
fn there_are_1_to_4_rails() {
    for count in [1, 4] {
        assert_carries_a_message(&builder().max_rails(count).build().unwrap(), Qos::fifo());
    }
    for count in [0, 5, usize::MAX] {
        let words = ["rails", &count.to_string(), "1 to 4"];
        assert_invalid(builder().max_rails(count).build(), &words);
        assert_invalid(Cluster::with_settings(1, Model::default(), |_| builder().max_rails(count)).map(drop), &words);
    }
}

#[test]
#[timeout(60_000)]
fn a_port_that_is_taken_is_an_error_that_names_it() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let taken = listener.local_addr().unwrap();
    let error = builder().listen(taken).build().unwrap_err();
    assert!(matches!(&error, Error::System { message: text, .. } if text.contains(&taken.to_string())), "{error}");
}

#[test]
#[timeout(60_000)]
fn the_floor_is_from_0_to_a_half() {
    for floor in [0.0, 0.5] {
        assert_carries_a_message(&builder().floor(floor).build().unwrap(), Qos::priority(1));
    }
    for floor in [-0.01, 0.51, f64::INFINITY, f64::NAN] {
        assert_invalid(builder().floor(floor).build(), &["floor", &floor.to_string(), "0 to 0.5"]);
    }
}

#[test]
#[timeout(60_000)]
fn a_policy_weight_is_within_its_range() {
    for weight in [1.0 / 65536.0, 65536.0] {
        assert_carries_a_message(&builder().policy_weight("rate", weight).build().unwrap(), Qos::rate());
    }
    for weight in [0.0, -1.0, 65537.0, f64::INFINITY, f64::NAN] {
        assert_invalid(builder().policy_weight("rate", weight).build(), &["\"rate\"", &weight.to_string(), "65536"]);
    }
}

#[test]
#[timeout(60_000)]
fn an_unknown_policy_is_an_error_that_lists_the_known_ones() {
    let with_own = || builder().policy(Named("own".into()));
    let words = ["\"fast\"", "fifo, priority, latency, rate, own"];
    assert_invalid(with_own().policy_weight("fast", 2.0).build(), &words);
    assert_invalid(with_own().strict_order(["rate", "fast"]).build(), &words);
    assert_invalid(with_own().build().unwrap().flow(0, Qos::policy("fast")), &words);
}

#[test]
#[timeout(60_000)]
fn settings_may_name_a_policy_in_any_case_and_before_it_is_added() {
    let settings = builder().policy_weight("OWN", 2.0).strict_order(["Own", "FIFO"]).policy(Named("own".into()));
    assert_carries_a_message(&settings.build().unwrap(), Qos::policy("oWn"));
}

#[test]
#[timeout(60_000)]
fn a_policy_cannot_take_the_name_of_another() {
    assert_invalid(builder().policy(Named("FIFO".into())).build(), &["\"FIFO\"", "taken"]);
    assert_invalid(builder().policy(Named("own".into())).policy(Named("own".into())).build(), &["\"own\"", "taken"]);
}

#[test]
#[timeout(60_000)]
fn twelve_policies_can_be_added_and_no_more() {
    let with = |count| (1..=count).map(|number| Named(format!("own{number}"))).fold(builder(), Builder::policy).build();
    assert_carries_a_message(&with(12).unwrap(), Qos::policy("own12"));
    assert_invalid(with(13), &["\"own13\"", "12"]);
}

#[test]
#[timeout(60_000)]
fn the_least_and_the_greatest_limits_work() {
    for (limit, time) in [(0, Duration::from_secs(30)), (usize::MAX, Duration::MAX)] {
        let session = builder().unexpected_limit(limit).envelope_limit(limit).close_timeout(time).build().unwrap();
        assert_carries_a_message(&session, Qos::fifo());
        assert_eq!(session.close(), Ok(()));
    }
}

#[test]
#[timeout(60_000)]
fn the_extremes_of_a_qos_work() {
    let session = builder().build().unwrap();
    assert_carries_a_message(&session, Qos::priority(i32::MAX).with_weight(u16::MAX).with_rate_cap(u64::MAX));
    assert_carries_a_message(&session, Qos::priority(i32::MIN).with_weight(1).with_rate_cap(1));
}

#[test]
#[timeout(60_000)]
fn both_strategies_refuse_a_wrong_qos() {
    for strategy in [Strategy::Stratos, Strategy::Aggregate] {
        let session = builder().strategy(strategy).build().unwrap();
        let open = session.flow(1, Qos::priority(Priority::HIGH)).unwrap();
        let zero_weight = (Qos::fifo().with_weight(0), "weight");
        for (qos, word) in [zero_weight, (Qos::rate().with_rate_cap(0), "rate cap"), (Qos::policy(""), "policy")] {
            assert_invalid(session.flow(0, qos.clone()), &[word]);
            assert_invalid(open.set_qos(qos), &[word]);
        }
    }
}

#[test]
#[timeout(60_000)]
fn a_qos_that_is_refused_leaves_the_old_one_in_force() {
    let cluster = Cluster::new(2, Model::default()).unwrap();
    let (sender, receiver) = (cluster.session(0), cluster.session(1));
    let capped = sender.flow(0, Qos::fifo().with_rate_cap(1_000_000)).unwrap();
    assert!(capped.set_qos(Qos::fifo().with_weight(0)).is_err());
    assert!(sender.flow(0, Qos::policy("fast")).is_err());

    capped.isend(sender.peer(1).unwrap(), 0, vec![0_u8; 1_000_000]).unwrap();
    receiver.flow(0, Qos::fifo()).unwrap().recv_vec::<u8>(Any, 0).unwrap();
    assert!(cluster.now() > Duration::from_millis(900), "the cap was lost: {:?}", cluster.now());
}

#[test]
#[timeout(60_000)]
fn a_rank_outside_the_job_and_a_peer_of_another_session_are_errors() {
    let (session, other) = (builder().build().unwrap(), builder().build().unwrap());
    assert_eq!((session.rank(), session.size()), (0, 1));
    assert_invalid(session.peer(1), &["rank 1", "job of 1"]);

    let (flow, stranger) = (session.flow(0, Qos::fifo()).unwrap(), other.peer(0).unwrap());
    assert_invalid(flow.send(stranger, 0, "word"), &["another session"]);
    assert_invalid(flow.try_probe(stranger, 0), &["another session"]);
}

#[test]
#[timeout(60_000)]
fn strides_stay_inside_their_buffer_and_do_not_overlap() {
    let blocks = |first, block, stride, count| Ok(Strided::blocks(&[0_u32; 12], first, block, stride, count)?);
    assert!(blocks(2, 2, 4, 3).is_ok());
    assert_invalid(blocks(3, 2, 4, 3), &["13", "12"]);
    assert_invalid(blocks(0, 3, 2, 2), &["overlap"]);
    assert_invalid(blocks(usize::MAX, usize::MAX, usize::MAX, usize::MAX), &["12"]);
}

#[test]
#[timeout(60_000)]
fn an_address_is_one_word_that_parses_back_whatever_space_surrounds_it() {
    let session = builder().build().unwrap();
    let text = session.address().to_string();
    assert!(text.bytes().all(|byte| byte.is_ascii_graphic()), "{text:?}");
    for (before, after) in [("", ""), ("", "\n"), ("", "\r\n"), (" \t", "  "), ("\u{feff}", "\n")] {
        assert_eq!(format!("{before}{text}{after}").parse::<Address>().as_ref(), Ok(session.address()));
    }
    assert_ne!(builder().build().unwrap().address(), session.address());
}

#[test]
#[timeout(60_000)]
fn text_that_is_no_address_is_an_error_that_says_why() {
    let good = builder().build().unwrap().address().to_string();
    let (id, _) = good.split_once('/').unwrap();
    for (text, why) in [
        (String::new(), "start with"),
        ("127.0.0.1:5000".into(), "start with"),
        (format!("{good} {good}"), "one word"),
        (format!("{good}é"), "ASCII"),
        (good.repeat(100), "4096"),
        (good.replacen(':', ":z", 1), "damaged"),
        (id[..id.len() - 2].into(), "damaged"),
        (id.into(), "cut short"),
        (format!("{id}/sh"), "cut short"),
    ] {
        assert_invalid(text.parse::<Address>(), &["not the address", why]);
    }
}

#[test]
#[timeout(60_000)]
fn each_session_has_a_new_key_unless_it_is_given_one() {
    let key_of = |settings: Builder| settings.build().unwrap().key().to_bytes();
    assert_ne!(key_of(builder()), key_of(builder()));
    assert_eq!(key_of(builder().key(Key::from_bytes([7; 32]))), [7; 32]);
}

#[test]
#[timeout(60_000)]
fn nothing_that_is_printed_shows_the_key() {
    let settings = builder().key(Key::from_bytes([0xAB; 32]));
    let mut printed = format!("{settings:?}");
    let session = settings.build().unwrap();
    printed += &format!("{session:?} {:?} {} {1:?}", session.key(), session.address());
    assert!(!printed.to_lowercase().contains("abababab") && !printed.contains("171, 171, 171"), "{printed}");
}

#[test]
#[timeout(60_000)]
fn a_printed_address_and_the_bytes_of_the_key_are_enough_to_connect() {
    for driver in ["shm", "tcp"] {
        let server = builder().drivers(driver).build().unwrap();
        let (line, key) = (format!("{}\n", server.address()), server.key().to_bytes());
        let client = thread::spawn(move || {
            let session = builder().key(Key::from_bytes(key)).build()?;
            let peer = session.connect(&line.parse()?)?;
            session.flow(0, Qos::fifo())?.send(peer, 0, session.driver(peer).unwrap())?;
            session.close()
        });
        assert_eq!(server.flow(0, Qos::fifo()).unwrap().recv_vec::<u8>(Any, 0).unwrap().1, driver.as_bytes());
        server.close().unwrap();
        assert_eq!(client.join().unwrap(), Ok(()));
    }
}
