#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = kmatrix::fuzzing::matrix(bytes));
