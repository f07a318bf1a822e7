// Package agentsetup prepares an agent's program to run in a sandbox, from what the user has
// on this machine. It runs in the client. It never copies a key or a stored login.
package agentsetup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

const (
	claude = "claude"
	codex  = "codex"

	// placeholder is what an agent is given for a key.
	placeholder = "stepwind"
	modelURL    = "http://" + guest.ModelAddress
	// never is the longest timeout that JavaScript takes, in milliseconds: nearly 25 days.
	never = 1<<31 - 1
)

// User is what is known of the user and their machine.
type User struct {
	Home string
	// Dir is the project here, and WorkDir its path in the sandbox.
	Dir, WorkDir string
	Env          map[string]string
	// AllowHosts lists what the sandbox may reach.
	AllowHosts []string
}

// Current returns this process's user, with no project.
func Current() User {
	user := User{Env: map[string]string{}}
	if user.Home, _ = os.UserHomeDir(); user.Home == "" || user.Home == "/" {
		user.Home = "/root"
	}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		user.Env[name] = value
	}
	return user
}

// Plan is how to run an agent.
type Plan struct {
	Agent sessions.ResidentAgent
	// Notices tell of settings that were changed or left out.
	Notices []string
	// Needs are for the caller to look for in the sandbox.
	Needs []Need

	user  User
	files map[string]file
	size  int
	// keys are the user's, and must be in none of the files.
	keys []string
}

// passedOn matches the variables that choose a model or a look, and hold no secret.
var passedOn = regexp.MustCompile(`^(ANTHROPIC_\w*MODEL|CLAUDE_CODE_(SUBAGENT_MODEL|EFFORT_LEVEL|MAX_\w+)|MAX_THINKING_TOKENS|BASH_\w+_TIMEOUT_MS|COLORTERM|NO_COLOR|TZ)$`)

// KindOf recognises the programs that need a set-up of their own.
func KindOf(program string) string {
	if name := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(program), ".exe"), ".js"); name == claude || name == codex {
		return name
	}
	return ""
}

// New plans a run of a program and its arguments.
func New(args []string, user User) (*Plan, error) {
	p := &Plan{Agent: sessions.ResidentAgent{Kind: KindOf(args[0]), Args: slices.Clone(args), BaseURLs: map[string]string{}}, user: user, files: map[string]file{}}
	if err := p.checkProject(); err != nil {
		return nil, err
	}
	for name, vendor := range Access(p.Agent.Kind, user).Vendors {
		if vendor.BaseURL != "" {
			p.Agent.BaseURLs[name] = vendor.BaseURL
		}
		p.keys = append(p.keys, vendor.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(user.Env)) {
		if passedOn.MatchString(name) {
			p.Agent.Env = append(p.Agent.Env, name+"="+user.Env[name])
		}
	}
	name := strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0]))
	for _, own := range []string{"." + name, ".config/" + name, ".cache/" + name, ".local/share/" + name, ".local/state/" + name} {
		p.keepsAtHome(own)
	}
	switch p.Agent.Kind {
	case claude:
		return p, p.forClaude()
	case codex:
		return p, p.forCodex()
	}
	p.Agent.Env = append(p.Agent.Env,
		"ANTHROPIC_BASE_URL="+modelURL, "ANTHROPIC_API_KEY="+placeholder,
		"OPENAI_BASE_URL="+modelURL+"/v1", "OPENAI_API_BASE="+modelURL+"/v1", "OPENAI_API_KEY="+placeholder)
	switch name {
	case "aider":
		p.forAider()
	case "opencode":
		p.Agent.Housekeeping = append(p.Agent.Housekeeping, "/tmp/.bun-*", "/tmp/opencode")
		p.keepsAtHome(".local/share/opentui", ".npm/_logs", ".npm/_update-notifier-last-checked")
	}
	return p, nil
}

func (p *Plan) forAider() {
	for _, glob := range []string{".aider.*.history*", ".aider.tags.cache.*"} {
		p.Agent.Housekeeping = append(p.Agent.Housekeeping, filepath.Join(p.user.WorkDir, glob))
	}
	// Unless its installer has, Python compiles thousands of its modules at the first start. A glob has one depth.
	const deepestModule = 10
	if program, err := filepath.EvalSymlinks(p.Agent.Args[0]); err == nil && filepath.IsAbs(program) {
		for depth := range deepestModule {
			p.Agent.Housekeeping = append(p.Agent.Housekeeping, filepath.Join(program, "../../lib", strings.Repeat("*/", depth+1), "__pycache__"))
		}
	}
}

// checkProject refuses a folder, such as the home, whose copy would bring a login along.
func (p *Plan) checkProject() error {
	for _, login := range []string{filepath.Join(claudeDir(p.user), ".credentials.json"), claudeState(p.user), filepath.Join(codexDir(p.user), "auth.json")} {
		resolved, err := filepath.EvalSymlinks(filepath.Dir(login))
		if _, missing := os.Lstat(login); err != nil || missing != nil {
			continue
		}
		if relative, err := filepath.Rel(p.user.Dir, resolved); err == nil && filepath.IsLocal(relative) {
			return sessions.Errorf(sessions.ErrInvalid, "%s would be copied into the sandbox with the login in %s: run this in a project's folder", p.user.Dir, login)
		}
	}
	return nil
}

func (p *Plan) keepsAtHome(globs ...string) {
	for _, glob := range globs {
		p.Agent.Housekeeping = append(p.Agent.Housekeeping, filepath.Join(p.user.Home, glob))
	}
}

func (p *Plan) say(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); !slices.Contains(p.Notices, notice) {
		p.Notices = append(p.Notices, notice)
	}
}

// hasFlag reports whether the agent was given one of some flags.
func (p *Plan) hasFlag(flags ...string) bool {
	for _, arg := range p.Agent.Args[1:] {
		if name, _, _ := strings.Cut(arg, "="); arg == "--" || slices.Contains(flags, name) {
			return arg != "--"
		}
	}
	return false
}

type keyVariable struct {
	name string
	kind api.KeyKind
}

// keyVariables are in the order that each vendor's own program prefers them.
var keyVariables = map[string][]keyVariable{
	api.Anthropic: {{"ANTHROPIC_AUTH_TOKEN", api.BearerToken}, {"ANTHROPIC_API_KEY", api.APIKey}, {"CLAUDE_CODE_OAUTH_TOKEN", api.SubscriptionKey}},
	api.OpenAI:    {{"CODEX_API_KEY", api.APIKey}, {"OPENAI_API_KEY", api.APIKey}, {"CODEX_ACCESS_TOKEN", api.SubscriptionKey}},
}

// IsKeyVariable reports whether a variable is one that a model's key is read from.
func IsKeyVariable(name string) bool {
	return slices.ContainsFunc(slices.Concat(keyVariables[api.Anthropic], keyVariables[api.OpenAI]), func(v keyVariable) bool { return v.name == name })
}

// Access returns the keys and addresses that a kind of agent would use on this machine.
func Access(kind string, user User) api.ModelAccess {
	access := api.ModelAccess{Vendors: map[string]api.Vendor{}}
	if kind != codex {
		vendor := withKey(api.Vendor{BaseURL: user.Env["ANTHROPIC_BASE_URL"], Headers: map[string]string{}}, keyVariables[api.Anthropic], user)
		for line := range strings.Lines(user.Env["ANTHROPIC_CUSTOM_HEADERS"]) {
			if name, value, ok := strings.Cut(line, ":"); ok {
				vendor.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
			}
		}
		if kind == claude {
			vendor = claudeVendor(vendor, user)
		}
		access.Vendors[api.Anthropic] = vendor
	}
	if kind != claude {
		vendor := withKey(api.Vendor{BaseURL: user.Env["OPENAI_BASE_URL"], Headers: map[string]string{}}, keyVariables[api.OpenAI], user)
		for header, name := range map[string]string{"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"} {
			if user.Env[name] != "" {
				vendor.Headers[header] = user.Env[name]
			}
		}
		if kind == codex {
			vendor = codexVendor(vendor, user)
		}
		access.Vendors[api.OpenAI] = vendor
	}
	return access
}

func withKey(vendor api.Vendor, variables []keyVariable, user User) api.Vendor {
	for _, variable := range variables {
		if key := strings.TrimSpace(user.Env[variable.name]); key != "" {
			vendor.Key, vendor.KeyKind = key, variable.kind
			break
		}
	}
	return vendor
}
