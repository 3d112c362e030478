//! Finding the cards that libfabric can drive.

use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{env, fmt, fs, io, process};

use stratos_libfabric_sys::{FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6};

use super::objects::{Info, library};
use super::providers::{Medium, Provider};

/// One card, as one provider drives it.
#[derive(Clone)]
pub struct Device {
    provider: String,
    name: String,
    pub(super) traits: &'static Provider,
    pub(super) ip: Option<IpAddr>,
    pub(super) info: Arc<Info>,
}

impl Device {
    fn new(info: Info) -> Device {
        let [provider, domain] = info.names();
        let name = domain.strip_suffix("-rdm").unwrap_or(&domain).into();
        let is_ip = matches!(info.get().addr_format, FI_SOCKADDR | FI_SOCKADDR_IN | FI_SOCKADDR_IN6);
        let ip = ip_of(info.source()).filter(|_| is_ip);
        Device { traits: Provider::called(&provider), provider, name, ip, info: Arc::new(info) }
    }

    /// libfabric's name for the provider, such as `verbs;ofi_rxm`.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// The system's name for the card, such as `mlx5_0` or `eth0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is a fabric's card, and not the kernel's sockets or shared memory.
    pub fn is_hardware(&self) -> bool {
        match self.traits.medium {
            Medium::Card => true,
            Medium::Either => !self.name.is_empty() && Path::new("/sys/class/infiniband").join(&self.name).exists(),
            Medium::Sockets | Medium::Memory => false,
        }
    }

    /// Whether it reaches this host only.
    pub(super) fn is_local(&self) -> bool {
        self.traits.medium == Medium::Memory || self.ip.is_some_and(|ip| ip.is_loopback())
    }

    /// A card may be listed once for each of its addresses. Lower is better.
    fn place(&self) -> impl Ord + use<> {
        let (is_v6, is_link_local) = match self.ip {
            Some(IpAddr::V6(ip)) => (true, ip.is_unicast_link_local()),
            _ => (false, false),
        };
        (!self.is_hardware(), Provider::rank(&self.provider), is_link_local, self.is_local(), is_v6)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.provider, self.name)
    }
}

/// The IP address in a `sockaddr`.
fn ip_of(address: &[u8]) -> Option<IpAddr> {
    match u16::from_ne_bytes(*address.first_chunk()?).into() {
        libc::AF_INET => Some(IpAddr::from(*address.get(4..)?.first_chunk::<4>()?)),
        libc::AF_INET6 => Some(IpAddr::from(*address.get(8..)?.first_chunk::<16>()?)),
        _ => None,
    }
}

/// Whether this host has an InfiniBand, RoCE, EFA, Omni-Path or Slingshot card. It does not load libfabric.
pub fn has_hardware() -> bool {
    // The kernel lists all but the last as InfiniBand.
    let has_entry = |class| fs::read_dir(class).is_ok_and(|mut entries| entries.next().is_some());
    ["/sys/class/infiniband", "/sys/class/cxi"].into_iter().any(has_entry)
}

/// Loads libfabric, and gives its major and minor version. The error says what to install.
pub fn version() -> io::Result<(u32, u32)> {
    Ok(library()?.version())
}

/// Loads libfabric, and lists each card once for each provider that can drive it, the best provider first.
///
/// The variable `FI_PROVIDER` narrows the list, and can name a provider that the driver does not know.
pub fn devices() -> io::Result<Vec<Device>> {
    static FIRST_USER: OnceLock<u32> = OnceLock::new();
    let is_forked = *FIRST_USER.get_or_init(process::id) != process::id();
    let is_chosen = env::var("FI_PROVIDER").is_ok_and(|list| !list.is_empty() && !list.starts_with('^'));
    let mut all: Vec<_> = Info::search()?.into_iter().map(Device::new).collect();
    // A card's provider keeps threads and pinned pages for the whole process, of which a child has only the records.
    all.retain(|device| (is_chosen || device.traits.is_known()) && !(is_forked && device.is_hardware()));
    all.sort_by_cached_key(Device::place);
    let mut devices: Vec<Device> = Vec::new();
    for device in all {
        if !devices.iter().any(|earlier| (&earlier.provider, &earlier.name) == (&device.provider, &device.name)) {
            devices.push(device);
        }
    }
    Ok(devices)
}
