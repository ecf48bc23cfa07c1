//! The fleet simulator, and what the end-to-end tests and the benchmarks share.
//!
//! ```
//! use mountwatch_tests::sim::Fleet;
//!
//! let fleet = Fleet { nodes: 12, hours: 1.0, ..Fleet::new(7) };
//! assert_eq!(fleet.simulate().trials.len(), fleet.simulate().trials.len());
//! ```

pub mod product;
pub mod services;
pub mod sim;
