//! Times single operations in the system's OpenSSL. `openssl speed` lacks RSA-1536 and RSA decryption, and takes a
//! second or more for each figure. As there, a context is set up once and then reused.
//!
//! SAFETY, throughout: every buffer is as long as OpenSSL is told. Objects are left for the process's end to free.

use std::ffi::{CString, c_int, c_long};
use std::ptr::null_mut;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::thread_cpu;
use crate::libssl::{Api, Object, api, text};

const RECORD_BYTES: usize = 16 * 1024;

/// Keys are PKCS #8. `cipher` and `hash` work on one TLS record of 16 KiB.
#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
enum Job {
    Sign { key: Vec<u8> },
    Verify { key: Vec<u8> },
    Decrypt { key: Vec<u8> },
    Ecdh { key: Vec<u8>, peer: Vec<u8> },
    Cipher { name: CString },
    Hash { name: CString },
}

#[derive(Deserialize)]
struct Request {
    duration_ms: u64,
    jobs: Vec<Job>,
}

#[derive(Serialize)]
pub struct Timings {
    library: String,
    /// CPU time for one operation of each job. Null where OpenSSL refused it.
    us: Vec<Option<f64>>,
}

fn succeeded(result: c_int) -> Option<()> {
    (result == 1).then_some(())
}

fn present(object: Object) -> Option<Object> {
    (!object.is_null()).then_some(object)
}

fn time(duration: Duration, mut operation: impl FnMut() -> c_int) -> Option<f64> {
    // The first call builds tables and blinding factors.
    succeeded(operation())?;
    let (start, mut count) = (thread_cpu(), 0);
    loop {
        // Reading the CPU clock is a system call, so the batches grow.
        for _ in 0..=count / 8 {
            succeeded(operation())?;
            count += 1;
        }
        let spent = thread_cpu() - start;
        if spent >= duration {
            return Some(spent.as_secs_f64() * 1e6 / f64::from(count));
        }
    }
}

fn measure(api: &Api, job: &Job, duration: Duration) -> Option<f64> {
    let input = [1; RECORD_BYTES];
    let (mut first, mut second) = ([0; RECORD_BYTES + 64], [0; RECORD_BYTES]);
    let (digest, first, second) = (input.as_ptr(), first.as_mut_ptr(), second.as_mut_ptr());
    let room = || RECORD_BYTES;
    unsafe {
        let load = |der: &[u8]| present((api.d2i_AutoPrivateKey)(null_mut(), &mut der.as_ptr(), der.len() as c_long));
        let context = |der: &[u8], begin: unsafe extern "C" fn(Object) -> c_int| {
            let context = present((api.EVP_PKEY_CTX_new)(load(der)?, null_mut()))?;
            succeeded(begin(context)).map(|()| context)
        };
        let mut size = room();
        match job {
            Job::Sign { key } => {
                let signer = context(key, api.EVP_PKEY_sign_init)?;
                time(duration, || (api.EVP_PKEY_sign)(signer, first, &mut room(), digest, 32))
            }
            Job::Verify { key } => {
                succeeded((api.EVP_PKEY_sign)(context(key, api.EVP_PKEY_sign_init)?, first, &mut size, digest, 32))?;
                let verifier = context(key, api.EVP_PKEY_verify_init)?;
                time(duration, || (api.EVP_PKEY_verify)(verifier, first, size, digest, 32))
            }
            Job::Decrypt { key } => {
                // 48 bytes are TLS's premaster secret.
                let sender = context(key, api.EVP_PKEY_encrypt_init)?;
                succeeded((api.EVP_PKEY_encrypt)(sender, first, &mut size, input.as_ptr(), 48))?;
                let receiver = context(key, api.EVP_PKEY_decrypt_init)?;
                time(duration, || (api.EVP_PKEY_decrypt)(receiver, second, &mut room(), first, size))
            }
            Job::Ecdh { key, peer } => {
                let ours = context(key, api.EVP_PKEY_derive_init)?;
                succeeded((api.EVP_PKEY_derive_set_peer)(ours, load(peer)?))?;
                time(duration, || (api.EVP_PKEY_derive)(ours, first, &mut room()))
            }
            Job::Cipher { name } => {
                let cipher = present((api.EVP_get_cipherbyname)(name.as_ptr()))?;
                let state = present((api.EVP_CIPHER_CTX_new)())?;
                succeeded((api.EVP_EncryptInit)(state, cipher, input.as_ptr(), input.as_ptr()))?;
                time(duration, || (api.EVP_EncryptUpdate)(state, first, &mut 0, input.as_ptr(), RECORD_BYTES as c_int))
            }
            Job::Hash { name } => {
                let hash = present((api.EVP_get_digestbyname)(name.as_ptr()))?;
                time(duration, || (api.EVP_Digest)(input.as_ptr(), RECORD_BYTES, first, &mut 0, hash, null_mut()))
            }
        }
    }
}

pub fn run(input: impl std::io::Read) -> Result<Timings, String> {
    let request: Request = serde_json::from_reader(input).map_err(|error| format!("bad request: {error}"))?;
    let (api, duration) = (api()?, Duration::from_millis(request.duration_ms.min(60_000)));
    let wanted = request.jobs.iter().take_while(|_| !crate::STOP.load(std::sync::atomic::Ordering::Relaxed));
    Ok(Timings {
        library: unsafe { text((api.OpenSSL_version)(0)) },
        us: wanted.map(|job| measure(api, job, duration)).collect(),
    })
}
