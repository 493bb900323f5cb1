// Reads CA_FILE and lines of `port name version setting`. Connects twice for each, and prints what it saw.
import java.io.*;
import java.security.*;
import java.security.cert.*;
import java.util.*;
import javax.net.ssl.*;

class Client {
  /** Java checks a chain only if one is sent, which is its one way to tell a resumed session. */
  static X509Certificate sent;

  public static void main(String[] args) throws Exception {
    KeyStore roots = KeyStore.getInstance("PKCS12");
    roots.load(null, null);
    for (var root : CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream(args[0]))) {
      roots.setCertificateEntry("root" + roots.size(), root);
    }
    TrustManagerFactory factory = TrustManagerFactory.getInstance("PKIX");
    factory.init(roots);
    X509TrustManager verifier = (X509TrustManager) factory.getTrustManagers()[0];
    TrustManager watcher = new X509TrustManager() {
      public void checkServerTrusted(X509Certificate[] chain, String type) throws CertificateException {
        sent = chain[0];
        verifier.checkServerTrusted(chain, type);
      }
      public void checkClientTrusted(X509Certificate[] chain, String type) {}
      public X509Certificate[] getAcceptedIssuers() { return verifier.getAcceptedIssuers(); }
    };
    for (Scanner in = new Scanner(System.in); in.hasNext(); ) {
      String port = in.next(), name = in.next(), version = in.next(), setting = in.next();
      SSLContext context = SSLContext.getInstance("TLS");
      context.init(null, new TrustManager[] {watcher}, null);
      for (int attempt = 0; attempt < 2; attempt++) {
        sent = null;
        var tcp = new java.net.Socket("127.0.0.1", Integer.parseInt(port));
        try (SSLSocket tls = (SSLSocket) context.getSocketFactory().createSocket(tcp, name, tcp.getPort(), true)) {
          tls.setEnabledProtocols(new String[] {"TLSv" + version});
          if (!setting.equals("default")) tls.setEnabledCipherSuites(new String[] {setting});
          tls.getOutputStream().write("GET /bytes/1 HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n".getBytes());
          tls.getInputStream().readAllBytes();
          SSLSession session = tls.getSession();
          String leaf = sent == null ? "" : Base64.getEncoder().encodeToString(sent.getEncoded());
          System.out.println(session.getProtocol().substring(4) + " " + session.getCipherSuite() + " " + (sent == null) + " " + leaf);
        } catch (SSLException error) {
          System.out.println("failed");
        }
      }
    }
  }
}
