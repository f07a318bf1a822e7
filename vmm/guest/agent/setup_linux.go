package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

var defaultEnv = []string{
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"LANG=C.UTF-8",
	"TERM=dumb",
}

// identity is who commands run as, and with what.
type identity struct {
	credential syscall.Credential
	env        []string
	workspace  string
	home       string
}

func (a *Agent) serveSetup(setup guest.Setup, _ *wire.Stream) error {
	if setup.AddUser {
		if err := addUser(setup.User); err != nil {
			return fmt.Errorf("add the user %q: %w", setup.User, err)
		}
	}
	account, credential, err := lookUpUser(setup.User)
	if err != nil {
		return err
	}
	id := identity{credential: credential, workspace: setup.Dir, home: account.HomeDir}
	id.env = lastOfEach(slices.Concat(defaultEnv, []string{"HOME=" + account.HomeDir, "USER=" + account.Username}, setup.Env))
	for _, dir := range []string{"/data", "/output"} {
		_ = id.provide(dir) // an image may have put something else there
	}
	if account.Uid == "0" || setup.AddUser {
		_ = id.provide(account.HomeDir)
	}
	if err := id.provide(setup.Dir); err != nil {
		return fmt.Errorf("create the working directory: %w", err)
	}
	if err := id.own(guest.RunDir); err != nil {
		return err
	}
	if setup.AddUser {
		if err := a.offerSudo(id); err != nil {
			return fmt.Errorf("set up sudo: %w", err)
		}
	}
	if err := a.grant(setup); err != nil {
		return err
	}
	a.limits.setProcesses(setup.Processes)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.identity, a.shellDir = id, setup.Dir
	return nil
}

// provide makes a directory where commands expect one. If it is empty it is
// there for the user, whoever the image gave it to.
func (id identity) provide(dir string) error {
	if err := id.makeDirs(dir); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return nil
	}
	return id.own(dir)
}

// addUser gives the image an account with a group and a home of the same name, unless it has one.
func addUser(name string) error {
	if _, err := user.Lookup(name); err == nil {
		return nil
	}
	id := 1000
	for ; ; id++ {
		_, noUser := user.LookupId(strconv.Itoa(id))
		if _, noGroup := user.LookupGroupId(strconv.Itoa(id)); noUser != nil && noGroup != nil {
			break
		}
	}
	err := errors.Join(os.MkdirAll("/etc", 0o755), os.MkdirAll("/home", 0o755))
	for file, line := range map[string]string{
		"/etc/passwd": fmt.Sprintf("%s:x:%d:%[2]d::/home/%[1]s:/bin/bash\n", name, id),
		"/etc/group":  fmt.Sprintf("%s:x:%d:\n", name, id),
	} {
		old, _ := os.ReadFile(file) // the image may have none
		if len(old) > 0 && old[len(old)-1] != '\n' {
			line = "\n" + line
		}
		err = errors.Join(err, os.WriteFile(file, append(old, line...), 0o644))
	}
	return err
}

func lookUpUser(spec string) (*user.User, syscall.Credential, error) {
	name, group, _ := strings.Cut(spec, ":")
	name = cmp.Or(name, "0")
	account, err := user.Lookup(name)
	if err != nil {
		account, err = user.LookupId(name)
	}
	if _, notNumber := strconv.ParseUint(name, 10, 32); err != nil && (notNumber == nil || name == "root") {
		account, err = &user.User{Uid: name, Gid: "0", Username: name, HomeDir: "/"}, nil
		if name == "0" || name == "root" {
			account = &user.User{Uid: "0", Gid: "0", Username: "root", HomeDir: "/root"}
		}
	}
	if err != nil {
		return nil, syscall.Credential{}, fmt.Errorf("the image has no user %q in /etc/passwd; give a number instead", name)
	}
	if named, err := user.LookupGroup(group); err == nil {
		group = named.Gid
	}
	uid, _ := strconv.ParseUint(account.Uid, 10, 32) // checked above, or by os/user
	gid, err := strconv.ParseUint(cmp.Or(group, account.Gid), 10, 32)
	if err != nil {
		return nil, syscall.Credential{}, fmt.Errorf("the image has no group %q in /etc/group; give a number instead", group)
	}
	credential := syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	others, _ := account.GroupIds() // none, if the image has no /etc/group
	for _, other := range others {
		if id, err := strconv.ParseUint(other, 10, 32); err == nil && group == "" {
			credential.Groups = append(credential.Groups, uint32(id))
		}
	}
	return account, credential, nil
}

// lastOfEach keeps the last value given for each variable.
func lastOfEach(env []string) (kept []string) {
	for _, pair := range env {
		name, _, _ := strings.Cut(pair, "=")
		kept = append(slices.DeleteFunc(kept, func(old string) bool { return strings.HasPrefix(old, name+"=") }), pair)
	}
	return kept
}

// own gives a file that the agent made to the session's user.
func (id identity) own(path string) error {
	if id.credential.Uid == 0 && id.credential.Gid == 0 {
		return nil
	}
	err := os.Lchown(path, int(id.credential.Uid), int(id.credential.Gid))
	if errors.Is(err, syscall.EINVAL) {
		return errors.New("this sandbox can have no user but root: pass --user root, or install uidmap and give your account a range in /etc/subuid and /etc/subgid")
	}
	return err
}

// current returns the identity and the shell's directory.
func (a *Agent) current() (identity, string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.identity, a.shellDir
}
