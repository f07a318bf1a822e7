// Package supervisor is the stepwind-gvisor program. It is gVisor's runsc,
// plus the process that owns one sandbox.
//
// That process is root and PID 1 in namespaces of its own. It mounts the image
// there and starts gVisor, so when it ends, for whatever reason, the kernel
// removes every process and mount.
package supervisor
