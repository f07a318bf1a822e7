package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

// checkFlags are shared by the commands that run a check in throwaway forks.
type checkFlags struct {
	check client.Check
	puts  []string
}

func (f *checkFlags) addTo(flags *pflag.FlagSet) {
	f.addForkTo(flags)
	addTrustFlags(flags, &f.check.Revive)
}

func (f *checkFlags) addForkTo(flags *pflag.FlagSet) {
	f.check.Timeout = client.DefaultCheckTimeout
	flags.StringArrayVar(&f.puts, "put", nil, "copy `LOCAL:PATH` into each fork before the check (repeatable)")
	flags.Var((*timeoutFlag)(&f.check.Timeout), "timeout", "fail a check after this long; 0 for no limit")
	flags.BoolVar(&f.check.Network, "network", false, "let the check reach the session's allowed hosts")
}

func addTrustFlags(flags *pflag.FlagSet, how *api.Revive) {
	flags.BoolVar(&how.FilesOnly, "files-only", false, "check in a fresh sandbox with the run's files, and none of its processes")
	flags.BoolVar(&how.Trust, "trust", false, trustUsage)
}

func (f *checkFlags) parsePuts() error {
	for _, put := range f.puts {
		colon := strings.LastIndex(put, ":")
		if colon <= 0 || colon == len(put)-1 {
			return usagef("--put takes LOCAL:PATH, not %q", put)
		}
		f.check.Copies = append(f.check.Copies, client.Copy{Local: put[:colon], Path: put[colon+1:]})
	}
	return nil
}
