package gvisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/stepwind/stepwind/vmm/internal/helper"
)

// ErrAppArmor is in the error of a Probe that failed on a host, such as Ubuntu 24.04,
// where only programs with an AppArmor profile may use user namespaces.
var ErrAppArmor = errors.New("AppArmor keeps user namespaces from programs without a profile: `stepwind doctor --fix` gives " + helper.GVisor + " one")

// packagedHelper is where the .deb puts the helper.
const packagedHelper = "/usr/bin/" + helper.GVisor

// Profile is an AppArmor profile that lets one program make user namespaces.
type Profile struct{ Name, Program, Text string }

// AppArmorProfile returns the profile for the installed helper.
func AppArmorProfile() (Profile, error) {
	path, err := helper.Find(helper.GVisor)
	if err == nil {
		path, err = filepath.EvalSymlinks(path) // AppArmor sees the real path
	}
	if err != nil {
		return Profile{}, err
	}
	return profileFor(path)
}

func profileFor(program string) (Profile, error) {
	if strings.ContainsAny(program, `"\*?[]{}^@,#`) || strings.ContainsFunc(program, unicode.IsControl) {
		return Profile{}, fmt.Errorf("AppArmor would read the path %q as a pattern: install Stepwind in a folder with a plainer name", program)
	}
	name := helper.GVisor
	if program != packagedHelper { // each installation has a profile of its own
		name += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(program)))
	}
	return Profile{Name: name, Program: program, Text: fmt.Sprintf(`# Lets Stepwind's gVisor helper make the user namespaces that hold its sandboxes.
abi <abi/4.0>,

profile %s "%s" flags=(unconfined) {
  userns,
}
`, name, program)}, nil
}
