//! Envoy loads a filter's module by its path, and a log formatter's only by its name. Once the library is loaded, the
//! system's loader finds it under the name that it carries, so Envoy needs no search path.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libfirstflight.so");
}
