// Node does not name the group of a handshake that used ML-KEM, so it is read from the server's first message.

/** IANA's names. */
const groupNames: Readonly<Record<number, string>> = {
  0x17: 'secp256r1',
  0x18: 'secp384r1',
  0x19: 'secp521r1',
  0x1d: 'x25519',
  0x11ec: 'X25519MLKEM768',
};

const handshakeRecord = 22;
const keyShareExtension = 51;

/** The group in a TLS 1.3 ServerHello or HelloRetryRequest at the start of `received`. */
export function groupInServerHello(received: Buffer): string | undefined {
  try {
    const fragments: Buffer[] = [];
    for (let at = 0; at + 5 <= received.length && received[at] === handshakeRecord;) {
      const end = at + 5 + received.readUInt16BE(at + 3);
      fragments.push(received.subarray(at + 5, end));
      at = end;
    }
    const messages = Buffer.concat(fragments);
    const hello = messages.subarray(4, 4 + messages.readUIntBE(1, 3));
    // After the version and the random come the session id, the cipher, the compression and the extensions' length.
    for (let at = 35 + hello.readUInt8(34) + 5; at < hello.length; at += 4 + hello.readUInt16BE(at + 2)) {
      if (hello.readUInt16BE(at) === keyShareExtension) return groupNames[hello.readUInt16BE(at + 4)];
    }
    return undefined;
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}
