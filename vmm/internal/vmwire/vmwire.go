// Package vmwire holds what the host and a virtual machine's guest agree on,
// beyond the protocol that every sandbox speaks.
package vmwire

// ChannelVariable is set in the environment of a virtual machine's first
// process, and says how the host reaches it.
const ChannelVariable = "STEPWIND_CHANNEL"

// The kernel arguments that set ChannelVariable.
const (
	Vsock  = ChannelVariable + "=vsock"
	Serial = ChannelVariable + "=serial"
)

// VsockPort is where the guest listens.
const VsockPort = 1024

// The operations that only a virtual machine's guest serves.
const (
	// OpWake is followed by a Wake. It lets the guest's processes run.
	OpWake = "vm.wake"
	// OpMount takes true to follow no processes, and is followed by files. It lays them over the image, and makes that the root.
	OpMount = "vm.mount"
	// OpCapture takes the capture's number, counted from the last seed. It stops the
	// guest's processes, and answers with a guest.State, the changes and a layer.Report.
	OpCapture = "vm.capture"
)

// Wake tells a guest what it missed while it was paused or stored.
type Wake struct {
	// Time is in nanoseconds since 1970.
	Time int64
	// Seed is given to a machine that has just started, to set it apart from its forks.
	Seed []byte
}
