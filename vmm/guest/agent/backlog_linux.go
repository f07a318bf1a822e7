package agent

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

const (
	// backlogPiece is the size up to which writes are joined.
	backlogPiece = wire.ChunkSize / 2
	// maxBacklogPieces bounds a backlog whose streams take turns byte by byte.
	maxBacklogPieces = 16 << 10
	maxModes         = 64
	// followerGrace is how long a place is kept for a follower that is expected.
	followerGrace = 10 * time.Second
)

var privateModes = regexp.MustCompile(`\x1b\[\?([0-9;]+)([hl])`)

// backlog holds a program's latest output. A position counts bytes from the program's start.
type backlog struct {
	mu      sync.Mutex
	changed sync.Cond
	limit   int64

	pieces     []guest.ProgramOutput
	start, end int64
	window     guest.Window
	// modes has the last word, h or l, of the dropped output on each of a terminal's private modes.
	modes map[int]string
	// followers has the position of each reader, for which the program waits rather than lose output.
	followers map[*int64]bool
	exitCode  *int
	// followed is set if a follower is expected, and place is the position in followers that is kept for it.
	followed bool
	place    *int64
}

func newBacklog(limit int64, window guest.Window) *backlog {
	b := &backlog{limit: limit, window: window, modes: map[int]string{}, followers: map[*int64]bool{}}
	b.changed.L = &b.mu
	return b
}

// write takes at most backlogPiece bytes.
func (b *backlog) write(stream guest.Stream, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(data) == 0 {
		return
	}
	last := len(b.pieces) - 1
	if last < 0 || b.pieces[last].Stream != stream || b.pieces[last].Window != b.window || len(b.pieces[last].Data) >= backlogPiece {
		b.pieces, last = append(b.pieces, guest.ProgramOutput{Output: guest.Output{Stream: stream}, Window: b.window}), last+1
	}
	b.pieces[last].Data = append(b.pieces[last].Data, data...)
	b.end += int64(len(data))
	b.changed.Broadcast()
	for len(b.pieces) > 1 && (b.end-b.start > b.limit || len(b.pieces) > maxBacklogPieces) {
		if b.awaitedLocked(b.start + b.pieces[0].Length()) {
			b.changed.Wait()
		} else {
			b.dropOldestLocked()
		}
	}
}

// awaitedLocked reports whether a follower has yet to reach a position.
func (b *backlog) awaitedLocked(position int64) bool {
	for at := range b.followers {
		if *at < position {
			return true
		}
	}
	return false
}

func (b *backlog) keepPlaceLocked(at int64) {
	b.place, b.followers[&at] = &at, true
	time.AfterFunc(followerGrace, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.followers, &at)
		b.changed.Broadcast()
	})
}

func (b *backlog) dropOldestLocked() {
	oldest := b.pieces[0]
	b.pieces[0] = guest.ProgramOutput{}
	b.pieces, b.start = b.pieces[1:], b.start+oldest.Length()
	if oldest.Window == (guest.Window{}) {
		return
	}
	for _, match := range privateModes.FindAllSubmatch(oldest.Data, -1) {
		for number := range strings.SplitSeq(string(match[1]), ";") {
			if mode, err := strconv.Atoi(number); err == nil && (len(b.modes) < maxModes || b.modes[mode] != "") {
				b.modes[mode] = string(match[2])
			}
		}
	}
}

func (b *backlog) resize(window guest.Window) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.window = window
}

func (b *backlog) finish(exitCode int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.exitCode = &exitCode
	b.changed.Broadcast()
}

// follow passes the output from a position on to send, and returns the exit code.
func (b *backlog) follow(at int64, send func(guest.ProgramOutput) error) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.followers[&at] = true
	delete(b.followers, b.place)
	defer b.changed.Broadcast()
	defer delete(b.followers, &at)
	for at < b.end || b.exitCode == nil {
		if at >= b.end {
			b.changed.Wait()
			continue
		}
		piece := b.pieceLocked(at)
		b.mu.Unlock()
		err := send(piece)
		b.mu.Lock()
		if err != nil {
			if b.followed && len(b.followers) == 1 {
				b.keepPlaceLocked(at - b.limit/2) // what was last sent may not have arrived
			}
			return 0, err
		}
		at += piece.Length()
		b.changed.Broadcast()
	}
	return *b.exitCode, nil
}

// pieceLocked returns what follows a position before the end.
func (b *backlog) pieceLocked(at int64) guest.ProgramOutput {
	if at < b.start {
		cut := guest.ProgramOutput{Output: guest.Output{Cut: b.start - at}, Window: b.pieces[0].Window}
		for _, mode := range slices.Sorted(maps.Keys(b.modes)) {
			cut.Data = fmt.Appendf(cut.Data, "\x1b[?%d%s", mode, b.modes[mode])
		}
		return cut
	}
	// Most followers are near the end.
	for i, start := len(b.pieces)-1, b.end; ; i-- {
		piece := b.pieces[i]
		start -= piece.Length()
		if start <= at {
			piece.Data = piece.Data[at-start:]
			return piece
		}
	}
}
