//! Adding the nodes of a backward pass.
//!
//! Invariant: a cotangent has the sizes of its value, or rank 0 if all its elements are equal.
//! Sizes are copied from the forward pass and never assumed, so a gradient adds no guard.

use anyshape_types::{DType, SymInt};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::expr::{Expr, equal, isfinite, select};
use crate::error::Result;
use crate::{Axes, AxisIndex, Builder, Dims, IndexMap, NodeId, Op, Ufunc};

/// The elementwise nodes and the constants that a sweep has added, so that it adds none twice.
#[derive(Debug)]
pub(super) struct Emitted {
    first: NodeId,
    maps: FxHashMap<(Ufunc, SmallVec<[NodeId; 3]>), NodeId>,
    constants: FxHashMap<(u64, DType), NodeId>,
}

impl Emitted {
    pub fn new(builder: &Builder) -> Self {
        let first = NodeId::new(builder.nodes().len());
        Self { first, maps: FxHashMap::default(), constants: FxHashMap::default() }
    }

    /// Whether `node` is of the backward pass.
    pub fn holds(&self, node: NodeId) -> bool {
        node >= self.first
    }
}

pub(super) struct Emitter<'a> {
    pub builder: &'a mut Builder,
    pub emitted: &'a mut Emitted,
}

impl Emitter<'_> {
    pub fn is_uniform(&self, value: NodeId) -> bool {
        self.builder.nodes()[value].dims().is_empty()
    }

    pub fn constant(&mut self, value: f64, dtype: DType) -> Result<NodeId> {
        if let Some(&known) = self.emitted.constants.get(&(value.to_bits(), dtype)) {
            return Ok(known);
        }
        let wide = self.builder.constant(DType::Float64, &[], &value.to_ne_bytes())?;
        let node = self.builder.converted(wide, dtype)?;
        self.emitted.constants.insert((value.to_bits(), dtype), node);
        Ok(node)
    }

    /// The number that `value` is, if it is a constant.
    pub fn known(&self, value: NodeId) -> Option<f64> {
        let node = &self.builder.nodes()[value];
        match (&node.op, node.dtype()) {
            _ if !node.dims().is_empty() => None,
            (Op::Constant(literal), DType::Bool) => Some(literal.to_bytes()[0].into()),
            (Op::Constant(literal), DType::Float64) => {
                Some(f64::from_ne_bytes(literal.to_bytes().try_into().ok()?))
            }
            (Op::Cast(_), DType::Float64) => self.known(node.operands[0]),
            (Op::Cast(_), DType::Float32) => Some(f64::from(self.known(node.operands[0])? as f32)),
            _ => None,
        }
    }

    /// The value of `formula`, whose numbers are of `dtype`.
    pub fn emit(&mut self, formula: &Expr, variables: &[NodeId], dtype: DType) -> Result<NodeId> {
        match formula {
            Expr::Variable(position) => Ok(variables[*position]),
            Expr::Value(value) => Ok(*value),
            Expr::Constant(value) => self.constant(*value, dtype),
            Expr::Apply(name, arguments) => {
                let operands = arguments.iter().map(|part| self.emit(part, variables, dtype));
                let operands = operands.collect::<Result<_>>()?;
                self.apply(name, operands, dtype)
            }
        }
    }

    /// The value of a formula with no variables, in the dtype of `like`.
    pub fn eval(&mut self, formula: Expr, like: NodeId) -> Result<NodeId> {
        self.emit(&formula, &[], self.builder.dtype(like))
    }

    fn apply(
        &mut self,
        name: &str,
        operands: SmallVec<[NodeId; 3]>,
        dtype: DType,
    ) -> Result<NodeId> {
        let known: SmallVec<[_; 3]> = operands.iter().map(|&operand| self.known(operand)).collect();
        match (name, &known[..]) {
            ("multiply", [Some(1.0), _]) | ("add", [Some(0.0), _]) => return Ok(operands[1]),
            ("multiply" | "divide" | "power", [_, Some(1.0)]) => return Ok(operands[0]),
            ("power", [_, Some(2.0)]) => return self.apply("square", operands[..1].into(), dtype),
            ("multiply", [Some(a), Some(b)]) => return self.constant(a * b, dtype),
            ("subtract", [Some(a), Some(b)]) => return self.constant(a - b, dtype),
            ("negative", [Some(a)]) => return self.constant(-a, dtype),
            ("equal", [Some(a), Some(b)]) if a != b => {
                return self.builder.constant(DType::Bool, &[], &[0]);
            }
            ("logical_and", [Some(0.0), _]) => return Ok(operands[0]),
            ("where", [Some(0.0), ..]) => return Ok(operands[2]),
            _ => {}
        }
        let key = (Ufunc::from_name(name).expect("rules use only the table's ufuncs"), operands);
        if let Some(&known) = self.emitted.maps.get(&key) {
            return Ok(known);
        }
        let shaped = key.1.iter().find(|&&operand| !self.is_uniform(operand));
        let dims = shaped.map(|&operand| self.builder.dims(operand)).unwrap_or_default();
        let dtype = if key.0.is_predicate() { DType::Bool } else { dtype };
        let node = self.builder.push(Op::Map(key.0), &key.1, dtype, dims)?;
        self.emitted.maps.insert(key, node);
        Ok(node)
    }

    /// `value` with 0 wherever `is_gap`, if it could be infinite or NaN there.
    pub fn cleared(&mut self, value: NodeId, is_gap: Expr) -> Result<NodeId> {
        let cleared = select(is_gap, 0.0, value);
        // A cotangent can be zero by chance, as at a minimum, and still have a derivative.
        let has_derivative = self.builder.tapes.open > 0;
        self.eval(
            if has_derivative { select(isfinite(value), value, cleared) } else { cleared },
            value,
        )
    }

    /// `share`, which is linear in the cotangent `g`, with 0 wherever `g` is 0.
    pub fn without_gaps(&mut self, share: NodeId, g: NodeId) -> Result<NodeId> {
        if self.keeps_zeros(share, g) {
            return Ok(share);
        }
        let is_gap = self.eval(equal(g, 0.0), g)?;
        self.cleared(share, is_gap.into())
    }

    /// Whether `value` is sure to be 0 wherever `g` is.
    fn keeps_zeros(&self, value: NodeId, g: NodeId) -> bool {
        if value == g || self.known(value) == Some(0.0) {
            return true;
        }
        let node = &self.builder.nodes()[value];
        let keeps = |operand| value > g && self.keeps_zeros(operand, g);
        match (node.op.name(), &node.operands[..]) {
            ("negative", &[x]) => keeps(x),
            ("multiply" | "divide", &[x, by]) => {
                self.known(by).is_some_and(f64::is_normal) && keeps(x)
            }
            ("where", &[_, yes, no]) => keeps(yes) && keeps(no),
            _ => false,
        }
    }

    /// The view of `value` that `map` picks.
    pub fn view(&mut self, value: NodeId, map: IndexMap, dims: Dims) -> Result<NodeId> {
        if self.is_uniform(value) { Ok(value) } else { self.builder.view(value, map, dims) }
    }

    /// `folded`, which lacks the `axes` of `dims`, repeated along them.
    pub fn spread(&mut self, folded: NodeId, axes: Axes, dims: &Dims) -> Result<NodeId> {
        let kept = (Axes::all(dims.len()) - axes).iter().map(AxisIndex::along);
        self.view(folded, kept.collect(), dims.clone())
    }

    /// `value` with all of the sizes `dims`, even if it is uniform.
    pub fn full(&mut self, value: NodeId, dims: &Dims) -> Result<NodeId> {
        if !self.is_uniform(value) {
            return Ok(value);
        }
        self.builder.view(value, IndexMap::default(), dims.clone())
    }
}

/// The axes that a view of sizes `dims` broadcasts along, and its map and sizes without them.
pub(super) fn without_repeats(map: &IndexMap, dims: &Dims) -> (Axes, IndexMap, Dims) {
    let moves = |index: &AxisIndex| index.axis.filter(|_| index.step != SymInt::ZERO);
    let moving: Axes = map.0.iter().filter_map(moves).collect();
    let renumbered = |index: &AxisIndex| AxisIndex {
        axis: moves(index).and_then(|axis| moving.iter().position(|other| other == axis)),
        ..index.clone()
    };
    let sizes = moving.iter().map(|axis| dims[axis].clone()).collect();
    (Axes::all(dims.len()) - moving, map.0.iter().map(renumbered).collect(), sizes)
}
