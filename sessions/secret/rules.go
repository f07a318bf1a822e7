package secret

import (
	"bytes"
	"slices"
)

// maxCredential bounds one credential, in bytes. It has room for the largest RSA keys.
const maxCredential = 16 << 10

// A rule recognises one thing by the text around its anchor, which is at least three bytes long.
type rule struct {
	anchor string
	// kind describes a credential, and name is that of a session's secret. A rule has one or the other.
	kind, name string
	// find returns the span to hide, given that the anchor is text[at:after]. It is empty if there is none.
	find func(text []byte, at, after int) (start, end int)
	// rest is what follows the anchor of a token.
	rest *class
}

// class is a set of bytes.
type class [256]bool

func alphanumericAnd(others string) *class {
	return classOf("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789" + others)
}

func classOf(members string) *class {
	var c class
	for _, b := range []byte(members) {
		c[b] = true
	}
	return &c
}

// end returns where the run of the class's bytes that starts at from ends.
func (c *class) end(text []byte, from int) int {
	limit := min(len(text), from+maxCredential)
	for from < limit && c[text[from]] {
		from++
	}
	return from
}

var (
	plain    = alphanumericAnd("")
	urlSafe  = alphanumericAnd("-_")
	dotted   = alphanumericAnd("-_.")
	base64ed = alphanumericAnd("+/=")
	opaque   = alphanumericAnd("-_+/=")
	anyToken = alphanumericAnd("-_.+/=")
	userInfo = alphanumericAnd("-_.~%+=!")
	keyBody  = alphanumericAnd("+/= \t\r\n\\")

	hexadecimal = classOf("0123456789abcdefABCDEF")
	webhookPath = alphanumericAnd("-_@/")
	unreserved  = alphanumericAnd("-_.~")
)

func credentialRules() []rule {
	const long = maxCredential
	return slices.Concat(
		tokens("AWS access key", plain, 16, 16, "AKIA", "ASIA"),
		tokens("AWS Bedrock key", base64ed, 100, long, "ABSK", "bedrock-api-key-"),
		tokens("Alibaba Cloud access key", plain, 20, 20, "LTAI"),
		tokens("Google API key", urlSafe, 35, 35, "AIza"),
		tokens("Google OAuth token", dotted, 28, long, "ya29.", "GOCSPX-"),
		tokens("DigitalOcean token", plain, 64, 64, "dop_v1_", "doo_v1_", "dor_v1_"),
		tokens("Heroku key", urlSafe, 58, 255, "HRKU-"),
		tokens("Fly.io token", urlSafe, 43, 43, "fo1_"),
		tokens("Fly.io token", base64ed, 100, long, "fm1a_", "fm1r_", "fm2_"),
		tokens("Databricks token", hexadecimal, 32, 32, "dapi"),
		tokens("PlanetScale token", urlSafe, 32, 64, "pscale_tkn_", "pscale_pw_", "pscale_oauth_"),
		tokens("OpenShift token", urlSafe, 43, 43, "sha256~"),
		tokens("Pulumi token", hexadecimal, 40, 40, "pul-"),
		tokens("Doppler token", dotted, 40, 255, "dp.pt.", "dp.st."),
		tokens("1Password token", opaque, 250, long, "ops_eyJ"),
		tokens("GitHub token", plain, 30, 255, "ghp_", "gho_", "ghu_", "ghs_", "ghr_"),
		tokens("GitHub token", urlSafe, 50, 255, "github_pat_"),
		tokens("GitLab token", urlSafe, 20, 320, "glpat-", "glrt-", "gldt-", "glcbt-", "glptt-", "gloas-", "glsoat-", "glagent-", "GR1348941"),
		tokens("Slack token", urlSafe, 20, 255, "xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xapp-1-"),
		tokens("Slack webhook", base64ed, 40, 255, "hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/"),
		tokens("Teams webhook", webhookPath, 100, 512, "webhook.office.com/webhookb2/"),
		tokens("Atlassian token", opaque, 180, 255, "ATATT3"),
		tokens("Linear key", plain, 40, 40, "lin_api_"),
		tokens("Notion token", plain, 46, 46, "ntn_"),
		tokens("Postman key", urlSafe, 59, 59, "PMAK-"),
		tokens("Grafana token", base64ed, 32, 512, "glc_", "eyJrIjoi"),
		tokens("Grafana token", urlSafe, 41, 41, "glsa_"),
		tokens("Sentry token", opaque, 64, 512, "sntrys_", "sntryu_"),
		tokens("New Relic key", plain, 27, 27, "NRAK-"),
		tokens("Shopify token", hexadecimal, 32, 32, "shpat_", "shpca_", "shppa_", "shpss_"),
		tokens("Square token", urlSafe, 22, 60, "sq0atp-", "sq0csp-"),
		tokens("Stripe key", plain, 20, 255, "sk_live_", "rk_live_", "sk_prod_", "rk_prod_"),
		tokens("SendGrid key", dotted, 66, 66, "SG."),
		tokens("Anthropic key", urlSafe, 20, 255, "sk-ant-"),
		tokens("OpenAI key", urlSafe, 20, 255, "sk-proj-", "sk-svcacct-", "sk-admin-"),
		tokens("API key", plain, 32, 255, "sk-", "sk-or-v1-", "gsk_", "xai-", "pplx-"),
		tokens("Hugging Face token", plain, 34, 40, "hf_", "api_org_"),
		tokens("npm token", plain, 36, 36, "npm_"),
		tokens("PyPI token", urlSafe, 50, long, "pypi-Ag"),
		tokens("RubyGems key", hexadecimal, 48, 48, "rubygems_"),
		tokens("Artifactory key", plain, 69, 69, "AKCp"),
		tokens("Vault token", urlSafe, 24, long, "hvs.", "hvb."),
		tokens("Terraform token", urlSafe, 60, 90, "atlasv1."),
		tokens("private key", plain, 58, 58, "AGE-SECRET-KEY-1"),
		settings("AWS secret key", base64ed, 40, "secret_access_key", "SECRET_ACCESS_KEY", "ecretAccessKey"),
		settings("Azure storage key", base64ed, 80, "AccountKey"),
		settings("bearer token", anyToken, 24, "Bearer"),
		settings("key or password", opaque, 20, "API_KEY", "_TOKEN", "_SECRET", "SECRET_KEY", "PASSWORD", "_authToken", "api_key", "apiKey", "client_secret", "clientSecret"),
		[]rule{
			{anchor: "PRIVATE KEY", kind: "private key", find: privateKey},
			{anchor: "eyJ", kind: "JSON web token", find: webToken, rest: dotted},
			{anchor: "8Q~", kind: "Azure client secret", find: azureSecret},
			{anchor: "7Q~", kind: "Azure client secret", find: azureSecret},
			{anchor: "://", kind: "password in a URL", find: urlPassword},
		},
	)
}

// tokens are a prefix that gives them away, and then random characters.
func tokens(kind string, rest *class, shortest, longest int, prefixes ...string) (rules []rule) {
	find := func(text []byte, at, after int) (int, int) {
		if !startsWord(text, at) {
			return 0, 0
		}
		end := rest.end(text, after)
		if n := end - after; n < shortest || n > longest || isPlaceholder(text[after:end]) {
			return 0, 0
		}
		return after, end
	}
	for _, prefix := range prefixes {
		rules = append(rules, rule{anchor: prefix, kind: kind, find: find, rest: rest})
	}
	return rules
}

// settings are known only by the end of the name that they are given, so they must look random.
func settings(kind string, value *class, shortest int, names ...string) (rules []rule) {
	find := func(text []byte, _, after int) (int, int) {
		const longestGap = 12
		start := after
		for start < min(len(text), after+longestGap) && bytes.IndexByte([]byte(" \t=:\"'\\"), text[start]) >= 0 {
			start++
		}
		if start == after {
			return 0, 0
		}
		end := value.end(text, start)
		if end-start < shortest || !looksRandom(text[start:end]) || isPlaceholder(text[start:end]) {
			return 0, 0
		}
		return start, end
	}
	for _, name := range names {
		rules = append(rules, rule{anchor: name, kind: kind, find: find})
	}
	return rules
}

// privateKey wants a body as well as a heading, which every program that reads keys has too.
func privateKey(text []byte, at, after int) (int, int) {
	const fence, longestHeading, longestPreamble, shortestLine = "-----", 32, 256, 40
	after = len(text) - len(bytes.TrimPrefix(text[after:], []byte(" BLOCK")))
	heading := text[max(0, at-longestHeading):at]
	if i := bytes.LastIndex(heading, []byte(fence)); i < 0 || !bytes.HasPrefix(heading[i:], []byte(fence+"BEGIN ")) || !bytes.HasPrefix(text[after:], []byte(fence)) {
		return 0, 0
	}
	start := after + len(fence)
	body, _, closed := bytes.Cut(text[start:min(len(text), start+maxCredential)], []byte(fence))
	for i := 0; i < min(len(body), longestPreamble); i++ {
		end := base64ed.end(body, i)
		if end-i >= shortestLine && !isPlaceholder(body[i:end]) && bytes.ContainsAny(body[i:end], "0123456789+/") {
			if !closed {
				body = bytes.TrimRight(body[:keyBody.end(body, i)], `\`)
			}
			return start, start + len(body)
		}
		i = end
	}
	return 0, 0
}

func webToken(text []byte, at, after int) (int, int) {
	const shortestClaims, shortestSignature = 48, 40
	if !startsWord(text, at) {
		return 0, 0
	}
	header := urlSafe.end(text, after)
	if !bytes.HasPrefix(text[header:], []byte(".eyJ")) {
		return 0, 0
	}
	claims := urlSafe.end(text, header+1)
	end := urlSafe.end(text, min(claims+1, len(text)))
	// The manuals of the libraries sign a word or two, where a real token says who and until when.
	if end-claims <= shortestSignature || text[claims] != '.' || claims-header < shortestClaims || bytes.HasPrefix(text[header:], []byte(sampleClaims)) {
		return 0, 0
	}
	return after, end
}

// sampleClaims begins the token that documentation everywhere shows: its subject is 1234567890.
const sampleClaims = ".eyJzdWIiOiIxMjM0NTY3ODkw"

// azureSecret has its mark after its first three characters.
func azureSecret(text []byte, at, after int) (int, int) {
	const before, shortest, longest = 3, 31, 34
	end := unreserved.end(text, after)
	if at < before || unreserved.end(text, at-before) != end || !startsWord(text, at-before) || end-after < shortest || end-after > longest || isPlaceholder(text[after:end]) {
		return 0, 0
	}
	return after, end
}

func urlPassword(text []byte, _, after int) (int, int) {
	const shortest = 12
	colon := userInfo.end(text, after)
	if colon == len(text) || text[colon] != ':' {
		return 0, 0
	}
	end := userInfo.end(text, colon+1)
	if password := text[colon+1 : end]; end == len(text) || text[end] != '@' || len(password) < shortest || !looksRandom(password) || isPlaceholder(password) {
		return 0, 0
	}
	return colon + 1, end
}

// startsWord allows for what ends in a letter and yet is no part of a word: an escaped line break, or a change of colour.
func startsWord(text []byte, at int) bool {
	if at == 0 || !plain[text[at-1]] || at > 1 && text[at-2] == '\\' {
		return true
	}
	before := text[max(0, at-lookBehind) : at-1]
	return (text[at-1] == 'm' || text[at-1] == 'K') && bytes.HasSuffix(bytes.TrimRight(before, "0123456789;"), []byte("["))
}

// looksRandom tells a key from a name or a phrase by how often it turns from letters to digits, or from lower case to upper.
func looksRandom(word []byte) bool {
	digits, turns := 0, 0
	for i, b := range word {
		if isDigit(b) {
			digits++
		}
		if i > 0 && plain[b] && plain[word[i-1]] && (isDigit(b) != isDigit(word[i-1]) || b < 'a' && word[i-1] >= 'a') {
			turns++
		}
	}
	return digits > 0 && turns*4 >= len(word)
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isPlaceholder(word []byte) bool {
	lower := bytes.ToLower(word)
	return slices.ContainsFunc([]string{"example", "xxxxxx", "your-", "your_"}, func(sign string) bool { return bytes.Contains(lower, []byte(sign)) })
}
