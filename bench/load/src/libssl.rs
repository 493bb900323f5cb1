//! The system's OpenSSL 3, loaded on first use. The `openssl` crate would need its headers and pkg-config for every
//! build, though only `bench` uses it.
#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use std::sync::OnceLock;

/// Any of OpenSSL's opaque objects.
pub type Object = *mut c_void;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: libloading::Library,
        }

        fn load() -> Result<Api, libloading::Error> {
            // SAFETY: the signatures below are part of the ABI that the name libssl.so.3 stands for.
            unsafe {
                let library = libloading::Library::new("libssl.so.3")?;
                Ok(Api { $($name: *library.get(stringify!($name).as_bytes())?,)* _library: library })
            }
        }
    };
}

functions! {
    TLS_client_method() -> Object;
    SSL_CTX_new(Object) -> Object;
    SSL_CTX_ctrl(Object, c_int, c_long, *const c_char) -> c_long;
    SSL_CTX_set_security_level(Object, c_int);
    SSL_CTX_set_cipher_list(Object, *const c_char) -> c_int;
    SSL_CTX_set_verify(Object, c_int, Object);
    SSL_CTX_load_verify_file(Object, *const c_char) -> c_int;
    OPENSSL_cipher_name(*const c_char) -> *const c_char;
    SSL_new(Object) -> Object;
    SSL_free(Object);
    SSL_ctrl(Object, c_int, c_long, *const c_void) -> c_long;
    SSL_set1_host(Object, *const c_char) -> c_int;
    SSL_set_bio(Object, Object, Object);
    SSL_set_session(Object, Object) -> c_int;
    SSL_get1_session(Object) -> Object;
    SSL_SESSION_is_resumable(Object) -> c_int;
    SSL_SESSION_free(Object);
    SSL_connect(Object) -> c_int;
    SSL_read(Object, *mut u8, c_int) -> c_int;
    SSL_write(Object, *const u8, c_int) -> c_int;
    SSL_shutdown(Object) -> c_int;
    SSL_get_error(Object, c_int) -> c_int;
    SSL_is_init_finished(Object) -> c_int;
    SSL_session_reused(Object) -> c_int;
    SSL_version(Object) -> c_int;
    SSL_get_current_cipher(Object) -> Object;
    SSL_CIPHER_standard_name(Object) -> *const c_char;
    SSL_get_peer_cert_chain(Object) -> Object;
    OPENSSL_sk_num(Object) -> c_int;
    OPENSSL_sk_value(Object, c_int) -> Object;
    i2d_X509(Object, *mut *mut u8) -> c_int;
    EVP_PKEY_get0_type_name(Object) -> *const c_char;
    EVP_PKEY_get_group_name(Object, *mut c_char, usize, *mut usize) -> c_int;
    EVP_PKEY_get_bits(Object) -> c_int;
    EVP_PKEY_free(Object);
    BIO_s_mem() -> Object;
    BIO_new(Object) -> Object;
    BIO_read(Object, *mut u8, c_int) -> c_int;
    BIO_write(Object, *const u8, c_int) -> c_int;
    OpenSSL_version(c_int) -> *const c_char;
    d2i_AutoPrivateKey(Object, *mut *const u8, c_long) -> Object;
    EVP_PKEY_CTX_new(Object, Object) -> Object;
    EVP_PKEY_sign_init(Object) -> c_int;
    EVP_PKEY_sign(Object, *mut u8, *mut usize, *const u8, usize) -> c_int;
    EVP_PKEY_verify_init(Object) -> c_int;
    EVP_PKEY_verify(Object, *const u8, usize, *const u8, usize) -> c_int;
    EVP_PKEY_encrypt_init(Object) -> c_int;
    EVP_PKEY_encrypt(Object, *mut u8, *mut usize, *const u8, usize) -> c_int;
    EVP_PKEY_decrypt_init(Object) -> c_int;
    EVP_PKEY_decrypt(Object, *mut u8, *mut usize, *const u8, usize) -> c_int;
    EVP_PKEY_derive_init(Object) -> c_int;
    EVP_PKEY_derive_set_peer(Object, Object) -> c_int;
    EVP_PKEY_derive(Object, *mut u8, *mut usize) -> c_int;
    EVP_get_cipherbyname(*const c_char) -> Object;
    EVP_CIPHER_CTX_new() -> Object;
    EVP_EncryptInit(Object, Object, *const u8, *const u8) -> c_int;
    EVP_EncryptUpdate(Object, *mut u8, *mut c_int, *const u8, c_int) -> c_int;
    EVP_get_digestbyname(*const c_char) -> Object;
    EVP_Digest(*const u8, usize, *mut u8, *mut u32, Object, Object) -> c_int;
    ERR_get_error() -> c_ulong;
    ERR_clear_error();
    ERR_reason_error_string(c_ulong) -> *const c_char;
}

pub const CTRL_SET_HOSTNAME: c_int = 55;
pub const CTRL_SET_GROUPS_LIST: c_int = 92;
pub const CTRL_GET_PEER_TMP_KEY: c_int = 109;
pub const CTRL_SET_MIN_VERSION: c_int = 123;
pub const CTRL_SET_MAX_VERSION: c_int = 124;
pub const VERIFY_PEER: c_int = 1;
pub const ERROR_WANT_READ: c_int = 2;
pub const ERROR_ZERO_RETURN: c_int = 6;
pub const TLS1_0: c_int = 0x301;
pub const TLS1_2: c_int = 0x303;

pub fn api() -> Result<&'static Api, String> {
    static API: OnceLock<Result<Api, String>> = OnceLock::new();
    let loaded = API.get_or_init(|| load().map_err(|error| format!("this needs OpenSSL 3: {error}")));
    loaded.as_ref().map_err(String::clone)
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}
