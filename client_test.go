package ratepace_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer"
)

var errLost = errors.New("connection reset")

func TestWhichFaultsAreRetried(t *testing.T) {
	const key = "Idempotency-Key: k"
	for name, tc := range map[string]struct {
		method, header string
		fault          func() *http.Response // nil: err
		err            error
		retried        bool
	}{
		"GET, 500":                {"GET", "A: b", reply(500), nil, true},
		"PUT, 529":                {"PUT", "A: b", reply(529), nil, true},
		"DELETE, lost":            {"DELETE", "A: b", nil, errLost, true},
		"POST, 500":               {"POST", "A: b", reply(500), nil, false},
		"POST, 503 with a wait":   {"POST", "A: b", reply(503, "Retry-After: 1"), nil, false},
		"POST, lost":              {"POST", "A: b", nil, errLost, false},
		"PATCH, lost":             {"PATCH", "A: b", nil, errLost, false},
		"POST with a key, 500":    {"POST", key, reply(500), nil, true},
		"POST with a key, lost":   {"POST", key, nil, errLost, true},
		"asked to retry":          {"POST", key, reply(409, "Stripe-Should-Retry: true"), nil, true},
		"asked not to":            {"POST", key, reply(500, "Stripe-Should-Retry: false"), nil, false},
		"GET, 404":                {"GET", "A: b", reply(404), nil, false},
		"GET, 501":                {"GET", "A: b", reply(501), nil, false},
		"GET, untrusted identity": {"GET", "A: b", nil, &tls.CertificateVerificationError{Err: errLost}, false},
	} {
		inBubble(t, name, func(t *testing.T) {
			tr, api := scripted(func(n int, _ *http.Request) (*http.Response, error) {
				switch {
				case n > 0:
					return reply(200)(), nil
				case tc.fault != nil:
					return tc.fault(), nil
				}
				return nil, tc.err
			})
			code, err := status(ratepace.NewClient(tr).Transport, request(t.Context(), tc.method, "/", "payload", tc.header))
			if !tc.retried {
				assert.Len(t, api.seen(), 1)
				assert.Equal(t, tc.err, err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, 200, code)
			assert.Equal(t, "payload", api.seen()[1].body)
			assert.InDelta(t, 0.375, api.times()[1], 0.125)
		})
	}
}

func TestFaultRetries(t *testing.T) {
	do := func(t *testing.T, ctx context.Context, tr *ratepace.Transport) string {
		resp, err := ratepace.NewClient(tr).Do(request(ctx, "GET", "/", ""))
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return string(body)
	}
	inBubble(t, "a bare Transport leaves faults alone", func(t *testing.T) {
		tr, api := inTurn(reply(500))
		code, _ := status(tr, request(t.Context(), "GET", "/", ""))
		assert.Equal(t, 500, code)
		assert.Len(t, api.seen(), 1)
	})
	inBubble(t, "refusals and faults share one total", func(t *testing.T) {
		tr, api := inTurn(reply(500), reply(429), reply(502), reply(429), reply(503))
		tr.Retries = 4
		assert.Equal(t, "status 503", do(t, t.Context(), tr))
		assert.Len(t, api.seen(), 5)
	})
	inBubble(t, "Retry-After is obeyed and announced", func(t *testing.T) {
		tr, api := inTurn(reply(503, "Retry-After: 20"), reply(200))
		var waits []pacer.Reason
		tr.OnWait = func(w ratepace.Wait) { waits = append(waits, w.Reason) }
		assert.Equal(t, "status 200", do(t, t.Context(), tr))
		assert.Equal(t, []float64{0, 20}, api.times())
		assert.Equal(t, []pacer.Reason{pacer.ReasonFault}, waits)
	})
	inBubble(t, "each attempt is paced", func(t *testing.T) {
		tr, api := inTurn(reply(500, `RateLimit: "p";r=0;t=30`), reply(200))
		assert.Equal(t, "status 200", do(t, t.Context(), tr))
		assert.Equal(t, []float64{0, 31}, api.times())
	})
	for name, fault := range map[string]func() *http.Response{
		"Retry-After":     reply(503, "Retry-After: 30"),
		"an empty budget": reply(503, `RateLimit: "p";r=0;t=30`),
	} {
		inBubble(t, name+" past the deadline returns the fault", func(t *testing.T) {
			tr, api := inTurn(fault)
			assert.Equal(t, "status 503", do(t, within(t, 10*time.Second), tr))
			assert.Less(t, time.Since(api.start), time.Second)
		})
	}
	inBubble(t, "after a lost reply, a long wait is no WaitError", func(t *testing.T) {
		tr, _ := scripted(func(n int, _ *http.Request) (*http.Response, error) {
			if n == 0 {
				return counted(1, 50)(), nil
			}
			return nil, errLost
		})
		get(t, tr, "/", 1)
		_, err := ratepace.NewClient(tr).Do(request(within(t, 10*time.Second), "GET", "/", ""))
		assert.ErrorIs(t, err, errLost)
		assert.NotErrorIs(t, err, ratepace.ErrWaitTooLong)
	})
	inBubble(t, "cancelling ends the backoff", func(t *testing.T) {
		tr, api := inTurn(reply(503, "Retry-After: 30"))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := ratepace.NewClient(tr).Do(request(ctx, "GET", "/", ""))
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, time.Second, time.Since(api.start))
	})
	inBubble(t, "Timeout starts after the wait and is retried", func(t *testing.T) {
		tr, api := scripted(func(n int, req *http.Request) (*http.Response, error) {
			if n == 1 {
				<-req.Context().Done()
				return nil, req.Context().Err()
			}
			return counted(min(n, 1)*90, 30)(), nil
		})
		tr.Timeout = 5 * time.Second
		get(t, tr, "/", 1)
		assert.Equal(t, "status 200", do(t, t.Context(), tr))
		assert.InDeltaSlice(t, []float64{0, 31, 36.4}, api.times(), 0.2)
	})
}
