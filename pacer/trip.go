package pacer

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
)

// A trip is one exchange with the ledger. Its entries are the scope's account,
// which holds a global pause; the lane's, which holds a pause that no limit
// explains; one for each meter; and at times two for first contact.
type trip struct {
	ledger.Exchange
	ticket  *Ticket
	lane    *lane
	meters  []*meter
	contact bool // it asks to probe an unknown route
}

const firstMeterEntry = 2

// laneAccount is a lane's dealings with the ledger.
type laneAccount struct {
	slot      time.Time     // of this process's last draw, which the next one waits for
	poll      time.Duration // the last wait after a denial; 0 once a draw is granted
	pollAt    time.Time
	published time.Time // the lane's pause as the ledger knows it
	debt      int       // round trips made beyond two for each slot
	restUntil time.Time // while that debt is high
	contact   contact
}

// prepare builds the exchange that reports on t's lane and, if draw is set,
// asks for t's slot.
func (s *scope) prepare(t *Ticket, draw bool, now time.Time) trip {
	l := t.lane
	tr := trip{ticket: t, lane: l}
	// Once two sections of an API have shown no limit, the rest are not worth a probe each.
	tr.contact = draw && !t.known && l.contact.limit > 0 && l.contact.limit <= 1+contactStep
	tr.Draw = draw
	tr.Patience = max(t.req.MaxWait, 0)
	if !t.due.IsZero() {
		tr.Patience = max(min(tr.Patience, t.due.Sub(now)), 0)
	}

	var ids []string
	var meters []ledger.Entry
	keep := later(s.pausedUntil, l.blockedUntil()).Sub(now)
	for _, m := range l.meters {
		if m.concurrent() {
			continue
		}
		e := m.entry(s.rtt, now)
		if draw {
			m.addDraw(&e, &t.req, s.pacer.Strategy, s.rtt, now)
		}
		tr.meters, meters, ids = append(tr.meters, m), append(meters, e), append(ids, e.Account)
		keep = max(keep, m.period())
	}
	slices.Sort(ids)
	tr.Keep = max(keep, 0) + keepAccounts
	tr.Entries = append([]ledger.Entry{
		{Account: "scope", Pause: unpublished(s.pausedUntil, &s.published, now)},
		{Account: accountID("lane", append(ids, l.model)...), Pause: unpublished(l.pausedUntil, &l.fleet.published, now)},
	}, meters...)
	// Word of a route's limits is renewed before it expires, for processes yet to start.
	if c := &l.fleet.contact; tr.contact {
		tr.Entries = append(tr.Entries, contactEntries(t, true, now)...)
	} else if s.routes.own(s.routeOf(&t.req)) == l && (!t.known || now.Sub(c.told) > keepAccounts/2) {
		tr.Entries, c.told = append(tr.Entries, contactEntries(t, false, now)...), now
	}
	return tr
}

// unpublished returns what is left of a pause if the ledger has yet to hear of it.
func unpublished(until time.Time, published *time.Time, now time.Time) time.Duration {
	if !until.After(*published) {
		return 0
	}
	*published = until
	return max(until.Sub(now), 0)
}

// conclude applies the ledger's statement, which took that long to get.
func (s *scope) conclude(tr trip, st ledger.Statement, took time.Duration, now time.Time) {
	t, l := tr.ticket, tr.lane
	s.adoptPause(l, st.Balances[0].Pause, &s.pausedUntil, &s.published, took, now, true)
	s.adoptPause(l, st.Balances[1].Pause, &l.pausedUntil, &l.fleet.published, took, now, true)
	for i, m := range tr.meters {
		s.adoptPause(l, st.Balances[firstMeterEntry+i].Pause, &m.pausedUntil, &m.fleet.published, took, now, false)
	}

	// A slot that can no longer be used counts as someone else's.
	waiting := tr.Draw && t.state == queued && t.lane == l
	use := st.Granted && waiting && !s.pausedFor(l).After(now)
	for i, m := range tr.meters {
		e, b := tr.Entries[firstMeterEntry+i], st.Balances[firstMeterEntry+i]
		if use {
			b.Taken -= e.Cost // grant charges it
		}
		m.reconcile(e, b, &s.rtt, took, s.moment(now))
	}

	f := &l.fleet
	if f.debt = min(f.debt+1, 2*maxTripDebt); use {
		f.debt = max(f.debt-2, -4*maxTripDebt)
		f.slot, f.poll = now.Add(st.Delay), 0
		t.reports = tr.contact
		for i, m := range tr.meters {
			e := tr.Entries[firstMeterEntry+i]
			t.reports = t.reports || e.Need > m.left+epsilon && e.Rate == 0
			m.fleet.taken += e.Cost
			m.lastSend = later(m.lastSend, f.slot)
		}
		s.dequeue(t)
		s.grant(t, now)
		t.sent.time = f.slot
		t.signal()
	}
	if tr.contact && waiting && s.concludeContact(t, l, st.Balances[len(st.Balances)-2:], use, now) {
		return
	}
	if use || !waiting {
		return
	}
	f.poll = min(max(2*f.poll, firstPoll+s.rtt.smooth*5/4), maxPoll)
	f.pollAt = now.Add(f.poll)
	if s.replies == 0 {
		f.pollAt = now.Add(4 * f.poll) // with no round trip to go by, err on the slow side
	}
	if f.debt > maxTripDebt && len(tr.meters) > 0 {
		// Quota is coming back in crumbs, and everyone races for each. Leave
		// them to others for a while.
		period := slices.MinFunc(tr.meters, func(a, b *meter) int { return cmp.Compare(a.left, b.left) }).period()
		period = min(period, 2*time.Minute)
		f.restUntil, f.poll = now.Add(period/4+rand.N(period/4+1)), 0
	}
	if v := s.judge(t, now); t.req.MaxWait < 0 && !v.firm.active(now) {
		s.fail(t, newWaitError(s.describe(hold{until: f.pollAt, reason: ReasonProbe}), false), now)
	} else if v.firm.active(now) {
		f.poll = 0
	}
}

// adoptPause takes on a pause that another process was given.
func (s *scope) adoptPause(l *lane, pause time.Duration, until, published *time.Time, took time.Duration, now time.Time, hidden bool) {
	end := now.Add(pause)
	if pause <= 0 || end.Sub(*until) <= 2*took { // else it is this process's own, come back
		return
	}
	if !until.After(now) {
		at := s.moment(now)
		l.throttle.refused(at.tick, at, hidden)
		l.recovery.restart(at.tick)
	}
	*until, *published = end, end
}
