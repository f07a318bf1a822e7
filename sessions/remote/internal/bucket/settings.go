package bucket

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-ini/ini"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/stepwind/stepwind/sessions"
)

// settings say where a bucket is. Each comes from its address, else from AWS's variables, else from the profile.
type settings struct {
	bucket, prefix, region string
	// endpoint is nil for AWS itself.
	endpoint *url.URL
	// profile is empty unless the user chose one, and values is what the files say of it or of the default.
	profile string
	values  map[string]string
}

func readSettings(address string) (s settings, err error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.User != nil || parsed.Fragment != "" {
		// The address is not repeated, since it may hold a key.
		return s, invalidf("a bucket's address is s3://BUCKET/PREFIX; credentials go in AWS's variables or files")
	}
	if s.bucket = parsed.Host; s3utils.CheckValidBucketName(s.bucket) != nil || strings.Contains(s.bucket, ":") {
		return s, invalidf("%q cannot name a bucket; a server of your own goes in ?endpoint=URL or AWS_ENDPOINT_URL", s.bucket)
	}
	if prefix := strings.Trim(parsed.Path, "/"); prefix != "" {
		s.prefix = prefix + "/"
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return s, invalidf("the options of a bucket's address: %v", err)
	}
	for key := range query {
		if key != "endpoint" && key != "region" && key != "profile" {
			return s, invalidf("a bucket's address takes endpoint, region and profile, but not %q", key)
		}
	}
	if s.profile = query.Get("profile"); s.profile == "" && !keysInEnvironment() {
		s.profile = os.Getenv("AWS_PROFILE")
	}
	if s.values, err = readProfile(cmp.Or(s.profile, os.Getenv("AWS_PROFILE"), "default")); err != nil {
		return s, err
	}
	if s.profile != "" && s.values == nil {
		return s, invalidf("AWS's config and credentials files have no profile named %q", s.profile)
	}
	s.region = cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), s.values["region"])
	endpoint := cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), s.values["endpoint_url"])
	if endpoint == "" {
		return s, nil
	}
	e, err := url.Parse(strings.TrimSuffix(endpoint, "/"))
	if err != nil || e.Scheme != "http" && e.Scheme != "https" || e.Host == "" || e.String() != e.Scheme+"://"+e.Host {
		return s, invalidf("a bucket's endpoint is https://HOST or http://HOST, with at most a port after it")
	}
	s.endpoint = e
	return s, nil
}

func (s settings) Address() string {
	options := map[string]string{"region": s.region, "profile": s.profile}
	if s.endpoint != nil {
		options["endpoint"] = s.endpoint.String()
	}
	query := url.Values{}
	for key, value := range options {
		if value != "" {
			query.Set(key, value)
		}
	}
	readable := strings.NewReplacer("%3A", ":", "%2F", "/").Replace(query.Encode())
	return (&url.URL{Scheme: "s3", Host: s.bucket, Path: strings.TrimSuffix("/"+s.prefix, "/"), RawQuery: readable}).String()
}

// readProfile merges a profile's sections of the config and credentials files. It returns nil if neither has one.
func readProfile(name string) (values map[string]string, err error) {
	home, _ := os.UserHomeDir() // with none there are no such files
	for _, source := range []struct{ variable, file, section string }{
		{"AWS_CONFIG_FILE", "config", name},
		{"AWS_CONFIG_FILE", "config", "profile " + name},
		{"AWS_SHARED_CREDENTIALS_FILE", "credentials", name},
	} {
		path := cmp.Or(os.Getenv(source.variable), filepath.Join("/", home, ".aws", source.file))
		file, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true, SkipUnrecognizableLines: true, IgnoreInlineComment: true}, path)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		if section, err := file.GetSection(source.section); err == nil {
			if values == nil {
				values = map[string]string{}
			}
			maps.Copy(values, section.KeysHash())
		}
	}
	return values, nil
}

func invalidf(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrInvalid, format, args...)
}
