//! The small calls that involve no other rank.

use std::sync::LazyLock;
use std::time::Instant;

use crate::info::Info;
use crate::prelude::*;

/// A cache line, so that two buffers never share one.
const ALIGNMENT: usize = 64;

pub fn get_version(version: &Cell<c_int>, subversion: &Cell<c_int>) -> Result<()> {
    version.set(MPI_VERSION);
    subversion.set(MPI_SUBVERSION);
    Ok(())
}

pub fn get_library_version(version: TextOut, len: &Cell<c_int>) -> Result<()> {
    len.set(version.write(MPI_MAX_LIBRARY_VERSION_STRING, concat!("Stratos ", env!("CARGO_PKG_VERSION")))?);
    Ok(())
}

pub fn host_name() -> Vec<u8> {
    rustix::system::uname().nodename().to_bytes().into()
}

pub fn get_processor_name(name: TextOut, len: &Cell<c_int>) -> Result<()> {
    len.set(name.write(MPI_MAX_PROCESSOR_NAME, host_name())?);
    Ok(())
}

/// Communicators are split by host alone, so there is no resource to name.
pub fn get_hw_resource_info(info: Out<Info>) -> Result<()> {
    create(info, Info::default())
}

pub fn wtime() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

pub fn wtick() -> f64 {
    let mut tick = libc::timespec { tv_sec: 0, tv_nsec: 1 };
    // SAFETY: it writes only to `tick`.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC, &mut tick) };
    tick.tv_sec as f64 + tick.tv_nsec as f64 * 1e-9
}

pub fn alloc_mem(size: isize, info: Handle<Info>, base: &Cell<Memory>) -> Result<()> {
    const KEY: &str = "mpi_minimum_memory_alignment";
    ensure!(size >= 0, MPI_ERR_ARG, "the size is {size}, and cannot be negative");
    let wanted = info.get_optional()?.and_then(|info| info.text(KEY)).map_or(Ok(ALIGNMENT), |text| text.parse());
    let Some(alignment) = wanted.ok().filter(|alignment| alignment.is_power_of_two()) else {
        fail!(MPI_ERR_INFO_VALUE, "{KEY} must be a power of two")
    };
    let mut start = std::ptr::null_mut();
    // SAFETY: it writes only to `start`.
    let refused = unsafe { libc::posix_memalign(&mut start, alignment.max(ALIGNMENT), size as usize) };
    ensure!(refused == 0, MPI_ERR_NO_MEM, "cannot allocate {size} bytes");
    base.set(Memory(start.cast()));
    Ok(())
}

pub fn free_mem(base: Memory) -> Result<()> {
    // SAFETY: the program has it from `alloc_mem`.
    unsafe { libc::free(base.0.cast()) };
    Ok(())
}

/// It is there for profilers to replace.
pub fn pcontrol(_level: c_int) -> Result<()> {
    Ok(())
}

pub fn get_address(location: Memory, address: &Cell<isize>) -> Result<()> {
    address.set(location.0.expose_provenance() as isize);
    Ok(())
}

pub fn aint_add(base: isize, distance: isize) -> isize {
    base.wrapping_add(distance)
}

pub fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}

pub fn abi_get_version(major: &Cell<c_int>, minor: &Cell<c_int>) -> Result<()> {
    major.set(MPI_ABI_VERSION);
    minor.set(MPI_ABI_SUBVERSION);
    Ok(())
}

pub fn abi_get_info(info: Out<Info>) -> Result<()> {
    let sizes = [("aint", size_of::<isize>()), ("count", size_of::<i64>()), ("offset", size_of::<i64>())];
    create(info, sizes.into_iter().map(|(name, size)| (format!("mpi_{name}_size"), size.to_string())).collect())
}

/// The null handle says that no Fortran compiler has been described.
pub fn abi_get_fortran_info(info: Out<Info>) -> Result<()> {
    info.set(Handle::NULL);
    Ok(())
}

pub fn abi_get_fortran_booleans(_size: c_int, _true: Memory, _false: Memory, is_set: &Cell<c_int>) -> Result<()> {
    is_set.set(0);
    Ok(())
}
