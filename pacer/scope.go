package pacer

import (
	"container/list"
	"encoding/hex"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// maxLanes bounds the lanes of one scope that are neither in use nor paused.
const maxLanes = 256

// A scope holds the budgets of one credential at one server.
type scope struct {
	pacer *Pacer
	id    [32]byte
	label string

	routes   routes
	meters   map[meterKey]*meter
	lanes    []*lane
	pruneAt  int
	perModel bool // it reports limits on tokens, which are kept by model

	clock       tick
	rtt         latency
	pausedUntil time.Time
	logged      time.Time // the end of the last pause that was logged
	maxRate     *rate.Limiter

	users      int     // tickets that are not settled
	open       int     // those that were admitted
	peak       int     // the most users at once
	replies    int     // replies seen
	flying     *Ticket // those that await a reply
	busy       []*lane // the lanes that have a queue
	timer      *time.Timer
	misplaced  bool // some waiters may be in the wrong lane
	sortCredit int  // pays for moving them; see regroup

	exchanging time.Time // when the trip to the ledger that is under way began
	unreported []report  // waiting for it to end
	published  time.Time // pausedUntil as the ledger knows it

	idle      *list.Element // in scopeTable.idle, while it has no users
	idleSince time.Time
	weighed   int
}

func newScope(p *Pacer, r *Request) *scope {
	s := &scope{
		pacer:  p,
		id:     r.Scope,
		label:  r.Host + "#" + hex.EncodeToString(r.Scope[:4]),
		routes: routes{seed: maphash.MakeSeed(), lanes: map[uint64]*lane{}},
		meters: map[meterKey]*meter{},
	}
	if p.MaxRate > 0 && p.MaxRate != rate.Inf {
		s.maxRate = rate.NewLimiter(p.MaxRate, 1)
	}
	return s
}

func (s *scope) moment(now time.Time) moment {
	s.clock++
	return moment{s.clock, now}
}

func (s *scope) routeOf(r *Request) route {
	if s.perModel {
		return route{r.Model, r.Method, r.Path}
	}
	return route{"", r.Method, r.Path}
}

// resolve returns the lane for r, and whether any reply is behind the choice.
func (s *scope) resolve(r *Request) (l *lane, known bool) {
	rt := s.routeOf(r)
	if l := s.routes.find(rt); l != nil {
		return l, true
	}
	return s.laneOf(rt.model, nil), false
}

// laneOf returns the lane that is made of the given meters.
func (s *scope) laneOf(model string, meters []*meter) *lane {
	for _, l := range s.lanes {
		if l.has(model, meters) {
			return l
		}
	}
	l := &lane{model: model, meters: slices.Clone(meters), contact: ramp{limit: 1}, used: s.clock}
	s.lanes = append(s.lanes, l)
	return l
}

func (s *scope) meterOf(k meterKey) *meter {
	m := s.meters[k]
	if m == nil {
		m = &meter{key: k}
		s.meters[k] = m
	}
	return m
}

// assign makes l the lane of t.
func (t *Ticket) assign(l *lane) {
	if t.lane != nil {
		t.lane.users--
	}
	t.lane = l
	l.users++
	l.used = t.scope.clock
}

// prune drops the older half of the lanes once there are too many, with the
// routes and meters that only they used. A lane in use or paused stays.
func (s *scope) prune(now time.Time) {
	if len(s.lanes) <= max(s.pruneAt, maxLanes) {
		return
	}
	slices.SortFunc(s.lanes, func(a, b *lane) int { return int(int64(b.used - a.used)) })
	kept := map[*lane]bool{}
	for i, l := range s.lanes {
		kept[l] = i < maxLanes/2 || l.users > 0 || l.blockedUntil().After(now)
	}
	s.lanes = slices.DeleteFunc(s.lanes, func(l *lane) bool { return !kept[l] })
	maps.DeleteFunc(s.routes.lanes, func(_ uint64, l *lane) bool { return !kept[l] })
	clear(s.meters)
	for _, l := range s.lanes {
		for _, m := range l.meters {
			s.meters[m.key] = m
		}
	}
	s.pruneAt = 2 * len(s.lanes)
}

// pausedFor is the end of the longest pause that applies to l.
func (s *scope) pausedFor(l *lane) time.Time {
	until := later(s.pausedUntil, l.pausedUntil)
	for _, m := range l.meters {
		until = later(until, m.pausedUntil)
	}
	return until
}

// blockedUntil is the end of the longest pause or spent budget in s.
func (s *scope) blockedUntil() time.Time {
	until := s.pausedUntil
	for _, l := range s.lanes {
		until = later(until, l.blockedUntil())
	}
	return until
}

func (s *scope) describe(h hold) Wait {
	w := Wait{Scope: s.label, Reason: h.reason}
	if h.meter != nil {
		w.Limit = h.meter.name()
	}
	if !h.until.Equal(never) {
		w.Until = h.until
	}
	return w
}

// worthLogging reports whether w is a long pause that has not been logged yet.
func (s *scope) worthLogging(w Wait) bool {
	if w.Reason == ReasonProbe || time.Until(w.Until) <= time.Minute || w.Until.Sub(s.logged) <= time.Minute {
		return false
	}
	s.logged = w.Until
	return true
}
