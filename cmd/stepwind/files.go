package main

import (
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/tree"
)

// maxJSONFile bounds a file that `cat --json` holds in memory.
const maxJSONFile = 256 << 20

func (a *app) filesAt(ref string) (*files.View, error) {
	reader, at, err := a.resolve(ref)
	if err != nil {
		return nil, err
	}
	return files.Open(reader, a.imageFiles(), at)
}

func (a *app) lsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ls REF [PATH]",
		Short: "List a directory as it was at a step",
		Long:  `List a directory as it was after a step, the workspace by default. No machine is started.`,
		Example: `  stepwind ls fix@3
  stepwind ls fix /output --json`,
		Args:              takes("REF", "[PATH]"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			view, err := a.filesAt(args[0])
			if err != nil {
				return err
			}
			entries, err := view.Entries(append(args, ".")[1])
			if err != nil {
				return err
			}
			if !view.HasImage() {
				a.say("the session's image is not in this store, so only recorded files are listed")
			}
			listed := make([]jsonview.Entry, len(entries))
			for i, entry := range entries {
				listed[i] = entry.JSON()
			}
			return a.print(listed, func(p *page) { p.directory(entries) })
		},
	}
}

func (p *page) directory(entries []files.Entry) {
	var rows table
	for _, entry := range entries {
		kind, size, name := "?", "", termtext.Line(entry.Name())
		switch entry.Kind {
		case tree.Regular:
			kind, size = "-", termtext.Bytes(entry.Size)
		case tree.Dir:
			kind, name = "d", p.paint(bold, name+"/")
		case tree.Symlink:
			kind, name = "l", p.paint(cyan, name)+" -> "+termtext.Line(entry.Target)
		}
		mode := kind + fs.FileMode(entry.Mode).Perm().String()[1:]
		rows = append(rows, []string{mode, size, time.Unix(0, entry.ModTime).Format("2006-01-02 15:04"), name})
	}
	p.width = 0 // names are never cut
	p.table(rows)
}

func (a *app) catCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cat REF PATH",
		Short: "Print a file as it was at a step",
		Long: `Print a file as it was after a step. A relative PATH starts at the workspace. A pipe gets
the exact bytes, except that the session's secrets are masked unless --reveal is given. A
terminal gets no control sequences, and whatever looks like a credential is masked too.`,
		Example: `  stepwind cat fix@3 src/auth.py
  stepwind cat fix /output/plot.png > plot.png`,
		Args:              takes("REF", "PATH"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			a.masking.asData = !isTerminal(a.stdout)
			defer a.sayIfMasked()
			view, err := a.filesAt(args[0])
			if err != nil {
				return err
			}
			entry, err := view.Stat(args[1])
			if err != nil {
				return err
			}
			content, err := view.Read(entry)
			if err != nil {
				return err
			}
			defer content.Close()
			if a.json {
				return a.printFileJSON(entry, content)
			}
			out := guestWriter(a.stdout)
			_, err = io.Copy(out, content)
			return errors.Join(err, out.Close())
		},
	}
}

func (a *app) printFileJSON(entry files.Entry, content io.Reader) error {
	if entry.Size > maxJSONFile {
		return errors.New("the file is over " + termtext.Bytes(maxJSONFile) + ", the limit for --json: leave that out and redirect the output")
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	view := struct {
		jsonview.Entry
		Content       string `json:"content"`
		ContentBase64 []byte `json:"content_base64,omitempty"`
	}{Entry: entry.JSON()}
	view.Content, view.ContentBase64 = jsonview.Text(string(data))
	return a.printJSON(view)
}

func (a *app) exportCommand() *cobra.Command {
	var force, atif bool
	command := &cobra.Command{
		Use:   "export REF {PATH DIR | --atif}",
		Short: "Copy files out as they were at a step, or print a session as ATIF",
		Long: `Copy a file, or a directory's contents, into the local directory DIR. Nothing is written
outside DIR, and nothing at all if a file is in the way, unless --force is given.

With --atif, print the steps up to REF in the Agent Trajectory Interchange Format instead.`,
		Example: `  stepwind export fix /output results
  stepwind export fix@3 . ./workspace-at-3
  stepwind export fix --atif > trajectory.json`,
		Args: func(command *cobra.Command, args []string) error {
			if atif {
				return takes("REF")(command, args)
			}
			return takes("REF", "PATH", "DIR")(command, args)
		},
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if atif {
				return a.exportATIF(args[0])
			}
			view, err := a.filesAt(args[0])
			if err != nil {
				return err
			}
			done, err := view.Export(command.Context(), args[1], args[2], force)
			if err != nil {
				return err
			}
			for _, path := range done.Skipped {
				a.sayf("left out %s, which is not a file, a directory or a symlink", path)
			}
			return a.report(done, "copied %s (%s) to %s", termtext.Count(done.Files, "file"), termtext.Bytes(done.Bytes), args[2])
		},
	}
	command.Flags().BoolVar(&force, "force", false, "replace files that are in the way")
	command.Flags().BoolVar(&atif, "atif", false, "print the session as an ATIF trajectory")
	return command
}
