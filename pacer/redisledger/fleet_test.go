package redisledger_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer"
	"github.com/ratepace/ratepace/pacer/redisledger"
	"github.com/ratepace/ratepace/server"
)

const secret = "sk-live-secret"

// An api is a real limiter that keeps a tally of what it sees.
type api struct {
	*httptest.Server
	mu       sync.Mutex
	refused  int
	byWindow map[int64]int
	byMember map[string]int
}

func newAPI(t *testing.T, p server.Policy) *api {
	a := &api{byWindow: map[int64]int{}, byMember: map[string]int{}}
	p.Name = "fleet"
	limiter, err := server.New(server.Config{Policies: []server.Policy{p}, OnDecision: func(r *http.Request, d server.Decision) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if d.Refused {
			a.refused++
			return
		}
		a.byWindow[time.Now().UnixNano()/int64(p.Window)]++
		a.byMember[r.Header.Get("Member")]++
	}})
	require.NoError(t, err)
	a.Server = httptest.NewServer(limiter.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	t.Cleanup(a.Close)
	return a
}

// A member stands for one process: it shares nothing with another but Redis.
type member struct {
	*ratepace.Transport
	name   string
	trips  atomic.Int64
	warned atomic.Int64
}

func newMember(t *testing.T, name string, addrs ...string) *member {
	m := &member{name: name}
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs})
	client.AddHook(m)
	base := &http.Transport{}
	t.Cleanup(func() {
		client.Close()
		base.CloseIdleConnections()
	})
	m.Transport = &ratepace.Transport{Base: base, Ledger: redisledger.New(client), Logger: slog.New(slog.NewTextHandler(m, nil))}
	return m
}

func newFleet(t *testing.T, n int, strategy pacer.Strategy, addrs ...string) []*member {
	fleet := make([]*member, n)
	for i := range fleet {
		fleet[i] = newMember(t, fmt.Sprint(i), addrs...)
		fleet[i].Strategy = strategy
	}
	return fleet
}

// Write receives the member's log.
func (m *member) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "ledger") {
		m.warned.Add(1)
	}
	return len(line), nil
}

func (m *member) DialHook(next redis.DialHook) redis.DialHook { return next }

func (m *member) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (m *member) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if strings.HasPrefix(cmd.Name(), "eval") {
			m.trips.Add(1)
		}
		return next(ctx, cmd)
	}
}

func (m *member) get(ctx context.Context, url string) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+secret)
	req.Header.Set("Member", m.name)
	resp, err := m.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// work has the fleet's workers share out the jobs, and checks that each succeeds.
func work(t *testing.T, fleet []*member, workers, jobs int, url string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var begun atomic.Int64
	var wg sync.WaitGroup
	for _, m := range fleet {
		for range workers {
			wg.Go(func() {
				for i := begun.Add(1); i <= int64(jobs); i = begun.Add(1) {
					status, err := m.get(ctx, fmt.Sprint(url, "/jobs/", i))
					assert.NoError(t, err)
					assert.Equal(t, http.StatusOK, status)
				}
			})
		}
	}
	wg.Wait()
}

func trips(fleet []*member) (n int) {
	for _, m := range fleet {
		n += int(m.trips.Load())
	}
	return n
}
