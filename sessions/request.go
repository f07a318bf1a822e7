package sessions

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
)

// Request is one attempt by the sandbox to reach the network. Its text is the guest's.
type Request struct {
	// Method is CONNECT for a tunnel, as HTTPS uses, whose contents are not seen.
	Method string `cbor:"Method"`
	Host   string `cbor:"Host"`
	Port   int    `cbor:"Port"`
	// Path leaves out the query, which often holds a credential.
	Path    string `cbor:"Path,omitzero"`
	Allowed bool   `cbor:"Allowed,omitzero"`
	// Status is the server's answer to a plain HTTP request.
	Status int `cbor:"Status,omitzero"`
	// Reason says why the request was denied, or why an allowed one failed.
	Reason string `cbor:"Reason,omitzero"`
	// Sent and Received count the bytes of bodies or of a tunnel, during this step.
	Sent     int64 `cbor:"Sent,omitzero"`
	Received int64 `cbor:"Received,omitzero"`
	// Continued is set if the request began in an earlier step.
	Continued bool `cbor:"Continued,omitzero"`
}

// Target returns the method and what it was aimed at.
func (r Request) Target() string {
	return r.Method + " " + net.JoinHostPort(r.Host, strconv.Itoa(r.Port)) + r.Path
}

// Outcome says in a few words what became of the request.
func (r Request) Outcome() string {
	switch {
	case !r.Allowed:
		return "denied: " + cmp.Or(r.Reason, "not allowed")
	case r.Reason != "":
		return "failed: " + r.Reason
	case r.Continued:
		return "continued"
	case r.Status != 0:
		return fmt.Sprint("status ", r.Status)
	}
	return "allowed"
}
