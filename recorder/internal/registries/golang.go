package registries

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// GoSetting returns what the environment or `go env -w` has set a variable of Go's to.
func GoSetting(variable string) string {
	if value := os.Getenv(variable); value != "" {
		return value
	}
	file := os.Getenv("GOENV")
	if dir, err := os.UserConfigDir(); err == nil && file == "" {
		file = filepath.Join(dir, "go", "env")
	}
	text, _ := os.ReadFile(file) // most people have none
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, variable+"="); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// goProxyEntry matches one entry of GOPROXY, with the mark that says when to try the next.
var goProxyEntry = regexp.MustCompile(`([^,|\s]+)\s*([,|]?)`)

// proxiedByGo respells an address on the host's loopback, which Go would take for the sandbox's own and not send to the proxy.
func proxiedByGo(address string) string {
	parsed := parseAddress(address)
	if parsed == nil || !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, parsed.Hostname()) {
		return address
	}
	parsed.Host = strings.TrimSuffix("localhost.:"+parsed.Port(), ":")
	return parsed.String()
}

func (b *builder) followGo() {
	var proxies strings.Builder
	for _, entry := range goProxyEntry.FindAllStringSubmatch(GoSetting("GOPROXY"), -1) {
		address := entry[1]
		if address != "direct" && address != "off" {
			if !strings.Contains(address, "://") {
				address = "https://" + address
			}
			address = b.mirror("GOPROXY", proxiedByGo(address))
		}
		if address != "" {
			proxies.WriteString(address + entry[2])
		}
	}
	b.set("GOPROXY", strings.TrimRight(proxies.String(), ",|"))

	// GOSUMDB is "off", or a name and its key, perhaps followed by an address.
	database := strings.Fields(GoSetting("GOSUMDB"))
	if len(database) == 2 {
		database[1] = b.mirror("GOSUMDB", database[1])
	} else if len(database) == 1 && database[0] != "off" {
		name, _, _ := strings.Cut(database[0], "+")
		b.mirror("GOSUMDB", "https://"+name)
	}
	b.set("GOSUMDB", strings.Join(database, " "))
	for _, variable := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"} {
		b.set(variable, GoSetting(variable))
	}
}
