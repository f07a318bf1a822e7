package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/sessions/store"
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

// withSpaces is the RunE of a command whose first argument, if any, is a space.
func (a *app) withSpaces(run func(*cobra.Command, []string, *shared.DB) error) func(*cobra.Command, []string) error {
	return with(a.store, func(command *cobra.Command, args []string, s *store.Store) error {
		location, err := shared.Location(s.Dir())
		if err == nil && len(args) > 0 {
			err = shared.CheckName(args[0])
		}
		if err != nil {
			return err
		}
		db, err := shared.Open(command.Context(), s.Dir(), location)
		if err != nil {
			return err
		}
		return errors.Join(run(command, args, db), db.Close())
	})
}

func addVersionFlag(command *cobra.Command, version *int64) *cobra.Command {
	command.Flags().Int64Var(version, "version", shared.Latest, "look at the space as it was at version `N` (default the latest)")
	command.Flags().Lookup("version").DefValue = "0"
	return command
}

// checkVersion refuses a --version that a space has not had, for which the database would give another.
func checkVersion(command *cobra.Command, db *shared.DB, space string, version int64) error {
	if !command.Flags().Changed("version") {
		return nil
	} else if version < 0 {
		return usagef("--version cannot be negative")
	}
	latest, err := db.Space(space).Version(command.Context())
	if err == nil && version > latest {
		return sessions.Errorf(sessions.ErrNotFound, "%s has no version %d: its latest is %d", space, version, latest)
	}
	return err
}

func (a *app) sharedListCommand() *cobra.Command {
	var version int64
	return addVersionFlag(&cobra.Command{
		Use: "ls [SPACE]", Short: "List the spaces, or the files in one", Args: takes("[SPACE]"),
		Example: "  stepwind shared ls\n  stepwind shared ls team-memory --version 12",
		RunE: a.withSpaces(func(command *cobra.Command, args []string, db *shared.DB) error {
			if len(args) > 0 {
				if err := checkVersion(command, db, args[0], version); err != nil {
					return err
				}
				files, err := db.Space(args[0]).Files(command.Context(), version)
				return a.printSharedFiles(files, err, args[0]+" has no files")
			} else if command.Flags().Changed("version") {
				return usagef("each space has versions of its own, so --version needs a SPACE")
			}
			spaces, err := db.Spaces(command.Context())
			if err != nil {
				return err
			} else if len(spaces) == 0 {
				return a.report(spaces, "%s has no spaces yet", db)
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
		RunE: a.withSpaces(func(command *cobra.Command, args []string, db *shared.DB) error {
			if limit < 1 {
				return usagef("--limit must be at least 1")
			}
			files, err := db.Space(args[0]).History(command.Context(), path.Join(slices.Concat([]string{"/"}, args[1:])...), limit)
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
	var version int64
	return addVersionFlag(&cobra.Command{
		Use: "cat SPACE PATH", Short: "Print a file of a space", Args: takes("SPACE", "PATH"),
		Example: "  stepwind shared cat team-memory MEMORY.md --version 12",
		RunE: a.withSpaces(func(command *cobra.Command, args []string, db *shared.DB) error {
			if err := checkVersion(command, db, args[0], version); err != nil {
				return err
			}
			file, err := db.Space(args[0]).Read(command.Context(), path.Join("/", args[1]), version)
			switch {
			case err != nil:
				return err
			case file.Deleted:
				return sessions.Errorf(sessions.ErrNotFound, "%s has no file %s: `stepwind shared ls %[1]s` shows what there is", args[0], args[1])
			case a.json:
				view := struct {
					shared.File
					Content string `json:"content"`
					Exact   []byte `json:"content_base64,omitempty"`
				}{File: file}
				view.Content, view.Exact = jsonview.Text(string(file.Content))
				return a.printJSON(view)
			}
			out := guestWriter(a.stdout)
			_, err = out.Write(file.Content)
			return errors.Join(err, out.Close())
		}),
	}, &version)
}

func (a *app) sharedPutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "put SPACE LOCAL [PATH]", Short: "Copy a file, or a directory's contents, into a space as one version", Args: takes("SPACE", "LOCAL", "[PATH]"),
		Example: "  stepwind shared put skills ~/.claude/skills\n  stepwind shared put team-memory notes.md MEMORY.md",
		RunE: a.withSpaces(func(command *cobra.Command, args []string, db *shared.DB) error {
			files, err := shared.Gather(args[1], strings.Join(args[2:], ""))
			if err != nil {
				return err
			}
			return a.updateSpace(command, db, args[0], func(tx *shared.Tx) error { return tx.Put(command.Context(), files...) })
		}),
	}
}

func (a *app) sharedRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rm SPACE PATH", Short: "Delete a file or directory from a space; earlier versions keep it", Args: takes("SPACE", "PATH"),
		Example: "  stepwind shared rm skills outdated",
		RunE: a.withSpaces(func(command *cobra.Command, args []string, db *shared.DB) error {
			if args[1] == "" {
				return usagef("PATH is empty; to delete every file of %s, give /", args[0])
			}
			return a.updateSpace(command, db, args[0], func(tx *shared.Tx) error { return tx.Remove(command.Context(), path.Join("/", args[1])) })
		}),
	}
}

func (a *app) updateSpace(command *cobra.Command, db *shared.DB, space string, change func(*shared.Tx) error) error {
	updated, err := db.Update(command.Context(), space, cmp.Or(os.Getenv("USER"), "the command line"), change)
	if err != nil {
		return err
	}
	return a.report(updated, "%s is at version %d, with %s changed", space, updated.Version, termtext.Count(updated.Changed, "file"))
}

func (a *app) sharedDatabaseCommand() *cobra.Command {
	show := func(_ *cobra.Command, _ []string, db *shared.DB) error {
		return a.print(map[string]string{"database": db.String()}, func(p *page) { p.linef("%s", termtext.Line(db.String())) })
	}
	return &cobra.Command{
		Use: "database [URL | sqlite | -]", Short: "Show or choose the database that holds this store's spaces", Args: takes("[URL]"),
		Long: `Show or choose the database that holds this store's spaces: its own SQLite, or a team's PostgreSQL.
With -, the URL comes from standard input, which keeps its password out of the list of processes.
The choice holds from every session's next step. No files are moved.`,
		Example: "  stepwind shared database postgres://stepwind@db.internal/agents\n  printenv SHARED_URL | stepwind shared database -",
		RunE: with(a.store, func(command *cobra.Command, args []string, s *store.Store) error {
			if len(args) == 0 {
				return a.withSpaces(show)(command, nil)
			}
			location, err := []byte(args[0]), error(nil)
			if args[0] == "-" {
				if location, err = io.ReadAll(io.LimitReader(a.stdin, 64<<10)); err != nil {
					return err
				}
			}
			db, err := shared.Use(command.Context(), s.Dir(), strings.TrimSpace(string(location)))
			if err != nil {
				return err
			}
			return errors.Join(show(command, nil, db), db.Close())
		}),
	}
}
