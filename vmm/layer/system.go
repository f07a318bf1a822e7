package layer

import (
	"path"
	"regexp"
	"strings"
)

// systemDirs hold what nearly every command reads, so reads there are not traced.
var systemDirs = []string{
	"/.stepwind", "/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/proc", "/run",
	"/sbin", "/sys", "/usr", "/var/cache", "/var/lib",
}

// projectDirs are exceptions, as images often put their project there.
var projectDirs = []string{"/usr/src"}

// toolchainDir matches where version managers and package managers keep their files, in a home folder.
var toolchainDir = regexp.MustCompile(`^/(root|home/[^/]+)/(\.(pyenv|rbenv|nodenv|nvm|rustup|cargo|sdkman)|\.local/share/(uv|mise)|go/pkg|(ana|mini)(conda|forge)\d*)(/|$)`)

// IsSystemPath reports whether reads of a path are left out of traces.
func IsSystemPath(name string) bool {
	if top, ok := strings.CutPrefix(name, "/opt/"); ok {
		top, _, _ = strings.Cut(top, "/")
		return strings.Contains(top, "conda")
	}
	return within(name, systemDirs) && !within(name, projectDirs) || toolchainDir.MatchString(name)
}

func within(name string, dirs []string) bool {
	for _, dir := range dirs {
		if rest, ok := strings.CutPrefix(name, dir); ok && (rest == "" || rest[0] == '/') {
			return true
		}
	}
	return false
}

func join(dir, name string) string {
	if dir == "/" {
		return "/" + name
	}
	return dir + "/" + name
}

func split(name string) (dir, base string) { return path.Dir(name), path.Base(name) }
