//! A call's result as a flat list of arrays: the leaves of what the function returns, in order.

use anyshape_file::manifest::{Manifest, Part, PartKind, Value};
use anyshape_runtime::Argument;
use anyshape_types::DType;

use crate::Error;
use crate::array::Array;
use crate::host::Standalone;

/// The most arrays that a result may have. Its parts can repeat each other, at any depth.
const MOST_LEAVES: usize = 1 << 16;

/// The parts whose leaves are those of `part`, if it only holds or wraps others.
fn held(part: &Part) -> Option<impl DoubleEndedIterator<Item = &usize>> {
    use PartKind as K;
    let (first, step) = match part.kind {
        K::Tuple | K::List | K::OrderedDict => (0, 1),
        K::View | K::Contiguous | K::ReadOnly => (0, 1),
        K::Dict | K::NamedTuple | K::Instance | K::Either => (1, 2),
        K::Named => (0, 2),
        _ => return None,
    };
    Some(part.of.iter().skip(first).step_by(step))
}

/// What of the result only Python can make.
pub fn needs(manifest: &Manifest) -> impl Iterator<Item = String> {
    manifest.result.iter().filter_map(|part| {
        let what = match part.kind {
            PartKind::Real | PartKind::Imag => "a view of the parts of complex numbers",
            PartKind::Slice | PartKind::Range => "a slice or a range",
            PartKind::Numbers if part.of.len() > 4 => "a list of numbers of several dtypes",
            PartKind::Read => {
                let read = &manifest.reads[part.of[0]];
                let is_class = read.get == anyshape_file::manifest::Get::Type;
                (read.checks.input.is_none() && !is_class)
                    .then_some("a container that it is given")?
            }
            _ => return None,
        };
        Some(format!("returning {what}"))
    })
}

/// The number that a constant is. `None` and strings give no leaf.
fn constant(value: Option<&Value>, data: &[u8]) -> Result<Option<Array>, Error> {
    let (dtype, bytes) = match value {
        Some(&Value::Bool(truth)) => (DType::Bool, vec![truth.into()]),
        Some(Value::Int(number)) => (DType::Int64, number.to_le_bytes().into()),
        Some(Value::Float(bits)) => (DType::Float64, bits.to_le_bytes().into()),
        Some(Value::Complex(bits)) => (DType::Complex128, bytemuck::cast_slice(bits).into()),
        Some(Value::Scalar(array) | Value::Array(array)) => return stored(array, data).map(Some),
        _ => return Ok(None),
    };
    Array::from_rows(dtype, &[], &bytes).map(Some)
}

/// A copy of an array of the file's.
pub fn stored(array: &anyshape_file::manifest::Array, data: &[u8]) -> Result<Array, Error> {
    let (layout, bytes) = array.placement().expect("the file has been checked");
    Array::from_bytes(array.dtype, layout, &data[bytes]).map(Array::read_only)
}

/// For each part, its array if it is a constant.
pub fn constants(manifest: &Manifest, data: &[u8]) -> Result<Vec<Option<Array>>, Error> {
    manifest.result.iter().map(|part| constant(part.value.as_ref(), data)).collect()
}

/// All that one call's result is made of.
pub struct Sources<'a> {
    pub manifest: &'a Manifest,
    pub constants: &'a [Option<Array>],
    pub inputs: &'a [Argument<Array>],
    pub outputs: &'a [Array],
}

impl Sources<'_> {
    /// The array that a part is by itself.
    fn array(&self, position: usize) -> Option<Array> {
        let part = &self.manifest.result[position];
        match part.kind {
            PartKind::Array | PartKind::Scalar | PartKind::Number => {
                Some(self.outputs[part.of[0]].clone())
            }
            PartKind::Read => {
                let input = self.manifest.reads[part.of[0]].checks.input?;
                self.inputs[input].clone().into_array(&Standalone).ok()
            }
            _ => self.constants[position].clone(),
        }
    }

    /// The part that a choice comes to.
    fn chosen(&self, sources: &[usize]) -> Option<usize> {
        let Some(Value::Tuple(tags)) = &self.manifest.result[sources[0]].value else { return None };
        let tag = self.array(sources[1])?.to_int()?;
        let position = tags.iter().position(|each| matches!(*each, Value::Int(x) if x == tag))?;
        sources.get(2 + position).copied()
    }

    /// `None` if the parts do not fit the outputs, as only those of a damaged file can fail to.
    pub fn leaves(&self) -> Option<Vec<Array>> {
        let (mut leaves, mut waiting) = (Vec::new(), vec![self.manifest.result.len() - 1]);
        for _ in 0..4 * MOST_LEAVES {
            let Some(position) = waiting.pop() else { return Some(leaves) };
            let part = &self.manifest.result[position];
            let rows =
                |length, buffer| self.array(buffer)?.first_rows(self.array(length)?.to_int()?);
            match (held(part), part.kind) {
                (Some(items), _) if waiting.len() < MOST_LEAVES => waiting.extend(items.rev()),
                (Some(_), _) => break,
                (_, PartKind::Choice) => waiting.push(self.chosen(&part.of)?),
                (_, PartKind::Numbers) => leaves.push(rows(part.of[1], part.of[2])?),
                (_, PartKind::Rows) => leaves.push(rows(part.of[0], part.of[1])?),
                _ => leaves.extend(self.array(position)),
            }
        }
        None
    }
}
