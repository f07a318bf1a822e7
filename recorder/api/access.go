package api

import "slices"

// ProtocolHeader carries Protocol, both ways over TCP. A request may leave it out.
const ProtocolHeader = "Stepwind-Protocol"

// Protocol changes only when a client and a server of different builds would misread each other.
const Protocol = "1"

var lookingPatterns []string

// looks opens a route to a read-only token. All others are closed to it.
func looks[Request, Reply any](route Route[Request, Reply]) Route[Request, Reply] {
	lookingPatterns = append(lookingPatterns, route.Method+" "+route.Path)
	return route
}

// LookingPatterns lists the routes that a read-only token may call, as patterns for an http.ServeMux.
func LookingPatterns() []string { return slices.Clone(lookingPatterns) }
