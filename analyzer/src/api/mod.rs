//! Answers clients over HTTP and the Postgres protocol.

pub(crate) mod access;
pub(crate) mod adhoc;
pub(crate) mod http;
pub(crate) mod postgres;
