package bucket

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/stepwind/stepwind/sessions"
)

// settings say where a bucket is. Each comes from its address, else from AWS's variables, else from the profile.
type settings struct {
	bucket, prefix, region string
	// endpoint is nil for AWS itself.
	endpoint *url.URL
	// profile is empty unless the user chose one.
	profile string
	// provider has been chosen, but not yet asked.
	provider aws.CredentialsProvider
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
	s.profile, s.region = query.Get("profile"), query.Get("region")
	endpoint, err := s.loadAWS()
	if err != nil {
		return s, err
	}
	endpoint = cmp.Or(query.Get("endpoint"), endpoint)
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

// awsClient makes the requests for credentials. It is nil, for the SDK's own, except in tests.
var awsClient config.HTTPClient

// loadAWS fills in what the address left open from AWS's variables and files, and returns their endpoint. It sends nothing.
func (s *settings) loadAWS() (endpoint string, err error) {
	ctx := context.Background()
	if os.Getenv("AWS_ACCESS_KEY_ID") == "" || os.Getenv("AWS_SECRET_ACCESS_KEY") == "" {
		s.profile = cmp.Or(s.profile, os.Getenv("AWS_PROFILE"))
	}
	loaded, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(s.profile), config.WithRegion(s.region), config.WithLogger(logging.Nop{}), config.WithHTTPClient(awsClient),
		config.WithDefaultRegion("us-east-1"),             // assuming a role needs one
		config.WithDefaultsMode(aws.DefaultsModeStandard), // "auto" would ask the instance where it is
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }))
	if absent, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return "", invalidf("AWS's config and credentials files have no profile named %q", absent.Profile)
	} else if err != nil {
		return "", invalidf("read AWS's settings: %w", err)
	}
	s.provider = loaded.Credentials
	for _, source := range loaded.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			forS3, _, _ := source.GetServiceBaseEndpoint(ctx, "S3") // neither source can fail
			s.region, endpoint = cmp.Or(s.region, source.Region), cmp.Or(endpoint, forS3, source.BaseEndpoint)
		case config.SharedConfig:
			forS3, _, _ := source.GetServiceBaseEndpoint(ctx, "S3")
			s.region, endpoint = cmp.Or(s.region, source.Region), cmp.Or(endpoint, forS3, source.BaseEndpoint)
		}
	}
	return endpoint, nil
}

func invalidf(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrInvalid, format, args...)
}
