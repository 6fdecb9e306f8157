//! Host calls as data: the name of a Python function, and a template of its arguments.
//!
//! For `np.sort(x, axis=-1)` the function is `numpy.sort`, the one positional argument is operand 0
//! as an array, and the keyword `axis` is the int -1. The host makes the constants once, and fills
//! in the operands on each run. Nothing here is code, so a call can be printed, parsed and
//! compared.

use std::sync::Arc;

use anyshape_types::DType;

use crate::Literal;

/// A function of arrays that has no primitive, and that only the host can run.
///
/// It may raise, and its results share no memory with its operands. A size of a result that is a
/// symbol met nowhere before depends on the data: the call defines it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostCall {
    /// The qualified name, such as `numpy.linalg.solve` or `numpy.add.at`.
    pub function: Arc<str>,
    /// The qualified name of a function that is run in its place, with the same arguments.
    pub substitute: Option<Arc<str>>,
    /// The positional arguments.
    pub arguments: Vec<Argument>,
    /// The keyword arguments.
    pub keywords: Vec<(Arc<str>, Argument)>,
    /// How the results are taken from what the function returns.
    pub returns: Returns,
    /// Whether it changes or reads the world outside the graph, as a draw or a `print` does. No work
    /// moves past such a call, and it may keep its operands.
    pub is_effect: bool,
}

/// How the results of a host call are taken from what its function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Returns {
    /// There is none. The function writes into the memory of operand 0, which the template does
    /// not mention: the argument that is written is a later operand, and may be a view of it.
    Nothing,
    /// The value is the one result.
    Value,
    /// The value is a sequence, and the results are this many of its first items.
    Items(usize),
}

impl Returns {
    /// The number of results.
    pub fn count(self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Value => 1,
            Self::Items(count) => count,
        }
    }
}

/// One argument of a host call.
///
/// A new variant needs its text in `text/arguments.rs`, and its conversions from and to Python in
/// the bindings' `host/template.rs` and `host/call.rs`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// A value of the graph.
    Operand(Operand),
    /// A tuple.
    Tuple(Vec<Self>),
    /// A list, which is new on each run.
    List(Vec<Self>),
    /// A slice: start, stop and step.
    Slice(Box<[Self; 3]>),
    /// `None`.
    None,
    /// `...`.
    Ellipsis,
    /// A Python bool.
    Bool(bool),
    /// A Python int of 64 bits.
    Int(i64),
    /// Any other Python int, as `hex` writes it.
    BigInt(Arc<str>),
    /// The bits of a Python float.
    Float(u64),
    /// The bits of the two parts of a Python complex.
    Complex([u64; 2]),
    /// A string.
    Str(Arc<str>),
    /// A bytes object.
    Bytes(Arc<[u8]>),
    /// A range: start, stop and step.
    Range([i64; 3]),
    /// A NumPy dtype.
    DType(DType),
    /// A NumPy scalar.
    Scalar(DType, Literal),
    /// A row-major array of these sizes.
    Array(DType, Box<[usize]>, Literal),
    /// A class of Python's or NumPy's, by its qualified name.
    Class(Arc<str>),
    /// An object that no other variant describes, such as a user's exception class: its position
    /// among the live objects that the host keeps beside the graph, and a name to print.
    Object(usize, Arc<str>),
    /// One of the objects that the present call has fetched for its guards or made in its effects,
    /// such as a random generator. Those that it makes have negative positions.
    Fetched(isize),
    /// The list of all those objects.
    AllFetched,
}

/// An operand of the call's node, and the form in which the function is given it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Its position among the node's operands.
    pub position: usize,
    /// The Python type that it is given as.
    pub form: Form,
    /// The part of it that is given, if not the whole.
    pub part: Option<Part>,
}

/// The Python type of an operand. All but an array are of rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// An ndarray.
    Array,
    /// A NumPy scalar: `x[()]`.
    Scalar,
    /// A Python number: `x.item()`.
    Number,
}

/// A part of a complex value. That of an array is a view, which the function may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is NumPy's attribute of that name")]
pub enum Part {
    Real,
    Imag,
}

impl Part {
    /// Both parts.
    pub const ALL: [Self; 2] = [Self::Real, Self::Imag];

    /// The name of the attribute.
    pub fn name(self) -> &'static str {
        match self {
            Self::Real => "real",
            Self::Imag => "imag",
        }
    }
}

impl Argument {
    /// The deepest that tuples, lists and slices may nest: enough for a list of any rank.
    pub const MAX_DEPTH: usize = 80;

    /// What a tuple, a list or a slice holds.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Tuple(items) | Self::List(items) => items,
            Self::Slice(parts) => &parts[..],
            _ => &[],
        }
    }

    fn collect_operands(&self, found: &mut Vec<Operand>) {
        match self {
            Self::Operand(operand) => found.push(*operand),
            _ => self.items().iter().for_each(|item| item.collect_operands(found)),
        }
    }
}

impl HostCall {
    /// The qualified name of the function that really runs.
    pub fn callee(&self) -> &str {
        self.substitute.as_ref().unwrap_or(&self.function)
    }

    /// Whether nothing can be seen of it but an error, so that earlier warnings may wait until after it.
    pub fn is_silent(&self) -> bool {
        !self.is_effect
            && ["math.", "cmath.", "anyshape.int_result"]
                .iter()
                .any(|module| self.callee().starts_with(module))
    }

    /// The name without its module, for messages: `solve`, or for a method of a ufunc `add.at`.
    pub fn short_name(&self) -> &str {
        const UFUNC_METHODS: [&str; 5] = ["accumulate", "at", "outer", "reduce", "reduceat"];
        let Some((path, name)) = self.function.rsplit_once('.') else { return &self.function };
        match path.rsplit_once('.') {
            // `numpy.linalg.outer` is a function.
            Some((module, owner)) if UFUNC_METHODS.contains(&name) && owner != "linalg" => {
                &self.function[module.len() + 1..]
            }
            _ => name,
        }
    }

    /// The operands that the template mentions, from left to right.
    pub fn operands(&self) -> Vec<Operand> {
        let (mut found, keywords) = (Vec::new(), self.keywords.iter().map(|(_, value)| value));
        self.arguments.iter().chain(keywords).for_each(|each| each.collect_operands(&mut found));
        found
    }

    /// Whether the template fits a node with `count` operands: it mentions each once and in order,
    /// apart from the base of a write.
    pub fn takes(&self, count: usize) -> bool {
        let first = usize::from(self.returns == Returns::Nothing);
        let positions = self.operands().into_iter().map(|operand| operand.position);
        self.returns != Returns::Items(0) && first <= count && positions.eq(first..count)
    }
}
