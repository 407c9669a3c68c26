package sim

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"
)

const day = 24 * time.Hour

// A Case is a load on an API.
type Case struct {
	API
	Load  Load
	Setup Setup

	// Start is how long after midnight UTC the run begins. Zero means a second.
	Start time.Duration

	// Patience is when the run gives up on the calls that have not ended. Zero means three days.
	Patience time.Duration

	// Timeout is that of the caller's [http.Client]. Zero means none.
	Timeout time.Duration

	// Programs is how many clients take turns at the calls, on one key and unknown to each other. Zero means one.
	Programs int

	// Traced records the client's waits, for [Outcome.Trace].
	Traced bool
}

// A Setup is what the caller tells its client. A client ignores what it has no setting for.
type Setup struct {
	MaxWait           time.Duration
	Declared          []Limit // whose Kind the client is not told
	Shared, PerTenant bool    // how each of Declared is counted: for all keys together, and for each tenant
	ScopeByMethod     bool    // each HTTP method has a budget of its own
	Repeatable        bool    // a POST may be sent twice
	Tokens            float64 // what each call costs, unless zero

	// Cleanup is set by [Case.Run]. It calls a function when the run is over, inside its bubble.
	Cleanup func(func())

	// OnWait, if not nil, is to be told on a call's goroutine why it waits.
	OnWait func(why string, until time.Time)
}

// A Client sends calls through base in its own way.
type Client func(base http.RoundTripper, s Setup) http.RoundTripper

// A Call is one job as its caller saw it, and what the server made of it.
type Call struct {
	Job
	Number       int           // in the run, from 1
	Begun, Ended time.Duration // from the start of the run
	Status       int           // zero if there was an error
	Err          error
	Waits        []Wait // if the Case is Traced

	Attempts int  // that arrived
	Applied  int  // of those
	served   bool // one was applied, or answered from a cache
	lastSent time.Time
}

// callKey is the context key by which a Server knows a request's [Call].
type callKey struct{}

func (c *Call) record(a answer, sent time.Time) {
	c.lastSent = sent
	c.Attempts++
	c.served = c.served || a.status == http.StatusOK
	if a.applied {
		c.Applied++
	}
}

// OK reports whether the caller got what it asked for, which a refusal with status 200 is not.
func (c *Call) OK() bool { return c.Status == http.StatusOK && c.served }

// FixJitter makes the random waits of the pacers in a test follow from seed. The test cannot be parallel.
func FixJitter(t *testing.T, seed uint64) { cryptotest.SetGlobalRandom(t, seed) }

// Run plays the case with the given client, in a synctest bubble of its own.
// The latencies and troubles follow from seed.
func (c Case) Run(t *testing.T, client Client, seed uint64) (o Outcome) {
	c.MinRTT, c.MaxRTT = cmp.Or(c.MinRTT, 50*time.Millisecond), cmp.Or(c.MaxRTT, 110*time.Millisecond)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(today.Add(cmp.Or(c.Start, time.Second))))
		o.Start = time.Now()
		server := NewServer(c.API, seed)
		c.Setup.Cleanup = t.Cleanup
		trace := &tracer{start: o.Start}
		if c.Traced {
			c.Setup.OnWait = trace.onWait
		}
		send := c.programs(client, server)
		if c.Timeout > 0 {
			send = (&http.Client{Transport: send, Timeout: c.Timeout}).Do
		}

		// A client could see a deadline, and would then act on it.
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		defer time.AfterFunc(cmp.Or(c.Patience, 3*day), giveUp).Stop()

		var mu sync.Mutex
		c.Load.drive(func(j Job) {
			call := &Call{Job: j, Begun: time.Since(o.Start)}
			call.Method, call.Path = cmp.Or(j.Method, http.MethodPost), cmp.Or(j.Path, "/jobs")
			mu.Lock()
			o.Calls = append(o.Calls, call)
			call.Number = len(o.Calls)
			mu.Unlock()
			if c.Traced {
				trace.begin(call)
			}
			call.Status, call.Err = call.send(ctx, send)
			call.Ended = time.Since(o.Start)
		})
		time.Sleep(c.MaxRTT) // for requests whose callers have left
		o.Events = server.Events()
	})
	return o
}

// programs returns a function that sends each call through the client whose turn it is.
func (c Case) programs(client Client, server *Server) roundTripFunc {
	clients := make([]http.RoundTripper, max(c.Programs, 1))
	for i := range clients {
		clients[i] = client(server, c.Setup)
	}
	return func(req *http.Request) (*http.Response, error) {
		call := req.Context().Value(callKey{}).(*Call)
		return clients[call.Number%len(clients)].RoundTrip(req)
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// send makes the call and reads the whole reply.
func (c *Call) send(ctx context.Context, roundTrip roundTripFunc) (status int, err error) {
	if c.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Deadline)
		defer cancel()
	}
	body := c.Body
	if body == nil && c.Method == http.MethodPost {
		body = fmt.Appendf(nil, `{"job":%d}`, c.Number)
	}
	req, err := http.NewRequestWithContext(context.WithValue(ctx, callKey{}, c), c.Method, "http://"+cmp.Or(c.Host, "api.test")+c.Path, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+cmp.Or(c.Key, "key"))
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := roundTrip(req)
	if err != nil {
		return 0, err
	}
	if c.LeftOpen {
		return resp.StatusCode, nil
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0, err
	}
	return resp.StatusCode, nil
}
