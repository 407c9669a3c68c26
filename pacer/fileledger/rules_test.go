package fileledger_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer"
)

// These tests are that processes which share a rule neither exceed it nor waste it.

// A process is a Pacer whose ledger can be slow or down.
type process struct {
	pacer.Pacer
	file pacer.Ledger
	down atomic.Bool
	lag  func(ledger.Exchange) time.Duration // may be nil
}

func (p *process) Exchange(ctx context.Context, x ledger.Exchange) (ledger.Statement, error) {
	if p.down.Load() {
		return ledger.Statement{}, errors.New("the ledger is down")
	}
	if p.lag != nil {
		time.Sleep(p.lag(x))
	}
	return p.file.Exchange(ctx, x)
}

// send makes n calls in turn, and returns how many were sent. Each reply says that it used so many tokens, if any.
func (p *process) send(r pacer.Request, n int, tokens float64) (sent int) {
	for range n {
		ticket, err := p.Admit(context.Background(), r)
		if err != nil {
			continue
		}
		time.Sleep(50 * time.Millisecond)
		if ticket.Done(pacer.OutcomeServed, pacer.Reading{}) && tokens > 0 {
			ticket.Used(map[string]float64{"tokens": tokens})
		}
		ticket.Release()
		sent++
	}
	return sent
}

// onOneFile runs a test in a bubble. Each call of start is a new process on the same file.
func onOneFile(t *testing.T, name string, test func(t *testing.T, start func() *process)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			path := tempPath(t)
			test(t, func() *process {
				p := &process{file: open(t, path)}
				p.Ledger, p.Logger = p, slog.New(slog.DiscardHandler)
				return p
			})
			time.Sleep(time.Minute) // for exchanges whose callers have left
		})
	})
}

func under(rules ...pacer.Rule) pacer.Request {
	return pacer.Request{Scope: [32]byte{1}, Origin: [32]byte{2}, Rules: rules, MaxWait: 5 * time.Minute}
}

func TestProcessesDoNotExceedARule(t *testing.T) {
	onOneFile(t, "each makes one call, which uses more than its estimate", func(t *testing.T, start func() *process) {
		r, sent := under(pacer.Rule{Quota: 10_000, Window: day, Unit: "tokens"}), 0
		r.Estimates = map[string]float64{"tokens": 100}
		for range 20 {
			sent += start().send(r, 1, 2000)
		}
		assert.Equal(t, 5, sent)
	})
	onOneFile(t, "one starts after another's outage", func(t *testing.T, start func() *process) {
		r, a := under(pacer.Rule{Quota: 10, Window: day}), start()
		sent := a.send(r, 2, 0)
		a.down.Store(true)
		sent += a.send(r, 6, 0)
		a.down.Store(false)
		time.Sleep(time.Minute)
		sent += a.send(r, 5, 0)
		time.Sleep(time.Minute)
		assert.Equal(t, 10, sent+start().send(r, 10, 0))
	})
	onOneFile(t, "two spend during one outage", func(t *testing.T, start func() *process) {
		r, a, b := under(pacer.Rule{Quota: 20, Window: day}), start(), start()
		both := func(n int, down bool) int {
			a.down.Store(down)
			b.down.Store(down)
			time.Sleep(time.Minute)
			return a.send(r, n, 0) + b.send(r, n, 0)
		}
		sent := both(1, false) + both(5, true)
		for range 20 {
			sent += both(1, false)
		}
		assert.Equal(t, 20, sent)
	})
	onOneFile(t, "the booking of a shared rule is slow", func(t *testing.T, start func() *process) {
		const gap = 2 * time.Second
		r, p := under(pacer.Rule{Quota: 1, Window: gap}, pacer.Rule{Quota: 100, Window: time.Minute, Shared: true}), start()
		var slow atomic.Bool
		p.lag = func(x ledger.Exchange) time.Duration {
			if ofOrigin := x.Scope[:2] == "02"; ofOrigin && slow.Swap(false) {
				return gap * 3 / 4
			}
			return 0
		}
		p.send(r, 1, 0)
		slow.Store(true)
		p.send(r, 1, 0)
		second := time.Now()
		p.send(r, 1, 0)
		assert.GreaterOrEqual(t, time.Since(second), gap)
	})
}

func TestProcessesDoNotWasteARule(t *testing.T) {
	onOneFile(t, "each makes one call, which uses less than its estimate", func(t *testing.T, start func() *process) {
		r := under(pacer.Rule{Quota: 10_000, Window: day, Unit: "tokens"})
		r.Estimates = map[string]float64{"tokens": 4000}
		for i := range 20 {
			require.Equal(t, 1, start().send(r, 1, 100), "process %d", i)
		}
	})
	onOneFile(t, "calls never reach the server", func(t *testing.T, start func() *process) {
		r, p := under(pacer.Rule{Quota: 10, Window: day}), start()
		p.send(r, 2, 0)
		for range 7 {
			ticket, err := p.Admit(t.Context(), r)
			require.NoError(t, err)
			ticket.Done(pacer.OutcomeUnsent, pacer.Reading{})
		}
		assert.Equal(t, 8, start().send(r, 10, 0))
	})
	onOneFile(t, "calls are cancelled while the ledger is asked", func(t *testing.T, start func() *process) {
		r, p := under(pacer.Rule{Quota: 5, Window: day}), start()
		p.lag = func(ledger.Exchange) time.Duration { return 3 * time.Millisecond }
		for range 5 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			_, err := p.Admit(ctx, r)
			require.ErrorIs(t, err, context.Canceled)
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 5, start().send(r, 6, 0))
	})
	onOneFile(t, "calls fail at a shared rule", func(t *testing.T, start func() *process) {
		r, sent := under(pacer.Rule{Quota: 5, Window: day}, pacer.Rule{Quota: 1, Window: time.Minute, Shared: true}), 0
		r.MaxWait = -1
		for range 60 {
			sent += start().send(r, 1, 0)
			time.Sleep(10 * time.Second)
		}
		assert.Equal(t, 5, sent)
	})
	onOneFile(t, "one comes back after the record has expired", func(t *testing.T, start func() *process) {
		r, idle, busy := under(pacer.Rule{Quota: 20, Window: time.Hour}), start(), start()
		idle.send(r, 1, 0)
		time.Sleep(2 * time.Hour)
		for range 30 {
			require.Equal(t, 1, busy.send(r, 1, 0))
			time.Sleep(10 * time.Minute)
		}
		assert.Equal(t, 2, idle.send(r, 1, 0)+busy.send(r, 1, 0))
	})
	onOneFile(t, "an idle scope is dropped", func(t *testing.T, start func() *process) {
		r, p := under(pacer.Rule{Quota: 10, Window: day}), start()
		p.send(r, 9, 0)
		time.Sleep(20 * time.Hour)
		p.send(r, 1, 0)
		time.Sleep(5 * time.Hour)
		p.send(pacer.Request{Scope: [32]byte{9}}, 1, 0)
		assert.Equal(t, 9, p.send(r, 10, 0))
	})
}

func TestPausesThatAreToldAtOnceAllReachANewProcess(t *testing.T) {
	onOneFile(t, "two routes", func(t *testing.T, start func() *process) {
		get := func(path string) pacer.Request {
			return pacer.Request{Method: "GET", Path: path, MaxWait: 5 * time.Minute}
		}
		a, b := start(), start()
		first, err := a.Admit(t.Context(), get("/exports"))
		require.NoError(t, err)
		second, err := b.Admit(t.Context(), get("/imports"))
		require.NoError(t, err)
		first.Done(pacer.OutcomeServed, pacer.Reading{Refused: true, RetryAfter: 2 * time.Hour})
		second.Done(pacer.OutcomeServed, pacer.Reading{Refused: true, RetryAfter: time.Hour})
		time.Sleep(time.Minute)

		for _, path := range []string{"/exports", "/imports"} {
			assert.Zero(t, start().send(get(path), 1, 0), path)
		}
		time.Sleep(time.Hour)
		assert.Equal(t, 1, b.send(get("/imports"), 1, 0), "the other route's longer pause is not taken for its own")
	})
}

func TestForgetDuringADrawGivesTheWholeRuleBack(t *testing.T) {
	const lag = 10 * time.Millisecond
	for _, after := range []time.Duration{lag / 2, 3 * lag / 2} { // during the scope's draw, and during the origin's
		onOneFile(t, after.String(), func(t *testing.T, start func() *process) {
			p, api := start(), &countedAPI{quota: 10, window: day}
			p.lag = func(ledger.Exchange) time.Duration { return lag }
			r := under(pacer.Rule{Quota: 10, Window: day, Shared: true})
			require.Equal(t, 9, api.call(p, r, 9))

			api.used = 0
			first := make(chan int)
			go func() { first <- api.call(p, r, 1) }()
			time.Sleep(after)
			p.Forget(r)
			assert.Equal(t, 10, <-first+api.call(p, r, 15))
		})
	}
}

func TestRejoiningKeepsACountThatIsNewerThanTheLedgers(t *testing.T) {
	onOneFile(t, "", func(t *testing.T, start func() *process) {
		a, b, api := start(), start(), &countedAPI{quota: 100, window: time.Hour}
		for range 10 {
			api.call(a, under(), 1)
			api.call(b, under(), 1)
		}
		api.used = 99 // by another program
		api.call(b, under(), 1)

		a.down.Store(true)
		time.Sleep(time.Hour + 5*time.Second)
		require.Equal(t, 2, api.call(a, under(), 2))
		a.down.Store(false)
		for range 15 {
			time.Sleep(time.Second)
			require.Equal(t, 1, api.call(a, under(), 1))
		}
	})
}

// A countedAPI has a window that a request opens, and says how much of it is left. It takes one call at a time.
type countedAPI struct {
	quota, used float64
	window      time.Duration
	end         time.Time
}

// call has p make n calls in turn, and returns how many were served.
func (a *countedAPI) call(p *process, r pacer.Request, n int) (served int) {
	for range n {
		ticket, err := p.Admit(context.Background(), r)
		if err != nil {
			continue
		}
		time.Sleep(50 * time.Millisecond)
		if time.Now().After(a.end) {
			a.end, a.used = time.Now().Add(a.window), 0
		}
		refused := a.used >= a.quota
		if !refused {
			a.used, served = a.used+1, served+1
		}
		l := pacer.Limit{Quota: a.quota, Remaining: a.quota - a.used, HasRemaining: true, Reset: time.Until(a.end), HasReset: true}
		ticket.Done(pacer.OutcomeServed, pacer.Reading{Refused: refused, Limits: []pacer.Limit{l}})
		ticket.Release()
	}
	return served
}
