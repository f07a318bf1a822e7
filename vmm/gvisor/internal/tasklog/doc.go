// Package tasklog follows the processes of a sandbox, from inside gVisor's kernel.
package tasklog
