//! Checks a weight file against a lock, through the C interface.
//!
//!   rustc --edition 2021 verify.rs $(pkg-config --libs sameseed) && ./verify model.lock model.safetensors

use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::ptr::{null, null_mut};

type Handle = *mut c_void;

extern "C" {
    fn sameseed_last_error() -> *const c_char;
    fn sameseed_engine_new(device: *const c_char, threads: c_int, engine: *mut Handle) -> c_int;
    fn sameseed_engine_free(engine: Handle);
    fn sameseed_model_open(path: *const c_char, options: Handle, model: *mut Handle) -> c_int;
    fn sameseed_model_free(model: Handle);
    fn sameseed_model_size(model: Handle) -> usize;
    fn sameseed_verify(engine: Handle, model: Handle, paths: *const *const c_char, count: usize) -> c_int;
}

fn check(status: c_int) {
    if status != 0 {
        eprintln!("{}", unsafe { CStr::from_ptr(sameseed_last_error()) }.to_string_lossy());
        std::process::exit(status);
    }
}

fn main() {
    let arguments: Vec<CString> = std::env::args().map(|text| CString::new(text).unwrap()).collect();
    let [_, lock, file] = &arguments[..] else {
        eprintln!("usage: verify LOCK FILE");
        std::process::exit(2);
    };
    let (mut engine, mut model) = (null_mut(), null_mut());
    unsafe {
        check(sameseed_engine_new(null(), 0, &mut engine));
        check(sameseed_model_open(lock.as_ptr(), null_mut(), &mut model));
        check(sameseed_verify(engine, model, &file.as_ptr(), 1));
        println!("all {} tensors match", sameseed_model_size(model));
        sameseed_model_free(model);
        sameseed_engine_free(engine);
    }
}
