package secret_test

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

var madeUp = sessionstest.MadeUp

func TestCredentialsAreMasked(t *testing.T) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"nobody","iss":"made up","exp":1}`))
	for _, c := range []struct{ kind, before, hidden, after string }{
		{"AWS access key", "id = AK" + "IA", strings.ToUpper(madeUp(16)), "\n"},
		{"AWS secret key", "aws_secret_access_key = ", madeUp(40), ""},
		{"GitHub token", `"line\ngh` + "p_", madeUp(36), `"`},
		{"GitHub token", "\x1b[01;31mgithub" + "_pat_", madeUp(82), "\x1b[m"},
		{"Google API key", "?key=AI" + "za", madeUp(35), "&q=1"},
		{"Anthropic key", "sk-" + "ant-", "api03-" + madeUp(90), ""},
		{"API key", "'sk" + "-", madeUp(48), "'"},
		{"Slack token", "xox" + "b-", "1-2-" + madeUp(24), ""},
		{"AWS Bedrock key", "AB" + "SK", madeUp(120), "\n"},
		{"Alibaba Cloud access key", "LT" + "AI", madeUp(20), ""},
		{"Azure client secret", "password=abc8" + "Q~", "-" + madeUp(33), "\n"},
		{"Databricks token", "token = da" + "pi", strings.Repeat("4d", 16), "-2"},
		{"GitLab token", "glc" + "bt-", "64_" + madeUp(20), ""},
		{"Grafana token", "eyJr" + "Ijoi", madeUp(80) + "==", ""},
		{"Teams webhook", "https://team.webhook.office.com/" + "webhookb2/", madeUp(36) + "@" + madeUp(36) + "/IncomingWebhook/" + madeUp(32), `"`},
		{"Terraform token", madeUp(14) + ".atlas" + "v1.", madeUp(67), `"`},
		{"Atlassian token", "ATA" + "TT3", madeUp(177) + "=" + madeUp(8), ""},
		{"1Password token", "ops_" + "eyJ", madeUp(600), ""},
		{"Shopify token", "shp" + "at_", strings.Repeat("4d", 16), ""},
		{"OpenShift token", "--token=sha256" + "~", madeUp(43), " "},
		{"key or password", `{"client_secret": "`, madeUp(32), `"}`},
		{"bearer token", "Authorization: Bearer ", madeUp(30), "\r\n"},
		{"key or password", `export DEPLOY_TOKEN="`, madeUp(24), `"`},
		{"password in a URL", "postgres://app:", madeUp(14), "@db/app"},
		{"JSON web token", "ey" + "J", "hbGciOiJub25lIn0." + claims + "." + madeUp(43), " "},
		{"private key", sessionstest.KeyFence("BEGIN"), `\n` + madeUp(64) + `\n` + madeUp(20) + `\n`, sessionstest.KeyFence("END")},
		{"private key", sessionstest.KeyFence("BEGIN") + "\n", madeUp(64), ""},
	} {
		text := c.before + c.hidden + c.after
		matches := secret.Credentials().Find([]byte(text))
		require.Len(t, matches, 1, text)
		require.Equal(t, c.kind, matches[0].Kind)
		require.Equal(t, c.before+strings.Repeat("*", len(c.hidden))+c.after, secret.Mask(text))
	}
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	for _, text := range []string{
		"AK" + "IAIOSFODNN7EXAMPLE", "gh" + "p_" + strings.Repeat("x", 36), "task-" + madeUp(40), "npm_config_registry", "hf_hub_download",
		"if pem.startswith('" + sessionstest.KeyFence("BEGIN") + "'):\n    return load_the_private_key_from_its_text_at_last(pem)",
		"API_KEY = os.environ_get_with_default", "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}", "https://user:password@host", "http://localhost:8080/a@b",
		"Bearer authentication_is_described_in_rfc6750", "eyJ", "eyJa.eyJ", "://a:", "PRIVATE KEY",
		"api_key = settings.load_the_key_from_vault", "adapi" + strings.Repeat("4d", 16), "glc_context_create_with_the_default_attributes", "8Q~", "fo1_",
	} {
		require.Equal(t, text, secret.Mask(text))
	}
}

func TestAScannerFindsTheSameHoweverTheTextIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for range 900 {
		text = append(text, strings.Repeat("filler\n", random.IntN(400))+sessionstest.Token()+" "...)
	}
	want := secret.Credentials().Find(text)
	require.Len(t, want, 900)
	require.Equal(t, bytes.Count(text, []byte("\n"))+1, want[899].Line)
	scanner := secret.Scanner{Matcher: secret.Credentials()}
	for _, size := range []int{1, 61, 4096, 65536, 300_001} {
		for offset := 0; offset < len(text); offset += size {
			scanner.Add(int64(offset), text[offset:min(offset+size, len(text))])
		}
		require.Equal(t, want, scanner.Finish())
	}
}

func TestAFloodOfCredentialsIsBoundedAndStillMasked(t *testing.T) {
	text := strings.Repeat(sessionstest.Token()+"\n", 5000)
	require.Len(t, secret.Credentials().Find([]byte(text)), 1000)
	require.NotContains(t, secret.Mask(text), madeUp(8))
}

func newSet(t testing.TB, values map[string]string) *secret.Set {
	set, err := secret.NewSet(values)
	require.NoError(t, err)
	return set
}

func TestAStreamIsRedactedHoweverItIsSplit(t *testing.T) {
	set := newSet(t, map[string]string{"A": "abab-c", "B": "abab-c-longer", "C": "line one of the file\nline two of the file"})
	parts := []string{"abab-c", "abab-c-longer", "ab", "-c", "-long", " ", "line one of the file\r\nline two of the file", "line two of the file"}
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		var text string
		for range random.IntN(8) {
			text += parts[random.IntN(len(parts))]
		}
		r, got := secret.Redactor{Set: set}, []byte{}
		for piece := range slices.Chunk([]byte(text), 1+random.IntN(9)) {
			got = append(got, r.Take(piece)...)
		}
		got = append(got, r.Flush()...)
		require.Equal(t, set.Redact(text), string(got))
		require.NotRegexp(t, "abab-c|of the file", string(got))
	}
	require.Equal(t, "prompt> ", string((&secret.Redactor{Set: set}).Take([]byte("prompt> "))), "other output does not wait")
}

func TestBothSidesOfACutAreRedacted(t *testing.T) {
	const value = "0123456789abcdefghij"
	r := secret.Redactor{Set: newSet(t, map[string]string{"KEY": value})}
	got := slices.Concat(r.Take([]byte("head "+value[:9])), r.Cut(), []byte("|"), r.Take([]byte(value[11:13])), r.Take([]byte(value[13:]+" "+value)), r.Flush())
	require.Equal(t, "head [secret]|[secret] [secret:KEY]", string(got))
}

func TestEncodedSecretsAreRedacted(t *testing.T) {
	const value = `made "up" & never/used`
	set := newSet(t, map[string]string{"KEY": value})
	texts := []string{`made \"up\" & never/used`, "made+%22up%22+%26+never%2Fused"}
	for _, user := range []string{"", "a:", "abc:"} {
		texts = append(texts, base64.StdEncoding.EncodeToString([]byte(user+value+"\n")))
	}
	for _, text := range texts {
		require.Regexp(t, `^.{0,6}\[secret:KEY].{0,6}$`, set.Redact(text))
	}
	require.Equal(t, "echo "+value, set.Restore(set.Redact("echo "+value)))
}

func TestBadSecretsAreRefusedWithoutBeingRepeated(t *testing.T) {
	for name, value := range map[string]string{"KEY=zzzz": "long enough", "SHORT": "zzz", "NUL": "zzzz\x00", "LONG": strings.Repeat("z", secret.MaxValue+1)} {
		_, err := secret.NewSet(map[string]string{name: value})
		require.Error(t, err)
		require.NotContains(t, err.Error(), "zzz")
	}
}

func BenchmarkScan(b *testing.B) {
	var source []byte
	names, _ := filepath.Glob("../*/*.go")
	for _, name := range names {
		data, err := os.ReadFile(name)
		require.NoError(b, err)
		source = append(source, data...)
	}
	binary := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(binary)
	matcher := newSet(b, map[string]string{"KEY": madeUp(40)}).Matcher()
	for name, text := range map[string][]byte{"source": source, "binary": binary, "anchors": bytes.Repeat([]byte("-sk-ant-.eyJ"), 1<<16)} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				matcher.Find(text)
			}
		})
	}
}
