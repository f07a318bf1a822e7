package registries

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-ini/ini"
	"github.com/pelletier/go-toml/v2"
)

func (b *builder) followPip() error {
	files := []string{
		"/etc/xdg/pip/pip.conf", "/etc/pip.conf", filepath.Join(b.home, ".pip/pip.conf"),
		filepath.Join(b.home, "Library/Application Support/pip/pip.conf"), filepath.Join(b.configHome(), "pip/pip.conf"), os.Getenv("PIP_CONFIG_FILE"),
	}
	if os.Getenv("PIP_CONFIG_FILE") == os.DevNull {
		files = nil
	}
	sections := map[string]map[string]string{"global": {}, "install": {}}
	for _, file := range files {
		err := readSettings(file, func(data []byte) error {
			parsed, err := ini.LoadSources(ini.LoadOptions{AllowPythonMultilineValues: true, IgnoreInlineComment: true, InsensitiveKeys: true}, data)
			if err != nil {
				return err
			}
			for name, values := range sections {
				for _, key := range parsed.Section(name).Keys() {
					values[strings.ReplaceAll(key.Name(), "_", "-")] = key.Value()
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	setting := func(key string) string {
		return cmp.Or(os.Getenv("PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))), sections["install"][key], sections["global"][key])
	}
	b.set("PIP_INDEX_URL", b.mirror("PIP_INDEX_URL or pip.conf", setting("index-url")))
	b.set("PIP_EXTRA_INDEX_URL", b.mirrorList("PIP_EXTRA_INDEX_URL or pip.conf", setting("extra-index-url")))
	b.set("PIP_TRUSTED_HOST", strings.Join(strings.Fields(setting("trusted-host")), " "))
	b.set("PIP_CERT", b.certificates(setting("cert")))
	return nil
}

type uvSettings struct {
	IndexURL      string   `toml:"index-url"`
	ExtraIndexURL []string `toml:"extra-index-url"`
	Index         []struct {
		Name, URL         string
		Default, Explicit bool
	}
}

func (b *builder) followUV() error {
	const setting = "uv's index"
	files := []string{filepath.Join(b.configHome(), "uv/uv.toml"), "/etc/uv/uv.toml"}
	if chosen := os.Getenv("UV_CONFIG_FILE"); chosen != "" {
		files = []string{chosen}
	}
	// Whatever comes first wins.
	defaults := []string{os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL")}
	others := strings.Fields(os.Getenv("UV_INDEX") + " " + os.Getenv("UV_EXTRA_INDEX_URL"))
	for _, file := range files {
		var settings uvSettings
		if err := readSettings(file, func(data []byte) error { return toml.Unmarshal(data, &settings) }); err != nil {
			return err
		}
		for _, index := range settings.Index {
			switch named := strings.TrimPrefix(index.Name+"="+index.URL, "="); {
			case index.Default:
				defaults = append(defaults, named)
			case index.Explicit: // only for the packages that a project ties to it
				b.mirror(setting, index.URL)
			default:
				others = append(others, named)
			}
		}
		defaults, others = append(defaults, settings.IndexURL), append(others, settings.ExtraIndexURL...)
	}
	// An index may be written NAME=URL.
	follow := func(index string) string {
		name, address, found := strings.Cut(index, "=")
		if !found || strings.Contains(name, "/") {
			return b.mirror(setting, index)
		}
		if address = b.mirror(setting, address); address == "" {
			return ""
		}
		return name + "=" + address
	}
	b.set("UV_DEFAULT_INDEX", follow(cmp.Or(defaults...)))
	for i, index := range others {
		others[i] = follow(index)
	}
	b.set("UV_INDEX", strings.Join(strings.Fields(strings.Join(others, " ")), " "))
	return nil
}
