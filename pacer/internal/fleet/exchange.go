package fleet

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// An exchange is one round trip to the ledger about one request.
type exchange struct {
	ledger.Exchange
	member   *Member
	request  *Request
	began    gate.Time
	accounts []*account // of the first entries; those for lessons and first contact follow

	teaches  bool // it writes the lessons
	contacts bool // its last entry is for first contact
	probes   bool // it asks to be the fleet's probe of an unknown API
	joining  bool // its statement was the first for some quota
}

// scopeAccount holds a pause of every call, and the record of when all was forgotten.
const scopeAccount = "scope"

// prepare builds the exchange that reports on r's gates and, if draw is set, asks for r's slot.
func (m *Member) prepare(r *Request, draw bool, now gate.Time) *exchange {
	x := &exchange{member: m, request: r, began: now}
	x.Scope, x.Host, x.Draw, x.Patience = m.ID, m.Host, draw, r.Patience
	x.accounts = append(x.accounts, m.account(scopeAccount, nil, now))
	if m.Reach != nil {
		x.addLimits(now)
	}
	for _, rule := range r.Rules {
		if rule.Rule.Shared == (m.Reach == nil) && poolOf(rule.Gate) != nil {
			a := m.account(ruleID(rule.Rule), rule.Gate, now)
			a.label, x.accounts = ledger.Label{Model: rule.Rule.Model, Tenant: rule.Rule.Tenant}, append(x.accounts, a)
		}
	}
	for _, a := range x.accounts {
		a.roundTrip = r.Demand.RoundTrip
		e := a.entry(now)
		x.Keep = max(x.Keep, a.declared.Sub(now))
		if a.pool != nil {
			x.Keep = max(x.Keep, a.pool.Period())
			if draw {
				a.draw(&e, r, now)
			}
		}
		x.Entries = append(x.Entries, e)
	}
	x.Keep += keepAccounts
	if m.Reach != nil {
		x.addLessons(now)
		x.addContact(now)
	}
	return x
}

// addLimits adds the accounts of the limits that replies have named, and of the pauses that no count explains.
func (x *exchange) addLimits(now gate.Time) {
	m, r := x.member, x.request
	x.accounts[0].pause = &m.Reach.Ban
	var ids []string
	var hidden *gate.Pause
	for _, s := range r.Steps {
		switch {
		case s.Limit == nil:
		case s.Limit.Learned != nil:
			hidden = &s.Limit.Pause
		case poolOf(s.Gate) != nil:
			// A test goes in spite of its limit, so it does not ask that account for leave.
			ids = append(ids, limitID(s.Limit))
			if !s.Tests || !x.Draw {
				a := m.account(ids[len(ids)-1], s.Gate, now)
				a.limit, a.pause, a.label = s.Limit, &s.Limit.Pause, ledger.Label{Model: s.Limit.Model}
				x.accounts = append(x.accounts, a)
			}
		}
	}

	// A pause in these two accounts denies every draw, whatever its kind of call. So once this
	// process has heard of it, the account is left out, and the process's own gates decide.
	slices.Sort(ids)
	model := m.Reach.ModelOf(&r.Call)
	lane, route := m.account(accountID("lane", append(ids, model)...), nil, now), m.account(accountID("route", fmt.Sprint(r.Call.Route())), nil, now)
	lane.pause, lane.label = hidden, ledger.Label{Model: model}
	for _, a := range [...]*account{lane, route} {
		if !x.Draw || a.declared <= now && (a.pause == nil || a.pause.Until <= now) {
			x.accounts = append(x.accounts, a)
		}
	}
}

// absorb takes in a statement, and reports whether it taught the process of a limit.
// booking says that its slot will be used. One that will not is left out of a quota's log, and
// for a count it is taken for another process's, which the next reply puts right.
func (x *exchange) absorb(st ledger.Statement, booking bool, now gate.Time) (learned bool) {
	m, took := x.member, now.Sub(x.began)
	if m.Reach != nil {
		x.absorbLessons(st, now)
	}
	for i, a := range x.accounts {
		b := st.Balances[i]
		if end, ok := a.newPause(b, took, now); ok && m.Reach != nil {
			x.absorbPause(a, end)
		}
		if a.pool == nil {
			continue
		}
		var booked float64
		if _, logged := a.pool.(*quotaPool); booking || logged && st.Granted {
			booked = x.Entries[i].Cost
		}
		var n *note
		if a.limit != nil && b.NoteID != a.noteID && string(b.Note) != string(x.Entries[i].Note) && json.Unmarshal(b.Note, &n) == nil && n != nil && n.Reach != nil {
			m.Reach.Cover(a.limit, n.Reach.Coverage, n.Reach.Within)
		}
		x.joining = a.absorb(b, n, booked, took, m.Link.Clock.At(now)) || x.joining
	}
	return x.contacts && x.absorbContact(st, now)
}

// absorbPause takes on a pause that another process was given.
func (x *exchange) absorbPause(a *account, end gate.Time) {
	m := x.member.Reach
	m.StepsVersion++
	if a.id == scopeAccount || a.limit != nil {
		a.pause.Extend(end)
		return
	}
	for _, l := range m.Hidden() {
		if l.Pause.Until.Sub(end).Abs() <= gate.ProbeGap {
			return // the lessons have said which calls it covers
		}
	}
	kind := x.request.Call.Kind()
	m.AdoptLearned(&kind).Pause.Extend(end)
}

// book charges the quotas for the slot that the ledger has granted.
func (x *exchange) book(st ledger.Statement, now gate.Time) Booking {
	b := Booking{Slot: now.Add(st.Delay), Probe: x.probes}
	at := x.member.Link.Clock.At(now)
	for i, a := range x.accounts {
		if e := &x.Entries[i]; a.pool != nil {
			b.Probe = b.Probe || a.limit != nil && e.Rate == 0 && e.Need > a.left+e.Cost+gate.Epsilon
			b.Charged = append(b.Charged, reach.Step{Gate: a.gate, Charge: a.pool.Book(&x.request.Demand, at, b.Slot)})
		}
	}
	return b
}

// overdraws reports whether some rule has no room for a slot that the ledger has granted.
// That happens when this process knows of spending that the ledger has lost.
func (x *exchange) overdraws(now gate.Time) bool {
	for i, a := range x.accounts {
		if p, ok := a.pool.(*quotaPool); ok && x.joining && p.Left(now) < x.Entries[i].Cost-gate.Epsilon {
			return true
		}
	}
	return false
}

// Surprised reports whether a reply's counts are far from what the ledger was last heard to hold.
func (m *Member) Surprised(steps reach.Steps) bool {
	for _, a := range m.accounts {
		p, ok := a.pool.(*meterPool)
		if !ok || p.Counts() == p.offered || steps.At(a.gate) == nil {
			continue
		}
		if s := &a.limit.Reported.Stated; s.Remaining < a.left-2*a.others-1 || s.Remaining > a.left+s.Quota/2 && a.others == 0 {
			return true
		}
	}
	return false
}
