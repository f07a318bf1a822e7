package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/stepwind/stepwind/vmm/image/internal/rootfs"
)

// hostDirs are the empty directories of the host image, with their modes.
var hostDirs = map[string]int64{
	"/data": 0o755, "/dev": 0o755, "/home": 0o755, "/mnt": 0o755, "/opt": 0o755, "/output": 0o755, "/proc": 0o555,
	"/root": 0o700, "/run": 0o755, "/run/lock": 0o1777, "/srv": 0o755, "/sys": 0o555, "/tmp": 0o1777, "/workspace": 0o755,
	"/var/cache": 0o755, "/var/lib": 0o755, "/var/log": 0o755, "/var/tmp": 0o1777, "/etc/profile.d": 0o755, "/etc/skel": 0o755,
}

var hostLinks = map[string]string{"/var/run": "../run", "/var/lock": "../run/lock", "/etc/mtab": "../proc/self/mounts"}

// SystemPath is the PATH of a sandbox that has only the system's programs.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// hostFileModes are those of the hostFiles that not everyone may read.
var hostFileModes = map[string]int64{"/etc/shadow": 0o600, "/etc/sudoers": 0o440}

// hostFiles stand in for the files that would describe the real host.
var hostFiles = map[string]string{
	"/etc/passwd":        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
	"/etc/group":         "root:x:0:\ntty:x:5:\nusers:x:100:\nnogroup:x:65534:\n",
	"/etc/hostname":      "sandbox\n",
	"/etc/hosts":         "127.0.0.1\tlocalhost sandbox\n::1\tlocalhost ip6-localhost ip6-loopback\n",
	"/etc/host.conf":     "multi on\n",
	"/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\nnetworks: files\nprotocols: files\nservices: files\n",
	"/etc/resolv.conf":   "options timeout:1 attempts:1\n",
	"/etc/shells":        "/bin/sh\n/bin/bash\n/usr/bin/sh\n/usr/bin/bash\n",
	"/etc/fstab":         "",
	"/etc/shadow":        "root:*:::::::\nnobody:*:::::::\n",
	"/etc/login.defs":    "ENV_PATH PATH=/usr/local/bin:/usr/bin:/bin\nENV_SUPATH PATH=" + SystemPath + "\n",
	// PAM falls back on "other" for su, runuser, sudo, chpasswd and the rest. Only root may become someone else.
	"/etc/pam.d/other": "auth sufficient pam_rootok.so\nauth required pam_deny.so\naccount required pam_permit.so\n" +
		"password required pam_unix.so\nsession required pam_permit.so\n",
	"/etc/sudoers":   "root ALL=(ALL:ALL) ALL\n",
	"/etc/gitconfig": "[user]\n\tname = Sandbox\n\temail = sandbox@localhost\n",
	"/etc/profile": `export PATH="${PATH:-` + SystemPath + `}"
for script in /etc/profile.d/*.sh; do
	if [ -r "$script" ]; then . "$script"; fi
done
unset script
`,
}

// copiedFromHost is what installed programs need from /etc. Settings of package managers, proxies
// and services are not listed, since people keep tokens in them.
var copiedFromHost = []string{
	"/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*.path", "/etc/alternatives",
	"/etc/os-release", "/etc/lsb-release", "/etc/debian_version", "/etc/localtime", "/etc/timezone", "/etc/locale.alias",
	"/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/magic", "/etc/inputrc", "/etc/terminfo", "/etc/fonts",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted", "/etc/crypto-policies",
	"/etc/pki/ca-trust/extracted", "/etc/pki/java/cacerts", "/etc/pki/tls/cert.pem", "/etc/pki/tls/certs/ca-bundle*", "/etc/pki/tls/openssl.cnf",
	"/etc/python3*", "/etc/matplotlibrc", "/etc/java*", "/etc/maven/m2.conf", "/etc/maven/logging",
	"/etc/R/Renviron", "/etc/R/Makeconf", "/etc/R/ldpaths", "/etc/R/repositories",
	"/etc/php/*/mods-available", "/etc/php/*/cli/conf.d", "/etc/groff", "/etc/manpath.config", "/etc/ImageMagick-*",
}

const maxCopiedFile = 16 << 20

// fillHostRoot generates all of the host image but its system directories.
func fillHostRoot(tree *rootfs.Tree, hostRoot string) error {
	var headers []tar.Header
	for name, mode := range hostDirs {
		headers = append(headers, tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: mode})
	}
	for name, target := range hostLinks {
		headers = append(headers, tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target})
	}
	files := maps.Clone(hostFiles)
	if exists(filepath.Join(hostRoot, "bin/bash")) { // some agents run their commands in the account's shell
		files["/etc/passwd"] = strings.Replace(files["/etc/passwd"], "/root:/bin/sh", "/root:/bin/bash", 1)
	}
	for name, text := range files {
		headers = append(headers, tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: cmp.Or(hostFileModes[name], 0o644), Size: int64(len(text))})
	}
	for _, name := range expand(hostRoot, systemDirs) {
		h := tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o755}
		if target, err := os.Readlink(filepath.Join(hostRoot, name)); err == nil {
			h.Typeflag, h.Linkname = tar.TypeSymlink, target
		}
		headers = append(headers, h)
	}
	for _, h := range headers {
		if err := tree.Add(&h, strings.NewReader(files[h.Name])); err != nil {
			return err
		}
	}
	for _, name := range expand(hostRoot, copiedFromHost) {
		if err := copyPublic(tree, hostRoot, name); err != nil {
			return err
		}
	}
	return nil
}

// copyPublic copies a file or a directory, less whatever some users may not read or looks like a secret.
func copyPublic(tree *rootfs.Tree, hostRoot, name string) error {
	source := filepath.Join(hostRoot, name)
	info, err := os.Lstat(source)
	if err != nil || info.Mode().Perm()&0o004 == 0 || strings.Contains(path.Base(name), "password") {
		return nil
	}
	h := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	var data []byte
	var children []fs.DirEntry
	switch info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		children, err = os.ReadDir(source)
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = os.Readlink(source)
	case 0:
		data, err = readAtMost(source, maxCopiedFile+1)
		h.Typeflag, h.Size = tar.TypeReg, int64(len(data))
	default:
		return nil
	}
	if err != nil || len(data) > maxCopiedFile || bytes.Contains(data, []byte("PRIVATE KEY-----")) {
		return nil
	}
	if err := tree.Add(h, bytes.NewReader(data)); err != nil {
		return err
	}
	for _, child := range children {
		if err := copyPublic(tree, hostRoot, path.Join(name, child.Name())); err != nil {
			return err
		}
	}
	return nil
}

func readAtMost(name string, limit int64) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}
