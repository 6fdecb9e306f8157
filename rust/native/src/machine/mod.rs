//! Loops as machine code, through Cranelift.
//!
//! The unit of compilation is a nest of loops. Its code reads what it needs from the interpreter's
//! registers, and leaves there what the loop carries. It has the interpreter take each step and run
//! each exit, so the two cannot disagree about those.
//!
//! A nest is compiled when it is first reached, for the [likely](crate::Builder::expect) values that
//! registers then have, such as unit strides. If other values come, it is compiled again without them.

mod alarms;
mod flow;
mod forward;
mod hoist;
mod loops;
mod ops;
mod shortcuts;

use std::any::Any;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{LazyLock, OnceLock};

use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, types};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};

use crate::interpret::{Interpreter, Stop};
use crate::live::free_in_loop;
use crate::op::Op;
use crate::program::{Call, Exit, Inst, Loop, Program, Reg, walk};

/// A longer nest would take too long to compile.
const MOST_INSTRUCTIONS: usize = 20_000;
/// A step that allocates takes about as long as the interpreter needs for this many instructions.
const COST_OF_ALLOCATING: usize = 32;

static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
    for (name, value) in [
        // The builder has placed each instruction. Cranelift's optimiser would move some back into loops.
        ("opt_level", "none"),
        ("enable_verifier", verifies),
        ("is_pic", "false"),
        ("use_colocated_libcalls", "false"),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).ok()?;
    }
    cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
});

/// How a loop has run so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// As machine code of its own.
    Native,
    /// As a part of the loop around it, or not at all.
    Unused,
    /// Interpreted, since its steps take nearly all of its time.
    MostlySteps,
    /// Interpreted, since it has too many instructions.
    TooLong,
    /// Interpreted, since the system has refused executable memory or Cranelift does not know the CPU.
    Refused,
}

/// The machine code of a nest: for the values first seen, for those that have recurred, and for any.
#[derive(Default)]
pub(crate) struct Versions([OnceLock<Result<Code, Engine>>; 3]);

impl fmt::Debug for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine().fmt(f)
    }
}

/// Takes a [`Context`] and the registers. Returns [`DONE`], [`FAILED`], or 2 more than the position
/// of an exit.
type Entry = unsafe extern "C" fn(*mut u8, *mut u64) -> u64;
const DONE: u64 = 0;
const FAILED: u64 = 1;

pub(crate) struct Code {
    module: ManuallyDrop<JITModule>,
    entry: Entry,
    /// The registers that it takes to have these values.
    assumed: Vec<(Reg, u64)>,
    exits: Vec<Exit>,
}

// SAFETY: the module is not touched again until it is dropped.
unsafe impl Sync for Code {}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: code runs only while its program is borrowed, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() };
    }
}

/// The front of a [`Context`], which machine code reads and writes.
#[repr(C)]
struct Mailbox<'a> {
    has_failed: u64,
    /// The turns to run of the outermost loop. After an offer, `first` is that of the inner one.
    first: i64,
    end: i64,
    /// The inner loop whose turns are to be offered to the runtime.
    offered: Option<&'a Loop>,
}

/// What machine code passes to [`call_back`].
#[repr(C)]
struct Context<'a, 'b> {
    mailbox: Mailbox<'a>,
    interpreter: &'a mut Interpreter<'b>,
    panic: Option<Box<dyn Any + Send>>,
}

/// Makes `call`, whose words are in place, or an offer, or else polls. A panic cannot unwind through machine code.
extern "C" fn call_back(context: &mut Context<'_, '_>, call: Option<&Call>) {
    let (interpreter, mailbox) = (&mut *context.interpreter, &mut context.mailbox);
    let work = || match (call, mailbox.offered.take()) {
        (Some(call), _) => interpreter.take_step(call),
        (None, Some(each)) => interpreter.offer(each).map(|first| mailbox.first = first),
        (None, None) => interpreter.runtime.poll(),
    };
    let done = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| context.panic = Some(panic));
    context.mailbox.has_failed = (done != Ok(Ok(()))).into();
}

impl Versions {
    pub fn engine(&self) -> Engine {
        let first = self.0[0].get();
        first.map_or(Engine::Unused, |code| {
            code.as_ref().map_or_else(|&why| why, |_| Engine::Native)
        })
    }

    /// The code that is right for these `registers`, if the loop is to have any.
    pub fn find(&self, program: &Program, each: &Loop, registers: &[u64]) -> Option<&Code> {
        let holds = |&(register, value): &(Reg, u64)| registers[register.index()] == value;
        let mut candidates = &program.likely[..];
        for (position, version) in self.0.iter().enumerate() {
            if version.get().is_none() {
                let is_last = position + 1 == self.0.len();
                let assumed = candidates.iter().copied().filter(|pair| !is_last && holds(pair));
                // No lock is held meanwhile, so a fork finds none. Another thread may be first.
                let _ = version.set(compile(program, each, assumed.collect()));
            }
            let code = version.get()?.as_ref().ok()?;
            if code.assumed.iter().all(holds) {
                return Some(code);
            }
            candidates = &code.assumed;
        }
        None
    }
}

impl Interpreter<'_> {
    /// Runs a loop as machine code, unless it is to be interpreted.
    pub(crate) fn run_natively(
        &mut self,
        each: &Loop,
        turns: Range<i64>,
    ) -> Option<Result<(), Stop>> {
        let code = each.code.find(self.program, each, self.registers)?;
        let registers = self.registers.as_mut_ptr();
        let mailbox = Mailbox { has_failed: 0, first: turns.start, end: turns.end, offered: None };
        let mut context = Context { mailbox, interpreter: self, panic: None };
        // SAFETY: the code does what the interpreter would, to which the program's caller has agreed.
        let status = unsafe { (code.entry)((&raw mut context).cast(), registers) };
        if let Some(panic) = context.panic {
            resume_unwind(panic);
        }
        Some(match status {
            DONE => Ok(()),
            FAILED => Err(Stop::Failed),
            exit => Err(self.leave(code.exits[exit as usize - 2])),
        })
    }
}

/// About how many cycles one pass over `block` takes, with each loop in it counted once.
pub(crate) fn weight(block: &[Inst]) -> usize {
    let mut total = 1;
    walk(block, &[], &mut |inst| {
        total +=
            if matches!(inst, Inst::Call(_) | Inst::Pure { op: Op::Call(_), .. }) { 64 } else { 1 };
    });
    total
}

fn compile(program: &Program, each: &Loop, mut assumed: Vec<(Reg, u64)>) -> Result<Code, Engine> {
    let mut size = 0;
    walk(&each.body, &[], &mut |_| size += 1);
    let allocates = |inst: &&Inst| matches!(inst, Inst::Call(call) if call.roots.is_some());
    if size > MOST_INSTRUCTIONS {
        return Err(Engine::TooLong);
    } else if size < COST_OF_ALLOCATING * each.body.iter().filter(allocates).count() {
        return Err(Engine::MostlySteps);
    }
    let free = free_in_loop(each, &[]);
    assumed.retain(|(register, _)| free.contains(register));
    let isa = ISA.clone().ok_or(Engine::Refused)?;
    let mut module = JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()));
    let Some((function, exits)) = define(&mut module, program, each, &assumed) else {
        // SAFETY: none of it has run.
        unsafe { module.free_memory() };
        return Err(Engine::Refused);
    };
    // SAFETY: the function has been given that signature.
    let entry =
        unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(function)) };
    Ok(Code { module: ManuallyDrop::new(module), entry, assumed, exits })
}

/// The signature of a function of two pointers.
fn signature(convention: CallConv) -> Signature {
    Signature { params: vec![AbiParam::new(types::I64); 2], ..Signature::new(convention) }
}

fn define(
    module: &mut JITModule,
    program: &Program,
    each: &Loop,
    assumed: &[(Reg, u64)],
) -> Option<(FuncId, Vec<Exit>)> {
    let (config, mut context) = (module.target_config(), module.make_context());
    let (ordinary, mut scratch) = (config.default_call_conv, FunctionBuilderContext::new());

    // Rare calls go through a function that saves every register, so that the loop need spill none.
    context.func.signature = signature(CallConv::PreserveAll);
    let saver = module.declare_anonymous_function(&context.func.signature).ok()?;
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    let (arguments, callee) =
        (builder.block_params(block).to_vec(), builder.import_signature(signature(ordinary)));
    let address = builder.ins().iconst(types::I64, call_back as *const () as i64);
    builder.ins().call_indirect(callee, address, &arguments);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(config);
    module.define_function(saver, &mut context).ok()?;
    module.clear_context(&mut context);

    context.func.signature = signature(ordinary);
    context.func.signature.returns.push(AbiParam::new(types::I64));
    let function = module.declare_anonymous_function(&context.func.signature).ok()?;
    let saver = module.declare_func_in_func(saver, &mut context.func);
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let exits = flow::Emitter::emit(&mut builder, (program, each), assumed, saver);
    builder.finalize(config);
    let defined = module.define_function(function, &mut context);
    debug_assert!(
        !matches!(defined, Err(cranelift_module::ModuleError::Compilation(_))),
        "{defined:?}"
    );
    defined.ok()?;
    module.finalize_definitions().ok()?;
    Some((function, exits))
}
