//! OpenSSL, for what the published studies used and rustls leaves out: TLS 1.0, RSA key transport, CBC, small keys.
//!
//! SAFETY, throughout: each object is owned by one struct, which frees it once and is used by one thread at a time.

use std::ffi::{CString, c_int};
use std::ptr::null_mut;

use super::{Backend, Negotiated, Session};
use crate::libssl::*;
use crate::plan::{KeyType, Plan, Version};
use crate::report::Failure;

/// The context lives as long as the process.
pub struct OpenSsl {
    api: &'static Api,
    context: Object,
    name: CString,
}

pub struct Ticket(&'static Api, Object);

pub struct OpenSslSession {
    api: &'static Api,
    ssl: Object,
    input: Object,
    output: Object,
}

unsafe impl Send for OpenSsl {}
unsafe impl Send for Ticket {}
unsafe impl Send for OpenSslSession {}

impl Drop for Ticket {
    fn drop(&mut self) {
        unsafe { (self.0.SSL_SESSION_free)(self.1) }
    }
}

impl Drop for OpenSslSession {
    fn drop(&mut self) {
        unsafe { (self.api.SSL_free)(self.ssl) }
    }
}

fn c_string(value: &str) -> Result<CString, String> {
    CString::new(value).map_err(|_| format!("{value:?} holds a NUL"))
}

impl Backend for OpenSsl {
    type Session = OpenSslSession;
    type Ticket = Ticket;

    fn new(plan: &Plan) -> Result<OpenSsl, String> {
        let api = api()?;
        let version = match plan.version {
            Some(Version::Tls10) => TLS1_0,
            Some(Version::Tls12) | None => TLS1_2,
            Some(Version::Tls13) => return Err("TLS 1.3 needs the rustls library".into()),
        };
        let require = |worked: bool, message: String| if worked { Ok(()) } else { Err(message) };
        unsafe {
            let context = (api.SSL_CTX_new)((api.TLS_client_method)());
            require(!context.is_null(), "OpenSSL did not start".into())?;
            (api.SSL_CTX_set_security_level)(context, 0);
            for bound in [CTRL_SET_MIN_VERSION, CTRL_SET_MAX_VERSION] {
                (api.SSL_CTX_ctrl)(context, bound, version.into(), null_mut());
            }
            let groups = plan.groups.join(":");
            let known = (api.SSL_CTX_ctrl)(context, CTRL_SET_GROUPS_LIST, 0, c_string(&groups)?.as_ptr()) == 1;
            require(known, format!("OpenSSL does not know every group of {groups}"))?;
            let ciphers = match (&plan.cipher, plan.key_type) {
                (Some(cipher), _) => text((api.OPENSSL_cipher_name)(c_string(cipher)?.as_ptr())),
                (None, Some(KeyType::Rsa)) => "aRSA:!eNULL".into(),
                (None, Some(_)) => "aECDSA:!eNULL".into(),
                (None, None) => "DEFAULT".into(),
            };
            let known = (api.SSL_CTX_set_cipher_list)(context, c_string(&ciphers)?.as_ptr()) == 1;
            require(known, format!("this OpenSSL has no cipher {}", plan.cipher.as_deref().unwrap_or(&ciphers)))?;
            if let Some(file) = &plan.ca_file {
                let loaded = (api.SSL_CTX_load_verify_file)(context, c_string(file)?.as_ptr()) == 1;
                require(loaded, format!("{file} holds no certificate"))?;
                (api.SSL_CTX_set_verify)(context, VERIFY_PEER, null_mut());
            }
            Ok(OpenSsl { api, context, name: c_string(&plan.server_name)? })
        }
    }

    fn start(&mut self, ticket: Option<Ticket>) -> Result<OpenSslSession, Failure> {
        let api = self.api;
        unsafe {
            let ssl = (api.SSL_new)(self.context);
            let (input, output) = ((api.BIO_new)((api.BIO_s_mem)()), (api.BIO_new)((api.BIO_s_mem)()));
            assert!(!ssl.is_null() && !input.is_null() && !output.is_null(), "out of memory");
            (api.SSL_set_bio)(ssl, input, output);
            (api.SSL_ctrl)(ssl, CTRL_SET_HOSTNAME, 0, self.name.as_ptr().cast());
            (api.SSL_set1_host)(ssl, self.name.as_ptr());
            if let Some(ticket) = ticket {
                (api.SSL_set_session)(ssl, ticket.1);
            }
            let session = OpenSslSession { api, ssl, input, output };
            session.stopped((api.SSL_connect)(ssl))?;
            Ok(session)
        }
    }

    fn tickets(session: &mut OpenSslSession) -> impl IntoIterator<Item = Ticket> {
        let ticket = Ticket(session.api, unsafe { (session.api.SSL_get1_session)(session.ssl) });
        (!ticket.1.is_null() && unsafe { (session.api.SSL_SESSION_is_resumable)(ticket.1) } == 1).then_some(ticket)
    }
}

impl OpenSslSession {
    /// Why a call gave `result`: it needs more input (false), the server said goodbye (true), or a failure.
    fn stopped(&self, result: c_int) -> Result<bool, Failure> {
        match unsafe { (self.api.SSL_get_error)(self.ssl, result) } {
            ERROR_WANT_READ => Ok(false),
            ERROR_ZERO_RETURN => Ok(true),
            _ => {
                let reason = unsafe { text((self.api.ERR_reason_error_string)((self.api.ERR_get_error)())) };
                unsafe { (self.api.ERR_clear_error)() };
                let kind = ["alert", "certificate"].into_iter().find(|word| reason.contains(word));
                Err(Failure::new(kind.unwrap_or("tls"), reason))
            }
        }
    }

    fn group(&self) -> Option<String> {
        let (api, mut name) = (self.api, [0; 64]);
        let mut key: Object = null_mut();
        unsafe {
            if (api.SSL_ctrl)(self.ssl, CTRL_GET_PEER_TMP_KEY, 0, (&raw mut key).cast()) != 1 {
                return None;
            }
            let group = match text((api.EVP_PKEY_get0_type_name)(key)).as_str() {
                "DH" => format!("DH-{}", (api.EVP_PKEY_get_bits)(key)),
                "EC" if (api.EVP_PKEY_get_group_name)(key, name.as_mut_ptr(), name.len(), null_mut()) == 1 => {
                    match text(name.as_ptr()).as_str() {
                        "prime192v1" | "secp224r1" | "prime256v1" | "secp384r1" | "secp521r1" => {
                            format!("P-{}", (api.EVP_PKEY_get_bits)(key))
                        }
                        other => other.into(),
                    }
                }
                other => other.into(),
            };
            (api.EVP_PKEY_free)(key);
            Some(group)
        }
    }

    fn chain(&self) -> Vec<Vec<u8>> {
        let api = self.api;
        unsafe {
            let stack = (api.SSL_get_peer_cert_chain)(self.ssl);
            let encode = |index| {
                let certificate = (api.OPENSSL_sk_value)(stack, index);
                let mut der = vec![0; (api.i2d_X509)(certificate, null_mut()).max(0) as usize];
                (api.i2d_X509)(certificate, &mut der.as_mut_ptr());
                der
            };
            (0..(api.OPENSSL_sk_num)(stack)).map(encode).collect()
        }
    }
}

/// Appends what `read` gives until it gives no more, and returns its last result.
fn read_all(into: &mut Vec<u8>, read: impl Fn(*mut u8, c_int) -> c_int) -> c_int {
    const RECORD: usize = 16 * 1024;
    loop {
        into.reserve(RECORD);
        match read(into.spare_capacity_mut().as_mut_ptr().cast(), RECORD as c_int) {
            count @ 1.. => unsafe { into.set_len(into.len() + count as usize) },
            other => return other,
        }
    }
}

impl Session for OpenSslSession {
    fn receive(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<bool, Failure> {
        unsafe { (self.api.BIO_write)(self.input, wire.as_ptr(), wire.len() as c_int) };
        self.stopped(read_all(plain, |to, room| unsafe { (self.api.SSL_read)(self.ssl, to, room) }))
    }

    fn send(&mut self, plain: &[u8]) {
        unsafe { (self.api.SSL_write)(self.ssl, plain.as_ptr(), plain.len() as c_int) };
    }

    fn close(&mut self) {
        unsafe { (self.api.SSL_shutdown)(self.ssl) };
    }

    fn take_output(&mut self, wire: &mut Vec<u8>) {
        read_all(wire, |to, room| unsafe { (self.api.BIO_read)(self.output, to, room) });
    }

    fn is_handshaking(&self) -> bool {
        unsafe { (self.api.SSL_is_init_finished)(self.ssl) == 0 }
    }

    fn is_resumed(&self) -> bool {
        unsafe { (self.api.SSL_session_reused)(self.ssl) == 1 }
    }

    fn was_retried(&self) -> bool {
        false
    }

    fn negotiated(&self) -> Negotiated {
        let chain = self.chain();
        Negotiated {
            version: if unsafe { (self.api.SSL_version)(self.ssl) } == TLS1_0 { "1.0" } else { "1.2" }.into(),
            cipher: unsafe { text((self.api.SSL_CIPHER_standard_name)((self.api.SSL_get_current_cipher)(self.ssl))) },
            group: self.group(),
            chain_bytes: chain.iter().map(Vec::len).collect(),
            leaf: chain.into_iter().next().unwrap_or_default(),
        }
    }
}
