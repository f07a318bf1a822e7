// Command stepwind-fleet is `stepwind recorder` and `stepwind gateway`, which read their flags and then become it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/gateway"
	"github.com/stepwind/stepwind/recorder/fleet/member"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	settings, err := fleet.ReadSettings(os.Args[1:])
	if err == nil && settings.Recorder != nil {
		err = member.Run(ctx, settings, nil)
	} else if err == nil {
		err = gateway.Run(ctx, settings)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "stepwind:", err)
		os.Exit(1)
	}
}
