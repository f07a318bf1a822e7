package sessions

import "errors"

// Reason is a stable code for the cause of an error, finer than its class.
// Test for one with errors.Is. Package recorder/api lists them all.
type Reason string

// The reasons for which a ref or a name is refused.
const (
	ReasonNoSession Reason = "no_session"
	ReasonNoStep    Reason = "no_step"
	ReasonNameTaken Reason = "name_taken"
	// ReasonKeyReused means that an idempotency key was first sent with a different request.
	ReasonKeyReused Reason = "key_reused"
)

func (r Reason) Error() string { return string(r) }

// Mark returns err with this reason, and with its own message and class. It returns nil for nil.
func (r Reason) Mark(err error) error {
	if err == nil {
		return nil
	}
	return reasoned{err, r}
}

// ReasonOf returns the reason that err was last marked with, or "" if it has none.
func ReasonOf(err error) Reason {
	reason, _ := errors.AsType[Reason](err)
	return reason
}

type reasoned struct {
	error
	reason Reason
}

func (e reasoned) Unwrap() []error { return []error{e.reason, e.error} }
