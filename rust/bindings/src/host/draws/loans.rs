//! Lending a generator's state to a loop, and taking it back.
//!
//! One of NumPy's is lent with its lock held. A `random.Random` has no lock but the GIL, which the
//! loop then keeps. A subclass, or a bit generator that is not NumPy's own, is never lent, since it
//! may run Python.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyshape_runtime::Loan;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyDict, PyFloat, PyString, PyType};
use pyo3::{ffi, intern};

use super::pcg::Pcg;
use super::source::{Bits, Source, Spare};
use super::twister::{Twister, WORDS};
use crate::Object;
use crate::invoke::Invoke;

const BIT_GENERATORS: [&str; 5] = ["PCG64", "MT19937", "PCG64DXSM", "Philox", "SFC64"];
/// The methods of `random.Random` that its other methods call.
const PYTHONS_PRIMITIVES: [&str; 4] = ["random", "getrandbits", "_randbelow", "randrange"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Generator,
    Legacy,
    Python,
}

/// What has been learnt of a class from an instance of our own.
struct Anatomy {
    class: Py<PyType>,
    /// Where an instance has its [`Twister`], or its [`Spare`] if it is a `RandomState`.
    offset: usize,
    bit_generators: Vec<Py<PyAny>>,
    /// The class of a `Generator`'s usual bit generator, and where that has its [`Pcg`].
    pcg: Option<(Py<PyType>, usize)>,
    /// The name and the value of each of `PYTHONS_PRIMITIVES`.
    primitives: Vec<(Py<PyString>, Py<PyAny>)>,
}

static ANATOMIES: [PyOnceLock<Option<Anatomy>>; Class::ALL.len()] =
    [const { PyOnceLock::new() }; Class::ALL.len()];

impl Class {
    pub const ALL: [Self; 3] = [Self::Generator, Self::Legacy, Self::Python];

    /// Its name in a host call.
    pub fn name(self) -> &'static str {
        ["numpy.random.Generator", "numpy.random.RandomState", "random.Random"][self as usize]
    }

    /// Where it is defined. The public names may be mocks.
    pub fn module(self) -> &'static str {
        ["numpy.random._generator", "numpy.random.mtrand", "random"][self as usize]
    }

    /// A new instance, which is the same each time. After this, instances can be lent.
    pub fn seeded(self, py: Python<'_>) -> PyResult<Object<'_>> {
        let maker = ["default_rng", "RandomState", "Random"][self as usize];
        let make = || py.import(self.module())?.invoke_method(maker, (2024,));
        if ANATOMIES[self as usize].get(py).is_none() {
            let _ = ANATOMIES[self as usize].set(py, self.examine(&make()?)?);
        }
        make()
    }

    /// All the state of an instance, in a form that `==` compares.
    pub fn state<'py>(self, instance: &Object<'py>) -> PyResult<Object<'py>> {
        match self {
            Self::Generator => instance.getattr("bit_generator")?.getattr("state"),
            Self::Legacy => {
                let state = instance.invoke_method("get_state", ())?;
                let state = state.py().get_type::<pyo3::types::PyList>().invoke((state,))?;
                state.set_item(1, state.get_item(1)?.invoke_method("tobytes", ())?)?;
                Ok(state)
            }
            Self::Python => instance.invoke_method("getstate", ()),
        }
    }

    fn examine(self, instance: &Object<'_>) -> PyResult<Option<Anatomy>> {
        let (py, class) = (instance.py(), instance.get_type());
        let (mut bit_generators, mut primitives) = (Vec::new(), Vec::new());
        if self == Self::Python {
            for name in PYTHONS_PRIMITIVES.map(|name| PyString::intern(py, name)) {
                primitives.push((name.clone().unbind(), class.getattr(name)?.unbind()));
            }
        } else {
            let module = py.import("numpy.random._pickle")?;
            for name in BIT_GENERATORS {
                bit_generators.push(module.getattr(name)?.unbind());
            }
        }
        let offset = match self {
            Self::Generator => Some(0),
            Self::Legacy => {
                instance.invoke_method("standard_normal", ())?;
                let value: f64 = self.state(instance)?.get_item(4)?.extract()?;
                let is_it = |spare: &Spare| spare.is_kept == 1 && spare.value == value;
                // SAFETY: any bits are a `Spare`.
                unsafe { find_within(instance, is_it) }
            }
            Self::Python => {
                let words: Vec<u32> = self.state(instance)?.get_item(1)?.extract()?;
                let is_it = |twister: &Twister| {
                    words.split_last() == Some((&(twister.next as u32), &twister.words[..]))
                        && twister.next == WORDS as c_int
                };
                // SAFETY: any bits are a `Twister`.
                unsafe { find_within(instance, is_it) }
            }
        };
        let (class, pcg) =
            (class.unbind(), if self == Self::Generator { find_pcg(instance)? } else { None });
        Ok(offset.map(|offset| Anatomy { class, offset, bit_generators, pcg, primitives }))
    }
}

fn find_pcg(generator: &Object<'_>) -> PyResult<Option<(Py<PyType>, usize)>> {
    let owner = generator.getattr("bit_generator")?;
    if owner.get_type().name()? != "PCG64" {
        return Ok(None);
    }
    let numbers = owner.getattr("state")?.get_item("state")?;
    let [state, increment] = ["state", "inc"].map(|key| numbers.get_item(key)?.extract());
    let known = Pcg { state: state?, increment: increment? };
    // SAFETY: any bits are a `Pcg`.
    let offset = unsafe { find_within(&owner, |pcg: &Pcg| *pcg == known) };
    Ok(offset.map(|offset| (owner.get_type().unbind(), offset)))
}

/// The offset of the first `T` among the fields of `object` that `is_it`.
///
/// # Safety
///
/// Any bits must be a valid `T`.
unsafe fn find_within<T>(object: &Object<'_>, is_it: impl Fn(&T) -> bool) -> Option<usize> {
    // SAFETY: the class of a live object is live.
    let size = unsafe { (*object.get_type_ptr()).tp_basicsize } as usize;
    let offsets = size_of::<ffi::PyObject>()..=size.checked_sub(size_of::<T>())?;
    // SAFETY: it lies within the object, and is aligned as that is.
    let at = |offset: usize| unsafe { &*object.as_ptr().byte_add(offset).cast::<T>() };
    offsets.step_by(align_of::<T>()).find(|&offset| is_it(at(offset)))
}

/// The locks that all loans hold. It is used only under the GIL, so a fork never finds it in use.
fn held_locks() -> MutexGuard<'static, Vec<Py<PyAny>>> {
    static HELD: Mutex<Vec<Py<PyAny>>> = Mutex::new(Vec::new());
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frees those locks in a new child, where their threads do not exist. The thread that forks has no
/// loan, since it is running Python.
#[pyfunction]
pub fn free_lent_generators(py: Python<'_>) -> PyResult<()> {
    let locks = std::mem::take(&mut *held_locks());
    locks.iter().try_for_each(|lock| lock.bind(py).invoke_method("_at_fork_reinit", ()).map(drop))
}

/// One generator that is lent. Dropping it ends the loan.
struct Lent<'py> {
    generator: Object<'py>,
    /// It never moves.
    source: Rc<Source>,
    holds: Holds<'py>,
}

enum Holds<'py> {
    /// The bit generator, and its lock unless an earlier loan has that.
    NumPy(Object<'py>, Option<Object<'py>>),
    /// The instance's attributes, and its spare normal number, which goes back among them.
    Python(Bound<'py, PyDict>, Rc<Cell<Spare>>),
}

/// The generators that one call has borrowed.
#[derive(Default)]
pub struct Loans<'py>(RefCell<Vec<Lent<'py>>>);

impl<'py> Loans<'py> {
    /// Lends `generator`, if it is of the class of that number. It never waits, and runs no Python.
    pub fn lend(&self, generator: Object<'py>, class: u8) -> Option<Loan> {
        let (class, mut all) = (Class::ALL[usize::from(class)], self.0.borrow_mut());
        let anatomy = ANATOMIES[class as usize].get(generator.py())?.as_ref()?;
        if !generator.get_type().is(&anatomy.class) {
            return None;
        }
        let position = all.iter().position(|lent| lent.generator.is(&generator));
        if position.is_none() {
            let inside = generator.as_ptr().wrapping_byte_add(anatomy.offset);
            let (source, holds) = match class {
                Class::Python => borrow_pythons(&generator, anatomy, inside.cast())?,
                Class::Legacy => borrow_numpys(&generator, anatomy, inside.cast(), &all)?,
                Class::Generator => borrow_numpys(&generator, anatomy, null_mut(), &all)?,
            };
            all.push(Lent { generator, source: source.into(), holds });
        }
        let address =
            Rc::as_ptr(&all[position.unwrap_or(all.len() - 1)].source).expose_provenance();
        Some(Loan { address: address as u64, needs_host_lock: class == Class::Python })
    }

    pub fn end(&self) {
        self.0.borrow_mut().clear();
    }
}

fn borrow_numpys<'py>(
    generator: &Object<'py>,
    anatomy: &Anatomy,
    spare: *mut Spare,
    earlier: &[Lent<'py>],
) -> Option<(Source, Holds<'py>)> {
    let py = generator.py();
    let owner = generator.getattr(intern!(py, "_bit_generator")).ok()?;
    anatomy.bit_generators.iter().find(|class| owner.get_type().is(class))?;
    let capsule = owner.getattr(intern!(py, "capsule")).ok()?.cast_into::<PyCapsule>().ok()?;
    // SAFETY: the name vouches for the layout.
    let bits =
        unsafe { capsule.pointer_checked(Some(c"BitGenerator")).ok()?.cast::<Bits>().read() };
    let is_locked = earlier
        .iter()
        .any(|lent| matches!(&lent.holds, Holds::NumPy(other, _) if other.is(&owner)));
    let lock = if is_locked { None } else { Some(owner.getattr(intern!(py, "lock")).ok()?) };
    if let Some(lock) = &lock {
        let is_acquired = lock.invoke_method(intern!(py, "acquire"), (false,)).ok()?;
        is_acquired.is_truthy().ok()?.then_some(())?;
        held_locks().push(lock.clone().unbind());
    }
    let pcg = anatomy.pcg.as_ref().filter(|(class, _)| owner.get_type().is(class));
    let pcg =
        pcg.map_or(null_mut(), |&(_, offset)| owner.as_ptr().wrapping_byte_add(offset).cast());
    Some((Source { bits, spare, pcg }, Holds::NumPy(owner, lock)))
}

fn borrow_pythons<'py>(
    generator: &Object<'py>,
    anatomy: &Anatomy,
    twister: *mut Twister,
) -> Option<(Source, Holds<'py>)> {
    let (py, class) = (generator.py(), generator.get_type());
    let own = generator.getattr(intern!(py, "__dict__")).ok()?.cast_into::<PyDict>().ok()?;
    // A test may have replaced a method, on the instance or on the class.
    let is_unchanged = |(name, value): &(Py<PyString>, Py<PyAny>)| {
        own.contains(name).is_ok_and(|has| !has) && class.getattr(name).is_ok_and(|x| x.is(value))
    };
    anatomy.primitives.iter().all(is_unchanged).then_some(())?;
    let spare = Rc::new(Cell::new(match own.get_item(intern!(py, "gauss_next")).ok()?? {
        none if none.is_none() => Spare::default(),
        number => Spare { is_kept: 1, value: number.cast_exact::<PyFloat>().ok()?.value() },
    }));
    Some((
        Source { bits: Twister::bits(twister), spare: spare.as_ptr(), pcg: null_mut() },
        Holds::Python(own, spare),
    ))
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let py = self.generator.py();
        let ended = match &self.holds {
            Holds::NumPy(_, None) => Ok(()),
            Holds::NumPy(_, Some(lock)) => {
                held_locks().retain(|held| !held.is(lock));
                lock.invoke_method(intern!(py, "release"), ()).map(drop)
            }
            Holds::Python(own, spare) => {
                let Spare { is_kept, value } = spare.get();
                own.set_item(intern!(py, "gauss_next"), (is_kept != 0).then_some(value))
            }
        };
        ended.unwrap_or_else(|error| error.write_unraisable(py, Some(&self.generator)));
    }
}
