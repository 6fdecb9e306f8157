//! The values of nodes, as registers.

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_graph::{Literal, NodeId, Number, Op, View};
use anyshape_native::{Kind, Reg};
use anyshape_types::DType;
use smallvec::{SmallVec, smallvec};

use super::{Body, Result, invalid};
use crate::control::kernel::{cell, unpack};
use crate::control::step::{Class, LONGEST_AXIS, Shape, Step, Table, WHOLE, WRITABLE, parts};

#[derive(Clone)]
pub enum Value {
    Scalar(Scalar),
    /// It may be of rank 0, if it is a view or can be written.
    Array(Array),
}

#[derive(Clone)]
pub struct Scalar {
    pub dtype: DType,
    /// One register, or two for a complex number.
    pub parts: SmallVec<[Reg; 2]>,
}

/// A descriptor.
#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub class: Class,
    pub owner: Reg,
    pub flags: Reg,
    pub data: Reg,
    pub dims: PerAxis<Reg>,
    pub strides: PerAxis<Reg>,
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl Scalar {
    pub fn new(dtype: DType, register: Reg) -> Self {
        Self { dtype, parts: smallvec![register] }
    }
}

impl Array {
    /// The kinds of the registers of one of this rank.
    pub fn kinds(rank: usize) -> impl Iterator<Item = Kind> {
        std::iter::once(Kind::Owner).chain(std::iter::repeat_n(Kind::Int, 2 + 2 * rank))
    }

    /// Takes one from the front of `registers`.
    pub fn read(
        (dtype, rank): (DType, usize),
        class: Class,
        registers: &mut impl Iterator<Item = Reg>,
    ) -> Self {
        let mut next = || registers.next().expect("there is a register for each part");
        let (owner, flags, data) = (next(), next(), next());
        let [dims, strides] = [(); 2].map(|()| (0..rank).map(|_| next()).collect());
        Self { dtype, class, owner, flags, data, dims, strides }
    }
}

impl Value {
    pub fn shape(&self) -> Shape {
        match self {
            Self::Scalar(scalar) => Shape::Scalar(scalar.dtype),
            Self::Array(array) => Shape::Array(array.dtype, array.dims.len()),
        }
    }

    /// Its registers, in the order of the words of a step.
    pub fn registers(&self) -> Vec<Reg> {
        match self {
            Self::Scalar(scalar) => scalar.parts.to_vec(),
            Self::Array(Array { owner, flags, data, dims, strides, .. }) => {
                [&[*owner, *flags, *data], &dims[..], strides].concat()
            }
        }
    }

    /// A value of the same type, taken from the front of `registers`.
    pub fn with(&self, registers: &mut impl Iterator<Item = Reg>) -> Self {
        match self {
            &Self::Scalar(Scalar { dtype, .. }) => {
                Scalar { dtype, parts: registers.take(parts(dtype)).collect() }.into()
            }
            Self::Array(x) => Array::read((x.dtype, x.dims.len()), x.class, registers).into(),
        }
    }
}

/// The registers of all the `values`.
pub fn flatten(values: &[Value]) -> Vec<Reg> {
    values.iter().flat_map(Value::registers).collect()
}

/// Which arrays may be one another, and which of those the host may be given: a union-find.
#[derive(Default)]
pub struct Classes(Vec<Class>);

impl Classes {
    pub fn add(&mut self) -> Class {
        self.0.push(Class { number: self.0.len(), is_seen: false });
        self.0[self.0.len() - 1]
    }

    fn find(&self, class: Class) -> usize {
        let parent = |&number: &usize| Some(self.0[number].number).filter(|&next| next != number);
        std::iter::successors(Some(class.number), parent).last().unwrap_or(class.number)
    }

    pub fn join(&mut self, a: Class, b: Class) {
        let (a, b) = (self.find(a), self.find(b));
        let (older, newer) = (a.min(b), a.max(b));
        self.0[older].is_seen |= self.0[newer].is_seen;
        self.0[newer].number = older;
    }

    pub fn show(&mut self, value: &Value) {
        if let Value::Array(array) = value {
            let root = self.find(array.class);
            self.0[root].is_seen = true;
        }
    }

    pub fn is_seen(&self, class: Class) -> bool {
        self.0[self.find(class)].is_seen
    }
}

impl Body<'_> {
    /// Gives `id` its value. A scalar that will be written is given memory.
    pub(super) fn define(&mut self, id: NodeId, value: Value) -> Result<()> {
        let (node, Shape::Scalar(dtype) | Shape::Array(dtype, _)) =
            (&self.graph.nodes[id], value.shape());
        let rank = if let Shape::Array(_, rank) = value.shape() { rank } else { 0 };
        if (dtype, rank) != (node.dtype(), node.dims().len()) {
            return Err(invalid(id, "it is given a value of another type"));
        }
        self.values[id] = Some(match value {
            Value::Scalar(scalar) if self.roles.is_written[id] => self.boxed(scalar).into(),
            value => value,
        });
        Ok(())
    }

    /// `value`, which is new memory for `id`, as a scalar if nothing can change it.
    pub(super) fn own(&mut self, id: NodeId, value: Value) -> Value {
        match value {
            Value::Array(array) if array.dims.is_empty() && !self.roles.is_written[id] => {
                self.load(&array).into()
            }
            value => value,
        }
    }

    /// The value of `id` at this point.
    pub(super) fn value(&mut self, id: NodeId) -> Result<Value> {
        let id = self.uses.original[id];
        if let Some(value) = &self.values[id] {
            return Ok(value.clone());
        }
        let node = &self.graph.nodes[id];
        let register = match &node.op {
            Op::View(View::Index(map)) => {
                let source = self.array(node.operands[0])?;
                return Ok(self.view(&source, (map, node.dims()), id)?.into());
            }
            Op::Constant(literal) => return self.constant(id, literal),
            Op::Number(Number::Int(value)) if node.dtype() == DType::Int64 => {
                self.size(value, None)?
            }
            Op::Number(Number::Float(float))
                if self.scope.depth == 0 && node.dtype() == DType::Float64 =>
            {
                *self
                    .shared
                    .floats
                    .get(float.index())
                    .ok_or_else(|| invalid(id, "no such float"))?
            }
            _ => return Err(invalid(id, "it has no value")),
        };
        Ok(Scalar::new(node.dtype(), register).into())
    }

    /// The same for a value of rank 0, which is read if it is in memory.
    pub(super) fn scalar(&mut self, id: NodeId) -> Result<Scalar> {
        if !self.graph.nodes[id].dims().is_empty() {
            return Err(invalid(id, "it is not of rank 0"));
        }
        // Every element of a view of a scalar is that scalar.
        let root = self.uses.root[id];
        let id = if self.graph.nodes[root].dims().is_empty() { root } else { id };
        Ok(match self.value(id)? {
            Value::Scalar(scalar) => scalar,
            Value::Array(array) => self.load(&array),
        })
    }

    /// The same as a descriptor.
    pub(super) fn array(&mut self, id: NodeId) -> Result<Array> {
        Ok(match self.value(id)? {
            Value::Scalar(scalar) => self.boxed(scalar),
            Value::Array(array) => array,
        })
    }

    /// The values of `ids` as they cross the boundary of a region.
    pub(super) fn passed(&mut self, ids: &[NodeId]) -> Result<Vec<Value>> {
        let pass = |&id: &NodeId| match self.graph.nodes[id].dims() {
            [] => self.scalar(id).map(Value::from),
            _ => self.value(id),
        };
        ids.iter().map(pass).collect()
    }

    fn boxed(&mut self, scalar: Scalar) -> Array {
        let class = self.shared.classes.add();
        let step = self.add_step(Step::Box(scalar.dtype, class));
        self.new_arrays(step, scalar.parts.to_vec(), &[(scalar.dtype, 0)], class).remove(0)
    }

    /// Takes a step that gives arrays of these dtypes and ranks. They are taken to be new.
    pub(super) fn new_arrays(
        &mut self,
        step: u32,
        inputs: Vec<Reg>,
        types: &[(DType, usize)],
        class: Class,
    ) -> Vec<Array> {
        let flags = self.b().integer((WHOLE | WRITABLE) as i64);
        let arrays = self.arrays_of(step, inputs, types, class).into_iter();
        arrays.map(|array| Array { flags, ..array }).collect()
    }

    /// The same for arrays that may be views.
    pub(super) fn arrays_of(
        &mut self,
        step: u32,
        inputs: Vec<Reg>,
        types: &[(DType, usize)],
        class: Class,
    ) -> Vec<Array> {
        let kinds: Vec<_> = types.iter().flat_map(|&(_, rank)| Array::kinds(rank)).collect();
        let mut outputs = self.b().allocating_step(step, inputs, &kinds).into_iter();
        types.iter().map(|&ty| self.given_array(ty, class, &mut outputs)).collect()
    }

    /// Takes an array from the outputs of a step.
    pub(super) fn given_array(
        &mut self,
        ty: (DType, usize),
        class: Class,
        outputs: &mut impl Iterator<Item = Reg>,
    ) -> Array {
        let array = Array::read(ty, class, outputs);
        array.dims.iter().for_each(|&dim| self.b().promise(dim, (0, LONGEST_AXIS as i64)));
        array.strides.iter().for_each(|&stride| self.b().expect(stride, ty.0.itemsize() as i64));
        array
    }

    fn constant(&mut self, id: NodeId, literal: &Literal) -> Result<Value> {
        let (node, dtype) = (&self.graph.nodes[id], self.graph.nodes[id].dtype());
        let dims = node.dims().iter().map(|dim| usize::try_from(dim.as_const()?).ok());
        let layout =
            dims.collect::<Option<_>>().and_then(|dims| Layout::row_major(dims, dtype.itemsize()));
        let layout = layout.filter(|layout| layout.len() * dtype.itemsize() == literal.size());
        let layout = layout.ok_or_else(|| invalid(id, "the bytes do not match the sizes"))?;
        if layout.dims.is_empty() {
            let mut bytes = [0; 16];
            bytes[..literal.size()].copy_from_slice(&literal.to_bytes());
            let bits = u128::from_le_bytes(bytes);
            let words = unpack(dtype, [bits as u64, (bits >> 64) as u64]);
            let part = |&bits: &u64| self.shared.builder.constant(cell(dtype).kind(), bits);
            return Ok(
                Scalar { dtype, parts: words[..parts(dtype)].iter().map(part).collect() }.into()
            );
        }
        let (tables, b) = (&mut self.shared.tables, &mut self.shared.builder);
        let is_same = |x: &Table| {
            (x.elements.as_ptr(), x.dtype, &x.layout) == (literal.as_ptr(), dtype, &layout)
        };
        let position = tables.iter().position(is_same).unwrap_or(tables.len());
        let array = Array {
            dtype,
            class: self.shared.classes.add(),
            owner: b.constant(Kind::Owner, (self.shared.arguments + position) as u64),
            flags: b.integer(WHOLE as i64),
            data: b.integer(literal.as_ptr().expose_provenance() as i64),
            dims: layout.dims.iter().map(|&dim| b.integer(dim as i64)).collect(),
            strides: layout.strides.iter().map(|&stride| b.integer(stride as i64)).collect(),
        };
        if position == tables.len() {
            tables.push(Table { dtype, layout, elements: literal.clone() });
        }
        Ok(array.into())
    }
}
