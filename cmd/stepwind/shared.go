package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/shared"
)

func addSharedFlag(flags *pflag.FlagSet, paths *[]sessions.SharedPath) {
	flags.Func("shared", "keep a directory's files in a space that outlives the sandbox, as `PATH=SPACE`[:ro|:private]; repeatable", func(text string) error {
		parsed, err := sessions.ParseSharedPath(text)
		*paths = append(*paths, parsed)
		return err
	})
}

func (a *app) sharedCommand() *cobra.Command {
	return parentOf("shared", "Look at, fill or move the spaces behind --shared",
		a.sharedListCommand(), a.sharedCatCommand(), a.sharedLogCommand(), a.sharedPutCommand(), a.sharedRemoveCommand(), a.sharedDatabaseCommand())
}

// addVersionFlag leaves the version nil, which is the latest, unless the flag is given.
func addVersionFlag(command *cobra.Command, version **int64) *cobra.Command {
	given := command.Flags().Int64("version", 0, "look at the space as it was at version `N` (default the latest)")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *given < 0 {
			return usagef("--version cannot be negative")
		} else if command.Flags().Changed("version") {
			*version = given
		}
		return nil
	}
	return command
}

func (a *app) sharedListCommand() *cobra.Command {
	var version *int64
	return addVersionFlag(&cobra.Command{
		Use: "ls [SPACE]", Short: "List the spaces, or the files in one", Args: takes("[SPACE]"),
		Example: "  stepwind shared ls\n  stepwind shared ls team-memory --version 12",
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if len(args) > 0 {
				files, err := api.SpaceFilesRoute.Call(command.Context(), c, args[0], api.SpaceVersion{Version: version}, api.Listener{})
				return a.printSharedFiles(files, err, args[0]+" has no files")
			} else if version != nil {
				return usagef("each space has versions of its own, so --version needs a SPACE")
			}
			spaces, err := api.SpacesRoute.Call(command.Context(), c, "", api.None{}, api.Listener{})
			if err != nil {
				return err
			} else if len(spaces) == 0 {
				return a.report(spaces, "there are no spaces yet")
			}
			return a.print(spaces, func(p *page) {
				rows := p.headings("SPACE", "VERSION", "FILES", "SIZE")
				for _, s := range spaces {
					rows = append(rows, []string{termtext.Line(s.Name), fmt.Sprint(s.Version), fmt.Sprint(s.Files), termtext.Bytes(s.Size)})
				}
				p.table(rows)
			})
		}),
	}, &version)
}

func (a *app) printSharedFiles(files []shared.File, err error, none string) error {
	if err != nil {
		return err
	} else if len(files) == 0 {
		return a.report(files, "%s", none)
	}
	return a.print(files, func(p *page) {
		rows := p.headings("VERSION", "WRITTEN", "BY", "SIZE", "PATH")
		for _, f := range files {
			size := termtext.Bytes(f.Size)
			if f.Deleted {
				size = "deleted"
			}
			rows = append(rows, []string{fmt.Sprint(f.Version), f.Written.Local().Format(time.DateTime), termtext.Line(f.Author), size, termtext.Line(strings.TrimPrefix(f.Path, "/"))})
		}
		p.table(rows)
	})
}

func (a *app) sharedLogCommand() *cobra.Command {
	var limit int
	command := &cobra.Command{
		Use: "log SPACE [PATH]", Short: "List who changed a space's files, the latest first", Args: takes("SPACE", "[PATH]"),
		Example: "  stepwind shared log team-memory MEMORY.md",
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if limit < 1 {
				return usagef("--limit must be at least 1")
			}
			files, err := api.SpaceLogRoute.Call(command.Context(), c, args[0], api.SpaceLog{Path: strings.Join(args[1:], ""), Limit: limit}, api.Listener{})
			if len(files) == limit {
				a.sayf("these are the latest %d changes; --limit shows more", limit)
			}
			return a.printSharedFiles(files, err, "nothing was ever written there")
		}),
	}
	command.Flags().IntVar(&limit, "limit", 100, "show at most this many changes")
	return command
}

func (a *app) sharedCatCommand() *cobra.Command {
	var version *int64
	return addVersionFlag(&cobra.Command{
		Use: "cat SPACE PATH", Short: "Print a file of a space", Args: takes("SPACE", "PATH"),
		Example: "  stepwind shared cat team-memory MEMORY.md --version 12",
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			file, err := api.SpaceFileRoute.Call(command.Context(), c, args[0], api.SpaceRead{Path: args[1], Version: version}, api.Listener{})
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(file)
			}
			out := guestWriter(a.stdout)
			_, err = io.WriteString(out, cmp.Or(string(file.Exact), file.Text))
			return errors.Join(err, out.Close())
		}),
	}, &version)
}

func (a *app) sharedPutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "put SPACE LOCAL [PATH]", Short: "Copy a file, or a directory's contents, into a space as one version", Args: takes("SPACE", "LOCAL", "[PATH]"),
		Example: "  stepwind shared put skills ~/.claude/skills\n  stepwind shared put team-memory notes.md MEMORY.md",
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			files, err := shared.Gather(args[1], strings.Join(args[2:], ""))
			if err != nil {
				return err
			}
			put := api.SpacePut{Author: spaceAuthor()}
			for _, file := range files {
				put.Files = append(put.Files, api.SpaceWrite{Path: file.Path, Content: file.Content, Executable: file.Executable})
			}
			updated, err := api.SpacePutRoute.Call(command.Context(), c, args[0], put, api.Listener{})
			return a.reportUpdated(args[0], updated, err)
		}),
	}
}

func (a *app) sharedRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rm SPACE PATH", Short: "Delete a file or directory from a space; earlier versions keep it", Args: takes("SPACE", "PATH"),
		Example: "  stepwind shared rm skills outdated",
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if args[1] == "" {
				return usagef("PATH is empty; to delete every file of %s, give /", args[0])
			}
			updated, err := api.SpaceRemoveRoute.Call(command.Context(), c, args[0], api.SpaceRemove{Path: args[1], Author: spaceAuthor()}, api.Listener{})
			return a.reportUpdated(args[0], updated, err)
		}),
	}
}

func spaceAuthor() string { return cmp.Or(os.Getenv("USER"), "the command line") }

func (a *app) reportUpdated(space string, updated shared.Updated, err error) error {
	if err != nil {
		return err
	}
	return a.report(updated, "%s is at version %d, with %s changed", space, updated.Version, termtext.Count(updated.Changed, "file"))
}

func (a *app) sharedDatabaseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "database [URL | sqlite | -]", Short: "Show or choose the database that holds this store's spaces", Args: takes("[URL]"),
		Long: `Show or choose the database that holds this store's spaces: its own SQLite, or a team's PostgreSQL.
With -, the URL comes from standard input, which keeps its password out of the list of processes.
The choice holds from every session's next step. No files are moved.
It does not work with --server, since no client may choose an address for a server to connect to.`,
		Example: "  stepwind shared database postgres://stepwind@db.internal/agents\n  printenv SHARED_URL | stepwind shared database -",
		RunE: func(command *cobra.Command, args []string) error {
			db, err := a.sharedDatabase(command.Context(), args)
			if err != nil {
				return err
			}
			name := db.String()
			return errors.Join(a.print(map[string]string{"database": name}, func(p *page) { p.linef("%s", termtext.Line(name)) }), db.Close())
		},
	}
}

// sharedDatabase opens the store's database, which an argument chooses.
func (a *app) sharedDatabase(ctx context.Context, args []string) (*shared.DB, error) {
	if a.remote() {
		return nil, errors.New("`stepwind shared database` is about the address that a store connects to, which no client may choose: run it on the server's host")
	}
	s, err := a.store()
	if err != nil {
		return nil, err
	}
	if len(args) == 0 {
		location, err := shared.Location(s.Dir())
		if err != nil {
			return nil, err
		}
		return shared.Open(ctx, s.Dir(), location)
	}
	location := []byte(args[0])
	if args[0] == "-" {
		if location, err = io.ReadAll(io.LimitReader(a.stdin, 64<<10)); err != nil {
			return nil, err
		}
	}
	return shared.Use(ctx, s.Dir(), strings.TrimSpace(string(location)))
}
