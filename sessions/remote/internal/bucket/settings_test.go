package bucket

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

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
[profile sso]
sso_session = office
[profile vault]
credential_process = echo '{"Version": 1, "AccessKeyId": "printed", "SecretAccessKey": "s"}'
[profile broken]
credential_process = echo locked >&2; exit 1
`,
		"AWS_SHARED_CREDENTIALS_FILE": "[team]\naws_access_key_id = filed\naws_secret_access_key = s\n",
	} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		t.Setenv(variable, path)
	}
}

// This only looks at what is chosen. It must never ask a source, since some are cloud services.
func TestSettingsFollowTheOrderOfAWS(t *testing.T) {
	const keys = "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b "
	for _, c := range []struct{ address, env, want, source string }{
		{"s3://runs/a/b/", "", "s3://runs/a/b?region=eu-west-1", "nowhere"},
		{"s3://runs", "AWS_EC2_METADATA_DISABLED=", "s3://runs?region=eu-west-1", "the instance's role"},
		{"s3://runs", "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:9", "s3://runs?region=eu-west-1", "the container's role"},
		{"s3://runs", "AWS_WEB_IDENTITY_TOKEN_FILE=token AWS_DEFAULT_REGION=r", "s3://runs?region=r", "the web identity"},
		{"s3://runs", "AWS_PROFILE=team", "s3://runs?endpoint=http://127.0.0.1:9&profile=team", "the profile team"},
		{"s3://runs", keys + "AWS_PROFILE=team AWS_ENDPOINT_URL=http://127.0.0.1:8", "s3://runs?endpoint=http://127.0.0.1:8", "the environment"},
		{"s3://runs?profile=sso&region=x", keys + "AWS_REGION=y", "s3://runs?profile=sso&region=x", "the profile sso, through the aws program"},
	} {
		t.Run(c.source, func(t *testing.T) {
			withProfiles(t)
			for _, pair := range strings.Fields(c.env) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			found, err := readSettings(c.address)
			require.NoError(t, err)
			require.Equal(t, []string{c.want, c.source}, []string{found.Address(), found.source().name})
		})
	}
}

func TestProfilesGiveTheirCredentials(t *testing.T) {
	withProfiles(t)
	for profile, want := range map[string]string{"team": "filed", "vault": "printed", "broken": ""} {
		found, err := readSettings("s3://runs?profile=" + profile)
		require.NoError(t, err)
		keys, err := found.source().credentials()
		if want == "" {
			require.ErrorContains(t, err, "locked")
			continue
		}
		require.NoError(t, err)
		value, err := keys.GetWithContext(nil)
		require.NoError(t, err)
		require.Equal(t, want, value.AccessKeyID)
	}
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
