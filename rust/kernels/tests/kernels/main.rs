//! Every kernel, at every level that this CPU has, against plain scalar definitions.

mod casts;
mod chains;
mod copies;
mod gathers;
mod harness;
mod math;
mod reductions;
mod ufuncs;
