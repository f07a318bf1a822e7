package session

import "bytes"

const (
	enterFullScreen = "\x1b[?1049h"
	leaveFullScreen = "\x1b[?1049l"
	// fullScreenMarker stands in for what a program such as vim drew.
	fullScreenMarker = "[stepwind: a full-screen program's display is left out]\n"
)

// transcript makes a step's output of what a command drew on a terminal: what
// would be left on the screen, with the line endings that the command wrote.
type transcript struct {
	fullScreen bool
	// held may be the start of a sequence that the next piece completes.
	held []byte
}

func (t *transcript) take(piece []byte) (text []byte) {
	data := append(t.held, piece...)
	for {
		sequence := []byte(enterFullScreen)
		if t.fullScreen {
			sequence = []byte(leaveFullScreen)
		}
		before, after, found := bytes.Cut(data, sequence)
		if !found {
			keep := max(overlap(data, sequence), overlap(data, []byte("\r\n")))
			before, t.held = data[:len(data)-keep], bytes.Clone(data[len(data)-keep:])
		}
		if !t.fullScreen {
			text = append(text, bytes.ReplaceAll(before, []byte("\r\n"), []byte("\n"))...)
		}
		if !found {
			return text
		}
		t.fullScreen, data = !t.fullScreen, after
		if t.fullScreen {
			text = append(text, fullScreenMarker...)
		}
	}
}

// overlap returns how many of data's last bytes begin a sequence without completing it.
func overlap(data, sequence []byte) int {
	n := min(len(sequence)-1, len(data))
	for !bytes.HasSuffix(data, sequence[:n]) {
		n--
	}
	return n
}
