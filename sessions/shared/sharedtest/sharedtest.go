// Package sharedtest gives tests each kind of shared database.
package sharedtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/shared"
)

// Password is in the URL of every Postgres.
const Password = "swordfish-in-a-url"

// OnEach runs a test on SQLite and on PostgreSQL, given the database's location.
func OnEach(t *testing.T, test func(t *testing.T, location string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, shared.SQLite) })
	t.Run("postgres", func(t *testing.T) {
		location, _ := Postgres(t)
		test(t, location)
	})
}

// Postgres starts an empty server on loopback, which lasts until stop is called or the test ends.
func Postgres(t testing.TB) (url string, stop func()) {
	t.Helper()
	initdb, err := exec.LookPath("initdb")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		initdb = debian[len(debian)-1]
	} else if err != nil {
		t.Skip("PostgreSQL is not installed, so only SQLite is tested")
	}
	dir, err := os.MkdirTemp("", "stepwind-postgres-") // no other user could enter a t.TempDir
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	account := handOver(t, dir)
	command := func(program string, args ...string) *exec.Cmd {
		c := exec.Command(filepath.Join(filepath.Dir(initdb), program), append(args, "-D", "data")...)
		c.Dir, c.SysProcAttr = dir, &syscall.SysProcAttr{Credential: account}
		return c
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte(Password), 0o644))
	output, err := command("initdb", "--username=stepwind", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	require.NoError(t, err, "%s", output)

	probe, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := strconv.Itoa(probe.Addr().(*net.TCPAddr).Port)
	require.NoError(t, probe.Close())
	server := command("postgres", "-h", "127.0.0.1", "-p", port, "-k", "", "-F")
	require.NoError(t, server.Start())
	stop = sync.OnceFunc(func() {
		_ = server.Process.Signal(syscall.SIGQUIT) // it may have failed to start, which is reported below
		_ = server.Wait()
	})
	t.Cleanup(stop)

	url = fmt.Sprintf("postgres://stepwind:%s@127.0.0.1:%s/postgres?sslmode=disable", Password, port)
	require.Eventually(t, func() bool {
		conn, err := pgx.Connect(t.Context(), url)
		return err == nil && conn.Close(t.Context()) == nil
	}, 2*time.Minute, 20*time.Millisecond, "PostgreSQL did not start")
	return url, stop
}

// handOver gives a directory to another user if this is root, as whom PostgreSQL refuses to run.
func handOver(t testing.TB, dir string) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, _ := strconv.Atoi(nobody.Uid) // os/user has checked both
	gid, _ := strconv.Atoi(nobody.Gid)
	require.NoError(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
