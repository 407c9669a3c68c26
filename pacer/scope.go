package pacer

import (
	"container/list"
	"encoding/hex"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/fleet"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/order"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// A scope holds the requests of one credential at one server, and what is known of its limits.
type scope struct {
	pacer *Pacer
	id    [32]byte
	label string

	reach   reach.Map
	caps    []gate.Gate   // declared for every request
	contact gate.Ramp     // for calls that nothing is known about
	member  *fleet.Member // nil without a Ledger
	callers callers

	users      int       // tickets that are waiting or sent
	sent       []*Ticket // those that await a reply, or keep a place until it has been read
	lanes      []*lane
	regrouping order.Amortiser // of moving waiters to the lanes where they belong

	version, gates int32     // of reach, when the lanes and the sent tickets were last brought up to date
	logged         time.Time // the end of the last pause that was logged

	// Its place among the scopes, which is for them to keep.
	place     *list.Element
	idleSince gate.Time
	idleBytes int
}

func label(o declared.Owner) string { return o.Host + "#" + hex.EncodeToString(o.ID[:4]) }

// use returns r's scope, which the caller is about to use.
func (p *Pacer) use(r *Request) *scope {
	s := p.scopes.byID[r.Scope]
	if s == nil {
		s = p.newScope(r)
		p.scopes.add(s)
	}
	p.scopes.wake(s)
	return s
}

func (p *Pacer) newScope(r *Request) *scope {
	if p.random == nil {
		p.start()
	}
	s := &scope{pacer: p, id: r.Scope, label: label(r.owner(false)), reach: reach.NewMap()}
	s.reach.Ban.Until = p.scopes.pauses[shortID(s.id)]
	s.contact.Start(0, contactStep, gate.ProbeGap)
	if perSecond := float64(p.MaxRate); perSecond > 0 && p.MaxRate != rate.Inf {
		s.caps = append(s.caps, declared.NewMaxRate(perSecond))
	}
	if p.MaxInFlight > 0 {
		s.caps = append(s.caps, gate.NewCap(Limit{Name: "MaxInFlight", Unit: gate.UnitConcurrent, Quota: float64(p.MaxInFlight)}, SourceDeclared))
	}
	if p.link != nil {
		s.member = p.newMember(r.owner(false), s)
	}
	return s
}

// enter makes t a user of s.
func (s *scope) enter(t *Ticket, now gate.Time) {
	s.callers.arrive(t, s.users, now)
	s.users++
	if t.history.turn == 0 {
		t.history.turn = s.pacer.clock.At(now).Tick
	}
	s.useRules(t, now)
	for _, rule := range t.rules {
		rule.Used = true
	}
	s.join(t)
}

// useRules makes t a user of its rules' counts.
func (s *scope) useRules(t *Ticket, now gate.Time) {
	for _, r := range t.req.Rules {
		if rule := s.pacer.rules.Use(t.req.owner(r.Shared), r, now); slices.Contains(t.rules, rule) {
			rule.Users--
		} else {
			t.rules = append(t.rules, rule)
		}
	}
}

// join gives t its scope and its steps.
func (s *scope) join(t *Ticket) {
	t.scope, t.shape = s, s.callers.shapeOf(t.demand.Shape)
	t.demand.Run, t.demand.RoundTrip = &s.callers.run, &s.callers.roundTrip
	s.reach.PerModel = s.reach.PerModel || t.req.PerModel
	t.steps = s.stepsOf(t)
}

// stepsOf returns every gate that t must pass, as far as is known now. A new kind of limit joins here.
func (s *scope) stepsOf(t *Ticket) reach.Steps {
	t.version, t.probing, t.answered = s.reach.StepsVersion, t.shape.probing(), t.shape.answered
	steps := s.reach.AppendSteps(make(reach.Steps, 0, 4), t.req.call(), &t.kind)
	if !t.shape.answered && !slices.ContainsFunc(steps, func(s reach.Step) bool { return s.Limit != nil && s.Limit.Reported != nil }) {
		steps = append(steps, reach.Step{Gate: &s.contact})
	}
	if t.probing {
		steps = append(steps, reach.Step{Gate: &t.shape.probe})
	}
	for _, rule := range t.rules {
		steps = append(steps, reach.Step{Gate: rule.Gate})
	}
	for _, g := range s.caps {
		steps = append(steps, reach.Step{Gate: g})
	}
	return slices.Clone(steps) // the list grew on the stack, so this is its one allocation
}

// leave ends a ticket's use of s.
func (s *scope) leave(now gate.Time) {
	s.users--
	s.restIfIdle(now)
}

// restIfIdle lets s be dropped, if it has no users.
func (s *scope) restIfIdle(now gate.Time) {
	if s.users == 0 {
		s.regrouping = order.Amortiser{}
		s.pacer.scopes.rest(s, now)
	}
}

// blockedUntil is the end of the longest hold that would be lost with s, which is idle.
func (s *scope) blockedUntil(now gate.Time) gate.Time {
	until := s.reach.BlockedUntil(now)
	for _, g := range s.caps {
		until = max(until, g.Check(new(gate.Demand), now)[gate.Firm].Until)
	}
	return until
}

// bytes is the most memory that s holds.
func (s *scope) bytes() int {
	const own, perLimit, perShape, perAccount = 1000, 3000, 300, 600
	return own + perLimit*s.reach.Size() + perShape*len(s.callers.shapes) + perAccount*s.member.Accounts() + 8*cap(s.sent)
}

// forget drops what s knows, and starts its requests afresh.
func (s *scope) forget(now gate.Time) {
	s.reach.Forget()
	s.callers.shapes, s.callers.replies = nil, 0
	s.contact.Start(s.pacer.clock.At(now).Tick, contactStep, gate.ProbeGap)
	s.pacer.forgetRules(s.id)
	for _, l := range s.lanes {
		for _, t := range l.queue.members() {
			t.shape = s.callers.shapeOf(t.demand.Shape)
		}
	}
	s.update(now)
	s.regroup(now)
}

// update brings the requests of s into line with what its reach has learned. Those in flight
// are charged to the limits that they are now known to draw on, and the waiters are looked over.
func (s *scope) update(now gate.Time) {
	for _, l := range s.reach.NewGates {
		s.chargeLate(l, now)
	}
	s.gates, s.reach.NewGates = s.reach.GatesVersion, nil
	if s.version != s.reach.StepsVersion {
		s.version, s.regrouping.Needed = s.reach.StepsVersion, true
		for _, l := range s.lanes {
			s.pacer.dispatcher.ready(l)
		}
	}
	if len(s.lanes) > 0 && s.regrouping.Due(s.users-len(s.sent)) {
		s.regroup(now)
	}
}

// chargeLate charges a limit's new gate for the requests in flight that it may cover.
func (s *scope) chargeLate(l *reach.Limit, now gate.Time) {
	for _, t := range s.sent {
		if step, ok := l.LateStep(&t.kind); ok && t.state == inFlight && t.steps.At(step.Gate) == nil {
			step.Take(&t.demand, t.sentAt)
			t.steps = append(t.steps, step)
			s.reach.Send(t.steps[len(t.steps)-1:], now)
		}
	}
}
