package ratepace_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer"
)

func TestWaitError(t *testing.T) {
	for name, tc := range map[string]struct {
		ctx      func(*testing.T) context.Context
		maxWait  time.Duration
		deadline bool
	}{
		"deadline":          {func(t *testing.T) context.Context { return within(t, 10*time.Second) }, 0, true},
		"Transport.MaxWait": {(*testing.T).Context, 10 * time.Second, false},
		"Hints.MaxWait":     {func(t *testing.T) context.Context { return hinted(t, ratepace.Hints{MaxWait: time.Second}) }, time.Hour, false},
		"no waiting":        {func(t *testing.T) context.Context { return hinted(t, ratepace.Hints{MaxWait: -1}) }, 0, false},
	} {
		inBubble(t, name, func(t *testing.T) {
			tr, api := countdown(0, 30)
			tr.MaxWait = tc.maxWait
			succeed(t, tr, request(t.Context(), "POST", "/?api_key=hunter2", "", "Authorization: Bearer hunter2"))

			body := track("{}")
			req := request(tc.ctx(t), "POST", "/?api_key=hunter2", "", "Authorization: Bearer hunter2")
			req.Body = body
			_, err := status(tr, req)

			var wait *ratepace.WaitError
			require.ErrorAs(t, err, &wait)
			assert.ErrorIs(t, err, ratepace.ErrWaitTooLong)
			assert.Equal(t, tc.deadline, wait.Is(context.DeadlineExceeded))
			assert.Equal(t, "refunds", wait.Limit)
			assert.Equal(t, pacer.ReasonEmpty, wait.Reason)
			assert.Equal(t, 31*time.Second, time.Until(wait.Until))
			assert.Regexp(t, `^ratepace: .*"refunds".*2000-01-01T00:00:31Z$`, err.Error())
			assert.NotContains(t, fmt.Sprintf("%v %+v", err, tr.Budgets()), "hunter2")
			assert.Zero(t, time.Since(api.start), "it fails at once")
			assert.Len(t, api.seen(), 1)
			assert.EqualValues(t, 1, body.closed.Load())
		})
	}
	inBubble(t, "it is not returned after a redirect, when the first request has been sent", func(t *testing.T) {
		tr, _ := inTurn(reply(303, "Location: /refunds/1", `RateLimit: "p";r=0;t=30`))
		_, err := ratepace.NewClient(tr).Do(request(within(t, time.Second), "POST", "/refunds", "{}"))
		var wait *ratepace.WaitError
		assert.NotErrorAs(t, err, &wait)
		assert.NotErrorIs(t, err, ratepace.ErrWaitTooLong)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
	inBubble(t, "the default MaxWait covers an hour and no more", func(t *testing.T) {
		tr, _ := inTurn(reply(200, `RateLimit: "p";r=0;t=3600`), reply(200, `RateLimit: "p";r=0;t=4000`))
		get(t, tr, "/", 2)
		_, err := status(tr, request(t.Context(), "GET", "/", ""))
		assert.ErrorIs(t, err, ratepace.ErrWaitTooLong)
	})
	inBubble(t, "a new pause fails those in the queue who cannot sit it out", func(t *testing.T) {
		tr, api := scripted(func(n int, _ *http.Request) (*http.Response, error) {
			time.Sleep(100 * time.Millisecond)
			return counted(min(n, 1)*90, 30)(), nil
		})
		crowd(9, func(i int) {
			ctx := [...]context.Context{t.Context(), within(t, 9*time.Second), hinted(t, ratepace.Hints{MaxWait: time.Second})}[i%3]
			if _, err := status(tr, request(ctx, "GET", "/", "")); i%3 == 0 {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, ratepace.ErrWaitTooLong)
				assert.Equal(t, 100*time.Millisecond, time.Since(api.start))
			}
		})()
	})
	inBubble(t, "time behind others is not bounded by MaxWait", func(t *testing.T) {
		tr, api := countdown(99, 60)
		tr.MaxWait = 2 * time.Minute
		crowd(1000, func(int) { get(t, tr, "/", 1) })()
		assert.Len(t, api.seen(), 1000)
	})
	inBubble(t, "a deadline that passes in the queue says that nothing was sent", func(t *testing.T) {
		tr, _ := inTurn(reply(200))
		tr.MaxInFlight = 1
		resp, err := tr.RoundTrip(request(t.Context(), "GET", "/", ""))
		require.NoError(t, err)
		defer resp.Body.Close()
		_, err = status(tr, request(within(t, time.Second), "GET", "/", ""))
		assert.ErrorIs(t, err, ratepace.ErrWaitTooLong)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestCancelLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, api := countdown(1, 38)
		get(t, tr, "/", 1)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		wait := crowd(1, func(int) {
			_, err := status(tr, request(ctx, "GET", "/", ""))
			assert.Equal(t, context.Canceled, err)
			assert.Equal(t, time.Second, time.Since(api.start))
		})
		get(t, tr, "/", 1)
		wait()
		assert.InDeltaSlice(t, []float64{0, 18.5}, api.times(), 0.01, "the next caller has its slot")
	})
}

func TestPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, api := countdown(10, 50)
		get(t, tr, "/", 1)
		crowd(6, func(i int) {
			priority := []int{0, -1, 0, 5, 0, 5}[i]
			succeed(t, tr, request(hinted(t, ratepace.Hints{Priority: priority}), "POST", "/", fmt.Sprint(i)))
		})()
		var order string
		for _, h := range api.seen() {
			order += h.body
		}
		assert.Equal(t, "350241", order)
	})
}

func TestHintsMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, _ := inTurn(reply(200, `RateLimit-Policy: "t";q=1000;qu="tokens";w=60`, `RateLimit: "t";r=100;t=30`))
		get(t, tr, "/", 1)
		cost := map[string]float64{"tokens": 500}
		ctx := ratepace.WithHints(t.Context(), ratepace.Hints{MaxWait: -1, Cost: cost})
		ctx = ratepace.WithHints(ctx, ratepace.Hints{Priority: 1, Cost: map[string]float64{"images": 1}})
		cost["tokens"] = 1
		_, err := status(tr, request(ctx, "GET", "/", ""))
		assert.ErrorIs(t, err, ratepace.ErrWaitTooLong)
	})
}

func TestWaitsAreAnnounced(t *testing.T) {
	inBubble(t, "before they begin", func(t *testing.T) {
		tr, api := countdown(1, 38)
		var got []string
		tr.OnWait = func(w ratepace.Wait) {
			got = append(got, fmt.Sprintf("%.1f-%.1f %s: %s", time.Since(api.start).Seconds(), w.Until.Sub(api.start).Seconds(), w.Limit, w.Reason))
			assert.Len(t, tr.Budgets(), 1, "a hook may use the Transport")
		}
		get(t, tr, "/", 3)
		assert.Equal(t, []string{"0.0-18.5 refunds: spacing", "18.5-39.0 refunds: budget spent"}, got)
	})
	inBubble(t, "the log has each long pause once", func(t *testing.T) {
		var log bytes.Buffer
		tr, _ := inTurn(counted(0, 30), reply(200, `RateLimit: "hourly";r=0;t=600`), reply(200, `RateLimit: "hourly";r=900;t=3600`))
		tr.Logger = slog.New(slog.NewTextHandler(&log, nil))
		get(t, tr, "/", 2)
		assert.Empty(t, log.String())
		crowd(20, func(int) { get(t, tr, "/", 1) })()
		assert.Equal(t, 1, strings.Count(log.String(), "\n"))
		assert.Contains(t, log.String(), "limit=hourly")
	})
}

func TestPanicsReleaseTheSlot(t *testing.T) {
	for _, where := range []string{"Base", "Parse", "OnWait"} {
		inBubble(t, where, func(t *testing.T) {
			armed := false
			trap := func(here string) {
				if armed && here == where {
					panic(where)
				}
			}
			tr, _ := scripted(func(n int, _ *http.Request) (*http.Response, error) {
				trap("Base")
				return counted(9-n, 50)(), nil
			})
			tr.MaxInFlight = 1
			tr.OnWait = func(ratepace.Wait) { trap("OnWait") }
			tr.Parse = func(resp *http.Response, now time.Time) pacer.Reading {
				trap("Parse")
				return ratepace.Parse(resp, now)
			}
			get(t, tr, "/", 1)
			armed = true
			assert.PanicsWithValue(t, where, func() { get(t, tr, "/", 1) })
			armed = false
			succeed(t, tr, request(within(t, time.Minute), "GET", "/", ""))
			assert.Zero(t, tr.Budgets()[0].InFlight+tr.Budgets()[0].Waiting)
		})
	}
}
