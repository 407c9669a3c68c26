package ratepace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/ratepace/ratepace/internal/peek"
	"github.com/ratepace/ratepace/pacer"
)

// maxHeldBody is how much of a failed attempt's reply is read ahead, to free
// its connection while the request waits to be resent.
const maxHeldBody = 256 << 10

// A call carries one request through its attempts.
type call struct {
	t       *Transport
	req     *http.Request // the caller's, never changed
	resends int

	next    *http.Request // the attempt that ticket is for
	ticket  *pacer.Ticket
	reading pacer.Reading // of the last attempt
}

// start waits for the first attempt's turn. If it fails, req's body is closed.
func (c *call) start(t *Transport, req *http.Request) (err error) {
	defer func() {
		if c.ticket == nil && req.Body != nil {
			req.Body.Close()
		}
	}()
	if req.URL == nil {
		return errors.New("ratepace: nil Request.URL")
	}
	r := t.describe(req)
	*c = call{t: t, req: req, next: req}
	if canReadAhead(req) && t.engine().NeedsEstimates(r) {
		var prefix []byte
		prefix, c.next = readAhead(req)
		t.addEstimates(&r, prefix)
	}
	c.ticket, err = t.engine().Admit(req.Context(), r)
	if wait, ok := errors.AsType[*WaitError](err); ok && req.Response != nil {
		return redirectError{wait}
	}
	return err
}

// A redirectError hides a WaitError for a request that follows a redirect. The
// request before it was sent, so the work is not safe to reschedule.
type redirectError struct{ wait *WaitError }

func (e redirectError) Error() string { return "ratepace: redirect not followed: " + e.wait.Error() }

func (e redirectError) Is(target error) bool { return target != ErrWaitTooLong && e.wait.Is(target) }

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

// attempt sends c.next and settles its ticket, whatever happens.
func (c *call) attempt() (*http.Response, error) {
	req, ticket := c.next, c.ticket
	var cancel context.CancelFunc
	if c.t.Timeout > 0 {
		var ctx context.Context
		ctx, cancel = context.WithTimeout(req.Context(), c.t.Timeout)
		req = req.WithContext(ctx)
	}
	answered := false
	defer func() {
		if !answered {
			finish(ticket, cancel)
		}
	}()

	c.reading = pacer.Reading{}
	resp, err := c.t.base().RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp == nil {
		return nil, fmt.Errorf("ratepace: %T returned neither a response nor an error", c.t.base())
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	c.reading = c.t.parse(resp)
	reading := c.reading
	if !reading.Refused && resp.StatusCode >= 300 {
		reading.RetryAfter = 0 // it concerns this request, not the budget
	}
	held := ticket.Done(outcome(resp), reading)
	answered = true
	if held || cancel != nil {
		finishWithBody(req.Context(), resp, ticket, cancel)
	}
	return resp, nil
}

func outcome(resp *http.Response) pacer.Outcome {
	if resp.StatusCode >= 500 {
		return pacer.OutcomeFault
	}
	age := resp.Header.Get("Age")
	if resp.StatusCode == http.StatusNotModified || age != "" && age != "0" || resp.Header.Get("X-From-Cache") != "" {
		return pacer.OutcomeFree
	}
	return pacer.OutcomeServed
}

func (c *call) mayResend() bool {
	return c.resends < c.t.retries() && c.reading.Retry != pacer.RetryNo && (!hasBody(c.req) || c.req.GetBody != nil)
}

// requeue sleeps for backoff and waits for another attempt's turn. If that
// would take too long it reports false, and last, the reply to the attempt
// before (nil if there was none), is still whole. Otherwise last is closed.
func (c *call) requeue(last *http.Response, backoff time.Duration) (again bool, err error) {
	if last != nil {
		peek.Body(last, maxHeldBody)
		defer func() {
			if again || err != nil {
				last.Body.Close()
			}
		}()
	}
	ticket, err := c.ticket.Again(c.req.Context(), backoff)
	if errors.Is(err, ErrWaitTooLong) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	c.ticket, c.next = ticket, c.req
	c.resends++
	if !hasBody(c.req) {
		return true, nil
	}
	defer func() {
		if !again {
			ticket.Release()
		}
	}()
	body, renewErr := c.req.GetBody()
	if renewErr == nil {
		c.next = withBody(c.req, body)
	}
	return renewErr == nil, nil
}

func withBody(req *http.Request, body io.ReadCloser) *http.Request {
	clone := *req
	clone.Body = body
	return &clone
}
