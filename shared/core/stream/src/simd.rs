//! Tests 32 bytes at once, with AVX2 where the processor has it. Each answer has a bit for each byte.

pub const BLOCK: usize = 32;

pub type Block = [u8; BLOCK];

/// Says which instructions may be used. It is a constant in code that is inlined into [`Simd::widest`].
#[derive(Debug, Clone, Copy)]
pub struct Simd {
    #[cfg(target_arch = "x86_64")]
    has_avx2: bool,
}

impl Simd {
    /// What every processor of this architecture has.
    pub const BASELINE: Self = Self {
        #[cfg(target_arch = "x86_64")]
        has_avx2: false,
    };

    /// Runs a loop that is compiled once for each set of instructions. Mark it `#[inline(always)]`.
    #[inline(always)]
    pub fn widest<T>(work: impl FnOnce(Self) -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
            // SAFETY: the processor has AVX2 and BMI2, and none has those without BMI1 and POPCNT.
            return unsafe { x86::with_avx2(work) };
        }
        work(Self::BASELINE)
    }

    #[inline(always)]
    pub fn equal(self, block: &Block, byte: u8) -> u32 {
        self.same(block, &[byte; BLOCK])
    }

    #[inline(always)]
    pub fn digits(self, block: &Block) -> u32 {
        self.at_most(block, b'9') & !self.at_most(block, b'0' - 1)
    }

    /// The bytes that a JSON string must escape.
    #[inline(always)]
    pub fn escaped(self, block: &Block) -> u32 {
        self.at_most(block, 0x1f) | self.equal(block, b'"') | self.equal(block, b'\\')
    }
}

/// Takes the memory a little after `end` back from the core that last read it, so that no store waits for that.
#[inline(always)]
pub(crate) fn prepare_to_write(end: *const u8) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..4 {
        let ahead = end.wrapping_add(2048 + 64 * line);
        // SAFETY: a prefetch changes nothing and never faults, whatever its address.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) ahead, options(nostack, readonly, preserves_flags))
        };
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Block, Simd};

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    pub fn with_avx2<T>(work: impl FnOnce(Simd) -> T) -> T {
        work(Simd { has_avx2: true })
    }

    impl Simd {
        #[inline(always)]
        pub fn same(self, left: &Block, right: &Block) -> u32 {
            // SAFETY: any bytes are a vector. Every x86-64 has SSE2, and `has_avx2` is set only where AVX2 was found.
            unsafe {
                if self.has_avx2 {
                    let [left, right] = transmute::<[Block; 2], [__m256i; 2]>([*left, *right]);
                    return _mm256_movemask_epi8(_mm256_cmpeq_epi8(left, right)) as u32;
                }
                let [a, b, c, d] = transmute::<[Block; 2], [__m128i; 4]>([*left, *right]);
                let (low, high) = (_mm_cmpeq_epi8(a, c), _mm_cmpeq_epi8(b, d));
                _mm_movemask_epi8(low) as u32 | (_mm_movemask_epi8(high) as u32) << 16
            }
        }

        #[inline(always)]
        pub fn at_most(self, block: &Block, most: u8) -> u32 {
            // SAFETY: as in `same`.
            let capped = unsafe {
                if self.has_avx2 {
                    let bytes = transmute::<Block, __m256i>(*block);
                    transmute::<__m256i, Block>(_mm256_min_epu8(bytes, _mm256_set1_epi8(most as i8)))
                } else {
                    let ([low, high], cap) =
                        (transmute::<Block, [__m128i; 2]>(*block), _mm_set1_epi8(most as i8));
                    transmute::<[__m128i; 2], Block>([_mm_min_epu8(low, cap), _mm_min_epu8(high, cap)])
                }
            };
            self.same(block, &capped)
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl Simd {
    #[inline(always)]
    pub fn same(self, left: &Block, right: &Block) -> u32 {
        portable::same(left, right)
    }

    #[inline(always)]
    pub fn at_most(self, block: &Block, most: u8) -> u32 {
        portable::at_most(block, most)
    }
}

/// The compiler turns these comparisons into NEON's. A multiplication gathers eight answers into a byte.
#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable {
    use super::Block;

    #[inline(always)]
    pub fn same(left: &Block, right: &Block) -> u32 {
        gather(std::array::from_fn(|at| u8::from(left[at] == right[at])))
    }

    #[inline(always)]
    pub fn at_most(block: &Block, most: u8) -> u32 {
        gather(block.map(|byte| u8::from(byte <= most)))
    }

    #[inline(always)]
    fn gather(answers: Block) -> u32 {
        let (words, _) = answers.as_chunks::<8>();
        let byte =
            |at: usize| (u64::from_le_bytes(words[at]).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        u32::from_le_bytes(std::array::from_fn(byte))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_set_of_instructions_agrees_with_single_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut byte = |_| if random.bool() { b'"' } else { random.u8(..) };
            let (left, right): (Block, Block) =
                (std::array::from_fn(&mut byte), std::array::from_fn(&mut byte));
            let bits =
                |test: &dyn Fn(usize) -> bool| (0..BLOCK).map(|at| u32::from(test(at)) << at).sum::<u32>();
            let expected = (bits(&|at| left[at] == right[at]), bits(&|at| left[at] <= b'9'));
            let answers = |simd: Simd| (simd.same(&left, &right), simd.at_most(&left, b'9'));
            assert_eq!(answers(Simd::BASELINE), expected);
            assert_eq!(Simd::widest(answers), expected);
            assert_eq!((portable::same(&left, &right), portable::at_most(&left, b'9')), expected);
        }
    }
}
