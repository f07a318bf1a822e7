// Package protocol is what a fleet's gateways and recorders say to each other, besides the requests of clients.
package protocol

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"time"
)

// The headers that a gateway adds to a client's request. Names in them are escaped as in a query.
const (
	// OwnHeader names a session that the recorder must own while it serves the request.
	OwnHeader = "Stepwind-Fleet-Own"
	// CopyHeader names one whose steps it must have. There may be several.
	CopyHeader = "Stepwind-Fleet-Copy"
	// TicketHeader has what ReserveRoute gave.
	TicketHeader = "Stepwind-Fleet-Ticket"
)

// RefusedHeader marks an answer, in plain text, from a recorder that has not begun the request.
// With the status 421, trying again or elsewhere may help.
const RefusedHeader = "Stepwind-Fleet-Refused"

// A recorder's own routes. Each takes a POST, and answers with JSON.
const (
	// ReserveRoute sets room for one machine aside, and gives a ticket for it.
	ReserveRoute = "/fleet/reserve"
	// SessionsRoute lists the sessions that the recorder owns.
	SessionsRoute = "/fleet/sessions"
	// BreakpointsRoute lists their breakpoints.
	BreakpointsRoute = "/fleet/breakpoints"
	// LocateRoute gives the Match for ?id=, which is of a session or a step.
	LocateRoute = "/fleet/locate"
	// UploadRoute uploads ?session= now, if the recorder owns it. With ?memory= it waits for that too.
	UploadRoute = "/fleet/upload"
	// AdoptRoute does only what OwnHeader says.
	AdoptRoute = "/fleet/adopt"
)

// Match is the session that an ID leads to. Its Name is empty if there is none.
type Match struct {
	Name string
	// Inherited is set for a step that the session has from its parent.
	Inherited bool
}

// Better returns the closer of two matches.
func (m Match) Better(other Match) Match {
	if m.Name == "" || m.Inherited && other.Name != "" && !other.Inherited {
		return other
	}
	return m
}

// E2BKey returns the key of the recorders' E2B API, which a gateway puts in place of its clients'.
func E2BKey(fleetKey string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte("stepwind fleet e2b "+fleetKey)))
}

// TLS returns the configuration for both ends of a connection. Each proves that it has the fleet's key, from which the one certificate is made.
func TLS(fleetKey string) (*tls.Config, error) {
	const name = "stepwind-fleet"
	seed := sha256.Sum256([]byte("stepwind fleet tls " + fleetKey))
	key := ed25519.NewKeyFromSeed(seed[:])
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: key}}, MinVersion: tls.VersionTLS13,
		ServerName: name, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}
