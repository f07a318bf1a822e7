package sessions

import (
	"encoding/json"
	"fmt"
	"math/bits"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// Bounds on a harness's state.
const (
	// MaxState is in bytes.
	MaxState      = 32 << 20
	maxStateDepth = 256
)

// State is what a harness needs to go on from a step, such as its messages.
// A step that came with none has its parent's.
type State struct {
	// Data holds JSON.
	Data blob.Blob `cbor:"Data"`
	// Step is the number of the step that it came with. It dates from just before that step ran.
	Step int `cbor:"Step"`
}

// CheckState says why data cannot be a harness's state, if it cannot.
func CheckState(data []byte) error {
	if len(data) > MaxState {
		return Errorf(ErrInvalid, "the harness's state is %d bytes long; the limit is %d MiB", len(data), MaxState>>20)
	}
	if !isJSON(data, maxStateDepth) {
		return Errorf(ErrInvalid, "the harness's state must be JSON, nested at most %d deep", maxStateDepth)
	}
	return nil
}

// StoreState writes the state that came with a step. It is cut where its
// contents say, so a step stores little more than the messages that are new.
func StoreState(objects object.Putter, step int, data []byte) (State, error) {
	builder := blob.NewBuilder(objects)
	for offset := 0; offset < len(data); {
		piece := data[offset : offset+pieceLength(data[offset:])]
		id, err := objects.Put(piece)
		if err == nil {
			err = builder.Add(int64(offset), int64(len(piece)), id)
		}
		if err != nil {
			return State{}, err
		}
		offset += len(piece)
	}
	stored, err := builder.Finish(int64(len(data)))
	return State{Data: stored, Step: step}, err
}

// pieceLength finds the first boundary by a hash of the last 64 bytes. Pieces average 3 KiB.
func pieceLength(data []byte) int {
	const shortest, boundaryBits, mix = 1 << 10, 11, 0x9e3779b97f4a7c15
	data = data[:min(len(data), blob.BlockSize)]
	var hash uint64
	for i, b := range data {
		hash = hash<<1 + bits.RotateLeft64((uint64(b)+1)*mix, 29)*mix
		if i >= shortest && hash>>(64-boundaryBits) == 0 {
			return i + 1
		}
	}
	return len(data)
}

// Load returns the state's JSON, which is nil if no step has come with any.
func (s State) Load(objects object.Getter) (json.RawMessage, error) {
	if s.Data.Size == 0 {
		return nil, nil
	}
	data, err := blob.Read(objects, s.Data, MaxState)
	if err == nil && CheckState(data) != nil {
		return nil, fmt.Errorf("the harness's state at step %d is %w", s.Step, object.ErrDamaged)
	}
	return data, err
}
