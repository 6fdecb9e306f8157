//! A loaded graph with its plan.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyshape_file::manifest::{Get, Manifest, Value};
use anyshape_file::{FileError, Header, SavedGraph};
use anyshape_graph::{Graph, InputKind, Op};
use anyshape_runtime::{Argument, Flags, GraphExecutor, Kernels, Scalars, has_routine};
use anyshape_types::DType;

use crate::array::Array;
use crate::host::Standalone;
use crate::{Error, Input, Output, functions, results};

/// A saved graph that is ready to run. Any number of threads may run it at once.
pub struct Model {
    executor: GraphExecutor,
    manifest: Manifest,
    /// The graph's inputs, of which those that a call gives are only placeholders.
    inputs: Vec<Argument<Array>>,
    constants: Vec<Option<Array>>,
}

/// Each operation of `graph` that only NumPy can do, with its line.
fn needs(graph: &Graph) -> Vec<String> {
    let mut needs = Vec::new();
    for body in graph.with_bodies() {
        for (id, node) in body.nodes.iter() {
            let what = match &node.op {
                Op::Call(call) if functions::can_run(body, node, call) => continue,
                Op::Call(call) => format!("`{}`", call.function),
                _ if has_routine(body, node, Kernels::best(), &Standalone) => continue,
                op => format!("`{}` of {}", op.name(), body.nodes[node.operands[0]].dtype()),
            };
            needs.push(format!("{what} at {}", body.origin(id)));
        }
    }
    let mut seen = HashSet::new();
    needs.retain(|need| seen.insert(need.clone()));
    needs
}

fn damaged(reason: impl ToString) -> Error {
    FileError::Damaged(reason.to_string()).into()
}

impl Model {
    /// Reads a file that `Graph.save` has written, and compiles its graph.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.by_ref().take(Header::SIZE as u64).read_to_end(&mut bytes)?;
        Header::read(&bytes, file.metadata()?.len())?;
        file.read_to_end(&mut bytes)?;
        Self::from_bytes(&bytes)
    }

    /// The same for the bytes of such a file, as `include_bytes!` gives them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let SavedGraph { graph, manifest, data, .. } = SavedGraph::from_bytes(bytes)?;
        let needs: Vec<_> = needs(&graph).into_iter().chain(results::needs(&manifest)).collect();
        if !needs.is_empty() {
            return Err(Error::NeedsNumPy(needs));
        }
        let mut inputs = vec![Argument::Int(0); graph.inputs.len()];
        for read in manifest.reads.iter().filter(|read| read.get == Get::Stored) {
            let (Some(input), Some(value)) = (read.checks.input, &read.key) else { continue };
            inputs[input] = match value {
                &Value::Int(number) => Argument::Int(number),
                &Value::Float(bits) => Argument::Float(f64::from_bits(bits)),
                Value::Array(x) | Value::Scalar(x) => Argument::Array(results::stored(x, data)?),
                _ => unreachable!("the file has been checked"),
            };
        }
        let constants = results::constants(&manifest, data)?;
        let executor = GraphExecutor::new(graph.into(), Kernels::best(), &Standalone);
        Ok(Self { executor: executor.map_err(damaged)?, manifest, inputs, constants })
    }

    /// The name of the function that was traced.
    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    /// The name and the type of each input that [`run`](Self::run) takes.
    ///
    /// They are the function's arguments in order, with the items of a tuple, a list or a dict in
    /// the place of that. An argument that is no array or number keeps the value that it had.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = &anyshape_graph::Input> {
        self.manifest.parameters.iter().map(|&input| &self.executor.graph().inputs[input])
    }

    /// Runs the graph. Returns the arrays and numbers of the function's result, in order.
    ///
    /// Arithmetic gives infinities and NaNs as NumPy's does, but with no warning.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = Input<'a>>,
    ) -> Result<Vec<Output<'a>>, Error> {
        let inputs = self.all_inputs(inputs.into_iter().collect())?;
        let outputs = match self.executor.run(&Standalone, &inputs, Flags::NONE) {
            Err(anyshape_runtime::RunError::Mismatch(_)) => return Err(self.mismatch(&inputs)),
            ran => ran?,
        };
        let Self { manifest, constants, .. } = self;
        let sources = results::Sources { manifest, constants, inputs: &inputs, outputs: &outputs };
        let leaves = sources.leaves().ok_or_else(|| damaged("its result cannot be made"))?;
        Ok(leaves.into_iter().map(Output::new).collect())
    }

    fn all_inputs(&self, given: Vec<Input<'_>>) -> Result<Vec<Argument<Array>>, Error> {
        if given.len() != self.parameters().len() {
            let wanted: Vec<_> = self.parameters().map(ToString::to_string).collect();
            let (name, wanted, count) = (self.name(), wanted.join(", "), given.len());
            return Err(Error::Mismatch(format!(
                "`{name}` takes ({wanted}), and is given {count}"
            )));
        }
        let (mut inputs, reads) = (self.inputs.clone(), &self.manifest.reads);
        for (&position, input) in self.manifest.parameters.iter().zip(given) {
            inputs[position] = input.into_argument()?;
        }
        // The function uses these NumPy scalars as Python numbers too.
        for read in reads.iter().filter(|read| read.get == Get::Number) {
            let scalar = read.of.and_then(|of| inputs[reads[of].checks.input?].array()).cloned();
            let wrong = |what| Error::Mismatch(format!("`{}` must be {what}", read.label));
            let scalar = scalar.ok_or_else(|| wrong("an array with no sizes".into()))?;
            if let Some(Value::Bool(truth)) = read.checks.equals {
                (scalar.to_int() == Some(truth.into()))
                    .then_some(())
                    .ok_or(wrong(truth.to_string()))?;
            } else if let Some(position) = read.checks.input {
                let number = number(&scalar, &self.executor.graph().inputs[position].kind);
                inputs[position] = number.ok_or_else(|| wrong("a number of its dtype".into()))?;
            } else {
                return Err(wrong("one that only Python can check".into()));
            }
        }
        Ok(inputs)
    }

    #[cold]
    fn mismatch(&self, inputs: &[Argument<Array>]) -> Error {
        let (executor, mut scalars) = (&self.executor, Scalars::default());
        let Err(mismatch) = executor.admit(inputs, &mut scalars) else {
            return Error::Mismatch("the graph does not fit this call".into());
        };
        let (words, origin) = executor.spec().describe(executor.graph(), mismatch, &scalars);
        let line = origin.filter(|at| at.line > 0).map(|at| format!(", at {at}"));
        Error::Mismatch(format!(
            "the graph does not fit this call: {words}{}",
            line.unwrap_or_default()
        ))
    }
}

fn number(scalar: &Array, kind: &InputKind) -> Option<Argument<Array>> {
    Some(match (kind, scalar.dtype()) {
        (InputKind::Int(_), _) => Argument::Int(scalar.to_int()?),
        (_, DType::Float32) => Argument::Float((*scalar.to_vec::<f32>().ok()?.first()?).into()),
        _ => Argument::Float(*scalar.to_vec().ok()?.first()?),
    })
}
