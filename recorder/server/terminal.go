package server

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
)

const (
	// maxTerminalInput bounds one line of a terminal's request.
	maxTerminalInput = 256 << 10
	// typedAhead is how many lines may wait for the guest, without hiding a hang-up behind them.
	typedAhead = 64
	// lastWords is how long a terminal's client may leave output unread once the terminal is ending.
	lastWords = 2 * time.Second
)

func (s *Server) serveTerminal(w http.ResponseWriter, request *http.Request) error {
	return converse(w, request, request.PathValue("session"), s.recorder.Terminal)
}

func (s *Server) serveAgent(w http.ResponseWriter, request *http.Request) error {
	return converse(w, request, request.PathValue("ref"), s.recorder.AttachAgent)
}

// converse serves a call that streams both ways. It has no outbox: a terminal's output
// has no limit, so a slow client must slow the program, as a slow screen would.
func converse[Input, Result any](w http.ResponseWriter, request *http.Request, target string, run func(context.Context, string, Input, <-chan Input, api.Listener) (Result, error)) error {
	response := http.NewResponseController(w)
	_ = response.EnableFullDuplex() // HTTP/2 always is
	ctx, hangUp := context.WithCancel(request.Context())
	defer hangUp()
	defer context.AfterFunc(ctx, func() { _ = response.SetWriteDeadline(time.Now().Add(lastWords)) })()
	lines := newLineWriter(w, hangUp)
	lines.write()

	input := make(chan Input, typedAhead)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer func() { _ = response.SetReadDeadline(time.Now()) }()
	reading.Go(func() {
		defer hangUp()
		scanner := bufio.NewScanner(request.Body)
		scanner.Buffer(nil, maxTerminalInput)
		for scanner.Scan() {
			var in Input
			if json.Unmarshal(scanner.Bytes(), &in) != nil {
				return
			}
			select {
			case input <- in:
			case <-ctx.Done():
				return
			}
		}
	})

	var first Input
	select {
	case first = <-input:
	case <-ctx.Done():
	}
	ended, err := run(ctx, target, first, input, listenerOf(lines.write))
	result, _ := json.Marshal(ended) // it holds only a count
	lines.write(lastMessage(result, err))
	hangUp()
	return nil
}
