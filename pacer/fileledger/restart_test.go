package fileledger_test

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/internal/sim"
	"github.com/ratepace/ratepace/internal/statefile"
	"github.com/ratepace/ratepace/internal/statefile/accounts"
)

const day = 24 * time.Hour

// A machine runs processes that share a file and call one API. It is made inside a bubble.
type machine struct {
	*testing.T
	path  string
	api   *sim.Server
	rules []ratepace.Rule
}

func newMachine(t *testing.T, api sim.API, rules ...ratepace.Rule) *machine {
	return &machine{t, tempPath(t), sim.NewServer(api, 1), rules}
}

// roomy is an API that reports nothing and refuses nothing.
var roomy = sim.API{Limits: []sim.Limit{{Kind: sim.Bucket, Quota: 1e6, Window: time.Second}}, Dialect: sim.Bare}

func (m *machine) start() *ratepace.Transport {
	return &ratepace.Transport{Base: m.api, Ledger: open(m, m.path), Rules: m.rules, MaxWait: 5 * time.Minute, Logger: slog.New(slog.DiscardHandler)}
}

// call makes that many calls in turn, and returns how many were served.
func (m *machine) call(process *ratepace.Transport, calls int) (served int) {
	for range calls {
		resp, err := process.RoundTrip(sim.NewRequest([]byte("{}")))
		if err != nil {
			assert.ErrorIs(m, err, ratepace.ErrWaitTooLong)
			continue
		}
		if resp.Body.Close(); resp.StatusCode == http.StatusOK {
			served++
		}
	}
	return served
}

func (m *machine) refusals() int { return sim.Outcome{Events: m.api.Events()}.Refusals() }

// mostIn returns the most requests that the API got within any span of that length.
func (m *machine) mostIn(window time.Duration) (most int) {
	events := m.api.Events()
	for _, first := range events {
		n := 0
		for _, e := range events {
			if since := e.Sent.Sub(first.Sent); since >= 0 && since < window {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}

func (m *machine) file() *statefile.File {
	file, err := statefile.Open(m.path, slog.Default())
	require.NoError(m, err)
	m.Cleanup(func() { file.Close() })
	return file
}

func TestACronJobGetsItsQuotaEachDayAndNoMore(t *testing.T) {
	t.Parallel()
	for _, every := range []time.Duration{50 * time.Minute, 7 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			m := newMachine(t, roomy, ratepace.Rule{Quota: 5, Window: day})
			served := 0
			for range 4 * day / every {
				served += m.call(m.start(), 3)
				time.Sleep(every)
			}
			assert.Equal(t, 5, m.mostIn(day), every)
			assert.GreaterOrEqual(t, served, 18, every)
		})
	}
}

func TestACronJobWithinItsQuotaIsNeverHeld(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, roomy, ratepace.Rule{Quota: 30, Window: day})
		for hour := range 72 {
			require.Equal(t, 1, m.call(m.start(), 1), "hour %d", hour)
			time.Sleep(time.Hour)
		}
	})
}

func TestAShellLoopIsNeverRefused(t *testing.T) {
	t.Parallel()
	for _, kind := range []sim.Kind{sim.Clock, sim.First, sim.Bucket} {
		t.Run(kind.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMachine(t, sim.API{Limits: []sim.Limit{{Kind: kind, Quota: 20, Window: time.Minute}}})
				start := time.Now()
				for range 80 {
					require.Equal(t, 1, m.call(m.start(), 1))
				}
				assert.Zero(t, m.refusals())
				assert.Less(t, time.Since(start), 5*time.Minute)
			})
		})
	}
}

func TestProcessesAtOnceKeepToARule(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, roomy, ratepace.Rule{Quota: 20, Window: time.Minute})
		start := time.Now()
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() {
				time.Sleep(time.Duration(i) * 17 * time.Second)
				assert.Equal(t, 15, m.call(m.start(), 15))
			})
		}
		wg.Wait()
		assert.Equal(t, 20, m.mostIn(time.Minute))
		assert.Less(t, time.Since(start), 9*time.Minute, "150 calls need a little over 7")
	})
}

func TestALearnedLimitOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, sim.API{Limits: []sim.Limit{{Kind: sim.Bucket, Quota: 2, Window: time.Second}}, Dialect: sim.Bare})
		require.Equal(t, 300, m.call(m.start(), 300))
		learning := m.refusals()
		for range 20 {
			require.Equal(t, 10, m.call(m.start(), 10))
		}
		assert.LessOrEqual(t, m.refusals()-learning, 10, "5% of 200 calls")
	})
}

func TestSpendingIsReportedAgainToANewFile(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, roomy, ratepace.Rule{Quota: 10, Window: day})
		a, b := m.start(), m.start()
		require.Equal(t, 8, m.call(a, 4)+m.call(b, 4))
		if err := os.Remove(m.path); err != nil {
			t.Skip("an open file cannot be deleted here:", err)
		}
		time.Sleep(time.Minute)
		for range 5 {
			m.call(a, 1)
			m.call(b, 1)
		}
		m.call(m.start(), 5)
		assert.Equal(t, 10, m.mostIn(day))
	})
}

func TestALockedFileHandsBackNoQuota(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, roomy, ratepace.Rule{Quota: 5, Window: day})
		require.Equal(t, 3, m.call(m.start(), 3))
		holder, resume := m.file().Table(""), make(chan struct{})
		go func() {
			assert.NoError(t, holder.Update(context.Background(), func(*statefile.Tx) error { <-resume; return nil }))
		}()
		synctest.Wait()

		start, process := time.Now(), m.start()
		assert.Equal(t, 2, m.call(process, 5))
		assert.Less(t, time.Since(start), 2*statefile.Patience)

		close(resume)
		for range 3 {
			time.Sleep(time.Minute)
			m.call(process, 1)
		}
		time.Sleep(time.Second) // the process reports aside from its calls
		assert.Zero(t, m.call(m.start(), 5), "what was spent meanwhile is in the file")
	})
}

func TestARunningProcessHearsThatItIsToForget(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, roomy, ratepace.Rule{Quota: 2, Window: day})
		process := m.start()
		require.Equal(t, 2, m.call(process, 3))
		hosts, err := accounts.New(m.file()).Forget(t.Context(), func(string) bool { return true })
		require.NoError(t, err)
		assert.Len(t, hosts, 1)

		assert.Equal(t, 2, m.call(process, 2), "from the very next call")
		assert.Zero(t, m.call(process, 3))
	})
}

// callAs makes one call with a key, and reports whether it was sent.
func (m *machine) callAs(process *ratepace.Transport, key string) bool {
	req := sim.NewRequest([]byte("{}"))
	req.Header.Set("Authorization", "Bearer "+key)
	resp, err := process.RoundTrip(req)
	return err == nil && resp.Body.Close() == nil
}

func TestAWaitForASharedRuleDoesNotShortenAnother(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const gap = 10 * time.Second
		m := newMachine(t, roomy, ratepace.Rule{Quota: 1, Window: gap}, ratepace.Rule{Quota: 2, Window: time.Minute, Shared: true})
		other := m.start()
		require.True(t, m.callAs(other, "a") && m.callAs(other, "b"))
		require.Equal(t, 2, m.call(m.start(), 2))
		events := m.api.Events()
		assert.GreaterOrEqual(t, events[3].Sent.Sub(events[2].Sent), gap)
	})
}

func TestARunningProcessHearsThatASharedRuleIsForgotten(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, roomy, ratepace.Rule{Quota: 2, Window: day, Shared: true})
		process := m.start()
		require.True(t, m.callAs(process, "a"))
		require.True(t, m.callAs(process, "a"))
		m.start().Forget(sim.NewRequest(nil))
		assert.True(t, m.callAs(process, "a"))
	})
}
