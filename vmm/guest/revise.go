package guest

import (
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// OpRevise takes a Setup.
const OpRevise = "revise"

// Revise gives a guest that is already set up the variables, files and proxy that are new in setup.
// Its shell, Python and Node get the variables; programs that are running keep their own.
func (c *Client) Revise(ctx context.Context, setup Setup) error {
	err := c.Call(ctx, OpRevise, setup, nil)
	if refusal, ok := errors.AsType[wire.RemoteError](err); ok {
		return fmt.Errorf("its guest, which may be of an earlier release, cannot take new hosts or secrets (%s)", clip(string(refusal)))
	}
	return err
}
