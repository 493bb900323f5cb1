//! Writes the fields of model/record.ts as JSON. Each field starts with its comma, and an unknown one is left out.

use std::time::{SystemTime, UNIX_EPOCH};

pub fn push_hex(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        for digit in [byte >> 4, byte & 15] {
            text.push(char::from(b"0123456789abcdef"[usize::from(digit)] & 0x7f));
        }
    }
}

pub struct Fields<'a>(pub &'a mut String);

impl Fields<'_> {
    /// Opens a record. The store finds its start, on a torn line too, by its first key.
    pub fn begin(&mut self, address: &str, id: &str, time: SystemTime) {
        self.0.extend(["{\"address\":\"", address, "\""]);
        self.word("id", Some(id));
        self.number("time_us", time.duration_since(UNIX_EPOCH).ok().map(|since| since.as_micros() as u64));
    }

    fn key(&mut self, key: &str) {
        self.0.push_str(",\"");
        self.0.push_str(key);
        self.0.push_str("\":");
    }

    /// Writes a string that never needs escaping: one of our own, or of Envoy's.
    pub fn word(&mut self, key: &str, value: Option<&str>) {
        let Some(value) = value else { return };
        self.key(key);
        self.0.push('"');
        self.0.push_str(value);
        self.0.push('"');
    }

    /// Writes a string with escaping. It may be any bytes that a client chose.
    pub fn text(&mut self, key: &str, value: Option<impl AsRef<[u8]>>) {
        let Some(value) = value.as_ref().map(AsRef::as_ref).filter(|value| !value.is_empty()) else { return };
        self.key(key);
        self.0.push('"');
        // The strict check is several times faster.
        let text = std::str::from_utf8(value).map_or_else(|_| String::from_utf8_lossy(value), Into::into);
        let mut rest = &*text;
        while let Some(at) = rest.bytes().position(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            self.0.push_str(&rest[..at]);
            self.0.push_str("\\u00");
            push_hex(self.0, &rest.as_bytes()[at..=at]);
            rest = &rest[at + 1..];
        }
        self.0.push_str(rest);
        self.0.push('"');
    }

    pub fn number(&mut self, key: &str, value: Option<impl Into<u64>>) {
        let Some(mut value) = value.map(Into::into) else { return };
        self.key(key);
        let mut digits = [0; 20];
        let count = value.checked_ilog10().unwrap_or(0) as usize + 1;
        for digit in digits[..count].iter_mut().rev() {
            *digit = b'0' + (value % 10) as u8;
            value /= 10;
        }
        self.0.push_str(std::str::from_utf8(&digits[..count]).unwrap_or("null"));
    }

    pub fn flag(&mut self, key: &str, value: Option<bool>) {
        let Some(value) = value else { return };
        self.key(key);
        self.0.push_str(if value { "true" } else { "false" });
    }
}

/// Turns the `::ffff:a.b.c.d` of a dual-stack balancer into `a.b.c.d`.
pub fn unmapped(host: &str) -> &str {
    host.strip_prefix("::ffff:").filter(|rest| !rest.contains(':') && rest.contains('.')).unwrap_or(host)
}

/// The address without its port and brackets.
pub fn host_of(address: &str) -> &str {
    unmapped(address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']))
}
