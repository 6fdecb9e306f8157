//! Where a tensor's memory is.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// PyTorch's kinds of device, and those that only DLPack and JAX name.
const KINDS: [&str; 25] = [
    "cpu",
    "cuda",
    "meta",
    "mps",
    "xpu",
    "xla",
    "hip",
    "hpu",
    "ipu",
    "ve",
    "fpga",
    "lazy",
    "maia",
    "mtia",
    "vulkan",
    "metal",
    "opencl",
    "opengl",
    "mkldnn",
    "ideep",
    "privateuseone",
    "tpu",
    "vpi",
    "webgpu",
    "hexagon",
];

/// A kind of device and perhaps an index. `cuda` and `cuda:0` differ, as in PyTorch.
///
/// ```
/// let device: anyshape_types::Device = "cuda:1".parse()?;
/// assert_eq!((device.kind(), device.index()), ("cuda", Some(1)));
/// # Ok::<(), anyshape_types::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Device {
    kind: u8,
    index: Option<u16>,
}

impl Device {
    /// The host, with no index.
    pub const CPU: Self = Self { kind: 0, index: None };

    /// The device of this kind, such as `cuda`, and index.
    pub fn new(kind: &str, index: Option<u16>) -> Result<Self, Error> {
        match KINDS.iter().position(|known| *known == kind) {
            Some(position) => Ok(Self { kind: position as u8, index }),
            None => Err(Error::InvalidDevice(kind.into())),
        }
    }

    /// Its kind, such as `cuda`.
    pub fn kind(self) -> &'static str {
        KINDS[usize::from(self.kind)]
    }

    /// Which device of its kind it is, if that is said.
    pub fn index(self) -> Option<u16> {
        self.index
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_once(':') {
            None => Self::new(text, None),
            Some((kind, digits)) => match digits.parse() {
                Ok(index) if !digits.starts_with('+') => Self::new(kind, Some(index)),
                _ => Err(Error::InvalidDevice(text.into())),
            },
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind())?;
        self.index.map_or(Ok(()), |index| write!(f, ":{index}"))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
