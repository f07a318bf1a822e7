package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/sessions/store"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  stepwind version --json", Args: takes(),
		RunE: func(*cobra.Command, []string) error {
			version := struct {
				Version     string `json:"version"`
				StoreFormat int    `json:"store_format"`
				Go          string `json:"go"`
				Platform    string `json:"platform"`
			}{buildVersion(), store.FormatVersion, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.print(version, func(p *page) {
				p.linef("stepwind %s, store format %d, %s, %s", version.Version, version.StoreFormat, version.Go, version.Platform)
			})
		},
	}
}

// linkedVersion is what deploy/packages/version says. The Makefile and the packages set it.
var linkedVersion string

func buildVersion() string {
	if linkedVersion != "" {
		return linkedVersion
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
