package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stepwind/stepwind/sessions/object"
)

const (
	// attempts at a request are spread over about 10 s.
	attempts   = 7
	firstPause = 200 * time.Millisecond
	// attemptLimit ends a request that has stalled. None carries more than about 24 MiB.
	attemptLimit = 10 * time.Minute
	listPage     = 1000
)

type s3 struct {
	settings
	notice func(string)
	// keys looks for credentials, which can take a request of its own.
	keys func() (*credentials.Credentials, error)

	mu sync.Mutex
	// client signs for clientRegion, which a server may have corrected.
	client       *minio.Core
	clientRegion string
}

func openS3(address string, notice func(string)) (Bucket, error) {
	found, err := readSettings(address)
	if err != nil {
		return nil, err
	}
	return &s3{settings: found, notice: notice, keys: sync.OnceValues(found.credentials), clientRegion: found.region}, nil
}

// connect returns the client and the region that it signs for. A region that is not empty replaces that one.
func (b *s3) connect(region string) (_ *minio.Core, _ string, err error) {
	keys, err := b.keys()
	if err != nil {
		return nil, "", err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	region = cmp.Or(region, b.clientRegion)
	if b.client == nil || region != b.clientRegion {
		endpoint := cmp.Or(b.endpoint, &url.URL{Scheme: "https", Host: "s3.amazonaws.com"})
		// The client's own retries would not cover a reply that breaks off.
		b.client, err = minio.NewCore(endpoint.Host, &minio.Options{Creds: keys, Secure: endpoint.Scheme == "https", Region: region, MaxRetries: 1})
		b.clientRegion = region
	}
	return b.client, region, err
}

var regionName = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// bucketRegion returns the region that a refusal says the bucket is in, if it is about that.
// The user's default region says where they usually work, and not where this bucket is.
func bucketRegion(err error) string {
	reply := minio.ToErrorResponse(err)
	if reply.StatusCode >= http.StatusMultipleChoices && reply.StatusCode <= http.StatusBadRequest && regionName.MatchString(reply.Region) {
		return reply.Region
	}
	return ""
}

func (b *s3) Read(ctx context.Context, key string, offset, length int64) (data []byte, err error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+length-1); err != nil {
		return nil, err
	}
	data, _, err = b.get(ctx, key, length, options)
	return data, err
}

func (b *s3) Load(ctx context.Context, key string, limit int64) ([]byte, string, error) {
	return b.get(ctx, key, limit, minio.GetObjectOptions{})
}

func (b *s3) get(ctx context.Context, key string, length int64, options minio.GetObjectOptions) (data []byte, version string, err error) {
	err = b.retry(ctx, "read "+key, func(ctx context.Context, client *minio.Core) error {
		body, info, _, err := client.GetObject(ctx, b.bucket, b.prefix+key, options)
		if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return nil
		} else if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(io.LimitReader(body, length))
		version = info.ETag
		return err
	})
	return data, version, err
}

func (b *s3) Write(ctx context.Context, key string, data []byte) error {
	_, err := b.put(ctx, key, data, minio.PutObjectOptions{})
	return err
}

func (b *s3) Create(ctx context.Context, key string, data []byte) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	_, err := b.put(ctx, key, data, options)
	if reply, ok := errors.AsType[minio.ErrorResponse](err); ok && reply.StatusCode == http.StatusNotImplemented {
		return b.Write(ctx, key, data)
	}
	return err
}

func (b *s3) Replace(ctx context.Context, key, version string, data []byte) (string, error) {
	var options minio.PutObjectOptions
	if version == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(version)
	}
	version, err := b.put(ctx, key, data, options)
	if errors.Is(err, fs.ErrNotExist) { // the version that was to be replaced
		err = fs.ErrExist
	}
	return version, err
}

func (b *s3) Delete(ctx context.Context, key string) error {
	return b.retry(ctx, "delete "+key, func(ctx context.Context, client *minio.Core) error {
		return client.RemoveObject(ctx, b.bucket, b.prefix+key, minio.RemoveObjectOptions{})
	})
}

// put signs the body's hash, so that the server refuses what was damaged on the way.
func (b *s3) put(ctx context.Context, key string, data []byte, options minio.PutObjectOptions) (version string, err error) {
	options.DisableContentSha256 = true // that is, no signed chunks, which not every server reads
	sum := object.Sum(data).String()
	err = b.retry(ctx, "write "+key, func(ctx context.Context, client *minio.Core) error {
		info, err := client.PutObject(ctx, b.bucket, b.prefix+key, bytes.NewReader(data), int64(len(data)), "", sum, options)
		version = info.ETag
		return err
	})
	return version, err
}

func (b *s3) List(ctx context.Context, prefix, after string) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		for {
			page, err := b.page(ctx, prefix, after)
			for _, file := range page {
				if file.Key <= after {
					err = errors.New("the server lists its files out of order")
					break
				}
				if after = file.Key; !yield(file, nil) {
					return
				}
			}
			if err != nil {
				yield(File{}, err)
			}
			if err != nil || len(page) < listPage {
				return
			}
		}
	}
}

func (b *s3) page(ctx context.Context, prefix, after string) (page []File, err error) {
	options := minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true, MaxKeys: listPage}
	if after != "" {
		options.StartAfter = b.prefix + after
	}
	err = b.retry(ctx, "list "+prefix, func(ctx context.Context, client *minio.Core) error {
		page = nil
		for item := range client.ListObjectsIter(ctx, b.bucket, options) {
			if item.Err != nil {
				return item.Err
			}
			if page = append(page, File{strings.TrimPrefix(item.Key, b.prefix), item.Size, item.LastModified, item.ETag}); len(page) == listPage {
				break
			}
		}
		return ctx.Err() // which ends a listing without a word
	})
	if err != nil {
		return nil, err
	}
	return page, nil
}

func (b *s3) retry(ctx context.Context, what string, request func(context.Context, *minio.Core) error) error {
	client, region, err := b.connect("")
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, attemptLimit)
		err := request(limited, client)
		cancel()
		switch actual := bucketRegion(err); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case actual != "" && actual != region && attempt < attempts:
			if client, region, err = b.connect(actual); err != nil {
				return err
			}
			continue
		case !passing(err) || attempt == attempts:
			return fmt.Errorf("%s: %w", what, b.explain(err))
		case attempt == 1:
			b.notice(fmt.Sprintf("could not %s, and will try again: %.300v", what, err))
		}
		pause := firstPause << (attempt - 1)
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
	}
}

// passing reports whether the same request might yet succeed.
func passing(err error) bool {
	if reply, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return reply.StatusCode >= 500 && reply.StatusCode != http.StatusNotImplemented ||
			reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode == http.StatusRequestTimeout ||
			slices.Contains([]string{"RequestTimeout", "ConditionalRequestConflict", "XAmzContentSHA256Mismatch"}, reply.Code)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, http.ErrSchemeMismatch)
}

func (b *s3) explain(err error) error {
	keys, _ := b.keys() // a request has been sent, so this has not failed
	switch reply := minio.ToErrorResponse(err); {
	case reply.StatusCode == http.StatusMovedPermanently:
		return fmt.Errorf("the bucket is in another region, which ?region=NAME after its address can name: %w", err)
	case reply.Code == "NoSuchBucket":
		return fmt.Errorf("there is no bucket named %s: create it first", b.bucket)
	case reply.StatusCode == http.StatusNotFound:
		return fs.ErrNotExist
	case reply.StatusCode == http.StatusPreconditionFailed:
		return fs.ErrExist
	case reply.StatusCode == http.StatusForbidden && keys == nil:
		return errors.New("access is denied, and no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
	case reply.StatusCode == http.StatusForbidden:
		return fmt.Errorf("the server refuses these credentials: %w", err)
	}
	return err
}
