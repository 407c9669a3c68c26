package batch

import (
	"errors"
	"fmt"
)

// Errors from [Open], for use with [errors.Is].
var (
	// ErrLocked means that another run has the results file open.
	ErrLocked = errors.New("another run is using this results file")

	// ErrChanged means that a line's method, URL, headers or body differ from
	// those that were sent under its id.
	ErrChanged = errors.New("the request has changed since it was sent")
)

// Errors from [Batch.Run], for use with [errors.Is]. Each leaves lines pending.
var (
	// ErrUnavailable means that the API could not be reached or kept failing.
	ErrUnavailable = errors.New("batch: the API is unavailable")

	// ErrDenied means that the API does not accept the credential.
	ErrDenied = errors.New("batch: the API rejected the credential")

	// ErrQuotaSpent means that the API has no quota left within the wait and
	// the tries that the Transport allows.
	ErrQuotaSpent = errors.New("batch: the quota is spent")

	// ErrInProgress means that the API is still working on an earlier request
	// with the same idempotency key.
	ErrInProgress = errors.New("batch: the API is still processing an earlier attempt")
)

// A LineError is a fault in one line of the input.
type LineError struct {
	Line int // from 1, counting blank lines
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("batch: line %d: %v", e.Line, e.Err) }

// Unwrap returns the cause.
func (e *LineError) Unwrap() error { return e.Err }
