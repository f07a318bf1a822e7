// Package tools keeps the binaries that snapshots depend on, by hash, so that
// an upgrade strands nothing.
package tools

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/stepwind/stepwind/vmm"
)

// Shelf is a directory of binaries, each named by its SHA-256. It is safe for concurrent use.
type Shelf struct {
	dir string

	mu     sync.Mutex
	hashes map[version]string
}

// version tells one state of a file from another without reading it.
type version struct {
	path          string
	size, modTime int64
}

// NewShelf returns the shelf in dir.
func NewShelf(dir string) *Shelf { return &Shelf{dir: dir, hashes: map[version]string{}} }

// Keep copies any of the tools that are new or whose copy is damaged, and returns each role's hash.
func (s *Shelf) Keep(tools vmm.Tools) (map[string]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	hashes := map[string]string{}
	for role, path := range tools {
		var err error
		if hashes[role], err = s.keep(path); err != nil {
			return nil, fmt.Errorf("keep a copy of %s: %w", path, err)
		}
	}
	return hashes, nil
}

// Find returns the kept copies of the tools with these hashes.
func (s *Shelf) Find(hashes map[string]string) (vmm.Tools, error) {
	tools := vmm.Tools{}
	for role, hash := range hashes {
		if raw, err := hex.DecodeString(hash); err != nil || len(raw) != sha256.Size {
			return nil, fmt.Errorf("%q is not the hash of a %s", hash, role)
		}
		tools[role] = filepath.Join(s.dir, hash)
		info, err := os.Stat(tools[role])
		if err != nil {
			return nil, fmt.Errorf("the %s that it ran on (%.12s) is not in the store", role, hash)
		}
		if info.Mode()&0o100 == 0 { // the store was copied without its modes
			if err := os.Chmod(tools[role], 0o755); err != nil {
				return nil, fmt.Errorf("the %s that it ran on is no longer executable: %w", role, err)
			}
		}
	}
	return tools, nil
}

func (s *Shelf) keep(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	key := version{path, info.Size(), info.ModTime().UnixNano()}
	hash, known := s.hashes[key]
	content := func() io.Reader { return io.NewSectionReader(file, 0, info.Size()) }
	var sound bool
	if known {
		kept, err := os.Stat(filepath.Join(s.dir, hash))
		sound = err == nil && kept.Size() == info.Size()
	} else {
		// A copy from an earlier run may have been damaged. A checksum finds that in far less time than a second hash.
		sum, checksum := sha256.New(), crc32.NewIEEE()
		if _, err := io.Copy(io.MultiWriter(sum, checksum), content()); err != nil {
			return "", err
		}
		hash = hex.EncodeToString(sum.Sum(nil))
		sound = hasChecksum(filepath.Join(s.dir, hash), checksum.Sum32())
	}
	if !sound {
		if err := s.write(filepath.Join(s.dir, hash), content()); err != nil {
			return "", err
		}
	}
	s.hashes[key] = hash
	return hash, nil
}

func hasChecksum(path string, want uint32) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	checksum := crc32.NewIEEE()
	_, err = io.Copy(checksum, file)
	return err == nil && checksum.Sum32() == want
}

func (s *Shelf) write(path string, content io.Reader) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	partial := filepath.Join(s.dir, "partial")
	err := writeProgram(partial, content)
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial)
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func writeProgram(path string, content io.Reader) error {
	// A child forked meanwhile would hold the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
