//! Random chains against the same operations done one at a time.

use anyshape_kernels::fp::{self, Flags};
use anyshape_kernels::{Kernels, Link, MAX_LINKS};

use crate::harness::{Grid, Random, Sample, cells, shapes, with_flags};

const LINKS: [Link; 10] = {
    use Link::*;
    [Add, Sub, SubFrom, Mul, Div, DivInto, Neg, Abs, Square, Sqrt]
};

macro_rules! chains {
    ($test:ident, $t:ident) => {
        #[test]
        fn $test() {
            let step = |(link, acc, x): (Link, $t, $t)| match link {
                Link::Add => acc + x,
                Link::Sub => acc - x,
                Link::SubFrom => x - acc,
                Link::Mul => acc * x,
                Link::Div => acc / x,
                Link::DivInto => x / acc,
                Link::Neg => -acc,
                Link::Abs => acc.abs(),
                Link::Square => acc * acc,
                Link::Sqrt => acc.sqrt(),
            };
            let mut random = Random(11);
            for k in Kernels::available() {
                for shape in shapes().flat_map(|shape| [shape; 30]) {
                    let len = random.pick(&[1, 1, 2, 3, 7, MAX_LINKS]);
                    let links: Vec<_> = (0..len).map(|_| random.pick(&LINKS)).collect();
                    let mut out = Grid::<$t>::output(&mut random, shape);
                    let count = 1 + links.iter().filter(|link| link.is_binary()).count();
                    let mut inputs: Vec<_> =
                        (0..count).map(|_| Grid::<$t>::input(&mut random, shape)).collect();
                    let mut operands = vec![out.operand()];
                    operands.extend(inputs.iter_mut().map(Grid::operand));
                    let shared = random.below(2 * count);
                    if shared < count {
                        (inputs[shared], operands[1 + shared]) = (out.clone(), operands[0]);
                    }

                    let (mut want, mut want_flags) = (out.clone(), Flags::NONE);
                    for (row, col) in cells(shape) {
                        let mut values = inputs.iter().map(|input| input.get(row, col));
                        let mut acc = values.next().unwrap();
                        for &link in &links {
                            let x = if link.is_binary() { values.next().unwrap() } else { 1.0 };
                            let (next, flags) = with_flags((link, acc, x), step);
                            (acc, want_flags) = (next, want_flags | flags);
                        }
                        want.set(row, col, acc);
                    }
                    // SAFETY: the operands are grids of this shape, one for each binary link.
                    unsafe { k.chain($t::ELEM).unwrap()(shape.0, shape.1, &operands, &links) };
                    assert_eq!(fp::take(), want_flags, "{k:?} {shape:?} {links:?}");
                    out.assert_same(&want, &(k, shape, &links));
                }
            }
        }
    };
}
chains!(f32_chains_round_every_link, f32);
chains!(f64_chains_round_every_link, f64);

#[test]
fn swapping_exchanges_the_operands() {
    assert_eq!(Link::of("subtract").map(Link::swapped), Some(Link::SubFrom));
    assert_eq!(Link::of("divide").map(Link::swapped), Some(Link::DivInto));
    assert_eq!(Link::of("multiply").map(Link::swapped), Some(Link::Mul));
    assert_eq!(Link::of("maximum"), None);
    assert!(LINKS.iter().all(|&link| link.swapped().swapped() == link));
}
