package ratepace

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/ratepace/ratepace/internal/coding"
	"github.com/ratepace/ratepace/internal/dialect"
	"github.com/ratepace/ratepace/internal/outbound"
	"github.com/ratepace/ratepace/internal/prompt"
	"github.com/ratepace/ratepace/pacer"
)

// An Attempt is one sending of a request, as [Transport.OnAttempt] is told of it.
type Attempt struct {
	// Number counts the attempts at one request, from 1.
	Number int

	// Waited is the time really waited before it, any backoff included but that
	// of a client given to [Attach].
	// Duration runs from then until the reply's header or the error came.
	Waited, Duration time.Duration

	// Status is that of the reply. If there was none it is zero, and Err says why.
	Status int
	Err    error

	// Refused reports that the API turned it away for rate or quota, whatever
	// the Status. RetryAfter is the wait that the reply asked for, or zero.
	Refused    bool
	RetryAfter time.Duration
}

// observed reports whether any hook is told of attempts.
func (c *call) observed() bool { return c.t.OnAttempt != nil || c.opts.OnAttempt != nil }

// attempt sends c.next, and tells OnAttempt what came of it.
func (c *call) attempt() (*http.Response, error) {
	c.attempts++
	if !c.observed() {
		return c.exchange()
	}
	sent := time.Now()
	resp, err := c.exchange()
	a := Attempt{
		Number: c.attempts, Waited: sent.Sub(c.waitingSince), Duration: time.Since(sent),
		Err: err, Refused: c.reading.Refused, RetryAfter: c.reading.RetryAfter,
	}
	returned := false
	if err == nil {
		a.Status = resp.StatusCode
		defer func() {
			if !returned { // the hook panicked, and nobody else will end the attempt
				resp.Body.Close()
			}
		}()
	}
	if c.t.OnAttempt != nil {
		c.t.OnAttempt(c.req, a)
	}
	if c.opts.OnAttempt != nil {
		c.opts.OnAttempt(a, c.reading)
	}
	returned = true
	return resp, err
}

// exchange sends c.next and settles its ticket, whatever happens.
func (c *call) exchange() (*http.Response, error) {
	req, ticket := c.outgoing(), c.ticket
	var cancel context.CancelFunc
	if c.t.Timeout > 0 {
		var ctx context.Context
		ctx, cancel = context.WithTimeout(req.Context(), c.t.Timeout)
		req = req.WithContext(ctx)
	}
	answered := false
	defer func() {
		c.trial.release()
		if !answered {
			finish(ticket, cancel)
		}
	}()

	c.reading = pacer.Reading{}
	resp, err := c.opts.Base.RoundTrip(req)
	if err != nil {
		if outbound.NeverConnected(err) {
			ticket.Done(pacer.OutcomeUnsent, pacer.Reading{})
		}
		return nil, err
	}
	if resp == nil {
		return nil, fmt.Errorf("ratepace: %T returned neither a response nor an error", c.opts.Base)
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if resp.Request == nil {
		resp.Request = req
	}
	reading, outcome := c.t.read(resp)
	c.reading = reading
	if resp.StatusCode >= http.StatusMultipleChoices && !metLimit(resp, reading) {
		reading.RetryAfter = 0 // it concerns this request, not the budget
	}
	if c.trial != nil {
		c.trial.judge(req, resp.StatusCode, outcome, reading)
	}
	watch, held := c.settle(resp, outcome, reading)
	answered = true
	if held || cancel != nil {
		finishWithBody(req.Context(), resp, ticket, cancel, watch)
	}
	return resp, nil
}

// outgoing returns c.next in a form whose reply can be read: in a coding that can
// be undone, and marked if a refusal may come in the body of a 200.
func (c *call) outgoing() *http.Request {
	req := coding.Restrict(c.next())
	switch c.protocol {
	case prompt.GraphQL:
		return dialect.MarkGraphQL(req)
	case prompt.JSONRPC:
		return dialect.MarkJSONRPC(req)
	}
	return req
}

// metLimit reports whether a reply is a refusal, or a 429 to a request that may
// have run all the same. Either way its Retry-After holds other requests too.
func metLimit(resp *http.Response, reading pacer.Reading) bool {
	return reading.Refused || resp.StatusCode == http.StatusTooManyRequests
}
