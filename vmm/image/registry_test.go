package image

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// testRegistry is a real registry on loopback. A request that its fault takes goes no further.
type testRegistry struct {
	*httptest.Server
	host  string
	fault atomic.Pointer[fault]
}

type fault func(http.ResponseWriter, *http.Request) (taken bool)

func newRegistry(t *testing.T) *testRegistry {
	r := &testRegistry{}
	serve := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if f := r.fault.Load(); f == nil || !(*f)(w, req) {
			serve.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(r.Close)
	r.host = r.Listener.Addr().String()
	return r
}

func (r *testRegistry) inject(f fault) { r.fault.Store(&f) }

func (r *testRegistry) push(t *testing.T, tag string, img remote.Taggable) string {
	ref := r.host + "/" + tag
	check(t, remote.Push(must(name.ParseReference(ref)), img))
	return ref
}

func isLayer(req *http.Request, img v1.Image) bool {
	return strings.HasSuffix(req.URL.Path, must(img.Manifest()).Layers[0].Digest.Hex)
}

func TestPull(t *testing.T) {
	r, c := newRegistry(t), newCache(t)
	one := saying("one")
	ref := r.push(t, "app:v1", indexOf(foreign(), one))
	var lines []string
	first := must(c.Resolve(t.Context(), ref, func(line string) { lines = append(lines, line) }))
	equal(t, "shell", contents(t, first, "/bin/sh"), "one")
	equal(t, "id", first.ID, must(one.ConfigName()).String())
	stages := slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, ": ") }) // those come only if it is slow
	equal(t, "progress", strings.Join(stages, "; "), fmt.Sprintf("looking up %s; downloading %[1]s; unpacking the layers; writing the image", ref))

	r.push(t, "app:v1", saying("two"))
	equal(t, "a cached tag", resolve(t, c, ref).ID, first.ID)
	second := must(c.Refresh(t.Context(), ref, nil))
	equal(t, "a refreshed tag", contents(t, second, "/bin/sh"), "two")

	r.inject(func(_ http.ResponseWriter, req *http.Request) bool {
		equal(t, "fetched a cached layer", isLayer(req, one), false)
		return false
	})
	pinned := r.host + "/app@" + must(one.Digest()).String()
	equal(t, "by digest", resolve(t, c, pinned).ID, first.ID)

	r.Close()
	equal(t, "offline", resolve(t, NewCache(c.dir), ref).ID, second.ID)
	equal(t, "by short id", resolve(t, c, ShortID(first.ID)).ID, first.ID)
	refused(t, errors.New(fmt.Sprint(must(c.Refresh(t.Context(), ref, nil)).Warnings)), "kept the cached copy")
	list := must(c.List())
	equal(t, "list", fmt.Sprint(len(list), list[0].Refs, list[1].Refs), fmt.Sprintf("2 [%s] [%s]", ref, pinned))

	check(t, c.Remove(t.Context(), ref))
	_, err := c.Open(second.ID)
	equal(t, "removed", errors.Is(err, ErrMissing), true)
	equal(t, "removed twice", errors.Is(c.Remove(t.Context(), ref), ErrMissing), true)
	equal(t, "the other image", contents(t, first, "/bin/sh"), "one")
	_, err = c.Resolve(t.Context(), ref, nil)
	refused(t, err, "cannot reach the registry "+r.host)
}

func TestDockerCredentials(t *testing.T) {
	r, c := newRegistry(t), newCache(t)
	ref := r.push(t, "private", saying("mine"))
	r.inject(func(w http.ResponseWriter, req *http.Request) bool {
		if user, password, _ := req.BasicAuth(); user == "me" && password == "open" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	_, err := c.Resolve(t.Context(), ref, nil)
	refused(t, err, "docker login "+r.host)

	t.Setenv("DOCKER_CONFIG", plant(t, t.TempDir(), map[string]string{
		"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, base64.StdEncoding.EncodeToString([]byte("me:open"))),
	}))
	equal(t, "shell", contents(t, resolve(t, c, ref), "/bin/sh"), "mine")
}

func TestPullRefusals(t *testing.T) {
	r, c := newRegistry(t), newCache(t)
	for ref, want := range map[string]string{
		r.host + "/absent":                                         "does not have it",
		r.push(t, "single", foreign()):                             `built for "linux/s390x"`,
		r.push(t, "index", indexOf(foreign())):                     `built for "linux/s390x"`,
		r.push(t, "bare", native()):                                "not a container image",
		r.push(t, "escape", native(archive(file("../.wh.x", "")))): `layer 1 of 1: entry "../.wh.x": it leads outside`,
	} {
		_, err := c.Resolve(t.Context(), ref, nil)
		refused(t, err, want)
	}
	equal(t, "left behind", leftovers(c), "")
}

func TestFaultyRegistry(t *testing.T) {
	img := saying("whole")
	breakOff := func(w http.ResponseWriter) {
		w.Header().Set("Content-Length", fmt.Sprint(must(img.Manifest()).Layers[0].Size))
		must(w.Write([]byte("part")))
		w.(http.Flusher).Flush()
	}
	var broken atomic.Bool
	for name, test := range map[string]struct {
		layer    fault
		patience time.Duration
		want     string
	}{
		"breaks off once": {layer: func(w http.ResponseWriter, _ *http.Request) bool {
			first := !broken.Swap(true)
			if first {
				breakOff(w)
			}
			return first
		}},
		"falls silent": {patience: 100 * time.Millisecond, want: "gave no answer", layer: func(w http.ResponseWriter, req *http.Request) bool {
			breakOff(w)
			<-req.Context().Done()
			return true
		}},
		"sends other bytes": {want: "checksum", layer: func(w http.ResponseWriter, _ *http.Request) bool {
			return must(w.Write([]byte("other"))) > 0
		}},
		"writes to the terminal": {want: "no [2J", layer: func(w http.ResponseWriter, _ *http.Request) bool {
			http.Error(w, "no\x1b[2J", http.StatusBadRequest)
			return true
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r, c := newRegistry(t), newCache(t)
			c.patience = cmp.Or(test.patience, c.patience)
			ref := r.push(t, "app", img)
			r.inject(func(w http.ResponseWriter, req *http.Request) bool { return isLayer(req, img) && test.layer(w, req) })
			if got, err := c.Resolve(t.Context(), ref, nil); test.want != "" {
				refused(t, err, test.want)
			} else {
				check(t, err)
				equal(t, "shell", contents(t, got, "/bin/sh"), "whole")
			}
		})
	}
}
