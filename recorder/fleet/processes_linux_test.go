package fleet_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// process is a program that a test has started, and that ends with it at the latest.
type process struct {
	*exec.Cmd
	log   string
	ended chan struct{}
}

func startProcess(t testing.TB, env []string, program string, args ...string) *process {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	p := &process{Cmd: exec.Command(program, args...), log: log.Name(), ended: make(chan struct{})}
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), env...), log, log
	require.NoError(t, p.Start())
	go func() {
		_ = p.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.end(syscall.SIGKILL); t.Failed() && strings.Contains(p.tail(), "ERROR") {
			t.Logf("%s %q:\n%s", filepath.Base(program), args[:min(len(args), 1)], p.tail())
		}
	})
	return p
}

func (p *process) tail() string {
	said, _ := os.ReadFile(p.log)
	return string(said[max(0, len(said)-3000):])
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// end sends a signal, and returns the exit code that follows.
func (p *process) end(signal syscall.Signal) int {
	_ = p.Process.Signal(signal) // it may have ended
	<-p.ended
	return p.ProcessState.ExitCode()
}

func (p *process) await(t testing.TB, ready func() bool) {
	require.Eventually(t, func() bool { return p.hasEnded() || ready() }, 2*long, 50*time.Millisecond)
	require.False(t, p.hasEnded(), p.tail())
}

// podProcess is `stepwind recorder` or `stepwind gateway`.
type podProcess struct {
	*process
	address, metrics string
}

// startPod returns once the pod is ready. It adds the flags that say where to listen.
func startPod(t testing.TB, env []string, program string, args ...string) *podProcess {
	p := &podProcess{address: freeAddress(t), metrics: freeAddress(t)}
	if args = append(args, "--store", t.TempDir(), "--listen", p.address, "--metrics-listen", p.metrics); args[0] == "recorder" {
		args = append(args, "--advertise", p.address, "--backend", "gvisor", "--no-toolchain")
	}
	p.process = startProcess(t, env, program, args...)
	p.await(t, func() bool {
		_, ready := fetch("http://" + p.metrics + "/readyz")
		return ready
	})
	return p
}
