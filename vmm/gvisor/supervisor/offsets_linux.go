package supervisor

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// refuseOffsetsAsLinuxDoes makes a read or a write at an offset of a terminal fail with ESPIPE. gVisor says EINVAL,
// and programs that try an offset first, such as OpenCode's renderer, then lose their output instead of writing it plainly.
func refuseOffsetsAsLinuxDoes() {
	wrapSyscalls([]string{"pread64", "preadv", "preadv2", "pwrite64", "pwritev", "pwritev2"}, func(call kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			n, control, err := call(t, number, args)
			if !linuxerr.Equals(linuxerr.EINVAL, err) || args[3].Int64() < 0 {
				return n, control, err
			}
			if file := t.GetFile(args[0].Int()); file != nil {
				defer file.DecRef(t)
				if _, seekErr := file.Seek(t, 0, linux.SEEK_CUR); linuxerr.Equals(linuxerr.ESPIPE, seekErr) {
					err = seekErr
				}
			}
			return n, control, err
		}
	})
}
