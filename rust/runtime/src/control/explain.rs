//! What `explain()` says of a plan with control flow.

use anyshape_graph::Op;
use anyshape_native::{Engine, History, Serial, Spread};

use super::ControlPlan;
use super::lower::Line;

impl ControlPlan {
    /// The regions, one to a line, each above the steps of its pieces and its host calls.
    pub(crate) fn describe(&self) -> String {
        let plan = self.latest();
        let (mut lines, histories) = (Vec::new(), plan.program.histories());
        for (label, (depth, line)) in plan.outline.iter().enumerate() {
            let text = match line {
                Line::Text(text) => text.clone(),
                Line::Loop(name, origin) => {
                    let how = match histories.iter().find(|history| history.label == label) {
                        _ if self.is_interpreted => {
                            ", interpreted as ANYSHAPE_NATIVE=0 asks".into()
                        }
                        history => history.map(how_it_runs).unwrap_or_default(),
                    };
                    format!("{name}{how}  # {origin}")
                }
                Line::Piece(piece) => plan.pieces[*piece].describe(),
            };
            lines.extend(text.lines().map(|line| format!("{:1$}{line}", "", 2 * depth)));
        }
        if !self.graph.has_control_flow() {
            let is_work = |op: &&Op| matches!(op, Op::Map(_) | Op::Call(_));
            let work = self.graph.nodes.iter().map(|(_, node)| &node.op).filter(is_work);
            let names =
                work.map(|op| if let Op::Call(call) = op { call.short_name() } else { op.name() });
            let names = names.collect::<Vec<_>>().join(", ");
            lines.extend((!names.is_empty()).then(|| format!("on single numbers: {names}")));
        }
        lines.join("\n")
    }
}

/// What `explain()` says of a loop.
fn how_it_runs(history: &History) -> String {
    let engine = match history.engine {
        Engine::Unused => "",
        Engine::Native => ", as native code",
        Engine::MostlySteps => ", interpreted around its steps",
        Engine::TooLong => ", interpreted because it is too long to compile",
        Engine::Refused => ", interpreted because the system refuses code",
    };
    let spread = match history.spread {
        Ok(Spread { is_vectorised, has_lost, is_shared }) => {
            match (is_vectorised, has_lost, is_shared) {
                (true, false, true) => ", vectorised and parallel",
                (true, false, false) => ", vectorised",
                (_, _, true) => ", parallel",
                (true, true, _) => ", independent but no faster as vectors",
                (false, ..) => ", independent but so far run in order",
            }
        }
        Err(Serial::Carries) => ", in order since a turn uses a variable of the last",
        Err(Serial::StopsEarly) => ", in order since a turn may end it",
        Err(Serial::SharesElements) => {
            ", in order since turns may share an element that is written"
        }
        Err(Serial::TakesSteps) => ", in order since it makes arrays or calls Python",
    };
    [engine, spread].concat()
}
