package registries

import (
	"os"
	"path/filepath"
	"regexp"
)

// aptSources is a variable so that tests need not depend on the machine's own.
var aptSources = []string{"/etc/apt/sources.list", "/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list.d/ubuntu.sources"}

// aptAddress finds the address in a source of either format.
var aptAddress = regexp.MustCompile(`(?mi)^\s*(?:deb|deb-src|URIs:)\s+(?:\[[^\]]*\]\s*)?(\S+)`)

// followApt allows the mirrors of the system's own packages. An image's sources stay as they are,
// since it may be of another distribution or release.
func (b *builder) followApt() {
	for _, file := range aptSources {
		text, _ := os.ReadFile(file) // only Debian's family has them
		for _, match := range aptAddress.FindAllStringSubmatch(string(text), -1) {
			b.mirror(filepath.Base(file), match[1])
		}
	}
}
