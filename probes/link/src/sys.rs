//! Helpers for calling the kernel.
use std::io;

/// Turns the C convention for failure into an error that names the step.
pub fn check<T: Default + PartialOrd>(step: &str, result: T) -> io::Result<T> {
    if result < T::default() { during(step, Err(io::Error::last_os_error())) } else { Ok(result) }
}

pub fn during<T>(step: &str, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("{step}: {error}")))
}

pub fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

pub fn parse<T: std::str::FromStr>(text: &str) -> io::Result<T> {
    text.parse().map_err(|_| invalid(format!("cannot read {text:?}")))
}
