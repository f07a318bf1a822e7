package agentsetup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/stepwind/stepwind/recorder/api"
)

var (
	// claudeProvider matches the variables that would send Claude Code to a model behind the recorder's back, or end its wait.
	claudeProvider = regexp.MustCompile(`^(ANTHROPIC_(BASE_URL|CUSTOM_HEADERS)|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)|API_TIMEOUT_MS)$`)
	notInName      = regexp.MustCompile(`[^A-Za-z0-9]`)
)

func claudeDir(user User) string {
	return cmp.Or(user.Env["CLAUDE_CONFIG_DIR"], filepath.Join(user.Home, ".claude"))
}

func claudeState(user User) string {
	return filepath.Join(cmp.Or(user.Env["CLAUDE_CONFIG_DIR"], user.Home), ".claude.json")
}

func readJSON(name string) (object, error) {
	settings := object{}
	data, err := readSettings(name)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &settings)
	}
	if err != nil {
		return object{}, fmt.Errorf("read %s: %w", name, err)
	} else if settings == nil {
		return object{}, nil
	}
	return settings, nil
}

func (p *Plan) addJSON(name string, settings object) error {
	data, err := json.MarshalIndent(settings, "", "  ")
	p.add(name, data, 0o600)
	return err
}

// claudeVendor adds the address in the user's settings, so that a gateway's key is not sent to the vendor.
func claudeVendor(vendor api.Vendor, user User) api.Vendor {
	settings, _ := readJSON(filepath.Join(claudeDir(user), "settings.json")) // New reports a broken file
	vendor.BaseURL = cmp.Or(vendor.BaseURL, settings.get("env").text("ANTHROPIC_BASE_URL"))
	return vendor
}

func (p *Plan) forClaude() error {
	// With this kind of key, unlike an API key, it asks for no approval.
	key := "ANTHROPIC_AUTH_TOKEN"
	if Access(claude, p.user).Vendors[api.Anthropic].KeyKind == api.SubscriptionKey {
		key = "CLAUDE_CODE_OAUTH_TOKEN"
	}
	p.Agent.Env = append(p.Agent.Env,
		"ANTHROPIC_BASE_URL="+modelURL, key+"="+placeholder, "IS_SANDBOX=1",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1", "DISABLE_INSTALLATION_CHECKS=1", "CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1",
		// A hold at a breakpoint, or a restore days later, looks to it like a slow model.
		fmt.Sprint("API_TIMEOUT_MS=", never), fmt.Sprint("CLAUDE_STREAM_IDLE_TIMEOUT_MS=", never),
		"API_FORCE_IDLE_TIMEOUT=0", "CLAUDE_ENABLE_STREAM_WATCHDOG=0", "CLAUDE_ENABLE_BYTE_WATCHDOG=0")
	p.Agent.OneShot = p.hasFlag("-p", "--print", "-v", "--version", "-h", "--help") && !p.hasFlag("--input-format")
	p.keepsAtHome(".claude.json*", ".cache/claude-*", ".cache/dconf", ".config/mimeapps.list", ".local/share/applications")
	p.Agent.Housekeeping = append(p.Agent.Housekeeping, "/tmp/claude-*", "/tmp/cc-socks*")

	project := filepath.Join("projects", notInName.ReplaceAllString(p.user.WorkDir, "-"))
	if !p.hasFlag("-c", "--continue", "-r", "--resume") {
		project = filepath.Join(project, "memory")
	}
	p.copyMatches(claudeDir(p.user), ".claude", "*.md", "*.sh", "*.py", "*.js", "keybindings.json", "rules", "agents", "commands", "hooks", "scripts", "output-styles", project, "skills", "plugins")
	if err := p.claudeSettings(); err != nil {
		return err
	}
	return p.claudeFirstRun()
}

func (p *Plan) claudeSettings() error {
	settings, err := readJSON(filepath.Join(claudeDir(p.user), "settings.json"))
	if err != nil {
		return err
	}
	env := settings.get("env")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if secretName.MatchString(name) {
			p.say("%s in Claude Code's settings is left out, since it would be recorded: a model's key comes from the environment, and other secrets from --secret", name)
		}
		if secretName.MatchString(name) || claudeProvider.MatchString(name) {
			delete(env, name)
		}
	}
	for _, login := range []string{"apiKeyHelper", "forceLoginMethod", "forceLoginOrgUUID", "awsAuthRefresh", "awsCredentialExport"} {
		delete(settings, login)
	}
	// The sandbox is the boundary, and a retry has nobody to approve its calls.
	if permissions := settings.table("permissions"); permissions["defaultMode"] == nil {
		permissions["defaultMode"] = "bypassPermissions"
	}
	settings["skipDangerousModePermissionPrompt"], settings["disableDeepLinkRegistration"] = true, "disable"

	all := []object{settings}
	for _, name := range []string{"settings.json", "settings.local.json"} {
		own, _ := readJSON(filepath.Join(p.user.Dir, ".claude", name)) // Claude Code reports a broken one itself
		all = append(all, own)
	}
	overrides := object{}
	for _, each := range all {
		p.checkHooks(each.get("hooks"))
		p.checkSource("the status line", each.get("statusLine").text("command"))
		if each.get("sandbox")["enabled"] == true {
			p.say("Claude Code's own sandbox is turned off, since it cannot run inside this one")
			overrides.table("sandbox")["enabled"] = false
		}
		if each.get("env")["ANTHROPIC_BASE_URL"] != nil {
			p.say("the project's ANTHROPIC_BASE_URL is not used: name the model's address with --model-url")
			overrides.table("env")["ANTHROPIC_BASE_URL"] = modelURL
		}
	}
	if len(overrides) > 0 {
		data, _ := json.Marshal(overrides) // only words and booleans
		p.Agent.Args = slices.Insert(p.Agent.Args, 1, "--settings", string(data))
	}
	return p.addJSON(".claude/settings.json", settings)
}

// claudeFirstRun answers the screens of a first run. Of the user's own file it takes only the fields named here.
func (p *Plan) claudeFirstRun() error {
	own, err := readJSON(claudeState(p.user))
	if err != nil {
		return err
	}
	state := object{"hasCompletedOnboarding": true, "bypassPermissionsModeAccepted": true, "hasSeenAutoDefaultNudge": true, "hasSeenAutoDefaultNotice": true}
	project := object{"hasTrustDialogAccepted": true, "hasCompletedProjectOnboarding": true}
	take := func(to, from object, names ...string) {
		for _, name := range names {
			if from[name] != nil {
				to[name] = from[name]
			}
		}
	}
	take(state, own, "theme", "editorMode", "verbose", "autoCompactEnabled", "mcpServers")
	take(project, own.get("projects").get(p.user.Dir), "allowedTools", "mcpServers", "enabledMcpjsonServers", "disabledMcpjsonServers", "disabledMcpServers", "hasClaudeMdExternalIncludesApproved")
	state["projects"] = object{p.user.WorkDir: project}
	shared, _ := readJSON(filepath.Join(p.user.Dir, ".mcp.json")) // Claude Code reports a broken one itself
	p.checkServers(state.get("mcpServers"), true)
	p.checkServers(project.get("mcpServers"), true)
	p.checkServers(shared.get("mcpServers"), false)
	return p.addJSON(".claude.json", state)
}
