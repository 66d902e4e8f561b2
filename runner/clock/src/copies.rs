//! Finds the code that copies or fills memory, so that it can be charged by the byte.
//!
//! Linux has several routines for that, and picks one by the CPU. They are about as fast as each other on a CPU that they
//! suit, and take from one instruction to forty for eight bytes. Counted by its instructions, a kernel that only picks
//! another would look far slower. Such code is known by its shape and not by its name: it is a `rep movs`, a `rep stos`,
//! or a short loop that only loads, stores and steps.

use core::ops::Range;

/// The longest loop that is looked for.
const LONGEST_LOOP: usize = 128;

/// The part of a block of code that copies or fills.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CopyWork {
    pub instructions: usize,
    pub bytes: usize,
}

/// Registers are by their numbers.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// `through` has a bit for each register in the address.
    Store {
        bytes: usize,
        value: Option<u8>,
        through: u16,
    },
    Load,
    /// It adds to a register, or subtracts from it.
    Step(u8),
    /// A comparison or a hint.
    Nothing,
    /// A conditional jump by so many bytes.
    Branch(isize),
    Repeat {
        bytes: usize,
    },
}

/// What follows an opcode that has a register, and a second register or a place in memory.
struct Operands {
    register: u8,
    /// `None` for memory.
    other: Option<u8>,
    through: u16,
    length: usize,
}

fn operands(code: &[u8], rex: u8) -> Option<Operands> {
    let first = *code.first()?;
    let (mode, low, number) = (first >> 6, first & 7, |bits: u8, bit: u8| bits & 7 | (rex >> bit & 1) << 3);
    let (mut base, mut through, mut length) = (low, 0, 1);
    if mode != 3 && low == 4 {
        let scaled = *code.get(1)?;
        let index = number(scaled >> 3, 1);
        (base, through, length) = (scaled & 7, u16::from(index != 4) << index, 2);
    }
    let has_no_base = mode == 0 && base == 5;
    through |= u16::from(!has_no_base) << number(base, 0);
    length += if has_no_base { 4 } else { [0, 1, 4, 0][usize::from(mode)] };
    Some(Operands {
        register: number(first >> 3, 2),
        other: (mode == 3).then(|| number(low, 0)),
        through,
        length,
    })
}

/// The first instruction and its length, if a copy may have it.
fn decode(code: &[u8]) -> Option<(Effect, usize)> {
    let prefixes = &code[..code.iter().position(|byte| ![0x66, 0xf3, 0x2e].contains(byte))?];
    let rex = Some(code[prefixes.len()]).filter(|byte| byte & 0xf0 == 0x40);
    let start = prefixes.len() + usize::from(rex.is_some());
    let (opcode, end) = match *code.get(start..)? {
        [0x0f, second, ..] => (0x100 + u16::from(second), start + 2),
        [first, ..] => (first.into(), start + 1),
        [] => return None,
    };
    let (rest, rex) = (&code[end..], rex.unwrap_or(0));
    let word = if rex & 8 != 0 {
        8
    } else if prefixes.contains(&0x66) {
        2
    } else {
        4
    };
    let bytes = if opcode & 1 == 0 { 1 } else { word };
    match opcode {
        0xa4 | 0xa5 | 0xaa | 0xab if prefixes.contains(&0xf3) => {
            return Some((Effect::Repeat { bytes }, end));
        }
        0x70..=0x7f => return Some((Effect::Branch(rest.first()?.cast_signed().into()), end + 1)),
        0x180..=0x18f => {
            return Some((Effect::Branch(i32::from_le_bytes(*rest.first_chunk()?) as isize), end + 4));
        }
        0x90 if prefixes.is_empty() => return Some((Effect::Nothing, end)),
        _ => {}
    }
    let Operands { register, other, through, length } = operands(rest, rex)?;
    let (effect, immediate) = match (opcode, register & 7, other) {
        (0x88 | 0x89 | 0x1c3, _, None) => (Effect::Store { bytes, value: Some(register), through }, 0),
        (0xc6 | 0xc7, 0, None) => (Effect::Store { bytes, value: None, through }, bytes.min(4)),
        (0x8a | 0x8b | 0x1b6 | 0x1b7, _, None) => (Effect::Load, 0),
        (0x8d, _, None) => (Effect::Step(register), 0),
        (0x83, 0 | 5, Some(other)) => (Effect::Step(other), 1),
        (0x81, 0 | 5, Some(other)) => (Effect::Step(other), word.min(4)),
        (0xff, 0 | 1, Some(other)) => (Effect::Step(other), 0),
        (0x83, 7, Some(_)) => (Effect::Nothing, 1),
        (0x81, 7, Some(_)) => (Effect::Nothing, word.min(4)),
        (0x39 | 0x3b | 0x85, _, Some(_)) | (0x118 | 0x11f, ..) => (Effect::Nothing, 0),
        _ => return None,
    };
    Some((effect, end + length + immediate))
}

/// Each with its place, from `start` up to the first that no copy has.
fn effects(code: &[u8], start: usize) -> impl Iterator<Item = (Range<usize>, Effect)> {
    let at =
        |start: usize| decode(code.get(start..)?).map(|(effect, length)| (start..start + length, effect));
    core::iter::successors(at(start), move |(place, _)| at(place.end))
}

/// The copying loop that the instruction at this place is in. It may have a way out in its middle.
fn loop_around(code: &[u8], place: usize) -> Option<Range<usize>> {
    let mut ahead = effects(code, place).take_while(|(its, _)| its.start < place + LONGEST_LOOP);
    let whole = ahead.find_map(|(its, effect)| match effect {
        Effect::Branch(distance @ ..0) => Some(its.end.checked_add_signed(distance)?..its.end),
        _ => None,
    })?;
    let body = || effects(code, whole.start).take_while(|(its, _)| its.end <= whole.end);
    if !whole.contains(&place) || whole.len() > LONGEST_LOOP || body().last()?.0.end != whole.end {
        return None;
    }
    let stepped = body()
        .fold(0_u16, |all, (_, effect)| if let Effect::Step(it) = effect { all | 1 << it } else { all });
    // A loop that counts in memory stores to one place, and one that computes stores what it has changed.
    let mut stores = body().filter_map(|(_, effect)| match effect {
        Effect::Store { value, through, .. } => {
            Some(through & stepped != 0 && value.is_none_or(|value| stepped >> value & 1 == 0))
        }
        _ => None,
    });
    (stores.next()? && stores.all(|moves_on| moves_on)).then_some(whole)
}

/// Of the instructions from the place `first` to the place `last`, which run one after the other. `code` should reach
/// beyond them on both sides, since QEMU ends a block at the end of a page, or of its time, even within a loop.
pub fn copy_work(code: &[u8], first: usize, last: usize) -> Option<CopyWork> {
    if let (Effect::Repeat { bytes }, _) = decode(code.get(last..)?)? {
        return Some(CopyWork { instructions: 1, bytes });
    }
    let whole = loop_around(code, last)?;
    let own = effects(code, whole.start.max(first)).take_while(|(place, _)| place.start <= last);
    Some(own.fold(CopyWork::default(), |sum, (_, effect)| CopyWork {
        instructions: sum.instructions + 1,
        bytes: sum.bytes + if let Effect::Store { bytes, .. } = effect { bytes } else { 0 },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Instructions in hex, with a space between two. The block is those with these numbers.
    fn work(text: &str, block: Range<usize>) -> Option<[usize; 2]> {
        let digits = text.replace(' ', "");
        let code = Vec::from_iter(
            (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()),
        );
        let place = |number: usize| text.split(' ').take(number).map(str::len).sum::<usize>() / 2;
        copy_work(&code, place(block.start), place(block.end - 1)).map(|it| [it.instructions, it.bytes])
    }

    #[test]
    fn each_step_of_a_repeated_move_or_store_has_its_bytes() {
        let found = ["f3a4", "f348a5", "f3ab", "f3aa", "a4", "f3a6"].map(|text| work(text, 0..1));
        assert_eq!(found, [Some([1, 1]), Some([1, 8]), Some([1, 4]), Some([1, 1]), None, None]);
    }

    #[test]
    fn copying_loop_has_the_same_work_however_it_is_cut_into_blocks() {
        // push, and then two loads, two stores, three steps and a jump back.
        let words = "55 4c8b06 4c8b4e08 4c8907 4c894f08 488d7610 488d7f10 4883ea10 73e4 c3";
        assert_eq!([work(words, 0..9), work(words, 1..9)], [Some([8, 16]); 2]);
        assert_eq!([work(words, 1..4), work(words, 4..9)], [Some([3, 8]), Some([5, 8])]);
        // A compiler's loop over bytes, by an index.
        assert_eq!(work("0fb60c06 880c07 4883c001 4839c2 75f0", 0..5), Some([5, 1]));
        // A fill with a constant, and a way out in the middle.
        let fill = "48c70700000000 4883c708 ffc9 7405 83f908 73ec";
        assert_eq!([work(fill, 0..4), work(fill, 4..6)], [Some([4, 8]), Some([2, 0])]);
    }

    #[test]
    fn loops_that_count_compute_or_only_read_are_no_copies() {
        for (text, what) in [
            ("488b0424 4883c001 48890424 4839c2 75ef", "a counter on the stack"),
            ("8b07 83c001 8907 4883c704 ffc9 75f1", "adding one to each word"),
            ("8b06 3107 4883c704 ffc9 75f4", "a cipher"),
            ("488b07 4883c708 ffc9 75f5", "no store"),
            ("4883e801 75fa", "a delay"),
        ] {
            assert_eq!(work(text, 0..text.split(' ').count()), None, "{what}");
        }
    }
}
