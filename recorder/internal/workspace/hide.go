package workspace

import (
	"bytes"
	"io"
)

// hider passes a file on with each of some keys overwritten. The size stays, as the archive has stated it already.
type hider struct {
	to   io.Writer
	keys []string
	// held is the end of what came, in which a key may have begun.
	held  []byte
	found bool
}

func (h *hider) Write(p []byte) (int, error) {
	h.held = append(h.held, p...)
	sure := len(h.held)
	for _, key := range h.keys {
		if bytes.Contains(h.held, []byte(key)) {
			h.held, h.found = bytes.ReplaceAll(h.held, []byte(key), bytes.Repeat([]byte("x"), len(key))), true
		}
		sure = min(sure, max(len(h.held)-len(key), 0))
	}
	_, err := h.to.Write(h.held[:sure])
	h.held = append(h.held[:0], h.held[sure:]...)
	return len(p), err
}

// finish ends one file, and reports whether it held a key.
func (h *hider) finish() (found bool, err error) {
	_, err = h.to.Write(h.held)
	found, h.held, h.found = h.found, h.held[:0], false
	return found, err
}
