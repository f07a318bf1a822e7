package remote

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/stepwind/stepwind/sessions"
)

const (
	fleetKey   = "fleet/key-check"
	valuesDir  = "fleet/values/"
	uploadsDir = "fleet/uploads/"
	maxValue   = 64 << 20
)

// Fleet is a remote that several recorders keep their sessions in, as they record them. They share a
// key, which seals all that an ordinary push would leave behind. It is safe for concurrent use.
type Fleet struct {
	*Remote
	sealer cipher.AEAD
}

// OpenFleet makes a remote a fleet's, unless it is another's, and checks that it can tell two writers apart.
func OpenFleet(ctx context.Context, address, key string, listener Listener) (*Fleet, error) {
	r, err := Open(address, listener)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte("stepwind fleet seal " + key))
	block, _ := aes.NewCipher(sum[:]) // neither fails with a key of this size
	f := &Fleet{Remote: r}
	f.sealer, _ = cipher.NewGCMWithRandomNonce(block)
	if err := f.prepare(ctx); err != nil {
		return nil, fmt.Errorf("use %s for a fleet: %w", r.Address(), err)
	}
	return f, nil
}

func (f *Fleet) prepare(ctx context.Context) error {
	if err := f.checkFormat(ctx); err != nil && !errors.Is(err, sessions.ErrNotFound) {
		return err
	}
	check, _, err := f.files.Load(ctx, fleetKey, maxValue)
	if errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(f.checkConditions(ctx), f.files.Write(ctx, markerKey, fmt.Appendf(nil, markerFormat, prunedFormat))); err != nil {
			return err
		}
		if _, err = f.files.Replace(ctx, fleetKey, "", f.seal(nil, fleetKey)); err == nil || errors.Is(err, fs.ErrExist) {
			check, _, err = f.files.Load(ctx, fleetKey, maxValue)
		}
	}
	if err != nil {
		return err
	}
	if _, err := f.unseal(check, fleetKey); err != nil {
		return sessions.Errorf(sessions.ErrInvalid, "it belongs to a fleet with another key: give that key, or use another prefix")
	}
	return nil
}

// checkConditions refuses a server that ignores conditional writes, on which a recorder that was cut off could overwrite its successor.
func (f *Fleet) checkConditions(ctx context.Context) error {
	key := "tmp/" + rand.Text()
	defer func() { _ = f.files.Delete(ctx, key) }() // otherwise a prune does
	first, err := f.files.Replace(ctx, key, "", []byte("1"))
	if err == nil {
		_, err = f.files.Replace(ctx, key, first, []byte("2"))
	}
	for _, stale := range []string{"", first} {
		if err != nil {
			return err
		}
		if _, err = f.files.Replace(ctx, key, stale, []byte("3")); err == nil {
			return sessions.Errorf(sessions.ErrInvalid, "its server ignores If-Match or If-None-Match on writes, which a fleet needs to keep two recorders from writing one session")
		} else if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return err
}

// seal hides data, and ties it to a context that unseal must be given too.
func (f *Fleet) seal(data []byte, context string) []byte {
	return f.sealer.Seal(nil, nil, data, []byte(context))
}

func (f *Fleet) unseal(sealed []byte, context string) ([]byte, error) {
	return f.sealer.Open(nil, nil, sealed, []byte(context))
}

// Value returns a small value that the fleet shares, which is empty at first.
func (f *Fleet) Value(ctx context.Context, name string) ([]byte, error) {
	value, _, err := f.value(ctx, valuesDir+name)
	return value, err
}

func (f *Fleet) value(ctx context.Context, key string) (value []byte, version string, err error) {
	sealed, version, err := f.files.Load(ctx, key, maxValue)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	if value, err = f.unseal(sealed, key); err != nil {
		return nil, "", damagedf("%s is damaged, or was not written by this fleet", key)
	}
	return value, version, nil
}

// ChangeValue replaces a value in one step. It calls change again if another writer came first.
func (f *Fleet) ChangeValue(ctx context.Context, name string, change func([]byte) ([]byte, error)) error {
	for key := valuesDir + name; ; {
		value, version, err := f.value(ctx, key)
		if err == nil {
			value, err = change(value)
		}
		if err == nil {
			_, err = f.files.Replace(ctx, key, version, f.seal(value, key))
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// An upload is a client's archive on its way to whichever recorder will need it. It is in pieces, of which the last is short.

func uploadKey(id string, piece int) string {
	return fmt.Sprint(uploadsDir, idOf([]byte(id)), "-", piece)
}

// PutUpload keeps an archive under an ID. A prune deletes it after a day, if DeleteUpload has not.
func (f *Fleet) PutUpload(ctx context.Context, id string, archive io.Reader) error {
	for piece := 0; ; piece++ {
		data, err := io.ReadAll(io.LimitReader(archive, fullPack))
		if key := uploadKey(id, piece); err == nil {
			err = f.files.Write(ctx, key, f.seal(data, key))
		}
		if err != nil || len(data) < fullPack {
			return err
		}
	}
}

// CopyUpload writes out an archive. Its error wraps fs.ErrNotExist if there is none.
func (f *Fleet) CopyUpload(ctx context.Context, id string, to io.Writer) error {
	for piece := 0; ; piece++ {
		key := uploadKey(id, piece)
		data, err := f.files.Read(ctx, key, 0, 2*fullPack)
		if err != nil {
			return err
		}
		if data, err = f.unseal(data, key); err != nil {
			return damagedf("%s is damaged", key)
		}
		if _, err := to.Write(data); err != nil || len(data) < fullPack {
			return err
		}
	}
}

// DeleteUpload frees an archive. Its error wraps fs.ErrNotExist if there is none.
func (f *Fleet) DeleteUpload(ctx context.Context, id string) error {
	pieces, err := f.listAll(ctx, strings.TrimSuffix(uploadKey(id, 0), "0"))
	if err == nil && len(pieces) == 0 {
		return fs.ErrNotExist
	}
	for _, piece := range pieces {
		err = errors.Join(err, f.files.Delete(ctx, piece.Key))
	}
	return err
}
