package pacer

import (
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/fleet"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// A lane is the queue of the requests that pass the same gates. It exists only
// while one of them waits.
type lane struct {
	scope  *scope
	steps  reach.Steps // shared by its waiters, each of which takes a copy to be charged on
	queue  *queue
	served gate.Tick // when a request of its head's tenant last went, if there are tenants
	poller fleet.Poller

	// These are for the dispatcher to keep.
	held  hold // what kept its first waiter back, when that was last looked at
	timer *time.Timer
	rank  rank // when it became ready
	index int
}

// arrive admits, fails or queues a new ticket.
func (s *scope) arrive(t *Ticket, deadline time.Time, now gate.Time) {
	if t.terms.HasDeadline() {
		t.terms.Began = s.callers.taskBegan(deadline, now)
	}
	s.enter(t, now)
	var h hold
	if s.laneOf(t) == nil {
		h, _ = s.admit(t, now)
	} else if v := s.judge(t, now); !s.failIfTooLong(t, &v, now) {
		h = t.heldBy(&v, now)
	}
	if t.state != queued {
		return
	}

	if t.terms.HasDeadline() {
		s.callers.rememberTask(deadline, t.terms.Began)
	}
	w := &waiter{wake: make(chan struct{}, 1)}
	t.waiter = w
	s.regrouping.Credit()
	s.enqueue(t)
	s.update(now)
	s.pacer.dispatcher.run(now)
	if t.state == queued && !w.news && (w.lane.queue.len() > 1 || !s.exchanging()) {
		if h.Until <= now {
			h = hold{} // only the queue holds it
		}
		w.tell(h)
	}
}

// takes reports whether a request with the given steps belongs in l.
func (l *lane) takes(steps reach.Steps) bool {
	return slices.EqualFunc(l.steps, steps, func(a, b reach.Step) bool { return a.Gate == b.Gate && a.Guessed == b.Guessed })
}

// laneOf returns the lane that t belongs in, or nil if nobody is waiting there.
func (s *scope) laneOf(t *Ticket) *lane {
	for _, l := range s.lanes {
		if l.takes(t.steps) {
			return l
		}
	}
	return nil
}

func (s *scope) enqueue(t *Ticket) {
	l := s.laneOf(t)
	if l == nil {
		l = &lane{scope: s, steps: t.steps, queue: newQueue((*Ticket).share), served: s.newcomer()}
		l.timer = time.AfterFunc(longestSleep, l.onTimer)
		s.lanes = append(s.lanes, l)
	}
	t.waiter.lane, t.steps = l, l.steps
	l.queue.push(t)
	s.pacer.dispatcher.ready(l)
}

// newcomer is the served of a lane that has only now appeared.
func (s *scope) newcomer() gate.Tick {
	if !s.callers.hasTenants {
		return 0
	}
	return s.pacer.clock.At(0).Tick
}

func (s *scope) dequeue(t *Ticket, sent bool) {
	l, d := t.waiter.lane, &s.pacer.dispatcher
	if sent && s.callers.hasTenants { // tenants take turns across lanes too
		served := s.newcomer()
		for _, other := range s.lanes {
			if other.queue.Head().req.Tenant == t.req.Tenant {
				other.served = served
			}
		}
	}
	l.queue.remove(t, sent)
	d.changed(l)
	if l.queue.len() == 0 {
		s.lanes = slices.DeleteFunc(s.lanes, func(other *lane) bool { return other == l })
	}
}

// move puts a waiter in the lane that its call now leads to, and reports whether that is another.
func (s *scope) move(t *Ticket, now gate.Time) bool {
	if t.version == s.reach.StepsVersion && t.probing == t.shape.probing() && t.answered == t.shape.answered {
		return false
	}
	steps := s.stepsOf(t)
	if t.waiter.lane.takes(steps) {
		return false
	}
	s.unbook(t, now)
	s.dequeue(t, false)
	t.steps = steps
	s.enqueue(t)
	return true
}

// regroup moves every waiter that new knowledge has left in the wrong lane. Until it
// is due, each waiter is still moved when its turn comes.
func (s *scope) regroup(now gate.Time) {
	for _, l := range slices.Clone(s.lanes) {
		for _, t := range slices.Clone(l.queue.members()) {
			s.move(t, now)
		}
	}
}

// step looks at the waiter whose turn it is. Unless that changes the lane, it returns
// what holds the lane and when to look again.
func (l *lane) step(now gate.Time) (h hold, next gate.Time, changed bool) {
	s := l.scope
	t, nextUrgent := l.candidate(now)
	if s.move(t, now) {
		return h, next, true
	}
	h, next = s.admit(t, now)
	if t.state != queued || h.binds && l.failImpatient(now) {
		return h, next, true
	}
	if h.Until > now && !t.waiter.told(h) {
		t.waiter.tell(h)
	}
	return h, min(next, nextUrgent), false
}

// failImpatient fails or moves one waiter that cannot sit out its hold, if there is one.
func (l *lane) failImpatient(now gate.Time) (changed bool) {
	for _, o := range [...]ranking{byLastCall, bySendBy, byMaxWait} {
		t := l.queue.first(o)
		if t == nil || t == l.queue.Head() {
			continue
		}
		if l.scope.move(t, now) {
			return true
		}
		if v := l.scope.judge(t, now); l.scope.failIfTooLong(t, &v, now) {
			return true
		}
	}
	return false
}

// candidate returns the waiter to look at: one whose last call or booked slot has
// come, or else the head. next is when the next of those will.
func (l *lane) candidate(now gate.Time) (t *Ticket, next gate.Time) {
	t, next = l.queue.Head(), gate.Never
	for _, o := range [...]ranking{byLastCall, bySendBy, bySlot} {
		u := l.queue.first(o)
		if u == nil {
			continue
		}
		at := u.waiter.slot
		if o != bySlot {
			u.terms.Reply = l.scope.callers.replyTime(u.shape)
			at, _ = u.terms.LastCall()
		}
		if at > now {
			next = min(next, at)
		} else {
			t = u
		}
	}
	return t, next
}

// reaches reports whether what is left covers t and about all who are ahead of it.
func (l *lane) reaches(t *Ticket) bool {
	ahead := l.queue.ahead(t)
	return ahead == 0 || !slices.ContainsFunc(l.steps, func(s reach.Step) bool {
		q, ok := s.Gate.(gate.Quota)
		return ok && !s.Guessed && !q.Covers(&t.demand, ahead+1)
	})
}

// due returns when spacing will have taken all the time that some waiter can
// spare. One so far back that the budget does not reach it has no say.
func (l *lane) due() gate.Time {
	due := l.queue.Head().terms.Due()
	if t := l.queue.first(byDue); t != nil && l.reaches(t) {
		due = min(due, t.terms.Due())
	}
	return due
}

// undeclared reports whether the lane passes no rule or cap.
func (l *lane) undeclared() bool { return len(l.scope.caps)+len(l.queue.Head().rules) == 0 }
