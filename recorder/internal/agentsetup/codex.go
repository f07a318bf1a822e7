package agentsetup

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/stepwind/stepwind/recorder/api"
)

// noSandbox is Codex's name for running commands as they are. Its own sandbox cannot nest in ours.
const noSandbox = "danger-full-access"

func codexDir(user User) string {
	return cmp.Or(user.Env["CODEX_HOME"], filepath.Join(user.Home, ".codex"))
}

func readTOML(name string) (object, error) {
	config := object{}
	data, err := readSettings(name)
	if err == nil {
		err = toml.Unmarshal(data, &config)
	}
	if err != nil {
		return object{}, fmt.Errorf("read %s: %w", name, err)
	}
	return config, nil
}

// codexVendor follows the provider in the user's configuration: its address, and the variable that it names for its key.
func codexVendor(vendor api.Vendor, user User) api.Vendor {
	config, _ := readTOML(filepath.Join(codexDir(user), "config.toml")) // New reports a broken file
	provider := config.get("model_providers").get(config.text("model_provider"))
	if provider.text("base_url") == "" {
		vendor.BaseURL = cmp.Or(vendor.BaseURL, config.text("openai_base_url"))
		return vendor
	}
	if provider["requires_openai_auth"] != true { // OpenAI's key is not for another provider
		vendor = withKey(api.Vendor{Headers: map[string]string{}}, []keyVariable{{provider.text("env_key"), api.APIKey}}, user)
	}
	vendor.BaseURL = provider.text("base_url")
	for header := range provider.get("http_headers") {
		vendor.Headers[header] = provider.get("http_headers").text(header)
	}
	for header := range provider.get("env_http_headers") {
		if value := user.Env[provider.get("env_http_headers").text(header)]; value != "" {
			vendor.Headers[header] = value
		}
	}
	return vendor
}

func (p *Plan) forCodex() error {
	p.Agent.Env = append(p.Agent.Env, "STEPWIND_MODEL_KEY="+placeholder)
	p.Agent.Housekeeping = append(p.Agent.Housekeeping, "/tmp/codex-*")
	p.keepsAtHome(".cache/dconf")
	p.codexArgs()
	p.copyMatches(codexDir(p.user), ".codex", "*.md", "*.sh", "*.py", "hooks.json", "hooks", "rules", "prompts", "agents", "skills/[^.]*")
	p.copyMatches(filepath.Join(p.user.Home, ".agents"), ".agents", "skills")

	hooks, _ := readJSON(filepath.Join(codexDir(p.user), "hooks.json")) // Codex reports a broken file itself
	p.checkHooks(hooks.get("hooks"))
	project, _ := readTOML(filepath.Join(p.user.Dir, ".codex", "config.toml"))
	p.checkHooks(project.get("hooks"))
	p.checkServers(project.get("mcp_servers"), false)

	profiles, _ := filepath.Glob(filepath.Join(codexDir(p.user), "*.config.toml")) // the glob is valid
	for _, name := range append(profiles, filepath.Join(codexDir(p.user), "config.toml")) {
		if err := p.codexConfig(name); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) codexConfig(name string) error {
	config, err := readTOML(name)
	if err != nil {
		return err
	}
	for _, field := range []string{"model_provider", "model_providers", "openai_base_url", "forced_login_method", "cli_auth_credentials_store", "default_permissions", "otel"} {
		delete(config, field)
	}
	if config.text("sandbox_mode") == "read-only" {
		p.sayWritable()
	}
	p.checkHooks(config.get("hooks"))
	p.checkCommand("Codex's notify program", words(config["notify"]))
	p.checkServers(config.get("mcp_servers"), true)
	config["check_for_update_on_startup"] = false
	if config["approval_policy"] == nil && filepath.Base(name) == "config.toml" {
		config["approval_policy"] = "never" // the sandbox is the boundary, and a retry has nobody to ask
	}
	config["projects"] = object{p.user.WorkDir: object{"trust_level": cmp.Or(config.get("projects").get(p.user.Dir).text("trust_level"), "trusted")}}
	data, err := toml.Marshal(config)
	p.add(".codex/"+filepath.Base(name), data, 0o600)
	return err
}

func (p *Plan) sayWritable() {
	p.say("Codex's read-only mode cannot run inside the sandbox, so it may write there; your own files stay as they are")
}

// codexArgs points Codex at the recorder, in flags, which win over every file of settings.
func (p *Plan) codexArgs() {
	args := []string{p.Agent.Args[0],
		"-c", `model_provider="stepwind"`,
		"-c", fmt.Sprintf(`model_providers.stepwind={name="stepwind",base_url="%s/v1",env_key="STEPWIND_MODEL_KEY",wire_api="responses",stream_idle_timeout_ms=%d}`, modelURL, never),
		"-c", `sandbox_mode="` + noSandbox + `"`,
		"-c", "features.daemon_auto_start=false", // or it would copy its 400 MB into the home
	}
	mode := func(asked string) string {
		if asked == "read-only" {
			p.sayWritable()
		}
		return noSandbox
	}
	own := p.Agent.Args[1:]
	for i, arg := range own {
		flag, value, joined := strings.Cut(arg, "=")
		switch {
		case slices.Contains(own[:i], "--"):
		case arg == "--full-auto":
			continue
		case i > 0 && (own[i-1] == "-s" || own[i-1] == "--sandbox"):
			arg = mode(arg)
		case joined && (flag == "--sandbox" || flag == "-s" || flag == "sandbox_mode"):
			arg = flag + "=" + mode(strings.Trim(value, `"'`))
		}
		args = append(args, arg)
	}
	// It would refuse a folder whose changes git could not undo, but here they are only a copy's.
	if i := slices.IndexFunc(args, func(arg string) bool { return arg == "exec" || arg == "e" }); i >= 0 && !p.hasFlag("--skip-git-repo-check") {
		args = slices.Insert(args, i+1, "--skip-git-repo-check")
	}
	p.Agent.OneShot = p.hasFlag("exec", "e", "review", "-V", "--version", "-h", "--help")
	p.Agent.Args = args
}
