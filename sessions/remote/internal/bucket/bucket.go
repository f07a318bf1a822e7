// Package bucket reads and writes whole files by key, in a directory or an S3-compatible bucket.
package bucket

import (
	"context"
	"iter"
	"path/filepath"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
)

// Bucket is safe for concurrent use. Its errors wrap fs.ErrNotExist and fs.ErrExist where those apply.
type Bucket interface {
	// Address opens the same bucket from any process. It holds no credentials.
	Address() string
	// Read returns length bytes from an offset, or fewer if the file ends first.
	Read(ctx context.Context, key string, offset, length int64) ([]byte, error)
	// Write makes a file durable. It appears whole or not at all.
	Write(ctx context.Context, key string, data []byte) error
	// Create is Write for a key that must be new. Not every server can tell, and then it overwrites.
	Create(ctx context.Context, key string, data []byte) error
	// Load returns up to limit bytes of a file, and its version.
	Load(ctx context.Context, key string, limit int64) (data []byte, version string, err error)
	// Replace is Write for a file that still has a version, or with none is absent. Otherwise it fails with fs.ErrExist. It returns the new version.
	Replace(ctx context.Context, key, version string, data []byte) (string, error)
	// Delete succeeds if the file is absent too.
	Delete(ctx context.Context, key string) error
	// List yields in order the files whose keys have a prefix and follow after.
	List(ctx context.Context, prefix, after string) iter.Seq2[File, error]
}

// File is an item of a listing.
type File struct {
	Key      string
	Size     int64
	Modified time.Time
	// Version is empty where the time is exact enough to tell of every change.
	Version string
}

// Open opens an s3:// address, a file:// address or a path. It sends nothing. Notice hears of retries.
func Open(address string, notice func(string)) (Bucket, error) {
	scheme, rest, hasScheme := strings.Cut(address, "://")
	switch {
	case scheme == "s3" && hasScheme:
		return openS3(address, notice)
	case scheme == "file" && filepath.IsAbs(rest):
		return directory(filepath.Clean(rest)), nil
	case hasScheme || address == "":
		return nil, sessions.Errorf(sessions.ErrInvalid, "a remote is s3://BUCKET/PREFIX or the path of a directory")
	}
	path, err := filepath.Abs(address)
	return directory(path), err
}
