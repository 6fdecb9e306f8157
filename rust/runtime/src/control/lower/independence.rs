//! Finding the loops whose turns keep to memory of their own.
//!
//! Each access in a body is traced back to an array that the loop was given. An array that is
//! written must have an axis along which the turn picks the position in every access, as `i` does
//! in `out[i, j] += out[i, 0]`. Whether different arrays overlap is left for each run to check.

use anyshape_graph::layout::PerAxis;
use anyshape_native::{Linear, Reg, Serial};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Body;
use super::value::{Array, Value};
use crate::control::step::{ARENA, Step, WRITABLE};
use crate::control::turns::{Reach, Window};

/// More windows would take too long to compare with each other.
const MOST_WINDOWS: usize = 32;
/// How many views of views are followed.
const MOST_VIEWS: usize = 8;

/// For each axis of an array, the one position that is picked along it, if there is just one.
type Picks = PerAxis<Option<(Reg, Linear)>>;

#[derive(Default)]
pub struct Accesses {
    /// For each view so far, its source and what it picks of that.
    views: FxHashMap<PerAxis<Reg>, (Array, Picks)>,
    /// Each array that has been read or written, and whether it was written.
    log: Vec<(Array, bool)>,
}

impl Accesses {
    pub fn len(&self) -> usize {
        self.log.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.log.truncate(len);
    }
}

/// Arrays that have the same registers here are the same elements.
fn identity(array: &Array) -> PerAxis<Reg> {
    [array.data].into_iter().chain(array.dims.iter().chain(&array.strides).copied()).collect()
}

struct Access {
    picks: Picks,
    is_write: bool,
}

impl Body<'_> {
    /// Notes that `view` is some of `source`, at these `positions` along its axes.
    pub(super) fn note_view(
        &mut self,
        view: &Array,
        source: &Array,
        positions: impl Iterator<Item = Option<Reg>>,
    ) {
        let (key, b) = (identity(view), &self.shared.builder);
        if self.scope.is_in_loop && key != identity(source) {
            let picks = positions.map(|position| position.map(|x| (x, b.position(x)))).collect();
            self.shared.accesses.views.insert(key, (source.clone(), picks));
        }
    }

    pub(super) fn note_access(&mut self, array: &Array, is_write: bool) {
        if self.scope.is_in_loop && !self.shared.builder.is_in_exit() {
            self.shared.accesses.log.push((array.clone(), is_write));
        }
    }

    /// Tells the builder whether the turns of the open loop are independent. The loop has this
    /// `index`, is `given` these values, and has made the accesses from the `first` on.
    pub(super) fn declare_turns(&mut self, index: Reg, given: &[&Value], first: usize) {
        let (steps, log) = (&self.shared.steps, &self.shared.accesses.log[first..]);
        let is_in_arena = |x: &Array| self.shared.builder.value(x.owner) == Some(ARENA as i64);
        let has_arena = log.iter().any(|(array, _)| is_in_arena(array));
        // Where arrays may be small, a piece is only for when they turn out not to be.
        let suits = |step: u32| match &steps[step as usize] {
            Step::Piece { .. } => has_arena,
            step => step.is_for_any_thread(),
        };
        if !self.shared.builder.steps().into_iter().all(suits) {
            return self.b().declare_serial(Serial::TakesSteps);
        }
        let (mut windows, mut inputs) = (Vec::new(), Vec::new());
        let are_apart = self.accesses_by_array(given, first).is_some_and(|arrays| {
            let mut add = |(array, all): (Array, Vec<Access>)| {
                self.add_windows(index, &array, &all, (&mut windows, &mut inputs))
            };
            arrays.into_iter().all(|accesses| add(accesses).is_some())
        });
        if !are_apart || windows.len() > MOST_WINDOWS {
            return self.b().declare_serial(Serial::SharesElements);
        }
        let (step, arena) = (self.add_step(Step::Turns(windows, has_arena)), self.shared.arena);
        self.b().declare_independent(step, inputs, arena.filter(|_| has_arena));
    }

    /// The accesses from the `first` on, as picks from the arrays that are `given`. It is `None` if
    /// one may be of any other memory that is shared and can change.
    fn accesses_by_array(
        &self,
        given: &[&Value],
        first: usize,
    ) -> Option<Vec<(Array, Vec<Access>)>> {
        let (Accesses { views, log }, b) = (&self.shared.accesses, &self.shared.builder);
        let mut arrays = IndexMap::new();
        for value in given {
            if let Value::Array(array) = value {
                arrays.insert(identity(array), (array.clone(), Vec::new()));
            }
        }
        for (array, is_write) in &log[first..] {
            let is_constant = b.value(array.flags).is_some_and(|x| x as u64 & WRITABLE == 0);
            if b.value(array.owner) == Some(ARENA as i64) || is_constant {
                continue;
            }
            let whole = (identity(array), array.dims.iter().map(|_| None).collect());
            let source = |(key, _): &(PerAxis<Reg>, Picks)| {
                views.get(key).map(|(source, picks)| (identity(source), picks.clone()))
            };
            let mut sources = std::iter::successors(Some(whole), source).take(MOST_VIEWS);
            let (key, picks) = sources.find(|(key, _)| arrays.contains_key(key))?;
            arrays[&key].1.push(Access { picks, is_write: *is_write });
        }
        Some(arrays.into_values().filter(|(_, accesses)| !accesses.is_empty()).collect())
    }

    /// Adds the windows on one array: one for all its `accesses`, or else one for each set of
    /// positions that do not depend on the turn, as `u[t + 1, i] = u[t, i - 1]` needs.
    fn add_windows(
        &mut self,
        index: Reg,
        array: &Array,
        accesses: &[Access],
        (windows, inputs): (&mut Vec<Window>, &mut Vec<Reg>),
    ) -> Option<()> {
        let b = &self.shared.builder;
        let fixed = |access: &Access| -> PerAxis<Option<Reg>> {
            let positions = access.picks.iter().map(|pick| pick.as_ref().map(|pick| pick.0));
            positions.map(|position| position.filter(|&x| b.depth(x) < b.depth(index))).collect()
        };
        let mut groups = IndexMap::<_, Vec<&Access>>::new();
        let (writes, reads): (Vec<_>, Vec<_>) = accesses.iter().partition(|access| access.is_write);
        writes.into_iter().for_each(|write| groups.entry(fixed(write)).or_default().push(write));
        for read in reads {
            // A read of what its own turn writes belongs with that write.
            let own = fixed(read);
            let holds_it = |(key, group): &(&PerAxis<Option<Reg>>, &Vec<&Access>)| {
                key.iter().zip(&own).all(|(theirs, ours)| theirs.is_none() || theirs == ours)
                    && self.turn_axis(index, &[group[0], read]).is_some()
            };
            let key = groups.iter().find(holds_it).map_or(own.clone(), |(key, _)| key.clone());
            groups.entry(key).or_default().push(read);
        }
        let all: Vec<_> = accesses.iter().collect();
        if !accesses.iter().any(|access| access.is_write) || self.turn_axis(index, &all).is_some() {
            let common = groups.keys().cloned().reduce(|ours, theirs| {
                ours.into_iter().zip(theirs).map(|(x, y)| x.filter(|_| x == y)).collect()
            });
            groups = [(common?, all)].into();
        }
        for (fixed, group) in groups {
            let zero = self.b().integer(0);
            let mut starts: PerAxis<_> = fixed.iter().map(|x| x.unwrap_or(zero)).collect();
            let mut axes: PerAxis<_> =
                fixed.iter().map(|x| x.map_or(Reach::All, |_| Reach::One)).collect();
            if group.iter().any(|access| access.is_write) {
                let (axis, start, reach) = self.turn_axis(index, &group)?;
                (starts[axis], axes[axis]) = (self.sum(&start), reach);
            }
            inputs.extend(Value::from(array.clone()).registers().into_iter().chain(starts));
            windows.push(Window { dtype: array.dtype, axes });
        }
        Some(())
    }

    /// An axis along which no two turns of these `accesses` meet, and where the first turn starts.
    fn turn_axis(&self, index: Reg, accesses: &[&Access]) -> Option<(usize, Linear, Reach)> {
        let b = &self.shared.builder;
        (0..accesses[0].picks.len()).find_map(|axis| {
            let position = |access: &Access| Some(access.picks[axis].as_ref()?.1.clone());
            let model = position(accesses[0])?;
            let step = model.terms().iter().find(|term| term.0 == index)?.1;
            let offsets =
                accesses.iter().map(|access| position(access)?.plus(-1, &model)?.as_const());
            let offsets: Vec<_> = offsets.collect::<Option<_>>()?;
            let (least, most) = (*offsets.iter().min()?, *offsets.iter().max()?);
            let start = model.plus(-step, &index.into())?.plus(1, &least.into())?;
            let is_invariant = start.terms().iter().all(|term| b.depth(term.0) < b.depth(index));
            let count = most.checked_sub(least)?.checked_add(1)?;
            (is_invariant && count <= step.abs()).then_some((
                axis,
                start,
                Reach::ByTurn { count, step },
            ))
        })
    }
}
