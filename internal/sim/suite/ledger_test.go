package suite

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/internal/sim"
	"github.com/ratepace/ratepace/internal/sim/simclient"
	"github.com/ratepace/ratepace/pacer"
	"github.com/ratepace/ratepace/pacer/fileledger"
)

// A slowLedger is a Ledger that is a round trip away.
type slowLedger struct {
	pacer.Ledger
	roundTrip time.Duration
}

func (l slowLedger) Exchange(ctx context.Context, x ledger.Exchange) (ledger.Statement, error) {
	time.Sleep(l.roundTrip / 2)
	defer time.Sleep(l.roundTrip / 2)
	return l.Ledger.Exchange(ctx, x)
}

// inTurn hands each request to the next of several clients.
type inTurn struct {
	clients []http.RoundTripper
	next    atomic.Int64
}

func (c *inTurn) RoundTrip(req *http.Request) (*http.Response, error) {
	return c.clients[int(c.next.Add(1))%len(c.clients)].RoundTrip(req)
}

// fleet returns processes that take turns at the calls. In each run they share a
// new ledger, which is a round trip away.
func fleet(t *testing.T, strategy pacer.Strategy, processes int, roundTrip time.Duration) sim.Client {
	return func(base http.RoundTripper, s sim.Setup) http.RoundTripper {
		file, err := fileledger.Open(filepath.Join(t.TempDir(), "state.db"))
		if !assert.NoError(t, err) {
			return base
		}
		s.Cleanup(func() { assert.NoError(t, file.Close()) })
		var all inTurn
		for i := range processes {
			away := roundTrip + time.Duration(i)*time.Microsecond // so that no two reach it at one instant
			all.clients = append(all.clients, simclient.Sharing(strategy, slowLedger{file, away})(base, s))
		}
		return &all
	}
}

// paced returns the client that the flags ask for: one process alone, or a fleet.
func paced(t *testing.T, strategy pacer.Strategy) sim.Client {
	if *fleetSize > 0 {
		return fleet(t, strategy, *fleetSize, time.Millisecond)
	}
	return simclient.Paced(strategy)
}

// What one process has found of a limit's reach must not mislead the others.
func TestReachInAFleet(t *testing.T) {
	skipUnlessThorough(t)
	for _, row := range sim.Reach() {
		t.Run(row.Name, func(t *testing.T) {
			name, _, _ := strings.Cut(row.Name, ",")
			if kind, known := knownInAFleet[name]; known {
				t.Skip("known to miss:", kind)
			}
			checkRow(t, row, fleet(t, pacer.Balanced, 3, time.Millisecond))
		})
	}
}

// Processes that find a counter by different items must keep it in one account.
func TestAFleetSharesASecondCounter(t *testing.T) {
	checkRow(t, sim.SecondCounter(), fleet(t, pacer.Balanced, 3, time.Millisecond))
}

// Refusals that come back together must not each wait their turn at the ledger.
func TestABurstOfRefusals(t *testing.T) {
	for _, c := range []struct {
		calls           int
		wait, roundTrip time.Duration
	}{{500, time.Second, 20 * time.Millisecond}, {200, 3 * time.Second, 50 * time.Millisecond}} {
		t.Run(fmt.Sprint(c.calls), func(t *testing.T) {
			checkRow(t, sim.RefusedAtOnce(c.calls, c.wait), fleet(t, pacer.Balanced, 1, c.roundTrip))
		})
	}
}
