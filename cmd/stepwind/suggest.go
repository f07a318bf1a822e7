package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// otherNames are what other tools call some of the commands.
var otherNames = map[string]string{
	"record": "agent", "create": "new", "sessions": "list", "ps": "list", "tui": "open", "rewind": "restore", "undo": "restore",
	"checkout": "restore", "fork": "branch", "grep": "search", "delete": "rm", "remove": "rm", "prune": "gc", "fsck": "check",
}

// withSuggestion adds the nearest command or flag to the error for one that does not exist.
func withSuggestion(command *cobra.Command, err error) error {
	var typed, near string
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				names = append(names, flag.Name)
			}
		})
		typed = unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" { // a long flag with one dash
			typed, _, _ = strings.Cut(letters, "=")
		}
		if near = nearest(typed, names); near != "" {
			near = "--" + near
		}
	} else if _, notThat := fmt.Sscanf(err.Error(), "unknown command %q", &typed); notThat == nil { // cobra's has no type
		var names []string
		for _, sub := range command.Commands() {
			if sub.Name() == otherNames[typed] {
				typed = sub.Name()
			}
			if !sub.Hidden {
				names = append(names, sub.Name())
			}
		}
		if near = nearest(typed, names); near != "" {
			near = command.CommandPath() + " " + near
		}
	}
	if near == "" {
		return err
	}
	return fmt.Errorf("%w: did you mean `%s`?", err, near)
}

// nearest returns the name that was most likely meant, or nothing if none is close.
func nearest(typed string, names []string) (best string) {
	typed = strings.ToLower(typed)
	least := min(max(2, len(typed)/3), len(typed)-1) + 1
	for _, name := range names {
		distance := levenshtein.ComputeDistance(typed, name)
		swapped := distance == 2 && len(typed) == len(name) && strings.Trim(typed, name) == "" && strings.Trim(name, typed) == ""
		if swapped || distance > 1 && len(typed) > 2 && strings.Contains(name, typed) {
			distance = 1
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}
