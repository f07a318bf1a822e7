package control

import "syscall"

// Namespaces are those that a supervisor is started in.
const Namespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET

const (
	// Spawn is the first argument that has the helper start a supervisor as its own caller's child, and exit.
	// The runtime's path follows, and then Supervise or AwaitIDs.
	Spawn = "spawn"
	// SpawnAnswerFD gets the supervisor's pid, or else an error. The descriptors below it are passed on.
	SpawnAnswerFD = 6
)
