//! Reads a ClientHello (RFC 8446, section 4.1.2) from the first bytes of a connection.

use std::borrow::Cow;

pub const TLS_1_2: u16 = 0x0303;
pub const TLS_1_3: u16 = 0x0304;

pub const SERVER_NAME: u16 = 0;
pub const SUPPORTED_GROUPS: u16 = 10;
pub const SIGNATURE_ALGORITHMS: u16 = 13;
pub const ALPN: u16 = 16;
pub const SESSION_TICKET: u16 = 35;
pub const PRE_SHARED_KEY: u16 = 41;
pub const SUPPORTED_VERSIONS: u16 = 43;
pub const KEY_SHARE: u16 = 51;

/// BoringSSL refuses a longer ClientHello.
const LONGEST_HELLO: usize = 16_384;
/// Leaves room for the headers of the records that carry it.
pub const LONGEST_INPUT: usize = LONGEST_HELLO + 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hello {
    pub legacy_version: u16,
    pub ciphers: Vec<u16>,
    /// Their types, in the client's order.
    pub extensions: Vec<u16>,
    pub versions: Vec<u16>,
    pub groups: Vec<u16>,
    /// The groups that have a key share.
    pub shares: Vec<u16>,
    pub signatures: Vec<u16>,
    pub server_name: Vec<u8>,
    pub first_protocol: Vec<u8>,
    pub has_session_id: bool,
    pub has_ticket: bool,
}

#[derive(Debug, PartialEq)]
pub enum Parsed {
    /// More bytes may yet make it one.
    Incomplete,
    NotHello,
    Hello(Hello),
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        Some(taken)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn code(&mut self) -> Option<u16> {
        self.number(2).map(|value| value as u16)
    }

    /// A field that follows its length, which is `width` bytes wide.
    fn vector(&mut self, width: usize) -> Option<Self> {
        let length = self.number(width)?;
        self.take(length).map(Reader)
    }

    fn codes(self) -> Vec<u16> {
        self.0.chunks_exact(2).map(|pair| u16::from_be_bytes([pair[0], pair[1]])).collect()
    }
}

/// `input` is all that the client has sent so far. The message may span records, as the records may span packets.
pub fn parse(input: &[u8]) -> Parsed {
    let mut records = Reader(input);
    let mut message = Cow::Borrowed(&[][..]);
    loop {
        if !matches!(records.0, [] | [22] | [22, 3, ..]) {
            return Parsed::NotHello;
        }
        let Some(fragment) = records.take(3).and_then(|_| records.vector(2)) else {
            return if input.len() < LONGEST_INPUT { Parsed::Incomplete } else { Parsed::NotHello };
        };
        if message.is_empty() {
            message = Cow::Borrowed(fragment.0);
        } else {
            message.to_mut().extend_from_slice(fragment.0);
        }
        let mut handshake = Reader(&message);
        match (handshake.number(1), handshake.number(3)) {
            (Some(1), None) => {}
            (Some(1), Some(length)) if length <= LONGEST_HELLO => {
                if let Some(body) = handshake.take(length) {
                    return read_body(Reader(body)).map_or(Parsed::NotHello, Parsed::Hello);
                }
            }
            _ => return Parsed::NotHello,
        }
    }
}

fn read_body(mut body: Reader) -> Option<Hello> {
    let mut hello = Hello { legacy_version: body.code()?, ..Hello::default() };
    let _random = body.take(32)?;
    hello.has_session_id = !body.vector(1)?.0.is_empty();
    hello.ciphers = body.vector(2)?.codes();
    let _compression = body.vector(1)?;
    if body.0.is_empty() {
        return Some(hello);
    }
    let mut extensions = body.vector(2)?;
    hello.extensions.reserve(24);
    while !extensions.0.is_empty() {
        let kind = extensions.code()?;
        hello.extensions.push(kind);
        // Whether a damaged extension ends the handshake is for BoringSSL to say.
        let _ = hello.read_extension(kind, extensions.vector(2)?);
    }
    Some(hello)
}

impl Hello {
    fn read_extension(&mut self, kind: u16, mut data: Reader) -> Option<()> {
        match kind {
            SUPPORTED_VERSIONS => self.versions = data.vector(1)?.codes(),
            SUPPORTED_GROUPS => self.groups = data.vector(2)?.codes(),
            SIGNATURE_ALGORITHMS => self.signatures = data.vector(2)?.codes(),
            ALPN => self.first_protocol = data.vector(2)?.vector(1)?.0.to_vec(),
            SESSION_TICKET => self.has_ticket = !data.0.is_empty(),
            SERVER_NAME => {
                let mut names = data.vector(2)?;
                names.take(1)?;
                self.server_name = names.vector(2).filter(|name| name.0.len() <= 255)?.0.to_vec();
            }
            KEY_SHARE => {
                let mut shares = data.vector(2)?;
                while !shares.0.is_empty() {
                    self.shares.push(shares.code()?);
                    shares.vector(2)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    pub fn has(&self, extension: u16) -> bool {
        self.extensions.contains(&extension)
    }

    /// Whether the server could resume a session, if it chose this version.
    pub fn offers_session(&self, version: u16) -> bool {
        if version == TLS_1_3 { self.has(PRE_SHARED_KEY) } else { self.has_ticket || self.has_session_id }
    }
}
