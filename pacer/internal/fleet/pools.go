package fleet

import (
	"encoding/json"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// A meterPool is the [pool] of a limit whose replies have a count.
type meterPool struct {
	*reported.Meter
	offered int // the meter's counts, as of the last offer
}

func (p *meterPool) offer(a *account, e *ledger.Entry, now gate.Time) float64 {
	left, own := p.Left(now)
	if p.Counts() > 0 || a.joined {
		e.Left = own // should the record have been lost
	}
	if p.Counts() > p.offered {
		atMost, at := p.AtMost(now)
		e.HasAtMost, e.AtMost, e.AtMostAge = true, atMost, now.Sub(at)
		heard := p.Heard()
		e.Note, e.NoteAge = encode(noteOf(a.limit, heard, a.taken, a.roundTrip)), now.Sub(heard)
	}
	p.offered = p.Counts()
	return left
}

func (p *meterPool) absorb(a *account, n *news) {
	now := n.now.Time
	if !a.shared(now) && !n.Lowered && n.note == nil && n.Others <= gate.Epsilon && (p.Counts() > 0 || !n.first) {
		p.Alone()
		return
	}
	if p.Counts() > p.offered { // a reply came during the exchange
		atMost, _ := p.AtMost(now)
		n.Left, n.Lowered = min(n.Left, atMost), false
	}
	if n.note != nil && n.note.Counted {
		a.roundTrip.Allow(n.note.RoundTrip)
		n.Latest = reported.Told{State: &n.note.State, At: now.Add(-n.NoteAge), Blur: 2 * n.took, Taken: n.Taken - n.Own}
	}
	p.Tell(&n.News, n.now)
	if !a.shared(now) {
		p.Alone()
	}
}

// A quotaPool is the [pool] of a rule, or of a policy with no count.
type quotaPool struct {
	*declared.Quota
	noted gate.Time // when this process last wrote the note
}

// logNote lists the spending that a quota still counts, so that a process which starts
// later knows when each part returns. Its times are from when it was written.
type logNote struct {
	Taken   float64         `json:"Taken"` // the fleet's total that it accounts for
	Amounts []float64       `json:"Amounts"`
	Expires []time.Duration `json:"Expires"`
}

// noteSlices is how finely a note divides a window.
const noteSlices = 48

// knowsOfMore reports whether this process knows of spending on a quota that the ledger does not:
// a cost that turned out higher, or requests that were sent during an outage or recorded before a loss.
func (a *account) knowsOfMore(now gate.Time) bool {
	p, ok := a.pool.(*quotaPool)
	return ok && a.joined && p.Left(now) < a.left-gate.Epsilon
}

func (p *quotaPool) offer(a *account, e *ledger.Entry, now gate.Time) float64 {
	left := p.Left(now)
	e.Left = max(left, 0)
	e.HasAtMost, e.AtMost = a.knowsOfMore(now), e.Left
	if a.joined && len(p.Entries()) > 0 && (e.HasAtMost || now.Sub(p.noted) >= p.Period()/noteSlices) {
		n, coarse := logNote{Taken: a.taken}, gate.Log{}
		for _, s := range p.Entries() {
			coarse.Add(s, p.Period(), noteSlices)
		}
		for _, s := range coarse.Entries() {
			n.Amounts, n.Expires = append(n.Amounts, s.Amount), append(n.Expires, s.At.Sub(now))
		}
		e.Note, p.noted = encode(n), now
	}
	return left
}

func (p *quotaPool) Terms(d *gate.Demand, now gate.Time) (t reported.Terms) {
	t.Cost, t.Need = p.Cost(d)
	t.Gap = p.Gap(d, now)
	return t
}

// absorb enters the others' spending as of their last request, which is never too
// early, so each process's offer is a safe one.
func (p *quotaPool) absorb(a *account, n *news) {
	now, fresh := n.now.Time, n.first && len(p.Entries()) == 0
	if s, _ := p.Standing(now); n.first {
		n.Others = p.join(n, s.Quota)
	} else if n.lost || !a.joined {
		n.Others = min(n.Others, s.Quota-n.Left) // the rest is of earlier windows
	}
	if n.Others > gate.Epsilon {
		p.Spend(n.Others, n.Last, a.roundTrip)
	}
	surplus := n.Left - p.Left(now)
	// What other processes have taken off the ceiling adds to any spending that this one has yet to report.
	cutByOthers := max(-surplus, a.taken+a.left-n.Ceiling-n.Cut)
	switch {
	case surplus > gate.Epsilon && a.joined && !n.lost && n.Left+n.Others > a.left+gate.Epsilon:
		p.Refund(min(surplus, n.Left+n.Others-a.left)) // another process knows that it has come back
	case surplus > gate.Epsilon && fresh:
		p.Refund(surplus) // it came back after the note was written
	case cutByOthers > gate.Epsilon && n.Lowered:
		p.Spend(cutByOthers, now, a.roundTrip) // another process knows that more was spent
	}
}

// join takes in the note of an account that is new to this process, and returns what else others have spent.
func (p *quotaPool) join(n *news, quota float64) (others float64) {
	now := n.now.Time
	left, log := p.Left(now), logNote{}
	empty := len(p.Entries()) == 0
	if json.Unmarshal(n.Note, &log) != nil || len(log.Amounts) == 0 || len(log.Amounts) != len(log.Expires) {
		return left - n.Left
	}
	others = n.Others - log.Taken
	for i, amount := range log.Amounts {
		if e := (gate.Entry{Amount: amount, At: now.Add(log.Expires[i] - n.NoteAge)}); empty {
			p.Enter(e)
		} else if e.At > now { // this process's own log may have it already, and is taken off below
			others += amount
		}
	}
	return others - (quota - left)
}
