//! The file of a saved graph: a header, a manifest in JSON, and the elements of its arrays.
//!
//! `docs/graph-format.md` describes it. A [`SavedGraph`] has been checked whole: its graph has
//! passed the verifier, and every position in its manifest is in range. Whoever runs one decides
//! what the names of its host calls mean, so this crate knows no function.

#![deny(unsafe_code)]

mod checks;
mod header;
pub mod manifest;

use anyshape_graph::{Graph, TextError};
pub use checks::{Dependence, dependence};
pub use header::{FORMAT, Header, MOST_DATA_BYTES, MOST_MANIFEST_BYTES, check_limits};
use manifest::Manifest;

const _: () = assert!(cfg!(target_endian = "little"), "elements are used as they are stored");

/// Why some bytes are no saved graph. The words complete "the file ...".
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It does not start as one does.
    #[error("is not a saved graph")]
    Foreign,
    /// It has this format, which only a later release knows.
    #[error("has format {0}, and this release reads up to format {FORMAT}: upgrade anyshape")]
    Newer(u32),
    /// It is shorter than its header says.
    #[error("is truncated: it has {actual} bytes, and needs {needed}")]
    Truncated {
        /// Its length.
        actual: u64,
        /// The length that it should have.
        needed: u64,
    },
    /// One of its parts is past a limit.
    #[error("is too large: its {part} takes {actual} bytes, and the limit is {limit}")]
    TooLarge {
        /// That part.
        part: &'static str,
        /// Its length.
        actual: u64,
        /// The limit.
        limit: u64,
    },
    /// Its bytes are not those that were written, or break a rule of the format.
    #[error("is damaged: {0}")]
    Damaged(String),
    /// The text of its graph is not valid.
    #[error("is damaged: in its graph, at {0}")]
    Graph(#[from] TextError),
}

/// The contents of a file.
#[derive(Debug)]
pub struct SavedGraph<'a> {
    /// The graph.
    pub graph: Graph,
    /// How it is called.
    pub manifest: Manifest,
    /// The manifest as it was stored.
    pub json: &'a str,
    /// The elements of the manifest's arrays.
    pub data: &'a [u8],
}

impl<'a> SavedGraph<'a> {
    /// Reads a whole file.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, FileError> {
        let (json, data) = Header::read(bytes, bytes.len() as u64)?.parts_of(bytes)?;
        Self::from_parts(str::from_utf8(json).map_err(damaged)?, data)
    }

    /// Reads and checks the two parts that follow a header.
    pub fn from_parts(json: &'a str, data: &'a [u8]) -> Result<Self, FileError> {
        check_limits(json.len() as u64, data.len() as u64)?;
        let manifest: Manifest = serde_json::from_str(json).map_err(damaged)?;
        let graph = manifest.graph.parse()?;
        checks::check(&manifest, &graph, data.len()).map_err(damaged)?;
        Ok(Self { graph, manifest, json, data })
    }

    /// What its file starts with. The manifest and the data follow.
    pub fn header(&self) -> [u8; Header::SIZE] {
        Header::of(self.json.as_bytes(), self.data).to_bytes()
    }
}

fn damaged(reason: impl ToString) -> FileError {
    FileError::Damaged(reason.to_string())
}
