package registries

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"
)

// cargoSettings has only the keys that are passed on. Tokens are not among them.
type cargoSettings struct {
	Source     map[string]cargoSource   `toml:"source,omitempty"`
	Registries map[string]cargoRegistry `toml:"registries,omitempty"`
	HTTP       struct {
		CAInfo string `toml:"cainfo,omitempty"`
	} `toml:"http,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	Registry    string `toml:"registry,omitempty"`
}

type cargoRegistry struct {
	Index string `toml:"index,omitempty"`
}

// CargoSources returns a config.toml with only the mirrors of the one in Cargo's home, or "" if that has none.
func CargoSources(cargoHome string) string {
	config, _, _ := new(builder).readCargo(cargoHome) // Cargo itself cannot run with settings that do not parse
	return config
}

func (b *builder) followCargo() error {
	config, caFile, err := b.readCargo(cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(b.home, ".cargo")))
	if config != "" {
		// No variable can name a source, but Cargo looks for settings in every directory above its own.
		b.Files["/.cargo/config.toml"] = config
	}
	b.set("CARGO_HTTP_CAINFO", b.certificates(cmp.Or(os.Getenv("CARGO_HTTP_CAINFO"), caFile)))
	return err
}

func (b *builder) readCargo(home string) (config, caFile string, err error) {
	const setting = "Cargo's config.toml"
	var read cargoSettings
	for _, name := range []string{"config.toml", "config"} {
		if err := readSettings(filepath.Join(home, name), func(data []byte) error { return toml.Unmarshal(data, &read) }); err != nil {
			return "", "", err
		}
	}
	kept := cargoSettings{Source: map[string]cargoSource{}, Registries: map[string]cargoRegistry{}}
	for name, registry := range read.Registries {
		if index := b.mirror(setting, registry.Index); index != "" {
			kept.Registries[name] = cargoRegistry{index}
		}
	}
	for name, source := range read.Source {
		if address := b.mirror(setting, source.Registry); address != "" {
			kept.Source[name] = cargoSource{Registry: address}
		}
	}
	// A replacement that is a folder on the host means nothing in a sandbox.
	for name, source := range read.Source {
		if kept.Source[source.ReplaceWith].Registry != "" || kept.Registries[source.ReplaceWith].Index != "" {
			kept.Source[name] = cargoSource{ReplaceWith: source.ReplaceWith, Registry: kept.Source[name].Registry}
		}
	}
	if len(kept.Source)+len(kept.Registries) == 0 {
		return "", read.HTTP.CAInfo, nil
	}
	text, err := toml.Marshal(kept)
	return string(text), read.HTTP.CAInfo, err
}
