//! Threads for the work that must leave half the cores to the rest.

use anyhow::Result;

pub(crate) fn half_the_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).max(1)
}

/// Leaked: it lives as long as the process, and may not be dropped from within another runtime.
pub(crate) fn query_threads(name: &str) -> Result<&'static tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(half_the_cores()).thread_name(name).thread_stack_size(mountwatch_query::STACK_BYTES);
    Ok(Box::leak(Box::new(builder.enable_all().build()?)))
}
