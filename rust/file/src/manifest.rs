//! The JSON part of a file: the graph, how a call gives it its inputs, and what a call returns.
//!
//! For `f(x, p)`, which returns `(x @ p["w"] * SCALE, None)`, the reads are the two arguments, the
//! entry `"w"` of the second, and the stored `SCALE`. The result is output 0 as an array, a
//! constant, and the tuple of those two.

use std::ops::Range;

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_types::DType;
use serde::{Deserialize, Deserializer, de};

/// All that a file says.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The name of the function that was traced.
    pub name: String,
    /// The complete text of its graph.
    pub graph: String,
    /// What a call is searched for, each after those that it refers to.
    pub reads: Vec<Read>,
    /// The inputs of the graph that a caller gives, in the order of the arguments.
    pub parameters: Vec<usize>,
    /// The parts of what a call returns, each after those that it is made of. The last is the whole.
    pub result: Vec<Part>,
}

/// One object of a call.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// The user's name for it.
    pub label: String,
    /// How it is found.
    pub get: Get,
    /// The read that it is found in.
    pub of: Option<usize>,
    /// Its position, key or name there. For a stored value, that value.
    pub key: Option<Value>,
    /// What it must be.
    pub checks: Checks,
}

/// A way to find an object.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Get {
    /// A positional argument.
    Argument,
    /// A keyword argument.
    Keyword,
    /// A value that the function had captured.
    Stored,
    /// An item of a sequence. A negative position counts from its end.
    Item,
    /// An entry of a dict.
    Entry,
    /// An attribute.
    Attribute,
    /// The length.
    Length,
    /// The class.
    Type,
    /// A NumPy scalar as a Python number.
    Number,
    /// A list of numbers, or a NumPy scalar, as an array.
    Array,
    /// One buffer of a packed list.
    Buffer,
    /// The keys of an ordered dict, as a tuple.
    Keys,
}

/// What an object must be.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checks {
    /// It is the graph's input at this position, and so has that type.
    pub input: Option<usize>,
    /// That input is a NumPy scalar, and no array.
    pub is_scalar: Option<bool>,
    /// It is equal to this, and of the same type.
    pub equals: Option<Value>,
    /// It is of this class of Python's, NumPy's or ours.
    pub has_type: Option<Value>,
    /// It is of a user's class with this name, and for a named tuple these fields: `Point(x, y)`.
    pub class: Option<String>,
    /// It has so many items.
    pub length: Option<usize>,
    /// It is a dict with this tuple of keys.
    pub keys: Option<Value>,
    /// It is the very object of this read.
    pub same_as: Option<usize>,
    /// There is no such object.
    pub missing: Option<bool>,
}

/// One object of a result.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// What it is.
    pub kind: PartKind,
    /// The output, the read, or the earlier parts that it is made of.
    pub of: Vec<usize>,
    /// The value of a constant.
    pub value: Option<Value>,
}

/// How a part is made. The parts that it takes are in brackets.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    /// An output.
    Array,
    /// An output, as a NumPy scalar.
    Scalar,
    /// An output, as a Python number.
    Number,
    /// The object of a read.
    Read,
    /// A value.
    Constant,
    /// `[items...]`
    Tuple,
    /// `[items...]`
    List,
    /// `[key, value, ...]`
    Dict,
    /// `[dict]`
    OrderedDict,
    /// `[class, tuple]`
    NamedTuple,
    /// `[class, dict]`: an object with these attributes.
    Instance,
    /// `[array, names]`
    Named,
    /// `[array]`: a view of all of it.
    View,
    /// `[array]`: the same, which cannot be written.
    ReadOnly,
    /// `[array]`: itself if it is row-major, and else a copy.
    Contiguous,
    /// `[array]`: a view of its real parts.
    Real,
    /// `[array]`: a view of its imaginary parts.
    Imag,
    /// `[tags, tag, values...]`: the value at the position that `tag` has among `tags`.
    Choice,
    /// `[class, number, is_numpy]`: a scalar of that class, or else a Python number.
    Either,
    /// `[format, length, buffers...]`: a packed list of numbers.
    Numbers,
    /// `[length, buffer]`: a list of the first rows.
    Rows,
    /// `[start, stop, step]`
    Slice,
    /// `[start, stop, step]`
    Range,
}

/// A constant.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// `None`, `Ellipsis` or a class, by its name.
    Name(String),
    /// A Python bool.
    Bool(bool),
    /// A Python int.
    Int(i64),
    /// The bits of a Python float, since JSON has no NaN.
    Float(u64),
    /// The bits of the two parts of a Python complex.
    Complex([u64; 2]),
    /// A string.
    Str(String),
    /// A bytes object.
    Bytes(Vec<u8>),
    /// A tuple.
    Tuple(Vec<Self>),
    /// A range: start, stop and step.
    Range([i64; 3]),
    /// A NumPy dtype.
    Dtype(#[serde(deserialize_with = "dtype")] DType),
    /// A NumPy scalar.
    Scalar(Array),
    /// An array.
    Array(Array),
    /// The names of an array's dimensions.
    Names(Vec<Option<String>>),
    /// The class of a named tuple: its name, and then its fields.
    TupleClass(Vec<String>),
}

/// An array, whose elements lie in the data with no gap between them.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Array {
    /// The type of an element.
    #[serde(deserialize_with = "dtype")]
    pub dtype: DType,
    /// The sizes.
    pub shape: Vec<usize>,
    /// The axes as they lie in memory, the outermost first.
    pub order: Vec<usize>,
    /// The position of its first byte in the data.
    pub offset: usize,
}

impl Array {
    /// Its sizes and strides, and the bytes that it takes. `None` if it describes no array.
    pub fn placement(&self) -> Option<(Layout, Range<usize>)> {
        let (rank, itemsize) = (self.shape.len(), self.dtype.itemsize());
        if rank > 64 || self.order.len() != rank || !(0..rank).all(|x| self.order.contains(&x)) {
            return None;
        }
        let stored = self.order.iter().map(|&axis| self.shape[axis]).collect();
        let stored = Layout::row_major(stored, itemsize)?;
        let mut strides = PerAxis::from_elem(0, rank);
        self.order.iter().zip(&stored.strides).for_each(|(&axis, &stride)| strides[axis] = stride);
        let end = self.offset.checked_add(stored.len() * itemsize)?;
        Some((Layout { dims: self.shape[..].into(), strides, offset: 0 }, self.offset..end))
    }
}

fn dtype<'de, D: Deserializer<'de>>(from: D) -> Result<DType, D::Error> {
    let name = String::deserialize(from)?;
    let known = DType::from_name(&name).filter(|&dtype| dtype != DType::BFloat16);
    known.ok_or_else(|| de::Error::custom(format_args!("{name:?} is no dtype")))
}
