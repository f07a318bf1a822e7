package bucket

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// source is a place that may have credentials. One that the user has set up must work, while an optional one is only tried.
type source struct {
	name     string
	provider credentials.Provider
	optional bool
}

func keysInEnvironment() bool {
	return os.Getenv("AWS_ACCESS_KEY_ID") != "" && os.Getenv("AWS_SECRET_ACCESS_KEY") != ""
}

// source chooses where credentials come from, in the order of AWS's own tools. It asks none of them.
func (s settings) source() source {
	name := cmp.Or(s.profile, "default")
	profile := "the profile " + name
	role := func(limit time.Duration) credentials.Provider {
		return &credentials.IAM{Region: s.region, Client: &http.Client{Timeout: limit}}
	}
	switch {
	case s.profile == "" && keysInEnvironment():
		return source{name: "the environment", provider: &credentials.EnvAWS{}}
	case s.profile == "" && os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return source{name: "the web identity", provider: role(time.Minute)}
	case s.values["role_arn"]+s.values["sso_session"]+s.values["sso_start_url"]+s.values["login_session"] != "":
		return source{name: profile + ", through the aws program", provider: &process{command: []string{"aws", "configure", "export-credentials", "--format=process", "--profile=" + name}}}
	case s.values["aws_access_key_id"] != "":
		return source{name: profile, provider: &credentials.Static{Value: credentials.Value{
			AccessKeyID: s.values["aws_access_key_id"], SecretAccessKey: s.values["aws_secret_access_key"], SessionToken: s.values["aws_session_token"],
		}}}
	case s.values["credential_process"] != "":
		return source{name: profile + ", through its process", provider: &process{command: []string{"sh", "-c", s.values["credential_process"]}}}
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return source{name: "the container's role", provider: role(time.Minute)}
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return source{name: "nowhere"}
	}
	return source{name: "the instance's role", provider: role(2 * time.Second), optional: true}
}

// credentials returns nil if there are none, which is enough for a public bucket.
func (s source) credentials() (*credentials.Credentials, error) {
	if s.provider == nil {
		return nil, nil
	}
	keys := credentials.New(s.provider)
	_, err := keys.GetWithContext(nil)
	switch {
	case err == nil:
		return keys, nil
	case s.optional:
		return nil, nil
	}
	return nil, fmt.Errorf("get credentials from %s: %w", s.name, err)
}

// process gets credentials from a program that prints them as AWS's credential_process does.
type process struct {
	command []string
	expires time.Time
}

func (p *process) Retrieve() (credentials.Value, error) { return p.RetrieveWithCredContext(nil) }

func (p *process) IsExpired() bool { return !p.expires.IsZero() && time.Until(p.expires) < time.Minute }

func (p *process) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	output, err := exec.Command(p.command[0], p.command[1:]...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %.500s", err, bytes.TrimSpace(failed.Stderr))
	}
	if err != nil {
		return credentials.Value{}, err
	}
	var printed struct {
		AccessKeyID, SecretAccessKey, SessionToken string
		Expiration                                 time.Time
	}
	if json.Unmarshal(output, &printed) != nil || printed.AccessKeyID == "" {
		return credentials.Value{}, errors.New("it printed no credentials")
	}
	p.expires = printed.Expiration
	return credentials.Value{AccessKeyID: printed.AccessKeyID, SecretAccessKey: printed.SecretAccessKey, SessionToken: printed.SessionToken}, nil
}
