package doctor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor"
)

// Fix is a change to this machine that would mend a failed check.
type Fix struct {
	// Summary completes "to ...", and Plan says exactly what would be done.
	Summary string `json:"summary"`
	Plan    string `json:"plan"`
	// Apply does it. It may ask for a password on the terminal.
	Apply func(context.Context) error `json:"-"`
}

// appArmorFix installs and loads a profile, in the system under root.
func appArmorFix(root string, profile gvisor.Profile) Fix {
	file := filepath.Join(root, "etc/apparmor.d", profile.Name)
	write, load := asRoot("tee", file), asRoot("apparmor_parser", "--replace", file)
	plan := fmt.Sprintf("Write this AppArmor profile with `%s`:\n\n%s\nLoad it with `%s`.\n"+
		"Only %s gains user namespaces, along with what it starts. The restriction stays on for the rest of the host.",
		strings.Join(write, " "), profile.Text, strings.Join(load, " "), profile.Program)
	return Fix{Summary: "let gVisor make user namespaces", Plan: plan, Apply: func(ctx context.Context) error {
		if err := run(ctx, write, profile.Text); err != nil {
			return err
		}
		return run(ctx, load, "")
	}}
}

func kernelFix(backend string, installer vmm.Installer) Fix {
	return Fix{
		Summary: "download a kernel for " + backend,
		Plan:    "Download Debian's cloud kernel into the store, and check it against the mirror's checksums.",
		Apply: func(ctx context.Context) error {
			return installer.Install(ctx, func(notice string) { fmt.Fprintln(os.Stderr, notice) })
		},
	}
}

func asRoot(words ...string) []string {
	if os.Geteuid() == 0 {
		return words
	}
	return append([]string{"sudo"}, words...)
}

func run(ctx context.Context, words []string, input string) error {
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Stdin, command.Stderr = strings.NewReader(input), os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("`%s` failed: %w", strings.Join(words, " "), err)
	}
	return nil
}
