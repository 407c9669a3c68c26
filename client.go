package ratepace

import (
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/ratepace/ratepace/pacer"
)

// The backoff after a fault doubles from the first to the second of these.
const (
	firstFaultBackoff = 500 * time.Millisecond
	maxFaultBackoff   = 30 * time.Second
)

// NewClient returns a client that paces its requests through t, or through a
// new [Transport] if t is nil, and also retries faults: connection errors, 5xx
// replies and replies that ask for a retry. It backs off with jitter, at least
// for Retry-After, and paces each attempt.
//
// A fault may hide a request that took effect, so only an idempotent method or
// a request with an Idempotency-Key header is retried. When t.Retries runs out
// the caller gets the last response, readable, or the last error.
//
// The client's Timeout spans all waits and attempts. To bound each attempt, set
// [Transport.Timeout].
func NewClient(t *Transport) *http.Client {
	if t == nil {
		t = new(Transport)
	}
	return &http.Client{Transport: retrier{t}}
}

// A retrier is a Transport that retries faults.
type retrier struct{ t *Transport }

func (r retrier) CloseIdleConnections() { r.t.CloseIdleConnections() }

func (r retrier) RoundTrip(req *http.Request) (*http.Response, error) {
	if !repeatable(req) {
		return r.t.RoundTrip(req)
	}
	var f faultLoop
	if err := f.start(r.t, req); err != nil {
		return nil, err
	}

	// go-retryablehttp runs the loop, over stand-ins. Given the real request it
	// would buffer the body, and given the real reply it would follow redirects
	// and discard the body before it is known that a retry will be admitted.
	loop := retryablehttp.Client{
		HTTPClient: &http.Client{Transport: &f},
		RetryMax:   math.MaxInt, // the call keeps one total for refusals and faults
		CheckRetry: f.checkRetry,
		Backoff:    func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 },
	}
	standIn, err := loop.Do(&retryablehttp.Request{Request: &http.Request{URL: &url.URL{}, Header: http.Header{}}})
	if err != nil {
		return nil, err
	}
	standIn.Body.Close()
	return f.resp, f.err
}

// repeatable reports whether req may be sent again when its fate is unknown.
func repeatable(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return req.Header.Get("Idempotency-Key") != "" || req.Header.Get("X-Idempotency-Key") != ""
}

// A faultLoop is a call as go-retryablehttp drives it.
type faultLoop struct {
	call
	faults int
	resp   *http.Response // the result so far
	err    error
}

func (f *faultLoop) RoundTrip(*http.Request) (*http.Response, error) {
	f.resp, f.err = f.send()
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// checkRetry does the waiting too: the library's own sleep cannot give up early
// for a deadline, and OnWait would not hear of it.
func (f *faultLoop) checkRetry(context.Context, *http.Response, error) (bool, error) {
	if !f.faulty() || !f.mayResend() {
		return false, nil
	}
	backoff := min(firstFaultBackoff<<min(f.faults, 8), maxFaultBackoff)
	backoff = max(backoff/2+rand.N(backoff/2), f.reading.RetryAfter)
	f.faults++

	again, err := f.requeue(f.resp, backoff)
	if err != nil {
		f.resp, f.err = nil, err
	}
	return again, nil
}

// faulty reports whether the last attempt failed in a way that may pass.
func (f *faultLoop) faulty() bool {
	if f.reading.Refused {
		return false
	}
	var err error
	switch {
	case f.err != nil:
		// The library's policy knows hopeless errors, such as a bad
		// certificate, only in the form that http.Client gives them.
		err = &url.Error{Err: f.err}
	case f.reading.Retry == pacer.RetryYes:
		return f.resp.StatusCode >= 400
	case f.resp.StatusCode < 500:
		return false
	}
	retry, _ := retryablehttp.DefaultRetryPolicy(f.req.Context(), f.resp, err)
	return retry
}
