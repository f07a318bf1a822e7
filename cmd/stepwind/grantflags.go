package main

import (
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

// addGrantFlags adds the flags that give a sandbox more than its files.
func addGrantFlags(flags *pflag.FlagSet, hosts *[]string, local *client.Local) {
	flags.StringArrayVar(hosts, "allow-host", nil, "let the sandbox reach a `HOST`, such as pypi.org or '*.npmjs.org'; repeatable")
	flags.StringArrayVar(&local.Allow, "allow", nil, "let the sandbox reach a `PRESET` of hosts; packages is the registries of pip, uv, npm, Go, Cargo and apt, and your own mirrors")
	flags.StringArrayVar(&local.Secrets, "secret", nil, "pass the variable `NAME` from this environment, and keep its value out of the recording; repeatable")
}

// addChangeFlags adds the flags in which a branch may differ from its parent.
func addChangeFlags(flags *pflag.FlagSet, changes *api.Changes, local *client.Local) {
	flags.IntVar(&changes.CPUs, "cpus", 0, "the number of CPUs (default the parent's)")
	flags.Var((*sizeFlag)(&changes.MemoryBytes), "memory", "the sandbox's memory (default the parent's)")
	flags.Var((*sizeFlag)(&changes.DiskBytes), "disk", "room for the files that the sandbox writes (default the parent's)")
	flags.Lookup("memory").DefValue, flags.Lookup("disk").DefValue = "", ""
	flags.BoolVar(&changes.NoNetwork, "no-network", false, "drop the hosts that the parent may reach")
	addGrantFlags(flags, &changes.AllowHosts, local)
}
