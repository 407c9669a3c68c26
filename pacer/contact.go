package pacer

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
)

// A contact tracks the fleet's probes of routes that this process knows nothing
// of. They are counted in one account for the whole API, whose note tells what
// the probe found. If that cannot be lent to other routes, each section of the
// API is probed in an account of its own.
type contact struct {
	bySection bool
	probes    float64   // sent by the fleet
	last      time.Time // when the last was sent
	told      time.Time // when this process last passed on what it knows
}

func (c *contact) entry() int {
	if c.bySection {
		return 1
	}
	return 0
}

// contactEntries asks to be the fleet's one probe, or passes on what it found.
func contactEntries(t *Ticket, draw bool, now time.Time) []ledger.Entry {
	section, _, _ := strings.Cut(strings.TrimPrefix(t.req.Path, "/"), "/")
	entries := []ledger.Entry{
		{Account: accountID("contact", t.req.Model)},
		{Account: accountID("contact", t.req.Model, t.req.Method, section)},
	}
	if c := &t.lane.fleet.contact; draw {
		e := &entries[c.entry()]
		e.Cost, e.Need, e.Seen, e.Probe = 1, 1, c.probes, now.Sub(c.last) >= probeGap
		return entries
	}
	notes := make([]note, len(t.lane.meters))
	for i, m := range t.lane.meters {
		notes[i] = m.note(t.scope.rtt, now)
	}
	entries[0].Note = encode(notes)
	entries[1].Note = entries[0].Note
	return entries
}

// concludeContact applies the contact balances to t, which drew from lane l.
// It reports whether t has learned enough to ask again at once.
func (s *scope) concludeContact(t *Ticket, l *lane, balances []ledger.Balance, granted bool, now time.Time) bool {
	c := &l.fleet.contact
	b := balances[c.entry()]
	if c.probes, c.last = b.Taken, now.Add(b.LastSlot); granted {
		c.last = now
		return false
	}
	var notes []note
	if json.Unmarshal(balances[1].Note, &notes) == nil {
		s.adoptLimits(t, notes, now.Add(-balances[1].NoteAge), now)
		return true
	}
	if json.Unmarshal(balances[0].Note, &notes) != nil {
		return false
	}
	if len(notes) > 0 && !slices.ContainsFunc(notes, func(n note) bool { return n.Limit.Narrow }) {
		s.adoptLimits(t, notes, now.Add(-balances[0].NoteAge), now)
		return true
	}
	if c.bySection {
		return false
	}
	*c = contact{bySection: true}
	return true
}

// adoptLimits binds t's route to the limits that another process noted at the given time.
func (s *scope) adoptLimits(t *Ticket, notes []note, at, now time.Time) {
	s.perModel = s.perModel || slices.ContainsFunc(notes, func(n note) bool { return countsTokens(n.Limit) })
	rt := s.routeOf(&t.req)
	var meters []*meter
	for _, n := range notes {
		m := s.meterOf(keyOf(n.Limit, rt.model))
		if m.heard.tick == 0 {
			m.adoptNote(n, at, 0, s.moment(now))
			m.left = m.quota // the ledger has the count, and will say
		}
		meters = append(meters, m)
	}
	s.routes.bind(rt, s.laneOf(rt.model, meters), now)
	s.rebind()
}
