//! A session's settings.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::net::SocketAddr;

use stratos::{Builder, Key, ProgressThread, Strategy};

use crate::cast::{array, create, given, index, limit, path, text, unknown};
use crate::key::stratos_key;
use crate::policy::{ForeignPolicy, stratos_policy};
use crate::result::{Result, free, guard, invalid, stratos_result};

/// How a session schedules its messages.
pub type stratos_strategy = u32;
/// Each flow gets the QoS that it asks for. This is the default.
pub const STRATOS_STRATEGY_STRATOS: stratos_strategy = 0;
/// One queue, and every QoS is ignored.
pub const STRATOS_STRATEGY_AGGREGATE: stratos_strategy = 1;

/// The progress thread runs on the CPUs that the thread which makes the session may use.
pub const STRATOS_PROGRESS_AUTO: c_int = -1;
/// There is no progress thread: messages move only inside calls.
pub const STRATOS_PROGRESS_OFF: c_int = -2;

/// Settings, for any number of sessions. Names and ranges are checked when a session is made.
///
/// What is set here overrides the variable of the same name, such as STRATOS_MAX_RAILS, and the file of STRATOS_CONFIG.
#[derive(Default)]
pub struct stratos_builder {
    /// A `Builder` makes only one session, so the settings are kept to be applied afresh.
    settings: Vec<Box<dyn Fn(Builder) -> Builder + Send + Sync>>,
}

/// The settings, or the defaults for null.
pub(crate) fn settings(builder: Option<&stratos_builder>) -> Builder {
    builder.iter().flat_map(|builder| &builder.settings).fold(Builder::default(), |builder, setting| setting(builder))
}

fn set<T: Clone + Send + Sync + 'static>(
    builder: Option<&mut stratos_builder>,
    value: Result<T>,
    apply: fn(Builder, T) -> Builder,
) -> Result<()> {
    let (builder, value) = (given(builder, "builder")?, value?);
    builder.settings.push(Box::new(move |builder| apply(builder, value.clone())));
    Ok(())
}

/// Makes a builder that has the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_new(builder: Option<&mut MaybeUninit<*mut stratos_builder>>) -> stratos_result {
    guard(|| create(builder, "builder", || Ok(stratos_builder::default())))
}

/// Frees a builder, which may be NULL. The sessions that it made go on.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_free(builder: Option<Box<stratos_builder>>) {
    free(builder);
}

/// Chooses the strategy.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_strategy(
    builder: Option<&mut stratos_builder>,
    strategy: stratos_strategy,
) -> stratos_result {
    guard(|| match strategy {
        STRATOS_STRATEGY_STRATOS => set(builder, Ok(Strategy::Stratos), Builder::strategy),
        STRATOS_STRATEGY_AGGREGATE => set(builder, Ok(Strategy::Aggregate), Builder::strategy),
        other => Err(unknown("stratos_strategy", other)),
    })
}

/// Adds a policy of your own. There can be 12. Give the sessions at both ends the same ones in the same order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_builder_policy(
    builder: Option<&mut stratos_builder>,
    policy: *const stratos_policy,
) -> stratos_result {
    // SAFETY: the header's rules.
    guard(|| set(builder, unsafe { ForeignPolicy::new(policy) }, Builder::policy))
}

/// Fixes the weight of a policy's turns, from 1/65536 to 65536.
///
/// By default a policy weighs 16 while its next message is urgent, 1/16 while that is below normal, and else 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_builder_policy_weight(
    builder: Option<&mut stratos_builder>,
    policy: *const c_char,
    weight: f64,
) -> stratos_result {
    guard(|| {
        // SAFETY: the header's rules.
        let setting = unsafe { text(policy, "policy") }.map(|policy| (policy.to_owned(), weight));
        set(builder, setting, |builder, (policy, weight)| builder.policy_weight(&policy, weight))
    })
}

/// Replaces the turns with one strict order: urgent messages, then normal ones, then low ones, and within each the
/// policies as listed. Those not listed come last. An empty list restores the turns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_builder_strict_order(
    builder: Option<&mut stratos_builder>,
    policies: *const *const c_char,
    count: usize,
) -> stratos_result {
    guard(|| {
        // SAFETY: the header's rules.
        let names = unsafe { array(policies, count, "policies")?.iter().map(|&name| text(name, "policies[i]")) };
        let names: Result<Vec<_>> = names.map(|name| name.map(str::to_owned)).collect();
        set(builder, names, |builder, names| builder.strict_order(names.iter().map(String::as_str)))
    })
}

/// Sets the share of a policy's bytes that its lower levels keep together, from 0 to 0.5. The default is 1/32.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_floor(builder: Option<&mut stratos_builder>, share: f64) -> stratos_result {
    guard(|| set(builder, Ok(share), Builder::floor))
}

/// Caps the bytes held for messages that no receive has asked for yet. The default is 64 MiB.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_unexpected_limit(
    builder: Option<&mut stratos_builder>,
    bytes: usize,
) -> stratos_result {
    guard(|| set(builder, Ok(bytes), Builder::unexpected_limit))
}

/// Caps the number of such messages, whatever their size. The default is 1,200,000.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_envelope_limit(
    builder: Option<&mut stratos_builder>,
    envelopes: usize,
) -> stratos_result {
    guard(|| set(builder, Ok(envelopes), Builder::envelope_limit))
}

/// Restricts the drivers to a list such as "shm,tcp".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_builder_drivers(
    builder: Option<&mut stratos_builder>,
    names: *const c_char,
) -> stratos_result {
    // SAFETY: the header's rules.
    guard(|| set(builder, unsafe { text(names, "names") }.map(str::to_owned), |builder, names| builder.drivers(&names)))
}

/// Keeps to the interfaces and fabric devices in a list such as "ib0,ib1". The default is all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_builder_interfaces(
    builder: Option<&mut stratos_builder>,
    names: *const c_char,
) -> stratos_result {
    guard(|| {
        // SAFETY: the header's rules.
        set(builder, unsafe { text(names, "names") }.map(str::to_owned), |builder, list| builder.interfaces(&list))
    })
}

/// Sets where the session listens, such as "127.0.0.1:7000". Port 0 is a free one. The default is "0.0.0.0:0".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_builder_listen(
    builder: Option<&mut stratos_builder>,
    address: *const c_char,
) -> stratos_result {
    guard(|| {
        // SAFETY: the header's rules.
        let address = unsafe { text(address, "address") }?;
        let wrong = |_| invalid(format_args!("cannot listen at {address:?}: give an IP address and a port"));
        set(builder, address.parse::<SocketAddr>().map_err(wrong), Builder::listen)
    })
}

/// Sets the key that peers must have. The default is the one in the file that the variable STRATOS_KEY_FILE names,
/// or else the job's under a launcher, or else a new one.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_key(
    builder: Option<&mut stratos_builder>,
    key: Option<&stratos_key>,
) -> stratos_result {
    guard(|| set(builder, given(key, "key").map(|key| Key::from_bytes(key.bytes)), Builder::key))
}

/// Sets how long closing waits for unfinished transfers. The default is 30 s.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_close_timeout(
    builder: Option<&mut stratos_builder>,
    nanoseconds: u64,
) -> stratos_result {
    guard(|| set(builder, Ok(limit(nanoseconds)), Builder::close_timeout))
}

/// Sets the time within which a peer fails once its host has fallen silent, from 2 s to a day. The default is 30 s.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_peer_timeout(
    builder: Option<&mut stratos_builder>,
    nanoseconds: u64,
) -> stratos_result {
    guard(|| set(builder, Ok(limit(nanoseconds)), Builder::peer_timeout))
}

/// Sets the most links to one peer, each on a card of its own, from 1 to 4. The default is 2.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_max_rails(builder: Option<&mut stratos_builder>, count: usize) -> stratos_result {
    guard(|| set(builder, Ok(count), Builder::max_rails))
}

/// Places the progress thread on a CPU, or as STRATOS_PROGRESS_AUTO or STRATOS_PROGRESS_OFF say.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_progress(builder: Option<&mut stratos_builder>, cpu: c_int) -> stratos_result {
    guard(|| {
        let thread = match cpu {
            STRATOS_PROGRESS_AUTO => Ok(ProgressThread::Auto),
            STRATOS_PROGRESS_OFF => Ok(ProgressThread::Off),
            _ => index(cpu, "cpu").map(ProgressThread::OnCpu),
        };
        set(builder, thread, Builder::progress)
    })
}

/// Keeps counters, for stratos_flow_counters and stratos_session_counters. They are off by default.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_counters(builder: Option<&mut stratos_builder>, on: bool) -> stratos_result {
    guard(|| set(builder, Ok(on), Builder::counters))
}

/// Keeps counters, and prints a table of them on stderr when the session closes.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_stats(builder: Option<&mut stratos_builder>, on: bool) -> stratos_result {
    guard(|| set(builder, Ok(on), Builder::stats))
}

/// Traces each message's life, and writes that when the session closes. All the ranks of a job share the file, whose
/// name ends in ".json" for Perfetto, or in ".paje" for ViTE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_builder_trace(
    builder: Option<&mut stratos_builder>,
    file: *const c_char,
) -> stratos_result {
    // SAFETY: the header's rules.
    guard(|| set(builder, unsafe { path(file, "file") }.map(ToOwned::to_owned), Builder::trace))
}

/// Caps the events that a trace keeps, which are the latest. The default is 100,000.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_builder_trace_limit(builder: Option<&mut stratos_builder>, events: usize) -> stratos_result {
    guard(|| set(builder, Ok(events), Builder::trace_limit))
}
