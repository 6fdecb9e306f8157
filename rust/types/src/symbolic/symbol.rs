//! The unknowns of symbolic integers.
//!
//! Invariant: two fresh symbols are never equal, even if different processes minted them. Each
//! carries the random origin of its process, so it can be saved and loaded elsewhere.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

static ORIGIN: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(random_origin()));
static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);

/// The greatest serial that text may reserve, far enough from the end that minting cannot wrap.
const MAX_RESERVED_SERIAL: u64 = 1 << 48;

const DATA: &str = "_data";

fn random_origin() -> u64 {
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// An unknown integer. Named sizes sort first, then fresh sizes, then integers of any sign.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(Identity);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Identity {
    Named(Arc<str>),
    Fresh { serial: u64, origin: u64 },
    Integer(Arc<str>),
}

impl Symbol {
    /// A size that equals no other symbol. It prints as `?` and a serial number.
    pub fn fresh() -> Self {
        let serial = LAST_SERIAL.fetch_add(1, Relaxed) + 1;
        Self(Identity::Fresh { serial, origin: ORIGIN.load(Relaxed) })
    }

    /// The size with this name.
    pub fn named(name: &str) -> Self {
        Self(Identity::Named(name.into()))
    }

    /// The integer, of any sign, with this name. It differs from the size of the same name.
    pub fn integer(name: &str) -> Self {
        Self(Identity::Integer(name.into()))
    }

    /// Its name, unless it is fresh.
    #[inline]
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Identity::Named(name) | Identity::Integer(name) => Some(name),
            Identity::Fresh { .. } => None,
        }
    }

    /// Whether it stands for a size, and so is never negative.
    pub fn is_size(&self) -> bool {
        !matches!(self.0, Identity::Integer(_))
    }

    /// The size that only a run can tell, with this number among those of its graph.
    pub fn data_dependent(number: usize) -> Self {
        Self::named(&format!("{DATA}{number}"))
    }

    /// Whether it is such a size.
    pub fn is_data_dependent(&self) -> bool {
        matches!(&self.0, Identity::Named(name) if name.starts_with(DATA))
    }

    /// The serial number and the origin of a fresh symbol, which identify it in any process.
    pub fn fresh_id(&self) -> Option<(u64, u64)> {
        match self.0 {
            Identity::Fresh { serial, origin } => Some((serial, origin)),
            _ => None,
        }
    }

    /// The fresh symbol with this [id](Self::fresh_id); no origin means this process.
    ///
    /// This process will not mint that symbol later. Returns `None` for a serial too great to
    /// set aside.
    pub fn from_fresh_id(serial: u64, origin: Option<u64>) -> Option<Self> {
        let here = ORIGIN.load(Relaxed);
        let origin = origin.unwrap_or(here);
        let taken = || LAST_SERIAL.fetch_max(serial.min(MAX_RESERVED_SERIAL), Relaxed);
        (origin != here || serial <= taken().max(MAX_RESERVED_SERIAL))
            .then_some(Self(Identity::Fresh { serial, origin }))
    }

    /// Makes later fresh symbols differ from those of the parent process. Call it after a fork.
    pub fn renew_origin() {
        ORIGIN.store(random_origin(), Relaxed);
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Identity::Named(name) | Identity::Integer(name) => f.write_str(name),
            Identity::Fresh { serial, origin } if *origin == ORIGIN.load(Relaxed) => {
                write!(f, "?{serial}")
            }
            Identity::Fresh { serial, origin } => write!(f, "?{serial}@{origin}"),
        }
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
