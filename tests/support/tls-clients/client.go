// Reads CA_FILE and lines of `port name version setting`. Connects twice for each, and prints what it saw.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"os"
)

func main() {
	pem, _ := os.ReadFile(os.Args[1])
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	for {
		var port, name, version, setting string
		if _, err := fmt.Scan(&port, &name, &version, &setting); err != nil {
			return
		}
		wanted := map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}[version]
		config := &tls.Config{RootCAs: roots, ServerName: name, MinVersion: wanted, MaxVersion: wanted}
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		for _, suite := range tls.CipherSuites() {
			if suite.Name == setting {
				config.CipherSuites = []uint16{suite.ID}
			}
		}
		if setting == "p256" {
			config.CurvePreferences = []tls.CurveID{tls.CurveP256}
		}
		for attempt := 0; attempt < 2; attempt++ {
			connection, err := tls.Dial("tcp", "127.0.0.1:"+port, config)
			if err != nil {
				fmt.Println("failed")
				continue
			}
			state := connection.ConnectionState()
			leaf := base64.StdEncoding.EncodeToString(state.PeerCertificates[0].Raw)
			fmt.Println(tls.VersionName(state.Version)[4:], tls.CipherSuiteName(state.CipherSuite), state.DidResume, leaf)
			io.WriteString(connection, "GET /bytes/1 HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")
			io.ReadAll(connection)
			connection.Close()
		}
	}
}
