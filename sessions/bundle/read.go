package bundle

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/transfer"
)

var errCutShort = damagedf("it has been cut short")

// Open reads a bundle through, and returns its contents if it is whole. They are read from file on demand.
func Open(ctx context.Context, file io.ReaderAt) (transfer.Source, error) {
	s := &scanner{in: bufio.NewReaderSize(io.NewSectionReader(file, 0, 1<<62), 64<<10), hash: sha256.New()}
	if err := s.header(); err != nil {
		return transfer.Source{}, err
	}
	data, memory := section{file, map[object.ID]span{}}, section{file, map[object.ID]span{}}
	var catalog []byte
	for ctx.Err() == nil {
		kind, err := s.take(1)
		if err != nil {
			return transfer.Source{}, err
		}
		switch kind[0] {
		case kindCatalog:
			catalog, err = s.piece(catalog)
		case kindData:
			err = s.object(data)
		case kindMemory:
			err = s.object(memory)
		case kindEnd:
			return transfer.Source{Catalog: catalog, Data: data, Memory: memory}, s.trailer()
		default:
			err = s.damagedAt(s.offset - 1)
		}
		if err != nil {
			return transfer.Source{}, err
		}
	}
	return transfer.Source{}, ctx.Err()
}

// scanner reads a bundle in order, and hashes what it has passed.
type scanner struct {
	in     *bufio.Reader
	hash   hash.Hash
	offset int64
	buffer []byte
}

// take returns the next bytes, which are valid until it is called again.
func (s *scanner) take(n int) ([]byte, error) {
	s.buffer = slices.Grow(s.buffer[:0], n)[:n]
	if _, err := io.ReadFull(s.in, s.buffer); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errCutShort
	} else if err != nil {
		return nil, err
	}
	s.hash.Write(s.buffer)
	s.offset += int64(n)
	return s.buffer, nil
}

func (s *scanner) header() error {
	head, _ := s.in.Peek(len(magic) + 8) // a short file is judged by what there is
	line, _, whole := bytes.Cut(head, []byte("\n"))
	number, isBundle := bytes.CutPrefix(line, []byte(magic))
	version, err := strconv.Atoi(string(number))
	switch {
	case !isBundle || !whole || err != nil || version < 1:
		return damagedf("it does not start as a bundle does")
	case version > FormatVersion:
		return sessions.Errorf(sessions.ErrInvalid, "the bundle has format %d, and this build reads up to %d: upgrade Stepwind", version, FormatVersion)
	}
	_, err = s.take(len(line) + 1)
	return err
}

func (s *scanner) record() (pack.Record, span, error) {
	at := span{offset: s.offset}
	head, err := s.in.Peek(pack.HeadSize)
	if errors.Is(err, io.EOF) {
		return pack.Record{}, at, errCutShort
	} else if err != nil {
		return pack.Record{}, at, err
	}
	if at.length, err = pack.Measure(head); err != nil {
		return pack.Record{}, at, s.damagedAt(at.offset)
	}
	raw, err := s.take(at.length)
	if err != nil {
		return pack.Record{}, at, err
	}
	record, _, err := pack.Parse(raw)
	if err != nil || record.Codec.IsDelta() {
		return pack.Record{}, at, s.damagedAt(at.offset)
	}
	return record, at, nil
}

func (s *scanner) object(into section) error {
	record, at, err := s.record()
	into.spans[record.ID] = at
	return err
}

func (s *scanner) piece(catalog []byte) ([]byte, error) {
	record, _, err := s.record()
	if err != nil {
		return nil, err
	}
	piece, err := record.Expand(nil, nil)
	if err == nil && len(catalog)+len(piece) > transfer.MaxCatalog {
		return nil, damagedf("its catalog is over the limit of %d MiB", transfer.MaxCatalog>>20)
	}
	return append(catalog, piece...), err
}

func (s *scanner) trailer() error {
	want := s.hash.Sum(nil)
	sum, err := s.take(len(want))
	if err != nil {
		return err
	}
	if !bytes.Equal(sum, want) {
		return damagedf("its contents do not match its checksum")
	}
	if _, err := s.in.ReadByte(); !errors.Is(err, io.EOF) {
		return damagedf("something follows its end")
	}
	return nil
}

func (s *scanner) damagedAt(offset int64) error {
	return damagedf("the entry at byte %d is not as it was written", offset)
}

// section is a bundle's objects of one kind.
type section struct {
	file  io.ReaderAt
	spans map[object.ID]span
}

type span struct {
	offset int64
	length int
}

func (s section) Get(id object.ID) ([]byte, error) {
	at, ok := s.spans[id]
	if !ok {
		return nil, damagedf("it lacks object %s", id)
	}
	raw := make([]byte, at.length)
	if _, err := s.file.ReadAt(raw, at.offset); err != nil {
		return nil, fmt.Errorf("read the bundle: %w", err)
	}
	record, _, err := pack.Parse(raw)
	if err != nil {
		return nil, err
	}
	return record.Expand(nil, nil)
}

func damagedf(format string, args ...any) error {
	return sessions.Errorf(object.ErrDamaged, format, args...)
}
