package ratepace

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ratepace/ratepace/internal/peek"
	"github.com/ratepace/ratepace/internal/prompt"
	"github.com/ratepace/ratepace/pacer"
)

// maxHeldBody is how much of a failed attempt's reply is read ahead, to free
// its connection while the request waits to be resent.
const maxHeldBody = 256 << 10

// defaultRetries is what a zero Transport.Retries means.
const defaultRetries = 8

// A call carries one request through its attempts.
type call struct {
	t           *Transport
	opts        SendOptions   // with Base set
	req         *http.Request // the caller's, never changed
	attempts    int           // made so far
	maxAttempts int
	estimated   bool // its tokens are a guess, for the reply to correct
	protocol    prompt.Protocol

	body         io.ReadCloser // of the attempt that ticket is for; nil means req's own
	ticket       *pacer.Ticket
	trial        *trial        // nil but for a JWT that the API has yet to accept
	waitingSince time.Time     // when the wait for ticket began, if attempts are observed
	reading      pacer.Reading // of the last attempt
}

func (t *Transport) newCall(req *http.Request, opts SendOptions) call {
	if opts.Base == nil {
		opts.Base = t.base()
	}
	return call{t: t, opts: opts, req: req, maxAttempts: 1 + max(cmp.Or(t.Retries, defaultRetries), 0)}
}

// do makes the first attempt, and more for as long as they are refused or, if
// that was asked for, meet faults.
func (c *call) do() (*http.Response, error) {
	if err := c.admit(); err != nil {
		return nil, err
	}
	resp, err := c.send()
	if c.opts.RetryFaults {
		return c.retryFaults(resp, err)
	}
	return resp, err
}

// admit waits for the first attempt's turn. If it fails, the body is closed.
func (c *call) admit() error {
	t, req := c.t, c.req
	defer func() {
		if body := cmp.Or(c.body, req.Body); c.ticket == nil && body != nil {
			body.Close()
		}
	}()
	d, err := t.describe(req, true)
	if err != nil {
		return err
	}
	c.body, c.estimated, c.protocol = d.body, d.Estimates != nil, d.protocol
	c.beginWait()
	if d.onTrial {
		c.trial = newTrial(t, d.Request, d.ownScope)
		c.ticket, err = c.trial.await(req.Context(), 0)
	} else {
		c.ticket, err = t.pacer.Admit(req.Context(), d.Request)
	}
	if wait, ok := errors.AsType[*WaitError](err); ok {
		switch {
		case req.Response != nil:
			return sequelError{"redirect not followed", wait}
		case c.attempts > 0:
			return sequelError{"not retried", wait}
		}
	}
	return err
}

func (c *call) beginWait() {
	if c.observed() {
		c.waitingSince = time.Now()
	}
}

// A sequelError hides a WaitError for a request that follows another, as a
// redirect or a retry does. The one before was sent, so the work is not safe to
// reschedule.
type sequelError struct {
	what string
	wait *WaitError
}

func (e sequelError) Error() string { return "ratepace: " + e.what + ": " + e.wait.Error() }

func (e sequelError) Is(target error) bool { return target != ErrWaitTooLong && e.wait.Is(target) }

// send makes the admitted attempt, and more for as long as they are refused.
func (c *call) send() (*http.Response, error) {
	for {
		resp, err := c.attempt()
		if err != nil || !c.reading.Refused || !c.mayResend() || c.ticket.Futile() {
			return resp, err
		}
		if again, err := c.requeue(resp, 0); err != nil {
			return nil, err
		} else if !again {
			return resp, nil
		}
	}
}

func (c *call) mayResend() bool {
	return c.attempts < c.maxAttempts && c.reading.Retry != pacer.RetryNo && (!hasBody(c.req) || c.req.GetBody != nil)
}

// requeue sleeps for backoff and waits for another attempt's turn. If that
// would take too long it reports false, and last, the reply to the attempt
// before (nil if there was none), is still whole. Otherwise last is closed.
func (c *call) requeue(last *http.Response, backoff time.Duration) (again bool, err error) {
	c.beginWait()
	if last != nil {
		peek.Body(last, maxHeldBody)
		defer func() {
			if again || err != nil {
				last.Body.Close()
			}
		}()
	}
	awaitTurn := c.ticket.Again
	if c.trial != nil {
		awaitTurn = c.trial.await
	}
	ticket, err := awaitTurn(c.req.Context(), backoff)
	if errors.Is(err, ErrWaitTooLong) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	c.ticket = ticket
	if !hasBody(c.req) {
		return true, nil
	}
	defer func() {
		if !again {
			ticket.Release()
			c.trial.release()
		}
	}()
	var renewErr error
	c.body, renewErr = c.req.GetBody()
	return renewErr == nil, nil
}

// next returns the request of the attempt that has been admitted. Any copy is made
// only now, so that a call holds none while it waits.
func (c *call) next() *http.Request {
	if c.body == nil {
		return c.req
	}
	clone := *c.req
	clone.Body = c.body
	return &clone
}
