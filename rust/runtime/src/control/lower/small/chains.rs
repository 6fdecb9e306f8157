//! Runs of float arithmetic on small arrays, as one call of the chain kernel.
//!
//! If that raises a flag, or an operand is not dense, the operations are done again one at a time.

use anyshape_graph::{NodeId, Op};
use anyshape_kernels::{Link, MAX_LINKS};
use anyshape_native::Kind;

use crate::control::lower::value::{Array, Value};
use crate::control::lower::{Body, Result};
use crate::control::small::Chain;
use crate::control::small::MOST_IN_ORDER;
use crate::control::step::Step;
use crate::routine::{self, Routine};

impl Body<'_> {
    /// The link that computes `id` from its first operand.
    fn link(&self, id: NodeId) -> Option<(Link, anyshape_kernels::ChainKernel)> {
        let node = &self.graph.nodes[id];
        let operands = node.operands.iter().map(|&operand| self.graph.nodes[operand].dtype());
        let dtypes: Vec<_> = operands.chain([node.dtype()]).collect();
        let is_map = matches!(node.op, Op::Map(_)) && self.roles.is_bulk[id];
        match routine::find(&node.op, &dtypes, self.toolkit.kernels, self.toolkit) {
            Some(Routine::Link(link, kernel)) if is_map => Some((link, kernel)),
            _ => None,
        }
    }

    /// How many of `members`, from the first, make a chain: each is needed only by the next.
    pub fn chain_length(&mut self, members: &[NodeId]) -> Result<usize> {
        if self.link(members[0]).is_none() {
            return Ok(1);
        }
        let dims = self.array(members[0])?.dims;
        let volume: Option<i64> = dims.iter().map(|&dim| self.shared.builder.value(dim)).product();
        if volume.is_some_and(|volume| volume <= MOST_IN_ORDER as i64) {
            return Ok(1);
        }
        let follows = |pair: &&[NodeId]| {
            let operands = &self.graph.nodes[pair[1]].operands;
            let uses = operands.iter().filter(|&&operand| self.uses.root[operand] == pair[0]);
            self.link(pair[1]).is_some()
                && self.uses.last[pair[0]] == pair[1].index()
                && !self.roles.is_written[pair[0]]
                && uses.eq([&pair[0]])
        };
        Ok(1 + members.windows(2).take(MAX_LINKS - 1).take_while(follows).count())
    }

    /// Computes the last of `members`, which are a chain, into `result`.
    pub fn run_chain(&mut self, members: &[NodeId], result: &Array) -> Result<()> {
        let (graph, mut links, mut kernel) = (self.graph, Vec::new(), None);
        let mut inputs = vec![graph.nodes[members[0]].operands[0]];
        for (position, &id) in members.iter().enumerate() {
            let ((link, own), operands) =
                (self.link(id).expect("it is one"), &graph.nodes[id].operands);
            let is_swapped = position > 0 && operands[0] != members[position - 1];
            links.push(if is_swapped { link.swapped() } else { link });
            inputs.extend(operands.get(usize::from(!is_swapped)));
            kernel = Some(own);
        }
        let inputs: Vec<_> = inputs.into_iter().map(|x| self.operand(x)).collect::<Result<_>>()?;
        let [zero, one] = [0, 1].map(|value| self.b().integer(value));
        let mut words = [&[one], &result.dims[..]].concat().split_off(result.dims.len() - 1);
        for (position, operand) in [&result.clone().into()].into_iter().chain(&inputs).enumerate() {
            match operand {
                Value::Scalar(scalar) => words.extend([scalar.parts[0], zero, zero]),
                Value::Array(array) => {
                    self.check_sizes(members[0], array, &result.dims)?;
                    self.note_access(array, position == 0);
                    words.push(array.data);
                    words
                        .extend(&[&[zero], &array.strides[..]].concat()[array.strides.len() - 1..]);
                }
            }
        }
        let is_scalar = inputs.iter().map(|input| matches!(input, Value::Scalar(_))).collect();
        let (kernel, itemsize) = (kernel.expect("there is a link"), result.dtype.itemsize());
        self.hold_warnings();
        let step = self.add_step(Step::Chain(Chain { kernel, links, is_scalar, itemsize }));
        let has_failed = self.b().step(step, words, &[Kind::Int])[0];
        self.b().promise(has_failed, (0, 1));

        let (again, _) = self.arm((has_failed, true), |this| {
            let (&last, earlier) = members.split_last().expect("there is a link");
            for &id in earlier {
                let temporary = this.array(id)?;
                this.compute_into(id, &temporary)?;
            }
            this.compute_into(last, result).map(|()| Vec::new())
        })?;
        let (done, _) = self.arm((has_failed, false), |_| Ok(Vec::new()))?;
        let may_hold = self.b().branch(has_failed, [again, done])[0];
        self.reset_held_warnings(may_hold);
        Ok(())
    }
}
