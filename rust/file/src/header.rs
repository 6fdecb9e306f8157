//! The first bytes of a file, by which a wrong one is refused before the rest is read.

use crate::{FileError, damaged};

/// The format that is written, and the newest that is read.
pub const FORMAT: u32 = 1;
/// The limit on a manifest, with the text of its graph.
pub const MOST_MANIFEST_BYTES: u64 = 64 << 20;
/// The limit on the elements of all arrays together.
pub const MOST_DATA_BYTES: u64 = 16 << 30;

const MAGIC: [u8; 8] = *b"anyshape";

/// The lengths of the two parts that follow, and their checksum.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    checksum: u32,
    manifest: u64,
    data: u64,
}

/// Refuses parts of these lengths if either is past its limit.
pub fn check_limits(manifest: u64, data: u64) -> Result<(), FileError> {
    let parts = [("graph", manifest, MOST_MANIFEST_BYTES), ("data", data, MOST_DATA_BYTES)];
    match parts.into_iter().find(|(_, actual, limit)| actual > limit) {
        Some((part, actual, limit)) => Err(FileError::TooLarge { part, actual, limit }),
        None => Ok(()),
    }
}

fn checksum(manifest: &[u8], data: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(manifest);
    hasher.update(data);
    hasher.finalize()
}

impl Header {
    /// Its length in bytes.
    pub const SIZE: usize = 32;

    /// The header for these two parts.
    pub fn of(manifest: &[u8], data: &[u8]) -> Self {
        let checksum = checksum(manifest, data);
        Self { checksum, manifest: manifest.len() as u64, data: data.len() as u64 }
    }

    /// Reads the `start` of a file that is `actual` bytes long.
    pub fn read(start: &[u8], actual: u64) -> Result<Self, FileError> {
        if !start.iter().zip(MAGIC).all(|(&byte, expected)| byte == expected) {
            return Err(FileError::Foreign);
        }
        let field = |from: usize, to: usize| -> Result<u64, FileError> {
            let missing = FileError::Truncated { actual, needed: Self::SIZE as u64 };
            let bytes = start.get(from..to).ok_or(missing)?;
            Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
        };
        // A later format may give all the other bytes another meaning.
        match field(8, 12)? as u32 {
            0 => return Err(damaged("there is no format 0")),
            FORMAT => {}
            newer => return Err(FileError::Newer(newer)),
        }
        let (checksum, manifest, data) = (field(12, 16)? as u32, field(16, 24)?, field(24, 32)?);
        check_limits(manifest, data)?;
        let needed = Self::SIZE as u64 + manifest + data;
        match actual.checked_sub(needed) {
            Some(0) => Ok(Self { checksum, manifest, data }),
            Some(extra) => Err(damaged(format_args!("{extra} bytes follow its end"))),
            None => Err(FileError::Truncated { actual, needed }),
        }
    }

    /// The manifest and the data of the whole file that this was read from.
    pub(crate) fn parts_of(self, file: &[u8]) -> Result<(&[u8], &[u8]), FileError> {
        let (manifest, data) = file[Self::SIZE..].split_at(self.manifest as usize);
        match checksum(manifest, data) == self.checksum {
            true => Ok((manifest, data)),
            false => Err(damaged("its checksum is wrong")),
        }
    }

    /// It as it is stored.
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..8].copy_from_slice(&MAGIC);
        bytes[8..12].copy_from_slice(&FORMAT.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.checksum.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.manifest.to_le_bytes());
        bytes[24..].copy_from_slice(&self.data.to_le_bytes());
        bytes
    }
}
