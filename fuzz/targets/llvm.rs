#![no_main]

mod text;

libfuzzer_sys::fuzz_target!(|input: &[u8]| elfsmith::fuzzing::llvm(input));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    text::mutate(buffer, size, most, seed)
});
