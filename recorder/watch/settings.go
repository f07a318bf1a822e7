package watch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stepwind/stepwind/vmm/guest"
)

// hookMark is how our hooks are told from the user's.
const hookMark = " watch --hook "

// ProjectSettings returns the file of a project's own Claude Code settings that is not for committing.
func ProjectSettings(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = checkProject(dir)
	}
	return filepath.Join(dir, ".claude", "settings.local.json"), err
}

// UserSettings returns the file of Claude Code's settings for all projects.
func UserSettings() (string, error) {
	if dir := os.Getenv("CLAUDE_CONFIG_DIR"); dir != "" {
		return filepath.Join(dir, "settings.json"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".claude", "settings.json"), err
}

// Install adds hooks that run program to a settings file, in place of any that
// it added before. It reports whether that changed the file.
func Install(settings, program string, options Options) (changed bool, err error) {
	arguments := []string{"--store", options.Store}
	if options.Ignored {
		arguments = append(arguments, "--ignored")
	}
	if options.Image != "" {
		arguments = append(arguments, "--image", options.Image)
	}
	// Exit code 2 would block the agent, and a crash or an older build can give it.
	command := guest.Quote(program) + hookMark + guest.Quote(arguments...) + " || true"
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(command); err != nil {
		return false, err
	}
	hooks := fmt.Sprintf(`"hooks": [{"type": "command", "command": %s, "timeout": %.0f}]`, quoted.String(), claudeTimeout.Seconds())

	return editSettings(settings, func(text string) (string, error) {
		for _, event := range events {
			group := `{"matcher": "*", ` + hooks + "}"
			if event == promptEvent || event == stopEvent || event == subAgentStopEvent {
				group = "{" + hooks + "}"
			}
			if ours := ourHooks(text, event); len(ours) == 1 && gjson.Get(text, ours[0]+".command").Str == command {
				continue
			}
			if text, err = removeHooks(text, event); err != nil {
				return "", err
			}
			if !gjson.Get(text, "hooks."+event).IsArray() {
				text, err = sjson.SetRaw(text, "hooks."+event, "["+group+"]")
			} else {
				text, err = sjson.SetRaw(text, "hooks."+event+".-1", group)
			}
			if err != nil {
				return "", err
			}
		}
		return text, nil
	})
}

// Remove takes our hooks out of a settings file, and reports whether there were any.
func Remove(settings string) (changed bool, err error) {
	return editSettings(settings, func(text string) (string, error) {
		for _, event := range events {
			if text, err = removeHooks(text, event); err != nil {
				return "", err
			}
		}
		return text, nil
	})
}

// ourHooks returns the JSON paths of our hooks for an event.
func ourHooks(text, event string) (paths []string) {
	for g, group := range gjson.Get(text, "hooks."+event).Array() {
		for h, hook := range group.Get("hooks").Array() {
			if group.Get("hooks").IsArray() && strings.Contains(hook.Get("command").Str, hookMark+"--store ") {
				paths = append(paths, fmt.Sprintf("hooks.%s.%d.hooks.%d", event, g, h))
			}
		}
	}
	return paths
}

// removeHooks also removes whatever is left empty around them.
func removeHooks(text, event string) (_ string, err error) {
	for _, path := range slices.Backward(ourHooks(text, event)) {
		parts := strings.Split(path, ".")
		depth := len(parts)
		only := func(depth int) bool {
			container := gjson.Get(text, strings.Join(parts[:depth], "."))
			return container.IsArray() && len(container.Array()) == 1 || len(container.Map()) == 1
		}
		if only(depth - 1) {
			for depth -= 2; depth > 1 && only(depth-1); { // a group without hooks goes with its matcher
				depth--
			}
		}
		if text, err = sjson.Delete(text, strings.Join(parts[:depth], ".")); err != nil {
			return "", err
		}
	}
	return text, nil
}

var firstIndent = regexp.MustCompile(`\n([ \t]+)\S`)

// editSettings replaces a settings file whole or not at all. It keeps the order
// and spelling of what is in it, its indentation, its mode, and a symlink to it.
func editSettings(path string, edit func(string) (string, error)) (changed bool, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	} else if _, linkErr := os.Lstat(path); linkErr == nil {
		return false, fmt.Errorf("%s is a symlink that leads nowhere: %w", path, err)
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	before := cmp.Or(strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), "{}")
	if err := checkSettings(before); err != nil {
		return false, fmt.Errorf("%s was left as it is, since %w: mend it, and try again", path, err)
	}
	after, err := edit(before)
	if err != nil || after == before {
		return false, err
	}
	indent := "  "
	if match := firstIndent.FindStringSubmatch(before); match != nil {
		indent = match[1]
	}
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(strings.TrimSpace(after)+"\n"), "", indent); err != nil {
		return false, err
	}
	return true, replaceFile(path, out.Bytes())
}

func checkSettings(text string) error {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return fmt.Errorf("it is not valid JSON (%w)", err)
	}
	if hooks := gjson.Get(text, "hooks"); !gjson.Parse(text).IsObject() || hooks.Type != gjson.Null && !hooks.IsObject() {
		return errors.New(`it, or its "hooks", is not an object`)
	}
	for _, event := range events {
		if groups := gjson.Get(text, "hooks."+event); groups.Type != gjson.Null && !groups.IsArray() {
			return fmt.Errorf("its hooks.%s is not an array", event)
		}
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".stepwind-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if info, statErr := os.Stat(path); statErr == nil {
		err = errors.Join(err, file.Chmod(info.Mode().Perm()))
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
