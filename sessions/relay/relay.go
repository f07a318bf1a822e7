// Package relay lets a front end look at a store on another host. Answer runs
// beside the store, and Reader on the other side of any request-and-reply link.
// Memory objects never travel, since they can hold any secret.
package relay

import (
	"context"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Limits on a message, in bytes before compression.
const (
	maxQuestion = 16 << 20
	maxAnswer   = 1 << 30
	// maxBatch is where an answer stops adding objects.
	maxBatch = 4 << 20
)

type method string

const (
	listSessions method = "sessions"
	findSession  method = "session"
	findStep     method = "step"
	listSteps    method = "steps"
	listTags     method = "tags"
	getObjects   method = "objects"
	search       method = "search"
	prepare      method = "prepare"
	release      method = "release"
)

// question is a method of Reader, with whichever arguments it takes.
type question struct {
	Method   method
	Name     string `cbor:",omitzero"`
	From, To int    `cbor:",omitzero"`
	// Known is the Digest of the last list of sessions, which is then not sent again.
	Known object.ID `cbor:",omitzero"`
	// Objects begins with the one that is needed. The rest are sent while they fit in Budget bytes.
	Objects      []object.ID    `cbor:",omitzero"`
	Budget       int            `cbor:",omitzero"`
	Query        sessions.Query `cbor:",omitzero"`
	Names        []string       `cbor:",omitzero"`
	AllowSecrets bool           `cbor:",omitzero"`
	// Steps comes with Objects that the far side had not fetched. It has the steps that the reader has asked about, the latest first.
	Steps []string `cbor:",omitzero"`
}

type answer struct {
	Sessions []sessions.Session `cbor:",omitzero"`
	Digest   object.ID          `cbor:",omitzero"`
	Session  sessions.Session   `cbor:",omitzero"`
	Step     sessions.Step      `cbor:",omitzero"`
	Steps    []sessions.Step    `cbor:",omitzero"`
	Tags     []sessions.Tag     `cbor:",omitzero"`
	Objects  [][]byte           `cbor:",omitzero"`
	Masks    []sessions.Mask    `cbor:",omitzero"`
	Found    sessions.Found     `cbor:",omitzero"`
	Export   transfer.Export    `cbor:",omitzero"`
	// Ticket is the Name to release the export by.
	Ticket string `cbor:",omitzero"`
}

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil) // fails only on bad options
		return encoder
	})
	expander = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxAnswer))
		return decoder
	})
)

// Answer reads one question from a Reader, and returns the reply to it. It changes no session.
func Answer(ctx context.Context, from *store.Store, request io.Reader) ([]byte, error) {
	return AnswerFrom(ctx, from, nil, request)
}

// AnswerFrom is Answer for a store that is a cache of a source.
func AnswerFrom(ctx context.Context, cache *store.Store, source Source, request io.Reader) ([]byte, error) {
	var q question
	data, err := readAtMost(request, maxQuestion)
	if err == nil {
		err = decode(data, &q)
	}
	if err != nil {
		return nil, sessions.Errorf(sessions.ErrInvalid, "read the question: %w", err)
	}
	listAll := cache.Sessions
	if source != nil {
		listAll = func() ([]sessions.Session, error) { return source.Sessions(ctx) }
		if err := q.fetch(ctx, cache, source); err != nil {
			return nil, err
		}
	}
	a, err := q.answer(ctx, cache, listAll)
	if err != nil {
		return nil, err
	}
	data, err = codec.Encode(a)
	return compressor().EncodeAll(data, nil), err
}

func (q question) answer(ctx context.Context, from *store.Store, listAll func() ([]sessions.Session, error)) (a answer, err error) {
	switch q.Method {
	case listSessions:
		if a.Sessions, err = listAll(); err != nil {
			return a, err
		}
		encoded, err := codec.Encode(a.Sessions)
		if a.Digest = object.Sum(encoded); a.Digest == q.Known {
			a.Sessions = nil
		}
		return a, err
	case findSession:
		a.Session, err = from.Session(q.Name)
	case findStep:
		a.Step, err = from.Step(q.Name)
	case listSteps:
		a.Steps, err = from.Steps(q.Name, q.From, q.To)
	case listTags:
		a.Tags, err = from.Tags(q.Name)
	case getObjects:
		err = a.addObjects(from, q.Objects, min(q.Budget, maxBatch))
	case search:
		a.Found, err = from.Search(ctx, q.Query)
	case prepare:
		export, err := transfer.Prepare(ctx, from, q.Names, transfer.ExportOptions{AllowSecrets: q.AllowSecrets})
		if err != nil {
			return a, err
		}
		a.Export, a.Ticket = *export, keepExport(export)
	case release:
		releaseExport(q.Name)
	default:
		err = sessions.Errorf(sessions.ErrInvalid, "this server cannot answer %.100q: upgrade Stepwind there", q.Method)
	}
	return a, err
}

// addObjects reads objects until they fill a budget. Only the first is needed, so another that fails ends it quietly.
func (a *answer) addObjects(from *store.Store, ids []object.ID, budget int) error {
	hasMasks := from.HasMasks()
	for i, id := range ids {
		var masks []sessions.Mask
		data, err := from.Get(id)
		if err == nil && hasMasks {
			masks, err = from.Masks(id)
		}
		if budget -= len(data); i > 0 && (err != nil || budget < 0) {
			break
		} else if err != nil {
			return err
		}
		a.Objects, a.Masks = append(a.Objects, data), append(a.Masks, masks...)
	}
	return nil
}

func readAtMost(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, sessions.Errorf(sessions.ErrInvalid, "it is over the limit of %d MiB", limit>>20)
	}
	return data, err
}

func decode(data []byte, message any) error {
	if err := codec.CheckUntrusted(data); err != nil {
		return err
	}
	return codec.Decode(data, message)
}
