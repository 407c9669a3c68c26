package batch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/internal/outbound"
	"github.com/ratepace/ratepace/pacer"
)

// maxReply is how much of a reply's body is recorded, in bytes.
const maxReply = 32 << 20

// A watcher lies beneath the pacer, where it sees each attempt after its wait.
// Requests that belong to no batch pass straight through.
type watcher struct{ base http.RoundTripper }

type flightKey struct{}

func newWatcher(base http.RoundTripper) watcher {
	if base == nil {
		base = http.DefaultTransport
	}
	return watcher{base}
}

func (w watcher) RoundTrip(req *http.Request) (*http.Response, error) {
	if f, ok := req.Context().Value(flightKey{}).(*flight); ok {
		return f.attempt(w.base, req)
	}
	return w.base.RoundTrip(req)
}

func (w watcher) CloseIdleConnections() {
	(&http.Client{Transport: w.base}).CloseIdleConnections()
}

// A flight follows one line through its attempts, keeping the journal abreast
// of whether the API may have applied it. It belongs to one goroutine.
type flight struct {
	run   *run
	req   *request
	round uint16

	open  bool   // the journal's last word on the line is "sending"
	stuck bool   // it is "sending" though nothing came of it, and the journal has failed
	doubt bool   // an attempt before the latest may have been applied
	last  *reply // of the latest attempt; nil before the first

	cancel context.CancelFunc // takes the request out of the pacer's queue
	disarm func() bool        // keeps the end of the run from calling cancel
}

// A reply is what came of one attempt.
type reply struct {
	status    int // zero if no response arrived
	body      []byte
	truncated bool
	reading   pacer.Reading
	err       error // why the response is missing or cut short
	unsent    bool  // nothing was written to any connection
}

func (r *reply) denied() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusPaymentRequired || r.status == http.StatusForbidden
}

// fly hands the line to the client and judges what comes of it.
func (f *flight) fly(backlog int) outcome {
	// The request's context outlives the run's, which cancels it only between
	// attempts: cutting one short would lose its answer.
	ctx := context.WithValue(context.WithoutCancel(f.run.ctx), flightKey{}, f)
	ctx, f.cancel = context.WithCancel(ratepace.WithHints(ctx, ratepace.Hints{Backlog: backlog}))
	defer f.cancel()
	f.disarm = context.AfterFunc(f.run.ctx, f.cancel)
	defer func() { f.disarm() }()

	req, err := f.req.build(ctx, f.run.journal.run, int(f.round))
	if err != nil {
		return outcome{state: statePending, trouble: err, stopAfter: 1}
	}
	f.run.mu.Lock()
	f.run.latest = req.Clone(ctx)
	f.run.mu.Unlock()

	f.last = nil
	resp, err := f.run.client.Do(req)
	if err == nil {
		_ = resp.Body.Close() // attempt has kept a copy
	}
	o := f.judge(err)
	if o.state == statePending && f.last != nil && f.last.denied() {
		f.retract()
	}
	return o
}

// attempt sends req once. It retries only the connecting, which is safe for
// any request and spends no quota.
func (f *flight) attempt(base http.RoundTripper, req *http.Request) (*http.Response, error) {
	if !f.disarm() {
		f.cancel()
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, context.Canceled
	}
	defer func() { f.disarm = context.AfterFunc(f.run.ctx, f.cancel) }()

	resp, err := f.exchange(base, req)
	for _, pause := range patience {
		if !f.last.unsent || isTimeout(err) || !sleep(f.run.ctx, pause) {
			break
		}
		req = req.Clone(req.Context())
		if req.GetBody != nil {
			req.Body, _ = req.GetBody() // the body is in memory
		}
		resp, err = f.exchange(base, req)
	}
	if f.last.unsent {
		f.cancel() // the client's own retries would start this over
	}
	return resp, err
}

func isTimeout(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	return ok && e.Timeout()
}

// exchange journals req, sends it and reads the whole reply into f.last.
func (f *flight) exchange(base http.RoundTripper, req *http.Request) (*http.Response, error) {
	resp, sent, err := f.transmit(base, req)
	if err != nil {
		f.last = &reply{err: err, unsent: !sent}
		if !sent {
			f.retract()
		}
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	_ = resp.Body.Close()
	f.last = &reply{status: resp.StatusCode, body: body[:min(len(body), maxReply)], truncated: len(body) > maxReply || err != nil}
	// Any other status says what happened even without its body.
	if err != nil && resp.StatusCode < http.StatusMultipleChoices {
		f.last.err = err
		return nil, err
	}

	parse := f.run.cfg.Transport.Parse
	if parse == nil {
		parse = ratepace.Parse
	}
	resp.Request, resp.Body = req, io.NopCloser(bytes.NewReader(body))
	f.last.reading = parse(resp, time.Now())
	resp.Body = io.NopCloser(bytes.NewReader(body))
	if f.last.reading.Refused {
		f.run.mu.Lock()
		f.run.summary.Refusals++
		f.run.mu.Unlock()
		f.retract()
	}
	return resp, nil
}

// transmit sends req once the journal says so, and reports whether it may have
// reached the API.
//
// The later the journal is written, the fewer lines a crash leaves unknown. An
// [http.Transport] says when it has a connection, and says so again before each
// resend of its own. Nothing is assumed of another RoundTripper.
func (f *flight) transmit(base http.RoundTripper, req *http.Request) (resp *http.Response, sent bool, err error) {
	if _, ok := base.(*http.Transport); ok {
		trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
			if f.commit() == nil {
				sent = true
				return
			}
			f.cancel()
			_ = info.Conn.Close() // cancelling alone would race with the write
		}}
		resp, err = base.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
		// net/http dials again for a request that it cannot repeat only if the
		// first connection took none of it.
		return resp, sent && (f.req.repeatable() || !isDialError(err)), err
	}
	if err := f.commit(); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, false, err
	}
	resp, err = base.RoundTrip(req)
	return resp, !isDialError(err), err
}

func isDialError(err error) bool {
	e, ok := errors.AsType[*net.OpError](err)
	return ok && e.Op == "dial"
}

// commit puts on disk that the request is about to be sent.
func (f *flight) commit() error {
	if f.open || f.req.idempotentMethod() {
		f.doubt = f.doubt || f.open && f.req.keyed
		return nil
	}
	err := f.run.journal.append(f.record(stateSending))
	if err == nil {
		err = f.run.journal.sync()
		f.stuck = err != nil
	}
	if err != nil {
		f.run.stop(err)
		return err
	}
	f.open = true
	return nil
}

// retract journals that the latest attempt had no effect, so that a crash
// during the wait for the next leaves the line pending.
func (f *flight) retract() {
	if !f.open || f.req.keyed && (f.doubt || f.last.unsent) {
		return // an earlier attempt may be what the journal speaks of
	}
	f.open = false
	if err := f.run.journal.append(f.record(statePending)); err != nil {
		f.stuck = true
		f.run.stop(err)
	}
}

func (f *flight) record(s state) *record {
	return &record{ID: recordID(f.req.id), State: s, Request: f.req.sum, Round: f.round, Keyed: f.req.keyed}
}

// result returns the record of a finished line.
func (f *flight) result(s state) *record {
	rec := f.record(s)
	if f.last.status != 0 {
		rec.Status, rec.Truncated = f.last.status, f.last.truncated
		rec.setBody(outbound.Redact(f.last.body, f.req.header))
	}
	if s == stateUnknown {
		rec.Error = "outcome unknown: " + f.explain()
	}
	return rec
}
