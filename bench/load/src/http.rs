//! Finds the end of an HTTP/1.1 response without keeping its body.

const LONGEST_HEAD: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Head,
    Body(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
    Done,
}

pub struct Response {
    to_head_request: bool,
    part: Part,
    /// The head, or a line of chunked framing, as far as it has arrived.
    pending: Vec<u8>,
    pub status: u16,
    pub body_bytes: u64,
}

impl Response {
    pub fn new(to_head_request: bool) -> Response {
        Response { to_head_request, part: Part::Head, pending: Vec::new(), status: 0, body_bytes: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.part == Part::Done
    }

    pub fn ends_at_close(&self) -> bool {
        self.part == Part::UntilClose
    }

    pub fn feed(&mut self, mut data: &[u8]) -> Result<(), String> {
        while !data.is_empty() && !self.is_done() {
            let used = match self.part {
                Part::Body(left) => self.skip(data, left, Part::Body, Part::Done),
                Part::Chunk(left) => self.skip(data, left, Part::Chunk, Part::ChunkEnd),
                Part::UntilClose => self.skip(data, u64::MAX, |_| Part::UntilClose, Part::UntilClose),
                _ => self.read_line(data)?,
            };
            data = &data[used..];
        }
        Ok(())
    }

    fn skip(&mut self, data: &[u8], left: u64, more: fn(u64) -> Part, after: Part) -> usize {
        let used = left.min(data.len() as u64);
        self.body_bytes += used;
        self.part = if used == left { after } else { more(left - used) };
        used as usize
    }

    fn read_line(&mut self, data: &[u8]) -> Result<usize, String> {
        let end = data.iter().position(|&byte| byte == b'\n');
        let used = end.map_or(data.len(), |index| index + 1);
        self.pending.extend_from_slice(&data[..used]);
        if self.pending.len() > LONGEST_HEAD {
            return Err("a header of over 64 KiB".into());
        }
        if self.part == Part::Head && !b"HTTP/1.".starts_with(&self.pending[..self.pending.len().min(7)]) {
            return Err("not an HTTP/1 response".into());
        }
        let in_head = self.part == Part::Head && !self.pending.ends_with(b"\n\r\n") && !self.pending.ends_with(b"\n\n");
        if end.is_none() || in_head {
            return Ok(used);
        }
        self.part = match self.part {
            Part::Head => self.parse_head()?,
            Part::ChunkSize => match httparse::parse_chunk_size(&self.pending) {
                Ok(httparse::Status::Complete((_, 0))) => Part::Trailer,
                Ok(httparse::Status::Complete((_, size))) => Part::Chunk(size),
                _ => return Err("a bad chunk size".into()),
            },
            Part::ChunkEnd => Part::ChunkSize,
            _ if self.pending.trim_ascii().is_empty() => Part::Done,
            _ => Part::Trailer,
        };
        self.pending.clear();
        Ok(used)
    }

    fn parse_head(&mut self) -> Result<Part, String> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut head = httparse::Response::new(&mut headers);
        head.parse(&self.pending).map_err(|error| error.to_string())?;
        self.status = head.code.ok_or("no status")?;
        let header = |name: &str| {
            let found = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
            Some(String::from_utf8_lossy(found.value).trim().to_ascii_lowercase())
        };
        Ok(if self.status < 200 {
            Part::Head
        } else if self.to_head_request || self.status == 204 || self.status == 304 {
            Part::Done
        } else if header("transfer-encoding").is_some_and(|value| value.ends_with("chunked")) {
            Part::ChunkSize
        } else {
            match header("content-length").map(|value| value.parse()) {
                None => Part::UntilClose,
                Some(Ok(0)) => Part::Done,
                Some(Ok(length)) => Part::Body(length),
                Some(Err(_)) => return Err("a bad Content-Length".into()),
            }
        })
    }
}
