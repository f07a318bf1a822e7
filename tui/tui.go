// Package tui is Stepwind's terminal interface: a list of sessions, each
// session's timeline, and the comparison of two.
//
// This package holds the root model, which routes input and draws the header
// and footer. The screens and their parts are under internal.
package tui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/image"
)

// Options say what the TUI shows, and where.
type Options struct {
	// Reader serves all looking, which never starts a daemon or a machine.
	Reader sessions.Reader
	// Client makes the changes that the user asks for, and tells of live sessions. It may be nil.
	Client *client.Client
	// Images gives the file browser the files that no step wrote. It may be nil.
	Images *image.Cache
	// ApplyStore is the directory in which applying a step to a folder is recorded. Without it nothing can be applied.
	ApplyStore string
	// Remote is set if the sessions are on a server, so that the user has to name that folder.
	Remote bool
	// Refs is empty for the session list, one ref for its timeline, or two for their comparison.
	Refs []string
	// Tasks, if its PairBy is set, opens the table of tasks against groups.
	Tasks tasks.Query
	// Offers are shown while the store is empty. If the user takes one, Chose is told and Run returns.
	Offers []Offer
	Chose  func(Offer)

	// Input, Output and Environ are the process's own unless they are set.
	Input   io.Reader
	Output  io.Writer
	Environ []string
}

// Run shows the TUI until the user quits or ctx ends.
func Run(ctx context.Context, options Options) error {
	if options.Output == nil {
		options.Output = os.Stdout
	}
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	profile := colorprofile.Detect(options.Output, options.Environ)
	if options.getenv("NO_COLOR") != "" { // Detect heeds only the values that mean true
		profile = min(profile, colorprofile.ASCII)
	}
	m, err := newModel(ctx, options, profile)
	if err != nil {
		return err
	}
	defer m.env.Loop.Close()
	m.env.Catalog.Watch()

	settings := []tea.ProgramOption{
		tea.WithContext(ctx), tea.WithOutput(options.Output), tea.WithEnvironment(options.Environ), tea.WithColorProfile(profile),
	}
	if options.Input != nil {
		settings = append(settings, tea.WithInput(options.Input))
	}
	_, err = tea.NewProgram(m, settings...).Run()
	for _, name := range m.env.Catalog.LeftPaused() {
		fmt.Fprintf(options.Output, "%s is still paused: `stepwind continue %[1]s` lets its agent run on\n", name)
	}
	if errors.Is(err, tea.ErrInterrupted) || ctx.Err() != nil {
		return nil
	}
	return err
}

func (o Options) getenv(name string) string {
	for _, entry := range slices.Backward(o.Environ) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
