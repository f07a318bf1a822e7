package kernel

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// sample has the marks by which a kernel for this CPU is recognised.
func sample(text string) []byte {
	image := make([]byte, 0x400)
	if runtime.GOARCH == "arm64" {
		copy(image[0x38:], "ARM\x64")
	} else {
		copy(image, "\x7fELF")
		image[18] = 0x3e
	}
	return append(image, "Linux version %s\x00Linux version 9.9.9-test (builder) "+text...)
}

func compress(data []byte, open func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	w := open(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func gzipped(data []byte) []byte {
	return compress(data, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
}

func bzImage(payload []byte) []byte {
	head := make([]byte, 3*512)
	head[0x1f1] = 1
	copy(head[0x202:], "HdrS")
	le.PutUint32(head[0x248:], 512)
	le.PutUint32(head[0x24c:], uint32(len(payload)))
	return slices.Concat(head, payload, []byte("decompressor"))
}

func TestUnpack(t *testing.T) {
	image := sample("")
	size := le.AppendUint32(nil, uint32(len(image)))
	zstded := compress(image, func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z })
	lz4ed := compress(image, func(w io.Writer) io.WriteCloser {
		z := lz4.NewWriter(w)
		_ = z.Apply(lz4.LegacyOption(true))
		return z
	})
	zboot := append([]byte("MZ\x00\x00zimg"), make([]byte, 0x400-8)...)
	le.PutUint32(zboot[8:], 0x400)
	le.PutUint32(zboot[12:], uint32(len(zstded)))

	for name, file := range map[string][]byte{
		"plain":        image,
		"gzip":         gzipped(image),
		"bzImage gzip": bzImage(gzipped(image)),
		"bzImage zstd": bzImage(slices.Concat(zstded, size)),
		"bzImage lz4":  bzImage(slices.Concat(lz4ed, size)),
		"zboot":        slices.Concat(zboot, zstded, []byte("signature")),
	} {
		if got, err := unpack(file); err != nil || !bytes.Equal(got, image) {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
	for name, file := range map[string][]byte{
		"empty":     nil,
		"text":      []byte("Linux version 6.1 is what you want"),
		"a program": image[:0x400],
		"cut short": bzImage(gzipped(image))[:3*512+10],
		"lzo":       bzImage([]byte("\x89LZO and so on")),
	} {
		if _, err := unpack(file); err == nil {
			t.Errorf("%s was taken for a kernel", name)
		}
	}
}

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKernelWithoutModules(t *testing.T) {
	dir := t.TempDir()
	path := write(t, filepath.Join(dir, "vmlinux"), sample("virtio_blk"))
	if _, err := Prepare(t.Context(), path, []string{"virtio_blk", "ext4"}, dir); err != nil {
		t.Errorf("with its drivers built in: %v", err)
	}
	_, err := Prepare(t.Context(), path, []string{"virtio_mmio"}, dir)
	if err == nil || !strings.Contains(err.Error(), "/lib/modules/9.9.9-test") {
		t.Errorf("with a driver missing: %v", err)
	}
}

func TestInstalledKernel(t *testing.T) {
	path, err := Find("")
	if err != nil {
		t.Skip("no kernel is installed")
	}
	p, err := Prepare(t.Context(), path, []string{"virtio_blk", "vmw_vsock_virtio_transport"}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	archive, _ := os.ReadFile(p.Modules)
	var order []string
	for _, m := range regexp.MustCompile(`modules/\d{3}-(\w+)\.ko`).FindAllSubmatch(archive, -1) {
		order = append(order, string(m[1]))
	}
	if len(order) > 0 && (order[len(order)-1] != "vmw_vsock_virtio_transport" ||
		slices.Index(order, "vsock") > slices.Index(order, "vmw_vsock_virtio_transport_common")) {
		t.Errorf("modules do not follow their dependencies: %v", order)
	}
	if _, err := Prepare(t.Context(), path, []string{"no_such"}, filepath.Dir(filepath.Dir(p.Image))); err == nil || !strings.Contains(err.Error(), "no_such") {
		t.Errorf("an unknown module: %v", err)
	}
}

func TestFindPrefersCloudThenNewest(t *testing.T) {
	root := t.TempDir()
	for _, release := range []string{"6.1.0-9-amd64", "6.12.0-1-amd64", "6.1.0-9-cloud-amd64", "6.1.0-10-cloud-amd64"} {
		write(t, filepath.Join(root, "lib/modules", release, "modules.builtin"), nil)
		want := write(t, filepath.Join(root, "boot/vmlinuz-"+release), nil)
		if got := kernelsUnder(root)[0]; got != want {
			t.Errorf("found %s, want %s", got, want)
		}
	}
}

func TestAnUnfitKernelIsPassedOver(t *testing.T) {
	root := t.TempDir()
	write(t, filepath.Join(root, "lib/modules/6.12.0/modules.builtin"), nil)
	write(t, filepath.Join(root, "boot/vmlinuz-6.12.0"), nil)
	if _, err := firstWith(kernelsUnder(root), []string{"ext4"}); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), "has no ext4") {
		t.Errorf("with only an unfit kernel: %v", err)
	}
	write(t, filepath.Join(root, "lib/modules/6.1.0/modules.builtin"), []byte("kernel/fs/ext4/ext4.ko\n"))
	want := write(t, filepath.Join(root, "boot/vmlinuz-6.1.0"), nil)
	if got, err := firstWith(kernelsUnder(root), []string{"ext4"}); got != want {
		t.Errorf("found %q (%v), want %s", got, err, want)
	}
}

// mirror serves a Debian archive with one kernel. Corrupt names a file that is altered after it was listed.
func mirror(t *testing.T, member, corrupt string) {
	var data bytes.Buffer
	tw := tar.NewWriter(&data)
	for _, name := range []string{"./lib/modules/9.9.9-test/modules.builtin", member} {
		_ = tw.WriteHeader(&tar.Header{Name: name, Size: int64(len(sample("")))})
		_, _ = tw.Write(sample(""))
	}
	_ = tw.Close()
	deb := fmt.Appendf(nil, "!<arch>\n%-48s%-10d`\n2.0\n%-48s%-10d`\n%s", "debian-binary", 3, "data.tar", data.Len(), &data)
	index := fmt.Appendf(nil, "Package: linux-image-cloud-%s\nDepends: linux-image-9 (= 9)\n\nPackage: linux-image-9\nFilename: pool/k.deb\nSHA256: %x\n",
		runtime.GOARCH, sha256.Sum256(deb))
	name := "main/binary-" + runtime.GOARCH + "/Packages.xz"
	files := map[string][]byte{
		"/pool/k.deb":                          deb,
		"/dists/" + debianRelease + "/" + name: index,
		"/dists/" + debianRelease + "/Release": fmt.Appendf(nil, "SHA256:\n %x   %d %s\n", sha256.Sum256(index), len(index), name),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(files[r.URL.Path])
		if filepath.Base(r.URL.Path) == corrupt {
			_, _ = w.Write([]byte("\n"))
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("STEPWIND_DEBIAN_MIRROR", server.URL)
}

func TestDownload(t *testing.T) {
	const kernel = "./boot/vmlinuz-9.9.9-test"
	dir := t.TempDir()
	for _, c := range []struct{ member, corrupt, want string }{
		{kernel, "k.deb", "SHA-256"},
		{kernel, "Packages.xz", "SHA-256"},
		{"../escape", "", "escapes"},
		{"./boot/other", "", "holds no kernel"},
	} {
		mirror(t, c.member, c.corrupt)
		if err := Download(t.Context(), dir, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
		if left, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(left) > 0 {
			t.Errorf("%+v left %v", c, left)
		}
	}

	mirror(t, kernel, "")
	var said []string
	if err := Download(t.Context(), dir, func(s string) { said = append(said, s) }); err != nil {
		t.Fatal(err)
	}
	if found := kernelsUnder(filepath.Join(dir, debianDir)); len(found) == 0 || !slices.Contains(said, "downloading k.deb") {
		t.Errorf("found: %v; said %q", found, said)
	}
}
