package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/mcp"
	"github.com/stepwind/stepwind/recorder/server/tcp"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) mcpCommand() *cobra.Command {
	var sandbox sandboxFlags
	options := mcp.Options{Timeout: 2 * time.Minute, Version: buildVersion()}
	// The token is not the API's, which would let an agent release its own breakpoints.
	port := listenFlags{Options: tcp.Options{MaxRequest: mcp.MaxRequest}, token: tokenSource{variable: "STEPWIND_MCP_TOKEN", inStore: "mcp.token"}}
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Give an agent a recorded sandbox, as an MCP server",
		Long: `Serve the Model Context Protocol on standard input and output, or with --http on a port.
Every code or file call is a step. The sandbox boots at the first call that needs it, and
the agent reaches only its own session and that session's branches.

Some clients, such as Codex, start a server with few of their own variables. Give --store and
--session as flags there, or have the client pass STEPWIND_HOME and STEPWIND_SESSION on.

The tools are ` + strings.Join(mcp.ToolNames(), ", ") + ".",
		Example: `  claude mcp add stepwind -- stepwind mcp --workspace .
  stepwind mcp --session fix --tools shell,read_file,edit_file
  stepwind mcp --http 7338`,
		Args: takes(),
		RunE: with(a.client, func(command *cobra.Command, _ []string, c *client.Client) error {
			options.Session = cmp.Or(options.Session, os.Getenv("STEPWIND_SESSION"))
			return a.serveMCP(command.Context(), c, options, &sandbox, port)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&options.Session, "session", "", "attach to the session with this `NAME`, or create it (default $STEPWIND_SESSION, else mcp.1, mcp.2…)")
	flags.StringSliceVar(&options.Tools, "tools", nil, "offer only these tools, as `NAME,NAME`")
	flags.Var((*timeoutFlag)(&options.Timeout), "timeout", "end code after this long unless its call asks for more; 0 for no limit")
	flags.StringVar(&port.Address, "http", "", "serve streamable HTTP at /mcp on this `[HOST:]PORT`")
	port.addTo(flags)
	sandbox.addTo(flags)
	sandbox.addPausedTo(flags)
	return command
}

func (a *app) serveMCP(ctx context.Context, c *client.Client, options mcp.Options, sandbox *sandboxFlags, port listenFlags) error {
	if _, err := client.ReadSecrets(sandbox.local.Secrets, nil); err != nil { // now, while a person may be looking
		return fmt.Errorf("%w\nAn MCP client may not pass its environment on: Codex passes only what its env_vars setting names", err)
	}
	sandbox.request.Name, sandbox.request.NamePrefix = options.Session, "mcp"
	options.Shared = sandbox.request.Shared
	options.Create = func(ctx context.Context, listener api.Listener) (jsonview.Session, error) {
		session, err := a.newSession(ctx, c, sandbox)
		if err == nil {
			a.sayf("recording as %s", session.Name)
			listener.Say("recording as " + session.Name)
		}
		return session, err
	}
	server, err := mcp.New(c, options)
	switch {
	case err != nil:
		return usageError{err}
	case port.Address != "":
		return a.listen(ctx, port, "/mcp", server.Handler())
	case isTerminal(a.stdin):
		a.say("waiting for an MCP client on standard input; `stepwind mcp --help` shows how to connect one")
	}
	return server.ServeStdio(ctx)
}
