package bucket

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote/remotetest"
)

func withProfiles(t *testing.T) {
	remotetest.Isolate(t)
	for variable, text := range map[string]string{
		"AWS_CONFIG_FILE": `[default]
region = eu-west-1
[profile team]
endpoint_url = http://127.0.0.1:9
s3 =
  addressing_style = path
[profile services]
services = local
[services local]
s3 =
  endpoint_url = http://127.0.0.1:7
[profile sso]
sso_session = office
sso_account_id = 1
sso_role_name = reader
[sso-session office]
sso_region = eu-west-1
sso_start_url = http://127.0.0.1:9
[profile role]
role_arn = arn:aws:iam::123456789012:role/reader
source_profile = team
[profile vault]
credential_process = echo '{"Version": 1, "AccessKeyId": "printed", "SecretAccessKey": "s"}'
[profile broken]
credential_process = exit 3
`,
		"AWS_SHARED_CREDENTIALS_FILE": "[team]\naws_access_key_id = filed\naws_secret_access_key = s\n",
	} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		t.Setenv(variable, path)
	}
}

func TestSettingsFollowTheOrderOfAWS(t *testing.T) {
	const keys = "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b "
	for _, c := range []struct{ address, env, want string }{
		{"s3://runs/a/b/", "", "s3://runs/a/b?region=eu-west-1"},
		{"s3://runs", "AWS_DEFAULT_REGION=r", "s3://runs?region=r"},
		{"s3://runs", "AWS_PROFILE=team", "s3://runs?endpoint=http://127.0.0.1:9&profile=team"},
		{"s3://runs", "AWS_PROFILE=services", "s3://runs?endpoint=http://127.0.0.1:7&profile=services"},
		{"s3://runs", keys + "AWS_PROFILE=team AWS_ENDPOINT_URL=http://127.0.0.1:8", "s3://runs?endpoint=http://127.0.0.1:8"},
		{"s3://runs?profile=sso&region=x", keys + "AWS_REGION=y", "s3://runs?profile=sso&region=x"},
	} {
		t.Run(c.want, func(t *testing.T) {
			withProfiles(t)
			setenv(t, c.env)
			found, err := readSettings(c.address)
			require.NoError(t, err)
			require.Equal(t, c.want, found.Address())
		})
	}
}

func setenv(t *testing.T, pairs string) {
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// Every service of AWS is this test's own server. The SDK can dial no other, and the instance's role is switched off.
func TestEachSourceGivesItsCredentials(t *testing.T) {
	services := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const expiry = "2100-01-01T00:00:00Z"
		switch action := r.FormValue("Action"); {
		case action != "":
			_, _ = fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[1]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
				<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, action, expiry)
		case r.URL.Path == "/container":
			_, _ = fmt.Fprintf(w, `{"AccessKeyId": "container", "SecretAccessKey": "s", "Token": "t", "Expiration": %q}`, expiry)
		default:
			_, _ = fmt.Fprint(w, `{"roleCredentials": {"accessKeyId": "signed-on", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4102444800000}}`)
		}
	}))
	defer services.Close()
	awsClient = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != services.Listener.Addr().String() {
			return nil, fmt.Errorf("%s is not this test's server", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}}
	defer func() { awsClient = nil }()
	t.Setenv("HOME", t.TempDir())
	token, err := ssocreds.StandardCachedTokenFilepath("office")
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(token), 0o700))
	require.NoError(t, os.WriteFile(token, []byte(`{"accessToken": "made-up", "expiresAt": "2100-01-01T00:00:00Z"}`), 0o600))

	const keys = "AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=s"
	for _, c := range []struct{ profile, env, want string }{
		{"", "", "none"},
		{"", keys + " AWS_PROFILE=team", "variable"},
		{"", "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + services.URL + "/container", "container"},
		{"", "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/ci AWS_WEB_IDENTITY_TOKEN_FILE=" + token, "AssumeRoleWithWebIdentity"},
		{"team", keys, "filed"}, {"vault", "", "printed"}, {"role", "", "AssumeRole"}, {"sso", "", "signed-on"}, {"broken", "", "an error"},
	} {
		t.Run(c.want, func(t *testing.T) {
			withProfiles(t)
			setenv(t, c.env+" AWS_ENDPOINT_URL_STS="+services.URL+" AWS_ENDPOINT_URL_SSO="+services.URL)
			found, err := readSettings("s3://runs?profile=" + c.profile)
			require.NoError(t, err)
			keys, err := found.credentials()
			if c.want == "an error" {
				require.ErrorContains(t, err, "exit status 3")
				return
			}
			require.NoError(t, err)
			got := "none"
			if keys != nil {
				value, err := keys.GetWithContext(nil)
				require.NoError(t, err)
				got = value.AccessKeyID
			}
			require.Equal(t, c.want, got)
		})
	}
}

func TestABucketInAnotherRegionIsFollowed(t *testing.T) {
	var refusals atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/ap-south-1/s3/") {
			refusals.Add(1)
			w.Header().Set("x-amz-bucket-region", "ap-south-1")
			w.WriteHeader(http.StatusMovedPermanently)
			_, _ = fmt.Fprint(w, `<Error><Code>PermanentRedirect</Code></Error>`)
			return
		}
		http.ServeContent(w, r, "", time.Now(), strings.NewReader("contents"))
	}))
	defer server.Close()
	withProfiles(t)
	setenv(t, "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b")
	b, err := Open("s3://runs?endpoint="+server.URL, func(notice string) { t.Error(notice) })
	require.NoError(t, err)
	for range 2 {
		data, err := b.Read(t.Context(), "key", 0, 4)
		require.NoError(t, err)
		require.Equal(t, "cont", string(data))
	}
	require.EqualValues(t, 1, refusals.Load())
}

func TestBadAddressesAreRefused(t *testing.T) {
	withProfiles(t)
	for _, address := range []string{
		"", "gs://runs", "file://relative", "s3://", "s3://key:hunter2@runs", "s3://localhost:9000/runs", "s3://runs?colour=red",
		"s3://runs?profile=absent", "s3://runs?endpoint=localhost:9000", "s3://runs?endpoint=http://key:hunter2@localhost",
	} {
		_, err := Open(address, nil)
		require.ErrorIs(t, err, sessions.ErrInvalid, address)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
