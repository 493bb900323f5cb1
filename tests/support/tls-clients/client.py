"""Reads CA_FILE and lines of `port name version setting`. Connects twice for each, and prints what it saw."""
import base64
import socket
import ssl
import sys

for line in sys.stdin:
    port, name, version, setting = line.split()
    context = ssl.create_default_context(cafile=sys.argv[1])
    context.minimum_version = context.maximum_version = ssl.TLSVersion["TLSv" + version.replace(".", "_")]
    if setting == "p256":
        context.set_ecdh_curve("prime256v1")
    elif setting != "default":
        context.set_ciphers(setting)
    session = None
    for _ in range(2):
        try:
            tcp = socket.create_connection(("127.0.0.1", int(port)))
            with context.wrap_socket(tcp, server_hostname=name, session=session) as tls:
                leaf = base64.b64encode(tls.getpeercert(True)).decode()
                print(tls.version()[4:], tls.cipher()[0], str(tls.session_reused).lower(), leaf)
                tls.sendall(b"GET /bytes/1 HTTP/1.1\r\nhost: localhost\r\n\r\n")
                tls.recv(4096)
                session = tls.session
        except ssl.SSLError:
            print("failed")
