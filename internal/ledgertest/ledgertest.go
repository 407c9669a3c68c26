// Package ledgertest holds a store to the contract of package ledger.
//
// The suite runs on the real clock, which is all that Redis has. Its durations are
// hours, and it compares them to within a minute, so that load cannot fail it.
package ledgertest

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/ledger"
)

// A Store is what a pacer needs of a ledger.
type Store interface {
	Exchange(context.Context, ledger.Exchange) (ledger.Statement, error)
}

// Run tests the store that connect reaches. Each call of connect stands for another process.
func Run(t *testing.T, connect func(*testing.T) Store) {
	for name, test := range map[string]func(scope){
		"a new account starts with what is left":       testOpening,
		"a draw takes from every account or none":      testAllOrNone,
		"a draw needs Need and takes Cost":             testNeed,
		"only the current revision raises the ceiling": testRaising,
		"AtMost lowers the ceiling":                    testAtMost,
		"a pause denies every draw":                    testPause,
		"the newest note is kept":                      testNotes,
		"a draw may wait for a refill":                 testRefill,
		"slots keep their gap":                         testGap,
		"one probe passes an empty account":            testProbe,
		"a scope can be forgotten":                     testForget,
		"accounts expire":                              testExpiry,
		"processes at once take no more than there is": testRace,
	} {
		t.Run(name, func(t *testing.T) { test(scope{t, connect, connect(t), rand.Text()}) })
	}
}

// A scope is one process's view of a scope that no other test uses.
type scope struct {
	*testing.T
	connect func(*testing.T) Store
	store   Store
	id      string
}

type entry = ledger.Entry

func (s scope) otherProcess() scope { s.store = s.connect(s.T); return s }
func (s scope) otherScope() scope   { s.id = rand.Text(); return s }

func (s scope) send(x ledger.Exchange, entries ...entry) ledger.Statement {
	s.Helper()
	if x.Scope, x.Entries = s.id, entries; x.Keep == 0 {
		x.Keep = time.Hour
	}
	st, err := s.store.Exchange(s.Context(), x)
	require.NoError(s, err)
	require.Len(s, st.Balances, len(entries))
	return st
}

func (s scope) draw(entries ...entry) ledger.Statement {
	s.Helper()
	return s.send(ledger.Exchange{Draw: true}, entries...)
}

// report sends e without a draw.
func (s scope) report(e entry) ledger.Balance {
	s.Helper()
	st := s.send(ledger.Exchange{}, e)
	assert.False(s, st.Granted)
	return st.Balances[0]
}

func (s scope) balance(account string) ledger.Balance { return s.report(entry{Account: account}) }

func (s scope) about(want, got time.Duration) {
	s.Helper()
	assert.InDelta(s, want.Minutes(), got.Minutes(), 1)
}

// one draws a unit from an account that opens with left.
func one(account string, left float64) entry {
	return entry{Account: account, Left: left, Cost: 1, Need: 1}
}

func testOpening(s scope) {
	b := s.report(entry{Account: "a", Left: 9, Label: ledger.Label{Quota: 9}})
	assert.EqualValues(s, 9, b.Ceiling)
	assert.NotZero(s, b.Revision)
	assert.Negative(s, b.LastSlot)
	assert.LessOrEqual(s, b.Pause, time.Duration(0))
	assert.Empty(s, b.Note)

	assert.EqualValues(s, 2, s.draw(one("a", 2)).Balances[0].Ceiling, "looking opens no account")
	other := s.otherProcess()
	assert.True(s, other.draw(one("a", 100)).Granted)
	st := other.draw(one("a", 100))
	assert.False(s, st.Granted)
	assert.Zero(s, st.Delay)
	assert.EqualValues(s, 2, st.Balances[0].Taken)
	assert.EqualValues(s, 3, st.Balances[0].Draws)
	assert.True(s, s.otherScope().draw(one("a", 1)).Granted)
}

func testAllOrNone(s scope) {
	assert.True(s, s.draw(one("wide", 5), one("narrow", 1), entry{Account: "free"}).Granted)
	assert.False(s, s.draw(one("wide", 5), one("narrow", 1)).Granted)
	assert.EqualValues(s, 1, s.balance("wide").Taken)
	assert.Zero(s, s.balance("free").Draws)
	assert.EqualValues(s, 1, s.report(one("wide", 5)).Taken, "a cost without Draw takes nothing")
}

func testNeed(s scope) {
	assert.False(s, s.draw(entry{Account: "a", Left: 3, Cost: 1, Need: 4}).Granted)
	assert.EqualValues(s, 10, s.draw(entry{Account: "a", Cost: 10, Need: 3}).Balances[0].Taken)

	tenth := entry{Account: "b", Left: 0.3, Cost: 0.1, Need: 0.1}
	for _, want := range []bool{true, true, true, false} {
		assert.Equal(s, want, s.draw(tenth).Granted, "rounding loses no draw")
	}
}

func testRaising(s scope) {
	revision := s.draw(one("a", 5)).Balances[0].Revision
	assert.EqualValues(s, 5, s.report(entry{Account: "a", Ceiling: 8, Revision: revision - 1}).Ceiling)
	assert.EqualValues(s, 5, s.report(entry{Account: "a", Ceiling: 3, Revision: revision}).Ceiling)
	s.report(entry{Account: "a", Ceiling: 8, Revision: revision})
	b := s.otherProcess().balance("a")
	assert.EqualValues(s, 8, b.Ceiling)
	assert.Equal(s, revision, b.Revision)
}

func testAtMost(s scope) {
	revision := s.draw(one("a", 10)).Balances[0].Revision
	assert.Zero(s, s.report(entry{Account: "a", HasAtMost: true, AtMost: 8.5}).Cut, "less than a unit is noise")

	b := s.report(entry{Account: "a", HasAtMost: true, AtMost: 4, AtMostAge: time.Hour})
	assert.EqualValues(s, 5, b.Cut)
	assert.EqualValues(s, 5, b.Ceiling)
	assert.NotEqual(s, revision, b.Revision)
	assert.EqualValues(s, 5, s.report(entry{Account: "a", Ceiling: 10, Revision: revision}).Ceiling)

	s.report(entry{Account: "a", Ceiling: 20, Revision: b.Revision})
	assert.Zero(s, s.report(entry{Account: "a", HasAtMost: true, AtMostAge: time.Hour}).Cut, "it predates the rise")
	assert.EqualValues(s, 19, s.report(entry{Account: "a", HasAtMost: true}).Cut)
}

func testPause(s scope) {
	s.report(entry{Account: "scope", Pause: 3 * time.Hour})
	s.about(3*time.Hour, s.report(entry{Account: "scope", Pause: time.Hour}).Pause)

	st := s.otherProcess().send(ledger.Exchange{Draw: true, Patience: 9 * time.Hour}, entry{Account: "scope"}, one("a", 5))
	assert.False(s, st.Granted)
	s.about(3*time.Hour, st.Balances[0].Pause)
	assert.Zero(s, st.Balances[1].Taken)
	assert.True(s, s.draw(one("a", 5)).Granted)

	const centuries = 250 * 365 * 24 * time.Hour
	s.report(entry{Account: "long", Pause: centuries})
	s.about(centuries, s.balance("long").Pause)
}

func testNotes(s scope) {
	const text = `{"name":"'; -- é \" }"}`
	first := s.report(entry{Account: "a", Note: []byte(text), NoteAge: 2 * time.Hour})
	s.report(entry{Account: "a", Note: []byte("older"), NoteAge: 3 * time.Hour})
	b := s.otherProcess().balance("a")
	assert.Equal(s, text, string(b.Note))
	assert.Equal(s, first.NoteID, b.NoteID)
	s.about(2*time.Hour, b.NoteAge)

	b = s.report(entry{Account: "a", Note: []byte("newer"), NoteAge: time.Hour})
	assert.Equal(s, "newer", string(b.Note))
	assert.NotEqual(s, first.NoteID, b.NoteID)

	st := s.send(ledger.Exchange{}, entry{Account: "a"}, entry{Account: "a", Note: []byte("newest")})
	assert.Equal(s, "newer", string(st.Balances[0].Note), "an entry shows what a later one replaces")
	assert.Equal(s, "newest", string(s.balance("a").Note))
}

func testRefill(s scope) {
	hourly := entry{Account: "a", Cost: 1, Need: 1, Rate: 1 / time.Hour.Seconds()}
	patient := ledger.Exchange{Draw: true, Patience: 150 * time.Minute}
	assert.False(s, s.draw(hourly).Granted)
	for _, delay := range []time.Duration{time.Hour, 2 * time.Hour} {
		st := s.send(patient, hourly)
		assert.True(s, st.Granted)
		s.about(delay, st.Delay)
	}
	assert.False(s, s.send(patient, hourly).Granted)
	assert.False(s, s.send(patient, one("no rate", 0)).Granted)
	assert.False(s, s.send(patient, entry{Account: "slow", Cost: 1, Need: 1, Rate: 1e-300}).Granted)
}

func testGap(s scope) {
	spaced := entry{Account: "a", Left: 9, Cost: 1, Need: 1, Gap: time.Hour}
	patient := ledger.Exchange{Draw: true, Patience: 150 * time.Minute}
	for _, delay := range []time.Duration{0, time.Hour, 2 * time.Hour, patient.Patience} {
		st := s.send(patient, spaced)
		assert.True(s, st.Granted)
		s.about(delay, st.Delay)
	}

	spaced.Gap = -9 * time.Hour
	st := s.send(patient, spaced)
	assert.Zero(s, st.Delay, "a negative gap goes ahead of booked slots")
	s.about(patient.Patience, st.Balances[0].LastSlot)
	s.about(patient.Patience, s.balance("a").LastSlot)
}

func testProbe(s scope) {
	probe := entry{Account: "a", Cost: 1, Need: 1, Probe: true}
	assert.True(s, s.draw(probe).Granted)
	assert.False(s, s.otherProcess().draw(probe).Granted, "the total has changed")

	probe.Seen = 1
	noteID := s.report(entry{Account: "a", Note: []byte("news")}).NoteID
	assert.False(s, s.draw(probe).Granted, "the note has changed")
	probe.SeenNote = noteID
	assert.True(s, s.draw(probe).Granted)
}

func testForget(s scope) {
	first, other := entry{Account: "scope"}, s.otherScope()
	other.draw(first, one("a", 1))
	assert.Zero(s, s.draw(first, one("a", 1), one("unnamed", 1)).Forgotten)
	s.report(entry{Account: "scope", Pause: time.Hour})

	stamp := s.send(ledger.Exchange{Forget: true}, first, entry{Account: "a"}).Forgotten
	assert.Positive(s, stamp)
	st := s.otherProcess().draw(first, one("a", 1), one("unnamed", 1))
	assert.True(s, st.Granted)
	assert.Equal(s, stamp, st.Forgotten)
	assert.False(s, s.draw(first, one("unnamed", 1)).Granted, "it is forgotten only once")
	assert.Greater(s, s.send(ledger.Exchange{Forget: true}, first).Forgotten, stamp)

	st = other.draw(first, one("a", 1))
	assert.False(s, st.Granted)
	assert.Zero(s, st.Forgotten)
}

func testExpiry(s scope) {
	brief := ledger.Exchange{Draw: true, Keep: 5 * time.Millisecond}
	s.send(brief, entry{Account: "paused", Pause: time.Hour})
	require.True(s, s.send(brief, one("a", 1)).Granted)
	time.Sleep(4 * brief.Keep)
	assert.Zero(s, s.balance("a").Taken)
	s.about(time.Hour, s.balance("paused").Pause)
}

func testRace(s scope) {
	var granted atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		process := s.otherProcess()
		wg.Go(func() {
			for range 25 {
				if process.draw(one("wide", 80), one("narrow", 50)).Granted {
					granted.Add(1)
				}
			}
		})
	}
	wg.Wait()
	assert.EqualValues(s, 50, granted.Load())
	assert.EqualValues(s, 50, s.balance("wide").Taken)
}
