package ratepace

import (
	"cmp"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratepace/ratepace/pacer"
)

// Transport is an [http.RoundTripper] that spaces requests so that the budget
// in each reply's headers lasts until its reset. When a request is refused all
// the same, it pauses every caller on that budget and sends the same bytes
// again, whatever the method. A body without GetBody is sent only once.
//
// The zero Transport is ready to use, is safe for concurrent use, and has
// nothing to close. Share one among all callers of an API. Its fields must not
// change, and it must not be copied, after the first request.
//
// Whatever adds a credential should wrap the Transport, so that the credential
// can tell budgets apart. A signer whose signatures expire belongs in Base,
// which runs after the wait.
type Transport struct {
	// Base sends each attempt. Nil means [http.DefaultTransport].
	Base http.RoundTripper

	// Strategy says how a budget is spent over its window.
	Strategy pacer.Strategy

	// MaxWait is the longest pause that an API may impose. It does not bound
	// time spent behind other callers. Zero means 65 minutes, and negative
	// means not waiting at all.
	MaxWait time.Duration

	// Retries is how often one request may be resent, for refusals and for
	// [NewClient]'s faults together. Zero means 8. Negative means never, as
	// suits an SDK that retries by itself.
	Retries int

	// Timeout bounds each attempt, from the end of its wait until its body is
	// closed. Zero means no bound.
	Timeout time.Duration

	// MaxRate and MaxInFlight cap each scope, for limits that no header
	// reports. A request is in flight until its body is read or closed. Zero
	// means no cap.
	MaxRate     rate.Limit
	MaxInFlight int

	// Scope says which requests share a budget: those for which it returns the
	// same string, which is hashed before it is kept or shown. Nil means those
	// with the same origin and credential and, where tokens are limited, model.
	Scope func(*http.Request) string

	// Parse reads a reply, and must leave its body whole. Nil means [Parse].
	Parse func(*http.Response, time.Time) pacer.Reading

	// OnWait, if not nil, is called on the caller's goroutine before each wait.
	// It must be safe for concurrent use.
	OnWait func(Wait)

	// Logger is told of pauses over a minute and of the Ledger's outages. Nil
	// means [slog.Default].
	Logger *slog.Logger

	// Ledger shares budgets with other processes. Nil means this one alone.
	Ledger pacer.Ledger

	once  sync.Once
	pacer pacer.Pacer
}

// A Wait says which limit a request is waiting for, why, and until when.
type Wait = pacer.Wait

// A WaitError reports that no attempt was sent because the wait would have been
// too long. It names the limit and says when to come back. It matches
// [ErrWaitTooLong], and also [context.DeadlineExceeded] if the wait would have
// outlasted the request's deadline.
type WaitError = pacer.WaitError

// ErrWaitTooLong is matched by every [WaitError].
var ErrWaitTooLong = pacer.ErrWaitTooLong

// RoundTrip waits for the budget to cover req and sends it. If the wait would
// be too long, the error is a [*WaitError]. If a refusal cannot be overcome,
// the response is the last refusal, with its body readable.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	var c call
	if err := c.start(t, req); err != nil {
		return nil, err
	}
	return c.send()
}

// Budgets returns a snapshot of the limits that replies have reported.
func (t *Transport) Budgets() []pacer.Budget { return t.engine().Budgets() }

// Estimate returns how long n more requests like req would take, after those
// already waiting. It takes account of the [Hints] in req's context, and reads
// a JSON body only through GetBody. It reports false until a reply has shown the budget.
func (t *Transport) Estimate(req *http.Request, n int) (time.Duration, bool) {
	r := t.describe(req)
	if hasJSON(req) && req.GetBody != nil {
		if body, err := req.GetBody(); err == nil {
			t.addEstimates(&r, readPrefix(body, req.ContentLength))
			body.Close()
		}
	}
	return t.engine().Estimate(r, n)
}

// CloseIdleConnections closes those of Base, if it has such a method.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) engine() *pacer.Pacer {
	t.once.Do(func() {
		p := &t.pacer
		p.Strategy, p.MaxRate, p.MaxInFlight = t.Strategy, t.MaxRate, t.MaxInFlight
		p.OnWait, p.Logger, p.Ledger = t.OnWait, t.Logger, t.Ledger
	})
	return &t.pacer
}

// describe puts req in the pacer's terms, all but what its body would tell.
func (t *Transport) describe(req *http.Request) pacer.Request {
	h := hintsFrom(req.Context())
	r := pacer.Request{
		Method: cmp.Or(req.Method, http.MethodGet), Path: req.URL.Path, Size: req.ContentLength,
		Backlog: h.Backlog, Priority: h.Priority, Cost: h.Cost,
		MaxWait: cmp.Or(h.MaxWait, t.MaxWait),
	}
	if r.Size == 0 && hasBody(req) {
		r.Size = -1
	}
	r.Scope, r.Host = t.scope(req)
	return r
}

func (t *Transport) base() http.RoundTripper {
	if t.Base != nil {
		return t.Base
	}
	return http.DefaultTransport
}

func (t *Transport) parse(resp *http.Response) pacer.Reading {
	if t.Parse != nil {
		return t.Parse(resp, time.Now())
	}
	return Parse(resp, time.Now())
}

func (t *Transport) retries() int { return max(cmp.Or(t.Retries, 8), 0) }

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }
