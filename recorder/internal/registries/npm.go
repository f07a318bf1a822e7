package registries

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func (b *builder) followNPM() error {
	fromEnv := func(key string) string {
		return cmp.Or(os.Getenv("npm_config_"+key), os.Getenv("NPM_CONFIG_"+strings.ToUpper(key)))
	}
	settings := map[string]string{}
	for _, file := range []string{cmp.Or(fromEnv("globalconfig"), globalNPMRC()), cmp.Or(fromEnv("userconfig"), filepath.Join(b.home, ".npmrc"))} {
		err := readSettings(file, func(data []byte) error {
			// This is no INI that a library reads: its keys hold colons and slashes.
			for line := range strings.Lines(string(data)) {
				key, value, _ := strings.Cut(line, "=")
				settings[strings.TrimSpace(key)] = strings.Trim(value, " \t\r\n\"'")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	settings["registry"] = cmp.Or(fromEnv("registry"), settings["registry"])

	var npmrc strings.Builder
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if key != "registry" && (!strings.HasPrefix(key, "@") || !strings.HasSuffix(key, ":registry")) {
			continue
		}
		if strings.Contains(settings[key], "${") {
			b.Notices = append(b.Notices, "npm's "+key+" was not followed, as it names a variable, which may be a secret")
		} else if address := b.mirror("npm's "+key, settings[key]); address != "" {
			npmrc.WriteString(key + "=" + address + "\n")
		}
	}
	if file := b.certificates(cmp.Or(fromEnv("cafile"), settings["cafile"])); file != "" {
		npmrc.WriteString("cafile=" + file + "\n")
	}
	if npmrc.Len() > 0 {
		// As the global file, it gives way to a project's own.
		b.Files[settingsDir+"/npmrc"] = npmrc.String()
		b.set("NPM_CONFIG_GLOBALCONFIG", settingsDir+"/npmrc")
	}
	return nil
}

func globalNPMRC() string {
	node, err := exec.LookPath("node")
	if err != nil {
		return ""
	}
	return filepath.Join(node, "..", "..", "etc", "npmrc")
}
