package bucket

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	// credentialsLimit leaves time for a program that asks the user something.
	credentialsLimit = time.Minute
	// instanceRoleLimit is short, since most machines that get as far as asking have no such role.
	instanceRoleLimit = 2 * time.Second
)

// credentials returns nil if there are none, which is enough for a public bucket.
// A source that the user has set up must work, while the instance's role is only tried.
func (s settings) credentials() (*credentials.Credentials, error) {
	optional := aws.IsCredentialsProvider(s.provider, (*ec2rolecreds.Provider)(nil))
	limit := credentialsLimit
	if optional {
		limit = instanceRoleLimit
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if _, err := s.provider.Retrieve(ctx); err != nil && optional {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get AWS credentials: %w", err)
	}
	return credentials.New(sdkProvider{s.provider}), nil
}

// sdkProvider gives the S3 client the SDK's credentials. The SDK caches and renews them, so it is asked every time.
type sdkProvider struct{ source aws.CredentialsProvider }

func (sdkProvider) IsExpired() bool { return true }

func (p sdkProvider) Retrieve() (credentials.Value, error) { return p.RetrieveWithCredContext(nil) }

func (p sdkProvider) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), credentialsLimit)
	defer cancel()
	keys, err := p.source.Retrieve(ctx)
	return credentials.Value{AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, err
}
