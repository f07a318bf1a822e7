package agentsetup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

const key = "made-up-key-0123456789"

// userWith returns a user whose home holds some files, and a project below it.
func userWith(t *testing.T, env, files map[string]string) User {
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o644))
	}
	return User{Home: home, Dir: home + "/project", WorkDir: home + "/project", Env: env}
}

func plan(t *testing.T, user User, args ...string) (p *Plan, archive string) {
	p, err := New(args, user)
	require.NoError(t, err)
	data, err := p.Archive()
	require.NoError(t, err)
	require.NotContains(t, string(data)+strings.Join(p.Agent.Env, " "), key)
	return p, string(data)
}

func TestClaudeCodeGetsItsSettingsAndNoLogin(t *testing.T) {
	user := userWith(t, map[string]string{"CLAUDE_CODE_OAUTH_TOKEN": key + "\r\n", "ANTHROPIC_MODEL": "large", "OPENAI_API_KEY": "other"}, map[string]string{
		".claude/.credentials.json": "private",
		".claude/CLAUDE.md":         "Be brief.",
		".claude/leak.sh":           "echo " + key,
		".claude/skills/a/SKILL.md": "A skill.",
		".claude/history.jsonl":     "private",
		".claude/settings.json": "\uFEFF" + `{"model": "mine", "apiKeyHelper": "private", "sandbox": {"enabled": true}, "permissions": {"defaultMode": "plan"},` + "\r\n" +
			`"env": {"GH_TOKEN": "private", "MAX_THINKING_TOKENS": "9", "ANTHROPIC_BASE_URL": "http://gateway"},
			"hooks": {"Stop": [{"hooks": [{"command": "jq . | ~/bin/tidy $UNKNOWN"}, {"command": "notify-send done"}]}]}}`,
		".claude.json": `{"primaryApiKey": "private", "theme": "light", "mcpServers": {
			"db": {"command": "db", "env": {"DB_PASSWORD": "private"}}, "docs": {"url": "https://docs.example/mcp"}, "web": {"command": "npx", "args": ["--key", "/etc/keys/server.pem", "--token", "${WEB_TOKEN_OF_MINE}"]},
			"flag": {"command": "x", "args": ["--api-key", "private-0123456789"]}, "query": {"url": "https://q.example/?a=1&apiKey=private-0123456789"}}}`,
	})
	p, archive := plan(t, user, "/bin/claude", "-p", "hi")
	require.NotContains(t, archive, "private")
	for _, kept := range []string{"Be brief.", "A skill.", `"model": "mine"`, `"defaultMode": "plan"`, "MAX_THINKING_TOKENS", `"theme": "light"`, "hasTrustDialogAccepted"} {
		require.Contains(t, archive, kept)
	}
	require.Equal(t, []string{"/bin/claude", "--settings", `{"sandbox":{"enabled":false}}`, "-p", "hi"}, p.Agent.Args)
	require.True(t, p.Agent.OneShot)
	require.Subset(t, p.Agent.Env, []string{"ANTHROPIC_MODEL=large", "CLAUDE_CODE_OAUTH_TOKEN=" + placeholder})
	for _, told := range []string{"leak.sh is left out", "GH_TOKEN", "notify-send would have", "db is left out", "hold --api-key", "hold apiKey", "--allow-host docs.example", "npx needs the network"} {
		require.Contains(t, strings.Join(p.Notices, "\n"), told)
	}
	require.Contains(t, p.Check(), "command -v "+user.Home+"/bin/tidy >/dev/null || echo 1")
	require.Contains(t, p.Unmet("1\n99\n")[0], "the Stop hook `jq . | ~/bin/tidy $UNKNOWN` cannot work")
	require.Equal(t, map[string]api.Vendor{api.Anthropic: {BaseURL: "http://gateway", Key: key, KeyKind: api.SubscriptionKey, Headers: map[string]string{}}}, Access(claude, user).Vendors)

	user.Dir = user.Home
	_, err := New([]string{"sh"}, user)
	require.ErrorContains(t, err, "with the login in")
}

func TestCodexGetsItsSettingsAndNoSandboxOfItsOwn(t *testing.T) {
	user := userWith(t, map[string]string{"OPENAI_API_KEY": "not for this provider", "GATEWAY_KEY": key}, map[string]string{
		".codex/auth.json": "private",
		".codex/AGENTS.md": "Be brief.",
		".codex/config.toml": "model = 'mine'\r\nmodel_provider = 'g'\r\n" +
			"[model_providers.g]\nbase_url = 'http://gateway/v1'\nenv_key = 'GATEWAY_KEY'\nexperimental_bearer_token = 'private'\n[mcp_servers.local]\nurl = 'http://localhost:9/mcp'\n",
	})
	p, archive := plan(t, user, "codex", "exec", "--full-auto", "-s", "read-only", "--sandbox=workspace-write", "--", "--full-auto")
	require.NotContains(t, archive, "private")
	require.Contains(t, archive, "Be brief.")
	require.Contains(t, archive, "model = 'mine'")
	require.True(t, strings.HasSuffix(strings.Join(p.Agent.Args, " "), " exec --skip-git-repo-check -s danger-full-access --sandbox=danger-full-access -- --full-auto"))
	require.Len(t, p.Notices, 2)
	require.Equal(t, map[string]string{api.OpenAI: "http://gateway/v1"}, p.Agent.BaseURLs)
	require.Equal(t, key, Access(codex, user).Vendors[api.OpenAI].Key)
}

func TestBrokenSettingsAreNamed(t *testing.T) {
	for program, name := range map[string]string{claude: ".claude/settings.json", codex: ".codex/config.toml"} {
		_, err := New([]string{program}, userWith(t, nil, map[string]string{name: "{broken"}))
		require.ErrorContains(t, err, name)
		plan(t, userWith(t, nil, map[string]string{name: "\r\n"}), program)
	}
}

func TestAidersCompiledModulesAreHousekeeping(t *testing.T) {
	user := userWith(t, nil, map[string]string{"venv/bin/aider": ""})
	p, _ := plan(t, user, user.Home+"/venv/bin/aider")
	config := sessions.Config{Agent: &p.Agent, WorkDir: user.WorkDir}
	for name, want := range map[string]bool{
		"venv/lib/python3.12/site-packages/a/b/__pycache__/c.pyc": true, "project/.aider.input.history": true,
		"venv/lib/python3.12/site-packages/a/b/c.py": false, "project/__pycache__/c.pyc": false,
	} {
		require.Equal(t, want, config.IsHousekeeping(filepath.Join(user.Home, name)), name)
	}
}
