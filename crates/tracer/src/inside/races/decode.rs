//! The address that an x86-64 instruction is about to use. Where that is in doubt, it gives none.

#[derive(Debug, PartialEq)]
pub(super) enum Instruction {
    /// With `scans`, it is of a kind that string functions search with.
    Load {
        address: usize,
        scans: bool,
    },
    Store(usize),
    Move {
        from: usize,
        to: usize,
    },
    Return,
    SystemCall(usize),
    Other,
}

const RAX: usize = 0;
const RCX: usize = 1;
const RSI: usize = 6;
const RDI: usize = 7;

#[derive(Default)]
struct Opcode {
    /// 0, or 1 to 3 for those after `0F`, `0F 38` and `0F 3A`.
    map: u8,
    code: u8,
    /// `66`, `F2`, `F3` or 0.
    prefix: u8,
    /// The high bits of the index and base registers' numbers.
    index: usize,
    base: usize,
    /// The bytes in a vector, if it has an EVEX prefix.
    evex: Option<isize>,
    len: usize,
}

/// `byte` reads the instruction, which is at `at`.
pub(super) fn decode(byte: impl Fn(usize) -> u8, at: usize, registers: &[usize; 16]) -> Instruction {
    let Some(opcode) = opcode(&byte) else { return Instruction::Other };
    let is_empty = opcode.prefix == 0xf3 && registers[RCX] == 0;
    match (opcode.map, opcode.code) {
        (0, 0xc2 | 0xc3) => Instruction::Return,
        (1, 0x05) => Instruction::SystemCall(registers[RAX]),
        (0, 0xa4 | 0xa5) if !is_empty => Instruction::Move { from: registers[RSI], to: registers[RDI] },
        (0, 0xaa | 0xab) if !is_empty => Instruction::Store(registers[RDI]),
        _ if opcode.has_operand() => {
            let extension = byte(opcode.len) >> 3 & 7;
            match address(&byte, at, &opcode, registers) {
                Some(address) if opcode.stores(extension) => Instruction::Store(address),
                Some(address) => Instruction::Load { address, scans: opcode.scans() },
                None => Instruction::Other,
            }
        }
        _ => Instruction::Other,
    }
}

fn opcode(byte: &impl Fn(usize) -> u8) -> Option<Opcode> {
    let (mut opcode, mut next) = (Opcode::default(), 0);
    loop {
        match byte(next) {
            0x66 if opcode.prefix != 0 => {}
            prefix @ (0x66 | 0xf2 | 0xf3) => opcode.prefix = prefix,
            0x26 | 0x2e | 0x36 | 0x3e | 0xf0 => {}
            rex @ 0x40..=0x4f => (opcode.index, opcode.base) = (usize::from(rex & 2) << 2, usize::from(rex & 1) << 3),
            // Thread-local storage, and 32-bit addresses.
            0x64 | 0x65 | 0x67 => return None,
            _ => break,
        }
        next += 1;
    }
    let implied = |bits: u8| [0, 0x66, 0xf3, 0xf2][usize::from(bits & 3)];
    match byte(next) {
        0xc5 => (opcode.map, opcode.prefix, next) = (1, implied(byte(next + 1)), next + 2),
        first @ (0xc4 | 0x62) => {
            let bits = byte(next + 1);
            (opcode.index, opcode.base) = (usize::from(!bits & 0x40) >> 3, usize::from(!bits & 0x20) >> 2);
            (opcode.map, opcode.prefix) = (bits & 0x0f, implied(byte(next + 2)));
            opcode.evex = (first == 0x62).then(|| 16 << (byte(next + 3) >> 5 & 3));
            next += if first == 0x62 { 4 } else { 3 };
        }
        0x0f if byte(next + 1) == 0x38 => (opcode.map, next) = (2, next + 2),
        0x0f if byte(next + 1) == 0x3a => (opcode.map, next) = (3, next + 2),
        0x0f => (opcode.map, next) = (1, next + 1),
        _ => {}
    }
    Some(Opcode { code: byte(next), len: next + 1, ..opcode })
}

impl Opcode {
    /// Whether it has a ModRM byte and uses the memory that this names: `lea`, `nop`, prefetches and gathers do not.
    fn has_operand(&self) -> bool {
        match (self.map, self.code) {
            (0, 0x00..=0x3f) => self.code & 7 < 4,
            (0, 0x63 | 0x69 | 0x6b | 0x80 | 0x81 | 0x83..=0x8b | 0xc0 | 0xc1 | 0xc6 | 0xc7) => true,
            (0, 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff) => true,
            (1, 0x10..=0x17 | 0x28..=0x2f | 0x40..=0x76 | 0x78..=0x7f | 0x90..=0x9f | 0xaf..=0xb1) => true,
            (1, 0xb6..=0xb8 | 0xba | 0xbc..=0xc6 | 0xd0..=0xfe) => true,
            (2, 0x90..=0x93 | 0xa0..=0xa3 | 0xc6 | 0xc7) => false,
            (2 | 3, _) => true,
            _ => false,
        }
    }

    fn stores(&self, extension: u8) -> bool {
        match (self.map, self.code) {
            (0, 0x00..=0x37) => self.code & 7 < 2,
            (0, 0x80 | 0x81 | 0x83) => extension != 7,
            (0, 0x86..=0x89 | 0xc0 | 0xc1 | 0xc6 | 0xc7 | 0xd0..=0xd3) => true,
            (0, 0xf6 | 0xf7) => matches!(extension, 2 | 3),
            (0, 0xfe | 0xff) => extension < 2,
            (1, 0x11 | 0x13 | 0x17 | 0x29 | 0x2b | 0x7f | 0x90..=0x9f | 0xb0 | 0xb1 | 0xc0 | 0xc1 | 0xc3) => true,
            (1, 0xd6 | 0xe7) | (3, 0x14..=0x17 | 0x19 | 0x1d | 0x39) => true,
            (1, 0x7e) => self.prefix != 0xf3,
            _ => false,
        }
    }

    /// Comparisons of bytes, and aligned loads.
    fn scans(&self) -> bool {
        matches!((self.map, self.code, self.prefix), (1, 0x74 | 0xda, _) | (1, 0x6f, 0x66) | (3, 0x3e | 0x3f | 0x63, _))
    }

    fn immediate_len(&self, extension: u8) -> usize {
        let word = if self.prefix == 0x66 { 2 } else { 4 };
        match (self.map, self.code) {
            (0, 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6) | (1, 0x70..=0x73 | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
            (0, 0x69 | 0x81 | 0xc7) => word,
            (0, 0xf6) if extension < 2 => 1,
            (0, 0xf7) if extension < 2 => word,
            _ => 0,
        }
    }

    /// EVEX counts a short displacement in units that depend on the instruction. These are those of whole moves.
    fn displacement_unit(&self) -> Option<isize> {
        let is_whole = matches!(
            (self.map, self.code, self.prefix),
            (1, 0x6f | 0x7f, _) | (1, 0x10 | 0x11 | 0x28 | 0x29 | 0x2b | 0xe7, 0 | 0x66)
        );
        self.evex.map_or(Some(1), |vector| is_whole.then_some(vector))
    }
}

fn address(byte: &impl Fn(usize) -> u8, at: usize, opcode: &Opcode, registers: &[usize; 16]) -> Option<usize> {
    let modrm = byte(opcode.len);
    let (mode, mut base, mut next, mut sum) = (modrm >> 6, usize::from(modrm & 7), opcode.len + 1, 0);
    if mode == 3 {
        return None;
    }
    let has_index = base == 4;
    if has_index {
        let sib = byte(next);
        let index = usize::from(sib >> 3 & 7) | opcode.index;
        sum = if index == 4 { 0 } else { registers[index] << (sib >> 6) };
        (base, next) = (usize::from(sib & 7), next + 1);
    }
    let long = || i32::from_le_bytes(std::array::from_fn(|i| byte(next + i))) as isize;
    let (origin, displacement) = match mode {
        0 if base == 5 && has_index => (0, long()),
        0 if base == 5 => (at + next + 4 + opcode.immediate_len(modrm >> 3 & 7), long()),
        0 => (registers[base | opcode.base], 0),
        1 => (registers[base | opcode.base], isize::from(byte(next) as i8) * opcode.displacement_unit()?),
        _ => (registers[base | opcode.base], long()),
    };
    Some(sum.wrapping_add(origin).wrapping_add_signed(displacement))
}

#[cfg(test)]
mod tests {
    use super::Instruction::*;

    #[test]
    fn addresses_are_those_that_the_processor_would_use() {
        let registers = std::array::from_fn(|number| (number + 1) << 12);
        let load = |address| Load { address, scans: false };
        for (text, bytes, expected) in [
            ("mov eax, [rbp-4]", &[0x8b, 0x45, 0xfc][..], load(0x6000 - 4)),
            ("mov [r12+r9*4+8], ecx", &[0x43, 0x89, 0x4c, 0x8c, 8], Store(0xd000 + 4 * 0xa000 + 8)),
            ("mov dword [rip+16], 1", &[0xc7, 0x05, 16, 0, 0, 0, 1, 0, 0, 0], Store(0x100 + 10 + 16)),
            ("cmp dword [rsp], 7", &[0x83, 0x3c, 0x24, 7], load(0x5000)),
            ("add dword [rax], 7", &[0x83, 0x00, 7], Store(0x1000)),
            ("cvtss2sd xmm0, [rax]", &[0xf3, 0x0f, 0x5a, 0x00], load(0x1000)),
            ("vmovdqu [r8], ymm0", &[0xc4, 0xc1, 0x7e, 0x7f, 0x00], Store(0x9000)),
            ("vmovdqu64 [rdi+64], zmm16", &[0x62, 0xe1, 0xfe, 0x48, 0x7f, 0x47, 1], Store(0x8000 + 64)),
            ("vpcmpeqb ymm1, ymm0, [rdi]", &[0xc5, 0xfd, 0x74, 0x0f], Load { address: 0x8000, scans: true }),
            ("rep movsb", &[0xf3, 0xa4], Move { from: 0x7000, to: 0x8000 }),
            ("lea rax, [rbp-4]", &[0x48, 0x8d, 0x45, 0xfc], Other),
            ("nop dword [rax]", &[0x0f, 0x1f, 0x00], Other),
            ("mov rax, fs:[40]", &[0x64, 0x48, 0x8b, 0x04, 0x25, 40, 0, 0, 0], Other),
            ("mov eax, ecx", &[0x89, 0xc8], Other),
            ("vzeroupper", &[0xc5, 0xf8, 0x77], Other),
            ("ret", &[0xc3], Return),
        ] {
            assert_eq!(super::decode(|offset| bytes[offset], 0x100, &registers), expected, "{text}");
        }
    }
}
