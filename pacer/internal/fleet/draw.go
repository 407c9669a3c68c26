package fleet

import (
	"slices"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

const (
	// The wait for the answer to another process's probe doubles up to maxPoll.
	firstPoll = 5 * time.Millisecond
	maxPoll   = time.Second

	// maxDebt is how many exchanges may go unrewarded before asking less often.
	maxDebt = 4

	// longestRest bounds how much less often that is.
	longestRest = time.Minute
)

// A Booking is a slot that the ledger has granted, and what that took from the pooled gates.
type Booking struct {
	Slot    gate.Time
	Charged []reach.Step

	// Probe says that other processes await the reply: see [Member.Report].
	Probe bool
}

// A Poller times the draws of one queue after some have been denied.
type Poller struct {
	// Verdict keeps the queue from drawing again. It binds if the fleet has spent
	// the quota, and not if another process is only probing.
	gate.Verdict

	Wait time.Duration // after the last denial; 0 unless the queue is waiting for news that only the ledger can give
	debt int           // exchanges made beyond two for each slot
}

// Draw asks for r's slot. No exchange may be under way. If the slot is granted and
// is still wanted, it is passed to book.
func (m *Member) Draw(r Request, p *Poller, now gate.Time, wanted func() bool, book func(Booking)) {
	r.hurried = p.Longest().Until > now
	x := m.prepare(&r, true, now)
	m.send(x, nil, func(st ledger.Statement, now gate.Time) {
		wanted, version := wanted(), m.version()
		learned := x.absorb(st, st.Granted && wanted, now)
		p.debt = min(p.debt+1, 2*maxDebt)
		switch {
		case !wanted && st.Granted:
			m.Report(r, now) // which gives the slot back
		case !wanted:
		case st.Granted && x.overdraws(now):
		case st.Granted:
			*p = Poller{debt: max(p.debt-2, -4*maxDebt)}
			book(x.book(st, now))
		case learned || x.joining: // this process may now raise the ceiling, and asks again at once
		default:
			p.backOff(x, m.version() != version, now)
		}
		if x.joining && slices.ContainsFunc(x.accounts, func(a *account) bool { return a.knowsOfMore(now) }) {
			m.Report(r, now)
		}
	})
}

func (m *Member) version() int32 {
	if m.Reach == nil {
		return 0
	}
	return m.Reach.StepsVersion
}

// backOff sets when to ask again after a denial. rerouted says that the request's gates may have changed.
func (p *Poller) backOff(x *exchange, rerouted bool, now gate.Time) {
	period, short := x.shortest()
	if !short && (rerouted || !x.probes) {
		return // a pause denied it, and the process's own gates now know of that
	}
	roundTrip := x.request.Demand.RoundTrip
	p.Wait = min(max(2*p.Wait, firstPoll+roundTrip.Usual()*5/4), maxPoll)
	wait, firmness := p.Wait, gate.Guess
	if !roundTrip.Known() {
		wait *= 4 // with no round trip to go by, err on the slow side
	}
	if short {
		firmness = gate.Pending
	}
	p.Verdict = gate.HoldUntil(firmness, now.Add(wait), gate.ReasonProbe)
	if short && p.debt > maxDebt {
		// Quota refills a few units at a time, and every process is polling for them. Leave them to the others for a while.
		rest := min(period/2, longestRest)
		p.Add(gate.Guess, now.Add(rest/2+time.Duration(x.member.Link.Random.Int64N(int64(rest/2)+1))), gate.ReasonSpacing)
		p.Wait = 0
	}
}

// shortest returns the period of the quota with least left, and whether any is short of what the draw needed.
func (x *exchange) shortest() (period time.Duration, short bool) {
	var most float64
	for i, a := range x.accounts {
		if lacks := x.Entries[i].Need - a.left; a.pool != nil && lacks > most+gate.Epsilon {
			most, period = lacks, a.pool.Period()
		}
	}
	return period, most > 0
}
