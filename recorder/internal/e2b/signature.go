package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
)

// SignedFor returns the sandbox whose token signed a file's URL, which may name none.
func SignedFor(r *http.Request, key string, all []sessions.Session) string {
	for _, s := range all {
		if sandboxOf(s) != nil && hasSignature(r, key, s.Name) {
			return s.Name
		}
	}
	return ""
}

func hasSignature(r *http.Request, key, name string) bool {
	query, operation := r.URL.Query(), "write"
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		operation = "read"
	}
	signed := []string{query.Get("path"), operation, query.Get("username"), token(key, "access", name)}
	if query.Has("signature_expiration") {
		signed = append(signed, query.Get("signature_expiration"))
	}
	sum := sha256.Sum256([]byte(strings.Join(signed, ":")))
	return equal(strings.ReplaceAll(query.Get("signature"), " ", "+"), "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
}

func (v *server) checkSignature(r *http.Request, name string) error {
	// With a user in its header, the request would be for more than was signed.
	if _, _, asUser := r.BasicAuth(); asUser || !hasSignature(r, v.Key, name) {
		return failure{http.StatusUnauthorized, "invalid signature"}
	}
	if text := r.URL.Query().Get("signature_expiration"); text != "" {
		if expires, _ := strconv.ParseInt(text, 10, 64); expires < time.Now().Unix() { // what is no number has expired
			return failure{http.StatusUnauthorized, "signature is already expired"}
		}
	}
	return nil
}
