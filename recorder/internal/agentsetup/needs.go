package agentsetup

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/stepwind/stepwind/vmm/guest"
)

// Need is a program or a file that a hook or an MCP server cannot work without.
type Need struct {
	// Of names the hook or the server.
	Of        string
	Name      string
	IsProgram bool
}

// Check returns shell source that prints the index of each need that the sandbox lacks.
func (p *Plan) Check() string {
	var script strings.Builder
	for i, need := range p.Needs {
		test := "test -e"
		if need.IsProgram {
			test = "command -v"
		}
		fmt.Fprintf(&script, "%s %s >/dev/null || echo %d\n", test, guest.Quote(need.Name), i)
	}
	return script.String()
}

// Unmet turns the output of Check into notices.
func (p *Plan) Unmet(output string) (notices []string) {
	for word := range strings.FieldsSeq(output) {
		if i, err := strconv.Atoi(word); err == nil && i >= 0 && i < len(p.Needs) {
			notices = append(notices, fmt.Sprintf("%s cannot work: the sandbox has no %s (--with PATH brings a program in)", p.Needs[i].Of, p.Needs[i].Name))
		}
	}
	return notices
}

// object is a table of settings, from JSON or TOML.
type object map[string]any

// table returns a table inside this one, and makes it if there is none.
func (o object) table(name string) object {
	inner, ok := o[name].(map[string]any)
	if !ok {
		inner = map[string]any{}
		o[name] = inner
	}
	return inner
}

// get returns a table inside this one, or nil.
func (o object) get(name string) object {
	inner, _ := o[name].(map[string]any)
	return inner
}

func (o object) text(name string) string {
	text, _ := o[name].(string)
	return text
}

func words(value any) (found []string) {
	list, _ := value.([]any)
	for _, item := range list {
		found = append(found, fmt.Sprint(item))
	}
	return found
}

var (
	secretName = regexp.MustCompile(`(?i)key|token$|token_|secret|passw|credential|auth`)
	secretWord = regexp.MustCompile(`(?i)(?:^|[ ?&])(-{0,2}[\w-]*(?:key|token|secret|password))(?:=|\b )[\w+.-]{12,}(?:$|[ &=])`)
	// online are programs that do nothing without a network, and outside those that act on the user's own machine.
	online  = []string{"npx", "uvx", "bunx", "pnpx", "pipx", "curl", "wget", "gh", "ssh"}
	outside = []string{"docker", "podman", "notify-send", "osascript", "afplay", "paplay", "xdg-open", "terminal-notifier", "stepwind"}
)

// checkHooks goes through hooks in the form that both agents use: by event, groups that each list some.
func (p *Plan) checkHooks(hooks object) {
	for _, event := range slices.Sorted(maps.Keys(hooks)) {
		groups, _ := hooks[event].([]any)
		for _, group := range groups {
			fields, _ := group.(map[string]any)
			list, _ := fields["hooks"].([]any)
			for _, item := range list {
				hook, _ := item.(map[string]any)
				of := fmt.Sprintf("the %s hook `%.80s`", event, object(hook).text("command")+object(hook).text("url"))
				p.checkSource(of, object(hook).text("command"))
				p.checkURL(of, object(hook).text("url"))
			}
		}
	}
}

// checkServers goes through MCP servers. With ours set they are about to be copied, so it deletes those that hold a secret.
func (p *Plan) checkServers(servers object, ours bool) {
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server, of := servers.get(name), "the MCP server "+name
		if secret := secretIn(server); ours && secret != "" {
			p.say("%s is left out, since its settings hold %s, which would be recorded: have it read a variable, and pass that with --secret", of, secret)
			delete(servers, name)
		} else if server["enabled"] != false {
			p.checkCommand(of, append([]string{server.text("command")}, words(server["args"])...))
			p.checkURL(of, server.text("url"))
		}
	}
}

// secretIn names a setting of a server that looks like a credential.
func secretIn(server object) string {
	for _, table := range []object{server.get("env"), server.get("headers"), server.get("http_headers"), {"bearer_token": server["bearer_token"]}} {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			if value := table.text(name); secretName.MatchString(name) && value != "" && !strings.Contains(value, "${") {
				return name
			}
		}
	}
	// Many servers take theirs after a flag, or in their address.
	if match := secretWord.FindStringSubmatch(strings.Join(append(words(server["args"]), server.text("url")), " ")); match != nil {
		return match[1]
	}
	return ""
}

// checkSource checks each command in shell source, as far as its words are known.
func (p *Plan) checkSource(of, source string) {
	script, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return
	}
	known := &expand.Config{Env: expand.ListEnviron("HOME="+p.user.Home, "CLAUDE_PROJECT_DIR="+p.user.WorkDir), NoUnset: true}
	syntax.Walk(script, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			command := make([]string, len(call.Args))
			for i, word := range call.Args {
				command[i], _ = expand.Literal(known, word) // one that is not known stays empty
			}
			p.checkCommand(of, command)
		}
		return true
	})
}

func (p *Plan) checkCommand(of string, command []string) {
	if len(command) == 0 || command[0] == "" || strings.Contains(command[0], "${") {
		return
	}
	switch program := path.Base(command[0]); {
	case slices.Contains(outside, program):
		p.say("%s cannot work: %s would have to reach outside the sandbox", of, program)
	case slices.Contains(online, program) && len(p.user.AllowHosts) == 0:
		p.say("%s may not work: %s needs the network, and the sandbox has none without --allow-host", of, program)
	default:
		p.need(Need{of, command[0], true})
	}
	for _, arg := range command[1:] {
		if info, err := os.Stat(arg); err == nil && path.IsAbs(arg) && info.Mode().IsRegular() {
			p.need(Need{of, arg, false})
		}
	}
}

func (p *Plan) need(need Need) {
	if !slices.Contains(p.Needs, need) {
		p.Needs = append(p.Needs, need)
	}
}

func (p *Plan) checkURL(of, address string) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return
	}
	host := parsed.Hostname()
	allowed := slices.ContainsFunc(p.user.AllowHosts, func(glob string) bool {
		matched, _ := path.Match(glob, host) // the recorder reports a broken rule
		return matched || glob == parsed.Host
	})
	if ip, _ := netip.ParseAddr(host); host == "localhost" || ip.IsLoopback() {
		p.say("%s cannot work: %s is on this machine, which the sandbox cannot reach", of, parsed.Host)
	} else if !allowed {
		p.say("%s cannot work without --allow-host %s", of, host)
	}
}
