// Package mcp offers a recorded sandbox to an agent, as a Model Context
// Protocol server. It is a client of the daemon, and reaches only its own
// session and that session's branches.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// MaxRequest bounds a request over HTTP, in bytes.
const MaxRequest = 64 << 20

// defaultIdleLimit outlasts a night, since not every client starts a new session by itself.
const defaultIdleLimit = 24 * time.Hour

const firstStatelessVersion = "2026-07-28"

const instructions = `These tools work in a Linux sandbox whose every step is recorded with a snapshot of the whole machine.
Use them for all commands and files. The shell, Python and Node keep their state between calls.
Relative paths in the file tools start at the workspace, wherever the shell has gone.
If something goes wrong, restore an earlier step rather than repairing by hand: files, variables and processes all come back.`

// Options configure a Server.
type Options struct {
	// Session names a session to attach to. If it is empty or there is none, Create makes one at the first call that needs it.
	Session string
	Create  func(context.Context, api.Listener) (jsonview.Session, error)
	// Shared lists the shared paths that Create gives its session, for the agent to be told of.
	Shared []sessions.SharedPath
	// Tools narrows the set. Empty means all of them.
	Tools []string
	// Timeout is for code whose call names none. Zero is no limit.
	Timeout time.Duration
	// IdleLimit ends a stateful HTTP session that sends nothing for so long. Zero is a day.
	IdleLimit time.Duration
	Version   string
}

// Server is one agent's view of the recorder.
type Server struct {
	client   *client.Client
	options  Options
	scope    scope
	requests openRequests
	sdk      *sdk.Server
}

// New returns a server. It starts no daemon and no machine.
func New(c *client.Client, options Options) (*Server, error) {
	if options.Session != "" {
		if err := sessions.CheckName(options.Session); err != nil {
			return nil, err
		}
	}
	for _, name := range options.Tools {
		if !slices.Contains(ToolNames(), name) {
			return nil, sessions.Errorf(sessions.ErrInvalid, "there is no tool %q: choose from %s", name, strings.Join(ToolNames(), ", "))
		}
	}
	s := &Server{client: c, options: options, scope: scope{client: c, options: options, known: map[string]bool{}}}
	s.sdk = sdk.NewServer(&sdk.Implementation{Name: "stepwind", Version: options.Version}, &sdk.ServerOptions{Instructions: instructions + aboutShared(options.Shared), Capabilities: &sdk.ServerCapabilities{}})
	for _, t := range tools() {
		if s.offers(t.name) {
			t.add(s)
		}
	}
	return s, nil
}

func (s *Server) offers(tool string) bool {
	return len(s.options.Tools) == 0 || slices.Contains(s.options.Tools, tool)
}

// ServeStdio serves one client on standard input and output, until it leaves or the context ends.
func (s *Server) ServeStdio(ctx context.Context) error {
	err := s.sdk.Run(context.WithValue(ctx, callerKey{}, ctx), &sdk.StdioTransport{})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// callerKey finds the context that ends when a call's answer can no longer be delivered.
type callerKey struct{}

// Handler serves streamable HTTP at /mcp. It does no authentication, and all its clients share the session.
func (s *Server) Handler() http.Handler {
	handler := func(stateless bool) http.Handler {
		return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.sdk }, &sdk.StreamableHTTPOptions{
			Stateless: stateless, MaxRequestBodyBytes: MaxRequest, SessionTimeout: cmp.Or(s.options.IdleLimit, defaultIdleLimit),
			DisableLocalhostProtection: true, // Host is checked with the token
		})
	}
	stateless, stateful := handler(true), handler(false)
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, request *http.Request) {
		// Earlier clients cancel with a message, which needs a session to find its call. Later ones hang up.
		if request.Header.Get("Mcp-Protocol-Version") < firstStatelessVersion {
			s.requests.serve(stateful, w, request)
			return
		}
		ctx := request.Context()
		stateless.ServeHTTP(w, request.WithContext(context.WithValue(ctx, callerKey{}, ctx)))
	})
	return mux
}
