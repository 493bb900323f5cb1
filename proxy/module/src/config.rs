//! What proxy/config/module.ts tells the module: lines of a key, a space and a value.

/// An arm's TLS settings, as numbers on the wire.
#[derive(Debug, Default)]
pub struct Offer {
    pub min_version: u16,
    pub max_version: u16,
    /// The enabled suites of TLS 1.2 and older that an ECDSA certificate signs for.
    pub ecdsa_ciphers: Vec<u16>,
    /// The other enabled suites of TLS 1.2 and older.
    pub rsa_ciphers: Vec<u16>,
    /// In order of preference.
    pub groups: Vec<u16>,
    /// Places in the stamp, in the order in which Envoy has the certificates.
    pub certificates: Vec<u16>,
    /// The ECDSA certificate's curve, if there is a twin chain with RSA alone to steer clients to.
    pub steered_curves: Vec<u16>,
}

/// One filter chain.
#[derive(Debug)]
pub struct Chain {
    pub arm: String,
    pub is_probe: bool,
    pub offer: Offer,
    /// What `ecdsa_capable` and `ecdsa_outlook` are judged against. It is the same in every arm.
    pub reference: Offer,
    pub control: Option<Offer>,
}

/// One listener's filter.
#[derive(Debug)]
pub struct Listener {
    /// The offers that have a twin chain, each with the name of the filter state that sends a client to that twin.
    pub steering: Vec<(String, Offer)>,
    /// Whether a header will name the connection, which takes its id as filter state.
    pub shows_id: bool,
}

/// One log.
#[derive(Debug)]
pub struct Origin {
    pub edge: String,
    pub experiment: String,
    pub source: String,
    /// Known in advance on a probe port.
    pub arm: Option<String>,
    /// Where there is no HTTP: the word that a line at the close has for its request.
    pub request: Option<String>,
    /// The listener serves other sites too, so only a connection that reached one of our chains gets a line.
    pub is_shared: bool,
}

fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
}

impl Offer {
    fn parse(text: &str, prefix: &str) -> Option<Self> {
        let numbers = |key: &str| -> Option<Vec<u16>> {
            value(text, &format!("{prefix}.{key}"))?.split_whitespace().map(|word| word.parse().ok()).collect()
        };
        let [min_version, max_version] = numbers("versions")?[..] else { return None };
        Some(Self {
            min_version,
            max_version,
            ecdsa_ciphers: numbers("ecdsa_ciphers")?,
            rsa_ciphers: numbers("rsa_ciphers").unwrap_or_default(),
            groups: numbers("groups")?,
            certificates: numbers("certificates")?,
            steered_curves: numbers("steered_curves").unwrap_or_default(),
        })
    }
}

impl Chain {
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self {
            arm: value(text, "arm")?.into(),
            is_probe: value(text, "source")? == "probe",
            offer: Offer::parse(text, "offer")?,
            reference: Offer::parse(text, "reference")?,
            control: Offer::parse(text, "control"),
        })
    }
}

impl Listener {
    pub fn parse(text: &str) -> Option<Self> {
        let keys = value(text, "steer").unwrap_or_default().split_whitespace();
        let steering = keys.map(|key| Some((key.into(), Offer::parse(text, key)?))).collect::<Option<_>>()?;
        Some(Self { steering, shows_id: value(text, "id") == Some("shown") })
    }
}

impl Origin {
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self {
            edge: value(text, "edge")?.into(),
            experiment: value(text, "experiment")?.into(),
            source: value(text, "source")?.into(),
            arm: value(text, "arm").map(String::from),
            request: value(text, "request").map(String::from),
            is_shared: value(text, "listener") == Some("shared"),
        })
    }
}

/// The stage and the certificates at the moment of a ClientHello; see proxy/config/state.ts.
#[derive(Clone, Copy)]
pub struct Stamp<'a>(pub &'a str);

#[derive(Clone, Copy)]
pub struct Certificate<'a> {
    /// As `cert_key` shows it.
    pub key: &'a str,
    /// With commas between them. None where all certificates have the same names.
    pub names: Option<&'a str>,
}

impl<'a> Stamp<'a> {
    pub fn stage(self) -> Option<&'a str> {
        self.0.split(' ').next().filter(|stage| stage.parse::<u64>().is_ok())
    }

    /// None if the stamp lacks one of them.
    pub fn certificates(self, offer: &Offer) -> Option<Vec<Certificate<'a>>> {
        let at = |place: &u16| {
            let mut parts = self.0.split(' ').nth(1 + usize::from(*place))?.splitn(2, '=');
            Some(Certificate { key: parts.next()?, names: parts.next() })
        };
        offer.certificates.iter().map(at).collect()
    }
}
