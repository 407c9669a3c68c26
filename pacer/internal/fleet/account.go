package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// accountID names an account. The name is stored, so how it is made must not change.
func accountID(kind string, parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return kind + ":" + hex.EncodeToString(sum[:12])
}

func limitID(l *reach.Limit) string {
	s := &l.Reported.Stated
	parts := []string{l.Model, s.Name, s.Unit, s.Partition, s.Window.String(), fmt.Sprint(s.Quota)}
	if l.Counter != 0 {
		parts = append(parts, fmt.Sprint(l.Counter))
	}
	return accountID("limit", parts...)
}

func ruleID(r declared.Rule) string {
	parts := []string{r.Model, r.Name, r.Unit, r.Window.String(), fmt.Sprint(r.Quota)}
	if r.Tenant != "" {
		parts = append(parts, r.Tenant)
	}
	return accountID("rule", parts...)
}

// A pool wraps a gate whose quota the fleet spends together.
type pool interface {
	gate.Quota
	gate.Describer
	Period() time.Duration
	Book(d *gate.Demand, now gate.Moment, slot gate.Time) gate.Charge
	Terms(d *gate.Demand, now gate.Time) reported.Terms

	// offer adds to e what this process knows of the quota, and returns what it takes to be left.
	offer(a *account, e *ledger.Entry, now gate.Time) (left float64)

	// absorb brings the gate into line with what all the processes have spent.
	absorb(a *account, n *news)
}

// poolOf wraps a gate, or returns nil for one that each process keeps for itself.
func poolOf(g gate.Gate) pool {
	switch g := g.(type) {
	case *reported.Meter:
		return &meterPool{Meter: g}
	case *declared.Quota:
		return &quotaPool{Quota: g}
	}
	return nil
}

// An account is this process's side of one record in the ledger, which may hold a
// quota, a pause, or both.
type account struct {
	id      string
	expires gate.Time
	gate    gate.Gate
	pool    pool         // of gate, or nil
	limit   *reach.Limit // that gate belongs to, or nil
	label   ledger.Label

	pause    *gate.Pause // nil if it holds no pause
	declared gate.Time   // the end of the pause as the ledger knows it

	roundTrip *gate.Latency

	// The ledger's record, as last heard.
	joined      bool // and no outage has come since
	taken, left float64
	others      float64 // what the other processes had taken since the time before
	revision    int64
	draws       int64
	noteID      int64
	contested   gate.Time // when another process last drew on it
}

// leave has the gate pace alone until the ledger is next heard from.
func (a *account) leave() {
	a.joined, a.declared = false, 0
	if p, ok := a.pool.(*meterPool); ok {
		p.Alone()
	}
}

// shared reports whether another process has drawn on the account lately.
func (a *account) shared(now gate.Time) bool {
	return now.Sub(a.contested) < 2*max(a.pool.Period(), time.Minute)
}

// entry reports to the ledger what this process has learned.
func (a *account) entry(now gate.Time) ledger.Entry {
	e := ledger.Entry{Account: a.id, Seen: a.taken, SeenNote: a.noteID}
	if a.pause != nil && a.pause.Until > max(a.declared, now) {
		a.declared = a.pause.Until
		e.Pause, e.Label = a.declared.Sub(now), a.label
	}
	if a.pool == nil {
		return e
	}
	if left := a.pool.offer(a, &e, now); a.joined {
		e.Ceiling, e.Revision = a.taken+left, a.revision
	}
	s, _ := a.pool.Standing(now)
	e.Label = ledger.Label{
		Name: s.Name, Unit: s.Unit, Model: a.label.Model, Tenant: a.label.Tenant, Source: s.Source.String(),
		Quota: s.Quota, Window: s.Window, Reset: s.Reset,
	}
	return e
}

// fairGap is the most that a burst is slowed by to let processes take turns. On a
// longer window a burst is no race, and would only be slowed.
const fairGap = 5 * time.Millisecond

// draw adds to e a request for r's slot.
func (a *account) draw(e *ledger.Entry, r *Request, now gate.Time) {
	t := a.pool.Terms(&r.Demand, now)
	e.Cost, e.Need, e.Probe = t.Cost, t.Need, r.Admitted
	if _, counts := a.pool.(*meterPool); !counts {
		e.Label.Reset = a.pool.Period()
	}
	if !a.shared(now) {
		return
	}
	e.Rate, e.Gap = t.Rate, t.Gap
	if period := a.pool.Period(); r.Urgent && t.Gap == 0 {
		e.Gap = -period // ahead of the slots that others have booked
	} else if period <= gate.LongestGuess && t.Cost > 0 {
		inTurn := gate.Seconds(period.Seconds() * a.pool.Share(&r.Demand) / 4)
		e.Gap = max(e.Gap, min(inTurn, fairGap))
	}
}

// news is what an exchange says of an account, leaving out a request that is yet to be charged.
type news struct {
	ledger.Balance
	reported.News

	first bool  // this process has never heard of the account before
	lost  bool  // the ledger has lost the record that it last heard of
	note  *note // that another process has written of a reported limit, or nil

	took time.Duration
	now  gate.Moment
}

// absorb takes in a balance. booked is what the exchange took for a
// request that is yet to be charged. It reports whether the account has only now joined.
func (a *account) absorb(b ledger.Balance, note *note, booked float64, took time.Duration, now gate.Moment) (joining bool) {
	// A record's revision starts as the time when it was made, in microseconds, and then counts up.
	const mostRevisions = 10_000
	taken, revisions := b.Taken-booked, b.Revision-a.revision
	n := news{Balance: b, first: a.revision == 0, note: note, took: took, now: now}
	n.News = reported.News{
		Left: b.Ceiling - taken, Own: booked, Others: taken - a.taken, Last: now.Time.Add(b.LastSlot),
		Strangers: b.Cut, RoundTrip: a.roundTrip,
	}
	n.lost = !n.first && (n.Others < -gate.Epsilon || revisions < 0 || revisions > mostRevisions)
	if n.lost {
		n.Others = taken
	}
	n.Lowered = (revisions > 1 || revisions == 1 && b.Cut == 0) && !n.first && !n.lost
	if n.Others > gate.Epsilon {
		a.contested = min(n.Last, now.Time)
	}
	if a.joined && !n.lost && b.Draws > a.draws+1 {
		a.contested = now.Time
	}
	a.pool.absorb(a, &n)
	joining, a.others = !a.joined || n.lost, n.Others
	a.joined, a.taken, a.left, a.revision, a.draws, a.noteID = true, b.Taken, b.Ceiling-b.Taken, b.Revision, b.Draws, b.NoteID
	return joining
}

// newPause returns the end of a pause in b that another process was given.
func (a *account) newPause(b ledger.Balance, took time.Duration, now gate.Time) (end gate.Time, ok bool) {
	end = now.Add(b.Pause)
	if b.Pause <= 0 || end.Sub(a.declared) <= 2*took+time.Millisecond { // that is the one it knows of, come back
		return end, false
	}
	a.declared = end
	return end, true
}
