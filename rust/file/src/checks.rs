//! The rules of the format that JSON's types cannot state. Readers index by what these have passed.

use anyshape_graph::call::Argument;
use anyshape_graph::{Graph, HostCall, InputKind, Op};
use anyshape_types::DType;

use crate::manifest::{Get, Manifest, Part, PartKind, Read, Value};

const NAMESPACE: &str = "types.SimpleNamespace";

type Verdict = Result<(), &'static str>;

fn ensure(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

/// What ties a host call to the process that has traced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependence<'a> {
    /// It reads or changes the caller's objects, or the world.
    Effect,
    /// It is given an object of this class, which is no data.
    Object(&'a str),
}

/// Why `call` cannot be saved, if it cannot.
pub fn dependence(call: &HostCall) -> Option<Dependence<'_>> {
    fn of(argument: &Argument) -> Option<Dependence<'_>> {
        match argument {
            Argument::Fetched(_) | Argument::AllFetched => Some(Dependence::Effect),
            Argument::Object(_, class) => Some(Dependence::Object(class)),
            other => other.items().iter().find_map(of),
        }
    }
    let mut arguments = call.arguments.iter().chain(call.keywords.iter().map(|(_, value)| value));
    call.is_effect.then_some(Dependence::Effect).or_else(|| arguments.find_map(of))
}

pub(crate) fn check(manifest: &Manifest, graph: &Graph, data: usize) -> Verdict {
    let mut nodes = graph.with_bodies().into_iter().flat_map(|body| body.nodes.iter());
    let is_tied = |op: &Op| matches!(op, Op::Call(call) if dependence(call).is_some());
    ensure(!nodes.any(|(_, node)| is_tied(&node.op)), "its graph needs a live object")?;
    for (position, read) in manifest.reads.iter().enumerate() {
        check_read(read, &manifest.reads[..position])?;
    }
    check_inputs(manifest, graph)?;
    ensure(!manifest.result.is_empty(), "it has no result")?;
    for (position, part) in manifest.result.iter().enumerate() {
        check_part(part, position, manifest.reads.len(), graph.outputs.len())?;
    }
    manifest.result.iter().try_for_each(|part| check_class(part, manifest))?;
    let of_reads = manifest.reads.iter().flat_map(|read| {
        [&read.key, &read.checks.equals, &read.checks.has_type, &read.checks.keys]
    });
    let values = of_reads.chain(manifest.result.iter().map(|part| &part.value));
    // Arrays do not overlap, so a small file cannot stand for much memory.
    let mut unclaimed = data;
    values.flatten().try_for_each(|value| check_value(value, data, &mut unclaimed))
}

fn check_read(read: &Read, earlier: &[Read]) -> Verdict {
    let is_root = matches!(read.get, Get::Argument | Get::Keyword | Get::Stored);
    let parent = read.of.and_then(|of| earlier.get(of));
    ensure(read.of.is_none() == is_root && parent.is_none() == is_root, "a read has no source")?;
    let is_closed = |parent: &Read| matches!(parent.get, Get::Type | Get::Stored);
    ensure(!parent.is_some_and(is_closed), "a read looks into a class or a stored value")?;
    let has_key = match (read.get, &read.key) {
        (Get::Argument, Some(Value::Int(position))) => *position >= 0,
        (Get::Attribute, Some(Value::Str(name))) => parent.is_some_and(|x| has_attribute(x, name)),
        (Get::Keyword, Some(Value::Str(_))) | (Get::Item, Some(Value::Int(_))) => true,
        (Get::Buffer, Some(Value::Tuple(_))) | (Get::Stored | Get::Entry, Some(_)) => true,
        (Get::Length | Get::Type | Get::Number | Get::Array | Get::Keys, None) => true,
        _ => false,
    };
    ensure(has_key, "a read has the wrong key")?;
    ensure(read.checks.same_as.is_none_or(|other| other < earlier.len()), "a read is out of range")
}

/// The attributes that may be read of what is no user's object. Others lead to modules and code.
const ATTRIBUTES: [(&str, &[&str]); 7] = [
    ("anyshape.NamedArray", &["_array", "_names"]),
    ("builtins.bool", &["real"]),
    ("builtins.complex", &["real", "imag"]),
    ("builtins.range", &["start", "stop", "step"]),
    ("builtins.slice", &["start", "stop", "step"]),
    ("collections.defaultdict", &["default_factory"]),
    ("collections.deque", &["maxlen"]),
];

fn has_attribute(owner: &Read, name: &str) -> bool {
    match (&owner.checks.class, &owner.checks.has_type) {
        (Some(_), _) => name == "__dict__" || !name.starts_with("__"),
        (_, Some(Value::Name(class))) => {
            class == NAMESPACE && (name == "__dict__" || !name.starts_with("__"))
                || ATTRIBUTES.iter().any(|(known, names)| known == class && names.contains(&name))
        }
        _ => false,
    }
}

/// Three kinds of part call a class, which must be one that only holds what it is given.
fn check_class(part: &Part, manifest: &Manifest) -> Verdict {
    let Some(class) = part.of.first().and_then(|&first| manifest.result.get(first)) else {
        return Ok(());
    };
    let is_users = class.kind == PartKind::Read && {
        let read = &manifest.reads[class.of[0]];
        read.get == Get::Type && read.of.is_some_and(|of| manifest.reads[of].checks.class.is_some())
    };
    let is_number = |name: &str| name.strip_prefix("numpy.").and_then(DType::from_name).is_some();
    let fits = match (part.kind, &class.value) {
        (PartKind::Either, value) => matches!(value, Some(Value::Name(name)) if is_number(name)),
        (PartKind::NamedTuple, value) => is_users || matches!(value, Some(Value::TupleClass(_))),
        (PartKind::Instance, Some(Value::Name(name))) => name == NAMESPACE,
        (PartKind::Instance, _) => is_users,
        _ => true,
    };
    ensure(fits, "a part of its result has the wrong class")
}

/// Each input has one read, and is a parameter or else comes from one or from the file.
fn check_inputs(manifest: &Manifest, graph: &Graph) -> Verdict {
    let mut reads: Vec<_> =
        manifest.reads.iter().filter_map(|read| Some((read.checks.input?, read))).collect();
    reads.sort_by_key(|&(input, _)| input);
    let inputs = reads.iter().map(|&(input, _)| input);
    ensure(inputs.eq(0..graph.inputs.len()), "its reads do not match its graph's inputs")?;
    let (mut given, written) = (Vec::new(), graph.written_inputs());
    for (input, read) in reads {
        let fits = match (read.get, &read.key, &graph.inputs[input].kind) {
            (Get::Stored, Some(Value::Int(_)), InputKind::Int(_)) => true,
            (Get::Stored, Some(Value::Float(_)), InputKind::Float) => true,
            (Get::Stored, Some(Value::Array(x) | Value::Scalar(x)), InputKind::Array(ty)) => {
                let has_rank = ty.dims().is_some_and(|dims| dims.len() == x.shape.len());
                ty.scalar_type() == Some(x.dtype) && has_rank && !written.contains(&input)
            }
            (Get::Stored, ..) => false,
            (Get::Number, _, kind) => {
                let scalar = read.of.map(|of| &manifest.reads[of]);
                scalar.is_some_and(|x| x.checks.input.is_some() && x.get != Get::Number)
                    && !matches!(kind, InputKind::Array(_))
            }
            _ => {
                given.push(input);
                true
            }
        };
        ensure(fits, "an input has the wrong type")?;
    }
    let mut parameters = manifest.parameters.clone();
    parameters.sort_unstable();
    ensure(parameters == given, "its parameters do not match its reads")
}

fn check_part(part: &Part, position: usize, reads: usize, outputs: usize) -> Verdict {
    use PartKind as K;
    let count = part.of.len();
    let (is_counted, end) = match part.kind {
        K::Array | K::Scalar | K::Number => (count == 1, outputs),
        K::Read => (count == 1, reads),
        K::Constant => (count == 0, 0),
        K::Tuple | K::List => (true, position),
        K::Dict => (count.is_multiple_of(2), position),
        K::OrderedDict => (count == 1, position),
        K::View | K::Contiguous | K::ReadOnly | K::Real | K::Imag => (count == 1, position),
        K::NamedTuple | K::Instance | K::Named | K::Rows => (count == 2, position),
        K::Either | K::Slice | K::Range => (count == 3, position),
        K::Choice | K::Numbers => (count >= 3, position),
    };
    let has_value = part.value.is_some() == (part.kind == K::Constant);
    let is_in_range = part.of.iter().all(|&source| source < end);
    ensure(is_counted && has_value && is_in_range, "a part of its result has the wrong sources")
}

fn check_value(value: &Value, data: usize, unclaimed: &mut usize) -> Verdict {
    match value {
        Value::Tuple(items) => items.iter().try_for_each(|x| check_value(x, data, unclaimed)),
        Value::Scalar(array) if !array.shape.is_empty() => Err("a scalar has sizes"),
        Value::Scalar(array) | Value::Array(array) => {
            let (_, bytes) = array.placement().ok_or("an array has no valid layout")?;
            *unclaimed = unclaimed.checked_sub(bytes.len()).ok_or("its arrays outgrow its data")?;
            ensure(bytes.end <= data, "an array lies outside its data")
        }
        _ => Ok(()),
    }
}
