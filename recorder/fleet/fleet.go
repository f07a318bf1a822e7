// Package fleet has the settings of the two kinds of pod that make up a fleet. Packages member and
// gateway run them. Only the program stepwind-fleet links those, so that no other pays for Kubernetes's client.
package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/server/tcp"
)

// Program is the helper that runs a pod.
const Program = "stepwind-fleet"

// KeyVariable holds Settings.Key.
const KeyVariable = "STEPWIND_FLEET_KEY"

// Defaults.
const (
	DefaultLeaseTime = 15 * time.Second
	DefaultDrainTime = time.Minute
	// DefaultQueueTime is within the minute that E2B's SDKs wait for an answer.
	DefaultQueueTime = 45 * time.Second
	DefaultCache     = 10 << 30
)

// Settings describe one pod. Either Recorder or Gateway is set.
type Settings struct {
	// Name tells the fleet from others in its namespace.
	Name string
	// Remote is the fleet's bucket.
	Remote string
	// Key is the secret that all of the fleet's pods share.
	Key string
	// Store is the directory in which the pod keeps its copies. All of it can be lost.
	Store string
	// MetricsAddress, unless it is empty, is a port for metrics and probes.
	MetricsAddress string
	// E2B describes E2B's API. Its Key is ignored.
	E2B api.E2B

	Recorder *Recorder
	Gateway  *Gateway
}

// Recorder describes a pod that holds machines.
type Recorder struct {
	// Name is the pod's.
	Name string
	// Address is where it listens, and Advertise where gateways reach it. That is the same if it is empty.
	Address, Advertise string
	// Durable acknowledges a step only once it is in the bucket.
	Durable bool
	// LeaseTime is how long it may be silent before it is taken for lost.
	LeaseTime time.Duration
	// DrainTime is how long it lets requests run on once it is told to stop.
	DrainTime time.Duration
	// SharedDatabase is the URL of the PostgreSQL behind shared paths, if there is one.
	SharedDatabase string

	// These are as in recorder.Options.
	IdleTimeout              time.Duration
	MaxMachines, MaxPrepared int
}

// Gateway describes a pod that clients talk to.
type Gateway struct {
	Port tcp.Options
	// QueueTime is how long a new session waits for room.
	QueueTime time.Duration
	// CacheBytes bounds its copies of sessions.
	CacheBytes int64
}

var podName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`)

// Check says what is wrong with the settings, if anything is.
func (s Settings) Check() error {
	const minKey, maxName, maxPod = 16, 63, 180
	switch {
	case !podName.MatchString(s.Name) || len(s.Name) > maxName:
		return fmt.Errorf("--fleet takes up to %d small letters, digits and dashes, and %q is not that", maxName, s.Name)
	case s.Remote == "":
		return errors.New("--remote must name the fleet's bucket, as s3://BUCKET/PREFIX")
	case len(s.Key) < minKey:
		return fmt.Errorf("$%s must hold the fleet's key, of at least %d characters", KeyVariable, minKey)
	case s.Recorder != nil && (!podName.MatchString(s.Recorder.Name) || len(s.Recorder.Name) > maxPod):
		return fmt.Errorf("--name takes up to %d small letters, digits, dashes and dots, and %q is not that", maxPod, s.Recorder.Name)
	case s.Recorder != nil && (s.Recorder.LeaseTime < time.Second || s.Recorder.LeaseTime%time.Second != 0):
		return errors.New("--lease-time must be a whole number of seconds, from 1s up")
	}
	return nil
}

// Exec replaces this process with Program, which calls ReadSettings. It returns only if that fails.
func Exec(settings Settings) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	path, err := exec.LookPath(filepath.Join(filepath.Dir(self), Program))
	if err != nil {
		return fmt.Errorf("%s is not in %s: Stepwind's container image has it, and so does `make install` in a clone", Program, filepath.Dir(self))
	}
	// They hold secrets, so they go in a file with no name, and not in the arguments.
	file, err := os.CreateTemp(settings.Store, "settings")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := errors.Join(os.Remove(file.Name()), json.NewEncoder(file).Encode(settings)); err != nil {
		return err
	}
	inherited, err := unix.Dup(int(file.Fd()))
	if err != nil {
		return err
	}
	return unix.Exec(path, []string{path, strconv.Itoa(inherited)}, os.Environ())
}

// ReadSettings returns those that Exec passed, given the program's arguments.
func ReadSettings(args []string) (settings Settings, err error) {
	var descriptor uintptr
	if _, err := fmt.Sscan(append(args, "")[0], &descriptor); err != nil {
		return settings, errors.New("this program is started by `stepwind recorder` and `stepwind gateway`")
	}
	file := os.NewFile(descriptor, "settings")
	defer file.Close()
	err = json.NewDecoder(io.NewSectionReader(file, 0, 1<<30)).Decode(&settings)
	return settings, err
}
